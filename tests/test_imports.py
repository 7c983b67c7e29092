"""Concurrent first imports, in real processes whose scipy.linalg extension modules load slowly."""

import subprocess
import sys
from pathlib import Path

import pytest

from regstudio.core.task import Task
from regstudio.project.state import Project
from regstudio.project.storage.archive import save_project
from tests.tables import fit_run, make_dataset, make_linear_columns

ROOT = Path(__file__).resolve().parents[1]

DELAY_IMPORTS = """
import os, sys, threading, time
from importlib.machinery import ExtensionFileLoader
def create_module(loader, spec, create=ExtensionFileLoader.create_module):
    if spec.name.startswith("scipy.linalg"):
        time.sleep(0.05)
    return create(loader, spec)
ExtensionFileLoader.create_module = create_module
"""

LAUNCH_WINDOW = """
from pathlib import Path
from PySide6.QtCore import QTimer
from regstudio.core.imports import SERIALIZED_PACKAGES
from regstudio.gui import app
errors = []
def record_ui_import(event, arguments):
    if event == "import" and threading.current_thread() is threading.main_thread():
        if arguments[0].partition(".")[0] in SERIALIZED_PACKAGES:
            errors.append(f"the UI thread imported {arguments[0]}")
sys.addaudithook(record_ui_import)
app.KernelPrecompiler.start_process = lambda self: None
def start_window(application, start=app.start_app):
    window = start(application)
    window.signals.error_reported.connect(errors.append)
    window.signals.exception_raised.connect(errors.append)
    def exit_when_idle():
        if window.signals.jobs.is_idle:
            print(len(window.session.project.runs), errors, flush=True)
            os._exit(0)
    timer = QTimer(window, interval=100)
    timer.timeout.connect(exit_when_idle)
    timer.start()
    return window
app.start_app = start_window
app.run_window(Path(sys.argv[1]))
"""

IMPORT_CONCURRENTLY = """
from regstudio.core.task import Task
names = sys.argv[1:]
barrier = threading.Barrier(len(names))
def import_module(name, task):
    barrier.wait()
    # Staggered, so that the first thread holds its package lock when the next one arrives.
    time.sleep(0.03 * names.index(name))
    __import__(name)
Task(jobs=len(names)).map(import_module, names)
"""


def run_script(script, *arguments, cwd=ROOT):
    command = [sys.executable, "-c", DELAY_IMPORTS + script, *map(str, arguments)]
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_launch_opens_a_forest_project_while_libraries_are_preloaded(tmp_path, monkeypatch):
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path))
    run = fit_run(make_dataset(**make_linear_columns()), model="forest", cv=0)
    save_project(Project(run.dataset, run.request, (run,)), tmp_path / "forest.regstudio", Task())
    assert run_script(LAUNCH_WINDOW, tmp_path / "forest.regstudio") == "1 []\n"


@pytest.mark.parametrize(
    "module_names",
    [
        "scipy.linalg scipy.linalg.cython_lapack scipy.linalg.cython_blas scipy.special numba.np.arraymath",
        "pandas.core.frame pandas pyarrow.compute regstudio.engine.diagnostics.checks "
        "regstudio.engine.diagnostics.checks.check",
    ],
)
def test_worker_threads_import_the_same_packages_concurrently(module_names):
    run_script(IMPORT_CONCURRENTLY, *module_names.split())


def test_a_package_is_locked_before_its_submodule(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "__init__.py").write_text(
        "import time\ntime.sleep(0.2)\nfrom .child import VALUE"
    )
    (tmp_path / "package" / "child.py").write_text("VALUE = 1")
    run_script(f"sys.path.append({str(tmp_path)!r})" + IMPORT_CONCURRENTLY, "package", "package.child")


def test_workbooks_are_read_and_written_without_pyexpat(tmp_path):
    """After Qt has loaded the system's libexpat, conda's pyexpat cannot be imported."""
    script = """
import sys
sys.modules["pyexpat"] = None
import regstudio
run = regstudio.fit("resources/samples/boston.csv", formula="MEDV ~ RM")
for suffix in ("docx", "xlsx"):
    run.report(f"{sys.argv[1]}/report.{suffix}", sections=["coefficients"])
assert "RM" in regstudio.load(f"{sys.argv[1]}/report.xlsx", sheet="Coefficients").frame.to_string()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT, check=True)
