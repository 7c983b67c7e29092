"""Correlation and association measures, computed on pairwise-complete rows."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.task import Task
from regstudio.plots.explore_subset import Subset, drop_nan

Method = Literal["pearson", "spearman"]
_BLOCK_VALUES = 1 << 18


def compute_correlations(columns: Sequence[Floats], method: Method, task: Task) -> tuple[Floats, Ints]:
    """Return the correlation matrix (NaN for constant columns) and the row count of each pair."""
    if method == "pearson":
        return _compute_pearson(columns, task)
    codes = task.create_subtask(0, 0.5).map(lambda values, _: _compute_dense_ranks(values), columns)
    missing_masks = [column_codes < 0 for column_codes in codes]
    ranks = [
        np.where(missing, np.nan, _compute_average_ranks(column_codes.clip(0), ~missing))
        for column_codes, missing in zip(codes, missing_masks, strict=True)
    ]
    matrix, counts = _compute_pearson(ranks, task.create_subtask(0.5, 0.6))

    def rerank_pair(pair: tuple[int, int], _: Task) -> None:
        shared = np.flatnonzero(~(missing_masks[pair[0]] | missing_masks[pair[1]]))
        pair_ranks = [_compute_average_ranks(codes[column][shared]) for column in pair]
        matrix[pair] = matrix[pair[::-1]] = _compute_pearson(pair_ranks, Task())[0][0, 1]

    # Re-rank pairs whose missing values differ, using only their complete rows.
    column_counts = counts.diagonal()
    pairs = np.argwhere(np.triu(counts < np.maximum.outer(column_counts, column_counts)))
    task.create_subtask(0.6, 1).map(rerank_pair, [(a, b) for a, b in pairs.tolist()])
    return matrix, counts


def rank_by_association(subset: Subset, names: Sequence[str], target: str | None, task: Task) -> list[str]:
    """Return `names` by decreasing association with `target`, with `target` first if present."""
    if target is None:
        return list(names)
    strengths = task.map(
        lambda name, _: 2.0 if name == target else _compute_association(subset, name, target), names
    )
    return [names[index] for index in np.argsort(-np.nan_to_num(strengths, nan=-1), kind="stable")]


def compute_cluster_order(matrix: Floats) -> list[int]:
    """Return the leaf order of average-linkage clustering on the distance 1 − |r|."""
    distances = 1 - np.abs(np.nan_to_num(matrix))
    linkage = distances + np.diag(np.full(len(matrix), np.inf))
    clusters = {index: [index] for index in range(len(matrix))}
    while len(clusters) > 1:
        first, second = divmod(int(linkage.argmin()), len(matrix))
        left, right = clusters[first], clusters.pop(second)
        merged = (len(left) * linkage[first] + len(right) * linkage[second]) / (len(left) + len(right))
        linkage[first] = linkage[:, first] = merged
        linkage[second] = linkage[:, second] = np.inf
        # Orient both clusters so that their most similar ends are adjacent.
        joins = [(a, b) for a in (left, left[::-1]) for b in (right, right[::-1])]
        left, right = min(joins, key=lambda join: float(distances[join[0][-1], join[1][0]]))
        clusters[first] = left + right
    return [index for cluster in clusters.values() for index in cluster]


def _compute_center_and_scale(values: Floats) -> tuple[float, float]:
    """Return a center and scale that prevent cancellation and overflow in sums of squares."""
    values = drop_nan(values)
    if len(values) == 0:
        return 0.0, 1.0
    center = float(np.median(values[:: max(1, len(values) // 1_000)]))
    return center, max(float(values.max()) - center, center - float(values.min())) or 1.0


def _compute_pearson(columns: Sequence[Floats], task: Task) -> tuple[Floats, Ints]:
    width, length = len(columns), len(columns[0]) if columns else 0
    centers, scales = (
        np.array([_compute_center_and_scale(values) for values in columns]).reshape(-1, 2).T[:, :, None]
    )
    counts, sums, squares, products = np.zeros((4, width, width))
    step = max(256, _BLOCK_VALUES // max(width, 1))
    for start in range(0, length, step):
        task.report_progress(start / length)
        block = np.array([values[start : start + step] for values in columns])
        block -= centers
        block /= scales
        missing = np.isnan(block)
        if missing.any():
            present = (~missing).astype(float)
            block[missing] = 0
            counts += present @ present.T
            sums += block @ present.T
            squares += block**2 @ present.T
        else:
            counts += block.shape[1]
            sums += block.sum(axis=1)[:, None]
            squares += np.einsum("ij,ij->i", block, block)[:, None]
        products += block @ block.T
    with np.errstate(all="ignore"):
        scatter = squares - sums**2 / counts
        scatter = np.sqrt(np.where(scatter > 1e-12 * squares, scatter, np.nan))
        matrix = (products - sums * sums.T / counts) / (scatter * scatter.T)
    return matrix.clip(-1, 1), counts.astype(np.int64)


def _compute_dense_ranks(values: Floats) -> Ints:
    """Return each value's index among the distinct values, or -1."""
    present = np.flatnonzero(~np.isnan(values))
    order = present[np.argsort(values[present])]
    codes = np.full(len(values), -1, np.int32)
    codes[order] = np.cumsum(np.diff(values[order], prepend=values[order[:1]]) != 0)
    return codes


def _compute_average_ranks(codes: Ints, mask: Mask | None = None) -> Floats:
    """Return the ranks of `codes` among the rows in `mask`, averaging ties."""
    counts = np.bincount(codes, mask)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes], dtype=float)


def _compute_association(subset: Subset, name: str, target: str) -> float:
    """Return |r| (both numeric), the correlation ratio (mixed) or Cramér's V (both categorical)."""
    first, second = sorted((name, target), key=subset.is_coded)
    values = subset.get_column(first).values
    if not subset.is_coded(second):
        return abs(float(_compute_pearson([values, subset.get_column(second).values], Task())[0][0, 1]))
    groups = subset.compute_groups(second)
    if not subset.is_coded(first):
        return math.sqrt(_compute_explained_variance(values, groups.codes))
    levels = subset.compute_groups(first)
    fractions = [
        _compute_explained_variance(np.where(levels.codes < 0, np.nan, levels.codes == code), groups.codes)
        * (1 - np.mean(levels.codes == code))
        for code in range(len(levels.names))
    ]
    return math.sqrt(sum(fractions) / max(min(len(levels.names), len(groups.names)) - 1, 1))


def _compute_explained_variance(values: Floats, codes: Ints) -> float:
    """Return the between-group fraction of variance, adjusted for the group count (adjusted R²)."""
    is_valid = ~np.isnan(values) & (codes >= 0)
    center, scale = _compute_center_and_scale(values)
    values, codes = (values[is_valid] - center) / scale, codes[is_valid]
    counts = np.bincount(codes)
    group_count = np.count_nonzero(counts)
    if len(values) <= group_count or values.min() == values.max():
        return 0.0
    values -= values.mean()
    fraction = (np.bincount(codes, values) ** 2 / counts.clip(1)).sum() / (values @ values)
    return max(0.0, 1 - float(1 - fraction) * (len(values) - 1) / (len(values) - group_count))
