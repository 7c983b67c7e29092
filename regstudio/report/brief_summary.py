"""The brief summary of a run or a comparison, as blocks for the terminal and for notebooks."""

from collections.abc import Iterator, Sequence

from regstudio.core import formatting
from regstudio.core.metric_labels import METRIC_LABELS, get_display_metric
from regstudio.core.task import Task
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.comparison.leaderboard import Leaderboard
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.diagnostics.series import get_series_summary
from regstudio.engine.disclosures import get_excluded_columns, get_positive_class
from regstudio.engine.inference import compute_coefficients, get_caveats
from regstudio.engine.inference.curves import is_curve_selected_by_aicc
from regstudio.engine.run import Run
from regstudio.report.class_coefficients import list_class_coefficient_tables
from regstudio.report.class_results import build_confusion_table, describe_classes
from regstudio.report.comparison import build_leaderboard_table, format_recommendation
from regstudio.report.curves import build_group_test_table, build_ranking_table
from regstudio.report.document import Field, Paragraph, Table
from regstudio.report.findings import describe_basis, describe_weak_model, list_leading_findings
from regstudio.report.groups import iter_group_tables
from regstudio.report.inference import build_coefficient_table, build_ratio_table
from regstudio.report.panel import build_instrument_test_table, describe_panel_roles
from regstudio.report.preparation import describe_filled_values, format_case_count
from regstudio.report.random_effects import build_variance_table
from regstudio.report.retransformation import describe_target_transform
from regstudio.report.scores import METRIC_FIELDS, build_scores_table
from regstudio.report.smooth_curves import build_smooth_table
from regstudio.report.survival import describe_events
from regstudio.report.threshold import build_threshold_tables

_MAX_LISTED_NAMES = 30
_SPLIT_TITLES = {"train": "Training", "cv": "Cross-validated"}


def summarize_run(run: Run, task: Task) -> Iterator[Paragraph | Table]:
    """Yield the rows and settings used, the findings, the scores, the coefficients and the failed checks."""
    yield from _describe_fit(run)
    if summary := get_series_summary(run, task.without_progress()):
        yield Paragraph(summary.describe())
    yield from _describe_findings(run, task.without_progress())
    yield build_scores_table(run)
    if run.groups:
        yield from iter_group_tables(run, task.without_progress())
    else:
        yield from _iter_model_tables(run, task)
    for check in run_checks(run, task.create_subtask(0.3, 1)):
        if check.level == "warn":
            fix_text = f" Remedy: {' or '.join(fix.label for fix in check.fixes)}." if check.fixes else ""
            yield Paragraph(f"{check.message} {check.evidence}{fix_text}", "warning")


def _iter_model_tables(run: Run, task: Task) -> Iterator[Paragraph | Table]:
    if run.target_type == "binary":
        yield from build_threshold_tables(run, task.without_progress())
    if run.is_multiclass:
        yield build_confusion_table(run)
        yield from list_class_coefficient_tables(run, task.without_progress())
    elif coefficients := build_coefficient_table(run, task.create_subtask(0, 0.3)):
        yield coefficients
        if run.target_type == "survival" and (table := compute_coefficients(run, task.without_progress())):
            yield from filter(None, [build_ratio_table(run, table)])
        yield from (Paragraph(caveat, "warning") for caveat in get_caveats(run, task.without_progress()))
    if variances := build_variance_table(run, task.without_progress()):
        yield variances
    if instrument_tests := build_instrument_test_table(run, task.without_progress()):
        yield instrument_tests
    if smooths := build_smooth_table(run, task.without_progress()):
        yield smooths
    if run.spec.tags.has_equation and (group_tests := build_group_test_table(run, task.without_progress())):
        yield group_tests
    if is_curve_selected_by_aicc(run):
        yield build_ranking_table(run, task.without_progress())


def summarize_comparison(leaderboard: Leaderboard, skipped: Sequence[Skipped]) -> Iterator[Paragraph | Table]:
    """Yield the leaderboard, the recommendation and the reason for each skipped model."""
    yield from describe_positive_classes([entry.run for entry in leaderboard.entries])
    yield from _describe_excluded_columns(leaderboard.best)
    yield build_leaderboard_table(leaderboard)
    yield Paragraph(format_recommendation(leaderboard))
    yield from (Paragraph(f"Skipped {entry.model}: {entry.reason}", "muted") for entry in skipped)


