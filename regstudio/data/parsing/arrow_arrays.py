"""Operations on Arrow arrays of text cells."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regstudio.core.arrays import Array, Floats, Ints, Mask

# An Arrow array of large strings. A null is an empty cell.
Strings = Any
# Strings, or a dictionary array over non-null Strings. The dictionary may have duplicate or unused entries.
Cells = Any
_MIN_PREFIX_SORT_CELLS = 5_000
_WHITESPACE = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"
_PREFIX_MASKS = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


def make_strings(texts: Iterable[str]) -> Strings:
    # Arrow rejects lone surrogates, so they are replaced first.
    return pa.array([text.encode("utf-8", "replace") for text in texts], pa.large_string())


def from_bytes(offsets: Ints, data: Array) -> Strings:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def to_bytes(cells: Strings) -> tuple[Ints, Array]:
    """Return the start offsets of `cells`, followed by the end offset, and their concatenated bytes."""
    if not len(cells):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    _, offset_buffer, data = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(cells) + 1, 8 * cells.offset)
    cell_bytes = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, cell_bytes


def concatenate_arrays(chunks: Sequence[Any]) -> Any:
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def make_dictionary_array(codes: Array, dictionary: Strings) -> Cells:
    return pa.DictionaryArray.from_arrays(codes, dictionary, safe=False)


def is_dictionary_encoded(cells: Cells) -> bool:
    return isinstance(cells, pa.DictionaryArray)


def decode_dictionary(cells: Cells) -> Strings:
    return cells.dictionary_decode() if is_dictionary_encoded(cells) else cells


def concatenate_cells(chunks: Sequence[Cells]) -> Cells:
    """Concatenate `chunks` without unifying their dictionaries as Arrow would; label encoding does that."""
    if not any(map(is_dictionary_encoded, chunks)):
        return concatenate_arrays(chunks)
    sizes = [len(chunk.dictionary if is_dictionary_encoded(chunk) else chunk) for chunk in chunks]
    row_count = sum(map(len, chunks))
    if sum(sizes) > 0.6 * row_count:
        return concatenate_arrays([decode_dictionary(chunk) for chunk in chunks]).cast(pa.large_string())
    codes, dictionaries, row, code_offset = np.empty(row_count, np.int32), [], 0, 0
    for chunk, size in zip(chunks, sizes, strict=True):
        indices, dictionary = (
            (chunk.indices, chunk.dictionary) if is_dictionary_encoded(chunk) else (None, chunk)
        )
        chunk_codes = (
            np.arange(size, dtype=np.int32)
            if indices is None
            else to_numpy(indices, np.int32, sum(sizes) - code_offset)
        )
        np.add(chunk_codes, code_offset, out=codes[row : row + len(chunk)])
        dictionaries.append(dictionary)
        row, code_offset = row + len(chunk), code_offset + size
    # The last dictionary entry, "", represents nulls.
    return make_dictionary_array(
        codes,
        concatenate_arrays([concatenate_arrays(dictionaries).cast(pa.large_string()), make_strings([""])]),
    )


def to_numpy(array: Any, dtype: type[np.generic], fill_value: float) -> Array:
    return np.asarray(array.fill_null(fill_value) if array.null_count else array, dtype)


def to_floats(array: Any) -> Floats:
    """Cast numbers or plain numeric strings to float64. Raise ArrowInvalid for any other text."""
    return np.asarray(array.cast(pa.float64(), safe=False))


def is_in(cells: Strings, texts: Iterable[str]) -> Mask:
    return np.asarray(pc.is_in(cells, value_set=make_strings(texts)))


def find_rows_in(cells: Cells, texts: Collection[str]) -> Ints:
    """Return the indices of the cells whose trimmed text is in `texts`. A null counts as "".

    Most cells are rejected by their first byte.
    """
    if is_dictionary_encoded(cells):
        codes, dictionary = encode_dictionary(cells)
        is_match = np.zeros(len(dictionary), bool)
        is_match[find_rows_in(dictionary, texts)] = True
        return np.flatnonzero(is_match[codes] if is_match.any() else is_match)
    offsets, data = to_bytes(cells)
    is_first_byte = np.zeros(256, bool)
    is_first_byte[[text.encode()[0] for text in (*texts, *_WHITESPACE) if text]] = True
    mask = offsets[1:] == offsets[:-1]
    if len(data):
        mask |= is_first_byte[data.take(offsets[:-1], mode="clip")]
    nulls = np.asarray(cells.is_null()) if cells.null_count else np.False_
    rows = np.flatnonzero(mask & ~nulls)
    mask[rows] = is_in(trim_whitespace(cells.take(rows)), texts)
    return np.flatnonzero(mask | nulls if "" in texts else mask & ~nulls)


def mask_nulls(cells: Strings, mask: Mask) -> Strings:
    """Return `cells` with nulls where `mask` is True."""
    return pc.if_else(mask, None, cells)


def encode_dictionary(cells: Cells) -> tuple[Array, Strings]:
    """Return each cell's index in the dictionary (-1 for a null), and the dictionary."""
    encoded = cells if is_dictionary_encoded(cells) else cells.dictionary_encode()
    return to_numpy(encoded.indices, np.int32, -1), encoded.dictionary


def compute_sort_order(cells: Strings) -> Ints:
    """Return the indices that sort `cells`, which must have no nulls.

    The 8 bytes after the common prefix are sorted as integers, which is much faster than comparing strings.
    Only ties are compared as strings.
    """
    if len(cells) < _MIN_PREFIX_SORT_CELLS:
        return to_numpy(pc.sort_indices(cells), np.int64, 0)
    min_text, max_text = (text.encode() for text in pc.min_max(cells).as_py().values())
    prefix_length = next(
        (index for index, byte in enumerate(min_text) if byte != max_text[index]), len(min_text)
    )
    offsets, data = to_bytes(cells)
    windows = np.ndarray(len(data) + 1, ">u8", np.append(data, np.zeros(8, np.uint8)), strides=(1,))
    keys = (
        windows[offsets[:-1] + prefix_length] & _PREFIX_MASKS[np.minimum(np.diff(offsets) - prefix_length, 8)]
    )
    order = np.argsort(keys)
    equals_next = np.diff(keys[order]) == 0
    tie_indices = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    tied_rows = order[tie_indices]
    order[tie_indices] = tied_rows[to_numpy(pc.sort_indices(cells.take(tied_rows)), np.int64, 0)]
    return order


def trim_whitespace(cells: Strings) -> Strings:
    return pc.utf8_trim(cells, _WHITESPACE)
