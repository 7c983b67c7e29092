"""The choices that define a forecast."""

from dataclasses import dataclass
from typing import Literal, get_args

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.steps import Step
from regstudio.data.tables.base import require_choice
from regstudio.data.tables.grouping import PERIODS

Aggregation = Literal["sum", "mean"]

BASELINE, COMBINATION = "seasonal_naive", "combination"
MODEL_NAMES = {
    COMBINATION: "Combination",
    "arima": "Regression with ARIMA errors",
    "ets": "Exponential smoothing",
    "theta": "Theta",
    "regression": "Regression on trend, season and lags",
    BASELINE: "Seasonal naive (baseline)",
}
MAX_HORIZON = 1_000


@dataclass(frozen=True)
class FutureCell:
    """A typed future value of a predictor. It overrides `ForecastRequest.future`."""

    # The labels of the series and of the period.
    series: str
    period: str
    feature: str
    text: str


@dataclass(frozen=True)
class ForecastRequest:
    target: str = ""
    time: str = ""
    # The number of periods to forecast. None selects a default for the period.
    horizon: int | None = None
    by: str | None = None
    # One of `grouping.PERIODS`. None keeps the frequency of the time column.
    period: str | None = None
    # How the rows of one period are combined.
    aggregation: Aggregation = "sum"
    features: tuple[str, ...] = ()
    future: Dataset | None = None
    future_cells: tuple[FutureCell, ...] = ()
    level: float = 0.95
    # "auto" or a key of `MODEL_NAMES`.
    model: str = "auto"
    steps: tuple[Step, ...] = ()


def validate_options(request: ForecastRequest) -> None:
    if request.horizon is not None and not 1 <= request.horizon <= MAX_HORIZON:
        raise InputError(
            f"The horizon must be from 1 to {MAX_HORIZON:,} periods, not {request.horizon}.",
            code="invalid_option",
        )
    if not 0 < request.level < 1:
        raise InputError(
            f"The level must be between 0 and 1, such as 0.95, not {request.level}.", code="invalid_option"
        )
    if request.period is not None:
        require_choice(request.period, PERIODS, "period")
    require_choice(request.aggregation, get_args(Aggregation), "aggregation")
    require_choice(request.model, ("auto", *MODEL_NAMES), "forecasting model")
