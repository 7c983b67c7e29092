"""The header that shows a run's name and main scores."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from regstudio.core import formatting
from regstudio.core.metric_labels import METRIC_LABELS
from regstudio.engine.metrics import Scores
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.widgets.layout import make_hbox, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip, make_label
from regstudio.plots.predictions import format_target_title
from regstudio.report.preparation import format_case_count
from regstudio.report.scores import METRIC_FIELDS, build_new_subjects_field, get_headline_metrics


class _ScoreLabel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.value, self.title = make_label(role="title"), make_label(role="small")
        for widget in (self.value, self.title):
            widget.setAlignment(Qt.AlignmentFlag.AlignRight)
        make_vbox(self.value, self.title, spacing=0, parent=self)

    def show_score(self, scores: Scores | None, metric: str, split_name: str = "", tooltip: str = "") -> None:
        """Hide the label if `scores` is None."""
        field = METRIC_FIELDS[metric]
        self.value.setText(field.format_cell(getattr(scores, metric) if scores else None))
        self.title.setText(f"{split_name} {METRIC_LABELS[metric]}" if split_name else field.title)
        self.setToolTip(format_tooltip(tooltip or field.help))
        self.setVisible(scores is not None)


class ScoreHeader(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.name, self.subtitle = ElidedLabel(role="title"), ElidedLabel(role="small")
        self.score, self.loss, self.new_subjects, self.test = (_ScoreLabel() for _ in range(4))
        make_hbox(
            (make_vbox(self.name, self.subtitle, spacing=0), 1),
            self.score,
            self.loss,
            self.new_subjects,
            self.test,
            spacing=theme.XL,
            parent=self,
        )

    def show_run(self, run: Run) -> None:
        metrics, rows = run.metrics, run.rows
        rows_text = formatting.format_count(rows.used_row_count, "row") + (
            f" of {rows.total_count:,}" if rows.used_row_count < rows.total_count else ""
        )
        self.name.setText(run.name)
        predictors_text = formatting.format_count(
            sum(not term.is_absorbed for term in run.pipeline.design.terms), "predictor"
        )
        self.subtitle.setText(
            f"{format_target_title(run)} from {predictors_text} · {rows_text}{format_case_count(run)}"
        )
        scores = metrics.cv or metrics.train
        validation_kind = "Time-ordered" if run.fold_plan.scheme == "time" else "Cross-validated"
        score, loss = get_headline_metrics(run)
        subject_scores = run.subject_scores.scores if run.subject_scores else None
        self.score.show_score(scores, score, validation_kind if metrics.cv else "Training")
        self.loss.show_score(None if loss == score else scores, loss)
        self.new_subjects.show_score(
            subject_scores, score, "New subjects", build_new_subjects_field(score).help
        )
        self.test.show_score(metrics.test, score, "Test")
