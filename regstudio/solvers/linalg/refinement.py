"""Iterative refinement of least squares, with residuals in twice the working precision.

A number is carried as a rounded value and its error, since `longdouble` is no wider than a float on
Windows or on ARM Macs.
"""

import numpy as np

from regstudio.core.arrays import Floats

# Tables up to this many cells are refined.
MAX_REFINED_CELLS = 20_000
_MAX_ITER = 4
_SPLITTER = 2.0**27 + 1


def multiply_exactly(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the rounded product and its rounding error (Dekker's algorithm)."""
    (a_high, a_low), (b_high, b_low) = _split_float(a), _split_float(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def refine_solution(
    x: Floats, x_error: Floats | float, y: Floats, weights: Floats | None, coef: Floats, root: Floats
) -> Floats:
    """Improve `coef` for [1, x + x_error], given a root of the inverse cross product.

    A step is taken only if the next is much smaller, so a hopeless problem is left as it was.
    """
    design = np.column_stack([np.ones(len(y)), x])
    design_error = np.zeros_like(design)
    design_error[:, 1:] = x_error
    scales = np.linalg.norm(root, axis=1)
    scales[scales == 0] = 1.0

    def refine_once(coef: Floats) -> tuple[Floats, float]:
        terms, errors = multiply_exactly(design, -coef)
        residual, error = _sum_exactly(np.column_stack([y, terms]).T)
        error += (errors - design_error * coef).sum(axis=1)
        residual, error = _sum_exactly(np.stack([residual, error]))
        if weights is not None:
            residual, roundoff = multiply_exactly(residual, weights)
            error = error * weights + roundoff
        terms, errors = multiply_exactly(design, residual[:, None])
        gradient, roundoff = _sum_exactly(terms)
        gradient += roundoff + errors.sum(axis=0) + error @ design + residual @ design_error
        refined = coef + root @ (gradient @ root)
        return refined, float(np.max(np.abs(refined - coef) / scales))

    with np.errstate(over="ignore", invalid="ignore"):
        candidate, step = refine_once(coef)
        for _ in range(_MAX_ITER):
            if step == 0:
                break
            next_candidate, next_step = refine_once(candidate)
            if not next_step < step / 2:
                break
            coef, candidate, step = candidate, next_candidate, next_step
    return coef


def _split_float(values: Floats) -> tuple[Floats, Floats]:
    scaled = _SPLITTER * values
    high = scaled - (scaled - values)
    return high, values - high


def _sum_exactly(terms: Floats) -> tuple[Floats, Floats]:
    """Return column sums as (high, low). High parts share one exponent, so they add exactly."""
    _, exponent = np.frexp(np.abs(terms).max(axis=0) * (len(terms) + 2))
    grid = np.ldexp(1.0, exponent)
    leading = (terms + grid) - grid
    return leading.sum(axis=0), (terms - leading).sum(axis=0)
