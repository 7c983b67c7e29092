"""Triangular solves from NumPy's matrix products, because SciPy's hold the GIL for seconds."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task

_BLOCK = 64
_PANEL = 160
_SERIAL_TASK = Task(jobs=1)


def compute_cholesky(symmetric: Floats, task: Task = _SERIAL_TASK) -> Floats:
    """Return the lower Cholesky factor. Large matrices use panels, for cancellation and fewer copies."""
    size = len(symmetric)
    if size <= 4 * _PANEL:
        return np.asarray(np.linalg.cholesky(symmetric), float)
    lower = np.zeros((size, size))
    for start in range(0, size, 2 * _BLOCK):
        _factorize_panel(symmetric, lower, slice(start, start + 2 * _BLOCK), task.without_progress())
    return lower


def _factorize_panel(symmetric: Floats, lower: Floats, panel: slice, task: Task) -> None:
    factored = lower[panel, : panel.start]
    pivot_block = lower[panel, panel] = compute_cholesky(symmetric[panel, panel] - factored @ factored.T)
    inverse = invert_lower(pivot_block).T
    nearly_singular = np.diagonal(pivot_block).min() < 1e-2 * np.diagonal(pivot_block).max()

    def fill_block(first: int, _: Task) -> None:
        rows = slice(first, first + 2 * _PANEL)
        residual = symmetric[rows, panel] - lower[rows, : panel.start] @ factored.T
        below = residual @ inverse
        # One step of iterative refinement recovers the digits lost to the ill-conditioned inverse.
        if nearly_singular:
            below += (residual - below @ pivot_block.T) @ inverse
        lower[rows, panel] = below

    task.map(fill_block, range(panel.stop, len(lower), 2 * _PANEL))


def solve_lower(lower: Floats, right: Floats) -> Floats:
    solution = np.empty(right.shape)
    for start in range(0, len(lower), _BLOCK):
        block = slice(start, start + _BLOCK)
        residual = right[block] - lower[block, :start] @ solution[:start]
        solution[block] = np.linalg.solve(lower[block, block], residual)
    return solution


def solve_factored(lower: Floats, right: Floats) -> Floats:
    """Solve `lower @ lower.T @ solution = right`."""
    solution = solve_lower(lower, right)
    for start in reversed(range(0, len(lower), _BLOCK)):
        block, after = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
        residual = solution[block] - solution[after] @ lower[after, block]
        solution[block] = np.linalg.solve(lower[block, block].T, residual)
    return solution


def multiply_by_transpose(a: Floats, lower: Floats) -> Floats:
    """`a @ lower.T`, skipping the zeros."""
    product = np.empty((len(a), len(lower)))
    for start in range(0, len(lower), _PANEL):
        end = start + _PANEL
        np.matmul(a[:, :end], lower[start:end, :end].T, out=product[:, start:end])
    return product


def compute_lower_gram(lower: Floats, task: Task) -> Floats:
    """`lower.T @ lower`, skipping the zeros."""
    gram = np.empty(lower.shape)

    def fill_block(start: int, _: Task) -> None:
        end = start + _PANEL
        np.matmul(lower[start:, start:end].T, lower[start:, :end], out=gram[start:end, :end])
        gram[:start, start:end] = gram[start:end, :start].T

    task.map(fill_block, range(0, len(lower), _PANEL))
    return gram


def invert_lower(lower: Floats, task: Task = _SERIAL_TASK) -> Floats:
    inverse = np.zeros(lower.shape)
    step = _PANEL if len(lower) > _PANEL else _BLOCK // 2
    blocks = [slice(start, start + step) for start in range(0, len(lower), step)]
    for block in blocks:
        task.check_cancelled()
        pivot_block = lower[block, block]
        # An upper triangle is inverted without swapping rows, which would cost digits.
        inverse[block, block] = (
            invert_lower(pivot_block) if step == _PANEL else np.linalg.inv(pivot_block.T).T
        )

    def fill_block(columns: slice, _: Task) -> None:
        for rows in blocks[columns.stop // step :]:
            task.check_cancelled()
            above = slice(columns.start, rows.start)
            inverse[rows, columns] = inverse[rows, rows] @ -(lower[rows, above] @ inverse[above, columns])

    task.map(fill_block, blocks[:-1])
    return inverse
