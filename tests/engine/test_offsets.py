import numpy as np
import pytest

from regstudio.core.errors import InputError
from regstudio.data.readers import read_file
from tests.tables import fit_run

POISSON = {"model": "glm", "params": {"family": "poisson"}}


def simulate_counts(seed, max_exposure, rate=3.0, row_count=300):
    rng = np.random.default_rng(seed)
    x, exposure = rng.normal(size=row_count), rng.uniform(0.02, 1, row_count) * max_exposure
    return {"x": x, "exposure": exposure, "y": rng.poisson(rate * exposure * np.exp(0.3 * x))}


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie"])
def test_holders_without_the_logarithm_is_refused(shared_data, family):
    table = read_file(shared_data / "tables" / "car_claims.csv")
    with pytest.raises(InputError, match=r"use log\(Holders\) as the offset"):
        fit_run(
            table, target="Claims", terms=("Age",), offset="Holders", model="glm", params={"family": family}
        )


@pytest.mark.parametrize("options", [POISSON, {"target_transform": "log1p"}])
def test_an_exposure_that_does_not_overflow_is_refused(options):
    with pytest.raises(InputError, match=r"log\(exposure\)"):
        fit_run(simulate_counts(0, 12), offset="exposure", **options)


def test_a_fraction_of_a_year_gets_a_warning():
    run = fit_run(simulate_counts(0, 1, rate=1, row_count=3000), offset="exposure", **POISSON)
    assert any("log(exposure)" in warning for warning in run.warnings)


@pytest.mark.parametrize("seed", range(10))
def test_a_positive_logarithm_is_accepted_under_any_name(seed):
    columns = simulate_counts(seed, 100, rate=0.1, row_count=40)
    columns["exposure"] = np.log(columns["exposure"])
    assert not fit_run(columns, cv=0, offset="exposure", **POISSON).warnings


def test_an_additive_offset_may_be_large():
    columns = simulate_counts(0, 1000, rate=1)
    assert not fit_run(columns, cv=0, offset="exposure").warnings
