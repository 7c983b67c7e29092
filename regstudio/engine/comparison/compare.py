"""Fitting many models on the same rows and folds."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.terms import replace_smooth_terms
from regstudio.engine.comparison.leaderboard import build_leaderboards
from regstudio.engine.comparison.matching_family import find_matching_family
from regstudio.engine.comparison.schedule import ScheduledFit, build_schedule
from regstudio.engine.fit import fit
from regstudio.engine.fit_context import FitContext
from regstudio.engine.model_selection.cluster import ClusterError, connect_cluster
from regstudio.engine.model_selection.racing import Race
from regstudio.engine.preprocessing.counts import with_count_family
from regstudio.engine.preprocessing.target import get_target_type, read_target
from regstudio.engine.request import Request, Tuning, with_comparable_rows
from regstudio.engine.run import Run
from regstudio.engine.scorers import METRICS_BY_TARGET_TYPE
from regstudio.models.common.glm_families import resolve_link
from regstudio.models.curves.settings import EQUATION
from regstudio.models.registry import BASELINE_MODEL_ID, get_model, list_models
from regstudio.models.spec import ModelSpec
from regstudio.models.tags import MULTICLASS_TYPES, TargetType

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Skipped:
    model: str
    reason: str


def compare(
    dataset: Dataset,
    request: Request,
    models: Sequence[str] | None,
    task: Task,
    on_result: Callable[[Run | Skipped], None] | None = None,
) -> list[Run | Skipped]:
    """Fit the baseline and `models` (by default all models), in ascending order of estimated cost.

    Each parameter and grid axis of `request` applies to the models that have a parameter of that name.
    The ensemble comes last. Without `models` or a search, a slow model that is clearly behind is skipped.
    """
    if not request.validation.folds:
        raise InputError("Comparing needs cross-validation. Set at least 2 folds.", code="invalid_option")
    request = with_comparable_rows(request)
    specs = (
        [get_model(model) for model in dict.fromkeys([BASELINE_MODEL_ID, *models])]
        if models
        else [spec for spec in list_models() if _is_set_up(spec, request)]
    )
    candidates = [spec for spec in specs if spec.id != BASELINE_MODEL_ID] or specs
    for name in (*request.params, *((request.tuning and request.tuning.grid) or ())):
        if not any(spec.has_param(name) for spec in candidates):
            raise InputError(f"None of the models compared has a parameter '{name}'.", code="unknown_name")
    for name, value in request.params.items():
        _validate_shared_param(candidates, name, value)
    context = FitContext(dataset, replace(request, model=BASELINE_MODEL_ID, params={}))
    multiclass_specs = [spec for spec in specs if set(spec.tags.target_types) <= set(MULTICLASS_TYPES)]
    if models and multiclass_specs:
        # Naming such a model declares the target's type, also for the others.
        declaring_spec = min(multiclass_specs, key=lambda spec: len(spec.tags.target_types))
        declared = FitContext(dataset, replace(request, model=declaring_spec.id, params={}))
        request = replace(request, target_type=declared.request.target_type)
        context = FitContext(dataset, replace(request, model=BASELINE_MODEL_ID, params={}))
    summary, target_type = (
        context.data_summary,
        _resolve_target_type(context, request, specs if models else ()),
    )
    if target_type != context.target_type:
        request = replace(request, target_type=target_type)
    is_binary = target_type == "binary"
    specs = [spec for spec in specs if models or target_type in spec.tags.target_types]
    if not models and target_type == "continuous" and request.target_type != "count":
        request = _with_matching_family(request, context)
    requests = []
    for spec in specs:
        # The baseline derives its link from the GLM's family.
        family_model = "glm" if spec.id == BASELINE_MODEL_ID else spec.id
        family_request = with_count_family(replace(request, model=family_model), context.prepared_table)
        requests.append(_build_model_request(spec, family_request, is_binary))
    with connect_cluster(task):
        schedule = build_schedule(requests, summary, can_race=not (models or request.tuning))
        return _run_schedule(dataset, schedule, task, on_result or (lambda result: None))


def _run_schedule(
    dataset: Dataset, schedule: Sequence[ScheduledFit], task: Task, on_result: Callable[[Run | Skipped], None]
) -> list[Run | Skipped]:
    results: list[Run | Skipped] = []
    # The ensemble is fitted before the slow models, so that they race against it, but is reported last.
    deferred: list[Run | Skipped] = []
    completed_cost, total_cost = 0.0, sum(entry.cost for entry in schedule)
    for entry in schedule:
        subtask = task.create_subtask(completed_cost / total_cost, (completed_cost + entry.cost) / total_cost)
        runs = [result for result in (*results, *deferred) if isinstance(result, Run)]
        result = _fit_or_skip(dataset, entry, runs, subtask)
        completed_cost += entry.cost
        if get_model(entry.request.model).tags.is_blend:
            deferred.append(result)
        else:
            results.append(result)
            on_result(result)
    for result in deferred:
        on_result(result)
    return [*results, *deferred]


def _is_set_up(spec: ModelSpec, request: Request) -> bool:
    """Return whether `request` gives `spec` what it needs besides a target and predictors."""
    if spec.tags.has_random_effects:
        return bool(request.random_terms)
    if request.event:
        return "survival" in spec.tags.target_types
    return not spec.tags.requires_setup or (spec.tags.has_equation and EQUATION.name in request.params)


def _with_matching_family(request: Request, context: FitContext) -> Request:
    """Return `request` with the GLM family that matches its target, unless it already implies a scale."""
    explicit_names = {*request.params, *((request.tuning and request.tuning.grid) or ())}
    if explicit_names & {"family", "link"} or request.target_transform or request.offset:
        return request
    family = find_matching_family(context.observed[context.rows.train])
    return replace(request, params={**request.params, "family": family}) if family else request


def _resolve_target_type(
    baseline_context: FitContext, request: Request, named_specs: Sequence[ModelSpec]
) -> TargetType:
    """Return one target type for all the models, so that they share folds and a leaderboard."""
    column = baseline_context.prepared_table[request.target]
    if (
        column.is_coded
        or request.event
        or request.target_type != "auto"
        or request.metric not in (None, *METRICS_BY_TARGET_TYPE["continuous"])
    ):
        return baseline_context.target_type
    if not all("binary" in spec.tags.target_types for spec in named_specs):
        return "continuous"
    glm_request = _build_model_request(get_model("glm"), request, is_binary=False)
    return get_target_type(read_target(column, baseline_context.rows.train, glm_request)[1], request)


def _validate_shared_param(specs: Sequence[ModelSpec], name: str, value: object) -> None:
    *others, last = (spec for spec in specs if spec.has_param(name))
    for spec in others:
        with suppress(InputError):
            spec.complete_params({name: value})
            return
    last.complete_params({name: value})


def _build_baseline_params(request: Request, is_binary: bool) -> dict[str, str]:
    """Return the parameters under which the baseline has the GLM's positive class and link."""
    glm = get_model("glm")
    glm_params = glm.complete_params(_build_model_request(glm, request, is_binary).params)
    params = {"link": resolve_link(glm_params)} if request.offset else {}
    if glm_params["family"] == "binomial" and glm_params["positive_class"]:
        params["positive_class"] = glm_params["positive_class"]
    return params


