"""The dialog that configures, previews and exports a report."""

import re
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QStandardPaths, Qt, QTimer, QUrl
from PySide6.QtGui import QDesktopServices, QFontDatabase
from PySide6.QtWidgets import QDialog, QFileDialog, QPlainTextEdit, QProgressBar, QStackedWidget, QWidget

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.forecasting.result import Forecast
from regstudio.export import REPORT_FORMATS, write_report
from regstudio.export.pdf import Page, layout_pages
from regstudio.export.report import write_forecast_report
from regstudio.gui import theme
from regstudio.gui.dialogs.report_form import ReportForm
from regstudio.gui.dialogs.report_preview import PagesView
from regstudio.gui.preferences import open_settings
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import ComboBox, PillBar, make_button
from regstudio.gui.widgets.layout import make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, make_label
from regstudio.models.registry import BASELINE_MODEL_ID
from regstudio.project.default_run import select_default_run
from regstudio.report.builder import build_document
from regstudio.report.context import ReportContext, build_report_context
from regstudio.report.forecast import build_forecast_document, format_forecast_title
from regstudio.report.options import ReportChoices

_PREVIEW_JOB, _EXPORT_JOB = "report preview", "report export"
_FORMAT_SETTING = "report_format"
_DEBOUNCE_MS = 250
_FORMAT_HINTS = {
    ".html": "One file that opens in any browser, on a phone too.",
    ".pdf": "Ready to print or send.",
    ".docx": "Text and tables that can be edited.",
    ".xlsx": "The text and tables without plots, and a calculator for a linear model.",
    ".py": "Repeats this model without RegStudio.",
}


