"""Fits a `Curve`: starting values, the local solution, and messages on its defects."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting, limits
from regstudio.core.arrays import Floats, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.curves.curve import MAX_GROUPS, Curve
from regstudio.models.curves.equation import find_linear_names, is_smooth
from regstudio.models.curves.gallery import ValueSampler
from regstudio.models.spec import TrainingData
from regstudio.solvers.nonlinear.local_fit import (
    MAX_EVALUATIONS,
    Assessment,
    Loss,
    Solution,
    assess_solution,
    estimate_robust_scale,
    minimize_loss,
    minimize_robust_loss,
)
from regstudio.solvers.nonlinear.problem import Problem
from regstudio.solvers.nonlinear.search import draw_generic_values, refine_population, search_parameters

_MAX_SEARCH_ROWS = 300
_MAX_USER_START_EVALUATIONS = 1_000
_MAX_WARM_START_ROWS = 10_000
# The fit from the user's starting values is replaced if another lowers its sum of squares by this many
# residual variances.
_MIN_DECISIVE_GAIN = 4.0


@dataclass(frozen=True, eq=False)
class CurveFit:
    curve: Curve
    problem: Problem
    solution: Solution
    assessment: Assessment
    # Whether the user's starting values gave a worse fit than the automatic ones.
    has_replaced_start: bool = False

    @property
    def is_reliable(self) -> bool:
        return not (self.assessment.unconverged.any() or self.assessment.unidentified.any())

    @property
    def nonpositive_mask(self) -> Mask:
        """The parameters whose sign contradicts their meaning in the gallery."""
        names = self.curve.gallery_curve.positive_names if self.curve.gallery_curve else ()
        mask: Mask = (self.solution.parameters < 0) & [name in names for name, _ in self.curve.entries]
        return mask


def get_fit_weights(curve: Curve, data: TrainingData) -> Floats:
    """Return the row weights, with 0 where a predictor was imputed, since such a row lies off any curve."""
    weights = data.row_weights
    for term in curve.variable_terms:
        if len(term.columns) > 1:
            weights = weights * (1 - data.x[:, term.columns[-1]])
    return weights


def build_problem(curve: Curve, data: TrainingData) -> Problem:
    limits.require_within_limit(len(curve.levels), MAX_GROUPS, "groups", "Pool the rare levels.")
    limits.require_memory(48 * len(data.y) * len(curve.entries), "This curve", "Use fewer rows or groups.")
    weights = get_fit_weights(curve, data)
    lower, upper = np.array([curve.constraints.get_limits(name) for name, _ in curve.entries], float).T
    problem = Problem(curve.evaluate, curve.select_columns(data.x), data.y, np.sqrt(weights), lower, upper)
    return problem if weights.all() else problem.take_rows(np.flatnonzero(weights))


def fit_curve(curve: Curve, problem: Problem, loss: Loss, task: Task) -> CurveFit:
    if len(problem.y) < (free_count := int(problem.free_mask.sum())):
        raise InputError(
            f"The curve has {free_count} parameters, so it needs that many rows, not {len(problem.y)}.",
            code="too_few_rows",
        )
    sample = problem.sample_rows(_MAX_WARM_START_ROWS)
    automatic_fits = [
        fit_from_start(curve, sample, start, loss, task) for start in _list_starts(curve, sample, loss, task)
    ]
    best = min(automatic_fits, key=_get_objective, default=None)
    if curve.constraints.start and (user_fit := _fit_from_user_start(curve, sample, loss, task)):
        objective = _get_objective(user_fit)
        margin = (_MIN_DECISIVE_GAIN if user_fit.is_reliable else 1e-6) / max(user_fit.assessment.df, 1)
        is_worse = best and _get_objective(best) * (1 + margin) + sample.rounding_error < objective
        best = replace(best, has_replaced_start=True) if best and is_worse else user_fit
    if best and sample is not problem:
        full_fit = fit_from_start(curve, _with_progress(problem, task), best.solution.parameters, loss, task)
        best = replace(full_fit, problem=problem, has_replaced_start=best.has_replaced_start)
    if best is None or math.isinf(best.solution.sum_of_squares):
        raise InputError(
            f"{curve.format_equation()} is undefined on some rows for every value of "
            f"{formatting.format_list(curve.parameter_names)} that was tried. Look for a logarithm, root or "
            "power of a negative number or a division by zero, or set starting values.",
            code="numerical_failure",
        )
    return best


def _with_progress(problem: Problem, task: Task) -> Problem:
    """Return `problem` with evaluations that report progress. Their total is unknown, but often about 10."""
    counter = itertools.count(1)

    def evaluate_curve(parameters: Floats, x: Floats) -> tuple[Floats, Floats]:
        task.report_progress(1 - 5 / (5 + next(counter)))
        return problem.evaluate(parameters, x)

    return replace(problem, evaluate=evaluate_curve)


def fit_from_start(
    curve: Curve,
    problem: Problem,
    start: Floats,
    loss: Loss,
    task: Task,
    max_evaluations: int = MAX_EVALUATIONS,
) -> CurveFit:
    solution = (
        minimize_loss(problem, start, task, max_evaluations=max_evaluations)
        if loss == "squared_error"
        else minimize_robust_loss(problem, start, loss, task)
    )
    solution = replace(solution, parameters=_normalize_parameters(curve, problem, solution.parameters))
    with np.errstate(all="ignore"):
        assessment = assess_solution(problem, solution, loss, is_smooth(curve.node))
    return CurveFit(curve, problem, solution, assessment)


def _get_objective(fit: CurveFit) -> float:
    """Return a sum of squares that is comparable between fits with the same loss."""
    if math.isinf(fit.solution.cutoff) or math.isinf(fit.solution.sum_of_squares):
        return fit.solution.sum_of_squares
    return len(fit.problem.y) * estimate_robust_scale(fit.solution.residuals) ** 2


def _normalize_parameters(curve: Curve, problem: Problem, parameters: Floats) -> Floats:
    """Return `parameters` with the gallery's sign conventions, unless that would violate a constraint."""
    if not curve.gallery_curve or not np.isfinite(parameters).all():
        return parameters
    rows = [dict(zip(curve.parameter_names, row, strict=True)) for row in parameters[curve.indices].tolist()]
    table = np.array([list((row | curve.gallery_curve.normalize_values(row)).values()) for row in rows])
    normalized = parameters.copy()
    normalized[curve.indices] = table
    is_feasible = ((problem.lower <= normalized) & (normalized <= problem.upper)).all()
    return normalized if is_feasible and (normalized[curve.indices] == table).all() else parameters


