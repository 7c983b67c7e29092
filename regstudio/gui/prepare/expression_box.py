"""A formula and expression editor with completion of column and function names."""

import re
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QStringListModel, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QTextCursor
from PySide6.QtWidgets import QCompleter, QListView

from regstudio.data.formula.expressions import FUNCTIONS, SPECIAL_FORMS
from regstudio.data.formula.syntax import quote_name
from regstudio.engine.row_structure.series_terms import SERIES_FUNCTIONS
from regstudio.gui import theme
from regstudio.gui.widgets.text import set_role
from regstudio.gui.widgets.text_edit import GrowingTextEdit

EXPRESSION_FUNCTIONS = (
    {name: function.help for name, function in FUNCTIONS.items()} | SPECIAL_FORMS | SERIES_FUNCTIONS
)
_CLOSED_QUOTES = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_MAX_COMPLETIONS = 50
_KEYS = Qt.Key


class ExpressionBox(GrowingTextEdit):
    # Emitted when Enter is pressed.
    submitted = Signal()
    # Emitted when the focus moves to another widget, but not to a popup or another window.
    focus_lost = Signal()

    def __init__(self, functions: Mapping[str, str], line_count: int = 3, max_line_count: float = 12) -> None:
        super().__init__(line_count, max_line_count)
        self._functions = functions
        self._names: Sequence[str] = ()
        self.setTabChangesFocus(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(2)
        self._completions = QStringListModel(self)
        self.completer = QCompleter(self._completions, self)
        self.completer.setWidget(self)
        self._popup = QListView()
        set_role(self._popup, "card")
        self.completer.setPopup(self._popup)
        self.completer.setCompletionMode(QCompleter.CompletionMode.UnfilteredPopupCompletion)
        self.completer.activated.connect(self._insert_completion)

    @property
    def text(self) -> str:
        return self.toPlainText().strip()

    def set_names(self, names: Sequence[str]) -> None:
        self._names = names

    def keyPressEvent(self, event: QKeyEvent) -> None:
        popup = self._popup
        is_enter = event.key() in (_KEYS.Key_Return, _KEYS.Key_Enter)
        if popup.isVisible() and (is_enter or event.key() == _KEYS.Key_Tab):
            self._insert_completion(popup.currentIndex().data())
            popup.hide()
        elif popup.isVisible() and event.key() == _KEYS.Key_Escape:
            popup.hide()
        elif is_enter:
            self.submitted.emit()
        else:
            super().keyPressEvent(event)
            self._completions.setStringList(
                self._find_completions(self._get_prefix()) if event.text() else []
            )
            if not self._completions.rowCount():
                return popup.hide()
            popup_rect = self.cursorRect().translated(0, theme.S)
            popup_rect.setWidth(min(popup.sizeHintForColumn(0) + theme.XL, 360))
            self.completer.complete(popup_rect)
            popup.setCurrentIndex(self.completer.completionModel().index(0, 0))

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if event.reason() not in (Qt.FocusReason.PopupFocusReason, Qt.FocusReason.ActiveWindowFocusReason):
            self.focus_lost.emit()

    def _get_prefix(self) -> str:
        """Return the partial name before the cursor, including its opening backtick, if any."""
        cursor = self.textCursor()
        cursor.movePosition(QTextCursor.MoveOperation.StartOfBlock, QTextCursor.MoveMode.KeepAnchor)
        preceding_text = _CLOSED_QUOTES.sub(" ", cursor.selectedText())
        match = re.search(r"""[`"'].*$|(?<![\w.])[^\W\d][\w.]*$""", preceding_text)
        return match[0] if match and match[0][0] not in "\"'" else ""

    def _find_completions(self, prefix: str) -> list[str]:
        if (
            not prefix
            or (prefix in self._names and quote_name(prefix) == prefix)
            or prefix in ("and", "or", "not")
        ):
            return []
        query = prefix.lstrip("`").casefold()
        names = [name for name in self._names if query in name.casefold()]
        names.sort(key=lambda name: not name.casefold().startswith(query))
        functions = [f"{name}(" for name in self._functions if name.casefold().startswith(prefix.casefold())]
        return [*map(quote_name, names[:_MAX_COMPLETIONS]), *functions]

    def _insert_completion(self, completion: str) -> None:
        cursor = self.textCursor()
        # QTextCursor positions are in UTF-16 code units.
        start = cursor.position() - len(self._get_prefix().encode("utf-16-le")) // 2
        cursor.setPosition(start, QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(completion)
        self.setTextCursor(cursor)
