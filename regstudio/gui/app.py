"""Startup and shutdown of the GUI process."""

import gc
import logging
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from platformdirs import user_documents_path
from PySide6.QtCore import QEvent, QLocale, QTimer
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication

from regstudio.core.task import Task
from regstudio.core.version import VERSION
from regstudio.gui import theme
from regstudio.gui.error_reporting import configure_logging, install_exception_hooks
from regstudio.gui.precompile import KernelPrecompiler
from regstudio.gui.preferences import Preferences
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.window import MainWindow
from regstudio.session.gil_throttle import GIL_THROTTLE

_PRELOADED_MODULES = (
    # `Path.as_uri` would import it on the GUI thread, for the list of recent files.
    "urllib.request",
    "regstudio.gui.panels.table.panel",
    "regstudio.canvas.widgets.figure_view",
    "regstudio.gui.panels.result.panel",
    "regstudio.gui.panels.explore.panel",
    "scipy.special",
    "scipy.linalg",
    "pandas",
    "numba",
    "regstudio.gui.panels.compare.panel",
    "regstudio.gui.panels.predict.panel",
    "regstudio.gui.dialogs.report_dialog",
    "scipy.stats",
)
_SHUTDOWN_TIMEOUT_SECONDS = 0.5
_GC_INTERVAL_MS = 500
# While a worker holds the GIL, each of the many calls from Qt into Python waits this long to acquire it.
# Windows rounds the timeout down to whole milliseconds, so a smaller value would busy-wait.
_SWITCH_INTERVAL_SECONDS = 0.001 if sys.platform == "win32" else 0.0001


class _MacApplication(QApplication):
    """Handles QFileOpenEvent, which macOS sends for a double-clicked file instead of an argument."""

    def event(self, event: QEvent) -> bool:
        if not isinstance(event, QFileOpenEvent):
            return super().event(event)
        for window in self.topLevelWidgets():
            if isinstance(window, MainWindow):
                window.open_actions.open_path(Path(event.file()))
        return True


def run_window(path: Path | None) -> int:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & os.environ.keys():
        print("There is no display to open the window on. Try: regstudio --help", file=sys.stderr)
        return 2
    # macOS sends each argument as a file to open, the launcher too, unless Qt finds it in `sys.argv`.
    app = _MacApplication(sys.argv) if sys.platform == "darwin" else QApplication(["regstudio"])
    path = path and path.absolute()
    leave_installation_directory()
    if sys.platform == "darwin":
        # Finder sets no LANG, from which the readers derive the user's code page.
        os.environ.setdefault("LANG", f"{QLocale.system().name()}.UTF-8")
    window = start_app(app)
    window.fit_on_screen()
    signals, precompiler = window.signals, KernelPrecompiler(window)
    configure_logging()
    install_exception_hooks(signals)
    signal.signal(signal.SIGINT, lambda *_: window.close())
    precompiler.busy_changed.connect(window.precompile_label.setVisible)
    if path:
        QTimer.singleShot(0, window, lambda: window.open_actions.open_path(path))
    QTimer.singleShot(0, window, window.files.check_recovery)
    window.prepared.connect(
        lambda: signals.jobs.start_job(
            "imports", preload_modules, lambda _: precompiler.start_process(), is_background=True
        )
    )
    exit_code = app.exec()
    precompiler.stop_process()
    signals.jobs.shutdown(_SHUTDOWN_TIMEOUT_SECONDS)
    logging.shutdown()
    # Skip interpreter finalization, which would unload modules that a running solver still uses.
    os._exit(exit_code)


def leave_installation_directory() -> None:
    """Change to the user's documents if a launcher started the app in its own or the root directory.

    File dialogs open in the working directory by default.
    """
    working_directory = Path.cwd()
    if working_directory in (Path(sys.executable).parent, Path(working_directory.anchor)):
        documents_directory = user_documents_path()
        os.chdir(documents_directory if documents_directory.is_dir() else Path.home())


def start_app(app: QApplication) -> MainWindow:
    """Configure `app`, then create and show the main window."""
    app.setApplicationName("RegStudio")
    app.setApplicationVersion(VERSION)
    app.setWindowIcon(theme.load_app_icon())
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    preferences = Preferences.load()
    theme.apply_theme(preferences.theme)
    window = MainWindow(SessionSignals(app), preferences)
    GIL_THROTTLE.post = window.signals.jobs.post
    _schedule_gc_on_gui_thread(window)
    window.show()
    QTimer.singleShot(0, window, window.preload_workspace)
    return window


def preload_modules(task: Task) -> None:
    for name in _PRELOADED_MODULES:
        task.check_cancelled()
        import_module(name)
        # Modules are never freed, and scanning them in every garbage collection would block the GUI thread.
        gc.freeze()


def _schedule_gc_on_gui_thread(window: MainWindow) -> None:
    """Replace automatic garbage collection with a timer on the GUI thread.

    Automatic collection runs on any thread that allocates, and destroying a Qt object on a worker thread
    crashes the process.
    """

    def collect_garbage() -> None:
        counts, thresholds = gc.get_count(), gc.get_threshold()
        due_generations = [
            generation for generation in range(3) if counts[generation] > thresholds[generation]
        ]
        if due_generations:
            gc.collect(max(due_generations))

    gc.disable()
    timer = QTimer(window, interval=_GC_INTERVAL_MS)
    timer.timeout.connect(collect_garbage)
    timer.start()
