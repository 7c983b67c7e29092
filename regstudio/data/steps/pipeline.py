"""Fits and applies a sequence of steps, and replays it on new rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from regstudio.core.arrays import Ints, Mask
from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import RowNote
from regstudio.data.steps.lineage import find_upstream_indices
from regstudio.data.steps.step import Step
from regstudio.data.steps.table_builder import TableBuilder

# The fitted parameters of each step that has any, as JSON values, keyed by `str(step_index)`.
FittedParams = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class PreparedTable:
    """The table after its steps. It still has every row; `kept_mask` marks those not filtered or excluded."""

    table: Dataset
    kept_mask: Mask
    # Each filter or exclusion, with the number of rows that it removed.
    removed_counts: tuple[tuple[Step, int], ...] = ()
    fitted_params: FittedParams = field(default_factory=dict)
    # The steps with their input names resolved to exact column names, as replay and lineage require.
    steps: tuple[Step, ...] = ()


def apply_steps(dataset: Dataset, steps: Sequence[Step], train_indices: Ints | None = None) -> PreparedTable:
    """Apply `steps` in order. Each is fitted on `train_indices`, by default on the rows kept so far."""
    builder, kept_mask = TableBuilder(dataset), np.ones(dataset.row_count, bool)
    removed_counts, resolved_steps = [], []
    fitted_params: dict[str, Any] = {}
    for index, step in enumerate(steps):
        resolved_steps.append(step.rename_inputs(builder.resolve_name))
        if step.rows and not 0 <= min(step.rows) <= max(step.rows) < dataset.row_count:
            raise InputError(
                f'The step "{step}" names a row that this table does not have.', code="invalid_step"
            )
        operation = resolved_steps[-1].operation
        if operation.requires_fit:
            rows = np.flatnonzero(kept_mask) if train_indices is None else train_indices
            fitted_params[str(index)] = operation.fit(builder.get_column(step.column).take(rows))
        updated_mask = operation.apply(builder, fitted_params.get(str(index)), kept_mask)
        if operation.removes_rows:
            removed_counts.append((step, int(np.count_nonzero(kept_mask & ~updated_mask))))
        kept_mask = updated_mask
    table = replace(builder.build_table(), kept_mask=kept_mask) if removed_counts else builder.build_table()
    return PreparedTable(table, kept_mask, tuple(removed_counts), fitted_params, tuple(resolved_steps))


def replay_steps(
    table: Dataset, steps: Sequence[Step], fitted_params: FittedParams, prepared_names: Iterable[str]
) -> tuple[Dataset, list[RowNote]]:
    """Prepare the columns `prepared_names` of new rows. The notes mark the rows that a step altered."""
    builder, notes = TableBuilder(table), []
    for index in find_upstream_indices(steps, prepared_names):
        if not (operation := steps[index].operation).edits_cells:
            notes += operation.transform(builder, fitted_params.get(str(index)))
    return builder.build_table(), notes