class ReportDialog(QDialog):
    """The report dialog. It requires a session with a run or a forecast."""

    def __init__(
        self, signals: SessionSignals, parent: QWidget | None = None, prefers_forecast: bool = False
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Report")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.signals, self.session, self.jobs = signals, signals.session, signals.jobs
        project, current_run = self.session.project, self.session.run
        self.run_combo = ComboBox((run.name, run) for run in project.runs)
        if project.forecast:
            forecast_option = (format_forecast_title(project.forecast), project.forecast)
            self.run_combo.set_options([*((run.name, run) for run in project.runs), forecast_option])
        # A run that the user has selected overrides the recommendation, but not the star.
        is_override = (
            project.starred_run_id is None
            and current_run is not None
            and current_run.request.model != BASELINE_MODEL_ID
        )
        self.run_combo.set_value(current_run if is_override else select_default_run(project, Task()))
        if project.forecast and (prefers_forecast or not project.runs):
            self.run_combo.set_value(project.forecast)
        self.form = ReportForm(project.report, self.run_combo)
        self.format = PillBar((name, suffix) for suffix, name in REPORT_FORMATS.items())
        self.format.set_value(str(open_settings().value(_FORMAT_SETTING, ".pdf")))
        self.pages_view = PagesView(self.jobs)
        self.script_view = QPlainTextEdit()
        self._preview = QStackedWidget()
        self.banner = Banner()
        self._status_label = ElidedLabel(role="muted")
        self._progress_bar = QProgressBar()
        self.export_button = make_button("Export…", self._choose_export_path, "primary", "export")
        self.close_button = make_button("Close", self.reject)
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._progress_timer = QTimer(self, interval=100)
        self._build_layout()
        self._debounce_timer.timeout.connect(self._refresh_preview)
        self._progress_timer.timeout.connect(self._show_progress)
        self.form.changed.connect(self._save_options)
        self.run_combo.value_selected.connect(self._refresh_preview)
        self.format.value_selected.connect(self._refresh_preview)
        self._refresh_preview()

    @property
    def context(self) -> ReportContext:
        project, primary_run = self.session.project, self.run_combo.value
        return build_report_context(project.runs, primary_run, project.skipped, project.prediction_inputs)

    @property
    def forecast(self) -> Forecast | None:
        """The forecast, if the report describes it rather than a run."""
        return self.run_combo.value if isinstance(self.run_combo.value, Forecast) else None

    @property
    def _subject(self) -> Forecast | ReportContext:
        return self.forecast or self.context

    @property
    def _options(self) -> ReportChoices:
        # The form's sections are those of a run's report.
        return replace(self.form.options, sections=None) if self.forecast else self.form.options

    def export_report(self, path: Path) -> None:
        subject, options = self._subject, self._options
        runs, protected_files = self.session.project.runs, self.session.list_protected_files()

        def write_file(task: Task) -> None:
            if isinstance(subject, Forecast):
                return write_forecast_report(path, subject, options, task, protected_files)
            write_report(
                path,
                runs,
                subject.primary_run,
                options,
                task,
                subject.skipped,
                subject.prediction_inputs,
                protected_files,
            )

        def on_written(_: None) -> None:
            open_settings().setValue(_FORMAT_SETTING, path.suffix.lower())
            self.signals.status_reported.emit(f"Saved {path.name}")
            # For a script, open its directory, because opening the file could execute it.
            url = QUrl.fromLocalFile(path.parent if path.suffix.lower() == ".py" else path)
            self.banner.show_message(
                f"Saved {path.name}.", "good", ("Open", lambda: QDesktopServices.openUrl(url))
            )

        self.banner.clear_message()
        self.jobs.start_job(
            _EXPORT_JOB, write_file, on_written, self.banner.show_message, label=f"Writing {path.name}"
        )
        self._progress_timer.start()
        self._show_progress()

    def reject(self) -> None:
        """Cancel the export if one is running; otherwise close the dialog."""
        if self.jobs.is_running(_EXPORT_JOB):
            self.jobs.cancel_jobs(_EXPORT_JOB)
            self._show_progress()
        else:
            self._debounce_timer.stop()
            self.jobs.cancel_jobs(_PREVIEW_JOB, self.pages_view)
            super().reject()

    def _build_layout(self) -> None:
        self.script_view.setReadOnly(True)
        self.script_view.setAccessibleName("Script")
        self.script_view.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.script_view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        pages_area, form_area = make_scroll_area(self.pages_view), make_scroll_area(self.form)
        pages_area.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        pages_area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._preview.addWidget(pages_area)
        self._preview.addWidget(self.script_view)
        form_area.setFixedWidth(390)
        self._progress_bar.setFixedWidth(160)
        self.export_button.setDefault(True)
        make_vbox(
            (
                make_hbox(
                    make_vbox(make_label("Report", "title"), form_area),
                    (make_vbox(self.format, self._preview), 1),
                    spacing=theme.L,
                ),
                1,
            ),
            self.banner,
            make_hbox((self._status_label, 1), self._progress_bar, self.close_button, self.export_button),
            spacing=theme.M,
            margin=theme.L,
            parent=self,
        )
        available_size = self.screen().availableSize()
        self.resize(min(1160, available_size.width() - 60), min(860, available_size.height() - 60))

    def _save_options(self) -> None:
        self.session.edit_project(
            "Change the report", replace(self.session.project, report=self.form.options), self
        )
        self._debounce_timer.start()

    def _refresh_preview(self) -> None:
        subject, options = self._subject, self._options
        self.format.set_options(
            (name, key) for key, name in REPORT_FORMATS.items() if not self.forecast or key != ".py"
        )
        is_script = self.format.value == ".py"
        if isinstance(subject, Forecast):
            self.form.show_forecast_title(format_forecast_title(subject))
        else:
            self.form.show_sections(subject)
        self._preview.setCurrentIndex(int(is_script))
        self.banner.clear_message()

        def build_script(task: Task) -> str:
            from regstudio.export.script import generate_script

            assert isinstance(subject, ReportContext)
            return generate_script(subject.primary_run, options)

        def build_pages(task: Task) -> list[Page]:
            document = (
                build_forecast_document(subject, options)
                if isinstance(subject, Forecast)
                else build_document(subject, options, task)
            )
            return layout_pages(document, options.paper, task)

        if is_script:
            self.jobs.start_job(
                _PREVIEW_JOB, build_script, self.script_view.setPlainText, self.banner.show_message
            )
        else:
            self.jobs.start_job(
                _PREVIEW_JOB,
                build_pages,
                lambda pages: self.pages_view.set_pages(pages, options.paper),
                self._show_error,
            )
        self._progress_timer.start()
        self._show_progress()

    def _show_error(self, message: str) -> None:
        self.pages_view.set_pages([], self.form.options.paper)
        self.banner.show_message(message)

    def _show_progress(self) -> None:
        job = next((job for job in self.jobs.cancellable_jobs if job.key == _EXPORT_JOB), None)
        is_previewing = self.jobs.is_running(_PREVIEW_JOB)
        self.export_button.setEnabled(job is None)
        self.close_button.setText("Cancel" if job else "Close")
        self._progress_bar.setVisible(bool(job or is_previewing))
        self._progress_bar.setRange(0, 100 if job else 0)
        if job:
            self._progress_bar.setValue(round(100 * job.fraction))
            self._status_label.setText(f"{job.message}…")
        elif is_previewing:
            self._status_label.setText("Preparing the preview…")
        else:
            pages_text = formatting.format_count(len(self.pages_view.pages), "page")
            page_count_text = f" {pages_text}." if self.format.value == ".pdf" else ""
            self._status_label.setText(_FORMAT_HINTS[self.format.value] + page_count_text)
            self._progress_timer.stop()

    def _choose_export_path(self) -> None:
        suffix, source = self.format.value, self.run_combo.value.dataset.source
        sibling_path = self.session.path or source.path
        documents_directory = QStandardPaths.writableLocation(
            QStandardPaths.StandardLocation.DocumentsLocation
        )
        stem = (
            re.sub(r"[^\w -]+", "", self.form.options.title)[:80].strip()
            or f"{Path(source.name).stem} {'brief' if self.form.options.brief else 'report'}"
        )
        default_path = Path(Path(sibling_path).parent if sibling_path else documents_directory, stem + suffix)
        dialog = QFileDialog(
            self, "Export the report", str(default_path), f"{REPORT_FORMATS[suffix]} (*{suffix})"
        )
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
        dialog.fileSelected.connect(lambda name: self.export_report(Path(name)))
        dialog.open()
