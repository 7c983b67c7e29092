"""Linear mixed models by REML or ML, and generalized ones by the Laplace approximation.

The notation is that of Bates et al. (2015): the random effects are Λu, and u is spherical.
"""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.linear.families import Family, Link
from regstudio.solvers.mixed.factorization import Factorization
from regstudio.solvers.mixed.optimization import Evaluation, FactorParameters, minimize_deviance
from regstudio.solvers.mixed.structure import RandomStructure

_MAX_NEWTON_STEPS, _MAX_HALVINGS = 100, 40
# The squared Newton decrement of the conditional modes.
_MODE_TOLERANCE = 1e-15
_MIN_START_VARIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class MixedFit:
    coef: Floats
    coef_covariance: Floats
    # Λ, with negligible entries set to 0. The covariance of one level's effects is `variance * Λ @ Λ.T`.
    factor: Floats
    variance: float
    # The conditional modes Λu, and their derivatives with respect to `-coef`.
    effects: Floats
    sensitivities: Floats
    factorization: Factorization
    # -2 log-likelihood. For a generalized model it omits the saturated model's log-likelihood.
    deviance: float
    # The derivatives of `coef_covariance` along uncorrelated variance parameters of unit standard error.
    covariance_derivatives: Floats
    converged: bool
    # Whether a variance is unbounded relative to the residual variance.
    is_degenerate: bool


def fit_linear_mixed(
    structure: RandomStructure, x: Floats, y: Floats, weights: Floats, is_reml: bool, task: Task
) -> MixedFit:
    """Minimize the profiled deviance. `x` must be well conditioned, and `y` should be residuals on it."""
    data, quiet_task = np.column_stack([x, y]), task.without_progress()
    weighted = data * weights[:, None]
    gram, moments = data.T @ weighted, structure.matrix.T @ weighted
    df = len(y) - x.shape[1] * is_reml
    constant = df * (1 + math.log(2 * math.pi)) - float(np.log(weights).sum())
    mapping = FactorParameters(structure, float(weights.sum()))
    task.check_cancelled()
    structure, weights = structure.compress_rows(weights, quiet_task)
    z_gram = structure.matrix.T @ structure.matrix.multiply(weights[:, None]).tocsr()
    weighted_z = structure.z * weights[:, None]

    def evaluate(parameters: Floats) -> Evaluation[tuple[Factorization, Floats, Floats, float]]:
        factor = mapping.build_factor(parameters)
        factorization = Factorization(structure, factor, weights, quiet_task)
        spherical = factorization.solve_system(structure.scale_effects(factor.T, moments))
        effects = structure.scale_effects(factor, spherical)
        reduced = gram - moments.T @ effects
        inverse = np.linalg.inv(reduced[:-1, :-1])
        contrast = np.append(-inverse @ reduced[:-1, -1], 1)
        variance = max(float(contrast @ reduced @ contrast), 1e-15 * gram[-1, -1]) / df
        deviance = factorization.log_determinant + df * math.log(variance) + constant
        # The derivative of the deviance with respect to `reduced`.
        multipliers = np.outer(contrast, contrast) / variance
        if is_reml:
            deviance += np.linalg.slogdet(reduced[:-1, :-1])[1]
            multipliers[:-1, :-1] += inverse
        gradient = factorization.compute_log_determinant_gradient(weighted_z)
        gradient -= 2 * structure.sum_outer_products(moments - z_gram @ effects, spherical @ multipliers)
        details = factorization, effects, contrast, variance
        return Evaluation(
            deviance, mapping.convert_gradient(parameters, gradient), details, variance * inverse
        )

    minimum = minimize_deviance(evaluate, mapping.start, mapping.limits, task)
    factorization, effects, contrast, variance = minimum.evaluation.details
    return MixedFit(
        -contrast[:-1],
        minimum.evaluation.tracked,
        mapping.round_to_boundary(factorization.factor),
        variance,
        effects @ contrast,
        effects[:, :-1],
        factorization,
        float(minimum.evaluation.deviance),
        np.tensordot(minimum.covariance_root, minimum.tracked_derivatives, (0, 0)),
        minimum.converged,
        mapping.is_near_limit(minimum.parameters),
    )


@dataclass(frozen=True, eq=False)
class GeneralizedProblem:
    """The rows of a model whose `link` is canonical for its `family`."""

    structure: RandomStructure
    x: Floats
    y: Floats
    weights: Floats
    offset: Floats
    family: Family
    link: Link


@dataclass(frozen=True, eq=False)
class _Modes:
    spherical: Floats
    # The family's deviance plus the squared norm of `spherical`.
    penalized_deviance: float
    scores: Floats
    working_weights: Floats
    # The derivative of the log of `working_weights` with respect to the linear predictor.
    weight_slopes: Floats | float
    factorization: Factorization


