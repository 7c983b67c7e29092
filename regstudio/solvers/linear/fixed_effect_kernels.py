"""Passes over the rows for absorbed fixed effects.

`codes` is factors × rows, with the levels of all factors numbered consecutively. Each kernel
processes the rows from `start` to `stop`.
"""

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.solvers.jit import compile_kernel


@compile_kernel()
def add_level_sums(
    start: int, stop: int, codes: Ints, weights: Floats, values: Floats, totals: Floats
) -> None:
    for factor in range(len(codes)):
        for row in range(start, stop):
            totals[np.uint32(codes[factor, row])] += weights[row] * values[row]


@compile_kernel()
def partition_rows(
    start: int,
    stop: int,
    keys: Ints,
    cursors: Ints,
    codes: Ints,
    weights: Floats,
    out: Ints,
    out_weights: Floats,
) -> None:
    """Copy each row's codes and weight to the next free index of its bucket, which `cursors` tracks."""
    for row in range(start, stop):
        index = cursors[keys[row]]
        cursors[keys[row]] += 1
        out_weights[index] = weights[row]
        for factor in range(len(codes)):
            out[factor, index] = codes[factor, row]


@compile_kernel()
def add_cross_products(
    start: int, stop: int, sources: Ints, targets: Ints, weights: Floats, effects: Floats, totals: Floats
) -> None:
    """Add each row's weighted effect of its level in `sources` to the total of its level in `targets`."""
    for row in range(start, stop):
        source, target, weight = np.uint32(sources[row]), np.uint32(targets[row]), weights[row]
        for column in range(effects.shape[1]):
            totals[target, column] += weight * effects[source, column]


@compile_kernel()
def subtract_effects(start: int, stop: int, codes: Ints, effects: Floats, values: Floats) -> None:
    for factor in range(len(codes)):
        for row in range(start, stop):
            values[row] -= effects[np.uint32(codes[factor, row])]


@compile_kernel()
def merge_components(start: int, stop: int, left: Ints, right: Ints, weights: Floats, parents: Ints) -> None:
    """Join the two levels of each row of nonzero weight in the union-find forest `parents`."""
    for row in range(start, stop):
        if weights[row] > 0:
            a, b = left[row], right[row]
            while parents[a] != a:
                parents[a] = parents[parents[a]]
                a = parents[a]
            while parents[b] != b:
                parents[b] = parents[parents[b]]
                b = parents[b]
            parents[min(a, b)] = max(a, b)
