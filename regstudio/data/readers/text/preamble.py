"""Finds comments and prose around the rows of a text file, before its separator is known."""

import re
from dataclasses import dataclass
from itertools import groupby, takewhile

from regstudio.data.parsing import na_values
from regstudio.data.readers.layout.rows import COMMENT_PREFIXES, HORIZONTAL_RULE, filter_nonempty
from regstudio.data.readers.text.fixed_width import COLUMN_GAP

_SAMPLE_CHARACTERS = 2**17
_SAMPLE_LINES = 2_000
_MIN_RUN_LINES = 3
_UNIFORM_LINES = 150
# A run of this many data lines is the table, whatever follows it.
_CONCLUSIVE_RUN_LINES = 40
_QUOTED = re.compile(r'"([^"]*)"')
# A number or a date, with an optional flag. It is looser and faster than `is_value`.
_NUMBER = re.compile(r"[-+$€£(]{0,2}\.?\d[\d.,:/eET+ -]*[%*#)]?")


@dataclass(frozen=True)
class _Run:
    """Consecutive data lines with equally many cells."""

    separator: str
    start: int
    length: int
    cell_count: int


def count_preamble_lines(head: str) -> int:
    """Return the number of leading lines of `head` that are neither header nor data, or 0 if in doubt."""
    lines = head[:_SAMPLE_CHARACTERS].split("\n", _SAMPLE_LINES)[:-1]
    return 0 if re.match(r'"?sep=', head) or _starts_with_table(lines) else _find_table_start(lines)


def _starts_with_table(lines: list[str]) -> bool:
    """Return whether the first line is complete, and the next ones have as many separators. It is fast."""
    return (
        len(lines) >= _UNIFORM_LINES
        and not _is_comment(lines[0])
        and any(
            {line.count(separator) for line in lines[:_UNIFORM_LINES]} == {lines[0].count(separator)}
            for separator in ",;\t|"
            if separator in lines[0] and all(lines[0].split(separator)[1:])
        )
    )


def _find_table_start(lines: list[str]) -> int:
    if (run := _find_first_run(lines)) is None:
        return 0
    if key_value_count := _count_key_value_lines(lines, run.separator):
        return key_value_count
    above = [index for index in range(run.start) if _split_line(lines[index], run.separator)]
    candidates = [index for index in above if _is_header(lines[index], run)]
    # A line with blank cells may be a data row whose numbers are missing.
    complete = [index for index in candidates if all(_split_line(lines[index], run.separator)[1:])]
    header_index = max(complete or candidates, default=None)
    # Without a recognizable header, the nearest line may still be one, unless it is a comment.
    uncommented = [index for index in above if not _is_comment(lines[index])]
    start = header_index if header_index is not None else uncommented[-1] if uncommented else run.start
    for index in reversed([index for index in above if index < start]):
        if _is_comment(lines[index]) or not _has_cell_per_column(lines[index], run):
            break
        start = index
    for line in lines[:start]:
        # An unpaired quote may open a cell of several lines, and an early data line may precede a ragged one.
        is_data = _count_data_cells(line, run.separator) == run.cell_count and not _is_comment(line)
        if line.count('"') % 2 or (is_data and header_index is None):
            return 0
    return _find_table_start(lines[:start]) if _contains_table(lines[:start], run) else start


def _count_key_value_lines(lines: list[str], separator: str) -> int:
    """Return the number of leading key-value lines, if the header of a wider table follows directly."""
    rows = (filter_nonempty(_split_line(line, separator)) for line in lines)
    count = sum(1 for _ in takewhile(lambda cells: len(cells) == 2 and not _NUMBER.match(cells[0]), rows))
    run = _find_first_run(lines[count:]) if count >= _MIN_RUN_LINES else None
    has_header = run and run.start == 1 and run.cell_count > 2 and _is_header(lines[count], run)
    return count if has_header else 0


def _contains_table(lines: list[str], run: _Run) -> bool:
    """Return whether `lines`, which precede `run`, hold rows of its table or of another."""

    def count_cells(line: str) -> int:
        if (
            (cell_count := _count_data_cells(line, run.separator))
            or run.separator == " "
            or _is_comment(line)
        ):
            return cell_count
        cells = _split_line(line, run.separator)
        is_prose = line.count(" ") >= 2 * len(cells) or not all(cells)
        return 0 if is_prose or len(cells) < 2 else len(cells)

    counts = list(map(count_cells, lines))
    return sum(
        _count_data_cells(line, run.separator) == run.cell_count for line in lines
    ) >= _MIN_RUN_LINES or any(
        cell_count and len(list(group)) >= _MIN_RUN_LINES for cell_count, group in groupby(counts)
    )


