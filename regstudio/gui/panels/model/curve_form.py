"""The form of a nonlinear curve: the gallery, the equation, its predictor and its groups."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtWidgets import QLineEdit

from regstudio.core.errors import InputError
from regstudio.data.formula.syntax import quote_name
from regstudio.engine.request import Request
from regstudio.gui import theme
from regstudio.gui.panels.model.curve_dialog import CurveDialog
from regstudio.gui.panels.model.curve_gallery import CurveGallery
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.layout import add_field, make_form_layout, make_hbox, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.models.curves.curve import MAX_GROUPS
from regstudio.models.curves.gallery import find_gallery_curve
from regstudio.models.curves.settings import AUTO_EQUATION, Constraints, get_equation_text
from regstudio.session.curve_draft import (
    CurveRoles,
    CurveSample,
    build_curve_sample,
    get_curve_roles,
    with_constraints,
    with_curve_roles,
    with_equation,
)


class CurveForm(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.project_changed, signals.draft_preview_changed)
        self.dialog: CurveDialog | None = None
        self._roles: CurveRoles | None = None
        self._displayed_equation = ""
        self.gallery, self.error_label = CurveGallery(), make_label(role="error", wrap=True)
        self.equation_edit = QLineEdit(placeholderText="Pick a curve, or type a * exp(-b * x)")
        self.equation_edit.setAccessibleName("Equation")
        self.equation_edit.setToolTip(format_tooltip("Every name that is no column is a parameter."))
        self.predictor_box, self.group_box = ComboBox(name="Predictor"), ComboBox(name="Groups")
        self.predictor_box.setPlaceholderText("Choose…")
        self.rank_button = make_button(
            "Find the best",
            partial(self._set_equation, AUTO_EQUATION),
            tooltip="Fit the gallery curve with the lowest AICc. Result > Curves lists them all.",
        )
        self.adjust_button = make_button(
            "Parameters…", self._prepare_dialog, tooltip="Set, bound, fix or share parameters."
        )
        self._role_layout = make_form_layout()
        add_field(self._role_layout, "Predictor (x)", self.predictor_box)
        add_field(self._role_layout, "Groups", self.group_box, "One curve for each level of this category.")
        make_vbox(
            self._role_layout,
            self.equation_edit,
            self.error_label,
            self.gallery,
            make_hbox((self.rank_button, 1), (self.adjust_button, 1), spacing=theme.XS),
            spacing=theme.XS,
            parent=self,
        )
        self.gallery.curve_selected.connect(self._set_equation)
        self.equation_edit.editingFinished.connect(self._commit_typed_equation)
        self.predictor_box.value_selected.connect(lambda term: self._set_roles(predictor=term))
        self.group_box.value_selected.connect(lambda term: self._set_roles(group=term))

    def refresh_view(self) -> None:
        draft, draft_preview = self.session.draft, self.session.draft_preview
        equation = get_equation_text(draft.params)
        gallery_curve = find_gallery_curve(equation)
        self.gallery.show_selection(gallery_curve.id if gallery_curve else None)
        text = gallery_curve.equation if gallery_curve else "" if equation == AUTO_EQUATION else equation
        if text != self._displayed_equation:
            self._displayed_equation = text
            self.equation_edit.setText(text)
            self.equation_edit.setCursorPosition(0)
        self._roles, message = None, ""
        try:
            self._roles = get_curve_roles(draft, draft_preview.table) if draft_preview else None
        except InputError as error:
            message = error.format_for_window()
        self._show_error(message)
        self._show_roles()

    def _show_roles(self) -> None:
        roles, draft_preview = self._roles, self.session.draft_preview
        predictors: dict[str, str] = {}
        groups: dict[str | None, str] = {None: "None"}
        if roles and draft_preview:
            for column in draft_preview.table.columns:
                if column.name != self.session.draft.target and len(column.levels) <= MAX_GROUPS:
                    (groups if column.is_coded else predictors)[quote_name(column.name)] = column.name
            predictors |= {term: predictors.get(term, term) for term in filter(None, [roles.predictor])}
            groups |= {term: groups.get(term, term) for term in filter(None, [roles.group])}
        self.predictor_box.set_options((name, term) for term, name in predictors.items())
        self.group_box.set_options((name, term) for term, name in groups.items())
        self.predictor_box.set_value(roles and roles.predictor)
        self.group_box.set_value(roles and roles.group)
        has_choice = bool(
            roles and not roles.equation_columns and (len(predictors) > 1 or not roles.predictor)
        )
        self._role_layout.setRowVisible(self.predictor_box, has_choice)
        self._role_layout.setRowVisible(self.group_box, len(groups) > 1)

    def _show_error(self, message: str) -> None:
        self.error_label.setText(message)
        self.error_label.setVisible(bool(message))

    def _commit_typed_equation(self) -> None:
        if (text := self.equation_edit.text().strip()) != self._displayed_equation and self.isVisible():
            self._displayed_equation = text
            self._set_equation(text or AUTO_EQUATION)

    def _set_equation(self, equation: str) -> None:
        self._apply_draft("Choose a curve", with_equation(self.session.draft, equation))

    def _set_roles(self, **changes: Any) -> None:
        if self._roles and (draft_preview := self.session.draft_preview):
            draft = with_curve_roles(self.session.draft, replace(self._roles, **changes), draft_preview.table)
            has_equation = get_equation_text(draft.params) != AUTO_EQUATION
            self._apply_draft("Choose the curve's columns", draft, should_fit=has_equation)

    def _apply_draft(self, label: str, draft: Request, should_fit: bool = True) -> None:
        self.session.edit_draft(label, draft)
        self.refresh_view()
        if should_fit and self._roles and (self._roles.predictor or self._roles.equation_columns):
            self.signals.command_requested.emit("fit")
        elif should_fit and self._roles:
            self._show_error("Choose the predictor to fit this curve over.")

    def _prepare_dialog(self) -> None:
        if self.session.dataset is not None:
            work = partial(build_curve_sample, self.session.dataset, self.session.draft)
            self.jobs.start_job(self, work, self._open_dialog, self._show_error, label="Preparing the curve")

    def _open_dialog(self, sample: CurveSample) -> None:
        if self.isVisible():
            self.dialog = CurveDialog(self.signals, sample, self)
            self.dialog.constraints_accepted.connect(partial(self._set_constraints, sample.equation))
            self.dialog.open()

    def _set_constraints(self, equation: str, constraints: Constraints) -> None:
        self._apply_draft(
            "Set the curve's parameters", with_constraints(self.session.draft, equation, constraints)
        )
