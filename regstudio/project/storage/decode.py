"""Decodes a project from JSON values and plain arrays, checking each entry against its type hint."""

import math
import types
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from itertools import chain, repeat
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints, Mask
from regstudio.data.dataset import Dataset
from regstudio.project.state import Project
from regstudio.project.storage.encode import ArrayStack, Blob, CorruptProjectError
from regstudio.project.storage.schema import RECORD_BY_TAG, RecordType

_ARRAY_KINDS: dict[Any, str] = {Array: "biuf", Floats: "biuf", Ints: "iu", Mask: "b"}
_UNIONS = (Union, types.UnionType)


def decode_project(document: Mapping[str, Any], load_blob: Callable[[str], Blob]) -> Project:
    decoder = _Decoder(load_blob)
    for dataset in document["datasets"]:
        decoder.datasets.append(decoder.decode_value(dataset, Dataset))
    project: Project = decoder.decode_value(document["project"], Project)
    return project


class _TypeMismatchError(CorruptProjectError):
    """A value is not of the type that is being tried for it."""


class _Decoder:
    def __init__(self, load_blob: Callable[[str], Blob]) -> None:
        self.datasets: list[Dataset] = []
        self._load_blob = cache(load_blob)

    def decode_value(self, value: Any, hint: Any) -> Any:
        if type(value) is hint and hint in (str, bool):
            return value
        record = RECORD_BY_TAG.get(str(value.get("$type"))) if type(value) is dict else None
        if record and record.cls is hint:
            return self._decode_record(value, record)
        origin, arguments = _split_hint(hint)
        if origin is tuple and type(value) is list:
            return self._decode_sequence(value, hint)
        if origin in _UNIONS:
            if value is None and types.NoneType in arguments:
                return None
            for option in arguments:
                try:
                    return self.decode_value(value, option)
                except _TypeMismatchError:
                    continue
            raise _TypeMismatchError
        match value:
            case {"$dataset": int(index)} if hint is Dataset and 0 <= index < len(self.datasets):
                return self.datasets[index]
            case {"$array": str(name)}:
                return _decode_array(self._load_blob(name), hint)
            case {"$records": str(name)} if arguments[1:] == (...,):
                record = RECORD_BY_TAG.get(name)
                if record is None or record.cls not in _get_union_members(arguments[0]):
                    raise _TypeMismatchError
                return self._decode_records(value, record)
            case {"$rows": names} if arguments[1:] == (...,):
                for option in _get_union_members(arguments[0]):
                    if option in _ARRAY_KINDS:
                        return self._decode_stacked_rows(self.decode_value(names, tuple[str, ...]), option)
            case {"$keys": keys, "$values": values} if origin is Mapping:
                keys, values = (
                    self.decode_value(keys, tuple[str, ...]),
                    self.decode_value(values, _make_tuple_hint(arguments[1])),
                )
                return dict(zip(keys, values, strict=True))
            case {"$map": dict(entries)} if hint is Any or origin is Mapping:
                return {
                    key: self.decode_value(item, (*arguments, Any, Any)[1]) for key, item in entries.items()
                }
            case {"$float": "nan" | "inf" | "-inf" as text} if hint in (float, Any):
                return float(text)
            case {"$list": str(name)} if not isinstance(items := self._load_blob(name), np.ndarray):
                return self._decode_sequence(items, hint)
            case list():
                return self._decode_sequence(value, hint)
            case None | str() | int() | float() if _is_instance(value, hint):
                return value
        raise _TypeMismatchError

    def _decode_record(self, value: dict[str, Any], record: RecordType) -> Any:
        entries = self._decode_entries(value, record, record.hint_by_field)
        try:
            return record.cls(**entries)
        except TypeError:
            raise CorruptProjectError(f"a {record.tag} is incomplete") from None

    def _decode_records(self, value: dict[str, Any], record: RecordType) -> tuple[Any, ...]:
        cls = record.cls
        hints = {name: _make_tuple_hint(hint) for name, hint in record.hint_by_field.items()}
        entries = self._decode_entries(value, record, hints)
        defaults = {field.name: field.default for field in fields(cls) if field.name not in entries}
        if len(set(map(len, entries.values()))) != 1 or MISSING in defaults.values():
            raise CorruptProjectError(f"a {record.tag} is incomplete")
        values_by_field = {**entries, **{name: repeat(default) for name, default in defaults.items()}}
        return tuple(map(cls, *(values_by_field[field.name] for field in fields(cls)), strict=False))

    def _decode_entries(
        self, value: dict[str, Any], record: RecordType, hints: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the decoded entries of `value`, by field name."""
        entries = {}
        for key, entry in value.items():
            if key in ("$type", "$records"):
                continue
            try:
                if (name := record.field_by_key.get(key)) is None:
                    raise _TypeMismatchError
                entries[name] = self.decode_value(entry, hints[name])
            except _TypeMismatchError:
                raise CorruptProjectError(f"the entry '{key[:40]}' of a {record.tag} is not valid") from None
        return entries

    def _decode_stacked_rows(self, names: Sequence[str], hint: Any) -> tuple[Array, ...]:
        rows = {}
        for name, count in Counter(names).items():
            stack = self._load_blob(name)
            if not isinstance(stack, ArrayStack):
                stack = _decode_array(stack, hint)
            if len(stack) != count or _decode_array(stack[0], hint).ndim != 1:
                raise _TypeMismatchError
            rows[name] = iter(stack)
        return tuple(next(rows[name]) for name in names)

    def _decode_sequence(self, items: Sequence[Any], hint: Any) -> Any:
        origin, arguments = _split_hint(hint)
        if hint is Any or origin is Sequence:
            return [self.decode_value(item, (*arguments, Any)[0]) for item in items]
        if origin is not tuple or (arguments[-1] is not ... and len(arguments) != len(items)):
            raise _TypeMismatchError
        if arguments[-1] is not ...:
            return tuple(
                self.decode_value(item, element_hint)
                for item, element_hint in zip(items, arguments, strict=True)
            )
        if _has_only_valid_scalars(items, item_hint := arguments[0]):
            return tuple(items)
        origin, item_arguments = _split_hint(item_hint)
        is_nested = origin is tuple and item_arguments[-1] is ... and set(map(type, items)) == {list}
        if is_nested and _has_only_valid_scalars(list(chain.from_iterable(items)), item_arguments[0]):
            return tuple(map(tuple, items))
        return tuple(self.decode_value(item, item_hint) for item in items)


def _has_only_valid_scalars(items: Sequence[Any], hint: Any) -> bool:
    """Return whether `items` match `hint` and need no decoding. False negatives are allowed."""
    item_types = set(map(type, items))
    if item_types == {hint} == {int}:
        return _is_instance(min(items), int) and _is_instance(max(items), int)
    origin, arguments = _split_hint(hint)
    if origin is Literal:
        return item_types == {str} and set(items) <= set(arguments)
    return item_types <= {str, bool, types.NoneType} & set(_get_union_members(hint))


def _decode_array(blob: Blob, hint: Any) -> Array:
    if not isinstance(blob, np.ndarray) or blob.dtype.kind not in _ARRAY_KINDS.get(hint, ""):
        raise _TypeMismatchError
    return blob.astype(float, copy=False) if hint == Floats else blob


def _get_union_members(hint: Any) -> tuple[Any, ...]:
    origin, arguments = _split_hint(hint)
    return arguments if origin in _UNIONS else (hint,)


def _make_tuple_hint(hint: Any) -> Any:
    return types.GenericAlias(tuple, (hint, ...))


@cache
def _split_hint(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(hint), get_args(hint)


def _is_instance(value: str | float | None, hint: Any) -> bool:
    if isinstance(value, int | float) and not abs(value) < (2**64 if isinstance(value, int) else math.inf):
        return False
    origin, arguments = _split_hint(hint)
    if origin is Literal:
        return value in arguments
    return hint in (Any, type(value)) or (hint is float and type(value) is int)
