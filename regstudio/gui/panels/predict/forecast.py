"""The Forecast page. It needs a time column, but no run."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QWidget

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.forecasting.forecast import compute_forecast
from regstudio.engine.forecasting.predictors import read_future_table
from regstudio.engine.forecasting.request import ForecastRequest, FutureCell
from regstudio.engine.forecasting.result import Forecast, build_forecast_rows
from regstudio.export.rows import ROW_FORMATS, write_rows
from regstudio.gui import theme
from regstudio.gui.panels.predict.forecast_form import ForecastForm
from regstudio.gui.panels.predict.future_values import FutureValuesCard
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.async_blocks import AsyncBlocks
from regstudio.gui.widgets.banner import Banner, EmptyState
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.files import prompt_save_path
from regstudio.gui.widgets.layout import make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.report.document import Block
from regstudio.report.forecast import build_page_blocks
from regstudio.session.forecast_draft import (
    ForecastPreview,
    build_forecast_preview,
    list_time_choices,
    resolve_forecast_draft,
)

_PREVIEW_JOB, _FORECAST_JOB, _FILE_JOB = "forecast preview", "forecast", "future values"
_EMPTY_TEXT = "Choose the period and the horizon above, then press Make forecast."


class ForecastPage(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.project_changed, signals.draft_preview_changed)
        # The dataset and the request that the form shows.
        self._inputs: tuple[Dataset, ForecastRequest] | None = None
        self._preview: ForecastPreview | None = None
        self._shown_forecast: Forecast | None = None
        # Set by an edit of the future values, so that a scenario needs no further click.
        self._is_update_pending = False
        self.form, self.future_card, self.banner = ForecastForm(), FutureValuesCard(), Banner()
        self.blocks, self.series_combo = AsyncBlocks(signals), ComboBox(name="Series to show")
        self.series_combo.setMinimumContentsLength(12)
        self.run_button = make_button("Make forecast", self.start_forecast, "primary")
        self.export_button = make_button(
            "Export table…", self._choose_export_path, icon="export", tooltip="As CSV or Excel."
        )
        self.report_button = make_button(
            "Report…", lambda: signals.command_requested.emit("report"), icon="report"
        )
        self._empty_state, content = EmptyState("target", "No forecast yet", _EMPTY_TEXT), QWidget()
        make_vbox(self.future_card, self._empty_state, self.blocks, None, spacing=theme.M, parent=content)
        toolbar = make_hbox(self.run_button, self.series_combo, None, self.export_button, self.report_button)
        make_vbox(self.form, toolbar, self.banner, (make_scroll_area(content), 1), parent=self)
        self.future_card.hide()
        self.form.field_edited.connect(self._edit_field)
        self.series_combo.value_selected.connect(self._show_blocks)
        self.future_card.cells_edited.connect(self._edit_cells)
        self.future_card.file_selected.connect(self.load_future_file)
        self.future_card.cleared.connect(
            partial(self._edit_draft, "Clear the future values", future=None, future_cells=())
        )
        signals.opened.connect(lambda: self.jobs.cancel_jobs(_PREVIEW_JOB, _FORECAST_JOB, _FILE_JOB))

    def refresh_view(self) -> None:
        project, draft_preview = self.session.project, self.session.draft_preview
        if project.dataset is None or draft_preview is None:
            return
        request = resolve_forecast_draft(project, draft_preview.table)
        self.form.show_request(request, draft_preview.table, list_time_choices(project, draft_preview.table))
        if self._inputs != (project.dataset, request) and request.time:
            self._inputs, self._preview = (project.dataset, request), None
            work = partial(build_forecast_preview, *self._inputs)
            self.jobs.start_job(_PREVIEW_JOB, work, self._show_preview, self.banner.show_message)
        if project.forecast is not self._shown_forecast:
            self._shown_forecast, label = project.forecast, self.series_combo.value
            labels = [series.label for series in project.forecast.series] if project.forecast else []
            self.series_combo.set_options([("All series", None), *((text, text) for text in labels)])
            self.series_combo.set_value(label if label in labels else None)
            self._show_blocks()
        self._show_status()

    def start_forecast(self) -> None:
        self.form.horizon.interpretText()
        self.refresh_view()
        if self._inputs:
            self.banner.clear_message()
            work = partial(compute_forecast, *self._inputs)
            self.jobs.start_job(
                _FORECAST_JOB, work, self._save_forecast, self.banner.show_message, label="Forecasting"
            )

    def load_future_file(self, path: Path) -> None:
        def on_loaded(future: Dataset) -> None:
            self._is_update_pending = True
            self._edit_draft("Load future values", future=future, future_cells=())

        if self.session.dataset:
            work = partial(read_future_table, path, self.session.dataset)
            self.jobs.start_job(
                _FILE_JOB, work, on_loaded, self.future_card.banner.show_message, label="Reading"
            )

    def export_table(self, path: Path) -> None:
        if forecast := self.session.project.forecast:
            rows, protected_files = build_forecast_rows(forecast), self.session.list_protected_files()
            message = f"Exported {formatting.format_count(rows.row_count, 'row')} to {path.name}."
            self.jobs.start_job(
                path,
                partial(write_rows, path, rows, protected_files=protected_files),
                lambda _: self.signals.status_reported.emit(message),
                self.banner.show_message,
                label="Exporting the forecast",
            )

    def _edit_draft(self, label: str, **changes: Any) -> None:
        project = self.session.project
        if (draft := replace(project.forecast_draft, **changes)) != project.forecast_draft:
            self.session.edit_project(label, replace(project, forecast_draft=draft))

    def _edit_field(self, name: str, value: object) -> None:
        # A horizon counts periods of one length, and a period suits one time column.
        resets = {"period": {"horizon": None}, "time": {"horizon": None, "period": None}}.get(name, {})
        if self._inputs and value != getattr(self._inputs[1], name):
            self._edit_draft("Change the forecast's settings", **{name: value, **resets})

    def _edit_cells(self, cells: list[FutureCell]) -> None:
        all_cells = (*self.session.project.forecast_draft.future_cells, *cells)
        cells_by_key = {(cell.series, cell.period, cell.feature): cell for cell in all_cells}
        self._is_update_pending = True
        self._edit_draft("Edit future values", future_cells=tuple(cells_by_key.values()))

    def _save_forecast(self, forecast: Forecast) -> None:
        self.session.edit_project("Forecast", replace(self.session.project, forecast=forecast))

    def _show_preview(self, preview: ForecastPreview) -> None:
        self._preview = preview
        if self._inputs:
            self.form.show_preview(self._inputs[1], preview)
            self.future_card.setVisible(bool(self._inputs[1].features))
        self.future_card.show_preview(preview)
        self._show_status()
        should_update, self._is_update_pending = self._is_update_pending, False
        if should_update and not preview.error_message and not preview.missing_message:
            self.start_forecast()

    def _show_status(self) -> None:
        forecast = self.session.project.forecast
        self._empty_state.setVisible(forecast is None)
        self.series_combo.setVisible(forecast is not None and len(forecast.series) > 1)
        for button in (self.export_button, self.report_button):
            button.setEnabled(forecast is not None)
        if self._preview and self._preview.error_message:
            self.banner.show_message(self._preview.error_message, "warning")
        elif forecast and (forecast.dataset, forecast.request) != self._inputs:
            action = ("Update", self.start_forecast)
            self.banner.show_message(
                "This forecast is out of date: the settings or data changed.", "info", action
            )
        else:
            self.banner.clear_message()

    def _show_blocks(self) -> None:
        forecast, label = self._shown_forecast, self.series_combo.value
        if forecast is None:
            return self.blocks.clear_blocks()

        def build_blocks(task: Task) -> list[Block]:
            return build_page_blocks(forecast, [s for s in forecast.series if label in (None, s.label)])

        self.blocks.request_blocks((forecast, label), build_blocks, "")

    def _choose_export_path(self) -> None:
        source = self.session.dataset.source if self.session.dataset else None
        path = Path(source.path) if source and source.path else Path.home() / "Table"
        default_path = path.with_name(f"{path.stem} forecast.csv")
        prompt_save_path(self, "Export the forecast", default_path, ROW_FORMATS, self.export_table)
