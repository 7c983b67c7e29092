"""Finds the rows inside a selection outline, and the mark under the cursor for a tooltip."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter

from regstudio.canvas.backends.qpainter import Box, to_qpolygon
from regstudio.canvas.layout.coordinates import Transform2D, compute_padded_shape, iter_blocks
from regstudio.canvas.layout.panels import PanelLayout
from regstudio.canvas.layout.ticks import format_axis_value
from regstudio.canvas.marks.basic import compute_bar_boxes, compute_box_half_width
from regstudio.canvas.marks.heatmap import compute_cell_edges
from regstudio.canvas.marks.surface import project_surface_points
from regstudio.canvas.marks.tree import compute_node_boxes
from regstudio.canvas.scene import Rotation
from regstudio.core import formatting
from regstudio.core.arrays import Array, Ints, Mask
from regstudio.core.task import Task
from regstudio.plots import figure as marks
from regstudio.plots.figure import Axis

_HIT_RADIUS = 7
_BOX_STATISTIC_NAMES = ("Lower whisker", "First quartile", "Median", "Third quartile", "Upper whisker")


@dataclass(frozen=True)
class Outline:
    """A drag path in pixels: a box from the first point to the last, or a lasso through all points."""

    points: tuple[tuple[float, float], ...]
    is_lasso: bool = False

    @property
    def box(self) -> Box:
        corners = np.array(self.points if self.is_lasso else (self.points[0], self.points[-1]))
        return Box(*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist())


@dataclass(frozen=True)
class Hit:
    lines: tuple[str, ...]
    # The area to highlight. A zero-size box denotes a point.
    box: Box
    row: int | None = None
    # The names of the columns that a click opens.
    column_pair: tuple[str, str] | None = None


def has_row_indices(panel: marks.Panel) -> bool:
    return any(
        getattr(mark.points if isinstance(mark, marks.Surface) else mark, "rows", None) is not None
        for mark in panel.marks
    )


def find_rows_inside(layout: PanelLayout, outline: Outline, rotation: Rotation) -> list[tuple[Ints, Mask]]:
    """Return (rows, inside mask) for each mark. Every row is tested, regardless of the rendering mode."""
    frame, box = layout.frame, outline.box
    row_masks = [
        (
            mark.rows,
            _mask_in_lasso(outline, frame, mark)
            if outline.is_lasso
            else frame.mask_inside(mark.x, mark.y, box),
        )
        for mark, _ in _iter_point_marks(layout, rotation)
        if mark.rows is not None
    ]
    for bars in layout.panel.marks:
        if isinstance(bars, marks.Bars) and bars.rows is not None and bars.values is not None:
            row_masks.append((bars.rows, frame.x.mask_between(bars.values, box.left, box.right)))
    return row_masks


def find_hit(layout: PanelLayout, x: float, y: float, rotation: Rotation) -> Hit | None:
    panel, frame = layout.panel, layout.frame
    if hit := _find_point_hit(layout, x, y, rotation):
        return hit
    for mark in reversed(panel.marks):
        match mark:
            case marks.Cells():
                hit = _find_cell_hit(mark, panel, frame, x, y)
            case marks.Bars():
                hit = _find_bar_hit(mark, panel, frame, x, y)
            case marks.Boxes():
                hit = _find_box_hit(mark, panel, frame, x, y)
            case marks.Intervals():
                hit = _find_interval_hit(mark, panel, frame, x, y)
            case marks.Tree():
                hit = _find_node_hit(mark, frame, x, y)
            case marks.Line() if (
                nearest := _find_nearest(frame, mark.x, mark.y, x, y)
            ) and not mark.translucent:
                value_lines = (
                    _format_labeled_value(panel.x, mark.x[nearest[1]]),
                    _format_labeled_value(panel.y, mark.y[nearest[1]]),
                )
                hit = Hit((*filter(None, [mark.label]), *value_lines), nearest[2])
        if hit:
            return hit
    return None


def _iter_point_marks(
    layout: PanelLayout, rotation: Rotation
) -> Iterator[tuple[marks.Points, marks.Surface | None]]:
    for mark in layout.panel.marks:
        if isinstance(mark, marks.Points):
            yield mark, None
        elif isinstance(mark, marks.Surface):
            yield project_surface_points(mark, layout.frame, rotation), mark


def _mask_in_lasso(outline: Outline, frame: Transform2D, points: marks.Points) -> Mask:
    """Rasterize the lasso at half-pixel resolution, so that testing a point is one array lookup."""
    box, cell_size = outline.box, 0.5
    rows, columns = compute_padded_shape(box, cell_size)
    image = QImage(columns, rows, QImage.Format.Format_Alpha8)
    image.fill(0)
    corners = (np.array(outline.points) - box[:2]) / cell_size + 1
    with QPainter(image) as painter:
        painter.setClipRect(1, 1, columns - 2, rows - 2)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(Qt.GlobalColor.black)
        painter.drawPolygon(to_qpolygon(corners[:, 0], corners[:, 1]), Qt.FillRule.WindingFill)
    filled = np.frombuffer(image.constBits(), np.uint8).reshape(rows, -1)[:, :columns] > 0
    inside = np.empty(len(points.x), bool)

    def test_block(block: slice, task: Task) -> None:
        inside[block] = filled.take(
            frame.compute_cell_indices(points.x[block], points.y[block], box, cell_size)
        )

    Task().map(test_block, iter_blocks(len(inside)))
    return inside


def _format_labeled_value(axis: Axis, value: float, default_name: str = "") -> str:
    name = axis.title or default_name
    return f"{name}: " * bool(name) + format_axis_value(axis, float(value))


def _find_nearest(
    frame: Transform2D, xs: Array, ys: Array, x: float, y: float
) -> tuple[float, int, Box] | None:
    """Return the squared distance, index and position of the nearest point within `_HIT_RADIUS`, or None."""
    indices = np.flatnonzero(
        frame.mask_inside(xs, ys, Box(x - _HIT_RADIUS, y - _HIT_RADIUS, 2 * _HIT_RADIUS, 2 * _HIT_RADIUS))
    )
    if len(indices) == 0:
        return None
    pixel_x, pixel_y = frame.x.to_pixels(xs[indices]), frame.y.to_pixels(ys[indices])
    distances = (pixel_x - x) ** 2 + (pixel_y - y) ** 2
    best = int(distances.argmin())
    return float(distances[best]), int(indices[best]), Box(float(pixel_x[best]), float(pixel_y[best]), 0, 0)


def _find_point_hit(layout: PanelLayout, x: float, y: float, rotation: Rotation) -> Hit | None:
    panel, min_distance, hit = layout.panel, math.inf, None
    for mark, surface in _iter_point_marks(layout, rotation):
        if (nearest := _find_nearest(layout.frame, mark.x, mark.y, x, y)) and nearest[0] <= min_distance:
            min_distance, index, box = nearest
            row = None if mark.rows is None else int(mark.rows[index])
            heading = " · ".join(filter(None, ["" if row is None else f"Row {row + 1:,}", mark.label]))
            source = surface.points if surface else mark
            lines = [
                heading,
                _format_labeled_value(panel.x, source.x[index]),
                _format_labeled_value(panel.y, source.y[index]),
            ]
            if surface:
                lines.append(_format_labeled_value(Axis(surface.z_title), surface.point_z[index]))
            hit = Hit(tuple(filter(None, lines)), box, row)
    return hit


def _find_cell_hit(
    mark: marks.Cells, panel: marks.Panel, frame: Transform2D, x: float, y: float
) -> Hit | None:
    x_edges, y_edges = compute_cell_edges(mark)
    column, row = (
        math.floor((value - edges[0]) / (edges[1] - edges[0]))
        if len(edges) > 1 and edges[1] != edges[0]
        else -1
        for value, edges in ((frame.x.to_value(x), x_edges), (frame.y.to_value(y), y_edges))
    )
    if not (0 <= row < mark.values.shape[0] and 0 <= column < mark.values.shape[1]):
        return None
    left, right = sorted(frame.x.to_pixels(x_edges[column : column + 2]).tolist())
    top, bottom = sorted(frame.y.to_pixels(y_edges[row : row + 2]).tolist())
    center = float(x_edges[column : column + 2].mean()), float(y_edges[row : row + 2].mean())
    x_value = round(center[0]) if panel.x.is_integer else center[0]
    lines = list(
        panel.column_pair
        or (_format_labeled_value(panel.y, center[1]), _format_labeled_value(panel.x, x_value))
    )
    lines.append(_format_labeled_value(Axis(mark.label), mark.values[row, column]))
    if mark.counts is not None:
        lines.append(formatting.format_count(int(mark.counts[row, column]), "row"))
    is_categorical = panel.x.categories and panel.y.categories
    pair = (
        (format_axis_value(panel.x, center[0]), format_axis_value(panel.y, center[1]))
        if is_categorical
        else None
    )
    return Hit(tuple(lines), Box(left, top, right - left, bottom - top), column_pair=pair)


def _find_bar_hit(mark: marks.Bars, panel: marks.Panel, frame: Transform2D, x: float, y: float) -> Hit | None:
    boxes = compute_bar_boxes(mark, frame)
    is_inside = (boxes[:, :2] - 2 <= (x, y)) & (boxes[:, :2] + boxes[:, 2:] + 2 >= (x, y))
    if len(hit_indices := np.flatnonzero(is_inside.all(axis=1))) == 0:
        return None
    bar = int(hit_indices[0])
    position_axis, value_axis = (panel.y, panel.x) if mark.horizontal else (panel.x, panel.y)
    position_text = _format_labeled_value(position_axis, mark.position[bar])
    if mark.values is not None and not position_axis.categories:
        half_width = np.broadcast_to(mark.width, mark.position.shape)[bar] / 2
        lower_text = _format_labeled_value(position_axis, mark.position[bar] - half_width)
        upper_text = format_axis_value(position_axis, mark.position[bar] + half_width)
        position_text = f"{lower_text} to {upper_text}"
    size = mark.end[bar] - (0 if mark.start is None else mark.start[bar])
    value_text = _format_labeled_value(value_axis if value_axis.ticks else Axis("Rows"), size)
    return Hit(tuple(filter(None, [position_text, mark.label, value_text])), Box(*boxes[bar].tolist()))


def _find_box_hit(
    mark: marks.Boxes, panel: marks.Panel, frame: Transform2D, x: float, y: float
) -> Hit | None:
    half_width = compute_box_half_width(mark, frame)
    for position, summary in zip(mark.position.tolist(), mark.summary, strict=True):
        top, bottom = frame.y.to_pixels(summary[[4, 0]]).tolist()
        box = Box(frame.x.to_pixel(position) - half_width, top - 2, 2 * half_width, bottom - top + 4)
        if box.contains_point(x, y):
            heading = " · ".join(filter(None, [format_axis_value(panel.x, position), mark.label]))
            value_lines = [
                f"{name}: {format_axis_value(panel.y, float(value))}"
                for name, value in zip(_BOX_STATISTIC_NAMES, summary, strict=True)
            ]
            return Hit((heading, *value_lines[::-1]), box)
    return None


def _find_interval_hit(
    mark: marks.Intervals, panel: marks.Panel, frame: Transform2D, x: float, y: float
) -> Hit | None:
    centers = (mark.center, mark.position) if mark.horizontal else (mark.position, mark.center)
    if (nearest := _find_nearest(frame, *centers, x, y)) is None:
        return None
    _, index, box = nearest
    position_axis, value_axis = (panel.y, panel.x) if mark.horizontal else (panel.x, panel.y)
    range_text = " to ".join(
        format_axis_value(value_axis, float(bound[index])) for bound in (mark.lower, mark.upper)
    )
    return Hit(
        (
            _format_labeled_value(position_axis, mark.position[index]),
            _format_labeled_value(value_axis, mark.center[index]),
            range_text,
        ),
        box,
    )


def _find_node_hit(tree: marks.Tree, frame: Transform2D, x: float, y: float) -> Hit | None:
    node_x, node_y, width, height = compute_node_boxes(tree, frame)
    hit_indices = np.flatnonzero((np.abs(node_x - x) <= width / 2) & (np.abs(node_y - y) <= height / 2 + 1))
    if len(hit_indices) == 0:
        return None
    node = int(hit_indices[0])
    box = Box(float(node_x[node]) - width / 2, float(node_y[node]) - height / 2, width, height)
    return Hit(tuple(filter(None, [tree.titles[node], tree.details[node]])), box)
