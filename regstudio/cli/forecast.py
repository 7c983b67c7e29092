"""The `forecast` command."""

from argparse import Namespace
from typing import Any

from regstudio import api
from regstudio.cli import output
from regstudio.cli.progress import show_progress
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.forecasting.result import build_forecast_rows
from regstudio.project.state import list_data_files

_OPTIONS = ("by", "features", "future", "level", "period", "aggregation", "model", "jobs", "scheduler")


def forecast_table(arguments: Namespace, table: api.Table, report_options: dict[str, Any]) -> None:
    from regstudio.export.rows import write_rows

    other_paths = [path.resolve() for path in (arguments.report, arguments.save) if path]
    if arguments.output and arguments.output.resolve() in other_paths:
        raise InputError("Give --output, --report and --save different names.", code="protected_file")
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    with show_progress("Forecasting") as progress:
        result = api.forecast(
            table, arguments.target, arguments.time, arguments.horizon, progress=progress, **options
        )
    if arguments.output:
        rows = build_forecast_rows(result.result)
        write_rows(arguments.output, rows, Task(), protected_files=list_data_files(result.project))
    if arguments.save:
        result.save(arguments.save)
    if arguments.report:
        with show_progress(f"Writing {arguments.report.name}") as progress:
            result.report(arguments.report, progress=progress, **report_options)
    if arguments.json:
        output.print_json(result.to_dict())
    else:
        print(result.format_summary())
