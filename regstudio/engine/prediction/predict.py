"""Predicting new rows, each with an interval, a flag for extrapolation and a note."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Mask
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset, normalize_name
from regstudio.data.formula.expressions import RowNote
from regstudio.data.tables.new_rows import add_derived_columns
from regstudio.engine.class_views import list_class_views
from regstudio.engine.estimability import get_aliasing, get_predicting_run
from regstudio.engine.groups.group_runs import get_subset_run, list_largest_groups
from regstudio.engine.prediction.encoding import (
    drop_non_estimable_rows,
    encode_rows,
    get_input_columns,
    get_predictor_names,
    predict_encoded,
)
from regstudio.engine.prediction.extrapolation import find_extrapolations
from regstudio.engine.prediction.feature_summary import compute_batch_size, take_column_rows
from regstudio.engine.prediction.history import find_missing_history
from regstudio.engine.prediction.intervals import (
    IntervalInfo,
    IntervalMethod,
    describe_interval,
    predict_with_intervals,
)
from regstudio.engine.prediction.new_rows import (
    get_optional_columns,
    prepare_rows,
    rename_column,
    select_input_columns,
)
from regstudio.engine.prediction.routing import route_rows
from regstudio.engine.prediction.row_notes import build_note_column, combine_note_masks, merge_block_notes
from regstudio.engine.prediction.survival import build_survival_columns, select_default_times
from regstudio.engine.preprocessing.request_validation import validate_threshold
from regstudio.engine.run import Run

CLASS_COLUMN_PREFIXES = ("probability", "lower", "upper")
_MIN_BLOCK_SIZE = 8_000
_BYTES_PER_ROW = 40


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry per new row. A row that cannot be predicted has NaN, and a note that says why."""

    prediction: Floats
    lower: Floats
    upper: Floats
    extrapolation: Mask
    # Text, missing where there is nothing to say.
    note: Column
    interval: IntervalInfo
    # None for a continuous target.
    predicted_class: Column | None = None
    # The number of rows that were predicted despite a missing predictor.
    incomplete_count: int = 0
    # For a survival run, whose `prediction` is a relative risk: `median_survival` and each `survival[time]`.
    survival_columns: tuple[Column, ...] = field(default=(), kw_only=True)
    # For a multiclass run: `probability[level]` per class, and then any `lower[level]` and `upper[level]`.
    # `prediction` is then the probability of the predicted class.
    class_columns: tuple[Column, ...] = ()

    @property
    def summary(self) -> str:
        total, failed_count = len(self.prediction), int(np.isnan(self.prediction).sum())
        text = f"Predicted {formatting.format_count(total - failed_count, 'row')}."
        if self.incomplete_count:
            text += f" {self.incomplete_count:,} of them had missing values; the notes say which."
        if failed_count:
            text += f" {failed_count:,} more could not be; the notes say why."
        if flagged_count := int(self.extrapolation.sum()):
            verb = "lies" if flagged_count == 1 else "lie"
            text += f" {flagged_count:,} {verb} outside what the model has seen."
        return text


