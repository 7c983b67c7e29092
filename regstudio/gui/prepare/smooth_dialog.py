"""The dialog that makes a predictor a smooth of the additive model, with no formula."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QRegularExpression
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QLineEdit

from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.smooths import SmoothCall
from regstudio.data.formula.syntax import Call, Name, Node, format_expression, quote_name
from regstudio.data.formula.terms import has_smooth_terms, parse_smooth_term
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.request import Request
from regstudio.gui.prepare import edits
from regstudio.gui.prepare.dialogs import RequestEdit, RequestEditDialog
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox
from regstudio.models.common.smooth_terms import MAX_AUTOMATIC_SMOOTHS, can_smooth_automatically
from regstudio.models.registry import get_model
from regstudio.session.draft import adapt_to_smooths

_MAX_LEVELS = 30
_MAX_INTEGER_LEVELS = 12
_SAMPLE_SIZE = 500


def with_smooth(request: Request, table: Dataset, smooth: SmoothCall) -> Request:
    """Return `request` with `smooth` in place of its variables and of their earlier smooths."""
    terms = get_terms(request, table)
    if get_model(request.model).tags.is_additive and not has_smooth_terms(terms):
        # Any s() turns the automatic smooths off, so they become explicit.
        numbers = (
            column for column in table.columns if quote_name(column.name) in terms and not column.is_coded
        )
        names = [column.name for column in numbers if can_smooth_automatically(column.values)]
        smooths = {quote_name(name): str(SmoothCall((Name(name),))) for name in names}
        if len(smooths) <= MAX_AUTOMATIC_SMOOTHS:
            terms = tuple(smooths.get(term, term) for term in terms)
    dropped = [*map(format_expression, smooth.variables)]
    dropped += [
        term
        for term in terms
        if (other := parse_smooth_term(term)) and {*other.variables} <= {*smooth.variables}
    ]
    if isinstance(smooth.by, Call):
        dropped += map(format_expression, smooth.by.arguments)
    added = edits.expand_terms(str(smooth), table)
    return adapt_to_smooths(edits.with_terms(replace(request, terms=terms), table, added, dropped))


def _get_group_factor(column: Column) -> Node | None:
    """Return `column` as a category, or None if it has too many distinct values for a curve each."""
    if column.is_coded:
        return Name(column.name) if len(column.levels) <= _MAX_LEVELS else None
    sample = column.values[:: 1 + column.row_count // _SAMPLE_SIZE]
    is_discrete = column.kind == "numeric" and len(np.unique(sample)) <= _MAX_INTEGER_LEVELS
    return Call("C", (Name(column.name),)) if is_discrete else None


def make_smooth_dialog(signals: SessionSignals, table: Dataset, column: Column) -> RequestEditDialog:
    others = [
        other for other in table.columns if other.name not in (column.name, signals.session.draft.target)
    ]
    groups = {other.name: factor for other in others if (factor := _get_group_factor(other))}
    group_combo = ComboBox([("One curve for all rows", ""), *((name, name) for name in groups)])
    second_combo = ComboBox(
        [("No other column", ""), *((other.name, other.name) for other in others if not other.is_coded)]
    )
    period_box = QLineEdit(placeholderText="Does not repeat")
    period_box.setValidator(QRegularExpressionValidator(QRegularExpression(r"([0-9]{1,15}[.,]?[0-9]*)?")))

    def build_edit() -> RequestEdit:
        variables = tuple(Name(name) for name in (column.name, second_combo.value) if name)
        period = float(period_box.text().replace(",", ".") or 0) or None
        smooth = SmoothCall(
            variables, groups.get(group_combo.value or ""), is_cyclic=bool(period), period=period
        )
        return partial(with_smooth, table=table, smooth=smooth)

    explanation = (
        f"The additive model finds the shape of '{column.name}' from the data. "
        "For a cycle, enter its length: "
        + (
            "7 days for a week, or 365.25 for a year."
            if column.kind == "datetime"
            else "24 for hours, or 12 for months."
        )
    )
    controls = {"Separately by": group_combo, "A surface with": second_combo, "Repeats every": period_box}
    return RequestEditDialog(signals, "Smooth curve", explanation, dict(controls), build_edit)
