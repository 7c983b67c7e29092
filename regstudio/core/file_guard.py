"""The guard that keeps every writer from replacing an input file, under any path that leads to it."""

import hashlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from regstudio.core.errors import InputError


@dataclass(frozen=True)
class ProtectedFile:
    """A file as it was when it was read. `file_id` and `sha256` identify it after it has moved."""

    path: Path
    # Completes "It holds …" in the error message.
    description: str
    file_id: str | None = None
    size_bytes: int | None = None
    sha256: str | None = None


def get_file_id(status: os.stat_result) -> str:
    """Return the device and inode numbers. It is a string because they can exceed 64 bits on Windows."""
    return f"{status.st_dev}:{status.st_ino}"


def make_protected_file(path: Path, description: str) -> ProtectedFile:
    """Record the present identity of the file at `path`."""
    status = _try_stat(path)
    return ProtectedFile(Path(os.path.realpath(path)), description, status and get_file_id(status))


def require_unprotected(output_path: Path, protected_files: Iterable[ProtectedFile]) -> None:
    """Raise InputError if writing `output_path` would replace one of `protected_files`."""
    target = Path(os.path.realpath(output_path))
    status = _try_stat(target)
    if status is None or not stat.S_ISREG(status.st_mode):
        return
    for protected in dict.fromkeys(protected_files):
        if _is_same_file(target, status, protected):
            raise InputError(
                f"'{output_path}' is also the input: it holds {protected.description}, which would be lost. "
                "Choose another name.",
                code="protected_file",
            )


def _is_same_file(target: Path, status: os.stat_result, protected: ProtectedFile) -> bool:
    # The path may come from someone else's project, and accessing a UNC path sends credentials to its host.
    is_other_share = protected.path.drive.startswith("\\\\") and protected.path.drive != target.drive
    if not is_other_share and (current_status := _try_stat(protected.path)):
        if os.path.samestat(status, current_status):
            return True
        if (
            get_file_id(current_status) == protected.file_id
            and current_status.st_size == protected.size_bytes
        ):
            return False
    # The file may have moved. A deleted file's inode is reused, so a matching ID alone is not enough.
    if get_file_id(status) == protected.file_id and target.name == protected.path.name:
        return True
    if protected.sha256 is None or protected.size_bytes not in (None, status.st_size):
        return False
    try:
        with target.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == protected.sha256
    except OSError as error:
        raise InputError(
            f"Cannot check '{target}' before replacing it: {error.strerror}.", code="cannot_read_file"
        ) from error


def _try_stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError, ValueError:
        return None
