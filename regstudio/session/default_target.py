"""Guesses the target of a table that was just opened."""

from regstudio.data.dataset import Column, Dataset
from regstudio.engine.default_predictors import get_default_predictors
from regstudio.engine.request import Request
from regstudio.engine.row_structure.names import classify_name, split_words

_MAX_DISCRETE_VALUES = 12
_GENERIC_NAMES = frozenset({"target", "y", "outcome", "response"})
# These match only a column with two values.
_BINARY_WORDS = frozenset(
    {"churn", "churned", "attrition", "exited", "default", "defaulted", "fraud", "survived", "converted"}
)
# In order of preference: where a table has both, the price explains the sales.
_AMOUNT_NAMES = ("sales", "unitssold", "demand", "price", "saleprice", "rent", "wage", "salary")


def guess_target(request: Request, dataset: Dataset) -> str:
    """Return the name of the likeliest target among the default predictors of `request`, or "".

    The order of preference is a conventional name, the last numeric column if it is continuous, the first
    continuous column, and then the last numeric column. Subject codes are a last resort.
    """
    columns = [dataset[name] for name in get_default_predictors(request, dataset)]
    numeric = [column for column in columns if column.kind == "numeric"]
    numeric = [column for column in numeric if classify_name(column.name) != "subject"] or numeric
    candidates = numeric[-1:] + numeric[:50]
    continuous = (column for column in candidates if _count_leading_values(column) > _MAX_DISCRETE_VALUES)
    target = _find_named_target(columns) or next(continuous, candidates[0] if candidates else None)
    return target.name if target else ""


def _find_named_target(columns: list[Column]) -> Column | None:
    columns_by_key = {"".join(filter(str.isalnum, column.name.casefold())): column for column in columns}
    if {"x", "y", "z"} <= columns_by_key.keys():
        # Here y is a coordinate.
        del columns_by_key["y"]
    matches = [
        *(
            column
            for key, column in reversed(columns_by_key.items())
            if key in _GENERIC_NAMES and (column.kind == "numeric" or len(column.levels) == 2)
        ),
        *(
            column
            for column in reversed(columns)
            if not _BINARY_WORDS.isdisjoint(split_words(column.name)) and _count_leading_values(column) <= 2
        ),
        *(
            column
            for key in _AMOUNT_NAMES
            if (column := columns_by_key.get(key)) and column.kind == "numeric"
        ),
    ]
    return next(iter(matches), None)


def _count_leading_values(column: Column) -> int:
    """Return the number of levels, or of distinct values in the first 200 rows."""
    if column.is_coded:
        return len(column.levels)
    head = column.take(slice(200))
    return len(set(head.values[~head.missing].tolist()))
