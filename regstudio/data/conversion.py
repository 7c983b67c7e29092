"""Converts column values to text and to categorical levels."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from regstudio.data.dataset import Column

EPOCH = datetime(1970, 1, 1)


def format_cell(column: Column, row: int) -> str:
    """Return the value at `row` as text without loss of precision, or "" if it is missing."""
    value = column.values[row]
    if column.is_coded:
        return column.levels[value] if value >= 0 else ""
    if np.isnan(value):
        return ""
    return format_date(value) if column.kind == "datetime" else format_exact_number(value)


def format_exact_number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def format_date(days: float) -> str:
    timestamp = EPOCH + timedelta(milliseconds=round(days * 86_400_000))
    text = timestamp.isoformat(" ", "milliseconds" if timestamp.microsecond else "seconds")
    return text.removesuffix(" 00:00:00")


def _encode_dense_integers(column: Column) -> Column | None:
    """Encode whole numbers in a narrow range, such as identifiers, without sorting. Else return None."""
    values = column.values
    if not len(values):
        return None
    # A missing value makes both NaN.
    lowest, highest = float(values.min()), float(values.max())
    if not (highest - lowest <= 4 * len(values) and max(-lowest, highest) < 1e15):
        return None
    if not np.array_equal(offsets := values.astype(np.intp), values):
        return None
    offsets -= int(lowest)
    is_present = np.bincount(offsets) > 0
    codes = (np.cumsum(is_present, dtype=np.int32) - 1)[offsets]
    levels = tuple(map(str, (np.flatnonzero(is_present) + int(lowest)).tolist()))
    return replace(column, kind="categorical", values=codes, levels=levels)


def to_categorical(column: Column) -> Column:
    """Return `column` as categorical. The levels of numbers and dates are in ascending order of value."""
    if column.is_coded:
        return replace(column, kind="categorical")
    if column.kind == "numeric" and (encoded := _encode_dense_integers(column)):
        return encoded
    present_mask = ~column.missing
    unique_values, inverse = np.unique(column.values[present_mask], return_inverse=True)
    codes = np.full(len(present_mask), -1, np.int32)
    codes[present_mask] = inverse
    formatter = format_date if column.kind == "datetime" else format_exact_number
    return replace(column, kind="categorical", values=codes, levels=tuple(map(formatter, unique_values)))
