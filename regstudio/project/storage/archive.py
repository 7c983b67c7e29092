"""The project file: a ZIP of JSON and plain arrays, as docs/project-format.md describes."""

import os
import stat
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from regstudio.core.atomic import write_atomically
from regstudio.core.errors import InputError
from regstudio.core.file_guard import ProtectedFile
from regstudio.core.task import Task
from regstudio.project.state import Project, list_data_files
from regstudio.project.storage.encode import CorruptProjectError
from regstudio.project.storage.load_errors import report_load_errors
from regstudio.project.storage.members import (
    DOCUMENT_NAME,
    SerializedProject,
    get_size_bytes,
    read_project,
    write_blob,
)
from regstudio.project.storage.zip_files import (
    compute_checksum,
    open_zip,
    open_zip_member,
    starts_with_member,
)

SUFFIX = ".regstudio"
# Deflating is some twenty times slower than a disk, and gains little on measured numbers.
_MIN_DEFLATE_BYTES, _MAX_DEFLATE_BYTES = 2**11, 2**20
_MAX_TOTAL_DEFLATE_BYTES = 2**22

# (size in bytes, modification time in nanoseconds)
FileSignature = tuple[int, int]


class ConcurrentModificationError(InputError):
    """Another window or program has written the file since it was opened here."""


def get_file_signature(path: Path) -> FileSignature | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def save_project(
    project: Project,
    path: Path,
    task: Task,
    expected_signature: FileSignature | None = None,
    protected_files: Sequence[ProtectedFile] = (),
) -> FileSignature | None:
    """Write `project` to `path` atomically, and return the signature of the new file.

    Raise ConcurrentModificationError if an existing file does not match `expected_signature`.
    """
    serialized = SerializedProject(project)
    total_bytes, written_bytes, deflated_bytes = serialized.size_bytes, 0, 0
    with write_atomically(path, [*protected_files, *list_data_files(project)]) as temp_path:
        with temp_path.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(DOCUMENT_NAME, serialized.document)
                for name, blob in serialized.blobs.items():
                    blob_bytes = get_size_bytes(blob)
                    start, written_bytes = written_bytes, written_bytes + blob_bytes
                    is_small = blob_bytes <= _MAX_DEFLATE_BYTES
                    should_deflate = (
                        is_small
                        and blob_bytes > _MIN_DEFLATE_BYTES
                        and deflated_bytes < _MAX_TOTAL_DEFLATE_BYTES
                    )
                    deflated_bytes += blob_bytes if should_deflate else 0
                    archive.compression = zipfile.ZIP_DEFLATED if should_deflate else zipfile.ZIP_STORED
                    with archive.open(name, "w", force_zip64=not is_small) as stream:
                        write_blob(
                            stream,
                            blob,
                            task.create_subtask(start / total_bytes, written_bytes / total_bytes),
                        )
                archive.comment = compute_checksum(archive)
            # Flush first, to minimize the time between the signature check and the rename.
            file.flush()
            os.fsync(file.fileno())
        if expected_signature and get_file_signature(path) not in (None, expected_signature):
            raise ConcurrentModificationError(
                f"'{path.name}' was changed by another window or program after you opened it.",
                code="concurrent_modification",
            )
        return get_file_signature(temp_path)


def load_project(path: Path, task: Task) -> Project:
    with report_load_errors(path.name):
        if not _is_regular_file(path):
            raise InputError(f"There is no file '{path}'.", code="file_not_found")
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                raise InputError("It is not a RegStudio project, or it is damaged.", code="damaged_file")
            with open_zip(file) as archive:
                sizes = {member.filename: member.file_size for member in archive.infolist()}
                # Without this check, a corrupt name in the central directory looks like an unrelated ZIP.
                if DOCUMENT_NAME not in sizes and starts_with_member(file, DOCUMENT_NAME):
                    raise CorruptProjectError(f"its ZIP directory has no entry for '{DOCUMENT_NAME}'")
                checksum_mismatch = archive.comment != compute_checksum(archive)
                return read_project(partial(open_zip_member, archive), sizes, task, checksum_mismatch)


def _is_regular_file(path: Path) -> bool:
    """Unlike `Path.is_file`, propagate permission and I/O errors."""
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError, NotADirectoryError:
        return False
