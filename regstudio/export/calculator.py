"""The Excel calculator sheet, which computes a linear model's prediction from typed inputs."""

import re
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_col_to_name

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.conversion import format_date
from regstudio.data.dataset import Column
from regstudio.engine.run import Run
from regstudio.export import style
from regstudio.export.calculator_formulas import CASE_QUANTILES, TEXT_SHEET, CalculatorFormulas, FormulaRow
from regstudio.export.workbook import UNIX_EPOCH, WorkbookWriter, fit_row_height, write_text

_FIRST_CASE_COLUMN = 2
_PREDICTION_ROW = 3
_MAX_FORMULA_LENGTH = 8192
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_LONGEST_ADDRESS = "E1048576"
_INVALID_INPUT_TEXT = "Check the inputs"
_NOT_ESTIMABLE_TEXT = "Not estimable"
_INPUT_BACKGROUND = "#fff9db"
_HEADINGS = {
    "input": ("Inputs", "Seen in the data"),
    "working": ("Preparation", ""),
    "term": ("Terms", "Coefficient"),
    "result": ("Result", ""),
}


def has_calculator(run: Run) -> bool:
    """A target-encoded category has too many levels for the sheet's formulas, and a smooth too many knots."""
    is_target_encoded = any(encoder.encoded_levels for encoder in run.pipeline.design.encoders.values())
    return (
        run.spec.compute_coefficients is not None
        and not run.spec.tags.has_equation
        and not run.groups
        and not is_target_encoded
        and not run.is_multiclass
        and not run.spec.tags.is_additive
        and not run.spec.tags.has_random_effects
    )


def add_calculator(book: WorkbookWriter, run: Run, task: Task) -> None:
    formulas, sheet = CalculatorFormulas(run, task.create_subtask(0, 0.5)), book.add_sheet("Calculator")
    formula_rows = formulas.rows
    if too_long := next(filter(_exceeds_formula_limit, formula_rows), None):
        message = (
            f"There is no calculator: the formula for '{too_long.cases.name[:80]}' would exceed Excel's "
            f"{_MAX_FORMULA_LENGTH:,} characters. Split that expression into several computed columns."
        )
        write_text(sheet, 0, 0, message)
        return
    sheet.hide_gridlines(2)
    sheet.freeze_panes(_PREDICTION_ROW + 1, 0)
    width = min(
        max(34, *(style.measure_text_width(formula_row.cases.name) + 2 for formula_row in formula_rows)), 60
    )
    sheet.set_column(0, 0, width)
    sheet.set_column(1, 1, 26)
    sheet.set_column(_FIRST_CASE_COLUMN, _FIRST_CASE_COLUMN + len(CASE_QUANTILES) - 1, 18)
    write_text(sheet, 0, 0, f"Calculator: {run.name}", book.get_format(bold=True, font_size=16))
    sheet.set_row(0, 25)
    sheet.set_row(_PREDICTION_ROW, 34)
    hint = "Type over the yellow cells. For more cases, copy a whole column to the right."
    write_text(sheet, 1, 0, hint, book.get_format(font_color=style.MUTED_COLOR))
    rows = _write_headings(book, sheet, formula_rows)
    term_rows = [
        row + 1 for row, formula_row in zip(rows, formula_rows, strict=True) if formula_row.role == "term"
    ]
    for row, formula_row in zip(rows, formula_rows, strict=True):
        write_text(sheet, row, 0, formula_row.cases.name, book.get_format(text_wrap=True))
        fit_row_height(sheet, row, [(formula_row.cases.name, width)])
        if formula_row.train_column is not None:
            _write_input(book, sheet, row, formula_row, formula_row.train_column)
        elif formula_row.role == "term":
            sheet.write_number(
                row, 1, formula_row.coefficient, book.get_number_format([formula_row.coefficient])
            )
    prediction_format = book.get_format(
        bold=True, font_size=12, font_color=style.ACCENT_COLOR, text_wrap=True
    )
    target = run.request.target
    write_text(
        sheet,
        _PREDICTION_ROW,
        0,
        "Relative risk (1 for an average row)"
        if run.request.event
        else f"Chance that {target} is {run.classes[1]}"
        if run.classes
        else f"Predicted {target}",
        prediction_format,
    )
    prediction_format = book.get_number_format(
        formula_rows[-1].cases.values, bold=True, font_size=12, font_color=style.ACCENT_COLOR
    )
    for case in range(len(CASE_QUANTILES)):
        task.report_progress(0.5 + 0.5 * case / len(CASE_QUANTILES))
        column = _FIRST_CASE_COLUMN + case
        addresses = {str(index): f"{xl_col_to_name(column)}{row + 1}" for index, row in enumerate(rows)}
        addresses["coefficients"] = f"$B${term_rows[0]}:$B${term_rows[-1]}"
        for row, formula_row in zip(rows, formula_rows, strict=True):
            if formula_row.formula:
                formula = _resolve_addresses(formula_row.formula, addresses)
                cell_format = book.get_number_format(
                    () if formula_row.cases.is_coded else formula_row.cases.values
                )
                sheet.write_formula(
                    row, column, formula, cell_format, _get_cached_value(formula_row.cases, case, "#N/A")
                )
        result, message = addresses[str(len(formula_rows) - 1)], _INVALID_INPUT_TEXT
        if (check_index := formulas.estimability_index) is not None:
            result = f'IF(ABS({addresses[str(check_index)]})>1,"{_NOT_ESTIMABLE_TEXT}",{result})'
            message = (
                _NOT_ESTIMABLE_TEXT if abs(formula_rows[check_index].cases.values[case]) > 1 else message
            )
        formula = f'IFERROR({result},"{_INVALID_INPUT_TEXT}")'
        sheet.write_formula(
            _PREDICTION_ROW,
            column,
            formula,
            prediction_format,
            _get_cached_value(formula_rows[-1].cases, case, message),
        )
    if formulas.texts:
        levels_sheet = book.add_sheet(TEXT_SHEET)
        levels_sheet.hide()
        for row, text in enumerate(formulas.texts):
            write_text(levels_sheet, row, 0, text)


