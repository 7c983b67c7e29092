"""Formats numbers and lists for display."""

import math
from collections.abc import Iterable

MISSING = "–"
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Year(float):
    """A calendar year. It sorts and exports as a number, but is formatted without a thousands separator."""


def format_number(value: float | None, digits: int = 4) -> str:
    """Format with at least `digits` significant digits, in scientific notation for extreme magnitudes."""
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if not -6 < int(exponent) < 15:
        return f"{float(mantissa):g}×10{str(int(exponent)).translate(_SUPERSCRIPT)}"
    decimals = 0 if float(value).is_integer() else max(0, digits - 1 - int(exponent))
    return f"{value:{'' if isinstance(value, Year) else ','}.{decimals}f}"


def format_score(value: float | None) -> str:
    """Format R², a correlation or another score on a unit scale, normally with three decimals."""
    if value is None or not 0.0005 <= abs(value) < 100:
        return format_number(value, 1 if value is not None and abs(value) < 1 else 3)
    return f"{value:.3f}"


def format_p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return MISSING
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def format_p_relation(value: float) -> str:
    """Return "p = 0.012" or "p < 0.001", for use in a sentence."""
    return f"p {format_p_value(value)}" if value < 0.001 else f"p = {format_p_value(value)}"


def format_percent(fraction: float | None, decimals: int = 0) -> str:
    return MISSING if fraction is None or math.isnan(fraction) else f"{100 * fraction:,.{decimals}f} %"


def format_param_value(value: object) -> str:
    """Format a parameter value as text that `Param.parse` accepts."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_list(items: Iterable[object], max_items: int = 6) -> str:
    """Join `items` as "a, b and c". Items beyond `max_items` are summarized as "N more"."""
    words = [str(item) for item in items]
    if len(words) > max_items:
        words = [*words[:max_items], f"{len(words) - max_items:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_size(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.0f} MB"


def format_file_name(name: str) -> str:
    """Replace the lone surrogates that stand for undecodable bytes in `name` with U+FFFD."""
    return name.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
