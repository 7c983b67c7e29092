"""The forecasting models for a complete, seasonally adjusted series of about unit scale."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regstudio.core.arrays import Floats

type Order = tuple[int, int, int]

_MIN_TREND_COUNT = 10
_MAX_LAG_COUNT = 3
_MAX_ARIMA_ITERATIONS = 25


class Path(NamedTuple):
    """The mean and the variance of the forecast at each step."""

    mean: Floats
    variance: Floats


def average_paths(paths: Sequence[Path], weights: Sequence[float] | None = None) -> Path:
    """Return the moments of a mixture, so that disagreement among `paths` widens the interval."""
    means, variances = np.array(paths).transpose(1, 0, 2)
    mean = np.average(means, 0, weights)
    return Path(mean, np.average(variances + (means - mean) ** 2, 0, weights))


def forecast_seasonal_naive(values: Floats, horizon: int, period: int) -> Path:
    steps = np.arange(horizon)
    variance = np.mean((values[period:] - values[:-period]) ** 2)
    return Path(values[-period:][steps % period], variance * (steps // period + 1))


def forecast_regression(values: Floats, horizon: int) -> Path:
    """Least squares on a trend and lags. The lag count minimizes BIC among the stationary fits."""
    from scipy.signal import lfilter, lfiltic

    count, max_lag_count = len(values), min(_MAX_LAG_COUNT, len(values) // 10)
    trend = np.column_stack([np.ones(count + horizon), np.arange(count + horizon) / count])
    lags = np.lib.stride_tricks.sliding_window_view(values, max_lag_count + 1)[:, ::-1]
    target, fits = lags[:, 0], []
    for lag_count in range(max_lag_count + 1):
        design = np.hstack([trend[max_lag_count:count], lags[:, 1 : lag_count + 1]])
        coefficients = np.linalg.lstsq(design, target)[0]
        if (np.abs(np.roots([1, *-coefficients[2:]])) < 1).all():
            squared_error = np.sum((target - design @ coefficients) ** 2)
            bic = len(target) * np.log(squared_error + 1e-20) + lag_count * np.log(len(target))
            fits.append((bic, coefficients, squared_error / (len(target) - len(coefficients)), design))
    _, coefficients, noise_variance, design = min(fits, key=lambda fit: fit[0])
    denominator = [1, *-coefficients[2:]]
    state = lfiltic([1], denominator, values[::-1][: len(denominator) - 1])
    mean = lfilter([1], denominator, trend[count:] @ coefficients[:2], zi=state)[0]
    impulse_response = lfilter([1], denominator, np.eye(1, horizon)[0])
    # The delta method, for the uncertainty of the coefficients.
    extended = np.concatenate([values, mean])
    future_lags = [extended[count - lag : -lag] for lag in range(1, len(denominator))]
    gradients = lfilter([1], denominator, np.column_stack([trend[count:], *future_lags]), axis=0)
    leverage = np.sum((gradients @ np.linalg.pinv(design)) ** 2, axis=1)
    return Path(mean, noise_variance * (np.cumsum(impulse_response**2) + leverage))


def forecast_smoothing(values: Floats, horizon: int) -> Path:
    """Exponential smoothing with no trend or a damped one, whichever has the lower AICc."""
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    models = [ETSModel(values)]
    if len(values) >= _MIN_TREND_COUNT:
        models.append(ETSModel(values, trend="add", damped_trend=True))
    fits = (model.smooth(model.fit(disp=False, return_params=True)) for model in models)
    fit = min(fits, key=lambda fit: fit.aicc)
    weights = np.full(horizon - 1, fit.alpha)
    if fit.has_trend:
        weights += fit.beta * np.cumsum(fit.phi ** np.arange(1, horizon))
    noise_variance = fit.sse / (len(values) - len(fit.params))
    return Path(np.asarray(fit.forecast(horizon)), noise_variance * np.cumsum([1, *weights**2]))


def forecast_theta(values: Floats, horizon: int) -> Path:
    from statsmodels.tsa.forecasting.theta import ThetaModel

    fit = ThetaModel(values, deseasonalize=False).fit()
    alpha, drift = fit.params["alpha"], fit.params["b0"] / 2
    # Theta is ARIMA(0,1,1) with drift. The variance that statsmodels derives refits that model.
    errors = _compute_smoothing_errors(values, alpha, drift)
    variance = np.mean(errors**2) * (1 + alpha**2 * np.arange(horizon))
    return Path(np.asarray(fit.forecast(horizon)), variance)


def _compute_smoothing_errors(values: Floats, alpha: float, drift: float) -> Floats:
    from scipy.signal import lfilter

    errors: Floats = lfilter([1], [1, alpha - 1], np.diff(values) - drift)
    return errors


def fit_arima(values: Floats, order: Order, predictors: Floats | None = None) -> Any:
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    model = SARIMAX(values, predictors, order, concentrate_scale=True)
    params = model.fit(disp=False, return_params=True, maxiter=_MAX_ARIMA_ITERATIONS)
    return model.filter(params, cov_type="none")


def forecast_arima(values: Floats, horizon: int, order: Order) -> Path:
    """Regression on a linear trend, with ARIMA errors of `order`."""
    count = len(values)
    times = np.arange(count + horizon)[:, None] / count
    prediction = fit_arima(values, order, times[:count]).get_forecast(horizon, exog=times[count:])
    return Path(np.asarray(prediction.predicted_mean), np.asarray(prediction.var_pred_mean))
