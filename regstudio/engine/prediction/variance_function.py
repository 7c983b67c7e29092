"""Learns how the variance of residuals depends on a few covariates.

The log variance is a sum of piecewise linear terms, fitted by gamma regression of the squared residuals.
A term is added only if it is statistically significant and large, so homoscedastic residuals get none.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task

_SIGNIFICANCE_LEVEL = 0.01
# Once the variance is known to be unequal, a missed term costs more than a spurious one.
_LATER_SIGNIFICANCE_LEVEL = 0.05
_MIN_ROWS_PER_TERM = 15
_MAX_TERM_COUNT = 6
_MAX_RETESTED = 30
# The ratio of standard deviations across a term's range below which the term is not worth adding.
_MIN_SCALE_RATIO = 1.2
# A prior standard deviation of 2 on each coefficient of the log variance.
_RIDGE_PENALTY = 0.25
_COST_PER_COEFFICIENT = 3.0
_GRID_SIZE = 33
_LOG_SHIFTS = (0.03, 0.2)
_MAX_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class Covariate:
    values: Floats
    # If true, `values` are level codes.
    is_categorical: bool = False


@dataclass(frozen=True, eq=False)
class VarianceTerm:
    covariate_index: int
    knots: Floats
    # One row per basis function: its values at `knots`. It is constant beyond the outer knots.
    basis: Floats
    # If true, `knots` are level codes. Their order is arbitrary, so any other level gets no effect.
    is_categorical: bool = False

    def evaluate_basis(self, values: Floats) -> Floats:
        if self.is_categorical:
            return np.asarray(self.basis @ (self.knots[:, None] == values))
        return np.array([np.interp(values, self.knots, heights) for heights in self.basis])


@dataclass(frozen=True, eq=False)
class VarianceFunction:
    terms: tuple[VarianceTerm, ...]
    # The intercept, then the terms' basis functions in order.
    coefficients: Floats
    covariance: Floats

    def predict_variance(self, get_values: Callable[[int], Floats], row_count: int, z_score: float) -> Floats:
        """Return each row's variance, inflated for its estimation error as Student's t is at `z_score`.

        `get_values` maps a covariate's index to its values.
        """
        blocks = [term.evaluate_basis(get_values(term.covariate_index)) for term in self.terms]
        design = np.vstack([np.ones(row_count), *blocks])
        estimation_variance = np.minimum(((self.covariance @ design) * design).sum(axis=0), 1.0)
        variance: Floats = np.exp(self.coefficients @ design + (z_score**2 + 1) * estimation_variance / 4)
        return variance


def fit_variance_function(residuals: Floats, covariates: Sequence[Covariate], task: Task) -> VarianceFunction:
    """Select terms by forward selection. `residuals` must be finite and not all zero."""
    row_count, mean_square = len(residuals), float(np.mean(residuals**2))
    # The floor keeps the likelihood bounded where a group of rows is fitted exactly.
    squares = residuals**2 / mean_square + 1e-8
    design, coefficients = np.ones((1, row_count)), np.zeros(1)
    terms: list[VarianceTerm] = []
    candidates = {
        index: covariate for index, covariate in enumerate(covariates) if np.ptp(covariate.values) > 0
    }
    test_count = max(len(candidates), 1)
    for _ in range(min(_MAX_TERM_COUNT, row_count // _MIN_ROWS_PER_TERM)):
        abs_residuals = np.sqrt(squares * np.exp(-(coefficients @ design)))
        # Clip, so that one outlier is not detected as a trend.
        abs_residuals = np.minimum(abs_residuals, 3 * np.quantile(abs_residuals, 0.9))
        p_values = {
            index: _test_covariate(abs_residuals, covariate, task) for index, covariate in candidates.items()
        }
        threshold = (_LATER_SIGNIFICANCE_LEVEL if terms else _SIGNIFICANCE_LEVEL) / test_count
        significant = sorted(
            (index for index in p_values if p_values[index] < threshold), key=p_values.__getitem__
        )
        # On a wide table, later rounds test only the covariates that came closest.
        candidates = {i: candidates[i] for i in sorted(p_values, key=p_values.__getitem__)[:_MAX_RETESTED]}
        fits = []
        for index in significant[:2]:
            for term in _generate_terms(index, candidates[index], row_count):
                task.check_cancelled()
                extended = np.vstack([design, term.evaluate_basis(candidates[index].values)])
                solution, loss = _fit_gamma_regression(extended, squares, coefficients)
                fits.append((loss + _COST_PER_COEFFICIENT * len(term.basis), term, extended, solution))
        if not fits:
            break
        _, term, extended, solution = min(fits, key=lambda fit: fit[0])
        del candidates[term.covariate_index]
        if np.ptp(solution[len(design) :] @ extended[len(design) :]) > 2 * math.log(_MIN_SCALE_RATIO):
            terms.append(term)
            design, coefficients = extended, solution
    dispersion = max(float(np.var(squares * np.exp(-(coefficients @ design)))), 2.0)
    covariance = dispersion * np.linalg.inv(design @ design.T + np.diag(_build_penalties(len(design))))
    coefficients[0] += math.log(mean_square)
    return VarianceFunction(tuple(terms), coefficients, covariance)


def _test_covariate(abs_residuals: Floats, covariate: Covariate, task: Task) -> float:
    """Return the p-value of `abs_residuals` having the same mean throughout `covariate`."""
    task.check_cancelled()
    values, centered = covariate.values, abs_residuals - abs_residuals.mean()
    if (total := float(centered @ centered)) <= 1e-18 * len(abs_residuals):
        return 1.0
    if covariate.is_categorical:
        groups = values.astype(np.intp)
    else:
        lower, *quartiles, upper = np.quantile(values, [0.02, 0.25, 0.5, 0.75, 0.98])
        groups = np.searchsorted(quartiles, values)
    counts = np.bincount(groups)
    between = float((np.bincount(groups, centered) ** 2 / np.maximum(counts, 1)).sum())
    p_value = _compute_f_p_value(between / total, int(np.count_nonzero(counts)) - 1, len(abs_residuals))
    if covariate.is_categorical or lower == upper:
        return p_value
    trend = np.clip(values, lower, upper)
    r_squared = float(np.corrcoef((trend - lower) / (upper - lower), centered)[0, 1] ** 2)
    # A monotone trend is the usual case, so it gets most of the significance level.
    return min(p_value / 0.25, _compute_f_p_value(r_squared, 1, len(abs_residuals)) / 0.75)


def _compute_f_p_value(r_squared: float, df: int, row_count: int) -> float:
    from scipy import special

    if df < 1 or row_count - df < 2:
        return 1.0
    return float(special.betainc((row_count - df - 1) / 2, df / 2, 1 - min(r_squared, 1.0)))


def _generate_terms(index: int, covariate: Covariate, row_count: int) -> Iterator[VarianceTerm]:
    """Yield the candidate shapes: a value per level, or else linear, logarithmic and free-form."""
    if covariate.is_categorical:
        levels = np.unique(covariate.values)
        yield VarianceTerm(index, levels, np.eye(len(levels)), is_categorical=True)
        return
    grid = np.unique(np.quantile(covariate.values, np.linspace(0, 1, _GRID_SIZE), method="nearest"))
    unit = (grid - grid[0]) / np.ptp(grid)
    shapes = [unit]
    if len(grid) > 2:
        shapes += [np.log(side + shift) for side in (unit, 1 - unit) for shift in _LOG_SHIFTS]
        shapes += [np.log(grid)] if grid[0] > 0 and grid[-1] > 2 * grid[0] else []
    for shape in shapes:
        yield VarianceTerm(index, grid, ((shape - shape.mean()) / shape.std())[None])
    for knot_count in (3, 5, 9):
        if len(grid) >= knot_count and row_count >= _MIN_ROWS_PER_TERM * knot_count:
            knots = grid[np.linspace(0, len(grid) - 1, knot_count).round().astype(int)]
            yield VarianceTerm(index, knots, np.eye(knot_count))


def _build_penalties(coefficient_count: int) -> Floats:
    return np.append(0.0, np.full(coefficient_count - 1, _RIDGE_PENALTY))


def _fit_gamma_regression(design: Floats, squares: Floats, start: Floats) -> tuple[Floats, float]:
    """Return the coefficients of the log variance and the penalized loss, by damped Newton iteration."""
    penalties = _build_penalties(len(design))

    def compute_loss(coefficients: Floats) -> tuple[float, Floats]:
        log_variance = np.clip(coefficients @ design, -100, 100)
        ratios = squares * np.exp(-log_variance)
        return float(ratios.sum() + log_variance.sum() + penalties @ coefficients**2), ratios

    coefficients = np.append(start, np.zeros(len(design) - len(start)))
    loss, ratios = compute_loss(coefficients)
    for _ in range(_MAX_ITERATIONS):
        gradient = design @ (ratios - 1) - 2 * penalties * coefficients
        step = np.linalg.solve((design * ratios) @ design.T + np.diag(2 * penalties), gradient)
        if gradient @ step < 1e-4:
            break
        while (trial := compute_loss(coefficients + step))[0] > loss:
            step /= 2
        coefficients, (loss, ratios) = coefficients + step, trial
    return coefficients, loss
