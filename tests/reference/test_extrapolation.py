"""Predictions are not clamped by default."""

import math

import numpy as np
import pandas as pd
import pytest

import regstudio


@pytest.mark.parametrize("setting", [{}, {"extrapolation": "auto"}, {"extrapolation": "free"}])
def test_poisson_growth_matches_r(shared_data, setting):
    path, params = shared_data / "faults/results/growth.csv", {"family": "poisson", **setting}
    result = regstudio.fit(path, formula="cases ~ day + noise", model="glm", params=params)
    predicted = result.predict(pd.DataFrame({"day": [66, 73], "noise": 1}))["prediction"]
    assert list(predicted) == pytest.approx([3601, 7177], abs=0.5)


def test_largest_fitted_quantile_matches_quantreg(shared_data):
    path = shared_data / "tables/engel.csv"
    result = regstudio.fit(path, "foodexp", model="quantile", params={"quantile": 0.9})
    assert result.run.predicted.max() == pytest.approx(3469.895, abs=1e-3)


def test_inverse_link_follows_its_equation_beyond_the_training_range():
    x = np.linspace(0, 1, 60)
    params = {"family": "gamma", "link": "inverse"}
    result = regstudio.fit(pd.DataFrame({"x": x, "y": 1 / (2 - x)}), "y", model="glm", params=params)
    assert result.predict(pd.DataFrame({"x": [1.99]}))["prediction"][0] == pytest.approx(100, rel=1e-4)


@pytest.mark.parametrize("model", ["kernel_ridge", "lwr"])
def test_scaling_does_not_flatten_a_trend(model):
    x = np.linspace(0, 1, 100)
    params = {"alpha": 1e-8, "degree": 2} if model == "kernel_ridge" else {"bandwidth": 10}
    result = regstudio.fit(pd.DataFrame({"x": x, "y": 2 * x}), "y", model=model, params=params, cv=0)
    assert result.predict(pd.DataFrame({"x": [3]}))["prediction"][0] == pytest.approx(6, rel=1e-2)


@pytest.mark.parametrize("extreme_value", [30, 300, 3_000, 1e9])
@pytest.mark.parametrize("formula", ["y ~ x", "log1p(y) ~ x"])
def test_extreme_held_out_prediction_does_not_affect_other_models(tmp_path, extreme_value, formula):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 120)
    frame = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + x))})
    frame.loc[0, "x"] = extreme_value
    params = {"family": "poisson"}
    comparison = regstudio.compare(
        frame, formula=formula, models=["glm", "polynomial", "tree"], params=params
    )
    assert comparison.recommended.run.request.model == "tree"
    assert math.isfinite(comparison.recommended.metrics["cv"]["r2"])
    comparison.report(tmp_path / "report.html")
    comparison.save(tmp_path / "project.regstudio")
    assert regstudio.open_project(tmp_path / "project.regstudio").runs


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tuning_tolerates_an_extreme_held_out_prediction(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    frame = pd.DataFrame({"x": np.append(1e4, x[1:]), "y": np.exp(x + rng.normal(size=100))})
    result = regstudio.fit(frame, formula="log(y) ~ x", model="ridge", grid={"alpha": [0.1, 1]})
    assert result.metrics["cv"]["rmse"] > 1e100
    assert math.isfinite(result.run.search.standard_error)
    result.report(tmp_path / "report.html")
