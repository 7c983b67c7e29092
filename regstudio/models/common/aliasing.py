"""Detection of non-estimable rows for unpenalized linear models with a rank-deficient design."""

from collections.abc import Callable, Sequence

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.models.aliasing import Aliasing
from regstudio.models.spec import FittedModel, TrainingData
from regstudio.models.term import Term
from regstudio.solvers.linalg.row_blocks import Matrix, reduce_blocks, sum_blocks
from regstudio.solvers.linear.least_squares import GramFactor, solve_least_squares

# Relative to a column's range. It admits values that were entered with seven significant digits.
_RELATIVE_TOLERANCE = 1e-5
_ROUNDING_TOLERANCE = 1e-12


def find_linear_aliasing(
    get_problem: Callable[[], TrainingData], fitted: FittedModel, task: Task
) -> Aliasing | None:
    """Return the aliasing of a model that stores aliased coefficients as NaN, or None if it has none."""
    return find_design_aliasing(get_problem, fitted, task) if np.isnan(fitted.state["coef"]).any() else None


def find_design_aliasing(
    get_problem: Callable[[], TrainingData], fitted: FittedModel, task: Task
) -> Aliasing | None:
    """Factorize the training design and return its aliasing, for a model whose `coef` hides the rank."""
    problem, has_intercept = get_problem(), fitted.params.get("fit_intercept", True)
    factor = solve_least_squares(problem.x, problem.y, None, task, has_intercept).factor
    return compute_aliasing(lambda x: x, problem.x, problem.terms, factor, None, task)


def compute_aliasing(
    expand: Callable[[Floats], Matrix],
    x: Floats,
    terms: Sequence[Term],
    factor: GramFactor,
    weights: Floats | None,
    task: Task,
) -> Aliasing | None:
    """Return the linear relations among the columns of `expand(x)`, or None at full rank.

    `factor` is the factorization of `expand(x)` under `weights`.
    """
    columns, independent_mask = expand(x), factor.retained[1:]
    if independent_mask.all():
        return None

    def compute_moments(rows: slice) -> Floats:
        block = columns[rows]
        aliased = (block - factor.shift)[:, ~independent_mask]
        return factor.whiten_rows(block).T @ (aliased if weights is None else aliased * weights[rows, None])

    moments = sum_blocks(compute_moments, columns.shape, task)
    name_by_column = {column: term.name for term in terms for column in term.columns}
    aliasing = Aliasing(
        expand,
        independent_mask,
        factor.shift,
        factor.root[0] @ moments,
        factor.root[1:][independent_mask] @ moments,
        np.empty(moments.shape[1]),
        tuple(name_by_column[column] for column in np.flatnonzero(~independent_mask).tolist()),
    )

    def compute_maxima(rows: slice) -> Floats:
        block = columns[rows]
        arrays = (block - factor.shift)[:, ~independent_mask], aliasing.compute_residuals(block)
        maxima: Floats = np.abs(arrays).max(axis=1)
        return maxima

    ranges, residuals = reduce_blocks(
        compute_maxima, lambda left, right: np.maximum(left, right), columns.shape, task
    )
    rounding = _ROUNDING_TOLERANCE * np.abs(factor.shift[~independent_mask])
    tolerances = _RELATIVE_TOLERANCE * ranges + 10 * residuals + rounding
    aliasing.tolerances[:] = np.where(tolerances > 0, tolerances, _ROUNDING_TOLERANCE)
    return aliasing
