"""The criteria for a refit. Each needs a change that is both significant and large enough to matter.

The significance levels of one evaluation sum to at most 4 %.
"""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.engine.evaluation.two_sample import ScoredSample, compute_increase_p_value
from regstudio.engine.inference.survival import compute_baseline_hazards, get_training_outcome
from regstudio.engine.request import Metric
from regstudio.engine.run import Run
from regstudio.engine.scorers import SCORERS

SIGNIFICANCE_LEVEL = 0.008
_MIN_ERROR_RATIO = 1.05
# As fractions of the cross-validated RMSE.
_MIN_AMOUNT_BIAS, _MIN_PROBABILITY_BIAS = 0.2, 0.1
_MIN_EVENT_RATIO = 1.2
_MIN_COVERAGE_DEFICIT = 0.03


@dataclass(frozen=True)
class ErrorChange:
    metric: Metric
    expected: float
    actual: float
    # Above 1 if the new rows are predicted worse. For concordance, the ratio of the discordant fractions.
    ratio: float
    p_value: float

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL and self.ratio > _MIN_ERROR_RATIO


@dataclass(frozen=True)
class Bias:
    """Means of the target, fractions of the class `label`, or for a survival run counts of events."""

    predicted: float
    actual: float
    p_value: float
    is_significant: bool
    label: str | None = None


@dataclass(frozen=True)
class IntervalCoverage:
    level: float
    fraction: float
    row_count: int
    is_too_low: bool


def list_tested_metrics(run: Run) -> tuple[Metric, ...]:
    """MAE detects a change that heavy tails hide from RMSE."""
    if run.target_type == "survival":
        return ("concordance",)
    return ("log_loss",) if run.classes else ("rmse", "mae")


def compare_errors(
    metric: Metric, expected: float, reference: ScoredSample, new: ScoredSample
) -> ErrorChange:
    """`expected` is the run's cross-validated score, which allows for tuning and pools the repeats."""
    scorer = SCORERS[metric]
    old_losses, new_losses = (
        scorer.compute_losses(sample.targets, sample.predicted[None], sample.weights)[0]
        for sample in (reference, new)
    )
    old_loss, new_loss = reference.compute_mean(old_losses), new.compute_mean(new_losses)
    expected_loss = scorer.to_loss(expected)
    if old_loss > 0:
        old_losses = old_losses * (expected_loss / old_loss)
    ratio = new_loss / expected_loss if expected_loss else math.inf if new_loss else 1.0
    p_value = compute_increase_p_value(reference, old_losses, new, new_losses)
    if metric in ("rmse", "mae") and _is_exact(new):
        ratio, p_value = 1.0, 1.0
    return ErrorChange(
        metric, expected, scorer.to_score(new_loss), math.sqrt(ratio) if metric == "rmse" else ratio, p_value
    )


def _is_exact(sample: ScoredSample) -> bool:
    """Return whether the errors of a continuous target are only rounding error."""
    return bool(np.abs(sample.targets - sample.predicted).max() <= 1e-11 * np.abs(sample.targets).max())


def measure_bias(run: Run, reference: ScoredSample, new: ScoredSample, task: Task) -> Bias:
    """Test whether the mean error has changed. Of several classes, return the most significant one."""
    if run.target_type == "survival":
        return _compare_event_counts(run, new, task)

    def select_class(sample: ScoredSample, index: int) -> tuple[Floats, Floats]:
        if not run.is_multiclass:
            return sample.targets, sample.predicted
        return 1.0 * (sample.targets == index), sample.predicted[:, index]

    indices, biases = range(len(run.classes)) if run.is_multiclass else [1], []
    for index in indices:
        actual, predicted = select_class(new, index)
        old_errors, errors = np.subtract(*select_class(reference, index)), actual - predicted
        change = new.compute_mean(errors) - reference.compute_mean(old_errors)
        sign = math.copysign(1, change)
        p_value = (
            2 * len(indices) * compute_increase_p_value(reference, sign * old_errors, new, sign * errors)
        )
        min_change = _MIN_PROBABILITY_BIAS if run.classes else _MIN_AMOUNT_BIAS
        min_change *= math.sqrt(reference.compute_mean(old_errors**2))
        # A bias that cross-validation had and the new rows lack is no reason to refit.
        is_large = min(abs(change), sign * new.compute_mean(errors)) > min_change
        is_significant = is_large and p_value < SIGNIFICANCE_LEVEL and bool(run.classes or not _is_exact(new))
        label = run.classes[index] if run.classes else None
        means = new.compute_mean(predicted), new.compute_mean(actual)
        biases.append(Bias(*means, min(p_value, 1.0), is_significant, label))
    return min(biases, key=lambda bias: (not bias.is_significant, bias.p_value))


def _compare_event_counts(run: Run, new: ScoredSample, task: Task) -> Bias:
    """Compare the events within the training follow-up with those that the cumulative hazard predicts."""
    times, events, strata = new.targets.T
    hazards, is_event = np.zeros(len(times)), events == 1
    order = np.argsort(strata, kind="stable")
    baselines = compute_baseline_hazards(run, task)
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        baseline = baselines[int(strata[rows[0]])]
        cumulative = np.exp(np.append(-np.inf, baseline.log_cumulative))
        hazards[rows] = (
            new.predicted[rows] * cumulative[np.searchsorted(baseline.times, times[rows], "right")]
        )
        is_event[rows] &= times[rows] <= baseline.times[-1]
    predicted, actual = (len(times) * new.compute_mean(values) for values in (hazards, 1.0 * is_event))
    training = get_training_outcome(run, task)
    # The baseline hazard is an estimate, from the training events within the new rows' follow-up.
    training_count = max(int(np.count_nonzero(training.events & (training.times <= times.max()))), 1)
    residuals = (is_event - hazards) * new.weights / new.weights.mean()
    mean_count = max((predicted + actual) / 2, 1.0)
    variance = max(mean_count, len(times) * float(residuals.var())) * new.estimate_design_effect(residuals)
    variance += 2 * mean_count**2 / training_count
    p_value = math.erfc(abs(actual - predicted) / math.sqrt(2 * variance))
    is_large = max(actual, predicted) > _MIN_EVENT_RATIO * min(actual, predicted)
    return Bias(predicted, actual, p_value, is_large and p_value < SIGNIFICANCE_LEVEL)


def measure_coverage(
    is_covered: Mask, level: float, expected: float, reference_count: int, design_effect: float
) -> IntervalCoverage:
    """Test the coverage against `expected`. It varies with the `reference_count` rows that set the widths."""
    from scipy import stats

    row_count, fraction = len(is_covered), float(is_covered.mean())
    count = max(round(row_count / design_effect), 1)
    # Half the rows allows for the error of the coefficients and the variance function too.
    size = reference_count / design_effect / 2
    p_value = stats.betabinom.cdf(round(fraction * count), count, size * expected, size * (1 - expected))
    is_too_low = bool(p_value < SIGNIFICANCE_LEVEL) and fraction < expected - _MIN_COVERAGE_DEFICIT
    return IntervalCoverage(level, fraction, row_count, is_too_low)
