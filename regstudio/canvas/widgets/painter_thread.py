"""The thread that renders expensive figures and exports, and the delivery of its results to widgets."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any
from weakref import WeakMethod

from PySide6.QtCore import QObject, Qt, Signal
from shiboken6 import isValid

# The executor is joined at exit: a render takes seconds at most, and interrupting it inside Qt is unsafe.
render_executor = ThreadPoolExecutor(1, "painter")


def submit_render[Result](work: Callable[[], Result], on_done: Callable[[Future[Result]], None]) -> None:
    """Run `work` on the painter thread, then call `on_done` on the GUI thread.

    `on_done` must be a method of a QObject. It is not called if that object has been deleted.
    """
    post_result = partial(_get_dispatcher().job_done.emit, WeakMethod(on_done))
    render_executor.submit(work).add_done_callback(post_result)


class _Dispatcher(QObject):
    """Is never deleted, unlike a widget. Deleting a QObject while another thread emits its signal crashes."""

    job_done = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self.job_done.connect(self._dispatch_result, Qt.ConnectionType.QueuedConnection)

    def _dispatch_result(self, weak_callback: WeakMethod[Any], future: Future[Any]) -> None:
        if (callback := weak_callback()) and isValid(callback.__self__):
            callback(future)


@cache
def _get_dispatcher() -> _Dispatcher:
    """Create the dispatcher on first use, because this module may be imported on a worker thread."""
    return _Dispatcher()
