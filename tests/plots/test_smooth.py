import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gaussian_kde
from statsmodels.nonparametric.smoothers_lowess import lowess

from regstudio.plots.smooth import estimate_density, fit_loess


@pytest.mark.parametrize("count", [200, 5_000, 120_000])
def test_smoother_agrees_with_lowess(count):
    rng = np.random.default_rng(0)
    x = rng.gamma(2, size=count)
    y = np.sin(x) + rng.normal(0, 0.3, count)
    grid, fitted = fit_loess(x, y)
    assert fitted[::6] == pytest.approx(lowess(y, x, frac=0.5, it=0, xvals=grid[::6].copy()), abs=0.02)


@given(st.lists(st.integers(-50, 50), min_size=3, max_size=60), st.sampled_from([0.0, 1.7e12]))
def test_smoother_returns_a_straight_line_whatever_the_ties_and_offset(steps, offset):
    x = np.array(steps, float)
    grid, fitted = fit_loess(x + offset, 3 * x - 1)
    assert (len(grid) > 0) == (len(set(steps)) > 1)
    assert fitted == pytest.approx(3 * (grid - offset) - 1, abs=1e-2)


def test_density_agrees_with_scipy_at_silvermans_bandwidth():
    values = np.random.default_rng(1).gamma(3, size=3_000)
    scale = min(values.std(ddof=1), np.ptp(np.percentile(values, [25, 75])) / 1.34)
    reference = gaussian_kde(values, 0.9 * scale * len(values) ** -0.2 / values.std(ddof=1))
    grid, heights = estimate_density(np.append(values, np.nan))
    assert heights == pytest.approx(reference(grid), abs=1e-3)


def test_a_constant_has_no_density():
    assert len(estimate_density(np.ones(9))[0]) == 0


@pytest.mark.parametrize(("count", "span"), [(5, 0.5), (8, 0.5), (12, 0.5), (20, 0.2)])
def test_smoother_does_not_follow_alternating_noise_in_a_small_table(count, span):
    x = np.arange(count, dtype=float)
    fitted = fit_loess(x, (-1.0) ** x, span)[1]
    # Interpolating the rows would have a total variation of 2 per row.
    assert np.abs(np.diff(fitted)).sum() < 1
