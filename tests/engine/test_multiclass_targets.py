import json
import runpy

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import regstudio
from regstudio.cli.app import main
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.model_selection.learning_curve import compute_learning_curve
from regstudio.engine.scorers import SCORERS
from tests.class_tables import LEVELS, build_class_frame

PARAMS_BY_MODEL = {
    "mean": {},
    "ordinal": {},
    "multinomial": {},
    "forest": {"n_estimators": 5},
    "boosting": {"n_estimators": 5},
}
PROBABILITY_NAMES = [f"probability[{level}]" for level in LEVELS]


def relabel_grades(labels):
    frame = build_class_frame()
    return frame.assign(grade=frame["grade"].map(dict(zip(LEVELS, labels, strict=True))))


@pytest.mark.parametrize(
    "labels",
    [
        ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree"],
        ["NEVER", "RARELY", "OFTEN", "ALWAYS"],
        ["poor", "fair", "very_good", "excellent"],
    ],
)
def test_known_scales_are_ordered(labels):
    result = regstudio.fit(relabel_grades(labels), "grade", cv=0)
    assert (result.model, result.classes) == ("ordinal", labels)


def test_levels_and_ordered_categoricals_give_the_order(tmp_path):
    labels = ["tin", "iron", "zinc", "lead"]
    frame = relabel_grades(labels)
    unordered = regstudio.fit(frame, "grade", cv=0)
    assert (unordered.model, unordered.classes) == ("multinomial", sorted(labels))
    ordered = frame.assign(grade=pd.Categorical(frame["grade"], labels, ordered=True))
    ordered.to_parquet(tmp_path / "ordered.parquet")
    for data, options in (
        (frame, {"levels": {"grade": labels}}),
        (ordered, {}),
        (tmp_path / "ordered.parquet", {}),
    ):
        result = regstudio.fit(data, "grade", cv=0, **options)
        assert (result.model, result.classes) == ("ordinal", labels)


def test_numbers_are_classes_only_on_request():
    frame, expected = relabel_grades([1, 2, 5, 10]), ["1", "2", "5", "10"]
    assert regstudio.fit(frame, "grade", cv=0).model == "ols"
    for options in ({"model": "ordinal"}, {"target_type": "ordered"}, {"levels": {"grade": [1, 2, 5, 10]}}):
        result = regstudio.fit(frame, "grade", cv=0, **options)
        assert (result.model, result.classes) == ("ordinal", expected)
    comparison = regstudio.compare(frame, "grade", models=["multinomial", "ordinal"])
    assert [result.classes for result in comparison.runs] == [expected] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": {"grade": [*LEVELS, "extreme"]}}, "The class 'extreme' is empty"),
        ({"levels": {"grade": LEVELS[:3]}}, "leaves out 'very high'"),
        ({"levels": {"grade": [*LEVELS, "low"]}}, "a level twice"),
        ({"levels": {"grade": "low,high"}}, "lists of levels"),
        ({"model": "ordinal", "filter": "grade == 'low' or grade == 'high'"}, "only two classes"),
        ({"model": "ordinal", "target": "group"}, "order of the classes of 'group' is unknown"),
        ({"model": "multinomial", "target": "a"}, "limit is 50"),
        ({"model": "ols"}, "use ordinal or multinomial"),
        ({"model": "ordinal", "target_type": "continuous"}, "needs three or more classes"),
        ({"model": "mean", "offset": "a"}, "takes no offset"),
        ({"metric": "rmse"}, "use one of log_loss"),
        ({"select": "aic"}, "cannot be selected"),
        ({"na_action": "multiple"}, "more than two classes"),
    ],
)
def test_invalid_requests_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        regstudio.fit(build_class_frame(), **{"target": "grade", **options})


def test_class_emptied_by_missing_values_is_reported():
    frame = build_class_frame()
    frame.loc[frame["grade"] == "medium", "a"] = np.nan
    result = regstudio.fit(frame, formula="grade ~ a + b")
    assert result.classes == ["low", "high", "very high"] and "'medium' is empty" in result.warnings[0]


@pytest.mark.parametrize("model", PARAMS_BY_MODEL)
def test_class_with_one_row_is_cross_validated(model):
    frame = build_class_frame()
    frame.loc[7, "grade"] = "very low"
    run = regstudio.fit(frame, "grade", model=model, params=PARAMS_BY_MODEL[model]).run
    assert run.cv_predicted[0, 7, 0] == 0 and run.cv_predicted.sum(axis=2) == pytest.approx(1)


