"""The change of a predictor for which a finding is stated."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.engine.effects.predictors import Predictor
from regstudio.engine.row_structure.names import classify_name

_DAYS_BY_UNIT = {
    "second": 1 / 86_400,
    "minute": 1 / 1_440,
    "hour": 1 / 24,
    "day": 1.0,
    "week": 7.0,
    "month": 365.25 / 12,
    "quarter": 365.25 / 4,
    "year": 365.25,
}
# A calendar unit is used if the dates span at most this many of it.
_MAX_UNIT_COUNT = 120
# A column that counts periods has a step of 1 up to this range.
_MAX_PERIOD_RANGE = 400
_MAX_LEVELS = 12


@dataclass(frozen=True)
class Increment:
    size: float
    # A calendar unit, with `size` in days; "relative", with `size` as a fraction; or "" for a plain number.
    unit: str = ""

    def add_to(self, values: Floats) -> Floats:
        return values * (1 + self.size) if self.unit == "relative" else values + self.size


RELATIVE_INCREMENT = Increment(0.1, "relative")


def choose_increment(predictor: Predictor) -> Increment:
    """Return a calendar unit for a date, and otherwise a power of ten within the typical range."""
    span = predictor.max_value - predictor.min_value
    if predictor.column.kind == "datetime":
        unit = _choose_calendar_unit(predictor.sample[~np.isnan(predictor.sample)], span)
        return Increment(_DAYS_BY_UNIT[unit], unit)
    if predictor.is_integer and span <= _MAX_PERIOD_RANGE and classify_name(predictor.name) == "time":
        return Increment(1.0)
    return Increment(10.0 ** math.floor(math.log10(np.ptp(predictor.default_values)) + 1e-9))


def _choose_calendar_unit(days: Floats, span: float) -> str:
    """Return the spacing of monthly or quarterly dates, or else a unit that suits their spacing and span."""
    gap = float(np.median(np.diff(distinct))) if len(distinct := np.unique(days)) > 1 else span
    for unit in ("month", "quarter"):
        if math.isclose(gap, _DAYS_BY_UNIT[unit], rel_tol=0.1):
            return unit
    min_days = max(0.9 * gap, span / _MAX_UNIT_COUNT)
    units = (unit for unit, length in _DAYS_BY_UNIT.items() if length >= min_days and unit != "quarter")
    return next(units, "year")


def select_common_values(predictor: Predictor) -> Floats:
    """Return the most frequent levels of a category in their own order, or a number's typical values."""
    levels = predictor.default_values
    if len(levels) <= _MAX_LEVELS:
        return levels
    return np.sort(levels[np.argsort(-count_levels(predictor), kind="stable")[:_MAX_LEVELS]])


def count_levels(category: Predictor) -> Ints:
    """Return the number of sampled rows at each level."""
    levels, present = category.default_values, category.sample[~np.isnan(category.sample)]
    return np.bincount(np.searchsorted(levels, present), minlength=len(levels))
