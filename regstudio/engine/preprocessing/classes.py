"""The classes of a target with more than two: which occur, in what order, and each row's index among them."""

from collections.abc import Sequence

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.errors import InputError
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column
from regstudio.data.level_order import find_level_order, sort_numbered_levels
from regstudio.engine.request import Request
from regstudio.models.registry import get_model
from regstudio.models.tags import MULTICLASS_TYPES, TargetType

MAX_CLASSES = 50
_PROBE_ROW_COUNT = 1_000


def list_present_levels(column: Column, rows: Ints | Mask | slice | None = None) -> list[str]:
    """Return the levels of the coded `column` that occur in `rows`, by default in any row."""
    values = column.values if rows is None else column.values[rows]
    return [column.levels[code] for code in np.flatnonzero(np.bincount(values + 1)[1:])]


def infer_multiclass_type(column: Column, kept_mask: Mask | None) -> TargetType | None:
    """Return "ordered" or "category" for a categorical column with 3 to `MAX_CLASSES` levels, else None."""
    if column.kind != "categorical" or len(column.levels) < 3:
        return None
    # The first rows usually hold every level, which spares the window a pass over the column.
    levels = list_present_levels(column, slice(_PROBE_ROW_COUNT)) if kept_mask is None else []
    if len(levels) < len(column.levels):
        levels = list_present_levels(column, kept_mask)
    if not 3 <= len(levels) <= MAX_CLASSES:
        return None
    return "ordered" if find_level_order(column, levels) else "category"


def resolve_multiclass_type(request: Request, column: Column, kept_mask: Mask | None) -> TargetType | None:
    """Return the multiclass type under which the request's model fits `column`, or None if it has none."""
    if request.target_type in MULTICLASS_TYPES:
        return request.target_type
    spec = get_model(request.model)
    supported_types = spec.tags.target_types
    is_multiclass_only = set(supported_types) <= set(MULTICLASS_TYPES)
    if request.target_type != "auto":
        if is_multiclass_only:
            raise InputError(
                f"{spec.name} needs three or more classes, but the target's type is {request.target_type}.",
                code="incompatible_model",
            )
        return None
    inferred_type = infer_multiclass_type(column, kept_mask)
    if inferred_type in supported_types:
        return inferred_type
    # Choosing a model that fits nothing else declares the target's type.
    return supported_types[-1] if is_multiclass_only else None


def order_classes(column: Column, levels: list[str]) -> tuple[str, ...] | None:
    """Return the `levels` of an ordered target in ascending order, or None if that is unknown."""
    return find_level_order(column, levels) or sort_numbered_levels(levels)


def read_classes(column: Column, rows: Ints, request: Request) -> tuple[Floats, tuple[str, ...]]:
    """Return each row's class index, and the classes that occur in `rows`."""
    spec, name = get_model(request.model), column.name
    if request.target_type not in spec.tags.target_types:
        needs_order = "ordered" in spec.tags.target_types
        hint = "Make its type ordered, or use multinomial" if needs_order else "Use ordinal or multinomial"
        raise InputError(
            f"{spec.name} cannot fit the classes of '{name}'. {hint}.", code="incompatible_model"
        )
    column = to_categorical(column)
    levels = list_present_levels(column, rows)
    if len(levels) > MAX_CLASSES:
        raise InputError(
            f"The target '{name}' has {len(levels):,} different values, and the limit is {MAX_CLASSES} "
            "classes. Treat it as an amount, or merge its values.",
            code="limit_exceeded",
        )
    if len(levels) < 3:
        empty_levels = [level for level in column.levels if level not in levels]
        cause = f" {describe_empty_classes(empty_levels)}" if empty_levels else ""
        raise InputError(
            f"The target '{name}' has only two classes in the rows used.{cause} "
            "Treat it as yes/no, with logistic regression (glm).",
            code="wrong_column_type",
        )
    classes = order_classes(column, levels) if request.target_type == "ordered" else tuple(levels)
    if classes is None:
        level_list = formatting.format_list((f"'{level}'" for level in levels), max_items=5)
        raise InputError(
            f"The order of the classes of '{name}' is unknown ({level_list}). "
            "Give the order of its levels, lowest first, or treat it as a category.",
            code="missing_selection",
        )
    codes = column.get_codes_in(classes)
    return np.where(codes < 0, np.nan, codes), classes


def describe_empty_classes(classes: list[str]) -> str:
    names = formatting.format_list((f"'{name}'" for name in classes), max_items=5)
    if len(classes) == 1:
        return f"The class {names} is empty: none of the rows used has it."
    return f"The classes {names} are empty: none of the rows used has them."


def find_reference_class(column: Column, classes: tuple[str, ...]) -> int:
    """Return the index of the class that comes first among the column's own levels."""
    return next((classes.index(level) for level in column.levels if level in classes), 0)


def validate_training_classes(codes: Floats, classes: tuple[str, ...], target: str) -> None:
    counts = np.bincount(codes.astype(int), minlength=len(classes))
    if not counts.all():
        raise InputError(
            f"The class '{classes[int(counts.argmin())]}' of '{target}' is empty in the training rows: all "
            "its rows are in the test set. Make the test set smaller, or merge the class with another.",
            code="too_few_rows",
        )


def match_levels(levels: Sequence[str], name: str) -> list[str]:
    """Return the `levels` equal to `name`, or else those equal regardless of case and a trailing ".0"."""
    folded_name = name.casefold().removesuffix(".0")
    return [name] if name in levels else [level for level in levels if level.casefold() == folded_name]
