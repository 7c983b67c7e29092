"""The exported script of an additive model."""

import numpy as np
import pytest

from regstudio.export.calculator import has_calculator
from tests.export.analyses import fit_formula
from tests.export.test_script import predict_with_script


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("price ~ s(area, by=heating) + s(age)", {"na_action": "keep"}),
        ("price ~ s(area) + s(area, age) + s(sold, period=365.25)", {"weights": "weeks"}),
        ("viewings ~ s(area) + region + offset(log(weeks))", {"params": {"family": "poisson"}}),
    ],
)
def test_the_script_repeats_every_kind_of_smooth(formula, options, sales, sales_file):
    run = fit_formula(sales, formula, model="gam", **options)
    tolerance = 0.05 * np.nanstd(run.observed)
    np.testing.assert_allclose(predict_with_script(run, sales_file), run.predicted, atol=tolerance, rtol=0)
    assert not has_calculator(run)
