"""Selects the smoothing parameters of a penalized least-squares problem by restricted maximum likelihood."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task

_MAX_ITER = 100
_MAX_LOG_STEP = 4.0
_GRADIENT_TOLERANCE = 2e-3
# The range of a penalty relative to the information of its columns: from negligible to dominant.
_MIN_PENALTY_RATIO, _MAX_PENALTY_RATIO = 1e-7, 1e7
# Relative to `sum_of_squares`: below this, the residual sum of squares is rounding error.
_MIN_RSS_FRACTION = 1e-13


@dataclass(frozen=True, eq=False)
class _Evaluation:
    log_lambdas: Floats
    # -2 times the restricted log-likelihood, up to a constant.
    criterion: float
    coef: Floats
    rss: float
    cholesky: Floats


@dataclass(frozen=True, eq=False)
class RemlProblem:
    """The cross products of the penalized columns and the target, with the other columns projected out."""

    gram: Floats
    moments: Floats
    sum_of_squares: float
    # Smoothing parameters × columns: the diagonal of each penalty.
    penalties: Floats
    # The row count minus the number of unpenalized columns. None if the dispersion is fixed at 1.
    df: int | None
    # The gradient of the log determinant in the coefficients, on which a GLM's weights depend.
    determinant_gradient: Floats

    def select_smoothness(self, start: Floats | None, task: Task) -> Floats:
        """Return the optimal log smoothing parameters, by Newton's method."""
        if not len(self.penalties):
            return np.zeros(0)
        lower, initial, upper = self._compute_log_range()
        current = self._evaluate_criterion(initial if start is None else np.clip(start, lower, upper))
        for _ in range(_MAX_ITER):
            task.check_cancelled()
            gradient, hessian = self._compute_derivatives(current)
            is_free = np.where(gradient > 0, current.log_lambdas > lower, current.log_lambdas < upper)
            if not (np.abs(gradient[is_free]) > _GRADIENT_TOLERANCE).any():
                break
            is_free &= np.abs(gradient) > _GRADIENT_TOLERANCE / 10
            eigenvalues, eigenvectors = np.linalg.eigh(hessian[np.ix_(is_free, is_free)])
            # Absolute eigenvalues give a descent direction where the criterion is not convex.
            lengths = gradient[is_free] @ eigenvectors / np.maximum(np.abs(eigenvalues), 1e-8)
            step = np.zeros(len(gradient))
            step[is_free] = -eigenvectors @ np.clip(lengths, -_MAX_LOG_STEP, _MAX_LOG_STEP)
            for halvings in range(12):
                trial = self._evaluate_criterion(
                    np.clip(current.log_lambdas + step / 2**halvings, lower, upper)
                )
                if trial.criterion < current.criterion:
                    break
            else:
                break
            current = trial
        return current.log_lambdas

    def compute_initial_smoothness(self) -> Floats:
        """Return log smoothing parameters that leave each curve about half of its degrees of freedom."""
        return self._compute_log_range()[1] if len(self.penalties) else np.zeros(0)

    def solve_coefficients(self, log_lambdas: Floats) -> Floats:
        return self._evaluate_criterion(log_lambdas).coef if len(self.penalties) else np.zeros(0)

    def _compute_log_range(self) -> tuple[Floats, Floats, Floats]:
        """Return the lower bound, the initial value and the upper bound of each log smoothing parameter."""
        information = np.abs(self.gram.diagonal())
        information = np.maximum(information, 1e-6 * information.max() or 1.0)
        ranges = []
        for penalty in self.penalties:
            ratios = np.log(information[penalty > 0] / penalty[penalty > 0])
            ranges.append((ratios.min(), np.median(ratios), ratios.max()))
        lower, initial, upper = np.array(ranges).T
        return lower + math.log(_MIN_PENALTY_RATIO), initial, upper + math.log(_MAX_PENALTY_RATIO)

    def _evaluate_criterion(self, log_lambdas: Floats) -> _Evaluation:
        from scipy.linalg import cho_solve

        penalty = np.exp(log_lambdas) @ self.penalties
        cholesky = compute_regularized_cholesky(self.gram + np.diag(penalty))
        coef = cho_solve((cholesky, True), self.moments, check_finite=False)
        rss = max(float(self.sum_of_squares - coef @ self.moments), 0.0)
        rss += _MIN_RSS_FRACTION * self.sum_of_squares + 1e-300
        criterion = rss if self.df is None else self.df * math.log(rss)
        criterion += float(
            np.log(cholesky.diagonal() ** 2 / penalty).sum() + self.determinant_gradient @ coef
        )
        return _Evaluation(log_lambdas, criterion, coef, rss, cholesky)

    def _compute_derivatives(self, point: _Evaluation) -> tuple[Floats, Floats]:
        from scipy.linalg.lapack import dpotri

        inverse = np.tril(dpotri(point.cholesky, lower=True)[0])
        inverse += np.tril(inverse, -1).T
        scaled = np.exp(point.log_lambdas)[:, None] * self.penalties
        fractions, penalized_coef = scaled / scaled.sum(axis=0), scaled * point.coef
        rss_gradient = penalized_coef @ point.coef
        precision = 1.0 if self.df is None else self.df / point.rss
        gradient = precision * rss_gradient + scaled @ inverse.diagonal() - fractions.sum(axis=1)
        adjoint = scaled * (inverse @ self.determinant_gradient)
        gradient -= adjoint @ point.coef
        mixed = adjoint @ inverse @ penalized_coef.T
        hessian = np.diag(gradient) + fractions @ fractions.T - scaled @ (inverse * inverse) @ scaled.T
        hessian += mixed + mixed.T - 2 * precision * (penalized_coef @ inverse @ penalized_coef.T)
        if self.df is not None:
            hessian -= np.outer(precision * rss_gradient, rss_gradient / point.rss)
        return gradient, hessian


def compute_regularized_cholesky(matrix: Floats) -> Floats:
    """Return the lower Cholesky factor, increasing the diagonal if rounding makes `matrix` indefinite."""
    from scipy.linalg.lapack import dpotrf

    diagonal = np.abs(matrix.diagonal())
    for jitter in (0.0, 1e-12, 1e-9, 1e-6, 1e-3, 1.0):
        regularized = (
            matrix + np.diag(jitter * (diagonal + np.median(diagonal) + 1e-200)) if jitter else matrix
        )
        factor, status = dpotrf(regularized, lower=True, clean=True)
        if status == 0:
            return np.asarray(factor)
    raise FloatingPointError("The penalized information matrix is not positive definite.")