def find_remark_pattern(head: str) -> re.Pattern[bytes] | None:
    """Return a pattern for words after the last column of space-separated numbers, if `head` has any.

    Its groups are the cells and the remark.
    """
    lines = head[:_SAMPLE_CHARACTERS].split("\n", _SAMPLE_LINES)[:-1]
    run = _find_first_run(lines)
    if run is None or run.separator != " " or any(len(line.split()) > run.cell_count for line in lines[:1]):
        return None
    markers = "|".join(map(re.escape, sorted(na_values.IN_NUMERIC_COLUMNS - {""})))
    number = rf"(?:[-+.]*\d\S*|{markers})"
    columns = zip(*map(str.split, lines[run.start : run.start + run.length]), strict=True)
    cells = [number if all(re.fullmatch(number, cell) for cell in column) else r"\S+" for column in columns]
    if cells[-1] != number or len(cells) > 200:
        return None
    row = r"[ \t]+".join(cells)
    pattern = re.compile(rf"(?m)^([ \t]*{row})[ \t]+(?!{number}(?!\S))(\S.*)".encode())
    return pattern if pattern.search(head.encode()) else None


def _split_line(line: str, separator: str) -> list[str]:
    """Return the cells of `line`, or [] if it is blank. The content of quoted cells is simplified."""
    line = _QUOTED.sub(lambda match: "0" if _NUMBER.fullmatch(match[1]) else "x", line)
    cells = line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]
    return cells if any(cells) else []


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "%", *COMMENT_PREFIXES))


def _count_data_cells(line: str, separator: str) -> int:
    """Return the number of cells if `line` has several and holds numbers, or else 0."""
    if separator not in line or line.startswith(COMMENT_PREFIXES):
        return 0
    cells = _split_line(line, separator)
    if separator != " ":
        return len(cells) if len(cells) > 1 and any(map(_NUMBER.fullmatch, cells)) else 0
    number_count = sum(
        bool(_NUMBER.fullmatch(cell)) or cell in na_values.IN_NUMERIC_COLUMNS for cell in cells
    )
    return len(cells) if 1 < len(cells) <= 2 * number_count else 0


def _find_first_run(lines: list[str]) -> _Run | None:
    """Return the first run of data lines that is at least half as long as the longest."""
    runs = []
    for separator in ";\t|, ":
        start = 0
        for cell_count, group in groupby(_count_data_cells(line, separator) for line in lines):
            length = sum(1 for _ in zip(range(_CONCLUSIVE_RUN_LINES), group, strict=False))
            if cell_count and length == _CONCLUSIVE_RUN_LINES:
                runs.append(_Run(separator, start, length, cell_count))
                lines = lines[: start + length]
                break
            length += sum(1 for _ in group)
            if cell_count and length >= _MIN_RUN_LINES:
                runs.append(_Run(separator, start, length, cell_count))
            start += length
    max_length = max((run.length for run in runs), default=0)
    return min((run for run in runs if 2 * run.length >= max_length), key=lambda run: run.start, default=None)


def _has_cell_per_column(line: str, run: _Run) -> bool:
    """Return whether `line` has about one cell per column. Row names have no cell in the header."""
    if run.separator == " " and (
        HORIZONTAL_RULE.fullmatch(line) or 2 * len(COLUMN_GAP.findall(line.strip())) >= run.cell_count - 1
    ):
        return True
    cells = _split_line(line, run.separator)
    return len(cells) > 1 and run.cell_count - len(cells) in (0, 1)


def _is_header(line: str, run: _Run) -> bool:
    if _is_comment(line):
        cells = _split_line(line.lstrip("#/% "), run.separator)
        if len(cells) != run.cell_count:
            return False
    elif not _has_cell_per_column(line, run):
        return False
    else:
        cells = _split_line(line, run.separator)
    names = [cell for cell in cells if cell not in na_values.IN_NUMERIC_COLUMNS]
    return 2 * len(names) > len(cells) and not any(map(_NUMBER.fullmatch, names))
