"""Train/test splits and folds. Shuffled splits match those of scikit-learn for the same seed."""

import math
import warnings
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast, get_args

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.limits import MIN_ROWS
from regstudio.engine.request import Scheme, Validation

_MAX_REPEATS = 100


@dataclass(frozen=True, eq=False)
class Folds:
    # For each repeat, the fold in which each training row is held out. -1 is never held out.
    assignment: Ints
    count: int
    # Whether each fold is trained on earlier folds only.
    is_time_ordered: bool = False

    def get_split(self, repeat: int, *test_folds: int) -> tuple[Ints, Ints]:
        """Return the train and test indices of `test_folds`, relative to the training rows."""
        folds = self.assignment[repeat]
        test_mask = reduce(np.logical_or, (folds == fold for fold in test_folds))
        train_mask = folds < min(test_folds) if self.is_time_ordered else ~test_mask
        return np.flatnonzero(train_mask), np.flatnonzero(test_mask)

    def list_splits(self) -> list[tuple[int, int]]:
        return [(repeat, fold) for repeat in range(len(self.assignment)) for fold in range(self.count)]


def split_rows(
    row_count: int,
    validation: Validation,
    seed: int,
    groups: Ints | None,
    times: Floats | None,
    strata: Array | None = None,
    min_train_count: int = 0,
) -> tuple[Ints, Ints, Folds | None]:
    """Return the ascending train and test indices among `row_count` usable rows, and the folds.

    The first time-ordered fold is trained on `min_train_count` rows, if that leaves enough to test.
    """
    _validate_split_options(validation, seed)
    rng = _create_rng(seed)
    test_count = math.ceil(validation.test_size * row_count)
    if not test_count and not validation.folds:
        return np.arange(row_count), np.arange(0), None
    if strata is not None:
        return _split_stratified(strata, validation, seed)
    # Rows with the same key (group or time) stay on the same side of every split.
    keys: Array | None = None
    if validation.scheme == "grouped":
        if groups is None:
            raise InputError("Grouped validation needs a group column.", code="invalid_option")
        keys = rng.permutation(int(groups.max()) + 1)[groups]
    elif validation.scheme == "time":
        keys = np.arange(row_count) if times is None else times
    if keys is None:
        order = rng.permutation(row_count)
        order, test = order[test_count:], order[:test_count]
    else:
        order = np.argsort(keys, kind="stable")
        split_index = int(np.searchsorted(keys[order], keys[order[-test_count]])) if test_count else row_count
        order, test = order[:split_index], order[split_index:]
    if len(order) < MIN_ROWS:
        raise InputError(
            f"Too few rows: the test set leaves {len(order)} of {row_count:,} to learn from. "
            "Make it smaller.",
            code="too_few_rows",
        )
    train_mask = np.ones(row_count, bool)
    train_mask[test] = False
    positions = (np.cumsum(train_mask) - 1)[order] if test_count else order
    folds = (
        _assign_folds(positions, None if keys is None else keys[order], validation, rng, min_train_count)
        if validation.folds
        else None
    )
    return np.flatnonzero(train_mask), np.flatnonzero(~train_mask), folds


def can_stratify(strata: Array, validation: Validation) -> bool:
    """Return whether the scheme shuffles rows, and there are enough rows to stratify by class."""
    if validation.scheme not in ("kfold", "repeated") or not 0 <= validation.test_size < 1:
        return False
    test_count = math.ceil(validation.test_size * len(strata))
    counts = np.bincount(strata)
    return (
        bool(test_count or validation.folds)
        and not 0 < test_count < len(counts)
        and int(counts.min()) >= (2 if test_count or len(counts) == 2 else 1)
        and len(strata) - test_count >= max(MIN_ROWS, len(counts) * max(validation.folds, 1))
    )


