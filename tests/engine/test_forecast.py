"""Forecasts of series whose generating process is known, through the API and the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.cli.app import main
from regstudio.core.task import Task
from regstudio.engine.forecasting import forecast as forecast_module
from regstudio.engine.forecasting import models
from regstudio.project.rerun import reload_and_rerun


def make_monthly_sales(count=48, seed=0):
    """Return `count` months of trend times season plus noise, and the next 12 months' expected values."""
    steps = np.arange(count + 12)
    mean = (200 + 2 * steps) * (1 + 0.2 * np.sin(2 * np.pi * steps / 12))
    sales = mean[:count] + np.random.default_rng(seed).normal(0, 4, count)
    months = pd.date_range("2020-01-31", periods=count, freq="ME")
    return pd.DataFrame({"month": months, "sales": sales}), mean[count:]


def test_trend_and_season_are_continued_with_widening_intervals():
    frame, expected = make_monthly_sales()
    result = regstudio.forecast(
        frame.sample(frac=1, random_state=0), target="sales", time="month", horizon=12
    )
    rows = result.frame
    assert list(rows) == ["month", "prediction", "lower", "upper"]
    assert list(rows.month) == list(pd.date_range("2024-01-31", periods=12, freq="ME"))
    np.testing.assert_allclose(rows.prediction, expected, rtol=0.04)
    assert ((rows.lower < expected) & (expected < rows.upper)).all()
    widths = (rows.upper - rows.lower).to_numpy()
    assert (np.diff(widths) >= -1e-9).all() and widths[-1] > 1.2 * widths[0]
    assert len(result.backtest) == 6 and result.backtest.mase.is_monotonic_increasing


def test_backtests_do_not_see_later_periods_and_the_baseline_is_last_year():
    frame, _ = make_monthly_sales(30)
    # A gap at an origin would be interpolated from its future.
    frame.loc[25, "sales"] = np.nan
    altered = frame.assign(sales=frame.sales * np.where(frame.index >= 26, 3, 1))
    first, second = (
        regstudio.forecast(data, "sales", "month", 3).result.series[0] for data in (frame, altered)
    )
    is_earlier = first.origins <= 26
    assert is_earlier.sum() >= 2
    np.testing.assert_allclose(
        first.backtest_predictions[:, is_earlier], second.backtest_predictions[:, is_earlier], rtol=1e-9
    )
    naive = first.backtest_predictions[first.backtest_models.index("seasonal_naive")]
    np.testing.assert_allclose(naive, frame.sales.to_numpy()[first.backtest_positions - 12])


def test_regression_matches_statsmodels_autoreg():
    from scipy.signal import lfilter
    from statsmodels.regression.linear_model import OLS
    from statsmodels.tsa.ar_model import AutoReg

    values = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=200)) + 0.02 * np.arange(200)
    expected = AutoReg(values, 1, trend="ct", hold_back=3).fit().get_prediction(200, 205)
    path = models.forecast_regression(values, 6)
    np.testing.assert_allclose(path.mean, expected.predicted_mean)
    # AutoReg omits the coefficients' uncertainty, which least squares gives exactly for one step.
    assert (path.variance > expected.var_pred_mean).all()
    design = np.column_stack([np.ones(198), np.arange(198), values[2:]])
    one_step = OLS(values[3:], design[:-1]).fit().get_prediction(design[-1])
    assert path.variance[0] == pytest.approx(one_step.se_obs[0] ** 2)


def test_smoothing_variance_matches_statsmodels():
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    values = np.cumsum(np.cumsum(np.random.default_rng(0).normal(size=60))) / 100
    fit = ETSModel(pd.Series(values), trend="add", damped_trend=True).fit(disp=False)
    expected = np.asarray(fit.get_prediction(60, 65).var_pred_mean)
    np.testing.assert_allclose(models.forecast_smoothing(values, 6).variance, expected * 60 / 55, rtol=1e-6)


@pytest.mark.parametrize("frequency", ["D", "B"])
def test_partial_months_are_left_out_of_each_group(frequency):
    ends = {"north": "2023-08-31", "south": "2023-08-09"}
    frame = pd.concat(
        pd.DataFrame(
            {"date": pd.date_range("2023-01-20", end, freq=frequency), "region": region, "sales": 10.0}
        )
        for region, end in ends.items()
    )
    result = regstudio.forecast(frame, "sales", "date", 1, by="region", period="month")
    assert result.frame.date.dt.month.tolist() == [9, 8]
    expected = [
        10 * len(pd.date_range(*span, freq=frequency))
        for span in (("2023-09-01", "2023-09-30"), ("2023-08-01", "2023-08-31"))
    ]
    np.testing.assert_allclose(result.frame.prediction, expected)
    assert any(note.startswith("south: The last month, 2023-08, is incomplete") for note in result.notes)


def test_a_total_ignores_a_period_that_only_some_groups_have_reported():
    frame = pd.DataFrame({"year": np.repeat(np.arange(2015, 2022), 3), "sales": 5.0})[:-1]
    rows = regstudio.forecast(frame, "sales", "year", 1).frame
    assert (rows.year[0], rows.prediction[0]) == (2021, pytest.approx(15))


