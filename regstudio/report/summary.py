"""The summary section: a plain-language description of the findings, the model, its accuracy and warnings."""

from collections.abc import Iterator

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.comparison.baseline import is_better_than_mean
from regstudio.engine.comparison.leaderboard import build_leaderboards
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.diagnostics.checks.groups import format_checked_groups
from regstudio.engine.groups.group_runs import list_fitted_groups
from regstudio.engine.inspection.model_outputs import find_outlier_rows
from regstudio.engine.metrics import Scores
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.request import DEFAULT_THRESHOLD
from regstudio.engine.run import Run
from regstudio.report.class_results import compute_base_log_loss, describe_class_accuracy
from regstudio.report.comparison import format_recommendation
from regstudio.report.context import ReportContext
from regstudio.report.curves import describe_curve
from regstudio.report.document import Block, Bullets, Heading, Paragraph
from regstudio.report.findings import build_finding_blocks, list_leading_findings
from regstudio.report.groups import describe_group_test, describe_term_differences
from regstudio.report.outcome import describe_outcome
from regstudio.report.panel import describe_panel_roles
from regstudio.report.preparation import format_case_count
from regstudio.report.random_effects import describe_random_effects
from regstudio.report.scores import (
    INSTRUMENTED_ACCURACY_NOTE,
    describe_row_structure,
    format_metric,
    get_headline_metrics,
)
from regstudio.report.survival import describe_concordance, describe_events
from regstudio.report.threshold import describe_decision, get_class_labels

_MAX_LISTED_PREDICTORS = 8
_NEGLIGIBLE_R2 = 0.005
_NEGLIGIBLE_AUC = 0.53
# Below this R², the model is described as worse than the mean, rather than as no better.
_WORSE_THAN_MEAN_R2 = -0.1


def build_summary_blocks(context: ReportContext, task: Task) -> list[Block]:
    run = context.primary_run
    if run.groups:
        return _build_group_summary(context, task)
    findings = list_leading_findings(run, task.create_subtask(0, 0.6), resample=True)
    return [
        *(
            [Heading("Largest findings"), *build_finding_blocks(run, findings, task), Heading("The model")]
            if findings
            else []
        ),
        Paragraph(" ".join([_describe_model(run), *describe_panel_roles(run)])),
        *([Paragraph(describe_curve(run, task.without_progress()))] if run.spec.tags.has_equation else []),
        *([Paragraph(describe_events(run, task.without_progress()))] if run.request.event else []),
        *map(Paragraph, filter(None, [describe_random_effects(run, task.without_progress())])),
        *_iter_comparison_blocks(context, task),
        *_build_reliability_blocks(context, task),
    ]


def _build_group_summary(context: ReportContext, task: Task) -> list[Block]:
    run = context.primary_run
    sentences, group_count = (
        describe_term_differences(run, task.without_progress()),
        len(list_fitted_groups(run)),
    )
    return [
        Paragraph(f"{_describe_model(run)} Each {run.request.by} has its own fit: {group_count:,} in all."),
        *_iter_comparison_blocks(context, task),
        Heading("Whether the groups differ"),
        Paragraph(describe_group_test(run, task.create_subtask(0, 0.6))),
        *[Bullets(tuple(sentences))] * bool(sentences),
        *_build_reliability_blocks(context, task),
        Paragraph(f"The checks cover {format_checked_groups(run)}.", "muted"),
    ]


def _build_reliability_blocks(context: ReportContext, task: Task) -> list[Block]:
    run = context.primary_run
    return [
        Heading("How well it predicts"),
        Paragraph(_describe_accuracy(run, task.without_progress())),
        *_iter_decision_blocks(context, task.without_progress()),
        Heading("What to beware of"),
        _build_warnings_block(run, task.create_subtask(0.6, 1)),
    ]


def _iter_decision_blocks(context: ReportContext, task: Task) -> Iterator[Block]:
    """Yield the threshold of a binary run, if the user chose one."""
    run = context.primary_run
    if run.target_type == "binary" and run.request.threshold != DEFAULT_THRESHOLD:
        yield Paragraph(describe_decision(run, context.prediction_inputs, task))


def _describe_model(run: Run) -> str:
    names, rows, predicted = get_predictor_names(run), run.rows, describe_outcome(run).noun
    predictors = (
        formatting.format_list(names, _MAX_LISTED_PREDICTORS)
        if len(names) <= _MAX_LISTED_PREDICTORS
        else f"{len(names):,} columns"
    )
    used = "all" if rows.used_row_count == rows.total_count else f"{rows.used_row_count:,} of the"
    return (
        f"The model “{run.name}” predicts {predicted} from {predictors}. "
        f"It rests on {used} {rows.total_count:,} rows of “{run.dataset.source.name}”"
        f"{format_case_count(run)}."
    )


def _iter_comparison_blocks(context: ReportContext, task: Task) -> Iterator[Block]:
    for leaderboard in build_leaderboards(context.runs, task) if context.is_comparison else ():
        current = [entry.run for entry in leaderboard.entries if entry.is_current]
        if context.primary_run in current and len(current) > 1:
            yield Paragraph(
                f"It is one of {len(current)} models compared on the same rows. "
                f"{format_recommendation(leaderboard)}"
            )
        elif context.primary_run not in current and any(
            entry.run is context.primary_run for entry in leaderboard.entries
        ):
            yield Paragraph("It is out of date: later runs use other data or predictors.", "warning")


