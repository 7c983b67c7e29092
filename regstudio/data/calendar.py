"""The calendar of a series: its frequency, each row's period index, and missing or repeated periods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.data.conversion import format_date, format_exact_number
from regstudio.data.dataset import Column

# What a calendar counts. "year_month" is a number such as 202403.
Scale = Literal["second", "day", "month", "number", "year_month"]

_SECONDS_PER_DAY = 86_400
_DAYS_PER_YEAR = 365.25
_ALL_WEEKDAYS = "1111111"
# 1970-01-01 was a Thursday.
_DAYS_SINCE_MONDAY = 3
_MIN_REGULAR_FRACTION = 0.9
_MIN_WEEKDAY_MASK_SPAN = 18
_YEAR_RANGE = (1600, 2200)
_DAYS_BY_NOUN = {
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1.0,
    "week": 7.0,
    "month": _DAYS_PER_YEAR / 12,
    "quarter": _DAYS_PER_YEAR / 4,
    "year": _DAYS_PER_YEAR,
}


@dataclass(frozen=True)
class Calendar:
    """Maps times to consecutive integer period indices, and back."""

    scale: Scale
    # The length of a period, in units of `scale`.
    step: float = 1
    # The position within a period at which its rows are dated, in units of `scale`.
    offset: float = 0
    # The length of a period in days, or 0 for period numbers of unknown length.
    period_days: float = 0
    # For "month": the day on which rows are dated. 31 is the end of any month.
    day_of_month: int = 1
    # For "day": NumPy's mask of the weekdays that are periods, from Monday.
    weekday_mask: str = _ALL_WEEKDAYS
    # False for events at arbitrary times, which the calendar only groups into periods.
    is_regular: bool = True

    @property
    def is_dated(self) -> bool:
        return self.scale in ("second", "day", "month")

    @property
    def noun(self) -> str:
        """The name of one period, such as "month", "business day" or "period"."""
        if self.weekday_mask == "1111100":
            return "business day"
        nouns = (noun for noun, days in _DAYS_BY_NOUN.items() if np.isclose(days, self.period_days))
        return next(nouns, "period")

    @property
    def seasonal_periods(self) -> tuple[float, ...]:
        """The lengths in periods of the daily, weekly and yearly cycles that apply, shortest first."""
        if not self.period_days:
            return ()
        cycles = (1, 7) if self.period_days < 1 else (7, _DAYS_PER_YEAR)
        open_fraction = self.weekday_mask.count("1") / 7
        lengths = (round(days * open_fraction / self.period_days, 6) for days in cycles)
        return tuple(length for length in lengths if length >= 2)

    def get_cycle_name(self, seasonal_period: float) -> str:
        """Return "daily", "weekly" or "yearly" for one of `seasonal_periods`."""
        days = seasonal_period * self.period_days
        return "daily" if days < 1.5 else "weekly" if days < 8 else "yearly"

    def compute_indices(self, times: Floats) -> Floats:
        """Return the period index of each of `times`: an integer value, or NaN for a missing time."""
        if self.scale in ("second", "number"):
            values = times * _SECONDS_PER_DAY if self.scale == "second" else times
            return np.round((values - self.offset) / self.step)
        is_missing = np.isnan(times)
        days = np.floor(np.where(is_missing, 0, times)).astype(np.int64)
        if self.scale == "year_month":
            counts = _count_year_months(days)
        elif self.scale == "month":
            counts = _count_months(days)
        elif self.weekday_mask != _ALL_WEEKDAYS:
            # NumPy counts backward from a later origin, which would shift the closed days.
            counts = np.busday_count("0001-01-01", days.astype("datetime64[D]"), self.weekday_mask)
        else:
            counts = days + _DAYS_SINCE_MONDAY
        return np.where(is_missing, np.nan, counts // self.step)

    def compute_times(self, indices: Array) -> Floats:
        """Return the time at which each period is dated, in the units of the time column."""
        values: Floats = np.asarray(indices, float) * self.step + self.offset
        if self.scale in ("second", "number"):
            return values / _SECONDS_PER_DAY if self.scale == "second" else values.round(9)
        counts = values.astype(np.int64)
        if self.scale == "year_month":
            return (counts // 12 * 100 + counts % 12 + 1).astype(float)
        if self.scale == "month":
            last_days = _compute_month_starts(counts + 1) - 1
            return np.minimum(_compute_month_starts(counts) + self.day_of_month - 1, last_days).astype(float)
        if self.weekday_mask != _ALL_WEEKDAYS:
            return np.busday_offset("0001-01-01", counts, "forward", self.weekday_mask).astype(float)
        return values - _DAYS_SINCE_MONDAY

    def format_period(self, index: float) -> str:
        """Return a period's label, such as 2024-03-18, 2024-03, 2024 Q1 or 2024."""
        time = float(self.compute_times(np.array([index]))[0])
        if self.scale == "number" and self.step < 1 and self.noun in ("month", "quarter"):
            year, position = divmod(round(time / self.step), round(1 / self.step))
            return f"{year}-{position + 1:02}" if self.noun == "month" else f"{year} Q{position + 1}"
        if not self.is_dated:
            return format_exact_number(round(time, 4))
        text = format_date(time)
        if self.scale != "month":
            return text
        if self.step == 3:
            return f"{text[:4]} Q{(int(text[5:7]) + 2) // 3}"
        return text[:4] if self.step % 12 == 0 else text[:7]


