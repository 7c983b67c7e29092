"""The remedies for unequal variance in models without robust standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import regstudio
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.engine.prediction.inversion import invert_prediction
from regstudio.engine.prediction.new_rows import has_separate_weights


def get_variance_check(run):
    return next(check for check in run_checks(run, Task()) if check.id == "unequal_variance")


def apply_variance_fix(run):
    return fit(run.dataset, get_variance_check(run).suggested_fix.request, Task())


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ x + (1 | site)"])
@pytest.mark.parametrize(("inverse", "expected_transform"), [(np.exp, "log"), (np.square, "sqrt")])
def test_additive_and_mixed_models_get_the_transform_that_generated_the_data(
    formula, inverse, expected_transform
):
    rng = np.random.default_rng(0)
    x, site = rng.uniform(0, 3, 300), np.arange(300) % 15
    latent = np.maximum(0.2 + x + rng.normal(0, 0.1, 15)[site] + rng.normal(0, 0.2, 300), 0)
    frame = pd.DataFrame({"x": x, "site": site, "y": inverse(latent)})
    fixed = apply_variance_fix(regstudio.fit(frame, formula=formula).run)
    assert (fixed.request.target_transform, get_variance_check(fixed).level) == (expected_transform, "ok")


def test_weighted_curve_matches_scipy_and_reads_back_with_the_local_noise():
    def compute_curve(x, top, half):
        return top * x / (half + x)

    x = np.repeat([0, 0.1, 0.3, 1, 3, 10, 30, 100], 25)
    mean = compute_curve(x, 5, 8)
    y = np.random.default_rng(0).normal(mean, np.hypot(0.02, 0.06 * mean))
    frame = pd.DataFrame({"x": x, "y": y, "weight": 70 + np.arange(200.0)})
    params = {"equation": "michaelis_menten"}
    fixed = apply_variance_fix(regstudio.fit(frame, formula="y ~ x", model="nonlinear", params=params).run)
    assert (fixed.request.weights, get_variance_check(fixed).level) == ("weight1", "ok")
    assert not has_separate_weights(fixed)
    weights = fixed.context.get_weights(fixed.rows.train)
    expected_parameters = curve_fit(compute_curve, x, y, (5, 8), sigma=weights**-0.5)[0]
    np.testing.assert_allclose(fixed.predicted, compute_curve(x, *expected_parameters), atol=1e-5)
    doses = np.array([0.3, 3])
    signals = compute_curve(doses, 5, 8)
    inversion = invert_prediction(fixed, signals, None, {}, 0.95, Task())
    expected_widths = 2 * 1.96 * np.hypot(0.02, 0.06 * signals) / (5 * 8 / (8 + doses) ** 2)
    np.testing.assert_allclose(inversion.upper - inversion.lower, expected_widths, rtol=0.25)


def test_endogeneity_is_not_reported_as_unequal_variance():
    rng = np.random.default_rng(0)
    z, control, confounder = rng.normal(size=(3, 1500))
    x = 0.3 * z + np.exp(confounder / 2)
    frame = pd.DataFrame({"x": x, "z": z, "control": control, "y": x + control / 5 + np.exp(confounder / 2)})
    run = regstudio.fit(frame, "y", endogenous=["x"], instruments=["z"]).run
    assert get_variance_check(run).level == "ok"
