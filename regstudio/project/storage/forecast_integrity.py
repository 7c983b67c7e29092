"""Validates the shapes and indices of a loaded forecast."""

import numpy as np

from regstudio.core.errors import InputError
from regstudio.engine.forecasting.request import BASELINE, MODEL_NAMES, validate_options
from regstudio.engine.forecasting.result import Forecast, SeriesForecast
from regstudio.project.state import Project
from regstudio.project.storage.encode import CorruptProjectError


def validate_forecast(project: Project) -> None:
    forecast = project.forecast
    try:
        validate_options(project.forecast_draft)
        is_valid = forecast is None or _is_valid_forecast(forecast)
    except InputError, ValueError, OverflowError:
        is_valid = False
    if not is_valid:
        raise CorruptProjectError("its forecast is not valid")


def _is_valid_forecast(forecast: Forecast) -> bool:
    validate_options(forecast.request)
    if not forecast.series or not forecast.calendar.step > 0:
        return False
    row_count = len(forecast.series) * forecast.horizon
    for column in forecast.future_columns:
        if column.values.shape != (row_count,):
            return False
        if column.is_coded and (column.values.dtype.kind != "i" or column.values.max() >= len(column.levels)):
            return False
    for series in forecast.series:
        if not _is_valid_series(series, forecast.horizon):
            return False
        # This raises for an index outside the range of dates.
        for index in (series.start, series.future_indices[-1]):
            forecast.calendar.format_period(index)
    return True


def _is_valid_series(series: SeriesForecast, horizon: int) -> bool:
    models, predictions = series.backtest_models, series.backtest_predictions
    return (
        series.history.ndim == series.origins.ndim == 1
        and len(series.history) > 0
        and horizon > 0
        and {array.shape for array in (series.prediction, series.lower, series.upper)} == {(horizon,)}
        and {series.model, *models} <= MODEL_NAMES.keys()
        and (BASELINE in models or not models)
        and predictions.ndim == 3
        and predictions.shape[:2] == (len(models), len(series.origins))
        and bool(
            np.all((series.origins > 0) & (series.origins <= len(series.history) - predictions.shape[2]))
        )
    )
