"""Reads SPSS, Stata and SAS files, including their labels and missing-value codes."""

import io
import struct
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array
from regstudio.core.errors import InputError
from regstudio.core.notes import Note, make_note, merge_notes
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.schema_inference import RawColumn
from regstudio.data.readers.spss_header import find_weight_index
from regstudio.data.readers.statistical_dates import convert_dates
from regstudio.data.readers.text.encoding import detect_encoding
from regstudio.data.readers.typed_sources import build_typed_dataset
from regstudio.data.readers.value_labels import apply_variable_metadata
from regstudio.data.readers.workbook import to_raw_column

_READERS = {
    ".sav": ("read_sav", "an SPSS file"),
    ".zsav": ("read_sav", "an SPSS file"),
    ".por": ("read_por", "an SPSS file"),
    ".dta": ("read_dta", "a Stata file"),
    ".sas7bdat": ("read_sas7bdat", "a SAS file"),
    ".xpt": ("read_xport", "a SAS file"),
}
_PARSE_ERRORS = (ValueError, LookupError, OverflowError, struct.error)
_MAX_UNCHECKED_BYTES = 2**23
_SPSS_HEADER_BYTES = 176
# pyreadstat creates a Python object for each cell.
_BYTES_PER_CELL = 48


class _ProgressReader(io.RawIOBase):
    """A stream that reports progress. ReadStat holds the GIL throughout, except in these read callbacks."""

    def __init__(self, content: Array, task: Task) -> None:
        self._content, self._task, self._offset = content.data, task, 0

    def readinto(self, buffer: Any) -> int:
        chunk = self._content[self._offset : self._offset + len(buffer)]
        buffer[: len(chunk)] = chunk
        self._offset += len(chunk)
        self._task.report_progress(0.7 * self._offset / max(1, len(self._content)))
        return len(chunk)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._offset = max(0, offset + (0, self._offset, len(self._content))[whence])
        return self._offset

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def read_statistical(file: BinaryIO, context: ReadContext) -> Dataset:
    content = context.read_bytes(file)
    ((meta, raw_columns),) = context.run_while_hashing(
        content,
        [lambda _: _read_columns(content, context.with_subtask(0.1, 1))],
        context.task.without_progress(),
    )
    context.reader_metadata["format"] = "statistical"
    dataset = build_typed_dataset(meta.column_names, raw_columns, context.with_subtask(0.8, 1))
    column_label_pairs = zip(dataset.columns, meta.column_labels, strict=True)
    columns = tuple(replace(column, label=label) if label else column for column, label in column_label_pairs)
    if (weight_index := _find_weight(content, meta)) is not None and not context.reference_columns:
        _record_weight(columns[weight_index], context)
    return context.make_dataset(columns)


def _read_columns(content: Array, context: ReadContext) -> tuple[Any, list[RawColumn]]:
    """Return the pyreadstat metadata and the raw columns."""
    import pyreadstat

    assert context.path is not None
    suffix = context.path.suffix.lower()
    reader_name, format_name = _READERS[suffix]
    reader_options: dict[str, Any] = {
        "output_format": "dict",
        "disable_datetime_conversion": True,
    }
    if context.options.encoding and suffix != ".por":
        reader_options["encoding"] = context.options.encoding

    def call_readstat(task: Task, **overrides: Any) -> Any:
        stream = io.BufferedReader(_ProgressReader(content, task), 2**16)
        return getattr(pyreadstat, reader_name)(stream, **reader_options | overrides)

    catalog = context.path.with_suffix(".sas7bcat")
    try:
        if suffix not in (".sav", ".por") or len(content) > _MAX_UNCHECKED_BYTES:
            _, meta = call_readstat(context.task.without_progress(), metadataonly=True)
            context.require_size(
                _estimate_row_count(meta, len(content)), meta.number_columns, _BYTES_PER_CELL
            )
        try:
            cells, meta = call_readstat(context.task)
        except UnicodeDecodeError:
            if suffix not in (".dta", ".xpt"):
                raise
            # Transport files declare no encoding, and Stata saves an older file's text without converting it.
            latin1_columns, _ = call_readstat(context.task.without_progress(), encoding="ISO-8859-1")
            cells = {name: _redecode_text(latin1_columns.pop(name), context) for name in meta.column_names}
        context.require_size(meta.number_rows or 0, meta.number_columns, 0)
        raw_columns = [_convert_cells(name, cells.pop(name), context) for name in meta.column_names]
        raw_columns = _convert_time_columns(raw_columns, meta, suffix, context)
        value_labels = meta.variable_value_labels
        if reader_name == "read_sas7bdat" and catalog.is_file():
            formats_by_name = pyreadstat.read_sas7bcat(str(catalog), output_format="dict")[1].value_labels
            value_labels = {
                name: formats_by_name.get(label_set) for name, label_set in meta.variable_to_label.items()
            }
    except InputError:
        raise
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, *_PARSE_ERRORS) as error:
        context.task.check_cancelled()
        raise context.make_corrupt_error(format_name, error) from None
    context.task.check_cancelled()
    notes: list[Note] = []
    measures = dict(meta.variable_measure)
    if (weight_index := _find_weight(content, meta)) is not None:
        measures.pop(meta.column_names[weight_index], None)
    raw_columns = [
        apply_variable_metadata(raw, value_labels.get(name) or {}, measures.get(name), notes)
        for name, raw in zip(meta.column_names, raw_columns, strict=True)
    ]
    if not context.reference_columns:
        context.notes += merge_notes(notes)
    return meta, raw_columns


