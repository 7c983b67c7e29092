"""Harrell's concordance: the fraction of comparable pairs in which the higher risk has the earlier event.

As in R's `concordance`, pairs lie within a stratum, and tied risks count as half. A time that is censored
at the time of an event is the longer one, and two events at one time are not comparable.
"""

import math

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.solvers.survival.risk_sets import RiskSets


def compute_concordance(risk_sets: RiskSets, risks: Floats) -> float:
    """Return the concordance of `risks`, which is in input order, or NaN if no pair is comparable."""
    concordant, comparable = _count_longer_times(risk_sets, _rank_risks(risk_sets, risks))
    total = float(comparable @ risk_sets.weights)
    return float(concordant @ risk_sets.weights) / total if total > 0 else math.nan


def compute_concordance_losses(risk_sets: RiskSets, risks: Floats) -> Floats:
    """Return, per input row, 1 - concordance plus the row's influence on it.

    The variance of their weighted mean is the infinitesimal jackknife's. Without pairs, all are 0.5.
    """
    from regstudio.solvers.survival.kernels import count_preceding_rows

    ranks, weights = _rank_risks(risk_sets, risks), risk_sets.weights
    concordant, comparable = _count_longer_times(risk_sets, ranks)
    if not (total := comparable @ weights) > 0:
        return np.full(len(risks), 0.5)
    concordance = concordant @ weights / total
    arrays: tuple[Array, ...] = (
        ranks.max() - ranks,
        weights * risk_sets.events,
        risk_sets.sort_keys,
        risk_sets.strata,
    )
    higher, earlier = count_preceding_rows(*(values[::-1].copy() for values in arrays))
    influence = (concordant + higher[::-1] - concordance * (comparable + earlier[::-1])) / total
    return risk_sets.restore_order(1 - concordance - influence * weights.sum())


def _rank_risks(risk_sets: RiskSets, risks: Floats) -> Ints:
    return np.unique(risks[risk_sets.order], return_inverse=True)[1]


def _count_longer_times(risk_sets: RiskSets, ranks: Ints) -> tuple[Floats, Floats]:
    """Return, per row, the weight of the concordant and of all longer times. Both are 0 if it is censored."""
    from regstudio.solvers.survival.kernels import count_preceding_rows

    lower, totals = count_preceding_rows(ranks, risk_sets.weights, risk_sets.sort_keys, risk_sets.strata)
    return lower * risk_sets.events, totals * risk_sets.events
