"""Linear, binomial and Poisson mixed models."""

from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models import glm
from regstudio.models.common.aliasing import find_linear_aliasing
from regstudio.models.common.estimate import Estimate, get_aliasing_warnings
from regstudio.models.common.glm_families import FAMILIES, resolve_link
from regstudio.models.common.mixed_groupings import RandomDesign, validate_groupings
from regstudio.models.common.mixed_inference import (
    compute_group_effects,
    compute_mixed_coefficients,
    compute_mixed_eta,
    compute_mixed_influence,
    compute_mixed_interval,
    compute_mixed_statistics,
    predict_mixed_link,
)
from regstudio.models.common.mixed_script import build_mixed_script
from regstudio.models.spec import DataSummary, FittedModel, ModelInput, ModelSpec, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linear.families import LINKS
from regstudio.solvers.linear.glm import Glm, fit_glm
from regstudio.solvers.linear.least_squares import solve_least_squares

_PARAMS = (
    Param(
        "family",
        "choice",
        "gaussian",
        "Family",
        "The kind of target: gaussian for amounts, binomial for yes or no and proportions, "
        "poisson for counts.",
        choices=("gaussian", "binomial", "poisson"),
    ),
    Param(
        "reml",
        "bool",
        True,
        "REML",
        "Restricted maximum likelihood corrects the variances for the coefficients estimated; turn it off to "
        "compare the AIC of models with different predictors.",
        depends_on={"family": ("gaussian",)},
    ),
    glm.SPEC.get_param("positive_class"),
    glm.SPEC.get_param("fit_intercept"),
)
_NAMES_BY_FAMILY = {"binomial": "Binomial mixed model", "poisson": "Poisson mixed model"}


def _fit_mixed(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    from regstudio.solvers.mixed.fitting import GeneralizedProblem, fit_generalized_mixed, fit_linear_mixed

    x, y, weights, quiet_task = problem.x, problem.y, problem.row_weights, task.without_progress()
    if reason := glm.SPEC.get_incompatibility(problem.summary, params):
        raise InputError(reason, code="incompatible_model")
    is_linear, has_intercept = params["family"] == "gaussian", params["fit_intercept"]
    warnings = validate_groupings(problem, params["family"])
    offset = np.zeros(len(y)) if problem.offset is None else problem.offset
    solution = solve_least_squares(x, y - offset * is_linear, problem.weights, quiet_task, has_intercept)
    factor, link = solution.factor, LINKS[resolve_link(params)]
    if not 0 < factor.rank < len(y) - 1:
        raise InputError(
            f"A mixed model needs from 1 to {len(y) - 2:,} coefficients on {len(y):,} rows, "
            f"but has {factor.rank:,}. Change the predictors.",
            code="incompatible_model",
        )
    whitened, design, is_separated = factor.whiten_rows(x), RandomDesign(problem.random, quiet_task), False
    if is_linear:
        residuals = y - offset - x @ solution.coef[1:] - solution.coef[0]
        _require_variation(residuals.std() > 1e-12 * np.abs(y).max())
        fit = fit_linear_mixed(design.structure, whitened, residuals, weights, params["reml"], task)
        _require_variation(not fit.is_degenerate)
        if params["reml"]:
            # The restricted likelihood depends on the basis of the columns. R uses the original one.
            fit = replace(fit, deviance=fit.deviance - 2 * np.linalg.slogdet(factor.root[factor.retained])[1])
        coef = solution.coef + factor.unshift_coefficients(factor.root @ fit.coef)
    else:
        family = FAMILIES[params["family"]].build(params)
        plain = fit_glm(Glm(x, y, problem.weights, problem.offset, family, link, has_intercept), quiet_task)
        start, is_separated = (weights * (x @ plain.coef[1:] + plain.coef[0])) @ whitened, plain.separated
        rows = GeneralizedProblem(design.structure, whitened, y, weights, offset, family, link)
        fit = fit_generalized_mixed(rows, start, task)
        coef = factor.unshift_coefficients(factor.root @ fit.coef)
    eigenvalues, eigenvectors = np.linalg.eigh(fit.coef_covariance)
    df = float(len(y) - factor.rank) if is_linear else np.inf
    state: dict[str, Array] = {
        **Estimate(coef, factor, eigenvectors * np.sqrt(np.abs(eigenvalues)), df).to_state(),
        **design.build_state(fit),
        "covariance_derivatives": fit.covariance_derivatives,
        "variance": np.array(fit.variance),
        "deviance": np.array(fit.deviance),
        "mean_weight": np.array(weights.mean()),
        "separated": np.array(is_separated),
    }
    aliased = (name for name, is_kept in zip(problem.names, factor.retained[1:], strict=True) if not is_kept)
    warnings += get_aliasing_warnings(list(aliased))
    if is_separated:
        warnings += glm.get_fit_warnings(params, True, fit.converged)
    elif not fit.converged:
        warnings += ("The fit did not converge, so its figures are unreliable. Use fewer random slopes.",)
    return FittedModel(state, params, warnings, fit.converged)


def _require_variation(has_variation: bool) -> None:
    if not has_variation:
        raise InputError(
            "The predictors and the groups determine the target exactly, so there is no residual variance. "
            "If the target is constant within each group, use one row per group with least squares.",
            code="invalid_grouping",
        )


def _predict_mixed(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    return LINKS[resolve_link(fitted.params)].mean(compute_mixed_eta(fitted, inputs))


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    evaluation_count = 20 if params["family"] == "gaussian" else 100 + 3 * shape.column_count
    return evaluation_count * (1e-3 + shape.row_count * (2e-7 + 2e-9 * shape.column_count))


SPEC = ModelSpec(
    id="mixed",
    name="Mixed model",
    family="Linear",
    description="For rows that repeat by subject, site or batch (multilevel, repeated measures). Each group "
    "has its own random intercept or slope, and the tests allow for that.",
    objective="The restricted (REML) or full likelihood with normal random effects integrated out; "
    "for binomial and poisson, its Laplace approximation.",
    complexity=25,
    params=_PARAMS,
    fit=_fit_mixed,
    predict=_predict_mixed,
    estimate_cost=_estimate_cost,
    build_script=build_mixed_script,
    tags=Tags(
        target_types=("continuous", "binary"),
        supports_weights=True,
        supports_offset=True,
        is_linear=True,
        is_generalized=True,
        has_random_effects=True,
        requires_setup=True,
    ),
    get_incompatibility=glm.SPEC.get_incompatibility,
    get_binary_name=lambda params: "Logistic mixed model",
    get_continuous_name=lambda params: _NAMES_BY_FAMILY.get(params["family"]),
    compute_outputs=compute_group_effects,
    compute_coefficients=compute_mixed_coefficients,
    compute_interval=compute_mixed_interval,
    compute_statistics=compute_mixed_statistics,
    compute_influence=compute_mixed_influence,
    predict_link=predict_mixed_link,
    binary_params={"family": "binomial"},
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=find_linear_aliasing,
)
