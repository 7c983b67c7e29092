import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.report.findings import describe_weak_model
from tests.tables import make_dataset


@pytest.mark.parametrize(("slope", "expects_note"), [(1.0, False), (0.0, True)])
def test_one_extrapolated_row_does_not_make_a_count_effect_chance(slope, expects_note):
    rng = np.random.default_rng(0)
    x = rng.normal(size=700)
    y = rng.poisson(np.exp(slope * x)).astype(float)
    x[0] = 7
    run = fit(make_dataset(x=x, y=y), Request(target="y", model="glm", params={"family": "poisson"}), Task())
    assert run.metrics.cv.r2 < 0
    assert bool(describe_weak_model(run, Task())) == expects_note
