"""Reads data frames from RDS and RData files. The serialized objects are parsed, never evaluated."""

import zoneinfo
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.notes import make_column_names, make_note
from regstudio.core.uninterruptible import run_uninterruptible
from regstudio.data.dataset import Column, Dataset
from regstudio.data.parsing.dates import is_calendar_day
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.schema_inference import RawColumn
from regstudio.data.readers.table_selection import select_table
from regstudio.data.readers.text.encoding import detect_encoding
from regstudio.data.readers.typed_sources import build_typed_dataset, from_arrow, make_categorical

# An `rdata.parser.RObject`.
type _Node = Any
# Each uncached call opens every file of the time zone database.
_list_time_zones = cache(zoneinfo.available_timezones)
# rdata validates its input with assertions and indexing.
_PARSE_ERRORS = (
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    OverflowError,
)
_BYTES_PER_SECOND = 10**7
_MAX_SEARCH_DEPTH = 3
# The flags in which R marks a string's encoding.
_LATIN1_FLAG, _UTF8_FLAG, _ASCII_FLAG = 4, 8, 64


def read_r_data(file: BinaryIO, context: ReadContext) -> Dataset:
    with _translate_errors(context):
        workspace = _Workspace(file, context)
        keys, frame = workspace.frames[select_table(list(workspace.frames), context)]
        columns = list(workspace.iter_columns(frame))
        if len({len(raw.values if isinstance(raw, Column) else raw) for _, raw in columns}) > 1:
            raise ValueError("its columns differ in length")
    if not columns:
        raise context.make_empty_error()
    context.reader_metadata.update(format="r", r_keys=list(keys))
    names, raw_columns = [name for name, _ in columns], [raw for _, raw in columns]
    return build_typed_dataset(names, raw_columns, context.with_subtask(0.8, 1))


def list_r_tables(file: BinaryIO, context: ReadContext) -> list[str]:
    with _translate_errors(context):
        return list(_Workspace(file, context).frames)


@contextmanager
def _translate_errors(context: ReadContext) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _PARSE_ERRORS as error:
        raise context.make_corrupt_error(
            "an R data file", ValueError("its content is invalid or unsupported")
        ) from error


