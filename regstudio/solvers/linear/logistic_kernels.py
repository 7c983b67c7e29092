"""The per-row work of logistic IRLS, fused into one compiled pass."""

import math

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.solvers.jit import compile_kernel

_MAX_EXPONENT = 200.0
_MAX_PRODUCT = 1e200
_MIN_VARIANCE = 1e-12


@compile_kernel(fastmath={"contract"})
def compute_row_terms(
    values: Floats, intercept: float, signs: Floats, weights: Floats, working_weights: Floats
) -> tuple[float, float]:
    """Return the weighted sums of the log losses and the residuals, for log odds of `values + intercept`.

    It overwrites `values` with the weighted residuals, and `working_weights` with the IRLS weights.
    """
    log_loss, product, product_weight = 0.0, 1.0, 0.0
    for row in range(len(values)):
        exponent = -signs[row] * (values[row] + intercept)
        if exponent > _MAX_EXPONENT:
            log_loss += weights[row] * (exponent - _MAX_EXPONENT)
        odds = math.exp(min(max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT))
        # Consecutive rows of equal weight share one logarithm, which costs more than all else in the loop.
        if weights[row] != product_weight or product > _MAX_PRODUCT:
            log_loss += product_weight * math.log(product)
            product, product_weight = 1.0, weights[row]
        product *= 1 + odds
        values[row] = odds
    for row in range(len(values)):
        observed_probability = 1 / (1 + values[row])
        error = values[row] * observed_probability
        working_weights[row] = weights[row] * max(error * observed_probability, _MIN_VARIANCE)
        values[row] = weights[row] * signs[row] * error
    return log_loss + product_weight * math.log(product), float(np.sum(values))
