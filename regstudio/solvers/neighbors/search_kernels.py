"""The inner loops of the neighbour search.

The nearest rows so far are a max-heap of keys: the leading bits of the distance to the power p, then the row.
"""

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.solvers.jit import compile_kernel
from regstudio.solvers.neighbors.constants import LEAF_SIZE

_ROW_MASK = 0xFFFFFFFF
_ROUNDING_OFFSET = 1 << 31
_EMPTY_KEY = 0x7FEFFFFE << 32
_FASTMATH_FLAGS = {"contract", "reassoc", "nsz"}


@compile_kernel(_nrt=False)
def _push_heap(heap: Array, powered: float, row: int) -> float:
    """Insert `row` if it is among the nearest, and return the updated search radius."""
    key = (np.float64(min(powered, 1e308)).view(np.int64) + _ROUNDING_OFFSET) & ~_ROW_MASK | row
    if key < heap[0]:
        index, child = 0, 1
        while child < len(heap):
            if child + 1 < len(heap):
                child += heap[child + 1] > heap[child]
            if heap[child] < key:
                break
            heap[index] = heap[child]
            index, child = child, 2 * child + 1
        heap[index] = key
    return float(np.int64(heap[0] | _ROW_MASK).view(np.float64))


@compile_kernel(fastmath=_FASTMATH_FLAGS, _nrt=False)
def _compute_powered_distance(low: Floats, high: Floats, point: Floats, p: float) -> float:
    """Return the Minkowski distance, to the power `p`, from `point` to the box [`low`, `high`]."""
    total = 0.0
    if p == 2:
        for j in range(len(point)):
            total += max(low[j] - point[j], point[j] - high[j], 0.0) ** 2
    else:
        for j in range(len(point)):
            gap = max(low[j] - point[j], point[j] - high[j], 0.0)
            total += gap if p == 1 else gap**p
    return total


@compile_kernel(fastmath=_FASTMATH_FLAGS, _nrt=False)
def _compute_leaf_distances(leaf: Floats, point: Floats, p: float, out: Floats) -> None:
    out[:] = 0.0
    for j in range(len(point)):
        column, value = leaf[j], point[j]
        if p == 2:
            for i in range(LEAF_SIZE):
                out[i] += (column[i] - value) ** 2
        elif p == 1:
            for i in range(LEAF_SIZE):
                out[i] += abs(column[i] - value)
        elif p == int(p):
            for i in range(LEAF_SIZE):
                out[i] += abs(column[i] - value) ** int(p)
        else:
            for i in range(LEAF_SIZE):
                out[i] += abs(column[i] - value) ** p


@compile_kernel()
def search_tree(
    leaves: Floats, order: Ints, children: Ints, boxes: Floats, x: Floats, k: int, p: float
) -> Array:
    heaps = np.full((len(x), k), _EMPTY_KEY)
    stack, stack_distances = np.empty(len(children), np.int64), np.empty(len(children))
    distances = np.empty(LEAF_SIZE)
    for query in range(len(x)):
        point, heap, radius = x[query], heaps[query], np.inf
        stack[0], stack_distances[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            if stack_distances[depth] > radius:
                continue
            near, far = children[stack[depth], 0], children[stack[depth], 1]
            if near < 0:
                _compute_leaf_distances(leaves[far], point, p, distances)
                for i in range(min(LEAF_SIZE, len(order) - far * LEAF_SIZE)):
                    if distances[i] <= radius:
                        radius = _push_heap(heap, distances[i], order[far * LEAF_SIZE + i])
                continue
            to_near = _compute_powered_distance(boxes[near, 0], boxes[near, 1], point, p)
            to_far = _compute_powered_distance(boxes[far, 0], boxes[far, 1], point, p)
            if to_far < to_near:
                near, far, to_near, to_far = far, near, to_far, to_near
            stack[depth], stack_distances[depth] = far, to_far
            stack[depth + 1], stack_distances[depth + 1] = near, to_near
            depth += 2
    return heaps


# The explicit signature compiles this kernel on import, not on the first wide table.
@compile_kernel(signature_or_function="i8[:, ::1](f8[:, ::1], f4[:, ::1], f8[:, ::1], i8)")
def search_lower_bounds(points: Floats, lower_bounds: Array, x: Floats, k: int) -> Array:
    heaps = np.full((len(x), k), _EMPTY_KEY)
    for query in range(len(x)):
        bounds, radius = lower_bounds[query], np.inf
        for first in range(0, len(points), LEAF_SIZE):
            block, any_near = bounds[first : first + LEAF_SIZE], False
            for i in range(len(block)):
                any_near |= block[i] <= radius
            for row in range(first, first + len(block) * any_near):
                if bounds[row] <= radius:
                    powered = _compute_powered_distance(points[row], points[row], x[query], 2.0)
                    radius = _push_heap(heaps[query], powered, row)
    return heaps


@compile_kernel()
def compute_distances(points: Floats, x: Floats, nearest: Ints, p: float) -> Floats:
    distances = np.empty(nearest.shape)
    for query in range(len(x)):
        for index in range(nearest.shape[1]):
            point = points[nearest[query, index]]
            powered = _compute_powered_distance(point, point, x[query], p)
            distances[query, index] = np.sqrt(powered) if p == 2 else powered ** (1 / p)
    return distances
