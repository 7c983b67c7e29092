"""Widgets that display report blocks."""

from collections.abc import Sequence
from html import escape
from itertools import chain, groupby
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QFontDatabase, QGuiApplication, QResizeEvent
from PySide6.QtWidgets import QLabel, QScrollArea, QWidget

from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import make_icon_button
from regstudio.gui.widgets.figures import FigureCard
from regstudio.gui.widgets.layout import Card, make_hbox, make_vbox, show_contents
from regstudio.gui.widgets.tables import TableCard
from regstudio.gui.widgets.text import set_role
from regstudio.gui.widgets.text_edit import GrowingTextEdit
from regstudio.plots.figure import Figure
from regstudio.report.document import Block, Bullets, Heading, Paragraph, Table, Verbatim

_MIN_FIGURE_WIDTH, _PREFERRED_FIGURE_WIDTH = 330, 420


class _TextBlock(QLabel):
    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)

    def set_block(self, block: Heading | Paragraph | Bullets) -> None:
        if isinstance(block, Bullets):
            self.setTextFormat(Qt.TextFormat.RichText)
            html_rows = (f"<tr><td>•&nbsp;</td><td>{escape(item)}</td></tr>" for item in block.items)
            self.setText(f'<table cellpadding="2">{"".join(html_rows)}</table>')
        else:
            self.setText(block.text)
            set_role(self, "heading" if isinstance(block, Heading) else block.tone)


class _WarningBlock(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._banner = Banner()
        make_vbox(self._banner, parent=self)

    def set_block(self, block: Paragraph) -> None:
        self._banner.show_message(block.text, "warning")


def _is_warning(block: Block) -> bool:
    return isinstance(block, Paragraph) and block.tone == "warning"


class VerbatimCard(Card):
    def __init__(self) -> None:
        self.text_edit = GrowingTextEdit()
        self.text_edit.setReadOnly(True)
        self.text_edit.setStyleSheet("border: none; padding: 0")
        self.text_edit.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.copy_button = make_icon_button("copy", "Copy", self._copy_text)
        super().__init__(make_hbox((self.text_edit, 1), make_vbox(self.copy_button, None)), margin=theme.S)

    def set_block(self, block: Verbatim) -> None:
        self.text_edit.setPlainText(block.text)

    def _copy_text(self) -> None:
        QGuiApplication.clipboard().setText(self.text_edit.toPlainText())


class BlocksView(QWidget):
    """Displays blocks; intended for use inside `make_scroll_area`.

    Figure and table widgets are reused by block id, which preserves their zoom and sort order.
    """

    # Forwarded from the figures. The first argument is the figure id.
    cell_clicked = Signal(str, str, str)
    cursor_moved = Signal(str, float, float)

    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self._signals = signals
        self.blocks: tuple[Block, ...] = ()
        self._widgets: dict[tuple[str, str], Any] = {}
        self._rows: list[list[QWidget | None]] = []
        self._layout = make_vbox(spacing=theme.M, parent=self)

    def set_blocks(self, blocks: Sequence[Block]) -> None:
        previous_widgets = dict(self._widgets)
        widgets: dict[tuple[str, str], Any] = {}
        for index, block in enumerate(blocks):
            kind = "Warning" if _is_warning(block) else type(block).__name__
            key = (kind, block.id if isinstance(block, Figure | Table) else str(index))
            key = (key[0], str(index)) if key in widgets else key
            widgets[key] = previous_widgets.pop(key, None) or self._make_widget(block)
            widgets[key].set_block(block)
        # Assign last, because `set_block` can resize this view, and `_update_layout` reads both fields.
        self.blocks, self._widgets = tuple(blocks), widgets
        self._update_layout()
        for widget in previous_widgets.values():
            widget.hide()
            widget.deleteLater()

    def find_figure(self, figure_id: str) -> FigureCard | None:
        return self._widgets.get(("Figure", figure_id))

    def find_table(self, table_id: str) -> TableCard | None:
        return self._widgets.get(("Table", table_id))

    def scroll_to_block(self, block_id: str) -> None:
        """Scroll to the figure or table `block_id`, after the pending layout update."""
        area = self.parentWidget()
        while area and not isinstance(area, QScrollArea):
            area = area.parentWidget()
        card = self.find_figure(block_id) or self.find_table(block_id)
        if isinstance(area, QScrollArea) and card:
            QTimer.singleShot(50, card, lambda: area.ensureWidgetVisible(card, 0, theme.M))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def _make_widget(self, block: Block) -> QWidget:
        if isinstance(block, Figure):
            card, figure_id = FigureCard(self._signals), block.id
            card.view.cell_clicked.connect(lambda x, y: self.cell_clicked.emit(figure_id, x, y))
            card.view.cursor_moved.connect(lambda x, y: self.cursor_moved.emit(figure_id, x, y))
            return card
        if isinstance(block, Table):
            return TableCard(self._signals)
        if _is_warning(block):
            return _WarningBlock()
        return VerbatimCard() if isinstance(block, Verbatim) else _TextBlock()

    def _update_layout(self) -> None:
        """Arrange consecutive figures in a grid, padding the last row to keep the widths equal."""
        rows: list[list[QWidget | None]] = []
        pairs = zip(self.blocks, self._widgets.values(), strict=True)
        for shares_row, group in groupby(
            pairs, lambda pair: isinstance(pair[0], Figure) and not pair[0].full_width
        ):
            widgets = [widget for _, widget in group]
            column_count = min(self._count_columns(len(widgets)), len(widgets)) if shares_row else 1
            widgets += [None] * (-len(widgets) % column_count)
            rows += [widgets[start : start + column_count] for start in range(0, len(widgets), column_count)]
        if rows == self._rows:
            return
        previous_widgets, self._rows = list(filter(None, chain.from_iterable(self._rows))), rows
        while item := self._layout.takeAt(0):
            if row_layout := item.layout():
                # A layout's destructor accesses its widgets, which may have been deleted by then.
                for widget in previous_widgets:
                    row_layout.removeWidget(widget)
                row_layout.deleteLater()
        for widgets in rows:
            row_layout = make_hbox(*(widget and (widget, 1) for widget in widgets), spacing=theme.M)
            row_layout.addSpacing(theme.M * widgets.count(None))
            self._layout.addLayout(row_layout)
        self._layout.addStretch(1)
        show_contents(self._layout)

    def _count_columns(self, figure_count: int) -> int:
        if self.width() >= 3 * _PREFERRED_FIGURE_WIDTH and figure_count % 3 != 1:
            return 3
        return 2 if self.width() >= 2 * _MIN_FIGURE_WIDTH else 1
