"""Splits delimited text and parses its numbers in one pass, with correct rounding.

It handles only regular, machine-written text. Otherwise it returns SCAN_FAILED, and the caller uses a general
parser.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from regstudio.core.arrays import Array, Floats, Ints, Mask
from regstudio.solvers.jit import compile_kernel

SCAN_FAILED = -1
_NEWLINE, _SPACE, _QUOTE, _MINUS, _PLUS, _ZERO, _LOWER_E, _N, _A = b'\n "-+0eNA'
_LOWER_CASE = 0x20
_MAX_POWER, _MAX_DIGITS = 250, 19
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])
_POWERS_OF_TWO = 2.0 ** np.arange(-64, 12)
_TEN, _HALF_WORD, _LOW_HALF, _ONE = np.uint64(10), np.uint64(32), np.uint64(2**32 - 1), np.uint64(1)
_MAX_EXACT_INTEGER = np.uint64(2**53)


def _compute_leading_bits(power: int) -> tuple[int, float]:
    """Return the leading 64 bits of 10**power, truncated, and their scale factor multiplied by 2**64."""
    scaled = 10**power << 1000 if power >= 0 else (1 << 1000) // 10**-power
    shift = scaled.bit_length() - 64
    return scaled >> shift, math.ldexp(1.0, shift - 1000 + 64)


_POWER_TABLE = [_compute_leading_bits(power) for power in range(-_MAX_POWER, _MAX_POWER + 1)]
_POWER_BITS = np.array([bits for bits, _ in _POWER_TABLE], np.uint64)
_POWER_SCALES = np.array([scale for _, scale in _POWER_TABLE])


@compile_kernel(_nrt=False)
def _round_to_float(digits: np.uint64, power: np.int64) -> float:
    """Return the float nearest to digits × 10**power (Eisel-Lemire), or NaN if 64 bits cannot decide it."""
    if digits == 0 or abs(power) > _MAX_POWER:
        return 0.0 if digits == 0 else np.nan
    zeros: np.uint64 = leading_zeros(digits)
    a, b = digits << zeros, _POWER_BITS[power + _MAX_POWER]
    a_high, a_low, b_high, b_low = a >> _HALF_WORD, a & _LOW_HALF, b >> _HALF_WORD, b & _LOW_HALF
    first = a_high * b_low + (a_low * b_low >> _HALF_WORD)
    second = a_low * b_high + (first & _LOW_HALF)
    product = a_high * b_high + (first >> _HALF_WORD) + (second >> _HALF_WORD)
    extra_bits = _TEN + (product >> np.uint64(63))
    remainder, half = product & ((_ONE << extra_bits) - _ONE), _ONE << (extra_bits - _ONE)
    # The exact product exceeds `product` by less than 2, so the rounding is undecidable near `half`.
    if remainder == half or remainder + _ONE == half:
        return np.nan
    rounded = np.int64(product >> extra_bits) + (remainder > half)
    return float(
        rounded
        * _POWERS_OF_TWO[64 + np.int64(extra_bits) - np.int64(zeros)]
        * _POWER_SCALES[power + _MAX_POWER]
    )


@compile_kernel(_nrt=False)
def scan_rows(
    text: Array,
    separator: int,
    decimal: int,
    slots: Ints,
    numbers: Floats,
    spans: Ints,
    fallback_cells: Ints,
    is_short_row: Mask,
) -> tuple[int, int]:
    """Fill `numbers[slot]` for each column whose slot is nonnegative, and `spans[~slot]` for the others.

    `text` must end with a newline. A cell that is not a plain number, or whose rounding is undecidable, is
    appended to `fallback_cells` as (slot, row, start, end). Rows with too few cells are marked in
    `is_short_row`. Return the row count, or SCAN_FAILED, and the number of fallback cells.
    """
    # Unsigned, so that Numba omits the check for negative indices.
    offset, size = np.uint64(0), np.uint64(len(text))
    row = fallback_count = 0
    while offset < size:
        if text[offset] == _NEWLINE:
            offset += _ONE
            continue
        if row == len(is_short_row):
            return SCAN_FAILED, 0
        for column in range(len(slots)):
            if column and text[offset] == separator:
                offset += _ONE
            elif column:
                is_short_row[row] = True
            while text[offset] == _SPACE:
                offset += _ONE
            if separator == _SPACE and text[offset] == _NEWLINE:
                return SCAN_FAILED, 0
            slot, start = slots[column], offset
            if slot < 0:
                offset = _find_cell_end(text, offset, separator)
                spans[~slot, row, 0], spans[~slot, row, 1] = start, offset
                continue
            if text[offset] == separator or text[offset] == _NEWLINE:
                numbers[slot, row] = np.nan
                continue
            value, offset = _parse_number(text, offset, decimal)
            if value != value or (text[offset] != separator and text[offset] != _NEWLINE):
                offset = _find_cell_end(text, start, separator)
                value, is_parsed = _parse_padded_number(text, start, offset, decimal)
                if not is_parsed:
                    if fallback_count == len(fallback_cells):
                        return SCAN_FAILED, 0
                    fallback_cells[fallback_count, 0], fallback_cells[fallback_count, 1] = slot, row
                    fallback_cells[fallback_count, 2], fallback_cells[fallback_count, 3] = start, offset
                    fallback_count += 1
            numbers[slot, row] = value
        while text[offset] == separator:
            offset += _ONE
        if text[offset] != _NEWLINE:
            return SCAN_FAILED, 0
        row += 1
    return row, fallback_count


@compile_kernel(_nrt=False)
def _parse_padded_number(text: Array, start: np.uint64, end: np.uint64, decimal: int) -> tuple[float, bool]:
    """Parse a cell that is empty, NA, or a quoted or space-padded number. Return (value, is_parsed)."""
    while end > start and text[end - _ONE] == _SPACE:
        end -= _ONE
    if end > start + _ONE and text[start] == _QUOTE and text[end - _ONE] == _QUOTE:
        start, end = start + _ONE, end - _ONE
    if end == start or (end == start + _ONE + _ONE and text[start] == _N and text[start + _ONE] == _A):
        return np.nan, True
    value, offset = _parse_number(text, start, decimal)
    return value, value == value and offset == end


@compile_kernel(forceinline=True, _nrt=False)
def _find_cell_end(text: Array, offset: np.uint64, separator: int) -> np.uint64:
    end = np.uint64(len(text) - 1)
    while text[offset] == _QUOTE:
        offset += _ONE
        while offset < end and text[offset] != _QUOTE:
            offset += _ONE
        offset = min(offset + _ONE, end)
    while text[offset] != separator and text[offset] != _NEWLINE:
        offset += _ONE
    return offset


@compile_kernel(forceinline=True, _nrt=False)
def _parse_digits(text: Array, offset: np.uint64, value: np.uint64) -> tuple[np.uint64, np.uint64]:
    while True:
        digit = np.uint64(text[offset]) - np.uint64(_ZERO)
        if digit >= _TEN:
            return value, offset
        value, offset = value * _TEN + digit, offset + _ONE


@compile_kernel(forceinline=True, _nrt=False)
def _parse_number(text: Array, offset: np.uint64, decimal: int) -> tuple[float, np.uint64]:
    negative = text[offset] == _MINUS
    first = offset + np.uint64(negative)
    digits, offset = _parse_digits(text, first, np.uint64(0))
    count, power = np.int64(offset - first), np.int64(0)
    if text[offset] == decimal:
        point = offset + _ONE
        digits, offset = _parse_digits(text, point, digits)
        power = -np.int64(offset - point)
        count -= power
        if count > _MAX_DIGITS:
            while text[first] == _ZERO or first + _ONE == point:
                count, first = count - (text[first] == _ZERO), first + _ONE
    elif (count > 1 and text[first] == _ZERO) or count > 15:
        count = np.int64(0)
    if text[offset] | _LOWER_CASE == _LOWER_E:
        sign = text[offset + _ONE]
        first = offset + _ONE + np.uint64((sign == _MINUS) | (sign == _PLUS))
        exponent, offset = _parse_digits(text, first, np.uint64(0))
        power += -np.int64(exponent) if sign == _MINUS else np.int64(exponent)
        count *= 0 < np.int64(offset - first) <= 3
    if not 0 < count <= _MAX_DIGITS:
        return np.nan, offset
    if digits <= _MAX_EXACT_INTEGER and -len(_EXACT_POWERS) < power <= 0:
        value = np.int64(digits) / _EXACT_POWERS[np.uint64(-power)]
    else:
        value = _round_to_float(digits, power)
    return value * (1 - 2 * negative), offset


@compile_kernel(_nrt=False)
def copy_cells(text: Array, spans: Ints, counts: Ints, offsets: Ints, output: Array) -> None:
    """Copy the first `counts[column]` cells of each column to `output`, unquoted, and fill `offsets`."""
    size, cell = np.uint64(0), 0
    for column in range(len(spans)):
        for row in range(counts[column]):
            offset, end = np.uint64(spans[column, row, 0]), np.uint64(spans[column, row, 1])
            offsets[cell], cell = size, cell + 1
            quoted = offset < end and text[offset] == _QUOTE
            offset += np.uint64(quoted)
            while offset < end:
                if quoted and text[offset] == _QUOTE:
                    offset += _ONE
                    quoted = offset < end and text[offset] == _QUOTE
                    if not quoted:
                        continue
                output[size] = text[offset]
                size, offset = size + _ONE, offset + _ONE
    offsets[cell] = size
