"""The calibration section: a predictor read back from samples of the target."""

import math
from collections.abc import Sequence
from dataclasses import replace

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.prediction.inversion import (
    Inversion,
    invert_prediction,
    list_invertible_predictors,
    parse_samples,
)
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.engine.run import Run
from regstudio.plots.calibration import plot_inversion
from regstudio.report.document import Block, Cell, Field, Paragraph, Table
from regstudio.report.redaction import has_identifying_input

_MAX_ROWS = 2_000


def select_predictor(run: Run, inputs: PredictionInputs) -> str | None:
    """Return the saved predictor if `run` has it, else the first numeric one."""
    if run.groups:
        # The run of the samples' group validates the name.
        return inputs.calibration_predictor or None
    names = list_invertible_predictors(run)
    return inputs.calibration_predictor if inputs.calibration_predictor in names else next(iter(names), None)


def build_calibration_blocks(
    run: Run, inputs: PredictionInputs, with_labels: bool, task: Task
) -> list[Block]:
    """Return the table and plot of the samples in `inputs`. Raise InputError if they cannot be read back."""
    labels, values = parse_samples(inputs.calibration_samples)
    predictor = select_predictor(run, inputs)
    other_names = {column.name for column in get_input_columns(run)} - {predictor}
    held_values = {name: text for name, text in inputs.calibration_values.items() if name in other_names}
    inversion = invert_prediction(run, values, predictor, held_values, inputs.level, task, inputs.method)
    shows_held_values = with_labels or not has_identifying_input(run)
    table = build_inversion_table(run, inversion, labels if with_labels else (), shows_held_values)
    if any(labels) and not with_labels:
        caption = f"{table.caption} Samples are numbered in order, because this report has no raw rows."
        table = replace(table, caption=caption)
    return [*([table] if len(values) else []), plot_inversion(run, inversion)]


def build_calibration_section(
    run: Run, inputs: PredictionInputs, with_labels: bool, task: Task
) -> list[Block]:
    try:
        return build_calibration_blocks(run, inputs, with_labels, task)
    except InputError as error:
        # Other errors can quote a label or a level, which a report without raw rows must not contain.
        reason = str(error) if with_labels or error.code == "incompatible_model" else "An input is not valid."
        return [Paragraph(f"This model cannot read these samples back. {reason}", "warning")]


def build_inversion_table(
    run: Run, inversion: Inversion, labels: Sequence[str] = (), shows_held_values: bool = True
) -> Table:
    level, name, count = f"{100 * inversion.level:g} %", inversion.predictor, len(inversion.values)
    fields = (
        Field("Sample", "text"),
        Field(run.request.target, help="The measured value."),
        Field(name, help="The value at which the curve gives the measured one."),
        Field(f"{level} low"),
        Field(f"{level} high"),
        Field("Note", "text"),
    )
    columns = (inversion.values, inversion.estimate, inversion.lower, inversion.upper)
    rows: list[list[Cell]] = [
        [
            (labels[index] if labels else "") or str(index + 1),
            *(float(column[index]) if math.isfinite(column[index]) else None for column in columns),
            inversion.notes[index],
        ]
        for index in range(min(count, _MAX_ROWS))
    ]
    held_text = ", ".join(f"{other} = {text}" for other, text in inversion.held_values.items())
    minimum, maximum = map(formatting.format_number, sorted(inversion.band[0, [0, -1]].tolist()))
    notes = (
        "Each interval allows for the error of the curve and of one measurement."
        if run.target_type == "continuous"
        else "Each interval allows for the error of the curve.",
        f"Over the data, the curve runs from {minimum} to {maximum}.",
        f"For {held_text}." if held_text and shows_held_values else "",
        f"The first {_MAX_ROWS:,} of {count:,} samples." if count > _MAX_ROWS else "",
    )
    title = f"{name} read back from {run.request.target}"
    table = Table("inversion", title, fields, rows, " ".join(filter(None, notes)))
    return table if any(inversion.notes) else table.with_columns(range(len(fields) - 1))
