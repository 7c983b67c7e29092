"""A pyqtgraph item that displays the rendered figure and handles mouse interaction."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QPainter

from regstudio.canvas.backends.qpainter import Box, QtBackend
from regstudio.canvas.figure_renderer import RenderedFigure, render_figure
from regstudio.canvas.layout.axis_ranges import SIDES, Side
from regstudio.canvas.layout.panels import PanelLayout
from regstudio.canvas.marks.points import ScatterCache
from regstudio.canvas.scene import DEFAULT_ROTATION, Scene, Selection, make_selection
from regstudio.canvas.widgets import navigation
from regstudio.canvas.widgets.hit_testing import Hit, Outline, find_hit, find_rows_inside, has_row_indices
from regstudio.canvas.widgets.overlay import draw_hit, draw_outline
from regstudio.canvas.widgets.render_scheduler import RenderScheduler
from regstudio.core.arrays import Ints, Mask

Tool = Literal["box", "lasso", "pan", "zoom"]
_HOVER_INTERVAL_MS = 30
_AXIS_HIT_MARGIN = 44


class FigureItem(pg.GraphicsObject):  # type: ignore[misc]
    rows_selected = Signal(object)
    cell_clicked = Signal(str, str)
    cursor_moved = Signal(float, float)
    painted = Signal()
    busy_changed = Signal(bool)

    def __init__(self) -> None:
        super().__init__()
        self.tool: Tool = "box"
        self.current_scene: Scene | None = None
        self.rendered: RenderedFigure | None = None
        self.hit: Hit | None = None
        self._box = Box(0, 0, 0, 0)
        self._pixel_ratio = 1.0
        self._is_stale = False
        self._cursor_position: QPointF | None = None
        self._dragged_panel: PanelLayout | None = None
        self._outline: Outline | None = None
        self._extends_selection = False
        self._scheduler = RenderScheduler(self)
        self._scheduler.finished.connect(self._on_render_finished)
        self._scheduler.busy_changed.connect(self.busy_changed)
        # Coalesce consecutive changes, such as a figure and its selection, into one render.
        self._render_timer = QTimer(self, singleShot=True, interval=0)
        self._render_timer.timeout.connect(self._request_render)
        self._hover_timer = QTimer(self, singleShot=True, interval=_HOVER_INTERVAL_MS)
        self._hover_timer.timeout.connect(self._update_hover)

    @property
    def is_ready(self) -> bool:
        return not (self._is_stale or self._scheduler.is_busy)

    def show_scene(self, scene: Scene | None) -> None:
        self.current_scene, self.hit, self._is_stale = scene, None, scene is not None
        if scene is None:
            self.rendered = None
            self.update()
        self._render_timer.start()

    def set_size(self, width: int, height: int, pixel_ratio: float) -> None:
        """Set the size in pixels. A zero size, as for a hidden view, defers rendering."""
        if (width, height, pixel_ratio) != (self._box.width, self._box.height, self._pixel_ratio):
            self.prepareGeometryChange()
            self._box, self._pixel_ratio = Box(0, 0, width, height), pixel_ratio
            self.show_scene(self.current_scene)

    def reset_view(self) -> None:
        if self.current_scene is not None:
            self.show_scene(replace(self.current_scene, zoom={}, rotation=DEFAULT_ROTATION))

    def navigate_panels(self, factor: float = 1.0, dx: float = 0.0, dy: float = 0.0) -> None:
        """Zoom every panel by `factor`, or pan or rotate it by (`dx`, `dy`) pixels, for keyboard input."""
        scene, visited_keys = self.current_scene, set[object]()
        if scene is None:
            return
        for layout in self._get_panels():
            # Panels of a matrix share their axes, and each axis moves once.
            sides = tuple(
                side for side in SIDES if scene.get_zoom_key(layout.index, side) not in visited_keys
            )
            visited_keys |= {scene.get_zoom_key(layout.index, side) for side in SIDES}
            box = layout.frame.box
            if factor != 1:
                center = box.left + box.width / 2, box.top + box.height / 2
                scene = navigation.zoom_scene(scene, layout, factor, *center, sides)
            elif navigation.can_rotate(layout):
                scene = navigation.rotate_scene(scene, dx, dy)
            else:
                scene = navigation.pan_scene(scene, layout, dx * ("x" in sides), dy * ("y" in sides))
        self.show_scene(scene)

    def zoom_at(self, position: QPointF, factor: float) -> bool:
        """Zoom the panel or the single axis at `position`. Return whether either is at that position."""
        x, y = position.x(), position.y()
        targets: list[tuple[PanelLayout, tuple[Side, ...]]] = []
        for layout in self._get_panels():
            box = layout.frame.box
            y_axis_box = Box(box.left - layout.left_margin, box.top, layout.left_margin, box.height)
            if box.contains_point(x, y):
                targets.insert(0, (layout, SIDES))
            elif Box(box.left, box.bottom, box.width, _AXIS_HIT_MARGIN).contains_point(x, y):
                targets.append((layout, ("x",)))
            elif y_axis_box.contains_point(x, y):
                targets.append((layout, ("y",)))
        if targets and self.current_scene is not None:
            self.show_scene(
                navigation.zoom_scene(self.current_scene, targets[0][0], factor, x, y, targets[0][1])
            )
        return bool(targets)

    def boundingRect(self) -> QRectF:
        return QRectF(*self._box)

    def paint(self, painter: QPainter, *_: object) -> None:
        if self.rendered is None:
            return
        painter.drawImage(QPointF(0, 0), self.rendered.image)
        backend, palette = QtBackend(painter, self._pixel_ratio), self.rendered.scene.palette
        if self._outline is not None:
            draw_outline(backend, self._outline, palette.accent if self.tool == "zoom" else palette.selection)
        elif self.hit is not None:
            draw_hit(backend, self.hit, self._box, palette)

    def hoverEvent(self, event: Any) -> None:
        self._cursor_position = None if event.isExit() or event.buttons() else QPointF(event.pos())
        if not self._hover_timer.isActive():
            self._hover_timer.start()

    def mouseClickEvent(self, event: Any) -> None:
        layout = self._find_panel_at(event.pos())
        if event.button() != Qt.MouseButton.LeftButton or layout is None or self.current_scene is None:
            return
        event.accept()
        if event.double():
            self.reset_view()
            return
        hit = (
            None
            if layout.panel.column_pair
            else find_hit(layout, event.pos().x(), event.pos().y(), self.current_scene.rotation)
        )
        if pair := layout.panel.column_pair or (hit and hit.column_pair):
            self.cell_clicked.emit(*pair)
        elif has_row_indices(layout.panel):
            self._extends_selection = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            rows = np.array([] if hit is None or hit.row is None else [hit.row], np.intp)
            self._select_rows([(rows, np.ones(len(rows), bool))])

    def mouseDragEvent(self, event: Any) -> None:
        if event.isStart():
            self._dragged_panel = self._find_panel_at(event.buttonDownPos())
            self._extends_selection = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        scene, layout = self.current_scene, self._dragged_panel
        if scene is None or layout is None or layout.index >= len(scene.figure.panels):
            return
        event.accept()
        is_left_button = event.button() == Qt.MouseButton.LeftButton
        delta = event.pos() - event.lastPos()
        if (
            is_left_button
            and navigation.can_rotate(layout)
            and self.tool in ("box", "pan")
            and not self._extends_selection
        ):
            self.show_scene(navigation.rotate_scene(scene, delta.x(), delta.y()))
        elif is_left_button and (
            self.tool == "zoom" or (self.tool != "pan" and has_row_indices(layout.panel))
        ):
            self._drag_outline(event, scene, layout)
        else:
            self.show_scene(navigation.pan_scene(scene, layout, delta.x(), delta.y()))

    def _drag_outline(self, event: Any, scene: Scene, layout: PanelLayout) -> None:
        box = layout.frame.box
        start, current = (
            (min(max(position.x(), box.left), box.right), min(max(position.y(), box.top), box.bottom))
            for position in (event.buttonDownPos(), event.pos())
        )
        previous_points = self._outline.points if self._outline and self.tool == "lasso" else (start,)
        outline = Outline((*previous_points, current), self.tool == "lasso")
        self._outline = None if event.isFinish() else outline
        self.update()
        if self.tool == "zoom":
            if event.isFinish() and min(outline.box.width, outline.box.height) > 4:
                self.show_scene(navigation.zoom_to_box(scene, layout, outline.box))
        elif event.isFinish():
            self._select_rows(find_rows_inside(layout, outline, scene.rotation))
        else:
            self.show_scene(scene)

    def _select_rows(self, row_masks: list[tuple[Ints, Mask]]) -> None:
        if self.current_scene is not None:
            rows = Selection(self._get_retained_rows(), row_masks).rows
            self.show_scene(replace(self.current_scene, selection=make_selection(rows)))
            self.rows_selected.emit(rows)

    def _get_retained_rows(self) -> Ints:
        """Return the current selection if Shift extends it, or else no rows."""
        selection = self.current_scene.selection if self.current_scene and self._extends_selection else None
        return np.empty(0, np.intp) if selection is None else selection.rows

    def _get_panels(self) -> list[PanelLayout]:
        """Return the rendered panel layouts, or [] while the image is still that of another figure."""
        if self.rendered is None or self.current_scene is None:
            return []
        rendered, current = self.rendered.scene.figure, self.current_scene.figure
        return (
            self.rendered.panels
            if (rendered.id, len(rendered.panels)) == (current.id, len(current.panels))
            else []
        )

    def _find_panel_at(self, position: QPointF) -> PanelLayout | None:
        return next(
            (
                layout
                for layout in self._get_panels()
                if layout.frame.box.contains_point(position.x(), position.y())
            ),
            None,
        )

    def _request_render(self) -> None:
        scene, box, ratio = self.current_scene, self._box, self._pixel_ratio
        retained_rows = self._get_retained_rows()
        if scene is None or box.width < 2 or box.height < 2:
            return
        layout, outline = self._dragged_panel, None if self.tool == "zoom" else self._outline

        def render_job(scatter_cache: ScatterCache) -> RenderedFigure:
            brushed = scene
            if layout is not None and outline is not None:
                brushed = replace(
                    scene,
                    selection=Selection(retained_rows, find_rows_inside(layout, outline, scene.rotation)),
                )
            return render_figure(brushed, int(box.width), int(box.height), ratio, scatter_cache)

        self._is_stale = False
        self._scheduler.schedule_render(render_job, scene.figure)

    def _on_render_finished(self, rendered: RenderedFigure) -> None:
        if self.current_scene is not None:
            self.rendered = rendered
            self.update()
            self.painted.emit()

    def _update_hover(self) -> None:
        hit, position = None, self._cursor_position
        layout = None if position is None else self._find_panel_at(position)
        if position is not None and layout is not None and self.current_scene is not None:
            x, y = position.x(), position.y()
            hit = find_hit(layout, x, y, self.current_scene.rotation)
            self.cursor_moved.emit(layout.frame.x.to_value(x), layout.frame.y.to_value(y))
        if layout is not None and (layout.panel.column_pair or (hit and hit.column_pair)):
            self.setCursor(Qt.CursorShape.PointingHandCursor)
        elif layout is not None and (self.tool == "pan" or navigation.can_rotate(layout)):
            self.setCursor(Qt.CursorShape.OpenHandCursor)
        else:
            self.unsetCursor()
        if hit != self.hit:
            self.hit = hit
            self.update()
