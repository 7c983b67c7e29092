"""The page that scores the current run on a later file, and offers to refit it."""

from functools import partial

from PySide6.QtWidgets import QStackedWidget, QWidget

from regstudio.core.task import Task
from regstudio.engine.evaluation.evaluate import Evaluation, Verdict, evaluate_rows
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner, EmptyState, Tone
from regstudio.gui.widgets.blocks import BlocksView
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import ElidedLabel
from regstudio.report.document import Block, Paragraph
from regstudio.report.evaluation import build_evidence_blocks, describe_verdict

_TONE_BY_VERDICT: dict[Verdict, Tone] = {"keep": "good", "refit": "warning", "inconclusive": "info"}


class EvaluationPage(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.run_changed, signals.project_changed)
        request_command = signals.command_requested.emit
        self.evaluation: Evaluation | None = None
        self._requested_key: object = None
        self.title, self.banner, self.view = ElidedLabel(role="muted"), Banner(), BlocksView(signals)
        choose_file = partial(request_command, "evaluate")
        self.refit_buttons = (
            make_button(
                "Refit on all rows",
                partial(request_command, "refit_all"),
                tooltip="Repeat the analysis on the earlier and the new rows. The earlier runs are kept.",
            ),
            make_button(
                "Refit on this file only",
                partial(request_command, "refit_new"),
                tooltip="Repeat the analysis on the new file alone. The earlier runs are kept.",
            ),
        )
        empty_state = EmptyState(
            "table",
            "Does the model still hold?",
            "Open a later file with the same columns, including the actual outcomes. The model is scored "
            "on the rows that it has not seen.",
            ("Open a file…", choose_file),
        )
        self._stack, content = QStackedWidget(), QWidget()
        toolbar = make_hbox(
            *self.refit_buttons,
            None,
            make_button("Another file…", choose_file, icon="open"),
            make_button("Clear", self._clear_table, tooltip="Remove these rows from the project."),
        )
        make_vbox(
            self.title,
            self.banner,
            toolbar,
            (make_scroll_area(self.view), 1),
            spacing=theme.S,
            parent=content,
        )
        self._stack.addWidget(empty_state)
        self._stack.addWidget(content)
        make_vbox(self._stack, parent=self)

    def refresh_view(self) -> None:
        run, inputs = self.session.run, self.session.project.prediction_inputs
        table, key = inputs.evaluation_table, (run, inputs.evaluation_table, inputs.level)
        if key == self._requested_key:
            return
        self._requested_key, self.evaluation = key, None
        self.jobs.cancel_jobs(self)
        self.view.set_blocks(())
        self._stack.setCurrentIndex(table is not None)
        if run is None or table is None:
            return

        def evaluate_run(task: Task) -> tuple[Evaluation, list[Block]]:
            evaluation = evaluate_rows(run, table, inputs.level, task)
            notes = (inputs.evaluation_source or table).notes[:3]
            return evaluation, [
                *build_evidence_blocks(evaluation),
                *(Paragraph(str(n), "muted") for n in notes),
            ]

        self.title.setText(f"{run.name}, scored on {table.source.name}")
        self.banner.show_message("Scoring the new rows…", "info")
        self.jobs.start_job(
            self,
            evaluate_run,
            lambda result: self._show_evaluation(*result),
            self.banner.show_message,
            label="Scoring the new rows",
            on_cancel=lambda: self.banner.show_message(
                "This was stopped.", "warning", ("Try again", self._retry_evaluation)
            ),
        )

    def _retry_evaluation(self) -> None:
        self._requested_key = None
        self.refresh_view()

    def _show_evaluation(self, evaluation: Evaluation, blocks: list[Block]) -> None:
        self.evaluation = evaluation
        self.banner.show_message(describe_verdict(evaluation), _TONE_BY_VERDICT[evaluation.verdict])
        self.view.set_blocks(blocks)

    def _clear_table(self) -> None:
        self.session.edit_prediction_inputs(
            "Clear the new data", evaluation_source=None, evaluation_table=None
        )
