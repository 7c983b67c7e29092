"""Runs fold jobs and forecasts on a user-specified Dask cluster."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakKeyDictionary

from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.core.version import VERSION
from regstudio.data.dataset import Dataset
from regstudio.engine.fit_context import FitContext
from regstudio.engine.request import Request
from regstudio.engine.row_split import RowSplit

_CONNECT_TIMEOUT = 5
_WORKER_TIMEOUT = 20
_POLL_INTERVAL = 0.05
_MAX_RETRIES = 5


class _Connection:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise ClusterError("A cluster needs Dask. Install RegStudio with its 'cluster' extra.") from None
        try:
            self.client: Any = Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
        except OSError, ValueError:
            raise ClusterError(
                f"No Dask scheduler answers at '{address}'. Start it, or correct the address."
            ) from None
        self.address = address
        self._dataset_futures: WeakKeyDictionary[Dataset, Any] = WeakKeyDictionary()

    def count_threads(self) -> int:
        return sum(self.client.nthreads().values())

    def scatter_dataset(self, dataset: Dataset, force: bool = False) -> Any:
        """Return the future of `dataset` on the workers. Send it again only if it was lost or `force`."""
        if (
            force
            or dataset not in self._dataset_futures
            or self._dataset_futures[dataset].status != "finished"
        ):
            self._dataset_futures[dataset] = self.client.scatter(dataset, broadcast=True, hash=False)
        return self._dataset_futures[dataset]


_connections: dict[int, _Connection] = {}


@contextmanager
def connect_cluster(task: Task) -> Iterator[None]:
    """Share one connection, and its scattered datasets, among all fits of `task` and its subtasks."""
    if not task.scheduler or task.root_id in _connections:
        yield
        return
    _connections[task.root_id] = connection = _Connection(task.scheduler)
    try:
        yield
    finally:
        del _connections[task.root_id]
        with suppress(OSError):
            connection.client.close(timeout=2)


def run_on_cluster[Job, Result](
    run_job: Callable[[FitContext, Job, Task], Result],
    context: FitContext,
    jobs: Sequence[Job],
    on_result: Callable[[int, Result], None],
    task: Task,
) -> None:
    run_with_dataset = partial(_run_fold_job, run_job, context.request, context.rows)
    _run_jobs(run_with_dataset, context.dataset, jobs, on_result, task)


def map_on_cluster[Job, Result](
    run_job: Callable[[Job, Task], Result], jobs: Sequence[Job], task: Task
) -> list[Result]:
    """Run `jobs` that carry their own data, and return their results in order."""
    results: dict[int, Result] = {}
    _run_jobs(partial(_run_standalone_job, run_job), Dataset(()), jobs, results.__setitem__, task)
    return [results[index] for index in range(len(jobs))]


def _run_jobs[Job, Result](
    run_job: Callable[[Dataset, Job, Task], Result],
    dataset: Dataset,
    jobs: Sequence[Job],
    on_result: Callable[[int, Result], None],
    task: Task,
) -> None:
    with connect_cluster(task):
        connection = _connections[task.root_id]
        try:
            _dispatch_jobs(connection, run_job, dataset, jobs, on_result, task)
        except _get_connection_error_types() as error:
            raise ClusterError(f"The cluster at '{connection.address}' stopped working: {error}") from error


class ClusterError(InputError):
    """A cluster failure. It is not specific to a model, so a comparison aborts instead of skipping one."""

    def __init__(self, message: str) -> None:
        super().__init__(message, code="cluster_lost")


def _get_connection_error_types() -> tuple[type[BaseException], ...]:
    from distributed import KilledWorker

    return (OSError, CancelledError, KilledWorker)


def _dispatch_jobs[Job, Result](
    connection: _Connection,
    run_job: Callable[[Dataset, Job, Task], Result],
    dataset: Dataset,
    jobs: Sequence[Job],
    on_result: Callable[[int, Result], None],
    task: Task,
) -> None:
    """Run `jobs`, submitting at most two per worker thread because Dask cannot cancel a running task."""
    client, max_running = connection.client, 2 * _wait_for_workers(connection, task)
    dataset_future = connection.scatter_dataset(dataset)
    finished: SimpleQueue[Any] = SimpleQueue()
    pending = deque(range(len(jobs)))
    # Maps each future to its job index and the dataset future that it was submitted with.
    running: dict[Any, tuple[int, Any]] = {}
    retry_count, last_response_time = 0, time.monotonic()
    try:
        while running or pending:
            while pending and len(running) < max_running:
                future = client.submit(
                    _run_remote_job, run_job, dataset_future, VERSION, jobs[pending[0]], pure=False
                )
                running[future] = pending.popleft(), dataset_future
                future.add_done_callback(finished.put)
            task.report_progress(1 - (len(pending) + len(running)) / len(jobs))
            try:
                future = finished.get(timeout=_POLL_INTERVAL)
                (index, job_dataset_future), last_response_time = running.pop(future), time.monotonic()
                on_result(index, future.result())
            except Empty:
                pass
            except CancelledError:
                # Dask drops redundant replicas, so a dying worker can hold the dataset's only copy.
                if retry_count == _MAX_RETRIES:
                    raise
                pending.appendleft(index)
                if job_dataset_future is dataset_future:
                    max_running, retry_count = 2 * _wait_for_workers(connection, task), retry_count + 1
                    dataset_future = connection.scatter_dataset(dataset, force=True)
            if time.monotonic() - last_response_time > 1:
                max_running, last_response_time = 2 * _wait_for_workers(connection, task), time.monotonic()
    finally:
        for future in running:
            future.release()


def _wait_for_workers(connection: _Connection, task: Task) -> int:
    deadline = time.monotonic() + _WORKER_TIMEOUT
    while not (thread_count := connection.count_threads()):
        task.check_cancelled()
        if time.monotonic() > deadline:
            raise ConnectionError("it has no workers.")
        time.sleep(_POLL_INTERVAL)
    return thread_count


def _run_remote_job[Job, Result](
    run_job: Callable[[Dataset, Job, Task], Result], dataset: Dataset, version: str, job: Job
) -> Result:
    if version != VERSION:
        raise ClusterError(
            f"A worker runs RegStudio {VERSION}, and this is {version}. Install the same on both."
        )
    with limit_blas_threads():
        return run_job(dataset, job, Task(jobs=1))


def _run_fold_job[Job, Result](
    run_job: Callable[[FitContext, Job, Task], Result],
    request: Request,
    rows: RowSplit,
    dataset: Dataset,
    job: Job,
    task: Task,
) -> Result:
    return run_job(FitContext(dataset, request, rows), job, task)


def _run_standalone_job[Job, Result](
    run_job: Callable[[Job, Task], Result], dataset: Dataset, job: Job, task: Task
) -> Result:
    return run_job(job, task)
