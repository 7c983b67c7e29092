import json
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics, model_selection
from sklearn.linear_model import LogisticRegression

import regstudio
from regstudio.cli.app import main
from regstudio.core.errors import InputError
from regstudio.engine.metrics import Metrics, Scores, compute_binary_scores
from regstudio.engine.scorers import SCORERS
from regstudio.models.registry import list_models
from tests.export.test_script import predict_with_script

ENCODINGS = {"numbers": (0, 1), "booleans": (False, True), "labels": ("no", "yes")}
PROBABILITY_MODELS = [
    spec.id for spec in list_models() if "binary" in spec.tags.target_types and not spec.tags.requires_setup
]


def build_frame(encoding="numbers", row_count=200, slope=1.5, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    is_positive = rng.random(row_count) < special.expit(slope * frame["a"] - 1)
    return frame.assign(y=np.array(ENCODINGS[encoding])[is_positive.to_numpy().astype(int)])


def create_reference_model():
    return LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_default_fit_equals_scikit_learn(encoding):
    result = regstudio.fit(build_frame(encoding), "y", test_size=0.25, threshold=0.3)
    assert (result.model, result.run.name) == ("glm", "Logistic regression")
    frame = build_frame()
    x, y = frame[["a", "b"]].to_numpy(), frame["y"].to_numpy()
    split = model_selection.train_test_split(np.arange(200), test_size=0.25, random_state=42, stratify=y)
    train, test = map(np.sort, split)
    folds = model_selection.StratifiedKFold(5, shuffle=True, random_state=42)
    model = create_reference_model().fit(x[train], y[train])
    cv_predicted = model_selection.cross_val_predict(
        model, x[train], y[train], cv=folds, method="predict_proba"
    )
    for name, rows, predicted in (
        ("train", train, model.predict_proba(x[train])[:, 1]),
        ("cv", train, cv_predicted[:, 1]),
        ("test", test, model.predict_proba(x[test])[:, 1]),
    ):
        expected = {
            "log_loss": metrics.log_loss(y[rows], predicted),
            "auc": metrics.roc_auc_score(y[rows], predicted),
            "brier": metrics.brier_score_loss(y[rows], predicted),
            "accuracy": metrics.accuracy_score(y[rows], predicted >= 0.3),
        }
        assert {key: result.metrics[name][key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [{"model": "ols"}, {"target_type": "continuous"}, {"model": "glm", "params": {"family": "poisson"}}],
)
def test_zero_one_target_can_be_continuous(options):
    document = regstudio.fit(build_frame(), "y", **options).to_dict()
    assert (document["target_type"], document["metric"]) == ("continuous", "rmse")
    assert list(document["metrics"]["cv"]) == ["r2", "mse", "rmse", "mae"]
    assert not document["validation"]["stratified"]


def test_other_numeric_codes_are_binary_on_request():
    frame = build_frame().eval("y = y + 1")
    assert regstudio.fit(frame, "y").model == "ols"
    assert regstudio.fit(frame, "y", target_type="binary").positive_class == "2"


@pytest.mark.parametrize(
    ("target", "options", "code"),
    [
        ("a", {"target_type": "binary"}, "wrong_column_type"),
        ("y", {"target_type": "binary", "model": "ols"}, "incompatible_model"),
        ("y", {"target_type": "percent"}, "invalid_option"),
        ("a", {"metric": "auc"}, "invalid_option"),
        ("y", {"metric": "f1"}, "invalid_option"),
        ("y", {"threshold": 50}, "invalid_option"),
        ("y", {"metric": "auc", "validation": "loo", "grid": {"link": ["logit"]}}, "invalid_option"),
    ],
)
def test_invalid_options_are_rejected(target, options, code):
    with pytest.raises(InputError) as error:
        regstudio.fit(build_frame(), target, **options)
    assert error.value.code == code


@pytest.mark.parametrize("model", PROBABILITY_MODELS)
def test_every_probability_model_honors_positive_class(model):
    frame = build_frame("labels")
    result = regstudio.fit(frame, "y", model=model, params={"positive_class": "no"}, cv=0)
    predicted = result.predict(frame, threshold=0.7)
    assert result.positive_class == "no"
    assert predicted["prediction"].mean() == pytest.approx((frame["y"] == "no").mean(), abs=0.1)
    assert list(predicted["predicted_class"]) == list(np.where(predicted["prediction"] >= 0.7, "no", "yes"))
    bounds = predicted[["lower", "prediction", "upper"]].stack().dropna()
    assert bounds.between(0, 1).all()
    assert predicted["lower"].notna().all() or "no interval" in predicted.attrs["interval"]
    assert "Conformal" not in result.predict(frame[:1], method="conformal").attrs["interval"]


@given(st.integers(0, 10_000))
def test_mean_losses_equal_scikit_learn_metrics(seed):
    rng = np.random.default_rng(seed)
    observed = np.r_[0.0, 1.0, rng.integers(0, 2, 28)]
    predicted, weights = rng.random(30).round(1), rng.uniform(0.1, 3, 30)
    for metric, compute_expected in {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "log_loss": metrics.log_loss,
        "auc": metrics.roc_auc_score,
        "brier": metrics.brier_score_loss,
    }.items():
        losses = SCORERS[metric].compute_losses(observed, predicted[None], weights)[0]
        expected = compute_expected(observed, predicted, sample_weight=weights)
        assert SCORERS[metric].to_score(np.average(losses, weights=weights)) == pytest.approx(expected)
        assert getattr(compute_binary_scores(observed, predicted, weights, 0.5), metric) == pytest.approx(
            expected
        )


@pytest.mark.parametrize(("metric", "scoring"), [("auc", "roc_auc"), ("log_loss", "neg_log_loss")])
def test_search_scores_equal_grid_search(metric, scoring):
    frame = build_frame()
    grid = {"fit_intercept": [True, False]}
    search = regstudio.fit(frame, "y", metric=metric, grid=grid).to_dict()["search"]
    folds = model_selection.StratifiedKFold(5, shuffle=True, random_state=42)
    expected = model_selection.GridSearchCV(create_reference_model(), grid, scoring=scoring, cv=folds)
    expected.fit(frame[["a", "b"]], frame["y"])
    scores = [candidate[metric] for candidate in search["candidates"]]
    assert scores == pytest.approx(np.abs(expected.cv_results_["mean_test_score"]))
    assert search["best"] == expected.best_params_


def test_mae_tunes_and_ranks_a_continuous_target():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=500)}).assign(
        y=lambda rows: rows["x"] + rng.lognormal(size=500)
    )
    for metric, expected_model in (("rmse", "ols"), ("mae", "quantile")):
        comparison = regstudio.compare(frame, "y", models=["ols", "quantile"], metric=metric)
        assert comparison.best.model == expected_model
    # The median minimizes the absolute error, and this noise has its mean at the 0.69 quantile.
    for metric, expected_quantile in (("rmse", 0.7), ("mae", 0.5)):
        result = regstudio.fit(frame, "y", model="quantile", grid={"quantile": [0.5, 0.7]}, metric=metric)
        assert result.params["quantile"] == expected_quantile


