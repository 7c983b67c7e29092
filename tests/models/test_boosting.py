import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.models.outputs import Curve, Importance
from regstudio.models.registry import get_model
from regstudio.solvers.tree import boosting
from tests.model_cases import (
    get_output,
    load_california_split,
    make_nonlinear_data,
    make_weights,
    predict_batched_and_separate,
    run_model_script,
)
from tests.problems import fit_model, make_problem


def test_california_reference_score(shared_data):
    problem, x, y = load_california_split(shared_data)
    _, predict = fit_model("boosting", problem, n_estimators=200, learning_rate=0.1, max_depth=4)
    assert 1 - np.mean((predict(x) - y) ** 2) / y.var() >= 0.81


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model_params", "lightgbm_params"),
    [
        ({}, {}),
        ({"reg_alpha": 40.0, "reg_lambda": 5.0}, {"reg_alpha": 40.0, "reg_lambda": 5.0}),
        ({"loss": "huber", "huber_delta": 20.0}, {"objective": "huber", "alpha": 20.0}),
    ],
)
def test_matches_lightgbm_when_binning_is_lossless(model_params, lightgbm_params, weighted):
    x, y = make_nonlinear_data(600)
    x, y = (x * 8).round() + 100, 50 * y + 300
    weights = make_weights(y) if weighted else None
    params = {"n_estimators": 30, "max_depth": 3, "min_samples_leaf": 10}
    problem = make_problem(x, y, weights=weights)
    fitted, predict = fit_model("boosting", problem, **params, **model_params)
    reference = lightgbm.LGBMRegressor(
        n_estimators=30,
        max_depth=3,
        min_child_samples=10,
        min_data_in_bin=1,
        n_jobs=1,
        verbose=-1,
        **lightgbm_params,
    ).fit(x, y, sample_weight=weights)
    np.testing.assert_allclose(predict(x), reference.booster_.predict(x), rtol=1e-5)
    gains = reference.booster_.feature_importance("gain")
    importance = get_output("boosting", problem, fitted, Importance).values
    np.testing.assert_allclose(importance, gains / gains.sum(), atol=1e-4)


def test_absolute_error_ignores_gross_outliers():
    (x, y), (x_new, y_new) = make_nonlinear_data(2000), make_nonlinear_data(seed=1)
    y[::20] += 1000
    _, predict = fit_model("boosting", make_problem(x, y), loss="absolute_error", n_estimators=150)
    assert np.median(np.abs(predict(x_new) - y_new)) < 0.5


def test_early_stopping_finds_the_least_validation_loss_and_can_be_repeated():
    x, y = make_nonlinear_data(500)
    problem = make_problem(x, y + np.random.default_rng(0).normal(size=len(y)))
    fitted, predict = fit_model("boosting", problem, n_estimators=400, early_stopping=True)
    curve = get_output("boosting", problem, fitted, Curve)
    losses, rounds = curve.series["Validation"], fitted.params["n_estimators"]
    assert 5 < rounds == curve.selected_x < 200
    assert losses[rounds - 1] == pytest.approx(losses[: rounds + 20].min(), rel=1e-4)
    assert curve.series["Training"][0] == pytest.approx(problem.y.var(), rel=0.2)
    np.testing.assert_array_equal(fit_model("boosting", problem, **fitted.params)[1](x), predict(x))


def test_batch_predictions_equal_separate_fits():
    grid = {
        "n_estimators": [1, 12, 30, "auto"],
        "early_stopping": [False, True],
        "subsample": [0.6, 1],
        "max_features": [0.5],
        "max_depth": [2],
    }
    np.testing.assert_array_equal(
        *predict_batched_and_separate(
            "boosting", make_problem(*make_nonlinear_data()), grid, make_nonlinear_data(45, seed=1)[0]
        )
    )


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_results_are_independent_of_job_count(loss, monkeypatch):
    monkeypatch.setattr(boosting, "_CELLS_PER_THREAD", 1)
    spec, (x, y) = get_model("boosting"), make_nonlinear_data(20_000)
    x = np.column_stack([x, np.eye(12)[np.arange(len(x)) % 12]])
    problem = make_problem(x, y, weights=make_weights(y))
    params = spec.complete_params({"n_estimators": 4, "max_depth": 3, "subsample": 0.7, "loss": loss})
    np.testing.assert_equal(*(dict(spec.fit(problem, params, Task(jobs=jobs)).state) for jobs in (1, 2)))


