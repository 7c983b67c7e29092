"""Lays out and draws tick labels, axis titles and gridlines."""

import math
from dataclasses import dataclass, replace

from regstudio.canvas.backends.fonts import measure_text_width, wrap_text
from regstudio.canvas.backends.qpainter import (
    Box,
    Brush,
    DrawingBackend,
    TextStyle,
    draw_text_lines,
    get_line_height,
)
from regstudio.canvas.layout.coordinates import Span, Transform2D
from regstudio.canvas.layout.ticks import compute_ticks
from regstudio.canvas.palette import Palette
from regstudio.plots.figure import Axis

_GAP = 6
_MAX_TICKS = 13
_MIN_VERTICAL_TITLE_HEIGHT = 76
_HORIZONTAL_TITLE_WIDTH = 96
_LABEL_ANGLE = -40.0
_SINE, _COSINE = math.sin(math.radians(-_LABEL_ANGLE)), math.cos(math.radians(_LABEL_ANGLE))


@dataclass(frozen=True)
class AxisLabels:
    values: tuple[float, ...] = ()
    texts: tuple[tuple[str, ...], ...] = ()
    title: tuple[str, ...] = ()
    size: int = 11
    # The extent of the tick labels perpendicular to the axis, in pixels.
    depth: float = 0.0
    is_rotated: bool = False
    title_size: int = 12
    # The width of a y-axis title that is drawn horizontally, or 0 if it is drawn vertically.
    title_width: float = 0.0

    @property
    def margin(self) -> float:
        title = self.title_width or len(self.title) * get_line_height(self.title_size)
        return self.depth + (title + _GAP if title else 0)


def layout_y_labels(axis: Axis, span: Span, height: float, max_width: float, size: int) -> AxisLabels:
    line_height = get_line_height(size)
    ticks = compute_ticks(
        axis,
        span,
        int(height / (line_height - 2)) if axis.categories else min(int(height / 42) + 1, _MAX_TICKS),
    )
    max_lines = min(3, max(1, int(height / max(len(ticks), 1) / line_height)))
    texts = tuple(wrap_text(tick.label, round(max_width), size, max_lines) for tick in ticks)
    width = max((measure_text_width(text, size) for label in texts for text in label), default=0.0)
    # Round up to a multiple of 8 pixels, so that the panel does not jitter as labels change during a drag.
    depth = _GAP + max(8 * math.ceil(width / 8), 24) if ticks else 0
    labels = AxisLabels(tuple(tick.value for tick in ticks), texts, size=size, depth=depth)
    if height >= _MIN_VERTICAL_TITLE_HEIGHT:
        return _with_title(labels, axis.title, height)
    title = wrap_text(
        axis.title, _HORIZONTAL_TITLE_WIDTH, 11, max(1, min(4, int(height / get_line_height(11))))
    )
    longest_width = max((measure_text_width(text, 11) for text in title), default=0.0)
    return replace(labels, title=title, title_size=11, title_width=longest_width)


def _with_title(labels: AxisLabels, title: str, length: float) -> AxisLabels:
    """Add `title`, wrapped to `length` pixels. Reduce the font size rather than break a word."""
    words = title.split()
    size = next(
        (
            size
            for size in (labels.size + 1, 10, 9)
            if all(measure_text_width(word, size) <= length for word in words)
        ),
        10,
    )
    return replace(labels, title=wrap_text(title, math.ceil(length), size, 4), title_size=size)


def layout_x_labels(
    axis: Axis, span: Span, width: float, max_depth: float, left_margin: float, size: int
) -> AxisLabels:
    return _with_title(_layout_x_ticks(axis, span, width, max_depth, left_margin, size), axis.title, width)


