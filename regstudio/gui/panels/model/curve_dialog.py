"""The dialog that sets, bounds, fixes and shares a curve's parameters while the curve follows."""

import math
from contextlib import suppress

import numpy as np
from PySide6.QtCore import QObject, QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QDialog, QGridLayout, QLineEdit, QWidget

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import Slider, make_button
from regstudio.gui.widgets.figures import FigureCard
from regstudio.gui.widgets.layout import make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip, make_label, set_role
from regstudio.models.curves.settings import UNBOUNDED, Constraints, parse_constraints
from regstudio.plots.curve_preview import plot_trial_curve
from regstudio.session.curve_draft import CurveSample

_SLIDER_STEPS = 100
_EDIT_WIDTH = 84
_ROW_HEIGHT = 36
_MAX_VISIBLE_ROWS = 5


class ParameterRow(QObject):
    """Owns one parameter's controls, which the dialog places in its grid."""

    changed = Signal()

    def __init__(
        self, name: str, value: float, span: float, constraints: Constraints, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.name, self._center, self._span = name, value, span
        self.is_edited = name in constraints.start
        self.value_edit = self._make_edit("value", value)
        lower, upper = constraints.bounds.get(name, UNBOUNDED)
        self.lower_edit, self.upper_edit = (
            self._make_edit("minimum", lower),
            self._make_edit("maximum", upper),
        )
        self.slider = Slider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, 2 * _SLIDER_STEPS)
        self.slider.setValue(_SLIDER_STEPS)
        self.fixed_box = QCheckBox("Fixed")
        self.fixed_box.setChecked(name in constraints.fixed)
        self.shared_box = QCheckBox("Shared")
        self.shared_box.setChecked(name in constraints.shared)
        self.shared_box.setToolTip(format_tooltip("One value for all groups."))
        self.slider.setAccessibleName(name)
        for box in (self.fixed_box, self.shared_box):
            box.setAccessibleName(f"{name} {box.text().lower()}")
            box.toggled.connect(self.changed)
        self.slider.valueChanged.connect(self._on_slider_moved)
        self.value_edit.textEdited.connect(self._on_value_typed)
        for edit in (self.lower_edit, self.upper_edit):
            edit.setPlaceholderText("none")
            edit.textEdited.connect(self.changed)

    def _make_edit(self, purpose: str, value: float) -> QLineEdit:
        edit = QLineEdit(f"{value:.10g}" if math.isfinite(value) else "")
        edit.setAccessibleName(f"{self.name} {purpose}")
        edit.setFixedWidth(_EDIT_WIDTH)
        edit.setCursorPosition(0)
        return edit

    def read_value(self) -> float:
        return self._read_number(self.value_edit, None)

    def read_bounds(self) -> tuple[float, float]:
        return self._read_number(self.lower_edit, -math.inf), self._read_number(self.upper_edit, math.inf)

    def _read_number(self, edit: QLineEdit, default: float | None) -> float:
        if not edit.text().strip() and default is not None:
            return default
        with suppress(ValueError):
            if math.isfinite(number := float(edit.text())):
                return number
        raise InputError(f"The {edit.accessibleName()} must be a number.", code="invalid_value")

    def _on_slider_moved(self, position: int) -> None:
        value = self._center + self._span * (position / _SLIDER_STEPS - 1)
        with suppress(InputError):
            value = float(np.clip(value, *self.read_bounds()))
        self.value_edit.setText(f"{round(value, 3 - math.floor(math.log10(self._span))):.10g}")
        self.is_edited = True
        self.changed.emit()

    def _on_value_typed(self) -> None:
        with suppress(InputError), QSignalBlocker(self.slider):
            self._center = self.read_value()
            self.slider.setValue(_SLIDER_STEPS)
        self.is_edited = True
        self.changed.emit()


