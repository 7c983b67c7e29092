import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.task import Task
from regstudio.engine.request import Request
from regstudio.engine.request_edits import exclude_rows
from regstudio.project.state import Project, with_run, without_runs
from regstudio.project.storage.archive import load_project, save_project
from regstudio.session import recovery
from regstudio.session.recovery import Autosave, find_recoverable_sessions
from tests.project.sessions import SessionHarness
from tests.tables import fit_run, make_linear_columns

RUN = fit_run(make_linear_columns(20, 2))
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="it forks, and sets the XDG folders")


@pytest.fixture
def recovery_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(recovery, "get_recovery_directory", lambda: tmp_path / "recovery")
    return tmp_path / "recovery"


def run_trials(kind, tmp_path):
    process = subprocess.run(
        [sys.executable, "-m", "tests.project.fault_injection", kind],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"XDG_STATE_HOME": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@needs_fork
def test_kills_leave_the_file_intact_and_bound_the_lost_work(tmp_path):
    outcomes = run_trials("kills", tmp_path)
    assert sum(outcome["killed"] for outcome in outcomes) == 100
    for outcome in outcomes:
        assert outcome["on_disk"] in (outcome["saved"], outcome.get("edited")), outcome
        assert outcome["seconds_lost"] <= 30, outcome
    # Without autosave, these trials would have lost more than 30 seconds of work.
    assert sum(4 * (outcome.get("edited", 0) - outcome["on_disk"]) > 30 for outcome in outcomes) > 20


@needs_fork
def test_full_disk_and_read_only_directory_raise_input_error(tmp_path):
    full, read_only = run_trials("disks", tmp_path)
    assert "Cannot write" in full["message"] and full["intact"]
    assert "read-only" in read_only["message"] and read_only["intact"]


def start_session(errors):
    harness = SessionHarness()
    harness.session.open_project(Project(RUN.dataset, Request("y")))

    def advance_clock():
        harness.clock_seconds += 10
        autosave.save_if_due()
        harness.wait_until_idle()

    autosave = Autosave(harness.session, errors.append, lambda: harness.clock_seconds)
    return harness.session, advance_clock


def test_autosave_is_incremental_and_is_deleted_after_saving(recovery_directory):
    session, advance_clock = start_session([])
    advance_clock()
    assert not recovery_directory.exists()
    session.edit_project("Fit", with_run(session.project, RUN))
    advance_clock()
    mtimes = {file: file.stat().st_mtime_ns for file in recovery_directory.rglob("*.zip")}
    session.edit_draft("Seed", replace(session.draft, seed=1))
    advance_clock()
    assert mtimes and {file: file.stat().st_mtime_ns for file in recovery_directory.rglob("*.zip")} == mtimes
    assert find_recoverable_sessions() == [], "a window that is still open keeps its work"
    session.mark_saved(session.project, Path("saved.regstudio"))
    advance_clock()
    assert not list(recovery_directory.iterdir())


def test_failing_autosave_reports_once_and_then_recovers(recovery_directory):
    recovery_directory.write_text("in the way")
    session, advance_clock = start_session(errors := [])
    session.edit_project("Fit", with_run(session.project, RUN))
    advance_clock()
    advance_clock()
    assert len(errors) == 1 and "Autosave is not working" in errors[0]
    recovery_directory.unlink()
    advance_clock()
    assert list(recovery_directory.rglob("project.json"))


@given(st.lists(st.sampled_from(["exclude", "fit", "delete", "undo", "redo", "save", "reopen"]), max_size=25))
def test_any_sequence_of_edit_undo_redo_save_and_reopen(tmp_path_factory, actions):
    harness, path = SessionHarness(), tmp_path_factory.mktemp("sequence") / "work.regstudio"
    session = harness.session
    session.open_project(Project(RUN.dataset, Request("y")))
    # The model: a list of (excluded rows, run ids), the current index, and the last saved state.
    states, index, on_disk = [((), ())], 0, None
    for action_index, action in enumerate(actions):
        rows, ids = states[index]
        if action in ("exclude", "fit", "delete"):
            project = session.project
            if action == "exclude":
                project, rows = (
                    replace(project, draft=exclude_rows(project.draft, [action_index % 20])),
                    (*rows, action_index % 20),
                )
            elif action == "fit":
                project, ids = (
                    with_run(project, replace(RUN, id=str(action_index))),
                    (*ids, str(action_index)),
                )
            else:
                project, ids = without_runs(project, *ids[:1]), ids[1:]
            session.edit_project(action, project)
            states, index = [*states[: index + 1], (rows, ids)], index + 1
        elif action in ("undo", "redo"):
            getattr(session, action)()
            index = max(0, index - 1) if action == "undo" else min(len(states) - 1, index + 1)
        elif action == "save":
            save_project(session.project, path, Task())
            session.mark_saved(session.project, path)
            on_disk = states[index]
        elif on_disk:
            session.open_project(load_project(path, Task()), path)
            states, index = [on_disk], 0
        harness.wait_until_idle()
        actual = (
            tuple(step.rows[0] for step in session.draft.steps),
            tuple(run.id for run in session.project.runs),
        )
        assert actual == states[index]
        assert session.is_modified or actual == (on_disk or ((), ()))
        assert action != "save" or not session.is_modified
