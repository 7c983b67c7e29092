"""The what-if page: a slider and a response curve per predictor, and goal seeking."""

from functools import partial

import numpy as np
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QLineEdit

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.column_types import parse_cell
from regstudio.data.dataset import Column
from regstudio.engine.inspection.what_if import GoalSeekResult, ResponseProfile, compute_profile, seek_goal
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.gui import theme
from regstudio.gui.panels.predict.page import (
    MAX_CONTROLS,
    WEIGHT_HINT,
    PredictionCard,
    PredictionContext,
    PredictionPage,
)
from regstudio.gui.panels.predict.predictor_slider import GRID_SIZE, PredictorSlider
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.figures import FigureCard
from regstudio.gui.widgets.layout import (
    Card,
    clear_layout,
    make_hbox,
    make_scroll_area,
    make_vbox,
    show_contents,
)
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.plots.explain import plot_profile
from regstudio.plots.figure import Figure

_SLIDERS_WIDTH = 236
_PANEL_WIDTH, _PANEL_HEIGHT = 135, 104
_MAX_CURVES, _SLIDER_BATCH_SIZE = 16, 20


def _has_separate_weight(context: PredictionContext) -> bool:
    """Return whether the interval depends on a weight that is not also a predictor."""
    name = context.run.request.weights
    return (
        bool(name)
        and context.interval.kind not in ("probability", "mean")
        and name not in get_predictor_names(context.run)
    )


