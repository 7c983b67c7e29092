"""Polynomial expansion: the terms, their names, and their coefficients in the original units."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import comb

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Floats
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.estimate import Estimate, build_wald_table
from regstudio.models.common.least_squares_results import DesignColumns
from regstudio.models.common.scaling import fit_scaler, resolve_scaling
from regstudio.models.outputs import INTERCEPT, Coefficients
from regstudio.models.spec import FittedModel, TrainingData
from regstudio.models.term import Term
from regstudio.solvers.linalg.blocked import compute_squared_norms
from regstudio.solvers.linalg.refinement import MAX_REFINED_CELLS, refine_solution
from regstudio.solvers.linear.monomials import Monomials, PolynomialMatrix


def count_max_terms(column_count: int, params: Params) -> int:
    """Return the term count if all columns are continuous, which is an upper bound otherwise."""
    degree: int = params["degree"]
    return comb(column_count + degree, degree) - 1 if params["interactions"] else column_count * degree


def get_term_limit_error(column_count: int, params: Params) -> str | None:
    if (term_count := count_max_terms(column_count, params)) <= limits.MAX_POLYNOMIAL_TERMS:
        return None
    return (
        f"Degree {params['degree']} on {column_count:,} columns makes up to {term_count:,} terms, and the "
        f"limit is {limits.MAX_POLYNOMIAL_TERMS:,}. Lower the degree, turn interactions off or use fewer "
        "columns."
    )


def build_expansion(problem: TrainingData, params: Params, task: Task) -> PolynomialMatrix:
    """Return the polynomial expansion of the scaled `problem.x`.

    If `alpha` is 0, scaling cannot change the fit, so columns are always standardized for stability.
    """
    group_ids = [
        -1 if _has_more_than_two_values(values) else column for column, values in enumerate(problem.x.T)
    ]
    for term in problem.terms:
        if term.is_categorical and len(term.factors) == 1:
            for column in term.columns:
                group_ids[column] = term.columns[0]
    method = resolve_scaling(problem, "standard") if params["alpha"] else "standard"
    scaler = fit_scaler(problem.x, method, task)
    monomials = Monomials.from_degree(params["degree"], group_ids, params["interactions"])
    return PolynomialMatrix(problem.x, monomials, scaler.center, scaler.scale)


def load_expansion(fitted: FittedModel, x: Floats) -> PolynomialMatrix:
    return PolynomialMatrix(x, Monomials(*fitted.state["monomials"]), *fitted.state["scaling"])


def build_polynomial_columns(problem: TrainingData, expanded: PolynomialMatrix) -> DesignColumns:
    """Return the design columns, with all monomials of the same predictors grouped into one term.

    The joint test of such a term does not depend on how the predictors are centered.
    """
    term_by_column = {column: term for term in problem.terms for column in term.columns}
    products = expanded.monomials.factors[1:]
    indices_by_names: dict[tuple[str, ...], list[int]] = {}
    for index, product in enumerate(products):
        indices_by_names.setdefault(
            tuple(dict.fromkeys(term_by_column[column].name for column in product)), []
        ).append(index)
    terms = tuple(Term(":".join(names), tuple(indices), names) for names, indices in indices_by_names.items())
    return DesignColumns(
        expanded, tuple(_format_monomial(product, problem.names) for product in products), terms
    )


def remove_scaling(expanded: PolynomialMatrix) -> PolynomialMatrix:
    return replace(expanded, center=np.zeros_like(expanded.center), scale=np.ones_like(expanded.scale))


def compute_polynomial_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    expanded = load_expansion(fitted, problem.x)
    names = build_polynomial_columns(problem, expanded).names
    products = tuple(expanded.monomials.factors[1:])
    unscaling = expanded.monomials.build_unscaling_matrix(expanded.center, expanded.scale)
    coef = unscaling @ np.append(fitted.state["intercept"], np.nan_to_num(fitted.state["coef"]))
    if fitted.params["alpha"]:
        return Coefficients((INTERCEPT, *names), coef, products=products)
    estimate = Estimate.from_state(fitted.state)
    factor = estimate.factor
    if len(problem.y) * len(names) <= MAX_REFINED_CELLS:
        terms, rounding_errors = expanded.monomials.expand_exactly(problem.x)
        coef = refine_solution(
            terms,
            rounding_errors,
            problem.y,
            problem.weights,
            coef,
            unscaling @ factor.unshift_coefficients(factor.root),
        )
    se = np.sqrt(compute_squared_norms(unscaling @ estimate.compute_covariance_root()))
    table = build_wald_table(
        names, coef, se, np.count_nonzero(unscaling[:, factor.retained], axis=1) > 0, estimate.df, level
    )
    return replace(table, products=products)


def _has_more_than_two_values(values: Floats) -> bool:
    return bool(np.any((values > values.min()) & (values < values.max())))


def _format_monomial(product: Sequence[int], names: Sequence[str]) -> str:
    def format_power(name: str, exponent: int) -> str:
        if exponent == 1:
            return name
        return f"({name})^{exponent}" if set(name) & set(":^+-*/") else f"{name}^{exponent}"

    return ":".join(format_power(names[column], exponent) for column, exponent in Counter(product).items())
