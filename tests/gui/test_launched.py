"""End-to-end tests of the application in a subprocess."""

import subprocess
import sys
from pathlib import Path

from regstudio.core.task import Task
from regstudio.gui.error_reporting import get_log_path
from regstudio.project.storage.archive import load_project

ROOT = Path(__file__).resolve().parents[2]

# `use(window)` is a generator, resumed whenever no job is running. Network access is blocked.
LAUNCH_SCRIPT = """
import os, sys, traceback
from pathlib import Path
attempts, directory = [], Path(sys.argv[1])
def refuse(event, arguments):
    if event.startswith("socket.") and event not in ("socket.__new__", "socket.gethostname"):
        attempts.append(event)
        raise OSError("no network")
sys.addaudithook(refuse)
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit
from regstudio.gui import app
app.KernelPrecompiler.start_process = lambda self: None
def start(application, real=app.start_app):
    window = real(application)
    steps, timer = use(window), QTimer(window, interval=30)
    def advance():
        try:
            if window.signals.jobs.is_idle:
                next(steps)
        except StopIteration:
            timer.stop()
            application.exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    timer.timeout.connect(advance)
    timer.start()
    return window
app.start_app = start
app.run_window(None)
"""

ERROR_SCENARIO = """
def use(window):
    import threading, time
    window.open_actions.open_sample("cubic")
    yield
    window.commands["fit"].trigger()
    yield
    window.signals.jobs.start_job("planted", lambda task: {}["in a job"], print)
    QTimer.singleShot(0, lambda: {}["in a slot"])
    (thread := threading.Thread(target=lambda: {}["in a thread"])).start()
    thread.join()
    deadline = time.monotonic() + 20
    while window.error_dialog.details.toPlainText().count("KeyError: ") < 3 and time.monotonic() < deadline:
        yield
    assert window.error_dialog.isVisible()
    window.error_dialog.copy_button.click()
    print(QApplication.clipboard().text(), flush=True)
    window.error_dialog.save_button.click()
    dialog = window.findChild(QFileDialog)
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(directory / "rescued"))
    dialog.accept()
    yield
    assert not window.session.is_modified
"""

OFFLINE_SCENARIO = """
def use(window):
    import psutil
    from regstudio.gui.dialogs.report_dialog import ReportDialog
    failures = []
    window.signals.exception_raised.connect(failures.append)
    window.open_actions.open_sample("stackloss")
    yield
    for name in "fit tune tab_explore tab_compare tab_predict manual about report".split():
        window.commands[name].trigger()
        yield
        yield
    window.findChild(ReportDialog).export_report(directory / "report.html")
    yield
    assert (attempts, failures, psutil.Process().net_connections("inet")) == ([], [], [])
    assert "PySide6.QtNetwork" not in sys.modules
"""


def launch_app(scenario, directory):
    command = [sys.executable, "-c", scenario + LAUNCH_SCRIPT, str(directory)]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_an_unexpected_error_is_shown_and_logged_and_the_work_can_be_saved(tmp_path):
    copied, logged = launch_app(ERROR_SCENARIO, tmp_path), get_log_path().read_text("utf-8")
    for origin in ("job", "slot", "thread"):
        assert f"KeyError: 'in a {origin}'" in copied and f"KeyError: 'in a {origin}'" in logged
    assert len(load_project(tmp_path / "rescued.regstudio", Task()).runs) == 1


def test_the_window_opens_no_connection(tmp_path):
    launch_app(OFFLINE_SCENARIO, tmp_path)
    assert "STACKLOSS" in (tmp_path / "report.html").read_text("utf-8")
