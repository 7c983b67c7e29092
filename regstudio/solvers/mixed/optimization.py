"""The parameterization of the covariance factor, and the minimization of a mixed model's deviance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.mixed.structure import RandomStructure

# These tolerances apply to parameters that are scaled so that the deviance's Hessian is near the identity.
_GRADIENT_TOLERANCE = 5e-4
_DIFFERENCE_STEP = 1e-4
_NEWTON_DECREMENT, _CONVERGED_DECREMENT = 1e-9, 1e-2
_MIN_EIGENVALUE = 1e-5
_MAX_ITERATIONS, _MAX_NEWTON_STEPS, _MAX_RESTARTS = 500, 6, 3
# Standard deviations of effects, in standard errors of a group's mean.
_MAX_RATIO, _ZERO_RATIO = 1e6, 1e-3


class FactorParameters:
    """Maps unconstrained parameters to Λ, with a lower triangle per term, for columns of unit mean square.

    An entry is `unit * sinh(parameter / scale)`, which makes the deviance nearly quadratic from 0 to very
    large variances. The sign of a column of Λ has no effect, so a variance of 0 is an interior minimum.
    """

    def __init__(self, structure: RandomStructure, total_weight: float) -> None:
        widths = [width for grouping in structure.groupings for width in grouping.term_widths]
        self._mask = linalg.block_diag(*(np.tri(width) for width in widths)).astype(bool)
        level_counts = np.repeat(
            [np.count_nonzero(np.bincount(grouping.codes)) for grouping in structure.groupings],
            [grouping.z.shape[1] for grouping in structure.groupings],
        )
        rows, columns = np.nonzero(self._mask)
        self._units, self._scales = (
            np.sqrt(level_counts / total_weight)[rows],
            2 * np.sqrt(level_counts)[rows],
        )
        self.start: Floats = self._scales * np.arcsinh(np.maximum(0.4 / self._units, 1)) * (rows == columns)
        self.limits: Floats = self._scales * np.arcsinh(_MAX_RATIO)

    def build_factor(self, parameters: Floats) -> Floats:
        factor = np.zeros(self._mask.shape)
        factor[self._mask] = self._units * np.sinh(parameters / self._scales)
        return factor

    def convert_gradient(self, parameters: Floats, factor_gradient: Floats) -> Floats:
        slopes: Floats = self._units * np.cosh(parameters / self._scales) / self._scales
        return slopes * np.extract(self._mask, factor_gradient)

    def round_to_boundary(self, factor: Floats) -> Floats:
        """Return `factor` with its negligible entries set to 0."""
        rounded = factor.copy()
        rounded[self._mask] *= np.abs(factor[self._mask]) >= _ZERO_RATIO * self._units
        return rounded

    def is_near_limit(self, parameters: Floats) -> bool:
        return bool((np.abs(parameters) > 0.9 * self.limits).any())


@dataclass(frozen=True, eq=False)
class Evaluation[Details]:
    deviance: float
    gradient: Floats
    details: Details
    # An array whose derivatives at the minimum are required.
    tracked: Floats


@dataclass(frozen=True, eq=False)
class Minimum[Details]:
    parameters: Floats
    evaluation: Evaluation[Details]
    # The eigendecomposition of the deviance's Hessian.
    eigenvalues: Floats
    eigenvectors: Floats
    # Parameters × the shape of `Evaluation.tracked`.
    tracked_derivatives: Floats
    converged: bool

    @property
    def covariance_root(self) -> Floats:
        """A square root of the parameters' covariance, without the directions of constant deviance."""
        is_curved = self.eigenvalues > _MIN_EIGENVALUE
        return self.eigenvectors[:, is_curved] * np.sqrt(2 / self.eigenvalues[is_curved])


def minimize_deviance[Details](
    evaluate: Callable[[Floats], Evaluation[Details]], start: Floats, limits: Floats, task: Task
) -> Minimum[Details]:
    """Minimize by L-BFGS-B within ±`limits`, and refine by Newton steps. Restart from a saddle point."""
    latest: dict[bytes, Evaluation[Details]] = {}
    evaluation_count = 0

    def evaluate_once(parameters: Floats) -> Evaluation[Details]:
        nonlocal evaluation_count
        if (key := parameters.tobytes()) not in latest:
            evaluation_count += 1
            task.report_progress(evaluation_count / (evaluation_count + 8 + len(start)))
            latest.clear()
            latest[key] = evaluate(parameters)
        return latest[key]

    def compute_objective(parameters: Floats) -> tuple[float, Floats]:
        evaluation = evaluate_once(parameters)
        return evaluation.deviance, evaluation.gradient

    options = {"gtol": _GRADIENT_TOLERANCE, "ftol": 1e-14, "maxiter": _MAX_ITERATIONS, "maxcor": 30}
    for _ in range(_MAX_RESTARTS):
        bounds = optimize.Bounds(-limits, limits)
        result = optimize.minimize(
            compute_objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        minimum = _refine_minimum(evaluate_once, result.x, limits)
        if minimum.converged:
            break
        start = minimum.parameters + 0.5 * minimum.eigenvectors[:, 0]
    return minimum


def _refine_minimum[Details](
    evaluate: Callable[[Floats], Evaluation[Details]], parameters: Floats, limits: Floats
) -> Minimum[Details]:
    current, differences, tracked_differences = evaluate(parameters), [], []
    for step in _DIFFERENCE_STEP * np.eye(len(parameters)):
        neighbor = evaluate(parameters + step)
        differences.append(neighbor.gradient - current.gradient)
        tracked_differences.append(neighbor.tracked - current.tracked)
    hessian = np.array(differences) / _DIFFERENCE_STEP
    eigenvalues, eigenvectors = np.linalg.eigh((hessian + hessian.T) / 2)
    is_curved = eigenvalues > _MIN_EIGENVALUE
    inverse = (eigenvectors[:, is_curved] / eigenvalues[is_curved]) @ eigenvectors[:, is_curved].T
    decrement = current.gradient @ inverse @ current.gradient
    for _ in range(_MAX_NEWTON_STEPS):
        if decrement < _NEWTON_DECREMENT:
            break
        trial_parameters = np.clip(parameters - inverse @ current.gradient, -limits, limits)
        trial = evaluate(trial_parameters)
        trial_decrement = trial.gradient @ inverse @ trial.gradient
        if not (trial_decrement < decrement and trial.deviance < current.deviance + 1e-4):
            break
        parameters, current, decrement = trial_parameters, trial, trial_decrement
    converged = bool(decrement < _CONVERGED_DECREMENT and eigenvalues[0] > -1e-2)
    derivatives = np.array(tracked_differences) / _DIFFERENCE_STEP
    return Minimum(parameters, current, eigenvalues, eigenvectors, derivatives, converged)
