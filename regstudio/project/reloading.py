"""Reads a table's files again, and replays the operations that made it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset, Recipe
from regstudio.data.name_matching import match_columns, restore_training_names
from regstudio.data.readers import ReadOptions, read_file
from regstudio.data.readers.options import LAYOUT_DEFAULTS
from regstudio.data.readers.schema_reuse import read_with_reference
from regstudio.data.source_files import list_original_tables
from regstudio.data.steps import Step
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.base import format_names, get_title
from regstudio.data.tables.files import stack_directory, stack_sheets
from regstudio.data.tables.recipes import build_table, load_operation
from regstudio.data.tables.row_removal import ApplySteps


class TableReloader:
    """Reloads tables, each at most once, with `path` in place of one file of `current`.

    That is the file of the same name, or else the first. A file that is gone is looked for beside `path`.
    If `path` is None, no file is read, and only the tables in `replacements` and those made from them change.
    """

    def __init__(
        self,
        current: Dataset,
        path: Path | None,
        task: Task,
        replacements: Mapping[Dataset, Dataset] | None = None,
    ) -> None:
        originals = list_original_tables(current)
        self._replaced = min(
            originals,
            key=lambda table: (
                table.source.path != str(path),
                path is None or table.source.name != path.name,
                not table.source.path,
            ),
        )
        self._path, self._task = path, task
        self._new_tables = dict(replacements or {})
        self.warnings: list[str] = []

    def reload_table(self, old: Dataset) -> Dataset:
        if old not in self._new_tables:
            recipe = old.source.recipe
            self._new_tables[old] = self._replay_recipe(old, recipe) if recipe else self._reload_file(old)
        return self._new_tables[old]

    def drop_changed_rows(
        self, step_lists: Sequence[Sequence[Step]], old: Dataset, new: Dataset
    ) -> list[tuple[Step, ...]]:
        """Return each of `step_lists` without its exclusions and edits of rows that differ in `new`."""
        rows = {row for steps in step_lists for step in steps for row in step.rows}
        unchanged_mask = _find_unchanged_rows(old, new) if rows else np.zeros(0, bool)
        if changed := {row for row in rows if row >= old.row_count or not unchanged_mask[row]}:
            self.warnings.append(
                f"Exclusions and edits of {formatting.format_count(len(changed), 'row')} were dropped, "
                "because other values stand in those rows now."
            )
        return [
            tuple(
                replace(step, rows=kept_rows)
                for step in steps
                if (kept_rows := tuple(row for row in step.rows if row not in changed)) or not step.rows
            )
            for steps in step_lists
        ]

    def _locate_file(self, old: Dataset) -> Path | None:
        if self._path is None:
            return None
        if old is self._replaced or (old.source.path and old.source.path == self._replaced.source.path):
            return self._path
        if not old.source.path:
            return None
        path = Path(old.source.path)
        return next((p for p in (path, self._path.parent / path.name) if p.exists()), path)

    def _reload_file(self, old: Dataset) -> Dataset:
        if (path := self._locate_file(old)) is None:
            return old
        new = read_like_table(old, path, get_inherited_options(old, path), self._task)
        if not any(map(new.find_column, old.names)):
            raise InputError(
                f"'{path.name}' has none of this project's columns. Open it as a new table instead.",
                code="missing_column",
            )
        return new

    def _replay_recipe(self, old: Dataset, recipe: Recipe) -> Dataset:
        operation, first = load_operation(recipe), recipe.inputs[0]
        is_listing = isinstance(operation, AppendRows) and (operation.directory or operation.all_sheets)
        if isinstance(operation, AppendRows) and is_listing and (path := self._locate_file(first)):
            return self._restack_tables(old, recipe, operation, path)
        inputs = tuple(map(self.reload_table, recipe.inputs))
        if inputs == recipe.inputs:
            return old
        if isinstance(operation, ApplySteps):
            operation = ApplySteps.from_steps(self.drop_changed_rows([operation.steps], first, inputs[0])[0])
        try:
            return build_table(operation.adapt(inputs, recipe.inputs), inputs, self._task, old.source.name)
        except InputError as error:
            raise InputError(
                f"'{old.source.name}' cannot be made from the newer data. {error.format_for_window()}",
                code=error.code,
            ) from error

    def _restack_tables(self, old: Dataset, recipe: Recipe, operation: AppendRows, path: Path) -> Dataset:
        options = ReadOptions(**recipe.inputs[0].source.options)
        if operation.directory:
            new = stack_directory(path.parent, options, self._task, operation.source_column)
        else:
            new = stack_sheets(path, options, self._task, operation.source_column)
        old_labels, new_labels = (
            [t.source.name if operation.directory else get_title(t).partition(": ")[2] for t in tables]
            for tables in (recipe.inputs, list_original_tables(new))
        )
        for verb, labels in (
            ("now also holds", [label for label in new_labels if label not in old_labels]),
            ("no longer holds", [label for label in old_labels if label not in new_labels]),
        ):
            if labels:
                self.warnings.append(f"'{old.source.name}' {verb} {format_names(labels)}.")
        return replace(new, source=replace(new.source, name=old.source.name))


def get_inherited_options(old: Dataset, path: Path) -> ReadOptions:
    """Return the reading options of `old`, without those of its file format if `path` has another."""
    options = ReadOptions(**old.source.options)
    if path.suffix.lower() == Path(old.source.name).suffix.lower():
        return options
    return replace(options, sheet=None, encoding=None, separator=None, **LAYOUT_DEFAULTS)


def read_like_table(old: Dataset, path: Path, options: ReadOptions, task: Task) -> Dataset:
    """Read `path` as training data (no blank or total rows), with the column kinds of `old`."""

    def read_with_options(read_options: ReadOptions) -> Dataset:
        return read_file(path, read_options, task)

    new = read_with_reference(old, read_with_options, options, old.names)
    matches = match_columns(old, new)
    column_pairs = (
        (old_column, matches.get(old_column.name))
        for old_column in old.columns
        if old_column.exclusion_reason != "empty"
    )
    kinds = {
        new_column.name: old_column.kind
        for old_column, new_column in column_pairs
        if new_column and new_column.kind != old_column.kind
    }
    if kinds:
        options = replace(options, kinds={**options.kinds, **kinds})
        new = read_with_reference(old, read_with_options, options, old.names)
    return restore_training_names(old, new)


def _find_unchanged_rows(old: Dataset, new: Dataset) -> Mask:
    """Return a mask of the rows of `old` that have the same values at the same index in `new`."""
    overlap = slice(min(old.row_count, new.row_count))
    unchanged_mask = np.zeros(old.row_count, bool)
    unchanged_mask[overlap] = True
    matches = match_columns(old, new)
    for old_column in old.columns:
        if new_column := matches.get(old_column.name):
            values = (
                new_column.get_codes_in(old_column.levels)
                if old_column.is_coded and new_column.is_coded
                else new_column.values
            )
            missing_masks = old_column.missing[overlap], new_column.missing[overlap]
            unchanged_mask[overlap] &= np.where(
                missing_masks[0], missing_masks[1], old_column.values[overlap] == values[overlap]
            )
    return unchanged_mask