def build_runs_table(runs: Sequence[Run]) -> Table:
    """List `runs` without ranking them, since their targets and folds may differ."""
    metrics = [get_display_metric(run.target_type, run.scorer.metric) for run in runs]
    columns = [(metric, split) for metric in dict.fromkeys(metrics or ["r2"]) for split in _SPLIT_TITLES]
    fields = (
        Field("Run", "text"),
        Field("Model", "text"),
        Field("Target", "text"),
        Field("Rows", "count"),
        *(
            Field(f"{_SPLIT_TITLES[split]} {METRIC_LABELS[metric]}", METRIC_FIELDS[metric].style)
            for metric, split in columns
        ),
    )
    rows = [
        (
            run.name,
            run.request.model,
            run.request.target,
            run.rows.used_count,
            *(
                getattr(scores, metric)
                if metric == run_metric and (scores := getattr(run.metrics, split))
                else None
                for metric, split in columns
            ),
        )
        for run, run_metric in zip(runs, metrics, strict=True)
    ]
    return Table("runs", "Runs", fields, rows)


def describe_positive_classes(runs: Sequence[Run]) -> Iterator[Paragraph]:
    """Name the class that `runs` model. Where they differ, also name the runs that model each class."""
    if runs[0].is_multiclass:
        yield Paragraph(f"Modelled: {describe_classes(runs[0])}")
    names_by_class: dict[str, list[str]] = {}
    for run in runs:
        if (positive_class := get_positive_class(run)) is not None:
            names_by_class.setdefault(positive_class, []).append(run.name)
    for positive_class, names in names_by_class.items():
        scope = f" by {formatting.format_list(names)}" if len(names_by_class) > 1 else ""
        yield Paragraph(f"Modelled{scope}: the probability that {runs[0].request.target} is {positive_class}")


def _describe_fit(run: Run) -> Iterator[Paragraph]:
    rows = run.rows
    dropped = "".join(f"; {count:,} left out ({reason})" for reason, count in rows.dropped_counts)
    yield Paragraph(
        f"{run.request.target} by {run.name}: {rows.used_row_count:,} of {rows.total_count:,} rows"
        f"{format_case_count(run)}{dropped}"
    )
    yield from describe_positive_classes([run])
    if run.target_type == "survival":
        yield Paragraph(describe_events(run, Task(jobs=1)))
    if description := describe_target_transform(run):
        yield Paragraph(description)
    yield from map(Paragraph, describe_panel_roles(run))
    yield from _describe_excluded_columns(run)
    if rows.missing_counts:
        entries = (f"{count:,} in {name}" for name, count in rows.missing_counts)
        yield Paragraph(f"Missing: {formatting.format_list(entries)}")
    if description := describe_filled_values(run):
        yield Paragraph(description)
    if run.request.selection != "none" and not run.groups:
        names = (term.name for term in run.pipeline.design.terms)
        yield Paragraph(f"Selected: {formatting.format_list(names, max_items=_MAX_LISTED_NAMES)}")
    if run.search:
        candidate_count = formatting.format_count(len(run.search.candidates), "candidate")
        settings = (
            f"{name} = {formatting.format_param_value(value)}"
            for name, value in run.search.best.params.items()
        )
        yield Paragraph(f"Best of {candidate_count}: {', '.join(settings)}")


def _describe_findings(run: Run, task: Task) -> Iterator[Paragraph]:
    if findings := list_leading_findings(run, task):
        yield Paragraph("")
        yield Paragraph("Largest findings")
        yield from (Paragraph(f"{number}. {stated.text}") for number, stated in enumerate(findings, 1))
        yield Paragraph(f"{describe_basis(run, task)} {describe_weak_model(run, task)}".strip(), "muted")


def _describe_excluded_columns(run: Run) -> Iterator[Paragraph]:
    if excluded := get_excluded_columns(run):
        entries = (f"{name} ({reason})" for name, reason in excluded.items())
        yield Paragraph(
            f"Not predictors: {formatting.format_list(entries, max_items=_MAX_LISTED_NAMES)}", "muted"
        )
