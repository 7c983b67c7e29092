import threading
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QGuiApplication, QWheelEvent

from regstudio.canvas.palette import LIGHT
from regstudio.canvas.scene import DEFAULT_ROTATION, make_scene
from regstudio.canvas.widgets.figure_view import FigureView
from regstudio.canvas.widgets.painter_thread import render_executor
from regstudio.plots.figure import Axis, Bars, Cells, Figure, Panel, Points, Surface, Tree

LEFT = Qt.MouseButton.LeftButton


def make_scatter_figure(count):
    x, y = np.random.default_rng(0).uniform(1, 9, (2, count))
    return Figure("cloud", "<b>T</b>", (Panel(Axis("x"), Axis("y"), (Points(x, y, 2 * np.arange(count)),)),))


class MouseDriver:
    """Sends mouse events to a real view, at positions given in data coordinates."""

    def __init__(self, qtbot):
        self.qtbot, self.view = qtbot, FigureView()
        qtbot.addWidget(self.view)
        self.view.resize(600, 450)
        self.view.show()
        self.widget = self.view.viewport.viewport()

    def show_figure(self, figure):
        self.view.set_figure(figure)
        return self.frame

    @property
    def frame(self):
        self.qtbot.waitUntil(lambda: self.view.is_ready)
        return self.view.item.rendered.panels[0].frame

    def to_point(self, x, y):
        return QPoint(round(self.frame.x.to_pixel(x)), round(self.frame.y.to_pixel(y)))

    def move_mouse(self, position):
        # pyqtgraph drops moves that come within 10 ms of each other.
        self.qtbot.wait(12)
        self.qtbot.mouseMove(self.widget, position)

    def drag_mouse(self, *positions):
        self.move_mouse(positions[0])
        self.qtbot.mousePress(self.widget, LEFT, pos=positions[0])
        for position in positions[1:]:
            self.move_mouse(position)
        self.qtbot.mouseRelease(self.widget, LEFT, pos=positions[-1])

    def select_rows(self, *positions):
        with self.qtbot.waitSignal(self.view.rows_selected) as signal:
            self.drag_mouse(*positions)
        return signal.args[0]

    def send_wheel_event(self, position, notches):
        default_args = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(
            QPointF(position), QPointF(), QPoint(), QPoint(0, 120 * notches), *default_args, False
        )
        QGuiApplication.sendEvent(self.widget, event)


@pytest.fixture
def driver(qtbot):
    return MouseDriver(qtbot)


def test_the_busy_bar_is_visible_during_a_slow_render(driver, qtbot):
    bar, released = driver.view.viewport.busy_bar, threading.Event()
    render_executor.submit(released.wait, 10)
    driver.view.set_figure(make_scatter_figure(300_000))
    assert not bar.isVisible()
    qtbot.waitUntil(bar.isVisible)
    assert not driver.view.is_ready
    released.set()
    qtbot.waitUntil(lambda: driver.view.is_ready)
    assert not bar.isVisible()


@pytest.mark.parametrize("count", [500, 300_000])
def test_a_box_selects_exactly_the_rows_inside(driver, count):
    frame = driver.show_figure(figure := make_scatter_figure(count))
    points, first, last = figure.panels[0].marks[0], driver.to_point(2, 3), driver.to_point(5, 7)
    x_mask = (points.x >= frame.x.to_value(first.x())) & (points.x <= frame.x.to_value(last.x()))
    y_mask = (points.y >= frame.y.to_value(first.y())) & (points.y <= frame.y.to_value(last.y()))
    np.testing.assert_array_equal(driver.select_rows(first, last), points.rows[x_mask & y_mask])
    assert len(driver.select_rows(driver.to_point(0.75, 0.75))) == 0


def test_a_lasso_selects_the_rows_inside_its_outline(driver):
    driver.show_figure(figure := make_scatter_figure(50_000))
    driver.qtbot.mouseClick(driver.view.buttons["lasso"], LEFT)
    is_selected = np.isin(
        2 * np.arange(50_000),
        driver.select_rows(driver.to_point(2, 2), driver.to_point(8, 2), driver.to_point(2, 8)),
    )
    points = figure.panels[0].marks[0]
    edge_distance = np.minimum.reduce([points.x - 2, points.y - 2, 10 - points.x - points.y])
    assert is_selected[edge_distance > 0.04].all()
    assert not is_selected[edge_distance < -0.04].any()


def test_a_histogram_selects_by_value(driver):
    bars = Bars(
        np.array([1.0, 2, 3]), np.array([1.0, 2, 1]), 1, values=np.array([2.0, 1, 3, 2]), rows=np.arange(4)
    )
    driver.show_figure(Figure("bars", "", (Panel(Axis(), Axis(), (bars,)),)))
    assert driver.select_rows(driver.to_point(1.5, 0.5), driver.to_point(2.5, 1)).tolist() == [0, 3]


def test_hovering_shows_the_source_row(driver):
    driver.show_figure(figure := make_scatter_figure(5))
    points = figure.panels[0].marks[0]
    with driver.qtbot.waitSignal(driver.view.cursor_moved) as signal:
        driver.move_mouse(driver.to_point(points.x[3], points.y[3]))
    assert signal.args == pytest.approx([points.x[3], points.y[3]], abs=0.03)
    assert driver.view.item.hit.lines[0] == "Row 7"


