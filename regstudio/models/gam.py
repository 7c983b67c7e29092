"""Generalised additive models: penalised splines whose smoothness is selected by REML."""

import math

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models import glm
from regstudio.models.common.aliasing import find_linear_aliasing
from regstudio.models.common.bounds import EXTRAPOLATION, clip_predictions, get_bounds_outputs, with_bounds
from regstudio.models.common.estimate import get_aliasing_warnings
from regstudio.models.common.gam_inference import (
    compute_eta,
    compute_gam_coefficients,
    compute_gam_influence,
    compute_gam_interval,
    compute_gam_statistics,
    compute_smooth_curves,
    predict_gam_link,
)
from regstudio.models.common.gam_script import build_gam_script
from regstudio.models.common.glm_families import FAMILIES, resolve_link
from regstudio.models.common.glm_inference import apply_inverse_link, build_family_state, build_glm
from regstudio.models.common.smooth_terms import (
    MAX_AUTOMATIC_SMOOTHS,
    build_additive_design,
    get_default_basis_size,
    serialize_design,
)
from regstudio.models.spec import DataSummary, FittedModel, ModelInput, ModelSpec, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.additive.design import AdditiveDesign
from regstudio.solvers.additive.penalized_irls import AdditiveFit, AdditiveModel, fit_additive_model
from regstudio.solvers.linear.glm import MAX_THETA

_PARAMS = (
    *map(glm.SPEC.get_param, ("family", "link", "positive_class", "power", "theta")),
    Param(
        "k",
        "int",
        "auto",
        "Basis size",
        "The upper limit on each curve's flexibility, within which the data choose; auto is 10 to 20, "
        "by the number of rows, and less for many curves.",
        choices=("auto",),
        min_value=4,
        max_value=200,
        slider_range=(4, 50),
        is_advanced=True,
        simpler_end="low",
    ),
    EXTRAPOLATION,
)


def _get_incompatibility(shape: DataSummary, params: Params) -> str | None:
    if shape.column_count + 1 >= shape.row_count:
        return (
            f"An additive model of {shape.column_count:,} columns needs more than {shape.column_count + 1:,} "
            f"rows, but there are {shape.row_count:,}. Use fewer predictors, or a model such as ridge."
        )
    return glm.SPEC.get_incompatibility(shape, params)


def _get_continuous_name(params: Params) -> str | None:
    family = glm.SPEC.get_continuous_name(params)
    return family and f"{family.removesuffix(' regression')} additive model"


