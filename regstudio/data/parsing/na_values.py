"""The strings that denote a missing value."""

from regstudio.data.parsing.number_suffixes import FLAG_LETTERS

_SPREADSHEET_ERRORS = (
    "#N/A",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
    "#NV",
    "#WERT!",
)
# Missing in any column, because they are not plausible category labels.
UNAMBIGUOUS = frozenset(
    {
        "",
        *_SPREADSHEET_ERRORS,
        "#N/A N/A",
        "#NA",
        "Err:502",
        "N/A",
        "n/a",
        "NaN",
        "nan",
        "NaT",
        "NULL",
        "null",
        "<NA>",
        "\\N",
        "?",
    }
)
_NA_WORDS = (
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "nil",
    "missing",
    "unknown",
    "n.d.",
    "nd",
    "k.a.",
    "(null)",
)
# Missing in numeric and date columns, but valid labels elsewhere.
IN_NUMERIC_COLUMNS = UNAMBIGUOUS | {
    *(case(word) for word in _NA_WORDS for case in (str.lower, str.upper, str.capitalize)),
    *("-", "--", "---", "–", "—", ".", "..", "...", "…", ":", "*", "??", "-nan"),
    *(f": {letter}" for letter in FLAG_LETTERS),
}
# So common that reading them as missing produces no note.
STANDARD = ("", "NA", "NaN", "nan", "N/A", "n/a", "NULL", "null")
INFINITE = frozenset(
    sign + word for sign in ("", "+", "-") for word in ("inf", "Inf", "INF", "infinity", "Infinity", "∞")
)
