"""Jobs that run on worker threads and deliver their results on the thread that owns the session."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task, count_available_cores
from regstudio.session.gil_throttle import YieldingEvent

# Schedules a callback on the owning thread. It may be called from any thread.
PostCallback = Callable[[Callable[[], None]], None]

_OUT_OF_MEMORY_MESSAGE = "The computer ran out of memory. Close other programs, or use fewer rows or columns."


class Job:
    def __init__(
        self, key: object, label: str, is_background: bool, cores: int, scheduler: str | None
    ) -> None:
        self.key, self.label, self.is_background = key, label, is_background
        self.fraction, self.message = 0.0, label
        self.task = Task(self._record_progress, cores, scheduler, YieldingEvent())
        self.is_stopping_early = False
        self._start_time = time.monotonic()
        self._rate_baseline: tuple[float, float] | None = None

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def remaining_seconds(self) -> float | None:
        """The estimated time left, from the progress rate after warm-up, or None if data are too few."""
        base_seconds, base_fraction = self._rate_baseline or (self.elapsed_seconds, self.fraction)
        if self.elapsed_seconds - base_seconds < 0.5 or not base_fraction < self.fraction < 1:
            return None
        return (self.elapsed_seconds - base_seconds) * (1 - self.fraction) / (self.fraction - base_fraction)

    def _record_progress(self, fraction: float, message: str) -> None:
        self.fraction, self.message = max(self.fraction, fraction), message or self.label
        if self._rate_baseline is None and (fraction >= 0.05 or self.elapsed_seconds > 3):
            self._rate_baseline = self.elapsed_seconds, self.fraction


class JobManager:
    """Runs jobs, keeping only the newest one per key. Call its methods only on the owning thread."""

    def __init__(
        self,
        post: PostCallback,
        on_change: Callable[[], None],
        on_input_error: Callable[[str], None],
        on_unexpected: Callable[[BaseException], None],
    ) -> None:
        self.post = post
        self.cores = count_available_cores()
        self.scheduler: str | None = None
        self._on_change, self._on_input_error, self._on_unexpected = on_change, on_input_error, on_unexpected
        self._active_jobs: dict[object, Job] = {}
        self._pending_starts: dict[object, Callable[[], None]] = {}
        self._threads: list[threading.Thread] = []

    @property
    def is_idle(self) -> bool:
        return not self._active_jobs

    @property
    def foreground_jobs(self) -> list[Job]:
        """The jobs that the user is waiting for, oldest first."""
        return [job for job in self._active_jobs.values() if not job.is_background]

    @property
    def cancellable_jobs(self) -> list[Job]:
        """The jobs that the user can cancel, oldest first."""
        return [job for job in self._active_jobs.values() if job.label]

    def find_job(self, key: object) -> Job | None:
        return self._active_jobs.get(key)

    def is_running(self, key: object) -> bool:
        return key in self._active_jobs

    def start_job[Result](
        self,
        key: object,
        work: Callable[[Task], Result],
        on_done: Callable[[Result], object],
        on_error: Callable[[str], object] | None = None,
        *,
        label: str = "",
        on_cancel: Callable[[], object] | None = None,
        coalesce: bool = False,
        is_background: bool = False,
    ) -> None:
        """Run `work` on a thread, then call one of the callbacks. `work` must not access mutable state.

        An InputError's message is passed to `on_error`, which defaults to the window's error banner.
        A job with a `label` shows progress and a Cancel button, which calls `on_cancel`. A slow job without
        one shows a busy indicator, unless `is_background` is set (as for autosave).

        A running job with the same `key` is cancelled and its callbacks are not called. With `coalesce`
        (for drags), it delivers its result first, and then only the newest pending job runs.
        """
        if coalesce and key in self._active_jobs:
            self._pending_starts[key] = partial(
                self.start_job, key, work, on_done, on_error, label=label, on_cancel=on_cancel
            )
            return
        self._discard_job(key)
        job = self._active_jobs[key] = Job(key, label, is_background, self.cores, self.scheduler)
        report_error = on_error or self._on_input_error

        def run_job() -> None:
            callback: Callable[[], Any] | None
            try:
                callback = partial(on_done, work(job.task))
            except Cancelled:
                callback = on_cancel
            except InputError as error:
                callback = partial(report_error, error.format_for_window())
            except MemoryError:
                callback = partial(report_error, _OUT_OF_MEMORY_MESSAGE)
            except BaseException as error:
                callback = partial(self._handle_unexpected_error, error, on_cancel)
            self.post(partial(self._finish_job, job, callback))

        # Daemon threads, so that quitting never waits for a solver.
        thread = threading.Thread(target=run_job, name=f"job {key}", daemon=True)
        self._threads = [*(other for other in self._threads if other.is_alive()), thread]
        thread.start()
        self._on_change()

    def request_cancel(self, job: Job) -> None:
        """Request an early stop, which keeps a search's best result. A second call cancels `job`."""
        if job.is_stopping_early:
            job.task.cancel()
        else:
            job.is_stopping_early = True
            job.task.request_early_stop()

    def cancel_jobs(self, *keys: object) -> None:
        """Cancel the jobs with `keys` without calling their callbacks."""
        for key in keys:
            self._discard_job(key)
        self._on_change()

    def shutdown(self, timeout: float) -> bool:
        """Cancel all jobs, and return whether every thread exited within `timeout` seconds."""
        self.cancel_jobs(*self._active_jobs)
        deadline = time.monotonic() + timeout
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)

    def _discard_job(self, key: object) -> None:
        self._pending_starts.pop(key, None)
        if job := self._active_jobs.pop(key, None):
            job.task.cancel()

    def _handle_unexpected_error(self, error: BaseException, on_cancel: Callable[[], object] | None) -> None:
        if on_cancel:
            on_cancel()
        self._on_unexpected(error)

    def _finish_job(self, job: Job, callback: Callable[[], Any] | None) -> None:
        if self._active_jobs.get(job.key) is not job:
            return
        del self._active_jobs[job.key]
        if start_pending := self._pending_starts.pop(job.key, None):
            start_pending()
        try:
            if callback:
                callback()
        finally:
            self._on_change()