def _build_model_request(spec: ModelSpec, request: Request, is_binary: bool) -> Request:
    params = {name: value for name, value in request.params.items() if spec.has_param(name)}
    if spec.id == BASELINE_MODEL_ID:
        params = _build_baseline_params(request, is_binary)
    tuning = request.tuning
    if tuning and tuning.grid:
        grid = {name: values for name, values in tuning.grid.items() if spec.has_param(name)}
        tuning = Tuning(grid, tuning.time_limit) if grid else None
    binary_params = spec.binary_params if is_binary else {}
    if request.terms and not spec.tags.is_additive:
        request = replace(request, terms=replace_smooth_terms(request.terms))
    request = replace(request, model=spec.id, params={**binary_params, **params}, tuning=tuning)
    with suppress(InputError):
        # Both policies give the same rows and scores. Invalid parameters are reported by the fit.
        if request.na_action == "multiple" and not spec.has_standard_errors(
            spec.complete_params(request.params)
        ):
            return replace(request, na_action="keep")
    return request


def _build_race(runs: Sequence[Run], task: Task) -> Race:
    leaderboard = build_leaderboards(runs, task)[0]
    return Race(leaderboard.best, leaderboard.recommended.spec.complexity)


def _fit_or_skip(dataset: Dataset, entry: ScheduledFit, runs: Sequence[Run], task: Task) -> Run | Skipped:
    request = entry.request
    race = _build_race(runs, task.without_progress()) if entry.is_raced and runs else None
    try:
        return fit(dataset, request, task, require_validation=True, other_runs=runs, race=race)
    except ClusterError:
        raise
    except InputError as error:
        return Skipped(request.model, str(error))
    except (ArithmeticError, MemoryError, ValueError) as error:
        _log.exception("%s failed", request.model)
        return Skipped(request.model, f"It failed on these data: {error or type(error).__name__}")
