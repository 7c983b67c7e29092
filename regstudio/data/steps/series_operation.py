"""The step that computes a series term: a lag, a difference, a rolling mean, the trend or the season."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Mask
from regstudio.core.errors import InputError
from regstudio.data.calendar import Calendar, find_period_gaps
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import RowNote, evaluate_expression, get_numeric_values
from regstudio.data.formula.syntax import (
    Call,
    Constant,
    Name,
    Node,
    collect_names,
    format_expression,
    parse_expression,
)
from regstudio.data.series import (
    PeriodLookup,
    Periods,
    compute_cycle_positions,
    compute_periods,
    get_cycle_length,
    get_season_part,
    require_periods,
)
from regstudio.data.steps.base import ExpressionOperation
from regstudio.data.steps.table_builder import TableBuilder

WINDOW_FUNCTIONS = ("lag", "diff", "rolling_mean")
CALENDAR_FUNCTIONS = ("trend", "season", "season_index")
MAX_LAG = 10_000
# The `exclusion_reason` of the columns that this step computes.
SERIES_TERM_REASON = "series term"


@dataclass(frozen=True)
class SeriesCall:
    """A series function with the columns that order and group its rows."""

    function: str
    # The time column, for a calendar function.
    argument: Node
    # A window function's period count, the time at which the trend is 1, or a cycle's length (0 infers it).
    parameter: float
    time: str
    groups: tuple[str, ...] = ()

    def __str__(self) -> str:
        keys = map(Name, (self.time, *self.groups))
        return format_expression(Call(self.function, (self.argument, Constant(self.parameter), *keys)))

    @property
    def is_window(self) -> bool:
        return self.function in WINDOW_FUNCTIONS

    def require_cycle_length(self, calendar: Calendar) -> float:
        if not (length := self.parameter or get_cycle_length(calendar)):
            raise InputError(
                f"'{self.time}' has no known seasonal cycle. Give its length in periods, as in "
                f"season({self.time}, 12) or fourier({self.time}, 2, 12).",
                code="invalid_formula",
            )
        return length


@dataclass(frozen=True, eq=False)
class SeriesHistory:
    """The training rows from which new rows take their earlier periods."""

    table: Dataset
    # False if the new rows lack the column that is lagged.
    has_new_values: bool = True


class ComputeSeriesTerm(ExpressionOperation):
    """Fills `column` with the `SeriesCall` in `value`. It reads only the rows that earlier steps keep."""

    kind = "series"
    computes_column = True
    blocks_edit_reordering = True

    @cached_property
    def call(self) -> SeriesCall:
        match parse_expression(str(self.value)):
            case Call(function, (argument, number, Name(time), *groups)) if not collect_names(number):
                one_row = Dataset((Column("", "numeric", np.zeros(1)),))
                parameter = float(evaluate_expression(number, one_row)[0].values[0])
                is_valid_window = parameter.is_integer() and 1 <= parameter <= MAX_LAG
                if function in CALENDAR_FUNCTIONS or (function in WINDOW_FUNCTIONS and is_valid_window):
                    names = tuple(name for group in groups for name in collect_names(group))
                    return SeriesCall(function, argument, parameter, time, names)
        raise InputError(f"'{self.value}' is not a valid series step.", code="invalid_step")

    @property
    def current_value_inputs(self) -> tuple[str, ...]:
        return () if self.call.function == "lag" else tuple(collect_names(self.call.argument))

    @property
    def required_inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.call.time, *self.call.groups, *self.current_value_inputs)))

    def describe(self) -> str:
        call = self.call
        groups = f", within each '{"' and '".join(call.groups)}'" * bool(call.groups)
        return f"Compute '{self.column}'{f" by '{call.time}'" * call.is_window}{groups}"

    def apply(self, builder: TableBuilder, fitted_params: None, kept_mask: Mask) -> Mask:
        table = builder.select_columns(self.input_columns)
        periods = self.find_table_periods(table)
        if not self.call.is_window:
            self._write_column(builder, self._compute_calendar_term(table, periods.calendar))
            return kept_mask
        column = self._evaluate_argument(table, kept_mask)
        self._require_distinct_periods(periods.select_rows(kept_mask))
        self._write_column(builder, self._compute_window(column, periods, kept_mask, 0))
        return kept_mask

    def transform(self, builder: TableBuilder, fitted_params: SeriesHistory | None) -> list[RowNote]:
        call, table = self.call, builder.select_columns(self.input_columns)
        history = fitted_params.table if fitted_params else table
        calendar = self.find_table_periods(history).calendar
        if not call.is_window:
            self._write_column(builder, self._compute_calendar_term(table, calendar))
            return []
        time, *groups = (
            _concatenate_columns(history[name], table[name]) for name in (call.time, *call.groups)
        )
        periods = compute_periods(time, groups, calendar)
        assert periods
        column, notes = evaluate_expression(call.argument, table)
        column = _concatenate_columns(evaluate_expression(call.argument, history)[0], column)
        is_source = np.concatenate(
            [
                np.ones(history.row_count, bool) if history.kept_mask is None else history.kept_mask,
                np.full(table.row_count, not fitted_params or fitted_params.has_new_values),
            ]
        )
        self._write_column(builder, self._compute_window(column, periods, is_source, history.row_count))
        return notes

    def find_table_periods(self, table: Dataset) -> Periods:
        return require_periods(table[self.call.time], [table[name] for name in self.call.groups])

    def _evaluate_argument(self, table: Dataset, kept_mask: Mask) -> Column:
        for column in table.columns:
            if column.ambiguity:
                raise InputError(column.ambiguity, code="ambiguous_data")
        column, domain_errors = evaluate_expression(self.call.argument, table)
        for error in domain_errors:
            error.raise_if_used(kept_mask)
        return column

    def _write_column(self, builder: TableBuilder, column: Column) -> None:
        builder.set_column(Column(self.column, column.kind, column.values, column.levels, SERIES_TERM_REASON))

    def _require_distinct_periods(self, periods: Periods) -> None:
        gaps = find_period_gaps(periods.indices, periods.groups)
        if not gaps.repeated_count:
            return
        index, group = gaps.repeated_indices[0], gaps.repeated_groups[0]
        rows = np.flatnonzero((periods.indices == index) & (periods.groups == group)) + 1
        raise InputError(
            f"{self.column} needs one row per {periods.calendar.noun} in each series, but "
            f"{periods.calendar.format_period(index)} is in rows {formatting.format_list(rows.tolist(), 3)}. "
            "Set the group column that separates the series, aggregate the rows, or exclude the repeats.",
            code="invalid_value",
        )

    def _compute_window(self, column: Column, periods: Periods, is_source: Mask, start: int) -> Column:
        """Return the term for the rows from index `start`, which override earlier rows of their period."""
        function, length = self.call.function, int(self.call.parameter)
        is_coded = column.is_coded and function == "lag"
        values = np.where(column.missing, np.nan, column.values) if is_coded else get_numeric_values(column)
        keys = periods.compute_keys(length)
        is_override = (np.arange(len(keys)) >= start) & (start > 0)
        lookup = PeriodLookup(np.where(is_source, keys, -1), values, is_override)
        keys, values = keys[start:], values[start:]
        result: Floats
        if function == "lag":
            result = lookup.sum_window(keys - length)
            codes = np.nan_to_num(result, nan=-1).astype(np.int32) if is_coded else result
            return replace(column, values=codes)
        if function == "diff":
            result = values - lookup.sum_window(keys - length)
        else:
            result = (values + lookup.sum_window(keys - 1, length - 1)) / length if length > 1 else values
        return Column(self.column, "numeric", result)

    def _compute_calendar_term(self, table: Dataset, calendar: Calendar) -> Column:
        call = self.call
        indices = calendar.compute_indices(get_numeric_values(table[call.time]))
        if call.function == "trend":
            origin = calendar.compute_indices(np.array([call.parameter]))
            return Column(self.column, "numeric", indices - origin + 1)
        if call.function == "season" and not call.parameter and (part := get_season_part(calendar)):
            return to_categorical(evaluate_expression(Call(part, (Name(call.time),)), table)[0])
        positions = compute_cycle_positions(calendar, indices, call.require_cycle_length(calendar))
        if call.function == "season":
            return to_categorical(Column(self.column, "numeric", np.floor(positions)))
        return Column(self.column, "numeric", positions)


def _concatenate_columns(first: Column, second: Column) -> Column:
    parts: Sequence[np.ndarray] = first.values, second.values
    levels = tuple(dict.fromkeys(first.levels + second.levels))
    if first.is_coded:
        parts = first.get_codes_in(levels), second.get_codes_in(levels)
    return Column(first.name, first.kind, np.concatenate(parts), levels)
