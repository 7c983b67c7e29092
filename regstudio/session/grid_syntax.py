"""Parsing and formatting of a tuning grid axis, such as "1, 2, 5" or "0.01 to 100 in 9"."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from regstudio.core import formatting, limits
from regstudio.core.errors import InputError
from regstudio.core.params import Param

_RANGE = re.compile(r"(\S+)\s+to\s+(\S+)(?:\s+in\s+(\d{1,9}))?")
_DEFAULT_COUNT = 10
_MAX_LISTED_VALUES = 6


def parse_grid_values(param: Param, text: str) -> list[Any]:
    values = []
    for item in filter(None, map(str.strip, re.split("[,;]", text))):
        range_match = _RANGE.fullmatch(item)
        values += _expand_range(param, *range_match.groups()) if range_match else [param.parse(item)]
    return values


def format_grid_values(param: Param, values: Sequence[Any]) -> str:
    if len(values) > _MAX_LISTED_VALUES and all(isinstance(value, int | float) for value in values):
        range_text = f"{_format_value(param, values[0])} to {_format_value(param, values[-1])}"
        for text in (range_text, f"{range_text} in {len(values)}")[param.kind != "int" :]:
            try:
                parsed = parse_grid_values(param, text)
            except InputError:
                continue
            if len(parsed) == len(values) and np.allclose(parsed, values, rtol=1e-2, atol=0):
                return text
    return ", ".join(_format_value(param, value) for value in values)


def _format_value(param: Param, value: object) -> str:
    text = f"{float(f'{value:.4g}'):g}" if isinstance(value, float) else formatting.format_param_value(value)
    return f"{text}.0" if param.kind == "number" and isinstance(value, float) and text.isdigit() else text


def _expand_range(param: Param, first: str, last: str, count_text: str | None) -> list[Any]:
    """Return `count_text` values from `first` to `last`, spaced geometrically if `param.log_scale`.

    Without a count, return every integer of an integer range, or else `_DEFAULT_COUNT` values.
    """
    start, stop = param.parse(first), param.parse(last)
    if not (isinstance(start, int | float) and isinstance(stop, int | float)):
        raise InputError(
            f"A range of {param.name} needs two numbers, such as '1 to 10'.", code="invalid_option"
        )
    is_integer = isinstance(start, int) and isinstance(stop, int)
    count = int(count_text or (abs(stop - start) + 1 if is_integer else _DEFAULT_COUNT))
    limits.require_within_limit(
        count, limits.MAX_GRID_CANDIDATES, "candidates", "Add a count, as in '1 to 1000 in 10'."
    )
    is_geometric = param.log_scale and min(start, stop) > 0 and (count_text or not is_integer)
    values = (np.geomspace if is_geometric else np.linspace)(start, stop, count).tolist()
    return list(dict.fromkeys(round(value) if is_integer else float(f"{value:.12g}") for value in values))
