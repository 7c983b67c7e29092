"""Infers the type of a column of text cells and parses it, with notes on each nontrivial decision."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Mask
from regstudio.core.notes import CellText, Note, make_column_names, make_note
from regstudio.data.dataset import Column, Kind
from regstudio.data.parsing import arrow_arrays, categorical_encoding
from regstudio.data.parsing import na_values as markers
from regstudio.data.parsing.date_parser import DATE_PARSER
from regstudio.data.parsing.dates import match_date_format, parse_iso_dates
from regstudio.data.parsing.durations import DURATION_PARSER
from regstudio.data.parsing.number_parser import NUMBER_PARSER
from regstudio.data.parsing.numbers import match_number_format
from regstudio.data.parsing.parser import (
    InferredColumn,
    ParseHints,
    ValueParser,
    quote_cell,
    quote_cells,
    truncate_text,
)
from regstudio.data.parsing.value_patterns import to_pattern

__all__ = ["InferredColumn", "ParseHints", "infer_column", "is_value", "truncate_text"]

# In order of precedence among parsers that accept equally many cells.
_PARSERS = (NUMBER_PARSER, DATE_PARSER, DURATION_PARSER)
_SAMPLE_CELLS = 100


def is_value(text: str) -> bool:
    """Return whether `text` is formatted as a number or a date."""
    pattern = to_pattern(_to_half_width(text))
    return "9" in pattern and bool(
        match_number_format(pattern) or match_date_format(pattern, include_periods=False)
    )


def _to_half_width(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def infer_column(
    name: str,
    cells: arrow_arrays.Cells,
    hints: ParseHints,
    kind: Kind | None = None,
    known_levels: tuple[str, ...] = (),
) -> InferredColumn:
    """Parse `cells` into a typed column. If `kind` is given, cells that are invalid for it become missing."""
    if kind in ("categorical", "text"):
        return _build_label_column(name, cells, hints, kind, known_levels)
    na_values = markers.IN_NUMERIC_COLUMNS | markers.INFINITE | set(hints.missing)
    sample = _sample_cells(cells, na_values)
    patterns = Counter(to_pattern(_to_half_width(text)) for text in sample)
    parsers, match_count = _rank_parsers(patterns, kind, hints)
    if kind is None and 3 * match_count < len(sample):
        deferred = (
            hints.defer_labels(name, cells, markers.UNAMBIGUOUS | set(hints.missing))
            if hints.defer_labels
            else None
        )
        if deferred:
            return InferredColumn(deferred[0], _make_na_notes(name, deferred[1], hints, ()))
        return _build_label_column(name, cells, hints)
    if (
        parsers[0] is DATE_PARSER
        and not hints.missing
        and (days := parse_iso_dates(cells, patterns)) is not None
    ):
        return InferredColumn(Column(name, "datetime", days))
    stripped = arrow_arrays.trim_whitespace(arrow_arrays.decode_dictionary(cells))
    missing_mask = np.zeros(len(cells), bool)
    missing_mask[arrow_arrays.find_rows_in(stripped, na_values)] = True
    present_cells = arrow_arrays.mask_nulls(stripped, missing_mask)
    seen_na_values = sorted(
        set(stripped.take(np.flatnonzero(missing_mask)).unique().to_pylist()) - {"", None}
    )
    if kind is None and not sample and set(seen_na_values) - markers.UNAMBIGUOUS - {"NA"}:
        return _build_label_column(name, cells, hints)
    result = _parse_with_best(parsers, name, present_cells, patterns, hints)
    if kind is None and result.code_row is not None:
        return _build_code_column(name, cells, hints, stripped[result.code_row].as_py())
    invalid_mask = ~np.isfinite(result.column.values) & ~missing_mask
    if invalid_mask.any():
        if kind is None and not _is_mostly_valid(result.column.values, present_cells, invalid_mask):
            return _build_mixed_column(name, cells, hints, present_cells, invalid_mask, missing_mask)
        result.column = replace(result.column, values=np.where(invalid_mask, np.nan, result.column.values))
        noun = "a date" if result.column.kind == "datetime" else "a number"
        examples = quote_cells(present_cells, invalid_mask)
        result.notes.append(
            make_note(
                "unparsed_cells",
                t"In {make_column_names(name)}, what is not {noun} is read as missing: {examples}.",
            )
        )
    result.seen_na_values = seen_na_values
    result.notes += _make_na_notes(name, seen_na_values, hints, markers.STANDARD)
    return result


def _rank_parsers(
    patterns: Counter[str], kind: Kind | None, hints: ParseHints
) -> tuple[list[ValueParser], int]:
    """Return the parsers to try, by descending number of matching cells, and the first one's number."""
    counts = {
        parser: sum(count for pattern, count in patterns.items() if parser.match_pattern(pattern))
        for parser in _PARSERS
        if kind in (None, parser.kind)
    }
    if kind == "numeric" and hints.cell_format and hints.cell_format.time_unit:
        return [DURATION_PARSER, NUMBER_PARSER], counts[DURATION_PARSER]
    best, *others = sorted(counts, key=lambda parser: -counts[parser])
    return [best, *filter(counts.get, others)], counts[best]


