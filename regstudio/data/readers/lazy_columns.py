"""Defers the encoding of long identifier and free-text columns until their first use."""

from collections.abc import Collection
from functools import partial
from math import isqrt

import numpy as np

from regstudio.data.column_screening import classify_column
from regstudio.data.dataset import Column
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.categorical_encoding import encode_labels

_MIN_ROWS = 20_000
# If half of n labels were duplicates, a sample of _SAMPLE_FACTOR * sqrt(n) would contain about 98 duplicates,
# and almost never as few as _MAX_DUPLICATES.
_SAMPLE_FACTOR, _MAX_DUPLICATES = 14, 20
_SAMPLE_LABELS = 100


def build_deferred_column(
    name: str, cells: arrow_arrays.Cells, na_values: Collection[str]
) -> tuple[Column, list[str]] | None:
    """Return a deferred column and the NA values in it, or None if `cells` must be encoded immediately."""
    row_count = len(cells)
    if row_count < _MIN_ROWS or arrow_arrays.is_dictionary_encoded(cells) or len(cells[:1000].unique()) < 400:
        return None
    missing_rows = arrow_arrays.find_rows_in(cells, {*na_values, "NA"})
    missing_cells = arrow_arrays.trim_whitespace(cells.take(missing_rows).unique())
    seen_na_values = set(missing_cells.to_pylist()) - {"", None}
    present_count = row_count - len(missing_rows)
    if (
        seen_na_values.difference(na_values)
        or present_count < _MIN_ROWS // 2
        or row_count - 1 in missing_rows[-1:]
    ):
        return None
    sample_rows = np.sort(
        np.random.default_rng(0).choice(present_count, _SAMPLE_FACTOR * isqrt(present_count), replace=False)
    )
    sample_rows += np.searchsorted(missing_rows - np.arange(len(missing_rows)), sample_rows, "right")
    unique_labels = arrow_arrays.trim_whitespace(cells.take(sample_rows)).unique()
    if len(sample_rows) - len(unique_labels) > _MAX_DUPLICATES:
        return None
    sample = unique_labels.take(np.arange(0, len(unique_labels), len(unique_labels) // _SAMPLE_LABELS))
    exclusion_reason = classify_column(Column(name, "text", *encode_labels(sample, ())[:2])).exclusion_reason
    assert exclusion_reason is not None
    encode = partial(encode_labels, cells, na_values)
    column = Column.create_deferred(name, exclusion_reason, row_count, len(missing_rows), encode)
    return column, sorted(seen_na_values)
