"""A button with a searchable popup list of checkable columns."""

from collections.abc import Collection, Sequence

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QPushButton, QWidget

from regstudio.gui import theme
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import Card, make_hbox, make_vbox
from regstudio.gui.widgets.text import format_tooltip

_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class ColumnPicker(QPushButton):
    # Argument: the checked names, or None to restore the default columns.
    columns_selected = Signal(object)

    def __init__(self, has_default: bool = True) -> None:
        super().__init__("Columns")
        self.setAccessibleName("Columns")
        theme.set_icon(self, "down")
        self._names: Sequence[str] = ()
        self._checked_names: Collection[str] = ()
        self.search_edit, self.list_widget = QLineEdit(), QListWidget()
        self.search_edit.setPlaceholderText("Search columns")
        self.search_edit.setAccessibleName("Search columns")
        self.list_widget.setAccessibleName("Columns to show")
        self.list_widget.setUniformItemSizes(True)
        self.list_widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        buttons = make_hbox(
            make_button("Most related", self._reset_selection, "link") if has_default else None,
            None,
            make_button("None", self._clear_selection, "link"),
        )
        self.popup = QWidget(self, Qt.WindowType.Popup)
        make_vbox(Card(self.search_edit, self.list_widget, buttons, margin=theme.S), parent=self.popup)
        self.clicked.connect(self._open_popup)
        self.search_edit.textChanged.connect(self._filter_items)
        self.list_widget.itemChanged.connect(self._emit_selection)

    def set_columns(self, names: Sequence[str], checked_names: Collection[str]) -> None:
        self._names, self._checked_names = names, set(checked_names)
        self.setText(f"{len(checked_names):,} of {len(names):,} columns")

    def _open_popup(self) -> None:
        self.search_edit.clear()
        with QSignalBlocker(self.list_widget):
            self.list_widget.clear()
            for name in self._names:
                item = QListWidgetItem(name)
                item.setToolTip(format_tooltip(name))
                item.setCheckState(_CHECKED if name in self._checked_names else _UNCHECKED)
                self.list_widget.addItem(item)
        self.popup.resize(280, 340)
        self.popup.move(self.mapToGlobal(self.rect().bottomLeft()))
        self.popup.show()
        self.search_edit.setFocus()

    def _get_items(self) -> list[QListWidgetItem]:
        return [self.list_widget.item(index) for index in range(self.list_widget.count())]

    def _filter_items(self, text: str) -> None:
        for item in self._get_items():
            item.setHidden(text.casefold() not in item.text().casefold())

    def _emit_selection(self) -> None:
        pairs = zip(self._names, self._get_items(), strict=False)
        self.columns_selected.emit(tuple(name for name, item in pairs if item.checkState() == _CHECKED))

    def _clear_selection(self) -> None:
        with QSignalBlocker(self.list_widget):
            for item in self._get_items():
                item.setCheckState(_UNCHECKED)
        self._emit_selection()

    def _reset_selection(self) -> None:
        self.popup.hide()
        self.columns_selected.emit(None)
