"""The pyqtgraph view that displays a FigureItem without scaling."""

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QKeyEvent, QPaintEvent, QResizeEvent, QShowEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractScrollArea, QProgressBar, QVBoxLayout, QWidget

from regstudio.canvas.widgets.figure_item import FigureItem

# Key -> (zoom factor, dx, dy), with dx and dy in pixels.
_NAVIGATION_KEYS: dict[int, tuple[float, float, float]] = {
    Qt.Key.Key_Plus: (1.4, 0, 0),
    Qt.Key.Key_Equal: (1.4, 0, 0),
    Qt.Key.Key_Minus: (1 / 1.4, 0, 0),
    Qt.Key.Key_Left: (1, 30, 0),
    Qt.Key.Key_Right: (1, -30, 0),
    Qt.Key.Key_Up: (1, 0, 30),
    Qt.Key.Key_Down: (1, 0, -30),
}


class Viewport(pg.GraphicsView):  # type: ignore[misc]
    item: FigureItem | None = None

    def __init__(self, item: FigureItem, parent: QWidget) -> None:
        super().__init__(parent)
        self.item = item
        self.addItem(item)
        self.setMinimumSize(120, 90)
        self.setStyleSheet("border: none")
        self.busy_bar = QProgressBar(maximum=0, textVisible=False)
        self.busy_bar.setAccessibleName("Drawing the plot")
        self.busy_bar.setFixedWidth(96)
        self.busy_bar.hide()
        overlay_layout = QVBoxLayout(self)
        overlay_layout.setContentsMargins(0, 0, 0, 0)
        overlay_layout.addWidget(self.busy_bar, 0, Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignHCenter)
        item.busy_changed.connect(self.busy_bar.setVisible)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._resize_item()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._resize_item()

    def hideEvent(self, event: QHideEvent) -> None:
        self._resize_item()

    def paintEvent(self, event: QPaintEvent) -> None:
        # The window may have moved to a screen with another device pixel ratio.
        self._resize_item()
        super().paintEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Zoom at the cursor. Inside a scrollable area, zoom only with Ctrl and otherwise scroll."""
        should_zoom = (
            event.modifiers() & Qt.KeyboardModifier.ControlModifier or not self._has_scrollable_ancestor()
        )
        factor = 1.25 ** (event.angleDelta().y() / 120)
        event.setAccepted(
            bool(should_zoom and self.item is not None and self.item.zoom_at(event.position(), factor))
        )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.item is not None and event.key() in _NAVIGATION_KEYS:
            self.item.navigate_panels(*_NAVIGATION_KEYS[event.key()])
        else:
            event.ignore()

    def _resize_item(self) -> None:
        if self.item is not None:
            is_visible = self.isVisible()
            self.item.set_size(
                self.width() * is_visible, self.height() * is_visible, self.devicePixelRatioF()
            )

    def _has_scrollable_ancestor(self) -> bool:
        ancestor = self.parentWidget()
        while ancestor is not None:
            if isinstance(ancestor, QAbstractScrollArea) and ancestor.verticalScrollBar().maximum() > 0:
                return True
            ancestor = ancestor.parentWidget()
        return False
