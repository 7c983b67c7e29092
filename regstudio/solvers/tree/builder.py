"""Tree and forest construction, and prediction from truncated trees for tuning."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy import uint64

from regstudio.core.arrays import Array, Floats
from regstudio.core.errors import Cancelled
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.solvers.jit import compile_kernel
from regstudio.solvers.tree.feature_layout import build_column_layout
from regstudio.solvers.tree.nodes import Trees, add_tree_predictions, as_readonly
from regstudio.solvers.tree.splits import draw_bootstrap, initialize_root, split_nodes

# With this many columns for each one drawn, sorting the drawn ones beats keeping them all sorted.
_LAZY_SORT_RATIO = 4
_TREES_PER_BATCH = 25
_MIN_CELLS_TO_POLL = 5_000_000


class TreeLimits(NamedTuple):
    max_depth: int
    min_split: int
    min_leaf: int
    max_features: int
    min_decrease: float
    # Each node's value is averaged with this many rows at the target's mean.
    smoothing: float = 0.0
    # Each drawn column offers one uniform threshold instead of its best one.
    has_random_thresholds: bool = False


class FullTree(NamedTuple):
    """A tree with node statistics. `threshold` and `gain` (squared error decrease) are unset at leaves."""

    skip: Array
    feature: Array
    threshold: Floats
    value: Floats
    sizes: Array
    gain: Floats
    missing_right: Array

    def to_trees(self) -> Trees:
        return Trees.from_single_tree(
            self.skip, self.feature, np.where(self.skip, self.threshold, self.value), self.missing_right
        )

    def sum_gain_by_column(self, width: int) -> Array:
        return np.bincount(self.feature, np.where(self.skip, self.gain, 0.0), width)


def generate_tree_seeds(seed: int, count: int) -> list[int]:
    """Return `count` seeds. A smaller count gives a prefix, so smaller forests are prefixes too."""
    return [int(draw) for draw in np.random.default_rng(seed).integers(2**62, size=count)]


def find_oob_rows(seed: int, weights: Floats) -> Array:
    """Return the out-of-bag row indices of the tree with this `seed`."""
    counts = np.empty(len(weights), np.uint8)
    _draw_weighted_bootstrap(seed, weights, counts)
    return np.flatnonzero(counts == 0)


def _draw_weighted_bootstrap(seed: int, weights: Floats, counts: Array) -> None:
    draw_bootstrap(seed, counts)
    while not weights[np.argmax(counts)] and not counts @ weights:
        seed += 1
        draw_bootstrap(seed, counts)


@contextmanager
def _watch_cancellation(task: Task, should_poll: bool) -> Iterator[Array]:
    """Yield a cancellation flag that kernels can poll, since one split can take seconds."""
    cancel_flag, finished = np.zeros(1, np.uint8), threading.Event()

    def poll_task() -> None:
        while not finished.wait(0.05):
            cancel_flag[0] |= task.is_cancelled

    if should_poll:
        threading.Thread(target=poll_task, daemon=True).start()
    try:
        yield cancel_flag
    finally:
        finished.set()


class TreeBuilder:
    """Sorts the columns once, then grows any number of trees, on any threads."""

    def __init__(
        self, x: Floats, y: Floats, weights: Floats | None, limits: TreeLimits, bootstrap: bool, task: Task
    ) -> None:
        rows, width = x.shape
        self.limits, self._bootstrap = limits, bootstrap
        self._sorts_lazily = width >= _LAZY_SORT_RATIO * limits.max_features
        hint = "Use fewer rows or columns, or boosting."
        require_memory(4 * x.size, "Growing trees", hint)
        self._columns, self._y = as_readonly(x.T, np.float64), as_readonly(y, np.float64)
        self._layout = build_column_layout(self._columns, limits.max_features, task)
        slot_count = len(self._layout.sorted_columns)
        self._list_count = 1 if self._sorts_lazily else slot_count
        threads = task.jobs if bootstrap or limits.has_random_thresholds else 1
        require_memory(
            rows * (4 * slot_count + threads * (8 * self._list_count + 100)), "Growing trees", hint
        )
        self._weights = as_readonly(np.ones(rows) if weights is None else weights, np.float64)
        self._center = float(np.median(y[:: 1 + rows // 1000]))
        self._centered = y - self._center
        self._target_mean = float(np.average(y, weights=weights))
        self._has_nan = bool(np.isnan(self._columns.min()))
        self._sorted_rows = np.empty((self._list_count, rows), np.uint32)
        self._ranks = np.empty((slot_count if self._sorts_lazily else 0, rows), np.int32)
        self._local = threading.local()
        ranks = np.arange(rows, dtype=np.int32)

        def sort_column(slot: int, task: Task) -> None:
            order = np.argsort(self._columns[self._layout.sorted_columns[slot]])
            if self._sorts_lazily:
                self._ranks[slot][order] = ranks
            if slot < self._list_count:
                self._sorted_rows[slot] = order

        task.without_progress().map(sort_column, range(slot_count))

    def build_tree(self, seed: int, task: Task) -> tuple[FullTree, float]:
        """Return a tree and its total row weight. This thread's next call overwrites the tree's arrays."""
        if not hasattr(self._local, "workspace"):
            self._local.workspace = self._allocate_buffers()
        counts, sums, buffers, nodes = self._local.workspace
        if self._bootstrap:
            _draw_weighted_bootstrap(seed, self._weights, counts)
        else:
            counts.fill(1)
        order, stack = buffers[:2]
        size, weight = initialize_root(self._sorted_rows, counts, self._weights, self._centered, sums, order)
        stack[0], nodes.sizes[0] = (0, 0, 0, seed), size
        data = (self._columns, self._y, self._ranks, sums, self._center)
        min_gain = self.limits.min_decrease * weight
        limits = (*self.limits[:4], min_gain, self._has_nan, self.limits.has_random_thresholds)
        pending = node_count = 1
        with _watch_cancellation(task, self._columns.size > _MIN_CELLS_TO_POLL) as cancel_flag:
            while pending:
                task.report_progress(node_count / (2 * size))
                pending, node_count = split_nodes(
                    data, self._layout[:], limits, buffers, tuple(nodes), cancel_flag, pending, node_count
                )
                if cancel_flag[0]:
                    raise Cancelled
        tree = FullTree(*(array[:node_count] for array in nodes))
        if smoothing := self.limits.smoothing:
            tree.value[:] += (self._target_mean - tree.value) * (smoothing / (tree.sizes + smoothing))
        return tree, weight

    def _allocate_buffers(self) -> tuple[Array, Floats, tuple[Array, ...], FullTree]:
        width, rows = self._columns.shape
        buffers = (
            np.empty((2, self._list_count, rows + 1), np.uint32),
            np.empty((rows + 1, 4), np.int64),
            np.empty(rows, np.uint8),
            np.arange(width, dtype=np.uint32),
            np.empty(width, np.uint32),
            np.empty(rows + 8, np.int32),
            np.empty(2 * (rows // 64 + 1), np.uint64),
            np.empty(rows, np.uint32),
            np.empty((width - len(self._layout.sorted_columns), 3)),
        )
        types = (np.uint32, np.uint16, float, float, np.uint32, float, bool)
        nodes = FullTree(*(np.empty(2 * rows, dtype) for dtype in types))
        return np.empty(rows, np.uint8), np.empty(2 * rows), buffers, nodes


def merge_limits(limits: Sequence[TreeLimits]) -> TreeLimits:
    """Return the loosest of `limits`, which must agree in `min_leaf` and `max_features`."""
    return limits[0]._replace(
        max_depth=max(limit.max_depth for limit in limits),
        min_split=min(limit.min_split for limit in limits),
        min_decrease=min(limit.min_decrease for limit in limits),
    )


def predict_truncated(
    builder: TreeBuilder, seed: int, candidates: Sequence[tuple[TreeLimits, int]], x: Floats, task: Task
) -> Floats:
    """Return predictions for each (limits, tree count) candidate by truncating one forest."""
    distinct = list(dict.fromkeys(limits for limits, _ in candidates))
    table = np.array(
        [(limits.max_depth, limits.min_split, limits.min_decrease) for limits in distinct], float
    )
    seeds = generate_tree_seeds(seed, max(count for _, count in candidates))
    x = np.ascontiguousarray(x)

    def predict_tree(seed: int, task: Task) -> Floats:
        tree, weight = builder.build_tree(seed, task)
        index_tree = Trees.from_single_tree(
            tree.skip,
            tree.feature,
            np.where(tree.skip, tree.threshold, np.arange(len(tree.skip))),
            tree.missing_right,
        )
        leaves = add_tree_predictions(index_tree, x, np.zeros(len(x)), task.without_progress())
        return _compute_truncated_values(tree.skip, tree.value, tree.sizes, tree.gain, weight, table, leaves)

    totals = np.zeros((len(distinct), len(x)))
    predictions = np.empty((len(candidates), len(x)))
    batch_size = task.jobs * max(1, min(_TREES_PER_BATCH, 2**22 // max(1, totals.size)))
    for first in range(0, len(seeds), batch_size):
        subtask = task.create_subtask(first / len(seeds), (first + batch_size) / len(seeds))
        for tree_count, values in enumerate(
            subtask.map(predict_tree, seeds[first : first + batch_size]), first + 1
        ):
            totals += values
            for position, (limits, count) in enumerate(candidates):
                if count == tree_count:
                    predictions[position] = totals[distinct.index(limits)] / count
    return predictions


@compile_kernel()
def _compute_truncated_values(
    skip: Array, value: Floats, sizes: Array, gain: Floats, weight: float, table: Floats, leaves: Floats
) -> Floats:
    """Return, for each row of limits in `table`, the value of the node where each leaf's path is cut."""
    splits = np.empty(len(skip), np.uint32)
    depth = np.zeros(len(skip), np.int32)
    count = 0
    for node in range(len(skip)):
        splits[uint64(count)] = node
        count += skip[node] != 0
    for node in splits[:count]:
        child = uint64(node + skip[node])
        depth[child] = depth[child + uint64(1)] = depth[node] + 1
    end = np.zeros(len(skip), np.uint32)
    values = np.empty((len(table), len(leaves)))
    for limit in range(len(table)):
        max_depth, min_split, min_gain = int(table[limit, 0]), int(table[limit, 1]), table[limit, 2] * weight
        for node in splits[:count]:
            child = uint64(node + skip[node])
            is_split = (
                (end[node] == node)
                & (depth[node] < max_depth)
                & (sizes[node] >= min_split)
                & (gain[node] >= min_gain)
            )
            end[child] = end[node] + is_split * skip[node]
            end[child + uint64(1)] = end[child] + is_split
        for row in range(len(leaves)):
            values[limit, row] = value[end[uint64(leaves[row])]]
    return values
