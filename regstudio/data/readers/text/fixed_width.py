"""Detects and splits space-aligned text, in which labels may contain spaces and cells may be blank."""

import re
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import median_low

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.notes import CellText, make_note
from regstudio.data.parsing import na_values
from regstudio.data.parsing.dates import match_date_format
from regstudio.data.parsing.type_inference import is_value, truncate_text
from regstudio.data.parsing.value_patterns import to_pattern
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.readers.layout.rows import FOOTNOTE, HORIZONTAL_RULE, Row
from regstudio.data.readers.text.dialect import NO_SEPARATOR

COLUMN_GAP = re.compile(r"\s{2,}|\t")
_MAX_TITLE_LINES = 8
_SAMPLE_CHARACTERS = 2**20
_PREFIX_CHARACTERS = 2_000
_SAMPLE_ROWS = 200
_SAMPLE_WORDS = 60


@dataclass(frozen=True)
class FixedWidthLayout:
    # The character offsets between columns, which are blank in every row. If empty, cells are separated by
    # two or more spaces. If None, they are separated by any space.
    boundaries: tuple[int, ...] | None = None
    # Title and footnote lines, which are not split at `boundaries` or at single spaces.
    non_data_lines: frozenset[str] = frozenset()

    def split_line(self, line: str) -> Row:
        if self.boundaries and line not in self.non_data_lines:
            padded = line.expandtabs().ljust(self.boundaries[-1] + 1)
            if all(padded[boundary] == " " for boundary in self.boundaries):
                return [padded[start:end].strip() for start, end in pairwise((0, *self.boundaries, None))]
        return COLUMN_GAP.split(line.strip())

    def to_delimited(self, lines: bytes) -> bytes:
        """Return `lines` tab-separated or, if `boundaries` is None, with `non_data_lines` quoted."""
        if self.boundaries is not None:
            rows = (self.split_line(line) if line else () for line in lines.decode().split("\n"))
            return "\n".join(map("\t".join, rows)).encode()
        lines = b"\n" + lines
        for line in self.non_data_lines:
            quoted = line.strip().replace('"', '""')
            lines = lines.replace(f"\n{line}\n".encode(), f'\n"{quoted}"\n'.encode())
        return lines[1:]


def detect_fixed_width(head: str, separator: str, is_explicit: bool) -> FixedWidthLayout | None:
    """Return the fixed-width layout of `head`, or None if splitting at `separator` is sufficient.

    Ambiguous spacing raises ReadOptionError, unless the user set the separator (`is_explicit`).
    """
    is_space_separated, prefix = separator == " ", head[:_PREFIX_CHARACTERS]
    # Commas may be part of labels and numbers if none is in the first line or precedes a column gap.
    is_ambiguous = separator in (",", NO_SEPARATOR) and "  " in prefix and ",  " not in prefix
    if not is_space_separated and (is_explicit or not is_ambiguous or separator in prefix.partition("\n")[0]):
        return None
    head = head[: head.rfind("\n", 0, _SAMPLE_CHARACTERS) + 1 or None]
    lines, has_header = _extract_table_lines(head)
    if len(lines) < 2 or (not is_space_separated and separator in lines[0]) or _is_quoted("\n".join(lines)):
        return None
    word_counts = [len(line.split()) for line in lines]
    non_data_lines = _find_non_data_lines(head, lines, has_header)
    is_uniform = (
        is_space_separated
        and len(set(word_counts[1:])) == 1
        and word_counts[1] - word_counts[0] in (0, has_header)
    )
    matches_header = is_uniform and word_counts[0] == word_counts[1]
    has_labels = any(has_text_cells(line.split()) for line in lines[1:20])
    if (has_labels or not matches_header) and any(COLUMN_GAP.search(line) for line in lines):
        candidates = [
            FixedWidthLayout(_find_boundaries(lines, has_header), non_data_lines),
            FixedWidthLayout((), non_data_lines),
        ]
        # Blank cells suggest that the gaps align by chance, so the other layout is then tried first.
        for candidate in (
            candidates
            if all(all(candidates[0].split_line(line)) for line in lines[1:20])
            else candidates[::-1]
        ):
            rows = list(map(candidate.split_line, lines))
            if _is_table(rows, text_only=matches_header):
                if not is_uniform or len(rows[1]) < word_counts[1]:
                    return candidate
                is_explicit = True
                break
    if is_space_separated and not is_explicit:
        _reject_unquoted_labels(lines, word_counts, has_header)
    return FixedWidthLayout(None, non_data_lines) if is_space_separated and non_data_lines else None


