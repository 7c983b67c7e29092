"""Checks a mixed model for a singular fit and for omitted random slopes, and offers one for grouped rows."""

from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.data.formula.random_terms import RandomTerm, with_slope, without_slopes
from regstudio.engine.diagnostics.checks.check import Check, SuggestedFix, build_fix
from regstudio.engine.diagnostics.residuals import compute_residuals
from regstudio.engine.inference.random_effects import get_group_effects
from regstudio.engine.request import with_matching_model
from regstudio.engine.request_edits import without_column
from regstudio.engine.run import Run
from regstudio.models.outputs import INTERCEPT, GroupEffects
from regstudio.models.registry import MIXED_MODEL_ID, get_model

_MAX_SLOPE_CANDIDATES = 20
_SIGNIFICANCE_LEVEL = 0.001
# The variance of the groups' residual slopes, relative to chance.
_MIN_VARIANCE_RATIO = 1.3
_MIN_WALD_ROWS, _MIN_TAIL_PROBABILITY = 6, 1e-4
# Relative to the mean leverage of a line, 2 / n. Evenly spaced values stay below 2.
_MAX_LEVERAGE_RATIO = 2.2


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if not (groupings := get_group_effects(run, task)):
        return []
    return [_check_singularity(run, groupings), _check_slopes(run, task)]


def _check_slopes(run: Run, task: Task) -> Check | None:
    """Test each one-column term without a random slope for residual slopes that differ by group."""
    from scipy import special

    data, residuals, findings = run.training_data, compute_residuals(run, task).values, []
    for encoder, block in zip(run.pipeline.groupings, data.random, strict=True):
        slopes = {slope for term in encoder.terms for slope in term.slopes}
        candidates = [
            (text, term)
            for text, term in zip(run.pipeline.terms, data.terms, strict=True)
            if len(term.columns) == len(term.factors) == 1 and text not in slopes
        ]
        # A further effect per group must leave residual degrees of freedom, in the folds too.
        has_enough_rows = len(residuals) > 1.5 * block.level_count * (block.z.shape[1] + 1)
        for text, term in candidates[:_MAX_SLOPE_CANDIDATES] if has_enough_rows else ():
            task.check_cancelled()
            arguments = data.x[:, term.columns[0]], residuals, block.codes
            statistics = [_compute_slope_scores(*arguments)]
            if run.inference.family in (None, "gaussian"):
                statistics.append(_compute_slope_wald_statistics(*arguments))
            for values in statistics:
                if len(values) > 2:
                    p_value = float(special.chdtrc(len(values), values.sum()))
                    findings.append((p_value, float(values.mean()), text, term.name, encoder))
    if not findings:
        return None
    notable = (item for item in findings if item[0] < _SIGNIFICANCE_LEVEL and item[1] > _MIN_VARIANCE_RATIO)
    if not (finding := max(notable, key=lambda item: item[1], default=None)):
        return Check("random_slopes", "ok", "No further slope appears to differ between the groups.")
    p_value, ratio, text, name, encoder = finding
    random_terms = with_slope(run.request.random_terms, encoder.terms[0].columns, text)
    return Check(
        "random_slopes",
        "warn",
        f"The slope of {name} differs by {encoder.name}, so its standard error is too small.",
        f"The groups' slopes vary {ratio:.1f} times as much as chance would make them "
        f"({formatting.format_p_relation(p_value)}).",
        suggested_fix=build_fix(run, f"Let the slope of {name} vary", random_terms=random_terms),
    )


def _compute_slope_scores(x: Floats, residuals: Floats, codes: Ints) -> Floats:
    """Return the squared heteroscedasticity-robust score of the slope, for each group in which `x` varies."""
    centered = x - (np.bincount(codes, x) / np.bincount(codes))[codes]
    products = centered * residuals
    sums, squares = np.bincount(codes, products), np.bincount(codes, products**2)
    is_varying = (np.bincount(codes, centered**2) > 1e-12 * x.var()) & (squares > 0)
    scores: Floats = sums[is_varying] ** 2 / squares[is_varying]
    return scores


