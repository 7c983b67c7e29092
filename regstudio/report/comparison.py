"""A comparison of runs, for the Compare tab and for reports."""

from collections.abc import Sequence
from dataclasses import replace

from regstudio.core import formatting
from regstudio.core.metric_labels import METRIC_LABELS, get_display_metric, is_higher_better
from regstudio.core.task import Task
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.comparison.leaderboard import Leaderboard, LeaderboardEntry, build_leaderboards
from regstudio.engine.comparison.similar_runs import SimilarRuns
from regstudio.engine.diagnostics.classification_metrics import compute_probability_curves
from regstudio.engine.model_selection.learning_curve import compute_learning_curve
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID, get_model
from regstudio.plots.classification import plot_probability_comparison
from regstudio.plots.comparison import plot_learning_curves, plot_scores, plot_side_by_side
from regstudio.report.class_results import plot_class_comparison
from regstudio.report.document import Block, Cell, Field, Heading, Paragraph, Table
from regstudio.report.scores import (
    METRIC_FIELDS,
    build_new_subjects_field,
    describe_validation,
    format_metric,
    get_table_metrics,
)
from regstudio.report.survival import plot_risk_groups

_INTERVAL_HELP = "The range that would hold the true score 95 times in 100."
_TEST_HELP = "On the held-out test rows. It plays no part in the ranking."
_TIME = Field("Time", "seconds", "Time to fit and validate, and to tune if it was tuned.")
_VERDICT = Field(
    "Verdict", "text", "'Tied' means that a paired comparison on the same rows cannot tell it from the best."
)


def _list_metrics(leaderboard: Leaderboard) -> list[str]:
    """Return the metrics of the leaderboard's columns. The first gives the ranking."""
    first = get_display_metric(leaderboard.best.target_type, leaderboard.scorer.metric)
    return list(dict.fromkeys((first, *get_table_metrics(leaderboard.best))))


def list_range_titles(leaderboard: Leaderboard) -> list[str]:
    """Return the titles of the interval columns, from left to right."""
    return [f"{METRIC_FIELDS[metric].title} range" for metric in _list_metrics(leaderboard)]


def _format_interval(metric: str, interval: tuple[float, float]) -> str:
    return " to ".join(
        f"{bound:z.2f}" if metric == "r2" and abs(bound) < 100 else formatting.format_number(bound, 3)
        for bound in interval
    )


def _list_instrumented_runs(leaderboard: Leaderboard) -> list[Run]:
    return [entry.run for entry in leaderboard.entries if entry.is_current and entry.run.is_instrumented]


def _has_only_causal_models(leaderboard: Leaderboard) -> bool:
    """Return whether every current run but the baseline is instrumented, and at least one is."""
    runs = [entry.run for entry in leaderboard.entries if entry.is_current]
    return {run.is_instrumented for run in runs if run.request.model != BASELINE_MODEL_ID} == {True}


def format_verdict(leaderboard: Leaderboard, entry: LeaderboardEntry) -> str:
    if not entry.is_current:
        return "Out of date"
    if entry.run.is_instrumented:
        return "Causal estimate"
    if _has_only_causal_models(leaderboard):
        return ""
    labels = ["best"] if entry.run is leaderboard.best else ["tied"] if entry.is_tied_with_best else []
    return ", ".join(labels + ["recommended"] * (entry.run is leaderboard.recommended)).capitalize()


def build_leaderboard_table(leaderboard: Leaderboard) -> Table:
    """Return a table with one row per leaderboard entry, in rank order."""
    has_test_scores = any(entry.run.metrics.test for entry in leaderboard.entries)
    subject_scores = next(filter(None, (entry.run.subject_scores for entry in leaderboard.entries)), None)
    metric_names, gap_metric = _list_metrics(leaderboard), get_table_metrics(leaderboard.best)[0]
    first, gap_label = metric_names[0], METRIC_LABELS[gap_metric]
    rows = []
    for entry in leaderboard.entries:
        run, metrics = entry.run, entry.run.metrics
        row: list[Cell] = [run.name]
        for metric in metric_names:
            row += [getattr(metrics.cv, metric), _format_interval(metric, getattr(entry.intervals, metric))]
        row.append(round(getattr(metrics.train, gap_metric) - getattr(metrics.cv, gap_metric), 9))
        if has_test_scores:
            row.append(getattr(metrics.test, first) if metrics.test else None)
        if subject_scores:
            row.append(getattr(run.subject_scores.scores, first) if run.subject_scores else None)
        rows.append((*row, run.fit_time, format_verdict(leaderboard, entry)))
    fields: tuple[Field, ...] = (Field("Model", "text"),)
    for metric, range_title in zip(metric_names, list_range_titles(leaderboard), strict=True):
        fields += (METRIC_FIELDS[metric], Field(range_title, "text", _INTERVAL_HELP))
    gap_help = (
        f"Training {gap_label} minus cross-validated {gap_label}: how much the training score flatters."
    )
    fields += (
        Field("Gap", "score", gap_help),
        *[Field(f"Test {METRIC_LABELS[first]}", METRIC_FIELDS[first].style, _TEST_HELP)] * has_test_scores,
        *[build_new_subjects_field(first)] * bool(subject_scores),
        _TIME,
        _VERDICT,
    )
    ranked_by = "the error" if first == "r2" else METRIC_LABELS[first]
    direction = "" if is_higher_better(first) else "; lower is better"
    caption = f"Ranked by {ranked_by} in {describe_validation(leaderboard.best)}{direction}."
    caption += f" Gap is the training {gap_label} minus the cross-validated one."
    if leaderboard.best.fold_plan.is_detected_series:
        caption += f" {leaderboard.best.fold_plan.reason}"
    if subject_scores:
        caption += f" Rows repeat by {subject_scores.column}: group by it to rank for new subjects."
    if not all(entry.is_current for entry in leaderboard.entries):
        caption += (
            " Out-of-date runs used other data or predictors. They come last and do not affect the verdict."
        )
    return Table("leaderboard", "Leaderboard", fields, rows, caption)


