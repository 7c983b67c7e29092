"""The `ModelSpec` that a model becomes when effects are absorbed or predictors are instrumented."""

from dataclasses import replace
from functools import cache

from regstudio.core.params import Params
from regstudio.models import glm, ols
from regstudio.models.panel import fitting, prediction, results
from regstudio.models.panel.script import build_script
from regstudio.models.spec import ModelSpec

POISSON_FAMILIES = ("poisson", "quasi_poisson")


def supports_instruments(spec: ModelSpec) -> bool:
    return spec.id == ols.SPEC.id


def supports_absorption(spec: ModelSpec) -> bool:
    """Whether the model can absorb effects under some parameters. A GLM needs `POISSON_FAMILIES`."""
    return spec.id in (ols.SPEC.id, glm.SPEC.id)


@cache
def get_variant(spec: ModelSpec, is_absorbed: bool, is_instrumented: bool) -> ModelSpec:
    """Return `spec` itself if it has no such variant, in which case the engine rejects the request."""
    is_instrumented = is_instrumented and supports_instruments(spec)
    if not (is_instrumented or (is_absorbed and supports_absorption(spec))):
        return spec
    is_poisson = spec.tags.is_generalized

    def get_name(params: Params) -> str:
        name = "Two-stage least squares" if is_instrumented else spec.get_display_name("continuous", params)
        return f"{name} with fixed effects" if is_absorbed else name

    variant = replace(
        spec,
        fit=fitting.fit_poisson if is_poisson else fitting.fit_least_squares,
        build_script=build_script,
        estimate_cost=lambda shape, params: 4 * spec.estimate_cost(shape, params),
        compute_outputs=lambda problem, fitted, task: (),
        compute_coefficients=results.compute_coefficients,
        compute_statistics=(
            results.compute_poisson_statistics if is_poisson else results.compute_least_squares_statistics
        ),
        compute_influence=results.compute_influence,
        linearize=results.linearize_fit,
        predict_leave_one_out=None,
        get_continuous_name=get_name,
    )
    if not is_absorbed:
        return variant
    return replace(
        variant,
        predict=prediction.predict_absorbed,
        compute_interval=prediction.compute_absorbed_interval,
        predict_link=prediction.predict_absorbed_link,
        find_aliasing=prediction.find_absorbed_aliasing,
    )
