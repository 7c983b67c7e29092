"""The sparsity structure of a random-effects design Z, computed once per fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from regstudio.core.arrays import Floats, Ints
from regstudio.core.limits import require_memory
from regstudio.core.task import Task

# Multiply-adds between cancellation checks.
_BATCH_COST = 20_000_000


@dataclass(frozen=True, eq=False)
class Grouping:
    """The random effects of one grouping factor. A level may have no rows."""

    codes: Ints
    level_count: int
    # Rows × effects per level.
    z: Floats
    # The sizes of the consecutive sets of effects that correlate with each other.
    term_widths: tuple[int, ...]


class RandomStructure:
    """Z for `groupings`, of which the first is the primary one and should have the most effects.

    A vector of effects lists the groupings in order, each level by level. The other groupings' (secondary)
    columns are permuted into connected components, so nested groupings need only small dense blocks.
    """

    def __init__(self, groupings: Sequence[Grouping], task: Task) -> None:
        self.groupings = groupings
        self.z = np.ascontiguousarray(np.hstack([grouping.z for grouping in groupings]))
        widths = [grouping.z.shape[1] for grouping in groupings]
        sizes = [grouping.level_count * grouping.z.shape[1] for grouping in groupings]
        self.column_slices = [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist())]
        self.effect_slices = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
        self.effect_count, self.primary_width, self.primary_size = sum(sizes), widths[0], sizes[0]
        # The effect that each entry of `z` multiplies.
        self.indices = np.hstack(
            [
                effects.start + grouping.codes[:, None].astype(np.intp) * width + np.arange(width)
                for grouping, effects, width in zip(groupings, self.effect_slices, widths, strict=True)
            ]
        )
        row_starts = np.arange(len(self.z) + 1) * self.z.shape[1]
        self.matrix = sparse.csr_array(
            (self.z.ravel(), self.indices.ravel(), row_starts), (len(self.z), self.effect_count)
        )
        self.codes = np.ascontiguousarray(groupings[0].codes, np.intp)
        task.check_cancelled()
        self._index_secondary_columns(task)

    def _index_secondary_columns(self, task: Task) -> None:
        level_count, column_count = self.groupings[0].level_count, self.effect_count - self.primary_size
        secondary = self.indices[:, self.primary_width :] - self.primary_size
        keys, pairs = np.unique(self.codes[:, None] * column_count + secondary, return_inverse=True)
        task.check_cancelled()
        levels, columns = np.divmod(keys, max(column_count, 1))
        graph = sparse.coo_array(
            (np.ones(len(keys)), (levels + column_count, columns)), (level_count + column_count,) * 2
        )
        labels = connected_components(graph, directed=False)[1][:column_count]
        sizes = np.bincount(labels)[labels]
        require_memory(32 * int(sizes.sum()), "Crossing so many levels", "Use fewer levels or random slopes.")
        # The sort is stable, so a level's columns stay ascending.
        self.order = np.lexsort((labels, sizes))
        self.positions = np.argsort(self.order)
        self.pairs, self.columns = pairs.reshape(secondary.shape), self.positions[columns]
        self.starts = np.searchsorted(levels, np.arange(level_count + 1))
        sizes = sizes[self.order]
        distinct_sizes, firsts, counts = np.unique(sizes, return_index=True, return_counts=True)
        row_starts, positions = np.cumsum(sizes) - sizes, np.arange(column_count)
        self.offsets = row_starts - (positions - (positions - np.repeat(firsts, counts)) % sizes)
        self.flat_size = int(sizes.sum())
        # Per component size: that size, and the components' columns and entries in the flat array.
        self.component_batches = [
            (size, slice(first, first + count), slice(row_starts[first], row_starts[first] + count * size))
            for size, first, count in zip(distinct_sizes.tolist(), firsts, counts, strict=True)
        ]
        costs = np.cumsum(np.diff(self.starts) ** 2 * self.primary_width) // _BATCH_COST
        self._level_bounds = [0, *(np.flatnonzero(np.diff(costs)) + 1).tolist(), level_count]

    def compress_rows(self, weights: Floats, task: Task) -> tuple[RandomStructure, Floats]:
        """Return a structure and weights with the same Z'WZ. A single grouping needs one row per effect."""
        if len(self.groupings) > 1 or self.effect_count >= len(self.z):
            return self, weights
        grouping, width = self.groupings[0], self.primary_width
        grams = (self.matrix.T @ (self.z * weights[:, None])).reshape(-1, width, width)
        eigenvalues, eigenvectors = np.linalg.eigh(grams)
        codes = np.repeat(np.arange(grouping.level_count), width)
        compressed = replace(grouping, codes=codes, z=eigenvectors.mT.reshape(-1, width))
        return RandomStructure([compressed], task), np.maximum(eigenvalues.ravel(), 0)

    def iter_level_batches(self, task: Task) -> Iterator[tuple[slice, Ints]]:
        """Yield ranges of primary levels, each with the bounds of its levels' pairs."""
        for start, stop in pairwise(self._level_bounds):
            task.check_cancelled()
            yield slice(start, stop), self.starts[start : stop + 1]

    def split_effects(self, effects: Floats) -> list[Floats]:
        """Return views of `effects` per grouping, as levels × effects per level × any further axes."""
        return [
            effects[rows].reshape(grouping.level_count, grouping.z.shape[1], *effects.shape[1:])
            for grouping, rows in zip(self.groupings, self.effect_slices, strict=True)
        ]

    def scale_effects(self, factor: Floats, effects: Floats) -> Floats:
        """Multiply each level's rows of `effects` by its diagonal block of `factor`."""
        parts = self.split_effects(effects.reshape(len(effects), -1))
        scaled = [
            (factor[columns, columns] @ part).reshape(-1, part.shape[2])
            for columns, part in zip(self.column_slices, parts, strict=True)
        ]
        return np.concatenate(scaled).reshape(effects.shape)

    def sum_outer_products(self, left: Floats, right: Floats) -> Floats:
        """Return the block-diagonal sum over levels of `left @ right.T`, for two arrays of effects."""
        total = np.zeros((self.z.shape[1],) * 2)
        parts = (self.split_effects(array.reshape(len(array), -1)) for array in (left, right))
        for columns, left_part, right_part in zip(self.column_slices, *parts, strict=True):
            total[columns, columns] = np.tensordot(left_part, right_part, ((0, 2), (0, 2)))
        return total
