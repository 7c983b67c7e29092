"""Turns a table's rows into one value per series and period."""

from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.calendar import Calendar, create_calendar, detect_calendar
from regstudio.data.conversion import format_cell, format_date
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps import apply_steps
from regstudio.data.tables.grouping import find_groups
from regstudio.engine.forecasting.request import ForecastRequest
from regstudio.engine.forecasting.time_columns import get_time_column

MAX_SERIES_COUNT = 10_000
_MAX_PERIOD_COUNT = 30_000
# A series with rows in fewer of its periods lists events, such as orders, rather than measurements.
_MIN_DENSE_FRACTION = 0.8
_REPORTING_WINDOW = 6
# An absent day may be a closure, with a true sum of 0. An absent week or month is unobserved.
_MIN_INTERPOLATED_PERIOD_DAYS = 7
_MISSING_LABEL = "(missing)"


@dataclass(frozen=True, eq=False)
class History:
    label: str
    # The calendar index of the first period.
    start: int
    # NaN for a missing period. The first and last values are present.
    values: Floats
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class HistoryTable:
    # With exact column names.
    request: ForecastRequest
    # The prepared table's retained rows.
    table: Dataset
    # The calendars of the forecast and of the time column.
    calendar: Calendar
    row_calendar: Calendar
    histories: list[History]
    # The rows of each history that have a time. Some may have no target.
    row_indices: list[Ints]
    notes: list[str]

    @property
    def horizon(self) -> int:
        return self.request.horizon or select_default_horizon(self.calendar)


def select_default_horizon(calendar: Calendar) -> int:
    defaults = {"hour": 48, "day": 28, "business day": 20, "week": 13, "quarter": 4, "year": 3}
    return defaults.get(calendar.noun, 6)


def aggregate_periods(indices: Floats, values: Floats, start: int, count: int, is_sum: bool) -> Floats:
    """Return the sum or mean of `values` in each of `count` periods from `start`, or NaN if it has none."""
    is_used = (indices >= start) & (indices < start + count) & ~np.isnan(values)
    positions = (indices[is_used] - start).astype(np.int64)
    counts, sums = (np.bincount(positions, weights, count) for weights in (None, values[is_used]))
    return np.where(counts > 0, sums / (1 if is_sum else np.maximum(counts, 1)), np.nan)


def build_histories(dataset: Dataset, request: ForecastRequest, task: Task) -> HistoryTable:
    prepared = apply_steps(dataset, request.steps)
    for name, noun in ((request.target, "target"), (request.time, "time column")):
        if not name:
            raise InputError(f"Choose the {noun} of the forecast.", code="missing_selection")
    table = prepared.table.with_column(get_time_column(prepared.table, request.time))
    request = _resolve_columns(request, table)
    names = filter(None, (request.target, request.time, request.by, *request.features))
    table = Dataset(tuple(table[name] for name in names)).take(np.flatnonzero(prepared.kept_mask))
    time_column, target = table[request.time], table[request.target]
    if (time_column.missing | target.missing).all():
        raise InputError(f"No row has both '{request.time}' and '{request.target}'.", code="too_few_rows")
    groups, first_rows = find_groups([table[request.by]] if request.by else [], table.row_count, task)
    if len(first_rows) > MAX_SERIES_COUNT:
        raise InputError(
            f"'{request.by}' has {len(first_rows):,} values. The limit is {MAX_SERIES_COUNT:,} series.",
            code="limit_exceeded",
        )
    row_calendar = _require_calendar(time_column, groups)
    calendar = _select_calendar(request, row_calendar)
    is_observed = ~(time_column.missing | target.missing)
    builder = _HistoryBuilder(request, calendar, row_calendar, time_column.values[is_observed])
    dated_rows = np.flatnonzero(~time_column.missing)
    sorted_rows = dated_rows[np.argsort(groups[dated_rows], kind="stable")]
    boundaries = np.searchsorted(groups[sorted_rows], np.arange(1, len(first_rows)))
    histories, skipped_labels = [], []
    row_indices: list[Ints] = []
    for first_row, rows in zip(first_rows, np.split(sorted_rows, boundaries), strict=True):
        task.check_cancelled()
        label = (format_cell(table[request.by], first_row) or _MISSING_LABEL) if request.by else ""
        observed_rows = rows[is_observed[rows]]
        history = builder.build_history(
            label, time_column.values[observed_rows], target.values[observed_rows]
        )
        if history:
            histories.append(history)
            row_indices.append(rows)
        else:
            skipped_labels.append(label)
    shortage = f"fewer than two complete {calendar.noun}s of '{request.target}'"
    if not histories:
        hint = " Choose a shorter period." if calendar != row_calendar else ""
        subject = f"Each '{request.by}' has" if request.by else "The table has"
        raise InputError(f"{subject} {shortage}, which is too few to forecast.{hint}", code="too_few_rows")
    notes = []
    if skipped_labels:
        notes.append(f"No forecast for {formatting.format_list(skipped_labels)}: there are {shortage}.")
    if time_column.missing_count:
        count_text = formatting.format_count(time_column.missing_count, "row")
        notes.append(f"The forecast leaves out {count_text} without '{request.time}'.")
    if builder.has_combined_rows:
        verb = "summed" if request.aggregation == "sum" else "averaged"
        notes.append(f"The rows of each {calendar.noun} are {verb}.")
    return HistoryTable(request, table, calendar, row_calendar, histories, row_indices, notes)


