"""Excel report writer: the text goes on the first sheet, followed by one sheet per table."""

import math
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column
from regstudio.engine.class_views import list_class_views
from regstudio.engine.inference.survival import compute_deviance_residuals
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.run import Run
from regstudio.export import style
from regstudio.export.calculator import add_calculator, has_calculator
from regstudio.export.rows import with_row_numbers
from regstudio.export.workbook import WorkbookWriter, fit_row_height, write_text
from regstudio.plots.figure import Figure
from regstudio.report.context import ReportContext
from regstudio.report.document import (
    Bullets,
    Cell,
    Document,
    Field,
    Heading,
    Paragraph,
    Table,
    Verbatim,
)
from regstudio.report.options import ReportChoices
from regstudio.report.predictions_section import list_prediction_sets, select_prediction_columns
from regstudio.report.redaction import has_identifying_input
from regstudio.report.table_text import format_row

# Column widths are in characters.
_PROSE_WIDTH = 84
_MIN_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 11, 60
_LEADING_TABLES = ("forecast", "leaderboard", "scores", "coefficients")
_COLOR_BY_TONE = {"plain": style.TEXT_COLOR, "muted": style.MUTED_COLOR, "warning": style.WARNING_COLOR}
_NUMBER_FORMATS = {
    "count": "#,##0",
    "score": "0.000",
    "p": '[<0.001]"< 0.001";0.000',
    "percent": '0.0" "%',
    "seconds": '0.00" s"',
}


def write_excel(
    path: Path, document: Document, context: ReportContext | None, choices: ReportChoices, task: Task
) -> None:
    """`context` is None for a forecast, which has no calculator and no rows."""
    book = WorkbookWriter(choices.paper)
    book.workbook.set_properties({"title": document.title, "author": document.author})
    tables = [block for section in document.sections for block in section.blocks if isinstance(block, Table)]
    summary = book.add_sheet("Summary")
    sheets = {table: _add_table(book, table, task) for table in tables if table.id in _LEADING_TABLES}
    # The calculator lists every value of a categorical input.
    if (
        context
        and has_calculator(context.primary_run)
        and (choices.raw_rows or not has_identifying_input(context.primary_run))
    ):
        add_calculator(book, context.primary_run, task.create_subtask(0, 0.1))
    sheets |= {table: _add_table(book, table, task) for table in tables if table not in sheets}
    _write_summary(book, summary, document, sheets)
    if context and choices.row_sheets:
        book.add_rows("Fitted rows", _build_fitted_columns(context.primary_run, choices.raw_rows))
        for title, predict_rows in list_prediction_sets(context.primary_run, context.prediction_inputs):
            # The Summary sheet reports the rows that this run cannot predict.
            with suppress(InputError):
                predictions = predict_rows(task.without_progress())
                columns = select_prediction_columns(predictions, choices.raw_rows)
                book.add_rows(title, with_row_numbers(columns, np.arange(predictions.row_count)))
    book.save(path, task.create_subtask(0.1, 1))


def _build_fitted_columns(run: Run, with_inputs: bool) -> tuple[Column, ...]:
    split_codes = np.full(run.rows.total_count, -1, np.int32)
    split_codes[run.rows.train] = 0
    # Under frequency weights, a row can have cases in both sets.
    split_codes[run.rows.test] = np.where(split_codes[run.rows.test] == 0, 2, 1)
    columns = [
        Column("used for", "categorical", split_codes, ("training", "test", "training and test")),
        *(_build_class_columns(run) if run.is_multiclass else _build_value_columns(run)),
    ]
    if run.target_type == "survival":
        columns[1:] = _build_survival_columns(run)
    for view in list_class_views(run):
        if view.cv_predicted is None:
            break
        title = f"probability[{view.classes[1]}]" if run.is_multiclass else "predicted"
        sums, case_counts = (
            np.bincount(run.rows.train, weights, run.rows.total_count)
            for weights in (view.cv_predicted.mean(axis=0), None)
        )
        out_of_fold = sums / np.where(case_counts, case_counts, np.nan)
        columns.append(Column(f"{title} when held out", "numeric", out_of_fold))
    return with_row_numbers(
        [*columns, *(get_input_columns(run) if with_inputs else ())], np.flatnonzero(split_codes >= 0)
    )


def _build_survival_columns(run: Run) -> list[Column]:
    assert run.context.outcome
    residuals = np.full(run.rows.total_count, np.nan)
    residuals[run.rows.train] = compute_deviance_residuals(run, Task(jobs=1))
    return [
        Column("time", "numeric", run.observed.view()),
        Column("event", "numeric", run.context.outcome.events.astype(float)),
        Column("relative risk", "numeric", run.predicted.view()),
        Column("deviance residual", "numeric", residuals),
    ]


