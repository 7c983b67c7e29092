"""Start-up time of the window and of small commands, each in a new process."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from harness import DEFAULT_HEADER, ROOT, Results, is_selected, measure_time

BOSTON_PATH = str(ROOT / "resources" / "samples" / "boston.csv")
# Launches the app, prints the time at which the window has been painted, and quits.
WINDOW_SOURCE = """
import time
from PySide6.QtCore import QTimer
from regstudio.__main__ import main
from regstudio.gui import app

def paint_and_quit(window):
    window.repaint()
    print(time.time(), flush=True)
    window.commands["quit"].trigger()

def start_and_quit(application, start_app=app.start_app):
    window = start_app(application)
    QTimer.singleShot(0, lambda: paint_and_quit(window))
    return window

app.start_app = start_and_quit
main([])
"""
STATSMODELS_SOURCE = """
import sys, pandas, statsmodels.api as sm
frame = pandas.read_csv(sys.argv[1])
print(sm.OLS(frame.pop("MEDV"), sm.add_constant(frame)).fit().summary())
"""


def run_python(*arguments: str) -> bytes:
    # -P keeps the working directory from overriding PYTHONPATH.
    return subprocess.check_output([sys.executable, "-P", *arguments], timeout=120)


def measure_first_paint() -> float:
    start = time.time()
    return float(run_python("-c", WINDOW_SOURCE)) - start


def main() -> None:
    results = Results()
    print(DEFAULT_HEADER)
    if is_selected(case := "Start to a painted window"):
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
        # Temporary XDG directories isolate the window from the user's preferences and recent files.
        with tempfile.TemporaryDirectory() as directory:
            os.environ.update({f"XDG_{kind}_HOME": directory for kind in ("CONFIG", "DATA", "STATE")})
            results.add_duration(case, min(measure_first_paint() for _ in range(3)), 1)
    if is_selected(case := "`regstudio --help`"):
        results.add_duration(case, measure_time(partial(run_python, "-m", "regstudio", "--help"))[0], 0.3)
    if is_selected(case := "`regstudio fit`, Boston"):
        run_command = partial(run_python, "-m", "regstudio", "fit", BOSTON_PATH, "--target", "MEDV")
        run_peer = partial(run_python, "-c", STATSMODELS_SOURCE, BOSTON_PATH)
        results.add_comparison(case, measure_time(run_command)[0], "statsmodels script", run_peer, 1)
    results.set_exit_status()


if __name__ == "__main__":
    main()
