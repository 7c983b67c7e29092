"""Compare all fits the GLM whose family matches the target."""

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.comparison import compare as compare_module
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.request import Request
from regstudio.models.registry import get_model

rng = np.random.default_rng(0)
X = rng.normal(size=300)
MEANS = np.exp(0.5 + 0.3 * X)
COUNTS = rng.poisson(MEANS)
OVERDISPERSED_COUNTS = rng.poisson(4 * MEANS * rng.gamma(2, 0.5, 300))
AMOUNTS = 1000 * MEANS * rng.gamma(2, 0.5, 300)


@pytest.mark.parametrize(
    ("y", "options", "expected_name"),
    [
        (COUNTS, {}, "Poisson regression"),
        (OVERDISPERSED_COUNTS, {}, "Negative binomial regression"),
        (AMOUNTS.round(), {}, "Gamma regression"),
        (AMOUNTS * (COUNTS > 0) / 7, {}, "Tweedie regression"),
        (X + rng.normal(10, 1, 300), {}, "Generalised linear model"),
        (AMOUNTS, {"target_transform": "log"}, "Generalised linear model"),
        (COUNTS, {"params": {"family": "quasi_poisson"}}, "Quasi-Poisson regression"),
        (COUNTS, {"params": {"family": "gaussian"}}, "Generalised linear model"),
    ],
)
def test_comparison_fits_the_matching_family(monkeypatch, y, options, expected_name):
    monkeypatch.setattr(compare_module, "list_models", lambda: [get_model("mean"), get_model("glm")])
    dataset = regstudio.load(pd.DataFrame({"x": X, "y": y})).dataset
    runs = compare_module.compare(dataset, Request("y", **options), None, Task())
    assert [run.name for run in runs if run.request.model == "glm"] == [expected_name]


@pytest.mark.parametrize(
    ("y", "family"),
    [
        (OVERDISPERSED_COUNTS + 0.5, "poisson"),
        (rng.binomial(30, rng.beta(3, 3, 300)) / 30, "binomial"),
    ],
)
def test_overdispersion_offers_the_quasi_family(y, family):
    frame = pd.DataFrame({"x": X, "y": y, "trials": 30})
    run = regstudio.fit(frame, formula="y ~ x", weights="trials", model="glm", params={"family": family}).run
    check = next(check for check in run_checks(run, Task()) if check.id == "overdispersion")
    assert check.suggested_fix.request.params["family"] == f"quasi_{family}"


@pytest.mark.parametrize("models", [None, ["glm"]])
@pytest.mark.parametrize("offset", [None, "log_exposure"])
def test_count_target_type_selects_a_count_family(monkeypatch, models, offset):
    monkeypatch.setattr(compare_module, "list_models", lambda: [get_model("mean"), get_model("glm")])
    # Binomial counts with p = 0.5 are symmetric and underdispersed.
    y = np.random.default_rng(1).binomial(40, 0.5, 300)
    dataset = regstudio.load(pd.DataFrame({"x": X, "y": y, "log_exposure": np.cos(X) / 10})).dataset
    request = Request("y", target_type="count", offset=offset)
    baseline, glm = compare_module.compare(dataset, request, models, Task())
    assert glm.fitted.params["family"] == "poisson"
    assert baseline.request.params == ({"link": "log"} if offset else {})
