"""Compares each predictor's distribution in new rows with that in the training rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.run import Run
from regstudio.engine.sampling import sample_indices

_MAX_ROWS = 20_000
# For all predictors together.
_SIGNIFICANCE_LEVEL = 0.02
_MIN_DISTANCE = 0.1
_MIN_EXPECTED_COUNT = 5


@dataclass(frozen=True)
class PredictorDrift:
    name: str
    # From 0 to 1: the Kolmogorov-Smirnov distance for numbers, the total variation distance for levels.
    distance: float
    # Adjusted for the number of predictors.
    p_value: float
    # What `training` and `new` hold: "mean", "sd", or the fraction of rows that are "missing", have an
    # "unseen" level or have the "level" in `level`.
    statistic: str
    training: float
    new: float
    level: str | None = None

    @property
    def has_drifted(self) -> bool:
        return self.p_value < _SIGNIFICANCE_LEVEL and self.distance >= _MIN_DISTANCE


def measure_drift(run: Run, prepared: Dataset, rows: Ints, task: Task) -> tuple[PredictorDrift, ...]:
    """Return the drift of `rows` of `prepared`, largest first. Times are omitted: they always advance."""
    old_rows, new_rows = (part[sample_indices(len(part), _MAX_ROWS, 0)] for part in (run.rows.train, rows))
    time_names = {run.request.time, run.fold_plan.time_column}
    drifts = []
    for name in get_predictor_names(run):
        task.check_cancelled()
        old, new = run.table[name].take(old_rows), prepared[name].take(new_rows)
        if old.kind != "datetime" and name not in time_names and old.is_coded == new.is_coded:
            drifts.append(_compare_levels(old, new) if old.is_coded else _compare_numbers(old, new))
    adjusted = (replace(drift, p_value=min(1.0, drift.p_value * len(drifts))) for drift in drifts)
    return tuple(sorted(adjusted, key=lambda drift: (not drift.has_drifted, -drift.distance)))


def _compare_numbers(old: Column, new: Column) -> PredictorDrift:
    from scipy import special

    old_values, new_values = (np.sort(column.values[~column.missing]) for column in (old, new))
    counts = np.array([[c.missing_count, c.row_count - c.missing_count] for c in (old, new)], float)
    old_fraction, new_fraction = (counts[:, 0] / counts.sum(axis=1)).tolist()
    missing = PredictorDrift(
        old.name,
        abs(new_fraction - old_fraction),
        _test_counts(counts),
        "missing",
        old_fraction,
        new_fraction,
    )
    if not (len(old_values) and len(new_values)):
        return missing
    pooled = np.concatenate([old_values, new_values])
    old_cdf, new_cdf = (
        np.searchsorted(part, pooled, "right") / len(part) for part in (old_values, new_values)
    )
    distance = float(np.abs(old_cdf - new_cdf).max())
    p_value = float(special.kolmogorov(distance * math.sqrt(len(old_values) * len(new_values) / len(pooled))))
    if missing.has_drifted and missing.distance > distance:
        return missing
    means, sds = (float(old_values.mean()), float(new_values.mean())), (old_values.std(), new_values.std())
    drift = PredictorDrift(old.name, distance, p_value, "mean", *means)
    if drift.has_drifted and abs(sds[1] - sds[0]) > abs(means[1] - means[0]):
        return replace(drift, statistic="sd", training=float(sds[0]), new=float(sds[1]))
    return drift


def _compare_levels(old: Column, new: Column) -> PredictorDrift:
    level_count = len(old.levels)
    # Index 0 counts missing values, and the last index the levels that no training row has.
    codes = np.where(
        new.missing, -1, np.where((known := new.get_codes_in(old.levels)) < 0, level_count, known)
    )
    counts = np.array(
        [np.bincount(part + 1, minlength=level_count + 2) for part in (old.values, codes)], float
    )
    fractions = counts / counts.sum(axis=1, keepdims=True)
    changes = np.abs(fractions[1] - fractions[0])
    index = int(changes.argmax())
    statistic = {0: "missing", level_count + 1: "unseen"}.get(index, "level")
    return PredictorDrift(
        old.name,
        float(changes.sum() / 2),
        _test_counts(counts),
        statistic,
        float(fractions[0, index]),
        float(fractions[1, index]),
        old.levels[index - 1] if statistic == "level" else None,
    )


def _test_counts(counts: Floats) -> float:
    """Return the chi-squared p-value of the 2 × k table `counts`, with its sparse columns pooled."""
    from scipy import stats

    is_sparse = counts.sum(axis=0) * counts.sum(axis=1).min() / counts.sum() < _MIN_EXPECTED_COUNT
    table = np.column_stack([counts[:, ~is_sparse], counts[:, is_sparse].sum(axis=1)])
    table = table[:, table.any(axis=0)]
    if table.shape[1] == 2 and is_sparse.any():
        return float(stats.fisher_exact(table.astype(int)).pvalue)
    return float(stats.chi2_contingency(table).pvalue)
