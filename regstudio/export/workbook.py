"""Excel workbook writer that never interprets text as a formula and streams long sheets in chunks.

XlsxWriter creates the workbook. It writes cell by cell and cannot be canceled while it saves, so Arrow
serializes the rows of a long sheet to XML, which is inserted below that sheet's header.
"""

import io
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_rowcol_to_cell

from regstudio.core import limits
from regstudio.core.formatting import Year
from regstudio.core.task import Task
from regstudio.data.conversion import format_date
from regstudio.data.dataset import Column
from regstudio.export.row_chunks import has_times, iter_row_chunks
from regstudio.export.style import BORDER_COLOR, SHADED_BACKGROUND, measure_text_width
from regstudio.report.options import Paper

MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767
# Excel's serial numbers for 1970-01-01 and for 1900-03-01, the first day after its leap year bug.
UNIX_EPOCH = 25_569
_MIN_VALID_SERIAL_DATE = 61
_MAX_ROW_HEIGHT = 409
_PAPER_CODES = {"A4": 9, "Letter": 1}
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


class WorkbookWriter:
    def __init__(self, paper: Paper = "A4") -> None:
        self._paper = paper
        self._buffer = io.BytesIO()
        options: dict[str, object] = {
            "in_memory": True,
            "strings_to_formulas": False,
            "strings_to_urls": False,
        }
        options["default_format_properties"] = {"font_name": "Arial", "font_size": 10}
        self.workbook = xlsxwriter.Workbook(self._buffer, options)
        self._formats: dict[str, Any] = {}
        self._long_sheets: dict[str, tuple[Sequence[Column], list[Any]]] = {}

    def get_format(self, **properties: object) -> Any:
        key = repr(properties)
        if key not in self._formats:
            self._formats[key] = self.workbook.add_format({"valign": "vcenter", **properties})
        return self._formats[key]

    def get_header_format(self, is_numeric: bool, is_indented: bool = False) -> Any:
        align = "right" if is_numeric else "left"
        return self.get_format(
            bold=True,
            bg_color=SHADED_BACKGROUND,
            bottom=1,
            bottom_color=BORDER_COLOR,
            align=align,
            text_wrap=True,
            indent=int(is_indented),
        )

    def get_number_format(self, values: Iterable[float], **properties: object) -> Any:
        """Return a display format with four significant digits for the smallest non-integer in `values`."""
        values = list(values)
        if values and isinstance(values[0], Year):
            return self.get_format(num_format="0", align="right", **properties)
        finite = [abs(value) for value in values if value and math.isfinite(value)]
        smallest = min((value for value in finite if value % 1), default=math.inf)
        decimals = 0 if smallest == math.inf else max(0, 3 - math.floor(math.log10(smallest)))
        fixed_format = "#,##0" + f".{'0' * decimals}" * bool(decimals)
        is_scientific = decimals > 8 or max(finite, default=0) >= 1e15
        return self.get_format(
            num_format="0.000E+00" if is_scientific else fixed_format, align="right", **properties
        )

    def get_date_format(self, dates: Column, **properties: object) -> Any:
        return self.get_format(num_format="yyyy-mm-dd" + " hh:mm:ss" * has_times(dates), **properties)

    def add_sheet(self, requested_name: str) -> Any:
        """Add a sheet, sanitizing `requested_name` to a unique name that Excel accepts."""
        stem = " ".join(re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", requested_name).split()) or "Sheet"
        used_names = {"history", *(sheet.name.lower() for sheet in self.workbook.worksheets())}
        name, number = stem[:31], 1
        while name.lower() in used_names:
            number += 1
            name = f"{stem[:26]} {number}"
        sheet = self.workbook.add_worksheet(name)
        sheet.set_paper(_PAPER_CODES[self._paper])
        sheet.fit_to_pages(1, 0)
        sheet.set_footer("&L&A&RPage &P of &N")
        return sheet

    def add_rows(self, name: str, columns: Sequence[Column]) -> None:
        """Add a sheet of `columns`. Rows beyond `MAX_SHEET_ROWS` continue on further sheets."""
        limits.require_within_limit(
            len(columns), MAX_SHEET_COLUMNS, "columns in one sheet", "Write a CSV file instead."
        )
        date_formats = [
            self.get_date_format(column) if column.kind == "datetime" else None for column in columns
        ]
        for start in range(0, max(1, len(columns[0].values)), MAX_SHEET_ROWS - 1):
            sheet = self.add_sheet(name)
            sheet.freeze_panes(1, 0)
            sheet.repeat_rows(0)
            for index, column in enumerate(columns):
                text_width = max(map(measure_text_width, (column.name, *column.levels[:200])))
                sheet.set_column(
                    index,
                    index,
                    min(max(text_width + 2, 19 if date_formats[index] else 13), 50),
                    date_formats[index],
                )
                write_text(sheet, 0, index, column.name, self.get_header_format(not column.is_coded))
            sheet_columns = [column.take(slice(start, start + MAX_SHEET_ROWS - 1)) for column in columns]
            self._long_sheets[f"xl/worksheets/sheet{sheet.index + 1}.xml"] = sheet_columns, date_formats

    def save(self, path: Path, task: Task) -> None:
        self.workbook.close()
        progress_starts = iter(np.linspace(0, 1, len(self._long_sheets) + 1))
        with (
            zipfile.ZipFile(self._buffer) as source,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as output,
        ):
            for name in source.namelist():
                if name not in self._long_sheets:
                    output.writestr(name, source.read(name))
                    continue
                columns, date_formats = self._long_sheets[name]
                row_count, start = len(columns[0].values), next(progress_starts)
                head, end_tag, tail = source.read(name).partition(b"</sheetData>")
                extent = f'<dimension ref="A1:{xl_rowcol_to_cell(row_count, len(columns) - 1)}"'
                max_row_bytes = sum(80 + 6 * max(map(len, column.levels), default=0) for column in columns)
                with output.open(
                    name, "w", force_zip64=row_count * max_row_bytes > zipfile.ZIP64_LIMIT
                ) as sheet:
                    sheet.write(re.sub(rb'<dimension ref="[^"]*"', extent.encode(), head, count=1))
                    for rows in _iter_rows_xml(
                        columns, date_formats, task.create_subtask(start, start + 1 / len(self._long_sheets))
                    ):
                        sheet.write(rows)
                    sheet.write(end_tag + tail)


def write_text(sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
    # XlsxWriter copies a string that is wrapped in these tags into the file as markup.
    safe_text = f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
    sheet.write_string(row, column, safe_text[:MAX_CELL_LENGTH], style)


def fit_row_height(sheet: Any, row: int, cells: Iterable[tuple[str, float]], font_size: int = 10) -> None:
    """Fit the height of `row` to its (text, column width) `cells`, since not every viewer auto-fits."""
    line_count = max(
        sum(max(1, math.ceil(measure_text_width(line) * font_size / 10 / width)) for line in text.split("\n"))
        for text, width in cells
    )
    sheet.set_row(row, min(1.3 * font_size * line_count + 4, _MAX_ROW_HEIGHT))


def _build_text_cell_xml(text: str) -> str:
    safe = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", escape(text[:MAX_CELL_LENGTH], False))
    return f'<c t="inlineStr"><is><t xml:space="preserve">{safe}</t></is></c>'


def _iter_rows_xml(columns: Sequence[Column], date_formats: list[Any], task: Task) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow import compute

    levels = [pa.array(map(_build_text_cell_xml, column.levels), pa.string()) for column in columns]

    def build_cells(index: int, row_slice: slice) -> Any:
        chunk = columns[index].take(row_slice)
        if chunk.is_coded:
            return levels[index].take(pa.array(chunk.values, mask=chunk.missing))
        values = chunk.values + UNIX_EPOCH if date_formats[index] else chunk.values
        start_tag = f'<c s="{date_formats[index].xf_index}"><v>' if date_formats[index] else "<c><v>"
        numbers = pa.array(values, mask=~np.isfinite(values)).cast(pa.string())
        cells_xml = compute.binary_join_element_wise(start_tag, numbers, "</v></c>", "")
        if date_formats[index] and (early_mask := values < _MIN_VALID_SERIAL_DATE).any():
            texts = [_build_text_cell_xml(format_date(days)) for days in chunk.values[early_mask]]
            return compute.replace_with_mask(cells_xml, pa.array(early_mask), pa.array(texts))
        return cells_xml

    for row_slice in iter_row_chunks(columns, task):
        cell_arrays = [build_cells(index, row_slice).fill_null("<c/>") for index in range(len(columns))]
        rows_xml = compute.binary_join_element_wise("<row>", *cell_arrays, "</row>", "")
        yield rows_xml.buffers()[2][: compute.sum(compute.binary_length(rows_xml)).as_py()]
