"""The main window: menus, toolbar, the welcome page or the workspace, and the run tabs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QActionGroup, QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QMainWindow,
    QMenu,
    QPlainTextEdit,
    QSizePolicy,
    QStackedWidget,
    QStatusBar,
    QToolButton,
    QWidget,
)

from regstudio.core.task import Task, count_available_cores
from regstudio.data.samples import SAMPLES
from regstudio.gui import theme
from regstudio.gui.actions import (
    COMMANDS,
    MENUS,
    RUN_MENU,
    TABS,
    Command,
    evaluate_preconditions,
    make_action,
)
from regstudio.gui.dialogs.help import ManualDialog, make_about_box
from regstudio.gui.error_reporting import ErrorDialog
from regstudio.gui.next_file import NextFileActions
from regstudio.gui.open_actions import OpenActions
from regstudio.gui.preferences import THEMES, Preferences, PreferencesDialog, open_settings
from regstudio.gui.project_files import ProjectFiles
from regstudio.gui.row_export import export_rows
from regstudio.gui.run_tabs import RunTabs
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.status import JobProgress, Toast
from regstudio.gui.welcome import WelcomePage
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.layout import make_vbox
from regstudio.gui.widgets.text import escape_mnemonics, format_tooltip, make_label, set_role
from regstudio.models.registry import list_models
from regstudio.plots.figure import Figure
from regstudio.session.session import Session

if TYPE_CHECKING:
    from regstudio.gui.workspace import Workspace

_DEFAULT_SIZE, _FRAME_SIZE = QSize(1480, 900), QSize(20, 60)
_EDITOR_TYPES = (QLineEdit, QPlainTextEdit, QAbstractSpinBox, QComboBox)
_DRAFT_DEPENDENT_COMMANDS = ("fit", "tune", "compare", "compare_tuned", "save", "save_as")


class MainWindow(QMainWindow):
    prepared = Signal()

    def __init__(self, signals: SessionSignals, preferences: Preferences) -> None:
        super().__init__()
        self.signals: SessionSignals = signals
        self.preferences = preferences
        self.session: Session = signals.session
        self.files: ProjectFiles = ProjectFiles(signals, self)
        self.next_file: NextFileActions = NextFileActions(signals, self.files, self)
        self.open_actions: OpenActions = OpenActions(signals, self.files, self.next_file, self)
        handlers = self._create_handlers()
        self.commands = {command.id: self._bind_action(command, handlers[command.id]) for command in COMMANDS}
        self.banner = Banner(closable=True)
        self.welcome = WelcomePage(signals, self.open_actions, self.files)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        central_widget = QWidget()
        make_vbox(self.banner, (self._pages, 1), spacing=0, parent=central_widget)
        self.setCentralWidget(central_widget)
        self.toast = Toast(central_widget)
        self._can_close = False
        self._build_menus()
        self._build_toolbar()
        self._build_status_bar()
        self._connect_signals()
        self._apply_preferences(preferences)
        self._refresh_view()
        self.setAcceptDrops(True)
        self._pages.setFocus()
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        geometry = open_settings().value("geometry")
        if not (isinstance(geometry, QByteArray) and self.restoreGeometry(geometry)):
            self.resize(_DEFAULT_SIZE.boundedTo(self.screen().availableSize()))

    @cached_property
    def workspace(self) -> Workspace:
        from regstudio.gui.workspace import Workspace

        workspace = Workspace(self.signals)
        self._pages.addWidget(workspace)
        return workspace

    @cached_property
    def error_dialog(self) -> ErrorDialog:
        return ErrorDialog(self.signals, self)

    def fit_on_screen(self) -> None:
        outer_size = self.size() + _FRAME_SIZE
        if outer_size.boundedTo(self.screen().availableSize()) != outer_size:
            self.showMaximized()

    def preload_workspace(self) -> None:
        """Build the workspace while the welcome page is shown, in short steps that do not block input."""
        steps: list[Callable[[], object]] = [
            lambda: self.workspace.data_panel,
            lambda: self.workspace.model_panel,
            self.prepared.emit,
        ]

        def import_modules(task: Task) -> None:
            import_module("regstudio.gui.workspace")
            list_models()

        def run_next_step(_: None) -> None:
            steps.pop(0)()
            if steps:
                self.signals.jobs.start_job("prepare", import_modules, run_next_step, is_background=True)

        self.signals.jobs.start_job("prepare", import_modules, run_next_step, is_background=True)

    def _run_command(self, command: Command, handler: Callable[[], object]) -> None:
        # Toolbar buttons do not take focus, so clear it to commit a value that is still being edited.
        focused_widget = self.focusWidget()
        if command.precondition in ("data", "run") and isinstance(focused_widget, _EDITOR_TYPES):
            focused_widget.clearFocus()
        if command.id in _DRAFT_DEPENDENT_COMMANDS and self.session.has_pending_edit:
            return QTimer.singleShot(10, self, partial(self._trigger_command, command.id))
        self.banner.clear_message()
        handler()

    def set_preferences(self, preferences: Preferences) -> None:
        preferences.save()
        self._apply_preferences(preferences)

    def open_preferences(self) -> None:
        dialog = PreferencesDialog(self.preferences, self)
        dialog.accepted.connect(lambda: self.set_preferences(dialog.preferences))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def open_report(self) -> None:
        from regstudio.gui.dialogs.report_dialog import ReportDialog

        panel = self.workspace.pages["predict"].panel
        ReportDialog(
            self.signals, self, panel is not None and panel.isVisible() and panel.views.value == "forecast"
        ).open()

    def open_manual(self) -> None:
        (self.findChild(ManualDialog) or ManualDialog(self)).show()

    def open_about(self) -> None:
        make_about_box(self).open()

    def export_selection(self) -> None:
        if self.session.draft_preview:
            export_rows(
                self.signals, self, self.session.draft_preview.table, self.session.selection, "selected rows"
            )

    def unpin_all(self) -> None:
        project = self.session.project
        self.session.edit_project(
            "Unpin all plots", replace(project, report=replace(project.report, pinned=()))
        )

    def event(self, event: QEvent) -> bool:
        # This override holds the GIL while a whole frame is painted. Otherwise each of the frame's
        # hundreds of calls into Python would compete with the worker threads for the GIL.
        return super().event(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        path = next(Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile())
        self.open_actions.open_path(path)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._can_close:
            self.files.confirm_discard(self._confirm_close)
        event.setAccepted(self._can_close)
        if self._can_close:
            open_settings().setValue("geometry", self.saveGeometry())
            self.files.stop_autosave()

    def _confirm_close(self) -> None:
        self._can_close = True
        # Needed after a prompt. Inside closeEvent, Qt ignores the call and the original event proceeds.
        self.close()

    def _create_handlers(self) -> dict[str, Callable[[], object]]:
        """Return the handler of each command id. The lambdas defer access to widgets that are built later."""
        return {
            "open": self.open_actions.choose_file,
            "paste": self.open_actions.paste_table,
            "save": self.files.save_project,
            "save_as": self.files.save_as,
            "report": self.open_report,
            "unpin": self.unpin_all,
            "close": self.open_actions.close_project,
            "quit": self.close,
            "undo": self.signals.fit_controller.undo_edit,
            "redo": self.session.redo,
            "exclude_selection": lambda: self.signals.fit_controller.exclude_rows(self.session.selection),
            "export_selection": self.export_selection,
            "clear_selection": lambda: self.session.select_rows(None),
            "preferences": self.open_preferences,
            "reading_options": self.open_actions.show_read_options,
            "reload": self.files.reload_and_rerun,
            "evaluate": self.next_file.choose_file,
            "refit_all": partial(self.next_file.refit_runs, keeps_old_rows=True),
            "refit_new": partial(self.next_file.refit_runs, keeps_old_rows=False),
            "fit": lambda: self.workspace.fit_model(),
            "tune": lambda: self.workspace.tune_model(),
            "compare": lambda: self.workspace.compare_models(tuned=False),
            "compare_tuned": lambda: self.workspace.compare_models(tuned=True),
            "cancel": lambda: self.progress.cancel_job(),
            "find_model": lambda: self.workspace.focus_model_search(),
            "show_run": lambda: self.workspace.show_run(),
            "star": lambda: self.run_tabs.toggle_star(),
            "rename_run": lambda: self.run_tabs.rename_run(),
            "load_run": lambda: self.run_tabs.load_run(),
            "remove_run": lambda: self.run_tabs.remove_run(),
            "remove_other_runs": lambda: self.run_tabs.remove_other_runs(),
            "sides": lambda: self.workspace.toggle_sidebars(),
            "manual": self.open_manual,
            "about": self.open_about,
            **{f"tab_{name}": partial(self._show_tab, name) for name in TABS},
        }

    def _bind_action(self, command: Command, handler: Callable[[], object]) -> QAction:
        action = make_action(command, self)
        action.triggered.connect(lambda: self._run_command(command, handler))
        return action

    def _show_tab(self, name: str) -> None:
        self.workspace.show_tab(name)

    def _connect_signals(self) -> None:
        signals = self.signals
        for signal in (
            signals.project_changed,
            signals.file_changed,
            signals.selection_changed,
            signals.run_changed,
        ):
            signal.connect(self._refresh_view)
        signals.opened.connect(self._on_project_opened)
        signals.error_reported.connect(self.banner.show_message)
        signals.status_reported.connect(self.toast.show_message)
        signals.exception_raised.connect(self._report_error)
        signals.pin_requested.connect(self._pin_figure)
        signals.command_requested.connect(self._trigger_command)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system_theme)

    def _build_menus(self) -> None:
        self.recent_menu, samples_menu, theme_menu = (
            QMenu(title, self) for title in ("Open r&ecent", "Sa&mples", "T&heme")
        )
        self.recent_menu.aboutToShow.connect(self._populate_recent_menu)
        for sample in SAMPLES:
            samples_menu.addAction(
                escape_mnemonics(sample.title), partial(self.open_actions.open_sample, sample.id)
            )
        self.theme_actions, group = {}, QActionGroup(self)
        for mode, text in THEMES.items():
            self.theme_actions[mode] = group.addAction(
                theme_menu.addAction(text, partial(self._choose_theme, mode))
            )
            self.theme_actions[mode].setCheckable(True)
        self._steps_anchor = QAction(self)
        self._steps_anchor.setSeparator(True)
        entries = self.commands | {"steps": self._steps_anchor}
        entries |= {
            "recent": self.recent_menu.menuAction(),
            "samples": samples_menu.menuAction(),
            "theme": theme_menu.menuAction(),
        }
        menus = {title: self.menuBar().addMenu(title) for title in MENUS}
        for title, names in MENUS.items():
            for name in names.split():
                menus[title].addSeparator() if name == "|" else menus[title].addAction(entries[name])
        self._data_menu = menus["&Data"]

    def _build_toolbar(self) -> None:
        toolbar = self.addToolBar("Commands")
        toolbar.setMovable(False)
        toolbar.setIconSize(QSize(18, 18))
        self.tool_buttons: dict[str, QToolButton] = {}
        for name in ["open", "save", "|", "undo", "redo", " ", "fit", "tune", "compare", "|", "report"]:
            if name == "|":
                toolbar.addSeparator()
            elif name == " ":
                spacer = QWidget()
                spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
                toolbar.addWidget(spacer)
            else:
                self.tool_buttons[name] = button = QToolButton()
                button.setDefaultAction(self.commands[name])
                button.setIconSize(toolbar.iconSize())
                button.setAccessibleName(button.text())
                if name not in ("undo", "redo"):
                    self.commands[name].setIconText(" " + button.text().removesuffix("…"))
                    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
                toolbar.addWidget(button)
        set_role(self.tool_buttons["fit"], "primary")
        theme.set_icon(self.commands["fit"], "fit", "on_accent")
        self.commands["fit"].setIconVisibleInMenu(False)
        compare_menu = QMenu(self)
        compare_menu.addActions([self.commands["compare"], self.commands["compare_tuned"]])
        self.tool_buttons["compare"].setMenu(compare_menu)
        self.tool_buttons["compare"].setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        set_role(self.tool_buttons["compare"], "split")

    def _build_status_bar(self) -> None:
        self.run_tabs: RunTabs = RunTabs(self.signals, [self.commands[name] for name in RUN_MENU.split()])
        self.progress: JobProgress = JobProgress(self.signals)
        self.precompile_label = make_label("First launch: optimising the models…", "small")
        self.precompile_label.setToolTip(
            format_tooltip(
                "They are compiled once after installing. You can work meanwhile, but a fit may be slower."
            )
        )
        self.precompile_label.setContentsMargins(0, 0, theme.M, 0)
        status_bar = QStatusBar(sizeGripEnabled=False)
        status_bar.addPermanentWidget(self.run_tabs, 1)
        status_bar.addPermanentWidget(self.precompile_label)
        status_bar.addPermanentWidget(self.progress)
        self.precompile_label.hide()
        self.progress.hide()
        self.setStatusBar(status_bar)

    def _refresh_view(self) -> None:
        session, preconditions = self.session, evaluate_preconditions(self.session)
        for command in COMMANDS:
            self.commands[command.id].setEnabled(preconditions[command.precondition])
        for name, step_label in (("undo", session.history.undo_label), ("redo", session.history.redo_label)):
            self.commands[name].setText(
                f"&{name.title()} {escape_mnemonics((step_label or '')[:60])}".strip()
            )
            self.commands[name].setToolTip(format_tooltip(f"{name.title()} {step_label or ''}"))
        is_starred = session.run is not None and session.run.id == session.project.starred_run_id
        self.commands["star"].setText("Un&star this run" if is_starred else "&Star this run")
        name = session.path.name if session.path else session.dataset.source.name if session.dataset else ""
        self.setWindowTitle(f"{name.replace('[*]', '[*][*]')}[*] – RegStudio" if name else "RegStudio[*]")
        self.setWindowModified(session.is_modified)

    def _on_project_opened(self) -> None:
        self.banner.clear_message()
        self.toast.hide()
        self._pages.setFocus()
        if self.session.dataset is None:
            return self._pages.setCurrentWidget(self.welcome)
        self.workspace.reset_view()
        self._data_menu.insertActions(self._steps_anchor, self.workspace.data_panel.actions())
        self._pages.setCurrentWidget(self.workspace)

    def _populate_recent_menu(self) -> None:
        self.recent_menu.clear()
        for path in self.files.list_recent_paths():
            self.recent_menu.addAction(
                escape_mnemonics(path.name), partial(self.open_actions.open_path, path)
            )
        if self.recent_menu.isEmpty():
            self.recent_menu.addAction("Nothing yet").setEnabled(False)

    def _choose_theme(self, mode: theme.ThemeMode) -> None:
        self.set_preferences(replace(self.preferences, theme=mode))

    def _apply_preferences(self, preferences: Preferences) -> None:
        self.preferences = preferences
        self.signals.jobs.cores = preferences.cores or count_available_cores()
        self.signals.jobs.scheduler = preferences.scheduler or None
        self.theme_actions[preferences.theme].setChecked(True)
        self._apply_theme()

    def _follow_system_theme(self) -> None:
        # Applying a fixed theme also emits `colorSchemeChanged`, and answering that could recurse.
        if self.preferences.theme == "system":
            self._apply_theme()

    def _apply_theme(self) -> None:
        theme.apply_theme(self.preferences.theme)
        self.signals.theme_changed.emit()

    def _trigger_command(self, name: str) -> None:
        self.commands[name].trigger()

    def _report_error(self, error: BaseException) -> None:
        self.error_dialog.report_error(error)

    def _pin_figure(self, figure: Figure) -> None:
        project = self.session.project
        self.session.edit_project("Pin a plot", replace(project, report=project.report.with_pinned(figure)))
        self.toast.show_message(f"'{figure.title}' will be in the report.")
