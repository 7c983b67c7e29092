"""Quantile binning of columns for gradient boosting.

LightGBM would bin them itself, but it treats zero specially, so shifting a column would change the model.
"""

import numpy as np
from numpy import uint64

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.batching import make_batches
from regstudio.core.task import Task
from regstudio.solvers.jit import compile_kernel
from regstudio.solvers.tree.nodes import as_readonly
from regstudio.solvers.tree.splits import THRESHOLD_FRACTION

MAX_BINS = 255
_MIN_WIDE_COLUMNS = 100
_SEARCH_STEPS = 8
_BLOCK_ROWS = 256


def compute_bin_edges(x: Floats, task: Task) -> Floats:
    """Return the upper edges of each column's equal-frequency bins, padded with infinity."""
    edges = np.full((x.shape[1], 2**_SEARCH_STEPS), np.inf)
    # Time per round grows with the bin count, so wide tables get 3 rows per bin, as in LightGBM.
    bins = MAX_BINS if x.shape[1] < _MIN_WIDE_COLUMNS else min(MAX_BINS, max(32, len(x) // 3))
    default_boundaries = _select_boundaries(np.arange(len(x) - 1), len(x), bins)

    def fill_edges(columns: slice, _: Task) -> None:
        values = np.array(x.T[columns], order="C")
        values.sort()
        differs = values[:, 1:] != values[:, :-1]
        # NaN sorts last and belongs to no bin.
        all_differ = differs.all(axis=1) & ~np.isnan(values[:, -1])
        edges[columns][all_differ, : len(default_boundaries)] = _compute_thresholds(
            values, default_boundaries
        )[all_differ]
        for column in np.flatnonzero(~all_differ):
            present_count = max(1, int(np.searchsorted(values[column], np.nan)))
            changes = np.flatnonzero(differs[column, : present_count - 1])
            boundaries = _select_boundaries(changes, present_count, bins)
            edges[columns][column, : len(boundaries)] = _compute_thresholds(values[column], boundaries)

    task.map(fill_edges, make_batches(x.shape[1], len(x)))
    return edges


def _select_boundaries(boundaries: Ints, row_count: int, bins: int) -> Ints:
    """Return the indices that end a bin, among those after which a sorted column's value changes."""
    if len(boundaries) < bins:
        return boundaries
    # A value that fills more than a bin counts as one bin's worth, leaving the rest to the others.
    cumulative_counts = np.cumsum(np.minimum(np.diff(boundaries, prepend=-1), row_count // bins + 1))
    selected: Ints = boundaries[
        np.unique(
            np.searchsorted(cumulative_counts, np.arange(1, bins) * cumulative_counts[-1] // (bins - 1))
        )
    ]
    return selected


def _compute_thresholds(values: Floats, boundaries: Ints) -> Floats:
    low, high = values[..., boundaries], values[..., boundaries + 1]
    thresholds = low + (high - low) * THRESHOLD_FRACTION
    return np.where(thresholds < high, thresholds, low)


def bin_columns(x: Floats, edges: Floats) -> Array:
    """Return the bin index of each value, or NaN for a missing value."""
    codes = np.empty(x.shape, np.float32)
    _search_bins(as_readonly(x.T, np.float64), edges, codes)
    return codes


@compile_kernel(_nrt=False)
def _search_bins(columns: Floats, edges: Floats, codes: Array) -> None:
    for first in range(0, len(codes), _BLOCK_ROWS):
        end = min(first + _BLOCK_ROWS, len(codes))
        for column in range(len(columns)):
            if edges[column, 1] == np.inf:
                for row in range(first, end):
                    value = columns[column, uint64(row)]
                    codes[uint64(row), column] = value if np.isnan(value) else edges[column, 0] < value
                continue
            for row in range(first, end):
                value = columns[column, uint64(row)]
                bin_index = uint64(0)
                for step in range(_SEARCH_STEPS):
                    half = uint64(2 ** (_SEARCH_STEPS - 1) >> step)
                    bin_index += half * uint64(edges[column, bin_index + half - uint64(1)] < value)
                codes[uint64(row), column] = value if np.isnan(value) else np.int32(bin_index)
