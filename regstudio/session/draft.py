"""Functions that set the draft request's model and parameters, name runs, and compare runs with it."""

import re
from dataclasses import replace

from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.terms import has_smooth_terms, replace_smooth_terms
from regstudio.engine.fit_context import FitContext
from regstudio.engine.model_selection.grid import build_default_grid
from regstudio.engine.preprocessing.counts import COUNT_FAMILIES
from regstudio.engine.preprocessing.model_compatibility import get_incompatibility
from regstudio.engine.preprocessing.survival import get_survival_incompatibility
from regstudio.engine.request import Request, Tuning, resolve_na_action
from regstudio.engine.run import Run
from regstudio.models.curves.settings import EQUATION
from regstudio.models.panel.variants import supports_absorption
from regstudio.models.registry import ADDITIVE_MODEL_ID, get_model
from regstudio.models.spec import Grid, ModelSpec
from regstudio.models.tags import MULTICLASS_TYPES
from regstudio.session.draft_preview import DraftPreview, without_model

_MAX_PARAMS_IN_NAME = 2


def with_model(draft: Request, model: str, has_classes: bool) -> Request:
    """Return `draft` with `model` at its defaults, keeping the intercept, positive class and time limit."""
    spec = get_model(model)
    params = dict(spec.binary_params) if has_classes else {}
    if draft.params.get("fit_intercept") is False and spec.has_optional_intercept:
        params["fit_intercept"] = False
    if has_classes and "binary" in spec.tags.target_types and draft.params.get("positive_class"):
        params["positive_class"] = draft.params["positive_class"]
    if draft.absorb and spec.tags.is_generalized and supports_absorption(spec) and not has_classes:
        params["family"] = "poisson"
    elif draft.target_type == "count" and spec.tags.is_generalized:
        family = draft.params.get("family")
        is_kept = family in COUNT_FAMILIES and family in spec.get_param("family").choices
        params["family"] = family if is_kept else "poisson"
    if draft.terms and not spec.tags.is_additive:
        draft = replace(draft, terms=replace_smooth_terms(draft.terms))
    return replace(
        draft, model=model, params=params, tuning=draft.tuning and Tuning(None, draft.tuning.time_limit)
    )


def adapt_to_smooths(draft: Request) -> Request:
    """Return `draft` with the additive model if its terms require it, keeping any family and link."""
    if not has_smooth_terms(draft.terms) or get_model(draft.model).tags.is_additive:
        return draft
    spec = get_model(ADDITIVE_MODEL_ID)
    params = {name: value for name, value in draft.params.items() if spec.has_param(name)}
    return replace(draft, model=spec.id, params=params, tuning=None)


def with_param(draft: Request, name: str, value: object) -> Request:
    """Return `draft` with parameter `name` set to `value`, or removed if `value` is the default."""
    params, spec = {**draft.params, name: value}, get_model(draft.model)
    # The default of a name in `binary_params` depends on the target type, so its value stays explicit.
    if name not in spec.binary_params and repr(value) == repr(spec.complete_params({})[name]):
        del params[name]
    return replace(draft, params=params)


def make_refit_request(run: Run) -> Request:
    """Return the request that refits the model of `run` without its hyperparameter search."""
    # Each group has its own tuned parameters, so they are searched again.
    return replace(run.request, params=run.refit_params, tuning=run.request.tuning if run.groups else None)


def find_incompatibility(spec: ModelSpec, draft: Request, draft_preview: DraftPreview | None) -> str | None:
    """Return why `spec` cannot fit the draft's data, or None. The selected model uses `draft.params`."""
    if not draft.event and spec.tags.target_types == ("survival",):
        return f"{spec.name} needs a time to an event. Choosing it sets the target's type to that."
    if draft.event and "survival" not in spec.tags.target_types:
        return get_survival_incompatibility(draft, spec)
    if draft_preview and (reason := _describe_class_mismatch(spec, draft_preview)):
        return reason
    if draft_preview is None or draft_preview.data_summary is None:
        return None
    if draft_preview.is_categorical_target and draft_preview.target_type not in spec.tags.target_types:
        return f"{spec.name} needs a numeric target, and '{draft.target}' is a category."
    if draft.target_type == "binary" and "binary" not in spec.tags.target_types:
        return f"{spec.name} needs an amount, and '{draft.target}' is set to yes/no."
    request = draft if spec.id == draft.model else with_model(draft, spec.id, draft_preview.has_classes)
    try:
        binary_params = spec.binary_params if draft_preview.has_classes else {}
        params = spec.complete_params({**binary_params, **request.params})
        for name, value in spec.binary_params.items():
            if draft_preview.is_categorical_target and params[name] != value:
                return f"'{draft.target}' has classes, so {spec.get_param(name).label} must be {value}."
        return get_incompatibility(spec, params, request, draft_preview.data_summary)
    except InputError as error:
        return error.format_for_window()


