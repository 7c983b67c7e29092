"""Resolves the "auto" parameters of boosting, from the table's size and a pilot fit, into LightGBM's."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common import tree_common
from regstudio.models.common.inner_cv import MAX_INNER_CV_ROWS, make_inner_folds
from regstudio.models.spec import TrainingData

if TYPE_CHECKING:
    from regstudio.solvers.tree.boosting import ValidationHistory

LOSSES = {
    "squared_error": ("l2", "Mean squared error"),
    "absolute_error": ("l1", "Mean absolute error"),
    "huber": ("huber", "Mean Huber loss"),
    "log_loss": ("binary", "Log loss"),
}
_MAX_AUTO_ROUNDS = 500
MAX_LEAVES = 1024
# What "auto" means once `n_estimators` or `learning_rate` is set: plain boosting on all rows and columns.
_PLAIN_SETTINGS = {
    "learning_rate": 0.1,
    "max_depth": 5,
    "max_leaf_nodes": None,
    "subsample": 1.0,
    "max_features": "all",
    "colsample_bytree": 1.0,
    "reg_lambda": 0.0,
}
# An automatic schedule comes from a pilot fit at this rate, which needs fewer rounds than the final one.
_PILOT_LEARNING_RATE = 0.2
_PILOT_ROUNDS_WITHOUT_GAIN = 25
_MIN_PILOT_ROUNDS = 4
# The pilot is repeated on up to `_MAX_PILOT_FOLDS` inner folds, until about this many rows were held back.
_PILOT_VALIDATION_ROWS = 150
_MAX_PILOT_FOLDS = 3
# The pilot has four fifths of the rows, and more rows support more rounds.
_FULL_DATA_FACTOR = 1.25
_PREFERRED_ROUNDS = 150
# A round's time grows with the columns of its tree, so from this many columns a tree gets a fraction of them.
_MIN_WIDE_COLUMNS = 100
_WIDE_TABLE_TREE_FRACTION = 0.5
_MIN_SUBSAMPLED_ROWS = 250
_LARGE_TABLE_LEARNING_RATE = 0.1
_LEARNING_RATE_RANGE = (0.02, 0.06)


def has_auto_schedule(params: Params) -> bool:
    return bool(params["n_estimators"] == params["learning_rate"] == "auto")


def _build_scaled_settings(row_count: int, column_count: int) -> dict[str, Any]:
    """Return the settings of an automatic schedule: randomized trees whose size grows with `row_count`."""
    is_large = row_count > MAX_INNER_CV_ROWS
    # Randomization reduces the variance, which matters less with more rows, at the cost of more rounds.
    column_fraction = min(1.0, max(0.35, row_count / MAX_INNER_CV_ROWS))
    return {
        "max_depth": 8,
        "max_leaf_nodes": int(np.clip(row_count**0.5 / 4, 8, 64)),
        "subsample": 1.0 if is_large or row_count < _MIN_SUBSAMPLED_ROWS else 0.8,
        "max_features": max(2, math.ceil(column_fraction * column_count)),
        "min_samples_leaf": 20 if is_large else 2,
    }


def resolve_growth_params(row_count: int, column_count: int, params: Params) -> dict[str, Any]:
    """Return `params` with "auto" resolved for the settings that depend only on the table's size."""
    settings = {**_PLAIN_SETTINGS, "min_samples_leaf": min(20, max(1, row_count // 50))}
    if has_auto_schedule(params):
        settings = _build_scaled_settings(row_count, column_count)
        if params["max_depth"] != "auto":
            settings["max_leaf_nodes"] = None
        settings["colsample_bytree"] = 1.0
        if column_count >= _MIN_WIDE_COLUMNS:
            max_features = (settings if params["max_features"] == "auto" else params)["max_features"]
            split_fraction = tree_common.resolve_max_features(max_features, column_count) / column_count
            settings["colsample_bytree"] = max(_WIDE_TABLE_TREE_FRACTION, split_fraction)
    return {**params, **{name: value for name, value in settings.items() if params[name] == "auto"}}


def resolve_params(problem: TrainingData, params: Params) -> dict[str, Any]:
    """Return `params` with "auto" resolved, except for the schedule that a pilot fit selects."""
    resolved = resolve_growth_params(len(problem.y), problem.x.shape[1], params)
    if resolved["reg_lambda"] == "auto":
        resolved["reg_lambda"] = 3 * float(problem.row_weights.mean())
    if params["huber_delta"] == "auto" and params["loss"] == "huber":
        deviations = np.abs(problem.y - np.median(problem.y))
        resolved["huber_delta"] = float(np.median(deviations) or deviations.mean() or 1.0)
    return resolved


def build_lightgbm_params(problem: TrainingData, params: Params) -> dict[str, Any]:
    column_count = problem.x.shape[1]
    depth = min(params["max_depth"] or 64, 64)
    # Runs saved in project formats 1 and 2 have no `max_leaf_nodes` and no `colsample_bytree`.
    max_leaves = min(2**depth, params.get("max_leaf_nodes") or MAX_LEAVES)
    tree_fraction = params.get("colsample_bytree", 1.0)
    split_fraction = tree_common.resolve_max_features(params["max_features"], column_count) / column_count
    return {
        "objective": LOSSES[params["loss"]][0],
        "alpha": params["huber_delta"] if params["loss"] == "huber" else 1.0,
        "learning_rate": params["learning_rate"],
        "max_depth": depth,
        "num_leaves": max(2, min(max_leaves, len(problem.y) // params["min_samples_leaf"])),
        "min_data_in_leaf": params["min_samples_leaf"],
        "bagging_fraction": params["subsample"],
        "bagging_freq": 1,
        "feature_fraction": tree_fraction,
        # LightGBM draws a split's columns from those of its tree.
        "feature_fraction_bynode": min(1.0, split_fraction / tree_fraction),
        "lambda_l1": params["reg_alpha"],
        "lambda_l2": params["reg_lambda"],
        "seed": problem.seed % 2**31,
    }


def has_early_stopping(params: Params) -> bool:
    return bool(params["n_estimators"] == "auto" or params["early_stopping"])


def get_max_rounds(params: Params) -> int:
    return _MAX_AUTO_ROUNDS if params["n_estimators"] == "auto" else int(params["n_estimators"])


def get_round_limit(row_count: int) -> int:
    """Return the most rounds of an automatic schedule, which bounds its time on a large table."""
    return int(np.clip(min(3 * row_count, 4e7 / row_count), 400, 2_000))


def fit_inner_fold(
    problem: TrainingData,
    params: Params,
    round_count: int,
    n_iter_no_change: int | None,
    task: Task,
    fold: int = 0,
) -> ValidationHistory | None:
    """Return the loss per round on the inner `fold`, or None if there are too few rows to split."""
    from regstudio.solvers.tree.boosting import fit_with_validation

    if len(problem.y) < 10 or len(folds := make_inner_folds(problem)) <= fold:
        return None
    train, holdout = (problem.take_rows(indices) for indices in folds[fold])
    lightgbm_params = build_lightgbm_params(problem, params)
    return fit_with_validation(
        (train.x, train.y, train.weights),
        (holdout.x, holdout.y, holdout.weights),
        lightgbm_params,
        round_count,
        n_iter_no_change,
        task,
    )


def select_schedule(problem: TrainingData, params: Params, task: Task) -> tuple[int, float]:
    """Return the round count and the learning rate, chosen by early stopping on an inner fold.

    The best product of the two varies little with the rate, so a pilot fit at a high rate estimates it.
    """
    row_count = len(problem.y)
    if not has_auto_schedule(params):
        rate, max_rounds = params["learning_rate"], get_max_rounds(params)
        n_iter_no_change = max(10, round(2 / rate))
        history = fit_inner_fold(problem, params, max_rounds, n_iter_no_change, task)
        return history.best_rounds if history else min(max_rounds, n_iter_no_change), rate
    max_rounds, pilot_params = get_round_limit(row_count), {**params, "learning_rate": _PILOT_LEARNING_RATE}
    histories = task.map(
        lambda fold, subtask: fit_inner_fold(
            problem, pilot_params, max_rounds // 2, _PILOT_ROUNDS_WITHOUT_GAIN, subtask, fold
        ),
        range(min(_MAX_PILOT_FOLDS, 1 + 5 * _PILOT_VALIDATION_ROWS // row_count)),
    )
    best_rounds = [history.best_rounds for history in histories if history] or [10]
    pilot_rounds = max(float(np.mean(best_rounds)), _MIN_PILOT_ROUNDS)
    rate_sum = pilot_rounds * _PILOT_LEARNING_RATE * _FULL_DATA_FACTOR
    rate = float(np.clip(rate_sum / _PREFERRED_ROUNDS, *_LEARNING_RATE_RANGE))
    if row_count > MAX_INNER_CV_ROWS:
        rate = _LARGE_TABLE_LEARNING_RATE
    round_count = min(max_rounds, round(rate_sum / rate))
    return round_count, float(f"{rate_sum / round_count:.3g}")
