"""The read options. An option that is unset is detected from the file."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from regstudio.core.errors import InputError, suggest_name
from regstudio.data.parsing.date_orders import DATE_ORDERS

TEXT_EXTENSIONS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_EXTENSIONS = (".parquet", ".pq")
STATISTICAL_EXTENSIONS = (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt")
JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")
HTML_EXTENSIONS = (".html", ".htm")
FEATHER_EXTENSIONS = (".feather", ".arrow")
# Some file dialogs match case, and R users capitalize these.
R_EXTENSIONS = (".rds", ".rdata", ".rda", ".Rds", ".RDS", ".RData", ".Rdata")
SQLITE_EXTENSIONS = (".sqlite", ".sqlite3", ".db")
ARCHIVE_EXTENSIONS = (".gz", ".zip", ".bz2", ".xz")
FORMATS = {
    "Text": TEXT_EXTENSIONS,
    "Spreadsheets": WORKBOOK_EXTENSIONS,
    "Parquet": PARQUET_EXTENSIONS,
    "SPSS, Stata and SAS": STATISTICAL_EXTENSIONS,
    "JSON": JSON_EXTENSIONS,
    "HTML": HTML_EXTENSIONS,
    "Feather": FEATHER_EXTENSIONS,
    "R": R_EXTENSIONS,
    "SQLite": SQLITE_EXTENSIONS,
    "Compressed": ARCHIVE_EXTENSIONS,
}
EXTENSIONS = tuple(extension for group in FORMATS.values() for extension in group)

# The options that describe the rows of one particular file, with their defaults.
LAYOUT_DEFAULTS: dict[str, Any] = {"header_row": None, "header_row_count": None, "row_names": None}

KINDS = ("numeric", "categorical", "datetime", "text")
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
_CHOICES_BY_OPTION = {
    "duration_format": ("h:mm", "m:ss"),
    "swapped_dates": ("repair", "keep"),
    "time_zone": ("local", "utc"),
}


def _make_help_metadata(text: str) -> dict[str, str]:
    return {"help": text}


def _parse_missing_codes(codes_by_name: Any) -> dict[str, list[float]]:
    try:
        return {
            str(name): [float(code) for code in ([codes] if isinstance(codes, str | int | float) else codes)]
            for name, codes in codes_by_name.items()
        }
    except AttributeError, TypeError, ValueError:
        raise InputError(
            "missing_codes must map column names to numbers, as in age=999.", code="invalid_option"
        ) from None


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = field(
        default=None,
        metadata=_make_help_metadata(
            "The sheet or table to read, if the file has several. By default, the first that holds data."
        ),
    )
    encoding: str | None = field(
        default=None,
        metadata=_make_help_metadata("How a text file stores its letters, such as utf-8, cp1252 or gb18030."),
    )
    separator: str | None = field(
        default=None,
        metadata=_make_help_metadata(
            "What stands between the cells: comma, semicolon, tab, bar, space or any one character."
        ),
    )
    decimal: str | None = field(
        default=None,
        metadata=_make_help_metadata(
            "The decimal mark, point or comma. It settles what 1,234 and 1.234 mean."
        ),
    )
    header_row: int | None = field(
        default=None,
        metadata=_make_help_metadata("The row that holds the column names, from 1, or 0 if there is none."),
    )
    date_order: str | None = field(
        default=None,
        metadata=_make_help_metadata("The order within a date such as 03/04/2024: dmy, mdy or ymd."),
    )
    missing: tuple[str, ...] = field(
        default=(), metadata=_make_help_metadata("A further value that means 'missing', such as -999.")
    )
    kinds: Mapping[str, str] = field(
        default_factory=dict,
        metadata=_make_help_metadata("A column's type: numeric, categorical, datetime or text."),
    )
    keep_totals: bool = field(
        default=False,
        metadata=_make_help_metadata("Keep the last rows as data even if they look like totals or notes."),
    )
    missing_codes: Mapping[str, Sequence[float]] = field(
        default_factory=dict,
        metadata=_make_help_metadata("A number that means 'missing' in one column only."),
    )
    keep_missing_codes: bool = field(
        default=False,
        metadata=_make_help_metadata(
            "Keep values such as -999 as numbers even if they look like missing codes."
        ),
    )
    duration_format: str | None = field(
        default=None, metadata=_make_help_metadata("The meaning of a time such as 12:30: h:mm or m:ss.")
    )
    swapped_dates: str | None = field(
        default=None,
        metadata=_make_help_metadata(
            "For dates whose day and month a spreadsheet may have swapped: repair or keep."
        ),
    )
    time_zone: str | None = field(
        default=None,
        metadata=_make_help_metadata(
            "For times with a zone: local keeps the clock time as written, and utc converts it."
        ),
    )
    header_row_count: int | None = field(
        default=None,
        metadata=_make_help_metadata(
            "The number of rows that the header spans. Those below the first are skipped, "
            "or joined to it where its names are merged or repeated."
        ),
    )
    row_names: bool | None = field(
        default=None,
        metadata=_make_help_metadata(
            "If the rows have one cell more than the header, the first is a row name, as R writes it."
        ),
    )
    single_table: bool = field(
        default=False,
        metadata=_make_help_metadata("Read all rows as one table, even if they look like several."),
    )
    ignore_merged_cells: bool = field(
        default=False,
        metadata=_make_help_metadata("Read a merged cell's value in its first row only, not in each row."),
    )
    skip_hidden_rows: bool = field(
        default=False,
        metadata=_make_help_metadata("Skip the rows of a sheet that are hidden or filtered out."),
    )

    def __post_init__(self) -> None:
        na_values = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        separator = "\t" if self.separator == "\\t" else SEPARATORS.get(self.separator or "", self.separator)
        object.__setattr__(self, "missing", tuple(str(na_value).strip() for na_value in na_values))
        object.__setattr__(self, "separator", separator)
        object.__setattr__(self, "decimal", DECIMALS.get(self.decimal or "", self.decimal))
        object.__setattr__(self, "missing_codes", _parse_missing_codes(self.missing_codes))
        self._validate_options()

    def _validate_options(self) -> None:
        if (separator := self.separator) is not None and (
            len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'
        ):
            raise InputError(
                f"'{separator}' cannot be a separator. Give one character, or {', '.join(SEPARATORS)}.",
                code="invalid_option",
            )
        if self.decimal not in (None, *DECIMALS.values()):
            raise InputError(
                f"The decimal mark is point or comma, not '{self.decimal}'.", code="invalid_option"
            )
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(
                f"The date order is dmy, mdy or ymd, not '{self.date_order}'.", code="invalid_option"
            )
        if self.header_row is not None and (not isinstance(self.header_row, int) or self.header_row < 0):
            raise InputError(
                "The header row is a row number from 1, or 0 if the table has no header.",
                code="invalid_option",
            )
        for name, choices in _CHOICES_BY_OPTION.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(
                    f"{name} must be {' or '.join(choices)}, not '{value}'.", code="invalid_option"
                )
        if (count := self.header_row_count) is not None and (not isinstance(count, int) or count < 1):
            raise InputError(
                f"header_row_count must be an integer of at least 1, not {count!r}.", code="invalid_option"
            )
        for kind in self.kinds.values():
            if kind not in KINDS:
                raise InputError(
                    f"There is no column type '{kind}'. {suggest_name(str(kind), KINDS)}", code="unknown_name"
                )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError, ValueError:
            raise InputError(
                f"There is no encoding '{self.encoding}'. Try utf-8, utf-16 or cp1252.", code="invalid_option"
            ) from None

    def to_dict(self) -> dict[str, Any]:
        """Return the non-default options as JSON values. `ReadOptions(**result)` restores them."""
        defaults = asdict(ReadOptions())
        overrides = {name: value for name, value in asdict(self).items() if value != defaults[name]}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in overrides.items()}


HELP: dict[str, str] = {option.name: option.metadata["help"] for option in fields(ReadOptions)}
