"""The coefficient table and goodness-of-fit statistics."""

import math

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.inference.hypotheses import compute_joint_test, compute_wald_statistic
from regstudio.engine.inference.instruments import compute_instrument_tests
from regstudio.engine.inference.linearization import linearize_run
from regstudio.engine.inference.multiple_imputation import compute_pooled_fit, is_pooled
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.estimate import Estimate, count_used_rows
from regstudio.models.outputs import Coefficients
from regstudio.solvers.linalg.row_blocks import Matrix, sum_blocks

_REQUIRED_STATISTICS = ("r2", "adj_r2", "sigma", "f", "deviance", "aic", "bic")


@cache_per_run
def compute_coefficients(run: Run, task: Task) -> Coefficients | None:
    if run.spec.compute_coefficients is None or run.groups:
        return None
    if is_pooled(run):
        return compute_pooled_fit(run, task).coefficients
    return run.spec.compute_coefficients(run.training_data, run.fitted, run.request.level, task)


@cache_per_run
def compute_standardized_coefficients(run: Run, task: Task) -> Floats | None:
    """Return each coefficient in standard deviations of its column and of the target.

    The target is not standardized under a non-identity link. The intercept's entry is NaN.
    """
    if run.spec.tags.has_equation or (table := compute_coefficients(run, task)) is None:
        return None
    if table.outcomes:
        return None
    data = run.training_data
    if is_pooled(run):
        stds = compute_pooled_fit(run, task).column_stds.copy()
        if len(table.products) > len(stds):
            return None
    else:
        x: Matrix | None = data.x[:, : len(run.pipeline.design.coefficient_names)]
        if len(table.products) > len(data.names):
            linearized = linearize_run(run, task)
            x = None if linearized is None else linearized.reported_x
        if x is None:
            return None
        stds = _compute_weighted_std(x, data.weights, task)
        if table.smooth_terms:
            stds = stds[[column for (column,) in table.products]]
    if table.link == "identity":
        stds /= _compute_weighted_std(data.y[:, None], data.weights, task)[0] or math.nan
    return table.estimate * np.pad(stds, (len(table.terms) - len(stds), 0), constant_values=np.nan)


@cache_per_run
def compute_statistics(run: Run, task: Task) -> dict[str, float | None] | None:
    """Return goodness-of-fit statistics on the scale of the fit. An undefined statistic is None."""
    if run.groups:
        return None
    data = run.training_data
    model_statistics = (
        compute_pooled_fit(run, task).statistics
        if is_pooled(run)
        else run.spec.compute_statistics(data, run.fitted, task.without_progress())
        if run.spec.compute_statistics
        else None
    )
    if model_statistics is None:
        return None
    statistics = dict.fromkeys(_REQUIRED_STATISTICS, math.nan) | dict(model_statistics)
    statistics["n"] = row_count = count_used_rows(data.y, data.weights)
    if "loglik" in statistics:
        statistics["aic"] = 2 * statistics["aic_k"] - 2 * statistics["loglik"]
        # As in R, a survival model's sample size is its number of events.
        statistics["bic"] = (
            math.log(statistics.get("events", row_count)) * statistics["aic_k"] - 2 * statistics["loglik"]
        )
    if "r2" in model_statistics and not is_pooled(run) and (linearized := linearize_run(run, task)):
        statistics |= _compute_overall_test(linearized.estimate, task)
    if instrument_tests := compute_instrument_tests(run, task.without_progress()):
        statistics |= instrument_tests.to_statistics()
    return {name: value if math.isfinite(value) else None for name, value in statistics.items()}


def get_caveats(run: Run, task: Task) -> tuple[str, ...]:
    """Return why the coefficients' p-values and intervals are optimistic. Empty if the run has none."""
    selected = [
        *(["predictors"] if run.request.selection != "none" else []),
        *(["settings"] if run.search and len(run.search.candidates) > 1 else []),
    ]
    if not selected or (table := compute_coefficients(run, task)) is None or table.se is None:
        return ()
    return (
        f"The {' and '.join(selected)} were chosen on these same rows, so this inference is optimistic: "
        "p-values are too small, intervals too narrow and effects overstated. Confirm it on new data.",
    )


def _compute_overall_test(estimate: Estimate, task: Task) -> dict[str, float]:
    """Return the Wald test that all slopes are zero, under the chosen covariance."""
    slope_indices = np.flatnonzero(estimate.factor.retained[1:]) + 1
    if not len(slope_indices) or not estimate.has_covariance:
        return {}
    test = compute_joint_test(
        compute_wald_statistic(
            estimate.coef[slope_indices], estimate.compute_covariance_root()[slope_indices], task
        ),
        len(slope_indices),
        estimate.df,
    )
    return {"f": test.statistic, "f_df1": len(slope_indices), "f_df2": estimate.df, "f_p": test.p_value}


def _compute_weighted_std(x: Matrix, weights: Floats | None, task: Task) -> Floats:
    scaled_weights = np.ones(x.shape[0]) if weights is None else weights / weights.mean()
    means = sum_blocks(lambda rows: scaled_weights[rows] @ x[rows], x.shape, task.without_progress()) / len(
        scaled_weights
    )
    squares = sum_blocks(
        lambda rows: scaled_weights[rows] @ (x[rows] - means) ** 2, x.shape, task.without_progress()
    )
    return np.sqrt(squares / (len(scaled_weights) - 1))
