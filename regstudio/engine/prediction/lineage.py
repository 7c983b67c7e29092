"""Traces computed columns to their sources, so that explanations keep `a / b` consistent with `a` and `b`.

Steps are split into two stages. Early steps only clean a column, and yield the source columns. Late steps
compute a column, or change one that is the input or output of a computation. They are replayed on every
synthetic row. A series term, such as a lag, counts as a source column.
"""

from dataclasses import dataclass
from functools import reduce

from regstudio.core.arrays import Ints
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import RowNote
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps import (
    Step,
    apply_steps,
    find_source_columns,
    find_upstream_indices,
    replay_steps,
    without_series_steps,
)
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.prediction.history import get_series_columns
from regstudio.engine.run import Run

# A placeholder that preserves step indices, which are the keys of the steps' fitted parameters.
_NOOP_STEP = Step("exclude")


@dataclass(frozen=True)
class StepStages:
    early: tuple[Step, ...]
    late: tuple[Step, ...]


def get_step_stages(run: Run) -> StepStages | None:
    """Return the early and late steps, or None if no predictor is computed. All folds share them."""
    if "stages" not in run.cache:
        run.cache["stages"] = _split_step_stages(run)
    stages: StepStages | None = run.cache["stages"]
    return stages


def _split_step_stages(run: Run) -> StepStages | None:
    steps = without_series_steps(run.request.steps)
    if not any(step.operation.computes_column for step in steps):
        return None
    early, late, derived_columns = [_NOOP_STEP] * len(steps), [_NOOP_STEP] * len(steps), set[str]()
    for index in find_upstream_indices(
        steps, [*get_term_columns(run.request.terms or ()), *get_predictor_names(run)]
    ):
        step = steps[index]
        step_columns = {*step.input_columns, step.output_column}
        if step.operation.computes_column or step_columns & derived_columns:
            late[index] = step
            derived_columns |= step_columns
        else:
            early[index] = step
    return StepStages(tuple(early), tuple(late)) if derived_columns else None


def get_source_names(run: Run) -> list[str]:
    stages = get_step_stages(run)
    return find_source_columns(stages.late, get_predictor_names(run)) if stages else get_predictor_names(run)


def build_source_table(run: Run, prepared: Dataset, train_indices: Ints) -> Dataset:
    """Return the run's table before the late steps, which is `prepared` if there are none."""
    stages = get_step_stages(run)
    if not stages:
        return prepared
    dataset = reduce(Dataset.with_column, get_series_columns(run).values(), run.dataset)
    return apply_steps(dataset, stages.early, train_indices).table


def apply_derived_steps(run: Run, source_table: Dataset) -> tuple[Dataset, list[RowNote]]:
    """Apply the late steps to `source_table`, and return the prepared table and its row notes."""
    stages = get_step_stages(run)
    if not stages:
        return source_table, []
    return replay_steps(source_table, stages.late, run.pipeline.fitted_params, get_predictor_names(run))
