"""Reconciles a header with data rows that have more cells, such as the unnamed row names that R writes."""

import re
from collections import Counter
from dataclasses import replace

from regstudio.core.notes import CellText, make_note
from regstudio.data.parsing.type_inference import is_value, truncate_text
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.readers.header_detection import TableLayout
from regstudio.data.readers.layout.rows import Row


def reconcile_header(
    layout: TableLayout, body: list[Row], first_line: str, context: ReadContext
) -> tuple[TableLayout, int]:
    """Return the layout and the column count. `first_line` is the unparsed text of `body[0]`."""
    if not body:
        raise context.make_empty_error()
    lengths = Counter(map(len, body))
    name_count = len(layout.names)
    modal_length = max(lengths, key=lambda length: (lengths[length], length == name_count, length))
    if not layout.names:
        return layout, max(lengths)
    if layout.names[0] in ("#", "%", "//") and name_count == modal_length + 1 and len(lengths) == 1:
        return replace(layout, names=layout.names[1:]), modal_length
    long_rows = [row for row in body if any(map(str.strip, row[name_count:]))]
    has_row_names = context.options.row_names
    if modal_length == name_count + 1:
        if has_row_names is None:
            has_row_names = _detect_row_names(layout.names, body, long_rows, first_line, context)
        context.reader_metadata["row_names"] = has_row_names
        if has_row_names:
            context.notes.append(
                make_note(
                    "row_names", t"The first column has no name in the header, and is read as row names."
                )
            )
        return replace(layout, names=[""] * has_row_names + layout.names), modal_length
    if 2 * len(long_rows) > len(body) and context.options.header_row is None:
        raise _make_long_row_error(name_count, long_rows[0], context)
    return layout, max(name_count, modal_length)


def _detect_row_names(
    names: Row, body: list[Row], long_rows: list[Row], first_line: str, context: ReadContext
) -> bool:
    """Return whether the unnamed column of `body` is the first, and not the last."""
    labels = [row[0].strip() for row in body]
    is_unique = len(set(labels)) == len(labels) and all(labels)
    is_integer = all(label.isdecimal() for label in labels)
    # R quotes row names even if they are integers, and never quotes numbers.
    is_r_style = bool(re.match(r'"[^"]*"(?:[,;\t| ](?:"[^"]*"|[A-Z]*))*[,;\t| ]-?\d', first_line))
    if is_unique and is_integer and is_r_style:
        return True
    if not long_rows and not is_r_style:
        return False
    is_counter = is_integer and sorted(labels, key=int) == labels and int(labels[0]) <= 1
    is_plausible = is_unique and (is_counter or not any(map(is_value, labels)))
    is_mostly_long = 2 * len(long_rows) > len(body)
    if is_plausible and (is_mostly_long or (is_r_style and long_rows)):
        return True
    if is_plausible or (is_unique and is_integer and is_mostly_long):
        raise ReadOptionError(
            make_note(
                "ambiguous_row_names",
                t"The rows of '{context.name}' have one cell more than the header's {len(names)} names, "
                t"as in '{CellText(truncate_text(' | '.join((long_rows or body)[0])))}'.",
                "Say whether the column without a name is the first (row names) or the last",
                "--row-names or --no-row-names",
            )
        )
    if is_mostly_long and context.options.header_row is None:
        raise _make_long_row_error(len(names), long_rows[0], context)
    return False


def _make_long_row_error(name_count: int, row: Row, context: ReadContext) -> ReadOptionError:
    return ReadOptionError(
        make_note(
            "too_many_cells",
            t"The header of '{context.name}' has {name_count} names, but rows such as "
            t"'{CellText(truncate_text(' | '.join(row)))}' have {len(row)} cells.",
            "Quote values that hold the separator, or choose the header row",
            "--header-row",
        )
    )
