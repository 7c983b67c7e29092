import queue
import threading

import pytest

from regstudio.core.errors import Cancelled, InputError
from regstudio.session.jobs import JobManager


class FakeEventLoop:
    """A test double for the window's event loop."""

    def __init__(self):
        self.callbacks, self.input_errors, self.unexpected_errors = queue.Queue(), [], []
        self.jobs = JobManager(
            self.callbacks.put, lambda: None, self.input_errors.append, self.unexpected_errors.append
        )

    def wait_until_idle(self):
        while not self.jobs.is_idle:
            self.callbacks.get(timeout=30)()
        assert self.jobs.shutdown(30)
        while not self.callbacks.empty():
            self.callbacks.get()()


@pytest.fixture
def gui_loop():
    return FakeEventLoop()


def wait_until_cancelled(task):
    while True:
        task.check_cancelled()
        threading.Event().wait(0.001)


def make_failing_work(error):
    def raise_error(task):
        raise error

    return raise_error


def test_work_runs_on_a_worker_and_calls_back_on_the_owning_thread(gui_loop):
    results = []
    gui_loop.jobs.start_job(
        "a",
        lambda task: threading.get_ident(),
        lambda worker_id: results.extend([worker_id, threading.get_ident()]),
    )
    gui_loop.wait_until_idle()
    assert results[0] != results[1] == threading.get_ident()


def test_a_finished_but_superseded_job_delivers_nothing(gui_loop):
    results = []
    gui_loop.jobs.start_job("a", lambda task: "old", results.append)
    stale_callback = gui_loop.callbacks.get(timeout=30)
    gui_loop.jobs.start_job("a", lambda task: "new", results.append)
    stale_callback()
    gui_loop.wait_until_idle()
    assert results == ["new"]


def test_coalesce_delivers_the_running_job_and_then_only_the_newest(gui_loop):
    results = []
    for number in range(5):
        gui_loop.jobs.start_job("a", lambda task, number=number: number, results.append, coalesce=True)
    gui_loop.wait_until_idle()
    assert results == [0, 4]


def test_input_errors_go_to_on_error_and_bugs_to_on_unexpected(gui_loop):
    handled_errors, bug = [], KeyError("oops")
    gui_loop.jobs.start_job("a", make_failing_work(InputError("mine")), print, handled_errors.append)
    gui_loop.jobs.start_job("b", make_failing_work(InputError("unclaimed")), print)
    gui_loop.jobs.start_job("c", make_failing_work(bug), print, handled_errors.append)
    gui_loop.wait_until_idle()
    assert (handled_errors, gui_loop.input_errors, gui_loop.unexpected_errors) == (
        ["mine"],
        ["unclaimed"],
        [bug],
    )


def test_the_first_cancel_lets_a_search_finish_and_the_second_does_not(gui_loop):
    resumed, outcomes = threading.Event(), []

    def run_search(task):
        with pytest.raises(Cancelled):
            wait_until_cancelled(task)
        assert task.try_resume()
        resumed.set()
        wait_until_cancelled(task)

    gui_loop.jobs.start_job(
        "a", run_search, print, label="Tuning", on_cancel=lambda: outcomes.append("cancelled")
    )
    (job,) = gui_loop.jobs.cancellable_jobs
    gui_loop.jobs.request_cancel(job)
    assert resumed.wait(30)
    gui_loop.jobs.request_cancel(job)
    gui_loop.wait_until_idle()
    assert outcomes == ["cancelled"] and not gui_loop.unexpected_errors
