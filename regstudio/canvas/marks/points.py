"""Draws the points of a panel and highlights the selected rows."""

from collections.abc import Hashable, Sequence

import numpy as np

from regstudio.canvas.backends.qpainter import DrawingBackend
from regstudio.canvas.layout.coordinates import Transform2D
from regstudio.canvas.marks.basic import DIMMED_OPACITY
from regstudio.canvas.marks.scatter_raster import PointLayer, RenderedScatter, render_scatter
from regstudio.canvas.palette import Palette, blend_colors
from regstudio.canvas.scene import Scene
from regstudio.core.arrays import Mask
from regstudio.plots.figure import Points

# Panel index -> (cache key, last rendered scatter). The key excludes the selection.
ScatterCache = dict[int, tuple[Hashable, RenderedScatter]]
_INTENSITY_LEVELS = 5


def draw_points(
    backend: DrawingBackend,
    marks: Sequence[Points],
    frame: Transform2D,
    scene: Scene,
    scatter_cache: ScatterCache,
    panel_index: int,
) -> None:
    palette, selection = scene.palette, scene.selection
    cache_key = (tuple(marks), frame, palette, backend.scale)
    if panel_index not in scatter_cache or scatter_cache[panel_index][0] != cache_key:
        layers = [layer for mark in marks for layer in _build_layers(mark, palette)]
        scatter_cache[panel_index] = cache_key, render_scatter(layers, frame, palette, backend.scale)
    scatter = scatter_cache[panel_index][1]
    selected_layers = [
        _build_selection_layer(mark, mask, palette.selection)
        for mark in marks
        if selection is not None and mark.rows is not None and (mask := selection.get_mask(mark.rows)).any()
    ]
    scatter.draw_layers(backend, DIMMED_OPACITY if selected_layers else 1.0)
    if selected_layers:
        render_scatter(selected_layers, frame, palette, backend.scale).draw_layers(backend)


def _build_selection_layer(mark: Points, mask: Mask, color: str) -> PointLayer:
    """Return a layer of the selected points. They are copied only if they are at most 10 % of `mark`."""
    if 10 * np.count_nonzero(mask) > len(mask):
        return PointLayer(mark.x, mark.y, color, mask)
    indices = np.flatnonzero(mask)
    return PointLayer(mark.x[indices], mark.y[indices], color)


def _build_layers(mark: Points, palette: Palette) -> list[PointLayer]:
    color = palette.resolve_color(mark.color)
    if mark.intensity is None:
        return [PointLayer(mark.x, mark.y, color)]
    levels = np.rint(np.nan_to_num(mark.intensity).clip(0, 1) * (_INTENSITY_LEVELS - 1))
    return [
        PointLayer(
            mark.x[mask],
            mark.y[mask],
            blend_colors(palette.background, color, 0.22 + 0.78 * level / (_INTENSITY_LEVELS - 1)),
        )
        for level in range(_INTENSITY_LEVELS)
        if (mask := levels == level).any()
    ]
