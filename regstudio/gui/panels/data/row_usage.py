"""The counts of the rows that the draft uses and drops, with the control for `na_action`."""

from dataclasses import replace

import numpy as np
from PySide6.QtWidgets import QFormLayout, QWidget

from regstudio.core import formatting
from regstudio.engine.preprocessing.row_selection import RowSelection
from regstudio.engine.request import NaAction, Request, get_role_columns
from regstudio.gui import theme
from regstudio.gui.widgets.controls import ComboBox
from regstudio.gui.widgets.layout import add_field, make_form_layout, make_vbox
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.session.draft_preview import DraftPreview
from regstudio.session.session import Session

_NA_ACTION_LABELS: dict[NaAction, str] = {
    "auto": "Automatic",
    "drop": "Leave out",
    "keep": "Keep",
    "multiple": "Impute and pool",
}
_NA_ACTION_HELP = (
    "What happens to a row with a missing predictor. Keep fits and predicts it, and fills in the value where "
    "the model needs one. Automatic leaves it out for a model with p-values, and keeps it for other models "
    "and in Compare all. Impute and pool keeps it too, and pools coefficients over multiple imputations."
)


class RowUsage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.dropped_label = make_label(role="warning", wrap=True)
        self.kept_label = make_label(role="muted", wrap=True)
        self.na_action = ComboBox((label, value) for value, label in _NA_ACTION_LABELS.items())
        self.na_action.value_selected.connect(
            lambda value: session.edit_draft(
                "Change incomplete rows", replace(session.draft, na_action=value)
            )
        )
        self.na_action.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self._form_layout = make_form_layout()
        self._form_layout.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)
        add_field(self._form_layout, "Incomplete rows", self.na_action, _NA_ACTION_HELP)
        make_vbox(self.dropped_label, self.kept_label, self._form_layout, spacing=theme.XS, parent=self)

    def show_request(self, draft: Request, draft_preview: DraftPreview | None) -> None:
        columns = draft_preview.table.columns if draft_preview else ()
        self.na_action.set_value(draft.na_action)
        has_control = draft.na_action != "auto" or any(column.missing_count for column in columns)
        self._form_layout.setRowVisible(self.na_action, has_control)
        selection = draft_preview.row_selection if draft_preview else None
        self.dropped_label.setVisible(bool(selection and selection.dropped_counts))
        is_kept_in_comparison = bool(
            selection and draft.na_action == "auto" and _has_missing_predictors(draft, selection)
        )
        self.kept_label.setVisible(is_kept_in_comparison or bool(selection and selection.filled_counts))
        self.setVisible(has_control or bool(selection and selection.dropped_counts))
        if selection:
            self.dropped_label.setText(_format_dropped_rows(selection, 3))
            self.dropped_label.setToolTip(format_tooltip(_format_dropped_rows(selection, 30)))
            self.kept_label.setText(
                "Compare all keeps incomplete rows" if is_kept_in_comparison else _format_kept_rows(selection)
            )
            counts = selection.filled_counts or selection.missing_counts
            self.kept_label.setToolTip(format_tooltip(_format_missing_counts(counts, 30)))


def _has_missing_predictors(draft: Request, selection: RowSelection) -> bool:
    """Whether a missing predictor, rather than a missing target or role column, dropped a row."""
    required_names = {draft.target, *get_role_columns(draft)}
    return any(name not in required_names for name, _ in selection.missing_counts)


def _format_missing_counts(counts: tuple[tuple[str, int], ...], max_columns: int) -> str:
    entries = (
        f"{name} ({row_count:,})" if len(counts) > 1 else name
        for name, row_count in sorted(counts, key=lambda pair: -pair[1])
    )
    return f"missing {formatting.format_list(entries, max_columns)}"


def _format_kept_rows(selection: RowSelection) -> str:
    if selection.dropped_counts:
        return f"{selection.incomplete_count:,} of those used are incomplete"
    return f"All {len(selection.mask):,} used, {selection.incomplete_count:,} of them incomplete"


def _format_dropped_rows(selection: RowSelection, max_columns: int) -> str:
    used_count = int(np.count_nonzero(selection.mask))
    lines = [f"{used_count:,} used, {len(selection.mask) - used_count:,} left out:"]
    for reason, count in selection.dropped_counts:
        if reason == "missing values":
            reason = _format_missing_counts(selection.missing_counts, max_columns)
        lines.append(f"{count:,} {reason}" if len(selection.dropped_counts) > 1 else reason)
    return "\n".join(lines)
