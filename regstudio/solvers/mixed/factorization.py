"""The factorization of H = Λ'Z'WZΛ + I, the precision of the spherical random effects."""

from functools import cached_property

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.linalg.cholesky import compute_cholesky, compute_lower_gram, invert_lower
from regstudio.solvers.mixed import kernels
from regstudio.solvers.mixed.structure import RandomStructure

# Larger components are inverted one at a time, by panels.
_MAX_BATCHED_SIZE = 160


class Factorization:
    """Eliminates the primary grouping, and inverts the Schur complement one component at a time.

    `factor` is Λ for one level of every grouping: block diagonal, with a row per column of `structure.z`.
    """

    def __init__(self, structure: RandomStructure, factor: Floats, weights: Floats, task: Task) -> None:
        self._structure, self._task, self.factor = structure, task, factor
        self._v, width = structure.z @ factor, structure.primary_width
        self._inverses = np.zeros((structure.groupings[0].level_count, width, width))
        self._coupling, self._flat = np.zeros((len(structure.columns), width)), np.zeros(structure.flat_size)
        self._layout = structure.columns, structure.offsets
        arrays = self._inverses, self._coupling, self._flat
        kernels.accumulate_products(
            self._v, weights, structure.codes, structure.pairs, *self._layout, *arrays
        )
        self.log_determinant = kernels.invert_blocks(self._inverses)
        self._flat[structure.offsets + np.arange(len(structure.offsets))] += 1
        for levels, starts in structure.iter_level_batches(task):
            kernels.eliminate_levels(starts, *self._layout, self._inverses[levels], *arrays[1:])
        for size, _, entries in structure.component_batches:
            self.log_determinant += _invert_components(self._flat[entries].reshape(-1, size, size), task)

    def solve_system(self, right: Floats) -> Floats:
        """Return the inverse of H times `right`, a vector or matrix with a row per effect."""
        structure, matrix = self._structure, right.reshape(len(right), -1)
        primary = np.ascontiguousarray(structure.split_effects(matrix)[0])
        secondary = np.ascontiguousarray(matrix[structure.primary_size :][structure.order])
        layout = structure.starts, structure.columns, self._coupling
        kernels.subtract_coupled(*layout, primary, secondary, True)
        for size, columns, entries in structure.component_batches:
            parts = secondary[columns].reshape(-1, size, matrix.shape[1])
            parts[:] = self._flat[entries].reshape(-1, size, size) @ parts
        primary = self._inverses @ primary
        kernels.subtract_coupled(*layout, primary, secondary, False)
        solution = np.concatenate([primary.reshape(-1, matrix.shape[1]), secondary[structure.positions]])
        return solution.reshape(right.shape)

    @cached_property
    def _selected_inverse(self) -> tuple[Floats, Floats]:
        """The primary blocks of the inverse of H, and its entries per pair."""
        blocks, cross = self._inverses.copy(), np.empty(self._coupling.shape)
        for levels, starts in self._structure.iter_level_batches(self._task):
            kernels.invert_levels(starts, *self._layout, self._coupling, self._flat, blocks[levels], cross)
        return blocks, cross

    @cached_property
    def _row_products(self) -> Floats:
        structure = self._structure
        return kernels.multiply_rows_by_inverse(
            self._v, structure.codes, structure.pairs, *self._layout, *self._selected_inverse, self._flat
        )

    def compute_log_determinant_gradient(self, weighted_z: Floats) -> Floats:
        """Return the derivative with respect to `factor`, given `structure.z` times the row weights."""
        return 2 * weighted_z.T @ self._row_products

    def compute_row_variances(self) -> Floats:
        """Return the relative variance of each row's random part, given the fixed effects."""
        variances: Floats = np.einsum("ij,ij->i", self._v, self._row_products)
        return variances

    def compute_level_covariances(self) -> list[Floats]:
        """Return per grouping the relative covariance of each level's effects, given the fixed effects."""
        structure, blocks = self._structure, [self._selected_inverse[0]]
        positions = np.concatenate([np.zeros(structure.primary_size, np.intp), structure.positions])
        for indices in structure.split_effects(positions)[1:]:
            is_observed = np.isin(indices[:, 0], structure.columns)
            observed = indices[is_observed]
            blocks.append(np.tile(np.eye(indices.shape[1]), (len(indices), 1, 1)))
            blocks[-1][is_observed] = self._flat[structure.offsets[observed][:, :, None] + observed[:, None]]
        return [
            self.factor[columns, columns] @ block @ self.factor[columns, columns].T
            for columns, block in zip(structure.column_slices, blocks, strict=True)
        ]


def _invert_components(matrices: Floats, task: Task) -> float:
    """Invert `matrices` in place from their lower triangles, and return the sum of the log determinants."""
    task.check_cancelled()
    if matrices.shape[1] <= _MAX_BATCHED_SIZE:
        lowers = np.linalg.cholesky(matrices)
        inverses = np.linalg.inv(lowers)
        matrices[:] = inverses.mT @ inverses
        return 2 * float(np.log(lowers.diagonal(axis1=1, axis2=2)).sum())
    log_determinant = 0.0
    for matrix in matrices:
        lower = compute_cholesky(matrix, task)
        log_determinant += 2 * float(np.log(lower.diagonal()).sum())
        matrix[:] = compute_lower_gram(invert_lower(lower, task), task)
    return log_determinant
