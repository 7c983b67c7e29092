"""Edits the draft of a nonlinear curve, and prepares the data on which its parameters are adjusted."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.syntax import quote_name
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.fit_context import FitContext
from regstudio.engine.request import Request
from regstudio.engine.sampling import sample_indices
from regstudio.models.curves.comparison import rank_gallery
from regstudio.models.curves.curve import Curve, bind_curve, is_categorical_term, list_equation_columns
from regstudio.models.curves.fitting import build_problem, fit_curve
from regstudio.models.curves.settings import (
    AUTO_EQUATION,
    CONSTRAINT_NAMES,
    EQUATION,
    Constraints,
    get_equation_text,
    parse_constraints,
)
from regstudio.solvers.nonlinear.problem import Problem

_MAX_ROWS = 3_000


@dataclass(frozen=True)
class CurveRoles:
    # None unless the draft has exactly one such term.
    predictor: str | None
    group: str | None
    # The columns that a typed equation names, which replace `predictor`.
    equation_columns: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class CurveSample:
    """A sample of the draft's rows, with its curve for all groups together."""

    equation: str
    curve: Curve
    problem: Problem
    # One per parameter: the user's value, else the estimate.
    values: Floats
    constraints: Constraints
    has_groups: bool


def get_curve_roles(draft: Request, table: Dataset) -> CurveRoles:
    """Raise InputError if the equation or a term is invalid."""
    columns, terms = list_equation_columns(draft.params, draft.target, table), get_terms(draft, table)
    categories = [term for term in terms if is_categorical_term(term, table)]
    numeric_terms = [term for term in terms if term not in categories]
    has_group = len(categories) == 1 and not (columns and draft.terms is None)
    predictor = numeric_terms[0] if len(numeric_terms) == 1 else None
    return CurveRoles(predictor, categories[0] if has_group else None, tuple(columns))


def with_curve_roles(draft: Request, roles: CurveRoles, table: Dataset) -> Request:
    if roles.equation_columns:
        numeric_terms = list(map(quote_name, roles.equation_columns))
    elif roles.predictor:
        numeric_terms = [roles.predictor]
    else:
        numeric_terms = [term for term in get_terms(draft, table) if not is_categorical_term(term, table)]
    return replace(draft, terms=(*numeric_terms, *filter(None, [roles.group])))


def with_equation(draft: Request, equation: str) -> Request:
    """Return `draft` with `equation`, and without the constraints on the previous equation's parameters."""
    if equation == get_equation_text(draft.params):
        return draft
    params = {
        name: value for name, value in draft.params.items() if name not in (*CONSTRAINT_NAMES, EQUATION.name)
    }
    return replace(draft, params=params if equation == AUTO_EQUATION else {**params, EQUATION.name: equation})


def with_constraints(draft: Request, equation: str, constraints: Constraints) -> Request:
    params = {**draft.params, EQUATION.name: equation, **constraints.to_params()}
    return replace(draft, params={name: value for name, value in params.items() if value is not None})


def build_curve_sample(dataset: Dataset, draft: Request, task: Task) -> CurveSample:
    context = FitContext(dataset, replace(draft, validation=replace(draft.validation, folds=0)))
    rows = context.rows.train[sample_indices(len(context.rows.train), _MAX_ROWS, draft.seed)]
    data = context.build_fold(rows, rows[:0], task).training_data
    equation = get_equation_text(draft.params)
    if equation == AUTO_EQUATION:
        equation = rank_gallery(data, task)[0].curve.id
    curve, constraints = bind_curve({EQUATION.name: equation}, data.terms), Constraints()
    # Invalid constraints and a failed fit are what the user has come to correct.
    with suppress(InputError):
        constraints = parse_constraints(draft.params, curve.parameter_names)
    pooled = replace(curve, group_term=None, constraints=constraints)
    problem, values = build_problem(pooled, data), np.ones(len(curve.parameter_names))
    with suppress(InputError):
        values = fit_curve(pooled, problem, context.params["loss"], task).solution.parameters
    given = {**constraints.start, **constraints.fixed}
    values = np.array(
        [given.get(name, value) for name, value in zip(curve.parameter_names, values, strict=True)]
    )
    return CurveSample(equation, pooled, problem, values, constraints, len(curve.levels) > 1)