def test_zoom_survives_a_refit_but_not_another_figure_or_a_reset(driver):
    initial = driver.show_figure(make_scatter_figure(100)).x
    driver.send_wheel_event(driver.to_point(3, 3), 4)
    zoomed = driver.frame.x
    assert zoomed.high - zoomed.low == pytest.approx((initial.high - initial.low) / 1.25**4)
    assert driver.show_figure(make_scatter_figure(100)).x == zoomed
    driver.qtbot.mouseClick(driver.view.buttons["reset"], LEFT)
    assert driver.frame.x == initial
    driver.qtbot.keyClick(driver.view.viewport, Qt.Key.Key_Plus)
    assert driver.frame.x != initial
    assert driver.show_figure(replace(make_scatter_figure(100), id="other")).x == initial


def test_a_log_axis_is_offered_only_where_no_row_would_vanish(driver):
    points = Points(np.array([1.0, 10, 100]), np.array([-1.0, 0, 1]))
    driver.show_figure(Figure("id", "", (Panel(Axis(), Axis(), (points,)),)))
    x, y = (action for action in driver.view.build_menu().actions() if action.isCheckable())
    assert not y.isEnabled()
    x.trigger()
    first, middle, last = driver.frame.x.to_pixels(points.x)
    assert middle == pytest.approx((first + last) / 2)


def test_a_selection_from_elsewhere_is_painted_and_the_newest_figure_wins(driver):
    driver.show_figure(make_scatter_figure(300_000))
    unselected_image = driver.view.item.rendered.image
    driver.view.set_selection(np.arange(0, 900, 2))
    assert driver.frame and driver.view.item.rendered.image != unselected_image
    driver.view.set_figure(make_scatter_figure(400_000))
    driver.qtbot.wait(1)
    driver.show_figure(last := make_scatter_figure(10))
    assert driver.view.item.rendered.scene.figure is last


def test_a_click_on_a_cell_names_its_pair(driver):
    axis = Axis(categories=("a", "b"))
    driver.show_figure(Figure("id", "", (Panel(axis, axis, (Cells(np.eye(2)),)),)))
    with driver.qtbot.waitSignal(driver.view.cell_clicked) as signal:
        driver.drag_mouse(driver.to_point(1, 0))
    assert signal.args == ["b", "a"]


def test_dragging_rotates_a_surface(driver):
    steps = np.arange(3.0)
    surface = Surface(steps, steps, np.eye(3), "z", Points(steps, steps, np.arange(3)), steps)
    driver.show_figure(Figure("id", "", (Panel(Axis(), Axis(), (surface,)),)))
    before = driver.view.item.rendered
    driver.drag_mouse(driver.to_point(0, 0), driver.to_point(0.5, 0))
    assert driver.frame and driver.view.item.rendered.image != before.image
    assert driver.view.item.current_scene.rotation[1] == before.scene.rotation[1]


def test_hovering_shows_the_text_of_a_tree_node(driver):
    tree = Tree(
        np.array([1, -1, -1]), np.array([2, -1, -1]), ("x ≤ 1", "3", "4"), ("", "", "9 rows"), np.ones(3)
    )
    driver.show_figure(Figure("id", "", (Panel(Axis(), Axis(), (tree,)),)))
    driver.move_mouse(driver.to_point(1, 1))
    driver.qtbot.waitUntil(lambda: driver.view.item.hit is not None)
    assert driver.view.item.hit.lines == ("4", "9 rows")


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<svg"), ("a.PDF", b"%PDF")])
def test_saving(driver, tmp_path, name, start):
    driver.show_figure(make_scatter_figure(100))
    driver.view.save(tmp_path / name)
    driver.qtbot.waitUntil((tmp_path / name).exists)
    assert (tmp_path / name).read_bytes().startswith(start)
    with driver.qtbot.waitSignal(driver.view.failed) as signal:
        driver.view.save(tmp_path / "absent" / name)
    assert "folder does not exist" in signal.args[0]


def test_copying_gives_a_picture_at_twice_the_size(driver):
    driver.show_figure(make_scatter_figure(100))
    driver.view.copy_image()
    driver.qtbot.waitUntil(lambda: QGuiApplication.clipboard().image().width() == 1200)


@pytest.mark.parametrize("kind", ["plain", "log", "surface"])
def test_a_pinned_plot_keeps_its_zoom_and_rotation(qtbot, kind):
    driver, figure = MouseDriver(qtbot), make_scatter_figure(50)
    if kind == "surface":
        steps, points = np.arange(10.0), figure.panels[0].marks[0]
        surface = Surface(steps, steps, np.outer(steps, steps), "z", points, points.x)
        figure = replace(figure, panels=(Panel(Axis("x"), Axis("y"), (surface,)),))
    driver.show_figure(figure)
    driver.view.set_log("x", kind == "log")
    for key in (Qt.Key.Key_Plus, Qt.Key.Key_Left):
        qtbot.waitUntil(lambda: driver.view.is_ready)
        qtbot.keyClick(driver.view.viewport, key)
    with qtbot.waitSignal(driver.view.pin_requested) as pin:
        driver.view.build_menu().actions()[-1].trigger()
    displayed, pinned = driver.view.item.current_scene, make_scene(pin.args[0], LIGHT, show_title=False)
    assert displayed.zoom and (displayed.rotation != DEFAULT_ROTATION) == (kind == "surface")
    assert pinned.rotation == displayed.rotation
    assert [*pinned.get_span(0, "x"), *pinned.get_span(0, "y")] == pytest.approx(
        [*displayed.get_span(0, "x"), *displayed.get_span(0, "y")]
    )
