"""Shows a file's header under each encoding, for the user to pick the legible one."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QGridLayout, QRadioButton, QWidget

from regstudio.data.readers.text.code_pages import ENCODING_TITLES, decode_header
from regstudio.gui import theme
from regstudio.gui.widgets.layout import make_vbox
from regstudio.gui.widgets.text import make_label

_COLUMN_COUNT = 4
_TEXT_WIDTH = 200


class EncodingPicker(QWidget):
    encoding_selected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._grid = QGridLayout()
        for column in range(_COLUMN_COUNT):
            self._grid.setColumnStretch(column, 1)
        title = make_label(
            "The file does not name its encoding. Which of these is spelled correctly?", "strong"
        )
        make_vbox(title, self._grid, spacing=theme.XS, parent=self)
        self.buttons: dict[str, QRadioButton] = {}
        self.hide()

    def show_choices(self, reader_metadata: Mapping[str, Any]) -> None:
        """Show one button per distinct text, or hide the picker if `reader_metadata` has no sample."""
        texts, current = decode_header(reader_metadata), reader_metadata.get("encoding")
        for button in self.buttons.values():
            self._grid.removeWidget(button)
            button.hide()
            button.deleteLater()
        self.buttons = {}
        for index, text in enumerate(dict.fromkeys(texts.values())):
            encodings = [encoding for encoding in texts if texts[encoding] == text]
            encoding = current if current in encodings else encodings[0]
            elided = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, _TEXT_WIDTH)
            button = self.buttons[encoding] = QRadioButton(elided.replace("&", "&&"))
            button.setToolTip(", ".join(ENCODING_TITLES[name] for name in encodings))
            button.setChecked(encoding == current)
            button.clicked.connect(partial(self._select_encoding, encoding))
            self._grid.addWidget(button, *divmod(index, _COLUMN_COUNT))
        self.setVisible(bool(self.buttons))

    def _select_encoding(self, encoding: str, *_: object) -> None:
        self.encoding_selected.emit(encoding)
