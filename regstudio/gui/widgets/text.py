"""Labels, tooltips and message boxes that show text literally, without Qt markup or mnemonics."""

import html
from typing import Literal

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QMessageBox, QWidget

LabelRole = Literal["", "display", "title", "heading", "strong", "muted", "small", "warning", "error"]


def set_role(widget: QWidget, role: str) -> None:
    """Set the "role" property, which selects a style in resources/window.qss."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        refresh_style(widget)


def refresh_style(widget: QWidget) -> None:
    if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def make_label(text: str = "", role: LabelRole = "", wrap: bool = False) -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setWordWrap(wrap)
    if wrap:
        # Otherwise one long column name would determine the minimum width of the panel.
        label.setMinimumWidth(1)
    set_role(label, role)
    return label


class ElidedLabel(QLabel):
    """A single-line label that elides overflowing text and shows the full text in its tooltip."""

    def __init__(self, text: str = "", role: LabelRole = "") -> None:
        super().__init__()
        self.elide_mode = Qt.TextElideMode.ElideRight
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        set_role(self, role)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(format_tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        rect = self.contentsRect()
        fits = self.sizeHint().width() <= self.width()
        elided_text = self.fontMetrics().elidedText(self.text(), self.elide_mode, rect.width())
        with QPainter(self) as painter:
            painter.drawText(rect, int(self.alignment()), self.text() if fits else elided_text)


def format_tooltip(text: str) -> str:
    """Return `text` as escaped tooltip HTML, with word wrapping if it is long."""
    white_space = "pre-wrap" if len(text) > 60 else "pre"
    return f'<p style="white-space:{white_space}">{html.escape(text)}</p>' if text else ""


def escape_mnemonics(text: str) -> str:
    """Escape "&", which Qt treats as a mnemonic marker in menus, tabs, buttons and checkboxes."""
    return text.replace("&", "&&")


def make_message_box(parent: QWidget | None, title: str, text: str) -> QMessageBox:
    """Return a plain-text message box. The caller adds the buttons and calls `open()`."""
    box = QMessageBox(parent)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setWindowTitle(title)
    box.setText(text)
    return box
