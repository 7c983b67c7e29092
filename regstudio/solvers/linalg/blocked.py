"""Products and decompositions of large matrices, in steps short enough to cancel.

They report no progress. Small matrices go straight to NumPy.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.core.uninterruptible import run_uninterruptible
from regstudio.solvers.linalg.cholesky import compute_cholesky, invert_lower, solve_factored
from regstudio.solvers.linalg.row_blocks import STEP_PRODUCTS, sum_blocks

_MAX_DIRECT_SIZE = 640
_PANEL = 256
_PANEL_ROWS = 1024
# NumPy holds the GIL through the QR of a narrow panel, so it must be over quickly.
_QR_PANEL = 64
_MEMORY_HINT = "Use fewer columns or levels."


def compute_cross_product(x: Floats) -> Floats:
    return x.T @ x


def compute_squared_norms(x: Floats) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", x, x)
    return norms


def multiply_matrices(left: Floats, right: Floats, task: Task) -> Floats:
    """Return `left @ right`, computed in cancellable row blocks."""
    step = max(16, STEP_PRODUCTS // max(1, right.size))
    result = np.empty((len(left), right.shape[1]))

    def fill_block(first: int, _: Task) -> None:
        np.matmul(left[first : first + step], right, out=result[first : first + step])

    task.without_progress().map(fill_block, range(0, len(left), step))
    return result


def accumulate_gram(get_rows: Callable[[slice], Floats], shape: tuple[int, ...], task: Task) -> Floats:
    """Return `x.T @ x` for a matrix of the given `shape` whose row blocks come from `get_rows`."""
    count, width = shape
    if width <= 2 * _MAX_DIRECT_SIZE:
        return sum_blocks(lambda rows: compute_cross_product(get_rows(rows)), shape, task)
    require_memory(40 * width**2, "A fit on so many columns", _MEMORY_HINT)
    gram, starts = np.zeros((width, width)), range(0, width, _PANEL)

    def add_panel(block: Floats, start: int, _: Task) -> None:
        panel = slice(start, start + _PANEL)
        gram[panel, panel] += compute_cross_product(block[:, panel])
        gram[panel, :start] += block[:, panel].T @ block[:, :start]

    for first in range(0, count, _PANEL_ROWS):
        block = get_rows(slice(first, min(first + _PANEL_ROWS, count)))
        task.without_progress().map(partial(add_panel, block), starts[::-1])
        task.report_progress(first / count)
    for start in starts:
        task.check_cancelled()
        gram[:start, start : start + _PANEL] = gram[start : start + _PANEL, :start].T
    return gram


def compute_gram(x: Floats, task: Task) -> Floats:
    """`x.T @ x`."""
    if x.size * x.shape[1] <= STEP_PRODUCTS:
        return compute_cross_product(x)
    return accumulate_gram(x.__getitem__, x.shape, task.without_progress())


def compute_r_factor(x: Floats, task: Task) -> Floats:
    """Return the R factor of the QR decomposition of `x`."""
    size = min(x.shape)
    if x.size * size <= STEP_PRODUCTS / 4 or size <= _QR_PANEL:
        return np.asarray(np.linalg.qr(x, mode="r"))
    task.check_cancelled()
    matrix = np.array(x, order="F")
    for start in range(0, size, _QR_PANEL):
        task.check_cancelled()
        _apply_householder(matrix[start:, start:], min(_QR_PANEL, size - start), task.without_progress())
    return np.ascontiguousarray(matrix[:size])


def _apply_householder(submatrix: Floats, count: int, task: Task) -> None:
    """Make the first `count` columns triangular, and apply the same Householder reflections to the rest."""
    packed, tau = np.linalg.qr(submatrix[:, :count], mode="raw")
    submatrix[:, :count] = np.triu(packed.T)
    reflectors = np.triu(packed, 1) + np.eye(*packed.shape)
    combined = np.linalg.solve(
        np.eye(count) + tau[:, None] * np.tril(reflectors @ reflectors.T, -1), np.diag(tau)
    )

    def update_panel(first: int, _: Task) -> None:
        columns = submatrix[:, first : first + _PANEL].T
        columns -= (columns @ reflectors.T @ combined.T) @ reflectors

    task.map(update_panel, range(count, submatrix.shape[1], _PANEL))


def invert_upper(upper: Floats, task: Task) -> Floats:
    return invert_lower(upper.T, task.without_progress()).T


def make_spd_solver(matrix: Floats, task: Task) -> Callable[[Floats], Floats]:
    """Return a solver for `matrix`, which is positive definite up to rounding error."""
    if len(matrix) > _MAX_DIRECT_SIZE:
        try:
            return partial(solve_factored, compute_cholesky(matrix, task))
        except np.linalg.LinAlgError:
            return lambda right: run_uninterruptible(
                lambda: np.linalg.solve(matrix, right).astype(float), task
            )
    return lambda right: np.linalg.solve(matrix, right).astype(float)


def compute_eigh(symmetric: Floats, task: Task) -> tuple[Floats, Floats]:
    """Return the eigenvalues in ascending order and the eigenvectors as columns."""
    require_memory(32 * symmetric.size, "A fit on so many columns", _MEMORY_HINT)
    decompose = partial(np.linalg.eigh, symmetric)
    values, vectors = (
        decompose() if len(symmetric) <= _MAX_DIRECT_SIZE else run_uninterruptible(decompose, task)
    )
    return values, vectors


def compute_svd(x: Floats, task: Task) -> tuple[Floats, Floats, Floats]:
    """Return the thin SVD (U, s, Vᵀ), with the singular values in descending order."""
    require_memory(32 * x.size + 32 * min(x.shape) ** 2, "A fit on so many columns", _MEMORY_HINT)
    decompose = partial(np.linalg.svd, x, full_matrices=False)
    left, values, right = (
        decompose() if x.size * min(x.shape) <= STEP_PRODUCTS / 30 else run_uninterruptible(decompose, task)
    )
    return left, values, right
