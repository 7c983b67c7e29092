"""Replaces calls such as `lag(x, 1)` with columns of that name, which series steps compute.

The rest of the engine then treats a series term as an ordinary predictor.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.formula.syntax import (
    Call,
    Chain,
    Constant,
    Name,
    Node,
    collect_names,
    format_expression,
    map_names,
    parse_expression,
    quote_name,
)
from regstudio.data.formula.terms import format_term, get_term_columns, parse_factors
from regstudio.data.series import get_cycle_length, get_season_part, require_periods
from regstudio.data.steps import Step, iter_series_steps
from regstudio.data.steps.series_operation import (
    CALENDAR_FUNCTIONS,
    MAX_LAG,
    SERIES_TERM_REASON,
    WINDOW_FUNCTIONS,
    SeriesCall,
)
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.request import Request, get_role_columns
from regstudio.engine.row_structure.names import classify_name
from regstudio.engine.row_structure.series_summary import SeriesSummary, summarize_series

SERIES_FUNCTIONS = {
    "lag": "lag(x, 1) is x one period earlier, in the same series",
    "diff": "diff(x, 1) is x minus its value one period earlier",
    "rolling_mean": "rolling_mean(x, 3) is the mean of x in this period and the two before it",
    "trend": "trend(date) counts the periods from 1",
    "season": "season(date) is the month, quarter, weekday or hour, as a category",
}
_WAVES = {"fourier_sin": "sin", "fourier_cos": "cos"}
_ALL_FUNCTIONS = (*WINDOW_FUNCTIONS, *CALENDAR_FUNCTIONS, *_WAVES)
_MIN_SEASON_COUNT = 2


def has_series_call(node: Node) -> bool:
    if isinstance(node, Call):
        return node.function in _ALL_FUNCTIONS or any(map(has_series_call, node.arguments))
    return isinstance(node, Chain) and any(map(has_series_call, node.operands))


def has_series_expression(step: Step) -> bool:
    is_expression = step.operation.has_expression and step.kind != "series"
    return is_expression and has_series_call(parse_expression(str(step.value)))


def is_series_term_step(step: Step) -> bool:
    """Return whether `step` was generated for a series call."""
    return step.kind == "series" or (step.kind == "compute" and step.column.startswith((*_WAVES,)))


def find_time_column(request: Request, table: Dataset) -> str | None:
    """Return the time column of `request`, or else the only column of `table` that could be it."""
    if request.time:
        return request.time
    columns = [column for column in table.columns if column.exclusion_reason != SERIES_TERM_REASON]
    names = [column.name for column in columns if column.kind == "datetime"] or [
        column.name for column in columns if column.kind == "numeric" and classify_name(column.name) == "time"
    ]
    return names[0] if len(names) == 1 else None


def bind_series_terms(request: Request, table: Dataset) -> Request:
    """Return `request` with a step for each series call in its terms and offset, and no unused ones.

    `table` is the prepared table.
    """
    binder = _Binder(request, table)
    terms, offset = request.terms, request.offset
    if terms:
        terms = tuple(dict.fromkeys(map(binder.bind_term, terms)))
    if offset and has_series_call(node := parse_expression(offset)):
        offset = format_expression(binder.bind_node(node))
    return _without_unused_steps(replace(binder.request, terms=terms, offset=offset))


def bind_series_step(request: Request, step: Step, table: Dataset) -> tuple[Request, Step]:
    """Return `request` with the series steps that `step` needs, and `step` rewritten to read them."""
    if not has_series_expression(step):
        return request, step
    binder = _Binder(request, table)
    node = binder.bind_node(map_names(parse_expression(str(step.value)), table.resolve_name))
    return binder.request, replace(step, value=format_expression(node))


def with_series_terms(request: Request, table: Dataset, terms: Iterable[str], time: str) -> Request:
    """Return `request` with `terms` added. `trend(time)` replaces the column `time` as a predictor."""
    terms = tuple(terms)
    dropped = quote_name(time) if f"trend({quote_name(time)})" in terms else None
    kept_terms = (term for term in get_terms(request, table) if term != dropped)
    return bind_series_terms(replace(request, time=time, terms=(*kept_terms, *terms)), table)


def suggest_series_terms(summary: SeriesSummary, target: str | None) -> list[str]:
    """Return the trend, the season if the series is long enough, and a lag of `target` unless it is None."""
    time, calendar = quote_name(summary.time), summary.calendar
    terms = [f"trend({time})"]
    cycle_length = calendar.seasonal_periods[0] if get_season_part(calendar) else get_cycle_length(calendar)
    if cycle_length and summary.last_index - summary.first_index + 1 >= _MIN_SEASON_COUNT * cycle_length:
        terms.append(f"season({time})")
    return [*terms, f"lag({quote_name(target)}, 1)"] if target else terms


def with_series_role(request: Request, field: str, name: str) -> Request:
    """Return `request` whose lags follow the column `name`, which has just taken the role `field`."""
    steps = list(request.steps)
    for index, operation in iter_series_steps(steps):
        if (call := operation.call).is_window and field in ("time", "group", "by"):
            groups = tuple(dict.fromkeys(filter(None, (request.by, request.group))))
            call = replace(call, time=name) if field == "time" else replace(call, groups=groups)
            steps[index] = replace(steps[index], value=str(call))
    return replace(request, steps=tuple(steps))


def unquote_series_terms(formula: str, request: Request, table: Dataset) -> str:
    """Return `formula` with its series columns written as the calls that they came from."""
    known_names = {*table.names, *(step.column for step in request.steps)}
    for name in filter(_is_series_name, (step.column for step in request.steps)):
        if known_names.issuperset(collect_names(parse_expression(name))):
            formula = formula.replace(quote_name(name), name)
    return formula


def _is_series_name(name: str) -> bool:
    with suppress(InputError):
        return name.startswith(_ALL_FUNCTIONS) and has_series_call(parse_expression(name))
    return False


def _without_unused_steps(request: Request) -> Request:
    if request.terms is None or not any(iter_series_steps(request.steps)):
        return request
    used_names = {request.target, *get_term_columns(request.terms), *get_role_columns(request)}
    steps: list[Step] = []
    for step in reversed(request.steps):
        if step.column in used_names or not is_series_term_step(step):
            steps.append(step)
            used_names.update(step.input_columns)
    return replace(request, steps=tuple(reversed(steps)))


def _parse_numbers(call: Call, usage: str, defaults: tuple[float | None, ...]) -> list[float]:
    """Return the arguments of `call` after the first. None in `defaults` marks a required one."""
    numbers: list[float | None] = []
    for node in call.arguments[1:]:
        match node:
            case Constant(float(value)) | Chain(("==",), (Name(), Constant(float(value)))) if value > 0:
                numbers.append(value)
            case _:
                numbers.append(None)
    numbers += defaults[len(numbers) :]
    if None in numbers or len(numbers) > len(defaults):
        raise InputError(f"{call.function}() takes {usage}.", code="invalid_formula")
    return [number or 0.0 for number in numbers]


class _Binder:
    """Appends steps to `request` while it rewrites syntax nodes."""

    def __init__(self, request: Request, table: Dataset) -> None:
        self.request, self._table = request, table

    def bind_term(self, term: str) -> str:
        factors = parse_factors(term)
        return format_term(map(self.bind_node, factors)) if any(map(has_series_call, factors)) else term

    def bind_node(self, node: Node) -> Node:
        if isinstance(node, Chain):
            return Chain(node.operators, tuple(map(self.bind_node, node.operands)))
        if not isinstance(node, Call):
            return node
        node = Call(node.function, tuple(map(self.bind_node, node.arguments)))
        if node.function in WINDOW_FUNCTIONS:
            return self._bind_window(node)
        return self._bind_calendar_term(node) if node.function in _ALL_FUNCTIONS else node

    @cached_property
    def _groups(self) -> tuple[str, ...]:
        summary = summarize_series(self.request, self._table, self.request.time)
        return summary.group_columns if summary else ()

    def _bind_window(self, call: Call) -> Name:
        usage = f"a column and a whole number of periods from 1 to {MAX_LAG:,}, as in {call.function}(x, 3)"
        (length,) = _parse_numbers(call, usage, (None if call.function == "rolling_mean" else 1.0,))
        if not (length.is_integer() and length <= MAX_LAG and collect_names(call.arguments[0])):
            raise InputError(f"{call.function}() takes {usage}.", code="invalid_formula")
        if not (time := find_time_column(self.request, self._table)):
            raise InputError(
                f"{call.function}() needs a time column. Give a column the role Time (the option 'time').",
                code="missing_selection",
            )
        time = self._table.resolve_name(time)
        self.request = replace(self.request, time=time)
        series_call = SeriesCall(call.function, call.arguments[0], length, time, self._groups)
        return self._add_step(
            "series", Call(call.function, (call.arguments[0], Constant(length))), series_call
        )

    def _bind_calendar_term(self, call: Call) -> Name:
        argument = call.arguments[0]
        if not isinstance(argument, Name):
            raise InputError(f"{call.function}() takes the time column.", code="invalid_formula")
        column = self._table[argument.name]
        calendar = require_periods(column, ()).calendar
        self.request = replace(self.request, time=self.request.time or column.name)
        if call.function == "trend":
            _parse_numbers(call, "only the time column", ())
            origin = float(np.nanmin(column.values))
            return self._add_step("series", call, SeriesCall("trend", argument, origin, column.name))
        if call.function not in _WAVES:
            (length,) = _parse_numbers(call, "the time column and, optionally, the cycle's length", (0.0,))
            return self._add_step("series", call, SeriesCall(call.function, argument, length, column.name))
        usage = "the time column, the order and, optionally, the cycle's length"
        order, length = _parse_numbers(call, usage, (None, 0.0))
        length = SeriesCall("season_index", argument, length, column.name).require_cycle_length(calendar)
        if 2 * order >= length:
            raise InputError(
                f"The order of fourier() must be below half the cycle's length of {length:g} periods. "
                "Lower it, or use season().",
                code="invalid_formula",
            )
        position = self._bind_calendar_term(Call("season_index", (argument, *call.arguments[2:])))
        wave = f"{_WAVES[call.function]}({2 * order:g} * pi() * {quote_name(position.name)} / {length!r})"
        return self._add_step("compute", call, wave)

    def _add_step(self, kind: str, call: Call, value: object) -> Name:
        name, steps = format_expression(call, str), self.request.steps
        if not any(step.operation.computes_column and step.column == name for step in steps):
            step = Step("series" if kind == "series" else "compute", name, str(value))
            self.request = replace(self.request, steps=(*steps, step))
        return Name(name)
