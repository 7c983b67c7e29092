"""Calendars, against the date ranges of pandas."""

import numpy as np
import pandas as pd
import pytest

from regstudio.data.calendar import create_calendar, detect_calendar, find_period_gaps
from regstudio.data.dataset import Column


def convert_dates(dates):
    return np.array((pd.DatetimeIndex(dates) - pd.Timestamp(0)) / pd.Timedelta(days=1), float)


@pytest.mark.parametrize("start", ["1965-03-09", "2023-11-17"])
@pytest.mark.parametrize(
    ("frequency", "noun", "seasonal_periods"),
    [
        ("15min", "period", (96, 672)),
        ("h", "hour", (24, 168)),
        ("D", "day", (7, 365.25)),
        ("B", "business day", (5, 365.25 * 5 / 7)),
        (pd.offsets.CustomBusinessDay(weekmask="1111110"), "day", (6, 365.25 * 6 / 7)),
        ("W-SUN", "week", (365.25 / 7,)),
        ("28D", "period", (365.25 / 28,)),
        ("MS", "month", (12,)),
        ("ME", "month", (12,)),
        ("QE", "quarter", (4,)),
        ("QS-FEB", "quarter", (4,)),
        ("YE-JUN", "year", ()),
    ],
)
def test_calendar_continues_a_shuffled_range_with_gaps(start, frequency, noun, seasonal_periods):
    times = convert_dates(pd.date_range(start, periods=70, freq=frequency))
    positions = np.random.default_rng(0).permutation(60)[:54]
    calendar = detect_calendar(Column("date", "datetime", times[positions]))
    assert (calendar.noun, calendar.is_regular) == (noun, True)
    assert calendar.seasonal_periods == pytest.approx(seasonal_periods)
    indices = calendar.compute_indices(times)
    assert (np.diff(indices) == 1).all()
    np.testing.assert_allclose(calendar.compute_times(indices), times, rtol=0, atol=1e-8)
    assert find_period_gaps(indices[positions]).missing_count == np.ptp(positions) + 1 - len(positions)


@pytest.mark.parametrize(
    ("name", "numbers", "noun", "next_number"),
    [
        ("t", [1, 2, 3, 5], "period", 6),
        ("census", [1990, 1995, 2000], "period", 2005),
        ("FY", [2020, 2021, 2022], "year", 2023),
        ("month", [1, 2, 3], "month", 4),
        ("period", [202310, 202311, 202312], "month", 202401),
        ("time", [1949, 1949.083, 1949.167, 1949.25, 1949.333], "month", 1949 + 5 / 12),
    ],
)
def test_period_numbers(name, numbers, noun, next_number):
    numbers = np.array(numbers, float)
    calendar = detect_calendar(Column(name, "numeric", numbers))
    assert calendar.noun == noun
    assert calendar.compute_times(calendar.compute_indices(numbers) + 1)[-1] == pytest.approx(next_number)


def test_arbitrary_times_are_not_regular():
    values = np.random.default_rng(0).uniform(19_000, 19_100, 2_000)
    calendar = detect_calendar(Column("ordered", "datetime", values))
    assert (calendar.noun, calendar.is_regular) == ("day", False)
    assert detect_calendar(Column("time", "numeric", values)) is None
    assert detect_calendar(Column("date", "datetime", np.array([5.0, 5.0, np.nan]))) is None


def test_gaps_stay_within_their_group():
    indices = np.array([1, 2, 5, 9, 9, 9, 10, np.nan])
    gaps = find_period_gaps(indices, np.array([0, 0, 0, 1, 1, 1, 1, 1]))
    assert [*gaps.missing_groups, *gaps.missing_starts, *gaps.missing_lengths] == [0, 3, 2]
    assert [*gaps.repeated_groups, *gaps.repeated_indices] == [1, 9]


@pytest.mark.parametrize(
    ("period", "expected"),
    [("week", "2024-05-13"), ("month", "2024-05"), ("quarter", "2024 Q2"), ("year", "2024")],
)
def test_period_labels(period, expected):
    calendar = create_calendar(period)
    assert calendar.format_period(calendar.compute_indices(convert_dates(["2024-05-19"]))[0]) == expected


@pytest.mark.parametrize(("periods_per_year", "expected"), [(12, "2000-03"), (4, "2000 Q3")])
def test_fractional_year_labels(periods_per_year, expected):
    years = (2000 + np.arange(30) / periods_per_year).round(3)
    calendar = detect_calendar(Column("time", "numeric", years))
    assert calendar.format_period(calendar.compute_indices(years)[2]) == expected
