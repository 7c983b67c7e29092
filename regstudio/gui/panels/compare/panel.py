"""The Compare tab: the leaderboard and side-by-side views of the selected runs."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QModelIndex, QTimer
from PySide6.QtWidgets import QCheckBox, QStackedLayout, QWidget

from regstudio.core import formatting, limits
from regstudio.core.task import Task
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.comparison.leaderboard import Leaderboard, build_leaderboards
from regstudio.engine.comparison.similar_runs import SimilarRuns, find_similar_runs
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.async_blocks import AsyncBlocks, BlockBuilder
from regstudio.gui.widgets.banner import Banner, EmptyState
from regstudio.gui.widgets.controls import ComboBox, PillBar
from regstudio.gui.widgets.layout import make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.row_links import without_row_links
from regstudio.gui.widgets.tables import TableCard
from regstudio.gui.widgets.text import ElidedLabel, make_label
from regstudio.plots.comparison import plot_scores
from regstudio.report import comparison
from regstudio.report.coefficient_comparison import build_side_by_side_blocks
from regstudio.report.document import Block, Paragraph, Table
from regstudio.session.draft import has_same_data
from regstudio.session.fit_controller import COMPARE

_VIEW_TITLES = {
    "scores": "Scores",
    "fits": "Side by side",
    "learning": "Learning curves",
    "coefficients": "Coefficients",
}
_DEFAULT_RUN_COUNT, _MAX_RUN_COUNT = 3, 6


class ComparePanel(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(
            signals,
            signals.project_changed,
            signals.run_changed,
            signals.draft_preview_changed,
            signals.fitting_changed,
        )
        request_command = signals.command_requested.emit
        self.leaderboards: list[Leaderboard] = []
        self.leaderboard: Leaderboard | None = None
        self._similar_runs: dict[Leaderboard, SimilarRuns] = {}
        # The run in each row of the table.
        self.listed_runs: list[Run] = []
        self._ranked_runs: tuple[Run, ...] = ()
        self._selected_ids: list[str] = []
        self._current_run_id: str | None = None
        self._is_comparing = self._is_scroll_pending = False
        self.empty_state = EmptyState(
            "compare",
            "",
            "",
            ("Compare all", lambda: request_command("compare")),
            ("Tune each too", lambda: request_command("compare_tuned")),
        )
        self.recommendation_banner, self.banner = Banner(), Banner()
        self.split_combo = ComboBox(name="Rows and folds")
        self.split_combo.setMinimumContentsLength(26)
        self.table = TableCard(signals, max_rows=limits.MAX_RUNS)
        self.table.header.insertWidget(1, self.split_combo)
        self.similar_checkbox = QCheckBox("List similar models")
        self.similar_checkbox.setToolTip("Give each of the nearly identical linear models its own row.")
        self.table.header.insertWidget(1, self.similar_checkbox)
        self.pill_bar = PillBar((title, key) for key, title in _VIEW_TITLES.items())
        self._hint_label = ElidedLabel(role="small")
        self._unranked_label = make_label(role="small", wrap=True)
        self.details = AsyncBlocks(signals)
        body = QWidget()
        make_vbox(
            self.banner,
            self.recommendation_banner,
            self.table,
            self._unranked_label,
            make_hbox(self.pill_bar, None, self._hint_label),
            self.details,
            None,
            margin=theme.M,
            parent=body,
        )
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self.empty_state)
        self._scroll_area = make_scroll_area(body)
        self._stack.addWidget(self._scroll_area)
        self.pill_bar.value_selected.connect(self._on_view_selected)
        self.details.loaded.connect(lambda: QTimer.singleShot(50, self, self._scroll_to_details))
        self.split_combo.value_selected.connect(
            lambda index: signals.fit_controller.select_run(self.leaderboards[index].recommended_model.id)
        )
        self.similar_checkbox.toggled.connect(self._on_similar_toggled)
        self.table.view.rows_selected.connect(self._on_rows_selected)
        self.table.view.activated.connect(self._on_row_activated)
        signals.jobs_changed.connect(self._on_jobs_changed)
        signals.opened.connect(self._reset_state)
        signals.data_changed.connect(self._reset_state)

    def refresh_view(self) -> None:
        runs = self.session.project.runs
        if runs is not self._ranked_runs:
            # Coalesce while a comparison appends runs. After any other change, the running job's ranking is
            # stale, so the job is cancelled.
            is_appending, self._ranked_runs = self._is_comparing and len(runs) > len(self._ranked_runs), runs
            # No label, so the user cannot cancel the job and leave a stale ranking displayed.
            self.jobs.start_job(
                self, partial(_rank_runs, runs), self._set_leaderboards, coalesce=is_appending
            )
        leaderboard = self._select_leaderboard()
        self._stack.setCurrentIndex(leaderboard is not None)
        if leaderboard is None:
            self.leaderboard = None
            return self._show_empty_state()
        if leaderboard is not self.leaderboard:
            self.leaderboard = leaderboard
            self.table.view.optional_columns = tuple(reversed(comparison.list_range_titles(leaderboard)))
            self._show_table(leaderboard)
        self._show_status(leaderboard)
        self._sync_selection(leaderboard)
        self._show_details(leaderboard)

    def _on_view_selected(self) -> None:
        self._is_scroll_pending = True
        self.schedule_refresh()

    def _scroll_to_details(self) -> None:
        """Scroll the newly selected view into the viewport, which a short window requires."""
        if self._is_scroll_pending:
            self._is_scroll_pending = False
            target_offset = self.details.geometry().bottom() + theme.M - self._scroll_area.viewport().height()
            scroll_bar = self._scroll_area.verticalScrollBar()
            scroll_bar.setValue(max(scroll_bar.value(), min(target_offset, self.pill_bar.y() - theme.S)))

    def _set_leaderboards(self, results: dict[Leaderboard, SimilarRuns]) -> None:
        self.leaderboards, self._similar_runs = list(results), results
        self.schedule_refresh()

    def _get_collapsed_runs(self, leaderboard: Leaderboard) -> SimilarRuns:
        return {} if self.similar_checkbox.isChecked() else self._similar_runs.get(leaderboard, {})

    def _show_table(self, leaderboard: Leaderboard) -> None:
        collapsed_runs = self._get_collapsed_runs(leaderboard)
        entries = comparison.without_similar_runs(leaderboard, collapsed_runs).entries
        self.listed_runs = [entry.run for entry in entries]
        self.table.set_block(
            _move_verdict_column(comparison.build_collapsed_table(leaderboard, collapsed_runs))
        )
        self.similar_checkbox.setVisible(bool(self._similar_runs.get(leaderboard)))

    def _on_similar_toggled(self) -> None:
        if self.leaderboard:
            self._show_table(self.leaderboard)
            self.schedule_refresh()

    def _reset_state(self) -> None:
        self.jobs.cancel_jobs(self)
        self.leaderboards, self._selected_ids, self._ranked_runs, self._similar_runs = [], [], (), {}
        self.details.clear_blocks()

    def _on_jobs_changed(self) -> None:
        if self._is_comparing != self.jobs.is_running(COMPARE):
            self._is_comparing = not self._is_comparing
            self.schedule_refresh()

    def _select_leaderboard(self) -> Leaderboard | None:
        """Return the current run's leaderboard, or the latest one while a comparison is running."""
        current_run = None if self._is_comparing else self.session.run
        matches = (
            leaderboard
            for leaderboard in self.leaderboards
            if current_run and current_run.id in _get_run_ids(leaderboard)
        )
        return next(matches, next(iter(self.leaderboards), None))

    def _show_status(self, leaderboard: Leaderboard) -> None:
        draft_preview, error_message = self.session.draft_preview, self.signals.fit_controller.error_message
        if error_message:
            self.banner.show_message(error_message)
        elif (
            draft_preview
            and not self._is_comparing
            and not any(
                entry.is_current and has_same_data(entry.run, draft_preview) for entry in leaderboard.entries
            )
        ):
            retry_action = ("Compare again", lambda: self.signals.command_requested.emit("compare"))
            self.banner.show_message(
                "Out of date. The data, predictors or validation have changed.", "warning", retry_action
            )
        else:
            self.banner.clear_message()
        if self._is_comparing:
            self.recommendation_banner.show_message(
                f"{leaderboard.best.name} leads so far. More models are on their way.", "info"
            )
        else:
            run = leaderboard.recommended_model
            title = "See its result" if leaderboard.has_useful_model else f"See {run.name}"
            result_action = (title, partial(self._show_result, run))
            self.recommendation_banner.show_message(
                comparison.format_recommendation(leaderboard),
                "good" if leaderboard.has_useful_model else "info",
                result_action,
            )
        self.split_combo.set_options(
            (_format_split_label(candidate), index) for index, candidate in enumerate(self.leaderboards)
        )
        self.split_combo.set_value(self.leaderboards.index(leaderboard))
        self.split_combo.setVisible(len(self.leaderboards) > 1)
        unranked = [run.name for run in self.session.project.runs if run.metrics.cv is None]
        self._unranked_label.setText(
            f"Not ranked, as they have no cross-validated score: {formatting.format_list(unranked)}."
        )
        self._unranked_label.setVisible(bool(unranked))

    def _sync_selection(self, leaderboard: Leaderboard) -> None:
        current_id = self.session.run.id if self.session.run else None
        if current_id and current_id != self._current_run_id and current_id not in self._selected_ids:
            self._selected_ids = [] if self._is_comparing else [current_id]
        self._current_run_id = current_id
        collapsed_runs = self._get_collapsed_runs(leaderboard)
        indices = [
            index
            for index, run in enumerate(self.listed_runs)
            if any(other.id in self._selected_ids for other in (run, *collapsed_runs.get(run, ())))
        ]
        if indices != self.table.view.selected_rows:
            self.table.view.select_rows(indices)

    def _get_selected_runs(self, leaderboard: Leaderboard, view: str) -> list[Run]:
        """Return the selected runs. If fewer than two are selected, add the top-ranked ones."""
        runs = [
            entry.run
            for entry in leaderboard.entries
            if view != "coefficients" or entry.run.spec.compute_coefficients
        ]
        selected = [run for run in runs if run.id in self._selected_ids][:_MAX_RUN_COUNT]
        return selected if len(selected) > 1 else list(dict.fromkeys(selected + runs))[:_DEFAULT_RUN_COUNT]

    def _show_details(self, leaderboard: Leaderboard) -> None:
        view, skipped = self.pill_bar.value, self.session.project.skipped
        self._hint_label.setText("" if view == "scores" else "Select lines above to choose the runs.")
        runs = self.listed_runs if view == "scores" else self._get_selected_runs(leaderboard, view)
        listed = comparison.without_similar_runs(leaderboard, self._get_collapsed_runs(leaderboard))
        builders: dict[str, BlockBuilder] = {
            "scores": partial(_build_score_blocks, listed, skipped),
            "fits": partial(comparison.build_side_by_side_plots, runs),
            "learning": partial(comparison.build_learning_curve_blocks, runs),
            "coefficients": partial(_build_coefficient_blocks, runs),
        }
        key = (view, skipped, [(run.id, run.name) for run in runs])
        is_linked = all(run.dataset is self.session.dataset for run in runs)
        build = builders[view] if is_linked else without_row_links(builders[view])
        self.details.request_blocks(
            key, build, _VIEW_TITLES[view], queued=self._is_comparing and view == "scores"
        )

    def _show_empty_state(self) -> None:
        draft_preview = self.session.draft_preview
        self.details.clear_blocks()
        if self._is_comparing or self.jobs.is_running(self):
            self.empty_state.show_message(
                "Comparing…", "The quickest models will appear first.", is_busy=True
            )
        elif error_message := self.signals.fit_controller.error_message or (
            draft_preview and draft_preview.error_message
        ):
            self.empty_state.show_message("Models cannot be compared yet", error_message)
        else:
            self.empty_state.show_message(
                "Which model predicts best?",
                "Fit every suitable model on the same folds, and rank them with their uncertainty.",
            )

    def _on_rows_selected(self, indices: list[int]) -> None:
        if self.leaderboard:
            self._selected_ids = [self.listed_runs[index].id for index in indices]
            if len(self._selected_ids) == 1:
                self.signals.fit_controller.select_run(self._selected_ids[0])
            self.schedule_refresh()

    def _on_row_activated(self, index: QModelIndex) -> None:
        if self.leaderboard:
            self._show_result(self.listed_runs[self.table.view.table_model.order[index.row()]])

    def _show_result(self, run: Run) -> None:
        self.signals.fit_controller.select_run(run.id)
        self.signals.command_requested.emit("tab_result")


