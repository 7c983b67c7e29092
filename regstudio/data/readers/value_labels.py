"""Decides whether the codes of an SPSS, Stata or SAS variable are categories or numbers."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from regstudio.core import formatting
from regstudio.core.notes import CellText, Note, make_column_names, make_note
from regstudio.data.conversion import format_exact_number
from regstudio.data.dataset import Column
from regstudio.data.missing_codes import is_nonresponse_label
from regstudio.data.parsing import arrow_arrays
from regstudio.data.readers.schema_inference import RawColumn
from regstudio.data.readers.typed_sources import from_strings, make_categorical
from regstudio.data.value_mapping import apply_value_labels

_SCALE_WORD = re.compile(
    r"\b(?:very|strongly|somewhat|slightly|extremely|fairly|quite|neither|neutral|not at all|(?:dis)?agree"
    r"|(?:dis|un)?satisfied|(?:un)?likely|never|rarely|seldom|sometimes|often|always|low|medium|moderate|high"
    r"|poor|fair|good|excellent|mild|severe)\b(?! school)",
    re.IGNORECASE,
)
# SPSS may mark any integer variable as nominal by default, so one with more values than this stays numeric.
_MAX_UNLABELED_LEVELS = 100


def apply_variable_metadata(
    raw: RawColumn, value_labels: dict[Any, str], measure: str | None, notes: list[Note]
) -> RawColumn:
    """Return `raw` with the kind that its `value_labels` and its SPSS `measure` imply."""
    if not isinstance(raw, Column):
        return _label_strings(raw, value_labels) if value_labels else from_strings(raw)
    if raw.kind != "numeric" or not (value_labels or measure == "nominal"):
        return raw
    label_by_code = {
        float(code): label.strip()
        for code, label in value_labels.items()
        if not isinstance(code, str) and np.isfinite(code) and label.strip()
    }
    column = replace(raw, cell_format=replace(raw.cell_format, value_labels=tuple(label_by_code.items())))
    values, columns = raw.values[~raw.missing], make_column_names(raw.name)
    codes = np.unique(values).tolist()
    labeled_codes = [code for code in codes if code in label_by_code]
    if codes and codes == labeled_codes:
        if not _is_scale(label_by_code, measure):
            return apply_value_labels(column)
        notes.append(
            make_note(
                "scale_codes",
                t"The labelled scale in {columns} is read as its numeric codes.",
                "To use the labels, make its type a category",
                "--kind COL=categorical",
            )
        )
    elif (
        measure == "nominal"
        and len(codes) <= min(_MAX_UNLABELED_LEVELS, len(values) // 2)
        and all(map(float.is_integer, codes))
    ):
        notes.append(make_note("nominal_codes", t"The nominal codes in {columns} are read as a category."))
        return apply_value_labels(column)
    elif labeled_codes:
        label_list = formatting.format_list(
            f"{format_exact_number(code)} is '{label_by_code[code]}'" for code in labeled_codes
        )
        notes.append(
            make_note(
                "partial_value_labels",
                t"'{raw.name}' is read as numbers, since only some values have labels"
                t"{CellText(f': {label_list}')}.",
            )
        )
    return column


def _is_scale(label_by_code: dict[float, str], measure: str | None) -> bool:
    labels = [label for label in label_by_code.values() if not is_nonresponse_label(label)]
    if len(labels) < 3 or measure == "nominal":
        return False
    return measure in ("ordinal", "scale") or 2 * sum(map(bool, map(_SCALE_WORD.search, labels))) > len(
        labels
    )


def _label_strings(cells: arrow_arrays.Strings, value_labels: dict[Any, str]) -> Column:
    codes, dictionary = arrow_arrays.encode_dictionary(cells)
    order = sorted(range(len(dictionary)), key=(texts := dictionary.to_pylist()).__getitem__)
    return make_categorical(
        np.argsort(order)[codes], [value_labels.get(texts[index], texts[index]) for index in order]
    )
