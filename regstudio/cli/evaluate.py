"""The `evaluate` command: a saved run's scores on new rows, and optionally its refit."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from regstudio import api
from regstudio.cli import output
from regstudio.cli.progress import show_progress
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.readers import ReadOptions
from regstudio.project.next_table import read_next_table


def evaluate_file(
    arguments: Namespace,
    project: api.OpenedProject,
    read_options: ReadOptions,
    report_options: Mapping[str, Any],
) -> None:
    if arguments.refit and not arguments.save:
        raise InputError("--refit needs --save PATH, the project to write.", code="invalid_option")
    with show_progress(f"Reading {arguments.file.name}") as progress:
        table = read_next_table(project.best.run.dataset, arguments.file, Task(progress), read_options)
    with show_progress("Scoring") as progress:
        evaluation = project.evaluate_rows(api.Table(table), arguments.level, progress=progress)
    output.print_warnings(evaluation.notes)
    refit = None
    if arguments.refit:
        with show_progress("Refitting") as progress:
            refit = evaluation.refit_runs(arguments.refit, progress=progress)
        output.print_warnings(warning for warning in refit.warnings if warning not in evaluation.notes)
    if arguments.save:
        (refit or evaluation).save(arguments.save)
    if arguments.report:
        with show_progress(f"Writing {arguments.report.name}") as progress:
            (refit or evaluation).report(arguments.report, progress=progress, **report_options)
    if arguments.json:
        output.print_json({**evaluation.to_dict(), "refit": refit.changes if refit else None})
    else:
        print("\n\n".join(result.format_summary() for result in (evaluation, refit) if result))
