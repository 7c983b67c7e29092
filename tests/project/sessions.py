"""A session without a window."""

from queue import Queue

from regstudio.session.jobs import JobManager
from regstudio.session.session import Session


def _raise_assertion(error):
    raise AssertionError(error)


class SessionHarness:
    def __init__(self):
        self._callbacks, self.clock_seconds = Queue(), 0.0
        self.session = Session(
            JobManager(self._callbacks.put, lambda: None, _raise_assertion, _raise_assertion),
            lambda change: None,
        )

    def wait_until_idle(self):
        while not self.session.jobs.is_idle:
            self._callbacks.get(timeout=60)()
