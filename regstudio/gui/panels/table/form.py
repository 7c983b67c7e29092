"""The base class of the forms that define a table operation, and the controls that they share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, ClassVar

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QWidget

from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.tables.base import TableOperation
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox, make_button, make_icon_button
from regstudio.gui.widgets.layout import Card, add_field, clear_layout, make_form_layout, make_hbox, make_vbox
from regstudio.gui.widgets.text import make_label, set_role
from regstudio.project.state import StoredTable

_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class OperationForm(QWidget):
    """Edits an operation on `table`, which is the current table after its preparation steps."""

    changed = Signal()
    # Argument: the error message of a job from `start_job`.
    failed = Signal(str)
    title: ClassVar[str]
    description: ClassVar[str]

    def __init__(self, signals: SessionSignals, table: Dataset) -> None:
        super().__init__()
        self.signals, self.table = signals, table
        self.body = make_vbox(parent=self)
        self.build_controls()

    def build_controls(self) -> None:
        raise NotImplementedError

    def build_operation(self) -> TableOperation:
        """Raise InputError with the code "missing_selection" while the form is incomplete."""
        raise NotImplementedError

    def list_other_inputs(self) -> list[StoredTable]:
        return []

    def start_job[Result](self, work: Callable[[Task], Result], on_done: Callable[[Result], object]) -> None:
        """Run `work` in place of the form's previous job. Closing the dialog cancels it."""
        self.signals.jobs.start_job(self, work, on_done, self.failed.emit)

    def make_combo(self, options: Iterable[tuple[str, Any]], value: Any = None, name: str = "") -> ComboBox:
        combo = ComboBox(options, name)
        if value is not None:
            combo.set_value(value)
        combo.value_selected.connect(lambda: self.changed.emit())
        return combo

    def make_line_edit(self, text: str = "", placeholder: str = "") -> QLineEdit:
        line_edit = QLineEdit(text, placeholderText=placeholder)
        line_edit.textEdited.connect(lambda: self.changed.emit())
        return line_edit

    def add_fields(self, *fields: tuple[str, QWidget, str]) -> Any:
        """Add (title, control, tooltip) rows, and return their form layout."""
        layout = make_form_layout()
        for field in fields:
            add_field(layout, *field)
        self.body.addLayout(layout)
        return layout

    def add_check_list(self, title: str, names: Sequence[str], checked: Collection[str] = ()) -> CheckList:
        check_list = CheckList(title)
        check_list.set_names(names, checked)
        check_list.changed.connect(self.changed)
        self.body.addWidget(check_list, 1)
        return check_list


def make_options(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(name, name) for name in names]


class CheckList(QWidget):
    """A titled list of names, in which a click anywhere on a row toggles it."""

    changed = Signal()

    def __init__(self, title: str) -> None:
        super().__init__()
        self.list_widget = QListWidget()
        self.list_widget.setAccessibleName(title)
        self.list_widget.setUniformItemSizes(True)
        self.list_widget.setMinimumHeight(72)
        self.list_widget.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.list_widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list_widget.setSizeAdjustPolicy(QListWidget.SizeAdjustPolicy.AdjustIgnored)
        set_role(self.list_widget, "compact")
        self._pressed_state = _UNCHECKED
        header = make_hbox(
            make_label(title, "strong"),
            None,
            make_button("All", lambda: self._set_all(_CHECKED), "link"),
            make_button("None", lambda: self._set_all(_UNCHECKED), "link"),
            spacing=0,
        )
        make_vbox(header, (Card(self.list_widget, margin=theme.XS), 1), spacing=0, parent=self)
        self.list_widget.itemChanged.connect(lambda: self.changed.emit())
        self.list_widget.itemPressed.connect(lambda item: setattr(self, "_pressed_state", item.checkState()))
        self.list_widget.itemClicked.connect(self._toggle_item)

    @property
    def checked_indices(self) -> list[int]:
        items = map(self.list_widget.item, range(self.list_widget.count()))
        return [index for index, item in enumerate(items) if item.checkState() == _CHECKED]

    @property
    def checked_names(self) -> list[str]:
        return [self.list_widget.item(index).text() for index in self.checked_indices]

    def set_names(self, names: Sequence[str], checked: Collection[str]) -> None:
        self.list_widget.clear()
        checked = set(checked)
        for name in names:
            self.add_name(name, name in checked)

    def add_name(self, name: str, is_checked: bool) -> None:
        item = QListWidgetItem(name)
        item.setCheckState(_CHECKED if is_checked else _UNCHECKED)
        self.list_widget.addItem(item)

    def _toggle_item(self, item: QListWidgetItem) -> None:
        # A click on the box itself has already toggled it.
        if item.checkState() == self._pressed_state:
            item.setCheckState(_UNCHECKED if item.checkState() == _CHECKED else _CHECKED)

    def _set_all(self, state: Qt.CheckState) -> None:
        with QSignalBlocker(self.list_widget):
            for index in range(self.list_widget.count()):
                self.list_widget.item(index).setCheckState(state)
        self.changed.emit()


class PairList(QWidget):
    """A titled list of rows of two combo boxes, to which the user can add."""

    changed = Signal()

    def __init__(
        self, title: str, separator: str, make_pair: Callable[[], tuple[ComboBox, ComboBox]]
    ) -> None:
        super().__init__()
        self.pairs: list[tuple[ComboBox, ComboBox]] = []
        self._separator, self._make_pair, self._rows = separator, make_pair, make_vbox(spacing=theme.XS)
        add_button = make_button("Add another", self.add_pair, "link")
        make_vbox(
            make_hbox(make_label(title, "strong"), None, add_button), self._rows, spacing=0, parent=self
        )

    @property
    def values(self) -> list[tuple[Any, Any]]:
        return [(first.value, second.value) for first, second in self.pairs]

    def clear_pairs(self) -> None:
        self.pairs.clear()
        clear_layout(self._rows)

    def add_pair(self) -> tuple[ComboBox, ComboBox]:
        pair, row = self._make_pair(), QWidget()

        def remove_pair() -> None:
            self.pairs.remove(pair)
            row.hide()
            row.deleteLater()
            self.changed.emit()

        remove_button = make_icon_button("close", "Remove", remove_pair)
        separator = make_label(self._separator, "muted")
        make_hbox((pair[0], 1), separator, (pair[1], 1), remove_button, spacing=theme.XS, parent=row)
        self._rows.addWidget(row)
        self.pairs.append(pair)
        self.changed.emit()
        return pair
