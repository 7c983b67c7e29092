"""Converts between pandas DataFrames and Datasets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import format_exact_number
from regstudio.data.dataset import Column, Dataset
from regstudio.data.readers.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from regstudio.data.readers.context import ReadContext


# Longer float columns share the frame's memory instead of being copied.
_MIN_ZERO_COPY_ROWS = 5_000
_MAX_EXACT_INTEGER = 2**53


class _SeriesBuffer:
    """Exposes a Series' buffer to NumPy. The reference makes pandas copy on writes to the user's frame."""

    def __init__(self, series: pd.Series) -> None:
        self.series = series
        self.__array_interface__ = series.to_numpy().__array_interface__


def from_frame(
    frame: pd.DataFrame, reference_columns: Sequence[Column] = (), options: ReadOptions | None = None
) -> Dataset:
    """Convert `frame` to a Dataset, ignoring its index.

    A column whose name is in `reference_columns` takes that column's kind and levels.
    """
    from regstudio.data.readers.context import ReadContext
    from regstudio.data.readers.typed_sources import build_typed_dataset

    context = ReadContext("Table", None, options or ReadOptions(), Task(), reference_columns, lazy=True)
    if frame.empty:
        raise InputError("The table is empty: it has no rows of data.", code="empty_table")
    context.require_size(len(frame), len(frame.columns), bytes_per_cell=0)
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    raw_columns = [
        _convert_series(name, series, context) for name, (_, series) in zip(names, frame.items(), strict=True)
    ]
    return build_typed_dataset(names, raw_columns, context)


def _is_numpy_numeric(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _convert_series(name: str, series: pd.Series, context: ReadContext) -> Any:
    import pandas as pd
    import pyarrow as pa

    from regstudio.data.parsing import arrow_arrays
    from regstudio.data.readers.typed_sources import from_arrow, make_categorical

    if series.dtype == np.float64:
        is_long = len(series) >= _MIN_ZERO_COPY_ROWS
        values = np.ascontiguousarray(_SeriesBuffer(series)) if is_long else series.to_numpy(copy=True)
        return Column(name, "numeric", values)
    if _is_numpy_numeric(series.dtype):
        values = series.to_numpy().astype(np.float64)
        if values.min() > -_MAX_EXACT_INTEGER and values.max() < _MAX_EXACT_INTEGER:
            return Column(name, "numeric", values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = [format_exact_number(x) if isinstance(x, float) else str(x) for x in series.cat.categories]
        return make_categorical(series.cat.codes.to_numpy(np.int32), levels, series.cat.ordered)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    try:
        # Copy, because Arrow would share the memory of the user's numeric data.
        return from_arrow(name, pa.array(series.copy(), from_pandas=True), context)
    except pa.ArrowException, TypeError, ValueError, OverflowError:
        return arrow_arrays.make_strings(
            "" if is_missing else str(x) for x, is_missing in zip(series, series.isna(), strict=True)
        )


def to_frame(dataset: Dataset) -> pd.DataFrame:
    """Return `dataset` as a DataFrame that the caller can modify without affecting `dataset`."""
    import pandas as pd

    columns = {column.name: _to_series_values(column) for column in dataset.columns}
    # Copying consolidates the columns, so pandas does not warn that a wide frame is fragmented.
    return pd.DataFrame(columns, copy=dataset.row_count < _MIN_ZERO_COPY_ROWS)


def _to_series_values(column: Column) -> Any:
    import pandas as pd

    if column.kind == "categorical":
        levels = pd.Index(column.levels, dtype="str")
        return pd.Categorical.from_codes(column.values.copy(), levels, column.cell_format.is_ordered)
    if column.kind == "text":
        return pd.array(list(column.levels), dtype="str").take(column.values, allow_fill=True)
    if column.kind == "datetime":
        return np.round(column.values * 86_400_000).astype("datetime64[ms]")
    if isinstance(base := column.values.base, _SeriesBuffer):
        return base.series.reset_index(drop=True)
    return column.values.copy()
