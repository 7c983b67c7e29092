"""Converts the target column to numbers and detects binary targets."""

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError, suggest_name
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.terms import has_smooth_terms
from regstudio.engine.preprocessing.classes import infer_multiclass_type, match_levels, read_classes
from regstudio.engine.preprocessing.counts import has_only_counts
from regstudio.engine.request import Request
from regstudio.models.registry import (
    ADDITIVE_MODEL_ID,
    COUNT_MODEL_ID,
    DEFAULT_MODEL_BY_TARGET_TYPE,
    MIXED_MODEL_ID,
    get_model,
)
from regstudio.models.tags import MULTICLASS_TYPES, TargetType

_PROBABILITY_LINKS = ("logit", "probit", "cloglog")


def get_target_type(classes: tuple[str, ...], request: Request) -> TargetType:
    """Return the type of a target for which `read_target` returned `classes` under the resolved `request`."""
    if request.event:
        return "survival"
    if len(classes) > 2:
        return "ordered" if request.target_type == "ordered" else "category"
    return "binary" if classes else "continuous"


def infer_target_type(column: Column) -> TargetType:
    """Return the type that `column` suggests before a model is chosen: binary if categorical or 0/1."""
    if column.kind != "numeric":
        return "binary" if column.is_coded else "continuous"
    # The first 1,000 rows rule out nearly every continuous column.
    parts = (column.values[:1000], column.values)
    is_binary = all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in parts)
    return "binary" if is_binary else "continuous"


def infer_request_target_type(request: Request, table: Dataset) -> TargetType:
    """Return the target type of `request` on the prepared `table`, regardless of its model."""
    if request.event or request.target_type == "survival":
        return "survival"
    if request.target_type == "count":
        return "continuous"
    if request.target_type in ("continuous", "binary", "ordered", "category"):
        return request.target_type
    column = table.find_column(request.target)
    if column is None or (request.target_transform and not column.is_coded):
        return "continuous"
    return infer_multiclass_type(column, table.kept_mask) or infer_target_type(column)


def select_default_model(request: Request, table: Dataset) -> str:
    if request.event:
        return DEFAULT_MODEL_BY_TARGET_TYPE["survival"]
    if request.random_terms:
        return MIXED_MODEL_ID
    if has_smooth_terms(request.terms):
        return ADDITIVE_MODEL_ID
    if request.target_type == "count":
        return COUNT_MODEL_ID
    return DEFAULT_MODEL_BY_TARGET_TYPE[infer_request_target_type(request, table)]


def find_binary_classes(column: Column, rows: Ints) -> tuple[str, ...]:
    """Return the sorted labels of `column` on `rows` if there are exactly two, else an empty tuple."""
    values = column.values[rows]
    extreme_indices = [int(values.argmin()), int(values.argmax())]
    if extreme_indices[0] == extreme_indices[1] or not np.isin(values, values[extreme_indices]).all():
        return ()
    pair = to_categorical(column.take(rows[extreme_indices]))
    return tuple(pair.levels[code] for code in pair.values)


def _resolve_classes(column: Column, rows: Ints, request: Request) -> tuple[str, ...]:
    """Return the two classes in sorted order, or () if `request` treats the target as continuous."""
    spec = get_model(request.model)
    params = {
        name: value for name, value in spec.complete_params(request.params).items() if name in request.params
    }
    accepts_binary = spec.accepts_binary_target(params)
    if column.is_coded or request.target_type == "binary":
        classes = find_binary_classes(column, rows)
        if classes and accepts_binary and request.target_type != "continuous":
            return classes
        raise _build_target_type_error(column, request, classes)
    if not accepts_binary or request.target_type == "continuous":
        return ()
    # These parameters also make a numeric target with two other values, such as 1 and 2, binary.
    has_binary_params = (
        params.keys() & spec.binary_params.keys()
        or params.get("positive_class")
        or params.get("link") in _PROBABILITY_LINKS
    )
    is_zero_one = not request.target_transform and infer_target_type(column) == "binary"
    return find_binary_classes(column, rows) if has_binary_params or is_zero_one else ()


def _build_target_type_error(column: Column, request: Request, classes: tuple[str, ...]) -> InputError:
    model_hint = "For two values, use a probability model, such as logistic regression."
    if column.is_coded:
        level_list = formatting.format_list((f"'{level}'" for level in column.levels), max_items=3)
        is_model_cause = classes and request.target_type != "continuous"
        hint = model_hint if is_model_cause else "Choose a numeric column, or change its type."
        if not classes and infer_multiclass_type(column, None):
            hint = f"For classes, use ordinal or multinomial. {hint}"
        return InputError(
            f"The target '{column.name}' holds text ({level_list}), not numbers. {hint}",
            code="wrong_column_type",
        )
    if classes:
        return InputError(
            f"{get_model(request.model).name} cannot fit the binary target '{column.name}'. {model_hint}",
            code="incompatible_model",
        )
    return InputError(
        f"The target '{column.name}' has more than two values, so its type cannot be binary.",
        code="wrong_column_type",
    )


def read_target(column: Column, rows: Ints, request: Request) -> tuple[Floats, tuple[str, ...]]:
    """Return the target for every row and, if it has classes, those that 0, 1, ... encode."""
    values = column.values[rows]
    if values.min() == values.max():
        raise InputError(
            f"The target '{column.name}' is constant: it has the same value in every row used.",
            code="constant_column",
        )
    if request.event:
        return column.values, ()
    if request.target_type == "count":
        if column.kind != "numeric" or not has_only_counts(values):
            raise InputError(
                f"The target '{column.name}' cannot be a count, because its values are not all integers of "
                "at least 0. Change its type.",
                code="wrong_column_type",
            )
        return column.values, ()
    if request.target_type in MULTICLASS_TYPES:
        return read_classes(column, rows, request)
    if not (classes := _resolve_classes(column, rows, request)):
        return column.values, ()
    positive = get_model(request.model).complete_params(request.params)["positive_class"] or classes[1]
    matching = match_levels(classes, positive)
    if len(matching) != 1:
        raise InputError(
            f"The target '{column.name}' has no class '{positive}'. {suggest_name(positive, classes)}",
            code="unknown_name",
        )
    positive_value = values.max() if matching[0] == classes[1] else values.min()
    ordered = classes if matching[0] == classes[1] else classes[::-1]
    return np.where(column.missing, np.nan, column.values == positive_value), ordered
