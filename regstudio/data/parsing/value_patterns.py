"""Groups cells by digit pattern, for vectorized parsing.

Replacing every digit with 9 reduces a million cells such as '$1,234.50' to a few patterns such as
'$9,999.99'. Each pattern is matched once in Python, and the digits of its cells are extracted with NumPy.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.task import Task
from regstudio.data.parsing import arrow_arrays

_DIGIT_TRANSLATION = bytes.maketrans(b"012345678", b"9" * 9)
_DIGIT_LOOKUP = np.frombuffer(_DIGIT_TRANSLATION, np.uint8)
_FULL_WIDTH_LEAD_BYTE = 0xEF
_MAX_GROUP_ROWS = 200_000
ZERO = ord("0")


@dataclass(frozen=True)
class PatternGroup:
    pattern: str
    rows: Ints
    _data: Array
    _starts: Ints
    _task: Task

    def extract_characters(self, indices: list[int]) -> Array:
        """Return the ASCII bytes at the character `indices` of the pattern, with one row per cell."""
        self._task.check_cancelled()
        byte_offsets = (
            indices if self.pattern.isascii() else [len(self.pattern[:index].encode()) for index in indices]
        )
        windows = sliding_window_view(self._data, len(self.pattern.encode()))
        return np.ascontiguousarray(windows[self._starts[self.rows]][:, byte_offsets])

    def parse_integers(self, span: tuple[int, int]) -> Ints:
        digits = self.extract_characters(list(range(*span))).astype(np.int64) - ZERO
        values: Ints = digits @ 10 ** np.arange(digits.shape[1] - 1, -1, -1)
        return values

    def parse_floats(self, indices: Iterable[int], exponent: int = 0) -> Floats:
        """Return the number at the character `indices`, with either decimal mark, times 10^`exponent`."""
        text = self.extract_characters(list(indices))
        text[text == ord(",")] = ord(".")
        if exponent:
            # Appending "e-2" parses 7.3 % as exactly 0.073, whereas dividing by 100 adds a rounding error.
            suffix = np.frombuffer(f"e{exponent}".encode(), np.uint8)
            text = np.hstack([text, np.broadcast_to(suffix, (len(text), len(suffix)))])
        offsets = np.arange(len(text) + 1) * text.shape[1]
        return arrow_arrays.to_floats(arrow_arrays.from_bytes(offsets, text.ravel()))


def to_pattern(text: str) -> str:
    return text.encode("utf-8", "replace").translate(_DIGIT_TRANSLATION).decode()


def group_by_pattern(cells: arrow_arrays.Strings, task: Task) -> Iterator[PatternGroup]:
    """Yield the non-null cells grouped by pattern, at most `_MAX_GROUP_ROWS` per group."""
    offsets, data = arrow_arrays.to_bytes(cells)
    if (data == _FULL_WIDTH_LEAD_BYTE).any():
        offsets, data = arrow_arrays.to_bytes(pc.utf8_normalize(cells, "NFKC"))
    codes, patterns = arrow_arrays.encode_dictionary(arrow_arrays.from_bytes(offsets, _DIGIT_LOOKUP[data]))
    codes = np.where(cells.is_null(), len(patterns), codes)
    # NumPy uses radix sort for 16-bit integers.
    order = np.argsort(codes.astype(np.uint16) if len(patterns) < 2**16 else codes, kind="stable")
    ends = np.cumsum(np.bincount(codes, minlength=len(patterns))).tolist()
    for pattern, start, end in zip(patterns.to_pylist(), [0, *ends], ends, strict=False):
        for chunk_start in range(start, end, _MAX_GROUP_ROWS):
            yield PatternGroup(
                pattern, order[chunk_start : min(end, chunk_start + _MAX_GROUP_ROWS)], data, offsets, task
            )