def _get_linear_mask(curve: Curve, problem: Problem) -> Mask:
    free_names = {
        name: None for (name, _), free in zip(curve.entries, problem.free_mask, strict=True) if free
    }
    linear_names = find_linear_names(curve.node, list(free_names))
    return np.array([name in linear_names for name, _ in curve.entries])


def _fit_from_user_start(curve: Curve, problem: Problem, loss: Loss, task: Task) -> CurveFit | None:
    given = np.array([curve.constraints.start.get(name, np.nan) for name, _ in curve.entries])
    start = _search_pooled(curve, problem.with_fixed(np.where(problem.free_mask, given, np.nan)), task)
    if start is None:
        return None
    fit = fit_from_start(curve, problem, start, loss, task, _MAX_USER_START_EVALUATIONS)
    if fit.is_reliable:
        return fit
    # Solving the linear parameters exactly rescues many starts from which the plain iteration stalls.
    start = refine_population(problem, _get_linear_mask(curve, problem), start[None], task)[0]
    return min(fit, fit_from_start(curve, problem, start, loss, task), key=_get_objective)


def _list_starts(curve: Curve, problem: Problem, loss: Loss, task: Task) -> list[Floats]:
    from scipy import ndimage

    problems = [problem]
    if loss != "squared_error" and len(curve.variable_names) == 1:
        # A running median within each group keeps outliers from attracting the least-squares search.
        ordered = problem.take_rows(np.lexsort(problem.x.T))
        problems.append(replace(ordered, y=ndimage.median_filter(ordered.y, 3, mode="nearest")))
    starts = []
    for variant in problems:
        if (pooled := _search_pooled(curve, variant, task)) is not None:
            starts += [
                pooled,
                *([_search_groups(curve, variant, pooled, task)] if curve.separate_names else []),
            ]
    return starts


