"""Converts the Python values that the JSON, HTML and SQLite parsers return."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import NoneType
from typing import Any

import pyarrow as pa

from regstudio.data.dataset import Dataset
from regstudio.data.parsing import arrow_arrays
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.schema_inference import RawColumn
from regstudio.data.readers.text.delimited import read_delimited
from regstudio.data.readers.typed_sources import from_arrow


def convert_values(name: str, values: Sequence[Any], context: ReadContext) -> RawColumn:
    """Return a typed column if `values` are all numbers or all booleans, else cells for type inference."""
    context.task.check_cancelled()
    value_types = set(map(type, values)) - {NoneType}
    if value_types == {str}:
        return arrow_arrays.make_strings(value or "" for value in values)
    if value_types <= {int, float} or value_types == {bool}:
        try:
            return from_arrow(name, pa.array(values), context)
        except OverflowError, pa.ArrowInvalid:
            pass  # An integer exceeds 64 bits, or float precision. Type inference handles its digits.
    return arrow_arrays.make_strings(map(format_value, values))


def format_value(value: Any) -> str:
    match value:
        case None:
            return ""
        case list() | dict():
            return json.dumps(value, ensure_ascii=False)
        case bytes():
            return f"binary data of {len(value)} bytes"
        case float() if (text := repr(value))[-4:-3] == "." and "e" not in text:
            # The trailing zero keeps 1.234 from being parsed as having a thousands separator.
            return text + "0"
    return str(value)


def read_grid(rows: Iterable[Sequence[str]], context: ReadContext) -> Dataset:
    """Read `rows` as tab-separated text, so that headers, totals and types are detected as in a text file."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    options = replace(context.options, sheet=None, encoding="utf-8", separator="\t", single_table=True)
    dataset = read_delimited(
        io.BytesIO(text.getvalue().encode()), replace(context, options=options, reader_metadata={})
    )
    metadata = {
        key: value
        for key, value in dataset.source.reader_metadata.items()
        if key not in ("encoding", "separator", "sheet", "sheets")
    }
    return replace(dataset, source=context.make_source(metadata | context.reader_metadata))
