"""Applies table operations, and records each in the `Recipe` of the table that it makes."""

from dataclasses import asdict

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset, Recipe, Source
from regstudio.data.tables.aggregate import AggregateRows
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.base import TableOperation, Tables, reclassify_column
from regstudio.data.tables.join import JoinTables
from regstudio.data.tables.recode import BinColumn, RecodeColumn
from regstudio.data.tables.reshape import PivotColumn, UnpivotColumns
from regstudio.data.tables.row_removal import ApplySteps, RemoveDuplicates

_OPERATION_CLASSES: tuple[type[TableOperation], ...] = (
    AppendRows,
    JoinTables,
    AggregateRows,
    UnpivotColumns,
    PivotColumn,
    RemoveDuplicates,
    RecodeColumn,
    BinColumn,
    ApplySteps,
)
_OPERATION_CLASS_BY_KIND = {operation_class.kind: operation_class for operation_class in _OPERATION_CLASSES}
# New rows to predict are parsed with these settings of the first input.
_INHERITED_SETTINGS = ("decimal", "date_order", "missing", "columns")


def apply_operation(operation: TableOperation, tables: Tables, task: Task) -> Dataset:
    """Return the table that `operation` makes from `tables`, which are not modified."""
    return build_table(operation.resolve(tables), tables, task)


def build_table(operation: TableOperation, tables: Tables, task: Task, name: str | None = None) -> Dataset:
    """Compute the resolved `operation`, and return its table with a recipe."""
    columns, notes = operation.compute(tables, task.create_subtask(0, 0.9))
    if not columns[0].row_count:
        raise InputError(" ".join([*map(str, notes), "A table needs at least one row."]), code="empty_table")
    unchanged = set(tables[0].columns)
    for index, column in enumerate(columns):
        task.check_cancelled()
        columns[index] = column if column in unchanged else reclassify_column(column)
    first = tables[0].source
    source = Source(
        name or operation.make_name(tables),
        options={key: value for key, value in first.options.items() if key in _INHERITED_SETTINGS},
        reader_metadata={k: v for k, v in first.reader_metadata.items() if k in _INHERITED_SETTINGS},
        recipe=Recipe(operation.kind, asdict(operation), tuple(tables)),
    )
    return Dataset(tuple(columns), source, tuple(notes))


def load_operation(recipe: Recipe) -> TableOperation:
    """Return the operation of `recipe`. A recipe from a damaged file raises a built-in exception."""
    operation = _OPERATION_CLASS_BY_KIND[recipe.kind](**recipe.params)
    if len(recipe.inputs) != (operation.input_count or max(1, len(recipe.inputs))):
        raise ValueError(f"'{recipe.kind}' has {len(recipe.inputs)} inputs")
    return operation
