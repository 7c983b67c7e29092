"""Encodes text cells as the codes and levels of a categorical or text column."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from regstudio.core import formatting, limits
from regstudio.core.arrays import Array
from regstudio.core.notes import CellText, Note, make_note
from regstudio.data.column_screening import find_used_levels
from regstudio.data.dataset import normalize_name
from regstudio.data.parsing import arrow_arrays

_REGION_NAME = re.compile(
    r"region|countr|continent|market|territor|zone|area|geo|iso|nation|code", re.IGNORECASE
)
_CONTINENTS = {"europe", "asia", "africa", "oceania", "emea", "apac", "latam"}
_TOTAL = (
    r"(?:(?:grand|sub)[ -]?)?totals?|totale|totaal|sum|summe|gesamt(?:summe)?|insgesamt|合计|总计|合計|итого"
)
TOTAL = re.compile(rf"(?:{_TOTAL})(?: ?:| \(.*\)| all| general| général)?", re.IGNORECASE)
_SAMPLE_CELLS = 10_000
Levels = tuple[str, ...]


class EncodedLabels(NamedTuple):
    codes: Array
    # In ascending order.
    levels: Levels
    # The NA values that occur in the cells.
    seen_na_values: list[str]


def encode_labels(cells: arrow_arrays.Cells, na_values: Collection[str]) -> EncodedLabels:
    if arrow_arrays.is_dictionary_encoded(cells):
        indices, dictionary = arrow_arrays.encode_dictionary(cells)
        ranks, levels, seen_na_values = encode_labels(dictionary, na_values)
        ranked_codes = ranks[indices]
        if not seen_na_values and find_used_levels(ranked_codes, len(levels)).all():
            return EncodedLabels(ranked_codes, levels, seen_na_values)
        used_mask = find_used_levels(indices, len(dictionary))
        ranks[used_mask], levels, seen_na_values = encode_labels(
            dictionary.take(np.flatnonzero(used_mask)), na_values
        )
        return EncodedLabels(ranks[indices], levels, seen_na_values)
    sample = cells[:_SAMPLE_CELLS]
    # Sorting also merges equal labels, so dictionary encoding saves time only if there are duplicates.
    is_all_unique = not cells.null_count and len(sample.unique()) == _SAMPLE_CELLS
    codes, dictionary = (None, cells) if is_all_unique else arrow_arrays.encode_dictionary(cells)
    normalized = arrow_arrays.trim_whitespace(dictionary)
    if (arrow_arrays.to_bytes(normalized)[1] >= 0x80).any():
        normalized = arrow_arrays.make_strings(
            unicodedata.normalize("NFC", text) for text in _to_list(normalized)
        )
    missing_mask = arrow_arrays.is_in(normalized, na_values)
    seen_na_values = sorted(set(normalized.take(np.flatnonzero(missing_mask)).to_pylist()) - {""})
    order = arrow_arrays.compute_sort_order(normalized)
    order = order[~missing_mask[order]]
    ordered = normalized.take(order)
    # Trimming and Unicode normalization may have made some labels equal.
    is_new = np.append(True, pc.not_equal(ordered[1:], ordered[:-1]))[: len(order)]
    ranks = np.full(len(normalized) + 1, -1, np.int32)
    ranks[order] = np.cumsum(is_new) - 1
    levels = ordered if is_new.all() else ordered.take(np.flatnonzero(is_new))
    return EncodedLabels(
        ranks[:-1] if codes is None else ranks[codes], tuple(_to_list(levels)), seen_na_values
    )


def _to_list(cells: arrow_arrays.Strings) -> list[str]:
    """Convert `cells` in batches, so that the GIL is released in between."""
    return [
        text for start in range(0, len(cells), 20_000) for text in cells[start : start + 20_000].to_pylist()
    ]


def is_na_region_code(name: str, levels: Sequence[str]) -> bool:
    """Return whether "NA" is probably North America or Namibia, given the column `name` and its `levels`."""
    other_levels = [level for level in levels[:200] if level != "NA"]
    code_count = sum(2 <= len(level) <= 5 and level.isalpha() and level.isupper() for level in other_levels)
    return (
        bool(_REGION_NAME.search(name))
        or 2 * code_count > len(other_levels)
        or any(level.lower() in _CONTINENTS for level in other_levels)
    )


def drop_level(codes: Array, levels: Levels, level: str) -> tuple[Array, Levels]:
    index = levels.index(level)
    return np.where(codes == index, -1, codes - (codes > index)), levels[:index] + levels[index + 1 :]


def align_levels(codes: Array, levels: Levels, known_levels: Levels) -> tuple[Array, Levels]:
    """Recode to `known_levels`, with unseen levels appended. "2134" matches "02134", and "TRUE" "True"."""
    index_by_level = {level: index for index, level in enumerate(known_levels)}
    if unseen := [level for level in levels if level not in index_by_level]:
        index_by_key: dict[str, int | None] = {}
        for level, index in index_by_level.items():
            index_by_key[_normalize_level(level)] = None if _normalize_level(level) in index_by_key else index
        for level in unseen:
            if (match := index_by_key.get(_normalize_level(level))) is not None:
                index_by_level[level] = match
        new_levels = tuple(level for level in unseen if level not in index_by_level)
        index_by_level.update({level: index for index, level in enumerate(new_levels, len(known_levels))})
        known_levels += new_levels
    return np.array([*(index_by_level[level] for level in levels), -1], np.int32)[codes], known_levels


def _normalize_level(level: str) -> str:
    if number := re.fullmatch(r"0*(\d+)(?:\.0*)?", level):
        return number[1]
    return normalize_name(level)


def make_level_notes(name: str, codes: Array, levels: Levels) -> list[Note]:
    """Return notes on levels that are probably duplicates, and on rows that are probably totals."""
    if len(levels) > limits.MAX_CATEGORY_LEVELS:
        return []
    notes = []
    similar_levels, total_codes = _find_suspect_levels(levels)
    if similar_levels:
        examples = CellText(f": {formatting.format_list(similar_levels, 4)}")
        notes.append(
            make_note(
                "similar_labels",
                t"'{name}' has labels that differ only by case, spacing or a full stop, "
                t"and they are kept apart{examples}.",
            )
        )
    if total_codes:
        rows = np.flatnonzero(np.isin(codes, total_codes))
        if len(rows):
            label = CellText(f"says '{levels[total_codes[0]]}'", "names a total")
            notes.append(
                make_note(
                    "total_labels",
                    t"'{name}' {label} in {format_row_numbers(rows)}. Exclude any row that sums up others.",
                )
            )
    return notes


def _find_suspect_levels(levels: Levels) -> tuple[list[str], list[int]]:
    variants_by_key: dict[str, list[str]] = {}
    for level in levels:
        variants_by_key.setdefault(
            normalize_name(unicodedata.normalize("NFKC", level)).rstrip("."), []
        ).append(level)
    similar_levels = [
        " / ".join(f"'{variant}'" for variant in variants)
        for variants in variants_by_key.values()
        if len(variants) > 1
    ]
    return similar_levels, [index for index, level in enumerate(levels) if TOTAL.fullmatch(level)]


def format_row_numbers(rows: Array) -> str:
    row_numbers = [f"{row + 1:,}" for row in rows[:5].tolist()]
    remainder = [f"{len(rows) - 5:,} more"] if len(rows) > 5 else []
    return f"row{'s' * (len(rows) > 1)} {formatting.format_list(row_numbers + remainder)}"
