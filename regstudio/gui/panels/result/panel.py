"""The Result tab: the current run's scores, checks and sections."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtWidgets import QStackedLayout, QWidget

from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import Check
from regstudio.engine.inspection.model_outputs import compute_outputs
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.panels.result.checks_card import ChecksCard
from regstudio.gui.panels.result.effects_header import EffectsHeader
from regstudio.gui.panels.result.findings_card import FindingsCard
from regstudio.gui.panels.result.score_header import ScoreHeader
from regstudio.gui.panels.result.suggested_actions import SuggestedActions
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.async_blocks import AsyncBlocks, BlockBuilder
from regstudio.gui.widgets.banner import Banner, EmptyState
from regstudio.gui.widgets.controls import PillBar
from regstudio.gui.widgets.group_picker import GroupPicker
from regstudio.gui.widgets.layout import make_scroll_area, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.row_links import without_row_links
from regstudio.models.outputs import LocalFit, find_output
from regstudio.plots.figure import Figure
from regstudio.plots.fitted import with_local_fit
from regstudio.report.document import Block, Table
from regstudio.report.refit_changes import build_refit_blocks
from regstudio.report.result import RUN_SECTIONS, RunSection
from regstudio.report.run_diff import build_change_blocks, describe_change
from regstudio.session.fit_controller import FIT, PREVIEW, TUNE

_OVERVIEW, _EFFECTS, _CHANGES, _FITTED = "overview", "effects", "changes", "fitted"


class ResultPanel(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(
            signals,
            signals.run_changed,
            signals.project_changed,
            signals.draft_preview_changed,
            signals.fitting_changed,
        )
        self._fit_controller = signals.fit_controller
        request_command = signals.command_requested.emit
        self.empty_state = EmptyState(
            "plot",
            "",
            "",
            ("Fit", lambda: request_command("fit")),
            ("Compare all", lambda: request_command("compare")),
        )
        self.score_header, self.pill_bar = ScoreHeader(), PillBar()
        self.banner, self.change_banner = Banner(), Banner()
        self.checks_card, self.suggested_actions = ChecksCard(signals), SuggestedActions(signals)
        self.findings_card = FindingsCard(signals, partial(self.show_section, _EFFECTS))
        self.effects_header, self.group_picker = EffectsHeader(signals), GroupPicker(signals)
        self.group_picker.changed.connect(self.schedule_refresh)
        self.sections = {
            key: AsyncBlocks(signals) for key in (*(section.id for section in RUN_SECTIONS), _CHANGES)
        }
        self._displayed_run: Run | None = None
        self._pending_figure_id: str | None = None
        body, self._page = QWidget(), QWidget()
        make_vbox(
            self.change_banner,
            self.suggested_actions,
            self.findings_card,
            self.checks_card,
            *self.sections.values(),
            None,
            parent=body,
        ).setContentsMargins(theme.M, 0, theme.M, theme.M)
        self._scroll_area = make_scroll_area(body)
        header_layout = make_vbox(
            self.score_header, self.banner, self.group_picker, self.pill_bar, self.effects_header
        )
        header_layout.setContentsMargins(theme.M, theme.M, theme.M, 0)
        make_vbox(header_layout, (self._scroll_area, 1), parent=self._page)
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self.empty_state)
        self._stack.addWidget(self._page)
        self.pill_bar.value_selected.connect(self.show_section)
        self.effects_header.changed.connect(self.schedule_refresh)
        self.checks_card.evidence_requested.connect(self._show_evidence)
        self.sections[_OVERVIEW].view.cursor_moved.connect(self._show_local_fit)
        self.sections[_OVERVIEW].loaded.connect(self._show_findings)
        for section in self.sections.values():
            section.loaded.connect(self._scroll_to_pending_figure)
        signals.opened.connect(self._reset_state)
        signals.data_changed.connect(self._reset_state)
        # A refit to newer data opens on what changed. The panel may be built only after that refit.
        self._has_new_data = self.session.history.undo_label is not None
        signals.data_changed.connect(self._mark_new_data)

    def _mark_new_data(self) -> None:
        self._has_new_data = True

    def refresh_view(self) -> None:
        preview = self._fit_controller.preview
        whole_run = preview or self.session.run
        self._displayed_run = run = self.group_picker.resolve_run(whole_run)
        self._stack.setCurrentWidget(self._page if run else self.empty_state)
        if run is None or whole_run is None:
            self._reset_state()
            return self._show_empty_state()
        self.score_header.show_run(run)
        if preview:
            self.banner.clear_message()
        else:
            self._show_status(whole_run)
            self.checks_card.show_run(run)
            self.suggested_actions.show_run(run)
        sections = self._get_sections(run)
        self.pill_bar.set_options((section.title, section.id) for section in sections)
        if self._has_new_data and run.previous_run_id:
            self.pill_bar.set_value(_CHANGES)
            self.change_banner.clear_message()
        self._has_new_data = False
        section = next(candidate for candidate in sections if candidate.id == self.pill_bar.value)
        for key, blocks in self.sections.items():
            if key != section.id:
                blocks.cancel_request()
            blocks.setVisible(key == section.id)
        self.checks_card.setVisible(section.id == _OVERVIEW and self.session.run is not None)
        has_effects = not run.groups and any(candidate.id == _EFFECTS for candidate in sections)
        self.findings_card.setVisible(
            section.id == _OVERVIEW and has_effects and self.session.run is not None
        )
        self.findings_card.mark_pending(run)
        self._show_findings()
        self.suggested_actions.setVisible(section.id in (_OVERVIEW, "model", "tuning"))
        is_linked = run.dataset is self.session.dataset
        self.checks_card.setEnabled(is_linked and not preview)
        self.suggested_actions.setEnabled(is_linked)
        self.effects_header.setVisible(section.id == _EFFECTS and not run.groups)
        request: tuple[object, BlockBuilder] | None = run.id, partial(_build_screen_blocks, section, run)
        if section.id == _EFFECTS and not run.groups:
            request = self.effects_header.build_request(run)
        if request is None:
            return
        request_key, build_blocks = request
        build = build_blocks if is_linked else without_row_links(build_blocks)
        self.sections[section.id].request_blocks(request_key, build, section.title, queued=bool(preview))

    def show_section(self, key: str) -> None:
        self.pill_bar.set_value(key)
        self._scroll_area.verticalScrollBar().setValue(0)
        self.refresh_view()

    def _show_findings(self) -> None:
        """Start the findings only after the overview is shown, so that they do not delay it."""
        run = None if self._fit_controller.preview else self._displayed_run
        if run and not run.groups and self.sections[_OVERVIEW].displayed_key == run.id:
            self.findings_card.show_run(run)

    def _find_previous_run(self, run: Run) -> Run | None:
        run_pair = self._fit_controller.run_pair
        if run.previous_run_id:
            return self.session.project.find_run(run.previous_run_id)
        return (
            self.session.project.find_run(run_pair.before_id)
            if run_pair and run_pair.after_id == run.id and not run.groups
            else None
        )

    def _get_sections(self, run: Run) -> list[RunSection]:
        sections = [section for section in RUN_SECTIONS if section.is_applicable(run)]
        if previous_run := self._find_previous_run(run):
            build_blocks = build_refit_blocks if run.previous_run_id else build_change_blocks
            build = partial(build_blocks, previous_run)
            sections.append(RunSection(_CHANGES, "What changed", build, build_grouped=build))
        return sections

    def _show_status(self, run: Run) -> None:
        fit_controller = self._fit_controller
        is_busy = any(map(self.jobs.is_running, (FIT, TUNE, PREVIEW)))
        if fit_controller.error_message:
            self.banner.show_message(fit_controller.error_message)
        elif (reason := fit_controller.get_stale_reason(run)) and not (is_busy and fit_controller.is_live):
            fit_action = ("Fit", lambda: self.signals.command_requested.emit("fit"))
            self.banner.show_message(f"Out of date. {reason}", "warning", *([] if is_busy else [fit_action]))
        else:
            self.banner.clear_message()
        previous_run = self._find_previous_run(run)
        self.change_banner.show_message(
            describe_change(previous_run, run) if previous_run and self.pill_bar.value != _CHANGES else None,
            "info",
            ("What changed", partial(self.show_section, _CHANGES)),
        )

    def _show_empty_state(self) -> None:
        draft_preview = self.session.draft_preview
        if self.jobs.is_running(FIT) or self.jobs.is_running(TUNE):
            self.empty_state.show_message(
                "Fitting…", "The result will appear here. You can go on working meanwhile.", is_busy=True
            )
        elif error_message := self._fit_controller.error_message or (
            draft_preview and draft_preview.error_message
        ):
            self.empty_state.show_message("This cannot be fitted yet", error_message)
        else:
            self.empty_state.show_message(
                "No result yet", "Fit the model chosen on the right, or try every model and rank them."
            )

    def _reset_state(self) -> None:
        self.findings_card.clear_findings()
        self.checks_card.show_run(None)
        self.suggested_actions.show_run(None)
        self.effects_header.reset_state()
        self.pill_bar.set_value(_OVERVIEW)
        self._scroll_area.verticalScrollBar().setValue(0)
        for section in self.sections.values():
            section.clear_blocks()

    def _show_evidence(self, check: Check) -> None:
        if check.rows is not None:
            self.session.select_rows(np.unique(check.rows))
        if check.section in self.pill_bar.buttons:
            self._pending_figure_id = check.figure
            self.show_section(check.section)
            self._scroll_to_pending_figure()
        else:
            self.signals.command_requested.emit("tab_table")

    def _scroll_to_pending_figure(self) -> None:
        section, run = self.sections[self.pill_bar.value], self._displayed_run
        if self._pending_figure_id and run and section.displayed_key == run.id:
            section.view.scroll_to_block(self._pending_figure_id)
            self._pending_figure_id = None

    def _show_local_fit(self, figure_id: str, x: float, y: float) -> None:
        run, section = self._displayed_run, self.sections[_OVERVIEW]
        if figure_id != _FITTED or run is None or section.displayed_key != run.id:
            return
        base_figure = next(
            block for block in section.view.blocks if isinstance(block, Figure) and block.id == figure_id
        )

        def build_figure(task: Task) -> Figure | None:
            local_fit = find_output(compute_outputs(run, task), LocalFit)
            return with_local_fit(base_figure, run, local_fit, x) if local_fit else None

        def show_figure(figure: Figure | None) -> None:
            if figure and section.displayed_key == run.id and (card := section.view.find_figure(figure_id)):
                card.set_block(figure)

        self.jobs.start_job((self, "local fit"), build_figure, show_figure, lambda _: None, coalesce=True)


def _build_screen_blocks(section: RunSection, run: Run, task: Task) -> list[Block]:
    """Build the blocks of `section`, with the fitted plot at full width.

    The scores table is moved to the end, because the header already shows the main scores.
    """
    blocks = [
        replace(block, full_width=True) if isinstance(block, Figure) and block.id == _FITTED else block
        for block in section.build(run, task)
    ]
    return sorted(blocks, key=lambda block: isinstance(block, Table) and block.id == "scores")
