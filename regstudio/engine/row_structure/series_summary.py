"""What a time column says about a table: its frequency, its series, and missing or repeated periods."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from regstudio.core import formatting
from regstudio.data.calendar import Calendar, PeriodGaps, find_period_gaps
from regstudio.data.dataset import Dataset
from regstudio.data.formula.random_terms import get_subject_names
from regstudio.data.series import Periods, find_periods
from regstudio.engine.request import Request
from regstudio.engine.row_structure.names import classify_name

_FREQUENCIES = {
    "minute": "minutely",
    "hour": "hourly",
    "day": "daily",
    "business day": "business-daily",
    "week": "weekly",
    "month": "monthly",
    "quarter": "quarterly",
    "year": "yearly",
}
_MAX_KEY_CANDIDATES = 4
_MIN_PANEL_ROWS_PER_TIME = 1.5
_MIN_SERIES_LENGTH = 3
_MAX_PANEL_REPEAT_FRACTION = 0.05
_MAX_LISTED_PERIODS = 3


@dataclass(frozen=True, eq=False)
class SeriesSummary:
    time: str
    group_columns: tuple[str, ...]
    # Per row of the table. A row that a step removes has no period.
    periods: Periods
    gaps: PeriodGaps
    series_count: int
    # The number of distinct pairs of series and period.
    period_count: int
    first_index: float
    last_index: float

    @property
    def calendar(self) -> Calendar:
        return self.periods.calendar

    @property
    def frequency(self) -> str:
        if not self.calendar.is_regular:
            return "irregular"
        return _FREQUENCIES.get(self.calendar.noun, "evenly spaced")

    @property
    def is_series(self) -> bool:
        """Whether the periods are regular, and most have one row per series."""
        return self.calendar.is_regular and 2 * self.gaps.repeated_count < self.period_count

    def describe_frequency(self) -> str:
        first, last = map(self.calendar.format_period, (self.first_index, self.last_index))
        groups = f", in {self.series_count:,} series by {' and '.join(self.group_columns)}"
        return (
            f"'{self.time}' is {self.frequency}, from {first} to {last}{groups * bool(self.group_columns)}."
        )

    def describe_gaps(self) -> str:
        """Return sentences on the missing and repeated periods, or "" if there are none."""
        gaps, noun, sentences = self.gaps, self.calendar.noun, []
        if gaps.missing_count:
            runs = islice(
                zip(gaps.missing_starts, gaps.missing_lengths, strict=True), _MAX_LISTED_PERIODS + 1
            )
            count = formatting.format_count(gaps.missing_count, f"{noun} is", f"{noun}s are")
            sentences.append(
                f"{count} missing ({_join_examples([self.format_range(*run) for run in runs])})."
            )
        if gaps.repeated_count:
            labels = list(map(self.format_range, gaps.repeated_indices[: _MAX_LISTED_PERIODS + 1]))
            count = formatting.format_count(gaps.repeated_count, f"{noun} has", f"{noun}s have")
            sentences.append(f"{count} several rows ({_join_examples(labels)}).")
        return " ".join(sentences)

    def describe(self) -> str:
        gaps = self.describe_gaps() or f"No {self.calendar.noun} is missing or repeated."
        return f"{self.describe_frequency()} {gaps}"

    def describe_briefly(self) -> str:
        counts = {"missing": self.gaps.missing_count, "repeated": self.gaps.repeated_count}
        parts = [self.frequency.capitalize(), *[f"{self.series_count:,} series"] * (self.series_count > 1)]
        parts += [
            f"{formatting.format_count(count, self.calendar.noun)} {problem}"
            for problem, count in counts.items()
            if count
        ]
        return " · ".join(parts)

    def format_range(self, start: float, length: int = 1) -> str:
        first, last = map(self.calendar.format_period, (start, start + length - 1))
        return first if length == 1 else f"{first} to {last}"


def _join_examples(labels: list[str]) -> str:
    return ", ".join(dict.fromkeys(labels[:_MAX_LISTED_PERIODS])) + ", …" * (
        len(labels) > _MAX_LISTED_PERIODS
    )


def summarize_series(request: Request, table: Dataset, time: str | None) -> SeriesSummary | None:
    """Summarize the column `time` of the prepared `table`, or return None if it has no calendar."""
    if not time or not (column := table.find_column(time)) or column.ambiguity:
        return None
    names = (name for name in (request.by, request.group) if name)
    groups = tuple(dict.fromkeys(other.name for other in map(table.find_column, names) if other))
    summary = _summarize_groups(table, column.name, tuple(name for name in groups if name != column.name))
    if not summary or request.group or not summary.calendar.is_regular:
        return summary
    row_count = np.count_nonzero(~np.isnan(summary.periods.indices))
    if row_count < _MIN_PANEL_ROWS_PER_TIME * summary.period_count:
        return summary
    for name in _list_key_candidates(request, table, summary):
        panel = _summarize_groups(table, column.name, (*summary.group_columns, name))
        if (
            panel
            and panel.gaps.repeated_count <= _MAX_PANEL_REPEAT_FRACTION * panel.period_count
            and panel.period_count >= max(_MIN_SERIES_LENGTH * panel.series_count, panel.gaps.missing_count)
        ):
            return panel
    return summary


def _list_key_candidates(request: Request, table: Dataset, summary: SeriesSummary) -> list[str]:
    """Return the columns that tell apart most rows of one repeated period."""
    gaps, periods = summary.gaps, summary.periods
    middle = gaps.repeated_count // 2
    rows = np.flatnonzero(
        (periods.indices == gaps.repeated_indices[middle]) & (periods.groups == gaps.repeated_groups[middle])
    )[:100]
    declared = map(table.find_column, (*get_subject_names(request.random_terms), *request.absorb))
    inferred = (
        column
        for column in table.columns
        if column.kind == "categorical" or classify_name(column.name) in ("subject", "identifier", "location")
    )
    names = (
        column.name
        for column in dict.fromkeys((*filter(None, declared), *inferred))
        if column.name != request.target and len(set(column.values[rows].tolist())) > 0.6 * len(rows)
    )
    return list(islice(names, _MAX_KEY_CANDIDATES))


def _summarize_groups(table: Dataset, time: str, groups: tuple[str, ...]) -> SeriesSummary | None:
    if not (periods := find_periods(table[time], [table[name] for name in groups])):
        return None
    periods = periods if table.kept_mask is None else periods.select_rows(table.kept_mask)
    if not (is_present := ~np.isnan(periods.indices)).any():
        return None
    keys = np.sort(periods.compute_keys(0)[is_present])
    return SeriesSummary(
        time,
        groups,
        periods,
        find_period_gaps(periods.indices, periods.groups if groups else None),
        int(np.count_nonzero(np.bincount(periods.groups[is_present]))),
        int(np.count_nonzero(np.diff(keys))) + 1,
        float(np.nanmin(periods.indices)),
        float(np.nanmax(periods.indices)),
    )
