"""Checks convergence, sample size, overfitting and performance against the mean baseline."""

from dataclasses import replace

from regstudio.core import formatting
from regstudio.core.metric_labels import METRIC_LABELS
from regstudio.core.task import Task
from regstudio.engine.comparison.baseline import (
    MIN_DEVIANCE_FRACTION,
    SMALL_R2,
    compute_explained_deviance,
    is_better_than_mean,
)
from regstudio.engine.diagnostics.checks.check import (
    Check,
    build_fix,
    build_model_fix,
    build_params_fix,
    build_tuning_fix,
)
from regstudio.engine.inference.curves import get_curve
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID

_OVERFIT_GAP = 0.2
_OVERFIT_RATIO = 2.5
_MIN_ROWS = 20
_MIN_ROWS_PER_COEFFICIENT = 4
_MIN_SPARE_CURVE_ROWS, _MIN_PRECISE_CURVE_R2 = 5, 0.98


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if run.request.model == BASELINE_MODEL_ID:
        return [Check("no_better_than_mean", "ok", "This is the baseline that other models must beat.")]
    checks = [_check_convergence(run), _check_row_count(run)]
    if run.is_instrumented:
        # A consistent estimate can have a negative R², so the prediction checks do not apply.
        return checks
    if (explained_deviance := compute_explained_deviance(run, task)) < MIN_DEVIANCE_FRACTION:
        return [*checks, _check_baseline(run, task), _check_overfitting(run)]
    percentage = formatting.format_percent(explained_deviance)
    evidence = f"It explains {percentage} of the deviance, after a charge for each coefficient."
    if holdout_scores := run.metrics.cv or run.metrics.test:
        holdout_r2 = formatting.format_score(holdout_scores.r2)
        evidence += f" Its R² on unseen rows is {holdout_r2}, which a row or two can decide."
    return [
        *checks,
        Check("no_better_than_mean", "ok", "By deviance, it fits better than the mean.", evidence),
    ]


def _check_convergence(run: Run) -> Check | None:
    # `curves.py` reports on an equation, and names its parameters.
    if run.fitted.converged or run.spec.tags.has_equation:
        return None
    params, fix = run.spec.complete_params(run.refit_params), None
    for param in run.spec.iteration_limit_params:
        max_iter = run.fitted.params.get(param.name, params[param.name])
        if isinstance(max_iter, int) and max_iter < param.max_value:
            fix = build_params_fix(
                run, "Let it run longer", **{param.name: int(min(10 * max_iter, param.max_value))}
            )
    message = "The fit stopped before it had settled, so its results may be off."
    evidence = " ".join(run.fitted.warnings)
    return Check(
        "not_converged",
        "warn",
        message,
        evidence,
        "model",
        suggested_fix=fix or build_model_fix(run, "ridge"),
    )


def _count_coefficients(run: Run) -> int:
    if run.spec.tags.has_equation:
        return len(get_curve(run).entries)
    return max(len(run.pipeline.design.names), len(run.inference.slopes))


def _is_overparameterized(run: Run) -> bool:
    if run.spec.linearize is None:
        return False
    return len(run.rows.train) < _MIN_ROWS_PER_COEFFICIENT * _count_coefficients(run)


def _is_precise_curve(run: Run) -> bool:
    """Return whether one numeric predictor all but determines held-out rows, as in a calibration."""
    return (
        (run.spec.linearize is not None or run.spec.tags.has_equation)
        and run.target_type == "continuous"
        and len(run.pipeline.design.names) == 1
        and len(run.rows.train) >= _count_coefficients(run) + _MIN_SPARE_CURVE_ROWS
        and run.metrics.cv is not None
        and run.metrics.cv.r2 >= _MIN_PRECISE_CURVE_R2
    )


