"""Unseen levels, empty cells and aliased columns, in folds, test rows, predictions and exports."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import to_frame
from regstudio.data.readers import read_file
from regstudio.data.steps import Step
from regstudio.engine import inference
from regstudio.engine.inspection.explain import compute_partial_dependence
from regstudio.engine.inspection.shapley import compute_shapley_values
from regstudio.engine.inspection.what_if import compute_profile, seek_goal
from regstudio.engine.prediction.feature_summary import get_feature_sample
from regstudio.engine.prediction.predict import predict
from regstudio.engine.request import Validation
from regstudio.report.findings import list_findings
from tests.contract.test_reference_level import make_table
from tests.export.analyses import fit_formula
from tests.export.spreadsheet import WorkbookEvaluator
from tests.export.test_calculator import enter_inputs, write_and_load_calculator
from tests.export.test_script import parse_printed_rmse, predict_with_script

UNPENALIZED_MODELS = ["ols", "glm", "huber", "quantile", "ransac", "gradient_descent", "polynomial"]
EMPTY_CELL_FORMULA = "y ~ a*b + x + z"


@pytest.fixture
def results_directory(shared_data):
    return shared_data / "faults" / "results"


@pytest.mark.parametrize("validation", [Validation(), Validation("loo")], ids=["kfold", "loo"])
def test_an_unseen_level_in_a_fold_gets_the_average_effect(validation, results_directory):
    path = results_directory / "cars93.csv"
    frame, formula = pd.read_csv(path), "Price ~ Manufacturer + Horsepower"
    expected = None
    for reference in ("Acura", "Mercedes-Benz", "Suzuki"):
        run = fit_formula(
            read_file(path), formula, validation, steps=(Step("reference", "Manufacturer", reference),)
        )
        if expected is None:
            expected = np.empty(len(frame))
            for repeat, fold in run.rows.folds.list_splits():
                train, test = (frame.iloc[indices] for indices in run.rows.folds.get_split(repeat, fold))
                model = smf.ols(formula, train).fit()
                slope = model.params["Horsepower"]
                effects = model.fittedvalues - slope * train.Horsepower
                level_effects = test.Manufacturer.map(effects.groupby(train.Manufacturer).mean())
                expected[test.index] = level_effects.fillna(effects.mean()) + slope * test.Horsepower
        np.testing.assert_allclose(run.cv_predicted[0], expected, rtol=1e-8)


def test_an_unseen_level_in_a_test_row_gets_the_average_effect():
    table = make_table(sparse=True)
    run = fit_formula(table, "y ~ a")
    row = np.flatnonzero(table["a"].values == table["a"].levels.index("R"))[0]
    assert row in run.rows.test
    assert run.predicted[row] == pytest.approx(run.observed[run.rows.train].mean())
    assert any("1 test row, where it got the average effect" in warning for warning in run.warnings)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("ols", {}),
        ("polynomial", {}),
        ("ridge", {"alpha": 3.0}),
        ("gradient_descent", {"learning_rate": 0.1}),
    ],
)
def test_the_script_scores_unseen_levels_and_empty_cells_alike(model, params, tmp_path, capsys):
    path = tmp_path / "sparse.csv"
    to_frame(make_table(sparse=True)).to_csv(path, index=False)
    steps = (Step("reference", "a", "C"),)
    run = fit_formula(read_file(path), "y ~ x + a*b", model=model, params=params, steps=steps)
    np.testing.assert_allclose(predict_with_script(run, path), run.predicted, rtol=1e-6)
    assert parse_printed_rmse(capsys, "cross-validated") == pytest.approx(run.metrics.cv.rmse, rel=1e-4)


@pytest.mark.parametrize("model", UNPENALIZED_MODELS)
def test_an_empty_cell_gets_a_note_and_no_number(model, results_directory):
    result = regstudio.fit(results_directory / "empty_cell.csv", formula=EMPTY_CELL_FORMULA, model=model)
    row = result.predict(results_directory / "empty_cell_new.csv").iloc[0]
    assert row[["prediction", "lower", "upper"]].isna().all()
    assert "not estimable" in row.note
    np.testing.assert_allclose(
        result.predict(results_directory / "empty_cell.csv").prediction, result.run.predicted
    )


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("model", UNPENALIZED_MODELS)
def test_a_row_is_estimable_if_it_keeps_the_relation_among_aliased_columns(model, unit):
    rng = np.random.default_rng(0)
    left, right, noise = rng.normal(size=(3, 80))
    frame = pd.DataFrame({"left": left, "right": right, "total": left + right + 7}) * unit
    result = regstudio.fit(frame.assign(y=left - right + noise / 10), target="y", model=model, cv=0)
    new_rows = pd.DataFrame({"left": [0.5, 0.5], "right": [0.25, 0.25], "total": [7.75, 7.8]}) * unit
    predictions = result.predict(new_rows)
    assert predictions.prediction[0] == pytest.approx(0.25, abs=0.1)
    assert np.isnan(predictions.prediction[1]) and "not estimable" in predictions.note[1]


def test_a_penalized_model_predicts_an_empty_cell(results_directory):
    result = regstudio.fit(results_directory / "empty_cell.csv", formula=EMPTY_CELL_FORMULA, model="ridge")
    assert result.predict(results_directory / "empty_cell_new.csv").prediction.notna().all()


def test_what_if_and_the_calculator_give_no_number_for_an_empty_cell(results_directory, tmp_path):
    run = fit_formula(read_file(results_directory / "empty_cell.csv"), EMPTY_CELL_FORMULA, Validation())
    sample = get_feature_sample(run, Task())
    a_index, b_index, values = sample.get_index("a"), sample.get_index("b"), sample.typical_values
    values[[a_index, b_index]] = run.table["a"].levels.index("C"), run.table["b"].levels.index("w")
    result = compute_profile(run, values, [b_index], 0.95, Task())
    assert np.isnan(result.prediction) and "not estimable" in result.notes[0]
    assert np.isnan(result.responses[0].prediction).tolist() == [False, False, True]
    for goal in (-5.0, 0.0, 3.0, 8.0):
        assert seek_goal(run, values, goal, [b_index], Task()).values[b_index] != values[b_index]

    workbook = write_and_load_calculator(run, tmp_path / "calculator.xlsx")
    enter_inputs(workbook, read_file(results_directory / "empty_cell_new.csv"), 0)
    assert WorkbookEvaluator(workbook)["C4"] == "Not estimable"
    for row in range(12):
        enter_inputs(workbook, run.dataset, row)
        assert WorkbookEvaluator(workbook)["C4"] == pytest.approx(run.predicted[row])


def test_explanations_of_an_empty_cell_design_are_reference_invariant(results_directory):
    table = read_file(results_directory / "empty_cell.csv")
    first, second = (
        fit_formula(table, EMPTY_CELL_FORMULA, Validation(), steps=steps)
        for steps in ((), (Step("reference", "a", "C"), Step("reference", "b", "v")))
    )
    expected, actual = (compute_partial_dependence(run, "z", Task()).average for run in (first, second))
    np.testing.assert_allclose(actual, expected)
    expected, actual = (
        np.sort(compute_partial_dependence(run, "a", Task()).average) for run in (first, second)
    )
    np.testing.assert_allclose(actual, expected)
    with pytest.raises(InputError, match="not estimable"):
        compute_shapley_values(first, read_file(results_directory / "empty_cell_new.csv"), 0, Task())


def test_a_run_from_an_older_format_keeps_predicting_an_empty_cell(results_directory):
    run = fit_formula(read_file(results_directory / "empty_cell.csv"), EMPTY_CELL_FORMULA, Validation())
    pipeline = replace(run.pipeline, design=replace(run.pipeline.design, scheme=None))
    new_rows = read_file(results_directory / "empty_cell_new.csv")
    predictions = predict(replace(run, pipeline=pipeline, cache={}), new_rows, 0.95, Task())
    # R's predict() gives this value, with the aliased coefficient taken as zero.
    assert predictions.prediction[0] == pytest.approx(-0.2586256, abs=1e-6)


def test_ridge_penalizes_one_column_per_level():
    table = make_table(sparse=False)
    frame = to_frame(table)
    run = fit_formula(table, "y ~ x + a + c", Validation(folds=0), model="ridge", params={"alpha": 30.0})
    x = StandardScaler().fit_transform(pd.get_dummies(frame[["x", "a", "c"]]).drop(columns="c_no"))
    model = Ridge(alpha=30.0).fit(x, frame.y)
    np.testing.assert_allclose(run.predicted, model.predict(x))

    coefficients = inference.compute_coefficients(run, Task())
    assert coefficients.terms[1:] == ("x", "a[A]", "a[B]", "a[C]", "c[yes]")
    level_effects = x[:, 1:4] @ model.coef_[1:4]
    (finding,) = (item.finding for item in list_findings(run, Task()) if item.finding.predictor.name == "a")
    assert finding.changes[0].difference == pytest.approx(np.ptp(level_effects))


def test_ridge_on_interactions_of_indicators_matches_scikit_learn():
    options = {"model": "ridge", "params": {"alpha": 0.01}}
    run = fit_formula(make_table(sparse=True), "y ~ x*a + a*b", Validation(folds=0), **options)
    x = StandardScaler().fit_transform(run.training_data.x)
    np.testing.assert_allclose(run.predicted, Ridge(0.01, solver="svd").fit(x, run.observed).predict(x))


@pytest.mark.parametrize(("row_count", "column_count"), [(1000, 100), (1000, 340)])
def test_ransac_fits_hundreds_of_rare_dummies(row_count, column_count):
    rng = np.random.default_rng(0)
    x = (rng.random((row_count, column_count)) < 0.003).astype(float)
    y = x @ rng.normal(size=column_count)
    frame = pd.DataFrame(x).add_prefix("d").assign(y=y)
    result = regstudio.fit(frame, target="y", model="ransac", cv=0, params={"max_trials": 25})
    np.testing.assert_allclose(result.run.predicted, y, atol=1e-8)


def test_ransac_gives_no_number_for_a_level_without_inliers():
    x = np.arange(60.0)
    frame = pd.DataFrame({"x": x, "g": ["a", "b"] * 29 + ["c", "c"], "y": x + np.sin(x) / 10})
    frame.loc[58:, "y"] += [500, -500]
    result = regstudio.fit(frame, target="y", model="ransac", cv=0, params={"residual_threshold": 1})
    has_inliers = result.run.fitted.state["inliers"][58:].any()
    assert result.predict(frame).prediction.notna().tolist() == [True] * 58 + [has_inliers] * 2
