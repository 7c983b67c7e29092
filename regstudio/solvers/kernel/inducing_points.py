"""The Nyström approximation, which makes a kernel method's cost linear in the row count."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.batching import sample_rows
from regstudio.core.task import Task
from regstudio.solvers.kernel.kernel_functions import Kernel
from regstudio.solvers.linalg.cholesky import invert_lower, multiply_by_transpose
from regstudio.solvers.linalg.row_blocks import reduce_blocks

_POOL_SIZE = 3_000
_DRAW_BATCH_SIZE = 50
_RELATIVE_TOLERANCE = 1e-10
_ROWS_PER_BLOCK = 500


@dataclass(frozen=True, eq=False)
class InducingPoints:
    kernel: Kernel
    centers: Floats
    # The inverse of the Cholesky factor of the kernel among the centres.
    whitening: Floats

    def compute_features(self, x: Floats) -> Floats:
        """Return Nyström features, whose dot products approximate the kernel."""
        return multiply_by_transpose(self.kernel.compute_matrix(x, self.centers), self.whitening)


def select_inducing_points(
    kernel: Kernel, x: Floats, max_points: int, seed: int, task: Task
) -> InducingPoints:
    """Select rows by randomly pivoted Cholesky: sample in proportion to the residual diagonal."""
    rng = np.random.default_rng(seed)
    pool = x[sample_rows(len(x), _POOL_SIZE, seed)]
    unexplained = kernel.compute_diagonal(pool)
    tolerance = _RELATIVE_TOLERANCE * unexplained
    factor = np.zeros((max_points + _DRAW_BATCH_SIZE, len(pool)))
    pivots: list[int] = []
    while len(pivots) < max_points and (weights := np.where(unexplained > tolerance, unexplained, 0.0)).any():
        task.check_cancelled()
        drawn = rng.choice(len(pool), _DRAW_BATCH_SIZE, p=weights / weights.sum())
        pivot_count = len(pivots)
        residuals = (
            kernel.compute_matrix(pool[drawn], pool) - factor[:pivot_count, drawn].T @ factor[:pivot_count]
        )
        for row, residual in zip(drawn, residuals, strict=True):
            # Rejection sampling corrects for the decrease in the residual diagonal since the draw.
            if len(pivots) == max_points or unexplained[row] <= max(
                tolerance[row], rng.random() * weights[row]
            ):
                continue
            recent = factor[pivot_count : len(pivots)]
            column = (residual - recent[:, row] @ recent) / np.sqrt(unexplained[row])
            factor[len(pivots)] = column
            unexplained -= column * column
            unexplained[row] = 0.0
            pivots.append(row)
    return InducingPoints(kernel, pool[pivots], invert_lower(np.tril(factor[: len(pivots), pivots].T)))


def build_normal_equations(
    features: Callable[[Floats], Floats], count: int, x: Floats, y: Floats, weights: Floats, task: Task
) -> tuple[Floats, Floats]:
    """Return FᵀWF and FᵀWy for the `count` features F of `x`, computed in row blocks."""

    def process_block(rows: slice) -> tuple[Floats, Floats]:
        root = np.sqrt(weights[rows])
        weighted = features(x[rows])
        weighted *= root[:, None]
        return weighted.T @ weighted, (root * y[rows]) @ weighted

    def add_results(total: tuple[Floats, Floats], partial: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        return np.add(total[0], partial[0], out=total[0]), total[1] + partial[1]

    return reduce_blocks(
        process_block, add_results, (len(x), count), task, max(_ROWS_PER_BLOCK, count, 90_000 // count)
    )
