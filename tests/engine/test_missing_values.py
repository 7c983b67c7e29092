"""`na_action`: which rows are fitted and predicted, and what stands in for a missing value."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import from_frame
from regstudio.engine.default_predictors import get_default_predictors
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.engine.inspection.shapley import compute_shapley_values
from regstudio.engine.inspection.what_if import compute_profile
from regstudio.engine.request import Request
from regstudio.models.registry import list_general_model_ids
from regstudio.report.result import RUN_SECTIONS

ROW_COUNT = 200
NEW_ROWS = pd.DataFrame(
    {"a": [np.nan, 0.5, 0.5, np.nan], "b": [0.1, np.nan, 0.1, np.nan], "g": ["u", None, "new", None]}
)


@pytest.fixture
def frame():
    """`a` is missing in 30 rows, where `y` is 3 higher, and `g` in 8 others. `b` is complete."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=ROW_COUNT), "b": rng.normal(size=ROW_COUNT)})
    table["g"] = rng.choice(["u", "v", "w"], ROW_COUNT)
    table["y"] = 20 + 2 * table.a - table.b + (table.g == "v") + rng.normal(0, 0.5, ROW_COUNT)
    rows = rng.permutation(ROW_COUNT)
    table.loc[rows[:30], "y"] += 3
    table.loc[rows[:30], "a"] = np.nan
    table.loc[rows[30:38], "g"] = None
    return table


def find_rows_dropped(result):
    return next((check for check in run_checks(result.run, Task()) if check.id == "rows_dropped"), None)


@pytest.mark.parametrize(
    ("model", "na_action", "row_count"),
    [
        ("ols", "auto", 162),
        ("huber", "auto", 162),
        ("ridge", "auto", 200),
        ("ridge", "drop", 162),
        ("ols", "keep", 200),
    ],
)
def test_the_policy_selects_the_rows(frame, model, na_action, row_count):
    document = regstudio.fit(frame, target="y", model=model, na_action=na_action, cv=0).to_dict()
    assert document["rows"]["used"] == row_count
    assert document["na_action"] == ("keep" if row_count == ROW_COUNT else "drop")


def test_an_unknown_policy_is_rejected(frame):
    with pytest.raises(InputError, match="na_action must be one of"):
        regstudio.fit(frame, target="y", na_action="omit")


def test_keep_equals_least_squares_on_indicators_and_a_missing_level(frame):
    frame.loc[0, "y"] = np.nan
    result = regstudio.fit(frame, target="y", na_action="keep", cv=0)
    rows = frame[1:]
    filled = rows.assign(a=rows.a.fillna(rows.a.mean()), indicator=rows.a.isna() * 1.0, g=rows.g.fillna("z"))
    expected = smf.ols("y ~ a + indicator + b + g", filled).fit().params
    names = ["Intercept", "a", "indicator", "b", "g[T.v]", "g[T.w]", "g[T.z]"]
    table = result.run.spec.compute_coefficients(result.run.training_data, result.run.fitted, 0.95, Task())
    assert table.terms[1:] == ("a", "a[(missing)]", "b", "g[v]", "g[w]", "g[(missing)]")
    np.testing.assert_allclose(table.estimate, expected[names])
    (change,) = next(finding["changes"] for finding in result.list_findings() if finding["predictor"] == "a")
    assert change["difference"] / (change["to"] - change["from"]) == pytest.approx(expected["a"])


def test_imputation_is_fitted_inside_each_fold(frame):
    # One missing value in `b`, so that the fold which holds it out has no indicator and relies on the mean.
    frame.loc[7, "b"] = np.nan
    run = regstudio.fit(frame, target="y", features=["a", "b"], na_action="keep").run
    x, y = frame[["a", "b"]].to_numpy(), frame.y.to_numpy()
    for fold in range(5):
        train, test = run.rows.folds.get_split(0, fold)
        reference = make_pipeline(SimpleImputer(add_indicator=True), LinearRegression()).fit(
            x[train], y[train]
        )
        np.testing.assert_allclose(run.cv_predicted[0, test], reference.predict(x[test]))


def test_new_rows_get_the_training_mean_and_the_average_level(frame):
    complete = frame.dropna()
    predictions = regstudio.fit(complete, target="y", na_action="keep").predict(NEW_ROWS)
    # Least squares passes through the means.
    assert predictions.prediction[3] == pytest.approx(complete.y.mean())
    assert "'b' is missing and was filled in with" in predictions.note[1]
    assert "'g' has a level that was not seen in training, and got the average effect" in predictions.note[2]
    assert regstudio.fit(complete, target="y").predict(NEW_ROWS).prediction.isna().all()


@pytest.mark.parametrize("model", list_general_model_ids())
def test_every_model_fits_and_predicts_every_row(frame, model):
    result = regstudio.fit(frame, target="y", model=model, na_action="keep", cv=2)
    predictions = result.predict(NEW_ROWS)
    assert np.isfinite(result.run.cv_predicted).sum() == ROW_COUNT
    assert predictions[["prediction", "lower", "upper", "note"]].notna().all(axis=None)
    assert np.isnan(result.run.training_data.x).sum() == 30 * result.run.spec.tags.allow_nan


