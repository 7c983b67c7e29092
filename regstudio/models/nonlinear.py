"""Nonlinear least squares for a gallery curve or a typed equation."""

import math
from collections.abc import Sequence

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.curves import inference
from regstudio.models.curves.comparison import rank_gallery
from regstudio.models.curves.curve import bind_curve, select_terms
from regstudio.models.curves.fitting import build_problem, describe_defects, fit_curve, get_fit_weights
from regstudio.models.curves.gallery import find_gallery_curve
from regstudio.models.curves.script import build_script
from regstudio.models.curves.settings import AUTO_EQUATION, CONSTRAINT_NAMES, PARAMS, get_equation_text
from regstudio.models.outputs import Output, RowWeights
from regstudio.models.spec import DataSummary, FittedModel, ModelSpec, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.nonlinear.local_fit import compute_robust_weights


def _select_gallery_curve(data: TrainingData, params: Params, task: Task) -> str:
    if setting := next((name for name in CONSTRAINT_NAMES if params[name]), None):
        raise InputError(
            f"{setting} names the parameters of one curve, so equation must be set too.",
            code="invalid_option",
        )
    best = rank_gallery(data, task)[0]
    if best.note:
        raise InputError(
            f"No gallery curve can be ranked on these {len(data.y):,} rows. Choose one, or type an equation.",
            code="incompatible_model",
        )
    return best.curve.id


def _fit_nonlinear(data: TrainingData, params: Params, task: Task) -> FittedModel:
    equation, warnings = get_equation_text(params), []
    if equation == AUTO_EQUATION:
        equation = _select_gallery_curve(data, params, task)
        warnings.append(
            "The curve was chosen by AICc on these same rows, so its intervals are somewhat too narrow."
        )
    params = {**params, "equation": equation}
    curve = bind_curve(params, data.terms)
    fit = fit_curve(curve, build_problem(curve, data), params["loss"], task)
    return FittedModel(
        inference.build_state(fit), params, (*describe_defects(fit), *warnings), fit.is_reliable
    )


def _compute_outputs(data: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    if math.isinf(cutoff := float(fitted.state["cutoff"])):
        return ()
    root_weights = np.sqrt(get_fit_weights(bind_curve(fitted.params, data.terms), data))
    residuals = (data.y - inference.predict_values(fitted, data, task)) * root_weights
    return (RowWeights(compute_robust_weights(residuals, fitted.params["loss"], cutoff)),)


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    curve_count = 12 if get_equation_text(params) == AUTO_EQUATION else 1
    return (0.03 * curve_count + 1e-6 * shape.row_count) * (1 if params["loss"] == "squared_error" else 5)


def _get_curve_name(params: Params) -> str | None:
    gallery_curve = find_gallery_curve(get_equation_text(params))
    return f"{gallery_curve.name} curve" if gallery_curve else None


SPEC = ModelSpec(
    id="nonlinear",
    name="Nonlinear curve",
    family="Curves",
    description="A curve whose parameters have a meaning: growth, decay, Michaelis–Menten, dose-response, "
    "a peak, or your own equation.",
    objective="The weighted sum of squared residuals from the equation, or a robust loss of them, by a "
    "trust-region method with exact derivatives.",
    complexity=20,
    params=PARAMS,
    fit=_fit_nonlinear,
    predict=inference.predict_values,
    estimate_cost=_estimate_cost,
    build_script=build_script,
    tags=Tags(supports_weights=True, is_least_squares=True, has_equation=True, requires_setup=True),
    compute_outputs=_compute_outputs,
    compute_coefficients=inference.compute_coefficients,
    compute_interval=inference.compute_interval,
    compute_statistics=inference.compute_statistics,
    compute_influence=inference.compute_influence,
    predict_link=inference.predict_link,
    get_coding_scheme=lambda params: "treatment",
    get_continuous_name=_get_curve_name,
    select_terms=select_terms,
)
