"""The controls under a survival target, and the card that offers one."""

from dataclasses import replace

from PySide6.QtWidgets import QWidget

from regstudio.engine.request import Request
from regstudio.engine.roles import ROLES_BY_FIELD
from regstudio.gui import theme
from regstudio.gui.prepare import edits
from regstudio.gui.widgets.controls import ComboBox, make_button, make_icon_button
from regstudio.gui.widgets.layout import Card, make_hbox, make_vbox
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.session.draft_preview import DraftPreview
from regstudio.session.session import Session
from regstudio.session.survival import SurvivalOptions, with_survival_columns


class SurvivalControls(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._options = SurvivalOptions()
        self._dismissed_source: str | None = None
        self.event_column, self.event_value = ComboBox(name="Event column"), ComboBox(name="Event value")
        self.event_column.setPlaceholderText("Column")
        self.event_column.setToolTip(format_tooltip(ROLES_BY_FIELD["event"].tooltip))
        self.event_value.setPlaceholderText("Value")
        self.event_value.setToolTip(
            format_tooltip("The value that marks the event. All others are censored.")
        )
        for combo_box in (self.event_column, self.event_value):
            combo_box.setMinimumContentsLength(3)
        self.event_column.value_selected.connect(self._set_event_column)
        self.event_value.value_selected.connect(
            lambda value: session.edit_draft("Change the event", replace(session.draft, event_value=value))
        )
        self._event_row = QWidget()
        make_hbox(
            make_label("Event", "muted"),
            (self.event_column, 3),
            make_label("=", "muted"),
            (self.event_value, 2),
            spacing=theme.XS,
            parent=self._event_row,
        )
        self._offer_label = make_label(role="small", wrap=True)
        self.accept_button = make_button("Analyse survival", self._accept_offer, "link")
        dismiss_button = make_icon_button("close", "Dismiss", self._dismiss_offer)
        self.offer_card = Card(self._offer_label, make_hbox(self.accept_button, None, dismiss_button))
        self.offer_card.body.setSpacing(0)
        self.offer_card.body.setContentsMargins(theme.S, theme.S, theme.S, theme.XS)
        make_vbox(self._event_row, self.offer_card, spacing=0, parent=self)

    def show_request(self, draft: Request, draft_preview: DraftPreview | None) -> None:
        self._options = options = draft_preview.survival_options if draft_preview else SurvivalOptions()
        is_survival = bool(draft.event) or draft.target_type == "survival"
        self.event_column.set_options((name, name) for name in options.event_columns)
        self.event_column.set_value(draft.event)
        self.event_value.set_options((level, level) for level in options.event_levels)
        self.event_value.set_value(options.event_value)
        is_dismissed = (
            draft_preview is not None and draft_preview.dataset.source.name == self._dismissed_source
        )
        offer = None if is_survival or is_dismissed else options.suggestion
        if offer:
            self._offer_label.setText(
                f"{offer.time} and {offer.event} look like a time to an event, with censored rows."
            )
        self._event_row.setVisible(is_survival)
        self.offer_card.setVisible(bool(offer))
        self.setVisible(is_survival or bool(offer))

    def _set_event_column(self, name: str) -> None:
        draft = edits.with_role(self._session.draft, ROLES_BY_FIELD["event"], name)
        self._session.edit_draft("Change the event", draft)

    def _accept_offer(self) -> None:
        if offer := self._options.suggestion:
            self._session.edit_draft("Analyse survival", with_survival_columns(self._session.draft, offer))

    def _dismiss_offer(self) -> None:
        self._dismissed_source = self._session.dataset.source.name if self._session.dataset else None
        self.hide()
