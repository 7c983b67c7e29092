"""Groups rows by the values of columns, and dates by calendar period."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.task import Task
from regstudio.data.dataset import Column

Period = Literal["day", "week", "month", "quarter", "year"]
PERIODS: tuple[Period, ...] = get_args(Period)
_MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "year": 12}
# 1970-01-01 was a Thursday.
_DAYS_SINCE_MONDAY = 3


def factorize_days(dates: Floats) -> tuple[Ints, Floats]:
    """Return each date's index among the distinct days, or -1 if it is missing, and those days."""
    import pandas as pd

    codes, days = pd.factorize(np.floor(dates))
    return codes, days


def floor_dates(days: Floats, period: str) -> Floats:
    """Return the first day of each date's `period`, in days since 1970. A week starts on Monday."""
    codes, unique_days = factorize_days(days)
    if period == "week":
        unique_days = unique_days - (unique_days + _DAYS_SINCE_MONDAY) % 7
    elif period != "day":
        months = unique_days.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        months -= months % _MONTHS_PER_PERIOD[period]
        unique_days = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    starts: Floats = np.append(unique_days, np.nan).take(codes)
    return starts


def rank_values(column: Column) -> tuple[Array, int]:
    """Return each row's rank by value or by label, and the rank count. Missing values rank last."""
    import pandas as pd

    if column.is_coded:
        order = sorted(range(len(column.levels)), key=column.levels.__getitem__)
        return np.append(np.argsort(order), len(order)).take(column.values), len(order) + 1
    codes, uniques = pd.factorize(column.values, sort=True)
    codes[codes < 0] = len(uniques)
    return codes, len(uniques) + 1


def find_groups(columns: Sequence[Column], row_count: int, task: Task) -> tuple[Ints, Ints]:
    """Return each row's group index, and one row index per group. Groups are sorted by `columns`."""
    groups: Ints = np.zeros(row_count, np.int64)
    group_count = 1
    for column in columns:
        task.check_cancelled()
        ranks, rank_count = rank_values(column)
        if group_count * rank_count >= 2**63:
            groups, group_count = _renumber_groups(groups, group_count)
        groups *= rank_count
        groups += ranks
        group_count *= rank_count
    groups, group_count = _renumber_groups(groups, group_count)
    rows = np.empty(group_count, np.int64)
    rows[groups] = np.arange(row_count)
    return groups, rows


def _renumber_groups(groups: Ints, group_count: int) -> tuple[Ints, int]:
    """Number the groups that occur from 0, in order. `group_count` exceeds every item of `groups`."""
    import pandas as pd

    if group_count > 4 * len(groups):
        codes, uniques = pd.factorize(groups, sort=True)
        return codes, len(uniques)
    used_mask = np.zeros(group_count, bool)
    used_mask[groups] = True
    return (np.cumsum(used_mask) - 1).take(groups), int(np.count_nonzero(used_mask))
