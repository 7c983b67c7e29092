"""Prediction intervals for any model, from its out-of-fold residuals.

Each residual is divided by the size of error expected for its row, so one pair of quantiles gives intervals
that widen where errors are larger. All of it is on the scale that the model was fitted on.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.model_selection.learning_curve import get_out_of_fold_predictions
from regstudio.engine.prediction.encoding import encode_rows
from regstudio.engine.prediction.feature_summary import from_feature_matrix, get_prepared_sample, sample_rows
from regstudio.engine.prediction.noise_variance import (
    NoiseInputs,
    NoiseModel,
    build_noise_inputs,
    fit_noise_model,
    get_assumed_noise,
)
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.estimate import compute_critical_value

_FOLD_COUNT = 5
_KNOT_QUANTILES = (0.01, 0.15, 0.38, 0.62, 0.85, 0.99)
_MIN_ROWS_PER_TERM = 60
_MAX_TERMS = 10
_MAX_CANDIDATE_COLUMNS = 300
# A prior standard deviation of about 0.35 on the log of the error's size at each knot.
_PENALTY = 5.0
_MAX_ITER = 12
# An upper expectile follows the errors' tail, which the interval must hold, whatever their shape.
_WEIGHT_ABOVE, _WEIGHT_BELOW = 2.0, 1 / 3
_MIN_ROWS_PER_TAIL = 5
# Scores must not depend on the requested level, so the noise model is always evaluated at this one.
_NOISE_LEVEL = 0.95
_MAX_NOISE_SAMPLE_SIZE = 5_000
# Relative to their range. Tied predictions that differ by rounding error must not become separate knots.
_PREDICTION_RESOLUTION = 1e-6


@dataclass(frozen=True, eq=False)
class ErrorScale:
    """A log-additive model of the absolute error, with piecewise linear terms, constant beyond the knots."""

    log_mean: float
    # Per term: (column index in x, or -1 for the prediction; knots; coefficients at the knots).
    terms: tuple[tuple[int, Floats, Floats], ...]

    def __call__(self, x: Floats, predicted: Floats) -> Floats:
        log_scales = np.full(len(predicted), self.log_mean)
        for column, knots, coefficients in self.terms:
            log_scales += np.interp(predicted if column < 0 else x[:, column], knots, coefficients)
        scales: Floats = np.exp(log_scales)
        return scales


@dataclass(frozen=True, eq=False)
class Calibration:
    # The size of an error is the product of `error_scale` and the standard deviation from `noise`.
    noise: NoiseModel
    error_scale: ErrorScale
    # Nonconformity scores in random order: residuals divided by their cross-fitted error scale.
    scores: Floats

    def compute_bounds(self, inputs: NoiseInputs, level: float) -> tuple[Floats, Floats]:
        lower, upper = _compute_score_bounds(self.scores, level)
        variances = self.noise.compute_variance(self.noise.fill_weights(inputs, level), _NOISE_LEVEL)
        scale = self.error_scale(inputs.x, inputs.predicted) * np.sqrt(variances)
        return inputs.predicted + lower * scale, inputs.predicted + upper * scale

    def supports_level(self, level: float) -> bool:
        return _compute_conformal_rank(len(self.scores), level) <= len(self.scores)

    def count_covered(self, level: float) -> int:
        """Return how many scores lie within the `level` bounds computed from the other folds."""
        count = 0
        for test_indices, train_indices in _split_folds(len(self.scores)):
            lower, upper = _compute_score_bounds(self.scores[train_indices], level)
            count += int(
                np.count_nonzero((lower <= self.scores[test_indices]) & (self.scores[test_indices] <= upper))
            )
        return count


@cache_per_run
def compute_calibration(run: Run, task: Task) -> Calibration:
    sample, transform = get_prepared_sample(run, task), run.pipeline.target_transform
    encoded = encode_rows(run, from_feature_matrix(sample.columns, sample.values), is_prepared=True)
    rows = sample.rows[encoded.usable_mask]
    observed = run.observed[rows]
    # Repeat the sample's draw: under frequency weights, a row index does not identify one training case.
    train_offsets = sample_rows(np.arange(len(run.rows.train)), len(sample.rows), run)
    predicted = get_out_of_fold_predictions(run, task.create_subtask(0, 0.9, "Calibrating the intervals"))[
        train_offsets[encoded.usable_mask]
    ]
    if transform:
        observed, predicted = transform.transform(observed), transform.transform(predicted)
    inputs = build_noise_inputs(run, run.table.take(sample.rows), encoded, predicted)
    noise = get_assumed_noise(run, task)
    is_scored = np.isfinite(predicted)
    if run.request.weights and not run.has_legacy_intervals:
        is_scored &= inputs.weights > 0
    if is_scored.sum() < 2:
        raise InputError("Too few rows can be held out. Fit the model on more rows.", code="too_few_rows")
    inputs, residuals = inputs.select_rows(is_scored), (observed - predicted)[is_scored]
    if run.has_legacy_intervals:
        noise = replace(noise, weight_sample=None)
    else:
        if step := _PREDICTION_RESOLUTION * float(np.ptp(inputs.predicted)):
            inputs = replace(inputs, predicted=np.round(inputs.predicted / step) * step)
        noise = _fit_noise(run, noise, inputs, residuals, task)
    deviations = np.sqrt(noise.compute_variance(inputs, _NOISE_LEVEL))
    x, predicted, residuals = inputs.x, inputs.predicted, residuals / deviations
    if run.pipeline.design.scheme == "treatment":
        # Which dummies exist depends on the reference level, so levels are left to the noise model.
        x = x * np.array(
            [
                not (term.is_categorical or term.is_absorbed)
                for term in run.pipeline.design.terms
                for _ in term.columns
            ]
        )
    errors, scores = np.abs(residuals), np.empty(len(residuals))
    # Bound the errors on both sides, so that zeros and outliers do not dominate the fit.
    errors = np.minimum(errors, np.quantile(errors, 0.998)) + 0.005 * (np.median(errors) or errors.mean())
    errors = np.maximum(errors, 1e-12 * float(np.abs(predicted / deviations).max()) or 1e-300)
    for test_indices, train_indices in _split_folds(len(errors)):
        task.check_cancelled()
        error_scale = _fit_error_scale(x[train_indices], predicted[train_indices], errors[train_indices])
        scores[test_indices] = residuals[test_indices] / error_scale(x[test_indices], predicted[test_indices])
    return Calibration(noise, _fit_error_scale(x, predicted, errors), scores)


def _fit_noise(
    run: Run, assumed: NoiseModel, inputs: NoiseInputs, residuals: Floats, task: Task
) -> NoiseModel:
    """Fit the main trends of the variance, which few rows suffice for. `_fit_error_scale` refines them."""
    is_sampled = np.arange(len(residuals)) < _MAX_NOISE_SAMPLE_SIZE
    inputs = inputs.select_rows(is_sampled)
    standardized = residuals[is_sampled] / np.sqrt(assumed.compute_variance(inputs, _NOISE_LEVEL))
    # Quantiles of the scores account for outliers, so they need not shape the variance function.
    limit = 2 * np.quantile(np.abs(standardized), 0.98)
    return fit_noise_model(run, assumed, inputs, np.clip(standardized, -limit, limit), task)


def _split_folds(count: int) -> list[tuple[Ints, Ints]]:
    fold_ids = np.arange(count) % _FOLD_COUNT
    return [
        (np.flatnonzero(fold_ids == k), np.flatnonzero(fold_ids != k)) for k in range(min(_FOLD_COUNT, count))
    ]


def _compute_conformal_rank(count: int, level: float) -> int:
    return math.ceil((count + 1) * level - 1e-9)


def _compute_score_bounds(scores: Floats, level: float) -> tuple[float, float]:
    """Return the lower and upper conformal quantiles of `scores`.

    They are equal-tailed if each tail has enough scores, else symmetric. If there are too few scores for
    `level`, they are at least as wide as Student's t interval.
    """
    count, tail = len(scores), (1 - level) / 2
    if count * tail >= _MIN_ROWS_PER_TAIL:
        sorted_scores, rank = np.sort(scores), _compute_conformal_rank(count, 1 - tail)
        return min(float(sorted_scores[count - rank]), 0.0), max(float(sorted_scores[rank - 1]), 0.0)
    abs_scores, rank = np.sort(np.abs(scores)), _compute_conformal_rank(count, level)
    half_width = float(abs_scores[min(rank, count) - 1])
    if rank > count:
        half_width = max(half_width, compute_critical_value(level, count) * math.sqrt(np.mean(scores**2)))
    return -half_width, half_width


def _fit_error_scale(x: Floats, predicted: Floats, errors: Floats) -> ErrorScale:
    """Fit an asymmetric gamma regression of `errors` by Fisher scoring with a fixed information matrix."""
    mean, term_count = float(errors.mean()), min(_MAX_TERMS, len(errors) // _MIN_ROWS_PER_TERM)
    if not term_count:
        return ErrorScale(math.log(mean), ())
    relative_errors = errors / mean
    columns = [-1, *_select_scale_columns(x, relative_errors)][:term_count]
    inputs = [predicted if column < 0 else x[:, column] for column in columns]
    knots = [np.unique(np.quantile(values, _KNOT_QUANTILES, method="nearest")) for values in inputs]
    hat_functions = [
        np.interp(column_values, term_knots, unit_vector)
        for column_values, term_knots in zip(inputs, knots, strict=True)
        for unit_vector in np.eye(len(term_knots))
    ]
    basis = np.array([np.ones(len(errors)), *hat_functions])
    penalty = np.append(0.0, np.full(len(hat_functions), _PENALTY))
    inverse, coefficients = np.linalg.inv(basis @ basis.T + np.diag(penalty)), np.zeros(len(basis))
    for _ in range(_MAX_ITER):
        residuals = np.minimum(relative_errors * np.exp(-(coefficients @ basis)) - 1, 6.0)
        residuals *= np.where(residuals > 0, _WEIGHT_ABOVE, _WEIGHT_BELOW)
        coefficients += 0.8 * inverse @ (basis @ residuals - penalty * coefficients)
    term_coefficients = np.split(coefficients[1:], np.cumsum([len(term_knots) for term_knots in knots])[:-1])
    return ErrorScale(
        math.log(mean) + coefficients[0], tuple(zip(columns, knots, term_coefficients, strict=True))
    )


def _select_scale_columns(x: Floats, relative_errors: Floats) -> list[int]:
    """Return the columns across whose quartiles the mean error differs significantly, strongest first."""
    centered = relative_errors - relative_errors.mean()
    candidates = np.arange(x.shape[1])
    if len(candidates) > _MAX_CANDIDATE_COLUMNS:
        linear_scores = np.abs(centered @ x) / np.maximum(x.std(axis=0), 1e-300)
        candidates = np.argsort(-linear_scores, kind="stable")[:_MAX_CANDIDATE_COLUMNS]
    scores = {}
    for column in candidates.tolist():
        quartile = np.searchsorted(np.quantile(x[:2000, column], [0.25, 0.5, 0.75]), x[:, column])
        between_squares = np.bincount(quartile, centered) ** 2 / np.maximum(np.bincount(quartile), 1)
        scores[column] = float(between_squares.sum())
    threshold = (7 + 2 * math.log(len(candidates))) * centered.var()
    return sorted((column for column in scores if scores[column] > threshold), key=lambda j: -scores[j])
