"""The sections of one run's result, which the Result tab and every report show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.inference.curves import can_rank_curves
from regstudio.engine.run import Run
from regstudio.models.tags import MULTICLASS_TYPES, TargetType
from regstudio.plots.diagnostics import plot_diagnostics
from regstudio.report import groups
from regstudio.report.class_coefficients import build_class_coefficient_blocks
from regstudio.report.class_effects import build_class_effect_blocks
from regstudio.report.class_results import build_class_overview
from regstudio.report.curves import build_ranking_table
from regstudio.report.document import Block, Field, Table
from regstudio.report.effects import build_effect_blocks
from regstudio.report.explain import build_explanation_blocks
from regstudio.report.inference import build_coefficient_blocks
from regstudio.report.model import build_model_blocks, build_overview_blocks
from regstudio.report.panel import (
    build_fixed_effect_blocks,
    build_instrument_blocks,
    has_fixed_effects,
    has_instruments,
)
from regstudio.report.series import build_series_blocks
from regstudio.report.survival import build_survival_curve_blocks, iter_survival_diagnostics
from regstudio.report.tuning import build_tuning_blocks

_DIAGNOSTIC_BYTES_PER_ROW = 100


@dataclass(frozen=True)
class RunSection:
    id: str
    title: str
    build_single: Callable[[Run, Task], Sequence[Block]]
    # Must be cheap: the window calls it to decide which sections to offer.
    condition: Callable[[Run], bool] = lambda run: True
    target_types: tuple[TargetType, ...] = ("continuous", "binary", "survival")
    # For a run with one model per group. If None, the section is offered only for each group's own run.
    build_grouped: Callable[[Run, Task], Sequence[Block]] | None = None

    def build(self, run: Run, task: Task) -> Sequence[Block]:
        return (self.build_grouped if run.groups and self.build_grouped else self.build_single)(run, task)

    def is_applicable(self, run: Run) -> bool:
        if run.groups and not self.build_grouped:
            return False
        return run.target_type in self.target_types and self.condition(run)


def require_diagnostics_memory(run: Run) -> None:
    matrix_row_bytes = (
        8 * len(run.pipeline.design.names) if run.spec.linearize and "problem" not in run.cache else 0
    )
    hint = "Close other programs, filter the rows, or leave the diagnostics out of a report."
    require_memory(
        len(run.rows.train) * (matrix_row_bytes + _DIAGNOSTIC_BYTES_PER_ROW), "Diagnosing this fit", hint
    )


def build_diagnostic_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    require_diagnostics_memory(run)
    rows = [
        ("Warning" if check.level == "warn" else "Passed", check.message, check.evidence)
        for check in run_checks(run, task.create_subtask(0, 0.4))
    ]
    table = Table(
        "checks", "Checks", tuple(Field(title, "text") for title in ("Result", "Finding", "Evidence")), rows
    )
    if run.target_type == "survival":
        return (*iter_survival_diagnostics(run, task.create_subtask(0.4, 1)), table)
    if run.is_multiclass:
        return (table,)
    return (*plot_diagnostics(run, task.create_subtask(0.4, 1)), table)


def _has_terms(run: Run) -> bool:
    """A mixed model may have random terms alone."""
    return bool(run.request.terms)


def _with_multiclass(
    section: RunSection, build: Callable[[Run, Task], Sequence[Block]] | None = None
) -> RunSection:
    """Return `section` extended to multiclass runs, which get `build` if it is given."""
    build_multiclass = build or section.build
    return replace(
        section,
        build_single=lambda run, task: (build_multiclass if run.is_multiclass else section.build)(run, task),
        target_types=(*section.target_types, *MULTICLASS_TYPES),
    )


# The sections that a multiclass run has, by id. None means the same builder as for other runs.
_MULTICLASS_BUILDERS = {
    "overview": build_class_overview,
    "effects": build_class_effect_blocks,
    "coefficients": build_class_coefficient_blocks,
    **dict.fromkeys(("diagnostics", "model", "tuning", "explanations")),
}
_SECTIONS = (
    RunSection(
        "overview", "Overview", build_overview_blocks, build_grouped=groups.build_group_overview_blocks
    ),
    RunSection(
        "effects",
        "Effects",
        build_effect_blocks,
        lambda run: run.spec.family != "Baseline" and _has_terms(run),
        build_grouped=groups.build_group_effect_blocks,
    ),
    RunSection(
        "coefficients",
        "Coefficients",
        build_coefficient_blocks,
        lambda run: run.spec.compute_coefficients is not None,
        build_grouped=groups.build_group_coefficient_blocks,
    ),
    RunSection("survival", "Survival", build_survival_curve_blocks, target_types=("survival",)),
    RunSection("instruments", "Instruments", build_instrument_blocks, has_instruments),
    RunSection("fixed_effects", "Fixed effects", build_fixed_effect_blocks, has_fixed_effects),
    RunSection("curves", "Curves", lambda run, task: [build_ranking_table(run, task)], can_rank_curves),
    RunSection(
        "series",
        "Series",
        build_series_blocks,
        lambda run: run.fold_plan.time_column is not None,
        ("continuous", "binary"),
        build_grouped=build_series_blocks,
    ),
    RunSection(
        "diagnostics", "Diagnostics", build_diagnostic_blocks, build_grouped=groups.build_group_check_blocks
    ),
    RunSection("model", "Model", build_model_blocks),
    RunSection("tuning", "Tuning", build_tuning_blocks, lambda run: run.search is not None),
    RunSection(
        "explanations",
        "Explain",
        build_explanation_blocks,
        lambda run: run.target_type != "survival" and _has_terms(run),
    ),
)
RUN_SECTIONS = tuple(
    _with_multiclass(section, _MULTICLASS_BUILDERS[section.id])
    if section.id in _MULTICLASS_BUILDERS
    else section
    for section in _SECTIONS
)
