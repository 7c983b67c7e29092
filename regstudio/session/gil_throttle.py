"""Pauses worker threads while the GUI thread is busy, to reduce contention for the GIL.

Layout and painting call into Python thousands of times. While a worker runs Python, each call waits for the
GIL, and a 30 ms frame takes over 100 ms. Workers therefore ping the GUI event loop periodically, and block
while the reply is overdue.
"""

import threading
import time
from collections.abc import Callable

_PING_INTERVAL_SECONDS, _OVERDUE_SECONDS = 0.01, 0.005
# The maximum pause, because the GUI thread may itself be blocked on a worker.
_MAX_WAIT_SECONDS = 0.25


class GilThrottle:
    def __init__(self) -> None:
        # Schedules a callback on the main thread. None (no GUI) disables throttling.
        self.post: Callable[[Callable[[], None]], None] | None = None
        self._ping_answered, self._ping_time = threading.Event(), 0.0
        self._ping_answered.set()

    def yield_to_gui(self) -> None:
        elapsed = time.monotonic() - self._ping_time
        if self.post is None or elapsed < _OVERDUE_SECONDS:
            return
        if not self._ping_answered.is_set():
            if threading.current_thread() is not threading.main_thread():
                self._ping_answered.wait(max(0.0, _MAX_WAIT_SECONDS - elapsed))
        elif elapsed > _PING_INTERVAL_SECONDS:
            self._ping_time = time.monotonic()
            self._ping_answered.clear()
            self.post(self._ping_answered.set)


# A process-wide singleton, like the GIL.
GIL_THROTTLE = GilThrottle()


class YieldingEvent(threading.Event):
    """A cancellation event whose `is_set` also yields to the GUI thread."""

    def is_set(self) -> bool:
        if not super().is_set():
            GIL_THROTTLE.yield_to_gui()
        return super().is_set()
