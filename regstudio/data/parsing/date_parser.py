"""The value parser for dates, which also repairs those whose day and month a spreadsheet swapped."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.notes import make_column_names, make_note
from regstudio.data.cell_format import CellFormat
from regstudio.data.dataset import Column
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.date_orders import DATE_ORDERS
from regstudio.data.parsing.dates import match_date_format, parse_dates
from regstudio.data.parsing.parser import InferredColumn, ParseHints, ValueParser, quote_cell
from regstudio.data.parsing.time_zones import is_utc_requested, make_time_zone_note

# By chance, this many distinct dates all fall in the first 12 days of a month once in 1,700 columns.
_MIN_CONCLUSIVE_DATES = 8


def _parse_date_column(
    name: str, cells: arrow_arrays.Strings, _: Collection[str], hints: ParseHints
) -> InferredColumn:
    is_utc = is_utc_requested(hints.time_zone, hints.cell_format)
    dates = parse_dates(cells, hints.date_order, hints.default_date_order, hints.task, is_utc)
    ambiguity_note, columns = None, make_column_names(name)
    notes = []
    if (row := dates.ambiguous_row) is not None:
        ambiguity_note = make_note(
            "ambiguous_date_order",
            t"In {columns}, {quote_cell(cells[row].as_py())} (row {row + 1:,}) can be read in two ways: "
            t"is the day or the month first?",
            "Choose the date order",
            "--date-order dmy or --date-order mdy",
        )
    elif dates.order and not hints.date_order:
        notes.append(
            make_note("date_order", t"Dates in {columns} are read with the {DATE_ORDERS[dates.order]}.")
        )
    if dates.has_short_years:
        notes.append(make_note("two_digit_years", t"Two-digit years in {columns} are read as 1969 to 2068."))
    if dates.has_offsets:
        notes.append(make_time_zone_note(name, dates.is_utc))
    column = Column(
        name, "datetime", dates.values, ambiguity=ambiguity_note, cell_format=CellFormat(is_utc=dates.is_utc)
    )
    result = InferredColumn(
        column,
        notes,
        date_order=dates.order,
        needs_second_pass=ambiguity_note is not None,
    )
    if dates.ordered_mask is not None:
        _repair_swapped_dates(result, dates.ordered_mask, hints)
    return result


def _repair_swapped_dates(result: InferredColumn, text_mask: Mask, hints: ParseHints) -> None:
    """Repair or question the dates of a column that a spreadsheet converted with the wrong field order.

    It converts the dates whose day can be a month, and leaves the others (`text_mask`) as text.
    """
    values, columns = result.column.values, make_column_names(result.column.name)
    is_valid = ~np.isnan(values)
    rows = np.flatnonzero(is_valid & ~text_mask)
    if not len(rows):
        return
    months, days = _split_dates(values[rows])
    text_days = _split_dates(values[is_valid & text_mask])[1]
    if not len(text_days) or text_days.min() < 12 or days.max() >= 12 or (days == months % 12).all():
        return
    swapped_months = (months - months % 12 + days).astype("datetime64[M]")
    repaired = values.copy()
    repaired[rows] = swapped_months.astype("datetime64[D]").astype(np.int64) + months % 12 + values[rows] % 1
    # The right dates follow each other more closely, if the rows are in any chronological order.
    distance, repaired_distance = (np.abs(np.diff(dates[is_valid])).sum() for dates in (values, repaired))
    is_conclusive = 2 * repaired_distance < distance or (
        min(len(np.unique(values[rows] // 1)), len(text_days)) >= _MIN_CONCLUSIVE_DATES
        and repaired_distance < 1.5 * distance
    )
    if hints.swapped_dates == "keep":
        result.notes.append(
            make_note("kept_swapped_dates", t"In {columns}, day and month are kept as stored.")
        )
    elif hints.swapped_dates == "repair" or is_conclusive:
        result.column = replace(result.column, values=repaired)
        result.notes.append(
            make_note(
                "swapped_dates",
                t"In {columns}, a spreadsheet swapped day and month where it could. They are swapped back.",
                "You can keep the dates as stored",
                "--swapped-dates keep",
            )
        )
    elif distance >= repaired_distance / 2:
        ambiguity = make_note(
            "ambiguous_swapped_dates",
            t"In {columns}, only the dates after the 12th of a month are text. "
            t"Did a spreadsheet swap day and month in the others?",
            "Choose whether to swap them back",
            "--swapped-dates repair or --swapped-dates keep",
        )
        result.column = replace(result.column, ambiguity=ambiguity)


def _split_dates(values: Floats) -> tuple[Ints, Ints]:
    """Return the months since January 1970 and the 0-based day of the month of each of `values`."""
    dates = np.floor(values).astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    return months.astype(np.int64), (dates - months).astype(np.int64)


DATE_PARSER = ValueParser("datetime", match_date_format, _parse_date_column)
