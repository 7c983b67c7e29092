"""Tests of whether the groups differ: as a whole, and coefficient by coefficient."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_fitting import fit_fold
from regstudio.engine.groups.coefficients import compute_group_coefficients
from regstudio.engine.groups.group_runs import get_subset_run, list_fitted_groups
from regstudio.engine.inference import compute_statistics, is_pooled
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_chi_square_test, compute_joint_test
from regstudio.engine.model_selection.cross_validation import cross_validate
from regstudio.engine.model_selection.search import run_search
from regstudio.engine.preprocessing.survival import get_risk_strata
from regstudio.engine.run import Run, cache_per_run

_FIXED_DISPERSION_FAMILIES = ("binomial", "poisson")


@dataclass(frozen=True)
class GroupTest:
    # "nested": the analysis of deviance against one model for all groups.
    # "held_out": a one-sided paired test that the groups' models predict better than one model.
    method: Literal["nested", "held_out"]
    test: HypothesisTest


@cache_per_run
def compute_group_test(run: Run, task: Task) -> GroupTest | None:
    """Return None if there is one group, or if the models are not nested and were not cross-validated."""
    if len(list_fitted_groups(run)) < 2:
        return None
    # A common survival model keeps a baseline hazard per group, so that the partial likelihoods are nested.
    strata = get_risk_strata(run.request) if run.request.event else ()
    request = replace(run.request, by=None, target_type=run.target_type, strata=strata)
    context = FitContext(run.dataset, request, run.rows)
    try:
        if _are_models_nested(run, context) and (test := _compute_nested_test(run, context, task)):
            return GroupTest("nested", test)
        test = _compute_held_out_test(run, context, task)
    except InputError:
        # The model cannot be fitted to all rows at once.
        return None
    return GroupTest("held_out", test) if test else None


def _are_models_nested(run: Run, context: FitContext) -> bool:
    tags, params = run.spec.tags, context.params
    return (
        (tags.is_least_squares or tags.is_generalized or run.target_type == "survival")
        # Two-stage least squares does not minimize the deviance.
        and not run.request.instruments
        and tags.is_linear
        and run.spec.has_standard_errors(params)
        and run.inference.covariance_type == "classical"
        # Each group estimates its own shape parameter, so the deviances are on different scales.
        and run.inference.family != "negative_binomial"
        and not (run.request.tuning or is_pooled(run) or run.rows.filled_counts)
        and not context.has_stateful_preprocessing
    )


def _get_deviance_terms(run: Run, statistics: Mapping[str, float | None]) -> Floats:
    """Return the deviance, Pearson's chi-square, the rank and the residual df. An undefined one is NaN."""
    if run.target_type == "survival":
        deviance = -2 * (statistics.get("loglik") or math.nan)
        return np.array([deviance, deviance, statistics.get("rank"), statistics.get("events")], float)
    values = [statistics.get(name) for name in ("deviance", "rank", "df_residual")]
    return np.array([values[0], statistics.get("pearson_chi2", values[0]), *values[1:]], float)


def _compute_nested_test(run: Run, context: FitContext, task: Task) -> HypothesisTest | None:
    if run.spec.compute_statistics is None:
        return None
    # Deviance, Pearson's chi-square, rank and residual degrees of freedom, summed over the groups.
    totals = np.zeros(4)
    for group in list_fitted_groups(run):
        task.check_cancelled()
        if group.run is None:
            totals += (group.rss, group.rss, len(group.se), group.row_count - len(group.se))
            continue
        statistics = compute_statistics(get_subset_run(run, group, task), task.without_progress()) or {}
        totals += _get_deviance_terms(run, statistics)
    fold_data = context.build_fold(run.rows.train, run.rows.train[:0], task.without_progress())
    fitted = fit_fold(context, fold_data, context.params, task)[1]
    common = run.spec.compute_statistics(fold_data.training_data, fitted, task.without_progress())
    if not common or not np.isfinite(totals).all():
        return None
    deviance, pearson, rank, df_residual = totals.tolist()
    common_deviance, _, common_rank, _ = _get_deviance_terms(run, common).tolist()
    gain, df = common_deviance - deviance, round(rank - common_rank)
    if df < 1 or df_residual < 1 or pearson <= 0:
        return None
    if run.target_type == "survival" or run.inference.family in _FIXED_DISPERSION_FAMILIES:
        return compute_chi_square_test(gain, df)
    return compute_joint_test(gain / (pearson / df_residual), df, df_residual)


def _compute_held_out_test(run: Run, context: FitContext, task: Task) -> HypothesisTest | None:
    """The effect is the relative reduction of the mean loss by the groups' models."""
    from scipy import special

    folds = run.rows.folds
    if folds is None or run.cv_predicted is None:
        return None
    tuned = run_search(context, task) if run.request.tuning else None
    common = (
        tuned[1].predicted if tuned and tuned[1] else cross_validate(context, folds, context.params, task)
    )
    is_scored = ~np.isnan(run.cv_predicted[0] + common[0]).reshape(len(run.rows.train), -1).any(axis=1)
    rows = run.rows.train[is_scored]
    weights = np.ones(len(rows)) if context.weights is None else context.weights[rows]
    weights = weights / weights.sum()
    common_losses, losses = (
        run.scorer.compute_losses(
            run.context.get_scored_targets(rows), predicted[:, is_scored], weights
        ).mean(axis=0)
        for predicted in (common, run.cv_predicted)
    )
    gain = float((common_losses - losses) @ weights)
    deviations = (common_losses - losses - gain) * weights
    if context.groups is not None:
        deviations = np.bincount(np.unique(context.groups[rows], return_inverse=True)[1], deviations)
    # Folds share training rows, so the plain standard error is too small (Nadeau and Bengio, 2003).
    se = float(np.linalg.norm(deviations)) * math.sqrt(1 + folds.count / max(folds.count - 1, 1))
    if not se > 0 or len(deviations) < 2:
        return None
    df = len(deviations) - 1
    p_value = float(special.stdtr(df, -gain / se))
    return HypothesisTest("t", gain / se, (df,), p_value, gain / float(common_losses @ weights))


@cache_per_run
def compute_term_differences(run: Run, task: Task) -> dict[str, HypothesisTest]:
    """Return, per term with standard errors, the Wald test that its coefficient is equal in all groups."""
    if (coefficients := compute_group_coefficients(run, task)) is None:
        return {}
    tests = {}
    for column, term in enumerate(coefficients.terms):
        estimate, se = (coefficients.values[name][:, column] for name in ("estimate", "se"))
        is_usable = coefficients.is_comparable[:, column] & np.isfinite(estimate + se) & (se > 0)
        if (count := int(is_usable.sum())) > 1:
            estimate, precision = estimate[is_usable], se[is_usable] ** -2.0
            deviations = estimate - np.average(estimate, weights=precision)
            tests[term] = compute_chi_square_test(float(precision @ deviations**2), count - 1)
    return tests
