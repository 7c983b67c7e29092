import threading

import pytest

from regstudio.core.errors import Cancelled
from regstudio.core.task import Task


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_map_keeps_order(jobs):
    assert Task(jobs=jobs).map(lambda item, task: item * item, range(20)) == [n * n for n in range(20)]


def test_map_runs_items_concurrently():
    barrier = threading.Barrier(2, timeout=30)
    assert sorted(Task(jobs=2).map(lambda item, task: barrier.wait(), range(2))) == [0, 1]


def test_map_divides_the_cores_and_gives_the_last_item_all():
    assert Task(jobs=2).map(lambda item, task: task.jobs, range(5)) == [1, 1, 1, 1, 2]


def test_map_raises_the_earliest_failure():
    def raise_error(item, task):
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"):
        Task(jobs=2).map(raise_error, range(4))


def test_subtask_progress_is_scaled_to_the_parent():
    reports = []
    Task(lambda *args: reports.append(args)).create_subtask(0.5, 1, "second half").create_subtask(
        0, 0.5
    ).report_progress(1)
    assert reports[-1] == (0.75, "second half")


def test_only_an_early_stop_allows_resuming():
    task = Task()
    subtask = task.create_subtask(0, 0.5)
    task.request_early_stop()
    with pytest.raises(Cancelled):
        subtask.check_cancelled()
    assert subtask.try_resume() and not task.is_cancelled
    task.cancel()
    assert not subtask.try_resume()


def test_sequential_items_get_all_cores():
    actual = Task(jobs=4).map(lambda item, subtask: (item, subtask.jobs), range(3), max_workers=1)
    assert actual == [(0, 4), (1, 4), (2, 4)]
