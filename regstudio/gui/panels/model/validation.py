"""The validation form: cross-validation scheme, test set, and group and time columns."""

from dataclasses import replace
from typing import Any, Literal

from regstudio.core import formatting, limits
from regstudio.engine.fold_plan import FoldPlan
from regstudio.engine.request import Request, Scheme, Validation
from regstudio.engine.roles import ROLES_BY_FIELD
from regstudio.engine.scorers import METRICS_BY_TARGET_TYPE, SCORERS
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox, NumberSpinBox
from regstudio.gui.widgets.layout import add_field, make_form_layout
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import make_label
from regstudio.models.tags import TargetType

_SCHEME_TITLES = {
    "auto": "Automatic",
    "kfold": "K-fold",
    "repeated": "Repeated k-fold",
    "loo": "Leave one out",
    "grouped": "Whole groups",
    "time": "In time order",
    "off": "Off",
}


def format_validation_summary(request: Request, fold_plan: FoldPlan | None) -> str:
    validation = request.validation
    scheme = fold_plan.scheme if fold_plan and validation.scheme == "auto" else validation.scheme
    folds_text = (
        f"{validation.folds} folds" if scheme in ("auto", "kfold") else _SCHEME_TITLES[scheme].lower()
    )
    test_text = f", {formatting.format_percent(validation.test_size)} test" if validation.test_size else ""
    return (folds_text if validation.folds else "off") + test_text


class ValidationForm(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.project_changed, signals.draft_preview_changed)
        self.scheme = ComboBox((text, scheme) for scheme, text in _SCHEME_TITLES.items())
        self.folds, self.repeats = NumberSpinBox(2, limits.MAX_FOLDS), NumberSpinBox(1, 100)
        self.test_size = NumberSpinBox(0, 90, " %", minimum_text="None")
        self.test_size.setSingleStep(5)
        self.metric_combo, self.group, self.time = ComboBox(), ComboBox(), ComboBox()
        self.seed, self.level = NumberSpinBox(0, 2**32 - 1), NumberSpinBox(50, 99.9, " %", decimals=1)
        self._form_layout = make_form_layout(self)
        for title, control, tooltip in (
            (
                "Method",
                self.scheme,
                "How rows are held back in turn, so that a model is scored on rows it has not seen.",
            ),
            ("Folds", self.folds, "Into how many parts the rows are cut. Each is predicted from the others."),
            ("Repeats", self.repeats, "How many times the folds are drawn afresh, for a steadier score."),
            (
                "Test set",
                self.test_size,
                "Rows kept out of every fit and every choice, for one last honest score.",
            ),
            ("Rank by", self.metric_combo, "The score that tuning optimises and that ranks the models."),
            ("Group", self.group, ROLES_BY_FIELD["group"].tooltip),
            ("Time", self.time, ROLES_BY_FIELD["time"].tooltip),
            ("Seed", self.seed, "The same seed gives the same folds and the same random draws."),
            ("Confidence", self.level, "How often the intervals of coefficients should hold the true value."),
        ):
            add_field(self._form_layout, title, control, tooltip)
        self.reason_label = make_label(role="small", wrap=True)
        self._form_layout.insertRow(1, self.reason_label)
        self.scheme.value_selected.connect(self._on_scheme_selected)
        self.folds.value_selected.connect(lambda count: self._update_validation(folds=int(count)))
        self.repeats.value_selected.connect(lambda count: self._update_validation(repeats=int(count)))
        self.test_size.value_selected.connect(
            lambda percent: self._update_validation(test_size=percent / 100)
        )
        self.metric_combo.value_selected.connect(lambda metric: self._update_draft(metric=metric))
        self.group.value_selected.connect(lambda name: self._update_draft(group=name))
        self.time.value_selected.connect(lambda name: self._update_draft(time=name))
        self.seed.value_selected.connect(lambda seed: self._update_draft(seed=int(seed)))
        self.level.value_selected.connect(lambda percent: self._update_draft(level=round(percent / 100, 6)))

    def refresh_view(self) -> None:
        draft, draft_preview = self.session.draft, self.session.draft_preview
        validation = draft.validation
        scheme = validation.scheme if validation.folds else "off"
        self.scheme.set_value(scheme)
        fold_plan = draft_preview.fold_plan if draft_preview and scheme == "auto" else None
        suffix = ", stratified by class" if fold_plan and fold_plan.is_stratified else ""
        self.reason_label.setText(
            f"{_SCHEME_TITLES[fold_plan.scheme]}{suffix}. {fold_plan.reason}" if fold_plan else ""
        )
        self._form_layout.setRowVisible(self.reason_label, fold_plan is not None)
        self._form_layout.setRowVisible(self.folds, scheme not in ("off", "loo"))
        self._form_layout.setRowVisible(self.repeats, scheme == "repeated")
        # The data panel lists the roles. These two appear here only for the scheme that requires them.
        self._form_layout.setRowVisible(self.group, scheme == "grouped")
        self._form_layout.setRowVisible(self.time, scheme == "time")
        self.folds.set_value(validation.folds)
        self.repeats.set_value(validation.repeats)
        self.test_size.set_value(100 * validation.test_size)
        self._show_metric(draft_preview.target_type if draft_preview else "continuous")
        self.seed.set_value(draft.seed)
        self.level.set_value(100 * draft.level)
        columns = (
            [column for column in draft_preview.table.columns if column.name != draft.target]
            if draft_preview
            else []
        )
        self.group.set_options([("None", None), *((column.name, column.name) for column in columns)])
        default_order = "Automatic" if validation.scheme == "auto" else "File order"
        self.time.set_options(
            [
                (default_order, None),
                *((column.name, column.name) for column in columns if not column.is_coded),
            ]
        )
        self.group.set_value(draft.group)
        self.time.set_value(draft.time)

    def _show_metric(self, target_type: TargetType) -> None:
        default, *others = METRICS_BY_TARGET_TYPE[target_type]
        self.metric_combo.set_options(
            [(SCORERS[default].label, None), *((SCORERS[metric].label, metric) for metric in others)]
        )
        metric = self.session.draft.metric
        self.metric_combo.set_value(None if metric == default else metric)

    def _on_scheme_selected(self, scheme: Scheme | Literal["off"]) -> None:
        if scheme == "off":
            self._update_validation(scheme="auto", folds=0)
            return
        draft, draft_preview = self.session.draft, self.session.draft_preview
        validation = replace(
            draft.validation, scheme=scheme, folds=draft.validation.folds or Validation.folds
        )
        if (
            scheme == "time"
            and draft_preview
            and draft_preview.fold_plan
            and draft_preview.fold_plan.is_detected_series
        ):
            # Otherwise confirming the automatic choice would switch to file order.
            draft = replace(draft, time=draft.time or draft_preview.fold_plan.time_column)
        draft = replace(draft, validation=validation)
        self.session.edit_draft("Change the validation", draft, merge_key=(self, "scheme", "folds"))

    def _update_validation(self, **changes: Any) -> None:
        validation = replace(self.session.draft.validation, **changes)
        draft = replace(self.session.draft, validation=validation)
        self.session.edit_draft("Change the validation", draft, merge_key=(self, *changes))

    def _update_draft(self, **changes: Any) -> None:
        draft = replace(self.session.draft, **changes)
        self.session.edit_draft(f"Change the {next(iter(changes))}", draft, merge_key=(self, *changes))
