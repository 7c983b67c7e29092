"""Extends rdata's parser to the objects that saved workspaces contain, and speeds up its strings."""

import io
import re
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, parse_data
from rdata.parser._parser import BYTECODE_SPECIAL_SET, parse_r_object_info
from rdata.parser._xdr import ParserXDR

_XDR_HEADER = re.compile(rb"(?:RDX[23]\n)?X\n")
# The type codes in the low byte of an object's flags, from R's serialization format.
_STRING, _RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND_VALUE, _NULL = 9, 24, 248, 250, 252, 254
_HAS_ATTRIBUTES = 1 << 9
_BYTECODE_TYPES = {object_type.value for object_type in BYTECODE_SPECIAL_SET}
_INTEGER = struct.Struct(">i")
_parse_flags = cache(parse_r_object_info)


def parse_r_file(content: bytes, require_length: Callable[[int], None]) -> RData:
    """Parse an uncompressed RDS or RData file. `require_length` may refuse a sequence before it expands."""

    def expand_sequence(name: bytes, state: RObject) -> Any:
        require_length(int(state.value[0]))
        return DEFAULT_ALTREP_MAP[name](state)

    constructors: dict[bytes, Any] = {
        **DEFAULT_ALTREP_MAP,
        **{name: partial(expand_sequence, name) for name in (b"compact_intseq", b"compact_realseq")},
        b"deferred_string": _expand_deferred_strings,
    }
    if not (header := _XDR_HEADER.match(content)):
        extension = ".rda" if content.startswith(b"RD") else ".rds"
        return parse_data(content, altrep_constructor_dict=constructors, extension=extension)
    parser = _Parser(
        memoryview(content)[header.end() :], expand_altrep=True, altrep_constructor_dict=constructors
    )
    parsed = parser.parse_all()
    parser.check_complete()
    return parsed


def _expand_deferred_strings(state: RObject) -> Any:
    """Expand the result of `as.character` on numbers. rdata alone would turn NA into the text 'nan'."""
    numbers = state.value[0].value = np.ma.filled(np.ma.asarray(state.value[0].value, float), np.nan)
    info, strings = DEFAULT_ALTREP_MAP[b"deferred_string"](state)
    for index in np.flatnonzero(np.isnan(numbers)):
        strings[index].value = None
    return info, strings


class _Parser(ParserXDR):
    def parse_int(self) -> int:
        if len(data := self.file.read(4)) < 4:
            raise ValueError("the file ends within an object")
        return int(_INTEGER.unpack(data)[0])

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> RObject:
        if info_int in _BYTECODE_TYPES:
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        flags = self.parse_int()
        type_code = flags & 0xFF
        if type_code == _STRING and not flags & _HAS_ATTRIBUTES:
            length = self.parse_int()
            return RObject(_parse_flags(flags), None if length < 0 else self.file.read(length), None)
        if type_code not in (_RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND_VALUE):
            self.file.seek(-4, io.SEEK_CUR)
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        # rdata rejects these types. No table needs them, so they become NULL.
        placeholder = RObject(_parse_flags(_NULL), None, None)
        if type_code == _RAW:
            self.file.read(self.parse_int())
            if flags & _HAS_ATTRIBUTES:
                self.parse_R_object(reference_list, bytecode_rep_list)
        elif type_code == _PACKAGE:
            self.parse_int()
            self._parse_vector_value(reference_list, bytecode_rep_list)
            reference_list.append(placeholder)
        return placeholder
