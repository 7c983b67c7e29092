"""Kernels that grow a regression tree with exact splits.

They allocate nothing, so reference counting is off (`_nrt`) and slices are free. Indices are made unsigned
to spare Numba's test for negative ones.
"""

import numpy as np
from numpy import uint64

from regstudio.core.arrays import Array, Floats
from regstudio.solvers.jit import compile_kernel

# A later split must be this much better to win, so that rounding, and thus units, cannot settle a tie.
_MIN_IMPROVEMENT_RATIO = 1 + 1e-8
_GAIN_EPSILON = 1e-18
# Just past the midpoint, so that a new value which lies exactly there goes left in any units.
THRESHOLD_FRACTION = 0.5 + 1e-6
_CELLS_PER_CALL = 10_000_000
_MIN_WIDE_COLUMNS = 32
_ONE = uint64(1)


@compile_kernel(_nrt=False)
def _advance_rng(state: np.uint64) -> np.uint64:
    return state * uint64(6364136223846793005) + uint64(1442695040888963407)


@compile_kernel(_nrt=False)
def _hash_state(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return state ^ (state >> uint64(31))


@compile_kernel(_nrt=False)
def _draw_integer(state: np.uint64, bound: int) -> np.uint64:
    return ((state >> uint64(32)) * uint64(bound)) >> uint64(32)


@compile_kernel(_nrt=False)
def _count_bits(word: np.uint64) -> np.uint64:
    """Return the population count of `word`. LLVM compiles this to one instruction."""
    word = word - ((word >> _ONE) & uint64(0x5555555555555555))
    word = (word & uint64(0x3333333333333333)) + ((word >> uint64(2)) & uint64(0x3333333333333333))
    word = (word + (word >> uint64(4))) & uint64(0x0F0F0F0F0F0F0F0F)
    return (word * uint64(0x0101010101010101)) >> uint64(56)


@compile_kernel(_nrt=False)
def draw_bootstrap(seed: int, counts: Array) -> None:
    """Fill `counts` with each row's multiplicity in a bootstrap sample."""
    for row in range(len(counts)):
        counts[row] = 0
    state = _hash_state(uint64(seed))
    for _ in range(len(counts)):
        state = _advance_rng(state)
        counts[_draw_integer(state, len(counts))] += 1


@compile_kernel(_nrt=False)
def initialize_root(
    sorted_rows: Array, counts: Array, weights: Floats, centered: Floats, sums: Floats, order: Array
) -> tuple[int, float]:
    """Fill `sums` and `order` with the rows that count, and return their number and total weight."""
    total = 0.0
    for row in range(len(counts)):
        weight = counts[row] * weights[row]
        sums[2 * row], sums[2 * row + 1] = weight, weight * centered[row]
        counts[row] = weight > 0
        total += weight
    count = 0
    for column in range(order.shape[1]):
        target = order[0, column]
        count = 0
        for row in sorted_rows[column]:
            target[uint64(count)] = row
            count += counts[row]
    return count, total


@compile_kernel(_nrt=False)
def _sort_rows(rows: Array, ranks: Array, keys: Array, bitmap: Array, ranked: Array) -> None:
    """Order `rows` by their distinct `ranks`. Each row's rank is counted, which needs no branches."""
    size, words = len(rows), len(bitmap) // 2
    for i in range(size):
        keys[i] = ranks[rows[i]]
    if size * size < 12 * words + 40 * size:
        lanes = (size + 7) // 8
        for i in range(size, 8 * lanes):
            keys[uint64(i)] = len(ranks)
        for i in range(size):
            key = keys[i]
            smaller = np.uint32(0)
            for j in range(8 * lanes):
                smaller = np.uint32(smaller + (keys[j] < key))
            ranked[smaller] = rows[i]
        return
    bits, prefix_counts = bitmap[:words], bitmap[words:]
    for word in range(words):
        bits[word] = 0
    for i in range(size):
        bits[uint64(keys[i] >> 6)] |= _ONE << uint64(keys[i] & 63)
    total = uint64(0)
    for word in range(words):
        prefix_counts[word] = total
        total += _count_bits(bits[word])
    for i in range(size):
        word_index = uint64(keys[i] >> 6)
        ranked[
            prefix_counts[word_index]
            + _count_bits(bits[word_index] & ((_ONE << uint64(keys[i] & 63)) - _ONE))
        ] = rows[i]


@compile_kernel(_nrt=False, fastmath={"contract"})
def _find_best_split(
    rows: Array,
    values: Floats,
    sums: Floats,
    weight: float,
    mean: float,
    size_range: tuple[int, int],
    initial_sums: tuple[float, float],
    best: float,
    margin: float,
) -> tuple[float, int]:
    """Return the best split score above `best` for the sorted `rows`, and its left size (0 if none).

    The left size lies in the inclusive `size_range`. `initial_sums` holds the weight and weighted target of
    further rows that are on the left of every cut.
    """
    left_weight, left_sum = initial_sums
    min_left_size, max_left_size = size_range
    left_size = 0
    for i in range(max_left_size):
        row = rows[i]
        left_weight += sums[uint64(2 * row)]
        left_sum += sums[uint64(2 * row + 1)]
        excess = left_sum - left_weight * mean
        balance = left_weight * (weight - left_weight)
        if (
            excess * excess > best * balance
            and values[row] != values[rows[i + 1]]
            and i + 1 >= min_left_size
            and left_weight < weight * (1 - 1e-13)
        ):
            best = excess * excess * (_MIN_IMPROVEMENT_RATIO / balance) + margin
            left_size = i + 1
    return best, left_size


@compile_kernel(_nrt=False)
def _find_best_split_with_missing(
    rows: Array,
    values: Floats,
    sums: Floats,
    weight: float,
    mean: float,
    min_leaf: int,
    cut_range: tuple[int, int],
    best: float,
    margin: float,
) -> tuple[float, int, int]:
    """As `_find_best_split`, for `rows` that end in NaN values, which are tried on both sides.

    Returns the score, the number of non-missing rows on the left, which lies in the inclusive `cut_range`,
    and the number of missing rows there.
    """
    present_count, missing_weight, missing_sum = len(rows), 0.0, 0.0
    while present_count and np.isnan(values[rows[present_count - 1]]):
        present_count -= 1
        missing_weight += sums[uint64(2 * rows[present_count])]
        missing_sum += sums[uint64(2 * rows[present_count] + 1)]
    missing_count = len(rows) - present_count
    size_range = (max(min_leaf, cut_range[0]), min(len(rows) - min_leaf, present_count, cut_range[1]))
    best, cut_size = _find_best_split(rows, values, sums, weight, mean, size_range, (0.0, 0.0), best, margin)
    size_range = (max(min_leaf - missing_count, cut_range[0]), min(present_count - min_leaf, cut_range[1]))
    best, left_cut_size = _find_best_split(
        rows, values, sums, weight, mean, size_range, (missing_weight, missing_sum), best, margin
    )
    return (best, left_cut_size, missing_count) if left_cut_size else (best, cut_size, 0)


@compile_kernel(_nrt=False)
def _draw_threshold(rows: Array, values: Floats, state: np.uint64) -> tuple[float, int]:
    """Return a uniform threshold within the values of the sorted `rows`, and the number of rows up to it."""
    end = len(rows)
    while end > 1 and np.isnan(values[rows[end - 1]]):
        end -= 1
    low, high = values[rows[0]], values[rows[end - 1]]
    threshold, start = low + (high - low) * (_hash_state(state) >> uint64(11)) * 2.0**-53, 0
    while start < end:
        middle = (start + end) // 2
        if values[rows[middle]] <= threshold:
            start = middle + 1
        else:
            end = middle
    return threshold, start


@compile_kernel(_nrt=False)
def _accumulate_dummy_stats(
    rows: Array, starts: Array, ones: Array, sums: Floats, dummy_stats: Floats
) -> None:
    """Accumulate each dummy's count, weight and weighted target over the `rows` where it is 1."""
    for dummy in range(len(dummy_stats)):
        dummy_stats[dummy, 0] = dummy_stats[dummy, 1] = dummy_stats[dummy, 2] = 0.0
    for row in rows:
        weight, total = sums[uint64(2 * row)], sums[uint64(2 * row + 1)]
        for dummy in ones[starts[row] : starts[uint64(row + 1)]]:
            dummy_stats[dummy, 0] += 1.0
            dummy_stats[dummy, 1] += weight
            dummy_stats[dummy, 2] += total


@compile_kernel(_nrt=False, fastmath={"contract"})
def _score_dummy_split(
    stats: Floats, size: int, weight: float, mean: float, min_leaf: int, best: float, margin: float
) -> tuple[float, int]:
    """As `_find_best_split`, for the one cut between a column's zeros and its ones."""
    right_size, right_weight = int(stats[0]), stats[1]
    excess, balance = stats[2] - right_weight * mean, right_weight * (weight - right_weight)
    if (
        excess * excess > best * balance
        and min_leaf <= right_size <= size - min_leaf
        and weight * 1e-13 < right_weight < weight * (1 - 1e-13)
    ):
        return excess * excess * (_MIN_IMPROVEMENT_RATIO / balance) + margin, size - right_size
    return best, 0


@compile_kernel(_nrt=False)
def _partition_rows(rows: Array, goes_left: Array, left_size: int, target: Array) -> None:
    left, right = uint64(0), uint64(left_size)
    for i in range(len(rows)):
        row = rows[i]
        side = uint64(goes_left[row])
        target[right ^ ((left ^ right) & (uint64(0) - side))] = row
        left += side
        right += _ONE - side


@compile_kernel(_nrt=False)
def split_nodes(
    data: tuple[Floats, Floats, Array, Floats, float],
    layout: tuple[Array, Array, Array, Array],
    limits: tuple[int, int, int, int, float, bool, bool],
    buffers: tuple[Array, Array, Array, Array, Array, Array, Array, Array, Floats],
    nodes: tuple[Array, Array, Floats, Floats, Array, Floats, Array],
    cancel_flag: Array,
    pending: int,
    node_count: int,
) -> tuple[int, int]:
    """Split nodes for about `_CELLS_PER_CALL` cells; return the new `pending` and `node_count`.

    `order` holds each node's rows sorted by every column but the dummies, or by the first alone if `ranks`
    is there to sort by. Its two halves alternate by depth. A node's random state comes from its parent's,
    so a tree grown under tighter limits is this tree cut short. Setting `cancel_flag[0]` abandons the tree.
    """
    columns, y, ranks, sums, center = data
    sorted_columns, slots, starts, ones = layout
    max_depth, min_split, min_leaf, max_features, min_gain, has_nan, has_random_thresholds = limits
    order, stack, goes_left, permutation, swaps, keys, bitmap, ranked, dummy_stats = buffers
    skip, feature, threshold, value, sizes, gain, missing_right = nodes
    width = len(columns)
    # Among many columns with ties, most soon become constant, and then only their ends are kept.
    skip_constant = order.shape[1] > _MIN_WIDE_COLUMNS
    cells, ones_per_row = 0, len(ones) // len(y)
    while pending and cells < _CELLS_PER_CALL:
        pending -= 1
        entry = stack[uint64(pending)]
        node, start, depth, state = uint64(entry[0]), entry[1], entry[2], uint64(entry[3])
        size = int(np.int64(sizes[node]))
        end = start + size
        lists = order[depth & 1]
        rows = lists[0, start:end]
        skip[node] = feature[node] = 0
        missing_right[node] = False
        first = y[rows[0]]
        weight = total = 0.0
        difference = 0.0
        for i in range(size):
            row = rows[i]
            weight += sums[uint64(2 * row)]
            total += sums[uint64(2 * row + 1)]
            if difference == 0:
                difference = y[row] - first
        mean = total / weight
        value[node] = center + mean if difference else first
        if difference == 0 or depth >= max_depth or size < min_split:
            continue

        best, best_column, left_size, low, high = -1.0, 0, 0, 0.0, 0.0
        has_missing, missing_left_count, fixed_cut = False, 0, np.nan
        drawn, margin = 0, _GAIN_EPSILON * difference**2
        _accumulate_dummy_stats(rows[: size if len(dummy_stats) else 0], starts, ones, sums, dummy_stats)
        # Every column that separates two rows does so equally well.
        min_draws = 1 if size == 2 else max_features
        while drawn < width and (drawn < min_draws or left_size == 0):
            if cancel_flag[0]:
                return pending + 1, node_count
            state = _advance_rng(state)
            pick = uint64(drawn) + _draw_integer(state, width - drawn)
            column = permutation[pick]
            permutation[pick] = permutation[uint64(drawn)]
            swaps[uint64(drawn)] = pick
            drawn += 1
            if slots[column] < 0:
                stats = dummy_stats[uint64(~slots[column])]
                if stats[0]:
                    best, split_size = _score_dummy_split(stats, size, weight, mean, min_leaf, best, margin)
                    if split_size:
                        best_column, left_size, low, high = column, split_size, 0.0, 1.0
                        has_missing, missing_left_count, fixed_cut = False, 0, np.nan
                continue
            values, slot = columns[column], uint64(slots[column])
            if size == 2:
                swap = uint64((values[rows[0]] > values[rows[1]]) | np.isnan(values[rows[0]]))
                ranked[swap], ranked[_ONE - swap] = rows[0], rows[1]
                ordered = ranked[:2]
            elif len(ranks):
                _sort_rows(rows, ranks[slot], keys, bitmap, ranked)
                ordered = ranked[:size]
            else:
                ordered = lists[slot, start:end]
            if (size > 16 or skip_constant) and values[ordered[0]] == values[ordered[size - 1]]:
                continue
            # Reading the last value is a cache miss in a small node, so a table without NaN skips it.
            ends_in_nan, left_nan_count = has_nan and np.isnan(values[ordered[uint64(size - 1)]]), 0
            random_cut, cut_range = np.nan, (0, size)
            if has_random_thresholds:
                random_cut, cut_size = _draw_threshold(ordered, values, state)
                # A threshold that rounds up to the largest value leaves no row on the right.
                cut_range = (cut_size, min(cut_size, size - 1))
            if ends_in_nan:
                best, split_size, left_nan_count = _find_best_split_with_missing(
                    ordered, values, sums, weight, mean, min_leaf, cut_range, best, margin
                )
            else:
                size_range = (max(min_leaf, cut_range[0]), min(size - min_leaf, cut_range[1]))
                best, split_size = _find_best_split(
                    ordered, values, sums, weight, mean, size_range, (0.0, 0.0), best, margin
                )
            if split_size:
                best_column, left_size = column, split_size + left_nan_count
                has_missing, missing_left_count, fixed_cut = ends_in_nan, left_nan_count, random_cut
                low, high = values[ordered[uint64(split_size - 1)]], values[ordered[uint64(split_size)]]
        for i in range(drawn):
            permutation[swaps[i]] = swaps[i]
        cells += size * (min(drawn, len(sorted_columns)) + len(lists) + ones_per_row) + len(dummy_stats)
        if left_size == 0 or best * weight < min_gain:
            continue

        cut = low + (high - low) * THRESHOLD_FRACTION if np.isnan(fixed_cut) else fixed_cut
        skip[node], feature[node], gain[node] = node_count - node, best_column, best * weight
        threshold[node] = np.inf if np.isnan(high) else cut if cut < high else low
        # If no training row of this node has NaN in the column, a new row with NaN takes the larger child.
        missing_right[node] = missing_left_count == 0 if has_missing else 2 * left_size <= size
        values = columns[uint64(best_column)]
        for i in range(size):
            row_value = values[rows[i]]
            goes_left[rows[i]] = (row_value <= low) | (np.isnan(row_value) & (missing_left_count > 0))
        larger = max(left_size, size - left_size)
        splits_again = larger > 2 and larger >= min_split and depth + 1 < max_depth
        for list_index in range(len(lists) if splits_again else 1):
            if cancel_flag[0]:
                return pending + 1, node_count
            source, target = lists[list_index, start:end], order[~depth & 1, list_index, start:end]
            values = columns[sorted_columns[list_index]]
            if skip_constant and list_index and values[source[0]] == values[source[size - 1]]:
                target[0] = target[left_size - 1] = target[left_size] = target[size - 1] = source[0]
            else:
                _partition_rows(source, goes_left, left_size, target)
        for side in range(2):
            entry = stack[uint64(pending + 1 - side)]
            entry[0], entry[1], entry[2] = node_count + side, start + side * left_size, depth + 1
            entry[3] = _hash_state(state + uint64(side))
        sizes[uint64(node_count)], sizes[uint64(node_count + 1)] = left_size, size - left_size
        pending += 2
        node_count += 2
    return pending, node_count
