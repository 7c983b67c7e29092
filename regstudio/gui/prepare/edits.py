"""Pure functions that edit a request's column roles, terms and steps."""

from collections.abc import Iterable
from dataclasses import replace

from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.random_terms import without_slopes
from regstudio.data.formula.syntax import quote_name
from regstudio.data.formula.terms import get_term_columns, parse_formula
from regstudio.data.steps import Step, map_derived_sources
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.request import Request, get_role_values, with_file_roles, with_role_values
from regstudio.engine.request_edits import with_step, without_column
from regstudio.engine.roles import ROLES, ROLES_BY_FIELD, Role
from regstudio.engine.row_structure.series_terms import bind_series_step, with_series_role
from regstudio.session.default_target import guess_target
from regstudio.session.survival import adapt_to_event
from regstudio.session.target_type import adapt_to_target


def make_initial_request(dataset: Dataset) -> Request:
    request = with_file_roles(Request(), dataset)
    return adapt_to_target(replace(request, target=guess_target(request, dataset)), request, dataset)


def with_target(request: Request, name: str) -> Request:
    if name == request.target:
        return request
    return replace(without_role(request, name), target=name, target_transform=None)


def can_take_role(column: Column, role: Role) -> bool:
    return role.kinds is None or column.kind in role.kinds


def format_role_value(role: Role, name: str, use_log: bool = False) -> str:
    """Return the value that `role` holds for the column `name`, or for its logarithm if `use_log`."""
    if not role.is_expression:
        return name
    return f"log({quote_name(name)})" if use_log else quote_name(name)


def with_role(request: Request, role: Role, name: str, use_log: bool = False) -> Request:
    if role.is_exclusive or name == request.target:
        # Errors are commonly clustered by a column that has another role.
        request = without_role(request, name, (other for other in ROLES if other.field != "cluster"))
    elif role.is_random:
        request = without_column(request, name)
    if role.field == "endogenous":
        request = without_role_value(request, ROLES_BY_FIELD["instruments"], name)
        if request.terms is not None and name not in get_term_columns(request.terms):
            request = replace(request, terms=(*request.terms, quote_name(name)))
    values = (*get_role_values(request, role), format_role_value(role, name, use_log))
    updated = with_role_values(request, role, values if role.is_multiple else values[-1:])
    return adapt_to_event(with_series_role(updated, role.field, name), request)


def without_role_value(request: Request, role: Role, value: str) -> Request:
    values = get_role_values(request, role)
    if value not in values:
        return request
    return adapt_to_event(
        with_role_values(request, role, (other for other in values if other != value)), request
    )


def without_role(request: Request, name: str, roles: Iterable[Role] = ROLES) -> Request:
    """Return `request` with column `name` removed from the terms, the target and `roles`."""
    for role in roles:
        for use_log in (False, True):
            request = without_role_value(request, role, format_role_value(role, name, use_log))
    return replace(without_column(request, name), target="" if request.target == name else request.target)


def with_terms(
    request: Request, table: Dataset, add: Iterable[str] = (), drop: Iterable[str] = ()
) -> Request:
    dropped = set(drop)
    terms = dict.fromkeys([*(term for term in get_terms(request, table) if term not in dropped), *add])
    column_indices = {quote_name(name): index for index, name in enumerate(table.names)}
    ordered = tuple(sorted(terms, key=lambda term: column_indices.get(term, len(column_indices))))
    is_default = ordered == get_terms(replace(request, terms=None), table)
    random_terms = without_slopes(request.random_terms, dropped - terms.keys())
    return replace(request, terms=None if is_default else ordered, random_terms=random_terms)


def expand_terms(text: str, table: Dataset) -> tuple[str, ...]:
    """Return the terms that `text`, the right-hand side of a formula, expands to."""
    return parse_formula(f"{quote_name(table.names[0])} ~ {text}", table, ()).terms


def with_computed(request: Request, table: Dataset, name: str, expression: str) -> Request:
    """Add a computed column. A new one becomes a predictor unless it would leak the target."""
    updated = with_step(*bind_series_step(request, Step("compute", name, expression), table))
    if name in table.names:
        return updated
    terms = get_terms(request, table)
    sources = map_derived_sources(updated.steps)
    if sources.get(name, set()) & sources.get(request.target, {request.target}):
        return replace(updated, terms=terms)
    return updated if request.terms is None else replace(updated, terms=(*terms, quote_name(name)))


def with_cell_edit(request: Request, name: str, row: int, text: str) -> Request:
    """Insert a cell edit before the steps that read column `name`, so that they use the new value."""
    insert_index, source_name = len(request.steps), name
    for step_index, step in reversed(list(enumerate(request.steps))):
        if step.column == name and step.operation.blocks_edit_reordering:
            break
        if step.operation.renames_column and step.output_column == name:
            name = step.column
        elif name in step.input_columns:
            insert_index, source_name = step_index, name
    edit = Step("edit", source_name, text, (row,))
    return replace(request, steps=(*request.steps[:insert_index], edit, *request.steps[insert_index:]))


def with_imputation(request: Request, name: str, method: str | None = None) -> Request:
    """Replace the imputation step of column `name`. If `method` is None, remove the step."""
    other_steps = tuple(step for step in request.steps if (step.kind, step.column) != ("impute", name))
    return replace(request, steps=(*other_steps, Step("impute", name, method)) if method else other_steps)
