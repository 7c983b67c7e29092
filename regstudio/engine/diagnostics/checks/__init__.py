"""A run's checks. Each warns only of a fault that is both beyond chance and large enough to matter.

docs/checks.md gives the tests and thresholds.
"""

from collections.abc import Iterable
from types import ModuleType

from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import (
    calibration,
    category_codes,
    classes,
    curves,
    dependent_rows,
    dropped_rows,
    estimates,
    generalization,
    interactions,
    leakage,
    missing_codes,
    panel,
    random_effects,
    residual_patterns,
    series,
    survival,
)
from regstudio.engine.diagnostics.checks.check import Check, SuggestedFix
from regstudio.engine.diagnostics.checks.formal_tests import attach_formal_tests
from regstudio.engine.diagnostics.checks.groups import summarize_group_checks
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.tags import MULTICLASS_TYPES, TargetType

__all__ = ["Check", "SuggestedFix", "run_checks"]

# The target types that each group of checks supports.
_TARGET_TYPES: dict[ModuleType, tuple[TargetType, ...]] = {
    generalization: ("continuous", "binary", *MULTICLASS_TYPES),
    leakage: ("continuous", "binary", *MULTICLASS_TYPES),
    dependent_rows: ("continuous", "binary", *MULTICLASS_TYPES),
    missing_codes: ("continuous", "binary", *MULTICLASS_TYPES, "survival"),
    category_codes: ("continuous", "binary", *MULTICLASS_TYPES, "survival"),
    dropped_rows: ("continuous", "binary", *MULTICLASS_TYPES, "survival"),
    estimates: ("continuous", "binary"),
    survival: ("survival",),
    classes: MULTICLASS_TYPES,
    calibration: ("binary",),
    series: ("continuous", "binary"),
    panel: ("continuous",),
    curves: ("continuous",),
    interactions: ("continuous", "binary"),
    random_effects: ("continuous", "binary"),
    residual_patterns: ("continuous", "binary"),
}

# Check ids by descending severity.
_ORDER = (
    *(
        "event_coding",
        "frequency_column",
        "separation",
        "not_converged",
        "unidentified_parameters",
        "singular_fit",
        "random_slopes",
        "weak_instruments",
        "overidentification",
        "leakage",
        "missing_code",
        "rows_dropped",
        "duplicates",
        "time_order",
        "series_terms",
        "series_periods",
        "grouped_rows",
        "category_codes",
        "too_few_rows",
        "no_better_than_mean",
        "overfit",
        "calibration",
        "proportional_odds",
    ),
    *(
        "interaction",
        "proportional_hazards",
        "curvature",
        "overdispersion",
        "influential_rows",
        "unequal_variance",
        "collinearity",
        "autocorrelation",
    ),
    "non_normal",
)


@cache_per_run
def run_checks(run: Run, task: Task) -> tuple[Check, ...]:
    """Return the results of the checks that apply to `run`: warnings first, then by severity."""
    if run.groups:
        return _sort_checks(summarize_group_checks(run, run_checks, task))
    results: list[Check] = []
    modules = [module for module, target_types in _TARGET_TYPES.items() if run.target_type in target_types]
    fraction = 0.8 / len(modules)
    for index, module in enumerate(modules):
        results += filter(
            None, module.run_checks(run, task.create_subtask(index * fraction, (index + 1) * fraction))
        )
    results = attach_formal_tests(run, results, task.create_subtask(0.8, 1))
    results = [panel.adapt_fixes(run, check) for check in results]
    return _sort_checks(results)


def _sort_checks(results: Iterable[Check]) -> tuple[Check, ...]:
    return tuple(sorted(results, key=lambda check: (check.level == "ok", _ORDER.index(check.id))))
