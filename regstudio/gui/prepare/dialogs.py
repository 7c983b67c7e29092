"""Dialogs that add a step or a term to the draft. Each stays open until its edit is valid."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QDialog, QDoubleSpinBox, QLineEdit, QSpinBox, QWidget
from shiboken6 import isValid

from regstudio.core import formatting
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.syntax import Constant, format_expression, quote_name
from regstudio.data.steps import Step
from regstudio.data.steps.fitted_operations import POOLED
from regstudio.data.summary import count_levels
from regstudio.engine.request import Request
from regstudio.engine.request_edits import with_step
from regstudio.gui import theme
from regstudio.gui.prepare import edits
from regstudio.gui.prepare.expression_box import EXPRESSION_FUNCTIONS, ExpressionBox
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.layout import add_field, make_form_layout, make_hbox, make_vbox
from regstudio.gui.widgets.text import make_label

RequestEdit = Callable[[Request], Request]
_MAX_LISTED_LEVELS = 2_000
_COMPARISONS = {
    "is": "==",
    "is not": "!=",
    "is above": ">",
    "is at least": ">=",
    "is below": "<",
    "is at most": "<=",
}


class RequestEditDialog(QDialog):
    """A form whose `build_edit` reads `controls` on the GUI thread and returns the edit to validate."""

    def __init__(
        self,
        signals: SessionSignals,
        title: str,
        explanation: str,
        controls: dict[str, QWidget],
        build_edit: Callable[[], RequestEdit],
    ) -> None:
        super().__init__()
        self._session, self._build_edit = signals.session, build_edit
        self.controls = controls
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.banner = Banner()
        self.apply_button = make_button("Apply", self._apply_edit, "primary")
        self.apply_button.setDefault(True)
        form_layout = make_form_layout()
        for name, control in controls.items():
            add_field(form_layout, name, control)
            if isinstance(control, ExpressionBox):
                control.submitted.connect(self.apply_button.click)
        buttons = make_hbox(None, make_button("Cancel", self.reject), self.apply_button)
        header = make_vbox(
            make_label(title, "title"), make_label(explanation, "muted", wrap=True), spacing=theme.XS
        )
        make_vbox(
            header, form_layout, self.banner, None, buttons, spacing=theme.L, margin=theme.XL, parent=self
        )
        self.setMinimumWidth(500)
        signals.opened.connect(self.reject)

    def open_with_parent(self, parent: QWidget) -> None:
        self.setParent(parent.window(), Qt.WindowType.Dialog)
        self.open()
        next(iter(self.controls.values())).setFocus()

    def _apply_edit(self) -> None:
        self.apply_button.setEnabled(False)
        self._session.submit_draft_edit(
            self.windowTitle(), self._build_edit(), self._show_error, self._on_applied
        )

    def _show_error(self, message: str) -> None:
        if isValid(self):
            self.apply_button.setEnabled(True)
            self.banner.show_message(message)
            self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))

    def _on_applied(self) -> None:
        if isValid(self):
            self.accept()


def make_step_edit(*steps: Step) -> RequestEdit:
    return lambda request: reduce(with_step, steps, request)


def _make_spin_box(value: int, minimum: int, maximum: int) -> QSpinBox:
    box = QSpinBox()
    box.setRange(minimum, maximum)
    box.setValue(value)
    return box


def _make_expression_box(table: Dataset, placeholder: str) -> ExpressionBox:
    box = ExpressionBox(EXPRESSION_FUNCTIONS)
    box.set_names(table.names)
    box.setPlaceholderText(placeholder)
    return box


def _make_column_combo(names: Sequence[str], current: str | None) -> ComboBox:
    combo_box = ComboBox((name, name) for name in names)
    if current in names:
        combo_box.set_value(current)
    return combo_box


def make_rename_dialog(signals: SessionSignals, column: Column) -> RequestEditDialog:
    name_edit = QLineEdit(column.name)
    name_edit.selectAll()
    return RequestEditDialog(
        signals,
        "Rename column",
        "Results use the new name. New rows to predict keep the name that the file has.",
        {"Name": name_edit},
        lambda: make_step_edit(Step("rename", column.name, name_edit.text().strip())),
    )


def make_reference_dialog(signals: SessionSignals, column: Column) -> RequestEditDialog:
    counts_by_level = zip(column.levels[:_MAX_LISTED_LEVELS], count_levels(column).tolist(), strict=False)
    level = ComboBox(
        (f"{level}  ({formatting.format_count(count, 'row')})", level)
        for level, count in counts_by_level
        if count
    )
    return RequestEditDialog(
        signals,
        "Reference level",
        f"Each coefficient of '{column.name}' is the difference from this level.",
        {"Level": level},
        lambda: make_step_edit(Step("reference", column.name, level.value or "")),
    )


def make_pool_dialog(signals: SessionSignals, column: Column) -> RequestEditDialog:
    counts = count_levels(column)
    min_rows = _make_spin_box(max(2, min(10, len(column.values) // 20)), 2, 10**8)
    summary_label = make_label(role="muted")

    def update_summary() -> None:
        rare_counts = counts[(counts > 0) & (counts < min_rows.value())]
        rows_text = formatting.format_count(int(rare_counts.sum()), "row")
        summary_label.setText(f"{len(rare_counts):,} of {np.count_nonzero(counts):,} levels, in {rows_text}")

    min_rows.valueChanged.connect(update_summary)
    update_summary()
    return RequestEditDialog(
        signals,
        "Pool rare levels",
        f"Levels of '{column.name}' with fewer rows than this become one level, {POOLED}. So do new levels.",
        {"Fewest rows": min_rows, "Pools": summary_label},
        lambda: make_step_edit(Step("pool", column.name, min_rows.value())),
    )


def make_clip_dialog(signals: SessionSignals, column: Column) -> RequestEditDialog:
    percent_box = QDoubleSpinBox(suffix=" %", decimals=1, minimum=0.1, maximum=49, value=1, singleStep=0.5)
    return RequestEditDialog(
        signals,
        "Clip extreme values",
        f"The lowest and highest values of '{column.name}' are moved in to the limits. No row is lost.",
        {"At each end": percent_box},
        lambda: make_step_edit(Step("clip", column.name, percent_box.value())),
    )


def make_expansion_dialog(
    signals: SessionSignals, table: Dataset, column: Column, function: str
) -> RequestEditDialog:
    """Return the dialog that expands `column` with `function`, either "poly" or "spline"."""
    is_spline = function == "spline"
    size_box, name = _make_spin_box(4 if is_spline else 2, 2, 12), quote_name(column.name)

    def build_edit() -> RequestEdit:
        text = f"{function}({name}, {size_box.value()})"
        return lambda request: edits.with_terms(request, table, edits.expand_terms(text, table), [name])

    if is_spline:
        explanation = f"'{column.name}' enters as a smooth curve. More coefficients let it bend more often."
        return RequestEditDialog(signals, "Spline", explanation, {"Coefficients": size_box}, build_edit)
    explanation = f"'{column.name}' enters with its square, and with each higher power up to this degree."
    return RequestEditDialog(signals, "Powers", explanation, {"Degree": size_box}, build_edit)


def make_interaction_dialog(
    signals: SessionSignals, table: Dataset, initial_column: str | None
) -> RequestEditDialog:
    target = signals.session.draft.target
    names = [column.name for column in table.columns if column.name != target and column.kind != "text"]
    first_combo = _make_column_combo(names, initial_column)
    second_combo = _make_column_combo(
        names, next((name for name in names if name != first_combo.value), None)
    )

    def build_edit() -> RequestEdit:
        text = f"{quote_name(first_combo.value or '')} * {quote_name(second_combo.value or '')}"
        return lambda request: edits.with_terms(request, table, edits.expand_terms(text, table))

    explanation = (
        "Lets the effect of one column depend on the other. Both also stay in the model on their own."
    )
    return RequestEditDialog(
        signals, "Interaction", explanation, {"Column": first_combo, "With": second_combo}, build_edit
    )


def make_computed_dialog(signals: SessionSignals, table: Dataset) -> RequestEditDialog:
    name_edit = QLineEdit()
    expression = _make_expression_box(table, 'price / area, or ifelse(age > 65, "old", "young")')

    def build_edit() -> RequestEdit:
        name, text = name_edit.text().strip(), expression.text
        return lambda request: edits.with_computed(request, table, name, text)

    explanation = (
        f"Use columns, + - * / ^, comparisons and these functions: {', '.join(EXPRESSION_FUNCTIONS)}."
    )
    return RequestEditDialog(
        signals, "Computed column", explanation, {"Name": name_edit, "Value": expression}, build_edit
    )


def make_filter_dialog(
    signals: SessionSignals, table: Dataset, initial_column: str | None
) -> RequestEditDialog:
    """Return the row filter dialog. Its three combo boxes generate an editable condition."""
    column_combo, value_combo = _make_column_combo(table.names, initial_column), QComboBox(editable=True)
    comparison = ComboBox([*_COMPARISONS.items(), ("is not missing", None)])
    condition = _make_expression_box(table, 'age >= 18 and region != "North"')

    def populate_values() -> None:
        column = table[column_combo.value]
        value_combo.clear()
        value_combo.addItems(list(column.levels[:_MAX_LISTED_LEVELS]) or [format_cell(column, 0)])
        comparison.set_value("==" if column.is_coded else ">=")
        update_condition()

    def update_condition() -> None:
        column, text = table[column_combo.value], value_combo.currentText().strip()
        operand = text if column.kind == "numeric" else format_expression(Constant(text))
        name = quote_name(column.name)
        value_combo.setEnabled(comparison.value is not None)
        condition.setPlainText(
            f"{name} {comparison.value} {operand}" if comparison.value else f"not missing({name})"
        )

    column_combo.value_selected.connect(populate_values)
    comparison.value_selected.connect(update_condition)
    value_combo.currentTextChanged.connect(update_condition)
    populate_values()
    return RequestEditDialog(
        signals,
        "Filter rows",
        "Only rows that meet the condition are used. Join conditions with 'and' or 'or'.",
        {"Column": column_combo, "Test": comparison, "Value": value_combo, "Condition": condition},
        lambda: make_step_edit(Step("filter", value=condition.text)),
    )
