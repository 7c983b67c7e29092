import numpy as np
import pytest
from scipy import stats

from regstudio.engine.preprocessing.transforms import fit_transform_params


@pytest.mark.parametrize("seed", range(6))
def test_estimated_power_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    positive = rng.gamma(1 + seed, 10.0**seed, 300)
    assert fit_transform_params("boxcox", positive).power == pytest.approx(
        stats.boxcox(positive)[1], abs=1e-5
    )
    for values in (positive, positive / 10.0**seed - 2, -np.sqrt(positive)):
        expected = np.clip(stats.yeojohnson(values)[1], -2, 2)
        assert fit_transform_params("yeojohnson", values).power == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("unit", [1e12, 1e15, 1e60])
def test_yeo_johnson_round_trips_large_values(unit):
    values = unit * (1 + np.random.default_rng(0).lognormal(0, 0.6, 300))
    transform = fit_transform_params("yeojohnson", values)
    np.testing.assert_allclose(transform.inverse_transform(transform.transform(values)), values, rtol=1e-3)
