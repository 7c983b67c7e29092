"""The value parser for numbers, which also resolves their decimal mark."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from regstudio.core.notes import CellText, make_column_names, make_note
from regstudio.data.cell_format import CellFormat
from regstudio.data.dataset import Column
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.numbers import (
    THOUSANDS_SEPARATORS,
    ParsedNumbers,
    match_any_number_format,
    match_number_format,
    parse_numbers,
)
from regstudio.data.parsing.parser import InferredColumn, ParseHints, ValueParser, quote_cell
from regstudio.data.parsing.value_patterns import ZERO


def _parse_plain_numbers(
    cells: arrow_arrays.Strings, patterns: Collection[str], hints: ParseHints
) -> ParsedNumbers | None:
    """Parse unformatted numbers with Arrow (fast path). Return None if `cells` need the general parser."""
    number_formats = [match_number_format(pattern) for pattern in patterns]
    if hints.decimal == "," or any(pattern.strip("9.-+eE") for pattern in patterns) or None in number_formats:
        return None
    has_point = any(number_format and number_format.decimal_mark == "." for number_format in number_formats)
    offsets, data = arrow_arrays.to_bytes(cells)
    if not has_point and len(data):
        widths = np.diff(offsets)
        has_leading_zero = (data[np.minimum(offsets[:-1], len(data) - 1)] == ZERO) & (widths > 1)
        if has_leading_zero.any() or widths.max() > 15 or (data == ord(".")).any():
            return None
    with suppress(pa.ArrowInvalid):
        return ParsedNumbers(arrow_arrays.to_floats(cells), decimal_marks={"."} if has_point else set())
    return None


def _parse_number_column(
    name: str, cells: arrow_arrays.Strings, patterns: Collection[str], hints: ParseHints
) -> InferredColumn:
    suffix_type = hints.cell_format.suffix_type if hints.cell_format else ""
    numbers = _parse_plain_numbers(cells, patterns, hints) or parse_numbers(
        cells, hints.decimal, hints.task, suffix_type
    )
    column = Column(name, "numeric", numbers.values, cell_format=CellFormat(suffix_type=numbers.suffix_type))
    result = InferredColumn(
        column, decimal_marks=numbers.decimal_marks, unit=numbers.unit, code_row=numbers.code_row
    )
    columns = make_column_names(name)
    if numbers.suffix_type == "magnitude":
        result.notes.append(
            make_note("magnitudes", t"In {columns}, K, M and B are read as thousand, million and billion.")
        )
    elif numbers.suffix_type:
        result.notes.append(
            make_note("flags", t"In {columns}, flags after the numbers, as in 53 b or 53*, are ignored.")
        )
    if numbers.unit == "%":
        result.notes.append(
            make_note("percentages", t"Percentages in {columns} are read as fractions, so 5 % is 0.05.")
        )
    elif numbers.unit:
        # Any word after the numbers is accepted as a unit, so it may be private data.
        unit = CellText(f"in {numbers.unit}", "without their unit")
        result.notes.append(make_note("unit", t"Values of {columns} are read as numbers, {unit}."))
    if len(numbers.decimal_marks) > 1:
        result.notes.append(
            make_note(
                "mixed_decimal_marks", t"There are both decimal points and decimal commas in {columns}."
            )
        )
    result.decimal = hints.decimal or ("," if numbers.decimal_marks == {","} else ".")
    if numbers.ambiguous_cell is None or hints.decimal or len(numbers.decimal_marks) == 1:
        return result
    row, separator = numbers.ambiguous_cell
    mark = None if numbers.decimal_marks else _infer_decimal_mark(separator, numbers, hints)
    result.needs_second_pass = True
    if mark == ",":
        result.decimal = mark
        values = parse_numbers(cells, mark, hints.task, suffix_type).values
        result.column = replace(result.column, values=values)
    if mark is None:
        ambiguity_note = make_note(
            "ambiguous_decimal_mark",
            t"In {columns}, {quote_cell(cells[row].as_py())} (row {row + 1:,}) can be read in two ways: "
            t"is the {'comma' if separator == ',' else 'point'} a decimal mark or a thousands separator?",
            "Choose the decimal mark",
            "--decimal point or --decimal comma",
        )
        result.column = replace(result.column, ambiguity=ambiguity_note)
    elif mark != separator:
        result.notes.append(
            make_note(
                "thousands_separator", t"In {columns}, a number such as 1{separator}234 is read as 1234."
            )
        )
    return result


def _infer_decimal_mark(separator: str, numbers: ParsedNumbers, hints: ParseHints) -> str | None:
    """Return the decimal mark of a column with only ambiguous cells such as 1,234, or None if unknown."""
    if len(hints.decimal_marks) == 1:
        (mark,) = hints.decimal_marks
        # A column of only 1,234-style cells may come from a source with another decimal mark.
        return mark if mark == separator or numbers.has_small_integers or hints.separator != mark else None
    if separator == ".":
        return None if hints.separator == ";" or hints.decimal_marks else "."
    return THOUSANDS_SEPARATORS[separator] if numbers.has_small_integers and hints.separator == "," else None


NUMBER_PARSER = ValueParser("numeric", match_any_number_format, _parse_number_column)
