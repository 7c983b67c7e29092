"""Computes the axis ranges that contain all marks of a panel."""

import math
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from regstudio.canvas.layout.coordinates import Span
from regstudio.canvas.marks.tree import compute_node_positions
from regstudio.core.arrays import Array
from regstudio.plots import figure as marks
from regstudio.plots.figure import Axis, Mark, Panel

Side = Literal["x", "y"]
SIDES: tuple[Side, Side] = ("x", "y")
_PADDING = 0.04
_MAX_MAGNITUDE = 1e307
_span_cache: WeakKeyDictionary[Mark, dict[tuple[Side, bool], Span | None]] = WeakKeyDictionary()


def get_axis(panel: Panel, side: Side) -> Axis:
    return panel.x if side == "x" else panel.y


def get_cell_extent(mark: marks.Cells) -> tuple[float, float, float, float]:
    rows, columns = mark.values.shape
    return mark.extent or (-0.5, columns - 0.5, -0.5, rows - 0.5)


def compute_full_span(panel: Panel, side: Side) -> Span:
    axis = get_axis(panel, side)
    if axis.limits and np.isfinite(axis.limits).all() and not (axis.log and min(axis.limits) <= 0):
        low, high = sorted(map(math.log10, axis.limits) if axis.log else axis.limits)
        return sanitize_span(low, high)
    if axis.categories:
        return -0.5, len(axis.categories) - 0.5
    low, high = sanitize_span(*(compute_data_span(panel, side, axis.log) or (0.0, 1.0)))
    if any(isinstance(mark, marks.Cells | marks.Tree | marks.Surface) for mark in panel.marks):
        return low, high
    margin = _PADDING * (high - low)
    # The zero baseline of bars gets no padding.
    has_baseline = not axis.log and any(
        isinstance(mark, marks.Bars) and mark.horizontal == (side == "x") for mark in panel.marks
    )
    low_margin = 0 if has_baseline and low == 0 else margin
    high_margin = 0 if has_baseline and high == 0 else margin
    return low - low_margin, high + high_margin


def compute_data_span(panel: Panel, side: Side, log: bool = False) -> Span | None:
    spans = []
    for mark in panel.marks:
        cached = _span_cache.setdefault(mark, {})
        if (side, log) not in cached:
            cached[side, log] = _compute_span(_get_extent_values(mark)[side == "y"], log)
        spans.append(cached[side, log])
    return _merge_spans(spans)


def can_be_log(panel: Panel, side: Side) -> bool:
    """Return whether the axis `side` of `panel` can be logarithmic without hiding data."""
    axis = get_axis(panel, side)
    if axis.log:
        return True
    is_linear_only = any(isinstance(mark, marks.Cells | marks.Tree | marks.Surface) for mark in panel.marks)
    if is_linear_only or axis.categories or axis.dates or not axis.ticks:
        return False
    # Ignore lines, because a fitted line may be negative although all rows are positive.
    data_marks = tuple(
        mark for mark in panel.marks if isinstance(mark, marks.Points | marks.Bars | marks.Boxes)
    )
    span = compute_data_span(Panel(panel.x, panel.y, data_marks or panel.marks), side)
    is_histogram = side == "y" and any(
        isinstance(mark, marks.Bars) and mark.values is not None for mark in data_marks
    )
    return span is not None and (span[0] > 0 or is_histogram)


def _get_extent_values(mark: Mark) -> tuple[list[Array], list[Array]]:
    """Return the x arrays and the y arrays of `mark` that the axis ranges must contain."""
    match mark:
        case marks.Points() | marks.Line(affects_limits=True):
            return [mark.x], [mark.y]
        case marks.Band():
            return [mark.x], [mark.lower, mark.upper]
        case marks.Bars():
            positions = [mark.position - mark.width / 2, mark.position + mark.width / 2]
            values = [mark.end, np.zeros(1) if mark.start is None else mark.start]
            return (values, positions) if mark.horizontal else (positions, values)
        case marks.Boxes():
            return [mark.position - mark.width, mark.position + mark.width], [mark.summary.ravel()]
        case marks.Intervals():
            values = [mark.center, mark.lower, mark.upper]
            return (values, [mark.position]) if mark.horizontal else ([mark.position], values)
        case marks.Cells():
            extent = np.array(get_cell_extent(mark))
            return [extent[:2]], [extent[2:]]
        case marks.Rule(slope=0):
            return ([np.array([mark.value])], []) if mark.vertical else ([], [np.array([mark.value])])
        case marks.Text():
            return [np.array([mark.x])], [np.array([mark.y])]
        case marks.Tree():
            depth, order = compute_node_positions(mark)
            return [depth - 0.5, depth + 0.5], [order - 0.5, order + 0.5]
        case marks.Surface():
            return [np.array([-1.0, 1.0])], [np.array([-1.0, 1.0])]
    return [], []


def _compute_span(arrays: list[Array], log: bool) -> Span | None:
    spans: list[Span | None] = []
    for values in arrays:
        if len(values) == 0:
            continue
        low, high = float(values.min()), float(values.max())
        if not (math.isfinite(low) and math.isfinite(high)) or (log and low <= 0):
            spans.append(_compute_span([values[np.isfinite(values) & ((values > 0) | (not log))]], log))
        else:
            spans.append((math.log10(low), math.log10(high)) if log else (low, high))
    return _merge_spans(spans)


def _merge_spans(spans: list[Span | None]) -> Span | None:
    valid = [span for span in spans if span]
    return (min(low for low, _ in valid), max(high for _, high in valid)) if valid else None


def sanitize_span(low: float, high: float) -> Span:
    """Return the span clamped to avoid overflow, and widened if its width is negligible."""
    low, high = (min(max(end, -_MAX_MAGNITUDE), _MAX_MAGNITUDE) for end in (low, high))
    magnitude = max(abs(low), abs(high))
    if high - low > max(1e-14 * magnitude, 1e-290):
        return low, high
    margin = magnitude / 10 if magnitude > 1e-280 else 1.0
    return low - margin, high + margin
