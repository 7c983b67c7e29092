"""Well-known results of least squares on public tables."""

import pandas as pd
import pytest

import regstudio


@pytest.fixture(scope="module")
def boston(shared_data):
    return regstudio.load(shared_data / "tables" / "boston.csv")


@pytest.fixture(scope="module")
def california(shared_data):
    return regstudio.load(shared_data / "tables" / "california_housing.csv")


def test_price_on_rooms(boston):
    result = regstudio.fit(boston, formula="MEDV ~ RM")
    assert list(result.coefficients["estimate"]) == pytest.approx([-34.6706, 9.10211], abs=5e-5)
    assert result.predict(pd.DataFrame({"RM": [5]}))["prediction"][0] == pytest.approx(10.84, abs=5e-3)
    assert result.metrics["train"]["r2"] == pytest.approx(0.4835, abs=5e-5)


@pytest.mark.parametrize(("degree", "r2"), [(1, 0.5441), (2, 0.6407), (3, 0.6578)])
def test_price_on_powers_of_status(boston, degree, r2):
    result = regstudio.fit(boston, formula="MEDV ~ LSTAT", model="polynomial", params={"degree": degree})
    assert result.metrics["train"]["r2"] == pytest.approx(r2, abs=5e-5)


def test_statistics_are_on_the_transformed_scale_and_metrics_are_not(boston):
    document = regstudio.fit(boston, formula="sqrt(MEDV) ~ log(LSTAT)", retransform="median").to_dict()
    assert document["statistics"]["r2"] == pytest.approx(0.6909, abs=5e-5)
    assert document["metrics"]["train"]["r2"] == pytest.approx(0.6745, abs=5e-5)


@pytest.mark.parametrize(("degree", "mse", "r2"), [(1, 569.78, 0.832), (2, 61.33, 0.982)])
def test_ten_points(degree, mse, r2):
    x = [258, 270, 294, 320, 342, 368, 396, 446, 480, 586]
    y = [236.4, 234.4, 252.8, 298.6, 314.2, 342.2, 360.8, 368, 391.2, 390.8]
    result = regstudio.fit(pd.DataFrame({"x": x, "y": y}), "y", model="polynomial", params={"degree": degree})
    assert result.metrics["train"]["mse"] == pytest.approx(mse, abs=5e-3)
    assert result.metrics["train"]["r2"] == pytest.approx(r2, abs=5e-4)


def test_california_split(california):
    scores = regstudio.fit(california, "MedHouseVal", test_size=0.2).metrics["test"]
    assert [scores["r2"], scores["mse"]] == pytest.approx([0.575788, 0.555892], abs=5e-7)


@pytest.mark.parametrize(
    ("model", "params"), [("polynomial", {}), ("huber", {}), ("quantile", {}), ("glm", {"family": "gamma"})]
)
def test_bounds_protect_the_score_from_extreme_districts(california, model, params):
    result = regstudio.fit(
        california, "MedHouseVal", model=model, params={**params, "extrapolation": "bounded"}
    )
    assert result.metrics["cv"]["r2"] > 0.5
    assert result.run.fitted.converged
    assert result.params["extrapolation"] == "bounded"


def test_bounds_warn_only_if_a_prediction_is_clipped(boston, california):
    params = {"extrapolation": "bounded"}
    assert not regstudio.fit(boston, "MEDV", model="huber", params=params).warnings
    result = regstudio.fit(california, "MedHouseVal", model="quantile", params=params, cv=0)
    assert "held between" in result.warnings[0]
