"""Target encoding of large categories, and the seasonal columns of dates."""

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.engine.preprocessing.target_encoding import LevelStatistics


def make_stores(row_count=12_000, level_count=2_400, effect_sd=2.0):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(level_count, size=row_count), rng.normal(size=row_count)
    y = x + effect_sd * rng.normal(size=level_count)[codes] + rng.normal(size=row_count)
    return pd.DataFrame({"store": [f"s{code}" for code in codes], "x": x, "y": y})


def make_daily_sales():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=1_100)
    y = 3.0 * (dates.day_of_week >= 5) + 3.0 * dates.month.isin([6, 7, 8]) + rng.normal(0, 0.3, len(dates))
    return pd.DataFrame({"date": dates, "y": y})


def compute_r2(result, test):
    return 1 - np.mean((test["y"] - result.predict(test)["prediction"].to_numpy()) ** 2) / test["y"].var()


def test_effects_equal_the_balanced_random_intercept_formula():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(30, 1)) + rng.normal(size=(30, 4))
    shrinkage = 1 - y.var(axis=1, ddof=1).mean() / (4 * y.mean(axis=1).var(ddof=1))
    effects = LevelStatistics(np.repeat(np.arange(30), 4), y.ravel(), None, 30).compute_effects()
    np.testing.assert_allclose(effects, shrinkage * (y.mean(axis=1) - y.mean()))


@pytest.mark.parametrize("model", ["ols", "ridge", "boosting"])
def test_large_category_is_a_default_predictor(model):
    frame = make_stores()
    result = regstudio.fit(frame[:10_000], "y", model=model, cv=0)
    # Without the store, R² is 1/6. With known effects it is 5/6.
    assert compute_r2(result, frame[10_000:]) > 0.7
    assert any("'store'" in text and "target-encoded" in text for text in result.run.warnings)


@pytest.mark.parametrize("model", ["ols", "boosting"])
def test_noise_levels_do_not_inflate_scores(model):
    result = regstudio.fit(make_stores(effect_sd=0), "y", model=model, cv=3)
    assert result.run.metrics.cv.r2 == pytest.approx(0.5, abs=0.025)
    assert result.run.metrics.train.r2 < 0.55


def test_predictions_do_not_depend_on_level_order():
    frame = make_stores(2_000, 200)
    reordered = frame.assign(store=pd.Categorical(frame["store"], sorted(set(frame["store"]), reverse=True)))
    first, second = (
        regstudio.fit(data, "y", model="knn", cv=0).predict(frame) for data in (frame, reordered)
    )
    np.testing.assert_allclose(first["prediction"], second["prediction"])


def test_unseen_and_missing_levels_get_the_average_effect():
    result = regstudio.fit(make_stores(), "y", model="ridge", cv=0)
    predicted = result.predict(pd.DataFrame({"store": ["new", None], "x": 0.0}))["prediction"]
    np.testing.assert_allclose(predicted, make_stores()["y"].mean(), atol=0.05)


def test_least_squares_keeps_dummies_that_fit():
    result = regstudio.fit(make_stores(2_000, 150), "y", model="ols", cv=0)
    assert len(result.coefficients) == 151


def test_boosting_predicts_the_seasons_of_later_dates():
    frame = make_daily_sales()
    assert compute_r2(regstudio.fit(frame[:800], "y", model="boosting", cv=0), frame[800:]) > 0.85
