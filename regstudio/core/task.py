"""Progress reporting, cancellation and thread parallelism for long-running operations."""

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from regstudio.core.errors import Cancelled


def count_available_cores() -> int:
    return os.process_cpu_count() or 1


@dataclass(frozen=True)
class Task:
    """The progress callback, cancellation state and thread budget of one operation.

    By default it reports no progress and uses all cores. `on_progress(fraction, message)` may be called
    from any thread.
    """

    on_progress: Callable[[float, str], None] | None = None
    jobs: int = field(default_factory=count_available_cores)
    # The address of the Dask scheduler that runs the fold jobs. None runs them locally.
    scheduler: str | None = None
    _stop_event: threading.Event = field(default_factory=threading.Event)
    _early_stop_event: threading.Event = field(default_factory=threading.Event)
    _span: tuple[float, float] = (0.0, 1.0)
    _message: str = ""

    def cancel(self) -> None:
        self._early_stop_event.clear()
        self._stop_event.set()

    def request_early_stop(self) -> None:
        """Cancel, but allow a hyperparameter search to finish with its best candidate so far."""
        self._early_stop_event.set()
        self._stop_event.set()

    def try_resume(self) -> bool:
        """Clear a cancellation made by `request_early_stop`. Return False if there was no such request."""
        if not self._early_stop_event.is_set():
            return False
        self._early_stop_event.clear()
        self._stop_event.clear()
        return True

    @property
    def is_cancelled(self) -> bool:
        return self._stop_event.is_set()

    @property
    def root_id(self) -> int:
        """An identifier shared by a task and all its subtasks."""
        return id(self._stop_event)

    def check_cancelled(self) -> None:
        if self._stop_event.is_set():
            raise Cancelled

    def report_progress(self, fraction: float, message: str = "") -> None:
        """Report the completed `fraction` of this task. Raise Cancelled if the task was cancelled."""
        self.check_cancelled()
        if self.on_progress is not None:
            self.on_progress(self._to_overall_fraction(fraction), message or self._message)

    def create_subtask(self, start: float, end: float, message: str = "") -> Task:
        """Return a subtask whose progress maps to the range from `start` to `end` of this task."""
        span = (self._to_overall_fraction(start), self._to_overall_fraction(end))
        message = message or self._message
        subtask = Task(
            self.on_progress,
            self.jobs,
            self.scheduler,
            self._stop_event,
            self._early_stop_event,
            span,
            message,
        )
        subtask.report_progress(0.0)
        return subtask

    def without_progress(self) -> Task:
        """Return a copy that shares the cancellation state but reports no progress."""
        return replace(self, on_progress=None)

    def map[Item, Result](
        self, function: Callable[[Item, Task], Result], items: Iterable[Item], max_workers: int | None = None
    ) -> list[Result]:
        """Run `function` on every item, on this task's cores, and return the results in order.

        `jobs` is divided among the running items, so nested calls do not oversubscribe the CPU and the
        last item can use the idle cores. `max_workers` limits the number of concurrent items.
        """
        pending = list(enumerate(items))[::-1]
        item_count = len(pending)
        thread_count = max(1, min(self.jobs, item_count, max_workers or item_count))
        results: dict[int, Result] = {}
        errors: dict[int, BaseException] = {}
        progress_by_index: dict[int, float] = {}
        lock = threading.Lock()

        def report_item_progress(index: int, fraction: float, message: str) -> None:
            progress_by_index[index] = fraction
            self.report_progress((len(results) + sum(list(progress_by_index.values()))) / item_count)

        def run_worker() -> None:
            while True:
                with lock:
                    if errors or not pending:
                        return
                    jobs = max(1, self.jobs // min(thread_count, len(pending)))
                    index, item = pending.pop()
                listener = partial(report_item_progress, index) if self.on_progress else None
                try:
                    self.check_cancelled()
                    result = function(
                        item, Task(listener, jobs, None, self._stop_event, self._early_stop_event)
                    )
                    progress_by_index.pop(index, None)
                    results[index] = result
                    report_item_progress(-1, 0.0, "")
                except BaseException as error:
                    errors[index] = error
                    if isinstance(error, KeyboardInterrupt):
                        self.cancel()

        # Daemon threads, because ThreadPoolExecutor blocks interpreter exit until its work finishes.
        workers = [threading.Thread(target=run_worker, daemon=True) for _ in range(thread_count - 1)]
        for thread in workers:
            thread.start()
        run_worker()
        for thread in workers:
            thread.join()
        if errors:
            raise errors[min(errors)]
        return [results[index] for index in range(item_count)]

    def _to_overall_fraction(self, fraction: float) -> float:
        start, end = self._span
        return start + (end - start) * min(max(fraction, 0.0), 1.0)
