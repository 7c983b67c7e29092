"""The gallery of curves: a grid of buttons, each with a preview of its shape."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractButton, QGridLayout, QSizePolicy, QWidget

from regstudio.gui import theme
from regstudio.gui.widgets.text import format_tooltip
from regstudio.models.curves.curve import bind_curve
from regstudio.models.curves.gallery import GALLERY, PREDICTOR_NAME, GalleryCurve
from regstudio.models.term import Term

_COLUMN_COUNT = 4
_TILE_HEIGHT, _LABEL_HEIGHT = 56, 26
_PREVIEW_POINT_COUNT = 48


class CurveTile(QAbstractButton):
    def __init__(self, gallery_curve: GalleryCurve) -> None:
        super().__init__()
        self.setCheckable(True)
        self.setText(gallery_curve.name)
        self._label = gallery_curve.name.replace("Dose-response", "Dose resp.")
        self.setAccessibleName(gallery_curve.name)
        self.setToolTip(format_tooltip(f"{gallery_curve.name}\ny = {gallery_curve.equation}"))
        self.setFixedHeight(_TILE_HEIGHT)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        curve = bind_curve({"equation": gallery_curve.id}, [Term(PREDICTOR_NAME, (0,), (PREDICTOR_NAME,))])
        x = np.linspace(0, 1, _PREVIEW_POINT_COUNT)
        y = curve.compute_values(np.array(gallery_curve.preview_values, float), x[:, None])
        self._points = list(zip(x.tolist(), ((y.max() - y) / np.ptp(y)).tolist(), strict=True))

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, rect = theme.get_colors(), QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
        plot = rect.adjusted(12, 6, -12, -_LABEL_HEIGHT - 2)
        fill = colors.selected if self.isChecked() else colors.hover if self.underMouse() else colors.surface
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(colors.accent if self.isChecked() or self.hasFocus() else colors.border))
            painter.setBrush(QColor(fill))
            painter.drawRoundedRect(rect, 4, 4)
            painter.setPen(QPen(QColor(colors.accent), 1.6))
            painter.drawPolyline(
                [
                    QPointF(plot.left() + x * plot.width(), plot.top() + y * plot.height())
                    for x, y in self._points
                ]
            )
            font = painter.font()
            font.setPixelSize(10)
            painter.setFont(font)
            painter.setPen(QColor(colors.text))
            label_rect = rect.adjusted(0, rect.height() - _LABEL_HEIGHT - 1, 0, 0)
            painter.drawText(label_rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self._label)


class CurveGallery(QWidget):
    # Argument: the curve's id.
    curve_selected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.tiles = {curve_id: CurveTile(curve) for curve_id, curve in GALLERY.items()}
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for index, (curve_id, tile) in enumerate(self.tiles.items()):
            layout.addWidget(tile, *divmod(index, _COLUMN_COUNT))
            tile.clicked.connect(lambda _, curve_id=curve_id: self._select_curve(curve_id))

    def show_selection(self, curve_id: str | None) -> None:
        for key, tile in self.tiles.items():
            tile.setChecked(key == curve_id)

    def _select_curve(self, curve_id: str) -> None:
        self.show_selection(curve_id)
        self.curve_selected.emit(curve_id)