def test_months_without_orders_count_as_zero():
    dates = pd.to_datetime(["2023-01-01", "2023-01-19", "2023-02-07", "2023-04-02", "2023-04-30"])
    result = regstudio.forecast(
        pd.DataFrame({"date": dates, "sales": 2.0}), "sales", "date", 1, period="month"
    )
    assert result.result.series[0].history.tolist() == [4, 2, 0, 4]


def test_a_month_column_is_combined_with_its_year():
    frame = pd.DataFrame(
        {"Year": [2022] * 3 + [2023] * 2, "Month": [10, 11, 12, 1, 2], "sales": [3, 5, 4, 6, 5]}
    )
    assert regstudio.forecast(frame, "sales", "Month", 1).frame.Month[0] == pd.Timestamp("2023-03-01")


@pytest.mark.parametrize(
    ("count", "model", "reason"),
    [
        (3, "seasonal_naive", "repeats the last value"),
        (7, "ets", "no trend"),
        (15, "combination", "yearly season"),
    ],
)
def test_a_short_history_gets_simple_models_and_a_reason(count, model, reason):
    result = regstudio.forecast(make_monthly_sales(count)[0], "sales", "month", 2)
    assert result.to_dict()["series"][0]["model"] == model
    assert f"only {count} months" in result.notes[0] and reason in result.notes[0]


def test_a_scenario_moves_the_forecast_by_the_true_effect():
    frame, _ = make_monthly_sales(36)
    frame["price"] = np.random.default_rng(1).uniform(5, 15, 36)
    frame["sales"] -= 8 * frame.price
    months = pd.date_range("2023-01-31", periods=3, freq="ME")
    low, high = (
        regstudio.forecast(
            frame, "sales", "month", 3, future=pd.DataFrame({"month": months, "price": price})
        ).frame
        for price in (8.0, 12.0)
    )
    np.testing.assert_allclose(high.prediction - low.prediction, -32, rtol=0.1)
    with pytest.raises(regstudio.InputError, match="'price' for 2023-02 and 2023-03"):
        regstudio.forecast(frame, "sales", "month", 3, future=pd.DataFrame({"month": months[:1], "price": 9}))


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"horizon": 0}, "invalid_option"),
        ({"level": 95}, "invalid_option"),
        ({"period": "day"}, "invalid_option"),
        ({"period": "year"}, "too_few_rows"),
        ({"by": "sales"}, "invalid_option"),
        ({"model": "arima"}, "incompatible_model"),
        ({"features": ["price"]}, "missing_column"),
    ],
)
def test_invalid_options(options, code):
    with pytest.raises(regstudio.InputError) as error:
        regstudio.forecast(make_monthly_sales(6)[0], "sales", "month", **options)
    assert error.value.code == code


def test_worker_processes_give_the_same_forecast(monkeypatch):
    monkeypatch.setattr(forecast_module, "_MIN_PROCESS_SERIES_COUNT", 2)
    frame = pd.concat(make_monthly_sales(6, seed)[0].assign(store=seed) for seed in range(3))
    serial, parallel = (
        regstudio.forecast(frame, "sales", "month", 2, by="store", jobs=n).frame for n in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel)


def test_the_command_saves_a_project_that_reopens_and_reports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_monthly_sales(12)[0].to_csv("sales.csv", index=False)
    command = ["forecast", "sales.csv", "--target", "sales", "--time", "month", "--horizon", "2"]
    assert (
        main([*command, "--json", "--save", "p.regstudio", "--output", "out.csv", "--report", "r.xlsx"]) == 0
    )
    document = json.loads(capsys.readouterr().out)
    assert [row["month"] for row in document["forecast"]] == ["2021-01-31", "2021-02-28"]
    assert regstudio.open_project("p.regstudio").forecast.to_dict() == document
    assert pd.read_csv("out.csv").upper.tolist() == pytest.approx(
        [row["upper"] for row in document["forecast"]]
    )
    assert main(["report", "p.regstudio", "--output", "r.html"]) == 0
    assert "Models ranked by backtest" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert main([*command, "--output", "sales.csv"]) == 2


def test_a_rerun_forecasts_from_the_newer_file(tmp_path):
    frame, path = make_monthly_sales(6)[0], tmp_path / "sales.csv"
    frame[:5].to_csv(path, index=False)
    project = regstudio.forecast(path, "sales", "month", 1).project
    frame.to_csv(path, index=False)
    forecast = reload_and_rerun(project, path, Task()).project.forecast
    np.testing.assert_allclose(forecast.series[0].history, frame.sales)


@pytest.mark.parametrize(("frequency", "period"), [("ME", "quarter"), ("MS", "year"), ("W-MON", "month")])
def test_an_absent_week_or_month_does_not_lower_its_periods_sum(frequency, period):
    # Linear interpolation is exact on a linear trend.
    dates = pd.date_range("2015-01-01", periods=72, freq=frequency)
    frame = pd.DataFrame({"date": dates, "sales": 100.0 + np.arange(72)})
    incomplete = frame.assign(sales=frame.sales.mask(frame.index == 30)).drop(index=[61, 62])
    expected, actual = (
        regstudio.forecast(data, "sales", "date", 2, period=period) for data in (frame, incomplete)
    )
    pd.testing.assert_frame_equal(actual.frame, expected.frame)
    assert any("interpolated amount for 3 " in note for note in actual.notes)
