"""Parses terms into factors, and evaluates those on a prepared table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import RowNote, evaluate_expression, get_numeric_values
from regstudio.data.formula.syntax import Call, Name, Node, format_expression
from regstudio.data.formula.terms import format_factor_name, parse_factors, parse_smooth_term
from regstudio.engine.preprocessing.transforms import STATEFUL_TRANSFORMS

# Each factor's values, keyed by its expression text, before any fitted transform is applied.
type FactorValues = Mapping[str, Column]
_WRAPPER_FUNCTIONS = ("C", "spline", *STATEFUL_TRANSFORMS)


def get_factors(terms: Sequence[str]) -> Mapping[str, Node]:
    return _get_cached_factors(tuple(terms))


@lru_cache(maxsize=8)
def _get_cached_factors(terms: tuple[str, ...]) -> Mapping[str, Node]:
    return {text: node for term in terms for text, node in map_term_factors(term).items()}


def map_term_factors(term: str) -> dict[str, Node]:
    smooth = parse_smooth_term(term)
    return {format_expression(node): node for node in (smooth.factors if smooth else parse_factors(term))}


def is_stateful_factor(factor: Node) -> bool:
    return get_wrapper_name(factor) not in (None, "C")


def unwrap_factor(factor: Node) -> Node:
    """Return the argument of `C()`, `spline()` or a fitted transform, or any other `factor` unchanged."""
    return factor.arguments[0] if isinstance(factor, Call) and get_wrapper_name(factor) else factor


def evaluate_factors(factors: Mapping[str, Node], table: Dataset) -> tuple[FactorValues, list[RowNote]]:
    """Return each factor's values before any fitted transform, and notes on rows where one is undefined."""
    inputs, invalid_notes = {}, []
    for text, node in factors.items():
        if isinstance(node, Name):
            inputs[text] = table[node.name]
            continue
        wrapper = get_wrapper_name(node)
        column, undefined_notes = evaluate_expression(unwrap_factor(node), table)
        invalid_notes += undefined_notes
        if wrapper == "C":
            column = to_categorical(column)
        elif wrapper:
            get_numeric_values(column)
        if wrapper == "boxcox":
            cause = f"{format_factor_name(node)} cannot be computed where '{column.name}' is zero or less"
            invalid_notes.append(RowNote(column.values <= 0, cause, "Use yeojohnson() instead."))
            column = replace(column, values=np.where(column.values > 0, column.values, np.nan))
        inputs[text] = column
    return inputs, invalid_notes


def find_wrapped_categories(terms: Sequence[str]) -> set[str]:
    """Return the names of the columns that `terms` make categorical with `C()`."""
    arguments = (unwrap_factor(node) for node in get_factors(terms).values() if get_wrapper_name(node) == "C")
    return {argument.name for argument in arguments if isinstance(argument, Name)}


def find_main_effect_factors(terms: Sequence[str]) -> list[str]:
    """Return the factors of `terms` that are in no interaction and have no fitted transform."""
    factors = get_factors(terms)
    parsed_terms = (map_term_factors(term) for term in terms if term not in factors)
    interacting = {text for parsed in parsed_terms if len(parsed) > 1 for text in parsed}
    return [
        text for text, node in factors.items() if text not in interacting and not is_stateful_factor(node)
    ]


def get_wrapper_name(factor: Node) -> str | None:
    return factor.function if isinstance(factor, Call) and factor.function in _WRAPPER_FUNCTIONS else None
