"""Validates a request, and the data values that it reads, before fitting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Mask
from regstudio.core.errors import InputError, suggest_name
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import evaluate_expression
from regstudio.data.formula.random_terms import get_slope_terms, get_subject_names
from regstudio.data.formula.syntax import Call, Name, collect_names, parse_expression
from regstudio.data.formula.terms import TARGET_TRANSFORMS, get_term_columns
from regstudio.data.steps import PreparedTable, find_upstream_steps, list_lagged_columns, map_derived_sources
from regstudio.data.steps.column_operations import OrderLevels
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.preprocessing.classes import (
    describe_empty_classes,
    list_present_levels,
    resolve_multiclass_type,
)
from regstudio.engine.preprocessing.factors import evaluate_factors
from regstudio.engine.preprocessing.panel_roles import validate_panel_roles
from regstudio.engine.preprocessing.survival import validate_survival_request
from regstudio.engine.request import (
    Metric,
    NaAction,
    Request,
    Retransform,
    Selection,
    TargetTypeOption,
    get_role_columns,
)
from regstudio.engine.request_edits import map_columns
from regstudio.models.registry import get_model
from regstudio.models.spec import Scale

# Sums of squares risk overflow or underflow for magnitudes beyond 10 ** ±_MAX_EXPONENT.
_MAX_EXPONENT = 120


def resolve_request(request: Request, prepared: PreparedTable) -> Request:
    """Validate `request`, and return it with explicit terms and exact column names."""
    table = prepared.table
    _validate_choices(request)
    request = map_columns(replace(request, steps=prepared.steps), table.resolve_name)
    validate_survival_request(request, get_model(request.model), table)
    if multiclass_type := resolve_multiclass_type(request, table[request.target], table.kept_mask):
        request = replace(request, target_type=multiclass_type)
    terms = tuple(dict.fromkeys(get_terms(request, table)))
    if select_terms := get_model(request.model).select_terms:
        terms = select_terms(request.params, request.target, terms, request.terms is None, table)
    predictors = get_term_columns(terms)
    spec = get_model(request.model)
    if not (
        predictors or (request.random_terms and (spec.tags.has_random_effects or spec.family == "Baseline"))
    ):
        raise InputError(
            f"There is no predictor: choose at least one column to explain '{request.target}' with.",
            code="missing_selection",
        )
    offset_names = collect_names(parse_expression(request.offset)) if request.offset else []
    predictors += get_term_columns(get_slope_terms(request.random_terms))
    subjects = get_subject_names(request.random_terms)
    for role, names in (("a predictor", predictors), ("the offset", offset_names), ("a subject", subjects)):
        if request.target in names:
            raise InputError(
                f"'{request.target}' is the target, so it cannot be {role} as well.",
                code="target_as_predictor",
            )
    _validate_series_terms(request, [*predictors, *offset_names])
    for name in (request.target, *predictors, *get_role_columns(request)):
        if ambiguity := table[name].ambiguity:
            raise InputError(ambiguity, code="ambiguous_data")
    for step in find_upstream_steps(request.steps, [request.target]):
        if step.operation.requires_fit:
            raise InputError(
                f'The step "{step}" changes the target, which would flatter the scores. Remove it.',
                code="invalid_step",
            )
    request = replace(request, terms=terms)
    validate_panel_roles(request)
    return request


def _validate_series_terms(request: Request, names: Sequence[str]) -> None:
    """Raise InputError if a column in `names` mixes earlier periods with the target's current value."""
    if not (lagged_names := list_lagged_columns(request.steps, names)):
        return
    sources = map_derived_sources(request.steps)
    target_sources = sources.get(request.target, {request.target})
    for name in lagged_names:
        if target_sources and target_sources <= sources.get(name, set()):
            raise InputError(
                f"'{name}' contains the current value of the target '{request.target}', so it cannot be a "
                f"predictor. Use its value of the period before: lag({name}, 1).",
                code="target_as_predictor",
            )


