"""Attributes a failure to load a project to the file, the machine or the program.

Only `CorruptProjectError` is reported as damage, and it is raised only on evidence from the file's content.
"""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError

from regstudio.core.errors import Cancelled, InputError
from regstudio.project.storage.encode import CorruptProjectError

MEMORY_HINT = "Close other programs, or open it on a computer with more memory."

# Raised only by corrupt ZIP structures or compressed streams.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError)
# What zipfile, json and NumPy's header parser raise for malformed bytes.
_PARSE_ERRORS = (
    ValueError,
    OverflowError,
    NotImplementedError,
    RecursionError,
    SyntaxError,
    TokenError,
    struct.error,
)
# No file content causes these. RuntimeError includes importlib's _DeadlockError and a failed thread start.
_CONTENT_INDEPENDENT_ERRORS = (Cancelled, ImportError, MemoryError, NameError, OSError, RuntimeError)


@contextmanager
def report_load_errors(file_name: str) -> Iterator[None]:
    """Convert damage and resource errors to an InputError that names the cause. Bugs propagate."""
    prefix = f"Cannot open '{file_name}'."
    try:
        try:
            yield
        except _ZIP_ERRORS as error:
            # zipfile converts an OSError from reading the central directory to BadZipFile.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise CorruptProjectError from error
    except CorruptProjectError as error:
        detail = f": {error}" if str(error) else ""
        raise InputError(
            f"{prefix} It is damaged{detail}. Use a backup, or ask for another copy.", code="damaged_file"
        ) from error
    except InputError as error:
        raise InputError(f"{prefix} {error}", code=error.code) from error
    except MemoryError as error:
        raise InputError(f"{prefix} The memory ran out. {MEMORY_HINT}", code="out_of_memory") from error
    except OSError as error:
        raise InputError(
            f"{prefix} The operating system reported: {error.strerror or error}.", code="cannot_read_file"
        ) from error


@contextmanager
def convert_parse_errors() -> Iterator[None]:
    """Convert parse errors to CorruptProjectError. Wrap only a library's parser, so that bugs propagate."""
    try:
        yield
    except _PARSE_ERRORS as error:
        raise CorruptProjectError from error


@contextmanager
def classify_errors(subject: str, is_modified: bool) -> Iterator[None]:
    """Wrap our own code while it processes `subject`, a part of the loaded content.

    An IndexError there can mean invalid content or a bug. It counts as damage only if `is_modified`, that
    is, if the checksum shows that the file changed after RegStudio wrote it.
    """
    try:
        yield
    except Exception as error:
        has_known_cause = isinstance(
            error, (CorruptProjectError, InputError, *_ZIP_ERRORS, *_CONTENT_INDEPENDENT_ERRORS)
        )
        # RecursionError is a RuntimeError, but deeply nested content causes it.
        if has_known_cause and not isinstance(error, RecursionError):
            raise
        cause = f"{type(error).__name__}: {str(error)[:100]}"
        if is_modified:
            raise CorruptProjectError(f"{subject} is not valid ({cause})") from error
        raise InputError(
            f"RegStudio failed to load {subject} ({cause}). "
            "This may be a bug in RegStudio: keep the file, and report this message.",
            code="internal_error",
        ) from error
