"""Draws heatmaps and their color bars."""

from functools import lru_cache

import numpy as np

from regstudio.canvas.backends.fonts import measure_text_width, wrap_text
from regstudio.canvas.backends.qpainter import (
    Box,
    Brush,
    DrawingBackend,
    TextStyle,
    draw_text_lines,
    make_indexed_image,
)
from regstudio.canvas.layout.axis_ranges import get_cell_extent, sanitize_span
from regstudio.canvas.layout.coordinates import AxisScale, Span, Transform2D
from regstudio.canvas.layout.ticks import compute_ticks
from regstudio.canvas.palette import Palette, choose_text_color, interpolate_color
from regstudio.core import formatting
from regstudio.core.arrays import Array
from regstudio.plots.figure import Axis, Cells, Panel

COLORBAR_WIDTH = 76
_MAX_VECTOR_CELLS = 1_700
_COLOR_COUNT = 255


def find_colorbar_mark(panel: Panel) -> Cells | None:
    return next((mark for mark in panel.marks if isinstance(mark, Cells) and mark.label), None)


def compute_cell_edges(mark: Cells) -> tuple[Array, Array]:
    x0, x1, y0, y1 = get_cell_extent(mark)
    rows, columns = mark.values.shape
    return np.linspace(x0, x1, columns + 1), np.linspace(y0, y1, rows + 1)


def draw_cells(backend: DrawingBackend, mark: Cells, frame: Transform2D, palette: Palette) -> None:
    x_edges, y_edges = compute_cell_edges(mark)
    columns, x = _find_visible_cells(frame.x, x_edges)
    rows, y = _find_visible_cells(frame.y, y_edges)
    values = mark.values[np.ix_(rows, columns)]
    if values.size == 0 or not np.isfinite([*x, *y]).all():
        return
    low, high = _compute_color_limits(mark)
    fractions = np.clip((values - low) / (high - low), 0, 1)
    levels = np.where(np.isnan(fractions), _COLOR_COUNT, np.rint(fractions * (_COLOR_COUNT - 1))).astype(
        np.uint8
    )
    colors = (*_sample_colormap(getattr(palette, mark.palette)), palette.background)
    if values.size > _MAX_VECTOR_CELLS:
        # Upsample by repetition, because viewers would interpolate between the cells.
        y_repeats, x_repeats = (max(1, min(8, 600 // count)) for count in levels.shape)
        image = make_indexed_image(levels.repeat(y_repeats, 0).repeat(x_repeats, 1), _to_argb_table(colors))
        backend.draw_image(image, Box(x[0], y[0], x[-1] - x[0], y[-1] - y[0]))
        return
    width, height = (x[-1] - x[0]) / len(columns), (y[-1] - y[0]) / len(rows)
    gap = 1 if min(width, height) > 12 and values.size > 1 and mark.extent is None else 0
    size = int(min(13, height / 1.5, width / 3.1))
    for (row, column), level in np.ndenumerate(levels):
        box = Box(x[column], y[row], x[column + 1] - x[column] - gap, y[row + 1] - y[row] - gap)
        backend.draw_rects([box], Brush(colors[level]))
        if mark.annotated and size >= 7:
            value = float(values[row, column])
            text = f"{value:z.2f}" if abs(value) <= 1 and high <= 1 else formatting.format_number(value, 3)
            fitted_size = min(size, int(size * (width - 3) / measure_text_width(text, size)))
            if fitted_size >= 7:
                style = TextStyle(choose_text_color(colors[level]), fitted_size, anchor=0.5)
                backend.draw_text(box.left + box.width / 2, box.top + box.height / 2, text, style)


def draw_colorbar(backend: DrawingBackend, mark: Cells, panel_box: Box, palette: Palette) -> None:
    height = min(panel_box.height, 240)
    bar = Box(panel_box.right + 12, round(panel_box.top + (panel_box.height - height) / 2), 10, height)
    levels = np.arange(_COLOR_COUNT)[::-1, None].repeat(8, axis=1)
    backend.draw_image(
        make_indexed_image(levels, _to_argb_table(_sample_colormap(getattr(palette, mark.palette)))), bar
    )
    scale = AxisScale(*_compute_color_limits(mark), bar.bottom, bar.top)
    for tick in compute_ticks(Axis(), (scale.low, scale.high), int(height / 40)):
        y = min(max(scale.to_pixel(tick.value), bar.top + 4), bar.bottom - 4)
        backend.draw_text(bar.right + 4, y, tick.label, TextStyle(palette.soft_text, 10))
    style = TextStyle(palette.text, 11, anchor=0.5, angle=-90.0)
    title = wrap_text(mark.label, panel_box.height, 11)
    draw_text_lines(backend, panel_box.right + COLORBAR_WIDTH - 7, bar.top + height / 2, title, style)


def _find_visible_cells(scale: AxisScale, edges: Array) -> tuple[Array, list[float]]:
    """Return the indices of the visible cells in pixel order, and the pixel coordinates of their edges."""
    pixels = np.rint(scale.to_pixels(edges))
    cells = np.arange(len(edges) - 1)
    if pixels[0] > pixels[-1]:
        pixels, cells = pixels[::-1], cells[::-1]
    first, last = sorted((scale.start, scale.end))
    start = max(0, int(np.searchsorted(pixels, first, "right")) - 1)
    stop = int(np.searchsorted(pixels, last, "left"))
    return cells[start:stop], pixels[start : stop + 1].tolist()


def _compute_color_limits(mark: Cells) -> Span:
    finite_values = mark.values[np.isfinite(mark.values)]
    low, high = mark.limits or (
        (float(finite_values.min()), float(finite_values.max())) if len(finite_values) else (0.0, 1.0)
    )
    if mark.palette == "diverging" and mark.limits is None:
        high = max(-low, high)
        low = -high
    return sanitize_span(low, high)


@lru_cache(maxsize=8)
def _sample_colormap(colormap: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(interpolate_color(colormap, level / (_COLOR_COUNT - 1)) for level in range(_COLOR_COUNT))


def _to_argb_table(colors: tuple[str, ...]) -> list[int]:
    return [int(f"ff{color[1:]}", 16) for color in colors]
