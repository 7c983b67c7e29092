"""Unless a cluster is named, nothing looks up a host or opens a connection."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# An audit hook cannot be removed, so it gets a process of its own. It stops each attempt, and records it.
SCRIPT = """
import sys

attempts = []

def refuse(event, arguments):
    if event.startswith("socket.") and event not in ("socket.__new__", "socket.gethostname"):
        attempts.append(event)
        raise OSError("no network")

sys.addaudithook(refuse)
import regstudio
from regstudio.cli.app import main

for command in (
    "models",
    "inspect boston.csv",
    "fit boston.csv --target MEDV --model ridge --tune --json",
    "compare boston.csv --target MEDV --model ols --model boosting --cv 2 --save work.regstudio",
    "predict work.regstudio boston.csv --output new.csv",
    "report work.regstudio --output report.html",
):
    assert main(command.split()) == 0
run = regstudio.fit(regstudio.load("boston.csv"), "MEDV", features=["RM"])
for suffix in ("pdf", "docx", "xlsx", "py"):
    run.report(f"report.{suffix}")
regstudio.open_project("work.regstudio").predict("boston.csv")
assert attempts == [], attempts
"""


def test_the_command_line_and_the_api_stay_offline(tmp_path, monkeypatch):
    shutil.copy(ROOT / "resources/samples/boston.csv", tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    process = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
