"""Zooms, pans and rotates a scene. Each operation returns a new Scene."""

from dataclasses import replace

from regstudio.canvas.backends.qpainter import Box
from regstudio.canvas.layout.axis_ranges import SIDES, Side, compute_full_span, get_axis
from regstudio.canvas.layout.coordinates import AxisScale, Span
from regstudio.canvas.layout.panels import PanelLayout
from regstudio.canvas.marks.tree import FULL_NODE_SPACING
from regstudio.canvas.scene import Scene
from regstudio.plots.figure import Cells, Surface, Tree


def zoom_scene(
    scene: Scene, layout: PanelLayout, factor: float, x: float, y: float, sides: tuple[Side, ...] = SIDES
) -> Scene:
    """Return `scene` zoomed by `factor` about the pixel (`x`, `y`)."""
    for side in sides:
        scale = _get_current_scale(scene, layout, side)
        center = scale.to_position(x if side == "x" else y)
        width = scale.high - scale.low
        step = min(factor, max(1.0, width / _compute_min_span(layout, side, scale)))
        span = center + (scale.low - center) / step, center + (scale.high - center) / step
        scene = _with_span(scene, layout, side, span)
    return scene


def zoom_to_box(scene: Scene, layout: PanelLayout, box: Box) -> Scene:
    for side, ends in zip(SIDES, ((box.left, box.right), (box.top, box.bottom)), strict=True):
        scale = _get_current_scale(scene, layout, side)
        low, high = sorted(map(scale.to_position, ends))
        margin = max(0.0, _compute_min_span(layout, side, scale) - (high - low)) / 2
        scene = _with_span(scene, layout, side, (low - margin, high + margin))
    return scene


def pan_scene(scene: Scene, layout: PanelLayout, dx: float, dy: float) -> Scene:
    for side, pixels in zip(SIDES, (dx, dy), strict=True):
        scale = _get_current_scale(scene, layout, side)
        shift = pixels / scale.pixels_per_unit
        scene = _with_span(scene, layout, side, (scale.low - shift, scale.high - shift))
    return scene


def rotate_scene(scene: Scene, dx: float, dy: float) -> Scene:
    azimuth, elevation = scene.rotation
    return replace(scene, rotation=((azimuth + dx / 2) % 360, min(max(elevation + dy / 2, 2.0), 80.0)))


def can_rotate(layout: PanelLayout) -> bool:
    return any(isinstance(mark, Surface) for mark in layout.panel.marks)


def _get_current_scale(scene: Scene, layout: PanelLayout, side: Side) -> AxisScale:
    """Return the axis scale at the scene's zoom, because `layout` may lag several operations behind."""
    rendered_scale = layout.frame.x if side == "x" else layout.frame.y
    low, high = scene.zoom.get(
        scene.get_zoom_key(layout.index, side), (rendered_scale.low, rendered_scale.high)
    )
    return replace(rendered_scale, low=low, high=high)


def _compute_min_span(layout: PanelLayout, side: Side, scale: AxisScale) -> float:
    if any(isinstance(mark, Tree) for mark in layout.panel.marks):
        return abs(scale.end - scale.start) / FULL_NODE_SPACING[side == "y"]
    if get_axis(layout.panel, side).categories:
        return 1.0
    return max(1e-12 * max(abs(scale.low), abs(scale.high)), 1e-12 if scale.log else 1e-280)


def _with_span(scene: Scene, layout: PanelLayout, side: Side, span: Span) -> Scene:
    axis = get_axis(layout.panel, side)
    if not axis.ticks:
        return scene
    low, high = span
    first, last = compute_full_span(layout.panel, side)
    if axis.categories or any(isinstance(mark, Tree | Cells) for mark in layout.panel.marks):
        # Clamp to the full span, because these axes have no content beyond it.
        width = min(high - low, last - first)
        low = min(max(low, first), last - width)
        high = low + width
    if not low < high or high - low > 1e3 * (last - first) or max(-low, high) > (300 if axis.log else 1e307):
        return scene
    return replace(scene, zoom={**scene.zoom, scene.get_zoom_key(layout.index, side): (low, high)})
