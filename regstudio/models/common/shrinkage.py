"""Code shared by linear models on scaled columns: ridge, lasso, elastic net, PLS and gradient descent."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.inner_cv import make_inner_folds
from regstudio.models.common.linear import build_linear_state
from regstudio.models.common.scaling import fit_scaler, resolve_scaling
from regstudio.models.outputs import Curve
from regstudio.models.spec import BatchPredictor, DataSummary, FittedModel, TrainingData
from regstudio.solvers.linalg.row_blocks import sum_blocks
from regstudio.solvers.linear.standardized_problem import StandardizedProblem, standardize_problem

# Returns one row of scaled coefficients for each parameter value along a regularization path.
PathSolver = Callable[[StandardizedProblem, Task], Floats]
ErrorName = Literal["RMSE", "Log loss"]


def reduce_problem(problem: TrainingData, params: Params, task: Task) -> StandardizedProblem:
    """Return `problem` standardized. Without an intercept it is not centered, since that would imply one."""
    method, has_intercept = resolve_scaling(problem, "standard"), params.get("fit_intercept", True)
    scale = None if method == "standard" and has_intercept else fit_scaler(problem.x, method, task).scale
    return standardize_problem(
        problem.x, problem.y, problem.weights, has_intercept, scale, task, problem.categorical_mask
    )


def build_linear_fit(
    reduced: StandardizedProblem, scaled_coef: Floats, params: Params, convergence_warning: str = ""
) -> FittedModel:
    """Return the fit in original units. A nonempty `convergence_warning` marks it as not converged."""
    intercept, slopes = reduced.unscale_coefficients(scaled_coef)
    state = build_linear_state(float(intercept), slopes)
    return FittedModel(
        state,
        params,
        (convergence_warning,) if convergence_warning else (),
        converged=not convergence_warning,
    )


def make_path_predictor(
    solve: Callable[[TrainingData, StandardizedProblem, Sequence[Params], Task], Floats],
) -> BatchPredictor:
    """Return a batch predictor from `solve`, which returns one row of scaled coefficients per candidate."""

    def predict(problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task) -> Floats:
        reduced = reduce_problem(problem, candidates[0], task)
        intercepts, slopes = reduced.unscale_coefficients(solve(problem, reduced, candidates, task))
        predictions: Floats = np.column_stack([slopes, intercepts]) @ np.vstack([x.T, np.ones(len(x))])
        return predictions

    return BatchPredictor(lambda params: params.get("fit_intercept", True), predict)


def compute_path_errors(
    problem: TrainingData, params: Params, solve_path: PathSolver, task: Task
) -> Floats | None:
    """Return the cross-validated mean squared error at each path step, or None if there are too few rows."""

    def compute_fold_errors(fold: tuple[Ints, Ints], task: Task) -> Floats:
        reduced = reduce_problem(problem.take_rows(fold[0]), params, task)
        holdout = problem.take_rows(fold[1])
        intercepts, slopes = reduced.unscale_coefficients(solve_path(reduced, task))
        weights = holdout.row_weights

        def compute_block_errors(rows: slice) -> Floats:
            residuals = slopes @ holdout.x[rows].T
            residuals += intercepts[:, None]
            residuals -= holdout.y[rows]
            errors: Floats = np.square(residuals, out=residuals) @ weights[rows]
            return errors

        return sum_blocks(compute_block_errors, (len(holdout.y), len(slopes)), task)

    if not (folds := make_inner_folds(problem)):
        return None
    total_weight = sum(
        len(holdout) if problem.weights is None else problem.weights[holdout].sum() for _, holdout in folds
    )
    errors: Floats = np.sum(task.map(compute_fold_errors, folds), axis=0) / total_weight
    return errors


def build_error_curve(
    title: str,
    x_label: str,
    param_values: Floats,
    errors: Floats | None,
    selected_value: float,
    log_x: bool,
    error_name: ErrorName = "RMSE",
) -> tuple[Curve, ...]:
    """Return the curve of `errors`, which are mean squared errors if `error_name` is RMSE."""
    if errors is None:
        return ()
    caption = "Five-fold cross-validation within the training rows. The rule marks the setting in use."
    series = {"Cross-validated": np.sqrt(errors) if error_name == "RMSE" else errors}
    return (
        Curve(
            title,
            x_label,
            error_name,
            param_values,
            series,
            caption,
            log_x,
            selected_x=selected_value or None,
        ),
    )


def estimate_reduction_cost(shape: DataSummary) -> float:
    return 3e-4 + shape.row_count * shape.column_count * (
        3e-9 + 4e-11 * min(shape.row_count, shape.column_count)
    )


def build_reduction_script(problem: TrainingData, params: Params) -> tuple[tuple[str, ...], str]:
    """Return the imports and script lines that define `scale(X)` to match `reduce_problem`."""
    method, has_intercept = resolve_scaling(problem, "standard"), params.get("fit_intercept", True)
    if method == "none":
        return (), "def scale(X):\n    return X\n"
    if method == "robust":
        scaler = f"RobustScaler(with_centering={has_intercept}).fit(X)"
    else:
        scaler = (
            "StandardScaler().fit(X, sample_weight=weights)"
            if has_intercept
            else "StandardScaler(with_mean=False).fit(X)"
        )
    return ("from sklearn import preprocessing",), f"scale = preprocessing.{scaler}.transform\n"
