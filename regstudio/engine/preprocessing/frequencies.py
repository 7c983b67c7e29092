"""Frequency weights. A row of frequency n enters a fit as its row index, repeated n times."""

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset


def read_frequencies(table: Dataset, name: str | None) -> Ints | None:
    """Return the validated frequency of each row of the prepared `table`, or None if `name` is None.

    A row that a step removes has frequency 0. A missing frequency is 1, so that its row counts as dropped.
    """
    if not name:
        return None
    column = table[name]
    if column.kind != "numeric":
        raise InputError(
            f"The frequency column '{column.name}' must be numeric, not {column.kind}.", code="invalid_value"
        )
    values = np.nan_to_num(column.values, nan=1.0)
    if table.kept_mask is not None:
        values[~table.kept_mask] = 0
    if len(invalid_indices := np.flatnonzero((values < 0) | (values != np.floor(values)))):
        index = invalid_indices[0]
        raise InputError(
            f"The frequencies in '{column.name}' must be non-negative integers, but row {index + 1} has "
            f"{float(values[index])!r}. For fractional values, use weights instead.",
            code="invalid_value",
        )
    with np.errstate(over="ignore"):
        total = values.sum()
    if total > limits.MAX_FREQUENCY_SUM:
        raise InputError(
            f"The frequencies in '{column.name}' sum to {total:,.12g}, and the limit is "
            f"{limits.MAX_FREQUENCY_SUM:,}. Filter the rows, or use the column as weights.",
            code="limit_exceeded",
        )
    return values.astype(np.intp)


def repeat_indices(row_indices: Ints, frequencies: Ints | None) -> Ints:
    """Return `row_indices` with each index repeated by its row's frequency."""
    return row_indices if frequencies is None else np.repeat(row_indices, frequencies[row_indices])
