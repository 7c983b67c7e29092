"""The ensemble in the engine, and the early stopping of Compare all."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.comparison import compare as compare_module
from regstudio.engine.comparison import schedule
from regstudio.engine.model_selection import blending, fold_jobs, racing
from regstudio.engine.splits import Folds
from regstudio.models.common import ensemble_members
from regstudio.models.registry import get_model

QUICK_MEMBERS = {"members": "ridge, extra_trees"}


def make_frame(row_count=150, seed=0, curvature=2.0):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, row_count))
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "level": rng.choice(list("pqr"), row_count)})
    return frame.assign(y=3 * a + curvature * np.abs(b) + 0.5 * noise)


def limit_models(monkeypatch, *model_ids):
    monkeypatch.setattr(compare_module, "list_models", lambda: list(map(get_model, model_ids)))


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_comparison_reuses_its_fits_and_equals_the_ensemble_alone(is_binary, monkeypatch):
    frame = make_frame()
    frame.loc[::6, "a"] = np.nan
    frame = frame.assign(y=frame["y"] > 1) if is_binary else frame
    alone = regstudio.fit(frame, "y", model="ensemble", params=QUICK_MEMBERS, jobs=3).run
    fit_model, new_fits = ensemble_members._fit_model, []

    def record_fit(model_id, params, problem, task, fitted=None):
        new_fits.append(fitted is None)
        return fit_model(model_id, params, problem, task, fitted)

    monkeypatch.setattr(ensemble_members, "_fit_model", record_fit)
    request = replace(alone.request, model="mean")
    *_, last = compare_module.compare(
        alone.dataset, request, ["ensemble", "extra_trees", "ridge"], Task(jobs=1)
    )
    assert new_fits and not any(new_fits)
    np.testing.assert_allclose(last.cv_predicted, alone.cv_predicted, rtol=1e-9)
    np.testing.assert_allclose(last.predicted, alone.predicted, rtol=1e-9)


@pytest.mark.parametrize("is_time_ordered", [False, True])
def test_the_weights_that_score_a_fold_ignore_its_errors(is_time_ordered):
    """The first member is exact in fold 1, and the second is better in the other two."""
    products = np.array([[[4.0, 2.0], [2.0, 1.0]], [[0.0, 0.0], [0.0, 1e6]], [[4.0, 2.0], [2.0, 1.0]]])
    products = np.array([block_diag(matrix, 100) for matrix in products])
    folds = Folds(np.arange(300)[None] // 100, 3, is_time_ordered)
    assert blending._select_split_weights(products, 1, folds).tolist() == [0, 1]
    assert blending._select_split_weights(products, 0, folds).tolist() == (
        [0.5, 0.5] if is_time_ordered else [1, 0]
    )


def test_a_gain_within_chance_is_scored_with_equal_weights():
    products = np.array([block_diag([[99.0, 100.0], [100.0, 120.0]], 100)] * 3)
    folds = Folds(np.arange(300)[None] // 100, 3)
    assert blending._select_split_weights(products, 0, folds).tolist() == [0.5, 0.5]


def test_on_pure_noise_it_averages_no_better_than_the_mean():
    ratios = []
    for seed in range(8):
        frame = make_frame(60, seed).assign(y=np.random.default_rng(100 + seed).normal(size=60))
        comparison = regstudio.compare(frame, "y", models=["ensemble"], params=QUICK_MEMBERS, seed=seed)
        scores = {run.model: run.metrics["cv"]["mse"] for run in comparison.runs}
        ratios.append(scores["ensemble"] / scores["mean"])
    assert np.mean(ratios) >= 1


def test_a_tied_simpler_model_is_recommended():
    frame = make_frame(curvature=0)
    comparison = regstudio.compare(frame, "y", models=["ols", "ensemble"], params=QUICK_MEMBERS)
    assert comparison.recommended.model == "ols"


def test_a_transformed_target_is_scored_in_original_units():
    frame = make_frame().assign(y=lambda frame: np.exp(frame["y"] / 5))
    ridge, ensemble = (
        regstudio.fit(frame, formula="log(y) ~ .", model=model_id, params=params).run
        for model_id, params in (("ridge", {}), ("ensemble", {"members": "ridge"}))
    )
    np.testing.assert_allclose(ensemble.cv_predicted, ridge.cv_predicted, rtol=0.03)


def test_the_time_limit_option_limits_the_members():
    result = regstudio.fit(make_frame(), "y", model="ensemble", time_limit=0.001)
    assert result.params["members"] == "ridge=1" and result.run.search is None


def test_a_saved_ensemble_predicts_the_same(tmp_path):
    frame = make_frame().assign(y=lambda frame: np.exp(frame["y"] / 3))
    params = {"members": "ridge=1, log_mlp=1, trend_boosting=2"}
    result = regstudio.fit(frame, "y", model="ensemble", params=params, cv=2)
    result.save(tmp_path / "ensemble.regstudio")
    new_rows = make_frame(10, seed=1).assign(b=np.nan)
    reopened = regstudio.open_project(tmp_path / "ensemble.regstudio").runs[0]
    pd.testing.assert_frame_equal(reopened.predict(new_rows), result.predict(new_rows))


def test_a_slow_model_that_is_clearly_behind_is_stopped_unless_named(monkeypatch):
    limit_models(monkeypatch, "mean", "ols", "knn")
    monkeypatch.setattr(schedule, "_estimate_cost", lambda request, summary: float(request.model == "knn"))
    frame, run_job, fitted_models = make_frame(400, curvature=0), fold_jobs.run_fold_job, []
    monkeypatch.setattr(
        fold_jobs,
        "run_fold_job",
        lambda context, *arguments: fitted_models.append(context.spec.id) or run_job(context, *arguments),
    )
    serial, parallel = (regstudio.compare(frame, "y", jobs=jobs).skipped for jobs in (1, 3))
    assert serial == parallel and [entry.model for entry in serial] == ["knn"]
    assert "clearly behind" in serial[0].reason and fitted_models.count("knn") == 2
    assert not regstudio.compare(frame, "y", models=["ols", "knn"]).skipped


def test_a_slow_model_that_is_not_behind_scores_as_it_does_alone(monkeypatch):
    limit_models(monkeypatch, "mean", "ols", "tree", "ridge")
    monkeypatch.setattr(schedule, "_estimate_cost", lambda request, summary: float(request.model == "ridge"))
    frame = make_frame(400, curvature=0)
    raced = next(run for run in regstudio.compare(frame, "y").runs if run.model == "ridge")
    assert np.array_equal(raced.run.cv_predicted, regstudio.fit(frame, "y", model="ridge").run.cv_predicted)


def test_a_forest_is_stopped_on_a_few_trees_only_if_more_would_not_help(monkeypatch):
    limit_models(monkeypatch, "mean", "ols", "forest")
    frame = make_frame(2_500, curvature=0).assign(y=lambda frame: frame["y"] + 3 * (frame["b"] + frame["c"]))
    (skipped,) = regstudio.compare(frame, "y").skipped
    assert skipped.model == "forest" and "16 trees" in skipped.reason

    # With this curvature, ols is better than a forest of 8 trees but worse than one of 100.
    frame = make_frame(2_500, curvature=0.45)
    scores = [
        regstudio.fit(frame, "y", model=model_id, params=params).metrics["cv"]["mse"]
        for model_id, params in (("forest", {}), ("ols", {}), ("forest", {"n_estimators": 8}))
    ]
    assert scores == sorted(scores)
    assert regstudio.compare(frame, "y").best.model == "forest"


@pytest.mark.parametrize(("recommended_complexity", "is_stopped"), [(10, True), (100, False)])
def test_a_model_that_a_tie_would_recommend_needs_a_larger_gap(recommended_complexity, is_stopped):
    run = regstudio.fit(make_frame(400), "y", model="ridge").run
    observed, predicted = run.observed[run.rows.train], run.cv_predicted[0]
    # The leader's squared error is lower or higher by `gap`, with a mean of 2.5 standard errors on two folds.
    squared_errors = (observed - predicted) ** 2
    indices = np.flatnonzero(run.rows.folds.assignment[0] < 2)
    lower_count = round((len(indices) + 2.5 * len(indices) ** 0.5) / 2)
    gap = np.sort(squared_errors[indices])[-lower_count]
    differences = np.where(squared_errors >= gap, gap, -gap)
    leader = replace(run, cv_predicted=(observed - np.sqrt(squared_errors - differences))[None])
    race = racing.Race(leader, recommended_complexity)
    with pytest.raises(InputError, match="clearly behind") if is_stopped else nullcontext():
        assert len(racing.race_first_folds(run.context, race, Task(jobs=1))) == 2
