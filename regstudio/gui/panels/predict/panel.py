"""The Predict tab: predictions, what-if analysis and partial dependence for the current run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QLineEdit, QStackedWidget, QWidget

from regstudio.core.errors import InputError
from regstudio.data.conversion import format_exact_number
from regstudio.data.dataset import Dataset
from regstudio.engine.prediction.inversion import list_invertible_predictors
from regstudio.engine.prediction.survival import parse_times
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.panels.predict.batch_prediction import BatchPredictionPage
from regstudio.gui.panels.predict.calibration import CalibrationPage
from regstudio.gui.panels.predict.evaluation import EvaluationPage
from regstudio.gui.panels.predict.forecast import ForecastPage
from regstudio.gui.panels.predict.page import PredictionContext, PredictionPage, build_prediction_context
from regstudio.gui.panels.predict.partial_dependence import PartialDependencePage
from regstudio.gui.panels.predict.single_prediction import SinglePredictionPage
from regstudio.gui.panels.predict.threshold import ThresholdPage
from regstudio.gui.panels.predict.what_if import WhatIfPage
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner, EmptyState
from regstudio.gui.widgets.controls import ComboBox, PillBar
from regstudio.gui.widgets.group_picker import GroupPicker
from regstudio.gui.widgets.layout import make_hbox, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.session.forecast_draft import list_time_choices

_PAGE_CLASSES: dict[str, Callable[[SessionSignals], QWidget]] = {
    "one": SinglePredictionPage,
    "many": BatchPredictionPage,
    "what_if": WhatIfPage,
    "surface": PartialDependencePage,
    "threshold": ThresholdPage,
    "calibrate": CalibrationPage,
    "check": EvaluationPage,
    "forecast": ForecastPage,
}
_VIEWS = (("One row", "one"), ("Many rows", "many"), ("What if", "what_if"), ("Surface", "surface"))
_BINARY_VIEWS = (*_VIEWS, ("Threshold", "threshold"))
_NO_RUN_VIEWS = (("New rows", "one"),)
_TIMES_WIDTH, _MAX_CLASS_TEXT_LENGTH = 200, 20
_SINGLE_MODEL_VIEWS = ("what_if", "surface")
_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_METHODS = (
    ("Automatic", "auto"),
    ("Model's formula", "exact"),
    ("From past errors", "conformal"),
    ("For the mean", "mean"),
)


class PredictPanel(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.run_changed)
        self._context: PredictionContext | None = None
        self._times: tuple[float, ...] = ()
        self._interval_options: tuple[float, str] | None = None
        # Each page is built when it is first shown, because building all would stall the window.
        self._pages: dict[str, QWidget] = {}
        self.views, self.banner = PillBar(_VIEWS), Banner()
        self.level = ComboBox(((f"{100 * level:g} %", level) for level in _LEVELS), "Level of the interval")
        self.level.setMinimumContentsLength(4)
        self.level.setToolTip(
            format_tooltip("The share of new rows whose true value should fall within the interval.")
        )
        self.method = ComboBox(_METHODS, "Kind of interval")
        self.method.setMinimumContentsLength(12)
        self.method.setToolTip(
            format_tooltip(
                "Automatic allows for unequal variance and the target's range. Model's formula trusts the "
                "model's assumptions, where it has one. "
                "From past errors (conformal) rests only on how it did on held-out rows. "
                "For the mean gives the uncertainty of the average of such rows, not of a single one."
            )
        )
        self.times_edit = QLineEdit(placeholderText="Survival at times: 180, 365")
        self.times_edit.setAccessibleName("Times to predict survival at")
        self.times_edit.setToolTip(format_tooltip("The times at which to give the chance of no event yet."))
        self.times_edit.setFixedWidth(_TIMES_WIDTH)
        self.times_edit.editingFinished.connect(self._save_times)
        self.outcome = ComboBox(name="Class")
        self.outcome.setToolTip(format_tooltip("The class whose probability is shown and explained."))
        self.outcome.value_selected.connect(self._change_class)
        self.group_picker = GroupPicker(signals)
        self.group_picker.changed.connect(self.schedule_refresh)
        self.coverage_label = make_label(role="small", wrap=True)
        fit_action = ("Fit a model", lambda: signals.command_requested.emit("fit"))
        self._empty_state = EmptyState(
            "target", "Nothing to predict with yet", "Predictions come from the run on show.", fit_action
        )
        self._content, self._stack = QWidget(), QStackedWidget()
        self._evaluation_table: Dataset | None = None
        # The views of the current run. Forecast needs no run.
        self._run_views: Sequence[tuple[str, str]] = ()
        interval_row = make_hbox(
            (self.coverage_label, 1),
            self.outcome,
            make_label("Interval", "muted"),
            self.level,
            self.method,
            self.times_edit,
        )
        make_vbox(self.group_picker, interval_row, self.banner, (self._stack, 1), parent=self._content)
        self._layout = make_vbox(
            self.views, (self._empty_state, 1), (self._content, 1), margin=theme.M, parent=self
        )
        self.views.value_selected.connect(self._show_page)
        for combo_box in (self.level, self.method):
            combo_box.value_selected.connect(self._save_interval)
        signals.opened.connect(self._reset_pages)
        signals.project_changed.connect(self._load_interval)
        signals.draft_preview_changed.connect(self._show_views)
        signals.project_changed.connect(self._show_new_evaluation)
        self._reset_pages()
        self._load_interval()
        self._show_new_evaluation()

    def _show_new_evaluation(self) -> None:
        table = self.session.project.prediction_inputs.evaluation_table
        is_new, self._evaluation_table = table is not self._evaluation_table, table
        if is_new and table is not None:
            self._show_views()
            self.views.set_value("check")
            self._show_page()

    def _reset_pages(self) -> None:
        inputs = self.session.project.prediction_inputs
        self._run_views = _VIEWS if self.session.run else _NO_RUN_VIEWS
        self._show_views()
        if inputs.has_rows:
            self.views.set_value("one" if inputs.table is None else "many")
        self._set_context(None)

    def _change_class(self) -> None:
        self._set_context(None)
        self.schedule_refresh()

    def _show_classes(self, run: Run) -> None:
        """Offer the classes of a multiclass run. The last is the default, as for two classes."""
        classes, selected = run.classes if run.is_multiclass else (), self.outcome.value
        self.outcome.set_options((f"Class: {name}", name) for name in classes)
        self.outcome.setVisible(run.is_multiclass)
        if classes:
            self.outcome.setMinimumContentsLength(min(max(map(len, classes)) + 3, _MAX_CLASS_TEXT_LENGTH))
            self.outcome.set_value(selected if selected in classes else classes[-1])

    def _save_interval(self) -> None:
        self.session.edit_prediction_inputs(
            "Change the interval", level=self.level.value, method=self.method.value
        )

    def _save_times(self) -> None:
        try:
            times = parse_times(self.times_edit.text())
        except InputError as error:
            return self.banner.show_message(str(error))
        self.banner.clear_message()
        if times != self._times:
            self.session.edit_prediction_inputs("Change the survival times", survival_times=times)

    def _load_interval(self) -> None:
        inputs = self.session.project.prediction_inputs
        if inputs.survival_times != self._times:
            self._times = inputs.survival_times
            self.times_edit.setText(", ".join(map(format_exact_number, self._times)))
            self.schedule_refresh()
        if (inputs.level, inputs.method) != self._interval_options:
            self._interval_options = inputs.level, inputs.method
            self.level.set_value(inputs.level)
            self.method.set_value(inputs.method)
            self.schedule_refresh()

    def refresh_view(self) -> None:
        run, inputs = self.group_picker.resolve_run(self.session.run), self.session.project.prediction_inputs
        self.banner.clear_message()
        context = self._context
        has_same_interval = context and (context.level, context.method) == (inputs.level, inputs.method)
        if run and context and context.run.id == run.id and has_same_interval:
            # Only the name or the threshold changed. The page stays visible and keeps the focus.
            return self._set_context(replace(context, run=run))
        if run and context and context.multiclass_run is run and has_same_interval:
            return None
        self._set_context(None)
        if run is None:
            self._run_views = _NO_RUN_VIEWS
            self._show_views()
            return self.jobs.cancel_jobs(self)
        is_first_run = self._run_views is _NO_RUN_VIEWS
        if is_first_run and self.views.value == "forecast" and self.session.project.forecast is None:
            self.views.set_value("one")
        views: tuple[tuple[str, str], ...] = _BINARY_VIEWS if run.target_type == "binary" else _VIEWS
        self._show_classes(run)
        if run.groups:
            views = tuple(view for view in views if view[1] not in _SINGLE_MODEL_VIEWS)
        elif run is not self.session.run:
            # The threshold belongs to the whole run.
            views = _VIEWS
        can_calibrate = bool(list_invertible_predictors(run))
        self._run_views = [*views, *[("Calibrate", "calibrate")] * can_calibrate]
        self.method.setVisible(not run.classes or inputs.method == "mean")
        self.times_edit.setVisible(run.target_type == "survival")
        if run.target_type == "survival":
            self._run_views = _VIEWS[:2]
            self.method.hide()
        self._show_views()
        self.coverage_label.setText(f"{run.name}. Preparing its intervals…")
        retry_action = ("Try again", self.schedule_refresh)
        self.jobs.start_job(
            self,
            partial(
                build_prediction_context,
                run,
                inputs.level,
                inputs.method,
                class_index=max(self.outcome.currentIndex(), 0),
            ),
            self._set_context,
            lambda message: self.banner.show_message(message, "error", retry_action),
            label="Preparing the intervals",
            on_cancel=lambda: self.banner.show_message("This was stopped.", "warning", retry_action),
        )

    def _set_context(self, context: PredictionContext | None) -> None:
        if (
            context
            and (times := self.session.project.prediction_inputs.get_times(context.run)) != context.times
        ):
            context = replace(context, times=times)
        self._context = context
        if context:
            self.coverage_label.setText(f"{context.run.name}. {context.interval}")
            self.method.setEnabled(context.interval.kind != "probability")
            self.level.setEnabled(context.run.target_type != "binary" or context.interval.kind != "none")
        for page in self._pages.values():
            if isinstance(page, PredictionPage):
                page.set_context(None)
        self._show_page()

    def _show_views(self) -> None:
        """Offer the run's views, and Forecast if there is a time column. Without a run, it is selected."""
        project, preview = self.session.project, self.session.draft_preview
        table = preview.table if preview else project.dataset
        can_forecast = table is not None and bool(project.forecast or list_time_choices(project, table))
        is_newly_offered = "forecast" not in self.views.buttons
        check_views = [("Check", "check")] * (self.session.run is not None)
        self.views.set_options([*self._run_views, *check_views, *[("Forecast", "forecast")] * can_forecast])
        self.views.setVisible(can_forecast or self.session.run is not None)
        if is_newly_offered and self._run_views is _NO_RUN_VIEWS:
            self.views.set_value("forecast")
        self._show_page()

    def get_page(self, view: str) -> QWidget:
        """Return the page of `view`, a key of `_PAGE_CLASSES`, building it if necessary."""
        if view not in self._pages:
            page = self._pages[view] = _PAGE_CLASSES[view](self.signals)
            if isinstance(page, PredictionPage):
                self._stack.addWidget(page)
            else:
                page.hide()
                self._layout.addWidget(page, 1)
        return self._pages[view]

    def _show_page(self) -> None:
        page, has_run = self.get_page(self.views.value), self.session.run is not None
        for other in self._pages.values():
            if not isinstance(other, PredictionPage):
                other.setVisible(other is page)
        self._empty_state.setVisible(not has_run and not isinstance(page, ForecastPage))
        self._content.setVisible(has_run and isinstance(page, PredictionPage))
        if isinstance(page, PredictionPage):
            self._stack.setCurrentWidget(page)
            # Hide the page until the context is ready, because it still shows the previous run's values.
            page.setVisible(self._context is not None)
            page.set_context(self._context)
