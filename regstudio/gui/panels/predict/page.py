"""Classes shared by the Predict tab's pages: their context, base class and prediction card."""

import math
from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.class_views import list_class_views
from regstudio.engine.groups.group_runs import get_subset_run, list_largest_groups
from regstudio.engine.prediction.feature_summary import FeatureSample
from regstudio.engine.prediction.intervals import IntervalInfo, IntervalMethod, describe_interval
from regstudio.engine.prediction.typical_values import get_estimable_sample
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import IconWidget
from regstudio.gui.widgets.layout import Card, make_hbox, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, make_label
from regstudio.plots.explain import format_prediction_title

MAX_CONTROLS = 100
WEIGHT_HINT = "The row's weight sets the width of its interval. Leave it empty if it is unknown."


@dataclass(frozen=True, eq=False)
class PredictionContext:
    run: Run
    method: IntervalMethod
    interval: IntervalInfo
    feature_sample: FeatureSample
    # If set, `run` is the view of one of its classes.
    multiclass_run: Run | None = None

    @property
    def whole_run(self) -> Run:
        return self.multiclass_run or self.run

    # The times at which a survival run predicts. Empty selects the default ones.
    times: tuple[float, ...] = ()

    @property
    def level(self) -> float:
        return self.interval.level


def build_prediction_context(
    run: Run, level: float, method: IntervalMethod, task: Task, class_index: int = 0
) -> PredictionContext:
    view = list_class_views(run)[class_index]
    # The pages that read the sample are offered only for a single model.
    sampled_run = (
        list_class_views(get_subset_run(run, list_largest_groups(run, 1)[0], task))[0] if run.groups else view
    )
    interval = describe_interval(run if run.groups else view, level, method, task)
    sample = get_estimable_sample(sampled_run, task)
    return PredictionContext(view, method, interval, sample, run if run.is_multiclass else None)


class PredictionPage(QWidget):
    """Base class of the pages. Jobs keyed by the page are cancelled when its context changes."""

    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self.signals, self.jobs = signals, signals.jobs
        self.context: PredictionContext | None = None

    def set_context(self, context: PredictionContext | None) -> None:
        if context is not self.context:
            self.jobs.cancel_jobs(self)
            self.context = context
            if context:
                self.rebuild_view(context)

    def rebuild_view(self, context: PredictionContext) -> None:
        raise NotImplementedError


class PredictionCard(Card):
    """Shows a prediction and its interval. The height is constant, so the layout is stable in a drag."""

    def __init__(self) -> None:
        self.title, self.bounds = ElidedLabel(role="small"), ElidedLabel(role="muted")
        self.value, self.note = make_label(role="display"), ElidedLabel(role="warning")
        self.value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._icon = IconWidget("warning", "warning")
        detail = make_vbox(self.bounds, make_hbox(self._icon, (self.note, 1), spacing=theme.XS), spacing=0)
        super().__init__(self.title, make_hbox(self.value, (detail, 1), spacing=theme.L))
        self.body.setSpacing(0)
        self.body.setContentsMargins(theme.M, theme.S, theme.M, theme.S)
        self.show_message("")

    def show_prediction(
        self, context: PredictionContext, estimate: tuple[float, float, float], note: str
    ) -> None:
        prediction, lower, upper = estimate
        self.show_message(note)
        run, title = context.run, format_prediction_title(context.run)
        if context.whole_run.target_type == "binary" and not math.isnan(prediction):
            predicted_class = run.classes[int(prediction >= run.request.threshold)]
            title += f" · predicted class {predicted_class} at threshold {run.request.threshold:g}"
        self.title.setText(title)
        self.value.setText(formatting.format_number(prediction))
        if not math.isnan(lower):
            bounds_text = f"{formatting.format_number(lower)} to {formatting.format_number(upper)}"
            self.bounds.setText(f"{100 * context.level:g} % interval: {bounds_text}")

    def show_message(self, note: str) -> None:
        self.value.setText(formatting.MISSING)
        self.bounds.setText("")
        self.note.setText(note[:1].upper() + note[1:])
        self._icon.setVisible(bool(note))
