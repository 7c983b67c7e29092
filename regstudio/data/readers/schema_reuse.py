"""Resolves ambiguities in a new file with the settings of a reference table."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from unicodedata import normalize

from regstudio.core.errors import InputError
from regstudio.core.notes import make_note
from regstudio.data.dataset import Dataset
from regstudio.data.parsing.date_orders import DATE_ORDERS
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.readers.options import ReadOptions

_UNIT_ALIASES = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "inr": "₹", "yr": "year", "hr": "hour"}


def read_with_reference(
    reference: Dataset, read: Callable[[ReadOptions], Dataset], options: ReadOptions, names: Iterable[str]
) -> Dataset:
    """Call `read`, resolving an ambiguous decimal mark or date order in `names` as in `reference`."""
    table, options = _read_with_inherited_encoding(reference, read, options)
    settings = {**reference.source.reader_metadata, **reference.source.options}
    ambiguous_kinds = {column.kind for column in map(table.find_column, names) if column and column.ambiguity}
    resolved_options, notes = options, []
    if "datetime" in ambiguous_kinds and (order := settings.get("date_order")) in DATE_ORDERS:
        resolved_options = replace(resolved_options, date_order=order)
        notes.append(
            make_note(
                "inherited_date_order",
                t"Dates are read with the {DATE_ORDERS[order]}, as in '{reference.source.name}'.",
            )
        )
    mark = settings.get("decimal")
    # The metadata of an all-integer table records a decimal point by default, without evidence.
    is_known = mark == "," or "decimal" in reference.source.options or _has_fractions(reference)
    # Without other evidence, 1.234 is parsed as a decimal fraction and not flagged as ambiguous.
    is_ambiguous = "numeric" in ambiguous_kinds or (
        mark == "," != table.source.reader_metadata.get("decimal")
    )
    if mark in (".", ",") and is_known and is_ambiguous and not options.decimal:
        reread_table = read(replace(resolved_options, decimal=mark))
        if "numeric" in ambiguous_kinds or (_has_fractions(table) and not _has_fractions(reread_table)):
            name = "comma" if mark == "," else "point"
            notes.append(
                make_note(
                    "inherited_decimal_mark",
                    t"Numbers are read with a decimal {name}, as in '{reference.source.name}'.",
                )
            )
            return replace(reread_table, notes=(*notes, *reread_table.notes))
    table = table if resolved_options is options else read(resolved_options)
    return replace(table, notes=(*notes, *table.notes))


def _read_with_inherited_encoding(
    reference: Dataset, read: Callable[[ReadOptions], Dataset], options: ReadOptions
) -> tuple[Dataset, ReadOptions]:
    """Call `read`. The encoding chosen for `reference` replaces a guess, but never detected Unicode."""
    if options.encoding or (encoding := reference.source.options.get("encoding", "utf")).lower().startswith(
        "utf"
    ):
        return read(options), options
    try:
        table = read(options)
        if all(note.code != "encoding" for note in table.notes):
            return table, options
    except ReadOptionError as error:
        if error.note.code != "wrong_encoding":
            raise
    options = replace(options, encoding=encoding)
    return read(options), options


def require_same_units(reference: Dataset, new_table: Dataset, names: Iterable[str]) -> None:
    """Raise InputError if a column in `names` has different units in the two tables, such as lbs and kg.

    A number without a unit is assumed to be in the unit of `reference`.
    """
    for name in names:
        if units := find_unit_conflict(reference, new_table, name):
            expected_unit, actual_unit = units
            raise InputError(
                f"'{name}' is in {actual_unit}, but the model learnt it in {expected_unit}. "
                "Convert it first.",
                code="ambiguous_data",
            )


def find_unit_conflict(first: Dataset, second: Dataset, name: str) -> tuple[str, str] | None:
    """Return the units of the column `name` in both tables, if both have one and they differ."""
    units = _get_unit(first, name), _get_unit(second, name)
    return units if all(units) and _normalize_unit(units[0]) != _normalize_unit(units[1]) else None


def _get_unit(table: Dataset, name: str) -> str:
    column = table.find_column(name)
    return str(
        table.source.reader_metadata.get("columns", {}).get(column and column.name, {}).get("unit", "")
    )


def _normalize_unit(unit: str) -> str:
    normalized = normalize("NFKC", unit).casefold().replace(" ", "").rstrip(".")
    normalized = normalized.removesuffix("s") if len(normalized) > 2 else normalized
    return _UNIT_ALIASES.get(normalized, normalized)


def _has_fractions(table: Dataset) -> bool:
    """Return whether a numeric column has non-integers. Percentages are ignored: 5 % has no decimal mark."""
    return any(
        (column.values[:1000] % 1 > 0).any()
        for column in table.columns
        if column.kind == "numeric" and _get_unit(table, column.name) != "%"
    )
