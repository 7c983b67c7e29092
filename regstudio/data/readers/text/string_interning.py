"""Deduplicates the cells of a text buffer with an open-addressing hash table on their bytes."""

import numpy as np

from regstudio.core.arrays import Array, Ints
from regstudio.solvers.jit import compile_kernel

_WORD_BYTES, _HASH_MULTIPLIER = np.uint64(8), np.uint64(0x9E37_79B9_7F4A_7C15)
_ONE, _HALF_WORD, _DROPPED_BITS = np.uint64(1), np.uint64(32), np.uint64(48)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
HASH_SLOTS = 2**16
_PROBED_CELLS = 2_048


@compile_kernel(_nrt=False)
def intern_columns(words: Array, spans: Ints, slots: Array, keys: Array, codes: Array, counts: Ints) -> None:
    for column in range(len(spans)):
        counts[column] = _intern_cells(words, spans[column], slots, keys, codes[column])


@compile_kernel(_nrt=False)
def _intern_cells(words: Array, spans: Ints, slots: Array, keys: Array, codes: Array) -> int:
    """Fill `codes` with dictionary indices, move the unique `spans` to the front and return their count.

    `words[n]` holds the 8 bytes of the text at offset n. `slots` and `keys` are scratch buffers. Cells in the
    last 7 bytes of the text are not deduplicated, nor are the remaining cells once duplicates prove rare.
    """
    slots[:] = 0
    count, limit = np.uint64(0), np.uint64(len(words))
    for row in range(len(codes)):
        start, end = np.uint64(spans[row, 0]), np.uint64(spans[row, 1])
        code, size = count, end - start
        if start < limit and count < HASH_SLOTS // 2 and (count < _PROBED_CELLS or count < row - row // 20):
            # The size and the first and last 8 bytes uniquely identify a cell of up to 16 bytes.
            head_size = min(size, _WORD_BYTES)
            head, tail = words[start] & _LOW_BYTES[head_size], words[end - head_size] & _LOW_BYTES[head_size]
            digest, offset = (head + size) * _HASH_MULTIPLIER, start + _WORD_BYTES
            while offset + _WORD_BYTES < end:
                digest, offset = (
                    (digest ^ digest >> _HALF_WORD ^ words[offset]) * _HASH_MULTIPLIER,
                    offset + _WORD_BYTES,
                )
            slot = (digest ^ digest >> _HALF_WORD ^ tail) * _HASH_MULTIPLIER >> _DROPPED_BITS
            while slots[slot]:
                other = np.uint64(slots[slot]) - _ONE
                if (keys[other, 0] ^ head) | (keys[other, 1] ^ tail) | (keys[other, 2] ^ size) == 0:
                    offset, other_start = _WORD_BYTES, np.uint64(spans[other, 0])
                    while (
                        offset + _WORD_BYTES < size and words[start + offset] == words[other_start + offset]
                    ):
                        offset += _WORD_BYTES
                    if offset + _WORD_BYTES >= size:
                        code = other
                        break
                slot = (slot + _ONE) & np.uint64(HASH_SLOTS - 1)
            if code == count:
                slots[slot], keys[count, 0], keys[count, 1], keys[count, 2] = count + _ONE, head, tail, size
        codes[row] = code
        if code == count:
            spans[count, 0], spans[count, 1] = start, end
            count += _ONE
    return int(count)
