"""A cancellable wait for a library call that cannot be interrupted."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from regstudio.core.task import Task

_POLL_INTERVAL_SECONDS = 0.05


def run_uninterruptible[Result](
    function: Callable[[], Result], task: Task, expected_seconds: float | None = None
) -> Result:
    """Run `function` on a background thread and return its result.

    On cancellation, raise Cancelled and leave the thread to finish. If `expected_seconds` is given,
    progress is estimated from the elapsed time.
    """
    task.check_cancelled()
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    elapsed = 0.0
    while not wait([future], _POLL_INTERVAL_SECONDS).done:
        task.check_cancelled()
        elapsed += _POLL_INTERVAL_SECONDS
        if expected_seconds is not None:
            task.report_progress(elapsed / (elapsed + expected_seconds / 2))
    return future.result()
