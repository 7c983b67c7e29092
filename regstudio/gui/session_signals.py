"""Qt signals for session changes. Panels communicate only through these, never directly."""

import time
from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from regstudio.session.fit_controller import FitController
from regstudio.session.jobs import JobManager
from regstudio.session.session import Change, Session

_TIME_SLICE_SECONDS = 0.015


class SessionSignals(QObject):
    # Another project replaced the open one. The signals below follow.
    opened = Signal()
    # The project's dataset was reloaded, or a reload was undone.
    data_changed = Signal()
    # Any edit, undo or redo.
    project_changed = Signal()
    draft_preview_changed = Signal()
    # The displayed run changed, possibly to None.
    run_changed = Signal()
    selection_changed = Signal()
    # The path or the modified flag may have changed.
    file_changed = Signal()
    # The `preview`, `error_message` or `run_pair` of `fit_controller` changed.
    fitting_changed = Signal()
    jobs_changed = Signal()
    theme_changed = Signal()

    # Any component may emit these, and the window handles them.
    # A message for the error banner at the top of the window.
    error_reported = Signal(str)
    # A transient message for the status bar, such as "Saved".
    status_reported = Signal(str)
    # An unexpected exception, which indicates a bug.
    exception_raised = Signal(object)
    # A `Figure` to pin to the report.
    pin_requested = Signal(object)
    # The id of a command in gui/actions.py, such as "fit" or "tab_table".
    command_requested = Signal(str)
    # Opens Predict > Forecast.
    forecast_requested = Signal()

    _callback_posted = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._pending_callbacks: deque[Callable[[], None]] = deque()
        self._dispatch_timer = QTimer(self, singleShot=True, interval=0)
        self._dispatch_timer.timeout.connect(self._dispatch_callbacks)
        self._callback_posted.connect(self.enqueue_callback, Qt.ConnectionType.QueuedConnection)
        self.jobs = JobManager(
            self._callback_posted.emit,
            self.jobs_changed.emit,
            self.error_reported.emit,
            self.exception_raised.emit,
        )
        self.session = Session(self.jobs, self._emit_change)
        self.fit_controller = FitController(
            self.session, self.fitting_changed.emit, self.status_reported.emit
        )

    def enqueue_callback(self, callback: Callable[[], None]) -> None:
        """Queue `callback` in FIFO order. The queue runs in time slices, so input events are not blocked."""
        self._pending_callbacks.append(callback)
        self._dispatch_timer.start()

    def _dispatch_callbacks(self) -> None:
        deadline = time.perf_counter() + _TIME_SLICE_SECONDS
        while self._pending_callbacks and time.perf_counter() < deadline:
            # Restart the timer first, so that the remaining callbacks run even if this one raises.
            self._dispatch_timer.start()
            self._pending_callbacks.popleft()()

    def _emit_change(self, change: Change) -> None:
        if change in ("opened", "data"):
            self.fit_controller.reset_state()
        getattr(self, change if change == "opened" else f"{change}_changed").emit()