def _validate_choices(request: Request) -> None:
    if not request.target:
        raise InputError("Choose a target: the column to explain or predict.", code="missing_selection")
    choices = (
        ("scale", request.scale, get_args(Scale)),
        ("selection", request.selection, get_args(Selection)),
        ("retransform option", request.retransform, get_args(Retransform)),
        ("na_action", request.na_action, get_args(NaAction)),
        ("target type", request.target_type, get_args(TargetTypeOption)),
        ("metric", request.metric or "rmse", get_args(Metric)),
        ("target transform", request.target_transform or "log", TARGET_TRANSFORMS),
    )
    for option, value, allowed in choices:
        if value not in allowed:
            raise InputError(
                f"The {option} must be one of {', '.join(allowed)}, not '{value}'.", code="invalid_option"
            )
    validate_threshold(request.threshold)
    if not 0 < request.level < 1:
        raise InputError(
            f"The level must be between 0 and 1, such as 0.95, not {request.level}.", code="invalid_option"
        )


def validate_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise InputError(
            f"threshold must be a probability from 0 to 1, such as 0.5, not {threshold}.",
            code="invalid_option",
        )


def validate_values(request: Request, table: Dataset, used: Mask) -> None:
    """Validate the target, offset, weights and reference levels on the `used` rows."""
    invalid_notes = []
    if request.target_transform and not table[request.target].is_coded:
        invalid_notes += evaluate_factors(
            {"": Call(request.target_transform, (Name(request.target),))}, table
        )[1]
    if request.offset:
        invalid_notes += evaluate_expression(parse_expression(request.offset), table)[1]
    for note in invalid_notes:
        note.raise_if_used(used)
    if request.weights and len(negative := np.flatnonzero(used & (table[request.weights].values < 0))):
        raise InputError(
            f"The weights in '{request.weights}' must not be negative, as in row {negative[0] + 1}.",
            code="invalid_value",
        )
    _validate_references(request, table, used)
    _validate_level_orders(request, table, used)


def _validate_level_orders(request: Request, table: Dataset, used: Mask) -> None:
    orders = {step.column: step.operation for step in request.steps if step.operation.reorders_levels}
    for name, order in orders.items():
        if (
            not isinstance(order, OrderLevels)
            or not (column := table.find_column(name))
            or not column.is_coded
        ):
            continue
        if column.name not in (request.target, *get_term_columns(request.terms or ())):
            continue
        present = list_present_levels(column, used)
        # Later steps can add levels to a predictor, such as the one for pooled levels.
        is_final = not any(step.column == name and step.operation.requires_fit for step in request.steps)
        if is_final and (unlisted := [f"'{level}'" for level in present if level not in order.levels]):
            raise InputError(
                f"The order of '{name}' leaves out {formatting.format_list(unlisted, 5)}. "
                "List every level, spelled as in the data.",
                code="invalid_step",
            )
        if column.name == request.target and (
            empty := [level for level in order.levels if level not in present]
        ):
            raise InputError(
                f"{describe_empty_classes(empty)} Take it out of the order of '{name}'.", code="invalid_step"
            )


def _validate_references(request: Request, table: Dataset, used: Mask) -> None:
    references = {
        step.column: str(step.value) for step in request.steps if step.operation.sets_reference_level
    }
    for name in get_term_columns(request.terms or ()) if references else ():
        if name in references and (column := table[name]).is_coded:
            present = list_present_levels(column, used)
            if references[name] not in present:
                hint = suggest_name(references[name], present)
                raise InputError(
                    f"'{name}' has no level '{references[name]}' to be the reference. {hint}",
                    code="unknown_name",
                )


def validate_magnitudes(columns: Floats, names: Sequence[str]) -> None:
    squares = np.einsum("ij,ij->j", columns, columns) / len(columns)
    bound = 100.0**_MAX_EXPONENT
    for index in np.flatnonzero(~((squares > 1 / bound) & (squares < bound))).tolist():
        # NaN is a missing value, for a model that accepts it.
        values = columns[~np.isnan(columns[:, index]), index]
        with np.errstate(over="ignore"):
            if not len(values) or 1 / bound < values @ values / len(values) < bound:
                continue
        if largest := float(np.abs(values).max()):
            raise InputError(
                f"The values of '{names[index]}' are too {'small' if largest < 1 else 'large'} to compute "
                f"with: they reach {formatting.format_number(largest, 2)}. Correct them, or use other units.",
                code="invalid_value",
            )