def _split_stratified(strata: Array, validation: Validation, seed: int) -> tuple[Ints, Ints, Folds | None]:
    from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split

    train, test = np.arange(len(strata)), np.arange(0)
    if validation.test_size:
        parts = train_test_split(train, test_size=validation.test_size, random_state=seed, stratify=strata)
        train, test = map(np.sort, parts)
    if not validation.folds:
        return train, test, None
    # One repeat equals StratifiedKFold(shuffle=True).
    repeat_count = validation.repeats if validation.scheme == "repeated" else 1
    splitter = RepeatedStratifiedKFold(n_splits=validation.folds, n_repeats=repeat_count, random_state=seed)
    assignment = np.empty((repeat_count, len(train)), np.int32)
    # scikit-learn warns if a class has fewer rows than there are folds, but its folds are still valid.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for index, (_, fold_indices) in enumerate(splitter.split(train, strata[train])):
            repeat, fold = divmod(index, validation.folds)
            assignment[repeat, fold_indices] = fold
    return train, test, Folds(assignment, validation.folds)


def _create_rng(seed: int) -> np.random.Generator:
    """Return a generator that permutes like `RandomState(seed)` but releases the GIL.

    RandomState would hold the GIL for 0.1 s per million rows.
    """
    bit_generator = np.random.MT19937()
    bit_generator.state = cast(Any, np.random.RandomState(seed).get_state(legacy=False))
    return np.random.Generator(bit_generator)


def _assign_folds(
    order: Ints, keys: Array | None, validation: Validation, rng: np.random.Generator, min_train_count: int
) -> Folds:
    row_count = len(order)
    if validation.scheme == "loo":
        return Folds(np.arange(row_count, dtype=np.int32)[None], row_count)
    assignment = np.empty((validation.repeats if validation.scheme == "repeated" else 1, row_count), np.int32)
    if keys is None:
        fold_count = min(validation.folds, row_count)
        sizes = row_count // fold_count + (np.arange(fold_count) < row_count % fold_count)
        for repeat, row in enumerate(assignment):
            row[rng.permutation(row_count) if repeat else order] = np.repeat(
                np.arange(fold_count, dtype=np.int32), sizes
            )
        return Folds(assignment, fold_count)
    _, starts, sizes = np.unique(keys, return_index=True, return_counts=True)
    is_time_ordered = validation.scheme == "time"
    if len(starts) < 2:
        raise InputError(
            f"Cross-validation needs at least 2 {'time points' if is_time_ordered else 'groups'}.",
            code="too_few_rows",
        )
    if is_time_ordered:
        # As in TimeSeriesSplit: equal test folds at the end, and the earlier rows are used only for training.
        test_count = max(row_count - min_train_count, row_count // 4)
        size = max(1, min(row_count // (validation.folds + 1), test_count // validation.folds))
        blocks = np.maximum(validation.folds - 1 - (row_count - 1 - starts) // size, -1)
        blocks[starts < 2] = -1
        blocks = np.unique(blocks, return_inverse=True)[1] - 1
    else:
        # Assign groups by descending size in serpentine order, to balance the fold sizes.
        fold_count = min(validation.folds, len(starts))
        position = np.argsort(np.argsort(-sizes, kind="stable")) % (2 * fold_count)
        blocks = np.minimum(position, 2 * fold_count - 1 - position)
    assignment[0, order] = np.repeat(blocks, sizes)
    if blocks.max() < 0:
        raise InputError("Too few rows for time-ordered validation.", code="too_few_rows")
    return Folds(assignment, int(blocks.max()) + 1, is_time_ordered)


def _validate_split_options(validation: Validation, seed: int) -> None:
    if validation.scheme not in get_args(Scheme):
        hint = suggest_name(validation.scheme, get_args(Scheme))
        raise InputError(f"There is no validation '{validation.scheme}'. {hint}", code="unknown_name")
    if not 0 <= validation.test_size < 1:
        raise InputError(
            f"The test size must be at least 0 and below 1, such as 0.2, not {validation.test_size}.",
            code="invalid_option",
        )
    if validation.folds < 0 or validation.folds == 1:
        raise InputError(
            f"cv must be 0 (off) or at least 2 folds, not {validation.folds}.", code="invalid_option"
        )
    if not 1 <= validation.repeats <= _MAX_REPEATS:
        raise InputError(
            f"repeats must be from 1 to {_MAX_REPEATS}, not {validation.repeats}.", code="invalid_option"
        )
    if not 0 <= seed < 2**32:
        raise InputError(
            f"The seed must be a whole number from 0 to {2**32 - 1}, not {seed}.", code="invalid_option"
        )
