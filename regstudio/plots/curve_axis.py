"""The x axis of a fitted equation, which is logarithmic for a dilution series."""

import numpy as np

from regstudio.core.arrays import Floats

_MAX_SAMPLE_SIZE = 10_000
# Below this ratio of the median to the maximum, a linear axis crowds half of the values into one corner.
_MAX_MEDIAN_RATIO = 0.1


def is_dilution_series(values: Floats) -> bool:
    distinct = np.unique(values[:: 1 + len(values) // _MAX_SAMPLE_SIZE])
    return bool(
        len(distinct) > 3 and values.min() >= 0 and np.median(distinct) < _MAX_MEDIAN_RATIO * distinct[-1]
    )


def build_curve_grid(values: Floats, size: int, is_log: bool) -> Floats:
    """Return `size` points that span the finite `values`, or NaNs if there are none."""
    if not len(values := values[np.isfinite(values)]):
        return np.full(size, np.nan)
    if is_log and values.max() > 0:
        return np.geomspace(values[values > 0].min(), values.max(), size)
    return np.linspace(values.min(), values.max(), size)
