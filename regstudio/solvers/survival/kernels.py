"""Sequential passes over rows that are sorted by stratum and by descending time."""

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.solvers.jit import compile_kernel


@compile_kernel()
def compute_running_maxima(values: Floats, starts: Ints, strata: Ints) -> Floats:
    """Return, per tie group, the maximum of `values` over its risk set."""
    maxima, maximum = np.empty(len(strata)), -np.inf
    for group in range(len(strata)):
        if group and strata[group] != strata[group - 1]:
            maximum = -np.inf
        for row in range(starts[group], starts[group + 1]):
            maximum = max(maximum, values[row])
        maxima[group] = maximum
    return maxima


@compile_kernel()
def sum_risk_sets(
    values: Floats, risks: Floats, starts: Ints, event_counts: Ints, decays: Floats, output: Floats
) -> None:
    """Write, per event, the sum of `values * risks` over its risk set with Efron's discount of tied events.

    `decays[group]` rescales the sum that is carried over from the previous group.
    """
    total, event = 0.0, 0
    for group in range(len(event_counts)):
        count, stop, tied_total = event_counts[group], starts[group + 1], 0.0
        total *= decays[group]
        for row in range(starts[group], stop - count):
            total += values[row] * risks[row]
        for row in range(stop - count, stop):
            tied_total += values[row] * risks[row]
        total += tied_total
        for index in range(count):
            output[event] = total - tied_total * index / count if index else total
            event += 1


@compile_kernel()
def accumulate_increments(increments: Floats, starts: Ints, event_counts: Ints, decays: Floats) -> Floats:
    """Return, per row, the sum of `increments` over the events for which it is at risk.

    This is the adjoint of `sum_risk_sets`.
    """
    output, total, event = np.empty(starts[-1]), 0.0, len(increments)
    for group in range(len(event_counts) - 1, -1, -1):
        count, stop, discount = event_counts[group], starts[group + 1], 0.0
        event -= count
        for index in range(count):
            total += increments[event + index]
            discount += increments[event + index] * index
        for row in range(starts[group], stop):
            output[row] = total if row < stop - count else total - discount / count
        total *= decays[group]
    return output


@compile_kernel()
def count_preceding_rows(ranks: Ints, weights: Floats, blocks: Ints, strata: Ints) -> tuple[Floats, Floats]:
    """Return, per row, the weight of its stratum's earlier blocks with a lower rank, and their total weight.

    An equal rank counts as half. A Fenwick tree over the ranks makes it O(n log n).
    """
    row_count, size = len(ranks), ranks.max() + 1
    tree, rank_weights = np.zeros(size + 1), np.zeros(size)
    lower, totals = np.empty(row_count), np.empty(row_count)
    total, block_start, stratum_start = 0.0, 0, 0
    for row in range(row_count):
        if strata[row] != strata[stratum_start]:
            for earlier in range(stratum_start, block_start):
                rank_weights[ranks[earlier]], node = 0.0, ranks[earlier] + 1
                while node <= size and tree[node] != 0:
                    tree[node] = 0.0
                    node += node & -node
            total, block_start, stratum_start = 0.0, row, row
        elif blocks[row] != blocks[block_start]:
            for earlier in range(block_start, row):
                total += weights[earlier]
                rank_weights[ranks[earlier]] += weights[earlier]
                node = ranks[earlier] + 1
                while node <= size:
                    tree[node] += weights[earlier]
                    node += node & -node
            block_start = row
        node, weight = ranks[row], rank_weights[ranks[row]] / 2
        while node > 0:
            weight += tree[node]
            node -= node & -node
        lower[row], totals[row] = weight, total
    return lower, totals
