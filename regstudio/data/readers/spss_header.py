"""Reads the weight variable from the header of an SPSS file, which pyreadstat does not expose."""

import math
import re
import struct
from typing import Any

_LAYOUT_CODE_OFFSET, _WEIGHT_INDEX_OFFSET = 64, 76
# A string longer than 255 bytes is stored as segments of 256 bytes that hold 252 each.
_MAX_SHORT_STRING, _SEGMENT_CAPACITY, _SEGMENT_ELEMENTS = 255, 252, 32


def find_weight_index(header: bytes, meta: Any) -> int | None:
    """Return the index of the weight in the pyreadstat metadata's `column_names`, or None."""
    is_little_endian = struct.unpack_from("<i", header, _LAYOUT_CODE_OFFSET)[0] in (2, 3)
    # The header counts 8-byte elements from 1, and a string variable has several.
    (weight_element,) = struct.unpack_from("<i" if is_little_endian else ">i", header, _WEIGHT_INDEX_OFFSET)
    element = 1
    for index, name in enumerate(meta.column_names):
        if element == weight_element:
            return index
        match = re.fullmatch(r"A(\d+)", meta.original_variable_types[name] or "")
        width = max(int(match[1]) if match else 0, meta.variable_storage_width[name])
        if match and int(match[1]) > _MAX_SHORT_STRING:
            full_segment_count = math.ceil(int(match[1]) / _SEGMENT_CAPACITY) - 1
            element += full_segment_count * _SEGMENT_ELEMENTS
            width = int(match[1]) - full_segment_count * _SEGMENT_CAPACITY
        element += math.ceil(width / 8)
    return None