@dataclass(frozen=True, eq=False)
class PeriodGaps:
    """The periods that break the rule of one row per group and period."""

    # The periods without a row between a group's first and last rows, as runs of consecutive periods.
    missing_groups: Ints
    missing_starts: Ints
    missing_lengths: Ints
    # The periods with several rows.
    repeated_groups: Ints
    repeated_indices: Ints

    @property
    def missing_count(self) -> int:
        return int(self.missing_lengths.sum())

    @property
    def repeated_count(self) -> int:
        return len(self.repeated_indices)


def create_calendar(period: str, is_regular: bool = True) -> Calendar:
    """Return the calendar of a period in `grouping.PERIODS`, or "hour", dated at each period's start."""
    days = _DAYS_BY_NOUN[period]
    if period == "hour":
        return Calendar("second", 3600, period_days=days, is_regular=is_regular)
    if days <= 7:
        return Calendar("day", days, period_days=days, is_regular=is_regular)
    return Calendar("month", round(12 * days / _DAYS_PER_YEAR), period_days=days, is_regular=is_regular)


def detect_calendar(column: Column, groups: Ints | None = None) -> Calendar | None:
    """Return the calendar of a time column, or None for text, a single time or unevenly spaced numbers.

    `groups` holds each row's series index, as from `grouping.find_groups`.
    """
    if column.is_coded:
        return None
    times, groups = _sort_times(column.values, groups)
    is_same_group = groups[1:] == groups[:-1]
    if not _compute_intervals(times, is_same_group).size:
        return None
    if column.kind == "datetime":
        return _detect_date_calendar(times, is_same_group)
    return _detect_number_calendar(column.name, times, is_same_group)


def find_period_gaps(indices: Floats, groups: Ints | None = None) -> PeriodGaps:
    """Find the missing and repeated periods among `indices`, from `Calendar.compute_indices`."""
    sorted_indices, groups = _sort_times(indices, groups)
    periods = sorted_indices.astype(np.int64)
    intervals = np.where(groups[1:] == groups[:-1], np.diff(periods), 1)
    gaps, is_repeat = np.flatnonzero(intervals > 1), intervals == 0
    repeats = np.flatnonzero(is_repeat & ~np.append(False, is_repeat[:-1]))
    return PeriodGaps(groups[gaps], periods[gaps] + 1, intervals[gaps] - 1, groups[repeats], periods[repeats])


def _sort_times(times: Floats, groups: Ints | None) -> tuple[Floats, Ints]:
    """Return the times that are present and their groups, sorted by group and then by time."""
    is_present = ~np.isnan(times)
    times = times[is_present]
    if groups is None:
        return np.sort(times), np.zeros(len(times), np.int64)
    import pandas as pd

    # Sorting one integer key is several times as fast as `np.lexsort`.
    ranks, distinct_times = pd.factorize(times, sort=True)
    keys = np.sort(groups[is_present].astype(np.int64) * len(distinct_times) + ranks)
    sorted_groups, ranks = np.divmod(keys, max(len(distinct_times), 1))
    return distinct_times[ranks], sorted_groups


def _compute_intervals(values: Array, is_same_group: Array) -> Array:
    intervals = np.diff(values)[is_same_group]
    positive_intervals: Array = intervals[intervals > 0]
    return positive_intervals


def _find_mode(values: Array) -> float:
    distinct_values, counts = np.unique(values, return_counts=True)
    return float(distinct_values[counts.argmax()])


