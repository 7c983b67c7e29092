"""Comparison of the scores and coefficients of a run and its refit."""

import numpy as np

from regstudio.core.metric_labels import METRIC_LABELS, format_metric_value
from regstudio.core.task import Task
from regstudio.engine.inference import compute_coefficients
from regstudio.engine.run import Run
from regstudio.report.document import Block, Cell, Field, Table
from regstudio.report.scores import (
    get_headline_metrics,
    get_metric_fields,
    get_metric_values,
    get_table_metrics,
)

_MAX_TERMS = 200


def _select_metric_run(before: Run, after: Run) -> Run:
    """Return the run whose metrics both runs have. A binary run also has the continuous ones."""
    return before if (before.target_type, after.target_type) == ("continuous", "binary") else after


def describe_change(before: Run, after: Run) -> str:
    old, new = before.metrics.cv, after.metrics.cv
    kind = "Cross-validated" if old and new else "Training"
    if not (old and new):
        old, new = before.metrics.train, after.metrics.train
    caveat = "" if before.request.weights == after.request.weights else " (the weights differ)"
    caveat = caveat if has_same_rows(before, after) else " (the rows differ)"
    score, loss = get_headline_metrics(_select_metric_run(before, after))

    def format_change(metric: str) -> str:
        return " to ".join(format_metric_value(metric, getattr(scores, metric)) for scores in (old, new))

    if score == loss:
        return f"{kind} {METRIC_LABELS[score]} went from {format_change(score)}{caveat}."
    return (
        f"{kind} {METRIC_LABELS[score]} went from {format_change(score)}, "
        f"and {METRIC_LABELS[loss]} from {format_change(loss)}{caveat}."
    )


def has_same_rows(before: Run, after: Run) -> bool:
    return np.array_equal(before.rows.train, after.rows.train)


def build_change_blocks(before: Run, after: Run, task: Task) -> tuple[Block, ...]:
    return (
        build_scores_table(before, after),
        *filter(None, [_build_coefficient_table(before, after, task)]),
    )


def build_scores_table(before: Run, after: Run) -> Table:
    metrics = get_table_metrics(_select_metric_run(before, after))
    rows: list[tuple[Cell, ...]] = []
    for title, split in (("Cross-validated", "cv"), ("Test", "test"), ("Training", "train")):
        for stage, run in (("before", before), ("after", after)):
            if scores := getattr(run.metrics, split):
                row_count = len(run.rows.test if split == "test" else run.rows.train)
                rows.append((f"{title}, {stage}", row_count, *get_metric_values(scores, metrics)))
    caption = (
        ""
        if has_same_rows(before, after)
        else ("The rows differ, so a better score may only mean that the hard rows are gone.")
    )
    fields = (Field("Scored on", "text"), Field("Rows", "count"), *get_metric_fields(metrics))
    return Table("changed_scores", f"Scores, against {before.name}", fields, rows, caption)


def _compute_estimates(run: Run, task: Task) -> tuple[str, dict[str, float]]:
    """Return a key for the coefficients' scale (target transform and link), and the estimates by term."""
    if (coefficients := compute_coefficients(run, task)) is None:
        return "", {}
    return f"{run.request.target_transform} {coefficients.link}", dict(
        zip(coefficients.labels, coefficients.estimate.tolist(), strict=True)
    )


def _build_coefficient_table(before: Run, after: Run, task: Task) -> Table | None:
    (old_scale, old), (new_scale, new) = _compute_estimates(before, task), _compute_estimates(after, task)
    if not (old and new) or old_scale != new_scale:
        return None
    terms = list(old | new)
    rows = [
        (term, old.get(term), new.get(term), _compute_relative_change(old.get(term), new.get(term)))
        for term in terms[:_MAX_TERMS]
    ]
    fields = (Field("Term", "text"), Field("Before"), Field("After"), Field("Change", "percent"))
    caption = f"The first {_MAX_TERMS} of {len(terms):,} terms." if len(terms) > _MAX_TERMS else ""
    return Table("changed_coefficients", "Coefficients", fields, rows, caption)


def _compute_relative_change(old: float | None, new: float | None) -> float | None:
    # Adding zero turns the -0.0 of rounding into 0.0.
    return round((new - old) / abs(old), 3) + 0.0 if old and new is not None else None
