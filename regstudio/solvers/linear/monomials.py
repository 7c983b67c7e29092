"""The terms of a polynomial in several columns, lowest degree first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.solvers.linalg.refinement import multiply_exactly


@dataclass(frozen=True, eq=False)
class Monomials:
    """Term 0 is the constant, and each later term is its `parent` times its `column`."""

    parent: Ints
    column: Ints

    @staticmethod
    def from_degree(degree: int, group_ids: Sequence[int], interactions: bool) -> Monomials:
        """Enumerate the terms. Columns with equal nonnegative `group_ids` (dummies) are never multiplied."""
        parent, column = [0], [0]
        level = [0]
        for _ in range(degree):
            start = len(parent)
            for term in level:
                last = column[term]
                for factor in range(last, len(group_ids) if interactions or not term else last + 1):
                    if not term or group_ids[factor] < 0 or group_ids[factor] != group_ids[last]:
                        parent.append(term)
                        column.append(factor)
            level = list(range(start, len(parent)))
        return Monomials(np.array(parent), np.array(column))

    def __len__(self) -> int:
        """The number of terms besides the constant."""
        return len(self.parent) - 1

    @cached_property
    def factors(self) -> list[tuple[int, ...]]:
        """The columns that each term multiplies, in rising order."""
        factors: list[tuple[int, ...]] = [()]
        for parent, column in zip(self.parent[1:].tolist(), self.column[1:].tolist(), strict=True):
            factors.append((*factors[parent], column))
        return factors

    def count_up_to(self, degree: int) -> int:
        return sum(0 < len(factors) <= degree for factors in self.factors)

    def expand_terms(self, x: Floats) -> Floats:
        columns = np.ascontiguousarray(x.T)
        terms = np.empty((len(self) + 1, len(x)))
        terms[0] = 1.0
        for term in range(1, len(terms)):
            np.multiply(terms[self.parent[term]], columns[self.column[term]], out=terms[term])
        return terms[1:].T

    def expand_exactly(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the rounded terms and their rounding errors."""
        terms, errors = np.ones((len(self) + 1, len(x))), np.zeros((len(self) + 1, len(x)))
        for term in range(1, len(terms)):
            parent, values = self.parent[term], x[:, self.column[term]]
            terms[term], errors[term] = multiply_exactly(terms[parent], values)
            errors[term] += errors[parent] * values
        return terms[1:].T, errors[1:].T

    def build_unscaling_matrix(self, center: Floats, scale: Floats) -> Floats:
        """Return the matrix that maps coefficients of terms in (x - center) / scale to terms in x."""
        term_indices = {factors: term for term, factors in enumerate(self.factors)}
        matrix = np.zeros((len(self) + 1,) * 2, order="F")
        matrix[0, 0] = 1.0
        for term in range(1, len(matrix)):
            column, parent = int(self.column[term]), matrix[:, self.parent[term]]
            for index in np.flatnonzero(parent):
                matrix[term_indices[(*self.factors[index], column)], term] += parent[index] / scale[column]
                matrix[index, term] -= parent[index] * center[column] / scale[column]
        return matrix


@dataclass(frozen=True, eq=False)
class PolynomialMatrix:
    """The polynomial terms of (x - center) / scale, computed lazily by row block."""

    x: Floats
    monomials: Monomials
    center: Floats
    scale: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.monomials)

    def __getitem__(self, rows: slice) -> Floats:
        return self.monomials.expand_terms((self.x[rows] - self.center) / self.scale)