class WhatIfPage(PredictionPage):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals)
        # Keyed by index into `context.feature_sample.predictors`.
        self.sliders: dict[int, PredictorSlider] = {}
        self.values: Floats = np.zeros(0)
        self._schema: list[tuple[str, str, tuple[str, ...]]] = []
        self._curve_indices: list[int] = []
        self._column_count = 0
        self.prediction_card, self.card = PredictionCard(), FigureCard(signals, expands=True)
        self.goal_edit = QLineEdit(placeholderText="Goal")
        self.goal_edit.setAccessibleName("The prediction to reach")
        self.weight_edit = QLineEdit()
        self.weight_edit.setAccessibleName("The row's weight")
        self.weight_edit.setToolTip(format_tooltip(WEIGHT_HINT))
        self.weight_edit.textEdited.connect(self._update_profile)
        self._weight_label = make_label("Weight", "muted")
        self.search_button = make_button(
            "Find inputs",
            self._seek_goal,
            tooltip="Change the ticked predictors until the prediction is the goal.",
        )
        self.reset_button = make_button("Back to typical values", self._reset_values, "link")
        self.status_label = make_label(role="small", wrap=True)
        self._overflow_label = make_label(role="small", wrap=True)
        self._sliders_layout = make_vbox(spacing=theme.XS)
        goal_card = Card(
            make_hbox((self.goal_edit, 1), self.search_button), self.status_label, margin=theme.S
        )
        weight_row = make_hbox(self._weight_label, (self.weight_edit, 1))
        sliders_area = make_scroll_area(
            Card(
                self._sliders_layout,
                weight_row,
                self._overflow_label,
                self.reset_button,
                None,
                margin=theme.S,
            )
        )
        for widget in (goal_card, sliders_area):
            widget.setFixedWidth(_SLIDERS_WIDTH)
        outputs = make_vbox(self.prediction_card, (make_scroll_area(self.card), 1))
        make_hbox(make_vbox(goal_card, (sliders_area, 1)), (outputs, 1), parent=self)
        self.goal_edit.returnPressed.connect(self._seek_goal)
        signals.opened.connect(self._schema.clear)
        signals.opened.connect(self.weight_edit.clear)

    def rebuild_view(self, context: PredictionContext) -> None:
        sample = context.feature_sample
        schema = [(column.name, column.kind, column.levels) for column in sample.columns]
        if schema != self._schema:
            self._schema[:], self.values = schema, sample.typical_values
        locked_names = {
            slider.name for slider in self.sliders.values() if not slider.free_checkbox.isChecked()
        }
        clear_layout(self._sliders_layout)
        self.sliders, indices = {}, sorted(sample.ranked_indices[:MAX_CONTROLS].tolist())
        self._add_sliders(context, indices, locked_names)
        self._curve_indices = sample.ranked_indices[:_MAX_CURVES].tolist()
        fixed_count = len(sample.predictors) - len(indices)
        self._overflow_label.setText(
            f"The {fixed_count:,} predictors least correlated with the prediction stay typical."
        )
        self._overflow_label.setVisible(fixed_count > 0)
        self.weight_edit.setPlaceholderText(f"{context.run.request.weights}: unknown")
        for widget in (self._weight_label, self.weight_edit):
            widget.setVisible(_has_separate_weight(context))
        self._set_values(self.values)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._column_count != self._count_panel_columns() and not self.jobs.is_running(self):
            self._update_profile()

    def _add_sliders(self, context: PredictionContext, indices: list[int], locked_names: set[str]) -> None:
        """Add sliders in batches of `_SLIDER_BATCH_SIZE`, to keep the event loop responsive."""
        if context is not self.context:
            return
        sample = context.feature_sample
        for index in indices[:_SLIDER_BATCH_SIZE]:
            slider = self.sliders[index] = PredictorSlider(
                sample.predictors[index], sample.build_grid(index, GRID_SIZE)
            )
            slider.free_checkbox.setChecked(slider.name not in locked_names)
            slider.show_value(float(self.values[index]))
            slider.changed.connect(partial(self._on_slider_changed, index))
            self._sliders_layout.addWidget(slider)
        show_contents(self._sliders_layout)
        if remaining := indices[_SLIDER_BATCH_SIZE:]:
            self.signals.enqueue_callback(partial(self._add_sliders, context, remaining, locked_names))

    def _count_panel_columns(self) -> int:
        panel_count = max(1, len(self._curve_indices))
        max_columns = min(
            4,
            max(1, (self.width() - _SLIDERS_WIDTH - theme.XL) // _PANEL_WIDTH),
            int(np.ceil(panel_count**0.5)),
        )
        return -(-panel_count // -(-panel_count // max_columns))

    def _set_values(self, values: Floats, status: str = "") -> None:
        self.values = values
        for index, slider in self.sliders.items():
            slider.show_value(float(values[index]))
        self._show_status(status)
        self._update_profile()

    def _on_slider_changed(self, index: int, value: float) -> None:
        self.values = self.values.copy()
        self.values[index] = value
        if index not in self._curve_indices:
            self._curve_indices[-1] = index
        self._show_status("")
        self._update_profile()

    def _reset_values(self) -> None:
        if self.context:
            self._set_values(self.context.feature_sample.typical_values)

    def _show_status(self, text: str) -> None:
        self.status_label.setText(
            text or "Type a prediction to aim for, and search for values that reach it."
        )

    def _update_profile(self) -> None:
        if not (context := self.context):
            return
        values, indices, column_count = self.values, sorted(self._curve_indices), self._count_panel_columns()
        self._column_count = column_count
        weight_text = self.weight_edit.text() if _has_separate_weight(context) else ""

        def build_profile(task: Task) -> tuple[ResponseProfile, Figure]:
            weight = float(parse_cell(Column("the weight", "numeric", np.zeros(0)), weight_text).values[0])
            response = compute_profile(
                context.run, values, indices, context.level, task, context.method, weight
            )
            return response, plot_profile(context.run, response, column_count)

        def on_result(result: tuple[ResponseProfile, Figure]) -> None:
            response, figure = result
            self.prediction_card.show_prediction(
                context, (response.prediction, response.lower, response.upper), "; ".join(response.notes)
            )
            self.card.setMinimumHeight(2 * theme.XL + _PANEL_HEIGHT * -(-len(indices) // column_count))
            self.card.set_block(figure)

        self.jobs.start_job(self, build_profile, on_result, self.prediction_card.show_message, coalesce=True)

    def _seek_goal(self) -> None:
        if not (context := self.context):
            return
        initial_values, text = self.values, self.goal_edit.text()
        free_indices = [index for index, slider in self.sliders.items() if slider.free_checkbox.isChecked()]

        def run_search(task: Task) -> GoalSeekResult:
            goal = float(parse_cell(Column("the goal", "numeric", np.zeros(0)), text).values[0])
            if np.isnan(goal):
                raise InputError("Type the prediction that you want to reach first.", code="invalid_option")
            return seek_goal(context.run, initial_values, goal, free_indices, task)

        def on_result(result: GoalSeekResult) -> None:
            if self.context is context and self.values is initial_values:
                changed_text = formatting.format_count(
                    int((result.values != initial_values).sum()), "predictor"
                )
                nearest_value = formatting.format_number(result.prediction)
                nearest_text = f"Not reached. The nearest found in range is {nearest_value}."
                tolerance_text = (
                    f", to within {formatting.format_number(abs(result.error), 2)}" if result.error else ""
                )
                self._set_values(
                    result.values,
                    f"Reached by changing {changed_text}{tolerance_text}."
                    if result.is_reached
                    else nearest_text,
                )

        self.jobs.start_job(
            self.goal_edit, run_search, on_result, self._show_status, label="Searching for the goal"
        )
