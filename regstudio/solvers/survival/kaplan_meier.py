"""The Kaplan-Meier estimator and the log-rank test."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.solvers.survival.risk_sets import CensoredTimes, RiskSets

_HALF_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """One entry per distinct time, ascending. Each value holds from its time until the next."""

    times: Floats
    # Weighted counts.
    at_risk: Floats
    event_counts: Floats
    survival: Floats

    def compute_band(self, level: float) -> tuple[Floats, Floats]:
        """Return Greenwood's interval on the log scale, as R's `survfit`. It is NaN where survival is 0."""
        from scipy import special

        with np.errstate(divide="ignore", invalid="ignore"):
            variance = np.cumsum(self.event_counts / (self.at_risk * (self.at_risk - self.event_counts)))
            factor = np.exp(special.ndtri((1 + level) / 2) * np.sqrt(variance))
        survival = np.where(self.survival > 0, self.survival, np.nan)
        return survival / factor, np.minimum(survival * factor, 1)


def fit_kaplan_meier(outcome: CensoredTimes) -> KaplanMeier:
    """Return the curve of all rows, regardless of their strata."""
    sets = RiskSets(replace(outcome, strata=None))
    at_risk = np.cumsum(sets.weights)[sets.starts[1:] - 1][::-1]
    event_counts = sets.sum_tied_events(sets.weights[sets.event_rows])[::-1]
    survival = np.cumprod(np.maximum(1 - event_counts / at_risk, 0))
    return KaplanMeier(sets.group_times[::-1], at_risk, event_counts, survival)


def find_median_time(times: Floats, survival: Floats) -> float:
    """Return the first time with `survival` at most 0.5, or NaN. A plateau at 0.5 gives its midpoint."""
    if not len(reached := np.flatnonzero(survival <= 0.5 + _HALF_TOLERANCE)):
        return math.nan
    passed = np.flatnonzero(survival < 0.5 - _HALF_TOLERANCE)
    return float(times[reached[0]] + times[passed[0] if len(passed) else -1]) / 2


def compute_log_rank_statistic(outcome: CensoredTimes, codes: Ints) -> tuple[float, int]:
    """Return the chi-square statistic that the groups `codes` have one curve, and its degrees of freedom.

    Strata and weights are ignored.
    """
    sets = RiskSets(CensoredTimes(outcome.times, outcome.events))
    codes, has_events = codes[sets.order], sets.event_counts > 0
    last_rows, event_counts = sets.starts[1:][has_events] - 1, sets.event_counts[has_events]
    group_count = int(codes.max()) + 1
    fractions = np.array(
        [np.cumsum(codes == code)[last_rows] / (last_rows + 1) for code in range(group_count)]
    )
    differences = np.bincount(codes[sets.event_rows], minlength=group_count) - fractions @ event_counts
    factors = event_counts * (last_rows + 1 - event_counts) / np.maximum(last_rows, 1)
    covariance = np.diag(fractions @ factors) - (fractions * factors) @ fractions.T
    solution, _, rank, _ = np.linalg.lstsq(covariance, differences, rcond=1e-10)
    return float(differences @ solution), int(rank)
