"""Translation of series steps into pandas code."""

import numpy as np

from regstudio.data.calendar import Calendar
from regstudio.data.dataset import Dataset
from regstudio.data.formula.syntax import Call, Name
from regstudio.data.series import get_cycle_origin, get_season_part
from regstudio.data.steps.series_operation import ComputeSeriesTerm
from regstudio.export.script.expressions import PandasTranslator, format_column_access, format_literal


def format_series_term(operation: ComputeSeriesTerm, table: Dataset) -> str:
    """Return code that evaluates to the output of `operation`, whose input columns are in `table`."""
    call, calendar = operation.call, operation.find_table_periods(table).calendar
    translator = PandasTranslator(table.take(slice(0)))
    periods = _format_period_indices(calendar, format_column_access(call.time))
    if call.is_window:
        values, length = translator.format_operand(call.argument), int(call.parameter)
        keys = f"[{', '.join([*map(format_column_access, call.groups), periods])}]"
        if call.function == "rolling_mean":
            return f"sum(lag_values({values}, {keys}, keep, k) for k in range({length})) / {length}"
        return f"{values} - " * (call.function == "diff") + f"lag_values({values}, {keys}, keep, {length})"
    if call.function == "trend":
        return f"{periods} - {int(calendar.compute_indices(np.array([call.parameter]))[0])} + 1"
    if call.function == "season" and not call.parameter and (part := get_season_part(calendar)):
        code = translator.format_series(Call(part, (Name(call.time),)))
        return f"format_number_levels({code})" if part == "hour" else code
    positions = (
        f"({periods} - {int(get_cycle_origin(calendar))}) % {call.require_cycle_length(calendar)!r} + 1"
    )
    return f"format_number_levels(({positions}) // 1)" if call.function == "season" else positions


def _format_period_indices(calendar: Calendar, times: str) -> str:
    """Return the code of `calendar.compute_indices`."""
    step = format_literal(float(calendar.step))
    if calendar.scale in ("second", "number"):
        values = f"{times} * 86400" if calendar.scale == "second" else times
        return f"(({values} - {format_literal(float(calendar.offset))}) / {step}).round()"
    if calendar.scale == "year_month":
        counts = f"({times} // 100 * 12 + {times} % 100 - 1)"
    elif calendar.scale == "month":
        counts = f"count_months({times})"
    elif "0" in calendar.weekday_mask:
        counts = f"count_open_days({times}, {format_literal(calendar.weekday_mask)})"
    else:
        counts = f"(({times} + 3) // 1)"
    return counts if calendar.step == 1 else f"({counts} // {step})"
