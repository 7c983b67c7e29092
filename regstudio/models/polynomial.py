"""Polynomial regression, solved in standardised columns and reported in the original ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.aliasing import Aliasing
from regstudio.models.common.aliasing import compute_aliasing
from regstudio.models.common.bounds import (
    EXTRAPOLATION,
    build_return_script,
    clip_predictions,
    compute_prediction_bounds,
    extend_interval,
    get_bounds_outputs,
    with_bounds,
)
from regstudio.models.common.covariance import COVARIANCE_PARAMS, resolve_covariance_params
from regstudio.models.common.design_script import INDEPENDENT_COLUMNS_SCRIPT
from regstudio.models.common.estimate import Estimate
from regstudio.models.common.least_squares_results import (
    build_gaussian_fit,
    compute_gaussian_bounds,
    compute_gaussian_statistics,
    linearize_gaussian,
    predict_gaussian_loo,
)
from regstudio.models.common.linear import build_linear_state
from regstudio.models.common.linear_link import build_linear_link_prediction
from regstudio.models.common.polynomial_terms import (
    build_expansion,
    build_polynomial_columns,
    compute_polynomial_coefficients,
    count_max_terms,
    get_term_limit_error,
    load_expansion,
    remove_scaling,
)
from regstudio.models.common.scaling import SCALING_IMPORT, build_scaling_script, resolve_scaling
from regstudio.models.linearized import Linearization
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import Output, ReferenceFits
from regstudio.models.spec import (
    BatchPredictor,
    DataSummary,
    FittedModel,
    Grid,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor, map_blocks
from regstudio.solvers.linear.least_squares import QrFactor, Solution, compute_qr_factor

# Tighter than the default, because high powers of a skewed column are nearly collinear but not aliased.
_ALIASING_TOLERANCE = 1e-11
_MAX_SEARCHED_TERMS = 250

_PARAMS = (
    Param(
        "degree",
        "int",
        2,
        "Degree",
        "The highest power: 1 is a straight line, 2 can bend once, and high degrees swing at the edges.",
        min_value=1,
        max_value=30,
        slider_range=(1, 10),
        simpler_end="low",
    ),
    Param(
        "interactions",
        "bool",
        True,
        "Interactions",
        "Also multiply predictors together, so that one's effect can depend on another.",
    ),
    Param(
        "alpha",
        "float",
        0.0,
        "Ridge penalty",
        "Above 0 it calms the curve by shrinking the coefficients, and gives up p-values.",
        min_value=0,
        slider_range=(1e-4, 1e4),
        log_scale=True,
        simpler_end="high",
    ),
    *COVARIANCE_PARAMS,
    EXTRAPOLATION,
)


def _solve_least_squares(qr_factor: QrFactor, alpha: float, task: Task) -> Solution:
    return (
        qr_factor.with_ridge_penalty(alpha, task).solve_coefficients(task, 0.0)
        if alpha
        else qr_factor.solve_coefficients(task, _ALIASING_TOLERANCE)
    )


def _fit_polynomial(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    if reason := get_term_limit_error(problem.x.shape[1], params):
        raise InputError(reason, code="incompatible_model")
    expanded = build_expansion(problem, params, task)
    solution = _solve_least_squares(
        compute_qr_factor(expanded, problem.y, problem.weights, task.create_subtask(0, 0.9)),
        params["alpha"],
        task,
    )
    if params["alpha"]:
        predictions = compute_linear_predictor(expanded, solution.coef, task.create_subtask(0.9, 1))
        fitted = FittedModel(
            build_linear_state(solution.coef[0], solution.coef[1:]), params, train_predictions=predictions
        )
    else:
        columns = build_polynomial_columns(problem, expanded)
        fitted = build_gaussian_fit(
            problem,
            columns,
            solution,
            resolve_covariance_params(problem, params),
            task.create_subtask(0.9, 1),
        )
    state = {
        **fitted.state,
        "monomials": np.stack([expanded.monomials.parent, expanded.monomials.column]),
        "scaling": np.stack([expanded.center, expanded.scale]),
    }
    return with_bounds(problem, replace(fitted, state=state))


def _predict_polynomial(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    coef = np.append(fitted.state["intercept"], np.nan_to_num(fitted.state["coef"]))
    return clip_predictions(fitted, compute_linear_predictor(load_expansion(fitted, inputs.x), coef, task))


def _predict_curve(fitted: FittedModel, x: Floats) -> Floats:
    return _predict_polynomial(fitted, ModelInput(x), Task(jobs=1))


def _predict_candidates(problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task) -> Floats:
    """Return one row of predictions per candidate, from one QR factorization per scaling method.

    The terms of a lower degree are the leading columns of the highest degree's expansion.
    """
    predictions = np.full((len(candidates), len(x)), np.nan)
    batches: dict[bool, list[int]] = {}
    for index, params in enumerate(candidates):
        if not get_term_limit_error(x.shape[1], params):
            is_standardized = not params["alpha"] or resolve_scaling(problem, "standard") == "standard"
            batches.setdefault(is_standardized, []).append(index)
    for indices in batches.values():
        predictions[indices] = _predict_batch(problem, [candidates[index] for index in indices], x, task)
    clipped: Floats = np.clip(
        predictions, *compute_prediction_bounds(problem, candidates[0]["extrapolation"])
    )
    return clipped


def _predict_batch(problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task) -> Floats:
    expanded = build_expansion(problem, max(candidates, key=lambda params: params["degree"]), task)
    qr_factor = compute_qr_factor(expanded, problem.y, problem.weights, task)
    coefs = np.zeros((expanded.shape[1] + 1, len(candidates)))
    for index, params in enumerate(candidates):
        task.check_cancelled()
        term_count = expanded.monomials.count_up_to(params["degree"])
        coefs[: term_count + 1, index] = _solve_least_squares(
            qr_factor.take_leading_columns(term_count), params["alpha"], task
        ).coef
    expanded_new = replace(expanded, x=x)
    return map_blocks(
        lambda rows: expanded_new[rows] @ coefs[1:] + coefs[0],
        expanded_new.shape,
        task.without_progress(),
        len(candidates),
    ).T


def _compute_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    if fitted.params["alpha"]:
        return None
    bounds = compute_gaussian_bounds(fitted, load_expansion(fitted, inputs.x), None, level, kind)
    if bounds is None:
        return None
    return extend_interval(bounds, clip_predictions(fitted, (bounds[0] + bounds[1]) / 2))


def _predict_leave_one_out(problem: TrainingData, params: Params, task: Task) -> Floats | None:
    """Return exact leave-one-out predictions, or None if `alpha` > 0 or there are too many terms.

    Omitting a row changes the scaling and therefore the penalty, so a penalized fit has no closed form.
    """
    if params["alpha"] or get_term_limit_error(problem.x.shape[1], params):
        return None
    predictions = predict_gaussian_loo(
        problem, build_expansion(problem, params, task), True, task, _ALIASING_TOLERANCE
    )
    bounds = compute_prediction_bounds(problem, params["extrapolation"])
    return None if predictions is None else np.clip(predictions, *bounds)


def _linearize_fit(problem: TrainingData, fitted: FittedModel, task: Task) -> Linearization | None:
    if fitted.params["alpha"]:
        return None
    expanded = load_expansion(fitted, problem.x)
    linearization = linearize_gaussian(problem, build_polynomial_columns(problem, expanded), fitted, task)
    return replace(linearization, reported_x=remove_scaling(expanded))


def _predict_link(fitted: FittedModel, inputs: ModelInput) -> LinkPrediction | None:
    if fitted.params["alpha"]:
        return None
    columns = load_expansion(fitted, inputs.x)[0 : len(inputs.x)]
    return build_linear_link_prediction(Estimate.from_state(fitted.state), columns, None)


def _find_aliasing(
    get_problem: Callable[[], TrainingData], fitted: FittedModel, task: Task
) -> Aliasing | None:
    if not np.isnan(fitted.state["coef"]).any():
        return None
    problem, expand = get_problem(), partial(load_expansion, fitted)
    terms = build_polynomial_columns(problem, expand(problem.x)).terms
    factor = Estimate.from_state(fitted.state).factor
    return compute_aliasing(expand, problem.x, terms, factor, problem.weights, task)


def _list_feasible_degrees(problem: TrainingData, params: Params, max_degree: int) -> list[int]:
    row_count, column_count = problem.x.shape
    return [
        degree
        for degree in range(1, max_degree + 1)
        if degree == 1
        or count_max_terms(column_count, {**params, "degree": degree})
        <= min(_MAX_SEARCHED_TERMS, row_count / 2)
    ]


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    mean_weight = 1.0 if problem.weights is None else float(problem.weights.mean())
    return {
        "degree": _list_feasible_degrees(problem, params, 8),
        "alpha": [mean_weight * alpha for alpha in (0.0, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)],
    }


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    fitted_degree = fitted.params["degree"]
    other_degrees = {1, 2, 3, fitted_degree - 1, fitted_degree + 1} - {fitted_degree}
    curves: dict[str, Callable[[Floats], Floats]] = {}
    for degree in sorted(
        other_degrees.intersection(_list_feasible_degrees(problem, fitted.params, fitted_degree + 2))
    ):
        reference_fit = _fit_polynomial(
            problem, {**fitted.params, "degree": degree, "covariance": "classical"}, task.without_progress()
        )
        curves[f"Degree {degree}"] = partial(_predict_curve, reference_fit)
    return (*([ReferenceFits("Other degrees", curves)] if curves else []), *get_bounds_outputs(fitted))


def _build_products_script(problem: TrainingData, fitted: FittedModel) -> str:
    """Return script lines that define `products`. Without a penalty, each fit finds its own aliased terms."""
    params = fitted.params
    if params["alpha"]:
        products = load_expansion(fitted, problem.x).monomials.factors[1:]
        return f"products = {[list(product) for product in products]}\n"
    factors = "itertools.combinations_with_replacement(range(X.shape[1]), degree)"
    if not params["interactions"]:
        factors = "([column] * degree for column in range(X.shape[1]))"
    return (
        f"products = [\n    list(factors)\n    for degree in range({params['degree'] + 1})\n"
        f"    for factors in {factors}\n]\n{INDEPENDENT_COLUMNS_SCRIPT}"
        "scaled = scale(X)\n"
        "terms = np.column_stack([scaled[:, product].prod(axis=1) for product in products])\n"
        f"products = [products[index] for index in find_independent_columns(terms, {_ALIASING_TOLERANCE})]\n"
    )


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    alpha = fitted.params["alpha"]
    model = f'Ridge(alpha={alpha}, solver="svd")' if alpha else "LinearRegression(tol=1e-15)"
    return ScriptTemplate(
        (SCALING_IMPORT, "from sklearn import linear_model", *["import itertools"] * (not alpha)),
        build_scaling_script(resolve_scaling(problem, "standard") if alpha else "standard")
        + f"# The columns that each term multiplies.\n{_build_products_script(problem, fitted)}"
        "def expand(X):\n"
        "    scaled = scale(X)\n"
        "    return np.column_stack([scaled[:, product].prod(axis=1) for product in products])\n"
        f"model = linear_model.{model}.fit(expand(X), y, sample_weight=weights)\n"
        + build_return_script(fitted, "model.predict(expand(X))"),
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    term_count = count_max_terms(shape.column_count, params)
    return 2e-3 + shape.row_count * term_count * (8e-9 + 1.5e-10 * min(term_count, shape.row_count))


SPEC = ModelSpec(
    id="polynomial",
    name="Polynomial",
    family="Linear",
    description="For smooth curves in a few predictors, with an equation and p-values. Terms multiply "
    "quickly with many predictors, and the curve cannot be trusted beyond the data.",
    objective="The weighted sum of squared residuals on powers and products of the standardised predictors, "
    "plus alpha times the sum of their squared coefficients.",
    complexity=30,
    params=_PARAMS,
    fit=_fit_polynomial,
    predict=_predict_polynomial,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(supports_weights=True, is_linear=True, is_least_squares=True),
    get_incompatibility=lambda shape, params: get_term_limit_error(shape.column_count, params),
    get_search_space=_get_search_space,
    batch_predictor=BatchPredictor(
        lambda params: (bool(params["alpha"]), params["interactions"], params["extrapolation"]),
        _predict_candidates,
    ),
    compute_outputs=_compute_outputs,
    compute_coefficients=compute_polynomial_coefficients,
    compute_interval=_compute_interval,
    predict_leave_one_out=_predict_leave_one_out,
    get_coding_scheme=lambda params: "indicator" if params["alpha"] else "treatment",
    find_aliasing=_find_aliasing,
    compute_statistics=lambda problem, fitted, task: (
        None if fitted.params["alpha"] else compute_gaussian_statistics(problem, fitted, task)
    ),
    linearize=_linearize_fit,
    predict_link=_predict_link,
)
