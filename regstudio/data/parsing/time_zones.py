"""Decides whether times with a zone keep their clock time or are converted to UTC.

The clock time is the default, because a conversion moves rows into another day or month.
"""

from regstudio.core.arrays import Ints
from regstudio.core.notes import Note, make_column_names, make_note
from regstudio.data.cell_format import CellFormat

# In minutes. Offsets that differ by more than daylight saving time come from several zones.
_MAX_LOCAL_OFFSET_RANGE = 60


def is_utc_requested(time_zone: str | None, reference_format: CellFormat | None) -> bool | None:
    """Return the choice of the option `time_zone`, or else of the reference column, or else None."""
    if time_zone:
        return time_zone == "utc"
    return reference_format.is_utc if reference_format else None


def is_utc_implied(offsets: Ints) -> bool:
    """Return whether times with these `offsets` are in UTC already, or comparable only in UTC."""
    return bool(not offsets.any() or offsets.max() - offsets.min() > _MAX_LOCAL_OFFSET_RANGE)


def make_time_zone_note(name: str, is_utc: bool) -> Note:
    columns = make_column_names(name)
    if is_utc:
        return make_note("utc_times", t"Times in {columns} are converted to UTC.")
    return make_note("local_times", t"Times in {columns} keep their clock time, without the zone.")
