from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.engine.comparison.compare import Skipped, compare
from regstudio.engine.comparison.leaderboard import build_leaderboards
from regstudio.engine.model_selection import nested_cv
from regstudio.engine.request import Request, Tuning
from tests.tables import fit_run, make_dataset, make_linear_columns

NEIGHBORS_GRID = {"n_neighbors": (1, 2, 3, 5, 8, 20)}
COVARIANCE_TUNING = Tuning({"covariance": ("classical", "hc1", "hc3"), "fit_intercept": (True, False)})


def test_candidates_and_the_nested_score_match_scikit_learn():
    frame = pd.DataFrame(make_linear_columns(100, noise=3))
    x, y, folds = (
        frame.drop(columns="y").to_numpy(),
        frame.y.to_numpy(),
        KFold(5, shuffle=True, random_state=42),
    )
    run = fit_run(dict(frame), model="knn", scale="none", tuning=Tuning(NEIGHBORS_GRID))
    for candidate in run.search.candidates:
        expected = cross_val_predict(KNeighborsRegressor(**candidate.params), x, y, cv=folds)
        assert candidate.loss == pytest.approx(np.mean((expected - y) ** 2))
    fold_ids = np.empty(100, int)
    for fold, (_, test) in enumerate(folds.split(x)):
        fold_ids[test] = fold
    for train, test in folds.split(x):
        inner = [
            (np.flatnonzero(fold_ids[train] != f), np.flatnonzero(fold_ids[train] == f))
            for f in set(fold_ids[train])
        ]
        nested = GridSearchCV(
            KNeighborsRegressor(), NEIGHBORS_GRID, cv=inner, scoring="neg_mean_squared_error"
        )
        np.testing.assert_allclose(run.cv_predicted[0, test], nested.fit(x[train], y[train]).predict(x[test]))


@pytest.mark.parametrize(("rows", "seed_count"), [(60, 25), (nested_cv.MAX_NESTED_ROWS + 1, 12)])
def test_a_search_on_pure_noise_scores_no_better_than_the_mean(rows, seed_count):
    grid = {"max_depth": (1, 2, 3, 4), "min_samples_leaf": (1, 3, 9), "max_features": (1, 2, 3)}
    tuned, baseline = [], []
    for seed in range(seed_count):
        columns = make_linear_columns(rows, 4, seed=seed) | {
            "y": np.random.default_rng([1, seed]).normal(size=rows)
        }
        tuned.append(fit_run(columns, model="tree", tuning=Tuning(grid)).metrics.cv.r2)
        baseline.append(fit_run(columns, model="mean").metrics.cv.r2)
    assert np.mean(tuned) <= np.mean(baseline)


@pytest.mark.parametrize("scheme", ["kfold", "repeated", "loo", "grouped", "time"])
@pytest.mark.parametrize("model", ["ridge", "lasso"])
def test_one_candidate_scores_as_a_plain_fit(scheme, model):
    columns, options = (
        make_linear_columns(40) | {"g": np.arange(40) % 9},
        {"model": model, "scheme": scheme, "group": "g"},
    )
    tuned = fit_run(columns, tuning=Tuning({"alpha": (0.3, 1e6)}), **options)
    untuned = fit_run(columns, params={"alpha": 0.3}, **options)
    assert tuned.search.best.loss == pytest.approx(untuned.metrics.cv.mse)
    later = tuned.rows.folds.assignment > 0
    np.testing.assert_allclose(tuned.cv_predicted[later], untuned.cv_predicted[later], rtol=1e-6)


def test_the_simplest_candidate_and_the_edge():
    result = fit_run(
        make_linear_columns(), model="ridge", tuning=Tuning({"alpha": (1e-3, 0.1, 1.0, 1e4)})
    ).search
    assert result.simplest.params == {"alpha": 1.0} and not result.boundary_params
    assert fit_run(
        make_linear_columns(), model="ridge", tuning=Tuning({"alpha": (1e2, 1e3)})
    ).search.boundary_params == ("alpha",)


def make_stopping_task(stop):
    def on_progress(fraction, message):
        if fraction > 0.45 and not stopped:
            stopped.append(stop(task))

    stopped, task = [], Task(on_progress, jobs=1)
    return task


