"""Renders scatter plots as vector markers, rasterized markers or a density image, by point count.

Every mode draws all points. Only the choice of mode uses a sample.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QImage

from regstudio.canvas.backends.qpainter import Box, Brush, DrawingBackend, make_indexed_image
from regstudio.canvas.layout.coordinates import Transform2D, compute_padded_shape, iter_blocks
from regstudio.canvas.palette import Palette, blend_colors, parse_rgb
from regstudio.core.arrays import Array, Mask

MAX_MARKERS = 30_000
_MAX_VECTOR_MARKERS = 1_000
_MAX_ISOLATED_MARKERS = 400
# A marker's coverage of a pixel is quantized to this many levels, for antialiasing.
_COVERAGE_LEVELS = 4


class PointLayer(NamedTuple):
    x: Array
    y: Array
    color: str
    mask: Mask | None = None


class VectorMarkers(NamedTuple):
    x: Array
    y: Array
    radius: float
    brush: Brush


@dataclass(frozen=True)
class RenderedScatter:
    images: Sequence[tuple[QImage, Box]] = ()
    markers: Sequence[VectorMarkers] = ()

    def draw_layers(self, backend: DrawingBackend, opacity: float = 1.0) -> None:
        for image, box in self.images:
            backend.draw_image(image, box, opacity)
        for x, y, radius, brush in self.markers:
            backend.draw_circles(x, y, radius, Brush(brush.color, brush.opacity * opacity))


def render_scatter(
    layers: Sequence[PointLayer], frame: Transform2D, palette: Palette, scale: float
) -> RenderedScatter:
    area = frame.box.width * frame.box.height
    point_count = sum(_estimate_visible_count(layer, frame) for layer in layers)
    if point_count > min(MAX_MARKERS, area):
        # A rare group is drawn as markers, because it would be invisible in the density image.
        rare_threshold = min(max(len(layer.x) for layer in layers), area) / 100
        is_rare = [len(layer.x) < rare_threshold for layer in layers]
        rare = _render_markers(list(compress(layers, is_rare)), frame, palette, scale, point_count, 1.7)
        density = _render_density(list(compress(layers, np.logical_not(is_rare))), frame, palette, scale)
        return RenderedScatter([*density.images, *rare.images], [*density.markers, *rare.markers])
    return _render_markers(
        layers, frame, palette, scale, point_count, _compute_marker_radius(area, point_count)
    )


def _render_markers(
    layers: Sequence[PointLayer],
    frame: Transform2D,
    palette: Palette,
    scale: float,
    point_count: int,
    radius: float,
) -> RenderedScatter:
    box = frame.box
    opacity = 0.8 if point_count < 200 else 0.66 if point_count < 3_000 else 0.55
    layers = [_filter_visible(layer, frame) for layer in layers]
    # Vector markers are drawn over the raster image, so that a small group stays visible on a large one.
    markers, raster_layers, marker_budget = [], [], min(_MAX_VECTOR_MARKERS, box.width * box.height / 60)
    for layer in sorted(layers, key=lambda layer: len(layer.x)):
        if (marker_budget := marker_budget - len(layer.x)) >= 0:
            x, y = frame.x.to_pixels(layer.x), frame.y.to_pixels(layer.y)
            markers.append(
                VectorMarkers(
                    x, y, radius, Brush(layer.color, opacity if point_count < _MAX_VECTOR_MARKERS else 0.7)
                )
            )
            if 100 * sum(len(other.x) for other in layers if other.color == layer.color) < point_count:
                # A group with under 1 % of the points gets an outline, to stay visible.
                markers[-1] = VectorMarkers(x, y, radius + 0.4, Brush(layer.color))
                markers.append(VectorMarkers(x, y, radius + 1.2, Brush(palette.background, 0.8)))
        else:
            raster_layers.append(layer)
    images = (
        [_rasterize_markers(raster_layers, frame, radius, opacity, palette, scale)] if raster_layers else []
    )
    return RenderedScatter(images, markers[::-1])


def _compute_marker_radius(area: float, point_count: int) -> float:
    side = math.sqrt(area)
    min_radius, max_radius = min(max(side / 115, 1.0), 1.7), min(max(side / 50, 2.0), 3.4)
    return round(min(max(0.42 * math.cbrt(area / max(point_count, 1)), min_radius), max_radius), 1)


def count_points_per_cell(layers: Sequence[PointLayer], frame: Transform2D, cell_size: float) -> Array:
    """Return a 2D histogram of the points in cells of `cell_size` pixels, from the frame's top left."""
    counts = np.zeros(compute_padded_shape(frame.box, cell_size), np.int32)
    for layer in layers:
        for cell_indices in _iter_cell_indices(layer, frame, cell_size):
            np.add.at(counts.ravel(), cell_indices, np.int32(1))
    return counts[1:-1, 1:-1]


