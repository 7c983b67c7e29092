"""A figure and its view state: palette, selection, zoom and rotation."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from regstudio.canvas.layout.axis_ranges import SIDES, Side, can_be_log, compute_full_span, get_axis
from regstudio.canvas.layout.coordinates import Span
from regstudio.canvas.palette import LIGHT, Palette
from regstudio.core.arrays import Ints, Mask
from regstudio.plots.figure import Figure, Surface

# (azimuth relative to the surface's default azimuth, elevation), in degrees.
Rotation = tuple[float, float]
DEFAULT_ROTATION = (0.0, 24.0)


class Selection:
    """The highlighted rows: `rows`, and `mark_rows[mask]` for each (mark_rows, mask) in `row_masks`."""

    def __init__(self, rows: Ints, row_masks: Sequence[tuple[Ints, Mask]] = ()) -> None:
        self._rows, self._row_masks = rows, row_masks
        # Seed the cache, so that the brushed marks need no lookup during a drag.
        self._mask_cache = {
            id(mark_rows): (mark_rows, mask) for mark_rows, mask in row_masks if len(rows) == 0
        }

    @property
    def rows(self) -> Ints:
        """The selected row indices, sorted and unique."""
        return np.flatnonzero(self._row_mask) if self._row_masks else self._rows

    def get_mask(self, rows: Ints) -> Mask:
        """Return a mask of the `rows` that are selected. It is cached by the identity of `rows`."""
        if id(rows) not in self._mask_cache:
            self._mask_cache[id(rows)] = rows, self._row_mask.take(rows, mode="clip")
        return self._mask_cache[id(rows)][1]

    @cached_property
    def _row_mask(self) -> Mask:
        row_arrays = [self._rows, *(mark_rows.compress(mask) for mark_rows, mask in self._row_masks)]
        is_selected = np.zeros(max(int(rows.max(initial=0)) for rows in row_arrays) + 2, bool)
        for rows in row_arrays:
            is_selected[rows] = True
        return is_selected


def make_selection(rows: Ints | None) -> Selection | None:
    return Selection(rows) if rows is not None and len(rows) else None


@dataclass(frozen=True, eq=False)
class Scene:
    figure: Figure
    palette: Palette = LIGHT
    selection: Selection | None = None
    zoom: Mapping[Hashable, Span] = field(default_factory=dict)
    rotation: Rotation = DEFAULT_ROTATION
    show_title: bool = False

    def get_zoom_key(self, panel_index: int, side: Side) -> Hashable:
        """Return the key of an axis in `zoom`, which is stable while the axis shows the same variable.

        In a scatter matrix, all axes of one data column share a key.
        """
        axis = get_axis(self.figure.panels[panel_index], side)
        location = axis.ticks if self.figure.is_matrix else (panel_index, side)
        return location, axis.title, axis.log, len(axis.categories)

    def get_span(self, panel_index: int, side: Side) -> Span:
        return self.zoom.get(self.get_zoom_key(panel_index, side)) or compute_full_span(
            self.figure.panels[panel_index], side
        )


def make_scene(figure: Figure, palette: Palette, show_title: bool) -> Scene:
    """Return a scene of `figure`, with the rotation that its surface was pinned with, if any."""
    rotations = (
        mark.rotation for panel in figure.panels for mark in panel.marks if isinstance(mark, Surface)
    )
    return Scene(figure, palette, rotation=next(rotations, None) or DEFAULT_ROTATION, show_title=show_title)


def to_pinned_figure(scene: Scene) -> Figure:
    """Return the scene's figure with the zoom and the rotation stored in its axes and marks."""
    if not scene.zoom and scene.rotation == DEFAULT_ROTATION:
        return scene.figure
    panels = []
    for panel_index, panel in enumerate(scene.figure.panels):
        axes = [get_axis(panel, side) for side in SIDES]
        for axis_index, side in enumerate(SIDES):
            if span := scene.zoom.get(scene.get_zoom_key(panel_index, side)):
                limits = (10 ** span[0], 10 ** span[1]) if axes[axis_index].log else span
                axes[axis_index] = replace(axes[axis_index], limits=limits)
        marks = (
            replace(mark, rotation=scene.rotation) if isinstance(mark, Surface) else mark
            for mark in panel.marks
        )
        panels.append(replace(panel, x=axes[0], y=axes[1], marks=tuple(marks)))
    return replace(scene.figure, panels=tuple(panels))


def with_log_axes(figure: Figure, log_axes: Mapping[Side, bool]) -> Figure:
    """Return `figure` with `log_axes` applied to each panel in which that hides no rows."""
    panels = list(figure.panels)
    for panel_index, original in enumerate(figure.panels):
        for side, log in log_axes.items():
            if get_axis(original, side).log != log and can_be_log(original, side):
                axis = replace(get_axis(original, side), log=log, limits=None)
                panel = panels[panel_index]
                panels[panel_index] = replace(panel, x=axis) if side == "x" else replace(panel, y=axis)
    return replace(figure, panels=tuple(panels)) if log_axes else figure
