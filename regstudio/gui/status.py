"""The job progress indicator and transient status messages."""

import math

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QLabel, QProgressBar, QWidget

from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import make_hbox
from regstudio.gui.widgets.text import ElidedLabel, make_label, set_role
from regstudio.session.jobs import Job

_POLL_INTERVAL_MS = 100
# Progress is hidden for shorter jobs, to avoid flicker.
_SHOW_DELAY_SECONDS, _UNLABELED_DELAY_SECONDS = 0.25, 0.4
_PROGRESS_STEPS = 1000


def format_time_remaining(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{math.ceil(seconds)} s left" if seconds < 90 else f"{round(seconds / 60)} min left"


class JobProgress(QWidget):
    """Shows the progress of the oldest labeled job, or else of the oldest unlabeled one."""

    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self._jobs = signals.jobs
        self._job: Job | None = None
        self.message, self.remaining_label = ElidedLabel(role="muted"), make_label(role="small")
        self.message.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.message.setFixedWidth(250)
        self.remaining_label.setFixedWidth(66)
        self.bar = QProgressBar(textVisible=False)
        self.bar.setAccessibleName("Progress")
        self.bar.setFixedWidth(120)
        self.cancel_button = make_button(
            "Cancel", self.cancel_job, tooltip="Stop. A search keeps the best that it has found."
        )
        make_hbox(
            self.message, self.bar, self.remaining_label, self.cancel_button, parent=self
        ).setContentsMargins(0, 0, theme.S, 0)
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._refresh_view)
        signals.jobs_changed.connect(self._refresh_view)

    def cancel_job(self) -> None:
        if self._job and self._job.label:
            self._jobs.request_cancel(self._job)
            self._refresh_view()

    def _refresh_view(self) -> None:
        foreground_jobs = self._jobs.foreground_jobs
        long_running_jobs = [
            job
            for job in self._jobs.cancellable_jobs + foreground_jobs
            if job.elapsed_seconds > (_SHOW_DELAY_SECONDS if job.label else _UNLABELED_DELAY_SECONDS)
        ]
        self._job = job = next(iter(self._jobs.cancellable_jobs + long_running_jobs), None)
        self.setVisible(bool(long_running_jobs))
        if not foreground_jobs:
            self._timer.stop()
        elif not self._timer.isActive():
            self._timer.start()
        if job is None:
            return
        self.cancel_button.setEnabled(bool(job.label))
        self.message.setText(
            "Finishing with what there is…" if job.is_stopping_early else job.message or "Working…"
        )
        self.bar.setMaximum(_PROGRESS_STEPS if job.fraction else 0)
        self.bar.setValue(round(job.fraction * _PROGRESS_STEPS))
        self.remaining_label.setText(
            "" if job.is_stopping_early else format_time_remaining(job.remaining_seconds)
        )
        self.cancel_button.setText("Stop now" if job.is_stopping_early else "Cancel")


class Toast(QLabel):
    """A transient message overlaid on the bottom of its parent widget."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._parent_widget = parent
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        set_role(self, "toast")
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.hide)
        self.hide()

    def show_message(self, text: str) -> None:
        self.setText(text)
        self.setWordWrap(False)
        self.ensurePolished()
        width = min(self.sizeHint().width() + 2, 640)
        self.setWordWrap(True)
        height = self.heightForWidth(width)
        self.setGeometry(
            (self._parent_widget.width() - width) // 2,
            self._parent_widget.height() - height - theme.XL,
            width,
            height,
        )
        self.show()
        self.raise_()
        self._timer.start(2500 + 45 * len(text))