def _check_row_count(run: Run) -> Check:
    row_count, column_count = len(run.rows.train), _count_coefficients(run)
    is_overparameterized = _is_overparameterized(run)
    if (row_count >= _MIN_ROWS and not is_overparameterized) or _is_precise_curve(run):
        return Check("too_few_rows", "ok", "There are enough rows for this model.")
    validation = replace(run.request.validation, scheme="loo", folds=5, test_size=0.0)
    # Leave-one-out would split groups, and would train on later rows of a series.
    loo_fix = (
        None
        if run.fold_plan.scheme in ("loo", "grouped", "time")
        else build_fix(run, "Validate on every row", validation=validation)
    )
    noun = "parameter" if run.spec.tags.has_equation else "column"
    evidence = (
        f"It learns from {formatting.format_count(row_count, 'row')} "
        f"and {formatting.format_count(column_count, noun)}."
    )
    fix = (build_model_fix(run, "ridge") if is_overparameterized else None) or loo_fix
    return Check(
        "too_few_rows",
        "warn",
        "There are too few rows to trust this model.",
        evidence,
        "overview",
        "scores",
        suggested_fix=fix,
    )


def _check_baseline(run: Run, task: Task) -> Check:
    metrics = run.metrics
    scores = metrics.cv or metrics.test or metrics.train
    kind = "cross-validated" if metrics.cv else "test" if metrics.test else "training"
    fix = build_model_fix(run, "boosting" if run.spec.tags.is_linear and metrics.train.r2 < 0.3 else "ridge")
    if run.classes:
        auc, log_loss = map(formatting.format_score, (scores.auc, scores.log_loss))
        evidence = f"Its {kind} AUC is {auc}, and its log loss {log_loss}."
        if is_better_than_mean(run, task):
            return Check("no_better_than_mean", "ok", "It predicts better than the base rate.", evidence)
        message = f"Its probabilities are not clearly better than the base rate of {run.request.target}."
        return Check("no_better_than_mean", "warn", message, evidence, "overview", "roc", suggested_fix=fix)
    evidence = f"Its {kind} R² is {formatting.format_score(scores.r2)}."
    target, adjustment = run.request.target, ", adjusted for the offset" if run.request.offset else ""
    if not is_better_than_mean(run, task):
        message = f"Its predictions are not clearly better than the mean of {target}{adjustment}."
    elif scores.r2 <= 0:
        # Under time-ordered folds, the training mean itself has a negative R².
        message = f"It beats the mean of the earlier rows, but explains none of the variation in {target}."
    else:
        qualifier = ", but only slightly" if scores.r2 < SMALL_R2 else ""
        return Check("no_better_than_mean", "ok", f"It predicts better than the mean{qualifier}.", evidence)
    return Check("no_better_than_mean", "warn", message, evidence, "overview", "actual", suggested_fix=fix)


def _check_overfitting(run: Run) -> Check | None:
    train, holdout = run.metrics.train, run.metrics.cv or run.metrics.test
    # Small groups' effects fit their own rows closely even if the model is correct.
    if holdout is None or run.spec.tags.has_random_effects:
        return None
    metric = "auc" if run.classes else "r2"
    train_text, holdout_text = (
        formatting.format_score(getattr(scores, metric)) for scores in (train, holdout)
    )
    evidence = f"{METRIC_LABELS[metric]} is {train_text} in training and {holdout_text} on unseen rows."
    ratio = _OVERFIT_RATIO
    if run.spec.linearize is not None and not _is_overparameterized(run):
        # Training MSE is biased low by the fraction of degrees of freedom that the coefficients use.
        ratio /= 1 - (_count_coefficients(run) + 1) / len(run.rows.train)
    is_overfit = train.r2 - holdout.r2 > _OVERFIT_GAP and holdout.mse > ratio * train.mse
    # A large gap is expected of an ensemble or a tuned model, and is
    # harmless while the held-out R² remains useful.
    is_expected = run.spec.tags.is_ensemble or run.search is not None
    if not is_overfit or (is_expected and holdout.r2 > train.r2 / 4):
        return Check("overfit", "ok", "It holds up on rows that it has not seen.", evidence)
    fix = build_tuning_fix(run) or build_model_fix(run, "lasso")
    return Check(
        "overfit",
        "warn",
        "It has learnt noise in the training rows.",
        evidence,
        "overview",
        "scores",
        suggested_fix=fix,
    )
