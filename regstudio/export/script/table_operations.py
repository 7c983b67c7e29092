"""Generation of the script's `read` function for a table that was made from others."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from regstudio.data.cell_format import CellFormat
from regstudio.data.dataset import Column, Dataset, Recipe
from regstudio.data.source_files import list_ancestry, list_original_tables
from regstudio.data.tables.aggregate import AggregateRows
from regstudio.data.tables.append import AppendRows, list_source_labels, match_table_columns
from regstudio.data.tables.base import TableOperation
from regstudio.data.tables.concatenation import find_conversion, is_empty, merge_cell_formats
from regstudio.data.tables.join import JoinTables
from regstudio.data.tables.recipes import load_operation
from regstudio.data.tables.recode import BinColumn, RecodeColumn
from regstudio.data.tables.reshape import PivotColumn, UnpivotColumns, parse_column_names
from regstudio.data.tables.row_removal import ApplySteps, RemoveDuplicates
from regstudio.export.script.data_loading import build_read_lines, get_data_file_name
from regstudio.export.script.expressions import format_column_access, format_literal
from regstudio.export.script.steps import as_levels, format_stop, translate_steps
from regstudio.report.options import ReportChoices
from regstudio.report.redaction import redact_operation

_FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


def build_table_functions(dataset: Dataset, choices: ReportChoices) -> dict[str, list[str]]:
    """Return the body of each function, by signature. `read(path)` takes the path of the first file."""
    functions: dict[str, list[str]] = {}
    variables: dict[Dataset, str] = {}
    path_codes, lines = _format_paths(list_original_tables(dataset), choices), []
    for number, table in enumerate(list_ancestry(dataset), 1):
        if recipe := table.source.recipe:
            parameters = [f"table_{index}" for index in range(1, len(recipe.inputs) + 1)]
            parameters = ["data"] if recipe.kind != AppendRows.kind and len(parameters) == 1 else parameters
            signature = f"{recipe.kind}_{number}({', '.join(parameters)})"
            functions[signature] = _build_operation_lines(table, recipe, choices.raw_rows)
            arguments = ", ".join(variables[input_table] for input_table in recipe.inputs)
        else:
            body = build_read_lines(table, table.columns)
            signature = next((key for key in functions if functions[key] == body), f"read_{number}(path)")
            functions[signature], arguments = body, path_codes[table]
        variables[table] = f"table_{number}"
        lines.append(f"table_{number} = {signature.partition('(')[0]}({arguments})")
    return functions | {"read(path)": [*lines, f"return {variables[dataset]}"]}


def _format_paths(tables: Sequence[Dataset], choices: ReportChoices) -> dict[Dataset, str]:
    """Return the code for each table's path. A directory is named only to tell like-named files apart."""
    first_path = tables[0].source.path
    name_by_file = {table.source.path or table: get_data_file_name(table) for table in tables}
    name_counts, codes = Counter(name_by_file.values()), {}
    for number, table in enumerate(tables, 1):
        path, name = table.source.path, get_data_file_name(table)
        if number == 1 or (path and path == first_path):
            codes[table] = "path"
            continue
        if path and choices.local_paths:
            name = path
        elif name_counts[name] > 1:
            is_same_drive = path and first_path and PurePath(path).drive == PurePath(first_path).drive
            name = (
                os.path.relpath(str(path), PurePath(str(first_path)).parent)
                if is_same_drive
                else f"{number} {name}"
            )
        codes[table] = f"find_file(path, {format_literal(name)})"
    return codes


def _build_operation_lines(table: Dataset, recipe: Recipe, raw_rows: bool) -> list[str]:
    operation = load_operation(recipe)
    displayed = operation if raw_rows else redact_operation(operation, recipe.inputs)
    if isinstance(operation, ApplySteps) and isinstance(displayed, ApplySteps):
        lines = [
            "data, keep = data.copy(), np.ones(len(data), bool)",
            *["training_rows = keep"] * any(step.operation.requires_fit for step in operation.steps),
            *translate_steps(recipe.inputs[0], operation.steps, displayed.steps, table.names),
            "data = data[keep].reset_index(drop=True)",
        ]
    elif displayed != operation:
        return [format_stop(displayed.describe(recipe.inputs).rstrip("."))]
    else:
        lines = _translate_operation(operation, recipe.inputs, table)
    text_names = [column.name for column in table.columns if column.is_coded]
    return [*lines, f"return with_types(data, {format_literal(text_names)})"]


def _format_call(function: str, code: str, *values: object) -> str:
    return f"{function}({', '.join([code, *map(format_literal, values)])})"


def _format_renaming(variable: str, new_names: dict[str, str]) -> str:
    pairs = (f"{format_literal(old)}: {format_literal(new)}" for old, new in new_names.items() if old != new)
    return f"{variable}.rename(columns={{{text}}})" if (text := ", ".join(pairs)) else variable


