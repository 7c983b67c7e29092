"""Date and time formats of Stata, SPSS and SAS. pyreadstat omits many, and wraps durations at 24 hours."""

import re
from datetime import timedelta

import numpy as np

from regstudio.data.dataset import Column
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.dates import is_calendar_day
from regstudio.data.readers.schema_inference import RawColumn

_STATA_EPOCH_DAYS = -3653
_MONTHS_PER_UNIT = {"m": 1, "q": 3, "h": 6, "y": 12}
_SPSS_EPOCH_DAYS, _SAS_EPOCH_DAYS = -141_428, -3653
_SPSS_DATE = re.compile(r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR")
_SPSS_TIME = re.compile(r"[DM]?TIME")
_SAS_TIME = re.compile(r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(?:[BE]|IS)8601(?:T[MXZ]|LZ)|NLTIM(?:E|AP)")
_SAS_DATETIME = re.compile(
    r"DATETIME|M?DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|WKDATX|YEAR|YYQC)|(?:[BE]|IS)8601(?:D[NTXZ]|LX)|NLDATM\w*|EURDFDT"
)
_SAS_DATE = re.compile(
    r"DATE|DAY|DOWNAME|JUL(?:DAY|IAN)|MON(?:NAME|TH|YY)|QTRR?|WEEK(?:DAT[EX]|DAY|[UVW])|WORDDAT[EX]|YEAR|YYMON"
    r"|(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(?:[BE]|IS)8601DA|NLDATE\w*|EURDF\w+|MINGUO|NENGO"
)
# About 3,000 years.
_MAX_DURATION_SECONDS = 1e11


def get_time_encoding(suffix: str, display_format: str | None) -> tuple[int, int] | str | None:
    """Return (units per day, epoch in days) for an SPSS or SAS date format, "seconds" for a time, or None."""
    name = (display_format or "").upper().rstrip("0123456789.")
    encodings: dict[re.Pattern[str], tuple[int, int] | str]
    if suffix in (".sav", ".zsav", ".por"):
        encodings = {_SPSS_TIME: "seconds", _SPSS_DATE: (86_400, _SPSS_EPOCH_DAYS)}
    else:
        encodings = {
            _SAS_TIME: "seconds",
            _SAS_DATETIME: (86_400, _SAS_EPOCH_DAYS),
            _SAS_DATE: (1, _SAS_EPOCH_DAYS),
        }
    return next((encoding for regex, encoding in encodings.items() if regex.fullmatch(name)), None)


def get_stata_unit(display_format: str | None) -> str | None:
    """Return the letter of the time unit of a Stata date format, or None for another format."""
    match = re.match(r"%-?(?:t([cCdwmqhy])|d)", display_format or "")
    return (match[1] or "d") if match else None


def convert_dates(raw: RawColumn, suffix: str, display_format: str | None) -> RawColumn:
    """Convert the numbers in `raw` to the dates or durations that `display_format` shows, if any."""
    if suffix == ".dta":
        return _convert_stata_dates(raw, display_format)
    if not isinstance(raw, Column) or not (encoding := get_time_encoding(suffix, display_format)):
        return raw
    if isinstance(encoding, str):
        # As text, they take the same path as the durations of every other format.
        seconds, indices = np.unique(raw.values, return_inverse=True)
        return arrow_arrays.make_strings(map(_format_duration, seconds.tolist())).take(indices)
    units_per_day, epoch_days = encoding
    days = (raw.values + epoch_days * units_per_day) / units_per_day
    return Column(raw.name, "datetime", np.where(is_calendar_day(days), days, np.nan))


def _format_duration(seconds: float) -> str:
    if not abs(seconds) < _MAX_DURATION_SECONDS:
        return ""
    return str(timedelta(seconds=seconds)).rjust(8, "0")


def _convert_stata_dates(raw: RawColumn, display_format: str | None) -> RawColumn:
    """Convert `raw` to dates if `display_format` is a date format, which specifies the unit of its values."""
    if not isinstance(raw, Column) or not (unit := get_stata_unit(display_format)):
        return raw
    counts = raw.values
    if unit in "cC":
        days = (np.trunc(counts) + _STATA_EPOCH_DAYS * 86_400_000) / 86_400_000
    elif unit == "d":
        days = np.floor(counts) + _STATA_EPOCH_DAYS
    else:
        is_in_range = np.abs(counts) < 10**6
        periods = np.floor(np.where(is_in_range, counts, 0)).astype(np.int64) - 1960 * (unit == "y")
        months, extra_days = (
            (periods // 52 * 12, periods % 52 * 7) if unit == "w" else (periods * _MONTHS_PER_UNIT[unit], 0)
        )
        month_starts = (np.datetime64("1960-01") + months).astype("datetime64[D]").astype(np.int64)
        days = np.where(is_in_range, month_starts + extra_days, np.nan)
    return Column(raw.name, "datetime", np.where(is_calendar_day(days), days, np.nan))
