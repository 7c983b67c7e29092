"""Reads Excel and OpenDocument workbooks."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from itertools import islice, repeat
from operator import ne, sub
from typing import Any, BinaryIO

import numpy as np
from lxml.etree import XMLSyntaxError

from regstudio.core import formatting, limits
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.notes import make_note
from regstudio.core.uninterruptible import run_uninterruptible
from regstudio.data.conversion import EPOCH, format_exact_number
from regstudio.data.dataset import Column, Dataset, normalize_name
from regstudio.data.name_matching import match_names
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.type_inference import ParseHints
from regstudio.data.readers import table_cleanup
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.header_detection import detect_layout, read_head_rows
from regstudio.data.readers.layout.raw_columns import drop_rows, find_matching_rows
from regstudio.data.readers.layout.table_ranges import TableRange, select_table_range, split_table_name
from regstudio.data.readers.layout.worksheet_cells import (
    SheetCells,
    clear_unevaluated_cells,
    fill_merged_cells,
    find_skipped_rows,
)
from regstudio.data.readers.schema_inference import RawColumn
from regstudio.data.readers.worksheet_markup import SheetMarkup, read_markup

_CELLS_PER_BATCH = 50_000
_BYTES_PER_CELL = 80
_BYTES_PER_SECOND = 15 * 10**6


def open_workbook(file: BinaryIO, name: str) -> Any:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(file):
            _require_unpacked_size(zipfile.ZipFile(file), name)
        file.seek(0)
        return calamine.CalamineWorkbook.from_filelike(file)
    except calamine.PasswordError:
        raise InputError(
            f"'{name}' is protected by a password. Save a copy without one.", code="unsupported_format"
        ) from None
    except calamine.CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError:
        raise InputError(
            f"'{name}' is not a workbook, or it is damaged. Save it again as xlsx or CSV.",
            code="damaged_file",
        ) from None


def _require_unpacked_size(archive: zipfile.ZipFile, name: str) -> None:
    hint = "Save the sheet that you need as CSV."
    unpacked_bytes = sum(member.file_size for member in archive.infolist())
    limits.require_within_limit(
        unpacked_bytes, limits.MAX_UNPACKED_WORKBOOK_BYTES, f"bytes when '{name}' is unpacked", hint
    )
    limits.require_memory(
        max((member.file_size for member in archive.infolist()), default=0), f"Reading '{name}'", hint
    )


def list_worksheets(workbook: Any) -> tuple[str, ...]:
    """Return the worksheet names, visible sheets first."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    return tuple(
        sheet.name for sheet in sorted(sheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible)
    )


def read_workbook(file: BinaryIO, context: ReadContext) -> Dataset:
    from python_calamine import CalamineError

    content = context.read_bytes(file)
    expected_seconds = len(content) / _BYTES_PER_SECOND

    def load_workbook() -> Any:
        return run_uninterruptible(
            partial(open_workbook, io.BytesIO(content.data), context.name),
            context.task.create_subtask(0.1, 0.2),
            expected_seconds,
        )

    (workbook,) = context.run_while_hashing(
        content, [lambda _: load_workbook()], context.task.without_progress()
    )
    names = list_worksheets(workbook)
    requested, number = context.options.sheet, None
    if requested is not None and not match_names([str(requested)], names):
        container, number = split_table_name(str(requested))
        requested = container if container or len(names) == 1 else requested
    try:
        name, sheet = _select_sheet(workbook, names, requested, expected_seconds, context)
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise InputError(
                f"A sheet of '{context.name}' spans too many cells. "
                "Delete any stray cells far from the table, or save the sheet as CSV.",
                code="limit_exceeded",
            ) from None
        raise context.make_corrupt_error("a workbook", error) from None
    context.require_size(sheet.height, sheet.width, _BYTES_PER_CELL)
    if len(names) > 1 and context.options.sheet is None:
        other_sheets = formatting.format_list(f"'{other}'" for other in names if other != name)
        context.notes.append(
            make_note("sheet", t"Sheet '{name}' is read.", f"The workbook also has {other_sheets}", "--sheet")
        )
    context.reader_metadata.update(
        format="workbook", sheet=name, sheets=list(names), worksheet=name, first_column=sheet.start[1]
    )
    markup = _read_sheet_markup(io.BytesIO(content.data), workbook, name, context)
    cells = SheetCells(_read_columns(sheet, context), sheet.start[1], markup)
    clear_unevaluated_cells(cells, context)
    rows = zip(*cells.columns, strict=True) if sheet.width > 1 else ()
    table_range = select_table_range(rows, _format_cell, context, name, number)
    return _read_table(cells, table_range, sheet.start[0], context.with_subtask(0.8, 1))


