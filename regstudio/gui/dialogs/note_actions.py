"""The reader's notes that the import preview shows as banners, and the read options that answer them."""

from typing import Any

from regstudio.core.notes import CellText, ColumnNames, Note
from regstudio.data.dataset import Dataset
from regstudio.data.readers import ReadOptions

# (button text, read option, value).
NoteAction = tuple[str, str, Any]

_QUESTION_BY_KIND = {"datetime": "ambiguous_date_order", "numeric": "ambiguous_decimal_mark"}
_REPAIR_DATES = ("Swap them back", "swapped_dates", "repair")
_KEEP_DATES = ("Keep as stored", "swapped_dates", "keep")
_ACTIONS_BY_CODE: dict[str, tuple[NoteAction, ...]] = {
    "ambiguous_date_order": (("Day first", "date_order", "dmy"), ("Month first", "date_order", "mdy")),
    "ambiguous_decimal_mark": (("Decimal point", "decimal", "."), ("Decimal comma", "decimal", ",")),
    "ambiguous_duration": (
        ("Hours and minutes", "duration_format", "h:mm"),
        ("Minutes and seconds", "duration_format", "m:ss"),
    ),
    "ambiguous_swapped_dates": (_REPAIR_DATES, _KEEP_DATES),
    "swapped_dates": (_KEEP_DATES,),
    "kept_swapped_dates": (_REPAIR_DATES,),
    "local_times": (("Convert to UTC", "time_zone", "utc"),),
    "utc_times": (("Keep the clock times", "time_zone", "local"),),
    "missing_code": (("Keep as numbers", "keep_missing_codes", True),),
}


def list_note_actions(dataset: Dataset, options: ReadOptions) -> dict[Note, tuple[NoteAction, ...]]:
    """Return the first note of each code that a click can answer, with its actions. Questions come first."""
    actions_by_note: dict[Note, tuple[NoteAction, ...]] = {}
    # A question saved in format 1 or 2 has no code, so its column's kind identifies it.
    questions = [
        (note, note.code if note.code in _ACTIONS_BY_CODE else _QUESTION_BY_KIND.get(column.kind, ""))
        for column in dataset.columns
        if (note := column.ambiguity)
    ]
    seen_codes = set()
    for note, code in (*questions, *((note, note.code) for note in dataset.notes)):
        if code == "possible_missing_code" and code not in seen_codes:
            actions_by_note[note] = (_make_mask_action(note, options),)
        elif code in _ACTIONS_BY_CODE and code not in seen_codes:
            actions_by_note[note] = _ACTIONS_BY_CODE[code]
        seen_codes.add(code)
    return actions_by_note


def _make_mask_action(note: Note, options: ReadOptions) -> NoteAction:
    """Return the action that makes the code of `note` missing in the columns that it names."""
    if options.keep_missing_codes:
        return "Read as missing", "keep_missing_codes", False
    code = next(float(part.text) for part in note.parts if isinstance(part, CellText))
    names = next(part.names for part in note.parts if isinstance(part, ColumnNames))
    added = {name: [*options.missing_codes.get(name, ()), code] for name in names}
    return "Read as missing", "missing_codes", {**options.missing_codes, **added}
