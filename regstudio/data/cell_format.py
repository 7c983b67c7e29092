"""The conventions of a column's cells that its values alone do not show."""

from dataclasses import dataclass

SECONDS_PER_UNIT = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
# The levels of a checkbox column: blank, then checked.
CHECKBOX_LEVELS = ("No", "Yes")


@dataclass(frozen=True)
class CellFormat:
    """What the reader inferred from a column. New rows and typed values are parsed with the same format."""

    # A key of SECONDS_PER_UNIT if the values are durations or times of day.
    time_unit: str = ""
    # "magnitude" if numbers have suffixes such as K and M, or "flag" if they have flags such as b and *.
    suffix_type: str = ""
    # The text of a checked cell, if a blank cell means unchecked.
    checked_text: str = ""
    # The numbers that were read as missing.
    missing_codes: tuple[float, ...] = ()
    # (code, label) pairs of an SPSS, Stata or SAS variable.
    value_labels: tuple[tuple[float, str], ...] = ()
    # Whether the levels are in ascending order, as in an ordered categorical.
    is_ordered: bool = False
    # Whether a time with a zone is converted to UTC. Otherwise it keeps its clock time.
    is_utc: bool = False
