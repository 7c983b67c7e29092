"""Chunked row iteration and date helpers shared by the CSV and Excel writers."""

from collections.abc import Iterator, Sequence

import numpy as np

from regstudio.core.task import Task
from regstudio.data.dataset import Column

_CELLS_PER_CHUNK = 200_000


def iter_row_chunks(columns: Sequence[Column], task: Task) -> Iterator[slice]:
    """Yield row slices of about `_CELLS_PER_CHUNK` cells, reporting progress before each."""
    row_count, chunk_size = len(columns[0].values), max(1, _CELLS_PER_CHUNK // len(columns))
    for start in range(0, row_count, chunk_size):
        task.report_progress(start / row_count, "Writing rows")
        yield slice(start, start + chunk_size)


def has_times(dates: Column) -> bool:
    return bool((np.nan_to_num(dates.values) % 1).any())
