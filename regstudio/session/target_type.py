"""Keeps the draft's model and metric valid when its target or its target type changes."""

from dataclasses import replace
from typing import Literal

import numpy as np

from regstudio.data.dataset import Dataset
from regstudio.engine.preprocessing.counts import (
    COUNT_FAMILIES,
    has_only_counts,
    is_evident_count,
    with_count_family,
)
from regstudio.engine.preprocessing.target import (
    infer_request_target_type,
    infer_target_type,
    select_default_model,
)
from regstudio.engine.request import DEFAULT_THRESHOLD, Request, with_matching_model
from regstudio.engine.row_structure.sampling import SAMPLE_SIZE
from regstudio.engine.scorers import METRICS_BY_TARGET_TYPE
from regstudio.models.registry import DEFAULT_MODEL_BY_TARGET_TYPE, get_model
from regstudio.models.spec import POSITIVE_CLASS
from regstudio.models.tags import TargetType
from regstudio.session.draft import adapt_to_smooths, with_model
from regstudio.session.survival import with_survival_target, without_survival_target


def with_target_type(draft: Request, target_type: TargetType | Literal["count"], table: Dataset) -> Request:
    """Return `draft` with `target_type`, stored as "auto" if that resolves to the same type."""
    if target_type == "survival":
        return with_survival_target(draft, table)
    if draft.event or draft.target_type == "survival":
        return with_target_type(without_survival_target(draft), target_type, table)
    if target_type == "count":
        changed = _adapt_model(replace(draft, target_type="count", target_transform=None), draft, table)
        changed = replace(changed, model=select_default_model(changed, table), params={}, tuning=None)
        return with_count_family(changed, table)
    changed = replace(draft, target_type="auto")
    if target_type != "continuous":
        changed = replace(changed, target_transform=None)
    # An explicit "continuous" keeps the suggestion card from offering the count again.
    if infer_request_target_type(changed, table) != target_type or (draft.target_type, target_type) == (
        "count",
        "continuous",
    ):
        changed = replace(changed, target_type=target_type)
    return _adapt_model(changed, draft, table)


def with_target_transform(draft: Request, transform: str | None, table: Dataset) -> Request:
    return adapt_to_target(replace(draft, target_transform=transform), draft, table)


def adapt_to_target(draft: Request, previous: Request, table: Dataset) -> Request:
    """Return `draft` without the settings that are specific to the target of `previous`, if it differs.

    A new target that is evidently a count gets that type. A transformed count becomes an amount.
    """
    if draft.target_type == "count" and draft.target_transform and not previous.target_transform:
        draft = replace(draft, target_type="auto")
    if draft.target != previous.target:
        target = table.find_column(draft.target)
        can_be_time = (
            target is not None and target.kind == "numeric" and infer_target_type(target) == "continuous"
        )
        draft = draft if draft.event and can_be_time else without_survival_target(draft)
        params = {name: value for name, value in draft.params.items() if name != POSITIVE_CLASS.name}
        draft = replace(draft, params=params, target_type="auto", threshold=DEFAULT_THRESHOLD)
    if draft.random_terms != previous.random_terms:
        draft = with_matching_model(draft)
    draft = _adapt_model(adapt_to_smooths(draft), previous, table)
    is_count = draft.target != previous.target and _can_guess_count(draft, table)
    return with_target_type(draft, "count", table) if is_count else draft


def _can_guess_count(draft: Request, table: Dataset) -> bool:
    """Return whether the target is evidently a count, and that type discards no choice in `draft`."""
    has_choices = (
        draft.params or draft.tuning or draft.target_transform or draft.endogenous or draft.instruments
    )
    if has_choices or draft.model != select_default_model(draft, table):
        return False
    column = table.find_column(draft.target)
    if not column or column.kind != "numeric" or infer_request_target_type(draft, table) != "continuous":
        return False
    sample = column.values[:: 1 + column.row_count // SAMPLE_SIZE]
    sample = sample[~np.isnan(sample)]
    return bool(sample.size) and is_evident_count(sample) and has_only_counts(column.values)


def _adapt_model(draft: Request, previous: Request, table: Dataset) -> Request:
    """If the target type changed, keep a model that supports both types, and else select the default."""
    target_type, spec = infer_request_target_type(draft, table), get_model(draft.model)
    if target_type == infer_request_target_type(previous, table):
        was_count = previous.target_type == "count" and draft.target_type != "count"
        if was_count and draft.params.get("family") in COUNT_FAMILIES:
            return with_model(draft, select_default_model(draft, table), has_classes=False)
        return draft
    if draft.metric not in METRICS_BY_TARGET_TYPE[target_type]:
        draft = replace(draft, metric=None)
    # A model with `binary_params` has a different meaning for each type.
    is_default_model = draft.model == DEFAULT_MODEL_BY_TARGET_TYPE["category"]
    if target_type in spec.tags.target_types and not spec.binary_params and not is_default_model:
        params = {name: value for name, value in draft.params.items() if name != POSITIVE_CLASS.name}
        return replace(draft, params=params)
    return with_model(draft, select_default_model(draft, table), target_type == "binary")
