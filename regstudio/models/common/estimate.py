"""Coefficient estimates with their covariance, and the Wald tables and intervals derived from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Array, Floats, Mask
from regstudio.core.task import Task
from regstudio.models.outputs import INTERCEPT, Coefficients
from regstudio.solvers.linalg.blocked import compute_squared_norms
from regstudio.solvers.linalg.row_blocks import Matrix, map_blocks
from regstudio.solvers.linear.least_squares import GramFactor


@dataclass(frozen=True, eq=False)
class Estimate:
    """Coefficients and their covariance. `coef[0]` is the intercept, and columns not retained have 0."""

    coef: Floats
    factor: GramFactor
    # Square root of the covariance in `factor`'s whitened coordinates: a matrix, or a scalar if isotropic.
    cov_factor: Floats
    # Degrees of freedom of the t distribution for tests and intervals; infinite for the normal.
    df: float

    def to_state(self) -> dict[str, Array]:
        return {
            "intercept": np.array(self.coef[0]),
            "coef": np.where(self.factor.retained[1:], self.coef[1:], np.nan),
            "shift": self.factor.shift,
            "kept": self.factor.retained,
            "root": self.factor.root,
            "spread": self.cov_factor,
            "df": np.array(self.df, dtype=float),
        }

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> Estimate:
        factor = GramFactor(state["shift"], state["kept"], state["root"])
        coef = np.append(state["intercept"], np.nan_to_num(state["coef"]))
        return Estimate(coef, factor, state["spread"], float(state["df"]))

    @property
    def has_covariance(self) -> bool:
        return self.df > 0 and bool(np.isfinite(self.cov_factor).all())

    def compute_covariance_root(self) -> Floats:
        return self.factor.unshift_coefficients(np.dot(self.factor.root, self.cov_factor))

    def build_table(self, names: Sequence[str], level: float, link: str = "identity") -> Coefficients:
        se = np.sqrt(compute_squared_norms(self.compute_covariance_root()))
        return build_wald_table(names, self.coef, se, self.factor.retained, self.df, level, link)

    def compute_half_width(self, x: Matrix, level: float, noise_variance: float = 0.0) -> Floats:
        """Return the interval half-width of each row's linear predictor, with `noise_variance` added."""

        def compute_variance(rows: slice) -> Floats:
            whitened = self.factor.whiten_rows(x[rows])
            if self.cov_factor.ndim:
                return compute_squared_norms(whitened @ self.cov_factor)
            return compute_squared_norms(whitened) * self.cov_factor**2

        variance = map_blocks(compute_variance, x.shape, Task(jobs=1))
        return compute_critical_value(level, self.df) * np.sqrt(variance + noise_variance)


def compute_critical_value(level: float, df: float) -> float:
    from scipy import special

    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def build_wald_table(
    names: Sequence[str],
    coef: Floats,
    se: Floats,
    independent_mask: Mask,
    df: float,
    level: float,
    link: str = "identity",
) -> Coefficients:
    from scipy import special

    term_slice = slice(0 if independent_mask[0] else 1, None)
    estimate, se = (np.where(independent_mask, values, np.nan)[term_slice] for values in (coef, se))
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / se
    is_normal = math.isinf(df)
    tail = special.ndtr(-np.abs(statistic)) if is_normal else special.stdtr(df, -np.abs(statistic))
    half_width = compute_critical_value(level, df) * se
    return Coefficients(
        (INTERCEPT, *names)[term_slice],
        estimate,
        se,
        statistic,
        2 * tail,
        estimate - half_width,
        estimate + half_width,
        "z" if is_normal else "t",
        link,
    )


def get_aliasing_warnings(aliased_names: Sequence[str]) -> tuple[str, ...]:
    if not aliased_names:
        return ()
    names = formatting.format_list(aliased_names)
    verb = "was left out: it is" if len(aliased_names) == 1 else "were left out: each is"
    return (f"{names} {verb} constant or a combination of earlier terms (aliased).",)


def get_rank_warnings(names: Sequence[str], factor: GramFactor, row_count: int) -> tuple[str, ...]:
    """Return warnings for aliased terms and for zero residual degrees of freedom."""
    aliased = [
        name for name, is_independent in zip(names, factor.retained[1:], strict=True) if not is_independent
    ]
    warnings = list(get_aliasing_warnings(aliased))
    if row_count <= factor.rank:
        warnings.append(
            "There are as many coefficients as rows, so the fit passes through every row and says nothing "
            "of new ones. Use fewer terms, or a penalised model such as ridge."
        )
    return tuple(warnings)


def count_used_rows(y: Floats, weights: Floats | None) -> int:
    """Return the number of rows with nonzero weight, which is the sample size that R uses."""
    return len(y) if weights is None else int(np.count_nonzero(weights))


def compute_mean_weight(weights: Floats | None) -> float:
    """Return the mean of the nonzero `weights`, or 1 for an unweighted fit."""
    return 1.0 if weights is None else float(weights.sum() / np.count_nonzero(weights))


def apply_weights(values: Floats, weights: Floats | None) -> Floats:
    return values if weights is None else values * weights
