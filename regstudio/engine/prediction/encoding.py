"""Applies a run's preparation steps, design encoding and model to new rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.data.conversion import format_date
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import RowNote, evaluate_expression
from regstudio.data.formula.random_terms import get_slope_terms, get_subject_names
from regstudio.data.formula.syntax import collect_names, parse_expression
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps import (
    find_required_columns,
    find_source_columns,
    replay_steps,
    without_series_steps,
)
from regstudio.data.years import select_number_type
from regstudio.engine.estimability import find_non_estimable_rows
from regstudio.engine.preprocessing.design import Design
from regstudio.engine.preprocessing.factors import FactorValues, evaluate_factors, get_factors
from regstudio.engine.preprocessing.missing_values import MISSING_LEVEL, add_missing_levels
from regstudio.engine.preprocessing.random_design import format_group_factor
from regstudio.engine.run import Run
from regstudio.models.random_block import RandomBlocks, take_block_rows


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """`x` and `offset` hold only the rows in `usable_mask`. `notes` explain why others are unusable."""

    usable_mask: Mask
    x: Floats
    offset: Floats | None
    notes: list[RowNote]
    # What was substituted for the missing values and unseen levels of usable rows.
    substitution_notes: list[RowNote] = field(default_factory=list)
    random: RandomBlocks = ()


def get_predictor_names(run: Run) -> list[str]:
    """Return the names of the prepared columns that predictions depend on."""
    names = get_term_columns([*run.pipeline.terms, *_get_random_slopes(run)]) + _get_offset_names(run)
    # Subjects are optional in new rows, unless there is no other input.
    names = names or list(get_subject_names(run.request.random_terms))
    return list(dict.fromkeys([*filter(None, [run.request.by]), *names]))


def get_subject_columns(run: Run) -> list[Column]:
    """Return the columns of `run.dataset` that identify a mixed model's groups."""
    names = get_subject_names(run.request.random_terms) if run.pipeline.groupings else ()
    return [run.dataset[name] for name in find_source_columns(run.request.steps, names)]


def _get_random_slopes(run: Run) -> tuple[str, ...]:
    return get_slope_terms(run.request.random_terms) if run.pipeline.groupings else ()


def _evaluate_random_factors(run: Run, table: Dataset) -> tuple[FactorValues, list[RowNote]]:
    """Return the random terms' factors that `table` has, and notes on the rows with an undefined slope."""
    if not run.request.random_terms:
        return {}, []
    slopes = evaluate_factors(get_factors(_get_random_slopes(run)), table)[0]
    subjects = (name for name in get_subject_names(run.request.random_terms) if name in table.names)
    groups = evaluate_factors(get_factors(list(map(format_group_factor, subjects))), table)[0]
    notes = [RowNote(column.missing, f"'{column.name}' is missing") for column in slopes.values()]
    return {**slopes, **groups}, notes


def _describe_new_groups(blocks: RandomBlocks, usable_mask: Mask) -> list[RowNote]:
    notes = []
    for block in blocks:
        mask = usable_mask.copy()
        mask[usable_mask] = block.codes < 0
        notes.append(RowNote(mask, f"predicted for a new '{block.name}', with a wider interval"))
    return notes


def _get_offset_names(run: Run) -> list[str]:
    return collect_names(parse_expression(run.request.offset)) if run.request.offset else []


def get_input_columns(run: Run) -> list[Column]:
    """Return the columns of `run.dataset` that new rows must have."""
    return list(
        dict.fromkeys(
            run.dataset[name]
            for name in find_required_columns(
                run.request.steps, [*get_predictor_names(run), *run.request.strata]
            )
        )
    )


