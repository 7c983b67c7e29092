"""Row batching and row sampling."""

from collections.abc import Callable

import numpy as np

from regstudio.core.arrays import Array, Ints
from regstudio.core.task import Task

_CELLS_PER_BATCH = 500_000


def make_batches(row_count: int, cells_per_row: float) -> list[slice]:
    """Split `row_count` rows into slices that fit in the CPU cache and take milliseconds to process."""
    size = max(1, int(_CELLS_PER_BATCH / max(cells_per_row, 1)))
    return [slice(start, min(start + size, row_count)) for start in range(0, max(row_count, 1), size)]


def map_rows(function: Callable[[Array], Array], x: Array, cells_per_row: float, task: Task) -> Array:
    """Return `function(x)`, computed in parallel over batches of rows."""
    return np.concatenate(task.map(lambda batch, _: function(x[batch]), make_batches(len(x), cells_per_row)))


def sample_rows(row_count: int, max_rows: int, seed: int) -> Ints:
    """Return the sorted indices of a random sample of at most `max_rows` rows."""
    if row_count <= max_rows:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(seed).choice(row_count, max_rows, replace=False))
