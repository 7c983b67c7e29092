"""Chooses the GLM family that matches the distribution of a target."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.engine.preprocessing.counts import is_likely_count, select_count_family

_MIN_AMOUNT_SKEWNESS = 1.0


def find_matching_family(y: Floats) -> str | None:
    """Return the family for a count or a right-skewed nonnegative amount `y`, or None for other targets."""
    if (minimum := y.min()) < 0 or not (std := y.std()) > 0:
        return None
    if is_likely_count(y):
        return select_count_family(y)
    standardized = (y - y.mean()) / std
    skewness = np.mean(standardized * standardized * standardized)
    if skewness > _MIN_AMOUNT_SKEWNESS:
        return "gamma" if minimum > 0 else "tweedie"
    return None
