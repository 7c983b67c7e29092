"""Trees as four flat arrays, 15 bytes a node, and the one kernel that predicts from them."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy import uint64

from regstudio.core.arrays import Array, Floats
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.solvers.jit import compile_kernel

_LANES = 8
_TRAVERSALS_PER_CALL = 2_000_000
_TRAVERSALS_PER_THREAD = 100_000
_BLOCK_BYTES = 2**19


class Trees(NamedTuple):
    """A node's children are adjacent, at offset `skip`; rows with `x[feature] <= cut` take the first.

    A row with NaN takes the second child where `missing_right` is set, and otherwise the first. An infinite
    `cut` therefore splits on missingness alone. A leaf has a `skip` of 0 and its prediction in `cut`.
    """

    skip: Array
    feature: Array
    cut: Floats
    missing_right: Array
    roots: Array

    def to_state(self) -> dict[str, Array]:
        return self._asdict()

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> Trees:
        # Trees saved in project formats 1 and 2 have no `missing_right`.
        arrays = {"missing_right": np.zeros(len(state["skip"]), bool), **state}
        return Trees(*(arrays[name] for name in Trees._fields))

    @staticmethod
    def allocate_nodes(node_count: int, roots: Array) -> Trees:
        skip, feature, cut, missing_right = (
            np.zeros(node_count, dtype) for dtype in (np.uint32, np.uint16, float, bool)
        )
        return Trees(skip, feature, cut, missing_right, roots)

    @staticmethod
    def from_single_tree(skip: Array, feature: Array, cut: Floats, missing_right: Array) -> Trees:
        roots = np.zeros(1, np.int64)
        return Trees(skip.astype(np.uint32), feature.astype(np.uint16), cut, missing_right.copy(), roots)

    @staticmethod
    def concatenate_all(parts: Sequence[Trees], task: Task) -> Trees:
        *starts, size = accumulate((len(part.skip) for part in parts), initial=0)
        roots = np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=True)])
        merged = Trees.allocate_nodes(size, roots)
        for part, start in zip(parts, starts, strict=True):
            task.check_cancelled()
            nodes = slice(start, start + len(part.skip))
            merged.skip[nodes], merged.feature[nodes], merged.cut[nodes] = part.skip, part.feature, part.cut
            merged.missing_right[nodes] = part.missing_right
        return merged

    def slice_trees(self, first: int, end: int) -> Trees:
        return self._replace(roots=self.roots[first:end])


def as_readonly(array: Array, dtype: type) -> Array:
    """Return a contiguous read-only view, so that Numba compiles only one signature."""
    view: Array = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def add_tree_predictions(trees: Trees, x: Floats, totals: Floats, task: Task) -> Floats:
    """Add each tree's prediction in turn to `totals`, and return it."""
    row_count = len(x)
    arrays = (
        as_readonly(trees.skip, np.uint32),
        as_readonly(trees.feature, np.uint16),
        as_readonly(trees.cut, np.float64),
        as_readonly(trees.missing_right, np.bool_),
    )
    roots = as_readonly(trees.roots, np.int64)
    # A block of rows should stay in the cache, unless the trees are so large that they matter more.
    block = max(256, _BLOCK_BYTES // (8 * max(1, x.shape[1])), min(2**17, len(trees.cut) // len(roots)))
    threads = max(1, min(task.jobs, row_count * len(roots) // _TRAVERSALS_PER_THREAD))
    blocks = threads * max(1, -(-row_count // (block * threads)))

    def predict_block(index: int, task: Task) -> None:
        row_slice = slice(row_count * index // blocks, row_count * (index + 1) // blocks)
        x_block = as_readonly(x[row_slice], np.float64)
        step = max(1, _TRAVERSALS_PER_CALL // max(1, len(x_block)))
        for first in range(0, len(roots), step):
            task.check_cancelled()
            if not _traverse_trees(*arrays, roots[first : first + step], x_block, totals[row_slice]):
                raise InputError("The saved trees are damaged. Fit the model again.", code="damaged_file")

    task.map(predict_block, range(blocks))
    return totals


@compile_kernel()
def _traverse_trees(
    skip: Array, feature: Array, cut: Floats, missing_right: Array, roots: Array, x: Floats, totals: Floats
) -> bool:
    """Add leaf values to `totals`, traversing `_LANES` rows without branches so that loads overlap.

    Saved trees may be damaged: it returns False rather than read outside an array.
    """
    flat_x, width = x.ravel(), uint64(x.shape[1])
    node_count = uint64(min(len(skip), len(feature), len(cut), len(missing_right)))
    nodes, starts = np.empty(_LANES, np.uint64), np.empty(_LANES, np.uint64)
    for root in roots:
        for first in range(0, len(x), _LANES):
            for lane in range(_LANES):
                nodes[lane], starts[lane] = root, uint64(min(first + lane, len(x) - 1)) * width
            is_active = uint64(1)
            while is_active:
                is_active = uint64(0)
                for lane in range(_LANES):
                    node = nodes[lane]
                    if node >= node_count or feature[node] >= width:
                        return False
                    step = uint64(skip[node])
                    value = flat_x[starts[lane] + feature[node]]
                    goes_right = missing_right[node] if np.isnan(value) else value > cut[node]
                    nodes[lane] = node + step + uint64(goes_right & (step != 0))
                    is_active |= step
            for lane in range(min(_LANES, len(x) - first)):
                totals[uint64(first + lane)] += cut[nodes[lane]]
    return True
