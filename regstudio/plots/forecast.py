"""The plots of a forecast and of its backtest."""

from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.engine.forecasting.result import Forecast, SeriesForecast
from regstudio.plots.figure import Axis, Band, Figure, Line, Mark, Panel

# A longer history would squeeze the forecast into the chart's edge.
_MIN_SHOWN_COUNT, _SHOWN_HORIZONS = 120, 8
_MAX_MARKER_COUNT = 40


def plot_forecast(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> Figure:
    level_text = f"{100 * forecast.request.level:g} %"
    panels = []
    for series in all_series:
        # The forecast continues from the last value, so that one step also has a line and a band.
        times = forecast.calendar.compute_times(np.append(series.history_indices[-1], series.future_indices))
        prediction, lower, upper = (
            np.append(series.history[-1], values)
            for values in (series.prediction, series.lower, series.upper)
        )
        marks = (
            Band(times, lower, upper, label=f"{level_text} interval"),
            _build_history_line(forecast, series),
            Line(times, prediction, label="Forecast", markers=len(times) <= _MAX_MARKER_COUNT // 2),
        )
        panels.append(_build_panel(forecast, series, marks))
    caption = f"Each future value should fall within the band {level_text} of the time."
    title = f"Forecast of {forecast.request.target} per {forecast.calendar.noun}"
    return Figure("forecast", title, tuple(panels), caption, min(len(panels), 2), full_width=True)


def plot_backtest(forecast: Forecast, all_series: Sequence[SeriesForecast]) -> Figure | None:
    panels = []
    for series in all_series:
        if series.model in series.backtest_models:
            predictions = series.backtest_predictions[series.backtest_models.index(series.model)]
            positions = np.column_stack([series.origins - 1, series.backtest_positions])
            values = np.column_stack([series.history[series.origins - 1], predictions])
            line = Line(
                _join_rows(_compute_times(forecast, series, positions)),
                _join_rows(values),
                "test",
                "Forecast at the time",
            )
            panels.append(_build_panel(forecast, series, (_build_history_line(forecast, series), line)))
    if not panels:
        return None
    caption = "Each forecast starts from an earlier date and uses only the history up to that date."
    return Figure("backtest", "Backtest", tuple(panels), caption, min(len(panels), 2), full_width=True)


def _compute_times(forecast: Forecast, series: SeriesForecast, positions: Ints) -> Floats:
    return forecast.calendar.compute_times(series.start + positions.ravel()).reshape(positions.shape)


def _join_rows(matrix: Floats) -> Floats:
    """Concatenate the rows with NaN between them, which breaks a line."""
    return np.column_stack([matrix, np.full(len(matrix), np.nan)]).ravel()


def _build_history_line(forecast: Forecast, series: SeriesForecast) -> Line:
    positions = np.arange(len(series.history))[-max(_MIN_SHOWN_COUNT, _SHOWN_HORIZONS * forecast.horizon) :]
    values = series.history[positions]
    has_markers = len(values) <= _MAX_MARKER_COUNT // 2 or bool(np.isnan(values).any())
    return Line(_compute_times(forecast, series, positions), values, "train", "History", markers=has_markers)


def _build_panel(forecast: Forecast, series: SeriesForecast, marks: tuple[Mark, ...]) -> Panel:
    request, calendar = forecast.request, forecast.calendar
    is_integer = not calendar.is_dated and float(calendar.step).is_integer()
    x_axis = Axis(request.time, dates=calendar.is_dated, is_integer=is_integer)
    return Panel(x_axis, Axis(request.target), marks, series.label)
