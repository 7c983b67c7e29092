"""Encodes the random terms of a mixed model as one block per grouping factor."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError
from regstudio.data.formula.random_terms import RandomTerm, RandomTerms, get_slope_terms, get_subject_names
from regstudio.data.formula.syntax import Node, quote_name
from regstudio.engine.preprocessing.design import Design, fit_design
from regstudio.engine.preprocessing.factors import FactorValues, get_factors
from regstudio.models.outputs import INTERCEPT
from regstudio.models.random_block import RandomBlock


@dataclass(frozen=True, eq=False)
class GroupingEncoder:
    """One grouping factor with its terms, fitted to the training rows."""

    terms: tuple[RandomTerm, ...]
    # The slopes of each term.
    designs: tuple[Design, ...]
    # Per grouping column, its levels.
    levels: tuple[tuple[str, ...], ...]
    # Ascending. Per training group, the flat index of its combination of `levels`.
    keys: Ints

    @property
    def name(self) -> str:
        return self.terms[0].group_name

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    def format_label(self, code: int) -> str:
        indices = np.unravel_index(self.keys[code], self._shape)
        return ":".join(levels[index] for levels, index in zip(self.levels, indices, strict=True))

    def build_block(self, inputs: FactorValues, rows: Ints) -> RandomBlock:
        """Encode `rows`. They all belong to new groups if `inputs` lacks a grouping column."""
        columns, names, widths = [], list[str](), []
        for term, design in zip(self.terms, self.designs, strict=True):
            columns += [np.ones((len(rows), int(term.has_intercept))), design.build_matrix(inputs, rows)]
            names += [*[INTERCEPT] * term.has_intercept, *design.names]
            widths.append(term.has_intercept + len(design.names))
        codes = self._find_codes(inputs, rows)
        return RandomBlock(self.name, codes, len(self.keys), np.hstack(columns), tuple(names), tuple(widths))

    def _find_codes(self, inputs: FactorValues, rows: Ints) -> Ints:
        factors = list(map(format_group_factor, self.terms[0].columns))
        if not all(factor in inputs for factor in factors):
            return np.full(len(rows), -1)
        level_codes = [
            inputs[factor].take(rows).get_codes_in(levels)
            for factor, levels in zip(factors, self.levels, strict=True)
        ]
        if len(level_codes) == 1:
            return level_codes[0]
        keys = np.ravel_multi_index(level_codes, self._shape, mode="clip")
        codes = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[codes] == keys) & (np.min(level_codes, axis=0) >= 0), codes, -1)


def format_group_factor(name: str) -> str:
    """Return the key of the grouping column `name` in `FactorValues`."""
    return f"C({quote_name(name)})"


def get_random_factors(terms: RandomTerms) -> Mapping[str, Node]:
    return get_factors([*map(format_group_factor, get_subject_names(terms)), *get_slope_terms(terms)])


def fit_grouping_encoders(
    terms: RandomTerms, inputs: FactorValues, rows: Ints
) -> tuple[GroupingEncoder, ...]:
    """Return an encoder per grouping factor. `rows` must have no missing value in the terms' columns."""
    terms_by_columns: dict[frozenset[str], list[RandomTerm]] = {}
    for term in terms:
        terms_by_columns.setdefault(frozenset(term.columns), []).append(term)
    return tuple(_fit_encoder(tuple(shared), inputs, rows) for shared in terms_by_columns.values())


def _fit_encoder(terms: RandomTerms, inputs: FactorValues, rows: Ints) -> GroupingEncoder:
    levels, level_codes = [], []
    for name in terms[0].columns:
        column = inputs[format_group_factor(name)]
        is_present = np.bincount(column.values[rows]) > 0
        levels.append(tuple(map(column.levels.__getitem__, np.flatnonzero(is_present).tolist())))
        level_codes.append((np.cumsum(is_present) - 1)[column.values[rows]])
    try:
        keys = np.unique(np.ravel_multi_index(level_codes, tuple(map(len, levels))))
    except ValueError:
        raise InputError(
            f"'{terms[0].group_name}' has too many combinations of levels. Nest fewer columns.",
            code="limit_exceeded",
        ) from None
    designs = tuple(fit_design(term.slopes, inputs, rows, term.has_intercept, "treatment") for term in terms)
    return GroupingEncoder(terms, designs, tuple(levels), np.sort(keys))