def _find_modes(
    problem: GeneralizedProblem, factor: Floats, fixed: Floats, start: Floats, task: Task
) -> _Modes:
    """Find the conditional modes by Newton's method, for the linear predictor's fixed part `fixed`."""
    structure, weights = problem.structure, problem.weights

    def evaluate(spherical: Floats) -> tuple[Floats, Floats, float]:
        task.check_cancelled()
        eta = fixed + structure.matrix @ structure.scale_effects(factor, spherical)
        means = problem.link.mean(eta)
        return eta, means, float(weights @ problem.family.deviance(problem.y, means) + spherical @ spherical)

    spherical, (eta, means, deviance) = start, evaluate(start)
    if (at_zero := evaluate(np.zeros(len(start))))[2] < deviance:
        spherical, (eta, means, deviance) = np.zeros(len(start)), at_zero
    previous_decrement = math.inf
    for _ in range(_MAX_NEWTON_STEPS):
        variances, slopes = problem.link.derivatives(eta, means)
        scores, working_weights = weights * (problem.y - means), weights * variances
        factorization = Factorization(structure, factor, working_weights, task)
        modes = _Modes(spherical, deviance, scores, working_weights, slopes, factorization)
        gradient = structure.scale_effects(factor.T, structure.matrix.T @ scores) - spherical
        step = factorization.solve_system(gradient)
        decrement = float(step @ gradient)
        if decrement < _MODE_TOLERANCE or previous_decrement <= decrement < 1e-8:
            break
        for _ in range(_MAX_HALVINGS):
            if (trial := evaluate(spherical + step))[2] <= deviance + 1e-10 * abs(deviance):
                break
            step /= 2
        spherical, (eta, means, deviance), previous_decrement = spherical + step, trial, decrement
    return modes


def _compute_sensitivities(problem: GeneralizedProblem, modes: _Modes) -> tuple[Floats, Floats]:
    """Return the derivatives of the effects with respect to minus the coefficients, and Z'WX."""
    structure, factor = problem.structure, modes.factorization.factor
    moments = structure.matrix.T @ (problem.x * modes.working_weights[:, None])
    spherical = modes.factorization.solve_system(structure.scale_effects(factor.T, moments))
    return structure.scale_effects(factor, spherical), moments


def fit_generalized_mixed(problem: GeneralizedProblem, start_coef: Floats, task: Task) -> MixedFit:
    """Minimize the Laplace deviance over the covariance factor and the coefficients, from `start_coef`."""
    structure, x, z, quiet_task = (
        problem.structure,
        problem.x,
        problem.structure.matrix,
        task.without_progress(),
    )
    start_eta = problem.offset + x @ start_coef
    variances = problem.link.derivatives(start_eta, problem.link.mean(start_eta))[0]
    start_weights = problem.weights * np.maximum(variances, _MIN_START_VARIANCE)
    mapping = FactorParameters(structure, float(start_weights.sum()))
    count, spherical = len(mapping.start), np.zeros(structure.effect_count)
    modes = _find_modes(problem, mapping.build_factor(mapping.start), start_eta, spherical, quiet_task)
    sensitivities, moments = _compute_sensitivities(problem, modes)
    floored_weights = np.maximum(modes.working_weights, problem.weights * _MIN_START_VARIANCE)
    information = x.T @ (x * floored_weights[:, None]) - moments.T @ sensitivities
    # In this basis the Hessian for the coefficients is near the identity.
    basis = np.linalg.inv(np.linalg.cholesky(2 * information)).T

    def evaluate(parameters: Floats) -> Evaluation[_Modes]:
        nonlocal spherical
        factor, fixed = mapping.build_factor(parameters[:count]), start_eta + x @ (basis @ parameters[count:])
        modes = _find_modes(problem, factor, fixed, spherical, quiet_task)
        spherical, factorization, weights = modes.spherical, modes.factorization, modes.working_weights
        # The log determinant depends on the linear predictor directly, and through the modes.
        direct = weights * modes.weight_slopes * factorization.compute_row_variances()
        adjoint = factorization.solve_system(structure.scale_effects(factor.T, z.T @ direct))
        eta_gradient = direct - weights * (z @ structure.scale_effects(factor, adjoint)) - 2 * modes.scores
        factor_gradient = (
            factorization.compute_log_determinant_gradient(structure.z * weights[:, None])
            + structure.sum_outer_products(z.T @ eta_gradient, spherical)
            + structure.sum_outer_products(z.T @ modes.scores, adjoint)
        )
        gradient = mapping.convert_gradient(parameters[:count], factor_gradient)
        deviance = modes.penalized_deviance + factorization.log_determinant
        return Evaluation(deviance, np.append(gradient, eta_gradient @ x @ basis), modes, np.zeros(0))

    start = np.append(mapping.start, np.zeros(len(basis)))
    minimum = minimize_deviance(evaluate, start, np.append(mapping.limits, np.full(len(basis), np.inf)), task)
    modes = minimum.evaluation.details
    # A coefficient that diverges has no curvature, and gets a very large standard error.
    root = basis @ minimum.eigenvectors[count:] * np.sqrt(2 / np.maximum(np.abs(minimum.eigenvalues), 1e-10))
    return MixedFit(
        start_coef + basis @ minimum.parameters[count:],
        root @ root.T,
        mapping.round_to_boundary(modes.factorization.factor),
        1.0,
        structure.scale_effects(modes.factorization.factor, modes.spherical),
        _compute_sensitivities(problem, modes)[0],
        modes.factorization,
        minimum.evaluation.deviance,
        np.zeros((0, *basis.shape)),
        minimum.converged,
        mapping.is_near_limit(minimum.parameters[:count]),
    )