class _Workspace:
    """The objects of one uncompressed file."""

    def __init__(self, file: BinaryIO, context: ReadContext) -> None:
        from regstudio.data.readers.r_parser import parse_r_file

        content = context.read_bytes(file)
        context.run_while_hashing(content, [], context.task.without_progress())
        require_length = partial(context.require_size, column_count=1, bytes_per_cell=48)
        parsed = run_uninterruptible(
            partial(parse_r_file, content.tobytes(), require_length),
            context.task.create_subtask(0.1, 0.7),
            len(content) / _BYTES_PER_SECOND,
        )
        self._context, self._native_encoding = context, context.options.encoding or parsed.extra.encoding
        # Name -> (the keys that lead to the data frame, the data frame).
        self.frames = {
            "$".join(str(key + 1 if isinstance(key, int) else key) for key in keys) or "Table": (keys, frame)
            # Data frames within lists, such as a model's copy of its data, come last.
            for keys, frame in sorted(self._find_frames(parsed.object, ()), key=lambda item: len(item[0]))
        }
        if not self.frames:
            raise InputError(
                f"'{context.name}' contains no data frame. In R, save the result of as.data.frame().",
                code="unsupported_format",
            )

    def _find_frames(
        self, node: _Node, keys: tuple[str | int, ...]
    ) -> Iterator[tuple[tuple[str | int, ...], _Node]]:
        if node.info.type.name not in ("LIST", "VEC") or len(keys) > _MAX_SEARCH_DEPTH:
            return
        children: list[tuple[str | int, _Node]]
        if node.info.type.name == "LIST":
            children = list(self._parse_pairlist(node).items())
        elif "data.frame" in self._get_texts(node, "class"):
            yield keys, node
            return
        else:
            names = self._get_texts(node, "names") or [""] * len(node.value)
            children = [(names[index] or index, child) for index, child in enumerate(node.value)]
        for key, child in children:
            yield from self._find_frames(child, (*keys, key))

    def iter_columns(self, frame: _Node) -> Iterator[tuple[str, RawColumn]]:
        row_names = self._get_texts(frame, "row.names")
        if not all(map(str.isdecimal, row_names)):
            yield "row_name", from_arrow("row_name", pa.array(row_names, pa.large_string()), self._context)
        for name, node in zip(self._get_texts(frame, "names"), frame.value, strict=True):
            self._context.task.check_cancelled()
            shape = self._parse_pairlist(node.attributes).get("dim")
            if node.info.type.name in ("REAL", "INT", "LGL", "STR") and (
                shape is None or shape.value[0] == len(node.value)
            ):
                yield name, self._convert_vector(name, node)
            else:
                self._context.notes.append(
                    make_note(
                        "unsupported_column",
                        t"Lists, matrices and complex numbers are not read: {make_column_names(name)}.",
                    )
                )

    def _convert_vector(self, name: str, node: _Node) -> RawColumn:
        context, classes = self._context, self._get_texts(node, "class")
        if node.info.type.name == "STR":
            return from_arrow(name, pa.array(self._decode_strings(node.value), pa.large_string()), context)
        values, mask = np.ma.getdata(node.value), np.ma.getmaskarray(node.value)
        if "factor" in classes:
            codes = np.where(mask, -1, values - 1)
            return make_categorical(codes, self._get_texts(node, "levels"), "ordered" in classes)
        if "integer64" in classes:
            values = values.view(np.int64)
            mask = values == np.iinfo(np.int64).min
        elif values.dtype == np.float64:
            # R's NA is a signaling NaN, on which NumPy's arithmetic warns.
            values = np.where(np.isnan(values), np.nan, values)
        if "Date" in classes:
            return Column(name, "datetime", np.where(~mask & is_calendar_day(values), values, np.nan))
        if "POSIXct" in classes:
            return self._convert_times(name, node, np.where(mask, np.nan, values))
        if "difftime" in classes:
            unit = "".join(self._get_texts(node, "units"))
            context.notes.append(make_note("durations", t"Durations in '{name}' are read as {unit}."))
        return from_arrow(name, pa.array(values, mask=mask), context)

    def _convert_times(self, name: str, node: _Node, seconds: Floats) -> RawColumn:
        zone = next(iter(self._get_texts(node, "tzone")), "")
        if zone not in _list_time_zones():
            zone = "UTC"
            self._context.notes.append(
                make_note("unknown_time_zone", t"Times in '{name}' have no known zone, and are read in UTC.")
            )
        is_valid = is_calendar_day(seconds / 86_400)
        ticks = np.round(np.where(is_valid, seconds, 0) * 1e6).astype(np.int64)
        return from_arrow(name, pa.array(ticks, pa.timestamp("us", zone), mask=~is_valid), self._context)

    def _parse_pairlist(self, node: _Node) -> dict[str, _Node]:
        items = {}
        while node is not None and node.info.type.name == "LIST":
            if node.tag is not None:
                symbol = node.tag.referenced_object or node.tag
                items[self._decode_strings([symbol.value])[0] or ""] = node.value[0]
            node = node.value[1]
        return items

    def _get_texts(self, node: _Node, attribute: str) -> list[str]:
        """Return the strings of `attribute`, or [] if `node` lacks it or it is not a character vector."""
        vector = self._parse_pairlist(node.attributes).get(attribute)
        if vector is None or vector.info.type.name != "STR":
            return []
        return [text or "" for text in self._decode_strings(vector.value)]

    def _decode_strings(self, nodes: list[_Node]) -> list[str | None]:
        encoding = self._native_encoding
        unmarked = [
            node.value
            for node in nodes
            if node.value
            and not node.info.gp & (_LATIN1_FLAG | _UTF8_FLAG | _ASCII_FLAG)
            and not node.value.isascii()
        ]
        # Serialization version 2 does not record the native encoding.
        if unmarked and encoding is None:
            encoding = detect_encoding(b"\n".join([*unmarked, b""]), self._context)
        encodings = {_UTF8_FLAG: "utf-8", _LATIN1_FLAG: "cp1252", 0: encoding if unmarked else "ascii"}
        return [
            None
            if node.value is None
            else node.value.decode(encodings[node.info.gp & (_LATIN1_FLAG | _UTF8_FLAG)])
            for node in nodes
        ]
