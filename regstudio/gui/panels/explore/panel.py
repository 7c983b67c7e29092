"""The Explore tab: plots and summaries of the data, independent of any model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtWidgets import QStackedWidget

from regstudio.core.task import Task
from regstudio.data.steps import PreparedTable
from regstudio.engine.default_predictors import get_exclusion_reason
from regstudio.gui import theme
from regstudio.gui.panels.explore.controls import ExploreControls
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import EmptyState
from regstudio.gui.widgets.blocks import BlocksView
from regstudio.gui.widgets.controls import PillBar
from regstudio.gui.widgets.figures import FigureCard
from regstudio.gui.widgets.layout import make_scroll_area, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.plots.explore import ExploreOptions, Explorer, ExploreResult, View
from regstudio.plots.explore_subset import Subset
from regstudio.plots.figure import Figure
from regstudio.report.document import Table
from regstudio.report.explore import build_summary_tables

_VIEWS = (
    ("Matrix", "matrix"),
    ("Correlations", "heatmap"),
    ("Target", "target"),
    ("Scatter", "scatter"),
    ("Histograms", "histograms"),
    ("Boxes", "boxes"),
    ("Missing", "missing"),
    ("Summary", "summary"),
)
_EXPLORE_JOB = "explore"
# Smaller tables are plotted too quickly to need a progress bar.
_MIN_CELLS_FOR_PROGRESS = 1_000_000


class ExplorePanel(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.draft_preview_changed)
        self._options = ExploreOptions()
        self._columns_by_view: dict[View, tuple[str, ...] | None] = {}
        self._source: tuple[PreparedTable, str | None] | None = None
        self._explorer: Explorer | None = None
        self._request_key: object = None
        self.views, self.controls = PillBar(_VIEWS), ExploreControls()
        self.card, self.summary = FigureCard(signals, expands=True), BlocksView(signals)
        self.empty_state = EmptyState("plot", "Drawing…")
        self._plot_area = make_scroll_area(self.card)
        self._summary_area = make_scroll_area(self.summary)
        self._stack = QStackedWidget()
        for page in (self.empty_state, self._plot_area, self._summary_area):
            self._stack.addWidget(page)
        make_vbox(self.views, self.controls, (self._stack, 1), margin=theme.M, parent=self)
        self.views.value_selected.connect(self._on_view_selected)
        self.controls.changed.connect(self._on_option_changed)
        self.card.view.cell_clicked.connect(self.open_pair)
        signals.opened.connect(self._reset_state)

    def open_pair(self, x: str, y: str) -> None:
        if self._explorer is not None and x == self._explorer.target:
            x, y = y, x
        self.views.set_value("scatter")
        self._options = replace(self._options, view="scatter", x=x, y=y)
        self.schedule_refresh()

    def refresh_view(self) -> None:
        draft_preview = self.session.draft_preview
        if draft_preview is None:
            self.jobs.cancel_jobs(_EXPLORE_JOB)
            self._source = self._explorer = self._request_key = None
            self.card.set_block(None)
            self.controls.hide()
            self._show_message("Drawing…" if self.session.dataset else "Open a table to explore it", "")
            return
        table = draft_preview.table
        target_column = draft_preview.table.find_column(draft_preview.request.target)
        source = draft_preview.prepared, target_column.name if target_column else None
        if self._explorer is None or source != self._source:
            names = [
                column.name for column in table.columns if not get_exclusion_reason(column)
            ] or table.names
            row_indices = (
                None
                if draft_preview.prepared.kept_mask.all()
                else np.flatnonzero(draft_preview.prepared.kept_mask)
            )
            self._source, self._explorer = source, Explorer(Subset(table, row_indices), source[1], names)
        explorer, is_summary = self._explorer, self.views.value == "summary"
        options = replace(self._options, columns=self._columns_by_view.get(self._options.view))
        if (explorer, options, is_summary) == self._request_key:
            return
        self._request_key = explorer, options, is_summary

        def build_view(task: Task) -> ExploreResult | tuple[Table, ...]:
            return (
                build_summary_tables(explorer.subset, table.names, task)
                if is_summary
                else explorer.build_view(options, task)
            )

        is_slow = table.row_count * len(table.columns) > _MIN_CELLS_FOR_PROGRESS
        on_error = partial(self._show_error, explorer, options)
        self.jobs.start_job(
            _EXPLORE_JOB,
            build_view,
            partial(self._show_result, explorer),
            on_error,
            label="Drawing the plot" if is_slow else "",
            on_cancel=partial(on_error, "It was cancelled. Choose a view to draw it."),
        )

    def _show_result(self, explorer: Explorer, result: ExploreResult | tuple[Table, ...]) -> None:
        if isinstance(result, tuple):
            self.controls.hide()
            self.summary.set_blocks(result)
            self._stack.setCurrentWidget(self._summary_area)
            return
        self.controls.show_options(result.options, explorer.subset.dataset)
        self.card.set_block(result.figure)
        if result.figure is None:
            self._show_message("No missing values", "Every cell of the table is filled in.")
        else:
            self.card.setMinimumHeight(_compute_min_height(result.figure))
            self._stack.setCurrentWidget(self._plot_area)

    def _show_error(self, explorer: Explorer, options: ExploreOptions, reason: str) -> None:
        self._request_key = None
        self.controls.show_options(options, explorer.subset.dataset)
        self._show_message("Nothing to plot", reason)

    def _show_message(self, title: str, text: str) -> None:
        self.empty_state.show_message(title, text)
        self._stack.setCurrentWidget(self.empty_state)

    def _on_view_selected(self, view: Any) -> None:
        if view != "summary":
            self._options = replace(self._options, view=view, page=0)
        self.schedule_refresh()

    def _on_option_changed(self, field: str, value: Any) -> None:
        if field == "columns":
            self._columns_by_view[self._options.view] = value
        else:
            self._options = replace(self._options, **{field: value})
        self.schedule_refresh()

    def _reset_state(self) -> None:
        self._options, self._columns_by_view = ExploreOptions(self._options.view), {}
        self._source = None
        self.card.set_block(None)


def _compute_min_height(figure: Figure) -> int:
    """Return the minimum height of `figure` in pixels. A shorter viewport scrolls."""
    row_count = -(-len(figure.panels) // figure.columns)
    return 130 + row_count * (30 if figure.is_matrix else 150)
