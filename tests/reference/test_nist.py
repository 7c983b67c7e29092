import json
from pathlib import Path

import numpy as np
import pytest

import regstudio

DATA_DIRECTORY = Path(__file__).parent / "nist"
DATASETS = json.loads((DATA_DIRECTORY / "certified.json").read_text(encoding="utf-8"))
DATASETS_WITH_INTERCEPT = [name for name, dataset in DATASETS.items() if dataset["intercept"]]


def count_correct_digits(actual, certified):
    certified = np.array(certified, dtype=float)
    errors = np.abs(np.asarray(actual) - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(errors.max() + 1e-16)


def assert_certified(result, name, digits):
    certified, statistics = DATASETS[name], result.to_dict()["statistics"]
    assert count_correct_digits(result.coefficients["estimate"], certified["coefficients"]) >= digits
    assert count_correct_digits(result.coefficients["se"], certified["standard_deviations"]) >= 6
    assert count_correct_digits(statistics["sigma"], certified["residual_sd"]) >= 7
    assert count_correct_digits(statistics["r2"], certified["r_squared"]) >= 9


@pytest.mark.parametrize("name", DATASETS)
def test_ols(name):
    degree = DATASETS[name]["polynomial_degree"] or 1
    terms = " + ".join(f"x^{power}" for power in range(2, degree + 1))
    formula = "y ~ ." + f" + {terms}" * (degree > 1) + " - 1" * (not DATASETS[name]["intercept"])
    result = regstudio.fit(DATA_DIRECTORY / DATASETS[name]["csv"], formula=formula)
    # Rounding the powers of x to floats already costs Filip half of its digits.
    assert_certified(result, name, 7 if name == "Filip" else 13)


@pytest.mark.parametrize("name", DATASETS_WITH_INTERCEPT)
def test_polynomial(name):
    params = {"degree": DATASETS[name]["polynomial_degree"] or 1}
    assert_certified(
        regstudio.fit(DATA_DIRECTORY / DATASETS[name]["csv"], "y", model="polynomial", params=params),
        name,
        13,
    )
