"""The implementation of each command, built on the public API."""

import csv
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from regstudio import api
from regstudio.api.option_types import Options, Progress
from regstudio.cli import output
from regstudio.cli.arguments import REPORT_CHOICES
from regstudio.cli.assignments import parse_assignments, split_assignment
from regstudio.cli.prepare import prepare_table
from regstudio.cli.progress import show_progress
from regstudio.core.errors import InputError
from regstudio.core.file_guard import make_protected_file, require_unprotected
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.readers import EXTENSIONS, ReadOptions, read_file
from regstudio.data.source_files import EVALUATED_ROWS, PREDICTED_ROWS, TRAINING_DATA
from regstudio.models.registry import list_models


def run_models(arguments: Namespace) -> None:
    if not arguments.json:
        return output.print_models(list_models())
    output.print_json(
        [
            {
                "id": spec.id,
                "name": spec.name,
                "family": spec.family,
                "advice": spec.description,
                "params": [
                    {
                        "name": param.name,
                        "default": param.default,
                        "help": param.help,
                        "values": param.describe_valid_values(),
                    }
                    for param in spec.params
                ],
            }
            for spec in list_models()
        ]
    )


def run_inspect(arguments: Namespace) -> None:
    from regstudio.data.summary import describe_dataset

    dataset = _read_table(arguments).dataset
    with show_progress("Summarising") as progress:
        description = describe_dataset(dataset, Task(progress))
    (output.print_json if arguments.json else output.print_description)(description)


def run_fit(arguments: Namespace) -> None:
    table = _validate_outputs_and_read(arguments)
    with show_progress("Fitting") as progress:
        result = api.fit(
            table, arguments.target, model=arguments.model, **_build_fit_options(arguments, table, progress)
        )
    output.print_warnings(result.warnings)
    _write_outputs(arguments, result)


def run_compare(arguments: Namespace) -> None:
    table = _validate_outputs_and_read(arguments)
    with show_progress("Comparing") as progress:
        comparison = api.compare(
            table, arguments.target, models=arguments.models, **_build_fit_options(arguments, table, progress)
        )
    output.print_warnings(
        [f"{result.run.name}: {warning}" for result in comparison.runs for warning in result.warnings]
    )
    _write_outputs(arguments, comparison)


def run_predict(arguments: Namespace) -> None:
    from regstudio.engine.prediction.labels import move_column_first, require_label_column
    from regstudio.engine.prediction.new_rows import read_new_rows
    from regstudio.engine.prediction.predict import predict, with_predictions
    from regstudio.engine.prediction.survival import parse_times
    from regstudio.export.rows import write_rows
    from regstudio.project.state import list_data_files

    project = _open_project(arguments)
    run = project.best.run
    protected_files = [
        make_protected_file(arguments.project, "the project"),
        make_protected_file(arguments.file, PREDICTED_ROWS),
        *list_data_files(project.project),
    ]
    # write_rows checks again, but only after the predictions have been computed.
    require_unprotected(arguments.output, protected_files)
    with show_progress("Predicting") as progress:
        task = Task(progress)

        def read_table(options: ReadOptions, reference_columns: Sequence[Column]) -> Dataset:
            merged_options = replace(options, **_build_read_options(arguments).to_dict())
            return read_file(arguments.file, merged_options, task.create_subtask(0, 0.3), reference_columns)

        table = read_new_rows(run, read_table)
        label = require_label_column(table, arguments.label) if arguments.label else None
        predictions = predict(
            run,
            table,
            arguments.level,
            task.create_subtask(0.3, 0.8, "Predicting"),
            "mean" if arguments.interval == "mean" else arguments.method,
            arguments.threshold,
            parse_times(arguments.times),
        )
        write_rows(
            arguments.output,
            with_predictions(move_column_first(table, label), predictions),
            task.create_subtask(0.8, 1),
            protected_files=protected_files,
        )
    output.print_warnings(map(str, table.notes))
    print(f"{run.name}: {predictions.summary} {predictions.interval}")
    output.print_positive_class(run)


def run_evaluate(arguments: Namespace) -> None:
    from regstudio.cli.evaluate import evaluate_file

    _validate_outputs(arguments, EVALUATED_ROWS)
    evaluate_file(
        arguments, _open_project(arguments), _build_read_options(arguments), _build_report_options(arguments)
    )


def run_prepare(arguments: Namespace) -> None:
    prepare_table(arguments, _build_read_options(arguments))


def run_effects(arguments: Namespace) -> None:
    from regstudio.cli.effects import print_effects

    print_effects(arguments, _open_project(arguments))


def run_calibrate(arguments: Namespace) -> None:
    from regstudio.cli.calibrate import calibrate_samples

    calibrate_samples(arguments, _open_project(arguments), parse_assignments(arguments.at, "--at"))


def run_forecast(arguments: Namespace) -> None:
    from regstudio.cli.forecast import forecast_table

    forecast_table(arguments, _validate_outputs_and_read(arguments), _build_report_options(arguments))


def run_report(arguments: Namespace) -> None:
    project = _load_project(arguments)
    if arguments.forecast or (project.forecast and not project.runs):
        if project.forecast is None:
            raise InputError("This project has no forecast.", code="missing_selection")
        options = _build_report_options(arguments)
        options.pop("label", None)
        project.forecast.report(arguments.output, **options)
        return print(f"Wrote the forecast's report to '{arguments.output}'.")
    project = _open_project(arguments, project)
    _write_report(arguments, project, arguments.output)
    print(f"{project.default_run.run.name}: Wrote the report to '{arguments.output}'.")


