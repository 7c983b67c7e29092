"""A plain-text editor that grows with its text, so that it does not scroll inside a scroll area."""

import math

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPlainTextEdit


class GrowingTextEdit(QPlainTextEdit):
    def __init__(self, min_line_count: int = 1, max_line_count: float = math.inf) -> None:
        super().__init__()
        self._min_line_count, self._max_line_count = min_line_count, max_line_count
        self.textChanged.connect(self._fit_height)
        self._fit_height()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        document, line_height = self.document(), self.fontMetrics().lineSpacing()
        text_height, block = 0.0, document.firstBlock()
        while block.isValid() and text_height < self._max_line_count * line_height:
            text_height += self.blockBoundingRect(block).height()
            block = block.next()
        height = min(max(text_height, self._min_line_count * line_height), self._max_line_count * line_height)
        margins = self.contentsMargins()
        self.setFixedHeight(
            math.ceil(height + 2 * document.documentMargin()) + margins.top() + margins.bottom() + 2
        )