def _rank_runs(runs: Sequence[Run], task: Task) -> dict[Leaderboard, SimilarRuns]:
    return {board: find_similar_runs(board, task) for board in build_leaderboards(runs, task)}


def _get_run_ids(leaderboard: Leaderboard) -> list[str]:
    return [entry.run.id for entry in leaderboard.entries]


def _format_split_label(leaderboard: Leaderboard) -> str:
    run = leaderboard.best
    runs_text = formatting.format_count(len(leaderboard.entries), "run")
    return f"{run.request.target}, {run.rows.used_count:,} rows ({runs_text})"


def _move_verdict_column(table: Table) -> Table:
    """Move the last column (the verdict) next to the name, so that it is visible in a narrow window."""
    return table.with_columns([0, -1, *range(1, len(table.fields) - 1)])


def _build_score_blocks(leaderboard: Leaderboard, skipped: Sequence[Skipped], task: Task) -> list[Block]:
    return [*([comparison.build_skipped_table(skipped)] if skipped else []), plot_scores(leaderboard)]


def _build_coefficient_blocks(runs: Sequence[Run], task: Task) -> Sequence[Block]:
    placeholder = Paragraph("This table needs two runs that have coefficients, such as linear ones.", "muted")
    return build_side_by_side_blocks(runs, task) or [placeholder]
