"""Adjusts a family of pairwise comparisons, and summarizes it as a compact letter display."""

import math
import string
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.engine.prediction.uncertainty import Estimates

Adjustment = Literal["tukey", "holm", "none"]
ADJUSTMENTS: tuple[Adjustment, ...] = get_args(Adjustment)

_NORMAL_STEP = 0.2
_NORMAL_NODES = np.arange(-8, 12, _NORMAL_STEP)
# Beyond this, the studentized range is that of a known variance to six digits.
_MAX_DF = 1e9


def compute_tukey_tail(statistics: Floats, mean_count: int, df: float) -> Floats:
    """Return P(max |t| > statistic) among all pairs of `mean_count` means.

    SciPy's `studentized_range` integrates adaptively for each value, which is too slow for a table. Both
    integrands are smooth and vanish at their ends, so the trapezoidal rule converges exponentially.
    """
    from scipy import special

    scales = weights = np.ones(1)
    if df < _MAX_DF:
        limits = np.log(special.chdtri(df, [1 - 1e-15, 1e-15]) / df) / 2
        logs = np.linspace(limits[0], limits[1], max(48, math.ceil(np.ptp(limits) / 0.1)))
        scales, weights = np.exp(logs), np.exp(df * (logs - np.expm1(2 * logs) / 2))
    cdf = special.ndtr(_NORMAL_NODES)
    maximum_density = np.exp(-(_NORMAL_NODES**2) / 2) * cdf ** (mean_count - 1)
    tails = np.empty(len(statistics))
    with np.errstate(divide="ignore"):
        for index, statistic in enumerate(statistics):
            ratios = special.ndtr(_NORMAL_NODES - math.sqrt(2) * statistic * scales[:, None]) / cdf
            exceedances = -np.expm1((mean_count - 1) * np.log1p(-np.minimum(ratios, 1)))
            tails[index] = weights @ exceedances @ maximum_density
    tails /= weights.sum() * maximum_density.sum()
    return np.minimum(tails, 1)


def compute_tukey_critical_value(level: float, mean_count: int, df: float) -> float:
    """Return the critical |t|, by bisection between the unadjusted and Bonferroni values."""
    from scipy import special

    lower, upper = -special.stdtrit(df, (1 - level) / np.array([2, mean_count * (mean_count - 1)]))
    while upper - lower > 1e-9 * upper:
        middle = (lower + upper) / 2
        is_too_low = compute_tukey_tail(np.array([middle]), mean_count, df)[0] > 1 - level
        lower, upper = (middle, upper) if is_too_low else (lower, middle)
    return float(upper)


def adjust_families(estimates: Estimates, pairs: Ints, adjustment: Adjustment, level: float) -> Estimates:
    """Adjust each consecutive family of `len(pairs)` contrasts. Holm's intervals are Bonferroni's."""
    from scipy import special

    if adjustment == "none" or len(pairs) < 2:
        return estimates
    p_values = None if estimates.p_value is None else estimates.p_value.copy()
    half_widths = estimates.ci_high - estimates.estimate
    critical_values: dict[tuple[int, float], float] = {}
    for start in range(0, len(half_widths), len(pairs)):
        mask = estimates.se[start : start + len(pairs)] > 0
        indices, mean_count = start + np.flatnonzero(mask), len(np.unique(pairs[mask]))
        if len(indices) < 2:
            continue
        se, dfs = estimates.se[indices], estimates.df[indices]
        if adjustment == "holm":
            half_widths[indices] = -special.stdtrit(dfs, (1 - level) / (2 * len(indices))) * se
            if p_values is not None:
                order = indices[np.argsort(p_values[indices])]
                scaled = p_values[order] * np.arange(len(order), 0, -1)
                p_values[order] = np.minimum(np.maximum.accumulate(scaled), 1)
            continue
        for df in np.unique(dfs[dfs > 0]).tolist():
            if (mean_count, df) not in critical_values:
                critical_values[mean_count, df] = compute_tukey_critical_value(level, mean_count, df)
            rows = indices[dfs == df]
            half_widths[rows] = critical_values[mean_count, df] * estimates.se[rows]
            if p_values is not None:
                statistics = np.abs(estimates.estimate[rows]) / estimates.se[rows]
                p_values[rows] = compute_tukey_tail(statistics, mean_count, df)
    estimate = estimates.estimate
    return replace(estimates, ci_low=estimate - half_widths, ci_high=estimate + half_widths, p_value=p_values)


def assign_letters(means: Floats, differs: Mask) -> list[str]:
    """Return each mean's letters. Two means share one exactly if `differs[i, j]` is False.

    The highest mean gets "a". A NaN mean gets none.
    """
    order = [index for index in np.argsort(-means, kind="stable").tolist() if not math.isnan(means[index])]
    is_covered, cliques = differs.copy(), []
    for first in order:
        for second in [*(index for index in order if index != first), first]:
            if is_covered[first, second]:
                continue
            members = [first, second]
            for candidate in order:
                if candidate not in members and not differs[candidate, members].any():
                    members.append(candidate)
            is_covered[np.ix_(members, members)] = True
            cliques.append(set(members))
    has_letters = len(cliques) <= len(string.ascii_letters)
    symbols = list(string.ascii_letters) if has_letters else [str(n + 1) for n in range(len(cliques))]
    return [
        ("" if has_letters else " ").join(symbols[n] for n, clique in enumerate(cliques) if index in clique)
        for index in range(len(means))
    ]
