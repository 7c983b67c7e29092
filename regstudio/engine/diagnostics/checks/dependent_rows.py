"""Checks that the validation scheme respects time order and repeated subjects."""

from dataclasses import replace

from regstudio.core import formatting
from regstudio.core.metric_labels import METRIC_LABELS
from regstudio.core.task import Task
from regstudio.engine.class_views import list_class_views
from regstudio.engine.diagnostics.checks.check import Check, build_fix
from regstudio.engine.diagnostics.checks.random_effects import build_mixed_model_fix
from regstudio.engine.fold_plan import describe_series
from regstudio.engine.model_selection.subject_validation import (
    build_grouped_validation,
    find_subject_column,
    score_new_subjects,
)
from regstudio.engine.row_structure.series import Series, detect_series
from regstudio.engine.row_structure.subjects import compute_intraclass_correlation
from regstudio.engine.run import Run, cache_per_run

_MIN_CORRELATION = 0.05
_MIN_MSE_RATIO = 1.1


def run_checks(run: Run, task: Task) -> list[Check | None]:
    return [_check_time_order(run, task), _check_grouped_rows(run, task)]


@cache_per_run
def find_shuffled_series(run: Run, task: Task) -> Series | None:
    """Return the series that an explicitly requested shuffling scheme has split at random."""
    has_held_out_rows = run.metrics.cv or run.metrics.test
    if not has_held_out_rows or run.request.validation.scheme not in ("kfold", "repeated", "loo"):
        return None
    return detect_series(run.context.prepared_table, run.request.target, run.rows.train)


def _check_time_order(run: Run, task: Task) -> Check | None:
    if run.fold_plan.is_detected_series and run.rows.folds:
        message = "The rows form a series, so each fold is predicted from earlier rows only."
        return Check("time_order", "ok", message, run.fold_plan.reason)
    if (series := find_shuffled_series(run, task)) is None:
        return None
    validation = replace(run.request.validation, scheme="time")
    return Check(
        "time_order",
        "warn",
        "Shuffled folds flatter the score, because they let the model learn from later rows.",
        describe_series(series, run.request.target),
        suggested_fix=build_fix(
            run, "Validate in order", validation=validation, time=run.request.time or series.time_column
        ),
    )


def _check_grouped_rows(run: Run, task: Task) -> Check | None:
    if (subject := find_subject_column(run.context)) is None:
        return None
    cv_scores, subject_scores = run.metrics.cv, run.subject_scores
    if cv_scores and subject_scores is None:
        # Runs from project formats 1 and 2 have no stored score.
        subject_scores = score_new_subjects(
            run.context, subject.name, run.spec.complete_params(run.refit_params), task
        )
    # A strong predictor, such as time in a growth study, masks the subjects' effect on the raw target.
    residuals = (
        run.rows.take_train(view.observed) - run.rows.take_train(view.predicted)
        for view in list_class_views(run)
    )
    column = run.context.prepared_table[subject.name]
    correlation = max(
        subject.correlation,
        *(compute_intraclass_correlation(column, run.rows.train, values) for values in residuals),
    )
    is_mixed = run.spec.tags.has_random_effects
    is_correlated = correlation >= _MIN_CORRELATION and not is_mixed
    is_worse = False
    evidence = [f"Rows of one {subject.name} correlate at {correlation:.2f}."] if is_correlated else []
    if cv_scores and subject_scores:
        is_worse = subject_scores.scores.mse > _MIN_MSE_RATIO * cv_scores.mse
        metric = "auc" if run.classes else "r2"
        new_text, known_text = (
            formatting.format_score(getattr(scores, metric)) for scores in (subject_scores.scores, cv_scores)
        )
        evidence.append(
            f"{METRIC_LABELS[metric]} is {new_text} for new subjects, "
            f"and {known_text} for new rows of known subjects."
        )
    if is_mixed:
        message = f"Rows repeat by {subject.name}, and the model allows for that."
        return Check("grouped_rows", "ok", message, " ".join(evidence))
    if not (is_correlated or is_worse):
        message = f"Rows repeat by {subject.name}, with no sign that this affects the score."
        return Check("grouped_rows", "ok", message, " ".join(evidence))
    consequence = "the usual score holds only for known subjects" if cv_scores else "are not independent"
    validation = build_grouped_validation(run.request.validation)
    validation_fix = build_fix(run, f"Validate by {subject.name}", group=subject.name, validation=validation)
    mixed_fix = build_mixed_model_fix(run, subject.name)
    return Check(
        "grouped_rows",
        "warn",
        f"Rows repeat by {subject.name}, {'so' if cv_scores else 'and'} {consequence}.",
        " ".join(evidence),
        "overview",
        "scores",
        suggested_fix=mixed_fix or validation_fix,
        alternative_fixes=(validation_fix,) if mixed_fix else (),
    )
