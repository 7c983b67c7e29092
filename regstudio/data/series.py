"""Lags and seasonal positions that follow a calendar and stay within each group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.calendar import Calendar, detect_calendar
from regstudio.data.dataset import Column
from regstudio.data.tables.grouping import find_groups


@dataclass(frozen=True, eq=False)
class Periods:
    """The series and the period of each row."""

    calendar: Calendar
    # NaN where the time or a group value is missing.
    indices: Floats
    groups: Ints

    def compute_keys(self, max_lag: int) -> Ints:
        """Return integers such that `key - k` is the same group `k <= max_lag` periods earlier, or -1."""
        is_present = ~np.isnan(self.indices)
        keys = np.full(len(is_present), -1, np.int64)
        if is_present.any():
            offsets = (self.indices[is_present] - np.nanmin(self.indices)).astype(np.int64) + max_lag
            keys[is_present] = self.groups[is_present] * (offsets.max() + 1) + offsets
        return keys

    def select_rows(self, mask: Mask) -> Periods:
        return replace(self, indices=np.where(mask, self.indices, np.nan))


# Per time column and group columns. Every series step, fold and draft preview needs the same periods.
_periods_cache: WeakKeyDictionary[Column, dict[tuple[Column, ...], Periods | None]] = WeakKeyDictionary()
_MAX_CACHED_GROUPINGS = 3


def find_periods(time: Column, group_columns: Sequence[Column]) -> Periods | None:
    """Return each row's period, or None if `time` has no calendar."""
    cache, key = _periods_cache.get(time, {}), tuple(group_columns)
    if key not in cache:
        cache = dict([*cache.items(), (key, compute_periods(time, key))][-_MAX_CACHED_GROUPINGS:])
        _periods_cache[time] = cache
    return cache[key]


def compute_periods(
    time: Column, group_columns: Sequence[Column], calendar: Calendar | None = None
) -> Periods | None:
    """Return each row's period in `calendar`, which by default is detected."""
    groups = find_groups(group_columns, time.row_count, Task(jobs=1))[0]
    if not (calendar := calendar or detect_calendar(time, groups if group_columns else None)):
        return None
    indices = calendar.compute_indices(time.values)
    for column in group_columns:
        indices = np.where(column.missing, np.nan, indices)
    return Periods(calendar, indices, groups)


def require_periods(time: Column, group_columns: Sequence[Column]) -> Periods:
    if time.ambiguity:
        raise InputError(time.ambiguity, code="ambiguous_data")
    if not (periods := find_periods(time, group_columns)):
        raise InputError(
            f"The time column '{time.name}' has no regular periods. It must hold dates or evenly spaced "
            "numbers, at least two per series.",
            code="wrong_column_type",
        )
    return periods


class PeriodLookup:
    """The values of a series, by the keys of `Periods.compute_keys`."""

    def __init__(self, keys: Ints, values: Floats, is_override: Mask) -> None:
        """Rows in `is_override` replace others with their key. Otherwise, conflicting values give NaN."""
        rows = np.flatnonzero((keys >= 0) & ~np.isnan(values))
        if is_override.any():
            rows = rows[is_override[rows] | ~np.isin(keys[rows], keys[rows[is_override[rows]]])]
        rows = rows[np.argsort(keys[rows])]
        # The leading sentinel keeps the arrays nonempty.
        keys, values = np.append(-(2**62), keys[rows]), np.append(np.nan, values[rows])
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        minima, maxima = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        self._keys, self._values = keys[starts], np.where(minima == maxima, minima, np.nan)

    def sum_window(self, end_keys: Ints, length: int = 1) -> Floats:
        """Return the sum of the `length` periods that end at each key, or NaN if any is missing."""
        # A binary search for sorted keys stays in the CPU cache.
        order, ends = np.argsort(end_keys), np.empty(len(end_keys), np.intp)
        ends[order] = np.searchsorted(self._keys, end_keys[order], "right") - 1
        starts = np.maximum(ends - length + 1, 0)
        is_complete = (self._keys[ends] == end_keys) & (self._keys[starts] == end_keys - length + 1)
        # Unlike a cumulative sum, a convolution lets no value outside the window affect the rounding.
        return np.where(is_complete, np.convolve(self._values, np.ones(length))[ends], np.nan)


def get_season_part(calendar: Calendar) -> str | None:
    """Return the date function whose values are the seasons of `calendar`, if it has dates and a cycle."""
    if not (calendar.is_dated and calendar.seasonal_periods):
        return None
    if calendar.period_days <= 1:
        return "hour" if calendar.period_days < 1 else "weekday"
    return "quarter" if calendar.noun == "quarter" else "month"


def get_cycle_length(calendar: Calendar) -> float | None:
    """Return the number of periods in a day for intraday data, and otherwise in a year."""
    cycles = calendar.seasonal_periods
    return cycles[0 if calendar.period_days < 1 else -1] if cycles else None


def get_cycle_origin(calendar: Calendar) -> float:
    """Return the index of a period with which a cycle starts."""
    if calendar.is_dated:
        return float(calendar.compute_indices(np.zeros(1))[0])
    # Period numbers count from 1, whereas a fractional year starts at 0.
    return float(calendar.scale == "number" and calendar.step == 1)


def compute_cycle_positions(calendar: Calendar, indices: Floats, cycle_length: float) -> Floats:
    """Return the position of each period in its cycle, from 1."""
    return (indices - get_cycle_origin(calendar)) % cycle_length + 1