def predict(
    run: Run,
    table: Dataset,
    level: float,
    task: Task,
    method: IntervalMethod = "auto",
    threshold: float | None = None,
    times: Sequence[float] = (),
    *,
    measure_coverage: bool = True,
) -> Predictions:
    """Predict the rows of `table`, which has the run's input columns and any others, in any order.

    `threshold` replaces the run's own threshold for the predicted class. `times` are those at which a
    survival run gives the probability of no event; by default, round times within the follow-up.
    """
    if times and run.target_type != "survival":
        raise InputError("times needs a survival run, which has an event column.", code="invalid_option")
    if threshold is not None and run.is_multiclass:
        raise InputError(
            f"threshold needs two classes, but '{run.request.target}' has {len(run.classes)}. "
            "The likeliest one is predicted.",
            code="invalid_option",
        )
    if threshold is not None and run.target_type != "binary":
        raise InputError(
            f"threshold needs a probability model, but this run treats '{run.request.target}' as "
            f"{'a censored time' if run.request.event else 'continuous'}.",
            code="invalid_option",
        )
    threshold = run.request.threshold if threshold is None else threshold
    validate_threshold(threshold)
    require_memory(
        _BYTES_PER_ROW * table.row_count, "Predicting these rows", "Predict a part of them at a time."
    )
    source_columns = [*get_input_columns(run), *get_optional_columns(run)]
    table = add_derived_columns(run.dataset, table, (column.name for column in source_columns))
    if run.groups:
        return _predict_by_group(run, table, level, task, method, threshold, times)
    with limit_blas_threads():
        prepared, notes = prepare_rows(run, table)
        run = get_predicting_run(run, task)
        interval = describe_interval(
            run, level, method, task.create_subtask(0, 0.3), measure_coverage=measure_coverage
        )
        if run.is_multiclass and method != "mean":
            interval = IntervalInfo("none", level, None)
        # Fill the cache once, before the blocks run in parallel.
        get_aliasing(run, task)
        row_count, block_size = table.row_count, _compute_block_size(run)
        results = np.empty(
            (1 if run.is_multiclass and interval.kind == "none" else 3, row_count, *run.predicted.shape[1:])
        )

        def predict_block(rows: slice, task: Task) -> tuple[list[RowNote], list[RowNote]]:
            block = Dataset(tuple([take_column_rows(column, rows) for column in prepared.columns]))
            encoded = drop_non_estimable_rows(run, encode_rows(run, block, is_prepared=True), task)
            if not run.is_multiclass:
                results[:, rows] = predict_with_intervals(run, block, encoded, interval.kind, level, task)
            elif interval.kind == "none":
                results[0, rows] = predict_encoded(run, encoded, task)
            else:
                for index, view in enumerate(list_class_views(run)):
                    results[:, rows, index] = predict_with_intervals(
                        view, block, encoded, interval.kind, level, task
                    )
            return encoded.notes, encoded.substitution_notes

        blocks = [slice(start, start + block_size) for start in range(0, row_count, block_size)]
        max_concurrent = 1 + 4 * compute_batch_size(run) // block_size
        notes_by_block = task.create_subtask(0.3, 0.9, "Predicting").map(
            predict_block, blocks, max_concurrent
        )
        failures = merge_block_notes(blocks, [pair[0] for pair in notes_by_block], row_count)
        substitution_notes = merge_block_notes(blocks, [pair[1] for pair in notes_by_block], row_count)
        history_notes = find_missing_history(run, prepared, get_predictor_names(run))
        lacks_history = combine_note_masks(history_notes, row_count)
        results[:, lacks_history] = np.nan
        failures, substitution_notes = (
            [RowNote(note.rows & ~lacks_history, note.text) for note in row_notes]
            for row_notes in (failures, substitution_notes)
        )
        failures += history_notes
        class_results = results
        if run.is_multiclass:
            results = np.vstack([class_results[0].max(axis=1), np.full((2, row_count), np.nan)])
        overflowed = np.isinf(results[0])
        results[:, overflowed] = np.nan
        extrapolation_notes = find_extrapolations(
            run, prepared, results[0], task.create_subtask(0.9, 1), select_input_columns(run, table)
        )
    unexplained = np.isnan(results[0]) & ~combine_note_masks(failures, row_count)
    failures.append(RowNote(unexplained, "its values are too extreme to compute with"))
    unbounded = np.isnan(results[1]) & ~np.isnan(results[0])
    if not run.is_multiclass and (run.target_type == "continuous" or interval.kind != "none"):
        failures.append(RowNote(unbounded, "no interval can be given"))
    is_outside = (results[0] < results[1]) | (results[0] > results[2])
    failures.append(RowNote(is_outside, "the prediction is outside the target's range"))
    survival_columns: tuple[Column, ...] = ()
    if run.target_type == "survival":
        survival_columns, survival_notes = build_survival_columns(run, prepared, results[0], times, task)
        failures += survival_notes
    note_column = build_note_column([*failures, *notes, *extrapolation_notes, *substitution_notes], row_count)
    is_incomplete = np.zeros(row_count, bool)
    for name in get_predictor_names(run):
        is_incomplete |= prepared[name].missing
    return Predictions(
        results[0],
        results[1],
        results[2],
        combine_note_masks(extrapolation_notes, row_count),
        note_column,
        interval,
        _build_class_column(run, class_results[0], threshold) if run.classes else None,
        int(np.count_nonzero(is_incomplete & ~np.isnan(results[0]))),
        _build_probability_columns(run, class_results) if run.is_multiclass else (),
        survival_columns=survival_columns,
    )


