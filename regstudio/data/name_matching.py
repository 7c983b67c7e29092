"""Matches the columns of a new table to those of a training table, exact names first."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from regstudio.data.dataset import Column, Dataset, normalize_name

# The key in `Source.reader_metadata` that maps each name changed by the reader to its raw header text.
RAW_NAMES_KEY = "written_names"


def clean_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", remove_invisible_characters(name)).split())


def remove_invisible_characters(name: str) -> str:
    return name.replace("\ufeff", "").replace("\0", "")


def match_names(expected: Sequence[str], available: Sequence[str]) -> dict[str, str]:
    """Map names in `expected` to names in `available`, using none twice.

    Names without an exact match are compared regardless of case and spacing, if that leaves one pair.
    """
    exact = set(expected).intersection(available)
    matches = {name: name for name in exact}
    candidates = _group_by_normalized_name(name for name in available if name not in exact)
    for normalized, names in _group_by_normalized_name(
        name for name in expected if name not in exact
    ).items():
        if len(names) == len(candidates.get(normalized, ())) == 1:
            matches[names[0]] = candidates[normalized][0]
    return matches


def match_columns(training: Dataset, table: Dataset) -> dict[str, Column]:
    """Return the columns of `table` by the names that they have in `training`."""
    table = restore_training_names(training, table)
    return {name: table[match] for name, match in match_names(training.names, table.names).items()}


def restore_training_names(training: Dataset, table: Dataset) -> Dataset:
    """Rename the columns of `table` whose header was read under another name in `training`.

    A name that differs from another only in spacing is kept as written, but is cleaned when it is alone.
    Formats 1 and 2 saved such names numbered by position.
    """
    training_names, table_names = set(training.names), set(table.names)
    training_name_by_raw_name = _index_by_raw_name(training)
    renames = {
        name: training_name
        for raw_name, name in _index_by_raw_name(table).items()
        if (training_name := training_name_by_raw_name.get(raw_name, name)) != name
    }
    for name in table_names - training_names - renames.keys():
        cleaned = clean_name(name)
        if cleaned != name and f"{cleaned}_2" in training_names - table_names:
            duplicates = [other for other in table.names if clean_name(other) == cleaned]
            renames |= {
                duplicate: f"{cleaned}_{count}" if count > 1 else cleaned
                for count, duplicate in enumerate(duplicates, 1)
            }
    if not renames:
        return table
    # Rename a column whose name is reassigned to another, so that it is not matched by mistake.
    for name in table_names.intersection(renames.values()) - renames.keys():
        renames[name] = f"{name} (unmatched)"
    columns = (
        replace(column, name=renames[column.name]) if column.name in renames else column
        for column in table.columns
    )
    raw_name_by_name = table.source.reader_metadata.get(RAW_NAMES_KEY, {})
    raw_names = {renames.get(name, name): raw_name_by_name.get(name, name) for name in table.names}
    source = replace(table.source, reader_metadata={**table.source.reader_metadata, RAW_NAMES_KEY: raw_names})
    return replace(table, columns=tuple(columns), source=source)


def _index_by_raw_name(table: Dataset) -> dict[str, str]:
    """Map each header spelling that occurs once to the name of its column."""
    raw_name_by_name = table.source.reader_metadata.get(RAW_NAMES_KEY, {})
    raw_names = [raw_name_by_name.get(name, name) for name in table.names]
    counts = Counter(raw_names)
    return {
        raw_name: name for raw_name, name in zip(raw_names, table.names, strict=True) if counts[raw_name] == 1
    }


def _group_by_normalized_name(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(normalize_name(name), []).append(name)
    return groups
