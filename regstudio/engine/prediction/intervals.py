"""Selects a run's interval kind, computes the bounds, and measures their empirical coverage."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Mask
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.class_views import list_class_views
from regstudio.engine.groups.group_runs import get_subset_run, list_largest_groups
from regstudio.engine.model_selection.holdout_models import Holdout, build_holdouts
from regstudio.engine.prediction.conformal import Calibration, compute_calibration
from regstudio.engine.prediction.encoding import EncodedRows, encode_rows
from regstudio.engine.prediction.feature_summary import (
    compute_batch_size,
    from_feature_matrix,
    get_prepared_sample,
    sample_rows,
)
from regstudio.engine.prediction.model_intervals import (
    Bounds,
    compute_family_bounds,
    compute_formula_bounds,
    compute_gaussian_bounds,
    fit_training_noise,
    get_fitted_noise,
)
from regstudio.engine.prediction.new_rows import has_separate_weights
from regstudio.engine.prediction.noise_variance import (
    NoiseInputs,
    NoiseModel,
    build_noise_inputs,
    get_assumed_noise,
    has_predictive_family,
)
from regstudio.engine.prediction.replicates import get_effect_model
from regstudio.engine.prediction.target_range import infer_target_range
from regstudio.engine.prediction.uncertainty import predict_quantities, summarize_means
from regstudio.engine.run import Run, cache_per_run

# "mean" selects the confidence interval of the mean. The others are methods for a prediction interval.
IntervalMethod = Literal["auto", "exact", "conformal", "mean"]
# "exact" is the model's formula within the target's range, and "unclipped" is the same without that limit.
# "scaled" is the formula with a variance function, and "family" is quantiles of a GLM's distribution.
IntervalKind = Literal["exact", "unclipped", "scaled", "family", "conformal", "probability", "mean", "none"]

_MAX_COVERAGE_ROWS = 20_000
_MIN_ROWS_FOR_SIGN = 30
_KINDS_WITH_FITTED_NOISE = ("scaled", "family")
_RELATIVE_RISK_NOTE = "The prediction is the hazard relative to a row with the average predictors."
_MEAN_NOTES = {
    "resampling": "It is a resampling interval, which does not cover the model's bias.",
    "none": "There are too few rows to estimate the uncertainty of the mean.",
}


@dataclass(frozen=True)
class Coverage:
    covered_count: int
    row_count: int
    split: Literal["test", "out-of-fold"]

    @property
    def fraction(self) -> float:
        return self.covered_count / self.row_count


@dataclass(frozen=True)
class IntervalInfo:
    kind: IntervalKind
    level: float
    # None for a probability, which is never observed, and where no row could be held out.
    coverage: Coverage | None
    note: str = ""
    # What a "mean" interval covers, if that is not a mean.
    estimand: str = ""
    # If set, `kind` is that of the largest group, and each group resolves its own.
    is_per_group: bool = False

    def __str__(self) -> str:
        level = f"{100 * self.level:g} %"
        if self.is_per_group and self.kind not in ("probability", "mean", "none"):
            return f"Each row gets the prediction and the {level} interval of its group's model."
        exact = f"Exact {level} prediction interval, under the model's assumptions."
        text = {
            "exact": exact,
            "unclipped": exact,
            "scaled": f"{level} prediction interval that widens where the errors are larger.",
            "family": f"{level} prediction interval, from the distribution of the model's family.",
            "conformal": f"Conformal {level} prediction interval, from errors on unseen rows.",
            "probability": f"{level} confidence interval of the probability.",
            "mean": f"{level} confidence interval of the mean. Single rows vary more.",
            "none": "There is no interval.",
        }[self.kind]
        if self.estimand and self.kind == "mean":
            text = f"{level} confidence interval of the {self.estimand}."
        if self.coverage:
            rows = formatting.format_count(self.coverage.row_count, f"{self.coverage.split} row")
            text += f" It covered {formatting.format_percent(self.coverage.fraction, 1)} of {rows}."
        return f"{text} {self.note}".rstrip()


def resolve_interval_kind(run: Run, level: float, method: IntervalMethod, task: Task) -> IntervalKind:
    if not 0 < level < 1:
        raise InputError(
            f"The level must be between 0 and 1, such as 0.95, not {level}.", code="invalid_option"
        )
    if method not in get_args(IntervalMethod):
        raise InputError(
            f"There is no interval '{method}'. {suggest_name(method, get_args(IntervalMethod))}",
            code="unknown_name",
        )
    if run.target_type == "survival":
        return "mean" if get_effect_model(run, task, resample=False).covariances else "none"
    if method == "mean":
        return "none" if get_effect_model(run, task).method == "none" else "mean"
    native_kind = _get_native_kind(run, task)
    # Errors in known groups say nothing about a new group, so a mixed model keeps its own interval.
    if method == "conformal" and native_kind not in ("probability", "none") and not run.pipeline.groupings:
        return "conformal"
    if native_kind != "exact":
        return native_kind
    if method == "exact":
        return "unclipped"
    return (
        "scaled"
        if not run.has_legacy_intervals and get_fitted_noise(run, task).variance_function
        else native_kind
    )


def predict_with_intervals(
    run: Run,
    prepared: Dataset,
    encoded: EncodedRows,
    kind: IntervalKind,
    level: float,
    task: Task,
    noise: NoiseModel | None = None,
) -> Floats:
    """Return a (3, row count) array of prediction, lower and upper in original units; NaN if unusable.

    `noise` replaces the run's own noise model, for a run that was refitted on a fold.
    """
    result = np.full((3, len(encoded.usable_mask)), np.nan)
    if not len(encoded.x):
        return result
    predicted = run.spec.predict(
        run.fitted,
        run.pipeline.build_input(encoded.x, encoded.offset, encoded.random),
        task.create_subtask(0, 0.3),
    )
    if kind == "mean" and run.request.absorb and run.spec.predict_link:
        # The Jacobian of the effects omits the variance between levels, and that of single levels if many.
        inputs = build_noise_inputs(run, prepared, encoded, predicted)
        limits = compute_formula_bounds(run, inputs, level, "mean", task) or (predicted * np.nan,) * 2
        result[:, encoded.usable_mask] = list(map(run.pipeline.retransform, (predicted, *limits)))
        return result
    # Effects describe a typical group, so a mixed model gives the mean of each row's group itself.
    if kind == "mean" and not encoded.random:
        model = get_effect_model(run, task.without_progress())
        means = summarize_means(model, predict_quantities(model, prepared, task), level, "response")
        result[0, encoded.usable_mask] = run.pipeline.retransform(predicted)
        result[1:] = np.minimum(means.ci_low, result[0]), np.maximum(means.ci_high, result[0])
        return result
    inputs = build_noise_inputs(run, prepared, encoded, predicted)
    bounds = _compute_bounds(run, inputs, kind, level, noise, task.create_subtask(0.3, 1))
    point_predictions = run.pipeline.retransform(predicted)
    predicted, lower, upper = map(
        run.pipeline.to_original_units, (predicted, *(bounds or [predicted * np.nan] * 2))
    )
    lower, upper = np.minimum(lower, predicted), np.maximum(upper, predicted)
    lower, upper = _clip_bounds(run, kind, predicted, lower, upper, task)
    usable = slice(None) if len(predicted) == len(encoded.usable_mask) else encoded.usable_mask
    result[:, usable] = point_predictions, lower, upper
    return result


def _compute_bounds(
    run: Run, inputs: NoiseInputs, kind: IntervalKind, level: float, noise: NoiseModel | None, task: Task
) -> Bounds | None:
    """Return the bounds on the scale of the fit."""
    if kind in ("probability", "mean"):
        return compute_formula_bounds(run, inputs, level, "mean", task)
    if kind == "none":
        return None
    if kind == "conformal":
        calibration = _get_calibration_or_error(run, task.without_progress())
        return None if isinstance(calibration, str) else calibration.compute_bounds(inputs, level)
    get_noise = get_fitted_noise if kind in _KINDS_WITH_FITTED_NOISE else get_assumed_noise
    compute = compute_family_bounds if kind == "family" else compute_gaussian_bounds
    return compute(run, inputs, noise or get_noise(run, task.without_progress()), level, task)


def _clip_bounds(
    run: Run, kind: IntervalKind, predicted: Floats, lower: Floats, upper: Floats, task: Task
) -> Bounds:
    if kind == "unclipped":
        return lower, upper
    if not run.has_legacy_intervals or run.target_type == "binary":
        return infer_target_range(run, task).clip_interval(lower, upper)
    if kind == "conformal" and _is_target_nonnegative(run, task):
        lower = np.maximum(lower, np.minimum(predicted, 0))
    return lower, upper


def describe_interval(
    run: Run, level: float, method: IntervalMethod, task: Task, *, measure_coverage: bool = True
) -> IntervalInfo:
    """Resolve the run's interval. `measure_coverage` refits the model in every fold."""
    if run.groups:
        largest_run = get_subset_run(run, list_largest_groups(run, 1)[0], task)
        largest_info = describe_interval(largest_run, level, method, task, measure_coverage=False)
        return replace(largest_info, coverage=None, is_per_group=True)
    run = list_class_views(run)[0]
    kind = resolve_interval_kind(run, level, method, task)
    if run.target_type == "survival":
        return IntervalInfo(kind, level, None, _RELATIVE_RISK_NOTE, "relative risk")
    if method == "mean":
        note = _MEAN_NOTES.get(get_effect_model(run, task).method, "")
        return IntervalInfo(kind, level, None, note)
    key = f"{kind} interval at {level}"
    if key not in run.cache:
        note = ""
        calibration = _get_calibration_or_error(run, task) if kind == "conformal" else None
        if isinstance(calibration, str):
            return IntervalInfo("none", level, None, calibration)
        if calibration and not calibration.supports_level(level):
            note = "There are too few rows to vouch for this level, so it assumes normal errors."
        elif kind == "none":
            note = f"{run.spec.name} has no formula for the uncertainty of a probability."
        elif kind != "probability" and run.has_legacy_intervals:
            note = "An older version fitted this run. Refit it to allow for unequal variance."
        elif kind != "probability" and run.request.weights and has_separate_weights(run):
            note = f"Give '{run.request.weights}' to get the width for a row of that weight."
        if not measure_coverage:
            return IntervalInfo(kind, level, None, note)
        run.cache[key] = IntervalInfo(kind, level, _measure_coverage(run, kind, level, task), note)
    info: IntervalInfo = run.cache[key]
    return info


