"""The card that lists a run's checks by severity, with links to evidence and suggested fixes."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from regstudio.core import formatting
from regstudio.engine.diagnostics.checks import Check, SuggestedFix, run_checks
from regstudio.engine.diagnostics.checks.groups import format_checked_groups
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import IconWidget
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import Card, clear_layout, make_hbox, make_separator, make_vbox
from regstudio.gui.widgets.text import make_label

_MAX_COLLAPSED_WARNINGS = 2
# These checks are listed even when they pass, because they say how to read the score.
_FINDING_BY_CHECK_ID = {
    "time_order": "A series, scored in time order",
    "grouped_rows": "Repeated subjects",
    "series_terms": "Can be forecast",
}


class ChecksCard(Card):
    # Argument: the `Check` whose evidence to show.
    evidence_requested = Signal(object)

    def __init__(self, signals: SessionSignals) -> None:
        self._signals = signals
        self._run: Run | None = None
        self.checks: Sequence[Check] = ()
        self._icon, self.summary_label = IconWidget("clock"), make_label(role="strong", wrap=True)
        self.toggle_button = make_button("", self._toggle_expanded, "link")
        self._is_expanded = False
        self._rows_layout = make_vbox(spacing=theme.XS + 2)
        super().__init__(
            make_hbox(self._icon, (self.summary_label, 1), self.toggle_button), self._rows_layout
        )
        self.body.setSpacing(theme.XS)
        self.body.setContentsMargins(theme.M, theme.S, theme.S, theme.S)

    def show_run(self, run: Run | None) -> None:
        previous_run, self._run = self._run, run
        if run is None:
            return self._signals.jobs.cancel_jobs(self)
        if previous_run and previous_run.id == run.id:
            return
        self._show_message("Checking the fit…")
        self._signals.jobs.start_job(
            self,
            partial(run_checks, run),
            self._show_checks,
            lambda message: self._show_message(f"The checks could not be made. {message}"),
            label="Checking the fit",
            on_cancel=partial(self._show_message, "The checks were stopped."),
        )

    def _show_message(self, text: str) -> None:
        """Show `text` as the summary and hide the check rows, retaining their size in the layout."""
        self.summary_label.setText(text)
        self._icon.set_icon("clock", "soft_text")
        self.toggle_button.setEnabled(False)
        self.checks = ()
        for widget in self.findChildren(QWidget, "check"):
            policy = widget.sizePolicy()
            policy.setRetainSizeWhenHidden(True)
            widget.setSizePolicy(policy)
            widget.hide()

    def _toggle_expanded(self) -> None:
        self._is_expanded = not self._is_expanded
        self._show_checks(self.checks)

    def _show_checks(self, results: Sequence[Check]) -> None:
        self.checks = results
        warnings = [check for check in results if check.level == "warn"]
        passed_text = formatting.format_count(len(results) - len(warnings), "check")
        findings = [check for check in results if check.level == "ok" and check.id in _FINDING_BY_CHECK_ID]
        parts = [formatting.format_count(len(warnings), "warning")] if warnings else []
        parts += [_FINDING_BY_CHECK_ID[check.id] for check in findings]
        summary = (
            " · ".join([*parts, f"{passed_text} passed"]) if parts else f"No warnings: {passed_text} passed"
        )
        scope = f" in {format_checked_groups(self._run)}" if self._run and self._run.groups else ""
        self.summary_label.setText(summary + scope)
        self._icon.set_icon(*(("warning", "warning") if warnings else ("good", "good")))
        visible_checks = results if self._is_expanded else [*warnings[:_MAX_COLLAPSED_WARNINGS], *findings]
        self.toggle_button.setText("Show less" if self._is_expanded else "Show all")
        self.toggle_button.setEnabled(bool(results))
        clear_layout(self._rows_layout)
        for check in visible_checks:
            self._rows_layout.addWidget(self._build_check_row(check))

    def _build_check_row(self, check: Check) -> QWidget:
        widget, is_warning = QWidget(), check.level == "warn"
        widget.setObjectName("check")
        text_layout = make_vbox(
            make_label(check.message, "" if is_warning else "muted", wrap=True), spacing=0
        )
        # Skip evidence that repeats `run.warnings`, which are displayed directly below the card.
        if check.evidence and is_warning and self._run and check.evidence not in " ".join(self._run.warnings):
            text_layout.addWidget(make_label(check.evidence, "small", wrap=True))
        layout = make_hbox((text_layout, 1), spacing=theme.XS)
        if is_warning and (check.section or check.rows is not None):
            show_button = make_button(
                "Show", partial(self.evidence_requested.emit, check), "link", tooltip="See the evidence."
            )
            layout.addWidget(show_button)
        if is_warning and check.fixes and self._run:
            buttons = [self._build_fix_button(fix, self._run) for fix in check.fixes]
            layout.addLayout(make_vbox(*buttons, spacing=theme.XS))
        elif check.id == "series_terms":
            layout.addWidget(make_button("Forecast", self._signals.forecast_requested.emit))
        make_vbox(make_separator(), layout, spacing=theme.XS + 2, parent=widget)
        return widget

    def _build_fix_button(self, fix: SuggestedFix, run: Run) -> QWidget:
        apply_fix = partial(self._signals.fit_controller.fit_alternative, fix.label, fix.request, run)
        text = self.fontMetrics().elidedText(fix.label, Qt.TextElideMode.ElideMiddle, 200)
        tooltip = f"{fix.label}: this makes a new run, to compare with this one."
        return make_button(text, apply_fix, tooltip=tooltip)
