"""Detects a table's conventions for absent values: missing codes, and blank cells that mean unchecked."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.notes import CellText, Note, make_column_names, make_note
from regstudio.data.column_screening import classify_column
from regstudio.data.conversion import format_cell, format_exact_number, to_categorical
from regstudio.data.dataset import Column, Dataset, normalize_name
from regstudio.data.missing_codes import classify_codes, mask_codes
from regstudio.data.parsing.parser import InferredColumn
from regstudio.data.value_mapping import to_checkbox

_CHECK_MARK = re.compile(r"[x✓✔☑☒✅√]\ufe0f?|y|yes|ja|oui|s[ií]|true|checked|selected|ticked", re.IGNORECASE)


def apply_declared_codes(
    results: Sequence[InferredColumn], codes_by_name: Mapping[str, Sequence[float]]
) -> None:
    """Mask the user's `codes_by_name` in `results`."""
    table = Dataset(tuple(result.column for result in results))
    for name, codes in codes_by_name.items():
        result = results[table.columns.index(table[name])]
        if result.column.kind != "numeric":
            raise InputError(f"'{name}' must be numeric to have missing_codes.", code="invalid_option")
        result.column = _add_missing_codes(result.column, codes)


def _add_missing_codes(column: Column, codes: Sequence[float]) -> Column:
    cell_format = replace(column.cell_format, missing_codes=(*column.cell_format.missing_codes, *codes))
    return classify_column(replace(mask_codes(column, codes), cell_format=cell_format))


def apply_missing_codes(results: Sequence[InferredColumn], keep_codes: bool) -> None:
    """Mask the certain missing codes in `results` unless `keep_codes`, and add notes on all codes."""
    numeric = [
        result for result in results if result.column.kind == "numeric" and not result.column.exclusion_reason
    ]
    for result, (certain, doubtful) in zip(
        numeric, classify_codes([result.column for result in numeric]), strict=True
    ):
        column = result.column
        if keep_codes:
            certain, doubtful = [], certain + doubtful
        if certain:
            result.column = _add_missing_codes(column, certain)
        result.notes[:0] = [
            *(_make_masked_note(column.name, code) for code in certain if (column.values == code).any()),
            *(_make_kept_note(column.name, code) for code in doubtful if (column.values == code).any()),
        ]


def _make_masked_note(name: str, code: float) -> Note:
    quoted = CellText(format_exact_number(code), "a missing code")
    return make_note(
        "missing_code",
        t"In {make_column_names(name)}, {quoted} is read as missing.",
        "If it is a real value, keep it",
        "--keep-missing-codes",
    )


def _make_kept_note(name: str, code: float) -> Note:
    quoted = CellText(format_exact_number(code), "a possible missing code")
    return make_note(
        "possible_missing_code",
        t"In {make_column_names(name)}, {quoted} is read as a number.",
        "If it means missing, say so",
        f"--missing={quoted}",
    )


def apply_checkboxes(results: Sequence[InferredColumn], typed_indices: Collection[int]) -> None:
    """Convert the checkbox columns in `results` to No and Yes, except those at `typed_indices`."""
    texts = {
        index: format_cell(result.column, int(np.argmin(result.column.missing)))
        for index, result in enumerate(results)
        if index not in typed_indices and _has_one_value_and_blanks(result)
    }
    for index, text in texts.items():
        result, column = results[index], results[index].column
        # The options of one question are adjacent columns, which are checked in different rows.
        has_sibling = any(
            other in texts and (results[other].column.missing != column.missing).any()
            for other in (index - 1, index + 1)
        )
        is_named = len(text) > 1 and normalize_name(text) in normalize_name(column.name)
        if not (
            (text == "1" and has_sibling)
            or (column.is_coded and (has_sibling or is_named or _CHECK_MARK.fullmatch(text)))
        ):
            texts[index] = ""
    for index, text in texts.items():
        if text:
            result = results[index]
            result.column = replace(to_checkbox(to_categorical(result.column), text), exclusion_reason=None)
            columns = make_column_names(result.column.name)
            result.notes.append(
                make_note("checkboxes", t"In {columns}, a ticked cell is read as Yes and a blank one as No.")
            )


def _has_one_value_and_blanks(result: InferredColumn) -> bool:
    column = result.column
    return (
        column.exclusion_reason == "constant"
        and column.kind != "datetime"
        and column.missing_count > 0
        and not result.seen_na_values
    )
