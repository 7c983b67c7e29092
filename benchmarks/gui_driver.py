"""Starts the real window for a benchmark, waits for its jobs, and measures stalls of its event loop."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

# The app sets this before it loads NumPy, so import this module before any that loads NumPy.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ.setdefault("QT_LOGGING_RULES", "default.warning=false")

# This loads the XML parser, which must precede Qt.
import regstudio.gui  # noqa: F401

# isort: split

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from regstudio.canvas.widgets.figure_view import FigureView
from regstudio.data.dataset import Dataset
from regstudio.engine.request import Request
from regstudio.gui import app
from regstudio.gui.panels.explore.panel import ExplorePanel
from regstudio.gui.window import MainWindow
from regstudio.project.state import Project

TIMEOUT_SECONDS = 120
MAX_STALL_SECONDS = 0.1


def start_poll_timer(callback: Callable[[], None]) -> QTimer:
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(callback)
    timer.start()
    return timer


def poll_until(predicate: Callable[[], object], timeout: float) -> bool:
    """Run the event loop until `predicate()` is true. Return False if `timeout` seconds pass first."""
    loop, deadline, is_met = QEventLoop(), time.perf_counter() + timeout, False

    def check_predicate() -> None:
        nonlocal is_met
        is_met = is_met or bool(predicate())
        if is_met or time.perf_counter() > deadline:
            loop.quit()

    timer = start_poll_timer(check_predicate)
    loop.exec()
    timer.stop()
    return is_met


def wait_until(predicate: Callable[[], object]) -> None:
    if not poll_until(predicate, TIMEOUT_SECONDS):
        raise TimeoutError(f"{predicate.__qualname__} was still false after {TIMEOUT_SECONDS} s.")


class StallMonitor:
    """Records the longest interval between two ticks of a 2 ms timer on the GUI thread."""

    def __enter__(self) -> Self:
        self.max_seconds, self._last_tick = 0.0, time.perf_counter()
        self._timer = start_poll_timer(self._record_tick)
        return self

    def __exit__(self, *_: object) -> None:
        self._record_tick()
        self._timer.stop()

    def _record_tick(self) -> None:
        now = time.perf_counter()
        self.max_seconds, self._last_tick = max(self.max_seconds, now - self._last_tick), now


class WindowDriver:
    def __init__(self, temporary_directory: Path) -> None:
        self.temporary_directory = temporary_directory
        self.errors: list[BaseException] = []
        self.window: MainWindow = app.start_app(QApplication(["regstudio"]))
        self.window.resize(1480, 900)
        self.window.signals.exception_raised.connect(self.errors.append)
        import_results: list[object] = []
        self.window.prepared.connect(
            lambda: self.window.signals.jobs.start_job("imports", app.preload_modules, import_results.append)
        )
        wait_until(lambda: import_results)

    def get_visible_views(self) -> list[FigureView]:
        return [view for view in self.window.findChildren(FigureView) if view.isVisible()]

    def poll_until_idle(self, timeout: float) -> bool:
        """Return whether, within `timeout` seconds, the awaited jobs end and the visible plots are drawn."""
        idle_count = 0

        def is_idle() -> bool:
            nonlocal idle_count
            is_drawn = all(view.is_ready for view in self.get_visible_views())
            idle_count = idle_count + 1 if is_drawn and not self.window.signals.jobs.foreground_jobs else 0
            # A finished job can start another on the next pass of the event loop.
            return idle_count >= 3

        return poll_until(is_idle, timeout)

    def wait_until_idle(self) -> None:
        if not self.poll_until_idle(TIMEOUT_SECONDS):
            raise TimeoutError(f"The window was still busy after {TIMEOUT_SECONDS} s.")

    def open_dataset(self, dataset: Dataset) -> None:
        self.window.session.open_project(Project(dataset, Request(target="y", model="ols")))
        self.wait_until_idle()

    def show_explore_tab(self) -> ExplorePanel:
        self.window.workspace.show_tab("explore")
        self.wait_until_idle()
        return self.window.workspace.pages["explore"].panel


@contextmanager
def open_window() -> Iterator[WindowDriver]:
    """Yield a driver of a new window. On Linux without a display, the script restarts under Xvfb."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.execvp("xvfb-run", ["xvfb-run", "-a", "-s", "-screen 0 1920x1080x24", sys.executable, *sys.argv])
    # Temporary XDG directories isolate the window from the user's preferences and recent files.
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update({f"XDG_{kind}_HOME": directory for kind in ("CONFIG", "DATA", "STATE")})
        driver = WindowDriver(Path(directory))
        try:
            yield driver
        finally:
            driver.window.signals.jobs.shutdown(10)
            driver.window.files.stop_autosave()
    if driver.errors:
        raise driver.errors[0]
