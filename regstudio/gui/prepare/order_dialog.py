"""The dialog that puts a category's levels in order."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps.step import make_order_step
from regstudio.engine.preprocessing.classes import list_present_levels, order_classes
from regstudio.engine.request import Request
from regstudio.engine.request_edits import with_step
from regstudio.gui import theme
from regstudio.gui.prepare.dialogs import RequestEditDialog
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import make_hbox, make_vbox
from regstudio.session.target_type import with_target_type


class LevelOrderEditor(QWidget):
    """A list that is reordered by dragging, or with buttons."""

    def __init__(self, levels: list[str]) -> None:
        super().__init__()
        self.list_widget = QListWidget()
        self.list_widget.setAccessibleName("Levels, lowest first")
        self.list_widget.setDragDropMode(QListWidget.DragDropMode.InternalMove)
        self.list_widget.setDefaultDropAction(Qt.DropAction.MoveAction)
        for level in levels:
            QListWidgetItem(level, self.list_widget)
        self.list_widget.setCurrentRow(0)
        self.setFocusProxy(self.list_widget)
        buttons = make_vbox(
            make_button("Move up", lambda: self._move_current(-1)),
            make_button("Move down", lambda: self._move_current(1)),
            make_button("Reverse", self._reverse_levels),
            None,
            spacing=theme.XS,
        )
        make_hbox((self.list_widget, 1), buttons, parent=self)

    @property
    def levels(self) -> list[str]:
        return [self.list_widget.item(index).text() for index in range(self.list_widget.count())]

    def _move_current(self, offset: int) -> None:
        index = self.list_widget.currentRow()
        if 0 <= index + offset < self.list_widget.count():
            self.list_widget.insertItem(index + offset, self.list_widget.takeItem(index))
            self.list_widget.setCurrentRow(index + offset)

    def _reverse_levels(self) -> None:
        for index, level in enumerate(self.levels[::-1]):
            self.list_widget.item(index).setText(level)


def make_order_dialog(signals: SessionSignals, column: Column, table: Dataset) -> RequestEditDialog:
    column = to_categorical(column)
    levels = list_present_levels(column, table.kept_mask)
    editor = LevelOrderEditor(list(order_classes(column, levels) or levels))

    def with_order(request: Request, ordered_levels: list[str]) -> Request:
        earlier = request.steps[-1:]
        # Ordering again replaces the step, unless a later step could depend on it.
        if earlier and (earlier[0].kind, earlier[0].column) == ("order", column.name):
            request = replace(request, steps=request.steps[:-1])
        if column.name == request.target and len(ordered_levels) > 2:
            request = with_target_type(request, "ordered", table)
        return with_step(request, make_order_step(column.name, ordered_levels))

    return RequestEditDialog(
        signals,
        "Order the levels",
        f"Drag the levels of {column.name} into order, with the lowest at the top.",
        {"Lowest first": editor},
        lambda: partial(with_order, ordered_levels=editor.levels),
    )
