"""The scores and effects that moved when a run was refitted to newer data."""

import math

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.evaluation.effect_changes import MAX_GROUPS, EffectChange, compare_effects
from regstudio.engine.run import Run
from regstudio.report.document import Field, Paragraph, Table
from regstudio.report.evaluation import describe_truncation, format_flag
from regstudio.report.outcome import describe_outcome
from regstudio.report.run_diff import build_scores_table, describe_change

_MAX_EFFECTS = 60


def build_refit_blocks(before: Run, after: Run, task: Task) -> list[Paragraph | Table]:
    changes = compare_effects(before, after, task)
    blocks: list[Paragraph | Table] = [
        Paragraph(
            f"Refitted to {formatting.format_count(after.rows.used_count, 'row')}. The earlier run, on "
            f"{before.rows.used_count:,}, is kept as '{before.name}'. {describe_change(before, after)}"
        )
    ]
    if changes:
        blocks += [Paragraph(_describe_moved_effects(after, changes)), _build_effects_table(after, changes)]
    return [*blocks, build_scores_table(before, after)]


def _get_effect_unit(run: Run) -> tuple[int, str]:
    """Return the factor by which effects are displayed, and the clause that names their unit."""
    return (100, ", in percentage points") if describe_outcome(run).is_probability else (1, "")


def _describe_moved_effects(run: Run, changes: list[EffectChange]) -> str:
    if not (moved := [change for change in changes if change.has_moved]):
        return "No effect moved by more than chance explains."
    descriptions, (factor, unit) = [], _get_effect_unit(run)
    for change in moved:
        details = ", ".join(filter(None, [change.scope, change.contrast * (change.contrast != "slope")]))
        values = " to ".join(
            formatting.format_number(factor * value, 3) for value in (change.before, change.after)
        )
        descriptions.append(f"{change.predictor}{f' ({details})' * bool(details)} from {values}")
    return (
        f"Effects that moved by more than chance explains{unit}: {formatting.format_list(descriptions, 4)}."
    )


def _build_effects_table(run: Run, changes: list[EffectChange]) -> Table:
    outcome, (factor, unit) = describe_outcome(run), _get_effect_unit(run)
    fields = (
        Field(", ".join(filter(None, [run.request.by, "Class" * run.is_multiclass])), "text"),
        Field("Predictor", "text"),
        Field("Change", "text", "One unit more, or one level instead of another."),
        Field("Before"),
        Field("After"),
        Field(
            "Moved", "text", "Whether the difference is beyond chance, allowing for the number of effects."
        ),
    )
    rows = [
        (
            change.scope,
            change.predictor,
            "per unit" if change.contrast == "slope" else change.contrast,
            factor * change.before,
            factor * change.after,
            formatting.MISSING if math.isnan(change.z) else format_flag(change.has_moved),
        )
        for change in changes[:_MAX_EFFECTS]
    ]
    captions = (
        "Hazard ratios." if outcome.is_hazard else f"The average change in {outcome.noun}{unit}.",
        f"Only the {MAX_GROUPS} largest groups are compared." * (len(run.groups) > MAX_GROUPS),
        describe_truncation(changes, "effects", _MAX_EFFECTS),
    )
    table = Table("changed_effects", "Effects", fields, rows, " ".join(filter(None, captions)))
    return table if fields[0].title else table.with_columns(range(1, len(fields)))
