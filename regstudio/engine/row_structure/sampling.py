"""Bounded samples and ranks, which keep detection cheap on large tables and robust to outliers."""

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints

SAMPLE_SIZE = 10_000
_BLOCK_COUNT = 20
# With fewer values off the mode, two adjacent events would look like a strong correlation.
_MIN_NON_MODAL_COUNT = 10


def sample_strided(indices: Ints, sample_size: int = SAMPLE_SIZE) -> Ints:
    """Return at most `sample_size` evenly spaced elements of `indices`."""
    return indices[:: -(-len(indices) // sample_size)]


def sample_blocks(indices: Ints, sample_size: int = SAMPLE_SIZE) -> Ints:
    """Return at most `sample_size` elements of `indices`, in contiguous blocks that preserve adjacency."""
    if len(indices) <= sample_size:
        return indices
    block_size = sample_size // _BLOCK_COUNT
    starts = np.linspace(0, len(indices) - block_size, _BLOCK_COUNT).astype(np.intp)
    return np.concatenate([indices[start : start + block_size] for start in starts])


def has_enough_variation(values: Array) -> bool:
    """Whether enough of `values` differ from their median to estimate a correlation."""
    return len(values) > 0 and int(np.count_nonzero(values != np.median(values))) >= _MIN_NON_MODAL_COUNT


def compute_midranks(values: Array) -> Floats:
    """Return ranks from 0.5. Tied `values` share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2)[inverse]
    return ranks


def compute_ranks(values: Array) -> Floats:
    """Return centered midranks, or zeros if `values` vary too little to estimate a correlation."""
    if not has_enough_variation(values):
        return np.zeros(len(values))
    return compute_midranks(values) / len(values) - 0.5


def compute_autocorrelation(centered: Floats) -> float:
    """Return the lag-1 autocorrelation of `centered`, or 0 if all its values are 0."""
    return float(centered[1:] @ centered[:-1] / (centered @ centered or 1.0))
