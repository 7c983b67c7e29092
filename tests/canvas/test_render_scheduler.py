import threading
from types import SimpleNamespace

import pytest
import shiboken6
from PySide6.QtCore import QObject, Qt, Signal

from regstudio.canvas.widgets.painter_thread import render_executor
from regstudio.canvas.widgets.render_scheduler import RenderScheduler

RENDERED = SimpleNamespace(panels=())


@pytest.fixture(autouse=True)
def _render_on_painter_thread(monkeypatch):
    monkeypatch.setattr("regstudio.canvas.widgets.render_scheduler.is_expensive", lambda figure: True)


def start_blocked_render(scheduler):
    """Start a render that finishes once the returned event is set."""
    release_event = threading.Event()
    scheduler.schedule_render(lambda cache: release_event.wait(10) and RENDERED, None)
    return release_event


def test_a_scheduler_emits_only_on_the_gui_thread_which_may_delete_it(qtbot):
    parent, threads = QObject(), set()
    scheduler = RenderScheduler(parent)
    for name, attribute in vars(RenderScheduler).items():
        if isinstance(attribute, Signal):
            getattr(scheduler, name).connect(
                lambda *_: threads.add(threading.current_thread()), Qt.ConnectionType.DirectConnection
            )
    with qtbot.waitSignal(scheduler.finished) as blocker:
        start_blocked_render(scheduler).set()
    assert (blocker.args, threads) == ([RENDERED], {threading.main_thread()})


def test_the_render_of_a_deleted_scheduler_is_discarded(qtbot):
    parent, results = QObject(), []
    scheduler = RenderScheduler(parent)
    scheduler.finished.connect(results.append)
    release_event = start_blocked_render(scheduler)
    shiboken6.delete(parent)
    release_event.set()
    render_executor.submit(int).result()
    qtbot.wait(1)
    assert results == []
