"""Detects a file's format from its leading bytes and its suffix."""

import re
import zipfile
from pathlib import Path
from typing import BinaryIO

from regstudio.data.readers import options

# The names of the standard library's modules, and "zip".
COMPRESSIONS = ("gzip", "bz2", "lzma", "zip")
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]1AY&SY",
    "lzma": rb"\xfd7zXZ\0",
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1",
    "feather": rb"ARROW1\0\0",
    "sqlite": rb"SQLite format 3\0",
    "r": rb"RD[ABX][23]\n[ABX]\n|X\n\0\0\0[\2\3]",
}
# Matched after the byte order mark and NUL bytes are removed, so that they also match UTF-16.
_TEXT_SIGNATURES = {
    "html": rb"(?i)\s*<(?:[?!]|(?:html|head|body|meta|style|table|div)[\s>])",
    "json": rb'\s*(?:\[\s*)?\{\s*"',
}
# The format of a file without a signature. '.xls' is absent because such exports are often text.
_SUFFIXES = {
    "workbook": set(options.WORKBOOK_EXTENSIONS) - {".xls"},
    "zip": (".zip",),
    "json": options.JSON_EXTENSIONS,
    "html": options.HTML_EXTENSIONS,
    "feather": options.FEATHER_EXTENSIONS,
    "r": options.R_EXTENSIONS,
    "sqlite": options.SQLITE_EXTENSIONS,
}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml", "xl/workbook.xml"}
_HEAD_BYTES = 4096


def detect_format(path: Path, file: BinaryIO) -> str:
    """Return the file format. A signature overrides most suffixes, because exports are often misnamed."""
    head, suffix = file.read(_HEAD_BYTES), path.suffix.lower()
    file_format = next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, head)), None)
    if file_format == "zip" and (suffix in options.WORKBOOK_EXTENSIONS or _has_workbook_members(file)):
        file_format = "workbook"
    file.seek(0)
    if suffix in options.STATISTICAL_EXTENSIONS:
        return "statistical"
    if suffix in options.PARQUET_EXTENSIONS:
        return "parquet"
    text = head.lstrip(b"\xef\xbb\xbf\xfe\xff").replace(b"\0", b"")
    return (
        file_format
        or next((name for name, pattern in _TEXT_SIGNATURES.items() if re.match(pattern, text)), None)
        or next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), "delimited")
    )


def _has_workbook_members(file: BinaryIO) -> bool:
    try:
        return not _WORKBOOK_MEMBERS.isdisjoint(zipfile.ZipFile(file).namelist())
    except zipfile.BadZipFile, NotImplementedError, UnicodeError:
        return False
