"""An equation bound to the columns of a design matrix, with a parameter vector that covers all groups."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.params import Params
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import evaluate_expression
from regstudio.data.formula.syntax import (
    Call,
    Name,
    Node,
    collect_names,
    format_expression,
    map_names,
    quote_name,
)
from regstudio.data.formula.terms import format_factor_name, parse_factors
from regstudio.models.curves.equation import Dual, evaluate_dual, parse_equation
from regstudio.models.curves.gallery import GALLERY, PREDICTOR_NAME, GalleryCurve, find_gallery_curve
from regstudio.models.curves.settings import (
    AUTO_EQUATION,
    Constraints,
    get_equation_text,
    parse_constraints,
)
from regstudio.models.term import Term

MAX_GROUPS = 100
_MAX_PARAMETERS = 30


@dataclass(frozen=True, eq=False)
class Curve:
    node: Node
    gallery_curve: GalleryCurve | None
    # The names in `node` that are predictors, and their terms.
    variable_names: tuple[str, ...]
    variable_terms: tuple[Term, ...]
    parameter_names: tuple[str, ...]
    constraints: Constraints
    group_term: Term | None

    @property
    def levels(self) -> tuple[str, ...]:
        """The groups. Without a group term there is one, with an empty name."""
        return self.group_term.levels if self.group_term else ("",)

    @cached_property
    def separate_names(self) -> tuple[str, ...]:
        """The parameters that have one value per group."""
        common_names = {*self.constraints.shared, *self.constraints.fixed}
        return tuple(
            name for name in self.parameter_names if len(self.levels) > 1 and name not in common_names
        )

    @cached_property
    def entries(self) -> tuple[tuple[str, str | None], ...]:
        """The name and group of each element of the parameter vector. The group is None if it is shared."""
        return tuple(
            (name, level)
            for name in self.parameter_names
            for level in (self.levels if name in self.separate_names else (None,))
        )

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(name if level is None else f"{name}[{level}]" for name, level in self.entries)

    @cached_property
    def indices(self) -> Ints:
        """Groups × parameters: the index in the parameter vector."""
        names = [name for name, _ in self.entries]
        first_indices = np.array([names.index(name) for name in self.parameter_names])
        is_separate = np.array([name in self.separate_names for name in self.parameter_names])
        indices: Ints = first_indices + np.arange(len(self.levels))[:, None] * is_separate
        return indices

    def with_shared(self, names: Collection[str]) -> Curve:
        return replace(self, constraints=replace(self.constraints, shared=tuple(names)))

    def format_equation(self) -> str:
        """Return the right side, in the predictors' names."""
        names = {name: term.name for name, term in zip(self.variable_names, self.variable_terms, strict=True)}
        return format_expression(map_names(self.node, lambda name: names.get(name, name)), str)

    def select_columns(self, design: Floats) -> Floats:
        """Return the variables, followed by one membership column per group if there are several."""
        columns = [design[:, term.columns[0]] for term in self.variable_terms]
        if self.group_term and len(self.levels) > 1:
            dummies = design[:, self.group_term.columns]
            columns += [1 - dummies.sum(axis=1)] * (dummies.shape[1] < len(self.levels)) + list(dummies.T)
        return np.array(columns).T

    def compute_values(self, parameters: Floats, x: Floats) -> Floats:
        """Return the curve at the rows `x` from `select_columns`, with NaN or infinity where undefined."""
        return np.broadcast_to(self._evaluate_dual(parameters, x, False)[0], len(x)).copy()

    def evaluate(self, parameters: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Return the values and the Jacobian. `parameters` may have leading batch axes."""
        values, derivatives = self._evaluate_dual(parameters, x, True)
        transposed = np.zeros((*parameters.shape, len(x)))
        memberships = x[:, len(self.variable_names) :].T
        with np.errstate(all="ignore"):
            for name, indices in zip(self.parameter_names, self.indices.T, strict=True):
                derivative = derivatives.get(name, 0.0)
                if name in self.separate_names:
                    transposed[..., indices, :] = np.atleast_1d(derivative)[..., None, :] * memberships
                else:
                    transposed[..., indices[0], :] = derivative
        # On a plateau, as at a dose of 0, the chain rule gives 0 × ∞ for a derivative whose limit is 0.
        transposed[~np.isfinite(transposed)] = 0
        return np.broadcast_to(values, (*parameters.shape[:-1], len(x))), transposed.swapaxes(-1, -2)

    def _evaluate_dual(self, parameters: Floats, x: Floats, with_derivatives: bool) -> Dual:
        values: dict[str, Dual] = {"pi": (np.float64(np.pi), {})}
        values |= {name: (x[:, index], {}) for index, name in enumerate(self.variable_names)}
        memberships = x[:, len(self.variable_names) :].T
        with np.errstate(all="ignore"):
            for name, indices in zip(self.parameter_names, self.indices.T, strict=True):
                is_separate = name in self.separate_names
                value = (
                    parameters[..., indices] @ memberships if is_separate else parameters[..., indices[:1]]
                )
                values[name] = (value, {name: 1.0} if with_derivatives else {})
            return evaluate_dual(self.node, values)


def bind_curve(params: Params, terms: Sequence[Term]) -> Curve:
    """Bind the equation in `params`, which is not "auto", to the `terms` that `select_terms` chose."""
    text = get_equation_text(params)
    gallery_curve = find_gallery_curve(text)
    node = parse_equation(gallery_curve.equation if gallery_curve else text)[1]
    numeric_terms = {term.name: term for term in terms if not term.is_categorical}
    variables = {name: numeric_terms[name] for name in collect_names(node) if name in numeric_terms}
    if gallery_curve or not variables:
        variables = {PREDICTOR_NAME: next(iter(numeric_terms.values()))}
    names = tuple(
        gallery_curve.meanings
        if gallery_curve
        else (n for n in collect_names(node) if n not in (*variables, "pi"))
    )
    if not 0 < len(names) <= _MAX_PARAMETERS:
        raise InputError(
            f"The equation has {len(names)} parameters, but needs 1 to {_MAX_PARAMETERS}. "
            "Every name that is no column is a parameter.",
            code="invalid_formula",
        )
    group_term = next((term for term in terms if term.is_categorical), None)
    constraints = parse_constraints(params, names)
    return Curve(
        node, gallery_curve, tuple(variables), tuple(variables.values()), names, constraints, group_term
    )


def rename_equation_column(params: Params, old_name: str, new_name: str) -> Params:
    """Return `params` with a typed equation that reads the column `new_name` in place of `old_name`."""
    text = get_equation_text(params)
    with suppress(InputError):
        left_side, node = parse_equation(text)
        if old_name in (left_side, *collect_names(node)) and not isinstance(node, Name):
            node = map_names(node, lambda name: new_name if name == old_name else name)
            return {**params, "equation": format_expression(node)}
    return params


def select_terms(
    params: Params, target: str, terms: Sequence[str], are_default_terms: bool, table: Dataset
) -> tuple[str, ...]:
    """Return the terms that the equation reads, followed by the category that defines its groups, if any."""
    categories = [term for term in terms if is_categorical_term(term, table)]
    numeric_terms = [term for term in terms if term not in categories]
    if columns := list_equation_columns(params, target, table):
        numeric_terms, categories = list(map(quote_name, columns)), [] if are_default_terms else categories
    elif len(numeric_terms) != 1:
        names = formatting.format_list(map(_format_term_name, numeric_terms))
        raise InputError(
            f"This curve takes one numeric predictor, but there {f'are {names}' if names else 'is none'}. "
            "Choose one, or type an equation that names its columns.",
            code="missing_selection",
        )
    elif get_equation_text(params) == AUTO_EQUATION or find_gallery_curve(get_equation_text(params)):
        numeric_terms = [_shift_date_term(numeric_terms[0], table)]
    if len(categories) > 1:
        names = formatting.format_list(map(_format_term_name, categories))
        raise InputError(
            f"A curve's groups come from one category, but there are {names}. Choose at most one.",
            code="missing_selection",
        )
    for term in (*numeric_terms, *categories):
        factors = parse_factors(term)
        if len(factors) > 1 or (isinstance(factors[0], Call) and factors[0].function == "spline"):
            raise InputError(f"A curve cannot take the term {term}. Use its columns.", code="invalid_formula")
    return (*numeric_terms, *categories)


def _shift_date_term(term: str, table: Dataset) -> str:
    """Count a date from its first day, since an exponential of the days since 1970 would overflow."""
    match parse_factors(term):
        case (Name(name),) if table[name].kind == "datetime" and not table[name].missing.all():
            first_day = math.floor(np.nanmin(table[name].values))
            return f"I({term} {'-' if first_day >= 0 else '+'} {abs(first_day)})"
    return term


def _format_term_name(term: str) -> str:
    return ":".join(map(format_factor_name, parse_factors(term)))


def is_categorical_term(term: str, table: Dataset) -> bool:
    match parse_factors(term)[0]:
        case Name(name):
            return table[name].is_coded
        case Call("C"):
            return True
        case Call("ifelse" | "quarter" | "month" | "weekday") as call:
            return evaluate_expression(call, table)[0].is_coded
    return False


def list_equation_columns(params: Params, target: str, table: Dataset) -> list[str]:
    """Return the columns that a typed equation names. It is empty if `x` stands for the one predictor."""
    text = get_equation_text(params)
    if text == AUTO_EQUATION or find_gallery_curve(text):
        return []
    if text.replace("-", "_").replace(" ", "_").isidentifier() and text.split()[0] not in table.names:
        hint = suggest_name(text, GALLERY)
        raise InputError(f"There is no gallery curve '{text}'. {hint}", code="unknown_name")
    left_side, node = parse_equation(text)
    if left_side and left_side.casefold() not in ("y", target.casefold()):
        raise InputError(
            f"The equation explains '{left_side}', but the target is '{target}'.", code="invalid_formula"
        )
    names = collect_names(node)
    columns = [name for name in names if name in table.names]
    for name in columns:
        if table[name].is_coded:
            raise InputError(
                f"'{name}' is a category, so the equation cannot compute with it. For a curve per group, "
                "choose it as a predictor and take it out of the equation.",
                code="wrong_column_type",
            )
    if not columns and PREDICTOR_NAME not in names:
        numeric_names = (column.name for column in table.columns if not column.is_coded)
        choices = formatting.format_list(quote_name(name) for name in numeric_names if name != target)
        raise InputError(
            f"The equation names no column. Names are case-sensitive; the numeric columns are {choices}.",
            code="invalid_formula",
        )
    return columns
