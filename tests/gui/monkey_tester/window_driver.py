"""The operations on the window that both random actions and scenarios use."""

import time
from collections import Counter, deque

from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QDialog,
    QFileDialog,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QScrollBar,
)

from regstudio.data.formula.syntax import quote_name
from regstudio.gui.preferences import PreferencesDialog
from tests.gui.input_events import click_widget
from tests.gui.monkey_tester.widget_input import WidgetInput, get_control_name, run_event_loop

# How often a file dialog opens a file that matches each pattern.
_FILE_WEIGHTS = {"study*": 4, "*.csv": 2, "*.xlsx": 1, "formats/*": 2, "layouts/*": 2, "*.regstudio": 1}
# The CPU time after which a job is cancelled, so that a busy machine completes the same jobs.
_CANCEL_CPU_SECONDS, FIT_CPU_SECONDS = 0.7, 5
HANG_TIMEOUT_SECONDS = 90


def is_primary(button):
    return button.property("role") == "primary"


class WindowDriver:
    """Operates `window` and logs each input. File dialogs select only paths inside `directory`."""

    def __init__(self, window, rng, directory):
        self.window, self.session, self.jobs = window, window.session, window.signals.jobs
        self.rng, self.directory = rng, directory
        self.widget_input = WidgetInput(
            rng, self.get_column_names, lambda: quote_name(self.session.draft.target)
        )
        self.action_counts, self.recent_actions = Counter(), deque(maxlen=14)

    def get_column_names(self):
        return (
            [quote_name(name) for name in self.session.draft_preview.table.names]
            if self.session.draft_preview
            else ["y"]
        )

    def find_active_popup(self):
        dialogs = (dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible())
        return QApplication.activePopupWidget() or QApplication.activeModalWidget() or next(dialogs, None)

    def trigger_command(self, name):
        self.log_action("command", name)
        if name == "paste":
            QApplication.clipboard().setText(self.choose_file("*.csv").read_text("utf-8"))
        self.window.commands[name].trigger()

    def confirm_dialog(self, dialog):
        if isinstance(dialog, QMessageBox):
            buttons = dialog.buttons()
        else:
            buttons = [button for button in self.list_buttons(dialog) if is_primary(button)]
        if not buttons:
            return self.activate_random_control(dialog)
        self.log_action("confirm", dialog.windowTitle())
        click_widget(self.rng.choice(buttons))

    def open_sample(self, sample_id):
        self.log_action("sample", sample_id)
        self.window.open_actions.open_sample(sample_id)
        self.discard_changes()

    def discard_changes(self):
        self.answer_prompt(QMessageBox.ButtonRole.DestructiveRole)

    def answer_prompt(self, *roles):
        """Click the button of the open message box that has one of `roles`, if there is one."""
        if isinstance(prompt := self.find_active_popup(), QMessageBox):
            for button in prompt.buttons():
                if prompt.buttonRole(button) in roles:
                    return click_widget(button)

    def click_random_button(self, buttons):
        if usable := [candidate for candidate in buttons if candidate.isVisible() and candidate.isEnabled()]:
            button = self.widget_input.choose_least_used(usable, get_control_name)
            self.log_action("button", get_control_name(button))
            self.widget_input.click_button(button)

    def list_buttons(self, parent):
        return [
            button for button in parent.findChildren(QPushButton) if self._is_usable(button, QAbstractButton)
        ]

    def activate_random_control(self, parent, *preferred):
        handlers = self.widget_input.handlers
        for widget_type in (
            *preferred,
            *self.rng.choices(list(handlers), [weight for weight, _ in handlers.values()], k=12),
        ):
            if controls := [
                child for child in parent.findChildren(widget_type) if self._is_usable(child, widget_type)
            ]:
                control = self.widget_input.choose_least_used(controls, get_control_name)
                self.log_action(handlers[widget_type][1].__name__, get_control_name(control))
                return handlers[widget_type][1](control)

    def trigger_menu_action(self, menu):
        action = self.widget_input.choose_menu_action(menu)
        menu.close()
        if action:
            self.log_action("menu", action.text())
            action.trigger()

    def accept_file_dialog(self, dialog, path=None):
        if dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave:
            path = self.directory / f"saved {self.rng.randrange(3)}.{dialog.defaultSuffix()}"
        elif dialog.fileMode() == QFileDialog.FileMode.Directory:
            path = self.directory / "months"
        elif path is None:
            path = self.choose_file(self.rng.choices(*zip(*_FILE_WEIGHTS.items(), strict=True))[0])
        self.log_action("file", path.name)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def wait_until_idle(self, cpu_seconds=_CANCEL_CPU_SECONDS):
        start_time, last_cancel_time = time.monotonic(), time.process_time()
        idle_count = 0
        while idle_count < 3:
            run_event_loop(1 if self.jobs.is_idle else 5)
            idle_count, now = idle_count + 1 if self.jobs.is_idle else 0, time.monotonic()
            if time.process_time() - last_cancel_time > cpu_seconds:
                last_cancel_time = time.process_time()
                self.window.progress.cancel_job()
            assert now - start_time < HANG_TIMEOUT_SECONDS, (
                f"stuck on {[job.label for job in self.jobs.cancellable_jobs]}"
            )

    def choose_file(self, pattern):
        paths = sorted(self.directory.glob(pattern)) or sorted(self.directory.glob("*.csv"))
        return self.widget_input.choose_least_used(paths)

    def log_action(self, kind, detail=""):
        self.action_counts[kind] += 1
        self.recent_actions.append(f"{kind} {detail}".strip())

    def _is_usable(self, control, widget_type):
        if not (control.isVisible() and control.isEnabled()) or isinstance(control, QScrollBar):
            return False
        # Text typed in this field would be resolved as a host name.
        if isinstance(control.window(), PreferencesDialog) and widget_type is QLineEdit:
            return False
        return widget_type is next(
            candidate for candidate in self.widget_input.handlers if isinstance(control, candidate)
        )

    def open_column_menu(self, row):
        view = self.window.workspace.data_panel.predictors
        view.scrollTo(index := view.model().index(row))
        self.log_action("column", index.data())
        self.widget_input.request_context_menu(view, view.visualRect(index).center())
