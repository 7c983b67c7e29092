import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor

from tests.model_cases import make_nonlinear_data, predict_batched_and_separate
from tests.problems import fit_model, make_problem


@pytest.mark.parametrize("params", [{"max_features": 2}, {"min_samples_leaf": 5}])
def test_predictions_match_scikit_learn_up_to_sampling_noise(params):
    (x, y), x_new = make_nonlinear_data(300), make_nonlinear_data(200, seed=1)[0]
    actual = fit_model("extra_trees", make_problem(x, y), n_estimators=150, **params)[1](x_new)
    expected, other_seed = (
        ExtraTreesRegressor(150, random_state=seed, **params).fit(x, y).predict(x_new) for seed in (0, 1)
    )
    assert np.std(actual - expected) < 1.3 * np.std(other_seed - expected)


def test_thresholds_are_uniform_over_the_range():
    x = np.array([0.0, 0.1, 0.2, 10.0])
    fitted, _ = fit_model("extra_trees", make_problem(x, x), n_estimators=500, max_depth=1)
    thresholds = fitted.state["cut"][fitted.state["roots"]]
    assert stats.kstest(thresholds, stats.uniform(0, 10).cdf).pvalue > 0.01


def test_full_trees_reproduce_training_rows_with_missing_values():
    x, y = make_nonlinear_data(200)
    x[np.random.default_rng(0).random(x.shape) < 0.2] = np.nan
    assert fit_model("extra_trees", make_problem(x, y), n_estimators=5)[1](x) == pytest.approx(y)


def test_batch_predictions_equal_separate_fits():
    grid = {"n_estimators": [3, 8], "max_depth": [2, "none"], "min_samples_split": [2, 20]}
    problem, x_new = make_problem(*make_nonlinear_data()), make_nonlinear_data(30, seed=1)[0]
    np.testing.assert_allclose(*predict_batched_and_separate("extra_trees", problem, grid, x_new))