def _parse_with_best(
    parsers: Sequence[ValueParser],
    name: str,
    cells: arrow_arrays.Strings,
    patterns: Collection[str],
    hints: ParseHints,
) -> InferredColumn:
    """Return the result with the fewest invalid cells. It stops at the first of `parsers` that has none."""
    results = []
    for parser in parsers:
        results.append(parser.parse_column(name, cells, patterns, hints))
        if len(parsers) == 1 or results[-1].column.missing_count == cells.null_count:
            return results[-1]
    return min(results, key=lambda result: result.column.missing_count)


def _sample_cells(cells: arrow_arrays.Cells, na_values: Collection[str]) -> list[str]:
    indices = np.linspace(0, len(cells) - 1, min(len(cells), _SAMPLE_CELLS)).astype(np.int64)
    sample = arrow_arrays.trim_whitespace(arrow_arrays.decode_dictionary(cells.take(indices)))
    texts = [text for text in sample.to_pylist() if text and text not in na_values]
    if len(texts) < 20 and len(cells) > _SAMPLE_CELLS:
        unique_texts = arrow_arrays.trim_whitespace(
            arrow_arrays.decode_dictionary(cells).unique()[: 2 * _SAMPLE_CELLS]
        ).to_pylist()
        return [text for text in unique_texts if text and text not in na_values]
    return texts


def _is_mostly_valid(values: Floats, cells: arrow_arrays.Strings, invalid_mask: Mask) -> bool:
    """Return whether the invalid cells are data entry errors, rather than evidence of a categorical column.

    A few words among measurements are errors, but '5+' among 1, 2, 3 and 4 is another category.
    """
    valid_values = values[np.isfinite(values)]
    invalid_count = int(np.count_nonzero(invalid_mask))
    valid_fraction = len(valid_values) / (len(valid_values) + invalid_count)
    if (invalid_count == 1 and len(valid_values) >= 2) or valid_fraction >= 0.98:
        return True
    if len(np.unique(valid_values[:10_000])) <= min(12, len(valid_values) // 2):
        return False
    return valid_fraction >= 0.9 or (
        valid_fraction > 0.5 and len(cells.take(np.flatnonzero(invalid_mask)).unique()) <= 5
    )


def _build_code_column(
    name: str, cells: arrow_arrays.Strings, hints: ParseHints, example: str
) -> InferredColumn:
    result = _build_label_column(
        name, cells, replace(hints, missing=(*hints.missing, *markers.IN_NUMERIC_COLUMNS))
    )
    result.notes.append(
        make_note(
            "numeric_codes",
            t"'{name}' is kept as labels, because {quote_cell(example)} would change as a number.",
        )
    )
    return result


def _build_mixed_column(
    name: str,
    cells: arrow_arrays.Strings,
    hints: ParseHints,
    present_cells: arrow_arrays.Strings,
    invalid_mask: Mask,
    missing_mask: Mask,
) -> InferredColumn:
    result = _build_label_column(name, cells, hints)
    if 2 * np.count_nonzero(invalid_mask) < np.count_nonzero(~missing_mask):
        examples = quote_cells(present_cells, invalid_mask)
        examples = replace(examples, placeholder=f"other text in {examples.placeholder}")
        result.notes.append(
            make_note("mixed_labels", t"'{name}' is kept as labels, because it also holds {examples}.")
        )
    return result


def _build_label_column(
    name: str,
    cells: arrow_arrays.Strings,
    hints: ParseHints,
    kind: Kind = "categorical",
    known_levels: tuple[str, ...] = (),
) -> InferredColumn:
    na_values = (markers.UNAMBIGUOUS | set(hints.missing) | ({"NA"} if known_levels else set())).difference(
        known_levels
    )
    codes, levels, seen_na_values = categorical_encoding.encode_labels(cells, na_values)
    notes = []
    is_na_ambiguous = not known_levels and "NA" in levels
    if known_levels:
        codes, levels = categorical_encoding.align_levels(codes, levels, known_levels)
    elif is_na_ambiguous and not categorical_encoding.is_na_region_code(name, levels):
        if hints.na_is_missing:
            codes, levels = categorical_encoding.drop_level(codes, levels, "NA")
            seen_na_values = [*seen_na_values, "NA"]
        else:
            notes.append(
                make_note(
                    "na_label",
                    t"In {make_column_names(name)}, 'NA' is kept as a label.",
                    "If it means missing, say so",
                    "--missing NA",
                )
            )
    notes += _make_na_notes(name, seen_na_values, hints, ())
    notes += categorical_encoding.make_level_notes(name, codes, levels)
    return InferredColumn(
        Column(name, kind, codes, levels),
        notes,
        seen_na_values=seen_na_values,
        needs_second_pass=is_na_ambiguous,
    )


def _make_na_notes(
    name: str, seen_na_values: list[str], hints: ParseHints, standard_na_values: Collection[str]
) -> list[Note]:
    nonstandard = [
        f"'{marker}'"
        for marker in seen_na_values
        if marker not in standard_na_values and marker not in hints.missing
    ]
    if not nonstandard:
        return []
    quoted = CellText(formatting.format_list(nonstandard), "placeholder text")
    return [make_note("missing_markers", t"In {make_column_names(name)}, {quoted} is read as missing.")]
