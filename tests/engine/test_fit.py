import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.steps import Step
from regstudio.engine.model_selection import fold_jobs
from regstudio.engine.model_selection.learning_curve import compute_learning_curve
from regstudio.engine.prediction.encoding import encode_rows, predict_encoded
from regstudio.engine.request import Tuning
from tests.tables import fit_run, make_dataset, make_linear_columns

FOLDS = KFold(5, shuffle=True, random_state=42)


def split_xy(columns):
    frame = pd.DataFrame(columns)
    return frame.drop(columns="y"), frame.y


@pytest.mark.parametrize(("scheme", "splitter"), [("kfold", FOLDS), ("loo", LeaveOneOut())])
def test_scores_pool_the_out_of_fold_predictions(scheme, splitter):
    x, y = split_xy(make_linear_columns(40))
    reference = cross_val_predict(LinearRegression(), x, y, cv=splitter)
    scores = fit_run(make_linear_columns(40), scheme=scheme).metrics.cv
    expected = [
        f(y, reference) for f in (metrics.r2_score, metrics.mean_squared_error, metrics.mean_absolute_error)
    ]
    assert [scores.r2, scores.mse, scores.mae] == pytest.approx(expected, rel=1e-9)


def test_imputation_is_fitted_per_fold():
    columns = make_linear_columns()
    columns["x2"][::4] = np.nan
    expected = cross_val_predict(
        make_pipeline(SimpleImputer(), LinearRegression()), *split_xy(columns), cv=FOLDS
    )
    np.testing.assert_allclose(
        fit_run(columns, steps=(Step("impute", "x2", "mean"),)).cv_predicted[0], expected
    )


def test_selecting_among_noise_earns_no_score():
    rng = np.random.default_rng(0)
    run = fit_run(
        {f"x{j}": rng.normal(size=60) for j in range(400)} | {"y": rng.normal(size=60)},
        selection="best_k",
    )
    assert run.metrics.train.r2 > 0.4 and run.metrics.cv.r2 < 0.05


def test_test_rows_influence_nothing_but_the_test_score():
    options = {
        "test_size": 0.25,
        "model": "ridge",
        "tuning": Tuning(),
        "target_transform": "boxcox",
        "terms": ("spline(x0, 3)", "yeojohnson(x1)", "x2"),
        "steps": (Step("clip", "x2", 5),),
        "selection": "aic",
    }
    columns = make_linear_columns()
    before = fit_run(columns, **options)
    for values in columns.values():
        values[before.rows.test] *= 3
    after = fit_run(columns, **options)
    assert (after.metrics.train, after.metrics.cv, after.search) == (
        before.metrics.train,
        before.metrics.cv,
        before.search,
    )
    assert after.metrics.test != before.metrics.test


def test_rows_left_out_are_counted_by_reason():
    columns = make_linear_columns() | {"w": np.arange(120.0)}
    columns["x0"][[5, 6]] = columns["y"][[6, 7]] = np.nan
    rows = fit_run(columns, weights="w", steps=(Step("exclude", rows=(7, 9)),)).rows
    assert dict(rows.dropped_counts) == {"excluded by hand": 2, "missing values": 2, "zero weight": 1}
    assert (dict(rows.missing_counts), rows.used_count) == ({"y": 1, "x0": 2}, 115)


def test_unseen_levels_and_missing_values_predict_nan():
    run = fit_run(make_linear_columns() | {"g": ["a", "b"] * 60}, terms=("x0", "g"))
    encoded = encode_rows(run, make_dataset(g=["b", "c", "a"], x0=[run.dataset["x0"].values[1], 0, np.nan]))
    np.testing.assert_allclose(predict_encoded(run, encoded, Task()), [run.predicted[1], np.nan, np.nan])
    assert [note.text for note in encoded.notes] == [
        "'x0' is missing",
        "'g' has a level that was not seen in training",
    ]


def test_a_learning_curve_ends_at_the_cross_validated_error():
    run = fit_run(make_linear_columns(200))
    curve = compute_learning_curve(run, Task())
    assert (curve.train_sizes[-1], curve.test_scores["rmse"][-1]) == (160, pytest.approx(run.metrics.cv.rmse))
    assert curve.test_scores["rmse"][0] > curve.test_scores["rmse"][-1]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"target": "z"}, "no column 'z'"),
        ({"y": list("abc") * 40}, {}, "'y' holds text"),
        ({"y": list("ab") * 60}, {}, "logistic regression"),
        ({"y": [1] * 120}, {}, "'y' is constant"),
        ({"x0": [1, 2] + [np.nan] * 118}, {"terms": ("x0",)}, "Too few rows.*'x0' alone is missing in 118"),
        ({}, {"terms": ("y",)}, "cannot be a predictor"),
        ({}, {"terms": ("log(x0)",)}, "'x0' is zero or less"),
        ({"y": range(120)}, {"target_transform": "log"}, r"'y' is zero or less \(row 1\)"),
        ({}, {"weights": "x0"}, "must not be negative"),
        ({}, {"params": {"alpha": 1}}, "no parameter 'alpha'"),
        ({}, {"cv": 1}, "at least 2 folds"),
        ({}, {"test_size": 20}, "test size"),
        ({}, {"scheme": "grouped"}, "group column"),
        ({}, {"model": "forest", "offset": "x0"}, "cannot use an offset"),
        ({}, {"steps": (Step("impute", "y", "mean"),)}, "changes the target"),
        ({"g": list("ab") * 60}, {"steps": (Step("reference", "g", "c"),)}, "no level 'c'"),
    ],
)
def test_bad_input_names_its_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        fit_run(make_linear_columns() | change, **options)


@pytest.mark.parametrize("model", ["ols", "ridge", "knn", "tree"])
def test_shared_buffer_folds_match_parallel_folds(model, monkeypatch):
    columns = make_linear_columns(60) | {"kind": ["rare", *["a", "b"] * 29, "c"]}
    options = {"model": model, "selection": "best_k", "best_k": 3}
    expected = fit_run(columns, **options)
    monkeypatch.setattr(fold_jobs, "_MAX_CONCURRENT_CELLS", 1)
    assert np.array_equal(fit_run(columns, **options).cv_predicted, expected.cv_predicted)
