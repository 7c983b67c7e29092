"""What the ordinal and multinomial models share: their standardized columns, fitted state and statistics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.limits import require_memory, require_within_limit
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.aliasing import Aliasing
from regstudio.models.common.aliasing import find_design_aliasing
from regstudio.models.common.estimate import get_aliasing_warnings
from regstudio.models.spec import FittedModel, TrainingData
from regstudio.solvers.classes.newton import Maximum
from regstudio.solvers.linalg.row_blocks import reduce_blocks
from regstudio.solvers.linear.least_squares import solve_least_squares

# Each iteration decomposes a matrix of this order, which cannot be cancelled.
_MAX_PARAMETERS = 1_200
STANDARDIZING_SCRIPT = """\
# Uncorrelated columns of unit variance, without the aliased ones.
center, scale = X.mean(axis=0), np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
_, singular_values, vectors = np.linalg.svd((X - center) / scale, full_matrices=False)
is_kept = singular_values > 1e-8 * singular_values[0]
basis = vectors[is_kept].T / singular_values[is_kept] * len(X) ** 0.5
def standardize(X):
    return (X - center) / scale @ basis
"""


@dataclass(frozen=True, eq=False)
class Whitening:
    """`(x - center) @ basis` has uncorrelated columns of unit variance. An aliased column's row is 0."""

    center: Floats
    basis: Floats

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> Whitening:
        return Whitening(state["center"], state["basis"])

    def transform_rows(self, x: Floats, task: Task) -> Floats:
        result = np.empty((len(x), self.basis.shape[1]), order="F")

        def fill_block(rows: slice) -> None:
            result[rows] = (self.basis.T @ (x[rows] - self.center).T).T

        reduce_blocks(fill_block, lambda first, second: None, x.shape, task.without_progress())
        return result


def fit_whitening(problem: TrainingData, task: Task) -> Whitening:
    require_memory(16 * problem.x.size, "This model", "Use fewer rows or columns.")
    factor = solve_least_squares(problem.x, problem.y, problem.weights, task.without_progress()).factor
    weights = problem.row_weights
    return Whitening(weights @ problem.x / weights.sum(), factor.root[1:, 1:] * np.sqrt(weights.sum()))


def find_present_classes(problem: TrainingData) -> Ints:
    """Return the indices of the classes that occur. A validation fold can lack a rare one."""
    present = np.flatnonzero(np.bincount(problem.y.astype(int), problem.weights))
    if len(present) < 2:
        raise InputError("The training rows hold only one class of the target.", code="constant_column")
    return present


def encode_present_classes(problem: TrainingData, present: Ints) -> Ints:
    """Return each row's index into `present`."""
    indices = np.zeros(len(problem.classes), np.intp)
    indices[present] = np.arange(len(present))
    codes: Ints = indices[problem.y.astype(int)]
    return codes


def validate_parameter_count(parameter_count: int) -> None:
    hint = "Merge rare classes or levels, or use fewer predictors."
    require_within_limit(parameter_count, _MAX_PARAMETERS, "coefficients", hint)


def build_fitted_model(
    problem: TrainingData,
    params: Params,
    whitening: Whitening,
    present: Ints,
    maximum: Maximum,
    get_slopes: Callable[[Floats], Floats],
) -> FittedModel:
    """`get_slopes` maps a parameter vector to the slopes, as whitened columns × equations."""
    state: dict[str, Array] = {
        "center": whitening.center,
        "basis": whitening.basis,
        "present_classes": present,
        "class_count": np.array(len(problem.classes)),
        "parameters": maximum.parameters,
        "covariance_root": maximum.covariance_root,
        "loglik": np.array(maximum.loglik),
        "separated": np.array(maximum.diverging_step is not None),
    }
    aliased_indices = np.flatnonzero(~whitening.basis.any(axis=1))
    warnings = get_aliasing_warnings([problem.names[index] for index in aliased_indices])
    if maximum.diverging_step is not None:
        changes = np.abs(whitening.basis @ get_slopes(maximum.diverging_step)).max(axis=1)
        column = int(np.argmax(changes * np.ptp(problem.x, axis=0)))
        state["separating_column"] = np.array(column)
        name = next((term.name for term in problem.terms if column in term.columns), "a predictor")
        warnings += (
            f"Some values of {name} rule out a class (separation), so some coefficients grow without limit "
            "and their standard errors and p-values mean nothing. Merge rare classes or levels, or leave "
            f"out {name}.",
        )
    elif not maximum.converged:
        warnings += ("The fit did not converge, so its figures are unreliable. Try fewer terms.",)
    return FittedModel(state, params, warnings, maximum.converged)


def expand_classes(fitted: FittedModel, probabilities: Floats) -> Floats:
    """Return one column per class, given one per present class. An absent class has probability 0."""
    expanded = np.zeros((len(probabilities), int(fitted.state["class_count"])))
    expanded[:, fitted.state["present_classes"]] = probabilities
    return expanded


def find_class_position(fitted: FittedModel, class_index: int) -> int:
    """Return the position of a class among the present ones. The final fit has every class."""
    return int(np.flatnonzero(fitted.state["present_classes"] == class_index)[0])


def find_class_aliasing(
    get_problem: Callable[[], TrainingData], fitted: FittedModel, task: Task
) -> Aliasing | None:
    is_full_rank = fitted.state["basis"].any(axis=1).all()
    return None if is_full_rank else find_design_aliasing(get_problem, fitted, task)


def compute_likelihood_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    from scipy import special

    totals = np.bincount(problem.y.astype(int), problem.weights)
    loglik, null_loglik = (
        float(fitted.state["loglik"]),
        float(special.xlogy(totals, totals / totals.sum()).sum()),
    )
    parameter_count = len(fitted.state["parameters"])
    chi2, df = max(2 * (loglik - null_loglik), 0.0), parameter_count - np.count_nonzero(totals) + 1
    return {
        "loglik": loglik,
        "aic_k": parameter_count,
        "deviance": -2 * loglik,
        "null_deviance": -2 * null_loglik,
        "pseudo_r2": 1 - loglik / null_loglik,
        "lr_chi2": chi2,
        "lr_df": int(df),
        "lr_p": float(special.chdtrc(df, chi2)) if df else np.nan,
    }
