"""Detects a discrete target that was derived from a numeric predictor by thresholds."""

import math

import numpy as np

from regstudio.core.arrays import Floats, Ints

_MAX_CLASS_COUNT = 20
# Tolerated misclassifications, as a fraction of the rows outside the largest class. Rounding causes a few.
_MAX_ERROR_RATE = 0.02
# A strong predictor often separates a small table, so the probability under permutation must be tiny.
_MAX_P_VALUE = 1e-6


def encode_classes(target: Floats) -> Ints | None:
    """Return each row's class index, or None if `target` has too many distinct values to be binned."""
    values, class_indices = np.unique(target, return_inverse=True)
    return class_indices if 2 <= len(values) <= _MAX_CLASS_COUNT else None


def count_threshold_errors(values: Floats, class_indices: Ints) -> int:
    """Return how many rows are misclassified when each class is assigned its best range of `values`."""
    value_indices = np.unique(values, return_inverse=True)[1]
    error_counts = []
    for class_index in range(class_indices.max() + 1):
        is_member = class_indices == class_index
        # The best range is the maximum subarray of (members - non-members) over the sorted distinct values.
        totals = np.append(0, np.cumsum(np.bincount(value_indices, np.where(is_member, 1, -1))))
        error_counts.append(int(is_member.sum() - (totals - np.minimum.accumulate(totals)).max()))
    # One of two classes may lie on both sides of the other. Among more, an error is counted in two classes.
    return min(error_counts) if len(error_counts) == 2 else math.ceil(sum(error_counts) / 2)


def is_threshold_rule(error_count: int, class_indices: Ints, predictor_count: int) -> bool:
    """Return whether `error_count` is negligible, and beyond chance for the best of `predictor_count`."""
    row_count, class_sizes = len(class_indices), np.bincount(class_indices).tolist()
    if error_count > _MAX_ERROR_RATE * (row_count - max(class_sizes)):
        return False
    log_permutations = math.lgamma(row_count + 1) - sum(math.lgamma(size + 1) for size in class_sizes)
    log_matches = math.lgamma(len(class_sizes) + 1) + (1 + error_count) * math.log(row_count)
    return log_matches + math.log(predictor_count) - log_permutations < math.log(_MAX_P_VALUE)
