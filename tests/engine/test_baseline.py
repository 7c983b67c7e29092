"""The mean is recommended for noise, a model for a signal, and the checks and the text agree."""

import numpy as np
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.comparison.baseline import _predict_fold_means, is_better_than_mean
from regstudio.engine.comparison.compare import compare
from regstudio.engine.comparison.fold_errors import FoldErrors
from regstudio.engine.comparison.leaderboard import build_leaderboards
from regstudio.engine.diagnostics.checks.generalization import run_checks
from regstudio.engine.request import Request
from regstudio.report.comparison import format_recommendation
from tests.tables import fit_run, make_dataset, make_linear_columns


def simulate_columns(seed, predictor_count, true_r2, row_count=100):
    rng = np.random.default_rng([seed, predictor_count, round(10 * true_r2)])
    x = rng.normal(size=(predictor_count, row_count))
    y = np.sqrt(true_r2 / predictor_count) * x.sum(axis=0)
    y += np.sqrt(1 - true_r2) * rng.normal(size=row_count)
    return {f"x{index}": values for index, values in enumerate(x)} | {"y": y}


def get_mean_check(run):
    return next(check for check in run_checks(run, Task()) if check and check.id == "no_better_than_mean")


@pytest.mark.parametrize("predictor_count", [1, 3, 5])
@pytest.mark.parametrize(("true_r2", "expected_counts"), [(0.2, range(15)), (0.0, range(75, 101))])
def test_the_mean_is_recommended_for_noise_only(predictor_count, true_r2, expected_counts):
    mean_count = 0
    for seed in range(100):
        dataset = make_dataset(**simulate_columns(seed, predictor_count, true_r2))
        runs = compare(dataset, Request(target="y"), ["ols", "knn"], Task(jobs=1))
        (leaderboard,) = build_leaderboards(runs, Task())
        is_mean = leaderboard.recommended.request.model == "mean"
        mean_count += is_mean
        passing = [run for run in runs if run.request.model != "mean" and get_mean_check(run).level == "ok"]
        assert not passing if is_mean else leaderboard.recommended in passing
        assert format_recommendation(leaderboard).startswith("No model") == is_mean
    assert mean_count in expected_counts


def test_a_model_is_recommended_for_birth_weight(shared_data):
    """R's F test of this formula has p = 1e-8."""
    formula = "bwt ~ age + lwt + C(race) + smoke + ht + ui"
    comparison = regstudio.compare(shared_data / "tables/birthwt.csv", formula=formula)
    assert comparison.recommended.model == "ols"
    assert not next(entry for entry in comparison.to_dict()["runs"] if entry["model"] == "mean")[
        "tied_with_best"
    ]


@pytest.mark.parametrize("scheme", ["kfold", "repeated", "loo", "grouped", "time"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_fold_means_equal_the_predictions_of_the_baseline_model(scheme, weights):
    columns = make_linear_columns(40) | {"w": 1 + np.arange(40) % 3, "g": np.arange(40) % 8}
    run = fit_run(
        columns, scheme=scheme, model="mean", weights=weights, group="g" if scheme == "grouped" else None
    )
    fold_errors = FoldErrors(run)
    assert _predict_fold_means(run, fold_errors) == pytest.approx(run.cv_predicted[:, fold_errors.is_scored])


@pytest.mark.parametrize("x", [np.arange(5.0), np.append(np.arange(40.0), [3000, 5000])])
def test_a_close_fit_beats_the_mean_with_few_rows_or_extreme_rows(x):
    assert is_better_than_mean(fit_run({"x": x, "y": 2 * x + 0.1 * np.cos(3 * x)}, cv=3), Task())


def test_a_weak_signal_in_many_rows_is_called_slight():
    check = get_mean_check(fit_run(simulate_columns(0, 1, 0.01, row_count=20_000)))
    assert check.level == "ok" and "slightly" in check.message


def test_a_lone_model_of_noise_is_not_recommended():
    (leaderboard,) = build_leaderboards([fit_run(simulate_columns(0, 3, 0.0))], Task())
    assert format_recommendation(leaderboard).startswith("No model")
