"""Reading the ZIP files of projects and autosaves, with corrupt structures raised as CorruptProjectError."""

import zipfile
import zlib
from typing import IO

from regstudio.project.storage.encode import CorruptProjectError
from regstudio.project.storage.load_errors import convert_parse_errors

# General-purpose flag bits 0, 5 and 6: encryption and patched data.
_UNSUPPORTED_FLAGS = 0b110_0001
# A local file header has fixed-size fields of this total length, followed by the member's name.
_LOCAL_HEADER_BYTES = 30


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    with convert_parse_errors():
        archive = zipfile.ZipFile(file)
    for member in archive.infolist():
        is_supported = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_supported or member.flag_bits & _UNSUPPORTED_FLAGS:
            raise CorruptProjectError(
                f"member {member.filename[:60]!r} is encrypted or uses an unsupported compression method"
            )
        # A seek to such an offset would raise OSError, which is attributed to the machine.
        if not 0 <= member.header_offset <= archive.start_dir:
            raise CorruptProjectError(f"the offset of member {member.filename[:60]!r} is out of range")
    return archive


def open_zip_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    with convert_parse_errors():
        return archive.open(name)


def starts_with_member(file: IO[bytes], name: str) -> bool:
    """Return whether the first local header of the ZIP `file` has `name`, ignoring the central directory."""
    expected = name.encode()
    file.seek(0)
    header = file.read(_LOCAL_HEADER_BYTES + len(expected))
    # The header stores the length of the name at offset 26.
    return (
        int.from_bytes(header[26:28], "little") == len(expected) and header[_LOCAL_HEADER_BYTES:] == expected
    )


def compute_checksum(archive: zipfile.ZipFile) -> bytes:
    """Return a checksum of the members' names and CRCs, which changes if another program edits a member."""
    entries = sorted(f"{member.filename}:{member.CRC:08x}" for member in archive.infolist())
    return b"crc32:%08x" % zlib.crc32("\n".join(entries).encode())