@cache_per_run
def _get_calibration_or_error(run: Run, task: Task) -> Calibration | str:
    """Return the conformal calibration, or the reason that it is unavailable."""
    try:
        return compute_calibration(run, task)
    except InputError as error:
        return str(error)


@cache_per_run
def _get_native_kind(run: Run, task: Task) -> IntervalKind:
    sample = get_prepared_sample(run, task)
    has_family = has_predictive_family(run) and not run.has_legacy_intervals
    is_binary = run.target_type == "binary" and not run.has_legacy_intervals
    kind: IntervalKind = (
        "probability"
        if is_binary or run.inference.predicts_probability
        else "family"
        if has_family
        else "exact"
    )
    table = from_feature_matrix(sample.columns, sample.values[:1])
    inputs = build_noise_inputs(
        run, table, encode_rows(run, table, is_prepared=True), run.predicted[sample.rows[:1]]
    )
    bounds = compute_formula_bounds(
        run, inputs, 0.5, "prediction" if kind == "exact" else "mean", task.without_progress()
    )
    if bounds is not None:
        return kind
    # A conformal interval would cover the 0/1 outcome instead of its probability.
    return "none" if is_binary else "conformal"


@cache_per_run
def _is_target_nonnegative(run: Run, task: Task) -> bool:
    train = run.rows.train
    return len(train) >= _MIN_ROWS_FOR_SIGN and bool(run.observed[train].min() >= 0)


