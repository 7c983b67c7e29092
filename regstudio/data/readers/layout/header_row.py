"""Locates the row of column names among titles, metadata and data."""

import sys
from collections import Counter
from itertools import chain

from regstudio.core.notes import CellText, make_note
from regstudio.data.dataset import normalize_name
from regstudio.data.parsing import na_values
from regstudio.data.parsing.type_inference import is_value
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.readers.layout.header_block import find_header_block, is_heading, is_units_row
from regstudio.data.readers.layout.rows import (
    Row,
    count_text_cells,
    filter_nonempty,
    find_value_columns,
    get_present_cells,
    is_all_periods,
    is_comment,
    quote_rows,
)


def locate_header(rows: list[Row], known_names: set[str]) -> tuple[int | None, int]:
    """Return the indices of the first header row (None if there is none) and of the first data row."""
    nonblank_indices = [index for index, row in enumerate(rows) if any(row)]
    width_counts = Counter(
        len(filter_nonempty(rows[index])) for index in nonblank_indices[len(nonblank_indices) // 3 :]
    )
    modal_width = max(width_counts, key=lambda count: (width_counts[count], count))
    wide_indices = [
        index
        for index in nonblank_indices
        if 2 * len(filter_nonempty(rows[index])) > modal_width and not is_comment(rows[index])
    ] or nonblank_indices
    value_columns = find_value_columns([rows[index] for index in wide_indices[len(wide_indices) // 3 :]])
    if not value_columns and any("NA" in rows[index] for index in wide_indices[1:]):
        value_columns = find_value_columns([rows[index] for index in wide_indices[:20]])
    if known_names:
        best_match = max(
            nonblank_indices[:30],
            key=lambda index: len(known_names.intersection(map(normalize_name, rows[index]))),
        )
        if known_names.intersection(map(normalize_name, rows[best_match])):
            return find_header_block(rows, best_match, value_columns)
    if not value_columns or len(nonblank_indices) == 1:
        return (None, wide_indices[0]) if value_columns else find_header_block(rows, wide_indices[0], [])
    first_data = _find_first_data_row(rows, wide_indices, value_columns, modal_width)
    candidates = [index for index in wide_indices if index < first_data]
    later_rows = [rows[index] for index in wide_indices if index > first_data]
    if candidates and _is_missing_value_row(
        rows[candidates[0]], [rows[index] for index in wide_indices[1:]], value_columns
    ):
        return None, candidates[0]
    if (
        later_rows
        and _is_numeric_header(rows[first_data], later_rows, value_columns)
        and not _has_full_header(rows, candidates, modal_width)
    ):
        return find_header_block(rows, first_data, value_columns)
    # A header that names only some of the columns.
    candidates = candidates or [
        index
        for index in nonblank_indices
        if index == first_data - 1 and len(filter_nonempty(rows[index])) > 1 and _is_text_row(rows[index])
    ]
    if candidates:
        # Prose that contains the separator can have more cells than any row of the table.
        max_length = max(len(rows[index]) for index in wide_indices if index >= first_data)
        candidates = [
            index
            for index in candidates
            if not any(rows[index][max_length:]) or not is_heading(rows, candidates[-1], value_columns)
        ] or candidates
        header_index = _select_header(rows, candidates, value_columns)
        text_count = count_text_cells(rows[header_index], value_columns)
        if header_index == candidates[0] or 2 * text_count >= len(value_columns):
            return find_header_block(rows, header_index, value_columns)
    # A row that starts with '# ' can be a header: '# of rooms' is a name, and np.savetxt adds that prefix.
    previous_row = rows[first_data - 1] if first_data else []
    if (
        len(filter_nonempty(previous_row)) == modal_width > 1
        and previous_row[0].startswith("# ")
        and count_text_cells(previous_row, value_columns) == len(value_columns)
    ):
        return first_data - 1, first_data
    title_indices = [
        index for index in nonblank_indices if index < wide_indices[0] and _is_title(rows[index], modal_width)
    ]
    return None, title_indices[-1] + 1 if title_indices else 0


def _is_missing_value_row(row: Row, later_rows: list[Row], value_columns: list[int]) -> bool:
    """Return whether `row`, with only NA values in `value_columns`, is data. 'NA' can also be a name."""
    na_cells = filter_nonempty([row[index] for index in value_columns if index < len(row)])
    if (
        not na_cells
        or not {"NA", *na_values.UNAMBIGUOUS}.issuperset(na_cells)
        or count_text_cells(later_rows[0], value_columns)
    ):
        return False
    labels = {index: cell for index, cell in enumerate(row) if cell and index not in value_columns}
    has_repeats = not set(labels.values()).isdisjoint(chain(*later_rows)) or any(
        na_cells[0] in other_row[index : index + 1] for other_row in later_rows for index in value_columns
    )
    if has_repeats or len(na_cells) > 1 or na_cells[0].casefold() not in ("na", "null"):
        return True
    # A label that occurs in no other row of a low-cardinality column indicates a header.
    if any(
        len({tuple(other_row[index : index + 1]) for other_row in later_rows}) < len(later_rows) / 5
        for index in labels
    ):
        return False
    raise ReadOptionError(
        make_note(
            "ambiguous_header",
            t"The first row, {CellText(quote_rows([row]))}, may be the column names, "
            t"or data with a missing value.",
            "Say which: give the number of the header's row, or 0 if there is none",
            "--header-row",
        )
    )


def _is_text_row(row: Row) -> bool:
    return not is_comment(row) and not any(map(is_value, row))


def _is_title(row: Row, modal_width: int) -> bool:
    return is_comment(row) or (
        2 * len(filter_nonempty(row)) <= modal_width and not all(map(is_value, filter_nonempty(row)))
    )


def _has_full_header(rows: list[Row], candidates: list[int], modal_width: int) -> bool:
    return any(len(set(filter_nonempty(rows[index]))) >= modal_width for index in candidates)


def _find_first_data_row(
    rows: list[Row], wide_indices: list[int], value_columns: list[int], modal_width: int
) -> int:
    """Return the index of the first data row.

    Metadata above the header, such as 'Rows, 120', resembles data, so a later text row takes precedence.
    """
    wide_indices = wide_indices[:60]
    text_counts = {index: count_text_cells(rows[index], value_columns) for index in wide_indices}
    is_data = {
        index: bool(get_present_cells(rows[index], value_columns)) and not text_counts[index]
        for index in wide_indices
    }
    first_data = next((index for index in wide_indices if is_data[index]), wide_indices[:2][-1])
    for index in wide_indices[:30]:
        is_header = (
            text_counts[index] == len(value_columns) and len(filter_nonempty(rows[index])) >= modal_width
        )
        following = [other for other in wide_indices if other > index and is_data[other]]
        if index > first_data and is_header and following:
            earlier_rows = [row for row in rows[:index] if any(row)]
            is_narrower = all(len(filter_nonempty(row)) < modal_width for row in earlier_rows)
            # Key-value metadata is as wide as the table only if the table has two columns.
            follows_blank = (
                modal_width == 2 and not any(rows[index - 1]) and len(following) > len(earlier_rows)
            )
            if is_narrower or (follows_blank and rows[index] not in earlier_rows):
                return following[0]
    return first_data


def _is_numeric_header(row: Row, later_rows: list[Row], value_columns: list[int]) -> bool:
    """Return whether `row` is a header of periods such as years, or of the default names 0, 1, 2."""
    cells = get_present_cells(row, value_columns)
    if len(cells) >= 3 and filter_nonempty(row) == [str(count) for count in range(len(filter_nonempty(row)))]:
        return True

    is_unique = len(set(cells)) == len(cells) >= 2
    return (
        is_unique
        and len(set(map(str.isdigit, cells))) == 1
        and "NA" not in row[1:]
        and is_all_periods(cells)
        and not any(
            is_all_periods(get_present_cells(other_row, value_columns)) for other_row in later_rows[:20]
        )
    )


def _select_header(rows: list[Row], candidates: list[int], value_columns: list[int]) -> int:
    """Return the candidate with the most distinct text cells. On ties, prefer the fewest words.

    Thus names take precedence over prose above them and over descriptions below them.
    """

    def score_row(index: int) -> tuple[int, int, int, int]:
        names = {
            cell
            for cell in filter_nonempty(rows[index])[:200] + get_present_cells(rows[index], value_columns)
            if not is_value(cell)
        }
        value_column_names = names.intersection(get_present_cells(rows[index], value_columns))
        follows_blank = index > 0 and not any(rows[index - 1])
        is_eligible = index == candidates[0] or is_heading(rows, index, value_columns)
        space_count = sum(cell.count(" ") for cell in names) if is_eligible else sys.maxsize
        is_markup = rows[index][0].startswith("{")
        score = 0 if is_markup else len(names) + len(value_column_names)
        return score, index * follows_blank, -space_count, -index

    return max(
        (
            index
            for index in candidates
            if index == candidates[0] or not is_units_row(rows[index], value_columns)
        ),
        key=score_row,
    )
