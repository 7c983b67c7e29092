"""Tie breaking that is insensitive to rounding error, such as from a change of units."""

import numpy as np

from regstudio.core.arrays import Floats


def find_first_minimum(errors: Floats, tolerance: float = 1e-7) -> int:
    """Return the index of the first error within the relative `tolerance` of the minimum."""
    return int(np.argmax(errors <= np.nanmin(errors) * (1 + tolerance)))
