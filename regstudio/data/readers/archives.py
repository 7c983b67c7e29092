"""Reads compressed files and zip archives by unpacking one member to a temporary directory."""

import bz2
import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO

from regstudio.core import formatting, limits
from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.options import EXTENSIONS
from regstudio.data.readers.table_selection import select_table

_DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {"gzip": gzip.open, "bz2": bz2.open, "lzma": lzma.open}
_UNPACK_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeError)
_CHUNK_BYTES = 2**22
# The unpacked size is extrapolated once this fraction of the limit is unpacked.
_EXTRAPOLATION_FRACTION = 1 / 16
_EXTRAPOLATION_MARGIN = 1.1
_DOCUMENTATION_NAME = re.compile(r"read.?me|licen[cs]e|meta.?data|codebook|dictionary", re.IGNORECASE)


def read_archive(
    file: BinaryIO,
    context: ReadContext,
    compression: str,
    read_member: Callable[[BinaryIO, ReadContext], Dataset],
) -> Dataset:
    """Read one member with `read_member`. A table within one of several members is named 'member/table'."""
    context.record_file_hash(file)
    members, member_sheet = list_members(file, context, compression), context.options.sheet
    if len(members) == 1 and member_sheet != members[0]:
        member = members[0]
    else:
        requested = str(member_sheet)
        parent = next((name for name in members if requested.startswith(f"{name}/")), None)
        options = replace(context.options, sheet=parent or member_sheet)
        member = select_table(members, replace(context, options=options))
        member_sheet = requested.removeprefix(f"{parent}/") if parent else None
    with unpack_member(file, context.with_subtask(0, 0.3), compression, member) as path:
        member_context = replace(
            context.with_subtask(0.3, 1),
            path=path,
            options=replace(context.options, sheet=member_sheet),
            reader_metadata={},
        )
        with path.open("rb") as member_file:
            dataset = read_member(member_file, member_context)
    metadata = dict(dataset.source.reader_metadata)
    # The archives, outermost first, and the name of the table within the innermost member.
    metadata["archives"] = [[compression, member], *metadata.get("archives", ())]
    metadata.setdefault("member_sheet", metadata.get("sheet"))
    if len(members) > 1:
        selected, expanded = member, [member]
        if len(sheets := metadata.get("sheets", ())) > 1:
            selected, expanded = f"{member}/{metadata['sheet']}", [f"{member}/{sheet}" for sheet in sheets]
        index = members.index(member)
        metadata.update(sheet=selected, sheets=[*members[:index], *expanded, *members[index + 1 :]])
    return replace(dataset, source=context.make_source(metadata))


def list_members(file: BinaryIO, context: ReadContext, compression: str) -> list[str]:
    """Return the names of the members that may be tables, with documentation files last."""
    if compression != "zip":
        return [re.sub(r"(?i)\.(gz|bz2|xz)$", "", context.name)]
    with _translate_errors(context):
        names = [
            name
            for name in dict.fromkeys(zipfile.ZipFile(file).namelist())
            if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")
        ]
    tables = [name for name in names if name.lower().endswith(EXTENSIONS)]
    return sorted(
        names if len(names) == 1 else tables,
        key=lambda name: bool(_DOCUMENTATION_NAME.search(PurePosixPath(name).name)),
    )


@contextmanager
def unpack_member(file: BinaryIO, context: ReadContext, compression: str, member: str) -> Iterator[Path]:
    """Yield the path of a temporary copy of `member`. Only the member's suffix enters that path."""
    packed_size = file.seek(0, io.SEEK_END)
    file.seek(0)
    suffix = PurePosixPath(member).suffix.lower()
    with tempfile.TemporaryDirectory(prefix="regstudio-", ignore_cleanup_errors=True) as directory:
        path = Path(directory, "table" + suffix * (suffix in EXTENSIONS))
        with _translate_errors(context), path.open("wb") as output:
            if compression == "zip":
                archive = zipfile.ZipFile(file)
                info = archive.getinfo(member)
                if info.flag_bits & 1:
                    raise InputError(
                        f"'{context.name}' is protected by a password. Unpack it, and open its table.",
                        code="unsupported_format",
                    )
                _require_unpacked_size(info.file_size, context)
                _copy_stream(archive.open(info), output, lambda: output.tell() / info.file_size, context)
            else:
                stream = _DECOMPRESSORS[compression](file)
                _copy_stream(stream, output, lambda: file.tell() / packed_size, context)
        yield path


def _copy_stream(
    stream: IO[bytes], output: IO[bytes], get_progress: Callable[[], float], context: ReadContext
) -> None:
    while chunk := stream.read(_CHUNK_BYTES):
        output.write(chunk)
        size, progress = output.tell(), get_progress()
        context.task.report_progress(progress)
        # A gzip stream stores its size only modulo 2**32, and bzip2 stores none.
        if size > _EXTRAPOLATION_FRACTION * limits.MAX_UNPACKED_FILE_BYTES:
            _require_unpacked_size(max(size, size / progress / _EXTRAPOLATION_MARGIN), context)


def _require_unpacked_size(size: float, context: ReadContext) -> None:
    if size > limits.MAX_UNPACKED_FILE_BYTES:
        raise InputError(
            f"'{context.name}' unpacks to more than the limit of "
            f"{formatting.format_size(limits.MAX_UNPACKED_FILE_BYTES)}. Unpack it, and open its table.",
            code="limit_exceeded",
        )


@contextmanager
def _translate_errors(context: ReadContext) -> Iterator[None]:
    try:
        yield
    except (*_UNPACK_ERRORS, OSError) as error:
        # An error with an errno, such as a full disk, comes from the system and not from the file's content.
        if getattr(error, "errno", None):
            raise
        raise context.make_corrupt_error("a compressed file", error) from None