def _build_probability_columns(run: Run, results: Floats) -> tuple[Column, ...]:
    return tuple(
        Column(f"{prefix}[{name}]", "numeric", values[:, index].copy())
        for prefix, values in zip(CLASS_COLUMN_PREFIXES, results, strict=False)
        for index, name in enumerate(run.classes)
    )


def _predict_by_group(
    run: Run,
    table: Dataset,
    level: float,
    task: Task,
    method: IntervalMethod,
    threshold: float,
    times: Sequence[float],
) -> Predictions:
    def predict_group(group_run: Run, rows: Dataset, task: Task) -> Predictions:
        return predict(group_run, rows, level, task, method, times=times, measure_coverage=False)

    if run.target_type == "survival" and not times:
        times = select_default_times(get_subset_run(run, list_largest_groups(run, 1)[0], task), task)
    by_column = prepare_rows(run, table)[0][str(run.request.by)]
    interval = describe_interval(run, level, method, task.without_progress())
    results, notes = route_rows(
        run, table, by_column, predict_group, task, cross_validate=method == "conformal"
    )
    prediction, lower, upper = np.full((3, table.row_count), np.nan)
    extrapolation = np.zeros(table.row_count, bool)
    if run.is_multiclass and method != "mean":
        interval = IntervalInfo("none", level, None)
    prefixes = CLASS_COLUMN_PREFIXES[: 1 if interval.kind == "none" else None]
    class_results = np.full((len(prefixes), table.row_count, len(run.classes) * run.is_multiclass), np.nan)
    survival_values: dict[str, Floats] = {}
    for rows, result in results:
        for column in result.survival_columns:
            survival_values.setdefault(column.name, np.full(table.row_count, np.nan))[rows] = column.values
        values_by_name = {column.name: column.values for column in result.class_columns}
        for prefix_index, class_index in np.ndindex(len(prefixes), class_results.shape[2]):
            name = f"{prefixes[prefix_index]}[{run.classes[class_index]}]"
            # A class that the group lacks has probability 0, or NaN if the row has no prediction.
            class_results[prefix_index, rows, class_index] = values_by_name.get(name, 0 * result.prediction)
        prediction[rows], lower[rows], upper[rows] = result.prediction, result.lower, result.upper
        extrapolation[rows] = result.extrapolation
        notes.set_column(rows, result.note)
    return Predictions(
        prediction,
        lower,
        upper,
        extrapolation,
        notes.build_column(),
        interval,
        _build_class_column(run, class_results[0] if run.is_multiclass else prediction, threshold)
        if run.classes
        else None,
        sum(result.incomplete_count for _, result in results),
        _build_probability_columns(run, class_results) if run.is_multiclass else (),
        survival_columns=tuple(Column(name, "numeric", values) for name, values in survival_values.items()),
    )


def _build_class_column(run: Run, probabilities: Floats, threshold: float) -> Column:
    if run.is_multiclass:
        codes = np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))
    else:
        codes = np.where(np.isnan(probabilities), -1, probabilities >= threshold)
    return Column("predicted_class", "categorical", codes.astype(np.int32), run.classes)


def _compute_block_size(run: Run) -> int:
    """Return the rows per block: few enough for the CPU cache, but enough to amortize per-call setup."""
    max_rows, state_size = 4 * compute_batch_size(run), run.inference.state_size
    return min(max_rows, max(max_rows // 24, _MIN_BLOCK_SIZE, state_size))


def with_predictions(table: Dataset, predictions: Predictions) -> Dataset:
    """Append the prediction columns. An input column with one of their names gets the suffix ' (input)'."""
    predicted_class = list(filter(None, [predictions.predicted_class]))
    estimates = [
        Column("prediction", "numeric", predictions.prediction),
        *predicted_class,
        Column("lower", "numeric", predictions.lower),
        Column("upper", "numeric", predictions.upper),
        *predictions.survival_columns,
    ]
    added = (
        *([*predicted_class, *predictions.class_columns] if predictions.class_columns else estimates),
        Column("extrapolation", "categorical", predictions.extrapolation.astype(np.int32), ("false", "true")),
        predictions.note,
    )
    reserved = {column.name for column in added}
    used_names, input_columns = reserved | set(map(normalize_name, table.names)), []
    for column in table.columns:
        name = column.name
        if name in reserved:
            while normalize_name(name) in used_names:
                name += " (input)"
        input_columns.append(rename_column(column, name))
    return replace(table, columns=(*input_columns, *added))