def _read_sheet_markup(file: BinaryIO, workbook: Any, name: str, context: ReadContext) -> SheetMarkup:
    from python_calamine import CalamineError

    try:
        if zipfile.is_zipfile(file) and (markup := read_markup(zipfile.ZipFile(file), name, context.task)):
            return markup
        # Of the markup of the binary formats, xls and xlsb, only the merged cells are available.
        load_sheet = partial(workbook.get_sheet_by_name, name, load_merged_cells=True)
        ranges = run_uninterruptible(load_sheet, context.task.without_progress(), 1).merged_cell_ranges
    except (CalamineError, zipfile.BadZipFile, zlib.error, XMLSyntaxError, LookupError, ValueError) as error:
        raise context.make_corrupt_error("a workbook", error) from None
    return SheetMarkup([(first[0], last[0], first[1]) for first, last in ranges])


def _read_columns(sheet: Any, context: ReadContext) -> list[list[Any]]:
    rows = sheet.iter_rows(preserve_errors=True)
    columns: list[list[Any]] = [[] for _ in range(sheet.width)]
    while batch := list(islice(rows, 1 + _CELLS_PER_BATCH // len(columns))):
        for column, new_cells in zip(columns, zip(*batch, strict=True), strict=True):
            column += new_cells
        context.task.report_progress(0.5 + 0.3 * len(columns[0]) / (sheet.start[0] + sheet.height))
    return columns


def _read_table(cells: SheetCells, table_range: TableRange, first_row: int, context: ReadContext) -> Dataset:
    """Read `table_range` of `cells`, whose rows before `first_row` are blank."""
    start, end = table_range.start, table_range.end or len(cells.columns[0])
    head = read_head_rows(
        islice(zip(*cells.columns, strict=True), start, end), context, max(0, first_row - start)
    )
    layout = detect_layout([[_format_cell(cell) for cell in row] for row in head], context, start)
    rows = range(layout.data_start, end)
    fill_merged_cells(cells, rows, layout.names, context)
    skipped_rows = find_skipped_rows(cells, rows, layout.names, context)
    raw_columns = [
        to_raw_column(cells.columns.pop(0)[rows.start : end], context) for _ in range(len(cells.columns))
    ]
    raw_columns = drop_rows(raw_columns, skipped_rows)
    if not context.reference_columns:
        raw_columns = drop_rows(raw_columns, find_matching_rows(raw_columns, [""] * len(raw_columns)))
    context.reader_metadata["has_rows_below"] = table_range.end is not None
    return table_cleanup.build_dataset(layout, raw_columns, context, ParseHints())


def _select_sheet(
    workbook: Any, names: Sequence[str], requested: str | None, expected_seconds: float, context: ReadContext
) -> tuple[str, Any]:
    if requested is not None:
        matches = [name for name in names if normalize_name(name) == normalize_name(str(requested))]
        if requested not in names and len(matches) != 1:
            raise InputError(
                f"'{context.name}' has no sheet '{requested}'. {suggest_name(str(requested), names)}",
                code="unknown_name",
            )
        names = [requested] if requested in names else matches
    fallback = None
    for name in names:
        sheet = run_uninterruptible(
            partial(workbook.get_sheet_by_name, name, load_merged_cells=False),
            context.task.create_subtask(0.2, 0.5),
            expected_seconds,
        )
        # Prefer a sheet with several rows and columns; a single column is often a cover sheet.
        if sheet.height > 1 and sheet.width > 1:
            return name, sheet
        fallback = fallback or ((name, sheet) if sheet.height else None)
    if fallback is None:
        raise (
            context.make_empty_error()
            if requested is None
            else InputError(f"Sheet '{requested}' of '{context.name}' is empty.", code="empty_table")
        )
    return fallback


def to_raw_column(cells: list[Any], context: ReadContext) -> RawColumn:
    context.task.check_cancelled()
    cell_types = set(map(type, cells))
    if cell_types <= {int, float}:
        return Column("", "numeric", np.fromiter(cells, float, len(cells)))
    if cell_types == {date}:
        return Column("", "datetime", np.fromiter(map(date.toordinal, cells), float) - EPOCH.toordinal())
    if cell_types == {datetime}:
        seconds = np.fromiter(map(timedelta.total_seconds, map(sub, cells, repeat(EPOCH))), float)
        return Column("", "datetime", np.round(seconds * 1e6) / 86_400e6)
    if cell_types == {date, datetime}:
        return to_raw_column(
            [cell if type(cell) is datetime else datetime.fromordinal(cell.toordinal()) for cell in cells],
            context,
        )
    if "" in cells:
        nonempty = [cell for cell in cells if cell != ""]
        if (cell_types := set(map(type, nonempty))) <= {int, float} or cell_types <= {date, datetime}:
            present, values = to_raw_column(nonempty, context), np.full(len(cells), np.nan)
            values[np.fromiter(map(ne, cells, repeat("")), bool, len(cells))] = present.values
            return replace(present, values=values)
    return arrow_arrays.make_strings(cells if cell_types == {str} else map(_format_cell, cells))


def _format_cell(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        text = format_exact_number(cell)
        # Append a zero, so that the number 1.234 is never parsed as having a thousands separator.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return str(getattr(cell, "value", cell))
