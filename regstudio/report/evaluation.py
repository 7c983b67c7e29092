"""A run's evaluation on new rows, as sentences and tables."""

from collections.abc import Iterator, Sequence

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.formatting import format_count, format_number, format_percent
from regstudio.core.metric_labels import METRIC_LABELS, format_metric_value
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.evaluation.drift import PredictorDrift
from regstudio.engine.evaluation.evaluate import Evaluation, evaluate_rows
from regstudio.engine.run import Run
from regstudio.plots.evaluation import plot_new_rows
from regstudio.report.document import Block, Bullets, Field, Paragraph, Table
from regstudio.report.redaction import find_identifying_columns
from regstudio.report.scores import METRIC_FIELDS, get_metric_fields, get_metric_values, get_table_metrics

_MAX_TABLE_ROWS = 30
_REASON_TEXTS = {
    "error": "it predicts the new rows worse than cross-validation promised",
    "bias": "its predictions are systematically off",
    "coverage": "its intervals miss too often",
    "groups": "some groups are predicted worse than before",
    "unpredictable_rows": "it cannot predict many of the new rows",
}


def describe_verdict(evaluation: Evaluation) -> str:
    if reasons := evaluation.reasons:
        return f"Refit the model: {formatting.format_list(_REASON_TEXTS[reason] for reason in reasons[:2])}."
    if evaluation.verdict == "keep":
        return "No refit is needed: the model predicts the new rows about as well as promised, or better."
    if evaluation.has_enough_rows:
        return (
            "Too early to tell: the error is higher, but chance could explain it. Check again with more rows."
        )
    noun = (
        "events" if evaluation.run.request.event else "rows per class" if evaluation.run.classes else "rows"
    )
    return f"Too early to tell: there are too few new {noun} to judge the model. Check again with more."


def iter_findings(evaluation: Evaluation) -> Iterator[Paragraph]:
    """Yield the evidence for the verdict. A finding that asks for a refit has the tone "warning"."""
    run, reasons = evaluation.run, evaluation.reasons

    def make_finding(text: str, reason: str) -> Paragraph:
        return Paragraph(text, "warning" if reason in reasons else "plain")

    if evaluation.error:
        yield make_finding(describe_error(evaluation), "error")
    if (bias := evaluation.bias) and (bias.is_significant or run.target_type != "continuous"):
        if run.request.event:
            text = f"The new rows had {format_count(round(bias.actual), 'event')}, and the model expected "
            text += f"{bias.predicted:,.0f}."
        elif run.classes:
            text = f"{run.request.target} was {bias.label} in {format_percent(bias.actual, 1)} of the new "
            text += f"rows, and the model expected {format_percent(bias.predicted, 1)}."
        else:
            direction = "low" if bias.actual > bias.predicted else "high"
            text = (
                f"Predictions are too {direction} by {format_number(abs(bias.actual - bias.predicted), 3)} "
            )
            text += "on average."
        yield make_finding(text, "bias")
    if coverage := evaluation.coverage:
        text = f"The {100 * coverage.level:g} % intervals held {format_percent(coverage.fraction, 1)} of the "
        yield make_finding(f"{text}actual values{', which is too few' * coverage.is_too_low}.", "coverage")
    if levels := [group.level for group in evaluation.groups if group.change.is_significant]:
        yield make_finding(f"The error rose for {run.request.by} {formatting.format_list(levels)}.", "groups")
    if count := evaluation.counts.unpredictable:
        text = (
            f"{format_count(count, 'row')} could not be scored, because of a level, group or class that the "
        )
        yield make_finding(f"{text}model has not seen, or a value that it cannot use.", "unpredictable_rows")
    if names := [drift.name for drift in evaluation.drift if drift.has_drifted]:
        suffix = "" if reasons else " Drift alone is no reason to refit."
        yield Paragraph(f"Drifted from the training rows: {formatting.format_list(names)}.{suffix}")
    elif evaluation.drift:
        yield Paragraph("No predictor has clearly drifted from the training rows.")
    yield Paragraph(_describe_counts(evaluation), "muted")


def describe_error(evaluation: Evaluation) -> str:
    assert evaluation.error and evaluation.scores
    change, rows = evaluation.error, format_count(evaluation.counts.scored, "new row")
    label = METRIC_LABELS[change.metric]
    actual = format_metric_value(change.metric, getattr(evaluation.scores, change.metric))
    if actual == formatting.MISSING:
        return f"The {label} is undefined on the {rows}."
    text = (
        f"The {label} on {rows} is {actual}, against {format_metric_value(change.metric, change.expected)} "
    )
    text += "in cross-validation"
    if change.metric != "concordance" and 0.005 <= abs(change.ratio - 1) < 100:
        text += f": {format_percent(abs(change.ratio - 1))} {'worse' if change.ratio > 1 else 'better'}"
    if change.ratio >= 1.05:
        text += ", which is beyond chance" if change.is_significant else ", which chance could explain"
    return f"{text}."


