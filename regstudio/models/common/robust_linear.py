"""Prediction and linearization shared by Huber, quantile and RANSAC regression."""

from collections.abc import Callable

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.models.common.bounds import clip_predictions
from regstudio.models.common.estimate import Estimate
from regstudio.models.common.linear import predict_linear
from regstudio.models.linearized import Linearization
from regstudio.models.spec import FittedModel, ModelInput, TrainingData


def predict_bounded(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    return clip_predictions(fitted, predict_linear(fitted, inputs, task))


def make_linear_predictor(coef: Floats) -> Callable[[Floats], Floats]:
    return lambda x: x @ coef[1:] + coef[0]


def linearize_robust(problem: TrainingData, estimate: Estimate, criterion: str) -> Linearization:
    residuals = problem.y - make_linear_predictor(estimate.coef)(problem.x)
    return Linearization(
        problem.x,
        problem.names,
        problem.terms,
        estimate,
        residuals,
        problem.weights,
        1.0,
        criterion,
        is_least_squares=False,
    )
