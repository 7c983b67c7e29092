"""The Series section: the frequency, missing and repeated periods, and the plots over time."""

import numpy as np

from regstudio.core.task import Task
from regstudio.data.conversion import to_categorical
from regstudio.engine.diagnostics.series import compute_autocorrelation, get_series_summary
from regstudio.engine.row_structure.series_summary import SeriesSummary
from regstudio.engine.run import Run
from regstudio.plots.series import MAX_PANELS, plot_autocorrelation, plot_over_time, plot_seasons
from regstudio.report.document import Block, Field, Paragraph, Table
from regstudio.report.redaction import find_identifying_columns

_MAX_LISTED_GAPS = 50


def build_series_blocks(run: Run, task: Task) -> list[Block]:
    if not (summary := get_series_summary(run, task)):
        return [Paragraph(f"'{run.fold_plan.time_column}' holds neither dates nor evenly spaced numbers.")]
    periods = summary.periods
    is_present = ~np.isnan(periods.indices)
    largest = np.argsort(-np.bincount(periods.groups[is_present]), kind="stable")
    rows_by_series = [
        (_format_series_name(run, summary, group), np.flatnonzero(is_present & (periods.groups == group)))
        for group in largest[: min(MAX_PANELS, summary.series_count)].tolist()
    ]
    text = summary.describe()
    if summary.series_count > MAX_PANELS:
        text += f" The plots show the {MAX_PANELS} longest series."
    autocorrelation = compute_autocorrelation(run, task)
    blocks = (
        Paragraph(text),
        plot_over_time(run, summary, rows_by_series),
        plot_seasons(run, summary, rows_by_series),
        autocorrelation and plot_autocorrelation(autocorrelation, summary.calendar.noun),
        _build_gap_table(run, summary) if summary.is_series and summary.describe_gaps() else None,
    )
    return [block for block in blocks if block]


def list_period_gaps(run: Run, summary: SeriesSummary) -> list[tuple[str, str, str, int]]:
    """Return the problem, series, period and period count of the first gaps and repeats."""
    gaps, first = summary.gaps, slice(_MAX_LISTED_GAPS)
    missing = zip(gaps.missing_groups[first], gaps.missing_starts, gaps.missing_lengths, strict=False)
    repeated = zip(gaps.repeated_groups[first], gaps.repeated_indices, strict=False)
    entries = [*(("missing", *gap) for gap in missing), *(("repeated", *repeat, 1) for repeat in repeated)]
    return [
        (problem, _format_series_name(run, summary, group), summary.format_range(start, length), int(length))
        for problem, group, start, length in entries
    ]


def _build_gap_table(run: Run, summary: SeriesSummary) -> Table:
    fields = (*(Field(title, "text") for title in ("Problem", "Series", "When")), Field("Periods", "count"))
    caption = (
        "A lag that reaches a missing period is missing. A repeated period must be aggregated or excluded."
    )
    if max(len(summary.gaps.missing_starts), summary.gaps.repeated_count) > _MAX_LISTED_GAPS:
        caption += f" The first {_MAX_LISTED_GAPS} of each kind are listed."
    table = Table(
        "series_gaps", "Missing and repeated periods", fields, list_period_gaps(run, summary), caption
    )
    return table if summary.group_columns else table.with_columns((0, 2, 3))


def _format_series_name(run: Run, summary: SeriesSummary, group: int) -> str:
    if not find_identifying_columns(run).isdisjoint(summary.group_columns):
        return f"Series {group + 1}"
    row = int(np.argmax(summary.periods.groups == group))
    cells = (run.context.prepared_table[name].take(slice(row, row + 1)) for name in summary.group_columns)
    return ", ".join(cell.levels[cell.values[0]] for cell in map(to_categorical, cells))
