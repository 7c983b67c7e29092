"""Intervals from a model's own formula or distribution, with each row's noise variance."""

from statistics import NormalDist
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.batching import make_batches
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.prediction.encoding import encode_rows
from regstudio.engine.prediction.feature_summary import compute_batch_size, estimate_row_budget, sample_rows
from regstudio.engine.prediction.noise_variance import (
    NoiseInputs,
    NoiseModel,
    build_noise_inputs,
    build_noise_model,
    fit_noise_model,
    has_predictive_family,
)
from regstudio.engine.prediction.target_range import is_integer_valued
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.least_squares_results import compute_gaussian_interval
from regstudio.models.common.predictive import compute_quantiles
from regstudio.models.random_block import take_block_rows

type Bounds = tuple[Floats, Floats]

# The level at which a half-width is one standard deviation.
_ONE_SIGMA_LEVEL = 2 * NormalDist().cdf(1) - 1
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 500, 10_000
_SAMPLE_TIME_BUDGET = 0.3
# A row with a higher leverage is fitted almost exactly, so its residual says nothing about the noise.
_MAX_LEVERAGE = 0.9


def compute_formula_bounds(
    run: Run, inputs: NoiseInputs, level: float, kind: Literal["mean", "prediction"], task: Task
) -> Bounds | None:
    """Return the model's own interval for rows of mean weight, or None if it has no formula."""
    if (interval := run.spec.compute_interval) is None:
        return None
    if run.spec.linearize and run.inference.family == "gaussian" and run.inference.link == "identity":
        # A GLM's interval for the mean uses the normal quantile, but both kinds need the same one here.
        interval = compute_gaussian_interval

    def compute_batch(rows: slice, _: Task) -> Bounds | None:
        offset = None if inputs.offset is None else inputs.offset[rows]
        random = take_block_rows(inputs.random, rows)
        return interval(run.fitted, run.pipeline.build_input(inputs.x[rows], offset, random), level, kind)

    # The cost per row grows with the number of columns or of stored training rows.
    row_cost = run.inference.max_state_length / 4 + 10
    batches = make_batches(len(inputs.x), row_cost)
    batch_bounds = [bounds for bounds in task.map(compute_batch, batches) if bounds]
    if not batch_bounds:
        return None
    lower, upper = zip(*batch_bounds, strict=True)
    return np.concatenate(lower), np.concatenate(upper)


def compute_gaussian_bounds(
    run: Run, inputs: NoiseInputs, noise: NoiseModel, level: float, task: Task
) -> Bounds | None:
    """Return the model's prediction interval, with its noise term rescaled for each row by `noise`."""
    if noise.is_constant:
        return compute_formula_bounds(run, inputs, level, "prediction", task)
    if (components := _decompose_interval(run, inputs, level, task)) is None:
        return None
    center, fit_component, noise_component = components
    half_width = np.sqrt(fit_component + noise_component * noise.compute_variance(inputs, level))
    return center - half_width, center + half_width


def compute_family_bounds(
    run: Run, inputs: NoiseInputs, noise: NoiseModel, level: float, task: Task
) -> Bounds | None:
    """Return quantiles of the GLM family's distribution, widened by the uncertainty of its mean."""
    if (
        mean_bounds := compute_formula_bounds(run, inputs, _ONE_SIGMA_LEVEL, "mean", task.without_progress())
    ) is None:
        return None
    # The smaller side, since the other explodes for a level whose counts are all 0.
    standard_errors = np.minimum(inputs.predicted - mean_bounds[0], mean_bounds[1] - inputs.predicted)
    variances = noise.compute_variance(inputs, level) + standard_errors**2
    is_count = _has_integer_target(run, task)
    lower, upper = (
        compute_quantiles(run.fitted.params, inputs.predicted, variances, probability, is_count)
        for probability in ((1 - level) / 2, (1 + level) / 2)
    )
    return lower, upper


@cache_per_run
def get_fitted_noise(run: Run, task: Task) -> NoiseModel:
    return fit_training_noise(run, run.table, run.rows.train, task)


def fit_training_noise(run: Run, table: Dataset, training_rows: Ints, task: Task) -> NoiseModel:
    """Learn the noise from the residuals of `training_rows` of the prepared `table`."""
    weights = table[run.request.weights].values[training_rows] if run.request.weights else None
    assumed = build_noise_model(run, weights)
    training_rows = training_rows if weights is None else training_rows[weights > 0]
    sample_size = min(
        _MAX_SAMPLE_SIZE, compute_batch_size(run), estimate_row_budget(run, _SAMPLE_TIME_BUDGET)
    )
    rows = np.sort(sample_rows(training_rows, max(_MIN_SAMPLE_SIZE, sample_size), run))
    sample = table.take(rows)
    encoded = encode_rows(run, sample, is_prepared=True)
    predicted = run.spec.predict(
        run.fitted,
        run.pipeline.build_input(encoded.x, encoded.offset, encoded.random),
        task.without_progress(),
    )
    inputs = build_noise_inputs(run, sample, encoded, predicted)
    residuals = _transform_target(run, run.observed[rows[encoded.usable_mask]]) - predicted
    variances = assumed.compute_variance(inputs, _ONE_SIGMA_LEVEL)
    if has_predictive_family(run):
        mean_leverage = min((encoded.x.shape[1] + 1) / len(training_rows), _MAX_LEVERAGE)
        return fit_noise_model(
            run, assumed, inputs, residuals / np.sqrt(variances * (1 - mean_leverage)), task
        )
    if (components := _decompose_interval(run, inputs, _ONE_SIGMA_LEVEL, task.without_progress())) is None:
        return assumed
    _, fit_variances, noise_variances = components
    variances *= noise_variances
    is_informative = fit_variances < _MAX_LEVERAGE * variances
    # The residuals of an exact fit are rounding error.
    if not np.abs(residuals).max() > 1e-9 * np.ptp(predicted):
        return assumed
    standardized = residuals[is_informative] / np.sqrt((variances - fit_variances)[is_informative])
    return fit_noise_model(run, assumed, inputs.select_rows(is_informative), standardized, task)


def _decompose_interval(
    run: Run, inputs: NoiseInputs, level: float, task: Task
) -> tuple[Floats, Floats, Floats] | None:
    """Return the center, and the parts of the squared half-width that are due to the fit and to noise."""
    prediction_bounds = compute_formula_bounds(run, inputs, level, "prediction", task.create_subtask(0, 0.5))
    mean_bounds = compute_formula_bounds(run, inputs, level, "mean", task.create_subtask(0.5, 1))
    if prediction_bounds is None or mean_bounds is None:
        return None
    center = (prediction_bounds[0] + prediction_bounds[1]) / 2
    fit_component = (mean_bounds[1] - center) ** 2
    return center, fit_component, np.maximum((prediction_bounds[1] - center) ** 2 - fit_component, 0)


@cache_per_run
def _has_integer_target(run: Run, task: Task) -> bool:
    return is_integer_valued(_transform_target(run, run.rows.take_train(run.observed)))


def _transform_target(run: Run, observed: Floats) -> Floats:
    transform = run.pipeline.target_transform
    return transform.transform(observed) if transform else observed
