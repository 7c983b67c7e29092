"""The range of values that a target can take, which intervals are clipped to."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.prediction.noise_variance import has_predictive_family
from regstudio.engine.run import Run, cache_per_run

# Fewer training rows than this can stay within a range by chance.
_MIN_ROW_COUNT = 20
_MIN_ROW_COUNT_FOR_COUNTS = 10


@dataclass(frozen=True)
class TargetRange:
    lower: float = -math.inf
    upper: float = math.inf
    # Otherwise it is inferred from the training rows alone, and an extrapolation may rightly leave it.
    is_certain: bool = False

    def clip_interval(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Return the bounds within the range. An interval wholly outside an uncertain range is kept."""
        is_clipped = self.is_certain | ((upper > self.lower) & (lower < self.upper))
        return (
            np.where(is_clipped, np.clip(lower, self.lower, self.upper), lower),
            np.where(is_clipped, np.clip(upper, self.lower, self.upper), upper),
        )


@cache_per_run
def infer_target_range(run: Run, task: Task) -> TargetRange:
    if run.target_type == "binary" or run.inference.predicts_probability:
        return TargetRange(0.0, 1.0, is_certain=True)
    observed = run.rows.take_train(run.observed)
    minimum, maximum = float(observed.min()), float(observed.max())
    if minimum < 0:
        return TargetRange()
    is_count = minimum <= 1 and len(observed) >= _MIN_ROW_COUNT_FOR_COUNTS and is_integer_valued(observed)
    is_certain = is_count or has_predictive_family(run)
    if len(observed) < _MIN_ROW_COUNT:
        return TargetRange(0.0, is_certain=True) if is_certain else TargetRange()
    if maximum <= 1 and not has_predictive_family(run):
        return TargetRange(0.0, 1.0, is_certain)
    # Ties at a maximum of exactly 100 indicate a percentage, and ties at 0 a true lower limit.
    is_percentage = maximum == 100 and np.count_nonzero(observed == 100) > 2
    is_certain |= bool(np.count_nonzero(observed == 0) > 2)
    return TargetRange(0.0, 100.0 if is_percentage else math.inf, is_certain)


def is_integer_valued(values: Floats) -> bool:
    return bool((values == np.round(values)).all())
