"""The SVG drawing backend. QSvgGenerator cannot anchor text, so its labels shift in a browser's font."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from html import escape

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QImage, QImageWriter

from regstudio.canvas.backends.fonts import FONT_FAMILY, to_single_line
from regstudio.canvas.backends.qpainter import (
    BASELINE_OFFSET,
    DASH_PATTERN,
    Box,
    Brush,
    TextStyle,
    iter_finite_segments,
)
from regstudio.core.arrays import Array

_ANCHORS = {0.0: "", 0.5: ' text-anchor="middle"', 1.0: ' text-anchor="end"'}
# Qt maps this to zlib's level 3, which is several times quicker than its default and nearly as small.
_PNG_QUALITY = 65


def encode_png(image: QImage) -> bytes:
    buffer = QBuffer()
    writer = QImageWriter(buffer, b"png")
    writer.setQuality(_PNG_QUALITY)
    writer.write(image)
    return bytes(buffer.data().data())


class SvgBackend:
    """Emits no `id` attributes, so that several SVG documents can be inlined in one HTML page."""

    scale = 1.5

    def __init__(self) -> None:
        self._elements: list[str] = []

    def build_document(self, width: float, height: float, name: str) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height:g}" '
            f'viewBox="0 0 {width:g} {height:g}" role="img" aria-label="{escape(to_single_line(name))}" '
            f"font-family=\"'{FONT_FAMILY}', Inter, 'Segoe UI', 'Helvetica Neue', Arial, sans-serif\">"
            f"{''.join(self._elements)}</svg>"
        )

    def draw_line(self, x: Array, y: Array, brush: Brush, width: float = 1.0, dashed: bool = False) -> None:
        path = "".join(f"M{_format_points(x[segment], y[segment])}" for segment in iter_finite_segments(x, y))
        dashes = ' stroke-dasharray="{:g} {:g}"'.format(*DASH_PATTERN) if dashed else ""
        self._elements.append(
            f'<path d="{path}" fill="none" {_format_brush("stroke", brush)} stroke-width="{width:g}" '
            f'stroke-linejoin="round"{dashes}/>'
        )

    def draw_polygon(self, x: Array, y: Array, brush: Brush) -> None:
        self._elements.append(f'<path d="M{_format_points(x, y)}z" {_format_brush("fill", brush)}/>')

    def draw_rects(self, boxes: Iterable[Box], brush: Brush, radius: float = 0.0) -> None:
        rounding = f' rx="{radius:g}"' if radius else ""
        self._append_group((f"<rect {_format_geometry(box)}{rounding}/>" for box in boxes), brush)

    def draw_circles(self, x: Array, y: Array, radius: float, brush: Brush) -> None:
        centers = zip(x.tolist(), y.tolist(), strict=True)
        self._append_group(
            (f'<circle cx="{a:.1f}" cy="{b:.1f}" r="{radius:.2g}"/>' for a, b in centers), brush
        )

    def draw_text(self, x: float, y: float, text: str, style: TextStyle) -> None:
        rotation = f' transform="rotate({style.angle:g} {x:.1f} {y:.1f})"' if style.angle else ""
        weight = ' font-weight="600"' if style.bold else ""
        self._elements.append(
            f'<text x="{x:.1f}" y="{y + BASELINE_OFFSET * style.size:.1f}" font-size="{style.size}" '
            f'fill="{style.color}"{_ANCHORS[style.anchor]}{weight}{rotation}>{escape(to_single_line(text))}</text>'
        )

    def draw_image(self, image: QImage, box: Box, opacity: float = 1.0) -> None:
        rendering = ' image-rendering="pixelated"' if box.width > 2.5 * image.width() else ""
        self._elements.append(
            f'<image {_format_geometry(box)} opacity="{opacity:g}" preserveAspectRatio="none"{rendering} '
            f'href="data:image/png;base64,{base64.b64encode(encode_png(image)).decode()}"/>'
        )

    @contextmanager
    def clip_to(self, box: Box) -> Iterator[None]:
        self._elements.append(
            '<svg {} viewBox="{:.1f} {:.1f} {:.1f} {:.1f}">'.format(_format_geometry(box), *box)
        )
        yield
        self._elements.append("</svg>")

    def _append_group(self, shapes: Iterable[str], brush: Brush) -> None:
        self._elements.append(f"<g {_format_brush('fill', brush)}>{''.join(shapes)}</g>")


def _format_brush(attribute: str, brush: Brush) -> str:
    return f'{attribute}="{brush.color}"' + (
        f' {attribute}-opacity="{brush.opacity:.2g}"' if brush.opacity < 1 else ""
    )


def _format_geometry(box: Box) -> str:
    return 'x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"'.format(*box)


def _format_points(x: Array, y: Array) -> str:
    return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x.tolist(), y.tolist(), strict=True))
