"""The implementation of `regstudio prepare`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from regstudio import api
from regstudio.api.table_arguments import parse_edges
from regstudio.cli import output
from regstudio.cli.assignments import parse_assignments, split_assignment
from regstudio.cli.progress import show_progress
from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.readers import ReadOptions, read_file
from regstudio.data.steps import Step
from regstudio.data.tables.aggregate import AggregateRows
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.base import TableOperation
from regstudio.data.tables.files import read_tables, stack_directory, stack_sheets
from regstudio.data.tables.join import JoinTables
from regstudio.data.tables.recipes import apply_operation
from regstudio.data.tables.recode import BinColumn, RecodeColumn
from regstudio.data.tables.reshape import PivotColumn, UnpivotColumns, find_year_columns
from regstudio.data.tables.row_removal import ApplySteps, RemoveDuplicates
from regstudio.report.plain_text import replace_control_characters

# Options -> the options of which one must accompany them.
_REQUIRED_OPTIONS = {
    "join_sheet on how add suffix": "join",
    "join": "on",
    "names_to values_to": "unpivot unpivot_years",
    "by time period": "aggregate count",
    "time": "period",
    "period": "time",
    "pivot": "values_from",
    "values_from": "pivot",
}


def prepare_table(arguments: Namespace, options: ReadOptions) -> None:
    _validate_options(arguments)
    with show_progress("Preparing") as progress:
        task = Task(progress)
        table = _read_inputs(arguments, options, task)
        if arguments.remove_duplicates or arguments.duplicate_key:
            table = apply_operation(RemoveDuplicates(arguments.duplicate_key), [table], task)
        if arguments.join:
            table = _join_file(arguments, table, task)
        for operation in _iter_operations(arguments, table):
            table = apply_operation(operation, [table], task)
        if not arguments.dry_run:
            _write_table(arguments.output, table, task)
    result = api.Table(table)
    output.print_warnings(result.notes)
    for sentence in result.operations:
        print(replace_control_characters(sentence))
    rows_text = formatting.format_count(table.row_count, "row")
    size = f"{rows_text} and {formatting.format_count(len(table.columns), 'column')}"
    print(f"The result has {size}." if arguments.dry_run else f"Wrote {size} to '{arguments.output}'.")


def _validate_options(arguments: Namespace) -> None:
    def format_flag(name: str) -> str:
        return f"--{name.replace('_', '-')}"

    for names, required in _REQUIRED_OPTIONS.items():
        for name in names.split():
            if getattr(arguments, name) and not any(getattr(arguments, other) for other in required.split()):
                required_flags = " or ".join(map(format_flag, required.split()))
                raise InputError(f"{format_flag(name)} needs {required_flags}.", code="invalid_option")
    if len(arguments.join or ()) > 1:
        raise InputError("Give one --join, and run prepare again for the next.", code="invalid_option")


def _read_inputs(arguments: Namespace, options: ReadOptions, task: Task) -> Dataset:
    paths, source_column = arguments.files, arguments.source_column
    if arguments.all_sheets and any(path.is_dir() for path in paths):
        raise InputError("--all-sheets applies to workbooks, not to a folder.", code="invalid_option")
    files = [] if arguments.all_sheets else [path for path in paths if not path.is_dir()]
    file_tables = dict(zip(files, read_tables([(path, options) for path in files], task), strict=True))
    stack = stack_sheets if arguments.all_sheets else stack_directory
    tables = [file_tables.get(path) or stack(path, options, task, source_column) for path in paths]
    return tables[0] if len(tables) == 1 else apply_operation(AppendRows(source_column), tables, task)


def _join_file(arguments: Namespace, table: Dataset, task: Task) -> Dataset:
    keys = [split_assignment(text, api.Table(table)) for text in arguments.on]
    operation = JoinTables(
        [name for name, _ in keys],
        [other_name or name for name, other_name in keys],
        arguments.how or "left",
        arguments.add,
        arguments.suffix or "",
    )
    other = read_file(arguments.join[0], ReadOptions(sheet=arguments.join_sheet), task)
    return apply_operation(operation, [table, other], task)


def _iter_operations(arguments: Namespace, table: Dataset) -> Iterator[TableOperation]:
    if arguments.unpivot or arguments.unpivot_years:
        years = find_year_columns(table) if arguments.unpivot_years else []
        if arguments.unpivot_years and not years:
            raise InputError("No column is named by a year. Use --unpivot COL.", code="missing_column")
        names_to = arguments.names_to or ("year" if years else "name")
        yield UnpivotColumns([*years, *(arguments.unpivot or ())], names_to, arguments.values_to or "value")
    steps = [Step("compute", *item) for item in parse_assignments(arguments.compute, "--compute").items()]
    if steps := steps + [Step("filter", value=arguments.filter)] * bool(arguments.filter):
        yield ApplySteps.from_steps(steps)
    for name in dict.fromkeys(name for name, _ in arguments.recode or ()):
        texts = [text for column, text in arguments.recode if column == name]
        yield RecodeColumn(name, mapping=parse_assignments(texts, "--recode"))
    for name, bins in parse_assignments(arguments.bin, "--bin", api.Table(table)).items():
        edges = () if bins.isdecimal() else parse_edges(bins.rstrip(",").split(","))
        yield BinColumn(name, edges=edges) if edges else BinColumn(name, count=int(bins))
    if arguments.aggregate or arguments.count:
        values: dict[str, list[str]] = {}
        for text in arguments.aggregate or ():
            for name, functions in parse_assignments([text], "--aggregate", api.Table(table)).items():
                values.setdefault(name, []).extend(functions.split(","))
        yield AggregateRows(arguments.by or [], arguments.time, arguments.period, values, arguments.count)
    if arguments.pivot:
        yield PivotColumn(arguments.pivot, arguments.values_from)


def _write_table(path: Path, table: Dataset, task: Task) -> None:
    from regstudio.export.rows import write_rows
    from regstudio.project.state import Project
    from regstudio.project.storage.archive import SUFFIX, save_project

    if path.suffix.lower() == SUFFIX:
        save_project(Project(table), path, task)
    else:
        write_rows(path, table, task)
