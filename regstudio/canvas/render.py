"""Exports figures as PNG, SVG and PDF. All functions work without a window and on any thread."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QRectF, QSizeF
from PySide6.QtGui import QPageSize, QPainter, QPdfWriter

from regstudio.canvas.backends.fonts import measure_text_width, register_fonts
from regstudio.canvas.backends.qpainter import Box, QtBackend
from regstudio.canvas.backends.svg import SvgBackend, encode_png
from regstudio.canvas.figure_renderer import paint_scene, render_figure
from regstudio.canvas.layout.legend import build_legend_entries, compute_legend_height
from regstudio.canvas.layout.panels import compute_grid_shape
from regstudio.canvas.palette import get_palette
from regstudio.canvas.scene import Scene, make_scene
from regstudio.core.atomic import write_atomically
from regstudio.core.errors import InputError
from regstudio.core.file_guard import ProtectedFile
from regstudio.plots.figure import Cells, Figure, Panel, Surface, Tree

_PRINT_SCALE = 2.0


def compute_preferred_height(figure: Figure, width: float) -> int:
    """Return a legible height in pixels for `figure` at `width`, excluding its title and caption."""
    row_count, column_count = compute_grid_shape(figure)
    if figure.is_matrix:
        height = 0.92 * width
    else:
        height = row_count * max(
            (_compute_panel_height(panel, width / column_count) for panel in figure.panels), default=0
        )
    return max(120, round(height) + compute_legend_height(build_legend_entries(figure, width - 12)))


def to_png(
    figure: Figure, width: int, height: int, scale: float = 2.0, dark: bool = False, show_title: bool = False
) -> bytes:
    return _render_png(make_scene(figure, get_palette(dark), show_title), width, height, scale)


def to_svg(figure: Figure, width: int, height: int, dark: bool = False, show_title: bool = False) -> str:
    return _render_svg(make_scene(figure, get_palette(dark), show_title), width, height)


def paint_figure(
    figure: Figure, painter: QPainter, rect: QRectF, dark: bool = False, show_title: bool = False
) -> None:
    """Paint `figure` into `rect`. The units of `painter` should be pixels at 96 dpi."""
    _paint_in_rect(make_scene(figure, get_palette(dark), show_title), painter, rect)


def save_scene(
    scene: Scene, path: Path, width: int, height: int, protected_files: Sequence[ProtectedFile] = ()
) -> None:
    """Write a PNG, SVG or PDF file, depending on the suffix of `path`."""
    match path.suffix.lower():
        case ".png":
            content = _render_png(scene, width, height, _PRINT_SCALE)
        case ".svg":
            content = _render_svg(scene, width, height).encode()
        case ".pdf":
            content = _render_pdf(scene, width, height)
        case _:
            raise InputError(
                f"Cannot save a plot as '{path.name}'. End the name in .png, .svg or .pdf.",
                code="invalid_option",
            )
    with write_atomically(path, protected_files) as temp_path:
        temp_path.write_bytes(content)


def _render_png(scene: Scene, width: int, height: int, scale: float) -> bytes:
    return encode_png(render_figure(scene, width, height, scale).image)


def _render_svg(scene: Scene, width: int, height: int) -> str:
    backend = SvgBackend()
    paint_scene(backend, scene, Box(0, 0, width, height))
    return backend.build_document(width, height, scene.figure.title)


def _render_pdf(scene: Scene, width: int, height: int) -> bytes:
    register_fonts()
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setResolution(96)
    writer.setTitle(scene.figure.title)
    match_policy = QPageSize.SizeMatchPolicy.ExactMatch
    writer.setPageSize(QPageSize(QSizeF(width, height) * 0.75, QPageSize.Unit.Point, "", match_policy))
    writer.setPageMargins(QMarginsF())
    with QPainter(writer) as painter:
        _paint_in_rect(scene, painter, QRectF(0, 0, width, height))
    return bytes(buffer.data().data())


def _paint_in_rect(scene: Scene, painter: QPainter, rect: QRectF) -> None:
    painter.save()
    try:
        painter.translate(rect.topLeft())
        painter.setRenderHint(QPainter.RenderHint.LosslessImageRendering)
        paint_scene(QtBackend(painter, _PRINT_SCALE), scene, Box(0, 0, rect.width(), rect.height()))
    finally:
        painter.restore()


def _compute_panel_height(panel: Panel, width: float) -> float:
    for mark in panel.marks:
        if isinstance(mark, Tree):
            return min(max(38 * int((mark.true_children < 0).sum()), 160), 900)
        if isinstance(mark, Surface):
            return min(0.8 * width, 520)
    title_height = 20 if panel.title else 0
    if names := panel.y.categories:
        line_count = 2 if max(measure_text_width(name, 11) for name in names[:60]) > 0.36 * width else 1
        if panel.x.categories and any(isinstance(mark, Cells) for mark in panel.marks):
            return title_height + min(110 + 44 * len(names), 0.85 * width)
        return title_height + min(max(56 + (10 + 13 * line_count) * len(names), 150), 900)
    return title_height + min(max(0.64 * width, 170), 400)
