"""The inner loops of support vector regression, written so that they compile to vector instructions.

Kernel values are single precision, as in libsvm, and sums of them are double. Rows are stored in tiles of
shape (columns, TILE_SIZE), with the columns padded to a multiple of four. A `degree` of 0 stands for
2^−(squared distance), and 1 to 31 for that power of the dot product. If `table` is not empty it holds
the whole kernel, and each row holds only its index into `table`.
"""

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.solvers.jit import compile_kernel

TILE_SIZE = 128
# A row's working-set index is packed into the low bits of its score, so that argmax is an integer max.
MAX_WORKING_SET = 1024
_INDEX_MASK = MAX_WORKING_SET - 1
_INFEASIBLE = 1e30
_FASTMATH_FLAGS = {"contract", "nsz", "nnan"}
f32 = np.float32
i32 = np.int32


@compile_kernel(fastmath=_FASTMATH_FLAGS)
def _compute_negative_exp2(power: np.float32) -> np.float32:
    exponent = -min(power, f32(60))
    integer_part = np.floor(exponent + f32(0.5))
    fraction = exponent - integer_part
    series = f32(1.3400432e-3) + fraction * f32(1.5461444e-4)
    series = f32(5.5503272e-2) + fraction * (f32(9.6180568e-3) + fraction * series)
    series = f32(1) + fraction * (f32(0.69314718) + fraction * (f32(0.24022651) + fraction * series))
    return f32(series * i32((i32(integer_part) + 127) << 23).view(f32))


@compile_kernel(fastmath=_FASTMATH_FLAGS, _nrt=False)
def _evaluate_kernel_tile(tile: Array, point: Array, degree: int, table: Array, out: Array) -> None:
    if len(table):
        stored, indices = table[int(point[0])], tile[0]
        for k in range(TILE_SIZE):
            out[k] = stored[np.uint32(indices[k])]
        return
    out[:] = 0
    for j in range(len(point) // 4):
        p0, p1, p2, p3 = point[4 * j], point[4 * j + 1], point[4 * j + 2], point[4 * j + 3]
        c0, c1, c2, c3 = tile[4 * j], tile[4 * j + 1], tile[4 * j + 2], tile[4 * j + 3]
        if degree:
            for k in range(TILE_SIZE):
                out[k] += c0[k] * p0 + c1[k] * p1 + c2[k] * p2 + c3[k] * p3
        else:
            for k in range(TILE_SIZE):
                d0, d1, d2, d3 = c0[k] - p0, c1[k] - p1, c2[k] - p2, c3[k] - p3
                out[k] += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
    if degree:
        for k in range(TILE_SIZE if degree > 1 else 0):
            square = out[k] * out[k]
            fourth = square * square
            eighth = fourth * fourth
            power = (out[k] if degree & 1 else f32(1)) * (square if degree & 2 else f32(1))
            power *= (fourth if degree & 4 else f32(1)) * (eighth if degree & 8 else f32(1))
            out[k] = power * (eighth * eighth if degree & 16 else f32(1))
    else:
        for k in range(TILE_SIZE):
            out[k] = _compute_negative_exp2(out[k])


@compile_kernel(fastmath=_FASTMATH_FLAGS)
def compute_kernel_sums(tiles: Array, points: Array, coef: Floats, degree: int, table: Array) -> Floats:
    """Return, for each tiled row, the sum of its kernel values with `points`, weighted by `coef`."""
    sums = np.zeros(len(tiles) * TILE_SIZE)
    values = np.empty(TILE_SIZE, f32)
    for t in range(len(tiles)):
        tile, total = tiles[t], sums[t * TILE_SIZE : (t + 1) * TILE_SIZE]
        for i in range(len(points)):
            _evaluate_kernel_tile(tile, points[i], degree, table, values)
            weight = coef[i]
            for k in range(TILE_SIZE):
                total[k] += weight * values[k]
    return sums


@compile_kernel(fastmath=_FASTMATH_FLAGS)
def optimize_pairs(
    tiles: Array,
    points: Array,
    degree: int,
    table: Array,
    residual: Floats,
    beta: Floats,
    bound: Floats,
    epsilon: float,
    tolerance: float,
    max_iter: int,
) -> int:
    """Update pairs of `beta` in place until all are within `tolerance` of optimal; return the step count.

    `residual` should be near 0 for rows on the edge of the tube, where its precision matters.
    """
    size = len(tiles) * TILE_SIZE
    gram = np.empty((len(points), size), f32)
    is_cached = np.zeros(len(points), np.bool_)
    diagonal = np.ones(size, f32)
    # What raising a row's beta gains and what lowering it costs, less its residual.
    up_offset, down_offset = np.full(size, -_INFEASIBLE, f32), np.full(size, _INFEASIBLE, f32)
    errors = np.zeros(size, f32)

    def update_offsets(row: int) -> None:
        up_offset[row] = -_INFEASIBLE if beta[row] >= bound[row] else epsilon if beta[row] < 0 else -epsilon
        down_offset[row] = _INFEASIBLE if beta[row] <= -bound[row] else -epsilon if beta[row] > 0 else epsilon

    def get_gram_row(row: int) -> Array:
        if not is_cached[row]:
            is_cached[row] = True
            for t in range(len(tiles)):
                _evaluate_kernel_tile(
                    tiles[t], points[row], degree, table, gram[row, t * TILE_SIZE : (t + 1) * TILE_SIZE]
                )
        kernel_row: Array = gram[row]
        return kernel_row

    for row in range(len(points)):
        errors[row] = residual[row]
        update_offsets(row)
        if len(table):
            diagonal[row] = table[int(points[row, 0]), int(points[row, 0])]
        elif degree:
            squared_norm = 0.0
            for value in points[row]:
                squared_norm += value * value
            diagonal[row] = squared_norm**degree

    for step in range(max_iter):
        best = i32(-(2**31))
        for k in range(size):
            bits = f32(errors[k] + up_offset[k]).view(i32)
            best = max(best, i32((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_INDEX_MASK | k))
        i = int(best & _INDEX_MASK)
        if i >= len(points):
            return step
        gain, row_i, k_ii = errors[i] + up_offset[i], get_gram_row(i), diagonal[i]

        best = max_gap = i32(0)
        for k in range(size):
            gap = max(gain - (errors[k] + down_offset[k]), f32(0))
            curvature = max(k_ii + diagonal[k] - f32(2) * row_i[k], f32(1e-7) * k_ii + f32(1e-20))
            best = max(best, i32(f32(gap * gap / curvature).view(i32) & ~_INDEX_MASK | k))
            max_gap = max(max_gap, f32(gap).view(i32))
        j = int(best & _INDEX_MASK)
        if i32(max_gap).view(f32) <= tolerance or best <= _INDEX_MASK:
            return step
        row_j = get_gram_row(j)

        # The objective has a corner where a beta changes sign, so a step stops there as at a bound.
        upper = 0.0 if beta[i] < 0 else bound[i]
        lower = 0.0 if beta[j] > 0 else -bound[j]
        curvature = max(k_ii + diagonal[j] - f32(2) * row_i[j], f32(1e-7) * k_ii + f32(1e-20))
        delta = min((gain - (errors[j] + down_offset[j])) / curvature, upper - beta[i], beta[j] - lower)
        beta[i] = upper if delta == upper - beta[i] else beta[i] + delta
        beta[j] = lower if delta == beta[j] - lower else beta[j] - delta
        update_offsets(i)
        update_offsets(j)
        delta32 = f32(delta)
        for k in range(size):
            errors[k] -= delta32 * (row_i[k] - row_j[k])
    return max_iter
