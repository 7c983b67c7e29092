"""A table with a binary target."""

import numpy as np
from scipy import special


def make_binary_columns(row_count=300, seed=0):
    """Return x0, x1, x2 and a 0/1 target y whose log odds are 2 x0 + x1 - 1."""
    rng = np.random.default_rng(seed)
    columns = {f"x{index}": rng.normal(size=row_count) for index in range(3)}
    probabilities = special.expit(2 * columns["x0"] + columns["x1"] - 1)
    return columns | {"y": (rng.random(row_count) < probabilities).astype(float)}
