"""Applies a table operation to the tables as the window shows them, and carries the draft over."""

from collections.abc import Sequence
from dataclasses import replace

from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.syntax import quote_name
from regstudio.data.steps import Step, apply_steps
from regstudio.data.tables.aggregate import AggregateRows
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.base import TableOperation, get_stem
from regstudio.data.tables.recipes import apply_operation, build_table, load_operation
from regstudio.data.tables.recode import ColumnOperation
from regstudio.data.tables.reshape import UnpivotColumns
from regstudio.data.tables.row_removal import ApplySteps
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.request import Request
from regstudio.gui.prepare.edits import make_initial_request, with_terms
from regstudio.project.state import StoredTable
from regstudio.session.target_type import adapt_to_target


def build_prepared_table(dataset: Dataset, steps: Sequence[Step], task: Task) -> Dataset:
    if not steps:
        return dataset
    operation = ApplySteps.from_steps(steps).resolve([dataset])
    return build_table(operation, [dataset], task, f"{get_stem(dataset)} prepared")


def split_steps(operation: TableOperation, steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """Return the steps to apply before `operation`, and those that stay in the draft of its result.

    A step stays where that gives the same values, so that it is still learned in each fold and still
    replayed on rows to predict.
    """
    if isinstance(operation, AppendRows) and not any(step.operation.renames_column for step in steps):
        return [], list(steps)
    if isinstance(operation, ColumnOperation):
        written_names = {step.output_column for step in steps}
        if operation.name != operation.column and written_names.isdisjoint(
            [operation.column, operation.name]
        ):
            return [], list(steps)
    applied: list[Step] = []
    retained: list[Step] = []
    read_names = {operation.column} if isinstance(operation, ColumnOperation) else set()
    for step in reversed(steps):
        if operation.keeps_observations and step.operation.requires_fit and step.column not in read_names:
            retained.insert(0, step)
        else:
            applied.insert(0, step)
            read_names.update(step.input_columns)
    return applied, retained


def prepare_inputs(
    operation: TableOperation, current: StoredTable, others: Sequence[StoredTable], task: Task
) -> list[Dataset]:
    first = build_prepared_table(current.dataset, split_steps(operation, current.draft.steps)[0], task)
    return [first, *(build_prepared_table(table.dataset, table.draft.steps, task) for table in others)]


def derive_table(
    operation: TableOperation, current: StoredTable, inputs: Sequence[Dataset], task: Task
) -> StoredTable:
    """Apply `operation` to the result of `prepare_inputs`."""
    dataset = apply_operation(operation, inputs, task)
    if recipe := dataset.source.recipe:
        operation = load_operation(recipe)
    draft = replace(current.draft, steps=tuple(split_steps(operation, current.draft.steps)[1]))
    if not operation.keeps_observations:
        return StoredTable(dataset, _make_draft(operation, dataset, draft.target))
    if isinstance(operation, ColumnOperation) and operation.name != operation.column:
        table = apply_steps(dataset, draft.steps).table
        old_term, new_term = quote_name(operation.column), quote_name(str(operation.name))
        # The new column replaces the old one as a predictor. One made from the target would leak it.
        if old_term in get_terms(draft, table):
            draft = with_terms(draft, table, [new_term], [old_term])
        elif operation.column == draft.target:
            draft = with_terms(draft, table, drop=[new_term])
    return StoredTable(dataset, draft)


def adapt_draft_to_stack(current: StoredTable, stacked: Dataset) -> Request:
    """Return the draft of `current` for `stacked`, without the row steps whose row numbers have shifted."""
    source, recipe = current.dataset.source, stacked.source.recipe
    if not set(current.dataset.names) <= set(stacked.names):
        return make_initial_request(stacked)
    if recipe and recipe.inputs[0].source.sha256 == source.sha256:
        first_sheet = recipe.inputs[0].source.reader_metadata.get("sheet")
        if first_sheet == source.reader_metadata.get("sheet"):
            return current.draft
    return replace(current.draft, steps=tuple(step for step in current.draft.steps if not step.rows))


def _make_draft(operation: TableOperation, dataset: Dataset, previous_target: str) -> Request:
    draft = make_initial_request(dataset)
    if isinstance(operation, UnpivotColumns):
        names = [operation.values_to]
    elif isinstance(operation, AggregateRows):
        outputs = sorted(operation.list_outputs(), key=lambda output: output[0] != previous_target)
        names = [name for *_, name in outputs if dataset[name].kind == "numeric"]
    else:
        names = []
    return adapt_to_target(replace(draft, target=names[0]), draft, dataset) if names else draft
