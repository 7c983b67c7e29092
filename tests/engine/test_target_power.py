"""The target's Box-Cox or Yeo-Johnson power, given the predictors."""

import numpy as np
import pytest
from scipy import stats

import regstudio
from tests.tables import fit_run


def test_power_matches_mass_boxcox(shared_data):
    result = regstudio.fit(shared_data / "tables/trees.csv", formula="boxcox(Volume) ~ Girth + Height")
    assert result.run.pipeline.target_transform.power == pytest.approx(0.307, abs=5e-4)


def test_yeojohnson_power_maximizes_the_weighted_likelihood():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=80), rng.uniform(1, 9, 80)
    y = np.exp(x + rng.normal(size=80) / weights) - 1.5

    def compute_log_likelihood(power):
        residual_sum = np.polyfit(x, stats.yeojohnson(y, power), 1, w=np.sqrt(weights), full=True)[1][0]
        return -40 * np.log(residual_sum) + (power - 1) * np.sum(np.sign(y) * np.log1p(np.abs(y)))

    expected = max(np.linspace(-1, 1, 1001), key=compute_log_likelihood)
    run = fit_run({"x": x, "y": y, "w": weights}, cv=0, weights="w", target_transform="yeojohnson")
    assert run.pipeline.target_transform.power == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(("row_count", "column_count"), [(150, 400), (50_000, 2)])
def test_power_is_recovered_from_wide_and_long_tables(row_count, column_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(column_count, row_count))
    columns = {f"x{index}": values for index, values in enumerate(x)}
    columns["y"] = (5 + x[0] + 0.2 * rng.normal(size=row_count)) ** 2
    run = fit_run(columns, cv=0, model="ridge", target_transform="boxcox")
    assert run.pipeline.target_transform.power == pytest.approx(0.5, abs=0.1)
