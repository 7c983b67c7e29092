"""Inline message widgets: banners and empty states."""

from collections.abc import Callable
from typing import Literal

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QWidget

from regstudio.gui import theme
from regstudio.gui.widgets.controls import make_button, make_icon_button
from regstudio.gui.widgets.layout import clear_layout, make_hbox, make_vbox
from regstudio.gui.widgets.text import make_label, refresh_style

Tone = Literal["info", "good", "warning", "error"]
# (button text, click callback).
BannerAction = tuple[str, Callable[[], object]]


class IconWidget(QWidget):
    """Draws an icon in the current theme's colors."""

    def __init__(self, name: str, color: str = "soft_text", size: int = 16) -> None:
        super().__init__()
        self.setFixedSize(size, size)
        self.set_icon(name, color)

    def set_icon(self, name: str, color: str) -> None:
        self._icon_spec = name, color
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            theme.get_icon(*self._icon_spec).paint(painter, self.rect())


class Banner(QFrame):
    """An inline message with optional action buttons, hidden while it has no text."""

    dismissed = Signal()

    def __init__(self, closable: bool = False) -> None:
        super().__init__()
        self._icon = IconWidget("info")
        self._message = make_label(wrap=True)
        self._message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._actions_layout = make_hbox(spacing=theme.XS)
        layout = make_hbox(self._icon, (self._message, 1), self._actions_layout, parent=self)
        layout.setContentsMargins(theme.S + 2, theme.S - 2, theme.S - 2, theme.S - 2)
        if closable:
            layout.addWidget(make_icon_button("close", "Dismiss", self.dismissed.emit))
            self.dismissed.connect(self.clear_message)
        self.hide()

    @property
    def text(self) -> str:
        return self._message.text()

    def show_message(self, text: str | None, tone: Tone = "error", *actions: BannerAction) -> None:
        """Show `text` with a button per action, or hide the banner if `text` is empty or None."""
        self._message.setText(text or "")
        self._icon.set_icon(tone, "accent" if tone == "info" else tone)
        if self.property("tone") != tone:
            self.setProperty("tone", tone)
            refresh_style(self)
        clear_layout(self._actions_layout)
        for title, callback in actions if text else ():
            self._actions_layout.addWidget(make_button(title, callback, "link"))
        self.setVisible(bool(text))

    def clear_message(self) -> None:
        self.show_message(None)


class EmptyState(QWidget):
    """The placeholder of a panel without content. The first of `actions` is the primary button."""

    def __init__(self, icon: str, title: str, text: str = "", *actions: BannerAction) -> None:
        super().__init__()
        self._title, self._text = make_label(title, "title"), make_label(text, "muted", wrap=True)
        self._text.setMaximumWidth(420)
        for widget in (self._title, self._text):
            widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.buttons = [
            make_button(name, callback, "" if index else "primary")
            for index, (name, callback) in enumerate(actions)
        ]
        make_vbox(
            None,
            make_hbox(None, IconWidget(icon, "faint_text", 48), None),
            self._title,
            make_hbox(None, (self._text, 100), None),
            make_hbox(None, *self.buttons, None),
            None,
            spacing=theme.M,
            margin=theme.XL,
            parent=self,
        )

    def show_message(self, title: str, text: str = "", is_busy: bool = False) -> None:
        """Show `title` and `text`. If `is_busy`, hide the action buttons."""
        for button in self.buttons:
            button.setVisible(not is_busy)
        self._title.setText(title)
        self._text.setText(text)
