"""Selects the ensemble's weights on the run's folds, and scores it without flattering that selection."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.model_selection.cluster import ClusterError
from regstudio.engine.model_selection.cross_validation import OutOfFold, predict_out_of_fold, predict_splits
from regstudio.engine.request import Request
from regstudio.engine.run import Run
from regstudio.engine.splits import Folds
from regstudio.models.common.blend_weights import (
    average_predictions,
    compute_error_products,
    select_blend_weights,
)
from regstudio.models.common.ensemble_members import Member, build_model_params, impute_for_model
from regstudio.models.common.ensemble_portfolio import TIME_LIMIT, parse_weights, select_members, with_weights
from regstudio.models.ensemble import fit_ensemble
from regstudio.models.registry import get_model
from regstudio.models.spec import POSITIVE_CLASS

# Without signal, the row count times the out-of-fold R² seldom exceeds this: the square of a z-score of 3.
_MAX_CHANCE_GAIN = 9


@dataclass(frozen=True, eq=False)
class Blend:
    # The complete parameters, with the weights fixed.
    params: Params
    out_of_fold: OutOfFold
    # The context for the final fit, in which the reused members are not fitted again.
    context: FitContext
    # The time that the reused members took in their own runs.
    reused_seconds: float


def with_blend_time_limit(request: Request) -> Request:
    """Return `request` with the time limit of its search as the ensemble's own, since it has no search."""
    tuning = request.tuning
    if not tuning or tuning.grid or not get_model(request.model).tags.is_blend:
        return request
    limit = {} if tuning.time_limit is None else {TIME_LIMIT.name: tuning.time_limit}
    return replace(request, params={**limit, **request.params}, tuning=None)


def needs_blending(context: FitContext) -> bool:
    return bool(context.spec.tags.is_blend and context.rows.folds and not parse_weights(context.params))


def blend_members(context: FitContext, other_runs: Sequence[Run], task: Task) -> Blend:
    """Cross-validate each member, unless it is among `other_runs` of the same comparison."""
    folds, y = context.rows.folds, context.observed[context.rows.train]
    members = select_members(context.data_summary, context.params, y)
    assert folds
    reused = _find_reusable_runs(context, members, other_runs, task.without_progress())
    costs = [0 if member.name in reused else member.estimate_cost(context.data_summary) for member in members]
    # A transformed target's blend is fitted again in each fold.
    bounds = np.cumsum([0, *costs]) / (sum(costs) or 1) * (0.5 if context.request.target_transform else 1)
    predictions: dict[str, Floats] = {}
    errors = []
    for index, member in enumerate(members):
        if (run := reused.get(member.name)) and run.cv_predicted is not None:
            predictions[member.name] = run.cv_predicted
            continue
        subtask = task.create_subtask(bounds[index], bounds[index + 1])
        try:
            params = with_weights(context.params, {member.name: 1})
            predictions[member.name] = predict_out_of_fold(context, folds, params, subtask).predicted
        except ClusterError:
            raise
        except InputError as error:
            errors.append(error)
    if not predictions:
        raise InputError(f"No member could be cross-validated. {errors[0]}", code="validation_failed")

    def with_fixed_weights(weights: Floats) -> Params:
        return with_weights(context.params, dict(zip(predictions, weights, strict=True)))

    stacked = np.array(list(predictions.values()))
    baseline = np.full(folds.assignment.shape, np.average(y, weights=context.get_weights(context.rows.train)))
    products = _compute_fold_products(context, folds, np.array([*stacked, baseline]))
    split_weights = [
        _select_split_weights(products[repeat], fold, folds) for repeat, fold in folds.list_splits()
    ]
    final_params = with_fixed_weights(select_blend_weights(products.sum(axis=(0, 1))[:-1, :-1]))
    reused_seconds = sum(run.fit_time for run in reused.values())
    if context.request.target_transform:
        # The blend is on the transformed scale and has its own retransformation.
        split_params = list(map(with_fixed_weights, split_weights))
        out_of_fold = predict_splits(context, folds, split_params, task.create_subtask(0.5, 1))
        return Blend(final_params, out_of_fold, context, reused_seconds)
    out_of_fold = OutOfFold.create_empty(context, folds)
    for (repeat, fold), weights in zip(folds.list_splits(), split_weights, strict=True):
        is_held_out = folds.assignment[repeat] == fold
        out_of_fold.predicted[repeat, is_held_out] = average_predictions(
            stacked[:, repeat, is_held_out], weights
        )
    final_context, member_fits = copy(context), {name: run.fitted for name, run in reused.items()}
    final_context.spec = replace(context.spec, fit=partial(fit_ensemble, member_fits=member_fits))
    return Blend(final_params, out_of_fold, final_context, reused_seconds)


def _compute_fold_products(context: FitContext, folds: Folds, predictions: Floats) -> Floats:
    """Return the cross products of the members' errors, with the shape (repeats, folds, members, members)."""
    products = np.empty((len(folds.assignment), folds.count, len(predictions), len(predictions)))
    for repeat, fold in folds.list_splits():
        is_held_out = folds.assignment[repeat] == fold
        rows = context.rows.train[is_held_out]
        products[repeat, fold] = compute_error_products(
            predictions[:, repeat, is_held_out], context.observed[rows], context.get_weights(rows)
        )
    return products


def _select_split_weights(products: Floats, fold: int, folds: Folds) -> Floats:
    """Return the weights that score `fold`, selected without its errors and, in time order, later ones.

    The last member in `products` is the target's mean, which gets no weight.
    """
    usable = products[:fold] if folds.is_time_ordered else np.delete(products, fold, axis=0)
    total, member_count = usable.sum(axis=0), products.shape[1] - 1
    equal_weights = np.full(member_count, 1 / member_count)
    if not len(usable):
        return equal_weights
    weights = select_blend_weights(total[:-1, :-1])
    # The other folds' models were trained on this fold, so a chance pattern that they share with it would be
    # rewarded. That matters only if chance can explain all of the blend's gain.
    row_count = folds.assignment.shape[1] * len(usable) / folds.count
    gain = total[-1, -1] - weights @ total[:-1, :-1] @ weights
    is_beyond_chance = row_count * gain > _MAX_CHANCE_GAIN * total[-1, -1]
    return weights if folds.is_time_ordered or is_beyond_chance else equal_weights


def _find_reusable_runs(
    context: FitContext, members: Sequence[Member], other_runs: Sequence[Run], task: Task
) -> dict[str, Run]:
    """Return the runs that fitted a member's model with the same parameters, rows and matrix, by member."""
    candidates = [
        (member, run)
        for member in members
        for run in other_runs
        if member.is_plain and run.request.model == member.model_id and _has_member_settings(context, run)
    ]
    if not candidates:
        return {}
    problem = context.build_fold(context.rows.train, context.rows.train[:0], task).training_data
    reusable = {}
    for member, run in candidates:
        x = impute_for_model(member.model_id, problem)[0].x
        if np.array_equal(x, run.training_data.x, equal_nan=True):
            reusable[member.name] = run
        run.release_cache()
    return reusable


def _has_member_settings(context: FitContext, run: Run) -> bool:
    expected = build_model_params(run.request.model, {}, context.target_type)
    actual = run.spec.complete_params(run.request.params)
    return (
        not run.search
        and run.classes == context.classes
        and all(actual[name] == value for name, value in expected.items() if name != POSITIVE_CLASS.name)
    )
