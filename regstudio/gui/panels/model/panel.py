"""The right panel: model selection, parameters, tuning and validation."""

from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from regstudio.gui import theme
from regstudio.gui.panels.model.chooser import ModelChooser
from regstudio.gui.panels.model.curve_form import CurveForm
from regstudio.gui.panels.model.search import SearchForm
from regstudio.gui.panels.model.settings import ParamsForm
from regstudio.gui.panels.model.validation import ValidationForm, format_validation_summary
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import make_button, make_icon_button
from regstudio.gui.widgets.layout import (
    CollapsibleSection,
    make_hbox,
    make_scroll_area,
    make_separator,
    make_vbox,
)
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import ElidedLabel, make_label
from regstudio.models.registry import DEFAULT_MODEL_BY_TARGET_TYPE, get_model
from regstudio.session.draft import find_incompatibility, with_model


class ModelPanel(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.project_changed, signals.draft_preview_changed)
        self.chooser, self.form = ModelChooser(signals), ParamsForm(signals)
        self.curve_form = CurveForm(signals)
        self.search_form, self.validation_form = SearchForm(signals), ValidationForm(signals)
        self.tune_section = CollapsibleSection("Tune", self.search_form)
        self.validate_section = CollapsibleSection("Validate", self.validation_form)
        self._name_label = ElidedLabel(role="heading")
        self._description_label = make_label(role="small", wrap=True)
        self.reset_button = make_icon_button("reload", "Go back to the default settings", self._reset_params)
        self._name_label.setMinimumHeight(self.reset_button.sizeHint().height())
        self.warning_banner = Banner()
        self.logistic_button = make_button("Use logistic regression", self._select_binary_model)
        top, details = QWidget(), QWidget()
        make_vbox(self.chooser, parent=top).setContentsMargins(theme.M, theme.S, theme.M, 0)
        make_vbox(
            make_vbox(
                make_hbox((self._name_label, 1), self.reset_button), self._description_label, spacing=0
            ),
            self.warning_banner,
            self.logistic_button,
            self.curve_form,
            self.form,
            make_vbox(
                make_separator(), self.tune_section, make_separator(), self.validate_section, spacing=theme.XS
            ),
            None,
            parent=details,
        ).setContentsMargins(theme.M, theme.S, theme.M, theme.M)
        splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
        splitter.addWidget(top)
        splitter.addWidget(make_scroll_area(details))
        splitter.setSizes([4700, 5300])
        make_vbox(splitter, parent=self)

    def refresh_view(self) -> None:
        draft = self.session.draft
        spec = get_model(draft.model)
        self._name_label.setText(self._get_model_name())
        self._description_label.setText(spec.description)
        self._description_label.setVisible(not spec.tags.has_equation)
        self.curve_form.setVisible(spec.tags.has_equation)
        self.reset_button.setVisible(bool(draft.params))
        reason = find_incompatibility(spec, draft, self.session.draft_preview) or ""
        if reason != self.warning_banner.text:
            self.warning_banner.show_message(reason, "warning")
        if (draft_preview := self.session.draft_preview) and draft_preview.has_classes:
            model = (
                "logistic"
                if draft_preview.is_binary_target
                else DEFAULT_MODEL_BY_TARGET_TYPE[draft_preview.target_type]
            )
            self.logistic_button.setText(f"Use {model} regression")
        self.logistic_button.setVisible(
            bool(reason and self.session.draft_preview and self.session.draft_preview.is_categorical_target)
        )
        self.tune_section.set_title("Tune: your grid" if draft.tuning and draft.tuning.grid else "Tune")
        fold_plan = self.session.draft_preview.fold_plan if self.session.draft_preview else None
        self.validate_section.set_title(f"Validate: {format_validation_summary(draft, fold_plan)}")

    def _get_model_name(self) -> str:
        draft, draft_preview = self.session.draft, self.session.draft_preview
        spec = get_model(draft.model)
        if draft_preview and draft_preview.is_binary_target and spec.accepts_binary_target(draft.params):
            return spec.get_display_name(
                "binary", spec.complete_params({**spec.binary_params, **draft.params})
            )
        return spec.name

    def _select_binary_model(self) -> None:
        assert self.session.draft_preview
        model = DEFAULT_MODEL_BY_TARGET_TYPE[self.session.draft_preview.target_type]
        self.session.edit_draft("Choose a model", with_model(self.session.draft, model, has_classes=True))

    def _reset_params(self) -> None:
        draft, draft_preview = replace(self.session.draft, params={}), self.session.draft_preview
        default_draft = with_model(draft, draft.model, bool(draft_preview and draft_preview.has_classes))
        self.session.edit_draft("Reset the settings", replace(default_draft, tuning=draft.tuning))