def _convert_time_columns(
    raw_columns: list[RawColumn], meta: Any, suffix: str, context: ReadContext
) -> list[RawColumn]:
    """Apply the date and time formats, except to columns that the reference table has as plain numbers."""
    plain_names = {
        column.name
        for column in context.reference_columns
        if column.kind == "numeric" and not column.cell_format.time_unit
    }
    time_formats = context.reader_metadata["time_formats"] = {}
    converted_columns = []
    for name, raw in zip(meta.column_names, raw_columns, strict=True):
        display_format = None if name in plain_names else meta.original_variable_types.get(name)
        converted_columns.append(convert_dates(raw, suffix, display_format))
        if converted_columns[-1] is not raw:
            time_formats[name] = display_format
    return converted_columns


def _find_weight(content: Array, meta: Any) -> int | None:
    header = content[:_SPSS_HEADER_BYTES].tobytes()
    return find_weight_index(header, meta) if header.startswith(b"$FL") else None


def _estimate_row_count(meta: Any, file_size: int) -> int:
    """Return the row count in the header. Transport files have none, so theirs follows from `file_size`."""
    row_size = sum(meta.variable_storage_width.values())
    return int(meta.number_rows or file_size // (row_size or file_size))


def _redecode_text(cells: list[Any], context: ReadContext) -> list[Any]:
    """Decode a column that was read as Latin-1, which preserves its bytes, with the detected encoding."""
    unique_cells = dict.fromkeys(cells)
    encoded = {
        cell: cell.encode("latin-1") for cell in unique_cells if isinstance(cell, str) and not cell.isascii()
    }
    if not encoded:
        return cells
    encoding = detect_encoding(b"\n".join([*encoded.values(), b""]), context)
    decoded = {cell: raw.decode(encoding) for cell, raw in encoded.items()}
    return [decoded.get(cell, cell) for cell in cells]


def _convert_cells(name: str, cells: list[Any], context: ReadContext) -> RawColumn:
    context.task.check_cancelled()
    if isinstance(next((cell for cell in cells if cell is not None), 0), int | float):
        return Column(name, "numeric", np.array(cells, float))
    return to_raw_column(["" if cell is None else cell for cell in cells], context)


def _record_weight(column: Column, context: ReadContext) -> None:
    """Record the file's weight variable as the default frequency, or as weights if it cannot be one."""
    if column.kind != "numeric":
        return
    values = column.values[~column.missing]
    is_count = (values % 1 == 0).all() and values.sum() <= limits.MAX_FREQUENCY_SUM
    role = "frequency" if is_count else "weights"
    context.reader_metadata["roles"] = {role: column.name}
    usage = (
        "the frequency"
        if is_count
        else "weights, because its values are fractional or too large to repeat rows"
    )
    context.notes.append(
        make_note(
            "file_weight",
            t"SPSS weights the cases by '{column.name}', so it is used as {usage}.",
            "For an unweighted fit, remove its role",
            f'--{role} ""',
        )
    )
