"""The columns that can be a forecast's time."""

import numpy as np

from regstudio.data.calendar import create_calendar
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps.series_operation import SERIES_TERM_REASON
from regstudio.engine.row_structure.calendar_columns import combine_calendar_columns
from regstudio.engine.row_structure.names import classify_name

_YEAR_PARTS = ("month", "quarter")


def list_time_columns(table: Dataset) -> list[str]:
    """Return the dates, then a month or quarter beside a year, then the numbers named like a period."""
    table = Dataset(
        tuple(column for column in table.columns if column.exclusion_reason != SERIES_TERM_REASON)
    )
    dates = [column.name for column in table.columns if column.kind == "datetime"]
    year_parts = [column.name for column in table.columns if _combine_with_year(table, column)]
    numbers = [
        column.name
        for column in table.columns
        if column.kind == "numeric"
        and not column.cell_format.time_unit
        and classify_name(column.name) == "time"
    ]
    return list(dict.fromkeys([*dates, *year_parts, *numbers]))


def get_time_column(table: Dataset, name: str) -> Column:
    """Return the column `name`, as dates if it is a month or a quarter and `table` has the year."""
    return _combine_with_year(table, table[name]) or table[name]


def _combine_with_year(table: Dataset, column: Column) -> Column | None:
    if column.name.casefold() not in _YEAR_PARTS:
        return None
    years = [other for other in table.columns if other.name.casefold() in ("year", "yr")]
    combined = combine_calendar_columns([*years, column])
    # A column that counts on past 12 is a period number of its own.
    if combined is None or combined.missing_count > column.missing_count + years[0].missing_count:
        return None
    months = np.round((combined.values - 1970) * 12)
    days = create_calendar("month").compute_times(np.nan_to_num(months))
    return Column(column.name, "datetime", np.where(np.isnan(months), np.nan, days))
