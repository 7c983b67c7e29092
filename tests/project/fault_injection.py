"""Injects seeded SIGKILLs and disk errors into a session. Run as a program, it prints the results as JSON.

Each trial forks this process after its imports and compilation, which keeps 100 trials fast.
"""

import json
import os
import random
import resource
import signal
import sys
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.project.state import Project, with_run
from regstudio.project.storage.archive import load_project, save_project
from regstudio.session.recovery import Autosave, find_recoverable_sessions
from tests.project.sessions import SessionHarness
from tests.tables import make_dataset, make_linear_columns

TABLE = make_dataset(**make_linear_columns(200))
SECONDS_PER_EDIT = 4
EDITS, SAVE_AFTER_EDITS = range(1, 13), (2, 12)
NOBODY_UID = 65534


def run_session(path, trace_phase, report_event):
    """Make one edit per `SECONDS_PER_EDIT` of a fake clock, storing its number in the report's notes."""
    harness = SessionHarness()
    session, autosave = harness.session, Autosave(harness.session, print, lambda: harness.clock_seconds)
    session.open_project(Project(TABLE, Request("y")), path)
    for edit in EDITS:
        project = session.project
        if edit in (1, 11):
            with trace_phase("fit", edit):
                project = with_run(project, fit(TABLE, session.draft, Task(jobs=1)))
        session.edit_project("Edit", replace(project, report=replace(project.report, notes=str(edit))))
        harness.clock_seconds += SECONDS_PER_EDIT
        report_event("edited", edit)
        if edit in SAVE_AFTER_EDITS:
            with trace_phase("save", edit):
                save_project(session.project, path, Task())
            session.mark_saved(session.project, path)
            report_event("saved", edit)
        with trace_phase("autosave", edit):
            autosave.save_if_due()
            harness.wait_until_idle()


def make_tracer(get_profiler):
    """Return a context manager that profiles a phase. C calls count, so a kill can follow any syscall."""

    @contextmanager
    def trace_phase(*phase_key):
        if profiler := get_profiler(phase_key):
            sys.setprofile(profiler)
            threading.setprofile(profiler)
        yield
        sys.setprofile(None)
        threading.setprofile(None)

    return trace_phase


def run_in_fork(action):
    read_fd, write_fd = os.pipe()
    if not (pid := os.fork()):
        try:
            action(lambda *pair: os.write(write_fd, json.dumps(pair).encode() + b"\n"))
        finally:
            os._exit(0)
    os.close(write_fd)
    with open(read_fd) as pipe:
        events = dict(map(json.loads, pipe))
    return events | {"killed": os.WIFSIGNALED(os.waitpid(pid, 0)[1])}


def get_edit_number(project):
    return int(project.report.notes or 0)


def run_kill_trials(path):
    counts = {}

    def make_call_counter(phase_key):
        return lambda *_: counts.__setitem__(phase_key, counts.get(phase_key, 0) + 1)

    for _ in ("warming up", "counting"):
        counts.clear()
        run_session(path, make_tracer(make_call_counter), lambda *_: None)
    for seed in range(100):
        rng, phase = random.Random(seed), ("save", "fit", "save", "autosave")[seed % 4]
        phase_key = rng.choice([key for key in counts if key[0] == phase and counts[key] > 1000])
        # Squared, so that more kills occur near the end, where the file is renamed.
        calls = iter(range(int(counts[phase_key] * (0.995 - 0.99 * rng.random() ** 2)), -1, -1))

        def make_kill_hook(current_key, phase_key=phase_key, calls=calls):
            return current_key == phase_key and (
                lambda *_: next(calls, 0) or os.kill(os.getpid(), signal.SIGKILL)
            )

        save_project(Project(TABLE), path, Task())
        events = run_in_fork(
            lambda report_event, make_kill_hook=make_kill_hook: run_session(
                path, make_tracer(make_kill_hook), report_event
            )
        )
        on_disk, recoverable = get_edit_number(load_project(path, Task())), find_recoverable_sessions()
        latest_edit = max(
            [on_disk, *(get_edit_number(session.load_project(Task())) for session in recoverable)]
        )
        for session in recoverable:
            session.delete_files()
        lost_seconds = SECONDS_PER_EDIT * (events.get("edited", 0) - latest_edit)
        yield {"saved": 0} | events | {"phase": phase, "on_disk": on_disk, "seconds_lost": lost_seconds}


def run_disk_error_trials(path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    def make_read_only():
        path.parent.chmod(0o555)
        if not os.getuid():
            os.setuid(NOBODY_UID)

    def try_save(inject_fault, report_event):
        inject_fault()
        try:
            save_project(Project(TABLE), path, Task())
        except InputError as error:
            report_event("message", str(error))

    save_project(Project(), path, Task())
    before = path.read_bytes()
    for inject_fault in (limit_file_size, make_read_only):
        events = run_in_fork(
            lambda report_event, inject_fault=inject_fault: try_save(inject_fault, report_event)
        )
        yield events | {"intact": path.read_bytes() == before and list(path.parent.iterdir()) == [path]}
    path.parent.chmod(0o700)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        run_trials = {"kills": run_kill_trials, "disks": run_disk_error_trials}[sys.argv[1]]
        print(json.dumps(list(run_trials(Path(directory, "w.regstudio")))))