def _build_value_columns(run: Run) -> list[Column]:
    return [
        Column("actual", "numeric", run.observed.view()),
        Column("predicted", "numeric", run.predicted.view()),
        Column("residual", "numeric", run.observed - run.predicted),
    ]


def _build_class_columns(run: Run) -> list[Column]:
    return [
        Column("actual", "categorical", np.nan_to_num(run.observed, nan=-1).astype(np.int32), run.classes),
        Column("predicted_class", "categorical", run.predicted.argmax(axis=1).astype(np.int32), run.classes),
        *(
            Column(f"probability[{name}]", "numeric", values.copy())
            for name, values in zip(run.classes, run.predicted.T, strict=True)
        ),
    ]


def _write_summary(book: WorkbookWriter, sheet: Any, document: Document, sheets: dict[Table, Any]) -> None:
    """Write the text of `document` to `sheet`, with a link to each table's sheet in its position."""
    row_counter = count()

    def write_line(text: str, font_size: int = 10, **properties: object) -> None:
        row = next(row_counter)
        write_text(sheet, row, 0, text, book.get_format(text_wrap=True, font_size=font_size, **properties))
        fit_row_height(sheet, row, [(text, _PROSE_WIDTH)], font_size)

    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, _PROSE_WIDTH)
    write_line(document.title, 18, bold=True)
    for line in filter(None, (document.subtitle, document.author)):
        write_line(line, font_color=style.MUTED_COLOR)
    for section in document.sections:
        if blocks := [block for block in section.blocks if not isinstance(block, Figure)]:
            next(row_counter)
            write_line(section.title, 14, bold=True, font_color=style.ACCENT_COLOR)
        for block in blocks:
            match block:
                case Heading(text):
                    write_line(text, 11, bold=True)
                case Paragraph(text, tone):
                    write_line(text, font_color=_COLOR_BY_TONE[tone])
                case Bullets(items):
                    for text in items:
                        write_line(f"• {text}")
                case Verbatim(text):
                    for line in text.splitlines():
                        write_line(line, bg_color=style.SHADED_BACKGROUND)
                case Table():
                    row, link = next(row_counter), book.get_format(font_color=style.ACCENT_COLOR, underline=1)
                    sheet.write_url(row, 0, f"internal:'{sheets[block].name}'!A1", link, f"See {block.title}")
                    fit_row_height(sheet, row, [(block.title, _PROSE_WIDTH)])


def _add_table(book: WorkbookWriter, table: Table, task: Task) -> Any:
    sheet, titles = book.add_sheet(table.title), [field.title for field in table.fields]
    text_rows, text_widths = [], list(map(style.measure_text_width, titles))
    for cells in table.rows:
        task.check_cancelled()
        text_rows.append(format_row(table, cells))
        text_widths = list(map(max, text_widths, map(style.measure_text_width, text_rows[-1]), strict=True))
    widths = [min(max(_MIN_COLUMN_WIDTH, text_width + 3), _MAX_COLUMN_WIDTH) for text_width in text_widths]
    sheet.hide_gridlines(2)
    sheet.freeze_panes(1, 1)
    sheet.repeat_rows(0)
    for index, field in enumerate(table.fields):
        sheet.set_column(index, index, widths[index])
        write_text(
            sheet,
            0,
            index,
            field.title,
            book.get_header_format(field.style != "text", field.style == "text" and index > 0),
        )
    fit_row_height(sheet, 0, zip(titles, widths, strict=True))
    for row, (cells, texts) in enumerate(zip(table.rows, text_rows, strict=True), 1):
        task.check_cancelled()
        fit_row_height(sheet, row, zip(texts, widths, strict=True))
        for index, (field, cell) in enumerate(zip(table.fields, cells, strict=True)):
            _write_cell(book, sheet, (row, index), field, cell)
    if table.caption:
        write_text(sheet, len(text_rows) + 2, 0, table.caption, book.get_format(font_color=style.MUTED_COLOR))
    return sheet


def _write_cell(
    book: WorkbookWriter, sheet: Any, position: tuple[int, int], field: Field, cell: Cell
) -> None:
    border = {"bottom": 1, "bottom_color": style.GRID_COLOR}
    if isinstance(cell, str) or (cell is not None and math.isinf(cell)):
        align = "left" if field.style == "text" else "right"
        indent = int(field.style == "text" and position[1] > 0)
        write_text(
            sheet,
            *position,
            field.format_cell(cell),
            book.get_format(text_wrap=True, align=align, indent=indent, **border),
        )
    elif cell is None or math.isnan(cell):
        sheet.write_blank(*position, None, book.get_format(**border))
    elif field.style in _NUMBER_FORMATS and abs(cell) < 1e9:
        sheet.write_number(
            *position, cell, book.get_format(num_format=_NUMBER_FORMATS[field.style], **border)
        )
    else:
        sheet.write_number(*position, cell, book.get_number_format([cell], **border))
