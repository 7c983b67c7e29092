"""The page that plots the partial dependence on one or two predictors."""

from functools import partial

from regstudio.core.task import Task
from regstudio.engine.inspection.explain import compute_partial_dependence, compute_response_surface
from regstudio.engine.run import Run
from regstudio.gui.panels.predict.page import PredictionContext, PredictionPage
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.async_blocks import AsyncBlocks
from regstudio.gui.widgets.controls import ComboBox
from regstudio.gui.widgets.layout import make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.text import make_label
from regstudio.plots.explain import plot_partial_dependence, plot_response_surface
from regstudio.report.document import Block

_SURFACE_BUDGET_SECONDS, _CURVE_BUDGET_SECONDS = 0.25, 0.08


class PartialDependencePage(PredictionPage):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals)
        self.first_combo = ComboBox(name="First predictor")
        self.second_combo = ComboBox(name="Second predictor")
        self.blocks = AsyncBlocks(signals)
        controls = make_hbox(
            make_label("Response to"), (self.first_combo, 1), make_label("and"), (self.second_combo, 1), None
        )
        make_vbox(controls, (make_scroll_area(self.blocks), 1), parent=self)
        for combo_box in (self.first_combo, self.second_combo):
            combo_box.value_selected.connect(self._request_figures)

    def rebuild_view(self, context: PredictionContext) -> None:
        names = [predictor.name for predictor in context.feature_sample.predictors]
        top_names = [names[index] for index in context.feature_sample.ranked_indices[:2]]
        selected = [self.first_combo.value, self.second_combo.value]
        if not set(selected) <= set(names):
            selected = [top_names[0], top_names[1] if len(top_names) > 1 else None]
        self.first_combo.set_options((name, name) for name in names)
        self.second_combo.set_options([("(nothing else)", None), *((name, name) for name in names)])
        self.first_combo.set_value(selected[0])
        self.second_combo.set_value(selected[1])
        self._request_figures()

    def _request_figures(self) -> None:
        if self.context:
            names = list(dict.fromkeys(filter(None, (self.first_combo.value, self.second_combo.value))))
            key = (self.context.run.id, *names)
            self.blocks.request_blocks(
                key, partial(_build_figures, self.context.run, names), "Drawing the response"
            )


def _build_figures(run: Run, names: list[str], task: Task) -> list[Block]:
    curves = [
        compute_partial_dependence(run, name, task.without_progress(), _CURVE_BUDGET_SECONDS)
        for name in names
    ]
    if len(names) == 1:
        return [plot_partial_dependence(run, curves)]
    surface = compute_response_surface(run, names[0], names[1], task, _SURFACE_BUDGET_SECONDS)
    return [plot_response_surface(run, surface), plot_partial_dependence(run, curves)]
