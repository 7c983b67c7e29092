"""Nested candidate selection, which removes the selection bias from a search's cross-validated score.

Folds are merged into blocks, and each block is predicted by the candidate with the lowest loss without it.
On small tables, where the bias is largest, that loss comes from inner folds that exclude the block. On
large tables it comes from the other blocks' out-of-fold losses, which needs no additional fits.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.errors import InputError
from regstudio.engine.fit_context import FitContext
from regstudio.engine.request import Validation
from regstudio.engine.splits import Folds, split_rows

MAX_NESTED_ROWS = 2_000
_MAX_BLOCKS = 5
_INNER_TEST_SIZE = 1 / 3


class NestedSelection:
    def __init__(self, context: FitContext, folds: Folds, candidate_count: int) -> None:
        self._folds, block_count = folds, min(folds.count, _MAX_BLOCKS)
        assignment = folds.assignment[:1].astype(np.int64)
        assignment = (
            assignment * block_count // folds.count if folds.is_time_ordered else assignment % block_count
        )
        self._blocks = Folds(assignment, block_count, folds.is_time_ordered)
        # Entry [i, j] is whether block j's loss counts in selecting for block i: j != i, or j < i in time.
        self._selection_mask = (
            np.tri(block_count, k=-1, dtype=bool)
            if folds.is_time_ordered
            else ~np.eye(block_count, dtype=bool)
        )
        self._is_nested = candidate_count > 1 and assignment.size <= MAX_NESTED_ROWS
        # These blocks use an inner split instead. The first block in time order has no earlier block,
        # and with only two blocks each selection would mirror the noise in the other block.
        isolated_blocks = [0] if folds.is_time_ordered else [0, 1] if block_count == 2 else []
        self._selection_mask[isolated_blocks] = False
        self._inner_splits = {
            inner: block
            for block in isolated_blocks
            if candidate_count > 1 and (inner := self._build_inner_split(context, block))
        }
        # Total loss per candidate, by block left out × block scored; the diagonal holds inner splits.
        self._losses = np.zeros((candidate_count, block_count, block_count))

    def iter_splits(self) -> Iterator[tuple[Folds, tuple[int, ...]]]:
        """Yield the additional (folds, test_folds) splits on which every candidate must be fitted."""
        yield from ((inner, (0,)) for inner in self._inner_splits)
        for pair in combinations(range(self._blocks.count), 2) if self._is_nested else ():
            if self._selection_mask[pair[::-1]]:
                yield self._blocks, pair

    def record_losses(
        self,
        candidate_indices: Ints,
        folds: Folds,
        test_folds: tuple[int, ...],
        indices: Ints,
        losses: Floats,
    ) -> None:
        if folds in self._inner_splits:
            block = self._inner_splits[folds]
            self._losses[candidate_indices, block, block] = losses.sum(axis=1)
            return
        blocks = self._blocks.assignment[0][indices]
        for outer_block, inner_block in (test_folds, test_folds[::-1]):
            inner_losses = losses[:, blocks == inner_block]
            self._losses[candidate_indices, outer_block, inner_block] = inner_losses.sum(axis=1)

    def select_candidates(self, fold_losses: Floats, eligible: Mask) -> Ints:
        """Return a candidate index per training row. `fold_losses` holds the first repeat's total losses."""
        block_losses = self._losses if self._is_nested else self._sum_by_block(fold_losses)[:, None, :]
        inner_split_losses = np.diagonal(self._losses, axis1=1, axis2=2)
        losses = np.where(self._selection_mask, block_losses, 0).sum(axis=2) + inner_split_losses
        losses = np.where(eligible[:, None], np.nan_to_num(losses, nan=1e308, posinf=1e308), np.inf)
        selected: Ints = losses.argmin(axis=0)[self._blocks.assignment[0]]
        return selected

    def _build_inner_split(self, context: FitContext, block: int) -> Folds | None:
        """Split the training rows of `block` by the same scheme. Return None if there are too few."""
        indices = self._blocks.get_split(0, block)[0]
        validation = Validation(context.fold_plan.scheme, 0, test_size=_INNER_TEST_SIZE)
        try:
            train_indices, test_indices, _ = split_rows(
                len(indices),
                validation,
                context.request.seed,
                *context.get_split_keys(context.rows.train[indices]),
            )
        except InputError:
            return None
        assignment = np.ones(self._blocks.assignment.shape, np.int8)
        assignment[0, indices[train_indices]], assignment[0, indices[test_indices]] = -1, 0
        return Folds(assignment, 2, is_time_ordered=True)

    def _sum_by_block(self, fold_losses: Floats) -> Floats:
        folds, blocks = self._folds.assignment[0], self._blocks.assignment[0]
        block_of_fold = np.empty(self._folds.count, int)
        block_of_fold[folds[folds >= 0]] = blocks[folds >= 0]
        return np.stack(
            [fold_losses[:, block_of_fold == block].sum(axis=1) for block in range(self._blocks.count)], 1
        )
