"""The bar above a plot, with its title and tool buttons."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHBoxLayout, QLabel, QToolButton, QWidget

from regstudio.canvas.backends.fonts import make_font
from regstudio.canvas.palette import Palette, blend_colors
from regstudio.canvas.widgets.figure_item import Tool
from regstudio.canvas.widgets.icons import make_tool_icon

TOOLS: dict[Tool, str] = {
    "box": "Select rows with a box",
    "lasso": "Select rows with a lasso",
    "zoom": "Zoom to a box",
    "pan": "Pan",
}
_FLOATING_BUTTONS = dict([("reset", "Reset the view"), *TOOLS.items()])
_FIXED_BUTTONS = {"maximise": "Maximise", "more": "Log axes, copy, save and pin"}
_BUTTON_SIZE = 24
_MIN_EXPANDED_WIDTH = 520


class TitleBar(QWidget):
    """Below `_MIN_EXPANDED_WIDTH`, the title takes the toolbar's space and the toolbar appears on hover."""

    pressed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.title = make_plain_label(13, True)
        self.buttons: dict[str, QToolButton] = {}
        self._toolbar = QWidget(self)
        self._toolbar.setObjectName("tools")
        self._is_hovered = False
        toolbar_layout, main_layout = QHBoxLayout(self._toolbar), QHBoxLayout(self)
        main_layout.addWidget(self.title, 1)
        for layout, tooltips in ((toolbar_layout, _FLOATING_BUTTONS), (main_layout, _FIXED_BUTTONS)):
            layout.setContentsMargins(0, 0, 0, 0)
            layout.setSpacing(0)
            for name, tooltip in tooltips.items():
                layout.addWidget(self._create_button(name, tooltip), 0, Qt.AlignmentFlag.AlignTop)
        self._toolbar.raise_()
        self.set_button_visible("reset", False)

    def set_button_visible(self, name: str, is_visible: bool) -> None:
        if self.buttons[name].isHidden() == is_visible:
            self.buttons[name].setVisible(is_visible)
            self._layout_toolbar()

    def set_hovered(self, is_hovered: bool) -> None:
        self._is_hovered = is_hovered
        self._layout_toolbar()

    def apply_palette(self, palette: Palette) -> None:
        self.setStyleSheet(
            f"QLabel {{ color: {palette.text}; background: transparent }}"
            f"#tools {{ background: {palette.background} }}"
            "QToolButton { border: 1px solid transparent; border-radius: 5px; padding: 0; background: none }"
            f"QToolButton:hover {{ background: {palette.grid} }}"
            f"QToolButton:checked {{ background: {blend_colors(palette.background, palette.accent, 0.14)} }}"
            f"QToolButton:focus {{ border-color: {palette.accent} }}"
        )
        for name, button in self.buttons.items():
            button.setIcon(make_tool_icon(name, palette.soft_text))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._layout_toolbar()

    def _create_button(self, name: str, tooltip: str) -> QToolButton:
        button = self.buttons[name] = QToolButton(self)
        button.setToolTip(tooltip)
        button.setAccessibleName(tooltip)
        button.setCheckable(name in TOOLS)
        button.setFixedSize(_BUTTON_SIZE, _BUTTON_SIZE)
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        button.clicked.connect(lambda: self.pressed.emit(name))
        return button

    def _layout_toolbar(self) -> None:
        is_expanded = self.width() >= _MIN_EXPANDED_WIDTH
        floating_width, fixed_width = (
            _BUTTON_SIZE * sum(not self.buttons[name].isHidden() for name in names)
            for names in (_FLOATING_BUTTONS, _FIXED_BUTTONS)
        )
        self._toolbar.setGeometry(
            self.width() - fixed_width - floating_width, 0, floating_width, _BUTTON_SIZE
        )
        self._toolbar.setVisible(is_expanded or self._is_hovered)
        self.title.setContentsMargins(6, 2, 6 + is_expanded * _BUTTON_SIZE * len(_FLOATING_BUTTONS), 2)


def make_plain_label(size: int, bold: bool) -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setFont(make_font(size, bold))
    label.setContentsMargins(6, 2, 6, 2)
    # A long name without spaces must not widen the window.
    label.setMinimumWidth(40)
    return label
