"""Weighted least squares on the dummies of several factors, without forming the dummies.

The factor with the most levels is eliminated exactly, because its block of the normal equations is diagonal.
Preconditioned conjugate gradients solve the Schur complement for the others, for all columns at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.solvers.linear import fixed_effect_kernels as kernels

_BLOCK_ROWS = 2**18
_BUCKET_BITS = 12
# The preconditioned residual at convergence, relative to the norm of the centered column.
_TOLERANCE = 1e-11
_MAX_ITERATIONS = 20_000
# A column that keeps less than this fraction of its sum of squares is a function of the factors.
_ABSORBED_FRACTION = 1e-14
_EIGENVALUE_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Demeaned:
    # Rows × columns, column-major. A column that the factors determine is exactly 0.
    residuals: Floats
    # Levels × columns. A row's fitted value is the sum over its levels.
    effects: Floats


@dataclass(frozen=True, eq=False)
class FixedEffects:
    # Factors × rows, as int32. Factor `k` has the levels from `bounds[k]` to `bounds[k + 1]`.
    codes: Ints
    bounds: Ints
    weights: Floats

    @cached_property
    def level_weights(self) -> Floats:
        return self.sum_by_level(np.ones((1, len(self.weights))), Task(jobs=1))[:, 0]

    @cached_property
    def inverse_weights(self) -> Floats:
        """The reciprocals of `level_weights`, with 0 for a level without rows."""
        weights = self.level_weights
        inverse: Floats = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
        return inverse

    @cached_property
    def level_counts(self) -> list[int]:
        """Per factor, the number of levels with nonzero weight."""
        return [int(np.count_nonzero(part)) for part in np.split(self.level_weights, self.bounds[1:-1])]

    @cached_property
    def largest(self) -> int:
        """The index of the factor that is eliminated."""
        return int(np.argmax(self.level_counts))

    @property
    def _largest_levels(self) -> slice:
        return slice(*self.bounds[self.largest : self.largest + 2])

    @property
    def _others(self) -> list[int]:
        return [factor for factor in range(len(self.codes)) if factor != self.largest]

    @cached_property
    def _partitioned_rows(self) -> tuple[Ints, Floats]:
        """`codes` and `weights` in buckets of the largest factor, whose effects then stay in the cache."""
        keys = self.codes[self.largest] >> _BUCKET_BITS
        counts = np.bincount(keys)
        codes, weights = np.empty_like(self.codes), np.empty_like(self.weights)
        arrays = keys, np.cumsum(counts) - counts, self.codes, self.weights, codes, weights
        self._run_kernel(kernels.partition_rows, Task(jobs=1), *arrays)
        return codes, weights

    def sum_by_level(self, columns: Floats, task: Task) -> Floats:
        """Return the weighted sums (levels × columns) of `columns` (columns × rows)."""
        totals = np.zeros((len(columns), self.bounds[-1]))
        for values, column_totals in zip(columns, totals, strict=True):
            self._run_kernel(kernels.add_level_sums, task, self.codes, self.weights, values, column_totals)
        return np.ascontiguousarray(totals.T)

    def demean_columns(self, columns: Sequence[Floats], task: Task) -> Demeaned:
        """Regress each of `columns` on the dummies of all factors."""
        require_memory(8 * len(columns) * len(self.weights), "Absorbing these effects", "Use fewer terms.")
        work, total_weight = np.empty((len(columns), len(self.weights))), self.weights.sum()
        means, squares = np.empty((2, len(columns)))
        for index, values in enumerate(columns):
            task.check_cancelled()
            means[index] = self.weights @ values / total_weight
            np.subtract(values, means[index], out=work[index])
            squares[index] = self._sum_squares(work[index])
        effects = self._solve_effects(self.sum_by_level(work, task), squares, task)
        for values, column_effects, initial_squares in zip(work, effects.T, squares, strict=True):
            self._run_kernel(kernels.subtract_effects, task, self.codes, column_effects.copy(), values)
            if self._sum_squares(values) <= _ABSORBED_FRACTION * initial_squares:
                values[:] = 0
        effects[self._largest_levels] += means
        return Demeaned(work.T, effects)

    def count_parameters(self, task: Task) -> int:
        """Return the rank of the dummies: exact for two factors, and an upper bound for more."""
        order = np.argsort(self.level_counts, kind="stable")[::-1].tolist()
        return sum(
            self.level_counts[factor]
            - max((self._count_components(factor, other, task) for other in order[:index]), default=0)
            for index, factor in enumerate(order)
        )

    def is_nested(self, factor: int, groups: Ints) -> bool:
        """Return whether each level of `factor` lies within one of `groups`, which has a code per row."""
        group_by_level, codes = np.zeros(self.bounds[-1], groups.dtype), self.codes[factor]
        group_by_level[codes] = groups
        return bool(np.array_equal(group_by_level[codes], groups))

    def compute_covariance_root(self, max_cells: int, task: Task) -> Floats | None:
        """Return the table `root` (levels × directions), or None if it would exceed `max_cells`.

        At unit dispersion, the variance of a row's summed effects is the inverse weight of its level of the
        largest factor, plus the squared norm of the sum of `root` over its levels.
        """
        levels, level_count = self._largest_levels, int(self.bounds[-1])
        indices = np.flatnonzero(self.level_weights)
        indices = indices[(indices < levels.start) | (indices >= levels.stop)]
        if level_count * len(indices) > max_cells:
            return None
        basis = np.zeros((level_count, len(indices)))
        basis[indices, np.arange(len(indices))] = scales = np.sqrt(self.inverse_weights[indices])
        values, vectors = np.linalg.eigh(self._multiply_complement(basis, task)[indices] * scales[:, None])
        is_positive = values > _EIGENVALUE_TOLERANCE
        root: Floats = basis @ (vectors[:, is_positive] / np.sqrt(values[is_positive]))
        return root

    def _sum_squares(self, values: Floats) -> float:
        return float(np.einsum("i,i,i->", self.weights, values, values))

    def _run_kernel(self, kernel: Callable[..., None], task: Task, *arrays: Array) -> None:
        for start in range(0, len(self.weights), _BLOCK_ROWS):
            task.check_cancelled()
            kernel(start, min(start + _BLOCK_ROWS, len(self.weights)), *arrays)

    def _multiply_blocks(
        self, sources: Sequence[int], targets: Sequence[int], effects: Floats, task: Task
    ) -> Floats:
        """Multiply `effects` by the blocks of the normal matrix from factors `sources` to `targets`."""
        totals = np.zeros_like(effects)
        for target in targets:
            levels = slice(*self.bounds[target : target + 2])
            for source in sources:
                if source == target:
                    totals[levels] += self.level_weights[levels, None] * effects[levels]
                    continue
                codes, weights = self._partitioned_rows
                arrays = codes[source], codes[target], weights, effects, totals
                self._run_kernel(kernels.add_cross_products, task, *arrays)
        return totals

    def _multiply_complement(self, effects: Floats, task: Task) -> Floats:
        """Return the Schur complement times `effects`, and set its largest factor to the implied values."""
        levels = self._largest_levels
        totals = self._multiply_blocks(self._others, [self.largest], effects, task)
        effects[levels] = -totals[levels] * self.inverse_weights[levels, None]
        return self._multiply_blocks(range(len(self.codes)), self._others, effects, task)

    def _solve_effects(self, totals: Floats, squares: Floats, task: Task) -> Floats:
        levels, inverse = self._largest_levels, self.inverse_weights[:, None]
        effects = np.zeros_like(totals)
        effects[levels] = totals[levels] * inverse[levels]
        residuals = totals - self._multiply_blocks([self.largest], self._others, effects, task)
        residuals[levels] = 0
        direction = residuals * inverse
        norms = np.einsum("ij,ij->j", residuals, direction)
        for _ in range(_MAX_ITERATIONS):
            if not (is_active := norms > _TOLERANCE**2 * squares).any():
                return effects
            product = self._multiply_complement(direction, task)
            curvatures = np.einsum("ij,ij->j", direction, product)
            is_active &= curvatures > 0
            steps = np.divide(norms, curvatures, out=np.zeros_like(norms), where=is_active)
            effects += steps * direction
            residuals -= steps * product
            preconditioned = residuals * inverse
            previous_norms, norms = norms, np.einsum("ij,ij->j", residuals, preconditioned) * is_active
            direction *= np.divide(norms, previous_norms, out=np.zeros_like(norms), where=is_active)
            direction += preconditioned
        raise InputError(
            f"The absorbed effects did not converge in {_MAX_ITERATIONS:,} iterations, because few rows "
            "connect their levels. Absorb fewer columns.",
            code="invalid_value",
        )

    def _count_components(self, left: int, right: int, task: Task) -> int:
        """Return the number of connected components of the graph whose edges join each row's two levels."""
        parents = np.arange(self.bounds[-1], dtype=np.int32)
        codes, weights = self._partitioned_rows
        arrays = codes[left], codes[right], weights, parents
        self._run_kernel(kernels.merge_components, task, *arrays)
        is_root = (parents == np.arange(len(parents))) & (self.level_weights > 0)
        # The root of a component is its highest code, which belongs to the later factor.
        later = max(left, right)
        return int(np.count_nonzero(is_root[self.bounds[later] : self.bounds[later + 1]]))
