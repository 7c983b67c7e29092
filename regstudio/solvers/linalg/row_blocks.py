"""Map and reduce over cache-sized row blocks, with results independent of the thread count."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Protocol

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task

# Multiplications that take about a tenth of a second.
STEP_PRODUCTS = 3 * 10**9
_BLOCK_CELLS = 90_000
_MIN_BLOCK_ROWS = 1024
_MIN_BLOCKS_PER_THREAD = 8


class Matrix(Protocol):
    """An array, or anything that makes its rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Floats: ...


def reduce_blocks[Part](
    function: Callable[[slice], Part],
    merge: Callable[[Part, Part], Part],
    shape: tuple[int, ...],
    task: Task,
    block_rows: int | None = None,
) -> Part:
    """Apply `function` to each row block and `merge` the results in an order fixed by `shape`."""
    count, width = shape
    # A block is often multiplied by a square matrix.
    min_rows = min(_MIN_BLOCK_ROWS, max(32, STEP_PRODUCTS // (width + 1) ** 2))
    step = block_rows or max(min_rows, _BLOCK_CELLS // (width + 2))
    blocks = [slice(start, min(start + step, count)) for start in range(0, max(count, 1), step)]
    # Use fewer stripes for a wide matrix, whose partial results and blocks are large.
    stripes = max(
        1, min(16, len(blocks) // _MIN_BLOCKS_PER_THREAD) if width < 500 else min(2, len(blocks) // 2)
    )

    def run_stripe(stripe: int, task: Task) -> Part:
        def run_block(rows: slice) -> Part:
            task.report_progress(rows.start / max(count, 1))
            return function(rows)

        return reduce(merge, map(run_block, blocks[stripe::stripes]))

    return reduce(merge, task.map(run_stripe, range(stripes)))


def sum_blocks(function: Callable[[slice], Any], shape: tuple[int, ...], task: Task) -> Floats:
    return np.asarray(reduce_blocks(function, np.add, shape, task))


def map_blocks(
    function: Callable[[slice], Floats], shape: tuple[int, ...], task: Task, *trailing: int
) -> Floats:
    """Concatenate `function` over row blocks. Each row gives a scalar or an array of shape `trailing`."""
    values = np.empty((shape[0], *trailing))

    def fill_block(rows: slice) -> None:
        values[rows] = function(rows)

    reduce_blocks(fill_block, lambda first, second: None, shape, task)
    return values


def compute_linear_predictor(x: Matrix, coef: Floats, task: Task) -> Floats:
    """`coef[0] + x @ coef[1:]`."""
    slopes = coef[1:]
    return map_blocks(lambda rows: x[rows] @ slopes + coef[0], x.shape, task)
