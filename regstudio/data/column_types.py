"""Converts a column to another kind, and parses a typed value for a column."""

from dataclasses import replace
from typing import Any

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.column_screening import classify_column, has_variation
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Kind
from regstudio.data.value_mapping import conform_column, get_code_by_label, rename_levels

# A spreadsheet counts days from 30 December 1899.
_EPOCH_SERIAL_DAY = 25_569
_BOOLEAN_CODES = {"no": "0", "yes": "1", "false": "0", "true": "1"}


def to_arrow_strings(column: Column) -> Any:
    """Return the values of `column` as Arrow strings, with "" for missing values."""
    from regstudio.data.parsing import arrow_arrays

    categorical = to_categorical(column)
    return arrow_arrays.make_strings(["", *categorical.levels]).take(categorical.values + 1)


def get_numeric_codes(column: Column) -> dict[str, str]:
    """Map the value labels of the coded `column` to their codes, or else yes and no to 1 and 0."""
    if column.cell_format.value_labels or any(
        level.casefold() not in _BOOLEAN_CODES for level in column.levels
    ):
        return get_code_by_label(column)
    return {level: _BOOLEAN_CODES[level.casefold()] for level in column.levels}


def to_number_strings(column: Column, reference: Column | None = None) -> Any:
    """Return `to_arrow_strings(column)` with labels replaced by their numeric codes."""
    column = to_categorical(column)
    code_by_label = get_numeric_codes(column) | (get_code_by_label(reference) if reference else {})
    return to_arrow_strings(rename_levels(column, code_by_label))


def require_any_value(converted: Column) -> None:
    """Raise InputError if the conversion to `converted.kind` left no value."""
    if converted.missing.all():
        raise InputError(
            f"No value of '{converted.name}' is {describe_kind(converted.kind)}, "
            "so it cannot take that type.",
            code="wrong_column_type",
        )


def convert_column(column: Column, kind: Kind) -> Column:
    """Convert `column` to `kind`. A cell that cannot be converted becomes missing.

    Numbers become dates as in a spreadsheet. An explicit kind also accepts the column as it was parsed, so
    `ambiguity` and `exclusion_reason` are reset.
    """
    column = replace(column, ambiguity=None, exclusion_reason=None)
    if kind in ("categorical", "text"):
        return classify_column(replace(to_categorical(column), kind=kind), keep_kind=True)
    if column.is_coded:
        from regstudio.data.parsing.type_inference import ParseHints, infer_column

        cells = to_number_strings(column) if kind == "numeric" else to_arrow_strings(column)
        converted = replace(infer_column(column.name, cells, ParseHints(), kind).column, label=column.label)
    elif kind == column.kind:
        converted = column
    else:
        values = (
            _convert_numbers_to_days(column.values)
            if kind == "datetime"
            else column.values + _EPOCH_SERIAL_DAY
        )
        converted = replace(column, kind=kind, values=values)
    if not column.missing.all():
        require_any_value(converted)
    return converted if has_variation(converted.values) else classify_column(converted)


def _convert_numbers_to_days(numbers: Any) -> Any:
    """Convert YYYYMMDD numbers such as 20240131, or else spreadsheet serial days, to days since 1970."""
    from regstudio.data.parsing import arrow_arrays
    from regstudio.data.parsing.dates import is_calendar_day, parse_dates

    days = numbers - _EPOCH_SERIAL_DAY
    is_compact_date = (numbers >= 10_000_101) & (numbers <= 99_991_231)
    unique_values, inverse = np.unique(numbers[is_compact_date].astype(np.int64), return_inverse=True)
    texts = (f"{n // 10_000}-{n // 100 % 100}-{n % 100}" for n in unique_values.tolist())
    days[is_compact_date] = parse_dates(arrow_arrays.make_strings(texts), None, None, Task()).values[inverse]
    return np.where(is_calendar_day(days), days, np.nan)


def parse_cell(column: Column, text: str) -> Column:
    """Parse `text` into a one-row column of the kind of `column`. Empty text is a missing value."""
    text = text.strip()
    if column.is_coded:
        codes, levels = np.array([0 if text else -1], np.int32), (text,) if text else ()
        cell = Column(column.name, column.kind, codes, levels)
        return conform_column(cell, column) if text else cell
    from regstudio.data.parsing import arrow_arrays, na_values
    from regstudio.data.parsing.type_inference import ParseHints, infer_column

    cells = arrow_arrays.make_strings([get_code_by_label(column).get(text, text)])
    cell = infer_column(column.name, cells, ParseHints(cell_format=column.cell_format), column.kind).column
    if cell.ambiguity or (cell.missing_count and text not in na_values.IN_NUMERIC_COLUMNS):
        reason = "can be read in two ways" if cell.ambiguity else f"is not {describe_kind(column.kind)}"
        example = "2024-01-31" if column.kind == "datetime" else "1234.5"
        raise InputError(
            f"'{text}' {reason}. Write a value for '{column.name}' like {example}.", code="invalid_value"
        )
    return cell


def describe_kind(kind: Kind) -> str:
    return "a date" if kind == "datetime" else "a number"
