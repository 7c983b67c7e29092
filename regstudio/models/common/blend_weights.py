"""Selects a blend's weights by greedy selection with replacement (Caruana and others, 2004)."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.solvers.tie_breaking import find_first_minimum

# Every weight is a multiple of the inverse of this.
_SELECTION_COUNT = 40


def compute_error_products(predictions: Floats, observed: Floats, weights: Floats | None) -> Floats:
    """Return the weighted cross products of the members' errors. `predictions` has one row per member."""
    errors = predictions - observed
    products: Floats = (errors if weights is None else errors * weights) @ errors.T
    return products


def select_blend_weights(error_products: Floats) -> Floats:
    """Return nonnegative weights with the sum 1 that about minimize the blend's squared error."""
    counts = np.zeros(len(error_products))
    for _ in range(_SELECTION_COUNT):
        # The squared error of the sum of the members selected so far, with each member added in turn.
        totals = counts @ error_products @ counts + 2 * error_products @ counts + error_products.diagonal()
        counts[find_first_minimum(totals, 1e-9)] += 1
    return counts / _SELECTION_COUNT


def average_predictions(predictions: Floats, weights: Floats) -> Floats:
    """Return the weighted average of the rows of `predictions`."""
    average = (weights[:, None] * predictions).sum(axis=0)
    # Rounding could take the average of probabilities above 1.
    clipped: Floats = np.clip(average, predictions.min(axis=0), predictions.max(axis=0))
    return clipped