def _exceeds_formula_limit(formula_row: FormulaRow) -> bool:
    return len(_PLACEHOLDER.sub(_LONGEST_ADDRESS, formula_row.formula)) >= _MAX_FORMULA_LENGTH


def _resolve_addresses(formula: str, addresses: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: addresses[match[1]], formula)


def _write_headings(book: WorkbookWriter, sheet: Any, formula_rows: list[FormulaRow]) -> list[int]:
    """Write the heading of each role, and return the sheet row index of each of `formula_rows`."""
    rows, row = [0] * len(formula_rows), _PREDICTION_ROW + 2
    for role, titles in _HEADINGS.items():
        if indices := [index for index, formula_row in enumerate(formula_rows) if formula_row.role == role]:
            for column, title in enumerate(
                (*titles, *(f"Case {case + 1}" for case in range(len(CASE_QUANTILES))))
            ):
                write_text(sheet, row, column, title, book.get_header_format(column > 0))
            for offset, index in enumerate(indices, 1):
                rows[index] = row + offset
            row += len(indices) + 2
    return rows


def _write_input(
    book: WorkbookWriter, sheet: Any, row: int, formula_row: FormulaRow, train_column: Column
) -> None:
    properties = {
        "bg_color": _INPUT_BACKGROUND,
        "border": 1,
        "border_color": style.BORDER_COLOR,
        "align": "right",
    }
    write_text(
        sheet,
        row,
        1,
        _format_train_range(train_column),
        book.get_format(font_color=style.MUTED_COLOR, align="right"),
    )
    for case, value in enumerate(formula_row.cases.values):
        column = _FIRST_CASE_COLUMN + case
        if train_column.is_coded:
            # Formatted as text, or a level such as "=1+1" would become a formula when it is picked.
            write_text(
                sheet, row, column, train_column.levels[value], book.get_format(num_format="@", **properties)
            )
        elif train_column.kind == "datetime":
            sheet.write_number(
                row, column, value + UNIX_EPOCH, book.get_date_format(train_column, **properties)
            )
        else:
            sheet.write_number(row, column, value, book.get_format(**properties))
    if formula_row.levels_range:
        validation = {"validate": "list", "source": f"={formula_row.levels_range}", "error_type": "warning"}
        sheet.data_validation(
            row, _FIRST_CASE_COLUMN, row, _FIRST_CASE_COLUMN + len(CASE_QUANTILES) - 1, validation
        )


def _format_train_range(train_column: Column) -> str:
    valid_values = train_column.values[~train_column.missing]
    if train_column.is_coded or not len(valid_values):
        return formatting.format_count(int(np.count_nonzero(np.bincount(valid_values.astype(int)))), "level")
    format_value = (
        (lambda days: format_date(days)[:10]) if train_column.kind == "datetime" else formatting.format_number
    )
    return f"{format_value(valid_values.min())} to {format_value(valid_values.max())}"


def _get_cached_value(cases: Column, case: int, default: str) -> float | str:
    if cases.missing[case]:
        return default
    return cases.levels[cases.values[case]] if cases.is_coded else float(cases.values[case])
