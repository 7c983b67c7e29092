"""Exact nearest neighbours, nearest first.

Distances that agree to single precision are ties, and go to the earlier row. So the k nearest are always
the first k of a longer list, and rounding (from a change of units, say) does not reorder them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.batching import make_batches, map_rows
from regstudio.core.task import Task
from regstudio.solvers.neighbors.constants import LEAF_SIZE

# With more columns than this, a tree rules out too few rows to beat one matrix product.
_MAX_TREE_COLUMNS = 24


@dataclass(frozen=True, eq=False)
class NeighborIndex:
    """Points with an optional k-d tree, whose leaves are consecutive slices of `order`."""

    points: Floats
    order: Ints
    # For each node its two children, or -1 and the number of its leaf.
    children: Ints
    # For each node, the least and the greatest value of each column.
    boxes: Floats

    @staticmethod
    def from_points(points: Floats, p: float, task: Task) -> NeighborIndex:
        order = np.arange(len(points))
        if p == 2 and points.shape[1] > _MAX_TREE_COLUMNS:
            return NeighborIndex(points, order, order[:0], np.empty(0))
        children: list[tuple[int, int]] = []

        def build_node(start: int, count: int) -> int:
            task.report_progress(start / len(points))
            node, rows = len(children), order[start : start + count]
            children.append((-1, start // LEAF_SIZE))
            if count > LEAF_SIZE:
                half = -(-count // LEAF_SIZE) // 2 * LEAF_SIZE
                split_column = points[rows[:: max(1, count // 256)]].var(axis=0).argmax()
                rows[:] = rows[np.argpartition(points[rows, split_column], half)]
                children[node] = build_node(start, half), build_node(start + half, count - half)
            return node

        build_node(0, len(points))
        leaves = _build_leaves(points, order, task)
        boxes = np.empty((len(children), 2, points.shape[1]))
        for node, (first, second) in reversed(list(enumerate(children))):
            task.check_cancelled()
            if first < 0:
                boxes[node] = leaves[second].min(axis=1), leaves[second].max(axis=1)
            else:
                np.minimum(boxes[first, 0], boxes[second, 0], out=boxes[node, 0])
                np.maximum(boxes[first, 1], boxes[second, 1], out=boxes[node, 1])
        return NeighborIndex(points, order, np.array(children), boxes)

    def to_state(self) -> dict[str, Array]:
        return dict(vars(self))

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> NeighborIndex:
        return NeighborIndex(state["points"], state["order"], state["children"], state["boxes"])

    def map_neighbors(
        self, function: Callable[[Floats, Ints, Floats], Array], x: Floats, k: int, p: float, task: Task
    ) -> Array:
        """Concatenate `function(rows, neighbor indices, Minkowski distances)` over batches of `x`."""
        from regstudio.solvers.neighbors.search_kernels import compute_distances

        points = np.require(self.points, float, ["C", "W"])
        count, width = points.shape
        if x.shape[1:] != (width,) or not 1 <= k <= count or not self._is_valid():
            raise ValueError(
                f"The query shape {x.shape}, k={k} and the k-d tree over points of shape {points.shape} "
                "do not match."
            )
        if not len(self.children):
            search, cost = _make_brute_force_search(points, k, task), count / 4
        else:
            search = self._make_tree_search(k, p, task)
            cost = min(count, 20 * k * 2.0 ** min(width / 2, 20)) * width / (50 if p in (1, 2) else 1)

        def process_batch(rows: Floats) -> Array:
            keys = search(rows)
            keys.sort(axis=1)
            nearest = keys & 0xFFFFFFFF
            return function(rows, nearest, compute_distances(points, rows, nearest, float(p)))

        return map_rows(process_batch, np.require(x, float, ["C", "W"]), max(cost, 10 * k), task)

    def query_excluding_self(self, point_count: int, k: int, p: float, task: Task) -> tuple[Ints, Floats]:
        """Return the `k` nearest other points, and their distances, for the first `point_count` points."""
        result = self.map_neighbors(
            lambda _, *arrays: np.stack(arrays, axis=1), self.points[:point_count], k + 1, p, task
        )
        is_other = result[:, 0] != np.arange(len(result))[:, None]
        is_other[is_other.all(axis=1), -1] = False
        return result[:, 0][is_other].reshape(-1, k).astype(np.intp), result[:, 1][is_other].reshape(-1, k)

    def _is_valid(self) -> bool:
        """Validate the tree, which may come from a corrupt file: the kernels do not check bounds."""
        node_count, (count, width) = len(self.children), self.points.shape
        if not node_count:
            return True
        is_leaf = self.children[:, 0] < 0
        return (
            self.boxes.shape == (node_count, 2, width)
            and np.array_equal(np.sort(self.order), np.arange(count))
            and np.array_equal(np.sort(self.children[~is_leaf], axis=None), np.arange(1, node_count))
            and np.array_equal(self.children[is_leaf, 1], np.arange(-(-count // LEAF_SIZE)))
        )

    def _make_tree_search(self, k: int, p: float, task: Task) -> Callable[[Floats], Array]:
        from regstudio.solvers.neighbors.search_kernels import search_tree

        leaves = _build_leaves(self.points, self.order, task)
        order, children = (np.require(array, np.int64, ["C", "W"]) for array in (self.order, self.children))
        boxes = np.require(self.boxes, float, ["C", "W"])
        return lambda rows: search_tree(leaves, order, children, boxes, rows, k, float(p))


def _build_leaves(points: Floats, order: Ints, task: Task) -> Floats:
    """Return an array of shape (leaves, columns, LEAF_SIZE), padded by repeating the last row."""
    rows = np.pad(order, (0, -len(order) % LEAF_SIZE), "edge").reshape(-1, LEAF_SIZE)
    width = points.shape[1]
    leaves = np.empty((len(rows), width, LEAF_SIZE))
    for batch in make_batches(len(rows), LEAF_SIZE * width):
        task.check_cancelled()
        leaves[batch] = points[rows[batch]].transpose(0, 2, 1)
    return leaves


def _make_brute_force_search(points: Floats, k: int, task: Task) -> Callable[[Floats], Array]:
    """Return a search that prunes by float32 lower bounds before computing exact distances."""
    from regstudio.solvers.neighbors.search_kernels import search_lower_bounds

    center = points.mean(axis=0)
    rounding_factor = 1 - 2 * (points.shape[1] + 4) * float(np.finfo(np.float32).eps)

    def augment_rows(rows: Floats) -> Array:
        """Return [centered rows, squared norms, 1]. Clipping can only reduce a distance."""
        columns = np.ones((len(rows), rows.shape[1] + 2), np.float32)
        centered = np.clip(rows - center, -1e15, 1e15, out=columns[:, :-2], casting="same_kind")
        columns[:, -2] = rounding_factor * np.einsum("ij,ij->i", centered, centered) - 1e-30
        return columns

    right = map_rows(augment_rows, points, points.shape[1], task.without_progress())
    right[:, :-2] *= -2
    right[:, [-2, -1]] = right[:, [-1, -2]]
    return lambda rows: search_lower_bounds(points, augment_rows(rows) @ right.T, rows, k)
