"""Checks must rarely warn on clean data, and must nearly always detect their injected violation."""

import numpy as np
import pandas as pd
import pytest

from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from tests.tables import fit_run, make_linear_columns


def get_warnings(run):
    return {check.id: check for check in run_checks(run, Task()) if check.level == "warn"}


@pytest.mark.parametrize(
    ("row_count", "column_count", "noise", "seed_count"),
    [
        (50, 1, 1, 100),
        (50, 3, 3, 100),
        (50, 6, 6, 100),
        (200, 5, 8, 60),
        (2_000, 10, 10, 30),
        (100_000, 3, 2, 10),
    ],
)
def test_clean_data_rarely_trigger_a_warning(row_count, column_count, noise, seed_count):
    warned = [
        list(get_warnings(fit_run(make_linear_columns(row_count, column_count, noise, seed))))
        for seed in range(seed_count)
    ]
    assert sum(map(bool, warned)) <= 0.1 * seed_count, [ids for ids in warned if ids]


def simulate_violation(check_id, seed, row_count=200):
    rng = np.random.default_rng([seed, 7])
    columns, noise, request = (
        make_linear_columns(row_count, noise=0, seed=seed),
        rng.normal(size=row_count),
        {},
    )
    signal, x0, x2 = columns["y"], columns["x0"], columns["x2"]
    y = signal + noise
    match check_id:
        case "curvature":
            y = y + 0.5 * x0**2
        case "unequal_variance":
            y = signal + noise * np.exp(0.5 * x2)
        case "non_normal":
            y = signal + rng.exponential(size=row_count)
        case "autocorrelation":
            y = signal + np.convolve(noise, 0.6 ** np.arange(20))[:row_count]
        case "influential_rows":
            x0[3], y[3] = 7, y[3] - 8
        case "collinearity":
            columns["twin"] = x0 + 0.1 * rng.normal(size=row_count)
        case "overfit":
            y, request = (
                signal + 3 * noise,
                {"model": "tree", "params": {"max_depth": None, "min_samples_leaf": 1}},
            )
        case "no_better_than_mean":
            y = noise
        case "too_few_rows":
            columns |= {f"z{j}": rng.normal(size=row_count) for j in range(70)}
        case "leakage":
            columns["tax"] = np.exp(0.1 * y + 0.01 * rng.normal(size=row_count))
        case "duplicates":
            for values in (*columns.values(), y):
                values[-30:] = values[:30]
        case "overdispersion":
            y = rng.poisson(np.exp(1.5 + 0.3 * x0) * rng.gamma(3, 1 / 3, row_count))
            request = {"model": "glm", "params": {"family": "poisson"}}
        case "separation":
            y, request = x0 > 0.2, {"model": "glm", "params": {"family": "binomial"}}
        case "not_converged":
            request = {"model": "gradient_descent", "params": {"epochs": 20, "learning_rate": 0.05}}
    return fit_run(columns | {"y": y}, **request)


CHECK_IDS = (
    *(
        "curvature",
        "unequal_variance",
        "non_normal",
        "autocorrelation",
        "influential_rows",
        "collinearity",
        "overfit",
    ),
    *(
        "no_better_than_mean",
        "too_few_rows",
        "leakage",
        "duplicates",
        "overdispersion",
        "separation",
        "not_converged",
    ),
)


@pytest.mark.parametrize("check_id", CHECK_IDS)
def test_simulated_violation_is_detected(check_id):
    assert sum(check_id in get_warnings(simulate_violation(check_id, seed)) for seed in range(30)) >= 27


@pytest.mark.parametrize("check_id", CHECK_IDS)
def test_suggested_fix_removes_the_warning(check_id):
    run = simulate_violation(check_id, 0)
    fixed_run = fit(run.dataset, get_warnings(run)[check_id].suggested_fix.request, Task())
    assert fixed_run.request != run.request
    # No model can predict noise.
    assert check_id not in get_warnings(fixed_run) or check_id == "no_better_than_mean"


def test_curvature_fix_improves_boston_r2(shared_data):
    run = fit_run(dict(pd.read_csv(shared_data / "tables/boston.csv")), target="MEDV", terms=("LSTAT",))
    fixed_run = fit(run.dataset, get_warnings(run)["curvature"].suggested_fix.request, Task())
    assert fixed_run.metrics.cv.r2 > run.metrics.cv.r2 + 0.1


