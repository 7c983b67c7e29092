"""Separates current runs from those superseded by later changes to the data or the predictors."""

from collections.abc import Sequence

from regstudio.data.formula.terms import get_term_columns, replace_smooth_terms
from regstudio.engine.row_structure.series_terms import is_series_term_step
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID


def filter_current_runs(runs: Sequence[Run]) -> list[Run]:
    """Return the `runs` (oldest first) that a verdict may come from. The latest is always among them.

    A run with another formula stays current, so that formulas can be compared, unless it reads a column that
    the latest run omits or precedes a comparison on other predictors.
    """
    if not runs:
        return []
    latest = runs[-1]
    latest_columns = set(get_term_columns(latest.request.terms or ()))
    # Every comparison fits the baseline, so the last baseline run marks the last comparison.
    comparison_index = max(
        (i for i, run in enumerate(runs) if run.request.model == BASELINE_MODEL_ID), default=0
    )

    def is_current(index: int, run: Run) -> bool:
        if _get_data_key(run) != _get_data_key(latest):
            return False
        if _get_formula_key(run) == _get_formula_key(latest):
            return True
        if index < comparison_index and _get_formula_key(run) != _get_formula_key(runs[comparison_index]):
            return False
        return latest_columns.issuperset(get_term_columns(run.request.terms or ()))

    return [run for index, run in enumerate(runs) if is_current(index, run)]


def _get_data_key(run: Run) -> tuple[object, ...]:
    # Series terms are predictors, not a change of the data.
    steps = tuple(step for step in run.request.steps if not is_series_term_step(step))
    return run.dataset.source, run.request.target, steps


def _get_formula_key(run: Run) -> tuple[object, ...]:
    request = run.request
    terms = replace_smooth_terms(request.terms or ())
    return terms, request.target_transform, request.offset, request.selection, request.scale
