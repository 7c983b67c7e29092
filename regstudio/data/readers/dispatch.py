"""Passes an open file to the reader of its format."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.readers import (
    archives,
    feather,
    html_tables,
    json_tables,
    parquet,
    r_data,
    readstat,
    sqlite,
    workbook,
)
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.format_detection import COMPRESSIONS, detect_format
from regstudio.data.readers.text import delimited

_READERS: dict[str, Callable[[BinaryIO, ReadContext], Dataset]] = {
    "delimited": delimited.read_delimited,
    "feather": feather.read_feather,
    "html": html_tables.read_html,
    "json": json_tables.read_json,
    "r": r_data.read_r_data,
    "sqlite": sqlite.read_sqlite,
    "parquet": parquet.read_parquet,
    "statistical": readstat.read_statistical,
    "workbook": workbook.read_workbook,
}
# The formats that accept the `sheet` option.
_TABLE_LISTERS: dict[str, Callable[[BinaryIO, ReadContext], Sequence[str]]] = {
    "html": html_tables.list_html_tables,
    "json": json_tables.list_json_tables,
    "r": r_data.list_r_tables,
    "sqlite": sqlite.list_sqlite_tables,
    "workbook": lambda file, context: workbook.list_worksheets(workbook.open_workbook(file, context.name)),
}
# An archive may contain a compressed file, as a zip does an RData file. Deeper nesting is refused.
_MAX_ARCHIVE_DEPTH = 2


def read_table(file: BinaryIO, context: ReadContext, depth: int = 0) -> Dataset:
    file_format = _detect_nested_format(file, context, depth)
    if file_format in COMPRESSIONS:
        return archives.read_archive(file, context, file_format, partial(read_table, depth=depth + 1))
    if context.options.sheet is not None and file_format not in (*_TABLE_LISTERS, "delimited"):
        raise InputError(
            f"'{context.name}' is not a workbook, so it has no sheet '{context.options.sheet}'.",
            code="invalid_option",
        )
    return _READERS[file_format](file, context)


def list_tables(file: BinaryIO, context: ReadContext, depth: int = 0) -> Sequence[str]:
    file_format = _detect_nested_format(file, context, depth)
    if file_format not in COMPRESSIONS:
        return _TABLE_LISTERS[file_format](file, context) if file_format in _TABLE_LISTERS else ()
    if len(members := archives.list_members(file, context, file_format)) != 1:
        return members
    with archives.unpack_member(file, context, file_format, members[0]) as path, path.open("rb") as member:
        return list_tables(member, replace(context, path=path), depth + 1)


def _detect_nested_format(file: BinaryIO, context: ReadContext, depth: int) -> str:
    assert context.path is not None
    file_format = detect_format(context.path, file)
    if file_format in COMPRESSIONS and depth >= _MAX_ARCHIVE_DEPTH:
        raise InputError(
            f"'{context.name}' has more than {_MAX_ARCHIVE_DEPTH} nested archives. Unpack it first.",
            code="unsupported_format",
        )
    return file_format