def test_columns_that_are_missing_together_do_not_prevent_a_prediction(frame):
    frame.loc[frame.a.isna(), "b"] = np.nan
    predictions = regstudio.fit(frame, target="y", na_action="keep").predict(NEW_ROWS)
    assert predictions.prediction.notna().all() and "not estimable" in predictions.note[0]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "ols", "formula": "log(y) ~ spline(a, 3) + b * g"},
        {"model": "polynomial", "target": "y"},
        {"model": "ridge", "formula": "y ~ a * g + b + I(a^2)"},
        {"model": "tree", "formula": "boxcox(y) ~ scale(a) + b + g", "best_k": 2},
    ],
    ids=lambda options: options["model"],
)
def test_every_derived_result_accepts_missing_values(frame, options):
    run = regstudio.fit(frame, na_action="keep", test_size=0.2, **options).run
    assert run_checks(run, Task())
    for section in RUN_SECTIONS:
        if section.is_applicable(run):
            assert section.build(run, Task())
    contributions = compute_shapley_values(run, from_frame(NEW_ROWS), 0, Task())
    assert np.isfinite(contributions.prediction)


def test_curvature_is_found_in_an_incomplete_predictor(frame):
    frame["y"] += 2 * frame.a.fillna(0) ** 2 + 20 * frame.b
    run = regstudio.fit(frame, target="y", na_action="keep").run
    check = next(check for check in run_checks(run, Task()) if check.id == "curvature")
    assert check.level == "warn" and "s(a)" in check.suggested_fix.request.terms


def test_the_summary_counts_the_filled_values(frame):
    summary = " ".join(regstudio.fit(frame, target="y", model="ridge").format_summary().split())
    assert "Rows were kept with values missing in a (30) and g (8)." in summary


def test_what_if_accepts_a_missing_value(frame):
    result = regstudio.fit(frame, target="y", features=["a", "b"], model="ridge")
    profile = compute_profile(result.run, np.array([np.nan, 0.1]), [0, 1], 0.95, Task())
    assert profile.prediction == pytest.approx(result.predict(NEW_ROWS).prediction[0])
    assert any("'a' is missing" in note for note in profile.notes)


def test_a_comparison_fits_every_model_on_all_rows(frame):
    frame["sparse"] = frame.b.where(frame.index < 20) ** 2
    comparison = regstudio.compare(frame, formula="y ~ .", models=["ols", "ridge", "tree"])
    for run in comparison.project.runs:
        assert run.rows.used_count == ROW_COUNT and "sparse" in run.request.terms


def test_a_saved_run_predicts_incomplete_rows_as_before(frame, tmp_path):
    result = regstudio.fit(frame, target="y", model="ridge")
    result.save(tmp_path / "project.regstudio")
    reopened = regstudio.open_project(tmp_path / "project.regstudio").best
    pd.testing.assert_frame_equal(reopened.predict(NEW_ROWS), result.predict(NEW_ROWS))


@given(st.lists(st.floats(0, 0.6), min_size=1, max_size=6), st.integers(0, 100))
def test_drop_omits_the_fewest_sparsest_columns_that_leave_four_fifths(missing_rates, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(60, len(missing_rates) + 2))).add_prefix("x")
    for name, rate in zip(table.columns[2:], missing_rates, strict=True):
        table[name] = table[name].mask(rng.random(60) < rate)
    predictors = get_default_predictors(Request(target="x0"), from_frame(table))
    assert len(table[predictors].dropna()) >= 48
    counts = table.isna().sum()
    if omitted := sorted(set(table.columns[1:]) - set(predictors), key=lambda name: (counts[name], name)):
        assert counts[omitted[0]] >= counts[predictors].max()
        assert len(table[[*predictors, omitted[0]]].dropna()) < 48


def test_sparsity_counts_only_the_rows_that_a_filter_keeps(frame):
    frame["c"] = frame.b.where(frame.b > 0) ** 2
    frame = frame[["b", "c", "y"]]
    assert [column["name"] for column in regstudio.fit(frame, target="y").excluded_columns] == ["c"]
    assert regstudio.fit(frame, target="y", filter="b > 0").excluded_columns == []


def test_rows_dropped_reports_rows_that_differ_and_offers_to_keep_them(frame):
    result = regstudio.fit(frame, target="y")
    check = find_rows_dropped(result)
    assert (
        check.level == "warn"
        and "38 of 200" in check.message
        and "differ from the rest in y" in check.message
    )
    assert check.rows.tolist() == frame.index[frame.isna().any(axis=1)].tolist()
    assert fit(result.run.dataset, check.suggested_fix.request, Task()).rows.used_count == ROW_COUNT


@pytest.mark.parametrize(("missing_count", "level"), [(19, "ok"), (20, "warn")])
def test_rows_dropped_warns_from_a_tenth(frame, missing_count, level):
    frame.loc[: missing_count - 1, "b"] = np.nan
    check = find_rows_dropped(regstudio.fit(frame, target="y", features=["b"]))
    assert check.level == level and ("do not clearly differ" in check.message) == (level == "warn")


def test_a_sparse_comment_column_costs_no_rows(shared_data):
    result = regstudio.fit(shared_data / "faults/results/boston_comment.csv", target="medv")
    assert result.run.rows.used_count == 506
    assert result.excluded_columns == [{"name": "comment", "reason": "too sparse"}]


def test_every_loan_is_fitted_and_predicted(shared_data):
    train, test = (pd.read_csv(shared_data / f"accuracy/loans.{part}.csv.gz") for part in ("train", "test"))
    result = regstudio.fit(train, target="interest_rate", model="ridge", cv=2)
    assert result.run.rows.used_count == 7_500
    assert result.predict(test).prediction.notna().sum() == 2_500


def test_rows_dropped_offers_no_multiple_imputation_without_standard_errors(frame):
    check = find_rows_dropped(regstudio.fit(frame, target="y", model="ridge", na_action="drop"))
    assert [fix.request.na_action for fix in check.fixes] == ["keep"]
