"""Gradient-boosted trees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common import tree_common
from regstudio.models.common.boosting_settings import (
    LOSSES,
    MAX_LEAVES,
    build_lightgbm_params,
    fit_inner_fold,
    get_max_rounds,
    get_round_limit,
    has_auto_schedule,
    has_early_stopping,
    resolve_growth_params,
    resolve_params,
    select_schedule,
)
from regstudio.models.common.inner_cv import MAX_INNER_CV_ROWS
from regstudio.models.outputs import Curve, Output
from regstudio.models.spec import (
    BatchPredictor,
    DataSummary,
    FittedModel,
    Grid,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags

if TYPE_CHECKING:
    pass

_APPROXIMATE_LEARNING_RATE = 0.25


def _validate_loss(problem: TrainingData, loss: str) -> None:
    is_binary = problem.target_type == "binary"
    if is_binary != (loss == "log_loss"):
        message = (
            f"The {loss.replace('_', ' ')} loss needs a numeric target. Set Loss to log loss."
            if is_binary
            else "Log loss needs a yes/no target. Choose another loss."
        )
        raise InputError(message, code="incompatible_model")


def _drop_zero_weight_rows(problem: TrainingData) -> TrainingData:
    has_zero_weights = problem.weights is not None and not problem.weights.all()
    return problem.take_rows(np.flatnonzero(np.asarray(problem.weights))) if has_zero_weights else problem


def _fit_boosting(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    from regstudio.solvers.tree.boosting import fit_boosted_trees

    _validate_loss(problem, params["loss"])
    problem = _drop_zero_weight_rows(problem)
    params, round_count = resolve_params(problem, params), get_max_rounds(params)
    if has_early_stopping(params):
        validation_fraction = min(0.45, MAX_INNER_CV_ROWS / len(problem.y))
        round_count, rate = select_schedule(problem, params, task.create_subtask(0, validation_fraction))
        params = {**params, "learning_rate": rate}
        task = task.create_subtask(validation_fraction, 1)
    ensemble = fit_boosted_trees(
        problem.x, problem.y, problem.weights, build_lightgbm_params(problem, params), round_count, task
    )
    state = {**ensemble.trees.to_state(), "base": np.array(ensemble.base), "gains": ensemble.gains}
    warnings = (
        ()
        if ensemble.trees.skip.any()
        else ("No split was possible, so every row gets the same prediction.",)
    )
    return FittedModel(state, {**params, "n_estimators": round_count, "early_stopping": False}, warnings)


def _apply_inverse_link(fitted: FittedModel, totals: Floats) -> Floats:
    """Return a new array of predictions from `totals`, which are log-odds under the log loss."""
    if fitted.params["loss"] != "log_loss":
        return totals.copy()
    from scipy.special import expit

    probabilities: Floats = expit(totals)
    return probabilities


def _predict_boosting(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    from regstudio.solvers.tree.nodes import Trees, add_tree_predictions

    totals = np.full(len(inputs.x), float(fitted.state["base"]))
    add_tree_predictions(Trees.from_state(fitted.state), inputs.x, totals, task)
    return _apply_inverse_link(fitted, totals)


def _get_batch_key(params: Params) -> str:
    return repr(params if has_early_stopping(params) else {**params, "n_estimators": None})


def _predict_stages(problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task) -> Floats:
    """Predict candidates that differ only in `n_estimators` from prefixes of the largest ensemble."""
    from regstudio.solvers.tree.nodes import Trees, add_tree_predictions

    fitted = _fit_boosting(problem, max(candidates, key=get_max_rounds), task)
    if has_early_stopping(candidates[0]):
        return np.tile(
            _predict_boosting(fitted, ModelInput(x), task.without_progress()), (len(candidates), 1)
        )
    trees, totals = Trees.from_state(fitted.state), np.full(len(x), float(fitted.state["base"]))
    stages, previous_count = {}, 0
    for round_count in sorted(set(map(get_max_rounds, candidates))):
        add_tree_predictions(
            trees.slice_trees(previous_count, round_count), x, totals, task.without_progress()
        )
        stages[round_count] = _apply_inverse_link(fitted, totals)
        previous_count = round_count
    return np.array([stages[get_max_rounds(params)] for params in candidates])


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    is_large = len(problem.y) >= 5000
    return {
        "n_estimators": [25, 50, 100, 150, 200, 300, 450, 700, 1000][: 9 if is_large else 7],
        "learning_rate": [0.05],
        "max_depth": [4, 6, 8] if is_large else [2, 3, 5],
        "max_features": [0.4, "all"] if problem.x.shape[1] > 2 else ["all"],
        "subsample": [0.8],
        "min_samples_leaf": [5],
    }


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    importance = tree_common.compute_gain_importance(fitted.state["gains"])
    round_count = fitted.params["n_estimators"]
    history = fit_inner_fold(
        _drop_zero_weight_rows(problem), fitted.params, round_count + max(20, round_count // 4), None, task
    )
    if history is None or not len(history.training):
        return (importance,)
    return importance, Curve(
        "Loss per round",
        "Round",
        LOSSES[fitted.params["loss"]][1],
        np.arange(1.0, len(history.training) + 1),
        {"Training": history.training, "Validation": history.validation},
        "From a second fit with a fifth of the rows held back. Once their loss rises, further "
        "rounds fit noise.",
        selected_x=round_count,
    )


def _approximate_params(params: Params) -> Params:
    """Use fewer rounds at a higher rate. The same product gives a similar, more variable fit."""
    round_count, rate = params["n_estimators"], params["learning_rate"]
    if "auto" in (round_count, rate) or rate >= _APPROXIMATE_LEARNING_RATE:
        return params
    reduced_count = math.ceil(round_count * rate / _APPROXIMATE_LEARNING_RATE)
    return {**params, "n_estimators": reduced_count, "learning_rate": rate * round_count / reduced_count}


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    row_count, params = shape.row_count, resolve_growth_params(shape.row_count, shape.column_count, params)
    leaf_count = min(2 ** min(params["max_depth"] or 10, 10), params["max_leaf_nodes"] or 1 + row_count / 30)
    # Most columns of a wide table are dummies, which cost little.
    column_count = min(shape.column_count, 20 + shape.column_count / 4)
    seconds_per_round = 8e-5 + 2e-9 * row_count * (column_count + 8) + 8e-7 * leaf_count * column_count
    round_count: float = get_max_rounds(params)
    if has_auto_schedule(params):
        round_count = min(get_round_limit(row_count), 300 + row_count / 20) * 1.3
    elif has_early_stopping(params):
        round_count = min(round_count, 50 + row_count / 20) * 1.8
    return float(round_count * seconds_per_round)


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    lightgbm_params = {
        **build_lightgbm_params(problem, fitted.params),
        "min_data_in_bin": 1,
        "verbosity": -1,
    }
    lines = "".join(f'    "{name}": {value!r},\n' for name, value in lightgbm_params.items())
    is_binary = fitted.params["loss"] == "log_loss"
    return ScriptTemplate(
        ("import lightgbm",),
        f"settings = {{\n{lines}}}\n"
        f"{'' if is_binary else 'center = np.median(y)\n'}"
        f"data = lightgbm.Dataset(X, {'y' if is_binary else 'y - center'}, weight=weights)\n"
        f"model = lightgbm.train(settings, data, {fitted.params['n_estimators']})\n"
        f"return lambda X, offset: {'' if is_binary else 'center + '}model.predict(X)",
        "LightGBM puts the edges of its bins in slightly other places, so predictions are close but "
        "not equal, and it reads a missing value as 0 in a column that had none in training.",
        is_randomized=True,
    )


def _make_penalty_param(name: str, label: str, help_text: str) -> Param:
    return Param(
        name,
        "float",
        0.0,
        label,
        help_text,
        min_value=0,
        slider_range=(0, 100),
        is_advanced=True,
        simpler_end="high",
    )


_PARAMS = (
    Param(
        "n_estimators",
        "int",
        "auto",
        "Rounds",
        "Each round adds a tree that corrects the errors so far; auto stops when held-back rows no longer "
        "gain. While this and the learning rate are auto, the other auto settings follow the table's size.",
        choices=("auto",),
        min_value=1,
        max_value=100_000,
        slider_range=(10, 2000),
        log_scale=True,
        simpler_end="low",
    ),
    Param(
        "learning_rate",
        "float",
        "auto",
        "Learning rate",
        "How much of each tree's correction is applied; smaller steps are more accurate but need "
        "more rounds. Once you set the rounds, auto is 0.1.",
        choices=("auto",),
        min_value=0,
        max_value=1,
        exclusive="low",
        slider_range=(0.005, 1),
        log_scale=True,
        simpler_end="low",
    ),
    replace(tree_common.MAX_DEPTH, default="auto", choices=("auto", "none"), slider_range=(1, 12)),
    Param(
        "max_leaf_nodes",
        "int",
        "auto",
        "Leaves",
        "The most leaves of a tree; auto is 8 to 64 by the number of rows, or no limit once you set the "
        "rounds, the learning rate or the depth.",
        choices=("auto", "none"),
        min_value=2,
        max_value=MAX_LEAVES,
        slider_range=(2, 256),
        log_scale=True,
        is_advanced=True,
        simpler_end="low",
    ),
    Param(
        "loss",
        "choice",
        "squared_error",
        "Loss",
        "Squared error predicts the mean, absolute error the median, and Huber lies between and "
        "resists outliers. Log loss predicts the probability of a yes/no target.",
        choices=tuple(LOSSES),
    ),
    Param(
        "huber_delta",
        "float",
        "auto",
        "Huber threshold",
        "Errors beyond this, in the target's units, count in proportion rather than squared.",
        choices=("auto",),
        min_value=0,
        exclusive="low",
        is_advanced=True,
        depends_on={"loss": ("huber",)},
    ),
    Param(
        "early_stopping",
        "bool",
        False,
        "Stop early",
        "Use fewer rounds than you set if more would not help a held-back fifth of the rows.",
        is_advanced=True,
    ),
    Param(
        "subsample",
        "float",
        "auto",
        "Rows per round",
        "The share of the rows, drawn afresh, that each tree sees; below 1 it can reduce overfitting.",
        choices=("auto",),
        min_value=0,
        max_value=1,
        exclusive="low",
        slider_range=(0.1, 1),
        is_advanced=True,
    ),
    replace(
        tree_common.MAX_FEATURES,
        default="auto",
        choices=("auto", *tree_common.MAX_FEATURES.choices),
        is_advanced=True,
    ),
    Param(
        "colsample_bytree",
        "float",
        "auto",
        "Columns per tree",
        "The share of the columns, drawn afresh, that each tree may split on; below 1 it is quicker. Auto is "
        "1, or down to a half on a table of 100 columns or more.",
        choices=("auto",),
        min_value=0,
        max_value=1,
        exclusive="low",
        slider_range=(0.1, 1),
        is_advanced=True,
    ),
    replace(tree_common.MIN_SAMPLES_LEAF, is_advanced=True),
    _make_penalty_param(
        "reg_alpha", "L1 penalty", "Sets a leaf's correction to zero unless its rows' errors add up to more."
    ),
    replace(
        _make_penalty_param(
            "reg_lambda",
            "L2 penalty",
            "Shrinks each leaf's correction as if it had this many more rows without error.",
        ),
        default="auto",
        choices=("auto",),
    ),
)

SPEC = ModelSpec(
    id="boosting",
    name="Gradient boosting",
    family="Trees",
    description="Often the most accurate model for thousands of rows or more, and quick on millions. It "
    "gives no equation, and cannot extend a trend.",
    objective="A sum of small trees, each fitted to the gradient of the loss left by those before it. "
    "For a yes/no target the sum is the log-odds.",
    complexity=75,
    params=_PARAMS,
    fit=_fit_boosting,
    predict=_predict_boosting,
    estimate_cost=_estimate_cost,
    approximate_params=_approximate_params,
    build_script=_build_script,
    tags=Tags(target_types=("continuous", "binary"), allow_nan=True, supports_weights=True, is_ensemble=True),
    get_search_space=_get_search_space,
    batch_predictor=BatchPredictor(_get_batch_key, _predict_stages),
    compute_outputs=_compute_outputs,
    binary_params={"loss": "log_loss"},
)
