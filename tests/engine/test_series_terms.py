"""Series terms, against pandas. tests/reference/test_series.py compares them with R."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.engine.inspection.shapley import compute_shapley_values
from regstudio.report.series import build_series_blocks

FORMULA = "sales ~ trend(month) + season(month) + lag(sales, 1) + diff(price, 2) + rolling_mean(price, 3)"


def make_sales(seed=0, frequency="MS", period_count=48):
    rng = np.random.default_rng(seed)
    times = pd.date_range("2019-01-01", periods=period_count, freq=frequency)
    frame = pd.DataFrame({"month": np.tile(times, 2), "region": np.repeat(["north", "south"], period_count)})
    index = np.tile(np.arange(period_count), 2)
    frame["price"] = rng.normal(10, 1, len(frame))
    frame["sales"] = (
        100 + 2 * index + 15 * np.sin(index * np.pi / 6) - 3 * frame.price + rng.normal(size=len(frame))
    )
    return frame


def fit_sales(frame, formula=FORMULA, **options):
    return regstudio.fit(frame, formula=formula, **{"time": "month", "group": "region", **options})


def compute_reference(frame, frequency, column, compute):
    wide = frame.pivot(index="month", columns="region", values=column).asfreq(frequency)
    return compute(wide).stack().reindex(pd.MultiIndex.from_frame(frame[["month", "region"]])).to_numpy()


@pytest.mark.parametrize(("seed", "frequency"), list(enumerate(["MS", "ME", "QS", "D", "B", "W", "h"])))
def test_terms_follow_the_calendar_in_shuffled_rows_with_gaps(seed, frequency):
    frame = make_sales(seed, frequency).sample(frac=0.9, random_state=seed).reset_index(drop=True)
    k = 1 + seed % 3
    references = {
        f"lag(price, {k})": lambda wide: wide.shift(k),
        f"diff(price, {k + 1})": lambda wide: wide.diff(k + 1),
        f"rolling_mean(price, {k})": lambda wide: wide.rolling(k).mean(),
        "lag(rolling_mean(log(price), 2), 1)": lambda wide: np.log(wide).rolling(2).mean().shift(),
    }
    table = fit_sales(frame, f"sales ~ {' + '.join(references)}", cv=0).run.table
    for name, compute in references.items():
        np.testing.assert_allclose(table[name].values, compute_reference(frame, frequency, "price", compute))


@pytest.mark.parametrize("model", ["ols", "ridge"])
def test_altering_later_rows_changes_no_earlier_fold(model):
    frame = make_sales(period_count=60).sample(frac=1, random_state=0).reset_index(drop=True)
    formula = "sales ~ trend(month) + fourier(month, 1) + lag(rolling_mean(sales, 3), 1) + diff(price, 1)"
    run = fit_sales(frame, formula, model=model).run
    is_later = frame.month >= "2023-02-01"
    altered = frame.assign(sales=frame.sales + 500 * is_later, price=frame.price * (1 + is_later))
    altered_run = fit_sales(altered, formula, model=model).run
    is_earlier = ~is_later.to_numpy()[run.rows.train]
    assert np.isfinite(run.cv_predicted[0, is_earlier]).sum() > 40
    np.testing.assert_allclose(
        altered_run.cv_predicted[0, is_earlier], run.cv_predicted[0, is_earlier], rtol=1e-12
    )


@pytest.mark.parametrize(
    ("formula", "code"),
    [
        ("sales ~ diff(sales, 1)", "target_as_predictor"),
        ("sales ~ price:log(rolling_mean(sales, 3))", "target_as_predictor"),
        ("sales ~ I(sales - lag(sales, 1))", "target_as_predictor"),
        ("sales ~ lag(sales, 0)", "invalid_formula"),
        ("sales ~ lag(price, -1)", "invalid_formula"),
        ("sales ~ lag(price, 1.5)", "invalid_formula"),
        ("sales ~ rolling_mean(price)", "invalid_formula"),
        ("sales ~ fourier(month, 6)", "invalid_formula"),
        ("sales ~ diff(region, 1)", "wrong_column_type"),
        ("sales ~ lag(sales, 100)", "too_few_rows"),
    ],
)
def test_invalid_terms_are_refused(formula, code):
    with pytest.raises(regstudio.InputError) as error:
        fit_sales(make_sales(), formula)
    assert error.value.code == code


def test_computed_lag_is_a_default_predictor_and_a_difference_is_not():
    compute = {"previous": "lag(sales, 1)", "change": "diff(sales, 1)"}
    run = regstudio.fit(make_sales(), target="sales", compute=compute).run
    assert run.request.terms == ("month", "region", "price", "previous")
    assert (run.fold_plan.scheme, run.rows.dropped_counts) == ("time", (("no earlier period to lag", 2),))


def test_missing_and_repeated_periods_are_reported():
    frame = make_sales().drop(index=[5, 6])
    frame = pd.concat([frame, frame.loc[[60]]], ignore_index=True)
    result = fit_sales(frame, "sales ~ price").to_dict()
    assert result["series"]["frequency"] == "monthly"
    assert [tuple(gap.values()) for gap in result["series"]["gaps"]] == [
        ("missing", "north", "2019-06 to 2019-07", 2),
        ("repeated", "south", "2020-01", 1),
    ]
    assert {check["id"]: check["level"] for check in result["checks"]}["series_periods"] == "warn"
    with pytest.raises(regstudio.InputError, match="2020-01 is in rows 59 and 95"):
        fit_sales(frame)


@pytest.mark.parametrize("options", [{}, {"model": "ridge"}, {"group": None, "by": "region"}])
def test_new_rows_take_their_history_from_the_training_table(options, tmp_path):
    frame = make_sales()
    is_new = frame.month >= "2022-11-01"
    # Rows without a target are not fitted, but their terms are computed within the table.
    formula = "sales ~ trend(month) + lag(rolling_mean(sales, 2), 1) + diff(price, 2)"
    result = fit_sales(frame[~is_new], formula, **options)
    expected = result.predict(frame).prediction[is_new].to_numpy()
    result.save(tmp_path / "series.regstudio")
    reopened = regstudio.open_project(tmp_path / "series.regstudio").runs[0]
    np.testing.assert_allclose(reopened.predict(frame[is_new]).prediction, expected)
    predicted = result.predict(frame[is_new].drop(columns="sales"))
    np.testing.assert_allclose(predicted.prediction, expected * [1, np.nan, 1, np.nan])
    assert "Forecast" in predicted.note.iloc[1]


def test_prediction_matches_the_equation():
    frame = make_sales()
    result = fit_sales(frame, "sales ~ trend(month) + lag(sales, 2)")
    rows = pd.DataFrame({"month": pd.to_datetime(["2023-02-01"]), "region": ["south"]})
    expected = np.array(result.coefficients["estimate"]) @ [1, 50, frame.sales.iloc[-1]]
    assert result.predict(rows).prediction.iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize("frequency", ["MS", "B", "h"])
def test_exported_script_reproduces_predictions(frequency, tmp_path):
    frame = make_sales(1, frequency, 80).sample(frac=0.95, random_state=0)
    frame.to_csv(tmp_path / "sales.csv", index=False)
    result = fit_sales(tmp_path / "sales.csv", f"{FORMULA} + fourier(month, 1, 30) + lag(price > 10, 1)")
    result.report(tmp_path / "analysis.py")
    command = [sys.executable, "analysis.py", "sales.csv", "--output", "predicted.csv"]
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = result.run.predicted[result.run.rows.train]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "predicted.csv").prediction, expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"by": "region"}])
def test_suggested_terms_remove_the_pattern(options):
    run = regstudio.fit(make_sales(), target="sales", time="month", **options).run
    (check,) = (check for check in run_checks(run, Task()) if check.id == "series_terms")
    fixed = fit(run.dataset, check.suggested_fix.request, Task())
    assert fixed.request.terms[-3:] == ("`trend(month)`", "`season(month)`", "`lag(sales, 1)`")
    assert fixed.metrics.train.rmse < 1.2 < 8 < run.metrics.train.rmse


def test_first_fold_is_trained_on_every_season():
    run = fit_sales(make_sales(period_count=36), "sales ~ trend(month) + season(month) + price").run
    assert run.rows.folds.count == 5
    assert len(run.rows.folds.get_split(0, 0)[0]) >= 2 * 18
    # The noise has a standard deviation of 1.
    assert run.metrics.cv.rmse < 1.5


@pytest.mark.parametrize("frequency", ["MS", "B", "h", "YS"])
def test_series_section_plots_each_group_and_breaks_at_a_gap(frequency):
    frame = make_sales(frequency=frequency).drop(index=10)
    run = fit_sales(frame, "sales ~ price").run
    figures = {block.id: block for block in build_series_blocks(run, Task())[1:]}
    assert ("seasons" in figures) == (frequency != "YS")
    assert {"residual_autocorrelation", "series_gaps"} <= figures.keys()
    panel = figures["over_time"].panels[1]
    assert panel.title == "north"
    np.testing.assert_allclose(panel.marks[0].y, frame.sales.reindex(range(48)))


def test_explanations_treat_a_lag_as_a_predictor():
    formula = "sales ~ lag(sales, 1) + price + fourier(month, 1)"
    result = fit_sales(make_sales(), formula)
    shapley = compute_shapley_values(result.run, result.run.dataset, 30, Task())
    assert {item.name for item in shapley.predictors} == {"lag(sales, 1)", "price", "season_index(month)"}
    assert shapley.prediction == pytest.approx(result.run.predicted[30])
    slope = result.compute_slopes("lag(sales, 1)").estimate.iloc[0]
    assert slope == pytest.approx(result.coefficients["estimate"].iloc[1])
