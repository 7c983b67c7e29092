"""The what-if page's input control for one predictor."""

import math

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.data.column_types import parse_cell
from regstudio.engine.prediction.feature_summary import FeatureSummary
from regstudio.gui import theme
from regstudio.gui.widgets.controls import ComboBox, Slider
from regstudio.gui.widgets.layout import make_hbox, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip, set_role

GRID_SIZE = 201
_EDITOR_WIDTH = 88


class PredictorSlider(QWidget):
    """A slider over `grid` with a text field for other values, or a combo box of levels."""

    changed = Signal(float)

    def __init__(self, predictor: FeatureSummary, grid: Floats) -> None:
        super().__init__()
        self._predictor, self._grid = predictor, _round_grid(predictor, grid)
        self.name = name = predictor.name
        self.free_checkbox = QCheckBox()
        self.free_checkbox.setAccessibleName(f"The search may change {name}")
        self.free_checkbox.setToolTip(
            format_tooltip("Untick it to keep this value when searching for a goal.")
        )
        label = ElidedLabel(name)
        # Column names often share a prefix.
        label.elide_mode = Qt.TextElideMode.ElideMiddle
        heading = make_hbox(self.free_checkbox, (label, 1), spacing=0)
        layout = make_vbox(heading, spacing=0, parent=self)
        self.combo_box: ComboBox | None = None
        if predictor.level_codes is not None:
            self.combo_box = ComboBox(
                ((predictor.format_value(value), value) for value in np.sort(predictor.level_codes).tolist()),
                name,
            )
            self.combo_box.value_selected.connect(self.changed.emit)
            self.combo_box.setFixedWidth(_EDITOR_WIDTH + theme.XL)
            heading.addWidget(self.combo_box)
            return
        self.line_edit, self.slider = QLineEdit(), Slider(Qt.Orientation.Horizontal)
        self.line_edit.setFixedWidth(_EDITOR_WIDTH + theme.XL * (predictor.column.kind == "datetime"))
        self.line_edit.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.slider.setMaximum(len(self._grid) - 1)
        self.slider.setPageStep(max(1, len(self._grid) // 10))
        for control in (self.line_edit, self.slider):
            control.setAccessibleName(name)
        heading.addWidget(self.line_edit)
        layout.addWidget(self.slider)
        self.slider.valueChanged.connect(lambda index: self._set_value(float(self._grid[index])))
        self.line_edit.editingFinished.connect(self._on_text_edited)

    def show_value(self, value: float) -> None:
        if self.combo_box:
            return self.combo_box.set_value(value)
        self.line_edit.setText(self._predictor.format_input(value))
        self.line_edit.setCursorPosition(0)
        self._show_error("")
        with QSignalBlocker(self.slider):
            self.slider.setValue(int(np.abs(self._grid - value).argmin()))

    def _set_value(self, value: float) -> None:
        self.show_value(value)
        self.changed.emit(value)

    def _on_text_edited(self) -> None:
        if not self.line_edit.isModified():
            return
        try:
            value = float(parse_cell(self._predictor.column, self.line_edit.text()).values[0])
        except InputError as error:
            return self._show_error(error.format_for_window())
        if math.isnan(value):
            return self._show_error("Type a value.")
        self._set_value(value)

    def _show_error(self, error_message: str) -> None:
        set_role(self.line_edit, "invalid" if error_message else "")
        self.line_edit.setToolTip(format_tooltip(error_message))


def _round_grid(predictor: FeatureSummary, grid: Floats) -> Floats:
    """Round `grid` to the number of decimals that its spacing requires."""
    if predictor.level_codes is not None or len(grid) < GRID_SIZE:
        return grid
    return np.unique(predictor.clip_values(np.round(grid, -math.floor(math.log10(grid[1] - grid[0])))))