def _load_project(arguments: Namespace) -> api.OpenedProject:
    with show_progress(f"Opening {arguments.project.name}") as progress:
        return api.open_project(arguments.project, progress=progress)


def _open_project(arguments: Namespace, project: api.OpenedProject | None = None) -> api.OpenedProject:
    """Open the project and set its `default_run` to the run that `--run` selects."""
    project = project or _load_project(arguments)
    project.default_run = project.pick(arguments.run or None)
    return project


def _write_report(
    arguments: Namespace, result: api.Result | api.Comparison | api.OpenedProject, output_path: Path
) -> None:
    with show_progress(f"Writing {output_path.name}") as progress:
        result.report(output_path, progress=progress, **_build_report_options(arguments))


def _read_table(arguments: Namespace) -> api.Table:
    if arguments.file.suffix.lower() == ".regstudio":
        raise InputError(
            f"'{arguments.file}' is a project, not a table. Give it to 'predict' or 'report'.",
            code="unsupported_format",
        )
    with show_progress(f"Reading {arguments.file.name}") as progress:
        return api.Table(read_file(arguments.file, _build_read_options(arguments), Task(progress), lazy=True))


def _validate_outputs(arguments: Namespace, file_description: str) -> None:
    """Validate the `--report` and `--save` paths before any slow work."""
    for output_path in filter(None, (arguments.report, arguments.save)):
        require_unprotected(output_path, [make_protected_file(arguments.file, file_description)])
        if output_path.is_dir():
            raise InputError(
                f"Cannot write '{output_path}': it is a folder. Give a file name.", code="cannot_write_file"
            )
        if not output_path.parent.is_dir():
            raise InputError(
                f"Cannot write '{output_path}': its folder does not exist.", code="cannot_write_file"
            )
    if arguments.save and arguments.save.suffix.lower() in EXTENSIONS:
        raise InputError(
            f"--save writes a project, not a table. End '{arguments.save}' with .regstudio.",
            code="invalid_option",
        )
    if arguments.brief and not arguments.report:
        raise InputError("--brief needs --report PATH, the file to write.", code="invalid_option")
    if arguments.report:
        if arguments.save and arguments.save.resolve() == arguments.report.resolve():
            raise InputError(
                "The report would overwrite the project. Give --report and --save different names.",
                code="protected_file",
            )
        from regstudio.export import get_report_format

        get_report_format(arguments.report)


def _validate_outputs_and_read(arguments: Namespace) -> api.Table:
    _validate_outputs(arguments, TRAINING_DATA)
    table = _read_table(arguments)
    output.print_warnings(table.notes)
    return table


def _write_outputs(arguments: Namespace, result: api.Result | api.Comparison) -> None:
    if arguments.save:
        with show_progress(f"Saving {arguments.save.name}") as progress:
            result.save(arguments.save, progress=progress)
    if arguments.report:
        _write_report(arguments, result, arguments.report)
    if arguments.json:
        with show_progress("Checking the fit"):
            document = result.to_dict()
        output.print_json(document)
    else:
        with show_progress("Checking the fit") as progress:
            summary = result.format_summary(progress=progress)
        print(summary)


def _parse_numeric_assignments(texts: Sequence[str] | None, flag: str, table: api.Table) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in parse_assignments(texts, flag, table).items()}
    except ValueError:
        raise InputError(f"{flag} takes COLUMN=NUMBER.", code="invalid_option") from None


def _parse_grid(texts: Sequence[str]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for text in texts:
        for name, values in parse_assignments([text], "--grid").items():
            grid.setdefault(name, []).extend(values.split(","))
    return grid


def _build_read_options(arguments: Namespace) -> ReadOptions:
    values = {option.name: getattr(arguments, option.name) for option in fields(ReadOptions)}
    values.update(kinds=parse_assignments(values["kinds"], "--kind"), missing=values["missing"] or ())
    codes = parse_assignments(values["missing_codes"], "--missing-codes")
    values["missing_codes"] = {name: text.split(",") for name, text in codes.items()}
    return ReadOptions(**values)


def _build_fit_options(arguments: Namespace, table: api.Table, progress: Progress | None) -> dict[str, Any]:
    options = {name: getattr(arguments, name, None) for name in Options.__annotations__}
    categories = (split_assignment(text, table) for text in arguments.categorical or ())
    return options | {
        "categorical": {name: reference or None for name, reference in categories},
        "levels": {
            name: next(csv.reader([text], skipinitialspace=True), [])
            for name, text in parse_assignments(arguments.levels, "--levels", table).items()
        },
        "impute": parse_assignments(arguments.impute, "--impute", table),
        "compute": parse_assignments(arguments.compute, "--compute"),
        "pool": _parse_numeric_assignments(arguments.pool, "--pool", table),
        "clip": _parse_numeric_assignments(arguments.clip, "--clip", table),
        "params": parse_assignments(arguments.params, "--set"),
        "grid": _parse_grid(arguments.grid or ()),
        "progress": progress,
    }


def _build_report_options(arguments: Namespace) -> dict[str, Any]:
    values = {name: value for name in REPORT_CHOICES if (value := getattr(arguments, name))}
    # False and "" are choices too: they override those saved in the project.
    values |= {
        name: value for name in ("brief", "label") if (value := getattr(arguments, name, None)) is not None
    }
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