def test_rows_fed_in_batches_give_the_same_model(monkeypatch):
    x, y = make_nonlinear_data(4000)
    x = np.clip(x * 3, -5, 5).round()
    _, unbatched = fit_model("boosting", make_problem(x, y), n_estimators=10)
    monkeypatch.setattr(boosting, "_BINNING_ROWS", 1000)
    monkeypatch.setattr(boosting, "_CELLS_PER_BATCH", 5000)
    _, batched = fit_model("boosting", make_problem(x, y), n_estimators=10)
    np.testing.assert_allclose(batched(x), unbatched(x), atol=1e-9)


def test_predictions_are_scale_invariant():
    (x, y), x_new = make_nonlinear_data(1000), make_nonlinear_data(seed=1)[0]
    _, predict_original = fit_model("boosting", make_problem(x, y))
    _, predict_rescaled = fit_model("boosting", make_problem(x * 1e6 + 1.7e12, y * 1e-4 + 3))
    np.testing.assert_allclose(
        (predict_rescaled(x_new * 1e6 + 1.7e12) - 3) * 1e4, predict_original(x_new), atol=1e-5
    )


@pytest.mark.parametrize(("x", "y"), [([1, 1, 1], [1, 2, 6]), ([1, 2, 3], [3, 3, 3])])
def test_no_split_predicts_the_mean_and_warns(x, y):
    fitted, predict = fit_model("boosting", make_problem(x, y))
    assert predict([[5]]) == pytest.approx([3])
    assert "No split" in fitted.warnings[0]


def test_exported_script_has_similar_error():
    problem, (x_new, y_new) = make_problem(*make_nonlinear_data(2000)), make_nonlinear_data(2000, seed=1)
    fitted, predict = fit_model("boosting", problem, n_estimators=60)
    error = np.mean((run_model_script("boosting", problem, fitted)(x_new) - y_new) ** 2)
    assert error == pytest.approx(np.mean((predict(x_new) - y_new) ** 2), rel=0.1)


def test_a_fit_prints_nothing():
    script = (
        "import sys; from tests.problems import fit_model, make_problem;"
        "fit_model('boosting', make_problem([[row, 1] for row in range(50)], range(50)))"
    )
    root = Path(__file__).parents[2]
    process = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


@pytest.mark.parametrize("noise", [0.01, 3])
def test_automatic_settings_beat_plain_boosting(noise):
    rng = np.random.default_rng(0)
    x = rng.random((3_000, 8))
    signal = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]
    problem = make_problem(x[:600], signal[:600] + noise * rng.normal(size=600))
    automatic, plain = (
        np.std(fit_model("boosting", problem, **params)[1](x[600:]) - signal[600:])
        for params in ({}, {"learning_rate": 0.1})
    )
    assert automatic < plain


@pytest.mark.parametrize(
    ("column_count", "params", "expected"),
    [
        (99, {}, 1),
        (100, {}, 0.5),
        (100, {"max_features": "all"}, 1),
        (100, {"n_estimators": 5}, 1),
        (10, {"n_estimators": 5, "colsample_bytree": 0.2}, 0.2),
    ],
)
def test_only_automatic_trees_on_a_wide_table_get_half_the_columns(column_count, params, expected):
    x = np.random.default_rng(0).normal(size=(60, column_count))
    fitted, _ = fit_model("boosting", make_problem(x, x[:, 0]), **params)
    assert fitted.params["colsample_bytree"] == expected


def test_a_tree_splits_only_on_its_fraction_of_the_columns():
    x = np.random.default_rng(0).normal(size=(300, 10))
    fitted, _ = fit_model("boosting", make_problem(x, x.sum(axis=1)), n_estimators=1, colsample_bytree=0.2)
    assert np.count_nonzero(fitted.state["gains"]) == 2
