"""The parameter form, generated from a model's `Param` declarations."""

from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.gui import theme
from regstudio.gui.panels.model.slider import ParamSlider
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox
from regstudio.gui.widgets.layout import CollapsibleSection, clear_layout, make_hbox, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import escape_mnemonics, format_tooltip, make_label, set_role
from regstudio.models.curves.settings import EQUATION
from regstudio.models.registry import get_model
from regstudio.models.spec import POSITIVE_CLASS
from regstudio.session.draft import has_same_data

_EDITOR_WIDTH = 134


class ParamEditor(QWidget):
    """One parameter: its label, its editor, a slider if it has a range, and its error."""

    # Arguments: the validated value, the undo merge key, and whether a slider is being dragged.
    changed = Signal(object, object, bool)

    def __init__(self, param: Param) -> None:
        super().__init__()
        self.param = param
        self.slider: ParamSlider | None = None
        self.error_label = make_label(role="error", wrap=True)
        self._text = ""
        self._merge_key = object()
        self.editor: Any = self._build_editor()
        self.editor.setAccessibleName(param.label)
        valid_values = (
            "" if param.kind in ("bool", "choice", "text") else f"\nEnter {param.describe_valid_values()}."
        )
        self.setToolTip(format_tooltip(param.help + valid_values))
        name_label = make_label(param.label, wrap=True)
        layout = make_vbox(spacing=2, parent=self)
        if param.kind == "bool":
            layout.addWidget(self.editor)
        else:
            self.editor.setFixedWidth(_EDITOR_WIDTH)
            layout.addLayout(make_hbox((name_label, 1), self.editor))
        if param.kind in ("int", "float", "number") and not _has_two_values(param):
            self.slider = ParamSlider(param)
            self.slider.moved.connect(self._on_slider_moved)
            layout.addWidget(self.slider)
        layout.addWidget(self.error_label)
        self.error_label.hide()

    def show_value(self, value: Any, resolved_value: Any) -> None:
        """Show `value`. `resolved_value` is the number that "auto" resolved to in the last fit."""
        if self.param.kind == "bool":
            self.editor.setChecked(value)
            return
        if self.param.kind == "choice":
            self.editor.set_value(value)
            return
        numbers = [candidate for candidate in (value, resolved_value) if isinstance(candidate, int | float)]
        text = value or "" if self.param.kind == "text" else _format_value(value)
        if isinstance(value, str) and numbers:
            text = f"{value} ({formatting.format_number(numbers[0], 3 if abs(numbers[0]) >= 0.1 else 2)})"
        if text != self._text:
            self._text = text
            self._set_text(text)
            self.error_label.hide()
        if self.slider:
            self.slider.show_value(next(iter(numbers), None))
            set_role(self.slider, "" if isinstance(value, int | float) else "auto")

    def _build_editor(self) -> QWidget:
        param = self.param
        if param.kind == "bool":
            checkbox = QCheckBox(escape_mnemonics(param.label))
            checkbox.clicked.connect(lambda: self.changed.emit(checkbox.isChecked(), object(), False))
            return checkbox
        if not param.choices:
            self.line_edit = QLineEdit(placeholderText="auto" if param.default is None else "")
            self.line_edit.editingFinished.connect(self._on_text_edited)
            return self.line_edit
        combo_box = ComboBox((param.get_choice_label(word), word) for word in param.choices)
        if param.kind == "choice":
            combo_box.value_selected.connect(self._commit_value)
            return combo_box
        self.line_edit = QLineEdit()
        combo_box.setLineEdit(self.line_edit)
        combo_box.setCompleter(None)  # type: ignore[arg-type]
        combo_box.setInsertPolicy(ComboBox.InsertPolicy.NoInsert)
        combo_box.value_selected.connect(self._on_text_edited)
        self.line_edit.editingFinished.connect(self._on_text_edited)
        return combo_box

    def _set_text(self, text: str) -> None:
        self.line_edit.setText(text)
        self.line_edit.setCursorPosition(0)

    def _on_text_edited(self) -> None:
        text = self.line_edit.text().strip()
        # Restore the current value. If the edit is valid, `show_value` then shows the new one.
        self._set_text(self._text)
        if text != self._text:
            self._commit_value(text or self.param.default)

    def _commit_value(self, value: object) -> None:
        try:
            parsed = self.param.parse(value)
        except InputError as error:
            self.error_label.setText(str(error).replace(self.param.name, self.param.label, 1))
            return self.error_label.show()
        self.error_label.hide()
        self.changed.emit(parsed, object(), False)

    def _on_slider_moved(self, value: float, is_dragging: bool) -> None:
        self.changed.emit(self.param.parse(value), self._merge_key, is_dragging)
        if not is_dragging:
            self._merge_key = object()


