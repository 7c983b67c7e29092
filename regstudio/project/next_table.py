"""Reuses a table's reading options and operations for a later file with the same columns."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.name_matching import match_columns
from regstudio.data.readers import ReadOptions, list_sheet_names
from regstudio.data.source_files import list_original_tables
from regstudio.data.steps import Step
from regstudio.data.tables.append import ROW_SOURCE, AppendRows
from regstudio.data.tables.files import stack_sheets
from regstudio.data.tables.recipes import build_table, load_operation
from regstudio.data.tables.row_removal import ApplySteps
from regstudio.engine.evaluation.new_rows import list_outcome_names
from regstudio.engine.evaluation.overlap import find_copied_rows
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.run import Run
from regstudio.project.reloading import TableReloader, get_inherited_options, read_like_table


def list_derivation(dataset: Dataset) -> list[Dataset]:
    """Return `dataset` and the first input of each operation, down to a file or a stack of files."""
    tables = [dataset]
    while (recipe := tables[-1].source.recipe) and recipe.kind != AppendRows.kind:
        tables.append(recipe.inputs[0])
    return tables


def has_same_columns(dataset: Dataset, new: Dataset) -> bool:
    """Return whether `new` has every column of the table that `dataset` was derived from."""
    base = list_derivation(dataset)[-1]
    matches = match_columns(base, new)
    return all(c.name in matches or c.exclusion_reason in (ROW_SOURCE, "empty") for c in base.columns)


def read_next_table(
    dataset: Dataset, path: Path, task: Task, overrides: ReadOptions | None = None
) -> Dataset:
    """Read `path` with the options and column types of the file behind `dataset`, and then `overrides`."""
    base = list_derivation(dataset)[-1]
    original = list_original_tables(base)[0]
    options = get_inherited_options(original, path)
    if options.sheet and options.sheet not in list_sheet_names(path):
        options = replace(options, sheet=None)
    options = replace(options, **(overrides.to_dict() if overrides else {}))
    operation = load_operation(base.source.recipe) if base.source.recipe else None
    is_stacked = isinstance(operation, AppendRows) and operation.all_sheets
    if is_stacked and not (overrides and overrides.sheet) and len(list_sheet_names(path)) > 1:
        return stack_sheets(path, options, task)
    return read_like_table(original, path, options, task)


def merge_tables(dataset: Dataset, new: Dataset, runs: Collection[Run], task: Task) -> Dataset:
    """Return the rows of the table behind `dataset` and those of `new`, each once.

    The columns that `runs` read identify a row whose other cells were revised.
    """
    base = list_derivation(dataset)[-1]
    input_names = {column.name for run in runs for column in get_input_columns(run)}
    outcome_names = {name for run in runs for name in list_outcome_names(run)}
    is_copy = find_copied_rows(base, np.arange(base.row_count), new, input_names, outcome_names)
    if is_copy.sum() == base.row_count:
        return new
    if is_copy.all():
        return base
    name = f"{base.source.name.partition(' + ')[0]} + {new.source.name}"
    if is_copy.any():
        exclusion = Step("exclude", rows=tuple(np.flatnonzero(is_copy).tolist()))
        new = build_table(ApplySteps.from_steps([exclusion]), [new], task, new.source.name)
    has_source = any(column.exclusion_reason == ROW_SOURCE for column in base.columns)
    return build_table(AppendRows(None if has_source else "").resolve([base, new]), [base, new], task, name)


def build_evaluation_table(run: Run, new: Dataset, task: Task) -> Dataset:
    """Apply the operations that made the run's table to `new`, if it has the columns that they start from."""
    *derived, base = list_derivation(run.dataset)
    if not derived or not has_same_columns(run.dataset, new):
        return new
    name = new.source.name
    if not all(load_operation(t.source.recipe).keeps_observations for t in derived if t.source.recipe):
        # An aggregated period can span both files.
        new = merge_tables(run.dataset, new, [run], task)
    table = TableReloader(run.dataset, None, task, {base: new}).reload_table(run.dataset)
    return replace(table, source=replace(table.source, name=name))
