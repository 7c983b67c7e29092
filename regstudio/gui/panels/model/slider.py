"""A slider over a parameter's range."""

import math

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QSlider

from regstudio.core.params import Param

_STEP_COUNT = 200
_ARROW_KEYS = (Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Up, Qt.Key.Key_Down)
# For a parameter that depends on the data's scale, the range is value / factor to value * factor.
_LOG_RANGE_FACTOR = 20.0


def compute_slider_range(param: Param, value: float | None) -> tuple[float, float] | None:
    """Return `param.slider_range` extended to include `value`, or None if there is no range.

    For a log-scale float outside the declared range, the result includes an interval around `value`.
    """
    if value is None or (param.log_scale and value <= 0):
        return param.slider_range
    if param.slider_range and param.slider_range[0] <= value <= param.slider_range[1]:
        return param.slider_range
    if param.log_scale and param.kind == "float":
        lower = max(value / _LOG_RANGE_FACTOR, param.min_value)
        upper = min(value * _LOG_RANGE_FACTOR, param.max_value)
        return (
            (min(lower, param.slider_range[0]), max(upper, param.slider_range[1]))
            if param.slider_range
            else (lower, upper)
        )
    return param.slider_range and (min(value, param.slider_range[0]), max(value, param.slider_range[1]))


class ParamSlider(QSlider):
    # Arguments: the parameter value and whether the handle is being dragged.
    moved = Signal(object, bool)

    def __init__(self, param: Param) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._param = param
        self._range = param.slider_range or (1.0, 2.0)
        self._is_initialized = False
        self._drag_value: float | None = None
        self.setAccessibleName(param.label)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.valueChanged.connect(self._on_value_changed)
        self.sliderReleased.connect(self._on_released)

    def show_value(self, value: float | None) -> None:
        """Move the handle to `value`, or to the center for None (an unresolved "auto")."""
        if self.isSliderDown() or (self._is_initialized and value == self.get_param_value()):
            return
        bounds = compute_slider_range(self._param, value)
        self.setVisible(bounds is not None)
        if bounds is None:
            return
        self._range, self._is_initialized = bounds, True
        lower, upper = map(self._to_slider_scale, bounds)
        is_linear_integer = self._param.kind == "int" and not self._param.log_scale
        with QSignalBlocker(self):
            self.setRange(0, min(round(upper - lower), _STEP_COUNT) if is_linear_integer else _STEP_COUNT)
            self.setPageStep(max(1, self.maximum() // 10))
            fraction = (
                0.5
                if value is None
                else (self._to_slider_scale(min(max(value, bounds[0]), bounds[1])) - lower) / (upper - lower)
            )
            self.setValue(round(fraction * self.maximum()))

    def get_param_value(self) -> float:
        lower, upper = map(self._to_slider_scale, self._range)
        value = lower + (upper - lower) * self.value() / self.maximum()
        value = math.exp(value) if self._param.log_scale else value
        if self._param.kind == "int":
            return round(value)
        return min(max(float(f"{value:.3g}"), self._range[0]), self._range[1])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        # A press on the groove moves the handle before Qt sets sliderDown, which would split the drag into
        # two undo steps.
        self.setSliderDown(event.button() == Qt.MouseButton.LeftButton or self.isSliderDown())
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        self.setSliderDown(False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Treat a held arrow key as a drag."""
        if event.key() in _ARROW_KEYS:
            self.setSliderDown(True)
        super().keyPressEvent(event)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        if event.key() in _ARROW_KEYS and not event.isAutoRepeat():
            self.setSliderDown(False)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.setSliderDown(False)
        super().focusOutEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def _to_slider_scale(self, value: float) -> float:
        return math.log(value) if self._param.log_scale else value

    def _on_value_changed(self) -> None:
        value, is_dragging = self.get_param_value(), self.isSliderDown()
        if value != self._drag_value:
            self._drag_value = value if is_dragging else None
            self.moved.emit(value, is_dragging)

    def _on_released(self) -> None:
        if self._drag_value is not None:
            self._drag_value = None
            self.moved.emit(self.get_param_value(), False)
