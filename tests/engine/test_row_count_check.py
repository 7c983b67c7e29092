import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from tests.tables import make_dataset


@pytest.mark.parametrize(("noise_sd", "expected_level"), [(0.05, "ok"), (3, "warn")])
def test_few_rows_suffice_for_a_precise_calibration_line(noise_sd, expected_level):
    x = np.repeat(np.arange(6.0), 2)
    dataset = make_dataset(x=x, y=np.random.default_rng(0).normal(2 * x, noise_sd))
    checks = run_checks(fit(dataset, Request(target="y"), Task()), Task())
    assert next(check.level for check in checks if check.id == "too_few_rows") == expected_level


def test_few_rows_suffice_for_a_precise_calibration_curve():
    x = np.repeat(2.0 ** np.arange(-3, 5), 2)
    dataset = make_dataset(x=x, y=np.random.default_rng(0).normal(2 * x / (3 + x), 0.02))
    request = Request(target="y", model="nonlinear", params={"equation": "michaelis_menten"})
    checks = run_checks(fit(dataset, request, Task()), Task())
    assert next(check.level for check in checks if check.id == "too_few_rows") == "ok"