def _format_assignment(name: str, code: str) -> list[str]:
    return ["data = data.copy()", f"{format_column_access(name)} = {code}"]


def _translate_operation(operation: TableOperation, inputs: Sequence[Dataset], table: Dataset) -> list[str]:
    """Return lines that leave the result in `data`."""
    match operation:
        case AppendRows():
            return _translate_append(operation, inputs, table)
        case JoinTables():
            new_names = dict(zip(operation.other_keys, operation.on, strict=True))
            new_names |= operation.map_added_names(inputs)
            right = _format_renaming(f"table_2[{format_literal(list(new_names))}]", new_names)
            call = _format_call("join_tables", "table_1, right", operation.on, operation.how)
            return [f"right = {right}", f"data = {call}"]
        case AggregateRows():
            lines, outputs = [], operation.list_outputs()
            if operation.time and operation.period:
                time, frequency = format_column_access(operation.time), _FREQUENCIES[operation.period]
                lines = _format_assignment("(period)", _format_call("floor_dates", time, frequency))
            if operation.count_column:
                outputs.append((inputs[0].names[0], "size", operation.count_column))
            keys = [*operation.by, *["(period)"] * bool(lines)]
            call = _format_call("aggregate_rows", "data", keys, outputs)
            return [
                *lines,
                f"data = {_format_renaming(call, {'(period)': str(operation.time)} if lines else {})}",
            ]
        case UnpivotColumns():
            parsed = parse_column_names(operation.names_to, operation.columns)
            names = operation.columns if parsed.is_coded else parsed.values.tolist()
            arguments = operation.columns, names, operation.names_to, operation.values_to
            columns = [inputs[0][name] for name in operation.columns]
            shared_format = merge_cell_formats(columns)
            lines = [line for c in columns for line in _format_conversion("data", c.name, c, shared_format)]
            return [*lines, f"data = {_format_call('unpivot_columns', 'data', *arguments)}"]
        case PivotColumn():
            labels = as_levels(format_column_access(operation.names_from), inputs[0][operation.names_from])
            code = f"data, {format_literal(operation.by)}, {labels}"
            call = _format_call("pivot_column", code, operation.values_from, operation.function or "first")
            return [f"data = {call}"]
        case RemoveDuplicates():
            subset, keep = map(format_literal, (operation.list_compared_names(inputs), operation.keep))
            return [f"data = data.drop_duplicates({subset}, keep={keep}, ignore_index=True)"]
        case RecodeColumn():
            labels = as_levels(format_column_access(operation.column), inputs[0][operation.column])
            call = _format_call("recode_values", labels, [*operation.mapping], [*operation.mapping.values()])
            return _format_assignment(str(operation.name), call)
        case BinColumn():
            values = format_column_access(operation.column)
            call = _format_call("bin_values", values, operation.edges, operation.list_labels())
            return _format_assignment(str(operation.name), call)
    raise TypeError(f"The operation '{operation.kind}' has no translation.")


def _format_conversion(variable: str, name: str, column: Column, shared_format: CellFormat) -> list[str]:
    codes, factor = find_conversion(column, shared_format)
    access = f"{variable}[{format_literal(name)}]"
    code = (
        access
        + f".mask({access}.isin({format_literal(codes)}))" * bool(codes)
        + f" * {factor!r}" * (factor != 1)
    )
    return [] if code == access else [f"{variable} = {variable}.copy()", f"{access} = {code}"]


def _translate_append(operation: AppendRows, inputs: Sequence[Dataset], table: Dataset) -> list[str]:
    matches, lines = match_table_columns(inputs), []
    shared_formats = {name: merge_cell_formats(list(by_index.values())) for name, by_index in matches.items()}
    for index in range(len(inputs)):
        variable = f"table_{index + 1}"
        columns = {name: by_index[index] for name, by_index in matches.items() if index in by_index}
        renamed = _format_renaming(variable, {column.name: name for name, column in columns.items()})
        lines += [f"{variable} = {renamed}"] * (renamed != variable)
        for name, column in columns.items():
            lines += _format_conversion(variable, name, column, shared_formats[name])
            if table[name].is_coded and not column.is_coded and not is_empty(column):
                code = f"{variable}[{format_literal(name)}]"
                lines += [f"{variable} = {variable}.copy()", f"{code} = {as_levels(code, column)}"]
    variables = ", ".join(f"table_{index + 1}" for index in range(len(inputs)))
    labels = list_source_labels(inputs) if operation.source_column else []
    return [
        *lines,
        f"data = {_format_call('append_rows', f'[{variables}]', operation.source_column, labels)}",
    ]
