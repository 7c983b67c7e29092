"""Draws the selection outline and the hover tooltip over the rendered figure."""

import numpy as np

from regstudio.canvas.backends.fonts import measure_text_width, wrap_text
from regstudio.canvas.backends.qpainter import Box, Brush, DrawingBackend, TextStyle
from regstudio.canvas.palette import Palette, blend_colors
from regstudio.canvas.widgets.hit_testing import Hit, Outline
from regstudio.core.arrays import Array

_LINE_HEIGHT = 16


def draw_outline(backend: DrawingBackend, outline: Outline, color: str) -> None:
    x, y = (
        np.array([*outline.points, outline.points[0]]).T
        if outline.is_lasso
        else _to_closed_polygon(outline.box)
    )
    backend.draw_polygon(x, y, Brush(color, 0.08))
    backend.draw_line(x, y, Brush(color), 1.0)


def draw_hit(backend: DrawingBackend, hit: Hit, bounds: Box, palette: Palette) -> None:
    target = hit.box
    if target.width or target.height:
        x, y = _to_closed_polygon(target)
        backend.draw_line(x, y, Brush(palette.text, 0.8), 1.0)
    else:
        angles = np.linspace(0, 2 * np.pi, 25)
        backend.draw_line(
            target.left + 5.5 * np.cos(angles), target.top + 5.5 * np.sin(angles), Brush(palette.text), 1.6
        )
    max_width = round(min(bounds.width - 24, 380))
    lines = [
        (line, index == 0)
        for index, text in enumerate(hit.lines)
        for line in wrap_text(text, max_width, 11, 4, index == 0)
    ]
    width = max((measure_text_width(line, 11, bold) for line, bold in lines), default=0.0) + 18
    height = _LINE_HEIGHT * len(lines) + 12
    left = target.right + 12 if target.right + 12 + width < bounds.right else target.left - 12 - width
    left = max(2.0, min(left, bounds.right - width - 2))
    top = max(2.0, min(target.top + 10, bounds.bottom - height - 2))
    backend.draw_rects(
        [Box(left, top, width, height)],
        Brush(blend_colors(palette.text, palette.background, 0.06), 0.95),
        6.0,
    )
    for index, (line, bold) in enumerate(lines):
        backend.draw_text(
            left + 9, top + 6 + _LINE_HEIGHT * (index + 0.5), line, TextStyle(palette.background, 11, bold)
        )


def _to_closed_polygon(box: Box) -> Array:
    return np.array(
        [
            [box.left, box.right, box.right, box.left, box.left],
            [box.top, box.top, box.bottom, box.bottom, box.top],
        ]
    )
