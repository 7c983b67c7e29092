"""Entry point for writing a report. The file extension selects the format."""

from collections.abc import Sequence
from pathlib import Path

from regstudio.core.atomic import write_atomically
from regstudio.core.errors import InputError
from regstudio.core.file_guard import ProtectedFile
from regstudio.core.task import Task
from regstudio.data.source_files import EVALUATED_ROWS, PREDICTED_ROWS, TRAINING_DATA, list_source_files
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.forecasting.result import Forecast
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.engine.run import Run
from regstudio.report.context import ReportContext, build_report_context
from regstudio.report.document import Document
from regstudio.report.options import ReportChoices

REPORT_FORMATS = {
    ".html": "Web page",
    ".pdf": "PDF",
    ".docx": "Word",
    ".xlsx": "Excel",
    ".py": "Python script",
}


def get_report_format(path: Path) -> str:
    """Return the validated extension of `path`. Call it before a long fit, so that a typo fails early."""
    suffix = path.suffix.lower()
    if suffix not in REPORT_FORMATS:
        suffixes = ", ".join(REPORT_FORMATS)
        raise InputError(
            f"Cannot tell the format of the report '{path.name}'. End its name with {suffixes}.",
            code="invalid_option",
        )
    return suffix


def write_report(
    path: Path,
    runs: Sequence[Run],
    primary_run: Run,
    choices: ReportChoices,
    task: Task,
    skipped: Sequence[Skipped] = (),
    prediction_inputs: PredictionInputs | None = None,
    protected_files: Sequence[ProtectedFile] = (),
) -> None:
    """Describe `primary_run`, and rank it among the `runs` if there are several.

    `prediction_inputs` are new rows for `primary_run` to predict.
    """
    from regstudio.report.builder import build_document

    suffix = get_report_format(path)
    context = build_report_context(runs, primary_run, skipped, prediction_inputs or PredictionInputs())
    input_files = [
        *protected_files,
        *list_source_files((run.dataset for run in (primary_run, *runs)), TRAINING_DATA),
        *list_source_files([context.prediction_inputs.table], PREDICTED_ROWS),
        *list_source_files([context.prediction_inputs.evaluation_source], EVALUATED_ROWS),
    ]
    with write_atomically(path, input_files) as temp_path:
        if suffix == ".py":
            from regstudio.export.script import generate_script

            temp_path.write_text(generate_script(primary_run, choices), encoding="utf-8")
            return
        document = build_document(context, choices, task.create_subtask(0, 0.6, "Gathering the results"))
        _write_document(temp_path, path, document, context, choices, task)


def write_forecast_report(
    path: Path,
    forecast: Forecast,
    choices: ReportChoices,
    task: Task,
    protected_files: Sequence[ProtectedFile] = (),
) -> None:
    from regstudio.report.forecast import build_forecast_document

    if get_report_format(path) == ".py":
        raise InputError(
            "A forecast cannot be exported as a script. End the name with .html, .pdf, .docx or .xlsx.",
            code="invalid_option",
        )
    input_files = list_source_files([forecast.dataset, forecast.request.future], "a table of the forecast")
    with write_atomically(path, [*protected_files, *input_files]) as temp_path:
        _write_document(temp_path, path, build_forecast_document(forecast, choices), None, choices, task)


def _write_document(
    temp_path: Path,
    path: Path,
    document: Document,
    context: ReportContext | None,
    choices: ReportChoices,
    task: Task,
) -> None:
    suffix = get_report_format(path)
    write_task = task.create_subtask(0.6, 1, f"Writing {path.name}")
    if suffix == ".html":
        from regstudio.export.html import write_html

        write_html(temp_path, document, choices.paper, write_task)
    elif suffix == ".pdf":
        from regstudio.export.pdf import write_pdf

        write_pdf(temp_path, document, choices.paper, write_task)
    elif suffix == ".docx":
        from regstudio.export.word import write_word

        write_word(temp_path, document, choices.paper, write_task)
    else:
        from regstudio.export.excel import write_excel

        write_excel(temp_path, document, context, choices, write_task)
    task.report_progress(1.0)
