"""Rubin's rules, which combine the estimates from several imputations."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_joint_test
from regstudio.models.outputs import Coefficients


def compute_barnard_rubin_df(missing_fraction: Floats, imputation_count: int, complete_df: float) -> Floats:
    """Return the degrees of freedom, where `missing_fraction` of the variance is due to missing values."""
    inverse_df = missing_fraction**2 / (imputation_count - 1)
    with np.errstate(divide="ignore"):
        if math.isfinite(complete_df):
            observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - missing_fraction)
            inverse_df = inverse_df + 1 / observed_df
        return 1 / inverse_df


def pool_coefficients(tables: Sequence[Coefficients], complete_df: float, level: float) -> Coefficients:
    """Pool one table per imputation. A term that is aliased in any of them has no estimate."""
    from scipy import special

    first, count = tables[0], len(tables)
    estimates = np.array([table.estimate for table in tables])
    estimate = estimates.mean(axis=0)
    if any(table.se is None for table in tables):
        return Coefficients(first.terms, estimate, link=first.link, products=first.products)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = np.mean(np.array([table.se for table in tables]) ** 2, axis=0) + between
    se = np.sqrt(total)
    with np.errstate(divide="ignore", invalid="ignore"):
        df, statistic = compute_barnard_rubin_df(between / total, count, complete_df), estimate / se
    half_width = special.stdtrit(df, (1 + level) / 2) * se
    pooled = replace(
        first, estimate=estimate, se=se, ci_low=estimate - half_width, ci_high=estimate + half_width
    )
    if first.p_value is None:
        return pooled
    p_value = 2 * special.stdtr(df, -np.abs(statistic))
    return replace(pooled, statistic=statistic, p_value=p_value, statistic_name="t")


def pool_wald_test(estimates: Floats, within: Floats, complete_df: float) -> HypothesisTest:
    """Test that all coefficients are zero, by the statistic D1 of Li, Raghunathan and Rubin (1991).

    `estimates` has one row per imputation, and `within` is their mean covariance. The denominator's degrees
    of freedom are Barnard and Rubin's for the mean missing fraction, so one coefficient gets its t test.
    """
    count, size = estimates.shape
    scales = np.sqrt(within.diagonal())
    if not (scales > 0).all() or np.linalg.matrix_rank(within / np.outer(scales, scales)) < size:
        return HypothesisTest("F", math.nan, (size,), math.nan)
    root = np.linalg.cholesky(within / np.outer(scales, scales))
    whitened = np.linalg.solve(root, (estimates / scales).T)
    variance_increase = (1 + 1 / count) * whitened.var(axis=1, ddof=1).mean()
    chi_square = float(np.sum(whitened.mean(axis=1) ** 2) / (1 + variance_increase))
    df = compute_barnard_rubin_df(variance_increase / (1 + variance_increase), count, complete_df)
    return compute_joint_test(chi_square, size, float(df))
