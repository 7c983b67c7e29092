"""Weighted least squares in one pass over the rows.

Coefficient vectors always have the intercept at index 0, and hold 0 for every omitted term.
"""

from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import (
    accumulate_gram,
    compute_r_factor,
    compute_squared_norms,
    invert_upper,
)
from regstudio.solvers.linalg.cholesky import compute_cholesky
from regstudio.solvers.linalg.refinement import MAX_REFINED_CELLS, refine_solution
from regstudio.solvers.linalg.row_blocks import Matrix, map_blocks, reduce_blocks, sum_blocks

# A column is aliased when the earlier ones leave less than this share of its spread. R's 1e-7 would
# drop a term of NIST's Filip.
ALIAS_TOLERANCE = 2e-8
_ROUNDING = 8 * np.finfo(float).eps
# Cross products lose about as many digits as the largest variance inflation has. Beyond this, QR is used.
_MAX_VIF = 1e4
# Relative to the diagonal entry: above the rounding of cross products, far below a tolerable pivot.
_REDUNDANT_PIVOT = 1e-10
_QR_ROWS = 2048
_MEMORY_ERROR_TEXT = "Least squares on so many columns", "Use fewer columns or levels."


@dataclass(frozen=True, eq=False)
class GramFactor:
    """With A = [1, x - shift] and weights W, the inverse of A'WA over the kept columns is root @ root.T."""

    shift: Floats
    retained: Mask
    root: Floats

    @property
    def rank(self) -> int:
        return int(self.root.shape[1])

    def whiten_rows(self, x: Floats) -> Floats:
        """Transform `x` to coordinates in which the weighted training columns are orthonormal."""
        # Column-major, since NumPy is slow along rows as short as these.
        whitened: Floats = (self.root[1:].T @ (x - self.shift).T).T
        whitened += self.root[0]
        return whitened

    def unshift_coefficients(self, values: Floats) -> Floats:
        """Convert coefficients (a vector or columns) for [1, x - shift] to those for [1, x]."""
        result = values.copy()
        result[0] -= self.shift @ values[1:]
        return result

    def solve_target(self, x: Matrix, weighted_y: Floats, task: Task) -> Solution:
        """Solve for a new target, premultiplied by the weights, reusing this factorization."""
        moments = sum_blocks(lambda rows: weighted_y[rows] @ x[rows], x.shape, task)
        total = weighted_y.sum()
        effects = np.append(total, moments - total * self.shift) @ self.root
        return Solution(self, self.unshift_coefficients(self.root @ effects), effects)

    def compute_leverage(self, x: Matrix, weights: Floats | None, task: Task) -> Floats:
        leverage = map_blocks(lambda rows: compute_squared_norms(self.whiten_rows(x[rows])), x.shape, task)
        if weights is not None:
            leverage *= weights
        return np.minimum(leverage, 1.0, out=leverage)


@dataclass(frozen=True, eq=False)
class Solution:
    factor: GramFactor
    coef: Floats
    # The fitted values in the factor's whitened coordinates.
    effects: Floats


