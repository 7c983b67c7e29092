import numpy as np

from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.report.findings import list_findings
from tests.tables import make_dataset


def test_offsetting_collinear_effects_rank_last_and_are_qualified():
    tenure, usage, discount, noise = np.random.default_rng(0).normal(size=(4, 500))
    fee = usage + 0.02 * discount
    dataset = make_dataset(tenure=tenure, usage=usage, fee=fee, y=tenure + 10 * (usage - fee) + 0.1 * noise)
    first, *others = list_findings(fit(dataset, Request(target="y"), Task()), Task())
    assert first.finding.predictor.name == "tenure" and "nearly determine" not in first.text
    assert ["nearly determine" in stated.text for stated in others] == [True, True]
