"""Atomic file writes: the target is either replaced completely or left unchanged."""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from regstudio.core.errors import InputError
from regstudio.core.file_guard import ProtectedFile, require_unprotected
from regstudio.core.processes import get_process_start_time

# ".<target>.<host>-<pid>-<token>.part". Releases up to 1.1.0 wrote ".<target>.<token>.part".
_PARTIAL_NAME = re.compile(
    r"\.(?P<target>.+)\.(?:(?P<host>[0-9a-f]{8})-(?P<pid>[0-9]{1,9})-)?[0-9a-f]{8}\.part", re.DOTALL
)
_MAX_TARGET_NAME_LENGTH = 40
# The timeout for a partial file whose process cannot be queried, such as one on another host.
_STALE_AFTER_SECONDS = 3600

_active_partial_paths: set[Path] = set()


@contextmanager
def write_atomically(path: Path, protected_files: Iterable[ProtectedFile] = ()) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds.

    Raise InputError if `path` is one of `protected_files`.
    """
    require_unprotected(path, protected_files)
    target = path.resolve()
    # The rename would replace a device or a pipe instead of writing to it.
    if target.exists() and not target.is_file():
        raise InputError(
            f"Cannot write '{path}': it is not a regular file. Choose another name.", code="cannot_write_file"
        )
    target_name = target.name[:_MAX_TARGET_NAME_LENGTH]
    partial_path = (
        target.parent / f".{target_name}.{_get_host_id()}-{os.getpid()}-{secrets.token_hex(4)}.part"
    )
    _remove_stale_partial_files(target.parent, target_name)
    _active_partial_paths.add(partial_path)
    try:
        partial_path.touch(exist_ok=False)
        if target.is_file():
            shutil.copymode(target, partial_path)
        yield partial_path
        with partial_path.open("rb+") as file:
            os.fsync(file.fileno())
        partial_path.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write '{path}': {_describe_write_error(error, target)}", code="cannot_write_file"
        ) from error
    finally:
        with suppress(OSError):
            partial_path.unlink()
        _active_partial_paths.discard(partial_path)


def remove_active_partial_files() -> None:
    """Delete the temporary files of writes in progress. Call it before `os._exit`, which skips cleanup."""
    for partial_path in _active_partial_paths.copy():
        with suppress(OSError):
            partial_path.unlink()


def _get_host_id() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def _remove_stale_partial_files(directory: Path, target_name: str) -> None:
    for partial_path in directory.glob(".*.part"):
        with suppress(OSError):
            if _is_stale(partial_path, target_name):
                partial_path.unlink()


def _is_stale(partial_path: Path, target_name: str) -> bool:
    match = _PARTIAL_NAME.fullmatch(partial_path.name)
    # Without a process ID the name could be another program's, so it must name this target.
    if match is None or (match["pid"] is None and match["target"] != target_name):
        return False
    if match["host"] == _get_host_id():
        return not get_process_start_time(int(match["pid"]))
    return time.time() - partial_path.stat().st_mtime > _STALE_AFTER_SECONDS


def _describe_write_error(error: OSError, target: Path) -> str:
    if isinstance(error, PermissionError):
        return "it is read-only or open in another program. Close it there, or choose another place."
    if isinstance(error, FileNotFoundError) and not target.parent.is_dir():
        return "its folder does not exist."
    return f"{error.strerror or error}. Choose another place."