def _iter_cell_indices(layer: PointLayer, frame: Transform2D, cell_size: float) -> Iterator[Array]:
    for block in iter_blocks(len(layer.x)):
        cell_indices = frame.compute_cell_indices(layer.x[block], layer.y[block], frame.box, cell_size)
        if layer.mask is not None:
            cell_indices *= layer.mask[block]
        yield cell_indices


def _filter_visible(layer: PointLayer, frame: Transform2D, stride: int = 1) -> PointLayer:
    x, y = layer.x[::stride], layer.y[::stride]
    is_visible = frame.mask_inside(x, y, frame.box)
    indices = np.flatnonzero(is_visible if layer.mask is None else is_visible & layer.mask[::stride])
    return PointLayer(x[indices], y[indices], layer.color)


def _estimate_visible_count(layer: PointLayer, frame: Transform2D) -> int:
    # An odd stride avoids aliasing with alternating rows.
    stride = min(len(layer.x) // 4_000, 498) | 1
    return stride * len(_filter_visible(layer, frame, stride).x)


def _compute_image_box(frame: Transform2D, levels: Array, cell_size: float) -> Box:
    return Box(frame.box.left, frame.box.top, levels.shape[1] * cell_size, levels.shape[0] * cell_size)


def _rasterize_markers(
    layers: Sequence[PointLayer],
    frame: Transform2D,
    radius: float,
    opacity: float,
    palette: Palette,
    scale: float,
) -> tuple[QImage, Box]:
    groups = tuple(dict.fromkeys(layer.color for layer in layers))
    level_count = 256 // len(groups)
    counts = count_points_per_cell(layers, frame, 1 / scale).clip(0, 256 // _COVERAGE_LEVELS)
    levels = _apply_disk_kernel(counts, radius * scale, np.add).clip(np.uint16(0), np.uint16(level_count - 1))
    if len(groups) > 1:
        # Use a random z-order, so that no group hides another. The top marker determines a pixel's color.
        top_keys = np.zeros(compute_padded_shape(frame.box, 1 / scale), np.uint16)
        rng = np.random.default_rng(0)
        for layer in layers:
            for cell_indices in _iter_cell_indices(layer, frame, 1 / scale):
                z_orders = rng.integers(1, 256, len(cell_indices), np.uint16) << 8
                np.maximum.at(
                    top_keys.ravel(), cell_indices, z_orders + groups.index(layer.color) * level_count
                )
        levels += _apply_disk_kernel(top_keys[1:-1, 1:-1], radius * scale, np.maximum) & 255
    dense_color = palette.text if len(groups) == 1 else None
    color_table = [
        argb for color in groups for argb in _build_marker_colors(color, opacity, dense_color)[:level_count]
    ]
    return make_indexed_image(levels, color_table), _compute_image_box(frame, levels, 1 / scale)


def _apply_disk_kernel(centers: Array, radius: float, combine: np.ufunc) -> Array:
    """Spread each pixel of `centers` over a disk, merging with `combine` (convolution or dilation).

    The whole image is shifted once per kernel offset, so the cost does not depend on the marker count.
    """
    half_width, kernel = _build_disk_kernel(radius)
    rows, columns = centers.shape
    padded = np.zeros((rows + 2 * half_width + 1, columns + 2 * half_width), np.uint16)
    padded[half_width : half_width + rows, half_width : half_width + columns] = centers
    flat, width = padded.ravel(), padded.shape[1]
    total = np.zeros(rows * width, np.uint16)
    for coverage, offsets in kernel.items():
        weighted: Array
        if combine is np.add:
            weighted = flat * np.uint16(coverage)
        else:
            # Clear the z-order bits of a marker's antialiased edge, so that it is below other markers.
            weighted = flat if 2 * coverage > _COVERAGE_LEVELS else flat & 255
        for dy, dx in offsets:
            combine(total, weighted[dy * width + dx :][: len(total)], out=total)
    return total.reshape(rows, width)[:, :columns]


@lru_cache(maxsize=64)
def _build_disk_kernel(radius: float) -> tuple[int, dict[int, list[list[int]]]]:
    """Return the half-width of a disk kernel, and its (row, column) offsets grouped by coverage level."""
    half_width = math.ceil(radius - 0.4)
    offsets = np.arange(-half_width, half_width + 1)
    coverage = np.rint(
        _COVERAGE_LEVELS * np.clip(radius + 0.5 - np.hypot(offsets, offsets[:, None]), 0, 1)
    ).astype(int)
    return half_width, {
        level: np.argwhere(coverage == level).tolist() for level in set(coverage.ravel().tolist()) - {0}
    }


@lru_cache(maxsize=256)
def _build_marker_colors(color: str, opacity: float, dense_color: str | None) -> list[int]:
    """Return ARGB colors by overlap level: alpha-composited, and blended toward `dense_color` when dense."""
    overlaps = [level / _COVERAGE_LEVELS for level in range(256)]
    return [
        _to_argb(
            blend_colors(color, dense_color or color, 0.7 * (max(count - 3, 0) / 61) ** 0.6),
            1 - (1 - opacity) ** count,
        )
        for count in overlaps
    ]


def _render_density(
    layers: Sequence[PointLayer], frame: Transform2D, palette: Palette, scale: float
) -> RenderedScatter:
    is_small = max(frame.box.width, frame.box.height) < 220
    cell_size = max(1, round((1 if is_small else 1.6) * scale)) / scale
    layers_by_color = {
        layer.color: [other for other in layers if other.color == layer.color] for layer in layers
    }
    groups = [count_points_per_cell(group, frame, cell_size) for group in layers_by_color.values()]
    total = np.ascontiguousarray(groups[0] if len(groups) == 1 else sum(groups))
    occupied = np.flatnonzero(total.ravel() > 0)
    if len(occupied) == 0:
        return RenderedScatter()
    counts = total.ravel()[occupied]
    level_count = min(48, 255 // len(groups))
    intensity = np.log(counts.astype(np.float32)) * ((level_count - 1) / math.log(max(counts.max(), 8)))
    cell_groups = _assign_cell_groups([group.ravel()[occupied] for group in groups])
    levels = np.zeros(total.shape, np.uint8)
    levels.ravel()[occupied] = 1 + cell_groups * level_count + intensity.astype(np.uint8)
    color_table = _build_density_colors(tuple(layers_by_color), level_count, palette.text)
    isolated = _find_isolated_cells(total, occupied)[: _MAX_ISOLATED_MARKERS // (10 if is_small else 1)]
    rows, columns = np.divmod(occupied[isolated], total.shape[1])
    x, y = frame.box.left + (columns + 0.5) * cell_size, frame.box.top + (rows + 0.5) * cell_size
    markers = [
        VectorMarkers(x[mask], y[mask], 1.2 if is_small else 1.8, Brush(color, 0.85))
        for index, color in enumerate(layers_by_color)
        if (mask := cell_groups[isolated] == index).any()
    ]
    return RenderedScatter(
        [(make_indexed_image(levels, color_table), _compute_image_box(frame, levels, cell_size))], markers
    )


def _assign_cell_groups(counts: list[Array]) -> Array:
    """Return the index of the group that colors each cell.

    A shared cell is assigned at random, so that no group hides another. The weights are the square roots of
    `counts`, which favors smaller groups.
    """
    cell_groups = np.zeros(len(counts[0]), np.uint8)
    if len(counts) > 1:
        weights = [np.sqrt(count.astype(np.float32)) for count in counts]
        draws = (
            np.random.default_rng(0).random(len(cell_groups), np.float32) * sum(weights) * np.float32(0.9999)
        )
        for weight in weights[:-1]:
            draws -= weight
            cell_groups += draws >= 0
    return cell_groups


def _find_isolated_cells(total: Array, occupied: Array) -> Array:
    """Return the indices into `occupied` of cells with at most one neighbor, most isolated first."""
    padded = np.pad(total > 0, 3).view(np.uint8)
    rows, columns = total.shape
    vertical_sums = sum(padded[step : step + rows] for step in range(7))
    neighbors = np.asarray(
        sum(np.asarray(vertical_sums)[:, step : step + columns] for step in range(7))
    ).ravel()[occupied]
    isolated = np.flatnonzero(neighbors <= 2)
    isolated_rows, isolated_columns = np.divmod(occupied[isolated], columns)
    center_distance = np.abs(isolated_rows / rows - 0.5) + np.abs(isolated_columns / columns - 0.5)
    return isolated.take(np.argsort(neighbors[isolated] - center_distance, kind="stable"))


@lru_cache(maxsize=64)
def _build_density_colors(groups: tuple[str, ...], level_count: int, dense_color: str) -> list[int]:
    max_blend = 0.7 if len(groups) == 1 else 0.3
    fractions = [step / max(level_count - 1, 1) for step in range(level_count)]
    return [0] + [
        _to_argb(
            blend_colors(color, dense_color, max_blend * max(2 * fraction - 1, 0) ** 1.3),
            min(1.0, 0.42 + 1.05 * fraction),
        )
        for color in groups
        for fraction in fractions
    ]


def _to_argb(color: str, opacity: float) -> int:
    return int.from_bytes(bytes([round(255 * opacity), *parse_rgb(color)]))
