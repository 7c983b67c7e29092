"""Whether a model supports a request's target, roles and options."""

from dataclasses import replace

from regstudio.core.params import Params
from regstudio.engine.preprocessing.panel_roles import find_role_conflict
from regstudio.engine.preprocessing.survival import get_survival_incompatibility
from regstudio.engine.request import Request
from regstudio.models.common.mixed_groupings import NO_SUBJECT_REASON
from regstudio.models.spec import DataSummary, ModelSpec
from regstudio.models.tags import MULTICLASS_TYPES


def get_incompatibility(
    spec: ModelSpec, params: Params, request: Request, summary: DataSummary
) -> str | None:
    """Return the reason that `spec` with the complete `params` cannot fit `request`, or None if it can."""
    if reason := get_survival_incompatibility(request, spec):
        return reason
    if conflict := find_role_conflict(spec, params, request):
        return conflict
    if request.weights and not spec.tags.supports_weights:
        return f"{spec.name} cannot use weights. Remove the weights column, or choose another model."
    if request.offset and not spec.tags.supports_offset:
        return f"{spec.name} cannot use an offset. Remove the offset, or choose another model."
    if request.target_type in MULTICLASS_TYPES and request.offset:
        return "A target with more than two classes takes no offset. Remove the offset."
    if request.target_type in MULTICLASS_TYPES and request.selection != "none":
        return (
            "Predictors cannot be selected automatically for more than two classes. Turn the selection off."
        )
    if request.target_type in MULTICLASS_TYPES and request.na_action == "multiple":
        return "Multiple imputation is not available for more than two classes. Keep or drop incomplete rows."
    if spec.tags.has_equation and request.selection != "none":
        return f"{spec.name} takes its predictors from the equation, so turn the selection of predictors off."
    if spec.tags.has_equation and request.na_action == "multiple":
        return (
            f"{spec.name} cannot use multiple imputation, which assumes straight lines. Drop incomplete rows."
        )
    if spec.tags.has_random_effects and not request.random_terms:
        return NO_SUBJECT_REASON
    if spec.tags.has_random_effects and request.na_action == "multiple":
        return f"{spec.name} cannot use multiple imputation, which ignores the groups. Drop incomplete rows."
    if spec.tags.has_random_effects and request.selection != "none":
        return f"{spec.name} cannot use the selection of predictors, which ignores the groups. Turn it off."
    if request.na_action == "multiple" and spec.tags.is_additive:
        return f"{spec.name} cannot pool curves over imputations. Keep incomplete rows instead."
    if request.na_action == "multiple" and not spec.has_standard_errors(params):
        return (
            f"{spec.name} has no standard errors to pool over multiple imputations. "
            "Keep incomplete rows instead, or choose a model with p-values."
        )
    reason = spec.get_incompatibility(summary, params)
    if (
        reason
        and request.target_transform
        and not spec.get_incompatibility(replace(summary, target_min=0.5, target_max=1), params)
    ):
        return f"{reason} The target here is {request.target_transform}({request.target})."
    return reason