def _has_two_values(param: Param) -> bool:
    return param.kind == "int" and param.max_value - param.min_value <= 1


def _format_value(value: object) -> str:
    return repr(value) if isinstance(value, float) else formatting.format_param_value(value)


class ParamsForm(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.project_changed, signals.run_changed, signals.draft_preview_changed)
        self.editors: dict[str, ParamEditor] = {}
        self._model_id = ""
        self._main_layout, advanced_widget = make_vbox(spacing=theme.S), QWidget()
        self._advanced_layout = make_vbox(spacing=theme.S, parent=advanced_widget)
        self.advanced_section = CollapsibleSection("More", advanced_widget)
        make_vbox(self._main_layout, self.advanced_section, spacing=theme.XS, parent=self)

    def refresh_view(self) -> None:
        draft = self.session.draft
        spec = get_model(draft.model)
        if spec.id != self._model_id:
            self._build_editors(spec.id)
        is_binary = bool(self.session.draft_preview and self.session.draft_preview.is_binary_target)
        has_classes = bool(self.session.draft_preview and self.session.draft_preview.has_classes)
        values = spec.complete_params({**(spec.binary_params if has_classes else {}), **draft.params})
        if draft.cluster and values.get("covariance") == "classical":
            values["covariance"] = "cluster"
        resolved_params = self._find_resolved_params()
        for name, editor in self.editors.items():
            # `CurveForm` edits the equation.
            editor.setVisible(
                editor.param is not EQUATION
                and editor.param.is_applicable(values)
                and (is_binary or editor.param is not POSITIVE_CLASS)
                and (is_binary or not has_classes or name != POSITIVE_CLASS.name)
            )
            editor.show_value(values[name], resolved_params.get(name))
        self.advanced_section.setVisible(
            any(param.is_advanced and param.is_applicable(values) for param in spec.params)
        )

    def _find_resolved_params(self) -> Params:
        """Return the resolved parameters of the latest run with the draft's model and data."""
        draft, draft_preview = self.session.draft, self.session.draft_preview
        for run in reversed(self.session.project.runs):
            if run.request.model == draft.model and draft_preview and has_same_data(run, draft_preview):
                run_params = run.spec.complete_params(run.refit_params)
                draft_params = run.spec.complete_params(draft.params)
                return {
                    name: value
                    for name, value in run.fitted.params.items()
                    if run_params.get(name) == draft_params.get(name)
                }
        return {}

    def _build_editors(self, model_id: str) -> None:
        self._model_id = model_id
        clear_layout(self._main_layout)
        clear_layout(self._advanced_layout)
        self.editors = {param.name: ParamEditor(param) for param in get_model(model_id).params}
        for name, editor in self.editors.items():
            (self._advanced_layout if editor.param.is_advanced else self._main_layout).addWidget(editor)
            editor.changed.connect(partial(self._on_param_changed, model_id, name))

    def _on_param_changed(
        self, model_id: str, name: str, value: object, merge_key: object, is_dragging: bool
    ) -> None:
        # Ignore the signal that an editor emits on focus loss while another model's form replaces it.
        if model_id == self.session.draft.model:
            self.signals.fit_controller.adjust_param(name, value, merge_key, is_dragging)
