"""RANSAC regression: least squares on the inliers of the best random-sample fit."""

from collections.abc import Callable, Sequence

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.aliasing import Aliasing
from regstudio.models.common.aliasing import find_design_aliasing
from regstudio.models.common.bounds import EXTRAPOLATION, build_return_script, get_bounds_outputs, with_bounds
from regstudio.models.common.estimate import count_used_rows
from regstudio.models.common.linear import FIT_INTERCEPT, build_linear_state, get_point_estimates
from regstudio.models.common.robust_linear import make_linear_predictor, predict_bounded
from regstudio.models.outputs import LabeledValue, MarkedRows, Output, ReferenceFits, Tube
from regstudio.models.spec import DataSummary, FittedModel, Grid, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor
from regstudio.solvers.linear.least_squares import solve_least_squares
from regstudio.solvers.linear.ransac import RansacFit, fit_ransac


def _resolve_sample_size(row_count: int, column_count: int, params: Params) -> int:
    min_samples = params["min_samples"]
    if min_samples == "auto":
        return column_count + int(params["fit_intercept"])
    return int(
        np.ceil(
            min_samples * row_count if isinstance(min_samples, float) and min_samples <= 1 else min_samples
        )
    )


def _get_incompatibility(shape: DataSummary, params: Params) -> str | None:
    min_rows = max(
        _resolve_sample_size(shape.row_count, shape.column_count, params),
        shape.column_count + params["fit_intercept"],
    )
    if shape.row_count >= min_rows:
        return None
    return (
        f"RANSAC needs at least {min_rows:,} rows for each trial, and there are {shape.row_count:,}. "
        "Use fewer columns or fewer rows per trial, or try ridge regression."
    )


def _run_ransac(problem: TrainingData, params: Params, task: Task) -> tuple[RansacFit, int]:
    row_count = count_used_rows(problem.y, problem.weights)
    if reason := _get_incompatibility(DataSummary(row_count, problem.x.shape[1], 0, 0), params):
        raise InputError(reason, code="incompatible_model")
    sample_size = _resolve_sample_size(row_count, problem.x.shape[1], params)
    consensus = fit_ransac(
        problem.x,
        problem.y,
        problem.weights,
        intercept=params["fit_intercept"],
        sample_size=sample_size,
        threshold=None if params["residual_threshold"] == "auto" else params["residual_threshold"],
        trials=params["max_trials"],
        seed=problem.seed,
        task=task,
    )
    return consensus, sample_size


