import numpy as np
import pytest

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.solvers.tree import builder, feature_layout
from regstudio.solvers.tree.builder import TreeBuilder, TreeLimits
from regstudio.solvers.tree.nodes import Trees, add_tree_predictions
from tests.model_cases import make_nonlinear_data


def build_tree(x, y, task, max_features):
    return (
        TreeBuilder(x, y, None, TreeLimits(99, 2, 1, max_features, 0.0), True, Task())
        .build_tree(7, task)[0]
        .to_trees()
    )


def test_sorting_the_drawn_columns_grows_the_same_tree_as_keeping_all_sorted(monkeypatch):
    x, y = make_nonlinear_data(5000, 12)
    x[:, ::2] = x[:, ::2].round(1)
    trees = []
    for ratio in (1, 100):
        monkeypatch.setattr(builder, "_LAZY_SORT_RATIO", ratio)
        trees.append(build_tree(x, y, Task(), 3))
    np.testing.assert_equal(trees[0].to_state(), trees[1].to_state())


@pytest.mark.parametrize("seed", range(12))
def test_tallying_dummies_grows_the_same_tree_as_sorting_them(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows, levels = rng.choice([5, 60, 700]), rng.choice([2, 9, 50])
    codes = rng.integers(levels, size=(2, rows))
    x = np.hstack([*np.eye(levels)[codes], rng.normal(size=(rows, seed % 3)), np.ones((rows, 1))])
    x, y = rng.permutation(x, axis=1), rng.normal(size=levels)[codes[0]] + rng.integers(3, size=rows)
    weights = rng.integers(3, size=rows) + np.eye(rows)[0] if seed % 2 else None
    limits = TreeLimits(99, 2, 1 + 2 * (seed % 4 == 0), rng.choice([2, x.shape[1]]), 0.0)
    assert feature_layout.build_column_layout(x.T, limits.max_features, Task()).slots.min() < 0

    def build_state():
        return (
            TreeBuilder(x, y, weights, limits, True, Task()).build_tree(seed, Task())[0].to_trees().to_state()
        )

    sparse_state = build_state()
    monkeypatch.setattr(feature_layout, "_ONES_PER_DRAW", -1)
    np.testing.assert_equal(sparse_state, build_state())


def test_one_large_tree_can_be_cancelled_midway():
    task = Task(on_progress=lambda fraction, message: task.cancel())
    with pytest.raises(Cancelled):
        build_tree(*make_nonlinear_data(100_000, 10), task, 10)


@pytest.mark.parametrize(("name", "value"), [("skip", 10**6), ("feature", 6), ("roots", -1)])
def test_damaged_trees_are_refused_rather_than_followed(name, value):
    x, y = make_nonlinear_data()
    state = build_tree(x, y, Task(), 6).to_state()
    state[name][0] = value
    with pytest.raises(InputError, match="damaged"):
        add_tree_predictions(Trees.from_state(state), x, np.zeros(len(x)), Task())
