"""Reads new rows as the training file was read, and applies a run's steps to them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import RowNote
from regstudio.data.formula.random_terms import get_subject_names
from regstudio.data.name_matching import match_columns
from regstudio.data.readers import ReadOptions
from regstudio.data.readers.schema_reuse import read_with_reference, require_same_units
from regstudio.data.steps import Step, find_source_columns, replay_steps, without_series_steps
from regstudio.data.tables.new_rows import add_derived_columns, list_derivation_inputs
from regstudio.data.value_mapping import conform_column
from regstudio.engine.prediction.encoding import get_input_columns, get_predictor_names, get_subject_columns
from regstudio.engine.prediction.history import compute_series_columns, get_series_columns
from regstudio.engine.run import Run


def _get_weight_columns(run: Run) -> list[Column]:
    """Return the dataset's columns that the weights come from."""
    names = find_source_columns(run.request.steps, [run.request.weights]) if run.request.weights else []
    return [run.dataset[name] for name in names]


def has_separate_weights(run: Run) -> bool:
    """Return whether the weights need a column that the predictors do not."""
    return not set(_get_weight_columns(run)) <= set(get_input_columns(run))


def get_optional_columns(run: Run) -> list[Column]:
    """Return the columns that new rows may omit: the subjects and the weights."""
    required = get_input_columns(run)
    weights = (column for column in _get_weight_columns(run) if not column.is_coded)
    return [
        column for column in dict.fromkeys([*get_subject_columns(run), *weights]) if column not in required
    ]


def list_reference_columns(run: Run) -> list[Column]:
    """Return the training columns whose kinds and levels apply when new rows are read."""
    columns = [*get_input_columns(run), *get_subject_columns(run)]
    derived_names = [column.name for column in (*columns, *get_optional_columns(run))]
    column_by_name = {column.name: column for column in columns}
    for column in list_derivation_inputs(run.dataset, derived_names):
        column_by_name.setdefault(column.name, column)
    return list(column_by_name.values())


def prepare_rows(run: Run, table: Dataset) -> tuple[Dataset, list[RowNote]]:
    """Apply the run's steps to `table`, and return the predictors, any weights, and the row notes."""
    matches = match_columns(run.dataset, table)
    if absent := [f"'{column.name}'" for column in get_input_columns(run) if column.name not in matches]:
        noun = "column" if len(absent) == 1 else "columns"
        hint = " Put the names in a first row." if table.source.reader_metadata.get("header_row") == 0 else ""
        hint += table.format_encoding_hint()
        absent_names = formatting.format_list(absent, 20)
        raise InputError(
            f"The new rows lack the {noun} {absent_names}, which the model needs.{hint}",
            code="missing_column",
        )
    steps, required_names = run.request.steps, [*get_predictor_names(run), *run.request.strata]
    if run.request.weights:
        sources = [matches.get(column.name) for column in _get_weight_columns(run)]
        if all(column and not column.is_coded for column in sources):
            required_names.append(run.request.weights)
    for name in get_subject_names(run.request.random_terms) if run.pipeline.groupings else ():
        if name not in required_names and matches.keys() >= set(find_source_columns(steps, [name])):
            required_names.append(name)
    return replay_run_steps(run, table, steps, required_names)


def select_input_columns(run: Run, table: Dataset) -> Dataset:
    """Return the run's `get_input_columns` from `table`, which has them all, under their training names."""
    matches = match_columns(run.dataset, table)
    return Dataset(
        tuple(rename_column(matches[column.name], column.name) for column in get_input_columns(run))
    )


def replay_run_steps(
    run: Run, table: Dataset, steps: Sequence[Step], required_names: Sequence[str]
) -> tuple[Dataset, list[RowNote]]:
    """Apply `steps` with the run's fitted parameters to `table`, to produce `required_names`."""
    steps = without_series_steps(steps)
    # Select only the required columns, because another could collide with a renamed one.
    names, series_columns = find_source_columns(steps, required_names), get_series_columns(run)
    source_columns = _conform_columns(run, table, [name for name in names if name not in series_columns])
    if series_names := [name for name in names if name in series_columns]:
        table = add_series_columns(run, table)
        source_columns += [conform_column(table[name], series_columns[name]) for name in series_names]
    prepared, notes = replay_steps(
        Dataset(tuple(source_columns)), steps, run.pipeline.fitted_params, required_names
    )
    for name in required_names:
        if ambiguity := prepared[name].ambiguity:
            raise InputError(ambiguity, code="ambiguous_data")
    return prepared, notes


def add_series_columns(run: Run, table: Dataset) -> Dataset:
    """Return `table` with the series terms that the run reads, unless it has them already."""
    steps, series_columns = run.request.steps, get_series_columns(run)
    sources = find_source_columns(without_series_steps(steps), get_predictor_names(run))
    if not (names := [name for name in sources if name in series_columns and name not in table.names]):
        return table
    matches, source_names = match_columns(run.dataset, table), find_source_columns(steps, names)
    absent_names = [name for name in source_names if name not in matches]
    columns = _conform_columns(run, table, [name for name in source_names if name in matches])
    return replace(
        table, columns=(*table.columns, *compute_series_columns(run, names, columns, absent_names))
    )


def _conform_columns(run: Run, table: Dataset, names: Sequence[str]) -> list[Column]:
    """Return the columns of `table` that match the training columns `names`, in their form."""
    na_values, matches = run.dataset.source.options.get("missing", ()), match_columns(run.dataset, table)
    return [
        conform_column(
            _mask_na_values(rename_column(matches[run.dataset.resolve_name(name)], name), na_values),
            run.dataset[name],
        )
        for name in names
    ]


def read_new_rows(run: Run, read: Callable[..., Dataset], sheet: str | None = None) -> Dataset:
    """Read rows to predict, resolving ambiguous formats (1,234 or 03/04/2024) as in the training file.

    `read` is `read_file` or `read_text`, with all arguments bound but `options` and `reference_columns`.
    """
    reference_columns = list_reference_columns(run)
    names = [column.name for column in reference_columns]
    table = read_with_reference(
        run.dataset,
        lambda options: read(options=options, reference_columns=reference_columns),
        ReadOptions(sheet),
        names,
    )
    require_same_units(run.dataset, table, names)
    return add_derived_columns(run.dataset, table, (column.name for column in get_input_columns(run)))


def rename_column(column: Column, name: str) -> Column:
    return column if column.name == name else replace(column, name=name)


def _mask_na_values(column: Column, na_values: Sequence[str]) -> Column:
    """Mark the training file's `na_values`, such as -999, as missing in `column`."""
    if not na_values:
        return column
    if column.is_coded:
        levels = tuple(level for level in column.levels if level not in na_values)
        return replace(column, values=column.get_codes_in(levels), levels=levels)
    numbers = [float(na_value) for na_value in na_values if re.fullmatch(r"[-+]?\d+(\.\d*)?", na_value)]
    return replace(column, values=np.where(np.isin(column.values, numbers), np.nan, column.values))
