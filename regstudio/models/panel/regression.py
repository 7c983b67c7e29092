"""One weighted regression after absorbing the fixed effects, in two stages if there are instruments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.covariance import AbsorbedParameters, with_covariance
from regstudio.models.common.estimate import Estimate, apply_weights, count_used_rows
from regstudio.models.spec import ModelInput, TrainingData
from regstudio.models.term import Term
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor
from regstudio.solvers.linear.least_squares import Solution, solve_least_squares

if TYPE_CHECKING:
    from regstudio.solvers.linear.fixed_effects import FixedEffects

# Limits on the cells of the level effects' covariance root: in every fit, and where HC3 requires it.
_MAX_STORED_CELLS, _MAX_LEVERAGE_CELLS = 100_000, 4_000_000
_MAX_STORED_WORK = 50_000_000


def get_absorbed_terms(inputs: ModelInput) -> list[Term]:
    return [term for term in inputs.terms if term.is_absorbed]


def count_slopes(inputs: ModelInput) -> int:
    """Return the number of leading columns of `inputs.x` that have a coefficient."""
    return int(inputs.x.shape[1]) - len(get_absorbed_terms(inputs))


def get_level_codes(x: Floats, bounds: Ints) -> Ints:
    """Return consecutive codes (factors × rows) for the last columns of `x`.

    The first code of each factor is that of an unseen level.
    """
    codes = x.T[x.shape[1] - len(bounds) + 1 :].astype(np.int32, order="C")
    codes += (bounds[:-1, None] + 1).astype(np.int32)
    return codes


def build_fixed_effects(problem: TrainingData, weights: Floats | None) -> FixedEffects | None:
    if not (terms := get_absorbed_terms(problem)):
        return None
    from regstudio.solvers.linear.fixed_effects import FixedEffects

    bounds = np.cumsum([0, *(len(term.absorbed_levels) + 1 for term in terms)])
    weights = np.ones(len(problem.y)) if weights is None else np.array(weights)
    return FixedEffects(get_level_codes(problem.x, bounds), bounds, weights)


def compute_level_variances(codes: Ints, variances: Floats, root: Floats) -> Floats:
    """Return the variance of each row's summed effects, from the tables of `Regression.level_covariance`."""
    total: Floats = variances[codes].sum(axis=0)
    for direction in root.T:
        total += direction[codes].sum(axis=0) ** 2
    return total


