"""Combines a year column and a month, quarter or week column into one time column."""

from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.data.dataset import Column

_PERIODS_PER_YEAR = {"week": 53, "month": 12, "quarter": 4}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PERIOD_BY_PREFIX = {
    **{name: number for number, name in enumerate(_MONTHS, 1)},
    **{f"q{number}": number for number in range(1, 5)},
    **{f"{number:0{width}}": number for number in range(1, 54) for width in (1, 2)},
}


def combine_calendar_columns(columns: list[Column]) -> Column | None:
    """Return the time in fractional years under the year column's name, if `columns` have both parts."""
    columns_by_name = {column.name.casefold(): column for column in columns}
    year_column = columns_by_name.get("year") or columns_by_name.get("yr")
    if year_column is None or year_column.kind != "numeric":
        return None
    for name, period_count in _PERIODS_PER_YEAR.items():
        column = columns_by_name.get(name)
        if column is None or column.kind not in ("numeric", "categorical"):
            continue
        periods = _parse_periods(column)
        is_valid = (periods >= 1) & (periods <= period_count)
        if is_valid.any():
            fractions = np.where(is_valid, (periods - 1) / period_count, np.nan)
            return replace(year_column, kind="datetime", values=year_column.values + fractions)
    return None


def _parse_periods(column: Column) -> Floats:
    if not column.is_coded:
        return column.values
    numbers = [_PERIOD_BY_PREFIX.get(level[:3].casefold(), np.nan) for level in column.levels]
    # A missing value has the code -1.
    periods: Floats = np.array([*numbers, np.nan])[column.values]
    return periods
