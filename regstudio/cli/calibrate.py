"""The `calibrate` command."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from regstudio import api
from regstudio.api.serialization import to_json_value
from regstudio.cli import output
from regstudio.cli.progress import show_progress
from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.file_guard import make_protected_file
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import get_numeric_values
from regstudio.data.readers import ReadOptions, read_file
from regstudio.engine.prediction.inversion import Inversion, invert_prediction
from regstudio.engine.run import Run
from regstudio.project.state import list_data_files
from regstudio.report.calibration import build_inversion_table
from regstudio.report.plain_text import format_blocks


def calibrate_samples(
    arguments: Namespace, project: api.OpenedProject, held_values: Mapping[str, str]
) -> None:
    from regstudio.export import write_report
    from regstudio.export.rows import write_rows

    run, state = project.default_run.run, project.project
    protected_files = [make_protected_file(arguments.project, "the project"), *list_data_files(state)]
    if arguments.samples:
        protected_files.append(make_protected_file(arguments.samples, "the samples"))
    with show_progress("Calibrating") as progress:
        task = Task(progress)
        table, values = _read_samples(arguments, run, task.without_progress())
        inversion = invert_prediction(run, values, arguments.predictor, held_values, arguments.level, task)
        if arguments.output:
            rows = _append_results(table, inversion)
            write_rows(arguments.output, rows, task.without_progress(), protected_files=protected_files)
        if arguments.report:
            inputs = replace(
                state.prediction_inputs,
                level=arguments.level,
                method="auto",
                calibration_samples="\n".join(map(repr, values[~np.isnan(values)].tolist())),
                calibration_predictor=inversion.predictor,
                calibration_values=inversion.held_values,
            )
            report_arguments = (state.runs, run, state.report, task.without_progress(), state.skipped, inputs)
            write_report(arguments.report, *report_arguments, protected_files=protected_files)
    if not arguments.json:
        return print(format_blocks([build_inversion_table(run, inversion)]))
    columns = (inversion.values, inversion.estimate, inversion.lower, inversion.upper, inversion.notes)
    keys = ("value", "estimate", "lower", "upper", "note")
    samples = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
    header = {"predictor": inversion.predictor, "level": inversion.level, "at": inversion.held_values}
    output.print_json(to_json_value({**header, "samples": samples}))


def _read_samples(arguments: Namespace, run: Run, task: Task) -> tuple[Dataset, Floats]:
    target = run.request.target
    if bool(arguments.values) == bool(arguments.samples):
        raise InputError(
            f"Give either values of {target}, or --samples with a table that has that column.",
            code="invalid_option",
        )
    table = (
        read_file(arguments.samples, ReadOptions(), task)
        if arguments.samples
        else Dataset((Column(target, "numeric", np.array(arguments.values, float)),))
    )
    return table, get_numeric_values(table[target])


def _append_results(table: Dataset, inversion: Inversion) -> Dataset:
    levels = tuple(dict.fromkeys(filter(None, inversion.notes)))
    codes = np.array([levels.index(note) if note else -1 for note in inversion.notes], np.int32)
    arrays = {"estimate": inversion.estimate, "lower": inversion.lower, "upper": inversion.upper}
    added = [
        Column(name, "numeric", np.where(np.isinf(values), np.nan, values)) for name, values in arrays.items()
    ]
    for column in (*added, Column("note", "text", codes, levels)):
        while table.find_column(column.name):
            column = replace(column, name=f"{column.name} (calibration)")
        table = table.with_column(column)
    return table
