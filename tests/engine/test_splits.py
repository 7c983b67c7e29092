import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, train_test_split

from regstudio.engine.request import Validation
from regstudio.engine.splits import split_rows

COUNTS, FOLDS, SEEDS = st.integers(30, 200), st.integers(2, 7), st.integers(0, 2**32 - 1)


def list_actual_splits(train, folds):
    return [
        tuple(set(train[indices]) for indices in folds.get_split(*split)) for split in folds.list_splits()
    ]


def list_expected_splits(splitter, rows):
    return [(set(rows[fold_train]), set(rows[fold_test])) for fold_train, fold_test in splitter.split(rows)]


@given(COUNTS, FOLDS, SEEDS, st.floats(0.05, 0.6))
def test_test_set_and_folds_match_scikit_learn(count, k, seed, size):
    train, test, folds = split_rows(count, Validation(folds=k, test_size=size), seed, None, None)
    expected_train, expected_test = train_test_split(np.arange(count), test_size=size, random_state=seed)
    assert set(test) == set(expected_test)
    assert list_actual_splits(train, folds) == list_expected_splits(KFold(k), expected_train)


@given(COUNTS, FOLDS, SEEDS)
def test_other_schemes_match_scikit_learn(count, k, seed):
    splitters = {
        "kfold": KFold(k, shuffle=True, random_state=seed),
        "repeated": RepeatedKFold(n_splits=k, n_repeats=3, random_state=seed),
        "time": TimeSeriesSplit(k),
    }
    for scheme, splitter in splitters.items():
        train, _, folds = split_rows(count, Validation(scheme, k), seed, None, None)
        assert list_actual_splits(train, folds) == list_expected_splits(splitter, np.arange(count))


@given(COUNTS, FOLDS, SEEDS)
def test_no_group_is_on_both_sides(count, k, seed):
    groups = np.random.default_rng(seed).permutation(count) % 13
    train, test, folds = split_rows(count, Validation("grouped", k, test_size=0.2), seed, groups, None)
    assert len(test) and not set(groups[train]) & set(groups[test])
    for fold_train, fold_test in list_actual_splits(train, folds):
        assert fold_test and not set(groups[list(fold_train)]) & set(groups[list(fold_test)])


@given(COUNTS, FOLDS, SEEDS)
def test_train_times_precede_test_times(count, k, seed):
    times = np.random.default_rng(seed).integers(0, 25, count).astype(float)
    train, test, folds = split_rows(count, Validation("time", k, test_size=0.2), seed, None, times)
    assert times[train].max() < times[test].min()
    for fold_train, fold_test in list_actual_splits(train, folds):
        assert times[list(fold_train)].max() < times[list(fold_test)].min()
