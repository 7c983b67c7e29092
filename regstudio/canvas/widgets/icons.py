"""The line icons of a plot's tools."""

from functools import lru_cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

_SHAPES = {
    "box": '<rect x="2.5" y="2.5" width="11" height="11" rx="1" stroke-dasharray="2 2.4"/>',
    "lasso": '<ellipse cx="8" cy="6.3" rx="5.8" ry="3.9"/><path d="M4.6 9.6c-1 1.4 1.8 2 .4 4.4"/>',
    "pan": '<path d="M8 2v12M2 8h12M6.3 3.5 8 1.8l1.7 1.7M6.3 12.5 8 14.2l1.7-1.7M3.5 6.3 1.8 8l1.7 1.7'
    'M12.5 6.3 14.2 8l-1.7 1.7"/>',
    "zoom": '<circle cx="7" cy="7" r="4.6"/><path d="m10.5 10.5 3.5 3.5M5 7h4M7 5v4"/>',
    "reset": '<path d="M2.8 8.5a5.3 5.3 0 1 0 1.4-4.1L2.5 6.2M2.5 2.7v3.5H6"/>',
    "maximise": '<path d="M9.5 2.5h4v4M6.5 13.5h-4v-4M13.5 2.5 9.3 6.7M2.5 13.5l4.2-4.2"/>',
    "more": '<circle cx="3" cy="8" r=".6"/><circle cx="8" cy="8" r=".6"/><circle cx="13" cy="8" r=".6"/>',
}


@lru_cache(maxsize=32)
def make_tool_icon(name: str, color: str) -> QIcon:
    renderer = QSvgRenderer(
        f'<svg viewBox="0 0 16 16"><g fill="none" stroke="{color}" stroke-width="1.3" '
        f'stroke-linecap="round" stroke-linejoin="round">{_SHAPES[name]}</g></svg>'.encode()
    )
    icon = QIcon()
    for size in (16, 32, 48):
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            renderer.render(painter)
        icon.addPixmap(pixmap)
    return icon