def _describe_counts(evaluation: Evaluation) -> str:
    counts = evaluation.counts
    omitted = {
        "already in the training table": counts.in_training,
        "outside the filter or without weight": counts.filtered,
        f"without {evaluation.run.request.target}": counts.missing_target,
        "with a missing predictor": counts.missing_predictor,
        "that the model cannot predict": counts.unpredictable,
    }
    details = formatting.format_list(f"{count:,} {cause}" for cause, count in omitted.items() if count)
    text = f"Scored {counts.scored:,} of {format_count(counts.total, 'row')}."
    return f"{text} Left out: {details}." if details else text


def iter_evaluation_tables(evaluation: Evaluation) -> Iterator[Table]:
    run = evaluation.run
    if evaluation.scores:
        metrics = get_table_metrics(run)
        rows = [
            (title, *get_metric_values(scores, metrics))
            for title, scores in (("Cross-validation", evaluation.expected), ("New rows", evaluation.scores))
        ]
        fields = (Field("Scored on", "text"), *get_metric_fields(metrics))
        yield Table("new_row_scores", "Promised and actual scores", fields, rows)
    if groups := evaluation.groups:
        field = METRIC_FIELDS[groups[0].change.metric]
        yield Table(
            "new_row_groups",
            f"{field.title} by {run.request.by}",
            (
                Field(str(run.request.by), "text"),
                Field("New rows", "count"),
                Field("Promised", field.style, "The group's cross-validated score."),
                Field("Actual", field.style, "The group's score on the new rows."),
                Field("Worse", "text", "Whether the error rose by more than chance explains."),
            ),
            [
                (
                    g.level,
                    g.row_count,
                    g.change.expected,
                    g.change.actual,
                    format_flag(g.change.is_significant),
                )
                for g in groups[:_MAX_TABLE_ROWS]
            ],
            describe_truncation(groups, "groups"),
        )
    if evaluation.drift:
        identifying_names = find_identifying_columns(run)
        yield Table(
            "drift",
            "Drift of the predictors",
            (
                Field("Predictor", "text"),
                Field("Drifted", "text", "Whether the distance is at least 0.1, and beyond chance."),
                Field("Distance", "score", "0 if the two distributions are equal, 1 if they do not overlap."),
                Field("Compared", "text"),
                Field("Training"),
                Field("New rows"),
            ),
            [
                (
                    drift.name,
                    format_flag(drift.has_drifted),
                    drift.distance,
                    *_build_drift_cells(drift, drift.name in identifying_names),
                )
                for drift in evaluation.drift[:_MAX_TABLE_ROWS]
            ],
            describe_truncation(evaluation.drift, "predictors"),
        )


def format_flag(value: bool) -> str:
    return "yes" if value else "no"


def describe_truncation(items: Sequence[object], noun: str, max_count: int = _MAX_TABLE_ROWS) -> str:
    return f"The {max_count} of {len(items):,} {noun} that changed most." if len(items) > max_count else ""


def _build_drift_cells(drift: PredictorDrift, is_identifying: bool) -> tuple[str, float, float]:
    if drift.statistic in ("mean", "sd"):
        return "mean" if drift.statistic == "mean" else "standard deviation", drift.training, drift.new
    labels = {
        "missing": "missing",
        "unseen": "new levels",
        "level": "one level" if is_identifying else drift.level,
    }
    return f"% {labels[drift.statistic]}", 100 * drift.training, 100 * drift.new


def build_evidence_blocks(evaluation: Evaluation) -> list[Block]:
    return [
        Bullets(tuple(finding.text for finding in iter_findings(evaluation))),
        *iter_evaluation_tables(evaluation),
        *filter(None, [plot_new_rows(evaluation)]),
    ]


def summarize_evaluation(run: Run, table: Dataset, level: float, task: Task) -> str:
    """Return the verdict on `table`, without its evidence."""
    try:
        verdict = describe_verdict(evaluate_rows(run, table, level, task))
    except InputError as error:
        return f"The model could not be checked on “{table.source.name}”. {error}"
    return f"The model was also checked on “{table.source.name}”. {verdict}"


def build_evaluation_section(run: Run, table: Dataset, level: float, task: Task) -> list[Block]:
    introduction = Paragraph(f"{run.name} was checked on “{table.source.name}”.")
    try:
        evaluation = evaluate_rows(run, table, level, task)
    except InputError as error:
        return [introduction, Paragraph(str(error), "warning")]
    verdict = Paragraph(describe_verdict(evaluation), "warning" if evaluation.reasons else "plain")
    return [introduction, verdict, *build_evidence_blocks(evaluation)]