@pytest.mark.parametrize("metric", [None, "auc"])
def test_compare_ranks_only_probability_models(metric):
    comparison = regstudio.compare(build_frame(row_count=100), "y", metric=metric)
    assert {run.model for run in comparison.runs} == set(PROBABILITY_MODELS) and not comparison.skipped
    scores = [run.metrics["cv"][metric or "log_loss"] for run in comparison.runs]
    assert scores == sorted(scores, reverse=metric == "auc")


def test_compare_with_a_named_regression_model_is_continuous():
    comparison = regstudio.compare(build_frame(), "y", models=["ols", "glm"])
    assert [run.run.target_type for run in comparison.runs] == ["continuous"] * 3


@pytest.mark.parametrize("metric", ["log_loss", "auc", "brier"])
@pytest.mark.parametrize(("slope", "expected"), [(0, "mean"), (1.5, "glm")])
def test_baseline_is_recommended_only_without_signal(metric, slope, expected):
    assert (
        regstudio.compare(build_frame(slope=slope), "y", models=["glm"], metric=metric).recommended.model
        == expected
    )


def test_auc_interval_uses_the_delong_variance():
    entry = regstudio.compare(build_frame(), "y", models=["glm"]).leaderboard.entries[0]
    predicted, is_positive = entry.run.cv_predicted[0], entry.run.observed == 1
    is_ordered = predicted[is_positive][:, None] > predicted[~is_positive]
    variance = sum(means.var() / len(means) for means in (is_ordered.mean(axis=0), is_ordered.mean(axis=1)))
    assert entry.intervals.auc == pytest.approx(stats.t.interval(0.95, 199, is_ordered.mean(), variance**0.5))


@pytest.mark.parametrize("positive_count", [1, 2, 3])
def test_rare_class_is_scored(positive_count):
    frame = build_frame(row_count=40).assign(y=np.isin(np.arange(40), [5, 18, 31][:positive_count]) * 1)
    result = regstudio.fit(frame, "y", model="mean")
    assert result.validation["stratified"] == (positive_count > 1)
    assert np.isfinite(result.metrics["cv"]["log_loss"])


@pytest.mark.parametrize("options", [{}, {"repeats": 2, "params": {"positive_class": "no"}}])
def test_script_reproduces_stratified_splits(options, tmp_path, capsys):
    path = tmp_path / "data.csv"
    build_frame("labels").to_csv(path, index=False)
    run = regstudio.fit(path, "y", test_size=0.25, **options).run
    np.testing.assert_allclose(predict_with_script(run, path), run.predicted, atol=1e-8)
    output = capsys.readouterr().out
    for scores in (run.metrics.train, run.metrics.cv, run.metrics.test):
        assert f"log loss {scores.log_loss:.6g} (RegStudio: {scores.log_loss:.6g})" in output


def test_command_line_saves_and_overrides_the_threshold(tmp_path, capsys):
    data_path, project_path, output_path = (
        str(tmp_path / name) for name in ("a.csv", "a.regstudio", "b.csv")
    )
    build_frame("labels").to_csv(data_path, index=False)
    main(
        [
            "fit",
            data_path,
            "--target",
            "y",
            "--threshold",
            "0.2",
            "--metric",
            "auc",
            "--save",
            project_path,
            "--json",
        ]
    )
    document = json.loads(capsys.readouterr().out)
    assert [document[key] for key in ("model", "positive_class", "threshold", "metric")] == [
        "glm",
        "yes",
        0.2,
        "auc",
    ]
    for arguments, threshold in (([], 0.2), (["--threshold", "0.6"], 0.6)):
        main(["predict", project_path, data_path, "--output", output_path, *arguments])
        rows = pd.read_csv(output_path)
        assert (rows["predicted_class"] == "yes").equals(rows["prediction"] >= threshold)


def test_missing_scores_are_computed_on_load(tmp_path):
    result = regstudio.fit(build_frame("labels"), "y", cv=0)
    run = result.run
    result.run = replace(run, metrics=Metrics(Scores(*astuple(run.metrics.train)[:4])))
    result.save(tmp_path / "a.regstudio")
    scores = regstudio.open_project(tmp_path / "a.regstudio").default_run.metrics["train"]
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(run.observed, run.predicted))
