"""Converts columns from typed sources: Parquet, SPSS, Stata, SAS and DataFrames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regstudio.core.notes import make_note
from regstudio.data.cell_format import CellFormat
from regstudio.data.column_screening import find_used_levels
from regstudio.data.dataset import Column, Dataset
from regstudio.data.name_matching import match_names
from regstudio.data.parsing import arrow_arrays, categorical_encoding
from regstudio.data.parsing.dates import is_calendar_day
from regstudio.data.parsing.time_zones import is_utc_requested, make_time_zone_note
from regstudio.data.parsing.type_inference import ParseHints
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.schema_inference import RawColumn, infer_columns, read_names

_UTC_NAMES = ("UTC", "GMT", "Etc/UTC", "+00:00")
_TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def build_typed_dataset(
    names: Sequence[str], raw_columns: Sequence[RawColumn], context: ReadContext
) -> Dataset:
    columns, notes, _ = infer_columns(read_names(names, context), raw_columns, context, ParseHints())
    context.notes += notes
    return context.make_dataset(columns)


def from_arrow(name: str, array: Any, context: ReadContext) -> RawColumn:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    arrow_type = array.type
    if pa.types.is_large_string(arrow_type):
        return from_strings(array)
    if pa.types.is_dictionary(arrow_type):
        return _from_dictionary(array)
    if pa.types.is_integer(arrow_type) and exceeds_float_precision(array):
        context.notes.append(
            make_note(
                "too_many_digits",
                t"'{name}' is kept as labels, because it has more digits than a number can hold.",
            )
        )
        return _encode_categorical(array.cast(pa.large_string()))
    if pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_null(arrow_type):
        return Column(name, "numeric", arrow_arrays.to_floats(array))
    if pa.types.is_decimal(arrow_type):
        return Column(name, "numeric", arrow_arrays.to_floats(array.cast(pa.large_string())))
    if pa.types.is_boolean(arrow_type):
        return Column(
            name,
            "categorical",
            arrow_arrays.to_numpy(array.cast(pa.int32()), np.int32, -1),
            ("False", "True"),
        )
    if pa.types.is_date(arrow_type):
        array = array.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(array.type):
        return _from_timestamps(name, array, context)
    if pa.types.is_duration(arrow_type):
        days = arrow_arrays.to_floats(array.cast(pa.int64())) / _TICKS_PER_DAY[arrow_type.unit]
        return Column(name, "numeric", days, cell_format=CellFormat(time_unit="days"))
    return from_strings(_cast_to_strings(array))


def _from_timestamps(name: str, array: Any, context: ReadContext) -> Column:
    is_utc = array.type.tz in _UTC_NAMES
    if array.type.tz and not is_utc:
        formats = (item.cell_format for item in context.reference_columns if match_names([item.name], [name]))
        is_utc = bool(is_utc_requested(context.options.time_zone, next(formats, None)))
        context.notes.append(make_time_zone_note(name, is_utc))
        if not is_utc:
            # pandas finds the rules of a zone on every platform, unlike Arrow.
            array = pa.array(array.to_pandas().dt.tz_localize(None))
    days = arrow_arrays.to_floats(array.cast(pa.int64())) / _TICKS_PER_DAY[array.type.unit]
    values = np.where(is_calendar_day(days), days, np.nan)
    return Column(name, "datetime", values, cell_format=CellFormat(is_utc=is_utc))


def from_strings(cells: arrow_arrays.Cells) -> RawColumn:
    """Encode `cells` as categorical if all are digit strings (codes). Otherwise leave them for inference."""
    if cells.null_count and not arrow_arrays.is_dictionary_encoded(cells):
        # A null can retain the bytes of an overwritten value, which parsers would read. `take` drops them.
        cells = cells.take(np.arange(len(cells)))
    if not len(cells) or not (cells[0].as_py() or "0").isdecimal():
        return cells
    for subset in (cells[:100], cells):
        if pc.all(pc.ascii_is_decimal(arrow_arrays.decode_dictionary(subset))).as_py() is False:
            return cells
    return _encode_categorical(cells) if cells.null_count < len(cells) else cells


def exceeds_float_precision(integers: Any) -> bool:
    if integers.type.bit_width < 64:
        return False
    if all(abs(bound or 0) <= 2**53 for bound in pc.min_max(integers).as_py().values()):
        return False
    rounded = integers.cast(pa.float64(), safe=False).cast(integers.type, safe=False)
    return not rounded.equals(integers)


def _cast_to_strings(array: Any) -> arrow_arrays.Strings:
    try:
        return array.cast(pa.large_string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return arrow_arrays.make_strings("" if value is None else str(value) for value in array.to_pylist())


def _encode_categorical(cells: arrow_arrays.Cells) -> Column:
    codes, levels, _ = categorical_encoding.encode_labels(cells, [""])
    return Column("", "categorical", codes, levels)


def _from_dictionary(array: Any) -> Column:
    """Convert a dictionary array to a categorical column, keeping level order and dropping unused levels."""
    codes = arrow_arrays.to_numpy(array.indices.cast(pa.int32()), np.int32, -1)
    texts = [text or "" for text in _cast_to_strings(array.dictionary).to_pylist()]
    return make_categorical(codes, texts, array.type.ordered)


def make_categorical(codes: Any, texts: Sequence[str], is_ordered: bool = False) -> Column:
    used_mask = find_used_levels(codes, len(texts))
    texts = [text.strip() if is_used else "" for text, is_used in zip(texts, used_mask.tolist(), strict=True)]
    levels = tuple(filter(None, dict.fromkeys(texts)))
    index_by_level = {level: index for index, level in enumerate(levels)}
    ranks = np.array([*(index_by_level.get(text, -1) for text in texts), -1], np.int32)
    return Column("", "categorical", ranks[codes], levels, cell_format=CellFormat(is_ordered=is_ordered))