def _describe_accuracy(run: Run, task: Task) -> str:
    if run.is_instrumented:
        return INSTRUMENTED_ACCURACY_NOTE
    metrics = run.metrics
    if not (holdout_scores := metrics.cv or metrics.test):
        return (
            f"On the rows that it was fitted to, {_describe_scores(run, metrics.train)} "
            "It was not tried on other rows, so expect it to do worse on new ones."
        )
    text = f"On rows that it had not seen, {_describe_scores(run, holdout_scores)}"
    if not is_negligible(run, holdout_scores) and not is_better_than_mean(run, task):
        text += (
            " Its probabilities are not clearly better than the base rate."
            if run.classes
            else f" A gain this small{'' if run.request.event else ' over the mean'} could be chance."
        )
    checks = run_checks(run, task) if run.target_type == "binary" else ()
    calibration_checks = (check for check in checks if check.id == "calibration")
    text += "".join(f" {check.message}" for check in calibration_checks if check.level == "ok")
    if metrics.cv and metrics.test:
        text += (
            f" On the {formatting.format_count(len(run.rows.test), 'test row')}, kept apart throughout, "
            f"{_describe_test_scores(run, metrics.test)}."
        )
    if run.fold_plan.is_detected_series:
        text += " Those rows were predicted from earlier ones only."
    return " ".join([text, *describe_row_structure(run)])


def is_negligible(run: Run, scores: Scores) -> bool:
    if run.target_type == "survival":
        return not (scores.concordance or 0) >= _NEGLIGIBLE_AUC
    if run.classes:
        return not (scores.auc or 0) >= _NEGLIGIBLE_AUC
    return not scores.r2 >= _NEGLIGIBLE_R2


def describe_negligible_skill(scores: Scores) -> str:
    return "worse" if scores.r2 < _WORSE_THAN_MEAN_R2 else "little or no better"


def compute_target_mean(run: Run) -> float:
    return float(np.average(run.observed[run.rows.train], weights=run.context.get_weights(run.rows.train)))


def _describe_test_scores(run: Run, scores: Scores) -> str:
    if run.target_type == "survival":
        return format_metric(scores, "concordance", " is ")
    if run.classes:
        return " and ".join(format_metric(scores, metric, " is ") for metric in get_headline_metrics(run))
    mae = formatting.format_number(scores.mae, 3)
    return f"{format_metric(scores, 'r2', ' is ')} and the average error is {mae}"


def _describe_scores(run: Run, scores: Scores) -> str:
    if run.target_type == "survival":
        score = format_metric(scores, "concordance")
        return f"the model {describe_concordance(scores)} ({score}). Guessing gives 50 %."
    target = run.request.target
    if run.is_multiclass:
        return (
            f"the model {describe_class_accuracy(run, scores)}. Its "
            f"{format_metric(scores, 'log_loss', ' is ')}, "
            f"against {formatting.format_score(compute_base_log_loss(run))} for always "
            "predicting the classes' "
            f"shares; lower is better. Its {format_metric(scores, 'auc', ' is ')}, where guessing gives 0.5."
        )
    mean = compute_target_mean(run)
    if run.target_type == "binary":
        return _describe_binary_scores(run, scores, mean)
    if is_negligible(run, scores):
        text = f"does {describe_negligible_skill(scores)} than the average of {target} would"
    else:
        text = f"accounts for {format_share(scores.r2)} of the variation in {target}"
    return (
        f"the model {text} ({format_metric(scores, 'r2')}). "
        f"Its predictions are off by {formatting.format_number(scores.mae, 3)} on average, "
        f"where the {'weighted ' * bool(run.request.weights)}mean of {target} "
        f"is {formatting.format_number(mean, 3)}."
    )


def _describe_binary_scores(run: Run, scores: Scores, base_rate: float) -> str:
    from scipy import special

    negative, positive = get_class_labels(run)
    if is_negligible(run, scores):
        text = "tells the two classes apart little or no better than guessing would"
    else:
        text = (
            f"gives a row where {run.request.target} is {positive} a higher probability than one where it "
            f"is {negative} in {format_share(scores.auc or 0)} of such pairs"
        )
    loss = "brier" if run.scorer.metric == "brier" else "log_loss"
    entropy = float(special.entr([base_rate, 1 - base_rate]).sum())
    base_loss = base_rate * (1 - base_rate) if loss == "brier" else entropy
    return (
        f"the model {text} ({format_metric(scores, 'auc')}). Its {format_metric(scores, loss, ' is ')}, "
        f"against {formatting.format_score(base_loss)} for always predicting the base rate of "
        f"{formatting.format_percent(base_rate, 1)}; lower is better."
    )


def format_share(fraction: float) -> str:
    return "over 99 %" if fraction > 0.99 else formatting.format_percent(fraction)


def _build_warnings_block(run: Run, task: Task) -> Block:
    results = run_checks(run, task)
    warnings = [*(check.message for check in results if check.level == "warn"), *run.warnings]
    warnings += inference.get_caveats(run, task.without_progress())
    if outlier_count := len(find_outlier_rows(run, task.without_progress())):
        warnings.append(
            f"The fit sets aside {formatting.format_count(outlier_count, 'outlier')}, "
            "which the scores still count."
        )
    scope = "Predictions hold only for cases like those in the data."
    warnings += [
        check.message
        for check in results
        if check.level == "ok" and check.id in ("time_order", "grouped_rows")
    ]
    if warnings:
        return Bullets((*dict.fromkeys(warnings), scope))
    return Paragraph(f"None of the {formatting.format_count(len(results), 'check')} found a problem. {scope}")
