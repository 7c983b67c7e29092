"""What-if analysis: response curves around one row, and goal seeking.

A row is an array with one value per predictor of `get_feature_sample`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.estimability import get_predicting_run
from regstudio.engine.prediction.encoding import drop_non_estimable_rows, encode_rows
from regstudio.engine.prediction.extrapolation import find_extrapolations
from regstudio.engine.prediction.feature_summary import (
    FeatureSample,
    FeatureSummary,
    estimate_row_budget,
    from_feature_matrix,
    get_feature_sample,
    predict_values,
)
from regstudio.engine.prediction.intervals import (
    IntervalMethod,
    predict_with_intervals,
    resolve_interval_kind,
)
from regstudio.engine.prediction.lineage import apply_derived_steps
from regstudio.engine.run import Run

_PROFILE_TIME_BUDGET = 0.02
_GRID_SIZE_RANGE = (40, 120)
_QUANTILE_COUNT = 32
_RESTART_ROW_COUNT = 400
_ITERATION_TIME_BUDGET, _MIN_FEATURES_PER_ITERATION = 0.05, 12
# Errors, in target standard deviations, at which the goal is reached and at which the search stops.
_GOAL_TOLERANCE, _STOP_TOLERANCE = 0.005, 1e-4
# The penalty per standard deviation moved, by iteration. It decays so that the goal dominates at the end.
_MOVE_COSTS = (0.05, 0.05, 0.02, 0.01, 0.003, 0.001, *[1e-4] * 4, *[1e-7] * 6)
# Fixed penalties, in standard deviations moved, for changing a predictor and for extrapolating.
_CHANGE_COST, _EXTRAPOLATION_COST = 0.5, 10.0
# The random search's step size by iteration, in standard deviations.
_RANDOM_SEARCH_SCALES = (1.0, 0.3, 1.0, 0.1, 0.3, 0.03)
_RANDOM_SEARCH_SIZE_RANGE = (200, 2_000)
# Candidate values are rounded to this many digits of their range.
_DIGITS = 4
_RELATIVE_STEPS = np.concatenate([sign * np.geomspace(1e-5, 0.1, 16) for sign in (-1, 1)])


@dataclass(frozen=True, eq=False)
class ResponseCurve:
    predictor: FeatureSummary
    current_value: float
    grid: Floats
    prediction: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class ResponseProfile:
    prediction: float
    lower: float
    upper: float
    # Why the row has no prediction, or is an extrapolation.
    notes: tuple[str, ...]
    responses: tuple[ResponseCurve, ...]


@dataclass(frozen=True, eq=False)
class GoalSeekResult:
    values: Floats
    prediction: float
    # The prediction less the goal.
    error: float
    # If False, `values` is the closest row that was found.
    is_reached: bool


def compute_profile(
    run: Run,
    values: Floats,
    indices: Sequence[int],
    level: float,
    task: Task,
    method: IntervalMethod = "auto",
    weight: float = np.nan,
) -> ResponseProfile:
    """Predict the row `values`, with a response curve for each predictor in `indices`.

    `weight` sets the width of weighted intervals.
    """
    run = get_predicting_run(run, task)
    sample, kind = get_feature_sample(run, task), resolve_interval_kind(run, level, method, task)
    grid_size = int(
        np.clip(estimate_row_budget(run, _PROFILE_TIME_BUDGET) // max(1, len(indices)), *_GRID_SIZE_RANGE)
    )
    base_grids = [
        np.union1d(sample.build_grid(index, _GRID_SIZE_RANGE[0]), values[index]) for index in indices
    ]
    grids = [_refine_grid(sample, *pair, grid_size) for pair in zip(indices, base_grids, strict=True)]
    rows = np.vstack(
        [values, *(_build_feature_sweep(values, *pair) for pair in zip(indices, grids, strict=True))]
    )
    table, step_notes = apply_derived_steps(run, from_feature_matrix(sample.columns, rows))
    current_row = apply_derived_steps(run, from_feature_matrix(sample.columns, rows[:1]))[0]
    if run.request.weights and run.request.weights not in table.names:
        weights = Column(run.request.weights, "numeric", np.full(table.row_count, weight))
        table = Dataset((*table.columns, weights))
    with limit_blas_threads():
        encoded = drop_non_estimable_rows(run, encode_rows(run, table, is_prepared=True), task)
        results = predict_with_intervals(run, table, encoded, kind, level, task)
        extrapolation_notes = find_extrapolations(run, current_row, results[0, :1], task)
    all_notes = (*step_notes, *encoded.notes, *extrapolation_notes, *encoded.substitution_notes)
    notes = tuple(note.text for note in all_notes if note.rows[0])
    curves = np.split(results, np.cumsum([1, *map(len, grids)]), axis=1)[1:-1]
    responses = []
    for index, base_grid, grid, curve in zip(indices, base_grids, grids, curves, strict=True):
        # A term such as C(2 * x) is undefined between the observed values, which must not break the line.
        is_drawn = np.isin(grid, base_grid) | ~np.isnan(curve[0])
        responses.append(
            ResponseCurve(sample.predictors[index], float(values[index]), grid[is_drawn], *curve[:, is_drawn])
        )
    prediction, lower, upper = results[:, 0].tolist()
    return ResponseProfile(prediction, lower, upper, notes, tuple(responses))


def _refine_grid(sample: FeatureSample, index: int, grid: Floats, step_count: int) -> Floats:
    """Add intermediate values to the `grid` of predictor `index`, so that a smooth response has no corners.

    `grid` has gaps if the predictor has few distinct values or its current value is outside the usual range.
    """
    if sample.predictors[index].level_codes is not None or len(grid) <= 2:
        return grid
    # A skewed predictor's response usually bends most where its values are dense.
    quantiles = np.nanquantile(sample.values[:, index], np.linspace(0.01, 0.99, _QUANTILE_COUNT))
    return np.unique(np.concatenate([grid, quantiles, np.linspace(grid[0], grid[-1], step_count)]))


def seek_goal(
    run: Run, start: Floats, goal: float, free_indices: Sequence[int], task: Task
) -> GoalSeekResult:
    """Search for a row near `start` whose prediction is `goal`.

    Only the predictors at `free_indices` change, within their training ranges.
    """
    if not len(free_indices):
        raise InputError(
            "Every predictor is locked. Unlock those that the search may change.", code="invalid_option"
        )
    sample, target_std = get_feature_sample(run, task), float(run.observed[run.rows.train].std())
    stds = np.nanstd(sample.values[:, free_indices], axis=0)
    is_category = np.array([sample.predictors[index].level_codes is not None for index in free_indices])

    # On a wide table or a slow model, each iteration tries only a batch of the predictors.
    ranked = sample.ranked_indices[np.isin(sample.ranked_indices, free_indices)]
    batch_size = max(
        _MIN_FEATURES_PER_ITERATION,
        estimate_row_budget(run, _ITERATION_TIME_BUDGET) // (2 * len(_RELATIVE_STEPS)),
    )

    def select_best(rows: Floats, move_cost: float) -> tuple[Floats, float]:
        predicted = predict_values(run, sample.columns, rows, task.without_progress(), estimable_only=True)
        moves = np.nan_to_num(np.abs(rows[:, free_indices] - start[free_indices]))
        scaled_moves = np.where(is_category, 0.5, moves / np.where(stds > 0, stds, 1))
        distance = np.where(moves > 0, _CHANGE_COST + scaled_moves, 0).sum(axis=1)
        extrapolation_notes = find_extrapolations(
            run,
            apply_derived_steps(run, from_feature_matrix(sample.columns, rows))[0],
            predicted,
            task.without_progress(),
        )
        distance += _EXTRAPOLATION_COST * np.any([note.rows for note in extrapolation_notes], axis=0)
        best = int(
            np.nan_to_num(np.abs(predicted - goal) / target_std + move_cost * distance, nan=np.inf).argmin()
        )
        return rows[best], float(predicted[best])

    def run_coordinate_descent(current: Floats, subtask: Task) -> GoalSeekResult:
        predicted = np.nan
        for iteration, move_cost in enumerate(_MOVE_COSTS):
            subtask.report_progress(iteration / len(_MOVE_COSTS))
            # Within the tolerance, refine only the predictors that have already changed.
            is_near = abs(predicted - goal) <= _GOAL_TOLERANCE * target_std
            movable = ranked[current[ranked] != start[ranked]] if is_near else ranked
            batch = np.roll(movable, -iteration * batch_size)[:batch_size]
            rows = np.vstack(
                [current, *(_build_candidate_rows(sample, current, start, index) for index in batch)]
            )
            current, predicted = select_best(rows, move_cost)
            if abs(predicted - goal) <= _STOP_TOLERANCE * target_std:
                break
        return build_result(current, predicted)

    def run_random_search(result: GoalSeekResult, subtask: Task) -> GoalSeekResult:
        """Try random joint moves, which coordinate descent misses on a piecewise constant model."""
        rng = np.random.default_rng([run.request.seed, 3])
        count = int(np.clip(estimate_row_budget(run, _ITERATION_TIME_BUDGET), *_RANDOM_SEARCH_SIZE_RANGE))
        for iteration, scale in enumerate(_RANDOM_SEARCH_SCALES):
            if result.is_reached:
                break
            subtask.report_progress(iteration / len(_RANDOM_SEARCH_SCALES))
            rows = _sample_neighbors(sample, result.values, ranked[:batch_size], scale, count, rng)
            result = build_result(*select_best(np.vstack([result.values, rows]), _MOVE_COSTS[-1]))
        return result

    def build_result(values: Floats, predicted: float) -> GoalSeekResult:
        return GoalSeekResult(
            values, predicted, predicted - goal, abs(predicted - goal) <= _GOAL_TOLERANCE * target_std
        )

    with limit_blas_threads():
        result = run_coordinate_descent(start, task.create_subtask(0, 0.4))
        if result.is_reached:
            return result
        # No single change helps any more, so start again from the real rows whose predictions are nearest.
        nearest = np.argsort(np.abs(run.predicted[sample.rows] - goal))[:_RESTART_ROW_COUNT]
        restart_rows = np.tile(start, (len(nearest), 1))
        restart_rows[:, free_indices] = sample.values[nearest][:, free_indices]
        restart_result = run_coordinate_descent(
            select_best(restart_rows, _MOVE_COSTS[0])[0], task.create_subtask(0.4, 0.8)
        )
        return run_random_search(
            restart_result if abs(restart_result.error) < abs(result.error) else result,
            task.create_subtask(0.8, 1),
        )


def _sample_neighbors(
    sample: FeatureSample, center: Floats, indices: Ints, scale: float, count: int, rng: np.random.Generator
) -> Floats:
    rows = np.tile(center, (count, 1))
    for index in indices:
        predictor, std = sample.predictors[index], float(np.nanstd(sample.values[:, index]))
        if predictor.level_codes is None:
            candidates = _round_to_range(predictor, rng.normal(center[index], scale * std, count), std)
        else:
            candidates = rng.choice(predictor.level_codes, count)
        rows[:, index] = np.where(rng.random(count) < max(0.5, 1 / len(indices)), candidates, center[index])
    return rows


def _round_to_range(predictor: FeatureSummary, values: Floats, span: float) -> Floats:
    return predictor.clip_values(np.round(values, _DIGITS - int(np.log10(span or 1.0) // 1)))


def _build_candidate_rows(sample: FeatureSample, current: Floats, start: Floats, index: int) -> Floats:
    predictor = sample.predictors[index]
    if predictor.level_codes is not None:
        return _build_feature_sweep(current, index, predictor.level_codes[:100])
    grid = sample.build_grid(index, 30)
    span = float(np.ptp(grid)) or 1.0
    candidates = np.concatenate([grid, current[index] + _RELATIVE_STEPS * span, [-np.inf, np.inf]])
    return _build_feature_sweep(
        current, index, np.union1d(_round_to_range(predictor, candidates, span), start[index])
    )


def _build_feature_sweep(values: Floats, index: int, grid: Floats) -> Floats:
    rows = np.tile(values, (len(grid), 1))
    rows[:, index] = grid
    return rows