def test_folds_are_stratified_even_if_the_file_is_sorted_by_class():
    run = regstudio.fit(build_class_frame().sort_values("grade"), "grade").run
    counts = pd.crosstab(run.observed, run.rows.folds.assignment[0]).to_numpy()
    assert run.fold_plan.is_stratified and np.ptp(counts, axis=1).max() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_scores_and_losses_match_scikit_learn(seed):
    weights = np.random.default_rng(seed).uniform(0.5, 2, 300)
    result = regstudio.fit(build_class_frame(seed=seed).assign(w=weights), "grade", weights="w")
    codes, predicted = result.run.observed, result.run.cv_predicted[0]
    expected = {
        "log_loss": metrics.log_loss(codes, predicted, sample_weight=weights),
        "auc": metrics.roc_auc_score(codes, predicted, sample_weight=weights, multi_class="ovr"),
        "brier": metrics.brier_score_loss(codes, predicted, sample_weight=weights),
        "accuracy": metrics.accuracy_score(codes, predicted.argmax(axis=1), sample_weight=weights),
    }
    assert result.metrics["cv"] == pytest.approx(expected)
    for metric in ("log_loss", "auc", "brier"):
        losses = SCORERS[metric].compute_losses(codes, predicted[None], weights)[0]
        assert SCORERS[metric].to_score(np.average(losses, weights=weights)) == pytest.approx(
            expected[metric]
        )
    confusion = metrics.confusion_matrix(codes, predicted.argmax(axis=1), sample_weight=weights)
    assert np.array(result.to_dict()["confusion"]) == pytest.approx(confusion)


@pytest.mark.parametrize("model", PARAMS_BY_MODEL)
def test_run_predicts_saves_and_exports(model, tmp_path):
    frame = build_class_frame(120)
    frame.to_csv(tmp_path / "data.csv", index=False)
    options = {"model": model, "params": PARAMS_BY_MODEL[model], "test_size": 0.2, "cv": 2}
    result = regstudio.fit(tmp_path / "data.csv", "grade", **options)
    predictions = result.predict(frame)
    assert list(predictions.columns[4:]) == ["predicted_class", *PROBABILITY_NAMES, "extrapolation", "note"]
    assert predictions[PROBABILITY_NAMES].to_numpy() == pytest.approx(result.run.predicted)
    assert list(predictions["predicted_class"]) == [
        LEVELS[code] for code in result.run.predicted.argmax(axis=1)
    ]
    result.save(tmp_path / "run.regstudio")
    pd.testing.assert_frame_equal(
        regstudio.open_project(tmp_path / "run.regstudio").predict(frame), predictions
    )
    for suffix in ("html", "xlsx", "py"):
        result.report(tmp_path / f"report.{suffix}")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Confusion table" in page and "RMSE" not in page and "Residual" not in page
    result.report(tmp_path / "brief.html", brief=True)
    table = runpy.run_path(str(tmp_path / "report.py"))["analyse"](tmp_path / "data.csv")
    tolerance = 0.15 if model in ("forest", "boosting") else 1e-5
    assert np.abs(table[PROBABILITY_NAMES].to_numpy() - result.run.predicted).mean() < tolerance


def test_compare_all_fits_the_class_models_and_tuning_works():
    frame = build_class_frame(150)
    comparison = regstudio.compare(frame, "grade", params={"n_estimators": 5}, cv=3)
    assert {result.model for result in comparison.runs} == set(PARAMS_BY_MODEL) and not comparison.skipped
    tuned = regstudio.fit(frame, "grade", model="forest", grid={"n_estimators": [2, 8]}, metric="auc", cv=3)
    assert tuned.run.cv_predicted.shape == (1, 150, 4) and tuned.metrics["cv"]["auc"] > 0.5
    assert np.isfinite(compute_learning_curve(comparison.best.run, Task()).test_scores["log_loss"]).all()


def test_command_line_orders_levels_and_prints_effects(tmp_path, capsys):
    relabel_grades(["d", "c, or so", "b", "a"]).to_csv(tmp_path / "data.csv", index=False)
    project = str(tmp_path / "run.regstudio")
    main(
        [
            "fit",
            str(tmp_path / "data.csv"),
            "--target",
            "grade",
            "--levels",
            'grade=d,"c, or so",b,a',
            "--json",
            "--save",
            project,
        ]
    )
    document = json.loads(capsys.readouterr().out)
    assert (document["model"], document["classes"]) == ("ordinal", ["d", "c, or so", "b", "a"])
    main(["effects", project, "--term", "group", "--json"])
    assert len(json.loads(capsys.readouterr().out)["marginal_means"]) == 12
    main(["effects", project])
    assert "each class of grade" in " ".join(capsys.readouterr().out.split())
