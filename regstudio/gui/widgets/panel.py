"""The base class of the window's panels."""

from PySide6.QtCore import SignalInstance
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from regstudio.gui.session_signals import SessionSignals


class Panel(QWidget):
    """Coalesces `triggers` signals into one `refresh_view` call, deferred while the panel is hidden."""

    def __init__(self, signals: SessionSignals, *triggers: SignalInstance) -> None:
        super().__init__()
        self.signals, self.session, self.jobs = signals, signals.session, signals.jobs
        self._is_stale = True
        for signal in triggers:
            signal.connect(self.schedule_refresh)

    def refresh_view(self) -> None:
        """Update the widgets from the current session state."""
        raise NotImplementedError

    def schedule_refresh(self) -> None:
        self._is_stale = True
        self.signals.enqueue_callback(self._refresh_if_stale)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh_if_stale()

    def _refresh_if_stale(self) -> None:
        if self._is_stale and isValid(self) and self.isVisible():
            self._is_stale = False
            self.refresh_view()