def _layout_x_ticks(
    axis: Axis, span: Span, width: float, max_depth: float, left_margin: float, size: int
) -> AxisLabels:
    line_height = get_line_height(size)
    max_ticks = (
        int(width / (line_height + 2)) if axis.categories else min(max(2, int(width / 56)), _MAX_TICKS)
    )
    ticks = compute_ticks(axis, span, max_ticks)
    while (
        not axis.categories
        and max_ticks > 1
        and sum(measure_text_width(t.label, size) + 12 for t in ticks) > width
    ):
        max_ticks -= 1
        ticks = compute_ticks(axis, span, max_ticks)
    values = tuple(tick.value for tick in ticks)
    if not axis.categories:
        return AxisLabels(
            values, tuple((tick.label,) for tick in ticks), (), size, _GAP + line_height if ticks else 0
        )
    slot_width = round(width / max(len(ticks), 1)) - 8
    words = [word for tick in ticks for word in tick.label.split()]
    texts = tuple(wrap_text(tick.label, slot_width, size, 4) for tick in ticks)
    line_count = max(map(len, texts), default=0)
    if line_count <= 3 and (
        slot_width > 110 or all(measure_text_width(word, size) <= slot_width for word in words)
    ):
        return AxisLabels(values, texts, (), size, _GAP + line_height * line_count)
    # A rotated label must also stay within the figure's left edge.
    max_lengths = [
        (left_margin + width * (value - span[0]) / (span[1] - span[0])) / _COSINE for value in values
    ]
    texts = tuple(
        wrap_text(tick.label, round(min(max_depth / _SINE, max_length)), size)
        for tick, max_length in zip(ticks, max_lengths, strict=True)
    )
    longest_width = max((measure_text_width(text, size) for label in texts for text in label), default=0.0)
    return AxisLabels(
        values, texts, (), size, _GAP + line_height / 2 + longest_width * _SINE + 2, is_rotated=True
    )


def draw_grid(
    backend: DrawingBackend, frame: Transform2D, x: tuple[float, ...], y: tuple[float, ...], color: str
) -> None:
    box = frame.box
    vertical = [Box(math.floor(pixel), box.top, 1, box.height) for pixel in frame.x.to_pixels(x).tolist()]
    horizontal = [Box(box.left, math.floor(pixel), box.width, 1) for pixel in frame.y.to_pixels(y).tolist()]
    backend.draw_rects(vertical + horizontal, Brush(color))


def draw_x_labels(
    backend: DrawingBackend,
    frame: Transform2D,
    labels: AxisLabels,
    margin: float,
    palette: Palette,
    edges: Span,
) -> None:
    """Draw the x tick labels and title in `margin` pixels below the panel, between the x pixels `edges`."""
    box, size, line_height = frame.box, labels.size, get_line_height(labels.size)
    next_free_x = -math.inf
    for x, lines in zip(frame.x.to_pixels(labels.values).tolist(), labels.texts, strict=True):
        if labels.is_rotated:
            style = TextStyle(palette.soft_text, size, anchor=1.0, angle=_LABEL_ANGLE)
            backend.draw_text(x + 2, box.bottom + _GAP + 2, "".join(lines), style)
            continue
        half_width = max((measure_text_width(text, size) for text in lines), default=0.0) / 2
        x = min(max(x, edges[0] + half_width), edges[1] - half_width)
        if x - half_width >= next_free_x:
            y = box.bottom + _GAP - 1 + line_height * len(lines) / 2
            draw_text_lines(backend, x, y, lines, TextStyle(palette.soft_text, size, anchor=0.5))
            next_free_x = x + half_width + 3
    y = box.bottom + margin - len(labels.title) * get_line_height(labels.title_size) / 2 - 1
    draw_text_lines(
        backend,
        box.left + box.width / 2,
        y,
        labels.title,
        TextStyle(palette.text, labels.title_size, anchor=0.5),
    )


def draw_y_labels(
    backend: DrawingBackend, frame: Transform2D, labels: AxisLabels, margin: float, palette: Palette
) -> None:
    box, size = frame.box, labels.size
    for y, lines in zip(frame.y.to_pixels(labels.values).tolist(), labels.texts, strict=True):
        y = min(max(y, box.top + 3), box.bottom - 3)
        draw_text_lines(backend, box.left - _GAP, y, lines, TextStyle(palette.soft_text, size, anchor=1.0))
    x, style = box.left - margin, TextStyle(palette.text, labels.title_size)
    if not labels.title_width:
        x += len(labels.title) * get_line_height(labels.title_size) / 2
        style = style._replace(anchor=0.5, angle=-90.0)
    draw_text_lines(backend, x, box.top + box.height / 2, labels.title, style)
