"""Reads files and pasted text into Datasets. NumPy and the format libraries are imported on first use."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from regstudio.core.errors import InputError
from regstudio.core.formatting import format_file_name
from regstudio.core.task import Task
from regstudio.data.readers.options import EXTENSIONS, FORMATS, ReadOptions

if TYPE_CHECKING:
    from regstudio.data.dataset import Column, Dataset

__all__ = ["EXTENSIONS", "FORMATS", "ReadOptions", "list_sheet_names", "read_file", "read_text"]


def read_file(
    path: str | Path,
    options: ReadOptions | None = None,
    task: Task | None = None,
    reference_columns: Sequence[Column] = (),
    lazy: bool = False,
) -> Dataset:
    """Read the table at `path`. The result has no notes if the file needed no heuristic decision.

    A column whose name is in `reference_columns` takes that column's kind and levels, without inference. With
    `lazy`, a long column of identifiers or free text is encoded on first access, which must not happen on the
    GUI thread.
    """
    from regstudio.data.readers.context import ReadContext
    from regstudio.data.readers.dispatch import read_table

    path = Path(path).expanduser().absolute()
    with _open_file(path) as file:
        name = format_file_name(path.name)
        task = (task or Task()).create_subtask(0, 1, f"Reading {name}")
        context = ReadContext(
            name, path, options or ReadOptions(), task, reference_columns, lazy, file_status=path.stat()
        )
        return read_table(file, context)


def read_text(
    text: str,
    options: ReadOptions | None = None,
    task: Task | None = None,
    reference_columns: Sequence[Column] = (),
) -> Dataset:
    from regstudio.data.readers.context import ReadContext
    from regstudio.data.readers.text import delimited

    context = ReadContext("Pasted table", None, options or ReadOptions(), task or Task(), reference_columns)
    return delimited.read_delimited(io.BytesIO(text.encode("utf-8", "replace")), context)


def list_sheet_names(path: str | Path) -> tuple[str, ...]:
    """Return the names of the sheets or tables in `path`, or () if its format has no named tables."""
    from regstudio.data.readers.context import ReadContext
    from regstudio.data.readers.dispatch import list_tables

    path = Path(path)
    with _open_file(path) as file:
        return tuple(list_tables(file, ReadContext(format_file_name(path.name), path, ReadOptions(), Task())))


@contextmanager
def _open_file(path: Path) -> Iterator[BinaryIO]:
    if path.is_dir():
        raise InputError(f"'{path}' is a folder. Choose a file in it.", code="cannot_read_file")
    try:
        with path.open("rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    except FileNotFoundError:
        raise InputError(
            f"There is no file '{path}'. Check its name and folder.", code="file_not_found"
        ) from None
    except OSError as error:
        raise InputError(
            f"'{path}' cannot be read: {error.strerror or error}.", code="cannot_read_file"
        ) from None
    except MemoryError:
        raise InputError(
            f"'{path.name}' does not fit in the free memory. Open fewer rows or columns.",
            code="out_of_memory",
        ) from None