def test_autocorrelation_is_tested_in_time_order():
    ordered = simulate_violation("autocorrelation", 0).dataset
    order = np.random.default_rng(0).permutation(200)
    shuffled = {column.name: column.values[order] for column in ordered.columns} | {"day": order}
    assert "autocorrelation" not in get_warnings(fit_run(shuffled))
    assert "autocorrelation" in get_warnings(fit_run(shuffled, time="day"))


def test_harmless_patterns_trigger_no_warning():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 4, (2, 500))
    discrete = {"a": x[0], "b": x[1], "y": np.round(x.sum(axis=0) + rng.normal(size=500))}
    assert "duplicates" not in get_warnings(fit_run(discrete))
    assert not get_warnings(fit_run(make_linear_columns(400, noise=3), model="forest"))
    assert not get_warnings(fit_run(make_linear_columns(200, 1, noise=0)))


@pytest.mark.parametrize(
    "kind", ["ten predictors", "skewed predictors", "weights", "whole numbers", "counts"]
)
def test_small_clean_tables_rarely_trigger_a_warning(kind):
    def fit_clean_data(seed):
        rng, request = np.random.default_rng([seed, 5]), {}
        x, noise = rng.normal(size=(10 if kind == "ten predictors" else 3, 50)), rng.normal(size=50)
        x = np.exp(0.7 * x) if kind == "skewed predictors" else np.round(x) if kind == "whole numbers" else x
        columns, signal = {f"x{j}": values for j, values in enumerate(x)}, 2 * x.sum(axis=0) / len(x) ** 0.5
        y = np.round(signal + noise) if kind == "whole numbers" else signal + noise
        if kind == "weights":
            columns["w"], request = np.exp(rng.normal(size=50)), {"weights": "w"}
            y = signal + noise / np.sqrt(columns["w"])
        if kind == "counts":
            y, request = (
                rng.poisson(np.exp(1 + 0.3 * signal)),
                {"model": "glm", "params": {"family": "poisson"}},
            )
        return fit_run(columns | {"y": y}, **request)

    assert sum(bool(get_warnings(fit_clean_data(seed))) for seed in range(100)) <= 10


@pytest.mark.parametrize("levels", [(0.0, 1.0), ("a", "b")])
def test_unequal_variance_between_groups_is_caught(levels):
    rng, columns = np.random.default_rng(0), make_linear_columns(200, noise=0)
    noisy = rng.random(200) < 0.5
    columns |= {"g": [levels[int(flag)] for flag in noisy], "y": rng.normal(columns["y"], 1 + 2 * noisy)}
    assert "with g" in get_warnings(fit_run(columns))["unequal_variance"].message


def test_mutually_masking_outliers_are_detected():
    columns = make_linear_columns(20_000)
    columns["x0"][::100], columns["y"][::100] = 8, 5
    assert set(range(0, 20_000, 100)) >= set(rows := get_warnings(fit_run(columns))["influential_rows"].rows)
    assert len(rows) > 100


def test_duplicates_are_detected_with_a_binary_target():
    columns = make_linear_columns(200, noise=4)
    columns["y"] = columns["y"] > 20
    doubled = {name: np.append(values, values[:40]) for name, values in columns.items()}
    assert "duplicates" in get_warnings(fit_run(doubled, model="glm", params={"family": "binomial"}))


def test_curvature_fix_applies_to_a_scaled_predictor():
    run = fit_run(simulate_violation("curvature", 0).dataset, terms=("scale(x0)", "x1", "x2"))
    assert "curvature" not in get_warnings(
        fit(run.dataset, get_warnings(run)["curvature"].suggested_fix.request, Task())
    )


def test_the_worst_row_does_not_hide_the_other_outliers():
    columns = make_linear_columns(40, 1, noise=0.1)
    columns["x0"][:3], columns["y"][:3] = (2, -1, 0.5), (17, 21, 22.5)
    assert get_warnings(fit_run(columns))["influential_rows"].rows.tolist() == [0, 1, 2]


def test_a_long_tail_does_not_hide_a_curve_from_a_gamma_model(shared_data):
    columns = dict(pd.read_csv(shared_data / "tables/insurance.csv"))
    assert "curvature" in get_warnings(
        fit_run(columns, target="charges", model="glm", params={"family": "gamma"})
    )
