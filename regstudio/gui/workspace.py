"""The workspace: the data panel on the left, the tabs in the center, the model panel on the right."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame, QSplitter, QTabWidget, QWidget

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.gui import theme
from regstudio.gui.actions import TABS
from regstudio.gui.panels.data.panel import DataPanel
from regstudio.gui.panels.model.panel import ModelPanel
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.suggestion_card import SuggestionCard
from regstudio.gui.widgets.controls import make_button, make_icon_button
from regstudio.gui.widgets.layout import make_hbox, make_vbox, show_contents
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import make_label, set_role

_DATA_WIDTH, _MODEL_WIDTH = 270, 280
_SUGGESTION_TABS = ("table", "result")


class LazyTab(QWidget):
    """A tab that imports gui/panels/`name`/panel.py in a job and builds its panel when first shown."""

    def __init__(self, signals: SessionSignals, name: str) -> None:
        super().__init__()
        self._signals, self._name = signals, name
        self.panel: Any = None
        self.body = make_vbox(spacing=0, parent=self)
        self._pending_callback: Callable[[Any], None] | None = None

    def showEvent(self, event: QShowEvent) -> None:
        if self.panel is None:
            self._signals.jobs.start_job(
                self, self._import_panel_class, self._build_panel, label="Getting ready"
            )

    def _import_panel_class(self, task: Task) -> Any:
        if self._name != "table":
            import_module("regstudio.canvas.widgets.figure_view")
        return getattr(
            import_module(f"regstudio.gui.panels.{self._name}.panel"), f"{self._name.title()}Panel"
        )

    def _build_panel(self, panel_type: Any) -> None:
        self.panel = panel_type(self._signals)
        self.body.addWidget(self.panel, 1)
        show_contents(self.body)
        if self._pending_callback:
            self._pending_callback(self.panel)

    def call_with_panel(self, callback: Callable[[Any], None]) -> None:
        """Call `callback` with the panel, once it is built."""
        if self.panel is None:
            self._pending_callback = callback
        else:
            callback(self.panel)


class SelectionBar(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals)
        request_command = signals.command_requested.emit
        self.count_label = make_label(role="strong")
        self.exclude_button = make_button(
            "Exclude these rows",
            lambda: request_command("exclude_selection"),
            "link",
            tooltip="Fit again without them.",
        )
        make_hbox(
            self.count_label,
            self.exclude_button,
            make_icon_button("export", "Export these rows", lambda: request_command("export_selection")),
            make_icon_button("close", "Clear the selection", lambda: request_command("clear_selection")),
            spacing=2,
            parent=self,
        ).setContentsMargins(0, 0, theme.S, 0)
        self.setMinimumHeight(34)
        signals.selection_changed.connect(self.refresh_view)

    def refresh_view(self) -> None:
        count = len(self.session.selection)
        self.count_label.setText(formatting.format_count(count, "row"))
        self.exclude_button.setText("Exclude this row" if count == 1 else "Exclude these rows")
        self.setVisible(count > 0)


class _Sidebar(QFrame):
    def __init__(self) -> None:
        super().__init__()
        set_role(self, "side")
        self.setMinimumWidth(250)

    def add_panel[PanelT: QWidget](self, panel: PanelT) -> PanelT:
        make_vbox(panel, parent=self)
        panel.ensurePolished()
        return panel


class Workspace(QSplitter):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self._signals = signals
        self.tabs = QTabWidget()
        self.tabs.tabBar().setAccessibleName("Views")
        self.pages = {name: LazyTab(signals, name) for name in TABS}
        for name, page in self.pages.items():
            self.tabs.addTab(page, name.title())
        self.selection_bar = SelectionBar(signals)
        self.tabs.setCornerWidget(self.selection_bar, Qt.Corner.TopRightCorner)
        self.selection_bar.refresh_view()
        self._sidebars = [_Sidebar(), _Sidebar()]
        for widget in (self._sidebars[0], self.tabs, self._sidebars[1]):
            self.addWidget(widget)
        self.setHandleWidth(1)
        self.setChildrenCollapsible(False)
        self.setStretchFactor(1, 1)
        self.setSizes([_DATA_WIDTH, 1, _MODEL_WIDTH])
        signals.fitting_changed.connect(self._on_fitting_changed)
        self.suggestion_card = SuggestionCard(signals)
        self.tabs.currentChanged.connect(self._move_suggestion_card)
        self._move_suggestion_card()
        signals.forecast_requested.connect(self.show_forecast)

    @cached_property
    def data_panel(self) -> DataPanel:
        return self._sidebars[0].add_panel(DataPanel(self._signals))

    @cached_property
    def model_panel(self) -> ModelPanel:
        return self._sidebars[1].add_panel(ModelPanel(self._signals))

    @property
    def current_tab(self) -> str:
        return TABS[self.tabs.currentIndex()]

    def show_tab(self, name: str) -> None:
        self.tabs.setCurrentIndex(TABS.index(name))

    def show_forecast(self) -> None:
        self.show_tab("predict")
        self.pages["predict"].call_with_panel(lambda panel: panel.views.buttons["forecast"].click())

    def show_run(self) -> None:
        """Switch to the Result tab, unless the current tab already displays the current run."""
        if self.current_tab in ("table", "explore"):
            self.show_tab("result")

    def reset_view(self) -> None:
        self.model_panel.chooser.search_edit.clear()
        self.show_tab("result" if self._signals.session.project.runs else "table")

    def fit_model(self) -> None:
        self._signals.fit_controller.fit()
        self.show_tab("result")

    def tune_model(self) -> None:
        self._signals.fit_controller.tune_model()
        self.show_tab("result")

    def compare_models(self, tuned: bool) -> None:
        self._signals.fit_controller.compare_models(tuned)
        self.show_tab("compare")

    def focus_model_search(self) -> None:
        self._sidebars[1].show()
        self.model_panel.chooser.search_edit.setFocus()

    def toggle_sidebars(self) -> None:
        is_hidden = self._sidebars[0].isHidden()
        for sidebar in self._sidebars:
            sidebar.setVisible(is_hidden)

    def _move_suggestion_card(self) -> None:
        if self.current_tab in _SUGGESTION_TABS:
            self.pages[self.current_tab].body.insertWidget(
                0, self.suggestion_card, 0, Qt.AlignmentFlag.AlignTop
            )
            self.suggestion_card.set_above_checks(self.current_tab == "result")
            self.suggestion_card.show()

    def _on_fitting_changed(self) -> None:
        """Switch to the Result tab to show a live preview or a fit error."""
        fit_controller = self._signals.fit_controller
        if fit_controller.preview or (fit_controller.error_message and self.current_tab != "compare"):
            self.show_tab("result")
