import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.data.readers import read_file
from regstudio.engine.diagnostics.checks import leakage as row_checks
from regstudio.engine.diagnostics.checks.thresholds import count_threshold_errors
from tests.tables import fit_run

BINOMIAL = {"model": "glm", "params": {"family": "binomial"}}


def find_leakage(run):
    checks = row_checks.run_checks(run, Task())
    return next(
        (check for check in checks if check and check.id == "leakage" and check.level == "warn"), None
    )


@pytest.mark.parametrize("options", [{"model": "tree"}, {"model": "ols"}, {"model": "knn"}, BINOMIAL])
def test_birth_weight_defines_low(shared_data, options):
    run = fit_run(read_file(shared_data / "tables" / "birthwt.csv"), cv=0, target="low", **options)
    warning = find_leakage(run)
    assert warning.message.startswith("bwt defines low by a threshold.")
    assert (
        find_leakage(fit_run(run.dataset, cv=0, target="low", terms=warning.suggested_fix.request.terms))
        is None
    )


@pytest.mark.parametrize(
    ("derive_target", "options"),
    [
        (lambda x: np.where(x > 0.5, "high", "low").tolist(), BINOMIAL),
        (lambda x: x > 0, {"terms": ("x",)}),
        (lambda x: np.abs(x) > 1, {}),
        (lambda x: np.digitize(x, [-0.5, 1]), {}),
        (lambda x: np.array([3, 1, 4, 2])[np.digitize(x, [-1, 0, 1])], {}),
        (lambda x: (x > 0) ^ (np.arange(len(x)) == 7), {}),
    ],
    ids=["labels", "single predictor", "two-sided", "bins", "unordered bins", "one mislabeled row"],
)
def test_derived_targets_are_reported(derive_target, options):
    x, z = np.random.default_rng(0).normal(size=(2, 200))
    run = fit_run({"z": z, "x": x, "y": derive_target(x)}, cv=0, **options)
    assert find_leakage(run).message.startswith("x defines y")


@pytest.mark.parametrize("row_count", [8, 15, 25, 40, 100])
def test_a_strong_predictor_is_not_reported(row_count):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, z = rng.normal(size=(2, row_count))
        latent = 2.5 * x + rng.logistic(size=row_count)
        assert find_leakage(fit_run({"x": x, "z": z, "y": latent > np.median(latent)}, cv=0)) is None


def test_tied_values_cannot_be_separated():
    assert count_threshold_errors(np.array([1.0, 2, 2, 3]), np.array([0, 0, 1, 1])) == 1
