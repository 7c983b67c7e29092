"""Combines a least-squares model with the logistic variant that it fits to a binary target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.outputs import Coefficients
from regstudio.models.spec import (
    BatchPredictor,
    DataSummary,
    FittedModel,
    Grid,
    ModelInput,
    ModelSpec,
    TrainingData,
)
from regstudio.solvers.linear.families import LINKS

# Solver tolerances for the final fit, for the candidates of a search, and for ranking or plotting alphas.
FIT_TOLERANCE = 1e-8
SEARCH_TOLERANCE = 1e-4
PATH_TOLERANCE = 1e-4
CONVERGENCE_WARNING = (
    "The fit did not converge, probably because the predictors separate the two classes. A larger "
    "penalty will help."
)
_STATE_KEY = "logistic"


def is_logistic(fitted: FittedModel) -> bool:
    return _STATE_KEY in fitted.state


def add_logistic_variant(least_squares: ModelSpec, logistic: ModelSpec, binary_name: str) -> ModelSpec:
    """Return a spec that delegates to `logistic` for a binary target, and to `least_squares` otherwise.

    `logistic` predicts log odds, which the returned spec converts to probabilities.
    """

    def select_spec(is_binary: bool) -> ModelSpec:
        return logistic if is_binary else least_squares

    def fit_variant(problem: TrainingData, params: Params, task: Task) -> FittedModel:
        if problem.target_type != "binary":
            return least_squares.fit(problem, params, task)
        fitted = logistic.fit(problem, params, task)
        return replace(fitted, state={**fitted.state, _STATE_KEY: np.array(True)})

    def predict_variant(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
        predictions = select_spec(is_logistic(fitted)).predict(fitted, inputs, task)
        return LINKS["logit"].mean(predictions) if is_logistic(fitted) else predictions

    def predict_candidates(
        problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task
    ) -> Floats:
        is_binary = problem.target_type == "binary"
        batch_predictor = select_spec(is_binary).batch_predictor
        assert batch_predictor
        predictions = batch_predictor.predict(problem, candidates, x, task)
        return LINKS["logit"].mean(predictions) if is_binary else predictions

    def predict_leave_one_out(problem: TrainingData, params: Params, task: Task) -> Floats | None:
        assert least_squares.predict_leave_one_out
        is_binary = problem.target_type == "binary"
        return None if is_binary else least_squares.predict_leave_one_out(problem, params, task)

    def compute_coefficients(
        problem: TrainingData, fitted: FittedModel, level: float, task: Task
    ) -> Coefficients:
        assert least_squares.compute_coefficients
        table = least_squares.compute_coefficients(problem, fitted, level, task)
        return replace(table, link="logit") if is_logistic(fitted) else table

    def get_search_space(problem: TrainingData, params: Params) -> Grid:
        return select_spec(problem.target_type == "binary").get_search_space(problem, params)

    def estimate_cost(shape: DataSummary, params: Params) -> float:
        return select_spec((shape.target_min, shape.target_max) == (0, 1)).estimate_cost(shape, params)

    assert least_squares.batch_predictor
    return replace(
        least_squares,
        tags=replace(least_squares.tags, target_types=("continuous", "binary")),
        get_binary_name=lambda params: binary_name,
        compute_coefficients=compute_coefficients if least_squares.compute_coefficients else None,
        fit=fit_variant,
        predict=predict_variant,
        estimate_cost=estimate_cost,
        batch_predictor=BatchPredictor(least_squares.batch_predictor.get_key, predict_candidates),
        predict_leave_one_out=predict_leave_one_out if least_squares.predict_leave_one_out else None,
        get_search_space=get_search_space,
        build_script=lambda problem, fitted: select_spec(is_logistic(fitted)).build_script(problem, fitted),
        compute_outputs=lambda problem, fitted, task: select_spec(is_logistic(fitted)).compute_outputs(
            problem, fitted, task
        ),
    )
