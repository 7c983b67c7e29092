"""Collects the exceptions and Qt warnings of a random run."""

import faulthandler
import sys
import traceback
from contextlib import contextmanager
from unittest.mock import patch

from PySide6.QtCore import QtMsgType, qInstallMessageHandler

from regstudio.engine.request import Request
from tests.gui.monkey_tester.window_driver import HANG_TIMEOUT_SECONDS

# Qt warnings caused by the offscreen platform or by Wine.
_IGNORED_QT_MESSAGES = (
    "This plugin does not support",
    "QTest::",
    "Mouse event",
    "outside target",
    "a precise timer",
)


def _format_request(request):
    return str({name: value for name, value in vars(request).items() if value != getattr(Request(), name)})


class ErrorRecorder:
    """`errors` describes each distinct error, with the actions that preceded it."""

    def __init__(self, driver, on_error):
        self.errors, self._driver, self._on_error = {}, driver, on_error

    @contextmanager
    def capture_errors(self):
        signals = self._driver.window.signals
        signals.exception_raised.connect(self._record_exception)
        previous_handler = qInstallMessageHandler(self._on_qt_message)
        with (
            patch("sys.excepthook", lambda error_type, error, trace: self._record_exception(error)),
            patch("threading.excepthook", lambda hook_args: self._record_exception(hook_args.exc_value)),
            patch("sys.unraisablehook", lambda hook_args: self._record_exception(hook_args.exc_value)),
        ):
            yield
        faulthandler.cancel_dump_traceback_later()
        qInstallMessageHandler(previous_handler)
        signals.exception_raised.disconnect(self._record_exception)

    def run_guarded(self, action):
        faulthandler.dump_traceback_later(2 * HANG_TIMEOUT_SECONDS, exit=True, file=sys.__stderr__)
        try:
            action()
        except Exception as error:
            self._record_exception(error)

    def _record_exception(self, error):
        frames = traceback.extract_tb(error.__traceback__)
        self._record_error(
            (type(error), *(frame.lineno for frame in frames[-2:])),
            "".join(traceback.format_exception(error)),
        )

    def _record_error(self, key, text):
        session = self._driver.session
        source = session.dataset and session.dataset.source.name
        context = (
            f"On {source}, after: {'; '.join(self._driver.recent_actions)}\n{_format_request(session.draft)}"
        )
        if key not in self.errors:
            run = session.run
            self.errors[key] = f"{context}\nCurrent run: {run and _format_request(run.request)}\n{text}"
            self._on_error(self.errors[key])

    def _on_qt_message(self, message_type, context, message):
        if message_type != QtMsgType.QtDebugMsg and not any(
            fragment in message for fragment in _IGNORED_QT_MESSAGES
        ):
            self._record_error(
                message[:30], f"Qt: {message}\n{''.join(traceback.format_stack(limit=5)[:-1])}"
            )
