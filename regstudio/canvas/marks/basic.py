"""Draws lines, bands, bars, boxes, intervals, rules and text."""

import numpy as np

from regstudio.canvas.backends.fonts import measure_text_width, wrap_text
from regstudio.canvas.backends.qpainter import Box, Brush, DrawingBackend, TextStyle, iter_finite_segments
from regstudio.canvas.layout.coordinates import Transform2D
from regstudio.canvas.palette import Palette, blend_colors
from regstudio.canvas.scene import Selection
from regstudio.core.arrays import Array
from regstudio.plots.figure import Band, Bars, Boxes, Intervals, Line, Rule, Text

BAND_OPACITY = 0.16
# The opacity of unselected data while there is a selection.
DIMMED_OPACITY = 0.35
_MAX_VERTICES = 3_000
_MAX_LINE_MARKERS = 120


def draw_line(
    backend: DrawingBackend, mark: Line, frame: Transform2D, palette: Palette, is_over_points: bool
) -> None:
    x, y = _decimate_line(frame.x.to_pixels(mark.x), frame.y.to_pixels(mark.y), frame.box)
    color = palette.resolve_color(mark.color)
    if is_over_points and isinstance(mark.color, int):
        # Blend with the text color, because the line may cross points of its own color.
        color = blend_colors(color, palette.text, 0.25)
    is_jagged = len(x) > 300 and np.nansum(np.abs(np.diff(y))) > 12 * frame.box.height
    width = 1.0 if mark.translucent or is_jagged else 1.5 if mark.dashed else 2.0
    if is_over_points and width == 2:
        backend.draw_line(x, y, Brush(palette.background, 0.65), width + 2.2)
    backend.draw_line(x, y, Brush(color, 0.5 if mark.translucent else 1.0), width, mark.dashed)
    if (mark.markers and len(x) <= _MAX_LINE_MARKERS) or len(x) == 1:
        is_finite = np.isfinite(x + y)
        backend.draw_circles(x[is_finite], y[is_finite], 3.0 if len(x) < 40 else 2.2, Brush(color))


def _decimate_line(x: Array, y: Array, box: Box) -> tuple[Array, Array]:
    """Keep the first, minimum, maximum and last vertex in each pixel column (M4 downsampling)."""
    if len(x) <= _MAX_VERTICES:
        return x, y
    column = np.floor(x.clip(box.left - 2, box.right + 2)) + 0 * y
    starts = np.flatnonzero(np.diff(column, prepend=np.nan) != 0)
    if 4 * len(starts) > len(x):
        return x, y
    ends = np.append(starts[1:], len(x)) - 1
    low, high = np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)
    is_outside = (x[starts] < box.left - 1) | (x[starts] > box.right + 1)
    is_rising = y[ends] >= y[starts]
    second = np.where(is_outside, y[starts], np.where(is_rising, low, high))
    third = np.where(is_outside, y[ends], np.where(is_rising, high, low))
    vertex_x = np.column_stack([x[starts], x[starts], x[ends], x[ends]])
    return vertex_x.ravel(), np.column_stack([y[starts], second, third, y[ends]]).ravel()


def draw_band(backend: DrawingBackend, mark: Band, frame: Transform2D, palette: Palette) -> None:
    x = frame.x.to_pixels(mark.x)
    # On a log axis, a nonpositive bound extends past the bottom of the panel.
    low, high = (frame.y.to_pixels(np.maximum(y, 0) if frame.y.log else y) for y in (mark.lower, mark.upper))
    for segment in iter_finite_segments(x, low, high):
        lower, upper = (
            _decimate_line(x[segment], low[segment], frame.box),
            _decimate_line(x[segment], high[segment], frame.box),
        )
        outline = [
            np.concatenate([forward, backward[::-1]]) for forward, backward in zip(lower, upper, strict=True)
        ]
        backend.draw_polygon(outline[0], outline[1], Brush(palette.resolve_color(mark.color), BAND_OPACITY))


def compute_bar_boxes(mark: Bars, frame: Transform2D, end: Array | None = None) -> Array:
    """Return one row of (left, top, width, height) per bar, in pixels."""
    position_scale, value_scale = (frame.y, frame.x) if mark.horizontal else (frame.x, frame.y)
    edges = np.sort(
        [position_scale.to_pixels(mark.position + offset * mark.width) for offset in (-0.5, 0.5)], axis=0
    )
    start = np.zeros(len(mark.position)) if mark.start is None else mark.start
    extents = np.sort(
        [value_scale.to_pixels(start), value_scale.to_pixels(mark.end if end is None else end)], axis=0
    )
    edges = np.rint(edges)
    spacing = edges[1] - edges[0]
    thickness = np.maximum(spacing - (np.nanmedian(spacing) > 4 if len(spacing) else 0), 1)
    if mark.horizontal:
        # Cap the thickness, for tall panels with few bars.
        capped_thickness = np.minimum(thickness, 44)
        edges[0] += (thickness - capped_thickness) // 2
        thickness = capped_thickness
    length = extents[1] - extents[0]
    # A nonzero bar is at least 1.5 pixels long, so that small counts stay visible.
    padding = np.where(length > 0, np.maximum(1.5 - length, 0), 0)
    components = [edges[0], extents[0] - padding, thickness, length + padding]
    return np.column_stack(
        [components[index] for index in ((1, 0, 3, 2) if mark.horizontal else (0, 1, 2, 3))]
    )


