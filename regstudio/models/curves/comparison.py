"""Compares curves on the same rows: the gallery by AICc, and separate against shared parameters."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.curves.curve import Curve, bind_curve
from regstudio.models.curves.fitting import CurveFit, build_problem, fit_curve
from regstudio.models.curves.gallery import GALLERY, GalleryCurve
from regstudio.models.spec import TrainingData

MAX_RANKING_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class RankedCurve:
    curve: GalleryCurve
    parameter_count: int
    # NaN if `note` gives a reason.
    aicc: float = math.nan
    sigma: float = math.nan
    note: str = ""


@dataclass(frozen=True)
class GroupTest:
    """The extra-sum-of-squares F test that the groups have the same values of the parameters `names`."""

    names: tuple[str, ...]
    statistic: float
    df: tuple[int, int]
    p_value: float


def compute_likelihood_statistics(fit: CurveFit) -> dict[str, float]:
    """Return the normal log-likelihood and AICc, which count the variance as a parameter, as R does."""
    row_count = len(fit.problem.y)
    parameter_count = row_count - fit.assessment.df + 1
    # The floor lets the number of parameters decide between exact fits.
    variance = max(fit.solution.sum_of_squares, fit.problem.rounding_error, 1e-300) / row_count
    loglik = float(np.log(fit.problem.root_weights).sum()) - row_count / 2 * (
        math.log(2 * math.pi * variance) + 1
    )
    spare_count = row_count - parameter_count - 1
    aicc = 2 * parameter_count * row_count / spare_count - 2 * loglik if spare_count > 0 else math.nan
    return {"loglik": loglik, "aic_k": parameter_count, "aicc": aicc}


def rank_gallery(data: TrainingData, task: Task) -> list[RankedCurve]:
    """Fit every gallery curve by least squares without constraints, and sort by ascending AICc."""
    if len(data.y) > MAX_RANKING_ROWS:
        data = data.take_rows(np.sort(np.random.default_rng(0).choice(len(data.y), MAX_RANKING_ROWS, False)))
    ranking = []
    for index, gallery_curve in enumerate(GALLERY.values()):
        task.report_progress(index / len(GALLERY))
        ranking.append(_score_curve(gallery_curve, data, task))
    return sorted(ranking, key=lambda entry: math.inf if entry.note else entry.aicc)


def _score_curve(gallery_curve: GalleryCurve, data: TrainingData, task: Task) -> RankedCurve:
    curve = bind_curve({"equation": gallery_curve.id}, data.terms)
    problem, count = build_problem(curve, data), len(curve.entries)
    if len(problem.y) < count + 3:
        return RankedCurve(gallery_curve, count, note="Too few rows")
    try:
        fit = fit_curve(curve, problem, "squared_error", task)
    except InputError:
        return RankedCurve(gallery_curve, count, note="Undefined on some rows")
    if not fit.is_reliable:
        return RankedCurve(gallery_curve, count, note="The data do not determine it")
    if fit.nonpositive_mask.any():
        return RankedCurve(gallery_curve, count, note="The data have another shape")
    return RankedCurve(gallery_curve, count, compute_likelihood_statistics(fit)["aicc"], fit.assessment.sigma)


def compute_group_tests(curve: Curve, data: TrainingData, task: Task) -> list[GroupTest]:
    """Test one curve for all groups, then each parameter alone, by least squares.

    A separate parameter is tested by sharing it, and a shared one by separating it.
    """
    from scipy import special

    if len(curve.levels) < 2:
        return []
    free_names = tuple(name for name in curve.parameter_names if name not in curve.constraints.fixed)
    shared = frozenset(free_names) - set(curve.separate_names)
    hypotheses = [(free_names, frozenset(free_names), shared if curve.separate_names else frozenset())]
    hypotheses += [((name,), shared | {name}, shared - {name}) for name in free_names if len(free_names) > 1]
    fits: dict[frozenset[str], CurveFit] = {}
    tests = []
    for index, (names, *sharings) in enumerate(hypotheses):
        task.report_progress(index / len(hypotheses))
        try:
            for sharing in set(sharings) - fits.keys():
                variant = curve.with_shared(sharing)
                fits[sharing] = fit_curve(variant, build_problem(variant, data), "squared_error", task)
        except InputError:
            continue
        if result := compute_f_statistic(*(fits[sharing] for sharing in sharings)):
            statistic, df = result
            tests.append(GroupTest(names, statistic, df, float(special.fdtrc(*df, statistic))))
    return tests


def compute_f_statistic(restricted: CurveFit, full: CurveFit) -> tuple[float, tuple[int, int]] | None:
    """Return the extra-sum-of-squares F and its degrees of freedom, or None if it is undefined."""
    df, error = (
        (restricted.assessment.df - full.assessment.df, full.assessment.df),
        full.solution.sum_of_squares,
    )
    if min(df) <= 0 or error <= full.problem.rounding_error:
        return None
    return max(restricted.solution.sum_of_squares - error, 0) / df[0] / (error / df[1]), df


def is_restriction(restricted: CurveFit, full: CurveFit) -> bool:
    """Return whether both are least-squares fits of one equation, and `restricted` only adds constraints."""
    inner, outer = restricted.curve, full.curve
    variable_count = len(inner.variable_names)
    return (
        math.isinf(min(restricted.solution.cutoff, full.solution.cutoff))
        and inner.format_equation() == outer.format_equation()
        and np.array_equal(restricted.problem.y, full.problem.y)
        and np.array_equal(restricted.problem.root_weights, full.problem.root_weights)
        and np.array_equal(restricted.problem.x[:, :variable_count], full.problem.x[:, :variable_count])
        and (not inner.separate_names or inner.group_term == outer.group_term)
        and set(inner.separate_names) <= set(outer.separate_names)
        and outer.constraints.fixed.items() <= inner.constraints.fixed.items()
        and outer.constraints.bounds.items() <= inner.constraints.bounds.items()
    )
