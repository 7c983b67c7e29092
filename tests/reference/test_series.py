"""Series terms and the residuals' autocorrelation, against R's lm() and acf(). See series/generate.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regstudio

DIRECTORY = Path(__file__).parent / "series"
CASES = {
    "dummies": ("flights.csv", "log(passengers) ~ trend(month) + season(month) + lag(log(passengers), 1)"),
    "fourier": ("flights.csv", "log(passengers) ~ trend(month) + fourier(month, 2)"),
    "roads": (
        "roads.csv",
        "log(accidents) ~ lag(log(accidents), 12) + diff(fuel_price, 1) + rolling_mean(traffic, 3) + law"
        " + season(time)",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_coefficients_and_autocorrelation_match_r(case):
    expected = pd.read_csv(DIRECTORY / "expected.csv").groupby(["case", "ind"])["values"]
    file_name, formula = CASES[case]
    result = regstudio.fit(DIRECTORY / file_name, formula=formula)
    np.testing.assert_allclose(result.coefficients["estimate"], expected.get_group((case, "estimate")))
    series = result.to_dict()["series"]
    assert (series["frequency"], series["missing_periods"]) == ("monthly", 0)
    np.testing.assert_allclose(
        series["residual_autocorrelation"], expected.get_group((case, "acf")), atol=1e-9
    )
