"""Upgrades the JSON document of an older project file, one format version at a time."""

import re
from collections.abc import Callable, Iterator
from typing import Any

type Document = dict[str, Any]

FORMAT_VERSION = 3
# Versions 1 and 2 saved notes as text. These recover the codes that an exported script depends on.
_LEGACY_NOTE_PATTERNS = {
    "repeated_header": r"Skipped [\d,]+ repeats? of the header",
    "footer_rows": r"Skipped [\d,]+ rows? below the table",
    "total_row": r"Row [\d,]+ sums up the others",
}
# With these set, each model's other automatic settings are those of versions 1 and 2.
_FORMER_DEFAULTS: dict[str, Document] = {
    "boosting": {"learning_rate": 0.1},
    "mlp": {"hidden_layer_sizes": "64x32"},
}
_RENAMED_METADATA_KEYS = {"places": "column_indices", "cuts": "column_boundaries"}


def iter_records(node: Any, tag: str) -> Iterator[Document]:
    """Yield every record with this `tag` within `node`, for editing in place."""
    if isinstance(node, dict) and node.get("$type") == tag:
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from iter_records(child, tag)


def migrate_to_version_2(document: Document) -> None:
    """Version 2 only added compact forms for long lists of records."""


def migrate_to_version_3(document: Document) -> None:
    """Spell out the defaults that version 3 changed, so that saved runs predict as they did."""
    for request in iter_records(document, "request"):
        if request.get("target_transform"):
            request["retransform"] = "median"
        if request.get("model") == "glm":
            # The default family now depends on the target type.
            request.setdefault("params", {"$map": {}})["$map"].setdefault("family", "gaussian")
    for run in iter_records(document, "run"):
        for name, value in _FORMER_DEFAULTS.get(run["request"].get("model"), {}).items():
            run["request"].setdefault("params", {"$map": {}})["$map"].setdefault(name, value)
        run["has_legacy_intervals"] = True
        run["request"]["na_action"] = "drop"
    for dataset in document["datasets"]:
        dataset["notes"] = [_convert_legacy_note(text) for text in dataset.get("notes", ())]
        _convert_legacy_ambiguities(dataset["columns"])
        _mark_dates_as_utc(dataset["columns"])
    for source in iter_records(document, "source"):
        metadata = source.get("reading", {}).get("$map", {})
        for old_key in _RENAMED_METADATA_KEYS.keys() & metadata.keys():
            metadata[_RENAMED_METADATA_KEYS[old_key]] = metadata.pop(old_key)
    for run in iter_records(document, "run"):
        # The former default, "auto", resolved to "bounded" for some data.
        if run["fitted"]["params"]["$map"].get("extrapolation") == "bounded":
            run["request"].setdefault("params", {"$map": {}})["$map"]["extrapolation"] = "bounded"


def _convert_legacy_ambiguities(columns: list[Document] | Document) -> None:
    """`columns` is a list of records, or the `$records` form, which has a list per entry."""
    if isinstance(columns, list):
        for column in columns:
            column["ambiguity"] = (text := column.get("ambiguity")) and _convert_legacy_note(text)
    elif isinstance(texts := columns.get("ambiguity"), list):
        columns["ambiguity"] = [text and _convert_legacy_note(text) for text in texts]


def _mark_dates_as_utc(columns: list[Document] | Document) -> None:
    """Versions 1 and 2 converted times with a zone to UTC, so new rows must be converted too."""

    def make_cell_format(kind: str | None) -> Document:
        return {"$type": "cell_format", "is_utc": kind == "datetime"}

    if isinstance(columns, list):
        for column in columns:
            column["cell_format"] = make_cell_format(column.get("kind"))
    elif isinstance(kinds := columns.get("kind"), list):
        columns["cell_format"] = list(map(make_cell_format, kinds))


def _convert_legacy_note(text: str) -> Document:
    """Return a note record for `text`. Any part of it may quote a cell, so all of it is a `cell_text`."""
    code = next(
        (code for code, pattern in _LEGACY_NOTE_PATTERNS.items() if re.match(pattern, text)), "legacy"
    )
    return {"$type": "note", "code": code, "parts": [{"$type": "cell_text", "text": text}]}


# By the version that each one upgrades from.
MIGRATIONS: dict[int, Callable[[Document], None]] = {1: migrate_to_version_2, 2: migrate_to_version_3}


def migrate_document(document: Document) -> None:
    for version in range(document["version"], FORMAT_VERSION):
        MIGRATIONS[version](document)