def test_stopping_keeps_the_best_so_far():
    result = fit_run(
        make_linear_columns(), tuning=COVARIANCE_TUNING, task=make_stopping_task(Task.request_early_stop)
    ).search
    assert 0 < len(result.candidates) < result.planned_count == 6
    with pytest.raises(Cancelled):
        fit_run(make_linear_columns(), tuning=COVARIANCE_TUNING, task=make_stopping_task(Task.cancel))


def test_a_time_limit_still_gives_a_run():
    run = fit_run(
        make_linear_columns(), tuning=replace(COVARIANCE_TUNING, time_limit=1e-9), task=Task(jobs=1)
    )
    assert len(run.search.candidates) == 1 and "stopped after 1 of 6" in run.warnings[-1]


def test_a_huge_grid_is_refused():
    with pytest.raises(InputError, match="limit"):
        fit_run(
            make_linear_columns(),
            model="elastic_net",
            tuning=Tuning({"alpha": range(1, 999), "l1_ratio": np.linspace(0, 1, 99)}),
        )


def test_compare_ranks_ties_and_recommends():
    data, request = make_dataset(**make_linear_columns(200)), Request(target="y")
    runs = compare(data, request, ["tree", "ridge", "ols"], Task())
    (leaderboard,) = build_leaderboards(runs, Task())
    tied = {entry.run.request.model: entry.is_tied_with_best for entry in leaderboard.entries}
    assert tied == {"ols": True, "ridge": True, "tree": False, "mean": False}
    assert list(tied)[2:] == ["tree", "mean"] and leaderboard.recommended.request.model == "ols"
    assert len(build_leaderboards([*runs, fit_run(data, seed=1), fit_run(data, cv=0)], Task())) == 2


def test_a_model_that_cannot_fit_is_a_row_with_a_reason():
    results = compare(
        make_dataset(**make_linear_columns()), Request(target="y", offset="x0"), ["ols", "tree"], Task()
    )
    assert "offset" in next(
        result.reason for result in results if isinstance(result, Skipped) and result.model == "tree"
    )


def test_intervals_cover_the_true_error():
    leaderboards = (
        build_leaderboards([fit_run(make_linear_columns(300, noise=2, seed=seed))], Task())[0]
        for seed in range(100)
    )
    intervals = [leaderboard.entries[0].intervals for leaderboard in leaderboards]
    assert 88 <= sum(interval.rmse[0] < 2 < interval.rmse[1] for interval in intervals) <= 99
    assert 88 <= sum(interval.r2[0] < 14 / 18 < interval.r2[1] for interval in intervals) <= 99


@pytest.mark.parametrize(("folds", "scheme"), [(2, "kfold"), (5, "kfold"), (5, "grouped"), (4, "time")])
def test_candidate_selection_excludes_the_test_fold(folds, scheme):
    rng = np.random.default_rng(0)
    columns = make_linear_columns(60, 6) | {"y": rng.normal(size=60), "g": np.arange(60) % 15}
    options = {"model": "ridge", "tuning": Tuning({"alpha": (0.1, 30, 1e5)}), "scheme": scheme, "group": "g"}
    run = fit_run(columns, folds, **options)
    test_mask = run.rows.folds.assignment[0] == 0
    for slope in (-9, 9):
        changed = fit_run(columns | {"y": columns["y"] + test_mask * slope * columns["x0"]}, folds, **options)
        np.testing.assert_allclose(changed.cv_predicted[0, test_mask], run.cv_predicted[0, test_mask])


def test_the_first_fold_in_time_gets_a_good_candidate():
    columns, options = make_linear_columns(), {"model": "ridge", "scheme": "time"}
    tuned = fit_run(columns, tuning=Tuning({"alpha": (1e7, 1e6, 1e5, 0.1)}), **options)
    assert tuned.metrics.cv.mse == pytest.approx(
        fit_run(columns, params={"alpha": 0.1}, **options).metrics.cv.mse
    )


def test_a_given_setting_is_not_searched_even_at_its_default():
    run = fit_run(make_linear_columns(), model="polynomial", params={"degree": 2}, tuning=Tuning())
    assert "degree" not in run.search.best.params and run.fitted.params["degree"] == 2
