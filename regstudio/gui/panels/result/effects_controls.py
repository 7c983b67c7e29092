"""The controls of the Effects page, which select a predictor, its groups and its comparisons."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QPushButton, QWidget

from regstudio.core.errors import InputError
from regstudio.engine.effects import MAX_PAIRWISE_LEVELS, Predictor, PredictorSet, Scale
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.layout import clear_layout, make_hbox, make_vbox
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.report.effects import EffectChoices

# Values of the first combo box that are not a predictor's name.
OVERVIEW, TERM_TESTS = 0, 1
_ADJUSTMENTS = (("Tukey", "tukey"), ("Holm", "holm"), ("None", "none"))
_SCALES = (("Target's units", "response"), ("As fitted", "link"))
_MAX_VALUE_BUTTONS = 12


class _ValuePicker(QWidget):
    """Toggle buttons for round values of a numeric predictor, and a field that adds another value."""

    changed = Signal()

    def __init__(self, on_error: Callable[[str], object]) -> None:
        super().__init__()
        self.predictor: Predictor | None = None
        self.values: list[float] = []
        self.buttons: dict[float, QPushButton] = {}
        self._on_error = on_error
        self._title, self._button_layout = make_label(role="muted"), make_hbox(spacing=2)
        self._title.setMaximumWidth(140)
        self.other_value = QLineEdit(placeholderText="Other…")
        self.other_value.setAccessibleName("Another value")
        self.other_value.setToolTip(format_tooltip("Type another value and press Enter."))
        self.other_value.setFixedWidth(84)
        self.other_value.returnPressed.connect(self._add_typed_value)
        make_hbox(self._title, self._button_layout, self.other_value, None, parent=self)
        # The buttons must not widen the window.
        self.setMinimumWidth(1)

    def set_predictor(self, predictor: Predictor | None, default_values: list[float]) -> None:
        """Show the values of `predictor`, or hide if it is None. The same column keeps its selection."""
        if predictor is not self.predictor:
            if not (predictor and self.predictor and predictor.name == self.predictor.name):
                self.values = default_values
            self.predictor = predictor
            self._rebuild_buttons()
        self.setVisible(predictor is not None)

    def _rebuild_buttons(self) -> None:
        clear_layout(self._button_layout)
        self.buttons = {}
        if (predictor := self.predictor) is None:
            return
        self._title.setText(f"At {predictor.name}")
        values = list(dict.fromkeys([*self.values, *predictor.round_values.tolist()]))
        for value in sorted(values[: max(_MAX_VALUE_BUTTONS, len(self.values))]):
            button = self.buttons[value] = make_button(
                predictor.format_value(value),
                partial(self._toggle_value, value),
                "pill",
                tooltip="Click to add or remove this value.",
            )
            button.setCheckable(True)
            button.setChecked(value in self.values)
            self._button_layout.addWidget(button)

    def _toggle_value(self, value: float) -> None:
        self.values = sorted(set(self.values) ^ {value})
        self.changed.emit()

    def _add_typed_value(self) -> None:
        if self.predictor is None or not (text := self.other_value.text().strip()):
            return
        try:
            self.values = sorted({*self.values, self.predictor.parse_value(text)})
        except InputError as error:
            self._on_error(error.format_for_window())
            return
        self.other_value.clear()
        self._rebuild_buttons()
        self.changed.emit()


class EffectsControls(QWidget):
    changed = Signal()
    # Argument: why a typed value is invalid.
    input_rejected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._predictors: PredictorSet | None = None
        self.term, self.by, self.control = ComboBox([("All predictors", OVERVIEW)]), ComboBox(), ComboBox()
        self.outcome = ComboBox()
        self.adjust, self.scale = ComboBox(_ADJUSTMENTS), ComboBox(_SCALES)
        self.term_values, self.by_values = (_ValuePicker(self.input_rejected.emit) for _ in range(2))
        self._fields = {
            combo_box: self._wrap_field(combo_box, title, tooltip)
            for combo_box, title, tooltip in (
                (self.term, "Effect of", "Choose a predictor to compare its levels or see its slope."),
                (
                    self.by,
                    "For each",
                    "Shows the effect separately for each level or value of another predictor.",
                ),
                (self.outcome, "Class", "Show the probability of every class of the target, or of one."),
                (self.scale, "Scale", "The target's own units, or the scale of the fit, such as log odds."),
                (self.control, "Compare", "Every pair of levels, or each level against one control."),
                (
                    self.adjust,
                    "Adjustment",
                    "Guards against the chance findings that many comparisons bring.",
                ),
            )
        }
        rows = (
            make_hbox(*((self._fields[box], 100) for box in boxes), None, spacing=theme.M)
            for boxes in ((self.term, self.by, self.scale, self.outcome), (self.control, self.adjust))
        )
        make_vbox(*rows, self.term_values, self.by_values, spacing=theme.XS, parent=self)
        self.term.value_selected.connect(self._reset_options)
        for combo_box in self._fields:
            combo_box.value_selected.connect(self.changed)
        for picker in (self.term_values, self.by_values):
            picker.changed.connect(self.changed)

    def _wrap_field(self, combo_box: ComboBox, title: str, tooltip: str) -> QWidget:
        widget = QWidget()
        combo_box.setAccessibleName(title)
        widget.setToolTip(format_tooltip(tooltip))
        widget.setMaximumWidth(240)
        make_hbox(make_label(title, "muted"), (combo_box, 1), spacing=theme.XS + 2, parent=widget)
        return widget

    def _reset_options(self) -> None:
        """Split a newly chosen predictor by one that it interacts with, since its effect depends on it."""
        if self._predictors and isinstance(name := self.term.value, str):
            others = self._predictors.find_interacting(name)
            by = next(
                (other.name for other in others if len(other.default_values) <= _MAX_VALUE_BUTTONS), None
            )
            self.by.set_options([("None", by)])
            self.control.set_options([])

    def show_run(self, run: Run, predictors: PredictorSet) -> EffectChoices | None:
        """Offer what applies to `run`, keeping valid selections. Return None if no predictor is chosen."""
        self._predictors = predictors
        computed = [item for item in predictors.by_name.values() if item.is_computed]
        names = [(item.name, item.name) for item in (*predictors.main, *computed)]
        tests = [("Tests of terms", TERM_TESTS)] if run.spec.linearize or run.spec.predict_class else []
        _set_options(self.term, [("All predictors", OVERVIEW), *names, *tests])
        focal = predictors[self.term.value] if isinstance(self.term.value, str) else None
        _set_options(self.by, [("None", None), *(pair for pair in names if focal and pair[1] != focal.name)])
        by = predictors[self.by.value] if self.by.value else None
        labels = (
            [focal.format_value(value) for value in focal.default_values]
            if focal and focal.is_categorical
            else []
        )
        all_pairs = [("All pairs", None)] if len(labels) <= MAX_PAIRWISE_LEVELS else []
        _set_options(self.control, [*all_pairs, *((f"Against {label}", label) for label in labels)])
        self.term_values.set_predictor(focal if focal and not focal.is_categorical else None, [])
        numeric_by = by if by and not by.is_categorical else None
        self.by_values.set_predictor(numeric_by, numeric_by.default_values.tolist() if numeric_by else [])
        classes = run.classes if run.is_multiclass else ()
        _set_options(self.outcome, [("All classes", None), *((name, name) for name in classes)])
        self._fields[self.outcome].setVisible(run.is_multiclass and self.term.value != TERM_TESTS)
        has_link = run.inference.link != "identity" and run.spec.has_standard_errors(run.fitted.params)
        has_scale = bool(focal) and not run.request.event and (has_link or bool(run.request.target_transform))
        self._fields[self.by].setVisible(bool(focal) and len(names) > 1)
        self._fields[self.scale].setVisible(has_scale)
        self._fields[self.control].setVisible(len(labels) > 2)
        self._fields[self.adjust].setVisible(len(labels) > 2 or len(self.term_values.values) > 2)
        if focal is None:
            return None
        pickers = (self.term_values, self.by_values)
        at = {
            picker.predictor.name: tuple(picker.values)
            for picker in pickers
            if picker.predictor and picker.values
        }
        scale: Scale = self.scale.value if has_scale else "response"
        return EffectChoices(
            focal.name, (by.name,) if by else (), at, self.control.value, self.adjust.value, scale
        )


def _set_options(combo_box: ComboBox, options: list[tuple[str, object]]) -> None:
    """Replace the options. Keep the current value if `options` has it; else select the first."""
    value = combo_box.value
    combo_box.set_options(options)
    combo_box.set_value(value if any(value == option for _, option in options) else options[0][1])
