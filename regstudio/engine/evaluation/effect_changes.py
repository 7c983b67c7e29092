"""Compares the average effects of a run and of its refit to newer data."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.class_views import list_class_views
from regstudio.engine.effects import compute_average_effects
from regstudio.engine.evaluation.new_rows import find_training_rows
from regstudio.engine.groups.group_runs import get_subset_run, list_largest_groups
from regstudio.engine.run import Run, cache_per_run

MAX_GROUPS = 12
# For all effects together.
_SIGNIFICANCE_LEVEL = 0.05
_INTERVAL_LEVEL = 0.95
# Standard errors are too imprecise for the variance of a difference between more correlated estimates.
_MAX_CORRELATION = 0.8

# (scope, predictor, contrast).
type _EffectKey = tuple[str, str, str]


@dataclass(frozen=True)
class EffectChange:
    # The group and the class, if the run has several of either.
    scope: str
    predictor: str
    # As in `AverageEffects.labels`.
    contrast: str
    # NaN if that run lacks the effect. For a survival run they are hazard ratios.
    before: float
    after: float
    # The absolute difference in standard errors, or NaN if either run has no interval.
    z: float
    has_moved: bool


def compare_effects(before: Run, after: Run, task: Task) -> list[EffectChange]:
    """Return every effect of either run, in descending order of `z`."""
    old, new = (
        _compute_effects(run, task.create_subtask(index / 2, (index + 1) / 2))
        for index, run in enumerate((before, after))
    )
    # Estimates from overlapping rows are correlated.
    shared_count = int(find_training_rows(before, after.dataset).sum())
    correlation = shared_count / math.sqrt(before.dataset.row_count * after.dataset.row_count)
    correlation = min(correlation, _MAX_CORRELATION)
    keys, changes, absent = list(old | new), [], (math.nan, math.nan)
    critical_z = NormalDist().inv_cdf(1 - _SIGNIFICANCE_LEVEL / (2 * max(len(keys), 1)))
    for key in keys:
        (old_value, old_se), (new_value, new_se) = old.get(key, absent), new.get(key, absent)
        variance = old_se * old_se + new_se * new_se - 2 * correlation * old_se * new_se
        with np.errstate(all="ignore"):
            difference = (
                np.log(np.divide(new_value, old_value)) if after.request.event else new_value - old_value
            )
            z = 0.0 if math.isclose(old_value, new_value) else float(abs(difference) / np.sqrt(variance))
        changes.append(EffectChange(*key, old_value, new_value, z, z > critical_z))
    return sorted(changes, key=lambda change: -np.nan_to_num(change.z))


@cache_per_run
def _compute_effects(run: Run, task: Task) -> dict[_EffectKey, tuple[float, float]]:
    """Return each effect's estimate and standard error. That of a ratio is on the log scale."""
    effects: dict[_EffectKey, tuple[float, float]] = {}
    views = list(_iter_views(run, task)) if run.spec.family != "Baseline" else []
    for index, (scope, view) in enumerate(views):
        subtask = task.create_subtask(index / len(views), (index + 1) / len(views))
        # A run without a varying predictor has no effects.
        with suppress(InputError), np.errstate(all="ignore"):
            average = compute_average_effects(view, subtask, level=_INTERVAL_LEVEL)
            estimates = average.estimates
            bounds = np.array([estimates.ci_low, estimates.ci_high])
            widths = np.diff(np.log(bounds) if estimates.is_ratio else bounds, axis=0)[0]
            errors = widths / (2 * NormalDist().inv_cdf((1 + _INTERVAL_LEVEL) / 2))
            for predictor, label, estimate, error in zip(
                average.predictors, average.labels, estimates.estimate.tolist(), errors.tolist(), strict=True
            ):
                effects[scope, predictor.name, label] = estimate, error
    return effects


def _iter_views(run: Run, task: Task) -> Iterator[tuple[str, Run]]:
    """Yield a label and a run with one prediction per row, for each class of each of the largest groups."""
    groups = list_largest_groups(run, MAX_GROUPS)
    for level, model in [(group.level, get_subset_run(run, group, task)) for group in groups] or [("", run)]:
        labels = model.classes if model.is_multiclass else ("",)
        for label, view in zip(labels, list_class_views(model), strict=True):
            yield ", ".join(filter(None, [level, label])), view
