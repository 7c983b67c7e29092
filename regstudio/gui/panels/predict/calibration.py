"""The Calibrate page: reads a predictor back from measured values of the target."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QSizePolicy, QWidget

from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.prediction.inversion import list_invertible_predictors
from regstudio.gui.panels.predict.page import PredictionContext, PredictionPage
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.blocks import BlocksView
from regstudio.gui.widgets.controls import ComboBox
from regstudio.gui.widgets.layout import clear_layout, make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.text import ElidedLabel, make_label
from regstudio.report.calibration import build_calibration_blocks, select_predictor
from regstudio.report.document import Block

_MIN_SAMPLES_HEIGHT = 140
_INPUT_WIDTH = 170
_TYPING_DELAY_MS = 250
_MAX_HELD_INPUTS = 20


class CalibrationPage(PredictionPage):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals)
        self._session = signals.session
        self._displayed_inputs = self._session.project.prediction_inputs
        self.samples_edit = QPlainTextEdit(tabChangesFocus=True)
        self.samples_edit.setPlaceholderText("Type or paste one value per line. A name may come first.")
        self.samples_edit.setAccessibleName("Measured values")
        self.predictor_box = ComboBox(name="Predictor to read back")
        self.held_editors: dict[str, ComboBox | QLineEdit] = {}
        self.banner, self.results = Banner(), BlocksView(signals)
        self._samples_label, self._held_layout = ElidedLabel(role="strong"), make_vbox(spacing=2)
        self._timer = QTimer(self, singleShot=True, interval=_TYPING_DELAY_MS)
        inputs, held_inputs, outputs = QWidget(), QWidget(), QWidget()
        held_inputs.setLayout(self._held_layout)
        # The theme's style sheet would override `setMinimumHeight`.
        self.samples_edit.setStyleSheet(f"QPlainTextEdit {{ min-height: {_MIN_SAMPLES_HEIGHT}px }}")
        self.samples_edit.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        make_vbox(
            self._samples_label,
            (self.samples_edit, 1),
            make_label("Read back", "strong"),
            self.predictor_box,
            make_scroll_area(held_inputs, fits_content=True),
            parent=inputs,
        )
        make_vbox(self.banner, self.results, None, parent=outputs)
        inputs.setFixedWidth(_INPUT_WIDTH)
        make_hbox(inputs, (make_scroll_area(outputs), 1), parent=self)
        self.samples_edit.textChanged.connect(self._save_samples)
        self.predictor_box.value_selected.connect(
            lambda name: self._session.edit_prediction_inputs(
                "Choose the predictor", calibration_predictor=name
            )
        )
        self._timer.timeout.connect(self._start_calibration)
        signals.project_changed.connect(self._on_project_changed)

    def rebuild_view(self, context: PredictionContext) -> None:
        self._samples_label.setText(f"Measured {context.run.request.target}")
        self._show_inputs(context, rebuild_editors=True)
        self._start_calibration()
        self.samples_edit.setFocus()

    def _on_project_changed(self) -> None:
        inputs, previous = self._session.project.prediction_inputs, self._displayed_inputs
        if self.context and inputs is not previous:
            self._show_inputs(self.context, inputs.calibration_predictor != previous.calibration_predictor)
            self._timer.start()

    def _show_inputs(self, context: PredictionContext, rebuild_editors: bool) -> None:
        self._displayed_inputs = inputs = self._session.project.prediction_inputs
        if self.samples_edit.toPlainText() != inputs.calibration_samples:
            with QSignalBlocker(self.samples_edit):
                self.samples_edit.setPlainText(inputs.calibration_samples)
        self.predictor_box.set_options((name, name) for name in list_invertible_predictors(context.run))
        self.predictor_box.set_value(select_predictor(context.run, inputs))
        if rebuild_editors:
            self._build_held_editors(context)
        for name, editor in self.held_editors.items():
            if isinstance(editor, ComboBox):
                editor.set_value(inputs.calibration_values.get(name, ""))
            else:
                editor.setText(inputs.calibration_values.get(name, ""))

    def _build_held_editors(self, context: PredictionContext) -> None:
        clear_layout(self._held_layout)
        self.held_editors = {}
        columns = [
            column for column in get_input_columns(context.run) if column.name != self.predictor_box.value
        ]
        for column in columns[:_MAX_HELD_INPUTS]:
            name = column.name
            editor: ComboBox | QLineEdit
            if column.is_coded:
                editor = ComboBox([("Most common", ""), *((level, level) for level in column.levels)], name)
                editor.value_selected.connect(partial(self._save_held_value, name))
            else:
                editor = QLineEdit(placeholderText="Typical value")
                editor.setAccessibleName(name)
                editor.editingFinished.connect(partial(self._save_held_text, name, editor))
            self.held_editors[name] = editor
            self._held_layout.addWidget(ElidedLabel(name, "muted"))
            self._held_layout.addWidget(editor)

    def _save_samples(self) -> None:
        text = self.samples_edit.toPlainText()
        self._session.edit_prediction_inputs("Edit the samples", self, calibration_samples=text)

    def _save_held_text(self, name: str, editor: QLineEdit) -> None:
        self._save_held_value(name, editor.text().strip())

    def _save_held_value(self, name: str, text: str) -> None:
        values = {**self._session.project.prediction_inputs.calibration_values, name: text}
        values = {key: value for key, value in values.items() if value}
        self._session.edit_prediction_inputs(f"Set {name}", calibration_values=values)

    def _start_calibration(self) -> None:
        if self.context:
            inputs = self._session.project.prediction_inputs
            work = partial(build_calibration_blocks, self.context.run, inputs, True)
            self.jobs.start_job(self, work, self._show_results, self._show_error, label="Calibrating")

    def _show_results(self, blocks: list[Block]) -> None:
        self.banner.clear_message()
        self.results.set_blocks(blocks)

    def _show_error(self, message: str) -> None:
        self.banner.show_message(message, "warning")
        self.results.set_blocks(())
