"""Finds starting values by a seeded population search with variable projection.

Parameters that enter the model linearly are solved exactly for every draw of the others. The best draws then
take Levenberg-Marquardt steps together, as one array operation. Later rounds redraw one or two parameters of
the best candidate, which moves a misplaced peak or period while the rest stay fitted.
"""

from collections.abc import Callable

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.solvers.nonlinear.problem import Problem, compute_sum_of_squares, normalize_columns

# (generator, count) -> count × parameters
type Sampler = Callable[[np.random.Generator, int], Floats]

_MAX_ITERATIONS = 60
_MIN_RELATIVE_GAIN = 1e-5
_MAX_ROUNDS = 10


def search_parameters(
    problem: Problem, is_linear: Mask, draw_candidates: Sampler, is_thorough: bool, task: Task
) -> Floats | None:
    """Return the best parameters found, or None if the model is undefined for every draw.

    Without `is_thorough` there is one small round, which suffices for a sampler that knows the model.
    """
    rng, is_linear = np.random.default_rng(0), is_linear & problem.free_mask
    nonlinear_indices = np.flatnonzero(problem.free_mask & ~is_linear)
    nonlinear_count = len(nonlinear_indices)
    draw_count = 1 + (200 if is_thorough else 60) * min(nonlinear_count, 4)
    elite_count = 1 + (6 if is_thorough or nonlinear_count > 2 else 2) * min(nonlinear_count, 4)
    max_stalled_rounds = min(nonlinear_count - 1, 3) if is_thorough else 0
    best, best_loss, stalled_rounds = None, np.inf, 0
    for _ in range(_MAX_ROUNDS):
        candidates = np.clip(draw_candidates(rng, draw_count), problem.lower, problem.upper)
        groups = [candidates]
        if best is not None:
            is_redrawn = np.zeros(candidates.shape, bool)
            is_redrawn[np.arange(draw_count), rng.choice(nonlinear_indices, (2, draw_count))] = True
            groups.append(np.where(is_redrawn, candidates, best))
        elites = []
        for group in groups:
            projected, losses = _project_linear(problem, is_linear, group)
            # Draws with equal losses are duplicates, or differ only where the model is saturated.
            distinct = np.unique(np.round(np.log(losses + 1e-300), 3), return_index=True)[1]
            elites.append(projected[distinct[np.isfinite(losses[distinct])][:elite_count]])
        if not len(population := np.concatenate(elites)):
            continue
        candidate, loss = refine_population(problem, is_linear, population, task)
        stalled_rounds = 0 if loss < 0.999 * best_loss else stalled_rounds + 1
        if loss < best_loss:
            best, best_loss = candidate, loss
        if stalled_rounds >= max_stalled_rounds or best_loss <= problem.rounding_error:
            break
    return best


def refine_population(
    problem: Problem, is_linear: Mask, population: Floats, task: Task
) -> tuple[Floats, float]:
    """Improve each row of `population`, and return the best with its sum of squares."""
    free = problem.free_mask
    population, losses = _project_linear(problem, is_linear & free, population)
    damping, active = np.full(len(population), 1e-2), np.flatnonzero(np.isfinite(losses))
    for _ in range(_MAX_ITERATIONS if (free & ~is_linear).any() else 0):
        task.check_cancelled()
        if not len(active):
            break
        trials = population[active]
        residuals, jacobian = problem.linearize(trials)
        # Undamped linear parameters give Kaufman's step for the projected problem.
        penalties = np.where(is_linear[free], 1e-13, damping[active, None])
        trials[:, free] += _solve_normal_equations(jacobian[..., free], residuals, penalties)
        trials, trial_losses = _project_linear(
            problem, is_linear & free, np.clip(trials, problem.lower, problem.upper)
        )
        gains = 1 - trial_losses / (losses[active] + 1e-300)
        improved = gains > 0
        population[active[improved]], losses[active[improved]] = trials[improved], trial_losses[improved]
        is_stationary = (np.abs(gains) < _MIN_RELATIVE_GAIN) & (damping[active] < 1e-4)
        damping[active] = np.maximum(damping[active] * np.where(improved, 0.1, 6), 1e-12)
        active = active[~is_stationary & (damping[active] < 1e3) & (losses[active] > problem.rounding_error)]
    return population[losses.argmin()], float(losses.min())


def _project_linear(problem: Problem, is_linear: Mask, population: Floats) -> tuple[Floats, Floats]:
    """Return `population` with its linear parameters solved, and each row's sum of squares."""
    population = np.where(is_linear, 0.0, population)
    residuals, jacobian = problem.linearize(population)
    if is_linear.any():
        basis = jacobian[..., is_linear]
        solved = _solve_normal_equations(basis, residuals, np.full(basis.shape[::2], 1e-13))
        population[:, is_linear] = solved = np.clip(
            solved, problem.lower[is_linear], problem.upper[is_linear]
        )
        with np.errstate(all="ignore"):
            residuals = residuals - (basis @ solved[..., None])[..., 0]
    return population, compute_sum_of_squares(residuals)


def _solve_normal_equations(jacobian: Floats, residuals: Floats, penalties: Floats) -> Floats:
    normalized, norms = normalize_columns(jacobian)
    transposed, diagonal = normalized.swapaxes(1, 2), np.arange(jacobian.shape[2])
    with np.errstate(all="ignore"):
        gram = transposed @ normalized
        gram[:, diagonal, diagonal] += penalties
        solved: Floats = np.linalg.solve(gram, transposed @ residuals[..., None])[..., 0] / norms
    return solved


def draw_generic_values(x: Floats, y: Floats, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Draw values for parameters of unknown role: locations, widths, rates, exponents and amplitudes."""
    columns = rng.integers(x.shape[1], size=shape)
    minimum, span = x.min(axis=0)[columns], np.ptp(x, axis=0)[columns]
    span, magnitude = np.where(span > 0, span, 1.0), np.abs(x).max(axis=0)[columns] + 1e-300

    def draw_log_uniform(low: float, high: float) -> Floats:
        return 10 ** rng.uniform(low, high, shape) * rng.choice([-1, 1], shape, p=[0.25, 0.75])

    with np.errstate(all="ignore"):
        kinds = np.array(
            [
                minimum + span * rng.uniform(0, 1, shape),
                span * draw_log_uniform(-2, 1),
                draw_log_uniform(-1, 2) / span,
                draw_log_uniform(-2, 1) / magnitude ** rng.integers(1, 4, shape),
                draw_log_uniform(-1, 1),
                np.abs(y).max() * draw_log_uniform(-1, 1),
                draw_log_uniform(-6, 6),
            ]
        )
    # Half of the draws use one kind throughout, as the rates in a sum of exponentials require.
    kind_indices = rng.integers(len(kinds), size=shape)
    kind_indices[::2] = kind_indices[::2, :1]
    values: Floats = np.take_along_axis(kinds, kind_indices[None], axis=0)[0]
    return values