def is_space_separated_table(head: str) -> bool:
    """Return whether `head` splits at whitespace into equal-length rows and single-type columns.

    Return False if tabs already delimit it consistently.
    """
    lines, has_header = _extract_table_lines("\n".join(head[:_SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_ROWS]))
    body = [line.strip() for line in lines[has_header:]]
    if len({len(line.split()) for line in lines}) != 1 or any(
        match_date_format(to_pattern(line)) for line in body
    ):
        return False
    word_counts = [tuple(len(cell.split()) for cell in line.split("\t") if cell.strip()) for line in lines]
    is_regular = len(set(word_counts[has_header:])) == 1 and len(word_counts[0]) == len(word_counts[-1]) > 1
    if is_regular or max(map(max, word_counts)) == 1:
        return False
    columns = [
        set(words) - na_values.IN_NUMERIC_COLUMNS
        for words in islice(zip(*map(str.split, body), strict=True), _SAMPLE_WORDS)
    ]
    value_flags = [set(map(is_value, words)) for words in columns]
    has_labels = has_header and sum(not is_value(word) for words in columns for word in words) > 1
    # Numbers with one unit are one column.
    return (
        {True} in value_flags
        and {True, False} not in value_flags
        and (has_labels or not all(map(is_value, body)))
    )


def _find_non_data_lines(head: str, lines: list[str], has_header: bool) -> frozenset[str]:
    """Return the title and footnote lines of `head`, which are neither the header nor data rows."""
    table_lines, word_count, value_count = set(lines), len(lines[-1].split()), _count_values(lines[-1])
    other_lines = [line for line in head.split("\n") if line not in table_lines and len(line.split()) > 1]
    preamble = head[: head.index(lines[0])].split("\n") if has_header else []

    def is_non_data(line: str) -> bool:
        differs_from_rows = _count_values(line) < value_count and word_count - len(line.split()) not in (0, 1)
        return line in preamble or (
            not line.startswith("#") and (differs_from_rows or bool(FOOTNOTE.match(line)))
        )

    candidates = dict.fromkeys(other_lines[:_MAX_TITLE_LINES] + other_lines[-_MAX_TITLE_LINES:])
    return frozenset(
        line
        for line in candidates
        if _is_title(line) and not HORIZONTAL_RULE.fullmatch(line) and is_non_data(line)
    )


def has_text_cells(cells: Row) -> bool:
    return not all(map(_is_value_or_missing, cells))


def make_unquoted_label_error(example: str) -> InputError:
    return ReadOptionError(
        make_note(
            "ambiguous_spaces",
            t"Spaces part the cells, but labels seem to hold spaces too, as in {CellText(example)}, and the "
            t"columns are not lined up. Put quotes around such labels, or save the table as CSV.",
            "If every space does part two cells, say so",
            "--separator space",
        )
    )


def _is_value_or_missing(word: str) -> bool:
    return word in na_values.IN_NUMERIC_COLUMNS or is_value(word)


def _count_values(line: str) -> int:
    return sum(map(_is_value_or_missing, line.split()[:_SAMPLE_WORDS]))


def _is_quoted(text: str) -> bool:
    return any(re.search(rf"(?<!\S){quote}.*{quote}(?!\S)", text) for quote in "\"'" if quote in text)


