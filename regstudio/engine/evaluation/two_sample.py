"""Tests whether a per-row value has a higher mean on new rows than on cross-validated ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints

_MAX_AUTOCORRELATION = 0.95


@dataclass(frozen=True, eq=False)
class ScoredSample:
    """Predictions for rows that their model was not fitted to."""

    # As `FitContext.get_scored_targets` returns them.
    targets: Floats
    predicted: Floats
    weights: Floats
    # Per column whose rows may be dependent, such as a subject: each row's cluster index.
    clusters: tuple[Ints, ...] = ()
    # Whether adjacent rows may be correlated.
    is_series: bool = False

    def take_rows(self, rows: Ints) -> ScoredSample:
        return replace(
            self,
            targets=self.targets[rows],
            predicted=self.predicted[rows],
            weights=self.weights[rows],
            clusters=tuple(codes[rows] for codes in self.clusters),
        )

    def compute_mean(self, values: Floats) -> float:
        return float(values @ self.weights / self.weights.sum())

    def estimate_design_effect(self, values: Floats) -> float:
        """Return the factor, at least 1, by which dependent rows inflate the variance of the mean."""
        if not (self.clusters or self.is_series):
            return 1.0
        deviations = self.weights * (values - self.compute_mean(values))
        if not (total := float(deviations @ deviations)):
            return 1.0
        factors = [float(np.square(np.bincount(codes, deviations)).sum()) / total for codes in self.clusters]
        if self.is_series:
            correlation = min(float(deviations[1:] @ deviations[:-1]) / total, _MAX_AUTOCORRELATION)
            factors.append((1 + correlation) / (1 - correlation))
        return max(1.0, *factors)


def compute_increase_p_value(
    reference: ScoredSample, reference_values: Floats, new: ScoredSample, new_values: Floats
) -> float:
    """Return the one-sided p-value of a permutation test that `new_values` have the higher mean.

    The permutation distribution is approximated by a gamma distribution with its first three moments,
    because losses are too skewed for a t-test.
    """
    from scipy import special

    pairs = ((reference, reference_values), (new, new_values))
    new_count, total_count = len(new_values), len(reference_values) + len(new_values)
    center = sum(len(values) * sample.compute_mean(values) for sample, values in pairs) / total_count
    deviations = np.concatenate([s.weights / s.weights.mean() * (values - center) for s, values in pairs])
    if total_count < 3 or not 0 < (scale := float(np.abs(deviations).max())) < math.inf:
        return 1.0
    deviations /= scale
    squares = deviations * deviations
    variance = float(squares.mean())
    design_effect = max(sample.estimate_design_effect(values) for sample, values in pairs)
    factor = design_effect * (total_count - 1) / (new_count * (total_count - new_count))
    standard_error = math.sqrt(variance * factor) * (total_count - new_count) / (total_count - 1)
    z = float(deviations[-new_count:].mean()) / standard_error
    skewness = float(squares @ deviations) / total_count / variance**1.5
    skewness *= math.sqrt(factor) * (total_count - 2 * new_count) / (total_count - 2)
    # A negative skewness shortens the upper tail, so the normal distribution is then conservative.
    if skewness < 1e-3:
        return float(special.ndtr(-z))
    shape = 4 / skewness**2
    return float(special.gammaincc(shape, max(shape + z * math.sqrt(shape), 0.0)))
