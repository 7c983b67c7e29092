"""Renders cheap figures synchronously, and expensive ones on a thread with only the latest job queued."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from regstudio.canvas.figure_renderer import RenderedFigure
from regstudio.canvas.marks.points import ScatterCache
from regstudio.canvas.widgets.painter_thread import submit_render
from regstudio.plots import figure as marks

RenderJob = Callable[[ScatterCache], RenderedFigure]
# Approximately the number of scatter points that can be rendered in 15 ms.
_MAX_INLINE_COST = 150_000
_MAX_INLINE_SECONDS = 0.04
_BUSY_DELAY_MS = 400


class RenderScheduler(QObject):
    finished = Signal(object)
    # True once a render has run for _BUSY_DELAY_MS, and False when no job is left.
    busy_changed = Signal(bool)
    # The time that all views have spent on synchronous renders in this pass of the event loop.
    _inline_seconds = 0.0

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.is_busy = False
        self._is_slow = False
        self._pending_job: RenderJob | None = None
        self._scatter_cache: ScatterCache = {}
        self._busy_timer = QTimer(self, singleShot=True, interval=_BUSY_DELAY_MS)
        self._busy_timer.timeout.connect(partial(self.busy_changed.emit, True))

    def schedule_render(self, job: RenderJob, figure: marks.Figure) -> None:
        if self.is_busy:
            self._pending_job = job
        elif self._is_slow or self._inline_seconds > _MAX_INLINE_SECONDS / 2 or is_expensive(figure):
            self._submit_job(job)
        else:
            start = time.thread_time()
            self.finished.emit(self._run_timed(job))
            RenderScheduler._inline_seconds += time.thread_time() - start
            QTimer.singleShot(0, self._reset_inline_seconds)

    @staticmethod
    def _reset_inline_seconds() -> None:
        RenderScheduler._inline_seconds = 0.0

    def _run_timed(self, job: RenderJob) -> RenderedFigure:
        start = time.thread_time()
        rendered = job(self._scatter_cache)
        self._is_slow = time.thread_time() - start > _MAX_INLINE_SECONDS
        stale_indices = [index for index in self._scatter_cache if index >= len(rendered.panels)]
        for panel_index in stale_indices:
            del self._scatter_cache[panel_index]
        return rendered

    def _submit_job(self, job: RenderJob) -> None:
        self.is_busy = True
        self._busy_timer.start()
        submit_render(partial(self._run_timed, job), self._on_job_done)

    def _on_job_done(self, future: Future[RenderedFigure]) -> None:
        self.is_busy = False
        if (job := self._pending_job) is not None:
            self._pending_job = None
            self._submit_job(job)
        else:
            self._busy_timer.stop()
            self.busy_changed.emit(False)
        self.finished.emit(future.result())


def is_expensive(figure: marks.Figure) -> bool:
    return sum(12_000 + sum(map(_estimate_cost, panel.marks)) for panel in figure.panels) > _MAX_INLINE_COST


def _estimate_cost(mark: marks.Mark) -> int:
    """Estimate the rendering time of `mark`, as an equivalent number of scatter points."""
    match mark:
        case marks.Points():
            return len(mark.x)
        case marks.Line():
            # The cost of a jagged line, such as a series.
            return 200 * len(mark.x)
        case marks.Band():
            return 50 * len(mark.x)
        case marks.Bars():
            return 100 * len(mark.position) + (0 if mark.values is None else len(mark.values))
        case marks.Intervals() | marks.Boxes():
            return 300 * len(mark.position)
        case marks.Cells():
            return 400 * mark.values.size
        case marks.Tree():
            return 1_000 * len(mark.true_children)
        case marks.Surface():
            return 100_000 + 8 * len(mark.point_z)
    return 0