def draw_bars(
    backend: DrawingBackend, mark: Bars, frame: Transform2D, palette: Palette, selection: Selection | None
) -> None:
    def fill_bars(end: Array, brush: Brush) -> None:
        boxes = compute_bar_boxes(mark, frame, end)
        backend.draw_rects((Box(*box) for box in boxes[(boxes[:, 2:] > 0).all(axis=1)].tolist()), brush)

    if selection is None or mark.values is None or mark.rows is None or len(mark.position) == 0:
        fill_bars(mark.end, Brush(palette.resolve_color(mark.color), 0.82))
        return
    fill_bars(mark.end, Brush(palette.resolve_color(mark.color), DIMMED_OPACITY))
    selected_counts = mark.count_values(mark.values.compress(selection.get_mask(mark.rows)))
    start = np.zeros(len(selected_counts)) if mark.start is None else mark.start
    # Bars may show a density rather than a count.
    finite_count = int(np.count_nonzero(np.isfinite(mark.values)))
    height_per_row = float(np.sum(mark.end - start)) / max(finite_count, 1)
    fill_bars(start + selected_counts * height_per_row, Brush(palette.selection, 0.9))


def compute_box_half_width(mark: Boxes, frame: Transform2D) -> float:
    return min(abs(frame.x.pixels_per_unit) * mark.width / 2, 44.0)


def draw_boxes(backend: DrawingBackend, mark: Boxes, frame: Transform2D, palette: Palette) -> None:
    color = palette.resolve_color(mark.color)
    half_width = compute_box_half_width(mark, frame)
    is_finite = np.isfinite(mark.summary).all(axis=1)
    positions, summaries = (
        frame.x.to_pixels(mark.position[is_finite]),
        frame.y.to_pixels(mark.summary[is_finite]),
    )
    for x, (low, q1, median, q3, high) in zip(positions.tolist(), summaries.tolist(), strict=True):
        whiskers = [Box(x - 0.6, high, 1.2, low - high)]
        whiskers += [Box(x - half_width / 3, y - 0.6, half_width * 2 / 3, 1.2) for y in (low, high)]
        backend.draw_rects(whiskers, Brush(color))
        backend.draw_rects([Box(x - half_width, q3 - 0.6, 2 * half_width, q1 - q3 + 1.2)], Brush(color), 2.0)
        if half_width > 2 and q1 - q3 > 1.2:
            inner = Box(x - half_width + 1.2, q3 + 0.6, 2 * half_width - 2.4, q1 - q3 - 1.2)
            backend.draw_rects([inner], Brush(blend_colors(palette.background, color, 0.28)), 1.0)
        backend.draw_rects(
            [Box(x - half_width, median - 1.2, 2 * half_width, 2.4)],
            Brush(blend_colors(color, palette.text, 0.35)),
        )


def draw_intervals(backend: DrawingBackend, mark: Intervals, frame: Transform2D, palette: Palette) -> None:
    position_scale, value_scale = (frame.y, frame.x) if mark.horizontal else (frame.x, frame.y)
    positions, center = position_scale.to_pixels(mark.position), value_scale.to_pixels(mark.center)
    ends = np.column_stack(
        [
            value_scale.to_pixels(mark.lower),
            value_scale.to_pixels(mark.upper),
            np.full(len(positions), np.nan),
        ]
    )
    color, is_finite = palette.resolve_color(mark.color), np.isfinite(positions + center)
    whiskers, markers = (ends.ravel(), positions.repeat(3)), (center[is_finite], positions[is_finite])
    if not mark.horizontal:
        whiskers, markers = (whiskers[1], whiskers[0]), (markers[1], markers[0])
    backend.draw_line(*whiskers, Brush(color, 0.75), 2.0)
    backend.draw_circles(*markers, 3.8 if len(positions) < 40 else 2.4, Brush(color))


def draw_rule(
    backend: DrawingBackend, mark: Rule, frame: Transform2D, palette: Palette, is_over_points: bool
) -> None:
    box = frame.box
    if mark.vertical:
        x, y = np.floor(frame.x.to_pixels([mark.value] * 2)) + 0.5, np.array([box.top, box.bottom])
    else:
        # A straight line bends on a log axis.
        x = np.linspace(box.left, box.right, 60 if mark.slope and (frame.x.log or frame.y.log) else 2)
        y = frame.y.to_pixels([mark.value + mark.slope * frame.x.to_value(pixel) for pixel in x.tolist()])
        y = y if mark.slope else np.floor(y) + 0.5
    if is_over_points:
        backend.draw_line(x, y, Brush(palette.background, 0.7), 2.0)
    backend.draw_line(x, y, Brush(palette.resolve_color(mark.color)), 1.2, dashed=True)


def draw_texts(backend: DrawingBackend, marks: list[Text], frame: Transform2D, palette: Palette) -> None:
    """Draw each label at the first corner of its point that is visible and overlaps no earlier label."""
    box, occupied = frame.box, list[Box]()
    for mark in marks:
        x, y = frame.x.to_pixel(mark.x), frame.y.to_pixel(mark.y)
        if not box.contains_point(x, y):
            continue
        text = "".join(wrap_text(mark.text, round(0.6 * box.width), 11))
        width = measure_text_width(text, 11)
        candidates = [Box(left, top, width, 12) for top in (y - 13, y + 2) for left in (x + 5, x - 5 - width)]
        for candidate in candidates:
            is_visible = box.contains_point(candidate.left, candidate.top) and box.contains_point(
                candidate.right, candidate.bottom
            )
            if is_visible and not any(candidate.intersects_box(other) for other in occupied):
                occupied.append(candidate)
                color = blend_colors(palette.resolve_color(mark.color), palette.text, 0.35)
                backend.draw_text(candidate.left, candidate.top + 6, text, TextStyle(color))
                break
