"""Computes the positions and the labels of axis ticks."""

import math
from typing import NamedTuple

import numpy as np

from regstudio.canvas.layout.coordinates import Span
from regstudio.core import formatting
from regstudio.data.years import select_number_type
from regstudio.plots.figure import Axis

_EPOCH = np.datetime64("1970-01-01T00:00:00")
_DATE_RANGE_DAYS = (-719_162, 2_932_896)
# (datetime64 unit, its length in days, the multiples that are allowed as tick steps).
_DATE_STEPS = (
    ("s", 1 / 86_400, (1, 5, 15, 30)),
    ("m", 1 / 1_440, (1, 5, 15, 30)),
    ("h", 1 / 24, (1, 3, 6, 12)),
    ("D", 1, (1, 2, 7, 14)),
    ("M", 30.44, (1, 2, 3, 6)),
    ("Y", 365.25, (1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000, 10_000)),
)


class Tick(NamedTuple):
    value: float
    label: str


def compute_ticks(axis: Axis, span: Span, max_ticks: int) -> list[Tick]:
    """Return the ticks within `span`, at most approximately `max_ticks`."""
    low, high = span
    max_ticks = max(max_ticks, 1)
    if not axis.ticks:
        return []
    if axis.categories:
        visible = range(max(0, math.ceil(low)), min(len(axis.categories), math.floor(high) + 1))
        return [
            Tick(index, axis.categories[index]) for index in visible[:: -(-len(visible) // max_ticks) or 1]
        ]
    if axis.log:
        return _compute_log_ticks(max(low, -300), min(high, 300), max_ticks, axis.is_integer)
    if axis.dates and _DATE_RANGE_DAYS[0] < low < high < _DATE_RANGE_DAYS[1]:
        # Prefer at least two ticks, because one does not convey the scale.
        candidates = (_compute_date_ticks(low, high, max_ticks + extra) for extra in range(6))
        return next((ticks for ticks in candidates if len(ticks) > 1), None) or _compute_date_ticks(
            low, high, max_ticks
        )
    return _compute_linear_ticks(low, high, max_ticks, axis.is_integer)


def format_axis_value(axis: Axis, value: float) -> str:
    """Format `value` for a tooltip."""
    if axis.categories and -0.5 <= value < len(axis.categories) - 0.5:
        return axis.categories[round(value)]
    if axis.dates and _DATE_RANGE_DAYS[0] < value < _DATE_RANGE_DAYS[1]:
        timestamp = _EPOCH + np.timedelta64(round(value * 86_400), "s")
        return str(timestamp).replace("T", " ").removesuffix(" 00:00:00")
    text = formatting.format_number(select_number_type(axis.title, [value])(value), 5)
    return text.rstrip("0").rstrip(".") if "." in text and "×" not in text else text


def _compute_linear_ticks(low: float, high: float, max_ticks: int, is_integer: bool) -> list[Tick]:
    if high <= low:
        return []
    min_step = max((high - low) / max_ticks, 1.0 if is_integer else 0.0)
    power = math.floor(math.log10(min_step))
    multiple = next(factor for factor in (1, 2, 5, 10) if factor * 10.0**power >= min_step * (1 - 1e-9))
    step, power = multiple * 10.0**power, power + (multiple == 10)
    values = [count * step for count in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
    if len(values) < 2 and max_ticks < 6 and not (is_integer and step == 1):
        return _compute_linear_ticks(low, high, max_ticks + 1, is_integer)
    magnitude = max(abs(low), abs(high))
    return [Tick(value, _format_tick(value, power, magnitude)) for value in values]


def _format_tick(value: float, power: int, magnitude: float) -> str:
    """Format `value`, a multiple of 10**`power`, for an axis whose largest absolute value is `magnitude`."""
    if value == 0:
        return "0"
    if magnitude >= 1e15 or magnitude < 1e-4:
        return formatting.format_number(value, max(1, math.floor(math.log10(magnitude)) - power + 1))
    for exponent, suffix in ((12, "T"), (9, "B"), (6, "M"), (3, "k")):
        if magnitude >= max(10.0**exponent, 1e4) and power >= exponent - (2 if exponent > 3 else 0):
            return f"{value / 10**exponent:,g}{suffix}"
    # No thousands separator below 10,000, because the values may be years.
    return f"{value:{',' if magnitude >= 1e4 else ''}.{max(0, -power)}f}"


def _compute_log_ticks(low: float, high: float, max_ticks: int, is_integer: bool) -> list[Tick]:
    if high - low < 1:
        return _compute_linear_ticks(10**low, 10**high, max(1, max_ticks * 2 // 3), is_integer)
    powers = range(math.floor(low), math.ceil(high) + 1)
    stride = math.ceil((high - low) / max_ticks)
    multiples = (
        (1, 2, 5) if 3 * (high - low) <= max_ticks else (1, 3) if 2 * (high - low) <= max_ticks else (1,)
    )
    return [
        Tick(value := multiple * 10.0**power, _format_tick(value, power, value))
        for power in powers
        for multiple in multiples
        if power % stride == 0 and low <= power + math.log10(multiple) <= high
    ]


def _compute_date_ticks(low: float, high: float, max_ticks: int) -> list[Tick]:
    unit, count = next(
        (unit, count)
        for unit, days, counts in _DATE_STEPS
        for count in counts
        if (high - low) / (days * count) <= max_ticks
    )
    dtype = f"datetime64[{unit}]"
    bounds = (_EPOCH + np.array([low * 86_400, high * 86_400]).astype("timedelta64[s]")).astype(dtype)
    first, last = bounds.astype(np.int64).tolist()
    origin = 1970 if unit == "Y" else 0
    timestamps = np.arange(first - (first + origin) % count, last + 1, count).astype(dtype)
    days = (timestamps.astype("datetime64[s]") - _EPOCH) / np.timedelta64(1, "D")
    labels = timestamps.astype("datetime64[m]") if unit == "h" else timestamps
    return [
        Tick(day, str(label).replace("T", " "))
        for day, label in zip(days.tolist(), labels, strict=True)
        if low <= day <= high
    ]
