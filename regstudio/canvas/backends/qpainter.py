"""The drawing backend protocol and its QPainter implementation. Units are pixels at 96 dpi."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPen, QPolygonF

from regstudio.canvas.backends.fonts import make_font, measure_text_width, to_single_line
from regstudio.core.arrays import Array

# The distance from the vertical center of a text line to its baseline, as a fraction of the font size.
BASELINE_OFFSET = 0.36
DASH_PATTERN = (5.0, 4.0)


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def contains_point(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def intersects_box(self, other: Box) -> bool:
        overlaps_x = self.left < other.right and other.left < self.right
        return overlaps_x and self.top < other.bottom and other.top < self.bottom


class Brush(NamedTuple):
    color: str
    opacity: float = 1.0


class TextStyle(NamedTuple):
    color: str
    size: int = 11
    bold: bool = False
    # Horizontal alignment at the text position: 0 is left, 0.5 is center and 1 is right.
    anchor: float = 0.0
    angle: float = 0.0


class DrawingBackend(Protocol):
    # Device pixels per unit. Scatter plots are rasterized at this resolution.
    scale: float

    def draw_line(
        self, x: Array, y: Array, brush: Brush, width: float = 1.0, dashed: bool = False
    ) -> None: ...
    def draw_polygon(self, x: Array, y: Array, brush: Brush) -> None: ...
    def draw_rects(self, boxes: Iterable[Box], brush: Brush, radius: float = 0.0) -> None: ...
    def draw_circles(self, x: Array, y: Array, radius: float, brush: Brush) -> None: ...
    def draw_text(self, x: float, y: float, text: str, style: TextStyle) -> None: ...
    def draw_image(self, image: QImage, box: Box, opacity: float = 1.0) -> None: ...
    def clip_to(self, box: Box) -> AbstractContextManager[None]: ...


def draw_text_lines(
    backend: DrawingBackend, x: float, y: float, lines: tuple[str, ...], style: TextStyle
) -> None:
    """Draw horizontal or vertical `lines` of text, with the middle line at (`x`, `y`)."""
    for index, line in enumerate(lines):
        offset = (index - (len(lines) - 1) / 2) * get_line_height(style.size)
        backend.draw_text(*((x + offset, y) if style.angle else (x, y + offset)), line, style)


def get_line_height(size: int) -> int:
    return round(size * 1.25)


def iter_finite_segments(*arrays: Array) -> Iterator[slice]:
    """Return slices of the runs of two or more indices at which all `arrays` are finite."""
    is_finite = np.logical_and.reduce([np.isfinite(array) for array in arrays])
    edges = np.flatnonzero(np.diff(is_finite, prepend=False, append=False)).reshape(-1, 2)
    return (slice(start, end) for start, end in edges.tolist() if end - start > 1)


def make_indexed_image(levels: Array, color_table: list[int]) -> QImage:
    """Return an 8-bit image whose pixels `levels` index `color_table`, a list of up to 256 ARGB colors."""
    pixels = np.ascontiguousarray(levels, dtype=np.uint8)
    height, width = pixels.shape
    image = QImage(pixels.data, width, height, width, QImage.Format.Format_Indexed8).copy()
    image.setColorTable(color_table)
    return image


def to_qpolygon(x: Array, y: Array) -> QPolygonF:
    return QPolygonF(list(map(QPointF, x.tolist(), y.tolist(), strict=True)))


class QtBackend:
    def __init__(self, painter: QPainter, scale: float) -> None:
        self.scale = scale
        self._painter = painter
        self._fonts: dict[tuple[int, bool], QFont] = {}
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)

    def draw_line(self, x: Array, y: Array, brush: Brush, width: float = 1.0, dashed: bool = False) -> None:
        pen = QPen(_to_qcolor(brush), width, c=Qt.PenCapStyle.FlatCap, j=Qt.PenJoinStyle.RoundJoin)
        if dashed:
            pen.setDashPattern([length / width for length in DASH_PATTERN])
        self._painter.setPen(pen)
        points = list(map(QPointF, x.tolist(), y.tolist(), strict=True))
        for segment in iter_finite_segments(x, y):
            # Draw in chunks, because Qt's stroking time is quadratic in the length of a jagged polyline.
            for start in range(segment.start, segment.stop - 1, 200):
                chunk = points[start : min(start + 201, segment.stop)]
                # A zero-length polyline produces a malformed path in a PDF.
                if any(point != chunk[0] for point in chunk):
                    self._painter.drawPolyline(chunk)

    def draw_polygon(self, x: Array, y: Array, brush: Brush) -> None:
        self._set_fill(brush)
        self._painter.drawPolygon(to_qpolygon(x, y))

    def draw_rects(self, boxes: Iterable[Box], brush: Brush, radius: float = 0.0) -> None:
        color = self._set_fill(brush)
        for box in boxes:
            if radius:
                self._painter.drawRoundedRect(QRectF(*box), radius, radius)
            else:
                self._painter.fillRect(QRectF(*box), color)

    def draw_circles(self, x: Array, y: Array, radius: float, brush: Brush) -> None:
        self._set_fill(brush)
        for center in map(QPointF, x.tolist(), y.tolist(), strict=True):
            self._painter.drawEllipse(center, radius, radius)

    def draw_text(self, x: float, y: float, text: str, style: TextStyle) -> None:
        font_key = (style.size, style.bold)
        if font_key not in self._fonts:
            self._fonts[font_key] = make_font(*font_key)
        painter = self._painter
        painter.setFont(self._fonts[font_key])
        painter.setPen(QColor(style.color))
        saved_transform = painter.transform()
        painter.translate(x, y)
        painter.rotate(style.angle)
        start = -style.anchor * measure_text_width(text, *font_key) if style.anchor else 0.0
        painter.drawText(QPointF(start, BASELINE_OFFSET * style.size), to_single_line(text))
        painter.setTransform(saved_transform)

    def draw_image(self, image: QImage, box: Box, opacity: float = 1.0) -> None:
        self._painter.setOpacity(opacity)
        self._painter.drawImage(QRectF(*box), image)
        self._painter.setOpacity(1.0)

    @contextmanager
    def clip_to(self, box: Box) -> Iterator[None]:
        self._painter.save()
        self._painter.setClipRect(QRectF(*box), Qt.ClipOperation.IntersectClip)
        try:
            yield
        finally:
            self._painter.restore()

    def _set_fill(self, brush: Brush) -> QColor:
        color = _to_qcolor(brush)
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(color)
        return color


def _to_qcolor(brush: Brush) -> QColor:
    color = QColor(brush.color)
    color.setAlphaF(brush.opacity)
    return color