@dataclass(frozen=True, eq=False)
class QrFactor:
    """The rows reduced to at most one per column: upper'upper = A'WA and upper'target = A'W(y - y_shift)."""

    upper: Floats
    target: Floats
    shift: Floats
    y_shift: float
    row_count: int
    # Which of the intercept and the columns `upper` holds.
    present: Mask
    # The inverse of `upper`, where it is known to be well conditioned.
    inverse: Floats | None = None

    def take_leading_columns(self, columns: int) -> QrFactor:
        """Return the factorization of the first `columns` columns of x."""
        present = self.present[: columns + 1]
        size = int(present.sum())
        return replace(
            self,
            upper=self.upper[:size, :size],
            target=self.target[:size],
            shift=self.shift[:columns],
            present=present,
            inverse=None if self.inverse is None else self.inverse[:size, :size],
        )

    def with_ridge_penalty(self, alpha: float, task: Task) -> QrFactor:
        """Return the factorization with an L2 penalty `alpha` on all coefficients but the intercept."""
        size = self.upper.shape[1]
        penalty = np.sqrt(alpha) * np.eye(size, size + 1)[int(self.present[0]) :]
        stacked = compute_r_factor(np.vstack([np.column_stack([self.upper, self.target]), penalty]), task)
        return replace(
            self,
            upper=stacked[:size, :size],
            target=stacked[:size, size],
            row_count=self.row_count + size,
            inverse=None,
        )

    def solve_coefficients(self, task: Task, tolerance: float = ALIAS_TOLERANCE) -> Solution:
        """Solve for the coefficients. Of linearly dependent columns, drop the later one, as R does."""
        retained, inverse, effects = self.present.copy(), self.inverse, self.target
        if inverse is None:
            independent, upper, effects = self._find_independent_columns(task, tolerance)
            retained[self.present] = independent
            inverse = invert_upper(upper, task)
        root = np.zeros((len(retained), len(inverse)))
        root[retained] = inverse
        factor = GramFactor(self.shift, retained, root)
        coef = factor.unshift_coefficients(root @ effects)
        coef[0] += self.y_shift
        if retained[0]:
            effects = np.append(effects[0] + self.y_shift * self.upper[0, 0], effects[1:])
        return Solution(factor, coef, effects)

    def _find_independent_columns(self, task: Task, tolerance: float) -> tuple[Mask, Floats, Floats]:
        work = np.column_stack([self.upper, self.target])
        thresholds = tolerance * np.linalg.norm(self.upper, axis=0)
        independent = np.zeros(len(thresholds), dtype=bool)
        rank = 0
        for column in range(len(thresholds)):
            if rank == min(self.row_count, len(work)):
                break
            submatrix = work[rank : column + 1, column:]
            norm = np.linalg.norm(submatrix[:, 0])
            if norm <= thresholds[column]:
                continue
            if len(submatrix) > 1:
                task.check_cancelled()
                reflector = submatrix[:, 0].copy()
                reflector[0] += np.copysign(norm, reflector[0])
                submatrix -= np.outer(reflector, (2 / (reflector @ reflector)) * (reflector @ submatrix))
            independent[column] = True
            rank += 1
        return independent, np.triu(work[:rank, :-1][:, independent]), work[:rank, -1]


def solve_least_squares(
    x: Matrix, y: Floats, weights: Floats | None, task: Task, intercept: bool = True
) -> Solution:
    """Solve weighted least squares, with iterative refinement up to `MAX_REFINED_CELLS` cells."""
    solution = _solve_leading_columns(x, y, weights, task, intercept)
    solution = solution or compute_qr_factor(x, y, weights, task, intercept).solve_coefficients(task)
    if x.shape[0] * x.shape[1] > MAX_REFINED_CELLS:
        return solution
    factor = solution.factor
    return replace(
        solution,
        coef=refine_solution(x[:], 0.0, y, weights, solution.coef, factor.unshift_coefficients(factor.root)),
    )


def _solve_leading_columns(
    x: Matrix, y: Floats, weights: Floats | None, task: Task, intercept: bool
) -> Solution | None:
    """Solve a wide problem on its leading columns if they have full row rank; else return None."""
    count, width = x.shape
    leading = count + count // 4 + 8
    if width < 2 * leading:
        return None
    solution = compute_qr_factor(x[:][:, :leading], y, weights, task, intercept).solve_coefficients(task)
    if solution.factor.rank < (count if weights is None else np.count_nonzero(weights)):
        return None
    factor, padding = solution.factor, (0, width - leading)
    padded_factor = GramFactor(
        np.pad(factor.shift, padding),
        np.pad(factor.retained, padding),
        np.pad(factor.root, (padding, (0, 0))),
    )
    return Solution(padded_factor, np.pad(solution.coef, padding), solution.effects)