def compute_exposure(table: HistoryTable, history: History) -> Floats | None:
    """Return the number of the rows' periods, such as days, in each period of a summed series."""
    calendar, row_calendar = table.calendar, table.row_calendar
    if table.request.aggregation != "sum" or calendar == row_calendar:
        return None
    starts = calendar.compute_times(history.start + np.arange(len(history.values) + table.horizon + 1))
    first_indices = row_calendar.compute_indices(starts)
    first_indices += row_calendar.compute_times(first_indices) < starts - 1e-9
    counts = np.diff(first_indices)
    return counts if counts.min() > 0 else None


def _resolve_columns(request: ForecastRequest, table: Dataset) -> ForecastRequest:
    target, time, by = table[request.target], table[request.time], table[request.by] if request.by else None
    features = [table[name] for name in request.features]
    columns = [target, time, *filter(None, [by]), *features]
    for column in columns:
        if column.ambiguity:
            raise InputError(column.ambiguity, code="ambiguous_data")
        if columns.count(column) > 1:
            raise InputError(
                f"'{column.name}' can be only one of the target, the time, the group and a predictor.",
                code="invalid_option",
            )
    if target.kind != "numeric":
        raise InputError(f"The target '{target.name}' must hold numbers.", code="wrong_column_type")
    if time.is_coded:
        raise InputError(
            f"The time column '{time.name}' must hold dates or period numbers, not text.",
            code="wrong_column_type",
        )
    feature_names = tuple(column.name for column in features)
    return replace(
        request, target=target.name, time=time.name, by=by.name if by else None, features=feature_names
    )


def _require_calendar(column: Column, groups: Ints) -> Calendar:
    if (calendar := detect_calendar(column, groups)) is None:
        raise InputError(
            f"'{column.name}' has no frequency. Each series needs at least two different times, "
            "and period numbers must be evenly spaced.",
            code="invalid_value",
        )
    return calendar


def list_periods(row_calendar: Calendar) -> list[str]:
    """Return the periods that are longer than those of the time column."""
    periods = ("day", "week", "month", "quarter", "year") if row_calendar.is_dated else ()
    return [name for name in periods if create_calendar(name).period_days > 1.01 * row_calendar.period_days]


def _select_calendar(request: ForecastRequest, row_calendar: Calendar) -> Calendar:
    if request.period in (None, row_calendar.noun) or (request.period, row_calendar.period_days) == (
        "day",
        1,
    ):
        return row_calendar
    if request.period is None or request.period not in list_periods(row_calendar):
        reason = f"has one value per {row_calendar.noun}" if row_calendar.is_dated else "holds no dates"
        raise InputError(
            f"'{request.time}' {reason}, so it cannot give a forecast per {request.period}.",
            code="invalid_option",
        )
    return create_calendar(request.period)


