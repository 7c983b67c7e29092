"""A multiclass run's overview: its confusion table, its curves per class and its accuracy in words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.class_views import list_class_views
from regstudio.engine.diagnostics.classification_metrics import (
    CROSS_VALIDATED,
    TEST,
    TRAINING,
    ProbabilityCurves,
    compute_probability_curves,
)
from regstudio.engine.inspection.model_outputs import compute_outputs
from regstudio.engine.metrics import Scores
from regstudio.engine.run import Run
from regstudio.models.outputs import Importance, find_output
from regstudio.plots.classes import build_class_roc_panel, plot_class_curves
from regstudio.plots.figure import Figure
from regstudio.plots.model_outputs import plot_importance
from regstudio.report.document import Block, Field, Paragraph, Table
from regstudio.report.scores import build_scores_table


def describe_classes(run: Run) -> str:
    """Return a noun phrase, such as "Sat, with the ordered classes Low < Medium < High"."""
    if run.target_type == "ordered":
        return f"{run.request.target}, with the ordered classes {' < '.join(run.classes)}"
    return f"{run.request.target}, with the classes {formatting.format_list(run.classes, len(run.classes))}"


def _get_split_name(run: Run) -> str:
    return CROSS_VALIDATED if run.metrics.cv else TEST if run.metrics.test else TRAINING


def compute_confusion_matrix(run: Run) -> Floats:
    """Return the weighted counts of actual × likeliest classes, on held-out rows if there are any."""
    rows = run.rows.test if _get_split_name(run) == TEST else run.rows.train
    predicted = run.predicted[rows] if run.cv_predicted is None else run.cv_predicted[0]
    is_scored, class_count = ~np.isnan(predicted[:, 0]), len(run.classes)
    cells = run.observed[rows[is_scored]].astype(int) * class_count + predicted[is_scored].argmax(axis=1)
    weights = run.context.get_weights(rows[is_scored]) if run.request.weights else None
    return np.bincount(cells, weights, class_count**2).reshape(class_count, -1).astype(float)


def build_confusion_table(run: Run) -> Table:
    counts, is_weighted = compute_confusion_matrix(run), bool(run.request.weights)
    fields = (
        Field(f"Actual {run.request.target}", "text"),
        *(Field(f"Predicted {name}", "number" if is_weighted else "count") for name in run.classes),
        Field("Total", "number" if is_weighted else "count"),
        Field("Correct", "percent", "The share of the class for which it is the likeliest one."),
    )
    convert = float if is_weighted else int
    rows = [
        (name, *map(convert, row), convert(row.sum()), float(row[index] / row.sum()) if row.any() else None)
        for index, (name, row) in enumerate(zip(run.classes, counts, strict=True))
    ]
    caption = (
        f"{_get_split_name(run)} {'cases' if run.request.frequency else 'rows'}"
        f"{f', weighted by {run.request.weights}' * is_weighted}. The predicted class is the likeliest one, "
        f"and {formatting.format_percent(float(np.trace(counts) / counts.sum()), 1)} are correct."
    )
    if unpredicted := [name for name, column in zip(run.classes, counts.T, strict=True) if not column.any()]:
        verb = "is" if len(unpredicted) == 1 else "are"
        caption += (
            f" {formatting.format_list(unpredicted)} {verb} never the likeliest, so "
            "read the probabilities too."
        )
    return Table("confusion", "Confusion table", fields, rows, caption)


def _get_curves_by_class(run: Run, task: Task) -> dict[int, ProbabilityCurves]:
    curves = task.map(
        lambda view, subtask: compute_probability_curves(view, subtask).get(_get_split_name(run)),
        list_class_views(run),
    )
    return {index: curve for index, curve in enumerate(curves) if curve}


def build_class_overview(run: Run, task: Task) -> tuple[Block, ...]:
    importance = find_output(compute_outputs(run, task), Importance)
    return (
        *(Paragraph(warning, "warning") for warning in run.warnings),
        build_scores_table(run),
        build_confusion_table(run),
        *plot_class_curves(run, _get_curves_by_class(run, task), _get_split_name(run)),
        *([plot_importance(run, importance)] if importance else []),
    )


def plot_class_comparison(runs: Sequence[Run], task: Task) -> Figure:
    panels = tuple(
        replace(build_class_roc_panel(run, _get_curves_by_class(run, task)), title=run.name) for run in runs
    )
    caption = "Each class against the rest. The nearer the top left corner, the better."
    return Figure("roc", "ROC curves", panels, caption, min(len(panels), 2), full_width=True)


def describe_class_accuracy(run: Run, scores: Scores) -> str:
    """Return a predicate for "the model", which compares it with always naming the commonest class."""
    fractions = _compute_class_fractions(run)
    accuracy, baseline = (formatting.format_percent(value, 1) for value in (scores.accuracy, fractions.max()))
    return (
        f"names the right class of {run.request.target} in {accuracy} of cases, "
        f"against {baseline} for always "
        f"naming the commonest, {run.classes[int(fractions.argmax())]}"
    )


def compute_base_log_loss(run: Run) -> float:
    fractions = _compute_class_fractions(run)
    return float(-fractions @ np.log(fractions))


def _compute_class_fractions(run: Run) -> Floats:
    totals = np.bincount(run.observed[run.rows.train].astype(int), run.context.get_weights(run.rows.train))
    fractions: Floats = totals / totals.sum()
    return fractions
