"""Generalised linear models."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Array, Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.aliasing import find_linear_aliasing
from regstudio.models.common.bounds import (
    EXTRAPOLATION,
    build_return_script,
    clip_predictions,
    extend_interval,
    get_bounds_outputs,
    with_bounds,
)
from regstudio.models.common.covariance import (
    COVARIANCE_PARAMS,
    get_covariance_warnings,
    resolve_covariance_params,
    with_covariance,
)
from regstudio.models.common.design_script import build_design_script
from regstudio.models.common.estimate import Estimate, count_used_rows, get_rank_warnings
from regstudio.models.common.glm_families import FAMILIES, SCRIPT_LINKS, resolve_link
from regstudio.models.common.glm_inference import (
    apply_inverse_link,
    build_family_state,
    build_glm,
    compute_glm_coefficients,
    compute_glm_statistics,
    linearize_glm,
)
from regstudio.models.common.least_squares_results import compute_gaussian_interval, predict_gaussian_loo
from regstudio.models.common.linear import FIT_INTERCEPT, predict_linear
from regstudio.models.spec import (
    DataSummary,
    FittedModel,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags
from regstudio.solvers.linear.families import LINKS
from regstudio.solvers.linear.glm import MAX_THETA, fit_glm, fit_negative_binomial

_PARAMS = (
    Param(
        "family",
        "choice",
        "gaussian",
        "Family",
        "The kind of target: binomial for yes or no, Poisson or negative binomial for counts, gamma or "
        "inverse Gaussian for positive amounts, Tweedie for amounts with zeros. The quasi families "
        "estimate the dispersion of counts or proportions.",
        choices=tuple(FAMILIES),
    ),
    Param(
        "link",
        "choice",
        "auto",
        "Link",
        "How effects combine: they add under identity and multiply under log; auto is identity for gaussian, "
        "logit for the binomial families and log otherwise.",
        choices=("auto", *LINKS),
    ),
    Param(
        "positive_class",
        "text",
        None,
        "Event",
        "The target's value whose probability is modelled; by default the last in sorted order.",
        depends_on={"family": ("binomial",)},
    ),
    Param(
        "power",
        "float",
        1.5,
        "Variance power",
        "Near 1 the target behaves like a count, and near 2 like a positive amount.",
        min_value=1,
        max_value=2,
        exclusive="both",
        slider_range=(1.05, 1.95),
        depends_on={"family": ("tweedie",)},
    ),
    Param(
        "theta",
        "float",
        "auto",
        "Theta",
        "The smaller it is, the more the counts vary beyond Poisson's; auto estimates it.",
        choices=("auto",),
        min_value=0,
        exclusive="low",
        slider_range=(0.1, 100),
        log_scale=True,
        is_advanced=True,
        depends_on={"family": ("negative_binomial",)},
    ),
    *COVARIANCE_PARAMS,
    FIT_INTERCEPT,
    EXTRAPOLATION,
)

_NAMES_BY_FAMILY = {
    "poisson": "Poisson regression",
    "quasi_poisson": "Quasi-Poisson regression",
    "quasi_binomial": "Quasi-binomial regression",
    "negative_binomial": "Negative binomial regression",
    "gamma": "Gamma regression",
    "inverse_gaussian": "Inverse Gaussian regression",
    "tweedie": "Tweedie regression",
}


def _is_least_squares(params: Params) -> bool:
    return params["family"] == "gaussian" and resolve_link(params) == "identity"


def _get_incompatibility(shape: DataSummary, params: Params) -> str | None:
    name, family = params["family"], FAMILIES[params["family"]]
    if resolve_link(params) not in family.links:
        return f"The {name} family has no {params['link']} link. Choose from: {', '.join(family.links)}."
    if not family.accepts_range(shape.target_min, shape.target_max):
        return (
            f"The {name} family needs {family.target_requirement}, but this one runs from "
            f"{formatting.format_number(shape.target_min)} to {formatting.format_number(shape.target_max)}. "
            "Choose another family."
        )
    return None


def _fit_glm(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    x, y = problem.x, problem.y
    if reason := _get_incompatibility(problem.summary, params):
        raise InputError(reason, code="incompatible_model")
    params = {**resolve_covariance_params(problem, params), "link": resolve_link(params)}
    estimates_theta = params["family"] == "negative_binomial" and params["theta"] == "auto"
    glm = build_glm(problem, {**params, "theta": MAX_THETA} if estimates_theta else params)
    if estimates_theta:
        fit, params["theta"] = fit_negative_binomial(glm, task)
    else:
        fit = fit_glm(glm, task)

    working, row_count = fit.working, count_used_rows(y, problem.weights)
    df: float = row_count - fit.factor.rank
    pearson_chi2 = float((working.weights * working.residuals) @ working.residuals)
    has_free_dispersion = FAMILIES[params["family"]].has_free_dispersion
    dispersion = 1.0 if not has_free_dispersion else pearson_chi2 / df if df > 0 else math.nan
    estimate = Estimate(
        fit.coef, fit.factor, np.array(math.sqrt(dispersion)), df if has_free_dispersion else math.inf
    )
    if params["covariance"] != "classical":
        estimate = replace(estimate, df=math.inf)
        estimate = with_covariance(
            estimate, x, working.residuals, working.weights, problem, params, task.without_progress()
        )
    means = glm.compute_means(fit.coef, task.without_progress())
    state: dict[str, Array] = {
        **estimate.to_state(),
        **build_family_state(glm, means, working.deviance, pearson_chi2, dispersion),
        "separated": np.array(fit.separated),
        "estimates_theta": np.array(estimates_theta),
    }
    warnings = get_rank_warnings(problem.names, fit.factor, row_count)
    warnings += get_covariance_warnings(estimate, params, problem) + get_fit_warnings(
        params, fit.separated, fit.converged
    )
    return with_bounds(problem, FittedModel(state, params, warnings, fit.converged, means))


def get_fit_warnings(params: Params, is_separated: bool, has_converged: bool) -> tuple[str, ...]:
    if is_separated:
        return (
            "The predictors tell the target exactly for some rows (separation), so some coefficients grow "
            "without limit and their standard errors and p-values mean nothing. Merge rare levels, or remove "
            "the predictor with a huge standard error.",
        )
    if not has_converged:
        return ("The fit did not converge, so its figures are unreliable. Try another link or fewer terms.",)
    if params["family"] == "negative_binomial" and params["theta"] > MAX_THETA / 2:
        return ("The counts vary no more than Poisson counts do, so the poisson family would do as well.",)
    return ()


def _predict_glm(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    return clip_predictions(fitted, apply_inverse_link(fitted, predict_linear(fitted, inputs, task)))


def _compute_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    if kind == "prediction":
        return (
            compute_gaussian_interval(fitted, inputs, level, kind)
            if _is_least_squares(fitted.params)
            else None
        )
    estimate = Estimate.from_state(fitted.state)
    if not estimate.has_covariance:
        return None
    eta = predict_linear(fitted, inputs, Task())
    half_width = replace(estimate, df=math.inf).compute_half_width(inputs.x, level)
    bounds = apply_inverse_link(fitted, eta - half_width), apply_inverse_link(fitted, eta + half_width)
    return extend_interval(
        (np.minimum(*bounds), np.maximum(*bounds)), clip_predictions(fitted, apply_inverse_link(fitted, eta))
    )


def _predict_leave_one_out(problem: TrainingData, params: Params, task: Task) -> Floats | None:
    if not _is_least_squares(params):
        return None
    return predict_gaussian_loo(problem, problem.x, params["fit_intercept"], task)


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params = fitted.params
    link = f"sm.families.links.{SCRIPT_LINKS[params['link']]}()"
    family = FAMILIES[params["family"]].script_template.format(
        link=link, theta=params["theta"], power=params["power"]
    )
    return ScriptTemplate(
        ("import statsmodels.api as sm",),
        build_design_script(fitted) + f"family = sm.families.{family}\n"
        "model = sm.GLM(y, design(X), family, offset=offset, var_weights=weights)\n"
        "result = model.fit(tol=1e-12, maxiter=300)\n"
        + build_return_script(fitted, "result.predict(design(X), offset=offset)"),
        "The script keeps the final fit's theta in every fold." if fitted.state["estimates_theta"] else "",
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    pass_count = 2 if _is_least_squares(params) else 25 if params["family"] == "negative_binomial" else 7
    return pass_count * (
        3e-4 + shape.row_count * (2e-8 + shape.column_count * (2e-9 + 3e-11 * shape.column_count))
    )


SPEC = ModelSpec(
    id="glm",
    name="Generalised linear model",
    family="Linear",
    description="For yes-or-no outcomes, counts and skewed positive amounts, with effects as odds or rate "
    "ratios. A yes/no target selects the binomial family; for any other, choose one.",
    objective="The family's deviance, with the link of the mean linear in the terms.",
    complexity=15,
    params=_PARAMS,
    fit=_fit_glm,
    predict=_predict_glm,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(
        target_types=("continuous", "binary"),
        supports_weights=True,
        supports_offset=True,
        is_linear=True,
        is_generalized=True,
    ),
    get_incompatibility=_get_incompatibility,
    compute_outputs=lambda problem, fitted, task: get_bounds_outputs(fitted),
    compute_coefficients=compute_glm_coefficients,
    compute_interval=_compute_interval,
    predict_leave_one_out=_predict_leave_one_out,
    binary_params={"family": "binomial"},
    get_binary_name=lambda params: "Logistic regression" if resolve_link(params) == "logit" else None,
    get_continuous_name=lambda params: _NAMES_BY_FAMILY.get(params["family"]),
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=find_linear_aliasing,
    compute_statistics=compute_glm_statistics,
    linearize=linearize_glm,
)
