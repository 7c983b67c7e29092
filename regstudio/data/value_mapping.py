"""Maps a column's values by a `CellFormat`: codes to labels and back, checkboxes and missing codes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from regstudio.data.cell_format import CHECKBOX_LEVELS, SECONDS_PER_UNIT
from regstudio.data.conversion import format_exact_number, to_categorical
from regstudio.data.dataset import Column
from regstudio.data.missing_codes import mask_codes


def rename_levels(column: Column, new_by_old: Mapping[str, str]) -> Column:
    """Return the coded `column` with its levels renamed. Levels that get the same name are merged."""
    names = tuple(new_by_old.get(level, level) for level in column.levels)
    levels = tuple(dict.fromkeys(names))
    return replace(column, values=replace(column, levels=names).get_codes_in(levels), levels=levels)


def get_label_by_code(column: Column) -> dict[str, str]:
    return {format_exact_number(code): label for code, label in column.cell_format.value_labels}


def get_code_by_label(column: Column) -> dict[str, str]:
    return {label: code for code, label in get_label_by_code(column).items()}


def apply_value_labels(column: Column) -> Column:
    """Return `column` as categorical, with each code that has a value label replaced by that label."""
    return rename_levels(to_categorical(column), get_label_by_code(column))


def to_checkbox(column: Column, checked_text: str) -> Column:
    """Return the coded `column` with the level "Yes" for `checked_text` and "No" for missing values."""
    checked_levels = [level for level in column.levels if level.casefold() == checked_text.casefold()]
    renamed = rename_levels(column, dict.fromkeys(checked_levels, CHECKBOX_LEVELS[1]))
    levels = tuple(dict.fromkeys(CHECKBOX_LEVELS + renamed.levels))
    return replace(
        column,
        kind="categorical",
        values=np.maximum(renamed.get_codes_in(levels), 0),
        levels=levels,
        cell_format=replace(column.cell_format, checked_text=checked_text),
    )


def convert_time_unit(column: Column, time_unit: str) -> Column:
    seconds = column.values * SECONDS_PER_UNIT[column.cell_format.time_unit]
    return replace(
        column,
        values=seconds / SECONDS_PER_UNIT[time_unit],
        cell_format=replace(column.cell_format, time_unit=time_unit),
    )


def conform_column(column: Column, reference: Column) -> Column:
    """Apply the `cell_format` of `reference` to `column`, which holds new rows. This is idempotent."""
    cell_format = reference.cell_format
    if column.kind == "numeric":
        if cell_format.time_unit and column.cell_format.time_unit not in ("", cell_format.time_unit):
            column = convert_time_unit(column, cell_format.time_unit)
        return mask_codes(column, cell_format.missing_codes)
    if column.is_coded and cell_format.checked_text:
        return to_checkbox(column, cell_format.checked_text)
    if column.is_coded and (cell_format.value_labels or column.cell_format.value_labels):
        labels = get_label_by_code(column) | get_label_by_code(reference)
        levels = set(reference.levels)
        return rename_levels(
            column, {code: label for code, label in labels.items() if label in levels and code not in levels}
        )
    return column
