"""The checks of a run with `by` allow for the number of groups."""

import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.data.samples import SAMPLES, load_sample
from regstudio.engine.diagnostics.checks import Check, run_checks
from regstudio.engine.diagnostics.checks.groups import summarize_group_checks
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.project.samples import build_sample_project
from tests.tables import make_dataset


def fit_ten_groups(curvature):
    rng = np.random.default_rng(0)
    x, group = rng.uniform(-1, 1, 600), np.repeat(list("abcdefghij"), 60)
    y = rng.normal(x + curvature * (group == "c") * x**2, 0.3)
    return fit(make_dataset(x=x, group=group, y=y), Request(target="y", by="group"), Task())


@pytest.mark.parametrize(
    ("p_values", "expected_level"),
    [
        ([0.005], "ok"),
        ([0.0009], "warn"),
        ([0.0015, 0.0019], "warn"),
        ([0.0015, 0.003], "ok"),
        ([None], "warn"),
    ],
)
def test_group_warnings_need_simes_test(p_values, expected_level):
    warnings = iter(Check("curvature", "warn", "", p_value=p_value) for p_value in p_values)
    [check] = summarize_group_checks(
        fit_ten_groups(0), lambda *_: [next(warnings, Check("curvature", "ok", ""))], Task()
    )
    assert check.level == expected_level


def test_curve_in_one_group_is_reported():
    [check] = [check for check in run_checks(fit_ten_groups(2), Task()) if check.level == "warn"]
    assert (check.id, check.message.split(":")[0]) == ("curvature", "For c")


def test_rents_sample_has_no_warning():
    sample = next(sample for sample in SAMPLES if sample.id == "rents")
    project = build_sample_project(sample, load_sample(sample.id))
    assert {check.level for check in run_checks(fit(project.dataset, project.draft, Task()), Task())} == {
        "ok"
    }
