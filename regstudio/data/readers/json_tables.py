"""Reads JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

from regstudio.data.dataset import Dataset
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.python_values import convert_values, format_value, read_grid
from regstudio.data.readers.table_selection import select_table
from regstudio.data.readers.text.encoding import Utf8Stream
from regstudio.data.readers.typed_sources import build_typed_dataset

_NON_WHITESPACE = re.compile(r"\S")
_MEMORY_PER_BYTE = 6
_MAX_SEARCH_DEPTH = 4


@dataclass(frozen=True)
class _Table:
    keys: tuple[str | int, ...]
    # One of pandas' names (records, columns, index, split, values), or "record" for a single object.
    orient: str
    node: Any

    @property
    def row_count(self) -> int:
        if self.orient == "columns":
            return max(len(child) for child in self.node.values() if isinstance(child, list | dict))
        return len(self.node["data"] if self.orient == "split" else self.node)


def read_json(file: BinaryIO, context: ReadContext) -> Dataset:
    tables = _load_tables(file, context)
    largest = max(tables, key=lambda name: tables[name].row_count, default=None)
    table = tables[select_table(list(tables), context, largest)]
    context.reader_metadata.update(format="json", json_keys=list(table.keys), json_orient=table.orient)
    context = context.with_subtask(0.5, 1)
    try:
        if table.orient == "values":
            return read_grid(([format_value(value) for value in row] for row in table.node), context)
        columns = [
            flattened
            for name, values in _split_columns(table, context)
            for flattened in _flatten_column(name, values, context)
        ]
        raw_columns = [convert_values(name, values, context) for name, values in columns]
    except (UnicodeError, RecursionError) as error:
        raise context.make_corrupt_error("JSON", error) from None
    if not columns:
        raise context.make_empty_error()
    return build_typed_dataset([name for name, _ in columns], raw_columns, context)


def list_json_tables(file: BinaryIO, context: ReadContext) -> list[str]:
    return list(_load_tables(file, context))


def _load_tables(file: BinaryIO, context: ReadContext) -> dict[str, _Table]:
    documents = _parse_documents(Utf8Stream(file, context).read_all(_MEMORY_PER_BYTE).decode(), context)
    root = documents[0] if len(documents) == 1 else documents
    tables = list(_find_tables(root, ()))
    if not tables and isinstance(root, dict) and root:
        tables = [_Table((), "record", root)]
    return {".".join(map(str, table.keys)) or "Table": table for table in tables}


def _parse_documents(text: str, context: ReadContext) -> list[Any]:
    def check_cancelled(node: dict[str, Any]) -> dict[str, Any]:
        # A Python hook also lets other threads take the GIL while one large document is parsed.
        context.task.check_cancelled()
        return node

    decoder, documents, end = json.JSONDecoder(object_hook=check_cancelled), [], 0
    try:
        while match := _NON_WHITESPACE.search(text, end):
            document, end = decoder.raw_decode(text, match.start())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise context.make_corrupt_error("JSON", error) from None
    return documents


def _find_tables(node: Any, keys: tuple[str | int, ...]) -> Iterator[_Table]:
    if not isinstance(node, list | dict) or not node or len(keys) > _MAX_SEARCH_DEPTH:
        return
    if orient := _detect_orient(node):
        yield _Table(keys, orient, node)
        return
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _find_tables(child, (*keys, key))


def _detect_orient(node: list[Any] | dict[str, Any]) -> str | None:
    children = list(node.values()) if isinstance(node, dict) else node
    child_types = set(map(type, children))
    if isinstance(node, list):
        if child_types - {type(None)} == {dict}:
            return "records"
        return "values" if child_types == {list} and _are_scalars(node[0]) else None
    names, rows = node.get("columns"), node.get("data")
    if isinstance(names, list) and isinstance(rows, list) and _are_scalars(names) and rows:
        is_rectangular = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        return "split" if is_rectangular else None
    arrays = [child for child in children if isinstance(child, list)]
    # Scalars beside several arrays are metadata, such as a title.
    if child_types == {list} or (len(arrays) > 1 and dict not in child_types):
        is_rectangular = len(set(map(len, arrays))) == 1 and len(arrays[0]) > 0
        return "columns" if is_rectangular and all(_are_scalars(array[:1]) for array in arrays) else None
    if child_types == {dict} and all(_are_scalars(list(child.values())) for child in children[:2]):
        # Objects of objects are keyed by column first, as pandas writes them, if the inner keys are row
        # labels. Row labels contain digits more often than column names do.
        inner_keys = list(children[0])
        if inner_keys and _compute_digit_share(inner_keys) > _compute_digit_share(list(node)):
            return "columns"
        return "index"
    return None


def _are_scalars(values: list[Any]) -> bool:
    return {list, dict}.isdisjoint(map(type, values))


def _compute_digit_share(keys: list[str]) -> float:
    text = "".join(keys[:100])
    return sum(map(str.isdigit, text)) / max(len(text), 1)


def _split_columns(table: _Table, context: ReadContext) -> list[tuple[str, list[Any]]]:
    node = table.node
    match table.orient:
        case "split":
            return list(
                zip(map(str, node["columns"]), map(list, zip(*node["data"], strict=True)), strict=False)
            )
        case "columns" if not isinstance(next(iter(node.values())), dict):
            return [(name, values) for name, values in node.items() if isinstance(values, list)]
        case "columns":
            labels = dict.fromkeys(chain.from_iterable(node.values()))
            context.require_size(len(labels), len(node))
            return [(name, list(map(cells.get, labels))) for name, cells in node.items()]
        case "index":
            is_row_number = list(node) == list(map(str, range(len(node))))
            return [("key", list(node))] * (not is_row_number) + _split_records(list(node.values()), context)
    return _split_records([node] if table.orient == "record" else node, context)


def _split_records(records: list[Any], context: ReadContext) -> list[tuple[str, list[Any]]]:
    records = [record or {} for record in records]
    names = dict.fromkeys(name for record in records for name in record)
    context.require_size(len(records), len(names))
    return [(name, [record.get(name) for record in records]) for name in names]


def _flatten_column(name: str, values: list[Any], context: ReadContext) -> Iterator[tuple[str, list[Any]]]:
    """Yield the column, or for a column of objects one column per key, named 'name.key'."""
    if set(map(type, values)) - {type(None)} != {dict}:
        yield name, values
        return
    for key, nested_values in _split_records(values, context):
        yield from _flatten_column(f"{name}.{key}", nested_values, context)