class _HistoryBuilder:
    def __init__(
        self, request: ForecastRequest, calendar: Calendar, row_calendar: Calendar, all_times: Floats
    ) -> None:
        self._calendar, self._row_calendar = calendar, row_calendar
        self._is_sum = request.aggregation == "sum"
        self._table_range = self._find_complete_range(all_times, row_calendar.compute_indices(all_times))
        self._last_time = float(all_times.max())
        self.has_combined_rows = False

    def build_history(self, label: str, times: Floats, values: Floats) -> History | None:
        """Return None if fewer than two periods are complete."""
        if not len(times):
            return None
        calendar = self._calendar
        indices, row_periods = calendar.compute_indices(times), self._row_calendar.compute_indices(times)
        has_combined_rows = len(np.unique(indices)) < len(indices)
        self.has_combined_rows |= has_combined_rows
        absent_count = int(np.ptp(row_periods)) + 1 - len(np.unique(row_periods))
        is_sparse = absent_count > (1 - _MIN_DENSE_FRACTION) * (np.ptp(row_periods) + 1)
        is_fine = calendar != self._row_calendar or (calendar.scale == "day" and has_combined_rows)
        lists_events = not self._row_calendar.is_regular or (is_sparse and is_fine)
        # A group without events near the end still has complete periods there.
        start, end = self._table_range if lists_events else self._find_complete_range(times, row_periods)
        start = max(start, int(indices.min()), end - _MAX_PERIOD_COUNT)
        has_short_sums = calendar != self._row_calendar and self._is_sum and absent_count > 0
        should_interpolate = (
            has_short_sums
            and not lists_events
            and self._row_calendar.period_days >= _MIN_INTERPOLATED_PERIOD_DAYS
        )
        if should_interpolate:
            absent_times, absent_values = self._interpolate_absent_rows(row_periods, values)
            indices = np.append(indices, calendar.compute_indices(absent_times))
            values = np.append(values, absent_values)
        totals = aggregate_periods(indices, values, start, max(end - start, 0), self._is_sum)
        if not np.isfinite(np.nansum(totals**2)):
            raise InputError("The target's values are too large to forecast.", code="numerical_failure")
        last_time = self._last_time if lists_events else float(times.max())
        notes = self._describe_partial_periods(indices.min(), last_time, start, end)
        if end < self._table_range[1] - 1:
            notes.append(f"The history ends early, so the forecast starts at {calendar.format_period(end)}.")
        if lists_events and self._is_sum:
            if np.isnan(totals).any():
                notes.append(f"Each {calendar.noun} without rows counts as 0.")
            totals = np.nan_to_num(totals)
        elif has_short_sums:
            notes.append(self._describe_absent_rows(absent_count, should_interpolate))
        present = np.flatnonzero(~np.isnan(totals))
        if len(present) < 2:
            return None
        start, totals = start + int(present[0]), totals[present[0] : present[-1] + 1]
        if np.isnan(totals).any():
            notes.append(self._describe_missing_periods(start, np.isnan(totals)))
        return History(label, start, totals, tuple(notes))

    def _interpolate_absent_rows(self, row_periods: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Return the times and linearly interpolated sums of the periods that `row_periods` skips."""
        periods, inverse = np.unique(row_periods, return_inverse=True)
        absent_periods = np.setdiff1d(np.arange(periods[0], periods[-1]), periods)
        sums = np.interp(absent_periods, periods, np.bincount(inverse, values))
        return self._row_calendar.compute_times(absent_periods), sums

    def _find_complete_range(self, times: Floats, row_periods: Floats) -> tuple[int, int]:
        """Return the first complete period's index, and the index after the last."""
        periods, row_counts = np.unique(row_periods, return_counts=True)
        if self._is_last_period_partial(times, row_periods, row_counts):
            periods = periods[:-1]
        if self._calendar == self._row_calendar:
            return int(periods[0]), int(periods[-1]) + 1
        # A period is complete if the usual gap between rows leads out of it.
        gap = np.quantile(np.diff(periods), 0.95, method="lower") if len(periods) > 1 else 1
        edge_times = self._row_calendar.compute_times(periods[[0, 0, -1, -1]] + [-gap, 0, 0, gap])
        before, first, last, after = map(int, self._calendar.compute_indices(edge_times))
        return first + (before == first), last + (after > last)

    def _is_last_period_partial(self, times: Floats, row_periods: Floats, row_counts: Ints) -> bool:
        """Whether some of the usual rows of the time column's last period have not arrived."""
        earlier_counts = row_counts[-_REPORTING_WINDOW - 1 : -1]
        if len(earlier_counts) < 3:
            return False
        if np.ptp(earlier_counts) == 0:
            return bool(row_counts[-1] < earlier_counts[0])
        if self._row_calendar.is_regular or not self._row_calendar.is_dated:
            return False
        # Events: the last period ends earlier, and has fewer rows, than nearly all others.
        last_times = np.sort(times)[np.cumsum(row_counts) - 1]
        elapsed = last_times - self._row_calendar.compute_times(np.unique(row_periods))
        return bool(elapsed[-1] < np.quantile(elapsed[:-1], 0.1) and row_counts[-1] < np.median(row_counts))

    def _describe_partial_periods(
        self, first_index: float, last_time: float, start: int, end: int
    ) -> list[str]:
        calendar, notes = self._calendar, []
        if first_index < start:
            is_truncated = end - start == _MAX_PERIOD_COUNT
            notes.append(
                f"Only the last {_MAX_PERIOD_COUNT:,} {calendar.noun}s are used."
                if is_truncated
                else f"The first {calendar.noun}, {calendar.format_period(start - 1)}, is incomplete "
                "and is left out."
            )
        if calendar.compute_indices(np.array([last_time]))[0] >= end:
            is_coarser = calendar != self._row_calendar
            reason = (
                f"the rows end on {format_date(np.floor(last_time))}"
                if is_coarser
                else "it has fewer rows than usual"
            )
            notes.append(
                f"The last {calendar.noun}, {calendar.format_period(end)}, is incomplete ({reason}), "
                "so it is forecast as a whole."
            )
        return notes

    def _describe_absent_rows(self, absent_count: int, is_interpolated: bool) -> str:
        count_text = formatting.format_count(absent_count, self._row_calendar.noun)
        amount = "an interpolated amount" if is_interpolated else "nothing"
        return f"The sums include {amount} for {count_text} without a value."

    def _describe_missing_periods(self, start: int, is_missing: Mask) -> str:
        positions = np.flatnonzero(is_missing)
        labels = ", ".join(self._calendar.format_period(start + position) for position in positions[:3])
        count_text = formatting.format_count(len(positions), f"missing {self._calendar.noun}")
        return f"The models interpolate {count_text}: {labels}{', …' if len(positions) > 3 else '.'}"