def compute_qr_factor(
    x: Matrix,
    y: Floats,
    weights: Floats | None,
    task: Task,
    intercept: bool = True,
    column_mask: Mask | None = None,
    dummy_mask: Mask | None = None,
) -> QrFactor:
    """Factorize [1, x] by Cholesky or QR. `column_mask` selects the columns kept by an earlier fit.

    `dummy_mask` marks columns that may be redundant by construction, which does not call for QR.
    """
    count, width = x.shape
    require_memory(64 * min(count, width) * width, *_MEMORY_ERROR_TEXT)
    sample = slice(None, None, max(1, count // 64))
    shift = _compute_high_median(x[sample]) if intercept else np.zeros(width)
    y_shift = float(_compute_high_median(y[sample])) if intercept else 0.0
    present = np.append(intercept, np.ones(width, dtype=bool)) if column_mask is None else column_mask.copy()
    rows_used = count if weights is None else int(np.count_nonzero(weights))

    def build_block(rows: slice) -> Floats:
        matrix = np.empty((rows.stop - rows.start, width + 2), order="F")
        matrix[:, 0] = 1.0
        np.subtract(x[rows], shift, out=matrix[:, 1:-1])
        np.subtract(y[rows], y_shift, out=matrix[:, -1])
        if weights is not None:
            matrix *= np.sqrt(weights[rows])[:, None]
        return matrix

    is_tall = rows_used > width
    if is_tall:
        gram = accumulate_gram(build_block, (count, width + 2), task)
        squares = gram.diagonal()
    else:
        squares = sum_blocks(lambda rows: compute_squared_norms(build_block(rows).T), x.shape, task)
    if column_mask is None:
        present[1:] = np.sqrt(squares[1:-1]) > _ROUNDING * np.abs(shift) * np.sqrt(squares[0])
    if is_tall and (factors := _try_cholesky(gram[np.ix_(*[np.flatnonzero(present)] * 2)], task)) is not None:
        upper, inverse = factors
        return QrFactor(upper, gram[:-1, -1][present] @ inverse, shift, y_shift, rows_used, present, inverse)
    with_target = np.append(present, True)
    if is_tall and dummy_mask is not None and dummy_mask.any():
        may_be_redundant = np.append(False, dummy_mask)[present]
        factor = _cholesky_with_redundancy(gram[np.ix_(with_target, with_target)], may_be_redundant, task)
        if factor is not None:
            return QrFactor(factor[:, :-1], factor[:, -1], shift, y_shift, rows_used, present)

    size, block_rows = int(present.sum()), max(_QR_ROWS, 4 * width)
    require_memory(32 * min(count, block_rows) * width, *_MEMORY_ERROR_TEXT)
    r_factor = reduce_blocks(
        lambda rows: compute_r_factor(build_block(rows)[:, with_target], task),
        lambda first, second: compute_r_factor(np.vstack([first, second]), task),
        x.shape,
        task,
        block_rows,
    )
    return QrFactor(r_factor[:size, :size], r_factor[:size, size], shift, y_shift, rows_used, present)


def _compute_high_median(values: Floats) -> Floats:
    """Return the high median: an observed value, so that a shifted constant column is exactly zero."""
    median: Floats = np.sort(values, axis=0)[len(values) // 2]
    return median


def _cholesky_with_redundancy(gram: Floats, may_be_redundant: Mask, task: Task) -> Floats | None:
    """Return the upper factor of `gram` (target last), with a zero row per redundant column.

    Return None if the other columns are ill conditioned.
    """
    size = len(may_be_redundant)
    upper, independent = np.zeros((size, size + 1)), np.zeros(size, bool)
    for index in range(size):
        row = gram[index, index:] - upper[:index, index] @ upper[:index, index:]
        if row[0] > _REDUNDANT_PIVOT * gram[index, index]:
            upper[index, index:], independent[index] = row / np.sqrt(row[0]), True
        elif not may_be_redundant[index]:
            return None
    indices = np.flatnonzero(independent)
    return None if _try_cholesky(gram[np.ix_(indices, indices)], task) is None else upper


def _try_cholesky(gram: Floats, task: Task) -> tuple[Floats, Floats] | None:
    try:
        upper = compute_cholesky(gram, task).T
    except np.linalg.LinAlgError:
        return None
    inverse = invert_upper(upper, task)
    well_conditioned = np.all(compute_squared_norms(inverse) * gram.diagonal() < _MAX_VIF)
    return (upper, inverse) if well_conditioned else None
