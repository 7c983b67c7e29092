"""Logging of unexpected exceptions, and the dialog that shows their tracebacks."""

import logging
import platform
import sys
import threading
import traceback
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from platformdirs import user_log_path
from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from regstudio.core.errors import InputError
from regstudio.core.version import VERSION
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import IconWidget
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import make_hbox, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, make_label

_logger = logging.getLogger("regstudio")


def get_log_path() -> Path:
    return user_log_path("RegStudio", appauthor=False) / "regstudio.log"


def configure_logging() -> None:
    # A read-only home directory must not prevent startup.
    with suppress(OSError):
        get_log_path().parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(get_log_path(), maxBytes=1_000_000, backupCount=1, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logging.getLogger().addHandler(handler)
        logging.captureWarnings(True)


def install_exception_hooks(signals: SessionSignals) -> None:
    """Send uncaught exceptions, from any thread, to the window."""

    def forward_exception(error: BaseException | None) -> None:
        if isinstance(error, InputError):
            signals.jobs.post(lambda: signals.error_reported.emit(error.format_for_window()))
        elif error is not None:
            signals.jobs.post(lambda: signals.exception_raised.emit(error))

    sys.excepthook = lambda error_type, error, trace: forward_exception(error)
    threading.excepthook = lambda hook_args: forward_exception(hook_args.exc_value)


class ErrorDialog(QDialog):
    """Collects all unexpected exceptions, so that a repeating one does not open many dialogs."""

    def __init__(self, signals: SessionSignals, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Something went wrong")
        self._seen_tracebacks: set[str] = set()
        self.details = QPlainTextEdit(readOnly=True)
        self.details.setAccessibleName("Details")
        self.details.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.copy_button = make_button("Copy details", self._copy_details, icon="copy")
        self.save_button = make_button("Save my work", self.accept, icon="save")
        self.save_button.clicked.connect(lambda: signals.command_requested.emit("save"))
        make_vbox(
            make_hbox(IconWidget("error", "error", 24), (make_label("Something went wrong", "title"), 1)),
            make_label(
                "This is a fault in RegStudio, not in your data. Your work is intact and can be saved.",
                wrap=True,
            ),
            (self.details, 1),
            ElidedLabel(f"The details are also in {get_log_path()}", "small"),
            make_hbox(self.copy_button, None, self.save_button, make_button("Close", self.accept, "primary")),
            spacing=theme.M,
            margin=theme.XL,
            parent=self,
        )
        self.setWindowModality(Qt.WindowModality.NonModal)
        self.resize(680, 420)

    def report_error(self, error: BaseException) -> None:
        traceback_text = "".join(traceback.format_exception(error))
        if traceback_text in self._seen_tracebacks and self.isVisible():
            return
        if not self.isVisible():
            self._seen_tracebacks.clear()
            self.details.setPlainText(f"RegStudio {VERSION} on {platform.platform()}")
        self._seen_tracebacks.add(traceback_text)
        _logger.error("Unexpected error in RegStudio %s\n%s", VERSION, traceback_text)
        self.details.appendPlainText(f"\n{traceback_text}")
        self.show()

    def _copy_details(self) -> None:
        QGuiApplication.clipboard().setText(self.details.toPlainText())