def _fit_gam(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    if reason := _get_incompatibility(problem.summary, params):
        raise InputError(reason, code="incompatible_model")
    params = {**params, "link": resolve_link(params)}
    estimates_theta = params["family"] == "negative_binomial" and params["theta"] == "auto"
    glm_params = {**params, "fit_intercept": True, **({"theta": MAX_THETA} if estimates_theta else {})}
    design, params["k"], warnings = build_additive_design(
        problem, None if params["k"] == "auto" else params["k"], task
    )
    has_free_dispersion = FAMILIES[params["family"]].has_free_dispersion
    model = AdditiveModel(build_glm(problem, glm_params), design, has_free_dispersion, estimates_theta)
    fit = fit_additive_model(model, task)
    if estimates_theta:
        params["theta"] = fit.theta

    (edf, test_edf), working = _compute_edf(fit), fit.working
    df_residual = max(model.row_count - float(edf.sum()), 1e-3)
    pearson_chi2 = float((working.weights * working.residuals) @ working.residuals)
    dispersion = pearson_chi2 / df_residual if has_free_dispersion else 1.0
    state: dict[str, Array] = {
        **serialize_design(design),
        "basis_coef": fit.coef,
        "coef": _compute_slopes(problem, design, fit),
        "retained": fit.retained,
        "curve_gram": fit.gram[design.linear_count :].copy(),
        "inverse_root": fit.inverse_root,
        "edf": edf,
        "test_edf": test_edf,
        "df_residual": np.array(df_residual),
        **build_family_state(model.glm, fit.means, working.deviance, pearson_chi2, dispersion),
        "separated": np.array(fit.separated),
        "estimates_theta": np.array(estimates_theta),
    }
    aliased_columns = design.linear_columns[~fit.retained[1 : design.linear_count]]
    warnings += get_aliasing_warnings([problem.names[column] for column in aliased_columns])
    warnings += glm.get_fit_warnings(params, fit.separated, fit.converged)
    return with_bounds(problem, FittedModel(state, params, warnings, fit.converged, fit.means))


def _compute_edf(fit: AdditiveFit) -> tuple[Floats, Floats]:
    """Per column, return the diagonals of the smoother F = I - inverse @ penalty, and of 2F - F²."""
    edf, test_edf, is_penalized = fit.retained.astype(float), fit.retained.astype(float), fit.penalty > 0
    root = fit.inverse_root[is_penalized] * np.sqrt(fit.penalty[is_penalized, None])
    shrinkage = root @ root.T
    edf[is_penalized] -= shrinkage.diagonal()
    test_edf[is_penalized] -= np.square(shrinkage).sum(axis=1)
    return np.maximum(edf, 0.0), test_edf


def _compute_slopes(problem: TrainingData, design: AdditiveDesign, fit: AdditiveFit) -> Floats:
    """Return a slope per column of `x`, NaN if aliased. A smooth's is that of a line of equal variance."""
    coef, slopes = np.where(fit.retained, fit.coef, np.nan), np.zeros(problem.x.shape[1])
    slopes[design.linear_columns] = coef[1 : design.linear_count] / design.scales
    for smooth, slices in zip(design.smooths, design.curve_slices, strict=True):
        amplitude = np.max([np.linalg.norm(coef[columns]) for columns in slices])
        slopes[smooth.columns[0]] = math.sqrt(12) * amplitude / smooth.bases[0].span
    return slopes


def _predict_gam(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    return clip_predictions(fitted, apply_inverse_link(fitted, compute_eta(fitted, inputs, task)))


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    smooth_count = min(shape.column_count, MAX_AUTOMATIC_SMOOTHS)
    size = get_default_basis_size(shape.row_count, smooth_count) if params["k"] == "auto" else params["k"]
    width = shape.column_count + smooth_count * (size - 2)
    pass_count = 1 if (params["family"], resolve_link(params)) == ("gaussian", "identity") else 6
    pass_cost = 4e-3 + 2e-9 * width**3 + shape.row_count * width * (1e-8 + 3e-11 * width)
    return float(3e-3 * smooth_count + pass_count * pass_cost)


SPEC = ModelSpec(
    id="gam",
    name="Additive model",
    family="Linear",
    description="A smooth curve for each numeric predictor, with its shape found from the data (GAM). "
    "Nearly as flexible as a black box, and each effect can be drawn and tested.",
    objective="The family's deviance plus a penalty on each curve's squared second derivative, whose weights "
    "maximise the restricted likelihood (REML).",
    complexity=35,
    params=_PARAMS,
    fit=_fit_gam,
    predict=_predict_gam,
    estimate_cost=_estimate_cost,
    build_script=build_gam_script,
    tags=Tags(
        target_types=("continuous", "binary"),
        supports_weights=True,
        supports_offset=True,
        is_generalized=True,
        is_additive=True,
    ),
    get_incompatibility=_get_incompatibility,
    get_continuous_name=_get_continuous_name,
    compute_outputs=lambda problem, fitted, task: (
        *compute_smooth_curves(problem, fitted, task.without_progress()),
        *get_bounds_outputs(fitted),
    ),
    compute_coefficients=compute_gam_coefficients,
    compute_interval=compute_gam_interval,
    compute_statistics=compute_gam_statistics,
    compute_influence=compute_gam_influence,
    predict_link=predict_gam_link,
    binary_params={"family": "binomial"},
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=find_linear_aliasing,
)
