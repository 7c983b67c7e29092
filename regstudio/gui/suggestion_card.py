"""The card that offers an analysis that suits the data better, with one button."""

from functools import partial

from regstudio.engine.preprocessing.counts import COUNT_FAMILIES
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.layout import make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.session.draft_preview import DraftPreview
from regstudio.session.suggestions import Suggestion, apply_suggestion, suggest_analysis


class SuggestionCard(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.draft_preview_changed, signals.project_changed)
        self.banner = Banner(closable=True)
        self._preview: DraftPreview | None = None
        self._suggestion: Suggestion | None = None
        self._displayed: Suggestion | None = None
        self._dismissed: set[Suggestion | None] = set()
        self._is_above_checks = False
        self._layout = make_vbox(self.banner, parent=self)
        self.banner.dismissed.connect(self._dismiss_suggestion)
        signals.opened.connect(self._reset_state)

    def set_above_checks(self, is_above_checks: bool) -> None:
        """Set whether a run's checks are shown too. They already report subjects and series."""
        self._is_above_checks = is_above_checks
        self.schedule_refresh()

    def refresh_view(self) -> None:
        if (preview := self.session.draft_preview) is not self._preview:
            self._preview = preview
            self.jobs.cancel_jobs(self)
            if preview:
                self.jobs.start_job(self, lambda task: suggest_analysis(preview), self._set_suggestion)
        suggestion = self._suggestion if self._suggestion and self._is_relevant(self._suggestion) else None
        if suggestion == self._displayed:
            return
        self._displayed, margin = suggestion, theme.S if suggestion else 0
        self._layout.setContentsMargins(theme.M, margin, theme.M, 0)
        if suggestion:
            action = suggestion.button_text, partial(self._accept_suggestion, suggestion)
            self.banner.show_message(suggestion.message, "info", action)
        else:
            self.banner.clear_message()

    def _reset_state(self) -> None:
        self.jobs.cancel_jobs(self)
        self._preview, self._dismissed = None, set()
        self._set_suggestion(None)

    def _set_suggestion(self, suggestion: Suggestion | None) -> None:
        self._suggestion = suggestion
        self.schedule_refresh()

    def _is_relevant(self, suggestion: Suggestion) -> bool:
        has_checks = self._is_above_checks and self.session.run is not None
        is_redundant = {
            "subjects": has_checks,
            "series": has_checks or self.session.project.forecast is not None,
            "counts": self.session.draft.params.get("family") in COUNT_FAMILIES,
        }
        return not is_redundant[suggestion.kind] and suggestion not in self._dismissed

    def _dismiss_suggestion(self) -> None:
        self._dismissed.add(self._displayed)
        self.schedule_refresh()

    def _accept_suggestion(self, suggestion: Suggestion) -> None:
        if suggestion.kind == "series":
            self.signals.forecast_requested.emit()
        elif (preview := self.session.draft_preview) and not self.jobs.is_running(self):
            draft = apply_suggestion(suggestion, self.session.draft, preview)
            self.session.edit_draft(suggestion.button_text, draft)
            self.signals.command_requested.emit("fit")
