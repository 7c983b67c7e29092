"""Selects the rows of a new table that can be scored, and reads their outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.name_matching import match_columns, restore_training_names
from regstudio.data.readers.schema_reuse import require_same_units
from regstudio.data.steps import Step, apply_steps, find_source_columns
from regstudio.data.tables.new_rows import add_derived_columns
from regstudio.engine.evaluation.overlap import find_copied_rows
from regstudio.engine.prediction.encoding import get_input_columns, get_predictor_names
from regstudio.engine.prediction.new_rows import prepare_rows, replay_run_steps
from regstudio.engine.prediction.predict import Predictions, predict
from regstudio.engine.prediction.prediction_inputs import convert_table
from regstudio.engine.prediction.survival import match_strata
from regstudio.engine.preprocessing.frequencies import read_frequencies, repeat_indices
from regstudio.engine.preprocessing.survival import resolve_event_levels
from regstudio.engine.run import Run


@dataclass(frozen=True)
class RowCounts:
    """The rows of a new table by what became of them. All fields after `total` sum to it."""

    total: int
    scored: int
    in_training: int
    filtered: int
    missing_target: int
    missing_predictor: int
    # The row is complete, but has a level, group or class that the model has not seen, or an invalid value.
    unpredictable: int


@dataclass(frozen=True, eq=False)
class NewRows:
    """The arrays and tables have one entry per row that was not in the training table."""

    counts: RowCounts
    table: Dataset
    prepared: Dataset
    predictions: Predictions
    # With a last axis of classes for a multiclass run.
    predicted: Floats
    # As `FitContext.get_scored_targets` returns them.
    targets: Floats
    weights: Floats | None
    # The indices of the scored rows, each repeated by its frequency.
    scored_rows: Ints
    # The indices of the rows that pass the filters, whether or not they are scored.
    kept_rows: Ints


def list_outcome_names(run: Run) -> list[str]:
    """Return the columns of `run.dataset` that the target and the event indicator come from."""
    return find_source_columns(run.request.steps, filter(None, [run.request.target, run.request.event]))


def find_training_rows(run: Run, table: Dataset) -> Mask:
    """Return a mask of the rows of `table` that the run's table holds. Rows that had no target are new."""
    input_names = [column.name for column in get_input_columns(run)]
    labeled_rows = np.flatnonzero(~np.isnan(run.observed))
    return find_copied_rows(run.dataset, labeled_rows, table, input_names, list_outcome_names(run))


def select_new_rows(run: Run, table: Dataset, level: float, task: Task) -> NewRows:
    request, outcome_names = run.request, list_outcome_names(run)
    source_names = [*(column.name for column in get_input_columns(run)), *outcome_names]
    table = add_derived_columns(run.dataset, restore_training_names(run.dataset, table), source_names)
    require_same_units(run.dataset, table, outcome_names)
    role_names = list(filter(None, [request.target, request.event, request.weights, request.frequency]))
    _require_columns(run, table, request.steps, role_names)
    table = convert_table(run, table)
    is_copy = find_training_rows(run, table)
    if is_copy.all():
        raise InputError(
            f"There are no new rows to score: all {formatting.format_count(table.row_count, 'row')} "
            "were in the training table.",
            code="too_few_rows",
        )
    task.report_progress(0.2)
    table = table.take(np.flatnonzero(~is_copy)) if is_copy.any() else table
    roles = replay_run_steps(run, table, request.steps, role_names)[0]
    predictions = predict(run, table, level, task.create_subtask(0.2, 0.9))
    prepared, predicted = prepare_rows(run, table)[0], predictions.prediction
    if run.is_multiclass:
        predicted = np.column_stack([c.values for c in predictions.class_columns[: len(run.classes)]])
    targets = observed = _encode_target(run, roles[request.target])
    is_kept, is_labeled = _apply_filters(run, table), ~roles[request.target].missing
    is_scorable = np.isfinite(predictions.prediction) & ~np.isnan(observed)
    if request.event:
        strata = match_strata(run, prepared, task)
        targets = np.column_stack([observed, _read_events(run, roles[request.event]), strata])
        is_labeled &= ~roles[request.event].missing & (observed >= 0)
        is_scorable &= strata >= 0
    weights = _require_numeric(roles[request.weights]) if request.weights else None
    frequencies = read_frequencies(roles, request.frequency)
    is_complete = np.ones(table.row_count, bool)
    for name in get_predictor_names(run):
        is_complete &= ~prepared[name].missing
    for name in filter(None, [request.weights, request.frequency]):
        is_kept &= roles[name].values > 0
    is_labeled &= is_kept
    is_scored, is_failed = is_labeled & is_scorable, is_labeled & ~is_scorable
    masks = (is_scored, is_copy, ~is_kept, is_kept & ~is_labeled, is_failed & ~is_complete)
    counts = RowCounts(len(is_copy), *(int(mask.sum()) for mask in (*masks, is_failed & is_complete)))
    scored_rows = repeat_indices(np.flatnonzero(is_scored), frequencies)
    kept_rows = repeat_indices(np.flatnonzero(is_kept), frequencies)
    return NewRows(counts, table, prepared, predictions, predicted, targets, weights, scored_rows, kept_rows)


def _require_columns(run: Run, table: Dataset, steps: Sequence[Step], names: Sequence[str]) -> None:
    matches = match_columns(run.dataset, table)
    absent_names = [f"'{name}'" for name in find_source_columns(steps, names) if name not in matches]
    if absent_names:
        raise InputError(
            f"The new rows lack {formatting.format_list(absent_names, 20)}, which scoring needs. "
            "Rows without the actual outcome can only be predicted.",
            code="missing_column",
        )


def _require_numeric(column: Column) -> Floats:
    if column.is_coded:
        raise InputError(
            f"'{column.name}' holds text in the new rows, but numbers in the training table.",
            code="wrong_column_type",
        )
    return column.values


def _encode_target(run: Run, column: Column) -> Floats:
    """Return the target as `run.observed` encodes it, with NaN for a class that the run lacks."""
    if not run.classes:
        return _require_numeric(column)
    codes = to_categorical(column).get_codes_in(run.classes)
    return np.where(codes < 0, np.nan, codes)


def _read_events(run: Run, column: Column) -> Mask:
    # The training column decides which labels are events, since the new one may lack some.
    event_levels = resolve_event_levels(run.table[column.name], run.request.event_value)
    return to_categorical(column).get_codes_in(event_levels) >= 0


def _apply_filters(run: Run, table: Dataset) -> Mask:
    is_kept = np.ones(table.row_count, bool)
    for index, step in enumerate(run.request.steps):
        if step.operation.removes_rows and step.input_columns:
            earlier_steps = run.request.steps[:index]
            _require_columns(run, table, earlier_steps, step.input_columns)
            inputs = replay_run_steps(run, table, earlier_steps, step.input_columns)[0]
            # The exclusion keeps a domain error in a row that an earlier filter removed from being raised.
            removed = Step("exclude", rows=tuple(np.flatnonzero(~is_kept).tolist()))
            is_kept = apply_steps(inputs, [removed, step]).kept_mask.copy()
    return is_kept
