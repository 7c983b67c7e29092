"""The other predictors of a forecast, per period: their history and their future values."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.column_types import parse_cell
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.readers import ReadOptions, read_file
from regstudio.data.readers.schema_reuse import read_with_reference, require_same_units
from regstudio.data.steps.series_operation import SERIES_TERM_REASON
from regstudio.engine.forecasting.candidates import interpolate_missing
from regstudio.engine.forecasting.history import History, HistoryTable, aggregate_periods
from regstudio.engine.forecasting.request import ForecastRequest, FutureCell
from regstudio.engine.forecasting.time_columns import get_time_column

MAX_LEVEL_COUNT = 20
_MIN_PERIODS_PER_COLUMN = 5


@dataclass(frozen=True, eq=False)
class FeatureValues:
    column: Column
    # Per series: a row per period of the history and the horizon, NaN where unknown. It holds the period's
    # mean, or each level's share of the rows.
    matrices: list[Floats]

    def build_column(self, positions: slice) -> Column:
        """Return the values at `positions` of every series. A category gives its most frequent level."""
        matrix = np.concatenate([matrix[positions] for matrix in self.matrices])
        if not self.column.is_coded:
            return Column(self.column.name, "numeric", matrix[:, 0])
        codes = np.where(np.isnan(matrix[:, 0]), -1, matrix.argmax(axis=1)).astype(np.int32)
        return Column(self.column.name, "categorical", codes, self.column.levels)


def can_be_predictor(column: Column) -> bool:
    if column.exclusion_reason == SERIES_TERM_REASON:
        return False
    return column.kind == "numeric" or (
        column.kind == "categorical" and len(column.levels) <= MAX_LEVEL_COUNT
    )


def collect_features(table: HistoryTable) -> list[FeatureValues]:
    """Typed future values override those of the future table, which override rows without a target."""
    request = table.request
    times = table.calendar.compute_indices(table.table[request.time].values)
    future_rows = _locate_future_rows(table) if request.future and request.features else []
    features = []
    for column in map(table.table.__getitem__, request.features):
        if not can_be_predictor(column):
            raise InputError(
                f"The predictor '{column.name}' must hold numbers or at most {MAX_LEVEL_COUNT} categories.",
                code="wrong_column_type",
            )
        future_column = request.future.find_column(column.name) if request.future else None
        encoded = _encode_column(column, column)
        future_encoded = _encode_column(future_column, column) if future_column else None
        matrices = []
        for index, (history, rows) in enumerate(zip(table.histories, table.row_indices, strict=True)):
            end = history.start + len(history.values)
            # The rows of an incomplete period do not represent all of it.
            rows = rows[(times[rows] < end) | table.table[request.target].missing[rows]]
            matrix = _average_rows(
                times[rows], encoded[rows], history.start, len(history.values) + table.horizon
            )
            if future_encoded is not None:
                rows, periods = future_rows[index]
                given = _average_rows(periods, future_encoded[rows], end, table.horizon)
                np.copyto(matrix[-table.horizon :], given, where=~np.isnan(given))
            matrices.append(matrix)
        features.append(FeatureValues(column, matrices))
    _apply_cells(table, features)
    return features


def describe_missing_values(table: HistoryTable, features: list[FeatureValues]) -> str:
    """Return a sentence that names the missing future values, or "" if there are none."""
    clauses = []
    for feature in features:
        labels_by_periods: dict[str, list[str]] = {}
        for history, matrix in zip(table.histories, feature.matrices, strict=True):
            steps = np.flatnonzero(np.isnan(matrix[-table.horizon :, 0]))
            if len(steps):
                labels_by_periods.setdefault(_format_steps(table, history, steps), []).append(history.label)
        for periods, labels in labels_by_periods.items():
            scope = f" ({formatting.format_list(labels, 3)})" if len(labels) < len(table.histories) else ""
            clauses.append(f"'{feature.column.name}' for {periods}{scope}")
    return f"Future values are missing: {'; '.join(clauses[:8])}{'; …' if clauses[8:] else '.'}" * bool(
        clauses
    )


def build_predictor_matrix(
    table: HistoryTable, features: list[FeatureValues], index: int
) -> tuple[Floats | None, list[str]]:
    """Return the predictors of one series without missing values, and notes on those it cannot use."""
    count, blocks, notes = len(table.histories[index].values), [], []
    for feature in features:
        past, future = np.split(feature.matrices[index], [count])
        if np.isnan(past[:, 0]).all() or not (np.nanmax(past, axis=0) > np.nanmin(past, axis=0)).any():
            notes.append(f"'{feature.column.name}' never varies in the history, so it has no effect.")
            continue
        filled = np.vstack([np.apply_along_axis(interpolate_missing, 0, past), future])
        blocks.append(filled[:, 1:] if feature.column.is_coded else filled)
    if not blocks:
        return None, notes
    matrix = np.hstack(blocks)
    if count < (min_count := _MIN_PERIODS_PER_COLUMN * (matrix.shape[1] + 1)):
        required = formatting.format_count(min_count, table.calendar.noun)
        return None, [f"The other predictors are left out, because they need a history of {required}."]
    return matrix, notes


def list_future_periods(table: HistoryTable) -> list[tuple[str, str]]:
    """Return the labels of the series and the period for each row of the forecast."""
    return [
        (history.label, table.calendar.format_period(history.start + len(history.values) + step))
        for history in table.histories
        for step in range(table.horizon)
    ]


def read_future_table(path: Path, table: Dataset, task: Task) -> Dataset:
    """Read future values with the column types, date order and decimal mark of `table`."""

    def read_with_options(options: ReadOptions) -> Dataset:
        return read_file(path, options, task, table.columns)

    future = read_with_reference(table, read_with_options, ReadOptions(), table.names)
    require_same_units(table, future, table.names)
    return future


def list_future_features(future: Dataset, table: Dataset, request: ForecastRequest) -> tuple[str, ...]:
    """Return the columns of `table` that `future` has values for and that have no other role."""
    excluded_columns = [
        table.find_column(name) for name in (request.target, request.time, request.by) if name
    ]
    columns = (table.find_column(column.name) for column in future.columns if not column.missing.all())
    names = tuple(c.name for c in columns if c and c not in excluded_columns and _is_default_feature(c))
    if not names:
        raise InputError(
            f"The future values ({formatting.format_list(future.names)}) match no predictor in the table.",
            code="missing_column",
        )
    return names


def _is_default_feature(column: Column) -> bool:
    return can_be_predictor(column) and column.name.casefold() not in ("year", "yr")


def _format_steps(table: HistoryTable, history: History, steps: Ints) -> str:
    labels = [table.calendar.format_period(history.start + len(history.values) + step) for step in steps]
    is_range = len(steps) > 2 and np.ptp(steps) == len(steps) - 1
    return f"{labels[0]} to {labels[-1]}" if is_range else formatting.format_list(labels, 4)


def _encode_column(column: Column, reference: Column) -> Floats:
    """Return `column` as one numeric column, or as an indicator per level of `reference`."""
    if column.ambiguity:
        raise InputError(column.ambiguity, code="ambiguous_data")
    if not reference.is_coded:
        if column.kind != "numeric":
            raise InputError(
                f"The future values of '{reference.name}' must be numbers.", code="invalid_value"
            )
        return column.values[:, None]
    column = to_categorical(column)
    codes = column.get_codes_in(reference.levels)
    if len(unknown := np.flatnonzero((codes < 0) & ~column.missing)):
        raise InputError(
            f"'{reference.name}' was never '{column.levels[column.values[unknown[0]]]}'. "
            f"Choose from: {formatting.format_list(reference.levels, MAX_LEVEL_COUNT)}.",
            code="invalid_value",
        )
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(reference.levels)))


def _average_rows(periods: Floats, matrix: Floats, start: int, count: int) -> Floats:
    return np.column_stack([aggregate_periods(periods, values, start, count, False) for values in matrix.T])


def _locate_future_rows(table: HistoryTable) -> list[tuple[Ints, Floats]]:
    """Return each series' rows in the future table, and their period indices.

    Without the group column, the rows apply to every series. Without the time column, they are consecutive.
    """
    request = table.request
    assert request.future is not None
    has_time = request.future.find_column(request.time) is not None
    time_column = get_time_column(request.future, request.time) if has_time else None
    if time_column and time_column.ambiguity:
        raise InputError(time_column.ambiguity, code="ambiguous_data")
    if time_column and time_column.kind != table.table[request.time].kind:
        noun = "dates" if table.calendar.is_dated else "period numbers"
        raise InputError(f"'{request.time}' must hold {noun} in the future values.", code="wrong_column_type")
    by_column = request.future.find_column(request.by) if request.by else None
    labels = tuple(history.label for history in table.histories)
    codes = to_categorical(by_column).get_codes_in(labels) if by_column else None
    located: list[tuple[Ints, Floats]] = []
    for index, history in enumerate(table.histories):
        rows = np.arange(request.future.row_count) if codes is None else np.flatnonzero(codes == index)
        periods = (
            table.calendar.compute_indices(time_column.values[rows])
            if time_column
            else history.start + len(history.values) + np.arange(len(rows), dtype=float)
        )
        located.append((rows, periods))
    return located


def parse_future_cell(cell: FutureCell, column: Column) -> Floats:
    """Return the encoded value of `cell`, which is NaN if its text is empty."""
    encoded: Floats = _encode_column(parse_cell(column, cell.text), column)[0]
    return encoded


def _apply_cells(table: HistoryTable, features: list[FeatureValues]) -> None:
    if not table.request.future_cells:
        return
    row_by_key = {key: row for row, key in enumerate(list_future_periods(table))}
    features_by_name = {feature.column.name: feature for feature in features}
    for cell in table.request.future_cells:
        row, feature = row_by_key.get((cell.series, cell.period)), features_by_name.get(cell.feature)
        if row is not None and feature:
            index, step = divmod(row, table.horizon)
            feature.matrices[index][step - table.horizon] = parse_future_cell(cell, feature.column)
