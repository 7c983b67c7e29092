"""Detects probable summary rows. They are reported, but remain in the data."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Floats
from regstudio.core.notes import Note, make_note
from regstudio.data.dataset import Column
from regstudio.data.parsing.categorical_encoding import TOTAL, format_row_numbers

SUMMARY = re.compile(
    r"(?:average|avg|mean|all|overall|mittelwert|平均)\W*|total\b.*|.*\btotal", re.IGNORECASE
)
_SAMPLE_COLUMNS = 6
_SAMPLE_ROWS = 20_000
_CHUNK_ROWS = 2**15


def detect_anomalies(columns: Sequence[Column]) -> list[Note]:
    numeric_columns = [
        column for column in columns if column.kind == "numeric" and not column.exclusion_reason
    ]
    label_columns = [column for column in columns[:3] if column.is_coded]
    notes = []
    sample = [column.values for column in numeric_columns[:_SAMPLE_COLUMNS]]
    rows = {
        *_find_sum_rows(sample),
        *(
            row
            for column in label_columns
            if not column.is_deferred
            for row in _find_summary_label_rows(column)
        ),
    }
    if (
        len(sample) > 1
        and all(map(_is_last_value_mean, sample))
        and all(column.values[-1] < 0 for column in label_columns)
    ):
        rows.add(len(sample[0]) - 1)
    if rows:
        row_numbers = format_row_numbers(np.array(sorted(rows)))
        notes.append(
            make_note(
                "possible_summary_rows", t"Exclude {row_numbers} if that is a sum or a mean of other rows."
            )
        )
    return notes


def compute_sum_and_count(values: Floats) -> tuple[float, int]:
    """Return the sum and the count of the non-NaN `values`. np.nansum is several times slower."""
    total, count = 0.0, len(values)
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(values), _CHUNK_ROWS):
            chunk = values[start : start + _CHUNK_ROWS]
            if math.isnan(chunk_sum := float(np.einsum("i->", chunk))):
                chunk_sum = float(np.fmax(chunk, 0).sum() + np.fmin(chunk, 0).sum())
                count -= int(np.count_nonzero(np.isnan(chunk)))
            total += chunk_sum
    return total, count


def _find_sum_rows(columns: Sequence[Floats]) -> list[int]:
    """Return the rows that equal the sum of all other rows in at least two of `columns`."""
    match_counts: Counter[int] = Counter()
    for values in columns:
        max_value, total = float(np.fmax.reduce(values)), compute_sum_and_count(values)[0]
        if max_value > 0 and math.isclose(2 * max_value, total, rel_tol=1e-4) and np.sum(values > 0) > 4:
            match_counts[int(np.nanargmax(values))] += 1
    return [row for row, count in match_counts.items() if count > 1]


def _is_last_value_mean(values: Floats) -> bool:
    if not 4 < len(values) <= _SAMPLE_ROWS or np.isnan(values[-1]):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(abs(values[-1] - np.nanmean(values)) < 0.005 * np.nanstd(values) < np.inf)


def _find_summary_label_rows(column: Column) -> list[int]:
    """Return the rows with a summary label, such as 'North total'.

    A repeated label is a category, and a plain 'Total' is reported by `make_level_notes`.
    """
    if len(column.levels) > limits.MAX_CATEGORY_LEVELS:
        return []
    codes = [
        code
        for code, level in enumerate(column.levels)
        if SUMMARY.fullmatch(level) and not TOTAL.fullmatch(level)
    ]
    row_groups = (np.flatnonzero(column.values == code) for code in codes)
    return [int(rows[0]) for rows in row_groups if len(rows) == 1]
