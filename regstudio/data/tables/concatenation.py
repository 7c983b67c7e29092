"""Concatenates columns whose levels, and possibly kinds, differ."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from regstudio.data.cell_format import SECONDS_PER_UNIT, CellFormat
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column
from regstudio.data.tables.base import KIND_NOUNS, get_missing_value, map_codes


def is_empty(column: Column) -> bool:
    return bool(column.take(slice(1)).missing.all()) and column.missing_count == column.row_count


def list_kind_nouns(columns: Sequence[Column]) -> list[str]:
    """Return what `columns` hold, such as ["numbers", "text"]. An empty column has no kind."""
    return list(dict.fromkeys(KIND_NOUNS[column.kind] for column in columns if not is_empty(column)))


def concatenate_columns(name: str, parts: Sequence[Column | int]) -> Column:
    """Join `parts` end to end. An integer is that many missing values. Mixed kinds become text."""
    columns = [part for part in parts if isinstance(part, Column)]
    is_mixed = len(list_kind_nouns(columns)) > 1
    shared_format = merge_cell_formats(columns)
    parts = [_convert_numbers(part, shared_format) if isinstance(part, Column) else part for part in parts]
    parts = [
        part
        if isinstance(part, int)
        else part.row_count
        if is_empty(part)
        else to_categorical(part)
        if is_mixed
        else part
        for part in parts
    ]
    filled_columns = [part for part in parts if isinstance(part, Column)]
    first = (filled_columns or columns)[0]
    levels = merge_levels([column.levels for column in filled_columns])
    arrays = [
        np.full(part, get_missing_value(first), first.values.dtype)
        if isinstance(part, int)
        else part.get_codes_in(levels)
        if part.is_coded
        else part.values
        for part in parts
    ]
    ambiguity = next((column.ambiguity for column in columns if column.ambiguity), None)
    return replace(first, name=name, values=np.concatenate(arrays), levels=levels, ambiguity=ambiguity)


def merge_cell_formats(columns: Sequence[Column]) -> CellFormat:
    """Return the first unit of time in `columns`, and all their codes for a missing value.

    The reader decides both for each file or column on its own, so they can differ for the same variable.
    """
    formats = [column.cell_format for column in columns if column.kind == "numeric"]
    return CellFormat(
        time_unit=next((item.time_unit for item in formats if item.time_unit), ""),
        missing_codes=tuple(dict.fromkeys(code for item in formats for code in item.missing_codes)),
    )


def find_conversion(column: Column, shared_format: CellFormat) -> tuple[list[float], float]:
    """Return the codes in `column` that must become missing, and the factor to the shared unit of time."""
    if column.kind != "numeric":
        return [], 1.0
    codes = [code for code in map(float, shared_format.missing_codes) if code in column.values]
    unit, shared_unit = column.cell_format.time_unit, shared_format.time_unit
    return codes, SECONDS_PER_UNIT[unit] / SECONDS_PER_UNIT[shared_unit] if unit else 1.0


def _convert_numbers(column: Column, shared_format: CellFormat) -> Column:
    codes, factor = find_conversion(column, shared_format)
    if codes or factor != 1:
        column = replace(
            column, values=np.where(np.isin(column.values, codes), np.nan, column.values * factor)
        )
    cell_format = replace(
        column.cell_format, time_unit=shared_format.time_unit, missing_codes=shared_format.missing_codes
    )
    return replace(column, cell_format=cell_format) if column.kind == "numeric" else column


def merge_levels(level_lists: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the union of `level_lists`: sorted if each of them is, else in order of first occurrence."""
    longest = max(level_lists, key=len, default=())
    if all(levels == longest for levels in level_lists):
        return longest
    union = tuple(dict.fromkeys(chain.from_iterable(level_lists)))
    if len(union) == len(longest):
        return longest
    for key in (str, str.casefold):
        if all(list(levels) == sorted(levels, key=key) for levels in level_lists):
            return tuple(sorted(union, key=key))
    return union


def make_label_column(name: str, labels: Sequence[str], counts: Sequence[int]) -> Column:
    """Return a categorical column that repeats each of `labels` as often as its item of `counts`."""
    levels = tuple(dict.fromkeys(labels))
    index_by_level = {level: index for index, level in enumerate(levels)}
    codes = map_codes(np.arange(len(labels)), [index_by_level[label] for label in labels])
    return Column(name, "categorical", np.repeat(codes, counts), levels)
