"""Support vector regression by sequential minimal optimisation, a working set at a time.

It minimises ½ βᵀKβ − yᵀβ + ε‖β‖₁ subject to Σβ = 0 and |β| ≤ bound. The kernel is recomputed when needed,
which is quicker than reading a stored one from memory unless the columns are many.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.batching import map_rows
from regstudio.core.task import Task
from regstudio.solvers.kernel.kernel_functions import Kernel
from regstudio.solvers.kernel.smo_kernels import TILE_SIZE, compute_kernel_sums, optimize_pairs

_WORKING_SET_SIZE = 512
_STEPS_PER_SET = 20_000
_SET_GAP_RATIO = 0.1
_ROUND_GAP_RATIO = 0.1
_MAX_COORDINATE = 1e15
_MIN_PRECOMPUTE_COLUMNS = 48
_MAX_PRECOMPUTE_ROWS = 6_000
_TABLE_BLOCK_SIZE = 500
_NO_TABLE = np.empty((0, 0), np.float32)


def _scale_points(kernel: Kernel, x: Floats, center: Floats) -> Array:
    """Return `x` as float32, scaled by the kernel's constants and padded to a multiple of 4 columns."""
    rows = (
        kernel.compute_factors(x)
        if kernel.name == "poly"
        else (x - center) * math.sqrt(kernel.gamma / math.log(2))
    )
    points = np.zeros((len(rows), -(-rows.shape[1] // 4) * 4), np.float32)
    points[:, : rows.shape[1]] = np.clip(rows, -_MAX_COORDINATE, _MAX_COORDINATE)
    return points


def _to_tiles(points: Array) -> Array:
    padded = np.zeros((-(-len(points) // TILE_SIZE) * TILE_SIZE, points.shape[1]), np.float32)
    padded[: len(points)] = points
    return padded.reshape(-1, TILE_SIZE, points.shape[1]).transpose(0, 2, 1).copy()


def _precompute_kernel(kernel: Kernel, x: Floats, task: Task) -> Array:
    """Return the full float32 kernel matrix, computed in square blocks."""
    table = np.empty((len(x), len(x)), np.float32)

    def fill_block(block: tuple[slice, slice], _: Task) -> None:
        rows, columns = block
        table[rows, columns] = kernel.compute_matrix(x[rows], x[columns])
        table[columns, rows] = table[rows, columns].T

    slices = [slice(start, start + _TABLE_BLOCK_SIZE) for start in range(0, len(x), _TABLE_BLOCK_SIZE)]
    task.map(fill_block, combinations_with_replacement(slices, 2))
    return table


def _sum_kernels(tiles: Array, points: Array, coef: Floats, degree: int, table: Array, task: Task) -> Floats:
    cost = len(points) * (8 + points.shape[1]) * TILE_SIZE / 400
    return map_rows(lambda batch: compute_kernel_sums(batch, points, coef, degree, table), tiles, cost, task)


def compute_rbf_sums(kernel: Kernel, x: Floats, centers: Floats, coef: Floats, task: Task) -> Floats:
    """Return `kernel.compute_matrix(x, centers) @ coef` in single precision, about ten times faster."""
    if coef.shape != centers.shape[:1] or x.shape[1:] != centers.shape[1:]:
        raise ValueError(
            f"The shapes of x {x.shape}, centers {centers.shape} and coef {coef.shape} do not match."
        )
    if not len(centers):
        return np.zeros(len(x))
    median = np.median(centers, axis=0)
    tiles = _to_tiles(_scale_points(kernel, x, median))
    return _sum_kernels(
        tiles, _scale_points(kernel, centers, median), np.array(coef, float), 0, _NO_TABLE, task
    )[: len(x)]


@dataclass(eq=False)
class DualProblem:
    """The state of the optimisation. `residual` is y − Kβ, without the intercept."""

    points: Array
    degree: int
    table: Array
    epsilon: float
    bound: Floats
    beta: Floats
    residual: Floats

    @staticmethod
    def from_data(
        kernel: Kernel, x: Floats, y: Floats, bound: Floats, epsilon: float, task: Task
    ) -> DualProblem:
        if x.shape[1] >= _MIN_PRECOMPUTE_COLUMNS and len(x) <= _MAX_PRECOMPUTE_ROWS:
            points = np.arange(len(x), dtype=np.float32)[:, None].copy()
            table = _precompute_kernel(kernel, x, task.without_progress())
        else:
            points, table = _scale_points(kernel, x, np.median(x, axis=0)), _NO_TABLE
        degree = kernel.degree if kernel.name == "poly" else 0
        return DualProblem(points, degree, table, epsilon, bound, np.zeros(len(y)), y.copy())

    def compute_margins(self) -> tuple[Floats, Floats]:
        """Return the gain from increasing and the cost of decreasing each β. At the optimum, gain ≤ cost."""
        gain = self.residual + np.where(self.beta < 0, self.epsilon, -self.epsilon)
        cost = self.residual + np.where(self.beta > 0, -self.epsilon, self.epsilon)
        gain[self.beta >= self.bound] = -np.inf
        cost[self.beta <= -self.bound] = np.inf
        return gain, cost

    def compute_intercept(self) -> float:
        gain, cost = self.compute_margins()
        is_free = gain == cost
        return float(gain[is_free].mean() if is_free.any() else (gain.max() + cost.min()) / 2)

    def run_smo(self, tolerance: float, max_iter: int, task: Task) -> bool:
        """Run SMO and return whether it converged. Each round shrinks the problem to the active rows."""
        initial_gap = 0.0
        while True:
            gain, cost = self.compute_margins()
            max_gain, min_cost = gain.max(), cost.min()
            gap = max_gain - min_cost
            if gap <= tolerance or max_iter <= 0 or not np.isfinite(gap):
                return bool(gap <= tolerance)
            initial_gap = max(initial_gap, gap)
            target_gap = max(tolerance, _ROUND_GAP_RATIO * gap)
            start, end = (
                math.log(initial_gap / value) / math.log(initial_gap / tolerance)
                for value in (gap, target_gap)
            )
            active = (gain > min_cost - gap) | (cost < max_gain + gap)
            subproblem = self._take_rows(np.flatnonzero(active))
            max_iter -= subproblem._reduce_gap(target_gap, max_iter, task.create_subtask(start, end))
            change = subproblem.beta - self.beta[active]
            self.beta[active], self.residual[active] = subproblem.beta, subproblem.residual
            if not active.all():
                changed, inactive = np.flatnonzero(change), np.flatnonzero(~active)
                sums = _sum_kernels(
                    _to_tiles(self.points[inactive]),
                    subproblem.points[changed],
                    change[changed],
                    self.degree,
                    self.table,
                    task.without_progress(),
                )
                self.residual[inactive] -= sums[: len(inactive)]

    def _take_rows(self, rows: Ints) -> DualProblem:
        arrays = {name: getattr(self, name)[rows] for name in ("points", "bound", "beta", "residual")}
        return replace(self, **arrays)

    def _reduce_gap(self, target_gap: float, max_iter: int, task: Task) -> int:
        tiles = _to_tiles(self.points)
        steps = 0
        retained: Ints = np.empty(0, np.intp)
        while steps < max_iter:
            gain, cost = self.compute_margins()
            max_gain, min_cost = gain.max(), cost.min()
            if not max_gain - min_cost > target_gap:
                break
            # A round takes about a step per row, and the gap hardly moves until its end.
            task.report_progress(steps / (steps + len(gain)))
            rows = _select_working_set(gain, cost, retained)
            points, beta, bound = self.points[rows], self.beta[rows], self.bound[rows]
            # A set that changes nothing still counts, so that the loop always ends.
            steps += 100 + optimize_pairs(
                _to_tiles(points),
                points,
                self.degree,
                self.table,
                self.residual[rows] - (max_gain + min_cost) / 2,
                beta,
                bound,
                self.epsilon,
                max(0.8 * target_gap, _SET_GAP_RATIO * (max_gain - min_cost)),
                _STEPS_PER_SET,
            )
            change = beta - self.beta[rows]
            changed = np.flatnonzero(change)
            self.beta[rows] = beta
            sums = _sum_kernels(
                tiles, points[changed], change[changed], self.degree, self.table, task.without_progress()
            )
            self.residual -= sums[: len(self.beta)]
            retained = rows[(beta != 0) & (np.abs(beta) < bound)][-_WORKING_SET_SIZE // 2 :]
        return steps


def _select_working_set(gain: Floats, cost: Floats, retained: Ints) -> Ints:
    """Return `retained` plus the rows with the largest `gain` and the smallest `cost`."""
    if len(gain) <= _WORKING_SET_SIZE:
        return np.arange(len(gain))
    half_size = (_WORKING_SET_SIZE - len(retained)) // 2
    gain[retained], cost[retained] = -np.inf, np.inf
    up_rows = np.argpartition(-gain, half_size)[:half_size]
    down_rows = np.argpartition(cost, half_size)[:half_size]
    is_new = np.zeros(len(gain), np.bool_)
    is_new[up_rows] = is_new[down_rows] = True
    is_new[retained] = False
    return np.concatenate([retained, np.flatnonzero(is_new)])
