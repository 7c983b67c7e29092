"""The interactive part of the Effects section: it turns the controls into a request for blocks."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from regstudio.core.task import Task
from regstudio.data.formula.syntax import quote_name
from regstudio.engine.class_views import list_class_views
from regstudio.engine.effects import PredictorSet, get_predictors
from regstudio.engine.run import Run
from regstudio.gui.panels.result.effects_controls import TERM_TESTS, EffectsControls
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.async_blocks import BlockBuilder
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.layout import make_vbox
from regstudio.report.class_effects import build_class_effect_blocks, build_class_term_blocks
from regstudio.report.effects import EffectChoices, build_effect_blocks, build_term_blocks
from regstudio.report.term_tests import build_term_test_blocks
from regstudio.session.draft import make_refit_request


class EffectsHeader(QWidget):
    # The choices changed, or the predictors of the run became available.
    changed = Signal()

    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self._signals = signals
        self._run_id: str | None = None
        self._predictors: PredictorSet | None = None
        self._error_message = ""
        self.controls, self.banner = EffectsControls(), Banner()
        make_vbox(self.controls, self.banner, parent=self)
        self.controls.hide()
        self.controls.changed.connect(self.changed)
        self.controls.input_rejected.connect(self.banner.show_message)

    def reset_state(self) -> None:
        self._signals.jobs.cancel_jobs(self)
        self._run_id = self._predictors = None
        self.controls.term.setCurrentIndex(0)
        self.controls.hide()

    def build_request(self, run: Run) -> tuple[object, BlockBuilder] | None:
        """Return the key and the builder of the chosen blocks, or None until the predictors are known."""
        if run.id != self._run_id:
            self._run_id, self._predictors, self._error_message = run.id, None, ""
            self._signals.jobs.start_job(
                self,
                partial(_load_predictors, run),
                partial(self._store_predictors, run.id),
                self._store_error,
            )
        self.controls.setEnabled(self._predictors is not None)
        if self._predictors is None:
            self.banner.show_message(self._error_message, "warning")
            return None
        choices = self.controls.show_run(run, self._predictors)
        self.controls.show()
        self._offer_interaction(run, self._predictors, choices)
        if self.controls.term.value == TERM_TESTS:
            return (run.id, TERM_TESTS), partial(build_term_test_blocks, run)
        if (outcome := self.controls.outcome.value) is not None:
            run = list_class_views(run)[run.classes.index(outcome)]
        if choices:
            return (run.id, choices), partial(
                build_class_term_blocks if run.is_multiclass else build_term_blocks, run, choices
            )
        return run.id, partial(build_class_effect_blocks if run.is_multiclass else build_effect_blocks, run)

    def _store_predictors(self, run_id: str, predictors: PredictorSet) -> None:
        if run_id == self._run_id:
            self._predictors = predictors
            self.changed.emit()

    def _store_error(self, message: str) -> None:
        self._error_message = message
        self.changed.emit()

    def _offer_interaction(self, run: Run, predictors: PredictorSet, choices: EffectChoices | None) -> None:
        """Explain that an additive model cannot show an effect that differs by group, and offer the term."""
        if choices is None or not choices.by or not run.spec.tags.is_linear or run.inference.degree:
            return self.banner.clear_message()
        focal, by = predictors[choices.term], predictors[choices.by[0]]
        if focal.is_computed or by.is_computed or by in predictors.find_interacting(focal.name):
            return self.banner.clear_message()
        label, request = f"Add {focal.name} × {by.name}", make_refit_request(run)
        term = ":".join(_find_factor(run, predictors, item.name) for item in (focal, by))
        request = replace(request, terms=(*(request.terms or ()), term))
        action = ("Let it differ", partial(self._signals.fit_controller.fit_alternative, label, request, run))
        self.banner.show_message(
            f"This model has no interaction of {focal.name} and {by.name}, so it assumes that the effect of "
            f"{focal.name} is alike for every {by.name}.",
            "info",
            *([action] if run.dataset is self._signals.session.dataset else []),
        )


def _load_predictors(run: Run, task: Task) -> PredictorSet:
    """Return the run's predictors with their round values cached, which the UI thread must not compute."""
    predictors = get_predictors(run, task)
    for predictor in predictors.by_name.values():
        task.check_cancelled()
        _ = predictor.round_values, predictor.default_values
    return predictors


def _find_factor(run: Run, predictors: PredictorSet, name: str) -> str:
    """Return the main effect that reads only the column `name`, such as log(x), or else the column."""
    pairs = zip(run.pipeline.terms, predictors.term_sources, strict=True)
    return next((term for term, sources in pairs if sources == {name}), quote_name(name))