def _extract_table_lines(head: str) -> tuple[list[str], bool]:
    """Return the lines without horizontal rules, titles and footnotes, and whether the first is a header."""
    paragraph = max(re.split(r"\n *\n", head), key=lambda text: text.count("\n"))
    lines = [line for line in paragraph.split("\n") if line.strip() and not HORIZONTAL_RULE.fullmatch(line)]
    if not lines:
        return [], False
    median_count = median_low(map(_count_values, lines[len(lines) // 2 :][:_SAMPLE_ROWS]))

    def is_non_data(line: str) -> bool:
        return _count_values(line) < median_count and not COLUMN_GAP.search(line.strip())

    leading_counts = [_count_values(line) for line in lines[: min(_MAX_TITLE_LINES, len(lines) - 1)]]
    header_indices = [
        index
        for index, count in enumerate(leading_counts)
        if not count and all(map(_is_title, lines[:index]))
    ]
    aligned_indices = [index for index in header_indices if not is_non_data(lines[index])]
    start = aligned_indices[0] if aligned_indices else header_indices[-1] if header_indices else 0
    while not header_indices and start < len(leading_counts) and is_non_data(lines[start]):
        start += 1
    while len(lines) > start + 2 and (
        is_non_data(lines[-1]) or (_is_title(lines[-1]) and FOOTNOTE.match(lines[-1]))
    ):
        lines.pop()
    # A row of units has fewer words than the header, and is no evidence of blank cells.
    if header_indices and median_count > 1 and start + 1 in header_indices:
        del lines[start + 1]
    return lines[start:], bool(header_indices)


def _is_title(line: str) -> bool:
    return not COLUMN_GAP.search(line.strip()) and 2 * _count_values(line) <= len(line.split())


def _find_boundaries(lines: list[str], has_header: bool) -> tuple[int, ...]:
    """Return the offsets of the gaps common to all `lines`, except single spaces that align by chance."""
    lines = [line.expandtabs() for line in lines]
    if len(lines) * (width := max(map(len, lines))) > 8 * _SAMPLE_CHARACTERS:
        return ()
    code_points = np.array([line.ljust(width) for line in lines]).view(np.uint32).reshape(-1, width)
    is_nonblank = code_points != ord(" ")
    edges = np.flatnonzero(np.diff(is_nonblank.any(axis=0), prepend=False, append=False)).tolist()
    spans = list(zip(edges[::2], edges[1::2], strict=True))
    span_masks = [is_nonblank[:, start:end].any(axis=1) for start, end in spans]
    boundaries = []
    has_name = has_rows = False
    for index, ((_, end), (start, _)) in enumerate(pairwise(spans)):
        has_name, has_rows = has_name or span_masks[index][0], has_rows or span_masks[index][1:].any()
        is_adjacent = is_nonblank[:, end - 1] & is_nonblank[:, start]
        # Numbers and right-aligned labels end at this offset in every row.
        is_right_aligned = is_nonblank[:, end - 1].all() and not is_nonblank[:, spans[index][0]].all()
        label_continues = not is_right_aligned and _is_text_span(lines[1:], *spans[index])
        # Only some labels continue into the next span, each after a single space.
        is_same_column = (
            label_continues and not is_adjacent.all() and (is_adjacent == span_masks[index + 1]).all()
        )
        if has_header:
            # The second word of a label has no name above it, and that of a name has nothing below it.
            lacks_name = not span_masks[index + 1][0] or (
                not has_name and _is_text_span(lines[1:], *spans[index + 1])
            )
            # Otherwise, a word that only some rows have starts a right-aligned label.
            lacks_name &= span_masks[index + 1][1:].all() or label_continues or not has_rows
            is_same_column |= lacks_name or not has_rows or not span_masks[index + 1][1:].any()
        elif not is_right_aligned:
            sides = [
                (span_masks[side].all(), _is_text_span(lines, *spans[side])) for side in (index, index + 1)
            ]
            is_same_column |= (False, True) in sides and (True, False) not in sides
        if start - end > 1 or not (is_same_column and is_adjacent.any()):
            boundaries.append(end)
            has_name = has_rows = False
    return tuple(boundaries)


def _is_text_span(lines: list[str], start: int, end: int) -> bool:
    return has_text_cells([line[start:end].strip() for line in lines[:_SAMPLE_ROWS]])


def _is_table(rows: list[Row], text_only: bool) -> bool:
    """Return whether `rows` have equal length and no cell holds several values.

    The header may be one cell shorter, if the first column holds row names.
    """
    width = len(rows[1])
    if width < 2 or set(map(len, rows[1:])) != {width} or len(rows[0]) not in (width, width - 1):
        return False
    for cells in zip(*rows[1:], strict=True):
        multiword_cells = [cell for cell in cells if " " in cell][:_SAMPLE_ROWS]
        for cell in multiword_cells:
            max_values = 0 if text_only else len(cell.split()) - 1
            if "  " in cell or (_count_values(cell) > max_values and not is_value(cell)):
                return False
    return True


def _reject_unquoted_labels(lines: list[str], word_counts: list[int], has_header: bool) -> None:
    """Raise ReadOptionError if a row has as many values as the others but more words."""
    body = list(zip(word_counts[has_header:], lines[has_header:], strict=True))
    longest = max(body)
    if has_header and word_counts[0] >= longest[0]:
        return
    shorter = [line for count, line in body if count < longest[0]][:_SAMPLE_ROWS]
    words = longest[1].split()
    has_multiword_label = any(
        has_text_cells([first]) and has_text_cells([second]) for first, second in pairwise(words)
    )
    if _count_values(longest[1]) in map(_count_values, shorter) or (has_header and has_multiword_label):
        raise make_unquoted_label_error(f"'{truncate_text(longest[1])}'")
