"""Shifted logarithms of right-skewed columns and targets, under which products become sums.

The shift is estimated, as for a three-parameter lognormal, so that no result depends on units or origin.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.task import Task

# The upper tail must be longer than the lower by this factor. It is irrational, so counts cannot tie with it.
_MIN_TAIL_RATIO = 2**0.5
_MAX_QUANTILE_ROWS = 100_000
# How far a logarithm may be extrapolated beyond the training rows before it is inverted.
_MAX_LOG_EXCESS = 0.2

LOG_ORIGIN_SCRIPT = f"""\
def find_log_origin(values):
    # The origin under which log(values - origin) is about symmetric, or NaN without a right skew.
    values = values[~np.isnan(values)]
    if len(np.unique(values)) < 3:
        return np.nan
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95])
    below, above = median - low, high - median
    if not above > {_MIN_TAIL_RATIO!r} * below:
        return np.nan
    limit = values.min() - 0.1 * (median - values.min() or above)
    return min(median - above * below / (above - below), limit)
"""
LOG_SCALE_SCRIPT = f"""\
def fit_on_log_scale(fit, X, y, weights):
    origins, minimums = np.array([find_log_origin(column) for column in X.T]), np.fmin.reduce(X)
    def transform(X):
        return np.where(np.isnan(origins), X, np.log(np.maximum(X, minimums) - origins))
    origin = find_log_origin(y)
    if np.isnan(origin):
        model = fit(transform(X), y, weights, None)
        return lambda X, offset: model(transform(X), None)
    logs = np.log(y - origin)
    model = fit(transform(X), logs, weights, None)
    def predict_excess(X):
        return np.exp(np.minimum(model(transform(X), None), logs.max() + {_MAX_LOG_EXCESS}))
    factor = np.average(y - origin, weights=weights) / np.average(predict_excess(X), weights=weights)
    return lambda X, offset: origin + factor * predict_excess(X)
"""


def find_log_origin(values: Floats) -> float:
    """Return the origin under which log(values - origin) is about symmetric, or NaN without a right skew."""
    values = values[~np.isnan(values)]
    if not len(values) or ((values == (minimum := values.min())) | (values == values.max())).all():
        return np.nan
    low, median, high = np.quantile(values[:: 1 + len(values) // _MAX_QUANTILE_ROWS], [0.05, 0.5, 0.95])
    below, above = median - low, high - median
    if not above > _MIN_TAIL_RATIO * below:
        return np.nan
    # The margin keeps the smallest value from becoming an outlier.
    limit = minimum - 0.1 * (median - minimum or above)
    return float(min(median - above * below / (above - below), limit))


@dataclass(frozen=True, eq=False)
class LogColumns:
    # NaN for a column that is left as it is.
    origins: Floats
    minimums: Floats

    def transform_rows(self, x: Floats) -> Floats:
        transformed = np.array(x, order="F")
        for column in np.flatnonzero(~np.isnan(self.origins)):
            excess = np.maximum(x[:, column], self.minimums[column]) - self.origins[column]
            transformed[:, column] = np.log(excess)
        return transformed

    def to_state(self) -> dict[str, Array]:
        return {"log_columns": np.stack([self.origins, self.minimums])}

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> LogColumns:
        return LogColumns(*state["log_columns"])


def fit_log_columns(x: Floats, task: Task) -> LogColumns:
    origins = task.without_progress().map(lambda values, _: find_log_origin(values), x.T)
    return LogColumns(np.array(origins), np.fmin.reduce(x))


@dataclass(frozen=True)
class LogTarget:
    origin: float
    max_log: float
    # Corrects the inverse of a predicted logarithm from a median to a mean.
    factor: float = 1.0

    def transform_values(self, y: Floats) -> Floats:
        logs: Floats = np.log(y - self.origin)
        return logs

    def invert_predictions(self, logs: Floats) -> Floats:
        values: Floats = self.origin + self.factor * np.exp(np.minimum(logs, self.max_log))
        return values

    def with_matching_mean(self, logs: Floats, y: Floats, weights: Floats) -> LogTarget:
        """Return the transform under which the predictions `logs` invert to the mean of `y`."""
        predicted_excess = weights @ np.exp(np.minimum(logs, self.max_log))
        return LogTarget(self.origin, self.max_log, float(weights @ (y - self.origin) / predicted_excess))

    def to_state(self) -> dict[str, Array]:
        return {"log_target": np.array([self.origin, self.max_log, self.factor])}

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> LogTarget | None:
        return LogTarget(*state["log_target"]) if "log_target" in state else None


def fit_log_target(y: Floats) -> LogTarget | None:
    """Return None if `y` has no right skew, or only two values."""
    origin = find_log_origin(y)
    return None if np.isnan(origin) else LogTarget(origin, float(np.log(y.max() - origin)) + _MAX_LOG_EXCESS)
