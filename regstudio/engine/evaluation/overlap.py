"""Finds the rows of a new table that were copied from an earlier one, as in a cumulative export."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from regstudio.core.arrays import Array, Ints, Mask
from regstudio.data.dataset import Column, Dataset
from regstudio.data.name_matching import match_columns
from regstudio.data.value_mapping import conform_column

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Numbers are compared to about 11 digits, because file formats round the last ones differently.
_IGNORED_BITS = 16
_MIN_EXCESS_Z = 4.0
_SEQUENCE_LENGTH = 32


def find_copied_rows(
    old: Dataset, old_rows: Ints, new: Dataset, input_names: Collection[str], outcome_names: Collection[str]
) -> Mask:
    """Return a mask of the rows of `new` that are copies of `old_rows`. Each old row has at most one copy.

    Rows are compared on all shared columns, and then on `input_names` and `outcome_names` alone, since a
    column such as an export date can change. If that finds copies, rows with a revised outcome count too.
    """
    pairs = {
        name: (old[name], conform_column(column, old[name]))
        for name, column in match_columns(old, new).items()
        if column.is_coded == old[name].is_coded
    }
    model_names = pairs.keys() & {*input_names, *outcome_names}
    new_rows, is_copy = np.arange(new.row_count), np.zeros(new.row_count, bool)
    keys = [set(pairs), model_names, pairs.keys() - set(outcome_names)]
    for index, names in enumerate(keys):
        is_applicable = names and names not in keys[:index] and (index < 2 or is_copy.any())
        if is_applicable and len(old_rows) and len(new_rows):
            old_hashes, new_hashes = _hash_rows({name: pairs[name] for name in sorted(names)})
            old_mask, new_mask = _match_hashes(old_hashes[old_rows], new_hashes[new_rows], index == 0)
            is_copy[new_rows[new_mask]] = True
            old_rows, new_rows = old_rows[~old_mask], new_rows[~new_mask]
    return is_copy


def _hash_rows(pairs: Mapping[str, tuple[Column, Column]]) -> list[Array]:
    hashes = [np.zeros(column.row_count, np.uint64) for column in next(iter(pairs.values()))]
    for pair in pairs.values():
        for row_hashes, column in zip(hashes, pair, strict=True):
            cells: Array
            if column.is_coded:
                cells = np.where(column.missing, -2, column.get_codes_in(pair[0].levels)).astype(np.uint64)
            else:
                # Adding zero turns -0.0 into 0.0.
                bits = np.where(column.missing, np.inf, column.values + 0.0).view(np.uint64)
                cells = (bits + (1 << _IGNORED_BITS - 1)) >> _IGNORED_BITS
            row_hashes += cells
            row_hashes *= _HASH_MULTIPLIER
            row_hashes ^= row_hashes >> 29
    return hashes


def _match_hashes(old: Array, new: Array, accepts_superset: bool) -> tuple[Mask, Mask]:
    """Return masks of the matched entries of `old` and `new`, ignoring matches that chance explains.

    The fraction of duplicates within `old` estimates the probability of a chance match (Good-Turing).
    """
    import pandas as pd

    codes, distinct = pd.factorize(np.concatenate([old, new]))
    old_codes, new_codes = codes[: len(old)], codes[len(old) :]
    old_counts, new_counts = (np.bincount(part, minlength=len(distinct)) for part in (old_codes, new_codes))
    chance = np.mean(old_counts[old_codes] > 1)
    standard_error = math.sqrt(chance * (1 - chance) * (1 / len(new) + 2 / len(old)))
    has_excess = np.mean(old_counts[new_codes] > 0) > chance + _MIN_EXCESS_Z * standard_error
    if has_excess or (accepts_superset and (new_counts >= old_counts).all()):
        return _select_first_occurrences(old_codes, new_counts), _select_first_occurrences(
            new_codes, old_counts
        )
    if not chance or min(len(old), len(new)) < _SEQUENCE_LENGTH:
        return np.zeros(len(old), bool), np.zeros(len(new), bool)
    return _find_shared_sequences(old, new), _find_shared_sequences(new, old)


def _select_first_occurrences(codes: Ints, max_counts: Ints) -> Mask:
    """Return a mask of the first `max_counts[code]` occurrences of each code."""
    import pandas as pd

    mask: Mask = max_counts[codes] > 0
    indices = np.flatnonzero(np.bincount(codes, minlength=len(max_counts))[codes] * mask > 1)
    ranks = pd.Series(codes[indices]).groupby(codes[indices], sort=False).cumcount().to_numpy()
    mask[indices] = ranks < max_counts[codes[indices]]
    return mask


def _find_shared_sequences(hashes: Array, other: Array) -> Mask:
    """Return a mask of the `hashes` within a varied sequence of `_SEQUENCE_LENGTH` that `other` also has."""
    import pandas as pd

    powers = np.cumprod(np.full(_SEQUENCE_LENGTH, _HASH_MULTIPLIER))
    own, others = (np.convolve(values, powers, "valid") for values in (hashes, other))
    # Sorted tables share sequences of identical rows by chance.
    change_counts = np.convolve(hashes[1:] != hashes[:-1], np.ones(_SEQUENCE_LENGTH - 1), "valid")
    is_start = pd.Series(own).isin(others).to_numpy() & (change_counts >= _SEQUENCE_LENGTH // 2)
    return np.convolve(is_start, np.ones(_SEQUENCE_LENGTH)) > 0