def _compute_slope_wald_statistics(x: Floats, residuals: Floats, codes: Ints) -> Floats:
    """Return each group's HC3 t test of the slope, as a chi-square with one degree of freedom.

    A group's score cannot exceed its row count, so with few groups the scores miss even large slopes.
    """
    from scipy import special

    counts = np.bincount(codes)
    with np.errstate(divide="ignore", invalid="ignore"):
        centered, y = (values - (np.bincount(codes, values) / counts)[codes] for values in (x, residuals))
        x_squares, sums = np.bincount(codes, centered**2), np.bincount(codes, centered * y)
        leverages = 1 / counts[codes] + centered**2 / x_squares[codes]
        errors = (y - (sums / x_squares)[codes] * centered) / (1 - leverages)
        t_values = sums / np.sqrt(np.bincount(codes, (centered * errors) ** 2))
    is_usable = (counts >= _MIN_WALD_ROWS) & (x_squares > 1e-12 * x.var()) & np.isfinite(t_values)
    # With unequal variance, a row of high leverage makes the test reject too often.
    is_usable &= np.bincount(codes, leverages > _MAX_LEVERAGE_RATIO * 2 / counts[codes]) == 0
    tails = special.stdtr(counts[is_usable] - 2, -np.abs(t_values[is_usable]))
    # The bound keeps one group without noise from deciding the test.
    statistics: Floats = special.ndtri(np.maximum(tails, _MIN_TAIL_PROBABILITY)) ** 2
    return statistics


def _check_singularity(run: Run, groupings: list[GroupEffects]) -> Check:
    index = next((index for index, item in enumerate(groupings) if item.singular_mask.any()), None)
    if index is None:
        return Check("singular_fit", "ok", "The data support every random effect: the fit is not singular.")
    return Check(
        "singular_fit",
        "warn",
        f"The fit is singular: {_describe_singularity(groupings[index])}.",
        "The data do not support so many random effects. The coefficients are still valid, and a simpler "
        "model fits about as well.",
        "overview",
        "variances",
        suggested_fix=_build_simpler_fix(run, run.pipeline.groupings[index].terms),
    )


def _describe_singularity(grouping: GroupEffects) -> str:
    name, effect_names = grouping.name, np.array(grouping.effect_names)
    constant_names = effect_names[grouping.covariance.diagonal() == 0].tolist()
    if INTERCEPT in constant_names:
        return f"the groups of {name} differ no more than chance would make them, so their variance is 0"
    if constant_names:
        slopes = formatting.format_list(constant_names)
        return f"the slope of {slopes} does not vary by {name}, so its variance is 0"
    names = formatting.format_list(
        "the intercept" if item == INTERCEPT else item for item in grouping.effect_names
    )
    return f"the effects of {name} on {names} are perfectly correlated, so one of them adds nothing"


def _build_simpler_fix(run: Run, terms: tuple[RandomTerm, ...]) -> SuggestedFix | None:
    name, slopes = terms[0].group_name, [slope for term in terms for slope in term.slopes]
    if slopes:
        label = f"Remove the random slope of {slopes[-1].replace('`', '')}"
        remaining = without_slopes(run.request.random_terms, slopes[-1:], name)
    else:
        label = f"Remove the random effect of {name}"
        remaining = tuple(term for term in run.request.random_terms if term not in terms)
    if not (remaining or run.request.terms):
        return None
    fix = build_fix(run, label, random_terms=remaining)
    return replace(fix, request=with_matching_model(fix.request))


def build_mixed_model_fix(run: Run, subject_name: str) -> SuggestedFix | None:
    """Return the same regression with a random intercept, or None if `run` has no mixed counterpart."""
    request, family = run.request, run.inference.family or "gaussian"
    has_counterpart = (
        run.spec.linearize
        and (run.spec.tags.is_least_squares or run.spec.tags.is_generalized)
        and run.inference.degree is None
        and family in get_model(MIXED_MODEL_ID).get_param("family").choices
        and run.inference.link == {"binomial": "logit", "poisson": "log"}.get(family, "identity")
    )
    if not has_counterpart or request.na_action == "multiple":
        return None
    random_terms = request.random_terms or (RandomTerm((subject_name,)),)
    request = replace(without_column(request, subject_name), random_terms=random_terms, tuning=None)
    return SuggestedFix("Fit a mixed model", with_matching_model(request))
