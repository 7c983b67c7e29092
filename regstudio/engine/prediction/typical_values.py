"""The default inputs of a prediction: each predictor's median or commonest level, if they are estimable.

With nested or aliased predictors, such as stores within regions, that combination may be non-estimable. The
predictors that constrain each other then take the values of the most central training row.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.engine.estimability import get_aliasing
from regstudio.engine.prediction.encoding import drop_non_estimable_rows, encode_rows, get_input_columns
from regstudio.engine.prediction.feature_summary import (
    FeatureSample,
    FeatureSummary,
    from_feature_matrix,
    get_feature_sample,
    summarize_feature,
)
from regstudio.engine.prediction.lineage import apply_derived_steps
from regstudio.engine.run import Run, cache_per_run


@cache_per_run
def summarize_inputs(run: Run, task: Task) -> list[FeatureSummary]:
    """Return a summary of each of the run's input columns, with estimable typical values."""
    central_row, summaries = _find_central_row(run, task), []
    for column in get_input_columns(run):
        task.check_cancelled()
        summary = summarize_feature(column.take(run.rows.train))
        if central_row and column.name not in central_row.unconstrained_names:
            value = summarize_feature(column.take(np.array([central_row.dataset_index]))).typical_value
            summary = replace(summary, typical_value=value)
        summaries.append(summary)
    return summaries


def get_estimable_sample(run: Run, task: Task) -> FeatureSample:
    """Return the run's feature sample, with estimable typical values."""
    sample, central_row = get_feature_sample(run, task), _find_central_row(run, task)
    if central_row is None:
        return sample
    predictors = (
        item if item.name in central_row.unconstrained_names else replace(item, typical_value=value)
        for item, value in zip(sample.predictors, central_row.values.tolist(), strict=True)
    )
    return replace(sample, predictors=tuple(predictors))


@dataclass(frozen=True, eq=False)
class _CentralRow:
    dataset_index: int
    # Per predictor of the feature sample.
    values: Floats
    # The numeric predictors that can take their median while the row stays estimable.
    unconstrained_names: frozenset[str]


@cache_per_run
def _find_central_row(run: Run, task: Task) -> _CentralRow | None:
    """Return the sampled row nearest to the medians and commonest levels, or None if they are estimable."""
    if run.groups or get_aliasing(run, task) is None:
        return None
    sample = get_feature_sample(run, task)
    predictors, typical_values = sample.predictors, sample.typical_values
    if not predictors or _compute_estimable_mask(run, sample, typical_values[None], task)[0]:
        return None
    is_numeric = np.array([predictor.level_codes is None for predictor in predictors])
    ranges = np.array([predictor.max_value - predictor.min_value or 1 for predictor in predictors])
    differences = np.abs(sample.values - typical_values)
    distances = np.where(is_numeric, differences / ranges, np.sign(differences))
    index = int(np.nan_to_num(distances, nan=len(predictors)).sum(axis=1).argmin())
    trial_rows = np.where(np.eye(len(predictors), dtype=bool), typical_values, sample.values[index])
    is_unconstrained = is_numeric & _compute_estimable_mask(run, sample, trial_rows, task)
    names = frozenset(predictor.name for predictor in compress(predictors, is_unconstrained))
    return _CentralRow(int(sample.rows[index]), sample.values[index], names)


def _compute_estimable_mask(run: Run, sample: FeatureSample, values: Floats, task: Task) -> Mask:
    table = apply_derived_steps(run, from_feature_matrix(sample.columns, values))[0]
    return drop_non_estimable_rows(run, encode_rows(run, table, is_prepared=True), task).usable_mask
