"""Infers the types of a table's raw columns. A second pass resolves ambiguities from the other columns."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.notes import Note, make_column_names, make_note, merge_notes
from regstudio.core.task import Task
from regstudio.data.cell_format import CellFormat
from regstudio.data.column_screening import classify_column
from regstudio.data.column_types import convert_column, require_any_value, to_arrow_strings, to_number_strings
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Kind
from regstudio.data.name_matching import (
    RAW_NAMES_KEY,
    clean_name,
    match_names,
    remove_invisible_characters,
)
from regstudio.data.parsing import categorical_encoding
from regstudio.data.parsing.durations import make_duration_note
from regstudio.data.parsing.type_inference import InferredColumn, ParseHints, infer_column
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.lazy_columns import build_deferred_column
from regstudio.data.readers.missing_conventions import (
    apply_checkboxes,
    apply_declared_codes,
    apply_missing_codes,
)
from regstudio.data.value_mapping import (
    apply_value_labels,
    conform_column,
    convert_time_unit,
    get_code_by_label,
    rename_levels,
)

# Unparsed `arrow_arrays.Cells`, or a Column whose type the source defines.
RawColumn = Any
_MIN_PARALLEL_ROWS = 20_000
_MAX_NOTES = 40


@dataclass(frozen=True)
class ColumnSchema:
    kind: Kind | None = None
    # The column of the reference table that this one is read as. None if the user chose `kind`.
    reference: Column | None = None


def _clean_names(raw_names: Sequence[str]) -> list[str]:
    """Clean `raw_names`, except those that cleaning would make equal."""
    visible_names = list(map(remove_invisible_characters, raw_names))
    variant_counts = Counter(map(clean_name, set(visible_names)))
    return [
        raw_name if name and variant_counts[name] > 1 else name
        for raw_name, name in zip(visible_names, map(clean_name, visible_names), strict=True)
    ]


def read_names(raw_names: Sequence[str], context: ReadContext, trim_padding: bool = False) -> list[str]:
    """Return unique column names, and record the raw text of changed ones in `context.reader_metadata`."""
    names = deduplicate_names(
        [name.strip() for name in raw_names] if trim_padding else raw_names, context.notes
    )
    pairs = zip(names, map(remove_invisible_characters, raw_names), strict=True)
    if changed := {name: raw_name for name, raw_name in pairs if raw_name.strip() and name != raw_name}:
        context.reader_metadata[RAW_NAMES_KEY] = changed
    return names


def deduplicate_names(raw_names: Sequence[str], notes: list[Note]) -> list[str]:
    names = _clean_names(raw_names)
    used_names = set(names)
    seen: set[str] = set()
    renamed = []
    for index, name in enumerate(names):
        if not name or name in seen:
            stem, count = (name, 2) if name else ("column", index + 1)
            while f"{stem}_{count}" in used_names:
                count += 1
            names[index] = f"{stem}_{count}"
            used_names.add(names[index])
            renamed += [f"'{names[index]}'"] if name else []
        seen.add(name)
    if renamed:
        notes.append(
            make_note(
                "repeated_names", t"Repeated column names are numbered: {formatting.format_list(renamed)}."
            )
        )
    return names


def resolve_schemas(names: Sequence[str], context: ReadContext) -> list[ColumnSchema]:
    if not names or not (context.reference_columns or context.options.kinds):
        return [ColumnSchema()] * len(names)
    matches = match_names([column.name for column in context.reference_columns], names)
    schemas = {
        matches.get(column.name): ColumnSchema(column.kind, column) for column in context.reference_columns
    }
    matches = match_names(list(context.options.kinds), names)
    for name, kind in context.options.kinds.items():
        if name not in matches:
            raise InputError(
                f"There is no column '{name}'. {suggest_name(name, names)}", code="missing_column"
            )
        schemas[matches[name]] = ColumnSchema(cast(Kind, kind))
    return [schemas.get(name, ColumnSchema()) for name in names]


def infer_columns(
    names: Sequence[str], raw_columns: Sequence[RawColumn], context: ReadContext, hints: ParseHints
) -> tuple[list[Column], list[Note], ParseHints]:
    """Return the typed columns, their notes, and `hints` updated with the detected conventions."""
    options = context.options
    hints = replace(
        hints,
        decimal=options.decimal,
        date_order=options.date_order,
        missing=options.missing,
        defer_labels=build_deferred_column if context.lazy else None,
        duration_format=options.duration_format,
        swapped_dates=options.swapped_dates,
        time_zone=options.time_zone,
        task=context.task,
    )
    schemas = resolve_schemas(names, context)
    row_count = max(
        (len(raw.values if isinstance(raw, Column) else raw) for raw in raw_columns[:1]), default=0
    )

    jobs = context.task.jobs if row_count >= _MIN_PARALLEL_ROWS else 1

    def infer_at_index(index: int, _: Task) -> InferredColumn:
        inferred = _infer_raw_column(names[index], raw_columns[index], hints, schemas[index])
        if not inferred.column.is_deferred:
            inferred.column = classify_column(inferred.column, keep_kind=schemas[index].kind is not None)
        return inferred

    inferred = context.task.map(infer_at_index, range(len(names)), jobs)
    orders = {result.date_order for result in inferred if result.date_order}
    hints = replace(
        hints,
        decimal_marks=hints.decimal_marks.union(*(result.decimal_marks for result in inferred)),
        default_date_order=orders.pop() if len(orders) == 1 else None,
        na_is_missing=hints.na_is_missing or any("NA" in result.seen_na_values for result in inferred),
    )
    retry_indices = [index for index, result in enumerate(inferred) if result.needs_second_pass]
    for index, retried in zip(
        retry_indices, context.task.without_progress().map(infer_at_index, retry_indices, jobs), strict=True
    ):
        inferred[index] = retried
    apply_declared_codes(inferred, options.missing_codes)
    if not context.reference_columns:
        apply_missing_codes(inferred, options.keep_missing_codes)
        apply_checkboxes(inferred, {index for index, schema in enumerate(schemas) if schema.kind})
    context.reader_metadata["columns"] = {
        result.column.name: {"decimal": result.decimal, "unit": result.unit, "date_order": result.date_order}
        for result in inferred
        if result.decimal == "," or result.unit or result.date_order
    }
    notes = merge_notes(note for result in inferred for note in result.notes)
    notes.sort(key=lambda note: note.code not in ("missing_code", "possible_missing_code"))
    if "," in hints.decimal_marks and not options.decimal:
        notes.insert(0, make_note("decimal_comma", t"Numbers are read with a decimal comma."))
    notes = [result.column.ambiguity for result in inferred if result.column.ambiguity] + notes
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [
            make_note("more_notes", t"There are {len(notes) - _MAX_NOTES:,} more notes like these.")
        ]
    return [result.column for result in inferred], notes, hints


def _parse_raw_column(name: str, raw: RawColumn, hints: ParseHints, schema: ColumnSchema) -> InferredColumn:
    reference = schema.reference
    known_levels = reference.levels if reference else ()
    hints = replace(hints, cell_format=reference.cell_format if reference else None)
    if not isinstance(raw, Column):
        if schema.kind != "numeric" or (reference and not reference.cell_format.value_labels):
            return infer_column(name, raw, hints, schema.kind, known_levels)
        labels = infer_column(name, raw, hints, "text").column
        return infer_column(name, to_number_strings(labels, reference), hints, "numeric")
    raw = raw if raw.name == name else replace(raw, name=name)
    if raw.cell_format.time_unit:
        return _convert_durations(raw, hints, schema)
    if schema.kind in ("categorical", "text"):
        raw = _mask_na_values(raw, hints.missing)
        categorical = to_categorical(raw) if reference or raw.is_coded else apply_value_labels(raw)
        if reference and raw.is_coded and raw.cell_format.value_labels:
            unseen = {label: code for label, code in get_code_by_label(raw).items() if code in known_levels}
            categorical = rename_levels(categorical, unseen)
        codes, levels = categorical_encoding.align_levels(
            categorical.values, categorical.levels, known_levels
        )
        return InferredColumn(replace(categorical, kind=schema.kind, values=codes, levels=levels))
    if (raw.kind, schema.kind) == ("numeric", "datetime"):
        return InferredColumn(convert_column(raw, "datetime"))
    if schema.kind in (None, raw.kind):
        return InferredColumn(raw)
    if (raw.kind, reference) == ("datetime", None):
        return InferredColumn(convert_column(raw, "numeric"))
    cells = to_number_strings(raw, reference) if schema.kind == "numeric" else to_arrow_strings(raw)
    return infer_column(name, cells, hints, schema.kind)


def _convert_durations(raw: Column, hints: ParseHints, schema: ColumnSchema) -> InferredColumn:
    """Convert typed durations from days to hours, unless all are whole days or the reference is in days."""
    if schema.reference:
        unit = schema.reference.cell_format.time_unit or "days"
    else:
        unit = "hours" if (raw.values % 1 > 0).any() else "days"
    column = raw if unit == "days" else convert_time_unit(raw, unit)
    if schema.kind not in (None, "numeric"):
        return _parse_raw_column(raw.name, replace(column, cell_format=CellFormat()), hints, schema)
    return InferredColumn(column, [make_duration_note(raw.name, unit)], unit=unit)


def _infer_raw_column(name: str, raw: RawColumn, hints: ParseHints, schema: ColumnSchema) -> InferredColumn:
    result = _parse_raw_column(name, raw, hints, schema)
    if result.column.is_deferred:
        return result
    if schema.reference:
        result.column = conform_column(result.column, schema.reference)
    elif schema.kind and any(note.code == "unparsed_cells" for note in result.notes):
        require_any_value(result.column)
    column = result.column = _mask_na_values(result.column, hints.missing)
    if column.kind == "numeric" and np.count_nonzero(infinite := np.isinf(column.values)):
        result.column = replace(column, values=np.where(infinite, np.nan, column.values))
        row_numbers = categorical_encoding.format_row_numbers(np.flatnonzero(infinite))
        result.notes.append(
            make_note(
                "infinity", t"In {make_column_names(name)}, infinity is read as missing: {row_numbers}."
            )
        )
    if column.kind == "numeric" and schema.kind is None and _is_serial_date_column(column):
        result.notes.append(
            make_note(
                "serial_days",
                t"Values of {make_column_names(name)} look like a spreadsheet's day numbers.",
                "They are read as numbers, unless you make their type a date",
                "--kind COL=datetime",
            )
        )
    return result


def _is_serial_date_column(column: Column) -> bool:
    if not column.name.casefold().endswith(("date", "datum")):
        return False
    return bool(np.fmin.reduce(column.values) > 20_000 and np.fmax.reduce(column.values) < 60_000)


def _mask_na_values(column: Column, na_values: Sequence[str]) -> Column:
    """Set cells in `na_values` to missing. Numbers are compared by value, so -999 also matches -999.0."""
    for na_value in na_values:
        if na_value in column.levels:
            codes, levels = categorical_encoding.drop_level(column.values, column.levels, na_value)
            column = replace(column, values=codes, levels=levels)
        elif column.kind == "numeric":
            with suppress(ValueError):
                column = replace(
                    column, values=np.where(column.values == float(na_value), np.nan, column.values)
                )
    return column
