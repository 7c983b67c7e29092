import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

from regstudio.solvers.linear import quantile
from tests.problems import fit_model, make_problem


@given(st.integers(0, 10_000), st.sampled_from([0.02, 0.25, 0.5, 0.9]), st.integers(3, 80), st.booleans())
def test_reaches_the_linear_programs_optimum_even_with_ties(seed, tau, row_count, has_ties):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(row_count, 3)), rng.integers(1, 4, row_count) * 1.0
    y = x.sum(axis=1) + rng.standard_cauchy(row_count)
    x, y = (np.round(x), np.round(y)) if has_ties else (x, y)
    fitted, predict = fit_model(
        "quantile", make_problem(x, y, weights=weights), quantile=tau, extrapolation="free"
    )
    reference = QuantileRegressor(quantile=tau, alpha=0).fit(x, y, weights).predict(x)
    actual, expected = (
        mean_pinball_loss(y, predictions, sample_weight=weights, alpha=tau)
        for predictions in (predict(x), reference)
    )
    assert fitted.converged
    assert actual == pytest.approx(expected, rel=1e-8, abs=1e-10)


@pytest.mark.parametrize("tau", [0.05, 0.5])
def test_row_reduction_preserves_coefficients(tau, monkeypatch):
    rng = np.random.default_rng(1)
    x = np.column_stack([rng.lognormal(size=(20_000, 2)), np.arange(20_000) < 5])
    problem = make_problem(x, x.sum(axis=1) + x[:, 0] * rng.standard_t(2, 20_000))
    reduced, _ = fit_model("quantile", problem, quantile=tau)
    monkeypatch.setattr(quantile, "_MIN_REDUCTION_ROWS", 10**9)
    full, _ = fit_model("quantile", problem, quantile=tau)
    np.testing.assert_allclose(reduced.state["coef"], full.state["coef"], rtol=1e-7)
