"""The Threshold page: a binary run's threshold, with the live confusion matrix of held-out rows."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QWidget

from regstudio.core import formatting
from regstudio.engine.diagnostics.confusion import (
    THRESHOLD_STEP_COUNT,
    ConfusionCurve,
    compute_confusion_curves,
)
from regstudio.gui import theme
from regstudio.gui.panels.predict.page import PredictionContext, PredictionPage
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.blocks import BlocksView
from regstudio.gui.widgets.controls import NumberSpinBox, Slider, make_button
from regstudio.gui.widgets.layout import Card, make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip, make_label
from regstudio.plots.classification import plot_threshold_rates
from regstudio.report.threshold import (
    RATE_FIELDS,
    compute_mean_cost,
    describe_split,
    describe_threshold,
    get_class_labels,
)

# By the name of the `ConfusionMatrix` field, in row-major order.
_CELL_TITLES = {
    "true_positives": "True positives",
    "false_negatives": "False negatives",
    "false_positives": "False positives",
    "true_negatives": "True negatives",
}
_MIN_COST, _MAX_COST = 0.01, 1e9
_SPIN_BOX_WIDTH = 90


class ThresholdPage(PredictionPage):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals)
        self._curve: ConfusionCurve | None = None
        self.banner, self.plot = Banner(), BlocksView(signals)
        self.value_labels: dict[str, QLabel] = {}
        self._content = QWidget()
        cards = (self._build_slider_card(), self._build_matrix_card(), self._build_cost_card())
        make_vbox(*cards, self.plot, None, parent=self._content)
        make_vbox(self.banner, (make_scroll_area(self._content), 1), parent=self)
        self._shown_costs: tuple[float, float] | None = None
        self._show_costs()
        signals.project_changed.connect(self._show_costs)

    def _build_slider_card(self) -> Card:
        self.slider = Slider(Qt.Orientation.Horizontal)
        self.slider.setRange(1, THRESHOLD_STEP_COUNT - 1)
        self.slider.setSingleStep(THRESHOLD_STEP_COUNT // 100)
        self.slider.setPageStep(THRESHOLD_STEP_COUNT // 10)
        step = 1 / THRESHOLD_STEP_COUNT
        self.spin_box = NumberSpinBox(step, 1 - step, decimals=3)
        self.spin_box.setSingleStep(0.01)
        self.spin_box.setFixedWidth(_SPIN_BOX_WIDTH)
        for control in (self.slider, self.spin_box):
            control.setAccessibleName("Threshold")
        self.slider.valueChanged.connect(self._on_slider_changed)
        self.slider.sliderReleased.connect(self._on_slider_changed)
        self.spin_box.value_selected.connect(self._save_threshold)
        self.rule_label = ElidedLabel(role="small")
        controls = make_hbox(make_label("Threshold", "strong"), (self.slider, 1), self.spin_box)
        return Card(controls, self.rule_label)

    def _build_matrix_card(self) -> Card:
        grid = QGridLayout()
        grid.setHorizontalSpacing(theme.L)
        self._split_label = ElidedLabel(role="small")
        self._actual_labels = [ElidedLabel(role="muted") for _ in range(2)]
        self._predicted_labels = [ElidedLabel(role="muted") for _ in range(2)]
        for index in range(2):
            grid.addWidget(self._predicted_labels[index], 0, index + 1)
            grid.addWidget(self._actual_labels[index], index + 1, 0)
        for index, (name, title) in enumerate(_CELL_TITLES.items()):
            grid.addWidget(self._build_value(name, title), index // 2 + 1, index % 2 + 1)
        for index, (name, field) in enumerate(RATE_FIELDS.items()):
            grid.addWidget(self._build_value(name, field.title, field.help), index // 2 + 1, index % 2 + 4)
        for column, stretch in enumerate((4, 4, 4, 1, 3, 3)):
            grid.setColumnStretch(column, stretch)
        return Card(make_hbox(make_label("Confusion matrix", "strong"), (self._split_label, 1)), grid)

    def _build_value(self, name: str, title: str, tooltip: str = "") -> QWidget:
        widget, self.value_labels[name] = QWidget(), make_label(role="title")
        widget.setToolTip(format_tooltip(tooltip))
        make_vbox(self.value_labels[name], make_label(title, "small"), spacing=0, parent=widget)
        return widget

    def _build_cost_card(self) -> Card:
        self.false_positive_cost, self.false_negative_cost = (
            NumberSpinBox(_MIN_COST, _MAX_COST, decimals=2) for _ in range(2)
        )
        layout = make_hbox()
        for title, field, spin_box in (
            ("Cost of a false positive", "false_positive_cost", self.false_positive_cost),
            ("Cost of a false negative", "false_negative_cost", self.false_negative_cost),
        ):
            spin_box.setAccessibleName(title)
            spin_box.setFixedWidth(_SPIN_BOX_WIDTH)
            spin_box.value_selected.connect(partial(self._save_cost, field))
            layout.addWidget(make_label(title))
            layout.addWidget(spin_box)
        layout.addStretch()
        self.cost_label = ElidedLabel(role="muted")
        self.minimize_button = make_button("Use the lowest-cost threshold", self._minimize_cost)
        return Card(layout, make_hbox(self.minimize_button, (self.cost_label, 1)))

    def rebuild_view(self, context: PredictionContext) -> None:
        self._curve = None
        self.jobs.start_job(
            self,
            partial(compute_confusion_curves, context.run),
            partial(self._show_curves, context),
            self._show_error,
        )

    def _show_error(self, message: str) -> None:
        self.banner.show_message(message, "warning")
        self._content.hide()

    def _show_curves(self, context: PredictionContext, curves: dict[str, ConfusionCurve]) -> None:
        if not curves:
            return self._show_error("The scored rows have only one class, so there is no confusion matrix.")
        self.banner.clear_message()
        self._content.show()
        split_name, self._curve = next(iter(curves.items()))
        self._split_label.setText(describe_split(context.run, split_name))
        for index, label in enumerate(reversed(get_class_labels(context.run))):
            self._actual_labels[index].setText(f"Actually {label}")
            self._predicted_labels[index].setText(f"Predicted {label}")
        self._show_threshold(context.run.request.threshold)

    def _show_threshold(self, threshold: float) -> None:
        if self._curve is None or self.context is None:
            return
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(threshold * THRESHOLD_STEP_COUNT))
        self.spin_box.set_value(threshold)
        self.rule_label.setText(describe_threshold(self.context.run, threshold))
        matrix = self._curve.get_matrix(threshold)
        for name, label in self.value_labels.items():
            format_value = RATE_FIELDS[name].format_cell if name in RATE_FIELDS else formatting.format_number
            label.setText(format_value(getattr(matrix, name)))
        cost = compute_mean_cost(matrix, self.signals.session.project.prediction_inputs)
        self.cost_label.setText(f"Cost per row now: {formatting.format_number(cost, 3)}")
        self.plot.set_blocks([plot_threshold_rates(self._curve, threshold)])

    def _on_slider_changed(self) -> None:
        threshold = self.slider.value() / THRESHOLD_STEP_COUNT
        if self.slider.isSliderDown():
            self._show_threshold(threshold)
        else:
            self._save_threshold(threshold)

    def _show_costs(self) -> None:
        inputs = self.signals.session.project.prediction_inputs
        if (costs := (inputs.false_positive_cost, inputs.false_negative_cost)) != self._shown_costs:
            self._shown_costs = costs
            self.false_positive_cost.set_value(costs[0])
            self.false_negative_cost.set_value(costs[1])
            self._show_threshold(self.spin_box.value())

    def _save_cost(self, field: str, cost: float) -> None:
        self.signals.session.edit_prediction_inputs("Change a cost", (self, field), **{field: cost})

    def _minimize_cost(self) -> None:
        if self._curve:
            costs = self.false_positive_cost.value(), self.false_negative_cost.value()
            self._save_threshold(self._curve.find_min_cost_threshold(*costs))

    def _save_threshold(self, threshold: float) -> None:
        self._show_threshold(threshold)
        if self.context:
            self.signals.session.set_threshold(self.context.run.id, threshold, merge_key=self)
