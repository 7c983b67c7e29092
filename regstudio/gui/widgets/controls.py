"""Buttons and input controls with accessible names."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QButtonGroup,
    QComboBox,
    QDoubleSpinBox,
    QLineEdit,
    QPushButton,
    QSlider,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QToolButton,
    QWidget,
)

from regstudio.gui import theme
from regstudio.gui.widgets.layout import clear_layout, make_hbox
from regstudio.gui.widgets.text import escape_mnemonics, format_tooltip, set_role


def make_button(
    text: str,
    on_click: Callable[[], object] | None = None,
    role: Literal["", "primary", "link", "pill"] = "",
    icon: str = "",
    tooltip: str = "",
) -> QPushButton:
    button = QPushButton(escape_mnemonics(text))
    button.setToolTip(format_tooltip(tooltip))
    button.setAutoDefault(False)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    set_role(button, role)
    if icon:
        theme.set_icon(button, icon, {"primary": "on_accent", "link": "accent"}.get(role, "soft_text"))
    button.clicked.connect(_commit_focused_editor)
    if on_click:
        button.clicked.connect(lambda: on_click())
    return button


def _commit_focused_editor() -> None:
    """Commit the text being typed. A click on a button leaves the focus in the editor, so Qt does not."""
    editor = QApplication.focusWidget()
    if isinstance(editor, QAbstractSpinBox):
        editor.interpretText()
    elif isinstance(editor, QLineEdit) and editor.isModified():
        editor.editingFinished.emit()


def make_icon_button(icon: str, name: str, on_click: Callable[[], object] | None = None) -> QToolButton:
    button = QToolButton()
    button.setAccessibleName(name)
    button.setToolTip(format_tooltip(name))
    button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    theme.set_icon(button, icon)
    if on_click:
        button.clicked.connect(lambda: on_click())
    return button


class ComboBox(QComboBox):
    """A combo box of (text, value) pairs. `value_selected` is emitted only for user input."""

    value_selected = Signal(object)

    def __init__(self, options: Iterable[tuple[str, Any]] = (), name: str = "") -> None:
        super().__init__()
        self._options: list[tuple[str, Any]] = []
        self.setAccessibleName(name)
        self.setItemDelegate(QStyledItemDelegate(self))
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)
        self.setMaxVisibleItems(18)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.set_options(options)
        self.activated.connect(lambda: self.value_selected.emit(self.value))

    @property
    def value(self) -> Any:
        return self._options[self.currentIndex()][1] if self.currentIndex() >= 0 else None

    def set_options(self, options: Iterable[tuple[str, Any]]) -> None:
        if (options := list(options)) != self._options:
            self._options = options
            with QSignalBlocker(self):
                self.clear()
                self.addItems([text for text, _ in options])

    def set_value(self, value: Any) -> None:
        self.setCurrentIndex(
            next((index for index, (_, option) in enumerate(self._options) if option == value), -1)
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        """Elide the current text, which Qt would clip without an ellipsis."""
        if self.isEditable() or self.currentIndex() < 0:
            return super().paintEvent(event)
        self.initStyleOption(option := QStyleOptionComboBox())
        control, field = QStyle.ComplexControl.CC_ComboBox, QStyle.SubControl.SC_ComboBoxEditField
        width = self.style().subControlRect(control, option, field, self).width()
        option.currentText = self.fontMetrics().elidedText(
            self.currentText(), Qt.TextElideMode.ElideRight, width
        )
        painter = QStylePainter(self)
        with painter:
            painter.drawComplexControl(control, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(min(self.view().sizeHintForColumn(0) + theme.XL, 480))
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        # Scrolling a panel must not change the value of a control under the pointer.
        event.ignore()


class NumberSpinBox(QDoubleSpinBox):
    """A spin box that emits `value_selected` only for user input, once editing has finished."""

    value_selected = Signal(float)

    def __init__(
        self, minimum: float, maximum: float, suffix: str = "", decimals: int = 0, minimum_text: str = ""
    ) -> None:
        super().__init__(decimals=decimals, minimum=minimum, maximum=maximum, suffix=suffix)
        self.setKeyboardTracking(False)
        self.setSpecialValueText(minimum_text)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumWidth(60)
        self.valueChanged.connect(self.value_selected)

    def set_value(self, value: float) -> None:
        if value != self.value():
            with QSignalBlocker(self):
                self.setValue(value)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class PillBar(QWidget):
    """Mutually exclusive buttons built from (text, id) pairs, for navigation within a tab."""

    value_selected = Signal(str)

    def __init__(self, options: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__()
        self.buttons: dict[str, QPushButton] = {}
        self._options: list[tuple[str, str]] = []
        self._group = QButtonGroup(self)
        self._layout = make_hbox(spacing=2, parent=self)
        self._group.buttonClicked.connect(lambda: self.value_selected.emit(self.value))
        self.set_options(options)

    @property
    def value(self) -> str:
        return next((key for key, pill in self.buttons.items() if pill.isChecked()), "")

    def set_options(self, options: Iterable[tuple[str, str]]) -> None:
        """Replace the buttons. Keep the current value if `options` has it; else select the first."""
        if (options := list(options)) == self._options:
            return
        current, self._options = self.value, options
        clear_layout(self._layout)
        self.buttons = {key: make_button(text, role="pill") for text, key in options}
        for pill in self.buttons.values():
            pill.setCheckable(True)
            self._group.addButton(pill)
            self._layout.addWidget(pill)
        self._layout.addStretch()
        self.set_value(current if current in self.buttons else options[0][1] if options else "")

    def set_value(self, key: str) -> None:
        if key in self.buttons:
            self.buttons[key].setChecked(True)
