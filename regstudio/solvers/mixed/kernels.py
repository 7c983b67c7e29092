"""Kernels for H = V'WV + I, where V is the random-effects design scaled by the covariance factor.

The primary grouping's part of H is block diagonal, with one block per level. A "pair" is a primary level with
a secondary column that shares a row with it. Entry (i, j) of the secondary part is `flat[offsets[i] + j]`.
"""

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.solvers.jit import compile_kernel


@compile_kernel()
def accumulate_products(
    v: Floats,
    weights: Floats,
    codes: Ints,
    pairs: Ints,
    columns: Ints,
    offsets: Ints,
    blocks: Floats,
    coupling: Floats,
    flat: Floats,
) -> None:
    """Add the cross products to the primary `blocks`, the `coupling` per pair and the secondary part."""
    width, secondary_width = blocks.shape[1], pairs.shape[1]
    for row in range(len(v)):
        for a in range(width):
            value = weights[row] * v[row, a]
            for b in range(width):
                blocks[codes[row], a, b] += value * v[row, b]
        for a in range(secondary_width):
            value, pair = weights[row] * v[row, width + a], pairs[row, a]
            for b in range(width):
                coupling[pair, b] += value * v[row, b]
            for b in range(secondary_width):
                flat[offsets[columns[pair]] + columns[pairs[row, b]]] += value * v[row, width + b]


@compile_kernel()
def invert_blocks(blocks: Floats) -> float:
    """Replace each block B by the inverse of B + I, and return the sum of the log determinants of B + I."""
    width, log_determinant = blocks.shape[1], 0.0
    for level in range(len(blocks)):
        for a in range(width):
            blocks[level, a, a] += 1.0
        for a in range(width):
            pivot = blocks[level, a, a]
            log_determinant += np.log(pivot)
            blocks[level, a, a] = 1.0
            for c in range(width):
                blocks[level, a, c] /= pivot
            for b in range(width):
                if b != a:
                    factor, blocks[level, b, a] = blocks[level, b, a], 0.0
                    for c in range(width):
                        blocks[level, b, c] -= factor * blocks[level, a, c]
    return log_determinant


@compile_kernel()
def eliminate_levels(
    starts: Ints, columns: Ints, offsets: Ints, inverses: Floats, coupling: Floats, flat: Floats
) -> None:
    """Reduce the lower triangle in `flat` to the Schur complement, and multiply `coupling` by `inverses`."""
    width = inverses.shape[1]
    original = np.empty(width)
    for level in range(len(inverses)):
        for pair in range(starts[level], starts[level + 1]):
            for a in range(width):
                original[a], coupling[pair, a] = coupling[pair, a], 0.0
            for a in range(width):
                for b in range(width):
                    coupling[pair, a] += inverses[level, a, b] * original[b]
            offset = offsets[columns[pair]]
            for a in range(width):
                value = original[a]
                for other in range(starts[level], pair + 1):
                    flat[offset + columns[other]] -= value * coupling[other, a]


@compile_kernel()
def invert_levels(
    starts: Ints, columns: Ints, offsets: Ints, coupling: Floats, flat: Floats, blocks: Floats, cross: Floats
) -> None:
    """Complete the primary `blocks` of the inverse of H, and fill its entries per pair, `cross`."""
    width = blocks.shape[1]
    for level in range(len(blocks)):
        for pair in range(starts[level], starts[level + 1]):
            offset = offsets[columns[pair]]
            for a in range(width):
                total = 0.0
                for other in range(starts[level], starts[level + 1]):
                    total += flat[offset + columns[other]] * coupling[other, a]
                cross[pair, a] = -total
                for b in range(width):
                    blocks[level, a, b] += total * coupling[pair, b]


@compile_kernel()
def multiply_rows_by_inverse(
    v: Floats,
    codes: Ints,
    pairs: Ints,
    columns: Ints,
    offsets: Ints,
    blocks: Floats,
    cross: Floats,
    flat: Floats,
) -> Floats:
    """Return the entries of V times the inverse of H at the nonzero entries of V."""
    width, secondary_width = blocks.shape[1], pairs.shape[1]
    products = np.zeros(v.shape)
    for row in range(len(v)):
        for a in range(width):
            for b in range(width):
                products[row, a] += blocks[codes[row], a, b] * v[row, b]
        for a in range(secondary_width):
            pair, total = pairs[row, a], 0.0
            for b in range(width):
                products[row, b] += cross[pair, b] * v[row, width + a]
                total += cross[pair, b] * v[row, b]
            for b in range(secondary_width):
                total += flat[offsets[columns[pair]] + columns[pairs[row, b]]] * v[row, width + b]
            products[row, width + a] = total
    return products


@compile_kernel()
def subtract_coupled(
    starts: Ints, columns: Ints, coupling: Floats, primary: Floats, secondary: Floats, is_forward: bool
) -> None:
    """Substitute `primary` into `secondary` if `is_forward`, and else `secondary` into `primary`."""
    for level in range(len(primary)):
        for pair in range(starts[level], starts[level + 1]):
            for a in range(primary.shape[1]):
                for c in range(primary.shape[2]):
                    if is_forward:
                        secondary[columns[pair], c] -= coupling[pair, a] * primary[level, a, c]
                    else:
                        primary[level, a, c] -= coupling[pair, a] * secondary[columns[pair], c]