class CurveDialog(QDialog):
    constraints_accepted = Signal(object)

    def __init__(self, signals: SessionSignals, sample: CurveSample, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Curve parameters")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._sample, self._target = sample, signals.session.draft.target
        self.rows = {
            name: ParameterRow(name, value, span, sample.constraints, self)
            for name, value, span in zip(
                sample.curve.parameter_names, sample.values.tolist(), self._compute_spans(), strict=True
            )
        }
        self.figure_card, self.status_label = FigureCard(signals, expands=True), ElidedLabel(role="muted")
        self.fit_button = make_button("Fit", self._accept_constraints, "primary")
        self.fit_button.setDefault(True)
        reset_button = make_button("Reset to automatic", lambda: self._close_with(Constraints()))
        grid_area = make_scroll_area(self._build_grid())
        grid_area.setFixedHeight(_ROW_HEIGHT * (min(len(self.rows), _MAX_VISIBLE_ROWS) + 1))
        make_vbox(
            ElidedLabel(f"{self._target} = {sample.curve.format_equation()}", "strong"),
            (self.figure_card, 1),
            grid_area,
            self.status_label,
            make_hbox(reset_button, None, make_button("Cancel", self.reject), self.fit_button),
            margin=theme.M,
            parent=self,
        )
        self.resize(720, 620)
        self._update_curve()

    def _compute_spans(self) -> list[float]:
        """Return each slider's half-range: about the change that moves the curve by the target's range."""
        problem, values = self._sample.problem, self._sample.values
        slopes = np.abs(problem.evaluate(values, problem.x)[1]).max(axis=0)
        with np.errstate(all="ignore"):
            spans = 0.8 * np.ptp(problem.y) / slopes
        fallback = np.where(values != 0, np.abs(values), 1.0)
        result: list[float] = np.where(np.isfinite(spans) & (spans > 0), spans, fallback).tolist()
        return result

    def _build_grid(self) -> QWidget:
        widget = QWidget()
        grid = QGridLayout(widget)
        grid.setContentsMargins(0, 0, 0, 0)
        for column, title in ((1, "Value"), (3, "Minimum"), (4, "Maximum")):
            grid.addWidget(make_label(title, "small"), 0, column)
        for index, row in enumerate(self.rows.values(), 1):
            controls = (
                row.value_edit,
                row.slider,
                row.lower_edit,
                row.upper_edit,
                row.fixed_box,
                row.shared_box,
            )
            for column, control in enumerate((make_label(row.name), *controls)):
                grid.addWidget(control, index, column)
            row.shared_box.setVisible(self._sample.has_groups)
            row.changed.connect(self._update_curve)
        grid.setColumnStretch(2, 1)
        return widget

    def _read_constraints(self) -> Constraints:
        rows = self.rows.values()
        fixed = {row.name: row.read_value() for row in rows if row.fixed_box.isChecked()}
        constraints = Constraints(
            {row.name: row.read_value() for row in rows if row.is_edited and row.name not in fixed},
            {row.name: row.read_bounds() for row in rows},
            fixed,
            tuple(row.name for row in rows if row.shared_box.isChecked()),
        )
        return parse_constraints(constraints.to_params(), list(self.rows))

    def _update_curve(self) -> None:
        curve, problem = self._sample.curve, self._sample.problem
        try:
            values = np.array([np.clip(row.read_value(), *row.read_bounds()) for row in self.rows.values()])
            self.figure_card.set_block(plot_trial_curve(curve, problem, values, self._target))
            self._read_constraints()
        except InputError as error:
            return self._show_status(error.format_for_window(), is_valid=False)
        with np.errstate(all="ignore"):
            rmse = float(np.sqrt(np.mean((problem.y - curve.compute_values(values, problem.x)) ** 2)))
        error_text = (
            f"Typical error: {formatting.format_number(rmse)}."
            if math.isfinite(rmse)
            else "The curve is undefined on some rows."
        )
        self._show_status(
            f"{error_text} Fit starts from the values that you changed, and keeps the fixed ones."
        )

    def _show_status(self, text: str, is_valid: bool = True) -> None:
        self.status_label.setText(text)
        set_role(self.status_label, "muted" if is_valid else "error")
        self.fit_button.setEnabled(is_valid)

    def _accept_constraints(self) -> None:
        self._close_with(self._read_constraints())

    def _close_with(self, constraints: Constraints) -> None:
        self.constraints_accepted.emit(constraints)
        self.accept()
