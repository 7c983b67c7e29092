"""Detects columns that are not predictors by default: empty, constant, identifiers and free text."""

import re
from dataclasses import replace

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array, Mask
from regstudio.data.dataset import Column

_ID_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uid|uuid)|(?:p|pat|subj|cust|emp|user|case)id|id[\W_].*"
    r"|row(?:[\W_]?(?:names?|number|num|no|id))?|unnamed: 0|#)"
    r"|.*[a-z](?:ID|Id)"
)
_COUNTER_NAME = re.compile(
    r"(?:(?:s|sl|sr|lfd|run|test)[\W_]*)?(?:no|nr|num|number|nummer|numero|número|numéro|order)\W*"
    r"|(?:order|obs|observation|case|record|entry|item|line|serial|seq|sequence|sample|index|idx|counter)"
    r"[\W_]*(?:no|nr|num|number)?\W*|n[°º]|№(?: п/п)?|lp\.?|ordre|orden|序号|编号|番号|번호",
    re.IGNORECASE,
)
_BATCH_ROW_COUNT = 2**15


def classify_column(column: Column, keep_kind: bool = False) -> Column:
    """Return `column` with `exclusion_reason` set. Mostly unique labels become text, unless `keep_kind`."""
    reason = _find_label_exclusion(column, keep_kind) if column.is_coded else _find_numeric_exclusion(column)
    is_text = column.is_coded and not keep_kind and reason in ("identifier", "free text")
    if reason is None and column.exclusion_reason is None:
        return column
    return replace(column, kind="text" if is_text else column.kind, exclusion_reason=reason)


def _find_numeric_exclusion(column: Column) -> str | None:
    values = column.values
    if not (
        (len(values) and (values[0] < values[-1] or values[0] > values[-1]))
        or has_variation(values[:64])
        or has_variation(values)
    ):
        return "empty" if column.missing.all() else "constant"
    if column.kind == "numeric" and _ID_NAME.fullmatch(column.name):
        present_values = values[~np.isnan(values)][:100_000]
        is_integer = (present_values == np.round(present_values)).all()
        if is_integer and 2 * len(np.unique(present_values)) > len(present_values):
            return "identifier"
    is_counter = column.kind == "numeric" and _COUNTER_NAME.fullmatch(column.name) and _is_row_counter(values)
    return "identifier" if is_counter else None


def _is_row_counter(values: Array) -> bool:
    """Return whether `values` are the integers from 0 or 1, once each, in any order."""
    start = values.min()
    if start not in (0, 1) or values.max() != start + len(values) - 1:
        return False
    return bool((np.sort(values) == start + np.arange(len(values))).all())


def has_variation(values: Array) -> bool:
    return bool(len(values) and np.fmin.reduce(values) < np.fmax.reduce(values))


def find_used_levels(codes: Array, level_count: int) -> Mask:
    """Return a mask of the levels that occur in `codes`. It stops early if the first batches hold all."""
    seen = np.zeros(level_count + 1, bool)
    for start in range(0, len(codes), _BATCH_ROW_COUNT):
        seen[codes[start : start + _BATCH_ROW_COUNT].astype(np.intp)] = True
        if start < 4 * _BATCH_ROW_COUNT and seen[:-1].all():
            break
    return seen[:-1]


def _find_label_exclusion(column: Column, keep_kind: bool) -> str | None:
    distinct_count = int(np.count_nonzero(find_used_levels(column.values, len(column.levels))))
    present_count = len(column.values) - column.missing_count
    if distinct_count <= 1:
        return "constant" if distinct_count else "empty"
    is_mostly_unique = distinct_count == present_count >= 3 or distinct_count > max(20, present_count / 2)
    if column.kind == "text" or (is_mostly_unique and not keep_kind):
        sample = column.levels[:: max(1, len(column.levels) // 100)]
        return "free text" if sum(level.count(" ") for level in sample) >= 1.5 * len(sample) else "identifier"
    max_levels = limits.MAX_CATEGORY_LEVELS if is_mostly_unique else limits.MAX_ENCODED_LEVELS
    return "too many categories" if distinct_count > max_levels else None
