"""Compiles the Numba kernels after installation, in a subprocess to keep the GUI responsive."""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path
from PySide6.QtCore import QObject, QProcess, Signal

from regstudio.core.version import VERSION

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent


def _get_marker_path() -> Path:
    """Return the path of the marker file that exists once this installation's kernels are cached."""
    install_time = Path(__file__).stat().st_mtime
    digest = hashlib.sha256(
        repr((VERSION, sys.version, _PACKAGE_DIRECTORY, install_time)).encode()
    ).hexdigest()
    return user_cache_path("RegStudio", appauthor=False) / f"compiled-{digest[:16]}"


class KernelPrecompiler(QObject):
    busy_changed = Signal(bool)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._process = QProcess(self)
        self._process.started.connect(self._on_started)
        self._process.finished.connect(self._on_finished)

    def start_process(self) -> None:
        # A frozen app ships its kernels compiled.
        if getattr(sys, "frozen", False) or _get_marker_path().exists():
            return
        self._process.setWorkingDirectory(str(_PACKAGE_DIRECTORY.parent))
        self._process.start(sys.executable, ["-m", "regstudio", "--warm-up"])

    def stop_process(self) -> None:
        self._process.kill()
        self._process.waitForFinished(200)

    def _on_started(self) -> None:
        import psutil

        with suppress(psutil.Error):
            psutil.Process(self._process.processId()).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        self.busy_changed.emit(True)

    def _on_finished(self, exit_code: int, exit_status: QProcess.ExitStatus) -> None:
        self.busy_changed.emit(False)
        if exit_code == 0 and exit_status == QProcess.ExitStatus.NormalExit:
            # If the marker cannot be written, the next launch only rechecks the cache.
            with suppress(OSError):
                _get_marker_path().parent.mkdir(parents=True, exist_ok=True)
                _get_marker_path().touch()
