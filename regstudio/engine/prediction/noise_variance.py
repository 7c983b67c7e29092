"""The relative variance of each row's noise: from its weight, the GLM family and the residuals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.prediction.encoding import EncodedRows
from regstudio.engine.prediction.variance_function import Covariate, VarianceFunction, fit_variance_function
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.mean_imputation import compute_fill_value
from regstudio.models.common.predictive import PREDICTIVE_FAMILIES, compute_unit_variance
from regstudio.models.random_block import RandomBlocks, take_block_rows

_MAX_LEVEL_COUNT = 100
_MAX_WEIGHT_SAMPLE_SIZE = 1_000


@dataclass(frozen=True, eq=False)
class NoiseInputs:
    """What the noise of some rows may depend on. `predicted` is on the scale of the fit."""

    x: Floats
    predicted: Floats
    offset: Floats | None
    # NaN where a row has no weight.
    weights: Floats
    random: RandomBlocks = ()

    def select_rows(self, mask: Mask) -> NoiseInputs:
        offset = None if self.offset is None else self.offset[mask]
        return NoiseInputs(
            self.x[mask], self.predicted[mask], offset, self.weights[mask], take_block_rows(self.random, mask)
        )


@dataclass(frozen=True, eq=False)
class NoiseModel:
    # The parameters of a non-Gaussian GLM, whose variance depends on its mean.
    family_params: dict[str, object] | None
    mean_weight: float
    # A sample of the positive training weights. None if weights do not affect the interval.
    weight_sample: Floats | None
    covariate_getters: tuple[Callable[[NoiseInputs], Floats], ...] = ()
    # Multiplies the variance that weight and family imply. None stands for 1.
    variance_function: VarianceFunction | None = None

    @property
    def is_constant(self) -> bool:
        return self.family_params is None and self.weight_sample is None and self.variance_function is None

    def fill_weights(self, inputs: NoiseInputs, level: float) -> NoiseInputs:
        """Return `inputs` with the default weight for `level` where a weight is missing or not positive."""
        if self.weight_sample is None or (is_known := inputs.weights > 0).all():
            return inputs
        default_weight = _solve_default_weight(self.weight_sample, level)
        return replace(inputs, weights=np.where(is_known, inputs.weights, default_weight))

    def compute_variance(self, inputs: NoiseInputs, level: float) -> Floats:
        """Return each row's noise variance, relative to a row of mean weight in the model's own formula."""
        variance, z_score = np.ones(len(inputs.x)), NormalDist().inv_cdf((1 + level) / 2)
        if self.weight_sample is not None:
            inputs = self.fill_weights(inputs, level)
            variance *= self.mean_weight / inputs.weights
        if self.family_params:
            variance *= compute_unit_variance(self.family_params, inputs.predicted)
        if self.variance_function:
            variance *= self.variance_function.predict_variance(
                lambda index: self.covariate_getters[index](inputs), len(variance), z_score
            )
        return variance


def has_predictive_family(run: Run) -> bool:
    return run.inference.family in PREDICTIVE_FAMILIES


def build_noise_inputs(run: Run, prepared: Dataset, encoded: EncodedRows, predicted: Floats) -> NoiseInputs:
    x = encoded.x
    if run.pipeline.design.missing_handling == "native" and (is_missing := np.isnan(x)).any():
        x = np.where(is_missing, _compute_column_means(run, Task(jobs=1)), x)
    column = prepared[name] if (name := run.request.weights) and name in prepared.names else None
    if column is None or column.is_coded:
        return NoiseInputs(x, predicted, encoded.offset, np.full(len(predicted), np.nan), encoded.random)
    return NoiseInputs(x, predicted, encoded.offset, column.values[encoded.usable_mask], encoded.random)


@cache_per_run
def _compute_column_means(run: Run, task: Task) -> Floats:
    """Return the training mean of each design matrix column, ignoring NaN."""
    return np.array([compute_fill_value(values[~np.isnan(values)]) for values in run.training_data.x.T])


def build_noise_model(run: Run, training_weights: Floats | None) -> NoiseModel:
    """Return what the model's assumptions imply, with nothing learned from the residuals."""
    family_params = dict(run.fitted.params) if has_predictive_family(run) else None
    if training_weights is None:
        return NoiseModel(family_params, 1.0, None)
    positive = np.sort(training_weights[training_weights > 0])
    step = 1 + len(positive) // _MAX_WEIGHT_SAMPLE_SIZE
    return NoiseModel(family_params, float(positive.mean()), positive[step // 2 :: step])


@cache_per_run
def get_assumed_noise(run: Run, task: Task) -> NoiseModel:
    noise = build_noise_model(run, run.context.get_weights(run.rows.train) if run.request.weights else None)
    if not run.has_legacy_intervals:
        return noise
    uses_weights = noise.weight_sample is not None and run.spec.tags.is_least_squares
    return NoiseModel(None, noise.mean_weight, np.array([noise.mean_weight]) if uses_weights else None)


def fit_noise_model(
    run: Run, assumed: NoiseModel, inputs: NoiseInputs, residuals: Floats, task: Task
) -> NoiseModel:
    """Return `assumed`, corrected by a variance function of `residuals` where they contradict it.

    `residuals` are divided by the standard deviation that `assumed` gives them. A family always gets a
    variance function, whose intercept is its dispersion.
    """
    if not residuals.any():
        return assumed
    getters, categorical_flags = zip(*_list_covariates(run, inputs), strict=True)
    covariates = [Covariate(get(inputs), flag) for get, flag in zip(getters, categorical_flags, strict=True)]
    function = fit_variance_function(residuals, covariates, task)
    if not function.terms and not assumed.family_params:
        return assumed
    return replace(assumed, covariate_getters=getters, variance_function=function)


def _list_covariates(run: Run, inputs: NoiseInputs) -> list[tuple[Callable[[NoiseInputs], Floats], bool]]:
    """Return a getter for each covariate, and whether it is categorical.

    A category is one covariate, not one per dummy column, so that the reference level has no effect.
    """
    covariates: list[tuple[Callable[[NoiseInputs], Floats], bool]] = [(lambda rows: rows.predicted, False)]
    if run.request.weights:
        covariates.append((lambda rows: np.log(rows.weights), False))
    if inputs.offset is not None:
        covariates.append((lambda rows: np.asarray(rows.offset), False))
    for term in run.pipeline.design.terms:
        if not (term.is_categorical or term.is_absorbed):
            covariates += [(partial(_get_column, column), False) for column in term.columns]
        elif len(term.factors) == 1 and 0 < len(term.columns) < _MAX_LEVEL_COUNT:
            covariates.append((partial(_get_level_codes, term.columns), True))
    return covariates


def _get_column(column: int, inputs: NoiseInputs) -> Floats:
    return inputs.x[:, column]


def _get_level_codes(columns: tuple[int, ...], inputs: NoiseInputs) -> Floats:
    return np.asarray((inputs.x[:, columns] == 1) @ np.arange(1.0, len(columns) + 1))


def _solve_default_weight(weights: Floats, level: float) -> float:
    """Return the weight whose interval covers `level` of rows with a mixture of `weights`.

    The mean weight would not do: rows of low weight fall outside its interval far too often.
    """
    from scipy import optimize, special

    z_score = NormalDist().inv_cdf((1 + level) / 2)

    def compute_excess_coverage(log_weight: float) -> float:
        return float(special.erf(z_score * np.sqrt(weights / (2 * math.exp(log_weight)))).mean()) - level

    lower, upper = np.log([weights.min(), weights.max()])
    return math.exp(optimize.brentq(compute_excess_coverage, lower - 0.1, upper + 0.1))
