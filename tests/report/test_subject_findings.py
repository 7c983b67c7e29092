import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.report.findings import list_findings
from tests.tables import make_dataset


@pytest.mark.parametrize("group", [None, "rat"])
def test_a_subject_number_gets_no_finding(group):
    rng, rat = np.random.default_rng(0), np.repeat(np.arange(16), 10)
    dose = rng.normal(size=160)
    weight = 5 * rat + rng.normal(0, 20, 16)[rat] + rng.normal(3 * dose)
    dataset = make_dataset(rat=rat.astype(float), dose=dose, weight=weight)
    findings = list_findings(
        fit(dataset, Request(target="weight", terms=("rat", "dose"), group=group), Task()), Task()
    )
    assert [stated.finding.predictor.name for stated in findings] == ["dose"]
