"""Parses formatted numbers, such as 1,234.5, 1.234,5, ($12), 7 % and 35 kg."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.number_suffixes import infer_suffix_type, split_suffix
from regstudio.data.parsing.value_patterns import ZERO, PatternGroup, group_by_pattern

_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[€£¥₹₩₽₺₪₫฿₴₦₱]|元|円|zł|Kč|[Kk]r\.?|Rs\.?|Fr\."
    r"|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR"
)
UNITS = (
    r"[kmµ]?g|[kcmµn]m[²³23]?|m[²³23]|m|m[lL]|k?Wh?|MWh?|km/h|m/s|mph|mpg|lbs?|oz|ft|mi|ha|hp"
    r"|sq ?ft|°[CF]?|℃|㎡|ms|min|sec|hrs?|yrs?|[KMGT]B|(?:year|month|week|day|hour|minute|second)s?"
)
# These get an "s", so that 1 day and 2 days have one unit.
_SINGULAR_UNITS = frozenset({"year", "month", "week", "day", "hour", "minute", "second", "yr", "hr", "lb"})
_MINUS = "-−–"
_NUMBER_REGEX = re.compile(
    rf"(?P<open>\()?\s*(?P<sign>[+{re.escape(_MINUS)}])?\s*(?P<before>{_CURRENCY})?\s*"
    rf"(?P<inner>[(+{re.escape(_MINUS)}])?\s*(?P<body>[.,]?9(?:[9.,]|[ '’\u00a0\u202f\u2009](?=999(?!9)))*)"
    rf"(?P<exponent>[eE][+-]?9{{1,3}})?(?P<close>\))?"
    rf"(?:\s*(?P<after>%|{_CURRENCY}|{UNITS})|\s(?P<word>[^\W\d]{{1,12}}))?\s*(?P<end>[){re.escape(_MINUS)}])?"
)
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY})\s*-\s*|-\s*({_CURRENCY})")
# 12,- is a price without cents, where 12,50- is a negative one.
_DASH_FOR_CENTS = re.compile(rf"(?<=9[.,])[{re.escape(_MINUS)}—]{{1,2}}")
_AMBIGUOUS_GROUPING = re.compile(r"9{1,3}[.,]999")
_BODY = {
    mark: re.compile(
        rf"(?:9*|9{{1,3}}(?:[{other} '’\u00a0\u202f\u2009]999)+|9{{1,2}}(?:,99)+,999)(?:[{mark}]9*)?"
    )
    for mark, other in (".,", ",.")
}
_POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹", "USD", "GBP")
THOUSANDS_SEPARATORS = {".": ",", ",": "."}


@dataclass(frozen=True)
class NumberFormat:
    body: str
    start: int = 0
    exponent_span: tuple[int, int] = (0, 0)
    is_negative: bool = False
    unit: str = ""
    # The decimal mark that this format implies, if any.
    decimal_mark: str | None = None
    # The separator in a format such as 1,234, which may be a decimal mark or a thousands separator.
    ambiguous_mark: str | None = None
    # The magnitude or flag after the number, and the power of 10 that it represents.
    suffix: str = ""
    suffix_exponent: int = 0


@lru_cache(maxsize=4096)
def match_number_format(pattern: str) -> NumberFormat | None:
    """Return the number format of the digit pattern `pattern`, or None if it is not a number."""
    if len(pattern) > 400:
        return None
    pattern = _DASH_FOR_CENTS.sub("", pattern.rstrip())
    if zero := _ACCOUNTING_ZERO.fullmatch(pattern):
        return NumberFormat("", unit=zero[1] or zero[2])
    if not (match := _NUMBER_REGEX.fullmatch(pattern)):
        return None
    signs = "".join(match[name] or "" for name in ("open", "sign", "inner", "close", "end"))
    body, unit = match["body"], match["before"] or match["after"] or match["word"] or ""
    unit += "s" * (unit in _SINGULAR_UNITS)
    marks = [mark for mark, regex in _BODY.items() if regex.fullmatch(body)]
    if (
        signs not in ("", "+", "()", *_MINUS)
        or not marks
        or (match["before"] and (match["after"] or match["word"]))
    ):
        return None
    ambiguous_mark, mark = None, marks[0] if len(marks) == 1 else None
    if match["exponent"] and (_AMBIGUOUS_GROUPING.fullmatch(body)):
        mark = body[-4]
    elif _AMBIGUOUS_GROUPING.fullmatch(body):
        ambiguous_mark, mark = (None, ".") if unit in _POINT_CURRENCIES else (body[-4], None)
    exponent = match.span("exponent") if match["exponent"] else (0, 0)
    return NumberFormat(
        body, match.start("body"), exponent, signs not in ("", "+"), unit, mark, ambiguous_mark
    )


def match_suffixed_format(pattern: str, suffix_type: str) -> NumberFormat | None:
    """Return the number format of `pattern`, which may have a suffix of `suffix_type`."""
    split = split_suffix(pattern, suffix_type)
    number_format = match_number_format(split.stem) if split.suffix else None
    if number_format is None:
        return match_number_format(pattern)
    return replace(number_format, suffix=split.suffix, suffix_exponent=split.exponent)


def match_any_number_format(pattern: str) -> NumberFormat | None:
    return match_suffixed_format(pattern, "magnitude") or match_suffixed_format(pattern, "flag")


@dataclass
class ParsedNumbers:
    """The parsed values of a column (NaN where invalid), and the format that was detected."""

    values: Floats
    unit: str = ""
    decimal_marks: set[str] = field(default_factory=set)
    # (row, separator) of the first ambiguous cell, such as 1,234.
    ambiguous_cell: tuple[int, str] | None = None
    # Whether the cells without a separator are integers below 1,000, which suggests a thousands separator.
    has_small_integers: bool = False
    # The first row that holds a code such as 02134, or more digits than float64 can represent.
    code_row: int | None = None
    # "magnitude" or "flag" if a cell has such a suffix.
    suffix_type: str = ""


def parse_numbers(
    cells: arrow_arrays.Strings, decimal: str | None, task: Task, suffix_type: str = ""
) -> ParsedNumbers:
    """Parse `cells` as numbers.

    The decimal mark of an ambiguous cell such as 1,234 is `decimal`, or else that of the other cells, or else
    a point. An empty `suffix_type` is inferred.
    """
    groups = [group for group in group_by_pattern(cells, task) if match_any_number_format(group.pattern)]
    suffix_type = suffix_type or infer_suffix_type({group.pattern for group in groups})
    matched_groups = [
        (group, number_format)
        for group in groups
        if (number_format := match_suffixed_format(group.pattern, suffix_type))
    ]
    unit_counts: Counter[str] = Counter()
    for group, number_format in matched_groups:
        unit_counts[number_format.unit] += len(group.rows)
    result = ParsedNumbers(np.full(len(cells), np.nan), _select_unit(unit_counts))
    matched_groups = [
        (group, number_format)
        for group, number_format in matched_groups
        if number_format.unit in ("", result.unit)
    ]
    if any(number_format.suffix for _, number_format in matched_groups):
        result.suffix_type = suffix_type
    _detect_decimal_marks(result, matched_groups)
    mark = decimal or ("," if result.decimal_marks == {","} else ".")
    for group, number_format in matched_groups:
        values = _parse_group(group, number_format, number_format.decimal_mark or mark)
        if result.unit == "%" and not number_format.unit:
            values = np.where(np.abs(values) < 1, values, np.nan)
        elif not number_format.unit and result.unit and _is_unknown_unit(result.unit):
            continue
        result.values[group.rows] = values
    if not result.decimal_marks and not result.ambiguous_cell and not result.unit:
        result.code_row = _find_first_code_row(matched_groups)
    return result


def _is_unknown_unit(unit: str) -> bool:
    return not re.fullmatch(f"%|{_CURRENCY}|{UNITS}", unit)


def _select_unit(unit_counts: Counter[str]) -> str:
    """Return the column's unit, or "". A percent sign or an unknown word must outnumber the bare numbers."""
    for unit, count in unit_counts.most_common():
        threshold = (
            max(unit_counts[""], 2) if _is_unknown_unit(unit) else unit_counts[""] if unit == "%" else 0
        )
        if unit and count > threshold:
            return unit
    return ""


