"""Switches the draft to and from a survival target."""

from contextlib import suppress
from dataclasses import dataclass, replace

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.formula.terms import replace_smooth_terms
from regstudio.engine.preprocessing.survival import (
    SurvivalColumns,
    list_event_levels,
    resolve_event_levels,
    suggest_event_column,
    suggest_survival_columns,
)
from regstudio.engine.request import Request
from regstudio.engine.request_edits import without_column
from regstudio.models.registry import DEFAULT_MODEL_BY_TARGET_TYPE, DEFAULT_MODEL_ID, get_model


@dataclass(frozen=True)
class SurvivalOptions:
    """What the window offers for a survival target. It reads whole columns, so a worker computes it."""

    # For a draft without a survival target.
    suggestion: SurvivalColumns | None = None
    # For a draft with one: the columns that could mark the event, and the chosen column's values.
    event_columns: tuple[str, ...] = ()
    event_levels: tuple[str, ...] = ()
    event_value: str | None = None


def find_survival_options(draft: Request, table: Dataset) -> SurvivalOptions:
    if not draft.event and draft.target_type != "survival":
        return SurvivalOptions(suggest_survival_columns(table, draft))
    levels = {
        column.name: list_event_levels(column) for column in table.columns if column.name != draft.target
    }
    names = tuple(name for name in levels if levels[name] or name == draft.event)
    event_value = None
    with suppress(InputError):
        if draft.event:
            event_value = next(iter(resolve_event_levels(table[draft.event], draft.event_value)), None)
    return SurvivalOptions(None, names, levels.get(draft.event or "", ()), event_value)


def with_survival_columns(draft: Request, columns: SurvivalColumns) -> Request:
    """Return `draft` with `columns` as its target and event column, and with the survival model."""
    changed = without_column(without_column(draft, columns.time), columns.event)
    return adapt_to_event(replace(changed, target=columns.time, event=columns.event), draft)


def with_survival_target(draft: Request, table: Dataset) -> Request:
    """Return `draft` with a survival target. If no column's name suggests the event, the user must choose."""
    if event := draft.event or suggest_event_column(table, draft):
        return with_survival_columns(draft, SurvivalColumns(draft.target, event))
    return replace(_with_survival_model(draft), target_type="survival")


def without_survival_target(draft: Request) -> Request:
    """Return `draft` without the roles, the target type and the model that only a survival target has."""
    target_type = "auto" if draft.target_type == "survival" else draft.target_type
    metric = None if draft.metric == "concordance" else draft.metric
    draft = replace(draft, event=None, event_value=None, strata=(), target_type=target_type, metric=metric)
    is_survival_model = get_model(draft.model).tags.target_types == ("survival",)
    return replace(draft, model=DEFAULT_MODEL_ID, params={}) if is_survival_model else draft


def adapt_to_event(draft: Request, previous: Request) -> Request:
    """Return `draft` with the model and options that suit its event column, if `previous` had another."""
    if draft.event == previous.event:
        return draft
    if draft.event is None:
        return without_survival_target(draft)
    return replace(_with_survival_model(draft), target_type="auto", event_value=None)


def _with_survival_model(draft: Request) -> Request:
    model = DEFAULT_MODEL_BY_TARGET_TYPE["survival"]
    return replace(
        draft,
        model=model,
        params=draft.params if draft.model == model else {},
        terms=draft.terms and replace_smooth_terms(draft.terms),
        tuning=None,
        metric=None,
        target_transform=None,
        selection="none",
        na_action="keep" if draft.na_action == "multiple" else draft.na_action,
    )
