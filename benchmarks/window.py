"""The real window: stalls of its event loop, Cancel, and plots of 1M and 10M rows."""

# The driver configures BLAS, so it must be imported before NumPy.
from gui_driver import MAX_STALL_SECONDS, StallMonitor, WindowDriver, open_window, wait_until  # isort: skip

import math
import time
from collections.abc import Callable
from itertools import count

import numpy as np
import pyqtgraph as pg
from datasets import load_california, make_linear, write_csv
from harness import DEFAULT_HEADER, OPTIONS, Results, is_selected, limit_rows, print_note
from PySide6.QtCore import QEvent, QObject, QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from regstudio.canvas.widgets.figure_view import FigureView
from regstudio.data.dataset import Column, Dataset
from regstudio.data.pandas_conversion import from_frame
from regstudio.gui.window import MainWindow
from regstudio.models.registry import list_general_model_ids

GESTURE_SECONDS = 1.5
CANCEL_DELAY_SECONDS = 0.05 if OPTIONS.smoke else 2.0


class FrameCounter(QObject):
    """Counts the paint events of `view` that show a newly rendered picture."""

    def __init__(self, view: FigureView) -> None:
        super().__init__()
        self._view, self._last_picture, self.frame_count = view, view.item.rendered, 0

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint and self._view.item.rendered is not self._last_picture:
            self.frame_count, self._last_picture = self.frame_count + 1, self._view.item.rendered
        return False