def _search_groups(curve: Curve, problem: Problem, pooled: Floats, task: Task) -> Floats:
    """Return `pooled` with the separate parameters searched again on each group's own rows."""
    start, is_shared = pooled.copy(), np.array([level is None for _, level in curve.entries])
    problem = problem.with_fixed(np.where(is_shared, pooled, np.nan))
    for indices, membership in zip(curve.indices, problem.x[:, len(curve.variable_names) :].T, strict=True):
        if membership.any():
            found = _search_pooled(curve, problem.take_rows(np.flatnonzero(membership)), task)
            start[indices] = (pooled if found is None else found)[indices]
    return start


def _search_pooled(curve: Curve, problem: Problem, task: Task) -> Floats | None:
    """Return starting values that are the same in every group, or None if the equation is undefined."""
    pooled_curve, first_indices = replace(curve, group_term=None), curve.indices[0]
    pooled = replace(
        problem,
        evaluate=pooled_curve.evaluate,
        x=problem.x[:, : len(curve.variable_names)],
        lower=problem.lower[first_indices],
        upper=problem.upper[first_indices],
    )
    # The extreme rows decide where the equation is defined, so the sample includes them.
    if len(pooled.y) > _MAX_SEARCH_ROWS:
        drawn = np.random.default_rng(0).choice(len(pooled.y), _MAX_SEARCH_ROWS, replace=False)
        pooled = pooled.take_rows(np.union1d(drawn, [pooled.x.argmin(axis=0), pooled.x.argmax(axis=0)]))

    def draw_candidates(rng: np.random.Generator, count: int) -> Floats:
        candidates = draw_generic_values(pooled.x, pooled.y, rng, (count, len(first_indices)))
        if curve.gallery_curve:
            sampler = ValueSampler(pooled.x[:, 0], pooled.y, rng, count)
            for name, values in curve.gallery_curve.draw_values(sampler).items():
                candidates[:, curve.parameter_names.index(name)] = values
        # Draws outside two finite bounds would all be clipped to the same two values.
        with np.errstate(invalid="ignore"):
            uniform = pooled.lower + (pooled.upper - pooled.lower) * rng.uniform(size=candidates.shape)
        is_outside = (candidates < pooled.lower) | (candidates > pooled.upper)
        return np.where(is_outside & np.isfinite(uniform), uniform, candidates)

    is_linear = _get_linear_mask(pooled_curve, pooled)
    found = search_parameters(pooled, is_linear, draw_candidates, curve.gallery_curve is None, task)
    return None if found is None else found[[curve.parameter_names.index(name) for name, _ in curve.entries]]


def describe_defects(fit: CurveFit) -> tuple[str, ...]:
    """Return a message for each defect of `fit`, which names the parameters concerned."""
    assessment = fit.assessment
    templates = (
        (
            assessment.unidentified,
            "The data cannot determine {}: other values fit equally well, so there is no standard error. "
            "Fix a parameter, or choose a simpler curve.",
        ),
        (
            assessment.unconverged & ~assessment.unidentified,
            "The fit did not converge: {} had not settled, so the estimates are unreliable. "
            "Set starting values or bounds, or choose another curve.",
        ),
        (
            assessment.at_bound,
            "The fit stopped at the bound of {}. The other standard errors treat that value as fixed.",
        ),
        (fit.nonpositive_mask, "The estimate of {} is negative, so the data do not have this curve's shape."),
    )
    messages = [
        template.format(formatting.format_list(np.array(fit.curve.labels)[mask], 12))
        for mask, template in templates
        if mask.any()
    ]
    if fit.has_replaced_start:
        names = formatting.format_list(fit.curve.constraints.start, 12)
        messages.append(
            f"The starting values of {names} led to a worse fit, so automatic ones were used. "
            "To keep a parameter in a range, bound it."
        )
    if not assessment.df:
        messages.append("There are as many parameters as rows, so there are no standard errors.")
    return tuple(messages)
