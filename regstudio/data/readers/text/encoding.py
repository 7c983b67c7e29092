"""Detects the encoding of a text file and transcodes it to a UTF-8 stream."""

import codecs
import hashlib
import re
from collections.abc import Callable, Iterator
from itertools import islice
from string.templatelib import Template
from typing import BinaryIO

import numpy as np

from regstudio.core import limits
from regstudio.core.errors import InputError
from regstudio.core.notes import make_note
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.readers.text.code_pages import SAMPLE_LINES_KEY, get_locale_code_page

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
_CHUNK_BYTES = 2**20
# In GB18030, a digit or a sign can be part of a character.
_WORD = re.compile(rb"(?:[\x81-\xfe][0-9@-\xff]|[A-Za-z\x80-\xff])+")
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x19]")
_SAMPLE_LINES = 1_000
_PREVIEW_LINES = 10
_PREVIEW_LINE_BYTES = 1_000


def detect_encoding(raw: bytes, context: ReadContext) -> str:
    import chardet

    # More code pages than the user's own would make chardet misread Western files.
    candidates = (*ENCODINGS, *filter(None, [get_locale_code_page()]))
    encoding = chardet.detect(
        raw if b"\0" in raw else _extract_non_ascii_words(raw), include_encodings=candidates
    )["encoding"]
    if encoding is None and not _CONTROL_BYTE.search(raw):
        raise _make_encoding_error(t"The encoding of '{context.name}' is not recognised.", raw, context)
    if encoding is None:
        raise InputError(
            f"'{context.name}' is not a table that can be read. Save it as CSV or xlsx.",
            code="unsupported_format",
        )
    name = codecs.lookup(encoding).name
    note = make_note(
        "encoding",
        t"The text is read as {name}.",
        "If letters look wrong, choose another encoding",
        "--encoding",
    )
    if not name.startswith("utf") and note not in context.notes:
        context.notes.append(note)
    return name


def _make_encoding_error(statement: Template, raw: bytes, context: ReadContext) -> ReadOptionError:
    note = make_note("wrong_encoding", statement, "Save it as UTF-8, or choose its encoding", "--encoding")
    sample = context.reader_metadata.get(SAMPLE_LINES_KEY) or _sample_lines(raw, is_file_start=False)
    return ReadOptionError(note, {SAMPLE_LINES_KEY: sample})


def _sample_lines(raw: bytes, is_file_start: bool) -> list[list[int | str]]:
    """Return the value for `SAMPLE_LINES_KEY`. Line numbers are negative unless `is_file_start`."""
    numbered = ((number, line) for number, line in enumerate(raw.splitlines(), 1) if not line.isascii())
    return [
        [number if is_file_start else -number, _shorten_line(line).decode("latin-1")]
        for number, line in islice(numbered, _PREVIEW_LINES)
    ]


def _shorten_line(line: bytes) -> bytes:
    if len(line) <= _PREVIEW_LINE_BYTES:
        return line
    # Whole words, so that no multibyte character is split.
    return b",".join(islice((word for word in _WORD.findall(line) if not word.isascii()), 20))


def _extract_non_ascii_words(raw: bytes) -> bytes:
    """Return the unique non-ASCII words. chardet models prose, so digits and repeats would mislead it."""
    lines = b" ".join([line for line in raw.splitlines() if not line.isascii()][:_SAMPLE_LINES])
    words = b" ".join(word for word in dict.fromkeys(_WORD.findall(lines)) if not word.isascii())
    # Append no space if the chunk may end inside a multibyte character.
    return words + b" " * (raw[-1] < 128 or len(raw) < _CHUNK_BYTES)


class Utf8Stream:
    def __init__(self, file: BinaryIO, context: ReadContext) -> None:
        self._file, self._context = file, context
        # None until the first non-ASCII byte is read.
        self.encoding = context.options.encoding if context.path else "utf-8"
        self.size = file.seek(0, 2)
        self.position = 0
        # Applied to complete lines before they are yielded.
        self.line_transform: Callable[[bytes], bytes] | None = None

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the file from its start, with newlines normalized to \\n. Record its SHA-256 at the end."""
        if self.line_transform is None:
            yield from self._iter_decoded()
            return
        pending = b""
        for chunk in self._iter_decoded():
            lines, end, pending = (pending + chunk).rpartition(b"\n")
            yield self.line_transform(lines + end)
        yield self.line_transform(pending)

    def read_all(self, memory_per_byte: int) -> bytes:
        """Return the whole text, for a parser that needs `memory_per_byte` times its size in memory."""
        context = self._context
        limits.require_memory(self.size * memory_per_byte, f"Reading '{context.name}'", "Export it as CSV.")
        content = b"".join(self.iter_chunks())
        if not content.strip():
            raise context.make_empty_error()
        context.reader_metadata["encoding"] = self.encoding or "utf-8"
        return content

    def _iter_decoded(self) -> Iterator[bytes]:
        digest = hashlib.sha256()
        decoder, is_sampled = None, False
        pending = b""
        self.position = self._file.seek(0)
        while True:
            raw = self._read_lines()
            is_first, self.position = not self.position, self.position + len(raw)
            if self._context.sha256 is None:
                digest.update(raw)
            if decoder is None and (not raw.isascii() or (is_first and (self.encoding or b"\0" in raw))):
                self.encoding = self.encoding or detect_encoding(raw, self._context)
                decoder = codecs.getincrementaldecoder(self.encoding)()
            if not is_sampled and decoder and not raw.isascii():
                is_sampled = True
                if not codecs.lookup(str(self.encoding)).name.startswith("utf"):
                    self._context.reader_metadata[SAMPLE_LINES_KEY] = _sample_lines(raw, is_first)
            text = pending + (self._decode_chunk(decoder, raw) if decoder else raw)
            text, pending = (text[:-1], b"\r") if raw and text.endswith(b"\r") else (text, b"")
            if b"\r" in text:
                text = _normalize_newlines(text)
            yield text.removeprefix(codecs.BOM_UTF8) if is_first else text
            if not raw:
                self._context.sha256 = self._context.sha256 or digest.hexdigest()
                return

    def _read_lines(self) -> bytes:
        """Read a chunk that ends at a newline, so that no word is split and chunking needs no copy."""
        self._file.seek(self.position + _CHUNK_BYTES)
        remainder_size = len(self._file.readline(_CHUNK_BYTES))
        self._file.seek(self.position)
        return self._file.read(_CHUNK_BYTES + remainder_size)

    def _decode_chunk(self, decoder: codecs.IncrementalDecoder, raw: bytes) -> bytes:
        try:
            pending = decoder.getstate()[0]
            text = decoder.decode(raw, final=not raw)
            is_unchanged = (
                self.encoding in ("utf-8", "utf-8-sig") and not pending and not decoder.getstate()[0]
            )
            return raw if is_unchanged else text.encode()
        except UnicodeError:
            statement = t"'{self._context.name}' is not {self.encoding} text throughout."
            raise _make_encoding_error(statement, raw, self._context) from None


def _normalize_newlines(text: bytes) -> bytes:
    """Convert CRLF and CR to LF. Deleting CR, where possible, is ten times faster than replacing CRLF."""
    data = np.frombuffer(text, np.uint8)
    if text.endswith(b"\r") or ((data[:-1] == ord("\r")) & (data[1:] != ord("\n"))).any():
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.replace(b"\r", b"")
