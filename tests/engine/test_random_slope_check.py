import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks


@pytest.mark.parametrize(("slope_sd", "expected_level"), [(1.0, "warn"), (0.0, "ok")])
def test_slopes_of_few_subjects(slope_sd, expected_level):
    rng, subject, time = np.random.default_rng(0), np.repeat(np.arange(6), 8), np.tile(np.arange(8), 6)
    y = rng.normal(rng.normal(0, 5, 6)[subject] + slope_sd * np.linspace(-2, 2, 6)[subject] * time, 0.5)
    frame = pd.DataFrame({"subject": subject.astype(str), "time": time, "y": y})
    checks = run_checks(regstudio.fit(frame, formula="y ~ time + (1 | subject)").run, Task())
    assert next(check.level for check in checks if check.id == "random_slopes") == expected_level