def _find_step(intervals: Array, tolerance: float = 0) -> float | None:
    """Return the most common interval, if nearly all `intervals` are multiples of it."""
    step = _find_mode(intervals)
    ratios = intervals / step
    is_multiple = (np.abs(ratios - ratios.round()) <= tolerance) & (ratios > 0.5)
    return step if is_multiple.mean() >= _MIN_REGULAR_FRACTION and np.median(ratios) < 3 else None


def _count_months(days: Array) -> Ints:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def _count_year_months(numbers: Array) -> Ints:
    counts: Ints = numbers // 100 * 12 + numbers % 100 - 1
    return counts


def _compute_month_starts(months: Array) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _detect_date_calendar(times: Floats, is_same_group: Array) -> Calendar:
    seconds = np.round(times * _SECONDS_PER_DAY)
    second_intervals = _compute_intervals(seconds, is_same_group)
    is_intraday = not second_intervals.size or np.median(second_intervals) < 0.75 * _SECONDS_PER_DAY
    step = _find_step(second_intervals, 0.05) if is_intraday and second_intervals.size else None
    # Events that are stamped to the minute also have intervals that are multiples of one step.
    if step and _SECONDS_PER_DAY % step == 0 and (second_intervals < 1.5 * step).mean() >= 0.7:
        return Calendar("second", step, _find_mode(seconds % step), step / _SECONDS_PER_DAY)
    days = np.floor(times).astype(np.int64)
    intervals = _compute_intervals(days, is_same_group)
    if not intervals.size:
        return create_calendar("hour", is_regular=False)
    step = _find_step(intervals)
    if np.median(intervals) >= 27 and step != 28 and (calendar := _detect_months(days, is_same_group)):
        return calendar
    if step and step > 1:
        return Calendar("day", step, _find_mode((days + _DAYS_SINCE_MONDAY) % step), step)
    if step:
        weekday_counts = np.bincount((days + _DAYS_SINCE_MONDAY) % 7, minlength=7)
        mask = "".join("1" if count else "0" for count in weekday_counts)
        has_evidence = np.ptp(days) >= (8 if mask == "1111100" else _MIN_WEEKDAY_MASK_SPAN)
        mask = mask if has_evidence else _ALL_WEEKDAYS
        return Calendar("day", period_days=1, weekday_mask=mask, is_regular=not is_intraday)
    periods = ("week", "month", "quarter")
    period = next((name for name in periods if np.median(intervals) <= 1.2 * _DAYS_BY_NOUN[name]), "year")
    return create_calendar(period, is_regular=False)


def _detect_months(days: Ints, is_same_group: Array) -> Calendar | None:
    months = _count_months(days)
    intervals = _compute_intervals(months, is_same_group)
    if len(intervals) < _MIN_REGULAR_FRACTION * len(_compute_intervals(days, is_same_group)):
        return None
    if not (step := _find_step(intervals)):
        return None
    is_month_end = (_count_months(days + 1) != months).mean() > 0.5
    day_of_month = 31 if is_month_end else int(_find_mode(days - _compute_month_starts(months))) + 1
    return Calendar("month", step, _find_mode(months % step), step * _DAYS_BY_NOUN["month"], day_of_month)


def _detect_number_calendar(name: str, numbers: Floats, is_same_group: Array) -> Calendar | None:
    min_year, max_year = _YEAR_RANGE
    is_integer = bool((numbers == numbers.round()).all())
    if is_integer and 100 * min_year < numbers.min() and numbers.max() < 100 * max_year:
        months = _count_year_months(numbers)
        is_valid = ((numbers % 100 >= 1) & (numbers % 100 <= 12)).all()
        if is_valid and (step := _find_step(_compute_intervals(months, is_same_group))):
            return Calendar("year_month", step, _find_mode(months % step), step * _DAYS_BY_NOUN["month"])
    intervals = _compute_intervals(numbers, is_same_group)
    step = _find_step(np.maximum(intervals.round(9), 1e-9), 0 if is_integer else 0.15)
    if not step:
        return None
    words = name.casefold().replace("_", " ").split()
    unit = next((noun for noun in _DAYS_BY_NOUN if noun in words or f"{noun}s" in words), None)
    if unit is None and min_year <= numbers.min() and numbers.max() <= max_year:
        unit = "year"
    if unit == "year" and step < 1:
        # A fractional year, such as 1949.083, is rounded in the file.
        step = 1 / round(1 / np.mean(intervals[intervals < 1.5 * step]))
    offset = float(numbers[0] - step * np.round(numbers[0] / step))
    return Calendar("number", step, offset, step * _DAYS_BY_NOUN[unit] if unit else 0)
