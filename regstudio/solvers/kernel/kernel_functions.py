"""Kernel functions (RBF, Matérn, polynomial) and kernel expansions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.batching import make_batches, map_rows
from regstudio.core.task import Task

# Products of smaller similarities underflow, which processors handle a hundred times more slowly.
_MAX_EXPONENT = 70.0
# Beyond this, distances taken from one matrix product would lose the nearest rows to rounding.
_MAX_SAFE_PRODUCT = 1e7


def compute_squared_distances(a: Floats, b: Floats, factor: float = 1.0) -> Floats:
    """Return `factor` times the squared distance from each row of `a` to each row of `b`."""
    center = b.mean(axis=0)
    a, b = a - center, b - center
    squared_norms = np.einsum("ij,ij->i", b, b)
    if abs(factor) * squared_norms.max() > _MAX_SAFE_PRODUCT:
        direct = np.zeros((len(a), len(b)))
        for j in range(a.shape[1]):
            direct += factor * (a[:, j, None] - b[:, j]) ** 2
        return direct
    if a.shape[1] > len(a):
        wide: Floats = (-2 * factor * a) @ b.T
        wide += factor * squared_norms
        wide += factor * np.einsum("ij,ij->i", a, a)[:, None]
        return wide
    left = np.column_stack([a, np.einsum("ij,ij->i", a, a), np.ones(len(a))])
    tall: Floats = left @ (factor * np.column_stack([-2 * b, np.ones(len(b)), squared_norms])).T
    return tall


@dataclass(frozen=True)
class Kernel:
    """exp(−gamma d²), Matérn of smoothness `nu` with length (2 gamma)^−½, or (gamma a·b + coef0)^degree."""

    name: Literal["rbf", "matern", "poly"]
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0
    nu: float = 1.5

    def compute_matrix(self, a: Floats, b: Floats) -> Floats:
        if self.name == "poly":
            base = (self.gamma * a) @ b.T
            base += self.coef0
            power = base if self.degree == 1 else base * base
            for _ in range(self.degree - 2):
                power *= base
            return power
        if self.name == "rbf":
            exponent = compute_squared_distances(a, b, -self.gamma)
            return np.exp(np.clip(exponent, -_MAX_EXPONENT, 0.0, out=exponent), out=exponent)
        return self._compute_matern(a, b, (1, 1, 0 if self.nu == 1.5 else 1 / 3))

    def compute_diagonal(self, x: Floats) -> Floats:
        if self.name != "poly":
            return np.ones(len(x))
        values: Floats = (self.gamma * np.einsum("ij,ij->i", x, x) + self.coef0) ** self.degree
        return values

    def compute_decay(self, x: Floats, matrix: Floats) -> Floats:
        """Return the negative derivative of the kernel `matrix` with respect to gamma × squared distance."""
        if self.name == "rbf":
            return matrix
        return self._compute_matern(x, x, (3, 0, 0) if self.nu == 1.5 else (5 / 3, 5 / 3, 0))

    def count_monomials(self, width: int) -> float:
        """Return the dimension of the explicit feature map, which is infinite unless polynomial."""
        if self.name != "poly":
            return math.inf
        return math.comb(width + (self.coef0 > 0) + self.degree - 1, self.degree)

    def compute_factors(self, x: Floats) -> Floats:
        """Return features whose dot products equal gamma a·b + coef0."""
        scaled = math.sqrt(self.gamma) * x
        return np.column_stack([scaled, np.full(len(x), math.sqrt(self.coef0))]) if self.coef0 else scaled

    def compute_monomials(self, x: Floats) -> Floats:
        """Return the explicit feature map of the polynomial kernel."""
        factors = np.ascontiguousarray(self.compute_factors(x).T)
        columns, scales = _build_monomial_table(len(factors), self.degree)
        features: Floats = factors[columns[0]] * scales[:, None]
        for column in columns[1:]:
            features *= factors[column]
        return features.T

    def _compute_matern(self, a: Floats, b: Floats, terms: tuple[float, float, float]) -> Floats:
        """Return exp(−r) times the quadratic in the scaled distance r with coefficients `terms`."""
        values = compute_squared_distances(a, b, 4 * self.nu * self.gamma)
        for rows in make_batches(len(a), 20 * len(b)):
            r = np.sqrt(np.clip(values[rows], 0.0, _MAX_EXPONENT**2))
            np.multiply(terms[0] + r * (terms[1] + terms[2] * r), np.exp(-r), out=values[rows])
        return values


@lru_cache(maxsize=16)
def _build_monomial_table(width: int, degree: int) -> tuple[Ints, Floats]:
    """Return each monomial's column indices and the square root of its multinomial coefficient."""
    columns = np.array(list(combinations_with_replacement(range(width), degree))).T
    repeats = np.ones(columns.shape[1])
    orderings = repeats.copy()
    for index in range(1, degree):
        repeats = np.where(columns[index] == columns[index - 1], repeats + 1, 1)
        orderings *= (index + 1) / repeats
    return columns, np.sqrt(orderings)


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """A weighted sum of similarities to `centers`, or of the kernel's monomials if there are none.

    `coef` may have one column for each of several functions.
    """

    kernel: Kernel
    centers: Floats | None
    coef: Floats

    def __call__(self, x: Floats, task: Task) -> Floats:
        return map_rows(lambda rows: self.compute_basis(rows) @ self.coef, x, len(self.coef), task)

    def compute_basis(self, x: Floats) -> Floats:
        if self.centers is None:
            return self.kernel.compute_monomials(x)
        return self.kernel.compute_matrix(x, self.centers) if len(self.centers) else np.empty((len(x), 0))

    def to_state(self) -> dict[str, Array]:
        return {"coef": self.coef} | ({} if self.centers is None else {"centres": self.centers})

    @staticmethod
    def from_state(kernel: Kernel, state: Mapping[str, Array]) -> KernelExpansion:
        return KernelExpansion(kernel, state.get("centres"), state["coef"])
