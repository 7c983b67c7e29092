"""Lays out and draws the legend in rows above the panels, so that it covers no data."""

from typing import NamedTuple

import numpy as np

from regstudio.canvas.backends.fonts import measure_text_width, wrap_text
from regstudio.canvas.backends.qpainter import Box, Brush, DrawingBackend, TextStyle
from regstudio.canvas.marks.basic import BAND_OPACITY
from regstudio.canvas.palette import Palette
from regstudio.plots.figure import Band, Bars, Boxes, Figure, Intervals, Line, Points, Rule, Surface

ROW_HEIGHT = 17
_SWATCH_WIDTH = 20
_MAX_ROWS = 4
LabeledMark = Points | Line | Band | Bars | Boxes | Intervals | Rule


class LegendEntry(NamedTuple):
    # None for the final "and N more" entry.
    mark: LabeledMark | None
    text: str
    left: float
    row: int


def build_legend_entries(figure: Figure, width: float) -> list[LegendEntry]:
    marks: dict[str, LabeledMark] = {}
    for panel in figure.panels:
        for panel_mark in panel.marks:
            mark = panel_mark.points if isinstance(panel_mark, Surface) else panel_mark
            if isinstance(mark, LabeledMark) and mark.label:
                marks.setdefault(mark.label, mark)
    entries, left, row = list[LegendEntry](), 0.0, 0
    for label, mark in marks.items():
        text = "".join(wrap_text(label, round(width - _SWATCH_WIDTH), 11))
        entry_width = _SWATCH_WIDTH + measure_text_width(text, 11)
        if left and left + entry_width > width:
            left, row = 0.0, row + 1
        if row == _MAX_ROWS:
            last = entries.pop()
            return [
                *entries,
                LegendEntry(None, f"and {len(marks) - len(entries):,} more", last.left, last.row),
            ]
        entries.append(LegendEntry(mark, text, left, row))
        left += entry_width + 14
    return entries


def compute_legend_height(entries: list[LegendEntry]) -> int:
    return (entries[-1].row + 1) * ROW_HEIGHT + 5 if entries else 0


def draw_legend(
    backend: DrawingBackend, entries: list[LegendEntry], left: float, top: float, palette: Palette
) -> None:
    for mark, text, offset, row in entries:
        x, y = left + offset, top + (row + 0.5) * ROW_HEIGHT - 1
        backend.draw_text(x + _SWATCH_WIDTH * (mark is not None), y, text, TextStyle(palette.soft_text))
        if mark is None:
            continue
        color = palette.resolve_color(mark.color)
        if isinstance(mark, Line | Rule):
            is_dashed = isinstance(mark, Rule) or mark.dashed
            is_translucent = isinstance(mark, Line) and mark.translucent
            brush, width = (
                Brush(color, 0.5 if is_translucent else 1.0),
                1.3 if is_dashed or is_translucent else 2.0,
            )
            backend.draw_line(np.array([x, x + 15]), np.array([y, y]), brush, width, is_dashed)
        elif isinstance(mark, Points | Intervals):
            backend.draw_circles(np.array([x + 10]), np.array([y]), 4.0, Brush(color))
        else:
            opacity = 1.5 * BAND_OPACITY if isinstance(mark, Band) else 0.82
            backend.draw_rects([Box(x + 4, y - 5, 11, 10)], Brush(color, opacity), 2.0)