def _measure_coverage(run: Run, kind: IntervalKind, level: float, task: Task) -> Coverage | None:
    if kind in ("probability", "none"):
        return None
    if kind == "conformal" and not len(run.rows.test):
        calibration = compute_calibration(run, task)
        return Coverage(calibration.count_covered(level), len(calibration.scores), "out-of-fold")
    try:
        holdouts = build_holdouts(run, task.create_subtask(0, 0.8, "Measuring the coverage"))
    except InputError:
        return None
    is_covered = np.concatenate(
        [_compute_coverage_mask(run, holdout, kind, level, task.without_progress()) for holdout in holdouts]
    )
    split: Literal["test", "out-of-fold"] = "test" if len(run.rows.test) else "out-of-fold"
    return Coverage(int(is_covered.sum()), len(is_covered), split) if len(is_covered) else None


def _compute_coverage_mask(run: Run, holdout: Holdout, kind: IntervalKind, level: float, task: Task) -> Mask:
    model = holdout.model
    rows = sample_rows(holdout.test_indices, min(_MAX_COVERAGE_ROWS, 5 * compute_batch_size(model)), model)
    table = holdout.table.take(rows)
    noise: NoiseModel | None = None
    if model is not run:
        is_fitted = kind in _KINDS_WITH_FITTED_NOISE
        noise = (
            fit_training_noise(model, holdout.table, holdout.train_indices, task)
            if is_fitted
            else get_assumed_noise(run, task)
        )
    _, lower, upper = predict_with_intervals(
        model, table, encode_rows(model, table, is_prepared=True), kind, level, task, noise
    )
    is_covered: Mask = ((lower <= model.observed[rows]) & (model.observed[rows] <= upper))[~np.isnan(lower)]
    return is_covered
