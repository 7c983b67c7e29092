"""Seeded subsamples for estimates whose precision does not need every row."""

import numpy as np

from regstudio.core.arrays import Ints


def sample_indices(row_count: int, max_count: int, seed: int) -> Ints:
    """Return at most `max_count` ascending indices below `row_count`."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(seed).choice(row_count, max_count, replace=False, shuffle=False))
