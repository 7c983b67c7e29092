"""Extracts what calamine does not report: merged cells, hidden rows and columns, and unevaluated formulas."""

import html
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

# Not xml.etree: Qt loads the system's libexpat first, which can be too old for Python's pyexpat.
from lxml import etree

from regstudio.core.task import Task

_CHUNK_BYTES = 2**18
_PREFIX = rb"(?:\w+:)?"
_IS_HIDDEN = rb"""[^>]*\shidden=["'](?:1|true)["'][^>]*>"""
_HIDDEN_ROW = re.compile(rb"<%brow(?=\s)%b" % (_PREFIX, _IS_HIDDEN))
_HIDDEN_COLUMN = re.compile(rb"<%bcol(?=\s)%b" % (_PREFIX, _IS_HIDDEN))
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
_FORMULA_CELL = re.compile(
    rb"<%bc(\s[^>]*)>\s*<%bf\b(?:[^>]*/>|[^<]*</[^>]*>)\s*(?:<%bv>([^<]*))?" % (_PREFIX, _PREFIX, _PREFIX)
)
_CELL_REFERENCE = re.compile(rb"""\sr=["']([A-Z]+)(\d+)""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_ODS_FEATURE = re.compile(rb"rows-spanned=|visibility=|:formula=")


@dataclass
class SheetMarkup:
    """All indices are 0-based, from cell A1."""

    # (first row, last row, leftmost column) of each merged range.
    merged_ranges: list[tuple[int, int, int]] = field(default_factory=list)
    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    # (row, column) of each formula that has no stored value.
    unevaluated_cells: list[tuple[int, int]] = field(default_factory=list)


def read_markup(archive: zipfile.ZipFile, sheet_name: str, task: Task) -> SheetMarkup | None:
    """Return the markup of a sheet of an xlsx or ods `archive`, or None if it has another format."""
    member_names = archive.namelist()
    if "xl/workbook.xml" in member_names:
        return _read_xlsx_markup(archive, sheet_name, task)
    return _read_ods_markup(archive, sheet_name, task) if "content.xml" in member_names else None


def _iter_chunks(file: IO[bytes], boundary: bytes, task: Task) -> Iterator[bytes]:
    """Yield the content of `file` in chunks that end with `boundary`, except the last."""
    pending = b""
    while chunk := file.read(_CHUNK_BYTES):
        task.check_cancelled()
        complete, separator, remainder = chunk.rpartition(boundary)
        if separator:
            yield pending + complete + separator
        pending = remainder if separator else pending + remainder
    yield pending


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = etree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    relationship_ids = [
        value
        for sheet in sheets
        if sheet_name in (name := sheet.get("name", ""), html.unescape(name))
        for key, value in sheet.items()
        if key.endswith("}id")
    ]
    relationships = etree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target: str = {item.get("Id"): item.get("Target", "") for item in relationships}[relationship_ids[0]]
    path = posixpath.normpath(posixpath.join("/xl", target.removeprefix("xl/")))[1:]
    return {name.casefold(): name for name in archive.namelist()}[path.casefold()]


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _parse_index_range(tag: bytes, first_attribute: bytes, last_attribute: bytes) -> range:
    first, last = (
        re.search(rb"""\s%b=["'](\d+)""" % name, tag) for name in (first_attribute, last_attribute)
    )
    return range(int(first[1]) - 1, int(last[1])) if first and last else range(0)


def _read_xlsx_markup(archive: zipfile.ZipFile, sheet_name: str, task: Task) -> SheetMarkup:
    markup = SheetMarkup()
    # Libraries that cannot evaluate formulas store 0 for each, and request a recalculation on load.
    has_placeholders = bool(re.search(rb'fullCalcOnLoad="(?:1|true)"', archive.read("xl/workbook.xml")))
    zero_cells: list[tuple[int, int]] = []
    with archive.open(_find_sheet_member(archive, sheet_name)) as file:
        for chunk in _iter_chunks(file, b"row>", task):
            # Single-byte searches are the fastest, and plain cells contain none of these letters.
            if b"h" in chunk and b"hidden=" in chunk:
                markup.hidden_rows += (
                    _parse_index_range(tag, b"r", b"r") for tag in _HIDDEN_ROW.findall(chunk)
                )
                markup.hidden_columns += (
                    _parse_index_range(tag, b"min", b"max") for tag in _HIDDEN_COLUMN.findall(chunk)
                )
            if b"g" in chunk and b"mergeCell" in chunk:
                markup.merged_ranges += (
                    (int(first) - 1, int(last) - 1, _parse_column_letters(letters))
                    for letters, first, last in _MERGED_RANGE.findall(chunk)
                )
            if b"f" not in chunk:
                continue
            for attributes, value in _FORMULA_CELL.findall(chunk):
                # An empty value of type str is a formula's result, the empty string.
                is_missing = not value and b'"str"' not in attributes
                has_placeholders &= is_missing or value == b"0"
                if (is_missing or has_placeholders) and (reference := _CELL_REFERENCE.search(attributes)):
                    cell = int(reference[2]) - 1, _parse_column_letters(reference[1])
                    (markup.unevaluated_cells if is_missing else zero_cells).append(cell)
    markup.unevaluated_cells += zero_cells if has_placeholders else []
    return markup


def _read_ods_markup(archive: zipfile.ZipFile, sheet_name: str, task: Task) -> SheetMarkup:
    markup = SheetMarkup()
    with archive.open("content.xml") as file:
        if not any(map(_ODS_FEATURE.search, _iter_chunks(file, b">", task))):
            return markup
        file.seek(0)
        is_selected, row_index, column_index = False, 0, 0
        for event, element in etree.iterparse(file, ("start", "end")):
            is_hidden = element.get(f"{_TABLE}visibility", "visible") != "visible"
            if element.tag == f"{_TABLE}table":
                is_selected = event == "start" and element.get(f"{_TABLE}name") == sheet_name
            elif event == "end" and element.tag == f"{_TABLE}table-column" and is_selected:
                start = column_index
                column_index += int(element.get(f"{_TABLE}number-columns-repeated", 1))
                markup.hidden_columns += [range(start, column_index)] * is_hidden
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                task.check_cancelled()
                if is_selected:
                    _read_ods_cells(element, row_index, markup)
                    start = row_index
                    row_index += int(element.get(f"{_TABLE}number-rows-repeated", 1))
                    markup.hidden_rows += [range(start, row_index)] * is_hidden
                element.clear()
    return markup


def _read_ods_cells(row: Any, row_index: int, markup: SheetMarkup) -> None:
    column_index = 0
    for cell in row.iterchildren(etree.Element):
        if (row_span := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
            markup.merged_ranges.append((row_index, row_index + row_span - 1, column_index))
        if cell.get(f"{_TABLE}formula") and not cell.get(f"{_OFFICE}value-type") and not len(cell):
            markup.unevaluated_cells.append((row_index, column_index))
        column_index += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
