"""Gives rows to predict the columns that table operations added to the training table."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset, Recipe
from regstudio.data.steps import apply_steps, find_source_columns, replay_steps
from regstudio.data.tables.join import JoinTables
from regstudio.data.tables.recipes import load_operation
from regstudio.data.tables.recode import ColumnOperation
from regstudio.data.tables.row_removal import ApplySteps
from regstudio.data.value_mapping import conform_column


def add_derived_columns(training: Dataset, table: Dataset, required_names: Iterable[str]) -> Dataset:
    """Return `table` with those of `required_names` that it lacks but that can be derived row by row."""
    absent_names = [name for name in required_names if table.find_column(name) is None]
    if not absent_names or not training.source.recipe:
        return table
    extended = _replay_row_operations(training, table)
    return replace(table, columns=(*table.columns, *filter(None, map(extended.find_column, absent_names))))


def list_derivation_inputs(training: Dataset, names: Iterable[str]) -> list[Column]:
    """Return the columns that `add_derived_columns` reads to derive `names`, such as a lookup's keys."""
    recipe = training.source.recipe
    if recipe is None or not (operation := load_operation(recipe)).keeps_observations:
        return []
    table, names = recipe.inputs[0], list(names)
    input_names: Iterable[str] = ()
    if added_names := [name for name in names if name not in table.names]:
        if isinstance(operation, ApplySteps):
            input_names = find_source_columns(operation.steps, added_names)
        elif isinstance(operation, JoinTables):
            input_names = operation.on
        elif isinstance(operation, ColumnOperation):
            input_names = [operation.column]
    columns = list(filter(None, map(table.find_column, input_names)))
    earlier_names = [*(name for name in names if name in table.names), *(column.name for column in columns)]
    return [*columns, *list_derivation_inputs(table, earlier_names)]


def _replay_row_operations(training: Dataset, table: Dataset) -> Dataset:
    recipe = training.source.recipe
    if recipe is None or not load_operation(recipe).keeps_observations:
        return table
    table = _conform_table(_replay_row_operations(recipe.inputs[0], table), recipe.inputs[0])
    for name in training.names:
        if name not in recipe.inputs[0].names and table.find_column(name) is None:
            # The caller reports a column that stays absent.
            with suppress(InputError):
                if column := _derive_column(recipe, table, name):
                    table = table.with_column(column)
    return table


def _conform_table(table: Dataset, reference: Dataset) -> Dataset:
    """Give the columns of `table` the labels, units and missing codes of those in `reference`."""

    def conform_to_reference(column: Column) -> Column:
        if (original := reference.find_column(column.name)) is None:
            return column
        # A file with only some of the labels, such as 101 but not 007, is read as numbers.
        is_misread = original.is_coded and column.kind == "numeric"
        return conform_column(to_categorical(column) if is_misread else column, original)

    return replace(table, columns=tuple(map(conform_to_reference, table.columns)))


def _derive_column(recipe: Recipe, table: Dataset, name: str) -> Column | None:
    operation = load_operation(recipe)
    if isinstance(operation, ApplySteps):
        fitted_params = apply_steps(recipe.inputs[0], operation.steps).fitted_params
        return replay_steps(table, operation.steps, fitted_params, [name])[0].find_column(name)
    if isinstance(operation, JoinTables):
        other_name = next(old for old, new in operation.map_added_names(recipe.inputs).items() if new == name)
        tables = [Dataset(tuple(table[key] for key in dict.fromkeys(operation.on))), recipe.inputs[1]]
        lookup = replace(operation, how="left", columns=[other_name])
        if lookup.count_matches(tables, Task()).multiplied:
            return None
        return replace(lookup.compute(tables, Task())[0][-1], name=name)
    if operation.is_row_wise:
        return Dataset(tuple(operation.compute([table], Task())[0])).find_column(name)
    return None
