"""The multinomial logit.

statsmodels' `MNLogit` cannot be cancelled, diverges under separation and is several times slower.
"""

import numpy as np
from scipy import special

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.solvers.classes.newton import Derivatives, Maximum, maximize_likelihood
from regstudio.solvers.linalg.row_blocks import reduce_blocks

# The multiplications in one block's Hessian, which bound the time between cancellation checks.
_BLOCK_PRODUCTS = 20_000_000
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 100, 10_000


def compute_probabilities(log_odds: Floats) -> Floats:
    """Return one column per class, given the log odds of each class but the first against the first."""
    # Classes are the slow axis, since NumPy is slow along rows as short as these.
    scores = np.zeros((log_odds.shape[1] + 1, len(log_odds)))
    scores[1:] = log_odds.T
    probabilities: Floats = special.softmax(scores, axis=0).T
    return probabilities


def _compute_derivatives(parameters: Floats, x: Floats, codes: Ints) -> Derivatives:
    # Rows are the last axis of every array here.
    design = np.empty((x.shape[1] + 1, len(x)))
    design[0], design[1:] = 1.0, x.T
    probabilities = compute_probabilities((parameters.reshape(-1, len(design)) @ design).T).T
    loglik = np.log(np.maximum(probabilities[codes, np.arange(len(codes))], 1e-300)).sum()
    residuals = (codes == np.arange(1, len(probabilities))[:, None]) - probabilities[1:]
    # The block of classes j and k is the sum over rows of p_j (δ_jk - p_k) x x'.
    weighted = probabilities[1:, None] * design
    stacked = weighted.reshape(len(parameters), -1)
    information = -(stacked @ stacked.T)
    for start, block in zip(range(0, len(parameters), len(design)), weighted @ design.T, strict=True):
        information[start : start + len(design), start : start + len(design)] += block
    return Derivatives(float(loglik), (residuals @ design.T).ravel(), information)


def fit_multinomial(x: Floats, codes: Ints, task: Task) -> Maximum:
    """Fit standardized columns `x` to `codes`, in which every class from 0 to the maximum occurs.

    The parameters are, for each class but the first, its intercept followed by its slopes.
    """
    counts = np.bincount(codes)
    start = np.zeros((len(counts) - 1, x.shape[1] + 1))
    start[:, 0] = np.log(counts[1:] / counts[0])
    block_rows = int(np.clip(_BLOCK_PRODUCTS // start.size**2, _MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS))

    def evaluate(parameters: Floats, task: Task) -> Derivatives:
        return reduce_blocks(
            lambda rows: _compute_derivatives(parameters, x[rows], codes[rows]),
            Derivatives.add,
            x.shape,
            task,
            block_rows,
        )

    return maximize_likelihood(evaluate, start.ravel(), task)
