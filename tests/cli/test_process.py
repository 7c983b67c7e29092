"""Commands in real processes: signals, unusable standard streams and failing writes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import regstudio
from tests.tables import make_linear_columns

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, rlimits and POSIX signals")
FIT = "fit data.csv --target y"


@pytest.fixture(autouse=True)
def _enter_data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(regstudio.__file__).parents[1]))
    pd.DataFrame(make_linear_columns()).to_csv("data.csv", index=False)


def run_command(arguments, redirection="", setup="", **options):
    script = f"import os, signal, sys\n{setup}\nfrom regstudio.__main__ import main\nsys.exit(main())"
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-c", script, *arguments.split()]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, text=True, timeout=300, **options)


@pytest.mark.parametrize("arguments", ["models", "--help", "inspect data.csv --json"])
def test_full_stdout_gives_one_message(arguments):
    process = run_command(arguments, ">/dev/full")
    assert process.returncode == 2
    assert process.stderr == "Error: Cannot write to standard output: No space left on device.\n"


def test_closed_stdout_discards_the_output():
    process = run_command(f"{FIT} --save work.regstudio", ">&-")
    assert (process.returncode, process.stderr) == (0, "")
    assert len(regstudio.open_project("work.regstudio").runs) == 1


def test_broken_pipe_is_not_an_error():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = run_command("models", stdout=write_descriptor)
    os.close(write_descriptor)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_unusable_stderr_changes_neither_output_nor_exit_code(redirection):
    # --tune prints a note, because ols has nothing to tune.
    process = run_command(f"{FIT} --tune --json", redirection)
    assert (process.returncode, json.loads(process.stdout)["model"]) == (0, "ols")
    process = run_command("inspect absent.csv", redirection)
    assert (process.returncode, process.stdout) == (2, "")


@pytest.mark.parametrize("module_name", ["regstudio.cli.arguments", "datetime", "scipy.linalg._fblas"])
def test_ctrl_c_during_an_import_exits_silently(module_name):
    setup = (
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"sys.addaudithook(lambda event, arguments: event == 'import' and arguments[0] == {module_name!r}"
        " and os.kill(os.getpid(), signal.SIGINT))"
    )
    process = run_command("compare data.csv --target y", setup=setup)
    assert (process.returncode, process.stderr) == (130, "")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_save_keeps_the_old_file_and_removes_the_partial_one(signal_number):
    Path("work.regstudio").write_text("old")
    setup = (
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"os.fsync = lambda descriptor: signal.raise_signal({signal_number:d})"
    )
    process = run_command(f"{FIT} --save work.regstudio", setup=setup)
    assert (process.returncode, process.stderr) == (128 + signal_number, "")
    assert sorted(os.listdir()) == ["data.csv", "work.regstudio"]
    assert Path("work.regstudio").read_text(encoding="utf-8") == "old"


WRITE_EVERY_FORMAT = """
import gc, resource, regstudio
from pathlib import Path
from regstudio.core.task import Task
from regstudio.export.rows import write_rows
sys.dont_write_bytecode = True
result = regstudio.fit("data.csv", "y", cv=0)
writers = [(suffix, result.report) for suffix in ("html", "pdf", "docx", "xlsx", "py")]
writers += [(suffix, lambda path: write_rows(path, result.run.dataset, Task())) for suffix in ("csv", "xlsx")]
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for suffix, write in [*writers, ("regstudio", result.save)]:
    try:
        write(Path(f"output.{suffix}"))
    except regstudio.InputError as error:
        print(error)
    gc.collect()
sys.exit()
"""


def test_a_failing_write_gives_one_message_in_every_format():
    process = run_command("", setup=WRITE_EVERY_FORMAT)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.count("File too large") == 8
    assert os.listdir() == ["data.csv"]
