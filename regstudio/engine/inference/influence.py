"""Closed-form influence measures and added-variable plots."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.inference.linearization import linearize_inexact_fit
from regstudio.engine.inference.multiple_imputation import is_pooled
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.covariance import FULL_LEVERAGE
from regstudio.models.common.estimate import count_used_rows
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor


@dataclass(frozen=True, eq=False)
class Influence:
    """Influence measures per training row. Properties are computed on demand, and NaN at leverage 1."""

    leverage: Floats
    deviance: Floats
    pearson: Floats
    rank: int
    dispersion: float
    # The residual degrees of freedom without one row; None where the family fixes the spread.
    loo_df: int | None

    @property
    def cooks_distance(self) -> Floats:
        return (
            (self.pearson / self._leverage_complement) ** 2
            * self.leverage
            / (self.dispersion * max(self.rank, 1))
        )

    @property
    def standardized(self) -> Floats:
        return self.deviance / np.sqrt(self.dispersion * self._leverage_complement)

    @property
    def studentized(self) -> Floats:
        deviance, complement = self.deviance, self._leverage_complement
        values: Floats = np.copysign(
            np.sqrt(deviance**2 + self.leverage * self.pearson**2 / complement), deviance
        )
        if self.loo_df is not None:
            variance = np.maximum(deviance @ deviance - deviance**2 / complement, 0) / (self.loo_df or np.nan)
            with np.errstate(divide="ignore", invalid="ignore"):
                values /= np.sqrt(variance)
        return values

    @property
    def _leverage_complement(self) -> Floats:
        return np.where(self.leverage < FULL_LEVERAGE, 1 - self.leverage, np.nan)


@dataclass(frozen=True, eq=False)
class AddedVariables:
    names: tuple[str, ...]
    slopes: Floats
    # (index in `names`, task) -> residuals of that column and of the working target on the other columns.
    compute_points: Callable[[int, Task], tuple[Floats, Floats]]


@cache_per_run
def compute_influence(run: Run, task: Task) -> Influence | None:
    if run.spec.compute_influence:
        return _compute_model_influence(run, task)
    if (linearized := linearize_inexact_fit(run, task)) is None:
        return None
    factor, likelihood = linearized.estimate.factor, linearized.likelihood
    leverage = factor.compute_leverage(linearized.x, linearized.weights, task)
    pearson = (
        linearized.residuals
        if linearized.weights is None
        else linearized.residuals * np.sqrt(linearized.weights)
    )
    deviance = likelihood.deviance_residuals if likelihood else pearson
    if likelihood:
        pearson = np.copysign(pearson, deviance)
    rescales = likelihood is None or likelihood.rescales_residuals
    loo_df = (
        count_used_rows(linearized.residuals, run.training_data.weights) - factor.rank - 1
        if rescales
        else None
    )
    return Influence(leverage, deviance, pearson, factor.rank, linearized.dispersion, loo_df)


def _compute_model_influence(run: Run, task: Task) -> Influence | None:
    data, compute = run.training_data, run.spec.compute_influence
    if compute is None or (rows := compute(data, run.fitted, task)) is None:
        return None
    rank = round(rows.edf)
    loo_df = count_used_rows(data.y, data.weights) - rank - 1 if rows.has_free_dispersion else None
    return Influence(
        rows.leverage, rows.deviance_residuals, rows.pearson_residuals, rank, rows.dispersion, loo_df
    )


def compute_added_variables(run: Run, task: Task) -> AddedVariables | None:
    if is_pooled(run) or (linearized := linearize_inexact_fit(run, task)) is None:
        return None
    factor = linearized.estimate.factor
    indices = np.flatnonzero(factor.retained[1:]) + 1
    slopes = linearized.estimate.coef[indices]

    def compute_points(index: int, task: Task) -> tuple[Floats, Floats]:
        # A column of the inverse cross product holds that column's regression on the others.
        root_row = factor.root[indices[index]]
        x_residuals = compute_linear_predictor(
            linearized.x,
            factor.unshift_coefficients(factor.root @ root_row / (root_row @ root_row)),
            task.without_progress(),
        )
        return x_residuals, linearized.residuals + slopes[index] * x_residuals

    return AddedVariables(tuple(linearized.names[index - 1] for index in indices), slopes, compute_points)
