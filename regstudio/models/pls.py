"""Partial least squares regression."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common import shrinkage
from regstudio.models.common.linear import get_point_estimates, predict_linear
from regstudio.models.outputs import Output
from regstudio.models.spec import FittedModel, Grid, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linear.partial_least_squares import compute_pls_path
from regstudio.solvers.linear.standardized_problem import StandardizedProblem
from regstudio.solvers.tie_breaking import find_first_minimum

_MAX_SEARCHED_COMPONENTS = 25


def _get_max_components(problem: TrainingData) -> int:
    return max(1, min(len(problem.y) - 1, problem.x.shape[1]))


def _compute_cv_errors(
    problem: TrainingData, params: Params, max_components: int, task: Task
) -> Floats | None:
    return shrinkage.compute_path_errors(
        problem, params, lambda reduced, task: compute_pls_path(reduced, max_components, task), task
    )


def _resolve_component_count(problem: TrainingData, params: Params, task: Task) -> int:
    if params["n_components"] == "all":
        return _get_max_components(problem)
    if params["n_components"] != "auto":
        return min(int(params["n_components"]), _get_max_components(problem))
    errors = _compute_cv_errors(
        problem, params, min(_get_max_components(problem), _MAX_SEARCHED_COMPONENTS), task
    )
    return 1 if errors is None else 1 + find_first_minimum(errors)


def _fit_pls(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    component_count = _resolve_component_count(problem, params, task.create_subtask(0, 0.8))
    reduced = shrinkage.reduce_problem(problem, params, task)
    scaled_coef = compute_pls_path(reduced, component_count, task)[-1]
    fitted = shrinkage.build_linear_fit(reduced, scaled_coef, {**params, "n_components": component_count})
    if params["n_components"] in ("auto", "all", component_count):
        return fitted
    return replace(
        fitted,
        warnings=(f"These data allow no more components than {component_count}, so it used that many.",),
    )


def _solve_candidates(
    problem: TrainingData, reduced: StandardizedProblem, candidates: Sequence[Params], task: Task
) -> Floats:
    counts = np.array(
        [_resolve_component_count(problem, params, task.without_progress()) for params in candidates]
    )
    path: Floats = compute_pls_path(reduced, int(counts.max()), task)[counts - 1]
    return path


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    counts = range(1, min(_get_max_components(problem), _MAX_SEARCHED_COMPONENTS + 1))
    return {"n_components": [*counts, "all"][:_MAX_SEARCHED_COMPONENTS]}


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    component_count = fitted.params["n_components"]
    max_components = min(_get_max_components(problem), max(_MAX_SEARCHED_COMPONENTS, component_count + 5))
    errors = _compute_cv_errors(problem, fitted.params, max_components, task)
    return shrinkage.build_error_curve(
        "Error against components",
        "Components",
        np.arange(1.0, max_components + 1),
        errors,
        component_count,
        False,
    )


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    imports, scaling = shrinkage.build_reduction_script(problem, fitted.params)
    component_count = fitted.params["n_components"]
    body = (
        f"model = PLSRegression({component_count}, scale=False).fit(scale(X), y)\n"
        "return lambda X, offset: model.predict(scale(X))"
    )
    if problem.weights is not None:
        body = (
            "center, mean = np.average(scale(X), axis=0, weights=weights), np.average(y, weights=weights)\n"
            "Z, t = (scale(X) - center) * np.sqrt(weights)[:, None], (y - mean) * np.sqrt(weights)\n"
            "# PLSRegression takes no weights. Mirroring the weighted rows keeps it from centring "
            "them again.\n"
            f"model = PLSRegression({component_count}, scale=False).fit(np.r_[Z, -Z], np.r_[t, -t])\n"
            "return lambda X, offset: mean + model.predict(scale(X) - center)"
        )
    return ScriptTemplate((*imports, "from sklearn.cross_decomposition import PLSRegression"), scaling + body)


SPEC = ModelSpec(
    id="pls",
    name="Partial least squares",
    family="Regularised",
    description="Condenses many correlated predictors, such as spectra or survey items, into the few "
    "combinations that bear on the target. With few predictors it is just least squares.",
    objective="Least squares on components, each the combination of scaled columns that covaries most with "
    "what is still unexplained.",
    complexity=24,
    params=(
        Param(
            "n_components",
            "int",
            "auto",
            "Components",
            "How many combinations of the predictors are used; auto picks the number that predicts unseen "
            "rows best.",
            choices=("auto", "all"),
            min_value=1,
            slider_range=(1, 30),
            simpler_end="low",
        ),
    ),
    fit=_fit_pls,
    predict=predict_linear,
    estimate_cost=lambda shape, params: (
        shrinkage.estimate_reduction_cost(shape) * (8 if params["n_components"] == "auto" else 1)
    ),
    build_script=_build_script,
    tags=Tags(supports_weights=True, is_linear=True),
    get_search_space=_get_search_space,
    batch_predictor=shrinkage.make_path_predictor(_solve_candidates),
    compute_outputs=_compute_outputs,
    compute_coefficients=get_point_estimates,
)
