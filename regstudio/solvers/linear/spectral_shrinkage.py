"""Ridge regression and gradient descent. Both shrink the least-squares fit along the principal axes."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import (
    compute_eigh,
    compute_gram,
    compute_squared_norms,
    compute_svd,
    make_spd_solver,
    multiply_matrices,
)
from regstudio.solvers.linear.standardized_problem import StandardizedProblem
from regstudio.solvers.tie_breaking import find_first_minimum

_EPSILON = np.finfo(float).eps
_MAX_SVD_SIZE = 64
# Cross products would lose the short columns if squared lengths differed by more than this.
_MAX_NORM_RATIO = 1e6


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The variance along each principal axis, the axes as rows, and least squares' coefficient on each."""

    variances: Floats
    axes: Floats
    optimum: Floats
    min_error: float

    def compute_coefficients(self, shrinkage: Floats) -> Floats:
        """Scale the least-squares coefficient of each axis by the factors in each row of `shrinkage`."""
        coefficients: Floats = (shrinkage * self.optimum) @ self.axes
        return coefficients

    def compute_errors(self, shrinkage: Floats) -> Floats:
        errors: Floats = self.min_error + (1 - shrinkage) ** 2 @ (self.variances * self.optimum**2)
        return errors

    def compute_ridge_shrinkage(self, penalties: Floats) -> Floats:
        return self.variances / (self.variances + penalties[:, None])

    def compute_descent_shrinkage(self, rates: Floats, epochs: Floats) -> Floats:
        """An epoch multiplies the distance left along an axis by `1 - rate * variance`, exactly."""
        shrinkage: Floats = 1 - (1 - rates[:, None] * self.variances) ** epochs[:, None]
        return shrinkage

    @property
    def max_variance(self) -> float:
        return float(self.variances.max(initial=0.0)) or 1.0


def compute_spectrum(problem: StandardizedProblem, task: Task) -> Spectrum:
    x, y = problem.x, problem.y
    squares = compute_squared_norms(x.T)
    is_ill_scaled = squares.max() > _MAX_NORM_RATIO * squares.min(initial=np.inf, where=squares > 0)
    if is_ill_scaled or min(x.shape) <= _MAX_SVD_SIZE:
        left, singular, axes = compute_svd(x, task)
        is_nonzero = singular > singular.max(initial=0.0) * _EPSILON * (
            max(x.shape) if is_ill_scaled else 1e5
        )
        variances, axes, xty = singular[is_nonzero] ** 2, axes[is_nonzero], (y @ left * singular)[is_nonzero]
    else:
        is_wide = len(x) < x.shape[1]
        variances, vectors = compute_eigh(compute_gram(x.T if is_wide else x, task), task)
        is_nonzero = variances > variances.max() * _EPSILON * len(variances)
        variances, axes = variances[is_nonzero], vectors.T[is_nonzero]
        if is_wide:
            axes = multiply_matrices(axes / np.sqrt(variances)[:, None], x, task)
        xty = axes @ (y @ x)
    axes *= squares > 0
    optimum = xty / variances
    return Spectrum(variances, axes, optimum, max(0.0, problem.variance - float(xty @ optimum)))


def compute_ridge_path(problem: StandardizedProblem, penalties: Floats, task: Task) -> Floats:
    """Return the scaled ridge coefficients for each of `penalties`, added to the mean squared error."""
    x, y = problem.x, problem.y
    if (
        len(penalties) > 1
        or min(x.shape) <= _MAX_SVD_SIZE
        or penalties[0] < 1e-11 * compute_squared_norms(x.T).sum()
    ):
        spectrum = compute_spectrum(problem, task)
        return spectrum.compute_coefficients(spectrum.compute_ridge_shrinkage(penalties))
    is_wide = len(x) < x.shape[1]
    gram = compute_gram(x.T if is_wide else x, task)
    gram[np.diag_indices_from(gram)] += penalties[0]
    solve = make_spd_solver(gram, task)
    return np.atleast_2d(solve(y) @ x if is_wide else solve(y @ x))


def fit_ridge_gcv(problem: StandardizedProblem, task: Task) -> tuple[float, Floats]:
    """Return the penalty with the lowest generalized cross-validation error, and its coefficients."""
    spectrum = compute_spectrum(problem, task)
    min_variance = spectrum.variances.min(initial=spectrum.max_variance)
    interpolates = len(spectrum.variances) >= problem.df
    penalties = np.geomspace(
        1e3 * spectrum.max_variance, (1e-2 if interpolates else 1e-6) * min_variance, 120
    )
    shrinkage = spectrum.compute_ridge_shrinkage(penalties)
    scores = spectrum.compute_errors(shrinkage) / np.maximum(problem.df - shrinkage.sum(axis=1), 1e-9) ** 2
    best = find_first_minimum(scores)
    return float(penalties[best]), spectrum.compute_coefficients(shrinkage[best])
