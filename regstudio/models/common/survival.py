"""What the Cox model and the engine share about a survival target."""

from regstudio.models.spec import TrainingData
from regstudio.solvers.survival.risk_sets import CensoredTimes


def get_censored_times(problem: TrainingData) -> CensoredTimes:
    assert problem.events is not None
    return CensoredTimes(problem.y, problem.events, problem.strata, problem.weights)