def _fit_ransac(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    x, y = problem.x, problem.y
    consensus, sample_size = _run_ransac(problem, params, task.create_subtask(0, 0.5))
    inlier_mask = (
        np.abs(y - compute_linear_predictor(x, consensus.coef, task.without_progress()))
        <= consensus.threshold
    )
    weights = np.where(inlier_mask, 1.0 if problem.weights is None else problem.weights, 0.0)
    if not weights.any():
        raise InputError(
            f"No rows lie within the threshold ({consensus.threshold:g}) of any trial's fit. "
            "Raise the inlier threshold.",
            code="numerical_failure",
        )
    solution = solve_least_squares(x, y, weights, task.create_subtask(0.5, 1), params["fit_intercept"])
    independent_mask = solution.factor.retained[1:]
    warnings = []
    if not independent_mask.all():
        names = formatting.format_list(np.array(problem.names)[~independent_mask])
        warnings.append(f"Left out, as constant or determined by other columns among the inliers: {names}.")
    if 2 * inlier_mask.sum() < len(y):
        warnings.append(
            f"Only {formatting.format_percent(inlier_mask.mean())} of the rows are inliers, so the fit "
            "describes a minority. A larger threshold would include more."
        )

    predictions = compute_linear_predictor(x, solution.coef, task.without_progress())
    state = {
        **build_linear_state(solution.coef[0], np.where(independent_mask, solution.coef[1:], np.nan)),
        "inliers": inlier_mask,
    }
    resolved = {**params, "min_samples": sample_size, "residual_threshold": consensus.threshold}
    return with_bounds(problem, FittedModel(state, resolved, tuple(warnings), train_predictions=predictions))


def _find_aliasing(
    get_problem: Callable[[], TrainingData], fitted: FittedModel, task: Task
) -> Aliasing | None:
    """Return the aliasing among the inlier rows, which alone determine the coefficients."""
    if not np.isnan(fitted.state["coef"]).any():
        return None
    return find_design_aliasing(
        lambda: get_problem().take_rows(np.flatnonzero(fitted.state["inliers"])), fitted, task
    )


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    consensus, _ = _run_ransac(problem, {**params, "residual_threshold": "auto"}, Task(jobs=1))
    return {"residual_threshold": [consensus.threshold * factor for factor in (0.5, 1, 2, 4, 8, 16)]}


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    coef = solve_least_squares(
        problem.x, problem.y, problem.weights, task, fitted.params["fit_intercept"]
    ).coef
    outlier_mask = ~fitted.state["inliers"]
    return (
        MarkedRows(outlier_mask, "Outliers", "Inliers", are_outliers=True),
        Tube("Inlier threshold", fitted.params["residual_threshold"]),
        ReferenceFits("RANSAC against least squares", {"Least squares": make_linear_predictor(coef)}),
        LabeledValue(
            "Outliers", int(outlier_mask.sum()), "Rows too far from the consensus, which the fit ignores."
        ),
        *get_bounds_outputs(fitted),
    )


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params = fitted.params
    return ScriptTemplate(
        (
            "from sklearn.linear_model import LinearRegression, RANSACRegressor",
            "from sklearn.preprocessing import StandardScaler",
        ),
        f"scaler = StandardScaler(with_mean={params['fit_intercept']}).fit(X)\n"
        "model = RANSACRegressor(\n"
        f"    LinearRegression(fit_intercept={params['fit_intercept']}),\n"
        f"    min_samples={params['min_samples']},\n"
        f"    residual_threshold={params['residual_threshold']!r},\n"
        f"    max_trials={params['max_trials']},\n"
        f"    random_state={problem.seed},\n"
        ").fit(scaler.transform(X), y, sample_weight=weights)\n"
        + build_return_script(fitted, "model.predict(scaler.transform(X))"),
        "scikit-learn draws other samples and does not polish the best one, so it may keep other rows.",
        is_randomized=True,
    )


SPEC = ModelSpec(
    id="ransac",
    name="RANSAC",
    family="Robust",
    description="Finds the line that most rows agree on and ignores the rest, even when many are grossly "
    "wrong. Not for data whose unusual rows are real.",
    objective="Fits many small random samples, keeps the fit with the most rows within the threshold, and "
    "refits those rows by least squares.",
    complexity=28,
    params=(
        Param(
            "residual_threshold",
            "float",
            "auto",
            "Inlier threshold",
            "Rows further than this from the line, in the target's units, are outliers; auto is 2.5 times "
            "the scatter of the well-fitting rows.",
            choices=("auto",),
            min_value=0,
            exclusive="low",
            log_scale=True,
        ),
        Param(
            "max_trials",
            "int",
            100,
            "Trials",
            "The most random samples to try; many outliers or many columns need more.",
            min_value=1,
            max_value=1_000_000,
            slider_range=(10, 10_000),
            log_scale=True,
        ),
        Param(
            "min_samples",
            "number",
            "auto",
            "Rows per trial",
            "The size of each random sample, as a count or a fraction; auto is the fewest that fix a line.",
            choices=("auto",),
            min_value=0,
            exclusive="low",
            is_advanced=True,
        ),
        EXTRAPOLATION,
        FIT_INTERCEPT,
    ),
    fit=_fit_ransac,
    predict=predict_bounded,
    estimate_cost=lambda shape, params: (
        3e-3
        + 5e-9 * shape.row_count * (shape.column_count + 4)
        + params["max_trials"] * (1e-8 * min(shape.row_count, 8192) + 1e-10 * shape.column_count**3)
    ),
    build_script=_build_script,
    tags=Tags(supports_weights=True, is_linear=True, is_robust=True),
    get_incompatibility=_get_incompatibility,
    get_search_space=_get_search_space,
    compute_outputs=_compute_outputs,
    compute_coefficients=get_point_estimates,
    get_coding_scheme=lambda params: "sorted",
    find_aliasing=_find_aliasing,
)
