"""The tab bar of runs in the status bar, and the commands on the current run."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QPoint, QSignalBlocker, Qt
from PySide6.QtGui import QAction, QIcon
from PySide6.QtWidgets import QInputDialog, QMenu, QTabBar, QWidget

from regstudio.core import formatting
from regstudio.core.metric_labels import (
    METRIC_LABELS,
    format_metric_value,
    get_display_metric,
    is_higher_better,
)
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import make_icon_button
from regstudio.gui.widgets.layout import make_hbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import escape_mnemonics, format_tooltip, make_label, set_role
from regstudio.project.state import with_run_named, without_runs
from regstudio.session.draft import has_same_data, is_renamed

_MAX_NAME_WIDTH = 280
_MEMBER_BUTTON_SIZE = 18


class _TabState(NamedTuple):
    """The values that determine a tab's appearance."""

    run: Run
    is_starred: bool
    is_stale: bool
    is_dark: bool
    # The runs of the comparison that this tab represents, best first. Empty for a single run.
    members: tuple[Run, ...] = ()

    @property
    def metric(self) -> str:
        return get_display_metric(self.run.target_type, self.run.scorer.metric)

    @property
    def score(self) -> float | None:
        return getattr(self.run.metrics.cv, self.metric) if self.run.metrics.cv else None

    def get_sort_key(self) -> tuple[bool, bool, bool, str, float]:
        loss = (self.score or 0.0) * (-1 if is_higher_better(self.metric) else 1)
        return not self.is_starred, self.is_stale, self.score is None, self.metric, loss


def _merge_comparisons(states: Sequence[_TabState], current_run: Run | None) -> list[_TabState]:
    """Merge each comparison in the sorted `states` into one, of `current_run` or else of its best run.

    A starred or renamed run keeps its own state.
    """
    groups: dict[object, list[_TabState]] = {}
    for state in states:
        is_merged = state.run.comparison_id and not state.is_starred and not is_renamed(state.run)
        groups.setdefault(state.run.comparison_id if is_merged else state.run, []).append(state)
    return [
        next((state for state in group if state.run is current_run), group[0])._replace(
            members=tuple(state.run for state in group) if len(group) > 1 else ()
        )
        for group in groups.values()
    ]


