"""The checks of a survival run: proportional hazards, monotone likelihood, event count and concordance."""

from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.comparison.baseline import is_better_than_mean
from regstudio.engine.diagnostics.checks.check import Check, SuggestedFix, build_fix
from regstudio.engine.diagnostics.checks.estimates import check_collinearity
from regstudio.engine.diagnostics.checks.separation import (
    build_separation_warning,
    find_steepest_column,
    find_term_index,
)
from regstudio.engine.inference.survival import (
    MAX_GROUPS,
    compute_deviance_residuals,
    compute_proportional_hazards,
    get_event_levels,
    get_training_outcome,
)
from regstudio.engine.model_selection.subject_validation import find_subject_column
from regstudio.engine.request_edits import without_column
from regstudio.engine.row_structure.subjects import compute_intraclass_correlation
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID

_SIGNIFICANCE_LEVEL = 0.05
# The smallest change of a log hazard ratio over the follow-up, per SD, that is reported.
_MIN_LOG_RATIO_CHANGE = 0.2
_MIN_EVENTS_PER_COEFFICIENT = 5
_MIN_CORRELATION = 0.05
_MAX_CONCORDANCE_GAP = 0.1
_SUSPICIOUS_CONCORDANCE = 0.99


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if run.request.model == BASELINE_MODEL_ID:
        return [Check("no_better_than_mean", "ok", "This is the baseline that other models must beat.")]
    return [
        _check_monotone_likelihood(run) or check_collinearity(run, task),
        _check_event_coding(run),
        _check_proportional_hazards(run, task),
        _check_event_count(run, task),
        _check_concordance(run, task),
        _check_overfitting(run),
        _check_repeated_subjects(run, task),
    ]


def _check_monotone_likelihood(run: Run) -> Check | None:
    if not run.inference.is_separated:
        return None
    return build_separation_warning(
        run,
        find_term_index(run, find_steepest_column(run)),
        "has no finite hazard ratio (monotone likelihood), so its p-value is not valid.",
        "One of its groups has no events, or it orders the events perfectly.",
    )


def _check_event_coding(run: Run) -> Check | None:
    """Warn if the event column's name says that its true value marks censoring instead."""
    name = run.request.event or ""
    opposites = {"1": "0", "true": "false", "yes": "no"}
    if run.request.event_value is not None or name.casefold() not in ("censored", "is_censored", "alive"):
        return None
    if (opposite := opposites.get((level := get_event_levels(run)[0]).casefold())) is None:
        return None
    return Check(
        "event_coding",
        "warn",
        f"{name} = {level} is taken as the event, although the column's name suggests the opposite.",
        suggested_fix=build_fix(run, f"Take {opposite} as the event", event_value=opposite),
    )


def _check_proportional_hazards(run: Run, task: Task) -> Check | None:
    if (result := compute_proportional_hazards(run, task)) is None:
        return None
    overall = result.global_test
    evidence = (
        f"The global Schoenfeld test gives χ² = {formatting.format_number(overall.statistic, 3)} on "
        f"{overall.df[0]:g} df, p {_format_p(overall.p_value)}."
    )
    tests = {name: test for name, test in result.tests.items() if (test.effect or 0) >= _MIN_LOG_RATIO_CHANGE}
    worst = min(tests, key=lambda name: (tests[name].p_value, -tests[name].statistic), default=None)
    if worst is None or min(overall.p_value, tests[worst].p_value * len(result.tests)) >= _SIGNIFICANCE_LEVEL:
        is_significant = overall.p_value < _SIGNIFICANCE_LEVEL
        message = "change too little over time to matter" if is_significant else "show no change over time"
        return Check("proportional_hazards", "ok", f"The hazard ratios {message}.", evidence)
    return Check(
        "proportional_hazards",
        "warn",
        f"The effect of {worst} changes over time, so its hazard ratio is only an average.",
        f"{evidence} For {worst}, p {_format_p(tests[worst].p_value)}.",
        "diagnostics",
        "schoenfeld",
        suggested_fix=_build_strata_fix(run, worst),
    )


def _format_p(p_value: float) -> str:
    text = formatting.format_p_value(p_value)
    return text if text.startswith("<") else f"= {text}"


def _build_strata_fix(run: Run, term_name: str) -> SuggestedFix | None:
    index = [term.name for term in run.pipeline.design.terms].index(term_name)
    name, *other_names = get_term_columns([run.pipeline.terms[index]])
    request = without_column(run.request, name)
    if (
        other_names
        or not request.terms
        or len(np.unique(run.table[name].values[run.rows.train])) > MAX_GROUPS
    ):
        return None
    return SuggestedFix(f"Stratify by {name}", replace(request, strata=(*request.strata, name)))


def _check_event_count(run: Run, task: Task) -> Check:
    event_count, column_count = (
        int(get_training_outcome(run, task).events.sum()),
        len(run.pipeline.design.names),
    )
    evidence = (
        f"It has {formatting.format_count(event_count, 'event')} for "
        f"{formatting.format_count(column_count, 'coefficient')}."
    )
    if event_count >= _MIN_EVENTS_PER_COEFFICIENT * max(column_count, 2):
        return Check("too_few_rows", "ok", "There are enough events for this model.", evidence)
    return Check(
        "too_few_rows", "warn", "There are too few events to trust this model.", evidence, "overview"
    )


def _check_concordance(run: Run, task: Task) -> Check:
    metrics = run.metrics
    kind = "cross-validated" if metrics.cv else "test" if metrics.test else "training"
    concordance = (metrics.cv or metrics.test or metrics.train).concordance
    evidence = f"Its {kind} concordance is {formatting.format_score(concordance)}, where chance gives 0.5."
    if (concordance or 0) > _SUSPICIOUS_CONCORDANCE:
        message = (
            "It orders the events almost perfectly. Check that no predictor was recorded after the event."
        )
        return Check("leakage", "warn", message, evidence, "overview", "scores")
    if is_better_than_mean(run, task):
        return Check("no_better_than_mean", "ok", "It ranks the risks better than chance.", evidence)
    message = "It does not rank the risks clearly better than chance."
    return Check("no_better_than_mean", "warn", message, evidence, "overview", "scores")


def _check_overfitting(run: Run) -> Check | None:
    train, holdout = run.metrics.train, run.metrics.cv or run.metrics.test
    if holdout is None:
        return None
    train_text, holdout_text = (formatting.format_score(scores.concordance) for scores in (train, holdout))
    evidence = f"Concordance is {train_text} in training and {holdout_text} on unseen rows."
    if (train.concordance or 0) - (holdout.concordance or 0) > _MAX_CONCORDANCE_GAP:
        return Check(
            "overfit", "warn", "It has learnt noise in the training rows.", evidence, "overview", "scores"
        )
    return Check("overfit", "ok", "It holds up on rows that it has not seen.", evidence)


def _check_repeated_subjects(run: Run, task: Task) -> Check | None:
    subject = find_subject_column(run.context)
    if subject is None or subject.name in run.request.strata or run.inference.covariance_type == "cluster":
        return None
    column, residuals = run.context.prepared_table[subject.name], compute_deviance_residuals(run, task)
    if compute_intraclass_correlation(column, run.rows.train, residuals) < _MIN_CORRELATION:
        return Check("grouped_rows", "ok", f"Rows repeat by {subject.name}, with no sign of dependence.")
    fix = build_fix(run, f"Cluster by {subject.name}", cluster=(subject.name,))
    message = f"Rows repeat by {subject.name}, but the standard errors assume that they are independent."
    return Check("grouped_rows", "warn", message, section="coefficients", suggested_fix=fix)
