import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.engine.comparison.leaderboard import build_leaderboards
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.report.comparison import format_recommendation, format_verdict
from tests.tables import make_dataset


@pytest.mark.parametrize(("other_model", "expected_verdict"), [("ols", "Best, recommended"), ("mean", "")])
def test_instrumented_run_is_not_judged_by_its_prediction_error(other_model, expected_verdict):
    z, confounder, noise = np.random.default_rng(0).normal(size=(3, 300))
    x = z + confounder
    dataset = make_dataset(x=x, z=z, y=x - 4 * confounder + noise)
    requests = (
        Request(target="y", terms=("x",), model=other_model),
        Request(target="y", terms=("x",), endogenous=("x",), instruments=("z",)),
    )
    [leaderboard] = build_leaderboards([fit(dataset, request, Task()) for request in requests], Task())
    verdicts = [format_verdict(leaderboard, entry) for entry in leaderboard.entries]
    assert verdicts == [expected_verdict, "Causal estimate"]
    recommendation = format_recommendation(leaderboard)
    assert "Two-stage least squares estimates a causal effect" in recommendation
    assert "No model here" not in recommendation
