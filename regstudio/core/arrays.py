"""Names for the array types used in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def selects_all_rows(indices: Ints, row_count: int) -> bool:
    """Return whether `indices` equals `arange(row_count)`. Frequency weights repeat indices."""
    return len(indices) == row_count and bool((indices[1:] > indices[:-1]).all())
