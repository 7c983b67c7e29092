"""The predictor list: a checkbox, type icon, name, and sparkline or exclusion reason per term."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from PySide6.QtCore import QModelIndex, QPoint, QRect, QRectF, QSize, QStringListModel, Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QKeyEvent, QMouseEvent, QPainter
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.syntax import quote_name
from regstudio.data.summary import compute_histogram
from regstudio.engine.default_predictors import find_excluded_columns, get_terms
from regstudio.engine.request import Request, map_column_roles
from regstudio.engine.roles import ROLES, ROLES_BY_FIELD
from regstudio.gui import theme
from regstudio.gui.widgets.data_table import Index, format_column_tooltip, get_column_icon
from regstudio.gui.widgets.text import format_tooltip

_ROW_HEIGHT, _SPARKLINE_WIDTH, _SPARKLINE_HEIGHT, _BIN_COUNT, _MENU_BUTTON_WIDTH = 26, 44, 13, 11, 22
_ROLE = Qt.ItemDataRole
_FLAGS = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable | Qt.ItemFlag.ItemIsUserCheckable


@dataclass(frozen=True)
class TermEntry:
    term: str
    is_checked: bool
    # None for a derived term, such as a transform or an interaction.
    column: Column | None = None
    # The column's role, or the reason that it is not a default predictor.
    tag: str = ""

    @property
    def title(self) -> str:
        return self.column.name if self.column else self.term.replace("`", "")


def build_entries(request: Request, table: Dataset) -> list[TermEntry]:
    terms = dict.fromkeys(get_terms(request, table))
    # A column with several roles shows the first in `ROLES`.
    fields = map_column_roles(request, reversed(ROLES))
    roles = {name: ROLES_BY_FIELD[field].label.lower() for name, field in fields.items()}
    columns = {quote_name(column.name): column for column in table.columns}
    excluded = find_excluded_columns(request, table)
    entries = [TermEntry(term, True) for term in terms if term not in columns]
    for term, column in columns.items():
        if column.name != request.target:
            reason = None if term in terms else excluded.get(column.name)
            tag = "ambiguous" if column.ambiguity else roles.get(column.name) or reason or ""
            entries.append(TermEntry(term, term in terms, column, tag))
    return entries


class _EntryModel(QStringListModel):
    """Subclasses QStringListModel to keep `rowCount` in C++: each layout calls it twice per row."""

    toggled = Signal(int)

    def __init__(self, parent: QListView) -> None:
        super().__init__(parent)
        self.entries: Sequence[TermEntry] = ()

    def flags(self, index: Index) -> Qt.ItemFlag:
        return _FLAGS

    def data(self, index: Index, role: int = _ROLE.DisplayRole) -> Any:
        entry = self.entries[index.row()]
        if role == _ROLE.DisplayRole:
            return entry.title
        if role == _ROLE.CheckStateRole:
            return Qt.CheckState.Checked if entry.is_checked else Qt.CheckState.Unchecked
        if role == _ROLE.DecorationRole:
            return get_column_icon(entry.column) if entry.column else theme.get_icon("term", "accent")
        if role == _ROLE.ToolTipRole:
            return format_tooltip(
                format_column_tooltip(entry.column)
                if entry.column
                else f"{entry.term}\nUntick it to remove it."
            )
        return entry.tag if role == _ROLE.AccessibleDescriptionRole else None

    def setData(self, index: Index, value: Any, role: int = _ROLE.EditRole) -> bool:
        self.toggled.emit(index.row())
        return True


class _EntryDelegate(QStyledItemDelegate):
    def __init__(self, view: ColumnList) -> None:
        super().__init__(view)
        self._view = view
        self._histograms: WeakKeyDictionary[Column, Ints] = WeakKeyDictionary()

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, max(_ROW_HEIGHT, option.fontMetrics.height() + theme.S))

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        entry = self._view.entries[index.row()]
        available_width = (
            option.rect.width() - 58 - (self._measure_annotation(entry, option) if entry.column else 0)
        )
        option.text = option.fontMetrics.elidedText(
            entry.title, Qt.TextElideMode.ElideMiddle, available_width
        )
        if not entry.is_checked:
            option.palette.setColor(option.palette.ColorRole.Text, QColor(theme.get_colors().soft_text))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        entry, rect = self._view.entries[index.row()], option.rect.adjusted(0, 0, -theme.XS, 0)
        if entry.column is None:
            return
        painter.save()
        if option.state & QStyle.StateFlag.State_MouseOver:
            theme.get_icon("more").paint(painter, QRect(rect.right() - 17, rect.center().y() - 7, 16, 16))
            rect.adjust(0, 0, -_MENU_BUTTON_WIDTH, 0)
        if not entry.tag:
            self._draw_sparkline(painter, rect, entry.column, entry.is_checked)
            rect.adjust(0, 0, -_SPARKLINE_WIDTH - theme.XS, 0)
        if text := _format_annotation(entry):
            colors, font = theme.get_colors(), option.font
            font.setPixelSize(11)
            painter.setFont(font)
            painter.setPen(QColor(colors.soft_text if entry.tag not in ("", "ambiguous") else colors.warning))
            painter.drawText(rect, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, text)
        painter.restore()

    def _measure_annotation(self, entry: TermEntry, option: QStyleOptionViewItem) -> int:
        button_width = _MENU_BUTTON_WIDTH if option.state & QStyle.StateFlag.State_MouseOver else 0
        text_width = option.fontMetrics.horizontalAdvance(_format_annotation(entry))
        return button_width + text_width + (0 if entry.tag else _SPARKLINE_WIDTH + theme.S * bool(text_width))

    def _draw_sparkline(self, painter: QPainter, rect: QRect, column: Column, is_checked: bool) -> None:
        if column not in self._histograms:
            self._histograms[column] = compute_histogram(column, _BIN_COUNT)
        counts, colors = self._histograms[column], theme.get_colors()
        color = QColor(colors.accent if is_checked else colors.faint_text)
        color.setAlphaF(0.7)
        bar_width = _SPARKLINE_WIDTH // max(4, len(counts))
        baseline = rect.center().y() + _SPARKLINE_HEIGHT // 2 + 1
        for index, count in enumerate(counts):
            height = max(1, round(_SPARKLINE_HEIGHT * count / counts.max())) if count else 0
            left = rect.right() - _SPARKLINE_WIDTH + 1 + index * bar_width
            painter.fillRect(QRectF(left, baseline - height, bar_width - 1, height), color)


def _format_annotation(entry: TermEntry) -> str:
    if entry.tag or entry.column is None or not entry.column.missing_count:
        return entry.tag
    missing_fraction = entry.column.missing_count / len(entry.column.values)
    return "<1 %" if missing_fraction < 0.01 else formatting.format_percent(missing_fraction)


class ColumnList(QListView):
    # Arguments: the entries and their requested check state.
    check_requested = Signal(object, bool)
    # Arguments: the columns and the global position of their context menu.
    menu_requested = Signal(object, QPoint)

    def __init__(self) -> None:
        super().__init__()
        self._model = _EntryModel(self)
        self.setModel(self._model)
        self.setItemDelegate(_EntryDelegate(self))
        self.setAccessibleName("Predictors")
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumHeight(3 * _ROW_HEIGHT)
        self._model.toggled.connect(lambda index: self._toggle_entries([self.entries[index]]))

    @property
    def entries(self) -> Sequence[TermEntry]:
        return self._model.entries

    def sizeHint(self) -> QSize:
        return QSize(200, self.minimumHeight())

    def set_entries(self, entries: Sequence[TermEntry]) -> None:
        """Replace the entries, keeping the scroll position and, if the terms match, the selection."""
        if [entry.term for entry in entries] == [entry.term for entry in self.entries]:
            self._model.entries = entries
            self._model.dataChanged.emit(self._model.index(0), self._model.index(len(entries) - 1))
            return
        scroll_position = self.verticalScrollBar().value()
        self._model.entries = entries
        self._model.setStringList([entry.title for entry in entries])
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scroll_position)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (
            event.key() == Qt.Key.Key_Space
            and len(selected := self._get_selected_entries(self.currentIndex())) > 1
        ):
            return self._toggle_entries(selected)
        super().keyPressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        position = event.position().toPoint()
        if (
            event.button() == Qt.MouseButton.LeftButton
            and position.x() > self.viewport().width() - _MENU_BUTTON_WIDTH
        ):
            self._request_menu(self.indexAt(position), event.globalPosition().toPoint())

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        is_mouse_event = event.reason() == QContextMenuEvent.Reason.Mouse
        self._request_menu(
            self.indexAt(event.pos()) if is_mouse_event else self.currentIndex(), event.globalPos()
        )

    def _get_selected_entries(self, index: QModelIndex) -> list[TermEntry]:
        selected = sorted(self.selectedIndexes(), key=QModelIndex.row)
        return [
            self.entries[model_index.row()]
            for model_index in (selected if index in selected else [index])
            if model_index.isValid()
        ]

    def _toggle_entries(self, entries: Sequence[TermEntry]) -> None:
        self.check_requested.emit(entries, not entries[0].is_checked)

    def _request_menu(self, index: QModelIndex, position: QPoint) -> None:
        if columns := [entry.column for entry in self._get_selected_entries(index) if entry.column]:
            self.menu_requested.emit(columns, position)
