"""Edits of a request's formula, steps and column names. Each returns a new request."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.formula.random_terms import get_slope_terms, without_slopes
from regstudio.data.formula.syntax import collect_names, format_expression, map_names, parse_expression
from regstudio.data.formula.terms import (
    Formula,
    get_term_columns,
    map_term_names,
    parse_factors,
    parse_formula,
)
from regstudio.data.steps import Step
from regstudio.engine.default_predictors import get_default_predictors, get_terms
from regstudio.engine.request import (
    Request,
    get_role_columns,
    get_role_values,
    has_intercept,
    with_role_values,
)
from regstudio.engine.roles import ROLES
from regstudio.models.curves.curve import rename_equation_column
from regstudio.models.registry import get_model


def build_formula(request: Request, table: Dataset) -> Formula:
    terms = get_terms(request, table)
    return Formula(
        request.target,
        request.target_transform,
        terms,
        has_intercept(request),
        request.offset,
        request.random_terms,
    )


def with_formula(request: Request, text: str, table: Dataset) -> Request:
    """Return `request` with the target, terms, offset and intercept of the formula `text`.

    `table` is the prepared table.
    """
    roles = parse_formula(text, table, ())
    roles_only = replace(
        request, target=roles.target, offset=roles.offset or request.offset, random_terms=roles.random_terms
    )
    formula = parse_formula(text, table, get_default_predictors(roles_only, table))
    params = {name: value for name, value in request.params.items() if name != "fit_intercept"}
    if not formula.intercept:
        if not (spec := get_model(request.model)).has_optional_intercept:
            raise InputError(
                f"{spec.name} cannot leave out the intercept. Take '- 1' out of the formula.",
                code="incompatible_model",
            )
        params["fit_intercept"] = False
    return replace(
        request,
        target=formula.target,
        target_transform=formula.target_transform,
        terms=formula.terms,
        offset=formula.offset,
        random_terms=formula.random_terms,
        params=params,
    )


def with_step(request: Request, step: Step) -> Request:
    updated = replace(request, steps=(*request.steps, step))
    return (
        _rename_request_column(updated, step.column, step.output_column)
        if step.operation.renames_column
        else updated
    )


def without_step(request: Request, index: int) -> Request:
    """Return `request` without the step at `index`, and without the terms that read a column it computed."""
    step, earlier, later = request.steps[index], request.steps[:index], request.steps[index + 1 :]
    if step.operation.renames_column:
        request = _rename_request_column(request, step.output_column, step.column)
        later = tuple(
            _rename_step_column(later_step, step.output_column, step.column) for later_step in later
        )
    if step.operation.computes_column and step.column not in step.input_columns:
        if dependent_step := next(
            (later_step for later_step in later if step.column in later_step.input_columns), None
        ):
            raise InputError(
                f"The step \"{dependent_step}\" needs '{step.column}'. Remove that step first.",
                code="invalid_step",
            )
        if step.column in (request.target, *get_role_columns(request)):
            raise InputError(
                f"'{step.column}' is the target or has a role. Change that first.", code="invalid_step"
            )
        request = without_column(request, step.column)
    return replace(request, steps=earlier + later)


def without_column(request: Request, name: str) -> Request:
    """Return `request` without the terms that read the column `name`. Default terms are unchanged."""
    slopes = (slope for slope in get_slope_terms(request.random_terms) if name in get_term_columns([slope]))
    request = replace(request, random_terms=without_slopes(request.random_terms, slopes))
    if request.terms is None:
        return request
    remaining_terms = (
        term for term in request.terms if all(name not in collect_names(node) for node in parse_factors(term))
    )
    return replace(request, terms=tuple(remaining_terms))


def exclude_rows(request: Request, rows: Iterable[int]) -> Request:
    return with_step(request, Step("exclude", rows=tuple(sorted(map(int, rows)))))


def restore_rows(request: Request, rows: Iterable[int]) -> Request:
    restored = set(map(int, rows))
    steps = (
        replace(step, rows=tuple(row for row in step.rows if row not in restored))
        if step.kind == "exclude"
        else step
        for step in request.steps
    )
    return replace(request, steps=tuple(step for step in steps if step.kind != "exclude" or step.rows))


def _rename_step_column(step: Step, old_name: str, new_name: str) -> Step:
    step = step.rename_inputs(lambda name: new_name if name == old_name else name)
    return replace(step, column=new_name) if step.column == old_name else step


def _rename_request_column(request: Request, old_name: str, new_name: str) -> Request:
    if get_model(request.model).tags.has_equation:
        request = replace(request, params=rename_equation_column(request.params, old_name, new_name))
    return map_columns(request, lambda name: new_name if name == old_name else name)


def map_columns(request: Request, rename: Callable[[str], str]) -> Request:
    """Return `request` with `rename` applied to the target, predictor and role column names."""
    terms = request.terms
    if terms and any(rename(name) != name for name in get_term_columns(terms)):
        terms = tuple(map_term_names(term, rename) for term in terms)
    for role in ROLES:
        if not role.is_random and (values := get_role_values(request, role)):
            renamed = (
                format_expression(map_names(parse_expression(value), rename))
                if role.is_expression
                else rename(value)
                for value in values
            )
            request = with_role_values(request, role, renamed)
    random_terms = tuple(
        replace(
            term,
            columns=tuple(map(rename, term.columns)),
            slopes=tuple(map_term_names(slope, rename) for slope in term.slopes),
        )
        for term in request.random_terms
    )
    return replace(request, target=rename(request.target), terms=terms, random_terms=random_terms)
