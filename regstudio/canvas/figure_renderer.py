"""Paints a scene on a drawing backend, for the screen and for every export format."""

from typing import NamedTuple

from PySide6.QtGui import QImage, QPainter

from regstudio.canvas.backends.fonts import register_fonts, wrap_text
from regstudio.canvas.backends.qpainter import (
    Box,
    Brush,
    DrawingBackend,
    QtBackend,
    TextStyle,
    draw_text_lines,
    get_line_height,
)
from regstudio.canvas.layout.axes import draw_grid, draw_x_labels, draw_y_labels
from regstudio.canvas.layout.legend import build_legend_entries, compute_legend_height, draw_legend
from regstudio.canvas.layout.panels import PANEL_TITLE_SIZE, PanelLayout, is_diagram, layout_panels
from regstudio.canvas.marks import basic
from regstudio.canvas.marks.heatmap import draw_cells, draw_colorbar, find_colorbar_mark
from regstudio.canvas.marks.points import ScatterCache, draw_points
from regstudio.canvas.marks.surface import draw_surface
from regstudio.canvas.marks.tree import draw_tree
from regstudio.canvas.palette import blend_colors
from regstudio.canvas.scene import Scene
from regstudio.plots import figure as marks
from regstudio.session.gil_throttle import GIL_THROTTLE

_MARGIN = 6
# Filled areas are drawn first, then points, then the marks that must stay legible above them.
_Z_ORDERS = {marks.Cells: 0, marks.Band: 1, marks.Bars: 2, marks.Boxes: 2, marks.Points: 3, marks.Rule: 4}


class RenderedFigure(NamedTuple):
    image: QImage
    scene: Scene
    panels: list[PanelLayout]


def render_figure(
    scene: Scene, width: int, height: int, scale: float, scatter_cache: ScatterCache | None = None
) -> RenderedFigure:
    register_fonts()
    image = QImage(max(1, round(width * scale)), max(1, round(height * scale)), QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(scale)
    image.fill(scene.palette.background)
    with QPainter(image) as painter:
        panels = paint_scene(QtBackend(painter, scale), scene, Box(0, 0, width, height), scatter_cache)
    return RenderedFigure(image, scene, panels)


def paint_scene(
    backend: DrawingBackend, scene: Scene, box: Box, scatter_cache: ScatterCache | None = None
) -> list[PanelLayout]:
    figure, palette = scene.figure, scene.palette
    backend.draw_rects([box], Brush(palette.background))
    margin = 2 * _MARGIN if scene.show_title else _MARGIN
    left, top = box.left + margin, box.top + margin
    width, bottom = box.width - 2 * margin, box.bottom - margin
    if scene.show_title:
        title, caption = wrap_text(figure.title, width, 14, 3, True), wrap_text(figure.caption, width, 11, 5)
        title_height, caption_height = len(title) * get_line_height(14), len(caption) * get_line_height(11)
        draw_text_lines(backend, left, top + title_height / 2, title, TextStyle(palette.text, 14, True))
        draw_text_lines(backend, left, bottom - caption_height / 2, caption, TextStyle(palette.soft_text))
        top, bottom = top + title_height + _MARGIN, bottom - caption_height - _MARGIN
    entries = build_legend_entries(figure, width)
    draw_legend(backend, entries, left, top, palette)
    top += compute_legend_height(entries)
    panels = layout_panels(scene, Box(left, top, width - 2, bottom - top))
    for layout in panels:
        GIL_THROTTLE.yield_to_gui()
        _draw_axes(backend, layout, scene, box)
        with backend.clip_to(layout.frame.box):
            _draw_marks(backend, layout, scene, {} if scatter_cache is None else scatter_cache)
    return panels


def _draw_axes(backend: DrawingBackend, layout: PanelLayout, scene: Scene, figure_box: Box) -> None:
    panel, frame, palette, box = layout.panel, layout.frame, scene.palette, layout.frame.box
    title_y = box.top - 4 - len(layout.title) * get_line_height(PANEL_TITLE_SIZE) / 2
    draw_text_lines(backend, box.left, title_y, layout.title, TextStyle(palette.text, PANEL_TITLE_SIZE, True))
    if is_diagram(panel):
        return
    if scene.figure.is_matrix:
        backend.draw_rects([box], Brush(blend_colors(palette.background, palette.grid, 0.5)))
    elif not any(isinstance(mark, marks.Cells) for mark in panel.marks):
        x, y = (
            () if axis.categories else labels.values
            for axis, labels in ((panel.x, layout.x_labels), (panel.y, layout.y_labels))
        )
        # Intervals have no bar, so a gridline connects each category label to its marker.
        has_guides = any(isinstance(mark, marks.Intervals) for mark in panel.marks)
        draw_grid(backend, frame, x, layout.y_labels.values if has_guides else y, palette.grid)
        edges = [Box(box.left - 1, box.bottom, box.width + 1, 1), Box(box.left - 1, box.top, 1, box.height)]
        backend.draw_rects(edges, Brush(palette.axis))
    limits = (
        (box.left + 2, box.right - 2)
        if scene.figure.is_matrix
        else (figure_box.left, min(figure_box.right - 1, box.right + 10))
    )
    draw_x_labels(
        backend,
        frame,
        layout.x_labels,
        layout.bottom_margin if scene.figure.is_matrix else layout.x_labels.margin,
        palette,
        limits,
    )
    draw_y_labels(backend, frame, layout.y_labels, layout.left_margin, palette)
    if cells := find_colorbar_mark(panel):
        draw_colorbar(backend, cells, box, palette)


def _draw_marks(
    backend: DrawingBackend, layout: PanelLayout, scene: Scene, scatter_cache: ScatterCache
) -> None:
    panel, frame, palette = layout.panel, layout.frame, scene.palette
    points = [mark for mark in panel.marks if isinstance(mark, marks.Points)]
    is_dense = sum(len(mark.x) for mark in points) > 300
    for mark in sorted(panel.marks, key=lambda mark: _get_z_order(mark, is_dense)):
        GIL_THROTTLE.yield_to_gui()
        match mark:
            case marks.Points() if mark is points[0]:
                draw_points(backend, points, frame, scene, scatter_cache, layout.index)
            case marks.Line():
                basic.draw_line(backend, mark, frame, palette, is_dense)
            case marks.Band():
                basic.draw_band(backend, mark, frame, palette)
            case marks.Bars():
                basic.draw_bars(backend, mark, frame, palette, scene.selection)
            case marks.Boxes():
                basic.draw_boxes(backend, mark, frame, palette)
            case marks.Intervals():
                basic.draw_intervals(backend, mark, frame, palette)
            case marks.Rule():
                basic.draw_rule(backend, mark, frame, palette, is_dense)
            case marks.Cells():
                draw_cells(backend, mark, frame, palette)
            case marks.Tree():
                draw_tree(backend, mark, frame, palette)
            case marks.Surface():
                draw_surface(backend, mark, panel, frame, scene)
    basic.draw_texts(backend, [mark for mark in panel.marks if isinstance(mark, marks.Text)], frame, palette)


def _get_z_order(mark: marks.Mark, is_dense: bool) -> float:
    if isinstance(mark, marks.Line) and mark.translucent:
        return 2.5
    # Dense points would hide a band that is drawn below them.
    return 3.5 if is_dense and isinstance(mark, marks.Band) else _Z_ORDERS.get(type(mark), 5)
