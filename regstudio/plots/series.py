"""Plots of a series: over time, by season, and the autocorrelation of the residuals."""

import calendar
from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.data.series import compute_cycle_positions, get_cycle_origin
from regstudio.engine.diagnostics.series import Autocorrelation
from regstudio.engine.row_structure.series_summary import SeriesSummary
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Bars, Figure, Line, Mark, Panel, Points, Rule

MAX_PANELS = 4
_MAX_CYCLES = 60
_MAX_MARKED_PERIODS = 400
_MAX_LINE_PERIODS = 5_000


def plot_over_time(run: Run, summary: SeriesSummary, rows_by_series: Sequence[tuple[str, Ints]]) -> Figure:
    """Plot the target and the predictions for each pair of a title and row indices."""
    series_calendar, panels = summary.calendar, []
    for title, rows in rows_by_series:
        indices, observed = _average_by_period(summary.periods.indices[rows], run.observed[rows])
        predicted = _average_by_period(summary.periods.indices[rows], run.predicted[rows])[1]
        # A NaN breaks the line at a missing period.
        breaks = np.flatnonzero((np.diff(indices) > 1) & series_calendar.is_regular) + 1
        times = series_calendar.compute_times(indices)
        x, actual, fitted = (np.insert(values, breaks, np.nan) for values in (times, observed, predicted))
        marks: list[Mark] = [Line(x, actual, "train", "Actual"), Line(x, fitted, "fit", "Model")]
        if len(times) > _MAX_LINE_PERIODS:
            marks = [Points(times, observed, label="Actual"), Points(times, predicted, None, "fit", "Model")]
        elif len(rows) <= _MAX_MARKED_PERIODS and len(rows) == len(times):
            row_times = series_calendar.compute_times(summary.periods.indices[rows])
            marks.append(Points(row_times, run.observed[rows], rows))
        time_axis = Axis(summary.time, dates=series_calendar.is_dated)
        panels.append(Panel(time_axis, Axis(run.request.target), tuple(marks), title))
    caption = "Look for a trend, a repeating season or a break that the model does not follow."
    caption += " The rows of one period are averaged." * bool(summary.gaps.repeated_count)
    title = f"{run.request.target} over time"
    return Figure("over_time", title, tuple(panels), caption, min(len(panels), 2), full_width=True)


def plot_seasons(
    run: Run, summary: SeriesSummary, rows_by_series: Sequence[tuple[str, Ints]]
) -> Figure | None:
    """Plot a line per cycle, or return None if the series spans fewer than two."""
    series_calendar = summary.calendar
    length = next(iter(series_calendar.seasonal_periods), 0)
    if not length or summary.last_index - summary.first_index < length:
        return None
    cycle = {"daily": "day", "weekly": "week", "yearly": "year"}[series_calendar.get_cycle_name(length)]
    names: tuple[str, ...] = ()
    origin = get_cycle_origin(series_calendar)
    if series_calendar.is_dated and cycle == "week":
        # Day indices count from a Monday.
        origin = 0
        names = tuple(
            name
            for name, flag in zip(calendar.day_abbr, series_calendar.weekday_mask, strict=True)
            if flag == "1"
        )
    elif series_calendar.is_dated and length == 12:
        names = tuple(calendar.month_abbr[1:])
    axis = Axis(f"{series_calendar.noun.capitalize()} of the {cycle}", categories=names, is_integer=True)
    panels = []
    for title, rows in rows_by_series:
        indices, values = _average_by_period(summary.periods.indices[rows], run.observed[rows])
        cycles = (indices - origin) // length
        x = (
            (indices - origin) % length
            if names
            else compute_cycle_positions(series_calendar, indices, length)
        )
        *earlier, last = np.unique(cycles)[-_MAX_CYCLES:]
        marks: list[Mark] = [
            Line(
                x[cycles == key],
                values[cycles == key],
                "muted",
                f"Earlier {cycle}s" if key == earlier[0] else "",
            )
            for key in earlier
        ]
        marks.append(Line(*_average_by_period(np.floor(x), values), "fit", "Mean"))
        marks.append(
            Line(x[cycles == last], values[cycles == last], "train", f"Latest {cycle}", markers=True)
        )
        panels.append(Panel(axis, Axis(run.request.target), tuple(marks), title))
    caption = f"One line per {cycle}. Lines that rise and fall together show a season."
    return Figure("seasons", "Seasonal plot", tuple(panels), caption, min(len(panels), 2), len(panels) > 1)


def plot_autocorrelation(result: Autocorrelation, period_noun: str) -> Figure:
    lags = np.arange(1.0, len(result.values) + 1)
    marks = (Bars(lags, result.values, 0.5), Rule(result.bound, label="95 % bounds"), Rule(-result.bound))
    limit = 1.1 * max(result.bound, float(np.abs(result.values).max()))
    panel = Panel(
        Axis(f"Lag, in {period_noun}s", is_integer=True), Axis("Correlation", limits=(-limit, limit)), marks
    )
    caption = "A bar well beyond the bounds shows a pattern that a lag or a seasonal term could model."
    return Figure("residual_autocorrelation", "Autocorrelation of the residuals", (panel,), caption)


def _average_by_period(indices: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return the distinct `indices`, and the mean of the `values` that are not NaN for each."""
    distinct, inverse = np.unique(indices, return_inverse=True)
    counts = np.bincount(inverse, ~np.isnan(values))
    return distinct, np.bincount(inverse, np.nan_to_num(values)) / np.where(counts > 0, counts, np.nan)