def measure_frame_rate(driver: WindowDriver, view: FigureView, gesture: str) -> float:
    """Return frames per second during `gesture` (pan, zoom, box or lasso), with mouse events at 250 Hz."""
    viewport, box = view.viewport.viewport(), view.item.rendered.panels[0].frame.box
    steps = count()

    def get_circle_point(angle: float) -> QPoint:
        x, y = 0.5 + 0.2 * math.cos(angle), 0.5 + 0.2 * math.sin(angle)
        return QPoint(round(box.left + x * box.width), round(box.top + y * box.height))

    def send_mouse_event() -> None:
        step = next(steps)
        if gesture == "zoom":
            position, delta = QPointF(get_circle_point(0)), QPoint(0, 12 if step // 40 % 2 == 0 else -12)
            state = Qt.MouseButton.NoButton, Qt.KeyboardModifier.ControlModifier, Qt.ScrollPhase.NoScrollPhase
            QApplication.sendEvent(viewport, QWheelEvent(position, QPointF(), QPoint(), delta, *state, False))
        else:
            QTest.mouseMove(viewport, get_circle_point(step / 60))

    if gesture != "zoom":
        view.buttons[gesture].click()
        QTest.mousePress(viewport, Qt.MouseButton.LeftButton, pos=get_circle_point(-2.4))
    counter, timer, start = FrameCounter(view), QTimer(interval=4), time.perf_counter()
    viewport.installEventFilter(counter)
    timer.timeout.connect(send_mouse_event)
    timer.start()
    wait_until(lambda: time.perf_counter() - start > GESTURE_SECONDS)
    timer.stop()
    frame_rate = counter.frame_count / (time.perf_counter() - start)
    viewport.removeEventFilter(counter)
    if gesture != "zoom":
        # Releasing opposite the press point guarantees a non-empty selection.
        QTest.mouseRelease(viewport, Qt.MouseButton.LeftButton, pos=get_circle_point(0.7))
        assert gesture == "pan" or len(driver.window.session.selection)
    driver.window.session.select_rows(None)
    view.item.reset_view()
    driver.wait_until_idle()
    return frame_rate


def measure_large_table_stalls(results: Results, driver: WindowDriver) -> None:
    window, row_count, stalls = driver.window, limit_rows(1_000_000), []
    write_csv(make_linear(row_count).iloc[:, 1:].round(4), path := driver.temporary_directory / "table.csv")

    def record_stall(name: str, action: Callable[[], object]) -> None:
        with StallMonitor() as monitor:
            action()
            driver.wait_until_idle()
        stalls.append((monitor.max_seconds, name))

    record_stall("opening the file", lambda: window.open_actions.open_path(path))
    assert window.session.dataset.row_count == row_count and window.session.draft.target
    record_stall("opening Explore", driver.show_explore_tab)
    panel = driver.show_explore_tab()
    for button in (*panel.views.buttons.values(), panel.views.buttons["scatter"]):
        record_stall(f"showing {button.text()}", button.click)
    record_stall("brushing", lambda: measure_frame_rate(driver, panel.card.view, "box"))
    record_stall("fitting", window.commands["fit"].trigger)
    assert window.session.run is not None
    record_stall("selecting rows", lambda: window.session.select_rows(np.arange(0, row_count, 3)))
    seconds, name = max(stalls)
    results.add_duration("Longest stall: open, explore and fit 1M × 20", seconds, MAX_STALL_SECONDS)
    print_note(f"The longest stall was in {name}.")


def measure_cancel_latency(window: MainWindow) -> float | None:
    """Click Cancel and return the seconds until its job ends, or None if the button is not shown."""
    jobs = window.signals.jobs
    if not (window.progress.isVisible() and jobs.cancellable_jobs):
        return None
    job, start = jobs.cancellable_jobs[0], time.perf_counter()
    window.progress.cancel_button.click()
    # After one click a search still fits its best candidate so far; the second click cancels that fit.
    if job.key in ("tune", "compare"):
        window.progress.cancel_button.click()
    wait_until(lambda: job not in jobs.cancellable_jobs)
    return time.perf_counter() - start


def measure_fit_stalls(results: Results, driver: WindowDriver) -> None:
    """Fit every model, tune and compare, and cancel each job that outlasts CANCEL_DELAY_SECONDS."""
    window, stalls, latencies = driver.window, [], []
    driver.open_dataset(from_frame(load_california()))
    models = ["ols"] if OPTIONS.smoke else list_general_model_ids()
    for command, model in [*(("fit", model) for model in models), ("tune", "forest"), ("compare", "ols")]:
        name, timeout, is_cancelled = f"{command} {model}", CANCEL_DELAY_SECONDS, False
        with StallMonitor() as monitor:
            chooser = window.workspace.model_panel.chooser
            chooser.list_widget.setCurrentItem(chooser.items[model])
            window.commands[command].trigger()
            while not driver.poll_until_idle(timeout):
                if (latency := measure_cancel_latency(window)) is not None:
                    latencies.append((latency, name))
                    timeout, is_cancelled = 0.4, True
        assert is_cancelled or command != "fit" or window.session.run.request.model == model, name
        stalls.append((monitor.max_seconds, name))
    for case, (seconds, name), max_seconds in (
        ("Longest stall: fit, tune and compare on California", max(stalls), MAX_STALL_SECONDS),
        ("Longest wait for Cancel, California", max(latencies), 0.5),
    ):
        results.add_duration(case, seconds, max_seconds)
        print_note(f"{case}: {name}")


def make_scatter_dataset(row_count: int) -> Dataset:
    x, noise = np.random.default_rng(0).normal(size=(2, limit_rows(row_count)))
    return Dataset((Column("x", "numeric", x), Column("y", "numeric", x + noise)))


def show_scatter(driver: WindowDriver, dataset: Dataset) -> tuple[float, FigureView]:
    """Open `dataset`. Return the seconds from selecting Explore to a drawn scatter plot, and its view."""
    driver.open_dataset(dataset)
    if panel := driver.window.workspace.pages["explore"].panel:
        panel.views.buttons["scatter"].click()
    start = time.perf_counter()
    panel = driver.show_explore_tab()
    if panel.views.value != "scatter":
        panel.views.buttons["scatter"].click()
        driver.wait_until_idle()
    assert panel.card.view.item.rendered is not None
    return time.perf_counter() - start, panel.card.view


def measure_plots(results: Results, driver: WindowDriver) -> None:
    dataset = make_scatter_dataset(1_000_000)
    durations, (view, *_) = zip(*(show_scatter(driver, dataset) for _ in range(3)), strict=True)

    def draw_with_pyqtgraph() -> None:
        widget = pg.PlotWidget()
        widget.resize(view.size())
        widget.addItem(pg.ScatterPlotItem(dataset["x"].values, dataset["y"].values))
        widget.grab()

    results.add_comparison(
        "First paint of a scatter, 1M rows", min(durations), "pyqtgraph", draw_with_pyqtgraph, 20
    )
    for millions, gestures, min_rate in (
        (1, ("pan", "zoom", "box", "lasso"), 30),
        (10, ("pan", "lasso"), 10),
    ):
        view = show_scatter(driver, make_scatter_dataset(millions * 1_000_000))[1]
        for gesture in gestures:
            rate = measure_frame_rate(driver, view, gesture)
            case = f"{gesture.capitalize()}{' selection' * (gesture in ('box', 'lasso'))}, {millions}M rows"
            results.add_value(case, f"{rate:.0f} frames/s", f"{min_rate} frames/s", rate >= min_rate)


def main() -> None:
    with open_window() as driver:
        results = Results()
        print(DEFAULT_HEADER)
        # The large table comes first, so that its stalls include the first use of each panel.
        for case, measure_case in {
            "stalls on 1M rows": measure_large_table_stalls,
            "stalls and Cancel on California": measure_fit_stalls,
            "plots": measure_plots,
        }.items():
            if is_selected(case):
                measure_case(results, driver)
    results.set_exit_status()


if __name__ == "__main__":
    main()
