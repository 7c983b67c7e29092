"""Parses dates and times in common formats into days since 1970-01-01."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.task import Task
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.time_zones import is_utc_implied
from regstudio.data.parsing.value_patterns import PatternGroup, group_by_pattern

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
)
_MONTHS = {
    name[:length]: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for length in (3, 4, None)
    if name[:length] != "jui"
}
_NAME, _DAY, _YEAR = r"(?P<name>[^\W\d_]{3,10})\.?", r"(?P<d>99?)(?:st|nd|rd|th|\.)?", r"(?P<y>9999|99)"
_TIME = (
    r"(?:(?:[T:]|,? +)(?P<hour>99?):(?P<minute>99)(?::(?P<second>99)(?:[.,](?P<fraction>9{1,9}))?)?"
    r" ?(?P<half>[AP]M)?"
    r" ?(?:(?P<utc>Z|UTC|GMT)|(?P<zone>[+-])(?P<zone_hour>99):?(?P<zone_minute>99)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DATE_REGEXES = [
    re.compile(_WEEKDAY + date + _TIME, re.IGNORECASE)
    for date in (
        r"(?P<y>9999)(?P<by>[-/.])(?P<m>99?)(?P=by)(?P<d>99?)",
        rf"(?P<a>99?)(?P<by>[-/.]) ?(?P<b>99?)(?P=by) ?{_YEAR}",
        rf"{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<y>9999)[-/ ]{_NAME}[-/ ]{_DAY}",
        r"(?P<y>9999)年(?P<m>99?)月(?:(?P<d>99?)日)?",
        rf"{_NAME}[- ](?P<y>9999)",
        rf"{_NAME}-(?P<y>99)",
        r"(?P<y>9999)[-/](?P<m>99)",
    )
]
# Quarters and months. They are often column names, so header detection does not count them as values.
_PERIOD_REGEXES = [
    re.compile(period + _TIME, re.IGNORECASE)
    for period in (
        r"(?P<y>9999)[-/ :._]?Q(?P<q>9)",
        r"Q(?P<q>9)(?:[-/ ._]|, )?(?P<y>9999)",
        r"Q(?P<q>9) ?['’](?P<y>99)",
        r"(?P<q>9)Q[- ]?(?P<y>9999|99)",
        r"(?P<y>9999)[- ]?M(?P<m>99?)",
        r"(?P<m>99?)[-/](?P<y>9999)",
        rf"(?P<y>9999)[- ]{_NAME}",
        rf"{_NAME}(?:/|, )?(?P<y>9999)",
    )
]
# Outside these years, text such as 4711M12 is a code.
_MIN_PERIOD_YEAR, _MAX_PERIOD_YEAR = 1600, 2200
_ISO_PATTERN = re.compile(r"9999-99-99(?:[ T]99:99(?::99(?:\.9{1,6})?)?)?")
# The sample size for detecting repeated dates, which are then parsed only once.
_SAMPLE_CELLS = 20_000
Fields = dict[str, Ints]


@lru_cache(maxsize=4096)
def match_date_format(pattern: str, include_periods: bool = True) -> re.Match[str] | None:
    for regex in _DATE_REGEXES + _PERIOD_REGEXES * include_periods:
        match = regex.fullmatch(pattern)
        if match and ("name" not in regex.groupindex or match["name"].lower() in _MONTHS):
            # 1.2.10 is a version or a section far more often than a date.
            return None if re.fullmatch(r"9\.99?\.99|99\.9\.99", pattern) else match
    return None


@dataclass(frozen=True)
class ParsedDates:
    values: Floats
    # The field order that was used, if the format does not determine it.
    order: str | None = None
    # The first row whose date depends on the field order, if that order could not be inferred.
    ambiguous_row: int | None = None
    has_short_years: bool = False
    # Whether any cell has an offset from UTC other than 0.
    has_offsets: bool = False
    is_utc: bool = False
    # A mask of the cells that were parsed with `order`.
    ordered_mask: Mask | None = None


def parse_iso_dates(cells: arrow_arrays.Cells, patterns: Collection[str]) -> Floats | None:
    """Parse cells that are empty or share one ISO 8601 format (fast path), or else return None.

    `patterns` are the digit patterns of a sample of `cells`.
    """
    if len(patterns) != 1 or not _ISO_PATTERN.fullmatch(pattern := next(iter(patterns))):
        return None
    codes, texts = (
        arrow_arrays.encode_dictionary(cells) if arrow_arrays.is_dictionary_encoded(cells) else (None, cells)
    )
    widths = np.diff(arrow_arrays.to_bytes(texts)[0])
    if not ((is_blank := widths == 0) | (widths == len(pattern))).all():
        return None
    try:
        timestamps = (arrow_arrays.mask_nulls(texts, is_blank) if is_blank.any() else texts).cast(
            pa.timestamp("us" if "." in pattern else "s")
        )
    except pa.ArrowInvalid:
        return None
    ticks = arrow_arrays.to_numpy(timestamps.cast(pa.int64()), np.int64, 0)
    days: Floats = (ticks // 10**6 + ticks % 10**6 / 10**6 if "." in pattern else ticks) / 86_400
    if not is_calendar_day(days).all():
        return None
    days[is_blank] = np.nan
    return days if codes is None else days[codes]


def parse_dates(
    cells: arrow_arrays.Strings,
    order: str | None,
    default_order: str | None,
    task: Task,
    is_utc: bool | None = None,
) -> ParsedDates:
    """Parse `cells` as dates, with NaN for invalid cells.

    `order` is the field order that the user set. `default_order`, that of the table's other date columns,
    applies only if `cells` are ambiguous. If `is_utc` is None, it is inferred from the offsets.
    """
    if len(cells) > _SAMPLE_CELLS and 2 * len(cells[:_SAMPLE_CELLS].unique()) < _SAMPLE_CELLS:
        codes, dictionary = arrow_arrays.encode_dictionary(cells)
        dates = _parse_date_cells(dictionary, order, default_order, task, is_utc)
        row = None if dates.ambiguous_row is None else int(np.argmax(codes == dates.ambiguous_row))
        mask = None if dates.ordered_mask is None else np.append(dates.ordered_mask, False)[codes]
        values = np.append(dates.values, np.nan)[codes]
        return replace(dates, values=values, ambiguous_row=row, ordered_mask=mask)
    return _parse_date_cells(cells, order, default_order, task, is_utc)


def _parse_date_cells(
    cells: arrow_arrays.Strings, order: str | None, default_order: str | None, task: Task, is_utc: bool | None
) -> ParsedDates:
    matched_groups = [
        (group, match)
        for group in group_by_pattern(cells, task)
        if (match := match_date_format(group.pattern))
    ]
    group_fields = [_extract_fields(group, match) for group, match in matched_groups]
    needs_order = ["a" in fields for fields in group_fields]
    ambiguous_row, ordered_mask = None, np.zeros(len(cells), bool)
    if not any(needs_order):
        order = None
    elif order is None:
        pooled = {
            key: np.concatenate([fields[key] for fields in group_fields if "a" in fields]) for key in "aby"
        }
        is_dotted = all(match["by"] == "." for _, match in matched_groups if "a" in match.re.groupindex)
        order = _infer_date_order(pooled) or ("dmy" if is_dotted else default_order)
        rows = np.concatenate(
            [
                group.rows
                for (group, _), is_ambiguous in zip(matched_groups, needs_order, strict=True)
                if is_ambiguous
            ]
        )
        if order is None and len(ambiguous_rows := rows[pooled["a"] != pooled["b"]]):
            ambiguous_row = int(ambiguous_rows.min())
    offsets = [fields["offset"] for fields in group_fields if "offset" in fields]
    if is_utc is None:
        is_utc = bool(offsets) and is_utc_implied(np.concatenate(offsets))
    values = np.full(len(cells), np.nan)
    has_short_years = False
    for (group, match), fields in zip(matched_groups, group_fields, strict=True):
        task.check_cancelled()
        if "a" in fields:
            field_order, ordered_mask[group.rows] = order or "mdy", True
            if field_order == "ymd" and len(match["y"]) == 4:
                continue
            fields.update(zip(field_order, (fields["a"], fields["b"], fields["y"]), strict=True))
        if len(match["y"]) == 2:
            has_short_years, fields["y"] = True, fields["y"] + np.where(fields["y"] < 69, 2000, 1900)
        if not _is_year_range(group.pattern, fields):
            values[group.rows] = _compute_days(fields, match, is_utc)
    has_offsets = any(map(np.any, offsets))
    return ParsedDates(
        values, order, ambiguous_row, has_short_years, has_offsets, is_utc, ordered_mask if order else None
    )


def _extract_fields(group: PatternGroup, match: re.Match[str]) -> Fields:
    captures = match.groupdict()
    fields = {
        key: group.parse_integers(match.span(key))
        for key, text in captures.items()
        if text and text[0] == "9"
    }
    if captures.get("name"):
        fields["m"] = np.full(len(group.rows), _MONTHS[match["name"].lower()])
    if match["utc"] or match["zone"]:
        zeros = np.zeros(len(group.rows), np.int64)
        minutes = 60 * fields.pop("zone_hour", zeros) + fields.pop("zone_minute", zeros)
        fields["offset"] = -minutes if match["zone"] == "-" else minutes
    if "q" in fields:
        fields["m"] = 3 * fields["q"] - 2
    return fields


def _infer_date_order(fields: Fields) -> str | None:
    first, second = fields["a"], fields["b"]
    day_first_count, month_first_count = np.count_nonzero(first > 12), np.count_nonzero(second > 12)
    if day_first_count or month_first_count:
        return "dmy" if day_first_count >= month_first_count else "mdy"
    # Assume monthly data over several years, rather than the first 12 days of each January.
    for order, day, month in (("dmy", first, second), ("mdy", second, first)):
        if (day == 1).all() and len(np.unique(month)) == 12 and np.ptp(fields["y"]) > 0:
            return order
    return None


def _is_year_range(pattern: str, fields: Fields) -> bool:
    """Return whether the cells are fiscal years, such as 2010-11 and 2011-12."""
    return pattern in ("9999-99", "9999/99") and bool(((fields["y"] + 1) % 100 == fields["m"]).all())


def _compute_days(fields: Fields, match: re.Match[str], is_utc: bool) -> Floats:
    year, month = fields["y"], fields["m"]
    zeros = np.zeros_like(year)
    day = fields.get("d", zeros + 1)
    hour, minute, second, fraction, offset = (
        fields.get(key, zeros) for key in ("hour", "minute", "second", "fraction", "offset")
    )
    months = (year - 1970) * 12 + month - 1
    month_start, next_month_start = (
        month_index.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for month_index in (months, months + 1)
    )
    is_valid = (
        (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= next_month_start - month_start)
    )
    is_valid &= (hour <= (12 if match["half"] else 24)) & (minute < 60) & (second <= 60)
    if match.re in _PERIOD_REGEXES:
        is_valid &= (year >= _MIN_PERIOD_YEAR) & (year <= _MAX_PERIOD_YEAR)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    seconds = (month_start + day - 1) * 86_400 + hour * 3600 + (minute - is_utc * offset) * 60 + second
    days: Floats = (seconds + fraction / 10 ** len(match["fraction"] or "")) / 86_400
    return np.where(is_valid & is_calendar_day(days), days, np.nan)


def is_calendar_day(days: Floats) -> Mask:
    """Return a mask of the `days` that fall in the years 1 to 9999."""
    return (days >= -719_162) & (days < 2_932_896.999_999_99)
