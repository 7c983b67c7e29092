import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from regstudio.models.outputs import Importance, TreeNodes
from tests.model_cases import (
    get_output,
    make_nonlinear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 3},
        {"max_depth": None},
        {"max_depth": None, "min_samples_leaf": 7},
        {"max_depth": 8, "min_samples_split": 25},
        {"max_depth": None, "min_impurity_decrease": 0.01},
    ],
)
def test_it_groups_the_rows_as_scikit_learn_does(params, weighted):
    x, y = make_nonlinear_data()
    x[:, 3], x[:, 4] = x[:, 3].round(), x[:, 4] > 0
    weights = make_weights(y) if weighted else None
    _, predict = fit_model("tree", make_problem(x, y, weights=weights), **params)
    reference = DecisionTreeRegressor(random_state=0, **params).fit(x, y, sample_weight=weights)
    np.testing.assert_allclose(predict(x), reference.predict(x), atol=1e-10)


def test_new_rows_importances_and_the_script_agree_with_scikit_learn():
    x, y = make_nonlinear_data()
    problem, x_new = make_problem(x, y), make_nonlinear_data(seed=1)[0]
    fitted, predict = fit_model("tree", problem, max_depth=4, min_samples_leaf=10)
    reference = DecisionTreeRegressor(max_depth=4, min_samples_leaf=10).fit(x, y)
    np.testing.assert_allclose(predict(x_new), reference.predict(x_new), atol=1e-10)
    np.testing.assert_allclose(run_model_script("tree", problem, fitted)(x_new), predict(x_new), atol=1e-10)
    importance = get_output("tree", problem, fitted, Importance)
    np.testing.assert_allclose(importance.values, reference.feature_importances_, atol=1e-7)


def test_tree_nodes_report_row_counts_and_means():
    x, y = make_nonlinear_data()
    problem = make_problem(x, y)
    nodes = get_output("tree", problem, fit_model("tree", problem)[0], TreeNodes)
    mask_by_node = {0: np.ones(len(y), dtype=bool)}
    for node in range(len(nodes.left)):
        assert (nodes.row_counts[node], nodes.value[node]) == pytest.approx(
            (mask_by_node[node].sum(), y[mask_by_node[node]].mean())
        )
        if nodes.left[node] >= 0:
            left = x[:, nodes.feature[node]] <= nodes.threshold[node]
            mask_by_node[nodes.left[node]], mask_by_node[nodes.right[node]] = (
                mask_by_node[node] & left,
                mask_by_node[node] & ~left,
            )


def test_batch_predictions_equal_separate_fits():
    x, y = make_nonlinear_data(column_count=14)
    grid = {
        "max_depth": [2, 6, "auto", None],
        "min_samples_split": [2, 9],
        "min_samples_leaf": [1, 4],
        "max_features": [1, 1.0, "sqrt"],
        "min_impurity_decrease": [0, 0.004],
    }
    problem = make_problem(x, y, weights=make_weights(y))
    np.testing.assert_array_equal(
        *predict_batched_and_separate("tree", problem, grid, make_nonlinear_data(50, 14, 1)[0])
    )


@given(st.integers(0, 10**6), st.integers(2, 80), st.sampled_from([1, "all"]))
def test_tie_breaking_is_scale_invariant(seed, row_count, max_features):
    rng = np.random.default_rng(seed)
    x, y, x_new = (
        rng.integers(5, size=(row_count, 7)),
        rng.integers(4, size=row_count),
        rng.integers(5, size=(40, 7)),
    )
    params = {"max_depth": None, "max_features": max_features}
    _, predict_original = fit_model("tree", make_problem(x, y), **params)
    _, predict_rescaled = fit_model("tree", make_problem(x * 0.37 - 11.1, y * 1e-3 + 7.7), **params)
    np.testing.assert_allclose(
        (predict_rescaled(x_new * 0.37 - 11.1) - 7.7) * 1e3, predict_original(x_new), atol=1e-8
    )


def test_splits_separate_milliseconds_and_adjacent_floats():
    for x in (1.7e12 + np.arange(50.0), 1 + np.finfo(float).eps * np.arange(50)):
        y = np.arange(50.0) % 7
        _, predict = fit_model("tree", make_problem(x, y), max_depth=None)
        np.testing.assert_array_equal(predict(x[:, None]), y)


def test_zero_weight_rows_are_ignored():
    x, y = make_nonlinear_data()
    weights = (np.arange(len(y)) % 3 > 0) * 1.0
    _, weighted = fit_model("tree", make_problem(x, y, weights=weights), max_depth=6)
    _, dropped = fit_model("tree", make_problem(x[weights > 0], y[weights > 0]), max_depth=6)
    np.testing.assert_allclose(weighted(x), dropped(x), atol=1e-12)


def test_among_many_dummies_it_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 60, 600)
    x = np.column_stack([np.eye(60)[level], rng.normal(size=600).astype(np.float32)])
    y = rng.normal(size=60)[level] + x[:, -1] + 0.1 * rng.normal(size=600)
    _, predict = fit_model("tree", make_problem(x, y), max_depth=None, min_samples_leaf=3)
    expected = DecisionTreeRegressor(min_samples_leaf=3, random_state=0).fit(x, y).predict(x)
    np.testing.assert_allclose(predict(x), expected, atol=1e-10)
