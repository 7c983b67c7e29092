"""Splits a text file into chunks at row boundaries, never inside quotes."""

from collections.abc import Iterator

import numpy as np

from regstudio.core.arrays import Array, Ints
from regstudio.data.readers.text.dialect import Dialect

_MAX_QUOTED_BYTES = 2**23
_TAIL_BYTES = 2**12


def split_at_row_ends(chunks: Iterator[bytes], size: int, dialect: Dialect) -> Iterator[bytes]:
    """Yield chunks of about `size` bytes that end at a row boundary."""
    pending: list[bytes] = []
    pending_size = 0
    for chunk in chunks:
        pending.append(chunk)
        pending_size += len(chunk)
        if pending_size >= size and b"\n" in chunk:
            text = b"".join(pending)
            end = find_last_row_end(text, dialect)
            if not end and pending_size > size + _MAX_QUOTED_BYTES:
                end = text.rfind(b"\n") + 1
            if end:
                yield text[:end]
            pending, pending_size = [text[end:]] * (end < len(text)), len(text) - end
    if pending_size:
        yield b"".join([*pending, b"\n"])


def find_last_row_end(text: bytes, dialect: Dialect) -> int:
    end = text.rfind(b"\n") + 1
    if (last_quote := text.rfind(dialect.quote.encode(), 0, end)) < 0 or _is_closing_quote(
        text, last_quote, dialect
    ):
        return end
    data = np.frombuffer(text, np.uint8, end)
    quote_offsets = _find_quote_offsets(data, dialect)
    if len(quote_offsets) % 2 == 0:
        return end
    line_ends = np.flatnonzero(data == ord("\n"))
    unquoted_ends = line_ends[np.searchsorted(quote_offsets, line_ends) % 2 == 0]
    return int(unquoted_ends[-1]) + 1 if len(unquoted_ends) else 0


def _is_closing_quote(text: bytes, last_quote: int, dialect: Dialect) -> bool:
    """Return whether no quoted cell is open after the offset `last_quote`, judging by the preceding bytes.

    Doubled quotes are ignored, and an unpaired quote that does not start a cell cannot open one.
    """
    quote, tail = dialect.quote.encode(), text[max(0, last_quote - _TAIL_BYTES) : last_quote + 1]
    before, unpaired_quote, _ = tail.replace(2 * quote, b"").rpartition(quote)
    return bool(
        unpaired_quote
        and before
        and not dialect.escape
        and before[-1:] not in f"\n {dialect.separator}".encode()
    )


def _find_quote_offsets(data: Array, dialect: Dialect) -> Ints:
    """Return the offsets of alternating opening and closing quotes. The quote in `5" pipe` is neither."""
    offsets = np.flatnonzero(data == ord(dialect.quote))
    previous_bytes = data[offsets - 1]
    if dialect.escape:
        is_unescaped = previous_bytes != ord(dialect.escape)
        offsets, previous_bytes = offsets[is_unescaped], previous_bytes[is_unescaped]
    starts_cell = np.isin(previous_bytes, list(f"\n{dialect.separator}{' ' * dialect.is_padded}".encode()))
    if (starts_cell | (previous_bytes == ord(dialect.quote)))[::2].all():
        return offsets
    quote_offsets: list[int] = []
    for offset, can_open in zip(offsets.tolist(), starts_cell.tolist(), strict=True):
        if can_open or len(quote_offsets) % 2 or quote_offsets[-1:] == [offset - 1]:
            quote_offsets.append(offset)
    return np.array(quote_offsets, np.intp)