def _describe_class_mismatch(spec: ModelSpec, draft_preview: DraftPreview) -> str | None:
    target, supported_types = draft_preview.request.target, spec.tags.target_types
    if draft_preview.target_type in supported_types or not target:
        return None
    if set(supported_types) <= set(MULTICLASS_TYPES):
        choice = "Category" if "category" in supported_types else "Ordered"
        return f"{spec.name} needs three or more classes. If '{target}' has them, set its type to {choice}."
    if draft_preview.target_type in MULTICLASS_TYPES:
        return f"{spec.name} cannot predict the classes of '{target}'."
    return None


def build_search_grid(dataset: Dataset, draft: Request, task: Task) -> Grid:
    """Return the default tuning grid, or the full search space if `draft.params` fixes every axis."""
    context = FitContext(dataset, draft)
    context.validate_model()
    if grid := build_default_grid(context):
        return grid
    task.check_cancelled()
    return context.spec.get_search_space(
        context.build_fold(context.rows.train, context.rows.train[:0]).training_data, context.params
    )


def format_run_name(run: Run, purpose: str = "") -> str:
    """Return `run.name` followed by `purpose`, or else by its explicitly set parameters."""
    param_texts = [
        run.spec.get_param(name).format_phrase(value)
        for name, value in run.request.params.items()
        if not run.search
        and not (name in (EQUATION.name, "family") and _has_binary_name(run))
        and not ((_has_binary_name(run) or run.is_multiclass) and name in run.spec.binary_params)
    ]
    if run.request.cluster:
        param_texts.append(f"clustered by {' and '.join(run.request.cluster)}")
    purpose = "" if purpose.casefold().endswith(run.spec.name.casefold()) else purpose
    detail = purpose[:1].lower() + purpose[1:] or ", ".join(param_texts[-_MAX_PARAMS_IN_NAME:])
    return f"{run.name} · {detail}" if detail else run.name


def is_renamed(run: Run) -> bool:
    names = (run.spec.name, run.spec.get_display_name(run.target_type, run.fitted.params))
    by_suffix = re.escape(f" per {run.request.by}") if run.groups else ""
    return not re.fullmatch(
        rf"({'|'.join(map(re.escape, names))})(, tuned)?{by_suffix}( · .*| \d+)?( \(earlier( \d+)?\))?",
        run.name,
    )


def _has_binary_name(run: Run) -> bool:
    return run.spec.get_display_name(run.target_type, run.fitted.params) != run.spec.name


def has_same_params(model: str, first: Params, second: Params) -> bool:
    # Compare by repr, because 1 and 1.0 can be different settings.
    spec = get_model(model)
    return repr(spec.complete_params(first)) == repr(spec.complete_params(second))


def has_same_data(run: Run, draft_preview: DraftPreview) -> bool:
    """Return whether `run` has the draft's dataset, rows, predictors and validation."""
    request = replace(without_model(run.request), na_action=resolve_na_action(run.request))
    if run.dataset is not draft_preview.dataset:
        return False
    return request in (
        _with_model_terms(run, other, draft_preview) for other in draft_preview.resolved_requests
    )


def _with_model_terms(run: Run, request: Request, draft_preview: DraftPreview) -> Request:
    """Return the resolved `request` with the terms that the model of `run` would select from it."""
    if not run.spec.select_terms:
        return request
    arguments = (
        request.target,
        request.terms or (),
        draft_preview.request.terms is None,
        draft_preview.table,
    )
    try:
        return replace(request, terms=run.spec.select_terms(run.refit_params, *arguments))
    except InputError:
        return request


def is_duplicate_run(run: Run, other: Run) -> bool:
    request = run.request
    # A comparison sets `na_action` to "keep", which gives the same fit as "auto" if the rows are the same.
    if (
        (run.comparison_id or other.comparison_id)
        and {request.na_action, other.request.na_action} == {"auto", "keep"}
        and run.rows.used_row_count == other.rows.used_row_count
    ):
        request = replace(request, na_action=other.request.na_action)
    return (
        run.dataset is other.dataset
        and request == other.request
        and has_same_params(run.request.model, run.refit_params, other.refit_params)
        and (run.search and len(run.search.candidates)) == (other.search and len(other.search.candidates))
    )
