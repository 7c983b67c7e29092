"""Least squares and its cross-validation from one set of cross products, for many small problems."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints

# Cross products lose about as many digits as the largest variance inflation has.
_MAX_VIF = 1e4
# A column whose spread is below this fraction of its mean may be constant up to rounding.
_MIN_RELATIVE_SPREAD = 1e-7


@dataclass(frozen=True, eq=False)
class GramSolution:
    # The intercept comes first.
    coef: Floats
    se: Floats
    rss: float
    residuals: Floats
    # Per repeat and row. None without folds.
    cv_residuals: Floats | None


def solve_from_gram(block: Floats, weights: Floats | None, assignment: Ints | None) -> GramSolution | None:
    """Regress the last row of `block` on the others. Return None if any fit is ill conditioned.

    `block` has one column per case and is overwritten. Its first row must be ones. `assignment` holds the
    fold of each case, per repeat.
    """
    size, row_count = len(block) - 1, block.shape[1]
    means = block[1:] @ block[0] / row_count
    block[1:] -= means[:, None]
    scaled = block if weights is None else block * np.sqrt(weights)
    gram = scaled @ scaled.T
    squares = gram.diagonal()
    if not (squares[1:] > squares[0] * np.square(_MIN_RELATIVE_SPREAD * means)).all():
        return None
    if (inverse := _invert_gram(gram[:size, :size], squares[:size])) is None:
        return None
    coef = inverse @ gram[:size, size]
    residuals = block[size] - coef @ block[:size]
    rss = float(residuals @ (residuals if weights is None else residuals * weights))
    # The relative error of the residuals grows as the fit approaches an exact one.
    if rss < 1e-10 * squares[size]:
        return None
    cv_residuals = None
    if assignment is not None:
        cv_residuals = np.empty(assignment.shape)
        for repeat, folds in enumerate(assignment):
            held_out = (scaled.compress(folds == fold, axis=1) for fold in range(folds.max() + 1))
            grams = gram - np.array([part @ part.T for part in held_out])
            if (inverses := _invert_gram(grams[:, :size, :size], squares[:size])) is None:
                return None
            predictions = np.matvec(inverses, grams[:, :size, size]) @ block[:size]
            cv_residuals[repeat] = block[size] - predictions[folds, np.arange(row_count)]
    origin = np.append(1.0, -means[:-1])
    variances = inverse.diagonal().copy()
    coef[0], variances[0] = origin @ coef + means[-1], origin @ inverse @ origin
    return GramSolution(coef, np.sqrt(variances * (rss / (row_count - size))), rss, residuals, cv_residuals)


def _invert_gram(gram: Floats, squares: Floats) -> Floats | None:
    """Invert a matrix or a stack of them. `squares` are the columns' sums of squares over all rows."""
    scales = np.sqrt(squares[:, None] * squares)
    try:
        inverse = np.linalg.inv(gram / scales)
    except np.linalg.LinAlgError:
        return None
    inflation = inverse.diagonal(axis1=-2, axis2=-1)
    result: Floats = inverse / scales
    return result if inflation.min() > 0 and inflation.max() < _MAX_VIF else None
