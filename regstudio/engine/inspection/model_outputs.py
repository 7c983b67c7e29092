"""Cached access to a fitted model's model-specific outputs."""

from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.core.task import Task
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.outputs import MarkedRows, Output, find_output


@cache_per_run
def compute_outputs(run: Run, task: Task) -> Sequence[Output]:
    return run.spec.compute_outputs(run.training_data, run.fitted, task)


def find_outlier_rows(run: Run, task: Task) -> Ints:
    """Return the indices of the rows that a robust model marked as outliers."""
    has_outliers = run.spec.tags.is_robust and not run.groups
    marked = find_output(compute_outputs(run, task), MarkedRows) if has_outliers else None
    return run.rows.train[marked.mask] if marked and marked.are_outliers else np.zeros(0, int)
