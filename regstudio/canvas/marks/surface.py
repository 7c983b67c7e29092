"""Draws a 3D surface and its points by software projection, so that no GPU is required."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regstudio.canvas.backends.fonts import measure_text_width, wrap_text
from regstudio.canvas.backends.qpainter import Brush, DrawingBackend, TextStyle
from regstudio.canvas.layout.axis_ranges import compute_full_span
from regstudio.canvas.layout.coordinates import Transform2D
from regstudio.canvas.layout.ticks import compute_ticks
from regstudio.canvas.marks.points import draw_points
from regstudio.canvas.palette import Palette, blend_colors, interpolate_color
from regstudio.canvas.scene import Rotation, Scene
from regstudio.core.arrays import Array
from regstudio.plots.figure import Axis, Line, Panel, Points, Surface

_Z_ASPECT = 0.72
_MAX_MESH_SIZE = 26


class Camera:
    """Projects the data, normalized to the cube [-1, 1]³, orthographically to panel coordinates [-1, 1]²."""

    def __init__(self, surface: Surface, frame: Transform2D, rotation: Rotation) -> None:
        self.spans = [
            _compute_padded_span(surface.x, surface.points.x),
            _compute_padded_span(surface.y, surface.points.y),
            _compute_padded_span(surface.z, surface.point_z),
        ]
        self._azimuth = math.radians(_choose_azimuth(surface) + rotation[0])
        self._elevation = math.radians(rotation[1])
        box = frame.box
        projected_height = math.sqrt(2) * math.sin(self._elevation) + _Z_ASPECT * math.cos(self._elevation)
        y_scale = max(box.height / 2 - 24, 4) / projected_height
        x_scale = min(max(box.width / 2 - 60, 4) / math.sqrt(2), 1.5 * y_scale)
        self._scale = x_scale / (box.width / 2), y_scale / (box.height / 2)
        self._y_offset = 20 / box.height

    def normalize_values(self, dimension: int, values: Array) -> Array:
        low, high = self.spans[dimension]
        return (values - low) * (2 / (high - low)) - 1

    def compute_proximity(self, x: Array, y: Array) -> Array:
        return -(x * math.sin(self._azimuth) + y * math.cos(self._azimuth))

    def project_points(self, x: Array, y: Array, z: Array) -> tuple[Array, Array]:
        screen_x = x * math.cos(self._azimuth) - y * math.sin(self._azimuth)
        proximity = self.compute_proximity(x, y)
        screen_y = z * (_Z_ASPECT * math.cos(self._elevation)) - proximity * math.sin(self._elevation)
        return screen_x * self._scale[0], screen_y * self._scale[1] + self._y_offset


def _choose_azimuth(surface: Surface) -> float:
    """Return an azimuth in degrees at which `surface` rises away from the camera and is not seen edge-on."""
    z = np.nan_to_num(surface.z)
    azimuth = 35.0 if z[-1].mean() >= z[0].mean() else 145.0
    return azimuth if z[:, -1].mean() >= z[:, 0].mean() else -azimuth


def _compute_min_max(values: Array) -> Array:
    return np.array([np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)])


def _compute_padded_span(*arrays: Array) -> tuple[float, float]:
    extremes = np.concatenate([_compute_min_max(array.ravel()) for array in arrays])
    return compute_full_span(Panel(Axis(), Axis(), (Line(extremes, extremes),)), "x")


def project_surface_points(surface: Surface, frame: Transform2D, rotation: Rotation) -> Points:
    camera, points = Camera(surface, frame, rotation), surface.points
    x, y = camera.project_points(
        camera.normalize_values(0, points.x),
        camera.normalize_values(1, points.y),
        camera.normalize_values(2, surface.point_z),
    )
    return replace(points, x=x, y=y)


def draw_surface(
    backend: DrawingBackend, surface: Surface, panel: Panel, frame: Transform2D, scene: Scene
) -> None:
    """Draw back to front for a camera above: points below the surface, the mesh, then points above it."""
    camera = Camera(surface, frame, scene.rotation)
    _draw_3d_axes(backend, camera, (panel.x, panel.y, Axis(surface.z_title)), frame, scene.palette)
    points = project_surface_points(surface, frame, scene.rotation)
    is_above = surface.point_z >= _get_surface_z(surface, surface.points.x, surface.points.y)
    draw_points(backend, [_filter_points(points, ~is_above)], frame, scene, {}, 0)
    _draw_mesh(backend, surface, camera, frame, scene.palette)
    draw_points(backend, [_filter_points(points, is_above)], frame, scene, {}, 0)


def _filter_points(points: Points, mask: Array) -> Points:
    indices = np.flatnonzero(mask)
    rows = None if points.rows is None else points.rows[indices]
    intensity = None if points.intensity is None else points.intensity[indices]
    return replace(points, x=points.x[indices], y=points.y[indices], rows=rows, intensity=intensity)


def _get_surface_z(surface: Surface, x: Array, y: Array) -> Array:
    column, row = (
        np.rint(np.interp(np.nan_to_num(values), grid, np.arange(len(grid)))).astype(np.intp)
        for values, grid in ((x, surface.x), (y, surface.y))
    )
    return np.asarray(surface.z[row, column])


def _draw_mesh(
    backend: DrawingBackend, surface: Surface, camera: Camera, frame: Transform2D, palette: Palette
) -> None:
    rows, columns = (
        np.linspace(0, count - 1, min(count, _MAX_MESH_SIZE)).round().astype(int) for count in surface.z.shape
    )
    x, y = np.meshgrid(
        camera.normalize_values(0, surface.x[columns]), camera.normalize_values(1, surface.y[rows])
    )
    z = camera.normalize_values(2, surface.z[np.ix_(rows, columns)])
    x, y, z = (
        np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1).reshape(-1, 4)
        for grid in (x, y, z)
    )
    screen_x, screen_y = camera.project_points(x, y, z)
    screen_x, screen_y, tile_z = frame.x.to_pixels(screen_x), frame.y.to_pixels(screen_y), z.mean(axis=1)
    low, high = _compute_min_max(tile_z)
    green = palette.resolve_color(2)
    colormap = (blend_colors(green, "#ffffff", 0.75), green, blend_colors(green, "#000000", 0.45))
    for tile in np.argsort(camera.compute_proximity(x, y).mean(axis=1)).tolist():
        if math.isfinite(tile_z[tile]):
            fill = interpolate_color(colormap, (tile_z[tile] - low) / (high - low) if high > low else 0.5)
            backend.draw_polygon(screen_x[tile], screen_y[tile], Brush(fill, 0.62))


def _draw_3d_axes(
    backend: DrawingBackend, camera: Camera, axes: tuple[Axis, ...], frame: Transform2D, palette: Palette
) -> None:
    def project_corners(*corners: list[float]) -> tuple[Array, Array]:
        screen_x, screen_y = camera.project_points(*np.array(corners, dtype=float).T)
        return frame.x.to_pixels(screen_x), frame.y.to_pixels(screen_y)

    near_x, near_y = (
        1.0 if near > 0 else -1.0 for near in camera.compute_proximity(np.eye(2)[0], np.eye(2)[1])
    )
    floor = project_corners([-1, -1, -1], [1, -1, -1], [1, 1, -1], [-1, 1, -1])
    backend.draw_polygon(*floor, Brush(palette.grid, 0.55))
    # The z axis is drawn at the leftmost of the two side corners.
    z_axis_corner = min(
        ([near_x, -near_y], [-near_x, near_y]), key=lambda corner: project_corners([*corner, 0])[0][0]
    )
    gridline_builders: tuple[Callable[[float], tuple[list[float], ...]], ...] = (
        lambda t: ([t, near_y, -1], [t, -near_y, -1], [t, -near_y, 1]),
        lambda t: ([near_x, t, -1], [-near_x, t, -1], [-near_x, t, 1]),
        lambda t: ([*z_axis_corner, t], [-near_x, -near_y, t], [-z_axis_corner[0], -z_axis_corner[1], t]),
    )
    for dimension, (axis, build_gridline) in enumerate(zip(axes, gridline_builders, strict=True)):
        edge = project_corners(build_gridline(-1)[0], build_gridline(1)[0])
        backend.draw_line(*edge, Brush(palette.muted), 1.2)
        direction = np.array([edge[0][1] - edge[0][0], edge[1][1] - edge[1][0]])
        length = max(math.hypot(*direction), 1e-9)
        direction *= (1 if direction[0] > 0 else -1) / length
        normal = np.array([-1.0, 0.0] if dimension == 2 else [-direction[1], direction[0]])
        ticks = compute_ticks(replace(axis, log=False), camera.spans[dimension], int(length / 50))
        for tick in ticks:
            x, y = project_corners(
                *build_gridline(float(camera.normalize_values(dimension, np.array(tick.value))))
            )
            backend.draw_line(x, y, Brush(palette.axis, 0.55))
            offset = 9 + abs(normal[0]) * measure_text_width(tick.label, 10) / 2
            style = TextStyle(palette.soft_text, 10, anchor=0.5)
            if length > 50:
                backend.draw_text(x[0] + offset * normal[0], y[0] + offset * normal[1], tick.label, style)
        max_label_width = max((measure_text_width(tick.label, 10) for tick in ticks), default=0.0)
        x, y = np.mean(edge, axis=1) + (26 + abs(normal[0]) * (max_label_width - 4)) * normal
        angle = -90.0 if dimension == 2 else math.degrees(math.atan2(direction[1], direction[0]))
        for title in wrap_text(axis.title, round(max(length, 90)), 12):
            backend.draw_text(float(x), float(y), title, TextStyle(palette.text, 12, anchor=0.5, angle=angle))
