"""Translation of preparation steps into pandas code."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.syntax import parse_expression
from regstudio.data.steps import Step, apply_steps
from regstudio.data.steps.fitted_operations import IMPUTED
from regstudio.data.steps.series_operation import ComputeSeriesTerm
from regstudio.data.steps.table_builder import TableBuilder
from regstudio.engine.run import Run
from regstudio.export.script.column_conversion import format_label_replacement, format_number_conversion
from regstudio.export.script.expressions import PandasTranslator, format_column_access, format_literal
from regstudio.export.script.series import format_series_term
from regstudio.report.redaction import redact_steps

_MIN_COMPACT_DATE = 10_000_101


def without_rows(table: Dataset) -> Dataset:
    return table.take(slice(0))


def as_levels(code: str, column: Column) -> str:
    function = "format_date_levels" if column.kind == "datetime" else "format_number_levels"
    return code if column.is_coded else f"{function}({code})"


def build_step_lines(run: Run, model_columns: Collection[str], raw_rows: bool) -> list[str]:
    """Return lines that change `data` and `keep`, and fit to `training_rows`.

    Without `raw_rows`, a step that quotes a cell is dropped if the fit does not depend on it. Otherwise the
    script stops there, since going on would give other results.
    """
    steps = run.request.steps
    return translate_steps(run.dataset, steps, steps if raw_rows else redact_steps(run), model_columns)


def translate_steps(
    dataset: Dataset, steps: Sequence[Step], displayed_steps: Sequence[Step], model_columns: Collection[str]
) -> list[str]:
    """Translate `steps`, except those that are redacted in `displayed_steps`."""
    lines, builder = [], TableBuilder(dataset)
    for index, (step, displayed) in enumerate(zip(steps, displayed_steps, strict=True)):
        before = builder.select_columns(step.input_columns)
        if step.operation.removes_rows:
            line = _format_row_removal(step, before)
        elif isinstance(operation := step.operation, ComputeSeriesTerm):
            line = f"{format_column_access(step.column)} = {format_series_term(operation, before)}"
            operation.transform(builder, None)
        else:
            after = _infer_output_schema(step, before)
            builder.set_column(after[step.output_column], replaced_name=step.column)
            line = _format_column_step(step, before, after)
        if line and displayed != step:
            line = (
                format_stop(str(displayed)) if _affects_fit(step, steps[index + 1 :], model_columns) else ""
            )
        if line:
            lines.append(line)
    return lines


def _affects_fit(step: Step, later_steps: Sequence[Step], model_columns: Collection[str]) -> bool:
    return (
        step.kind == "filter"
        or step.output_column in model_columns
        or any(
            step.output_column in later.input_columns
            for later in later_steps
            if not later.operation.edits_cells
        )
    )


def format_stop(redacted_step: str) -> str:
    message = (
        f"This step quotes a cell, so it was omitted: {redacted_step}. "
        "Write it in prepare(), or export the script again with rows of the data (--raw-rows)."
    )
    return f"raise SystemExit({format_literal(message)})"


def _infer_output_schema(step: Step, table: Dataset) -> Dataset:
    """Return a table with the column names and kinds after `step`. Its values may be incorrect."""
    if step.kind in ("impute", "clip"):
        return table
    if step.operation.computes_column:
        column = PandasTranslator(table).evaluate_column(parse_expression(str(step.value)))
        return table.with_column(replace(column, name=step.column))
    return apply_steps(
        table, [replace(step, kind="type", value="categorical") if step.kind == "pool" else step]
    ).table


def _format_row_removal(step: Step, table: Dataset) -> str:
    if step.kind == "exclude":
        row_numbers = [int(row) + 1 for row in step.rows]
        return f"keep &= ~np.isin(data.index + 1, {row_numbers})  # Rows excluded by hand."
    condition = PandasTranslator(without_rows(table)).format_condition(parse_expression(str(step.value)))
    return f"keep &= ({condition}).to_numpy(bool, na_value=False)"


def _format_column_step(step: Step, before: Dataset, after: Dataset) -> str:
    if step.operation.computes_column:
        code = PandasTranslator(without_rows(before)).format_series(parse_expression(str(step.value)))
        return f"{format_column_access(step.column)} = {code}"
    column = before[step.column]
    name, code = format_literal(column.name), format_column_access(column.name)
    match step.kind:
        case "rename":
            return f"data = data.rename(columns={{{name}: {format_literal(str(step.value))}}})"
        case "edit":
            return f"data.loc[{int(step.rows[0])}, {name}] = {_format_cell(after[column.name], step.rows[0])}"
        case "pool":
            new_code = (
                f"pool_rare_levels({as_levels(code, column)}, training_rows, {format_literal(step.value)})"
            )
        case "impute":
            fill_by_method = {
                "level": format_literal(IMPUTED),
                "zero": "0",
                "mode": f"{code}[training_rows].mode()[0]",
            }
            fitted_fill = f"{code}[training_rows].{'mean' if step.value == 'mean' else 'median'}()"
            new_code = f"{code}.fillna({fill_by_method.get(str(step.value), fitted_fill)})"
        case "missing":
            new_code = f"{code}.mask({code}.isin([{format_literal(float(step.value))}]))"
        case "clip":
            tail = float(step.value) / 100
            new_code = f"{code}.clip(*{code}[training_rows].quantile([{tail}, {1 - tail}]))"
        case _:
            new_code = _format_type_conversion(code, column, after[column.name])
    return "" if new_code == code else f"{code} = {new_code}"


def _format_cell(column: Column, row: int) -> str:
    if column.missing[row]:
        return "pd.NA"
    return format_literal(column.levels[column.values[row]] if column.is_coded else float(column.values[row]))


def _format_type_conversion(code: str, old: Column, new: Column) -> str:
    if new.is_coded or new.kind == old.kind:
        return as_levels(code, old) if new.is_coded else code
    if old.is_coded:
        if new.kind == "datetime":
            return f"parse_dates({code}{', utc=True' * new.cell_format.is_utc})"
        return format_number_conversion(format_label_replacement(code, old), new)
    if new.kind == "datetime" and np.nanmedian(old.values) >= _MIN_COMPACT_DATE:
        return f"parse_dates(format_number_levels({code}))"
    return f"{code} {'+' if new.kind == 'numeric' else '-'} 25569  # A spreadsheet's number for 1970-01-01."
