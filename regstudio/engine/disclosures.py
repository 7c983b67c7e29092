"""The automatic decisions of a run, which every interface must display."""

from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps.series_operation import SERIES_TERM_REASON
from regstudio.engine.default_predictors import find_excluded_columns
from regstudio.engine.run import Run


def get_positive_class(run: Run) -> str | None:
    """Return the class whose probability `run` models, or None if its target is not binary."""
    return run.classes[1] if run.target_type == "binary" else None


def get_excluded_columns(run: Run) -> dict[str, str]:
    """Map each column that is excluded by default to the reason, omitting those `run` uses as predictors."""
    predictors = set(get_term_columns(run.request.terms or ()))
    excluded = find_excluded_columns(run.request, run.table)
    return {
        name: reason
        for name, reason in excluded.items()
        if name not in predictors and reason != SERIES_TERM_REASON
    }