def _detect_decimal_marks(
    result: ParsedNumbers, matched_groups: list[tuple[PatternGroup, NumberFormat]]
) -> None:
    ambiguous_cells = []
    for group, number_format in matched_groups:
        if number_format.decimal_mark:
            result.decimal_marks.add(number_format.decimal_mark)
        elif number_format.ambiguous_mark and (group.extract_characters([number_format.start]) == ZERO).any():
            result.decimal_marks.add(number_format.ambiguous_mark)
        elif number_format.ambiguous_mark:
            ambiguous_cells.append((int(group.rows[0]), number_format.ambiguous_mark))
    result.ambiguous_cell = min(ambiguous_cells, default=None)
    integer_lengths = [
        len(number_format.body)
        for _, number_format in matched_groups
        if not number_format.decimal_mark and not number_format.ambiguous_mark
    ]
    result.has_small_integers = bool(integer_lengths) and max(integer_lengths) <= 3


def _parse_group(group: PatternGroup, number_format: NumberFormat, mark: str) -> Floats:
    if not number_format.body:
        return np.zeros(len(group.rows))
    indices = [
        number_format.start + index
        for index, character in enumerate(number_format.body)
        if character in ("9", mark)
    ]
    exponent = number_format.suffix_exponent - 2 * (number_format.unit == "%")
    values: Floats
    if number_format.exponent_span[1]:
        values = group.parse_floats([*indices, *range(*number_format.exponent_span)]) / 10**-exponent
    else:
        values = group.parse_floats(indices, exponent)
    return -values if number_format.is_negative else values


def _find_first_code_row(matched_groups: list[tuple[PatternGroup, NumberFormat]]) -> int | None:
    digit_groups = [group for group, _ in matched_groups if not group.pattern.strip("9")]
    widths: Counter[int] = Counter()
    for group in digit_groups:
        widths[len(group.pattern)] += len(group.rows)
    modal_width = max(widths, key=widths.__getitem__, default=0)
    code_rows: list[int] = []
    for group in digit_groups:
        if len(group.pattern) >= max(2, modal_width):
            code_rows += group.rows[group.extract_characters([0])[:, 0] == ZERO][:1].tolist()
        if 16 <= len(group.pattern) <= 18:
            integers = group.parse_integers((0, len(group.pattern)))
            code_rows += group.rows[integers.astype(np.float64).astype(np.int64) != integers][:1].tolist()
        elif len(group.pattern) > 18:
            code_rows.append(int(group.rows[0]))
    return min(code_rows, default=None)
