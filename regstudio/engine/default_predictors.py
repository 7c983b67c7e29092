"""The predictors of a request that names none, and the reason that each other column is excluded."""

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Mask
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.random_terms import get_subject_names
from regstudio.data.formula.syntax import quote_name
from regstudio.data.steps import map_derived_sources
from regstudio.engine.request import Request, get_role_columns, map_column_roles, resolve_na_action
from regstudio.engine.roles import ROLES

# Under `na_action="drop"`, the default predictors are complete in at least this fraction of the usable rows.
MIN_COMPLETE_FRACTION = 0.8
SPARSE_REASON = "too sparse"


def get_exclusion_reason(column: Column) -> str | None:
    """Return the reason that `column` is excluded from the default predictors, or None."""
    if column.exclusion_reason or column.kind == "text":
        return column.exclusion_reason or "free text"
    return "too many levels" if len(column.levels) > limits.MAX_ENCODED_LEVELS else None


def find_excluded_columns(request: Request, table: Dataset) -> dict[str, str]:
    """Map each column of the prepared `table` that is excluded from the default predictors to the reason.

    The target is not listed. The time column stays a predictor, to carry a trend.
    """
    roles = map_column_roles(request, (role for role in ROLES if not role.is_default_predictor))
    roles |= dict.fromkeys(get_subject_names(request.random_terms), "subject")
    reasons = dict.fromkeys(find_target_equivalents(request, table), "gives the target away")
    reasons |= {column.name: role for name, role in roles.items() if (column := table.find_column(name))}
    target = table.find_column(request.target)
    candidates = [column for column in table.columns if column is not target]
    excluded = {
        column.name: reason
        for column in candidates
        if (reason := reasons.get(column.name) or get_exclusion_reason(column))
    }
    predictors = [column for column in candidates if column.name not in excluded]
    return excluded | dict.fromkeys(_find_sparse_columns(request, table, predictors), SPARSE_REASON)


def _find_sparse_columns(request: Request, table: Dataset, predictors: list[Column]) -> list[str]:
    """Return the sparsest `predictors`, without which `MIN_COMPLETE_FRACTION` of the rows are complete.

    Only rows that would otherwise be fitted count, and at least one predictor remains.
    """
    incomplete = [column for column in predictors if column.missing_count]
    if not incomplete or resolve_na_action(request) != "drop":
        return []
    is_complete = np.ones(table.row_count, bool) if table.kept_mask is None else table.kept_mask.copy()
    for name in (request.target, *get_role_columns(request)):
        if column := table.find_column(name):
            is_complete &= ~column.missing
    frequency_column = table.find_column(request.frequency) if request.frequency else None

    def count_cases(mask: Mask) -> float:
        return float(frequency_column.values[mask].sum() if frequency_column else np.count_nonzero(mask))

    min_row_count = MIN_COMPLETE_FRACTION * count_cases(is_complete)
    incomplete.sort(key=lambda column: count_cases(column.missing & is_complete))
    for index, column in enumerate(incomplete):
        is_complete &= ~column.missing
        if count_cases(is_complete) < min_row_count and (index or len(incomplete) < len(predictors)):
            return [sparse_column.name for sparse_column in reversed(incomplete[index:])]
    return []


def get_default_predictors(request: Request, table: Dataset) -> list[str]:
    """Return the names of the default predictors in the prepared `table`."""
    excluded, target = find_excluded_columns(request, table), table.find_column(request.target)
    return [column.name for column in table.columns if column is not target and column.name not in excluded]


def find_target_equivalents(request: Request, table: Dataset) -> list[str]:
    """Return the other columns that derive from all the target's source columns and so would leak it."""
    has_computed_columns = any(step.operation.computes_column for step in request.steps)
    if not has_computed_columns or not (target := table.find_column(request.target)):
        return []
    derived_sources = map_derived_sources(request.steps)
    sources = derived_sources.get(target.name, {target.name})
    others = (name for name in table.names if name != target.name)
    return [name for name in others if sources and sources <= derived_sources.get(name, {name})]


def get_terms(request: Request, table: Dataset) -> tuple[str, ...]:
    return (
        tuple(map(quote_name, get_default_predictors(request, table)))
        if request.terms is None
        else request.terms
    )
