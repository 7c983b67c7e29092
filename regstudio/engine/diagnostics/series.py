"""The series that a run was fitted to, and the autocorrelation of its residuals."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.data.series import PeriodLookup
from regstudio.engine.diagnostics.residuals import compute_residuals
from regstudio.engine.row_structure.series_summary import SeriesSummary, summarize_series
from regstudio.engine.run import Run, cache_per_run

_MIN_LAG_COUNT, _MAX_LAG_COUNT = 12, 60
_MIN_RESIDUAL_COUNT = 8
_MAX_RESIDUAL_COUNT = 200_000


@dataclass(frozen=True, eq=False)
class Autocorrelation:
    # For the lags 1, 2, 3 and so on.
    values: Floats
    residual_count: int

    @property
    def bound(self) -> float:
        """The magnitude that 95 % of the values stay below if the errors are independent."""
        return 1.959964 / math.sqrt(self.residual_count)


@cache_per_run
def get_series_summary(run: Run, task: Task) -> SeriesSummary | None:
    time = run.fold_plan.time_column
    return summarize_series(run.request, run.context.prepared_table, time) if time else None


@cache_per_run
def compute_autocorrelation(run: Run, task: Task) -> Autocorrelation | None:
    """Return the residuals' autocorrelation by calendar lag within each series, as R's acf() defines it.

    The residuals of a repeated period are averaged. A large table is truncated to its first series.
    """
    summary = get_series_summary(run, task)
    if not summary or run.groups or run.target_type not in ("continuous", "binary"):
        return None
    residuals = compute_residuals(run, task)
    keys = summary.periods.compute_keys(_MAX_LAG_COUNT)[run.rows.train]
    is_valid = (keys >= 0) & np.isfinite(residuals.values)
    keys, inverse, counts = np.unique(keys[is_valid], return_inverse=True, return_counts=True)
    if residuals.is_negligible or len(keys) < _MIN_RESIDUAL_COUNT:
        return None
    values = (np.bincount(inverse, residuals.values[is_valid]) / counts)[:_MAX_RESIDUAL_COUNT]
    keys, values = keys[:_MAX_RESIDUAL_COUNT], values - values.mean()
    if not (total := values @ values):
        return None
    cycle_length = next(iter(summary.calendar.seasonal_periods), 0)
    span = int(summary.last_index - summary.first_index)
    lag_count = min(max(_MIN_LAG_COUNT, round(2 * cycle_length)), _MAX_LAG_COUNT, max(span // 2, 1))
    lookup, correlations = PeriodLookup(keys, values, np.zeros(len(keys), bool)), []
    for lag in range(1, lag_count + 1):
        task.check_cancelled()
        correlations.append(np.nansum(values * lookup.sum_window(keys - lag)) / total)
    return Autocorrelation(np.array(correlations), len(values))