def encode_rows(run: Run, table: Dataset, is_prepared: bool = False) -> EncodedRows:
    """Return the design matrix and offset of the usable rows of `table`.

    `table` must have the columns of `get_input_columns` and any series terms, or those of
    `get_predictor_names` if `is_prepared`.
    """
    run.require_single_model()
    names, design = get_predictor_names(run), run.pipeline.design
    notes: list[RowNote] = []
    if not is_prepared:
        table, notes = replay_steps(
            table, without_series_steps(run.request.steps), run.pipeline.fitted_params, names
        )
    inputs, invalid_notes = evaluate_factors(get_factors(run.pipeline.terms), table)
    unusable_mask, offset = np.zeros(table.row_count, bool), None
    if design.accepts_missing:
        # An undefined value, such as the log of 0, is an invalid input and not a missing one.
        unusable_masks = (note.rows for note in invalid_notes)
    else:
        unusable_masks = (column.missing for column in inputs.values())
    for mask in unusable_masks:
        unusable_mask |= mask
    if run.request.offset:
        column, undefined_notes = evaluate_expression(parse_expression(run.request.offset), table)
        unusable_mask = unusable_mask | column.missing
        offset, invalid_notes = column.values, invalid_notes + undefined_notes
    unseen_notes = design.find_unseen_levels(inputs, is_absorbed=False)
    substitution_notes = [
        RowNote(note.rows, f"{note.text}, and got the average fixed effect")
        for note in design.find_unseen_levels(inputs, is_absorbed=True)
    ]
    if design.accepts_missing:
        substitution_notes += [
            *(RowNote(note.rows, f"{note.text}, and got the average effect") for note in unseen_notes),
            *_describe_missing_values(design, inputs),
        ]
        inputs, unseen_notes, names = add_missing_levels(inputs), [], _get_offset_names(run)
    for note in unseen_notes:
        unusable_mask |= note.rows
    random_inputs, slope_notes = _evaluate_random_factors(run, table)
    for note in slope_notes:
        notes.append(RowNote(note.rows & ~unusable_mask, note.text))
        unusable_mask |= note.rows
    if unusable_mask.any():
        notes += (
            [RowNote(table[name].missing & unusable_mask, f"'{name}' is missing") for name in names]
            + invalid_notes
            + unseen_notes
        )
        substitution_notes = [RowNote(note.rows & ~unusable_mask, note.text) for note in substitution_notes]
    usable_indices = np.flatnonzero(~unusable_mask)
    inputs = {**random_inputs, **inputs}
    random = run.pipeline.build_random_blocks({**inputs, **random_inputs}, usable_indices)
    substitution_notes += _describe_new_groups(random, ~unusable_mask)
    nonempty_notes = [note for note in notes if note.rows.any()]
    return EncodedRows(
        ~unusable_mask,
        design.build_matrix(inputs, usable_indices),
        None if offset is None else offset[usable_indices],
        nonempty_notes,
        [note for note in substitution_notes if note.rows.any()],
        random,
    )


def _describe_missing_values(design: Design, inputs: FactorValues) -> list[RowNote]:
    notes = []
    for text, encoder in design.encoders.items():
        if not (column := inputs[text]).missing_count:
            continue
        if column.is_coded:
            treatment = (
                "got a level of its own"
                if MISSING_LEVEL in encoder.known_levels
                else "got the average effect"
            )
        elif encoder.fill_value is None:
            treatment = "was passed to the model as missing"
        else:
            format_value = format_date if column.kind == "datetime" else formatting.format_number
            fill_value = select_number_type(column.name, [encoder.fill_value])(encoder.fill_value)
            treatment = f"was filled in with {format_value(fill_value)}"
        notes.append(RowNote(column.missing, f"'{column.name}' is missing and {treatment}"))
    return notes


def drop_non_estimable_rows(run: Run, encoded: EncodedRows, task: Task) -> EncodedRows:
    """Mark the rows whose prediction the training rows do not determine as unusable, each with a note.

    Under `na_action="keep"`, such a row stays usable if it or a training row is incomplete.
    """
    if not (notes := find_non_estimable_rows(run, encoded.x, task)):
        return encoded
    usable_mask, all_notes = encoded.usable_mask.copy(), list(encoded.notes)
    for note in notes:
        mask = np.zeros(len(usable_mask), bool)
        mask[encoded.usable_mask] = note.rows
        usable_mask &= ~mask
        all_notes.append(RowNote(mask, note.text))
    if run.rows.filled_counts:
        return replace(encoded, notes=all_notes)
    for note in encoded.substitution_notes if run.pipeline.design.accepts_missing else ():
        usable_mask |= note.rows
    retained = usable_mask[encoded.usable_mask]
    offset = None if encoded.offset is None else encoded.offset[retained]
    return EncodedRows(
        usable_mask,
        np.asfortranarray(encoded.x[retained]),
        offset,
        all_notes,
        encoded.substitution_notes,
        take_block_rows(encoded.random, retained),
    )


def predict_encoded(run: Run, encoded: EncodedRows, task: Task) -> Floats:
    """Return each row's prediction in original units, or NaN if the row is unusable."""
    predicted = np.full((len(encoded.usable_mask), *run.predicted.shape[1:]), np.nan)
    if len(encoded.x):
        raw_predictions = run.spec.predict(
            run.fitted, run.pipeline.build_input(encoded.x, encoded.offset, encoded.random), task
        )
        predicted[encoded.usable_mask] = run.pipeline.retransform(raw_predictions)
    return predicted
