"""Trees, forests and boosting on columns with NaN."""

import lightgbm
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from regstudio.models.outputs import Importance
from regstudio.solvers.tree import boosting, builder
from tests.model_cases import (
    get_output,
    make_nonlinear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem

MODEL_IDS = ("tree", "forest", "boosting")


def make_incomplete_data(row_count=400, column_count=6, seed=0):
    """Columns 0 to 2 have NaN: where the value is low, at random, and where the target is shifted."""
    x, y = make_nonlinear_data(row_count, column_count, seed)
    draws = np.random.default_rng(seed + 100).random((3, row_count))
    x[(x[:, 0] < 0) & (draws[0] < 0.5), 0] = np.nan
    x[draws[1] < 0.2, 1] = np.nan
    x[draws[2] < 0.3, 2] = np.nan
    return x.round(1), y + 3 * (draws[2] < 0.3)


@pytest.mark.parametrize("seed", range(8))
def test_tree_matches_scikit_learn(seed):
    x, y = make_incomplete_data(seed=seed)
    weights = make_weights(y) if seed % 2 else None
    params = {"max_depth": 5, "min_samples_leaf": 8 + seed}
    _, predict = fit_model("tree", make_problem(x, y, weights=weights), **params)
    expected = DecisionTreeRegressor(**params).fit(x, y, sample_weight=weights)
    assert predict(x) == pytest.approx(expected.predict(x))
    # Column 5 had no NaN in training.
    x[:, 5] = np.nan
    assert predict(x) == pytest.approx(expected.predict(x))


@pytest.mark.parametrize("column_count", [6, 40])
def test_unlimited_tree_reproduces_training_targets(column_count):
    x, y = make_incomplete_data(column_count=column_count)
    x[:, 3], x[:, 4] = np.nan, np.where(np.isnan(x[:, 1]), np.nan, 1.0)
    _, predict = fit_model("tree", make_problem(x, y), max_depth="none", max_features=2)
    _, group_ids = np.unique(np.nan_to_num(x, nan=99), axis=0, return_inverse=True)
    assert predict(x) == pytest.approx((np.bincount(group_ids, y) / np.bincount(group_ids))[group_ids])


def test_lazy_sorting_grows_the_same_forest(monkeypatch):
    problem, states = make_problem(*make_incomplete_data()), []
    for ratio in (1, 100):
        monkeypatch.setattr(builder, "_LAZY_SORT_RATIO", ratio)
        fitted, _ = fit_model("forest", problem, n_estimators=3, max_features=2)
        states.append({name: fitted.state[name] for name in ("skip", "feature", "missing_right")})
    np.testing.assert_equal(*states)


def test_boosting_matches_lightgbm():
    x, y = make_incomplete_data(600)
    x[:, 3] = np.where(np.isnan(x[:, 3] + x[:, 1]), np.nan, x[:, 3] > 0)
    params = {"n_estimators": 30, "max_depth": 3, "min_samples_leaf": 10}
    _, predict = fit_model("boosting", make_problem(x, y), **params)
    expected = lightgbm.LGBMRegressor(**params, min_data_in_bin=1, n_jobs=1, verbose=-1).fit(x + 10, y)
    assert predict(x) == pytest.approx(expected.predict(x + 10), abs=1e-4)


def test_boosting_learns_missing_rows_outside_the_binning_sample(monkeypatch):
    monkeypatch.setattr(boosting, "_BINNING_ROWS", 100)
    monkeypatch.setattr(boosting, "sample_rows", lambda row_count, size, seed: np.arange(size))
    x = np.append(np.resize(np.arange(10.0), 180), np.full(20, np.nan))
    y = np.nan_to_num(x, nan=50)
    _, predict = fit_model("boosting", make_problem(x, y), n_estimators=100)
    assert predict([[0], [9], [np.nan]]) == pytest.approx([0, 9, 50], abs=0.1)


@pytest.mark.parametrize("model_id", MODEL_IDS)
def test_splits_on_missingness_alone(model_id):
    x = np.random.default_rng(0).normal(size=(200, 2))
    x[::4, 1] = np.nan
    problem = make_problem(x, 5.0 * np.isnan(x[:, 1]))
    fitted, predict = fit_model(model_id, problem)
    assert predict([[0, np.nan], [0, -1e9], [0, 1e9]]) == pytest.approx([5, 0, 0], abs=0.01)
    assert get_output(model_id, problem, fitted, Importance).values == pytest.approx([0, 1], abs=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("model_id", MODEL_IDS)
def test_unseen_missing_value_takes_the_larger_child(model_id, sign):
    x = np.arange(200.0)
    _, predict = fit_model(model_id, make_problem(sign * x, 5.0 * (x >= 40)))
    assert predict([[np.nan]]) == pytest.approx([5], abs=0.01)


@pytest.mark.parametrize("model_id", MODEL_IDS)
def test_column_without_values_is_ignored(model_id):
    problem = make_problem(np.full(60, np.nan), np.arange(60.0))
    _, predict = fit_model(model_id, problem)
    assert predict([[np.nan], [1]]) == pytest.approx([29.5, 29.5], abs=1)


@pytest.mark.parametrize("model_id", MODEL_IDS)
def test_batch_matches_separate_fits(model_id):
    grid = {"max_depth": [2, 6], **({} if model_id == "tree" else {"n_estimators": [3, 8]})}
    x_new = np.asfortranarray(make_incomplete_data(50, seed=1)[0])
    batched, separate = predict_batched_and_separate(
        model_id, make_problem(*make_incomplete_data()), grid, x_new
    )
    assert batched == pytest.approx(separate)


@pytest.mark.parametrize("model_id", MODEL_IDS)
def test_script_predicts_incomplete_rows(model_id):
    x, y = make_incomplete_data()
    problem = make_problem(x, y)
    fitted, predict = fit_model(model_id, problem, min_samples_leaf=10)
    assert np.std(run_model_script(model_id, problem, fitted)(x) - predict(x)) < 0.1 * y.std()


def test_state_without_missing_directions_predicts_the_same():
    x, y = make_nonlinear_data()
    fitted, predict = fit_model("forest", make_problem(x, y), n_estimators=5)
    expected = predict(x)
    del fitted.state["missing_right"]
    assert np.array_equal(predict(x), expected)
