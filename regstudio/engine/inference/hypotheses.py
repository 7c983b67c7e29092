"""The result type of hypothesis tests, and shared F, chi-square and Wald computations."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import compute_r_factor
from regstudio.solvers.linalg.cholesky import solve_lower


@dataclass(frozen=True)
class HypothesisTest:
    # The statistic's name, such as "F" or "χ²".
    name: str
    statistic: float
    df: tuple[float, ...]
    p_value: float
    # The effect size. Each test function documents its definition.
    effect: float | None = None


def compute_chi_square_test(statistic: float, df: int, effect: float | None = None) -> HypothesisTest:
    from scipy.special import chdtrc

    statistic = max(statistic, 0.0)
    return HypothesisTest("χ²", statistic, (df,), float(chdtrc(df, statistic)), effect)


def compute_joint_test(
    chi_square: float, df: int, df_residual: float, effect: float | None = None
) -> HypothesisTest:
    """Return an F test, or a chi-square test if `df_residual` is infinite (known dispersion)."""
    from scipy.special import fdtrc

    if math.isinf(df_residual):
        return compute_chi_square_test(chi_square, df, effect)
    statistic = max(chi_square, 0.0) / df
    return HypothesisTest("F", statistic, (df, df_residual), float(fdtrc(df, df_residual, statistic)), effect)


def compute_wald_statistic(
    values: Floats, covariance_root: Floats, task: Task, conditioned_count: int = 0
) -> float:
    """Return the Wald statistic of `values`, minus that of the first `conditioned_count` of them.

    It is NaN if their covariance is singular, as with fewer clusters than coefficients.
    """
    norms = np.linalg.norm(covariance_root, axis=1)
    if not np.all(norms > 0):
        return math.nan
    lower = compute_r_factor(covariance_root.T / norms, task).T
    if np.abs(lower.diagonal()).min() < 1e-13:
        return math.nan
    return float(np.sum(solve_lower(lower, values / norms)[conditioned_count:] ** 2))
