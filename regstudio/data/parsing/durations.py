"""Parses durations and times of day, such as 46:00:00, 6:30 PM, 3:00.5, 1 day, 22:00:00 and 1h 30m."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.notes import Note, make_column_names, make_note
from regstudio.data.cell_format import SECONDS_PER_UNIT, CellFormat
from regstudio.data.dataset import Column
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.parser import InferredColumn, ParseHints, ValueParser, quote_cell
from regstudio.data.parsing.value_patterns import PatternGroup, group_by_pattern

_NUMBER = r"9{1,9}(?:[.,]9{1,9})?"
_SECONDS = r"(?P<seconds>99(?:[.,]9{1,9})?)"
_MERIDIEM = r" ?(?P<meridiem>[AaPp])\.?[Mm]\.?"
_REGEXES = {
    # Two fields are hours and minutes, or minutes and seconds.
    "pair": re.compile(r"(?P<sign>-)?(?P<hours>9{1,5}):(?P<minutes>99)"),
    "stopwatch": re.compile(rf"(?P<sign>-)?(?P<minutes>9{{1,5}}):{_SECONDS}"),
    "clock": re.compile(
        rf"(?P<sign>-)?(?:(?P<days>9{{1,6}})(?: days?,?)? \+?)?(?P<hours>9{{1,6}}):(?P<minutes>99)"
        rf"(?::{_SECONDS})?(?:{_MERIDIEM})?"
    ),
    "hour": re.compile(rf"(?P<hours>99?){_MERIDIEM}"),
    "iso": re.compile(
        rf"(?P<sign>-)?P(?=.*T9)(?:(?P<days>{_NUMBER})D)?T(?:(?P<hours>{_NUMBER})H)?"
        rf"(?:(?P<minutes>{_NUMBER})M)?(?:(?P<seconds>{_NUMBER})S)?"
    ),
    "words": re.compile(
        rf"(?P<sign>-)?(?=9)(?:(?P<days>{_NUMBER}) ?d(?:ays?)?,? ?)?"
        rf"(?:(?P<hours>{_NUMBER}) ?h(?:(?:ou)?rs?)?,? ?)?"
        rf"(?:(?P<minutes>{_NUMBER})(?: ?m(?:in(?:ute)?s?)?,? ?|(?<=h99)$))?"
        rf"(?:(?P<seconds>{_NUMBER}) ?s(?:ec(?:ond)?s?)?)?"
    ),
}
# These are durations only in a column that has others.
_DEPENDENT_REGEXES = {
    "number": re.compile(r"(?P<sign>-)?(?P<seconds>9{1,15}(?:\.9{1,20})?)"),
    # A spreadsheet stores 46 hours in the format h:mm as 1900-01-01 22:00.
    "overflow": re.compile(rf"9999-99-(?P<days>99)(?: (?P<hours>99):(?P<minutes>99):{_SECONDS})?"),
}
_RATIO_NAME = re.compile(r"(?<![a-z])(?:ratio|dilution|tit(?:er|re)|scale|odds|verse)", re.IGNORECASE)
_UNIT_BY_FORMAT = {"h:mm": "hours", "m:ss": "minutes"}


@dataclass(frozen=True)
class _ParsedGroup:
    syntax: str
    group: PatternGroup
    # With the syntax "pair" read as hours and minutes, and "number" as seconds. NaN where invalid.
    seconds: Floats
    units: frozenset[str]


@lru_cache(maxsize=4096)
def match_duration_format(pattern: str) -> tuple[str, re.Match[str]] | None:
    """Return the name of the syntax of the digit pattern `pattern` and its match, or None."""
    return _match_first(_REGEXES, pattern)


def _match_first(regexes: dict[str, re.Pattern[str]], pattern: str) -> tuple[str, re.Match[str]] | None:
    return next(
        ((name, match) for name, regex in regexes.items() if (match := regex.fullmatch(pattern))), None
    )


def make_duration_note(name: str, unit: str) -> Note:
    example = {"days": "36:00:00 is 1.5", "seconds": "1:30 is 90"}.get(unit, "1:30 is 1.5")
    return make_note(
        "durations", t"Times and durations in {make_column_names(name)} are read as {unit}, so {example}."
    )


def _parse_duration_column(
    name: str, cells: arrow_arrays.Strings, _: Collection[str], hints: ParseHints
) -> InferredColumn:
    values = np.full(len(cells), np.nan)
    groups = [
        _parse_group(group, *found)
        for group in group_by_pattern(cells, hints.task)
        if (found := match_duration_format(group.pattern) or _match_first(_DEPENDENT_REGEXES, group.pattern))
    ]
    unit = hints.cell_format.time_unit if hints.cell_format else _infer_unit(name, groups, hints)
    if unit == "":
        return InferredColumn(Column(name, "numeric", values))
    ambiguity = None
    if unit is None:
        unit, row = "hours", min(int(parsed.group.rows[0]) for parsed in groups if parsed.syntax == "pair")
        ambiguity = make_note(
            "ambiguous_duration",
            t"In {make_column_names(name)}, {quote_cell(cells[row].as_py())} (row {row + 1:,}) can be read "
            t"in two ways: is it hours and minutes, or minutes and seconds?",
            "Choose the duration format",
            "--duration-format h:mm or --duration-format m:ss",
        )
    for parsed in groups:
        seconds, divisor = parsed.seconds, SECONDS_PER_UNIT[unit]
        if parsed.syntax == "number":
            has_known_unit = hints.cell_format or unit == "seconds"
            seconds, divisor = seconds if has_known_unit else np.where(seconds == 0, 0, np.nan), 1
        elif parsed.syntax == "pair" and unit in ("minutes", "seconds"):
            divisor *= 60
        values[parsed.group.rows] = seconds / divisor
    column = Column(name, "numeric", values, ambiguity=ambiguity, cell_format=CellFormat(time_unit=unit))
    is_plain = all(parsed.syntax == "number" for parsed in groups)
    return InferredColumn(
        column, [] if ambiguity or is_plain else [make_duration_note(name, unit)], unit=unit
    )


def _infer_unit(name: str, groups: list[_ParsedGroup], hints: ParseHints) -> str | None:
    """Return the unit of the values, "" if the cells are not durations, or None if it is ambiguous."""

    def collect_seconds(*syntaxes: str) -> Floats:
        seconds = np.concatenate([[], *(parsed.seconds for parsed in groups if parsed.syntax in syntaxes)])
        return np.abs(seconds[~np.isnan(seconds)])

    syntaxes = {parsed.syntax for parsed in groups} - _DEPENDENT_REGEXES.keys()
    units = {unit for parsed in groups if parsed.syntax == "words" for unit in parsed.units}
    # One unit alone may be a label or a length, as in 1990s, 3d and 45m.
    if syntaxes <= {"words"} and len(units) < 2 and units != {"hours"}:
        return ""
    if hints.duration_format and "pair" in syntaxes:
        return _UNIT_BY_FORMAT[hints.duration_format]
    if syntaxes == {"pair"} and _RATIO_NAME.search(name):
        return ""
    if "stopwatch" in syntaxes:
        numbers = collect_seconds("number")
        return "seconds" if numbers.any() and numbers.max() < 60 else "minutes"
    pairs, clocks = collect_seconds("pair"), collect_seconds("clock")
    if not len(pairs) or not len(clocks):
        return "hours"
    # Race results omit the hours only under one hour, as in 59:30 and 1:02:10.
    if clocks.min() >= 3_600 and pairs.max() < 60 * 3_600 and pairs.max() > max(24 * 3_600, 4 * clocks.max()):
        return "minutes"
    has_same_range = clocks.min() <= np.median(pairs) <= clocks.max()
    return "hours" if has_same_range else None


def _parse_group(group: PatternGroup, syntax: str, match: re.Match[str]) -> _ParsedGroup:
    captures = match.groupdict()
    fields = {
        unit: group.parse_floats(range(*match.span(unit))) for unit in SECONDS_PER_UNIT if captures.get(unit)
    }
    is_valid = np.ones(len(group.rows), bool)
    if ":" in group.pattern:
        for unit in fields.keys() & {"minutes", "seconds"} - {next(iter(fields))}:
            is_valid &= fields[unit] < 60
    if syntax == "overflow":
        is_valid &= (group.parse_integers((0, 4)) == 1900) & (group.parse_integers((5, 7)) == 1)
    if meridiem := captures.get("meridiem"):
        is_valid &= fields["hours"] <= 12
        fields["hours"] = fields["hours"] % 12 + 12 * (meridiem in "Pp")
    if captures.get("sign"):
        # Python and pandas write minus one hour as "-1 day, 23:00:00".
        negated = ["days"] if syntax == "clock" and "day" in group.pattern else list(fields)
        fields |= {unit: -fields[unit] for unit in negated}
    seconds = sum(values * SECONDS_PER_UNIT[unit] for unit, values in fields.items())
    return _ParsedGroup(syntax, group, np.where(is_valid, seconds, np.nan), frozenset(fields))


DURATION_PARSER = ValueParser("numeric", match_duration_format, _parse_duration_column)
