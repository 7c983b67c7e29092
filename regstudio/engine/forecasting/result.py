"""A finished forecast, as a project saves it."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.data.calendar import Calendar
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.forecasting.request import ForecastRequest


@dataclass(frozen=True, eq=False)
class SeriesForecast:
    # The value of the `by` column, or "" without one.
    label: str
    # The calendar index of the first period of `history`.
    start: int
    # The target per period, NaN where missing.
    history: Floats
    # The id of the model that gave the next three arrays, which have one item per step.
    model: str
    prediction: Floats
    lower: Floats
    upper: Floats
    # The backtest: each origin's count of training periods, and predictions by model, origin and step.
    origins: Ints
    backtest_models: tuple[str, ...]
    backtest_predictions: Floats
    # The mean absolute seasonal difference of `history`, which scales MASE.
    error_scale: float
    notes: tuple[str, ...]

    @property
    def history_indices(self) -> Ints:
        return self.start + np.arange(len(self.history))

    @property
    def future_indices(self) -> Ints:
        return self.start + len(self.history) + np.arange(len(self.prediction))

    @property
    def backtest_positions(self) -> Ints:
        """The position in `history` of each origin and step."""
        return self.origins[:, None] + np.arange(self.backtest_predictions.shape[2])


@dataclass(frozen=True, eq=False)
class Forecast:
    request: ForecastRequest
    dataset: Dataset
    calendar: Calendar
    series: tuple[SeriesForecast, ...]
    # Statements on the whole table, such as rows that were summed or left out.
    notes: tuple[str, ...]
    # The predictors' future values that were used, in the row order of `build_forecast_rows`.
    future_columns: tuple[Column, ...] = ()

    @property
    def horizon(self) -> int:
        return len(self.series[0].prediction)


@dataclass(frozen=True)
class ModelScore:
    """A model's backtest errors, averaged over the series."""

    model: str
    mase: float
    mae: float
    rmse: float
    # The number of series that the model forecasts.
    selected_count: int


def rank_models(all_series: tuple[SeriesForecast, ...]) -> list[ModelScore]:
    """Return the scores in ascending order of MASE, over the series that backtested the most models."""
    models = max((series.backtest_models for series in all_series), key=len)
    scored_series = [series for series in all_series if series.backtest_models == models]
    if not models:
        return []
    errors = [
        (series.backtest_predictions - series.history[series.backtest_positions]).reshape(len(models), -1)
        for series in scored_series
    ]
    mae = np.array([np.nanmean(np.abs(error), axis=1) for error in errors])
    rmse = np.sqrt(np.mean([np.nanmean(error**2, axis=1) for error in errors], axis=0))
    scales = np.array([series.error_scale for series in scored_series])
    has_scale = scales > 0
    mase = (mae[has_scale] / scales[has_scale, None]).mean(axis=0) if has_scale.any() else rmse * np.nan
    scores = (
        ModelScore(
            model,
            float(mase[index]),
            float(mae[:, index].mean()),
            float(rmse[index]),
            sum(series.model == model for series in all_series),
        )
        for index, model in enumerate(models)
    )
    return sorted(scores, key=lambda score: score.mase if has_scale.any() else score.mae)


def build_forecast_rows(forecast: Forecast) -> Dataset:
    """Return one row per series and future period: the group, the time, prediction, lower and upper."""
    request, all_series = forecast.request, forecast.series
    times = forecast.calendar.compute_times(np.concatenate([series.future_indices for series in all_series]))
    columns = [Column(request.time, "datetime" if forecast.calendar.is_dated else "numeric", times)]
    if request.by:
        codes = np.repeat(np.arange(len(all_series), dtype=np.int32), forecast.horizon)
        columns.insert(0, Column(request.by, "categorical", codes, tuple(s.label for s in all_series)))
    for name in ("prediction", "lower", "upper"):
        values = np.concatenate([getattr(series, name) for series in all_series])
        is_taken = name in (request.time, request.by)
        columns.append(Column(f"{name} (forecast)" if is_taken else name, "numeric", values))
    return Dataset(tuple(columns))
