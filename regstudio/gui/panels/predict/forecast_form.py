"""The controls of the Forecast page."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QBoxLayout, QWidget

from regstudio.data.dataset import Dataset
from regstudio.engine.forecasting.request import MAX_HORIZON, MODEL_NAMES, ForecastRequest
from regstudio.gui import theme
from regstudio.gui.widgets.column_picker import ColumnPicker
from regstudio.gui.widgets.controls import ComboBox, NumberSpinBox, make_button
from regstudio.gui.widgets.layout import make_hbox, make_vbox
from regstudio.gui.widgets.text import format_tooltip, make_label
from regstudio.session import forecast_draft
from regstudio.session.forecast_draft import ForecastPreview

_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)


def _label_control(title: str, control: QWidget, tooltip: str) -> tuple[QBoxLayout, int]:
    control.setAccessibleName(title)
    control.setToolTip(format_tooltip(tooltip))
    return make_vbox(make_label(title, "small"), control, spacing=2), 1


class ForecastForm(QWidget):
    # A field of `ForecastRequest`, and its new value.
    field_edited = Signal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self.target, self.time, self.period, self.by = ComboBox(), ComboBox(), ComboBox(), ComboBox()
        self.aggregation = ComboBox([("Summed", "sum"), ("Averaged", "mean")])
        self.model = ComboBox([("Automatic", "auto"), *((name, key) for key, name in MODEL_NAMES.items())])
        self.level, self.horizon = ComboBox(), NumberSpinBox(1, MAX_HORIZON)
        self.features = ColumnPicker(has_default=False)
        self.more_button = make_button(
            "More", role="pill", tooltip="Other predictors, the model and the interval."
        )
        self.more_button.setCheckable(True)
        self._more_controls = QWidget()
        make_hbox(
            _label_control(
                "Other predictors", self.features, "Columns whose future values you know or want to try."
            ),
            _label_control(
                "Rows of a period are", self.aggregation, "Sum sales; average prices or temperatures."
            ),
            _label_control(
                "Model", self.model, "Automatic is the combination, unless another is clearly better."
            ),
            _label_control(
                "Interval", self.level, "The share of future values that should fall within the band."
            ),
            parent=self._more_controls,
        )
        main_controls = make_hbox(
            _label_control("Forecast", self.target, "The column to forecast."),
            _label_control("Time", self.time, "The column of dates or period numbers."),
            _label_control("Per", self.period, "The rows of each such period are combined into one value."),
            _label_control("For each", self.by, "One series and one forecast per value of this column."),
            _label_control("Horizon", self.horizon, "How many periods ahead to forecast."),
            make_vbox(None, self.more_button, spacing=0),
        )
        make_vbox(main_controls, self._more_controls, spacing=theme.S, parent=self)
        self._more_controls.hide()
        self.more_button.toggled.connect(self._more_controls.setVisible)
        for name in ("target", "time", "period", "by", "aggregation", "model", "level"):
            getattr(self, name).value_selected.connect(partial(self.field_edited.emit, name))
        self.horizon.value_selected.connect(lambda value: self.field_edited.emit("horizon", round(value)))
        self.features.columns_selected.connect(lambda names: self.field_edited.emit("features", names or ()))

    def show_request(self, request: ForecastRequest, table: Dataset, time_names: list[str]) -> None:
        target_names = forecast_draft.list_target_choices(table, request.time)
        group_names = forecast_draft.list_group_choices(table, request.target, request.time)
        group_names = list(dict.fromkeys([*group_names, *filter(None, [request.by])]))
        ordered_time_names = [name for name in table.names if name in time_names]
        self.target.set_options((name, name) for name in target_names)
        self.time.set_options((name, name) for name in ordered_time_names)
        self.by.set_options([("All rows", None), *((name, name) for name in group_names)])
        self.level.set_options((f"{100 * level:g} %", level) for level in sorted({*_LEVELS, request.level}))
        for name in ("target", "time", "by", "aggregation", "model", "level"):
            getattr(self, name).set_value(getattr(request, name))
        self.features.set_columns(forecast_draft.list_feature_choices(table, request), request.features)
        if request.features:
            self.more_button.setChecked(True)

    def show_preview(self, request: ForecastRequest, preview: ForecastPreview) -> None:
        row_noun = preview.row_calendar.noun if preview.row_calendar else "period"
        periods = dict.fromkeys([*preview.periods, *filter(None, [request.period])])
        self.period.set_options(
            [
                (row_noun.capitalize(), None),
                *((name.capitalize(), name) for name in periods if name != row_noun),
            ]
        )
        self.period.set_value(None if request.period == row_noun else request.period)
        if preview.calendar:
            self.horizon.setSuffix(f" {preview.calendar.noun.split()[-1]}{'s' * (preview.horizon > 1)}")
            self.horizon.set_value(preview.horizon)
