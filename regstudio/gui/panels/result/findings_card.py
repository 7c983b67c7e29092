"""The card that leads a run's overview with its largest findings."""

from collections.abc import Callable
from functools import partial

from regstudio.core.task import Task
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import Card, make_hbox
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.report.findings import LEADING_COUNT, describe_basis, describe_weak_model, list_findings


class FindingsCard(Card):
    def __init__(self, signals: SessionSignals, show_effects: Callable[[], None]) -> None:
        self._jobs = signals.jobs
        self._run_id: str | None = None
        self._title_label = make_label(role="strong", wrap=True)
        self.labels = [make_label(wrap=True) for _ in range(LEADING_COUNT)]
        self._note_label = make_label(role="small", wrap=True)
        header = make_hbox((self._title_label, 1), make_button("All effects", show_effects, "link"))
        super().__init__(header, *self.labels, self._note_label)
        self.body.setSpacing(theme.XS)
        self.body.setContentsMargins(theme.M, theme.S, theme.S, theme.S)
        self.clear_findings()

    def clear_findings(self) -> None:
        self._jobs.cancel_jobs(self)
        self._run_id = None
        self._title_label.setText("Largest findings")
        self._show_texts(([], "Working this out…", ""))

    def mark_pending(self, run: Run) -> None:
        """Blank the findings of another run. The labels retain their size, so the plots do not move."""
        if run.id != self._run_id:
            self._jobs.cancel_jobs(self)
            self._run_id = None
            for label in (*self.labels, self._note_label):
                policy = label.sizePolicy()
                policy.setRetainSizeWhenHidden(bool(label.text()))
                label.setSizePolicy(policy)
                label.hide()

    def show_run(self, run: Run) -> None:
        if run.id != self._run_id:
            self._run_id = run.id
            self._jobs.start_job(
                self,
                partial(_build_texts, run),
                self._show_texts,
                lambda message: self._show_texts(([], message, "")),
                on_cancel=lambda: self._show_texts(([], "This was stopped.", "")),
            )

    def _show_texts(self, texts: tuple[list[str], str, str]) -> None:
        sentences, note, tooltip = texts
        self.setToolTip(format_tooltip(tooltip) if tooltip else "")
        padded = [*sentences, *[""] * (LEADING_COUNT - len(sentences)), note]
        for label, text in zip((*self.labels, self._note_label), padded, strict=True):
            policy = label.sizePolicy()
            policy.setRetainSizeWhenHidden(False)
            label.setSizePolicy(policy)
            label.setText(text)
            label.setVisible(bool(text))


def _build_texts(run: Run, task: Task) -> tuple[list[str], str, str]:
    """Return the numbered sentences, the note below them and the tooltip."""
    if not (findings := list_findings(run, task, resample=False)):
        return [], "No predictor has an effect to state.", ""
    sentences = [f"{number}. {stated.text}" for number, stated in enumerate(findings, 1)]
    return sentences, describe_weak_model(run, task), describe_basis(run, task)
