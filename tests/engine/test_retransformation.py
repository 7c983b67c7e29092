"""Estimating the mean of a transformed target."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.diagnostics.residuals import compute_residuals
from regstudio.engine.fit import fit
from regstudio.engine.prediction.predict import predict
from regstudio.engine.request import Tuning
from tests.tables import fit_run, make_dataset

NODES, NODE_WEIGHTS = special.roots_hermitenorm(40)
# Per transform: the inverse that generates the target from 5 + x + noise.
INVERSES = {
    "log": np.exp,
    "log10": np.exp,
    "log1p": lambda z: np.expm1(z - 3),
    "sqrt": np.square,
    "boxcox": lambda z: np.abs(z) ** 4,
    "yeojohnson": lambda z: np.abs(z) ** 4 - 1,
}


def simulate_columns(row_count, inverse=np.exp, seed=0):
    rng = np.random.default_rng(seed)
    x, unrelated = rng.uniform(-1, 1, (2, row_count))
    return {"x": x, "unrelated": unrelated, "y": inverse(5 + x + rng.normal(size=row_count))}


@pytest.mark.parametrize("name", INVERSES)
def test_prediction_is_the_conditional_mean(name):
    run = fit_run(simulate_columns(20_000, INVERSES[name]), cv=0, target_transform=name)
    x = np.array([-0.8, 0, 0.8])
    expected = INVERSES[name](5 + x[:, None] + NODES) @ NODE_WEIGHTS / NODE_WEIGHTS.sum()
    predicted = predict(run, make_dataset(x=x, unrelated=np.zeros(3)), 0.95, Task()).prediction
    np.testing.assert_allclose(predicted, expected, rtol=0.03)


def test_yeojohnson_total_is_right_with_negative_values():
    columns = simulate_columns(5_000, lambda z: np.exp(z - 4) - 2)
    run = fit_run(columns, target_transform="yeojohnson")
    assert run.cv_predicted.mean() == pytest.approx(columns["y"].mean(), rel=0.03)


def test_median_is_the_plain_inverse():
    columns = simulate_columns(200)
    run = fit_run(columns, terms=("x",), target_transform="log", retransform="median")
    line = np.polyfit(columns["x"], np.log(columns["y"]), 1)
    np.testing.assert_allclose(run.predicted, np.exp(np.polyval(line, columns["x"])))


@pytest.mark.parametrize("name", INVERSES)
def test_baseline_is_the_weighted_arithmetic_mean(name):
    columns = simulate_columns(200, INVERSES[name])
    columns["w"] = np.where(columns["x"] > 0, 10.0, 1.0)
    run = fit_run(columns, model="mean", weights="w", target_transform=name)
    np.testing.assert_allclose(run.predicted, np.average(columns["y"], weights=columns["w"]))


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("forest", {"n_estimators": 15, "min_samples_leaf": 1}),
        ("knn", {"n_neighbors": 8, "weights": "distance"}),
        ("knn", {"n_neighbors": 1}),
        ("boosting", {"n_estimators": 40, "learning_rate": 0.5, "early_stopping": False}),
    ],
)
def test_flexible_model_total_is_right_on_new_rows(model, params):
    run = fit_run(simulate_columns(4_000), cv=2, model=model, params=params, target_transform="log")
    new_columns = simulate_columns(4_000, seed=1)
    expected = np.exp(5 + new_columns["x"] + 0.5).mean()
    predicted = predict(run, make_dataset(**new_columns), 0.95, Task()).prediction
    assert predicted.mean() == pytest.approx(expected, rel=0.06)
    assert run.cv_predicted.mean() == pytest.approx(run.observed.mean(), rel=0.06)


@pytest.mark.parametrize("model", ["ols", "knn"])
@pytest.mark.parametrize("name", ["log", "boxcox"])
def test_held_out_targets_do_not_affect_their_own_predictions(model, name):
    columns = simulate_columns(150)
    run = fit_run(columns, model=model, target_transform=name)
    in_fold = run.rows.folds.assignment[0] == 0
    changed = make_dataset(**{**columns, "y": np.where(in_fold, 50 * columns["y"], columns["y"])})
    other = fit(changed, run.request, Task())
    np.testing.assert_allclose(other.cv_predicted[0, in_fold], run.cv_predicted[0, in_fold])


@pytest.mark.parametrize(
    ("model", "grid"), [("ridge", {"alpha": (0.1, 100.0)}), ("knn", {"n_neighbors": (3, 20)})]
)
def test_shared_work_scores_candidates_as_separate_fits_do(model, grid):
    columns = simulate_columns(150)
    run = fit_run(columns, model=model, target_transform="log", tuning=Tuning(grid))
    for candidate in run.search.candidates:
        separate = fit_run(columns, model=model, target_transform="log", params=candidate.params)
        assert candidate.loss == pytest.approx(separate.metrics.cv.mse)
    assert (run.get_uncorrected_cv_predictions() < run.cv_predicted).all()


@pytest.mark.parametrize(("row_count", "tolerance"), [(30, 1e-9), (400, 0.01)])
def test_leave_one_out_matches_refitting(row_count, tolerance):
    columns = simulate_columns(row_count)
    run = fit_run(columns, scheme="loo", target_transform="log")
    for index in range(3):
        others = {name: np.delete(values, index) for name, values in columns.items()}
        refit = fit_run(others, cv=0, target_transform="log")
        expected = predict(refit, run.dataset, 0.95, Task()).prediction[index]
        assert run.cv_predicted[0, index] == pytest.approx(expected, rel=tolerance)


def test_quantile_model_is_not_corrected():
    run = fit_run(simulate_columns(1_000), model="quantile", params={"quantile": 0.8}, target_transform="log")
    assert np.mean(run.observed <= run.predicted) == pytest.approx(0.8, abs=0.005)


def test_outliers_do_not_inflate_a_robust_model():
    columns = simulate_columns(2_000)
    columns["y"][:20] *= 1e6
    run = fit_run(columns, cv=0, model="huber", target_transform="log")
    assert run.predicted.mean() == pytest.approx(np.exp(5 + columns["x"] + 0.5).mean(), rel=0.08)


@pytest.mark.parametrize("model", ["ols", "knn"])
@pytest.mark.parametrize("cv", [0, 5])
def test_interval_bounds_and_residuals_are_not_corrected(model, cv):
    run = fit_run(simulate_columns(300), cv=cv, model=model, target_transform="log")
    median_run = fit(run.dataset, replace(run.request, retransform="median"), Task())
    mean, median = (predict(source, run.dataset, 0.2, Task()) for source in (run, median_run))
    assert (mean.prediction > median.prediction).all()
    np.testing.assert_allclose([mean.lower, mean.upper], [median.lower, median.upper])
    np.testing.assert_allclose(
        compute_residuals(run, Task()).values, compute_residuals(median_run, Task()).values
    )


def test_unknown_retransform_is_rejected():
    with pytest.raises(InputError, match="mean, median, not 'mode'"):
        fit_run(simulate_columns(30), retransform="mode")