@dataclass(frozen=True, eq=False)
class Regression:
    """The target, predictors and excluded instruments, as residuals from the fixed effects."""

    problem: TrainingData
    # For Poisson regression, the working weights.
    weights: Floats | None
    y: Floats
    x: Floats
    instruments: Floats
    has_intercept: bool
    fixed_effects: FixedEffects | None
    # Levels × columns: what was subtracted from `y` (column 0) and from `x`.
    level_means: Floats
    task: Task

    @cached_property
    def absorbed_rank(self) -> int:
        if (effects := self.fixed_effects) is None:
            return 0
        # Connected components give the exact rank for up to two factors only.
        if len(effects.codes) > 2 and (root := self._stored_root) is not None:
            return effects.level_counts[effects.largest] + int(root.shape[1])
        return effects.count_parameters(self.task)

    @cached_property
    def _stored_root(self) -> Floats | None:
        effects = self.fixed_effects
        assert effects
        max_cells = min(_MAX_STORED_CELLS, _MAX_STORED_WORK * int(effects.bounds[-1]) // len(self.y))
        return effects.compute_covariance_root(max_cells, self.task)

    @property
    def level_covariance(self) -> tuple[Floats, Floats]:
        """Per level, an independent variance and a row of a covariance root, at unit dispersion."""
        return self._build_level_covariance(self._stored_root)

    def _build_level_covariance(self, root: Floats | None) -> tuple[Floats, Floats]:
        """Without `root`, treat the factors as orthogonal, which is exact for a balanced panel."""
        effects = self.fixed_effects
        assert effects
        levels = slice(*effects.bounds[effects.largest : effects.largest + 2])
        variances = np.maximum(effects.inverse_weights - 1 / effects.weights.sum(), 0) * (root is None)
        variances[levels] = effects.inverse_weights[levels]
        return variances, np.empty((len(variances), 0)) if root is None else root

    def compute_absorbed_leverage(self, require_exact: bool = False) -> Floats:
        effects = self.fixed_effects
        assert effects
        root = self._stored_root
        if root is None and require_exact:
            root = effects.compute_covariance_root(_MAX_LEVERAGE_CELLS, self.task)
        if root is None and require_exact:
            raise InputError(
                f"hc3 needs exact leverages, which are too costly for {sum(effects.level_counts):,} "
                "absorbed levels. Use hc1 or clustered standard errors.",
                code="limit_exceeded",
            )
        return effects.weights * compute_level_variances(effects.codes, *self._build_level_covariance(root))

    @cached_property
    def first_stage_x(self) -> Floats:
        """The exogenous predictors, followed by the excluded instruments."""
        exogenous = np.delete(self.x, self.problem.endogenous_columns, axis=1)
        return np.asfortranarray(np.hstack([exogenous, self.instruments]))

    @cached_property
    def first_stages(self) -> list[Solution]:
        columns = self.problem.endogenous_columns
        return [self.solve_columns(self.first_stage_x, self.x[:, column]) for column in columns]

    @property
    def instrument_indices(self) -> Ints:
        """The indices of the excluded instruments that are not aliased, in a first stage's coefficients."""
        retained = self.first_stages[0].factor.retained
        start = len(retained) - self.instruments.shape[1]
        indices: Ints = start + np.flatnonzero(retained[start:])
        return indices

    @cached_property
    def projected_x(self) -> Floats:
        """`x`, with each endogenous column replaced by its first stage's fitted values."""
        if not self.problem.endogenous_columns:
            return self.x
        projected = self.x.copy(order="F")
        for column, stage in zip(self.problem.endogenous_columns, self.first_stages, strict=True):
            projected[:, column] = compute_linear_predictor(self.first_stage_x, stage.coef, self.task)
        return projected

    def solve_columns(self, x: Floats, y: Floats) -> Solution:
        return solve_least_squares(x, y, self.weights, self.task, self.has_intercept)

    def compute_residuals(self, x: Floats, y: Floats, solution: Solution) -> Floats:
        return y - compute_linear_predictor(x, solution.coef, self.task)

    def sum_squares(self, values: Floats) -> float:
        return float(apply_weights(values, self.weights) @ values)

    def count_residual_df(self, solution: Solution) -> int:
        return count_used_rows(self.y, self.problem.weights) - self.absorbed_rank - solution.factor.rank

    def estimate_variance(self, solution: Solution, residuals: Floats) -> float:
        df = self.count_residual_df(solution)
        return self.sum_squares(residuals) / df if df > 0 else math.nan

    def build_estimate(
        self, x: Floats, solution: Solution, residuals: Floats, params: Params, has_unit_scale: bool = False
    ) -> Estimate:
        """Return `solution`, the regression on `x`, with the covariance that `params` selects."""
        variance = 1.0 if has_unit_scale else self.estimate_variance(solution, residuals)
        df = math.inf if has_unit_scale else self.count_residual_df(solution)
        classical = Estimate(solution.coef, solution.factor, np.array(math.sqrt(variance)), df)
        absorbed = AbsorbedParameters(self.absorbed_rank)
        if self.fixed_effects and params["covariance"] == "hc3":
            absorbed = replace(absorbed, leverage=self.compute_absorbed_leverage(require_exact=True))
        elif self.fixed_effects and params["covariance"] == "cluster":
            absorbed = replace(absorbed, count=self._unnested_rank)
        return with_covariance(
            classical, x, residuals, self.weights, self.problem, params, self.task, absorbed
        )

    @cached_property
    def _unnested_rank(self) -> int:
        """`absorbed_rank` without the levels nested in clusters, which the cluster count already covers."""
        effects = self.fixed_effects
        assert effects
        nested_count = sum(
            level_count - 1
            for factor, level_count in enumerate(effects.level_counts)
            if any(effects.is_nested(factor, codes) for codes in self.problem.cluster_codes)
        )
        return max(self.absorbed_rank - nested_count, 1)


def build_regression(
    problem: TrainingData, y: Floats, weights: Floats | None, params: Params, task: Task
) -> Regression:
    task, x = task.without_progress(), problem.x[:, : count_slopes(problem)]
    instruments = x[:, :0] if problem.instruments is None else problem.instruments
    if (effects := build_fixed_effects(problem, weights)) is None:
        has_intercept, means = params["fit_intercept"], np.empty((0, 0))
        return Regression(problem, weights, y, x, instruments, has_intercept, None, means, task)
    demeaned, stop = effects.demean_columns([y, *x.T, *instruments.T], task), x.shape[1] + 1
    y, x, instruments = demeaned.residuals[:, 0], demeaned.residuals[:, 1:stop], demeaned.residuals[:, stop:]
    return Regression(problem, weights, y, x, instruments, False, effects, demeaned.effects[:, :stop], task)


def format_absorbed_names(inputs: ModelInput) -> str:
    return quote_names([term.name for term in get_absorbed_terms(inputs)])


def quote_names(names: Sequence[str]) -> str:
    return formatting.format_list([f"'{name}'" for name in names])