def without_similar_runs(leaderboard: Leaderboard, similar_runs: SimilarRuns) -> Leaderboard:
    hidden = {run for runs in similar_runs.values() for run in runs}
    return replace(
        leaderboard, entries=tuple(entry for entry in leaderboard.entries if entry.run not in hidden)
    )


def build_collapsed_table(leaderboard: Leaderboard, similar_runs: SimilarRuns) -> Table:
    """Return the leaderboard with one row per group of `similar_runs`, whose members the caption names."""
    collapsed = without_similar_runs(leaderboard, similar_runs)
    table = build_leaderboard_table(collapsed)
    rows = [
        (f"{row[0]} + {len(similar_runs[entry.run])} similar", *row[1:]) if entry.run in similar_runs else row
        for entry, row in zip(collapsed.entries, table.rows, strict=True)
    ]
    notes = (
        f" Nearly the same predictions as {run.name}: {', '.join(other.name for other in others)}."
        for run, others in similar_runs.items()
    )
    return replace(table, rows=rows, caption=table.caption + "".join(notes))


def _build_page_table(leaderboard: Leaderboard) -> Table:
    """Return the leaderboard with one interval column, since more would make every cell wrap on a page."""
    table, dropped_titles = build_leaderboard_table(leaderboard), list_range_titles(leaderboard)[1:]
    return table.with_columns(
        [index for index, field in enumerate(table.fields) if field.title not in dropped_titles]
    )


def format_recommendation(leaderboard: Leaderboard) -> str:
    sentences = [] if _has_only_causal_models(leaderboard) else [_describe_ranking(leaderboard)]
    if runs := _list_instrumented_runs(leaderboard):
        subject = f"{runs[0].name} estimates" if len(runs) == 1 else "A run with instruments estimates"
        sentences.append(
            f"{subject} a causal effect, so judge it by the tests of its instruments, "
            "not by its prediction error."
        )
    return " ".join(sentences)


def _describe_ranking(leaderboard: Leaderboard) -> str:
    best, recommended = leaderboard.best, leaderboard.recommended
    assert best.metrics.cv and recommended.metrics.cv
    baseline = "base rate" if best.classes else "mean"
    if not leaderboard.has_useful_model and best.target_type == "survival":
        return "No model here ranks the risks clearly better than chance."
    if not leaderboard.has_useful_model:
        return f"No model here predicts {best.request.target} clearly better than its {baseline} does."
    metric = _list_metrics(leaderboard)[0]
    best_score = format_metric(best.metrics.cv, metric, " of ")
    first_sentence = f"{best.name} scores best, with a cross-validated {best_score}."
    if recommended is not best:
        reason = (
            "it is simpler, and these rows cannot tell it from the best"
            if leaderboard.entries[0].is_better_than_mean
            else f"the evidence that it predicts better than the {baseline} is stronger"
        )
        recommended_score = format_metric(recommended.metrics.cv, metric)
        return f"{first_sentence} {recommended.name} ({recommended_score}) is recommended: {reason}."
    if sum(entry.is_current for entry in leaderboard.entries) == 1:
        return first_sentence
    return f"{first_sentence} No simpler model is tied with it, so it is recommended."


def build_skipped_table(skipped: Sequence[Skipped]) -> Table:
    rows = [(get_model(entry.model).name, entry.reason) for entry in skipped]
    return Table("skipped", "Skipped models", (Field("Model", "text"), Field("Reason", "text")), rows)


def build_comparison_blocks(runs: Sequence[Run], skipped: Sequence[Skipped], task: Task) -> tuple[Block, ...]:
    blocks: list[Block] = []
    for index, leaderboard in enumerate(build_leaderboards(runs, task)):
        if index:
            blocks.append(
                Heading(
                    f"Runs on other rows or folds: {leaderboard.best.request.target}, "
                    f"{leaderboard.best.rows.used_count:,} rows"
                )
            )
        blocks += [
            Paragraph(format_recommendation(leaderboard)),
            _build_page_table(leaderboard),
        ]
        if len(leaderboard.entries) > 1:
            blocks.append(plot_scores(leaderboard))
    if unranked := [run.name for run in runs if run.metrics.cv is None]:
        blocks.append(
            Paragraph(
                f"Not ranked, as they have no cross-validated score: {formatting.format_list(unranked)}.",
                "muted",
            )
        )
    return (*blocks, *([build_skipped_table(skipped)] if skipped else []))


def build_side_by_side_plots(runs: Sequence[Run], task: Task) -> tuple[Block, ...]:
    if survival_runs := [run for run in runs if run.target_type == "survival"]:
        return tuple(plot_risk_groups(run, task) for run in survival_runs)
    if multiclass_runs := [run for run in runs if run.is_multiclass]:
        return (plot_class_comparison(multiclass_runs, task),)
    if all(run.target_type == "binary" for run in runs):
        return plot_probability_comparison(runs, [compute_probability_curves(run, task) for run in runs])
    return (plot_side_by_side(runs),)


def build_learning_curve_blocks(runs: Sequence[Run], task: Task) -> tuple[Block, ...]:
    subtasks = (
        task.create_subtask(index / len(runs), (index + 1) / len(runs), "Learning curves")
        for index in range(len(runs))
    )
    return (
        plot_learning_curves(
            runs, [compute_learning_curve(run, subtask) for run, subtask in zip(runs, subtasks, strict=True)]
        ),
    )
