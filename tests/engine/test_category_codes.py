import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from tests.tables import make_dataset

CODES = np.tile([1.0, 2.0, 3.0], 20)
TARGET = np.tile([5.0, 20.0, 8.0], 20) + np.random.default_rng(0).normal(size=60)


def find_check(run):
    return next((check for check in run_checks(run, Task()) if check.id == "category_codes"), None)


@pytest.mark.parametrize("name", ["Diet", "region_code", "treatment arm"])
def test_the_fix_fits_one_mean_per_code(name):
    dataset = make_dataset(**{name: CODES}, y=TARGET)
    run = fit(dataset, find_check(fit(dataset, Request(target="y"), Task())).suggested_fix.request, Task())
    assert run.predicted[:3] == pytest.approx(TARGET.reshape(-1, 3).mean(axis=0))
    assert find_check(run) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [("bedrooms", CODES), ("calls_per_region", CODES), ("diet", CODES * 500), ("diet", CODES % 2)],
)
def test_amounts_and_indicators_pass(name, values):
    assert find_check(fit(make_dataset(**{name: values}, y=TARGET), Request(target="y"), Task())) is None
