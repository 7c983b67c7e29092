"""Encodes a project as JSON values and plain arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from regstudio.core.arrays import Array
from regstudio.data.dataset import Dataset
from regstudio.project.state import Project
from regstudio.project.storage.schema import RECORD_BY_CLASS

_MAX_INLINE_LIST_LENGTH = 1_000
# Longer lists of records, such as a wide table's columns, are stored field by field, which is faster.
_MAX_ROW_WISE_RECORDS = 200
# A longer array gets its own member, so that tables that differ in other columns can share it.
_MAX_STACKED_LENGTH = 8_192
_SCALAR_TYPES = {str, int, bool, type(None)}


class ArrayStack(tuple[Array, ...]):
    """Arrays of one length and type, to be stored as the rows of one."""


# A value stored outside the JSON document: arrays, or a long list of strings or integers.
Blob = Array | ArrayStack | Sequence[str] | Sequence[int]


class CorruptProjectError(Exception):
    """The file violates the format. The message is a clause that follows "It is damaged:"."""


def encode_project(project: Project, store_blob: Callable[[Blob], str]) -> dict[str, Any]:
    """Return the JSON document. `store_blob` receives each Blob and returns its member name."""
    encoder = _Encoder(store_blob)
    return {"project": encoder.encode_value(project), "datasets": encoder.datasets}


class _Encoder:
    def __init__(self, store_blob: Callable[[Blob], str]) -> None:
        self.datasets: list[Any] = []
        self._store_blob = store_blob
        self._dataset_indices: dict[int, int] = {}

    def encode_value(self, value: Any) -> Any:
        if type(value) in _SCALAR_TYPES:
            return value
        if isinstance(value, Dataset):
            if id(value) not in self._dataset_indices:
                # The inputs of its recipe are appended first, so a dataset refers only to earlier ones.
                encoded = self._encode_record(value)
                self._dataset_indices[id(value)] = len(self.datasets)
                self.datasets.append(encoded)
            return {"$dataset": self._dataset_indices[id(value)]}
        if type(value) in RECORD_BY_CLASS:
            return self._encode_record(value)
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": repr(value)}
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            return {"$array": self._store_blob(value)}
        if isinstance(value, Mapping):
            if _should_store_by_field(values := list(value.values())):
                return {"$keys": self._encode_sequence(list(value)), "$values": self._encode_records(values)}
            return {"$map": {key: self.encode_value(item) for key, item in value.items()}}
        if isinstance(value, Sequence):
            return (
                self._encode_records(value) if _should_store_by_field(value) else self._encode_sequence(value)
            )
        raise TypeError(f"A project cannot hold a {type(value).__name__}.")

    def _encode_record(self, value: Any) -> dict[str, Any]:
        record = RECORD_BY_CLASS[type(value)]
        entries = {key: self.encode_value(getattr(value, name)) for name, key in record.key_by_field.items()}
        return {"$type": record.tag, **entries}

    def _encode_sequence(self, items: Sequence[Any]) -> Any:
        item_types = set(map(type, items))
        if len(items) > _MAX_INLINE_LIST_LENGTH and item_types in ({str}, {int}):
            return {"$list": self._store_blob(items)}
        if item_types <= _SCALAR_TYPES or (item_types == {tuple} and _has_only_short_scalar_lists(items)):
            return items
        return [self.encode_value(item) for item in items]

    def _encode_records(self, records: Sequence[Any]) -> dict[str, Any]:
        record = RECORD_BY_CLASS[type(records[0])]
        entries: dict[str, Any] = {}
        defaults = {field.name: field.default for field in fields(record.cls)}
        for name, key in record.key_by_field.items():
            values, default = list(map(attrgetter(name), records)), defaults[name]
            item_types = set(map(type, values))
            if item_types == {np.ndarray} and all(
                v.ndim == 1 and len(v) <= _MAX_STACKED_LENGTH for v in values
            ):
                entries[key] = {"$rows": self._encode_sequence(self._store_stacked(values))}
            elif not (entries and item_types == {type(default)} and values.count(default) == len(values)):
                entries[key] = self._encode_sequence(values)
        return {"$records": record.tag, **entries}

    def _store_stacked(self, arrays: Sequence[Array]) -> list[str]:
        """Store `arrays` as one stack per dtype and length, and return each array's member name."""
        layouts = [(array.dtype, len(array)) for array in arrays]
        groups: dict[Any, list[Array]] = {}
        for layout, array in zip(layouts, arrays, strict=True):
            groups.setdefault(layout, []).append(array)
        names = {layout: self._store_blob(ArrayStack(group)) for layout, group in groups.items()}
        return [names[layout] for layout in layouts]


def _should_store_by_field(items: Sequence[Any]) -> bool:
    return (
        len(items) > _MAX_ROW_WISE_RECORDS
        and type(items[0]) in RECORD_BY_CLASS
        and len(set(map(type, items))) == 1
    )


def _has_only_short_scalar_lists(lists: Sequence[Sequence[Any]]) -> bool:
    return (
        max(map(len, lists)) <= _MAX_INLINE_LIST_LENGTH
        and set(map(type, chain.from_iterable(lists))) <= _SCALAR_TYPES
    )
