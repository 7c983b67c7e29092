"""Resolution of a request's validation scheme, which may be "auto", to the scheme that splits the rows."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.data.dataset import Dataset
from regstudio.data.series import find_periods, get_cycle_length
from regstudio.data.steps import iter_series_steps
from regstudio.engine.request import Request, Scheme
from regstudio.engine.row_structure.series import Series, detect_series
from regstudio.models.tags import MULTICLASS_TYPES

# With fewer cycles, a fold cannot tell the season from the trend.
_MIN_TRAINING_CYCLES = 1.5


@dataclass(frozen=True)
class FoldPlan:
    # Never "auto".
    scheme: Scheme
    # A sentence for the user. It may name columns, and never quotes a cell.
    reason: str
    # The request's time column or the detected one. None for file order.
    time_column: str | None = None
    # Whether "auto" chose time-ordered folds because the rows form a series.
    is_detected_series: bool = False
    # Whether the test set and the folds keep the class proportions of the target.
    is_stratified: bool = False


def resolve_fold_plan(request: Request, table: Dataset, row_indices: Ints) -> FoldPlan:
    """Resolve the scheme without reading the model or the predictors, so that all models share folds."""
    if request.validation.scheme != "auto":
        return build_explicit_plan(request)
    if series_step := next(iter_series_steps(request.steps), None):
        time = request.time or table.resolve_name(series_step[1].call.time)
        return FoldPlan("time", "The model has time-series terms, so no fold may see later periods.", time)
    if request.group:
        return FoldPlan("grouped", f"The group column is {request.group}.", request.time)
    if request.time:
        return FoldPlan("time", f"The time column is {request.time}.", request.time)
    series = detect_series(table, request.target, row_indices)
    # A file that is sorted by class is no series, and its later classes would never be trained on.
    # Nor is one that is sorted by survival time, or whose follow-up shortens with the date of entry.
    if series and not request.event and (series.time_column or request.target_type not in MULTICLASS_TYPES):
        reason = f"{describe_series(series, request.target)} Shuffled folds would flatter the score."
        return FoldPlan("time", reason, series.time_column, is_detected_series=True)
    return FoldPlan("kfold", "The rows do not form a series.")


def count_warmup_rows(request: Request, table: Dataset, plan: FoldPlan, row_indices: Ints) -> int:
    """Return the number of leading rows that the first fold needs to estimate any seasonal terms."""
    calls = [operation.call for _, operation in iter_series_steps(request.steps)]
    calls = [call for call in calls if call.function in ("season", "season_index")]
    if not (calls and plan.time_column and (periods := find_periods(table[plan.time_column], ()))):
        return 0
    default_lengths = {
        "season": next(iter(periods.calendar.seasonal_periods), 0),
        "season_index": get_cycle_length(periods.calendar) or 0,
    }
    cycle_length = max(call.parameter or default_lengths[call.function] for call in calls)
    indices = periods.indices[row_indices]
    return int(np.count_nonzero(indices < np.nanmin(indices) + _MIN_TRAINING_CYCLES * cycle_length))


def build_explicit_plan(request: Request) -> FoldPlan:
    return FoldPlan(request.validation.scheme, "This scheme was requested.", request.time)


def describe_series(series: Series, target: str) -> str:
    order = f"the order of {series.time_column}" if series.time_column else "file order"
    return (
        f"The rows form a series: in {order}, consecutive values of {target} "
        f"correlate at {series.autocorrelation:.2f}."
    )
