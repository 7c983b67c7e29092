"""Selects the column that labels each predicted row."""

from dataclasses import replace

import numpy as np

from regstudio.core.errors import InputError, suggest_name
from regstudio.data.dataset import Column, Dataset, normalize_name
from regstudio.data.name_matching import match_columns
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.row_structure.names import classify_name
from regstudio.engine.run import Run

_SAMPLE_SIZE = 2_000
_MIN_DISTINCT_FRACTION = 0.8


def select_label_column(run: Run, rows: Dataset, name: str | None) -> Column | None:
    """Return the column `name`, or None if it is "". If it is None or absent, return the default column.

    The default has mostly distinct values. Names come first, then numeric identifiers, dates and free text.
    """
    if name == "":
        return None
    if name is not None and (chosen := _find_column(rows, name)):
        return chosen
    matches = match_columns(run.dataset, rows)
    used = [matches.get(key) for key in (run.request.target, *(item.name for item in get_input_columns(run)))]
    identifiers = [
        matches.get(item.name) for item in run.dataset.columns if item.exclusion_reason == "identifier"
    ]
    ranks = {}
    for column in rows.columns:
        if column.kind == "datetime":
            ranks[column] = 2
        elif column in used:
            continue
        elif column.is_coded:
            ranks[column] = 3 if column.exclusion_reason == "free text" else 0
        elif column in identifiers or classify_name(column.name) in ("identifier", "subject"):
            ranks[column] = 1
    return next(filter(_is_mostly_distinct, sorted(ranks, key=ranks.__getitem__)), None)


def require_label_column(rows: Dataset, name: str) -> Column:
    if (column := _find_column(rows, name)) is None:
        raise InputError(
            f"The rows to predict have no label column '{name}'. {suggest_name(name, rows.names)}",
            code="unknown_name",
        )
    return column


def move_column_first(rows: Dataset, column: Column | None) -> Dataset:
    if column is None:
        return rows
    return replace(rows, columns=(column, *(other for other in rows.columns if other is not column)))


def _find_column(rows: Dataset, name: str) -> Column | None:
    matches = [column for column in rows.columns if normalize_name(column.name) == normalize_name(name)]
    return next((column for column in matches if column.name == name), matches[0] if matches else None)


def _is_mostly_distinct(column: Column) -> bool:
    head = column.take(slice(_SAMPLE_SIZE))
    return len(np.unique(head.values[~head.missing])) >= _MIN_DISTINCT_FRACTION * max(head.row_count, 1)