class RunTabs(Panel):
    """One tab per run or comparison: the starred run, then up-to-date ones by score, then stale ones."""

    def __init__(self, signals: SessionSignals, commands: Sequence[QAction]) -> None:
        super().__init__(
            signals,
            signals.project_changed,
            signals.run_changed,
            signals.draft_preview_changed,
            signals.theme_changed,
        )
        # The run of each tab, followed by the other runs of the comparisons.
        self.sorted_runs: list[Run] = []
        self._tab_states: list[_TabState] = []
        self._title = make_label(role="muted")
        self.tab_bar = QTabBar(expanding=False, usesScrollButtons=True)
        self.tab_bar.setAccessibleName("Runs")
        self.tab_bar.setElideMode(Qt.TextElideMode.ElideNone)
        self.tab_bar.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        set_role(self.tab_bar, "chips")
        self.menu = QMenu(self)
        self.menu.addActions(commands)
        self.star_button = make_icon_button(
            "star", "Star this run, to predict and report with it", self.toggle_star
        )
        self._menu_button = make_icon_button("more", "Rename, load or remove this run")
        self._menu_button.setMenu(self.menu)
        layout = make_hbox(
            self._title,
            self.star_button,
            self._menu_button,
            (self.tab_bar, 1000),
            None,
            spacing=theme.XS,
            parent=self,
        )
        layout.setContentsMargins(theme.S, 0, theme.S, 0)
        self.setMinimumHeight(34)
        self.tab_bar.currentChanged.connect(self._select_run)
        self.tab_bar.tabBarClicked.connect(self._on_tab_clicked)
        self.tab_bar.tabBarDoubleClicked.connect(self.rename_run)
        self.tab_bar.customContextMenuRequested.connect(self._open_menu)

    def refresh_view(self) -> None:
        project, current_run, is_dark = self.session.project, self.session.run, theme.is_dark()
        states = [
            _TabState(run, run.id == project.starred_run_id, self._is_run_stale(run), is_dark)
            for run in project.runs
        ]
        states.sort(key=_TabState.get_sort_key)
        states = _merge_comparisons(states, current_run)
        self.sorted_runs = [state.run for state in states]
        self.sorted_runs += [run for state in states for run in state.members if run is not state.run]
        self._title.setText("Runs" if current_run else "Runs will appear here" if project.dataset else "")
        for widget in (self.star_button, self._menu_button):
            widget.setVisible(current_run is not None)
        is_starred = current_run is not None and current_run.id == project.starred_run_id
        theme.set_icon(self.star_button, *(("starred", "accent") if is_starred else ("star", "soft_text")))
        with QSignalBlocker(self.tab_bar):
            if states != self._tab_states:
                self._sync_tabs(states)
            if current_run:
                self.tab_bar.setCurrentIndex(self.sorted_runs.index(current_run))

    def toggle_star(self) -> None:
        if run := self.session.run:
            starred_id = None if self.session.project.starred_run_id == run.id else run.id
            self.session.edit_project(
                "Star" if starred_id else "Unstar", replace(self.session.project, starred_run_id=starred_id)
            )

    def rename_run(self) -> None:
        if (run := self.session.run) is None:
            return

        def apply_name(name: str) -> None:
            if name.strip() not in ("", run.name):
                self.session.edit_project(
                    "Rename the run", with_run_named(self.session.project, run.id, name.strip())
                )

        dialog = QInputDialog(self)
        dialog.setWindowTitle("Rename the run")
        dialog.setLabelText("Name")
        dialog.setTextValue(run.name)
        dialog.textValueSelected.connect(apply_name)
        dialog.finished.connect(dialog.deleteLater)
        dialog.resize(380, 0)
        dialog.open()

    def load_run(self) -> None:
        if run := self.session.run:
            self.signals.fit_controller.load_run(run)

    def remove_run(self) -> None:
        if run := self.session.run:
            self.session.edit_project(f"Remove {run.name}", without_runs(self.session.project, run.id))

    def remove_other_runs(self) -> None:
        project, current_run = self.session.project, self.session.run
        if other_ids := [
            run.id for run in project.runs if run is not current_run and run.id != project.starred_run_id
        ]:
            self._remove_runs(other_ids)

    def _is_run_stale(self, run: Run) -> bool:
        return self.session.draft_preview is not None and not has_same_data(run, self.session.draft_preview)

    def _sync_tabs(self, states: list[_TabState]) -> None:
        """Update only the tabs that differ, because each Qt call may wait for the GIL during a job."""
        tab_bar, had_focus = self.tab_bar, self.tab_bar.hasFocus()
        # A visible QTabBar recomputes the size of every tab after each change.
        tab_bar.hide()
        for opcode, old_start, old_end, new_start, new_end in SequenceMatcher(
            None, self._tab_states, states
        ).get_opcodes():
            if opcode != "equal":
                for index in range(new_start, new_end):
                    self._insert_tab(index, states[index])
                # Hide the tabs first, because each removal recomputes the size of every visible tab.
                removed_indices = range(new_end, new_end + old_end - old_start)[::-1]
                for index in removed_indices:
                    tab_bar.setTabVisible(index, False)
                for index in removed_indices:
                    tab_bar.removeTab(index)
        self._tab_states = states
        tab_bar.setVisible(bool(states))
        if had_focus:
            tab_bar.setFocus()

    def _insert_tab(self, index: int, state: _TabState) -> None:
        tab_bar, run, cv, is_stale = self.tab_bar, state.run, state.run.metrics.cv, state.is_stale
        name = tab_bar.fontMetrics().elidedText(run.name, Qt.TextElideMode.ElideMiddle, _MAX_NAME_WIDTH)
        if state.is_starred:
            icon = theme.get_icon("starred", "accent")
        else:
            icon = theme.get_icon("clock") if is_stale else QIcon()
        score = format_metric_value(state.metric, state.score)
        labeled_score = f"{METRIC_LABELS[state.metric]} {score}"
        tab_score = score if state.metric == "r2" else labeled_score
        if state.members:
            name = f"Compare all ({len(state.members)}): {name}"
        tab_bar.insertTab(index, icon, escape_mnemonics(f"{name}   {tab_score}" if cv else name))
        if state.members:
            button = make_icon_button("down", "Show another run of this comparison")
            button.clicked.connect(lambda: self._open_comparison_menu(state.members, button))
            button.setFixedSize(_MEMBER_BUTTON_SIZE + theme.S, _MEMBER_BUTTON_SIZE)
            button.setStyleSheet("QToolButton { background: transparent; padding: 0 8px 0 0 }")
            tab_bar.setTabButton(index, QTabBar.ButtonPosition.RightSide, button)
        lines = [
            run.name,
            f"Cross-validated {labeled_score}" if cv else "Not cross-validated",
        ]
        tab_bar.setTabToolTip(
            index, format_tooltip("\n".join(lines + ["Fitted to other data or predictors"] * is_stale))
        )

    def _open_comparison_menu(self, runs: Sequence[Run], button: QWidget) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for run in runs:
            state = _TabState(run, is_starred=False, is_stale=False, is_dark=False)
            text = f"{escape_mnemonics(run.name)}\t{format_metric_value(state.metric, state.score)}"
            menu.addAction(text, partial(self._show_run, run))
        menu.addSeparator()
        menu.addAction("Remove this comparison", partial(self._remove_runs, [run.id for run in runs]))
        menu.popup(button.mapToGlobal(QPoint(0, -menu.sizeHint().height())))

    def _show_run(self, run: Run) -> None:
        if self.session.project.find_run(run.id):
            self.signals.fit_controller.select_run(run.id)
            self.signals.command_requested.emit("show_run")

    def _remove_runs(self, run_ids: Sequence[str]) -> None:
        self.session.edit_project(
            f"Remove {formatting.format_count(len(run_ids), 'run')}",
            without_runs(self.session.project, *run_ids),
        )

    def _select_run(self, index: int) -> None:
        if 0 <= index < len(self._tab_states):
            self.signals.fit_controller.select_run(self.sorted_runs[index].id)

    def _on_tab_clicked(self, index: int) -> None:
        if index >= 0:
            self.signals.command_requested.emit("show_run")

    def _open_menu(self, point: QPoint) -> None:
        self._select_run(self.tab_bar.tabAt(point))
        self.menu.popup(self.tab_bar.mapToGlobal(point))
