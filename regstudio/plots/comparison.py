"""Figures that compare several runs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.metric_labels import (
    METRIC_LABELS,
    format_metric_title,
    get_display_metric,
    is_higher_better,
)
from regstudio.engine.comparison.fold_errors import CONFIDENCE_LEVEL
from regstudio.engine.comparison.leaderboard import Leaderboard
from regstudio.engine.model_selection.learning_curve import LearningCurve
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID
from regstudio.plots.figure import Axis, Color, Figure, Intervals, Line, Mark, Panel
from regstudio.plots.predictions import build_actual_panel, build_residual_panel, iter_row_sets


def plot_scores(leaderboard: Leaderboard) -> Figure:
    metric = get_display_metric(leaderboard.best.target_type, leaderboard.scorer.metric)
    entries = [entry for entry in leaderboard.entries if entry.run.request.model != BASELINE_MODEL_ID]
    # Omit the baseline if its distance from the other scores would compress the axis.
    omit_baseline = (
        metric == "r2" and len(entries) > 1 and min(entry.intervals.r2[0] for entry in entries) > 0.3
    )
    if not omit_baseline:
        entries = list(leaderboard.entries)
    center = np.array([getattr(entry.run.metrics.cv, metric) for entry in entries])
    low, high = np.array([getattr(entry.intervals, metric) for entry in entries]).T
    tied = np.array([entry.is_tied_with_best for entry in entries])
    styles: tuple[tuple[Color, str], ...] = (
        ("train", "Tied with the best"),
        ("muted", "Behind"),
        ("outlier", "Out of date"),
    )
    current = np.array([entry.is_current for entry in entries])
    marks = tuple(
        Intervals(np.flatnonzero(mask).astype(float), center[mask], low[mask], high[mask], True, color, label)
        for mask, (color, label) in zip((tied, current & ~tied, ~current), styles, strict=True)
        if mask.any()
    )
    # Clip the axis so that one very low score does not compress the others.
    is_clipped = bool((low < -0.5).any() and (center > -0.3).any())
    use_log = not is_higher_better(metric) and bool(high.max() > 20 * low.min() > 0)
    x = Axis(f"Cross-validated {METRIC_LABELS[metric]}", use_log, limits=(-0.5, 1.0) if is_clipped else None)
    panel = Panel(x, Axis(categories=tuple(entry.run.name for entry in entries)), marks)
    caption = f"Whiskers are {formatting.format_percent(CONFIDENCE_LEVEL)} intervals." + (
        " The axis is cut at -0.5." if is_clipped else ""
    )
    if not is_higher_better(metric):
        caption += " Lower is better."
    if omit_baseline and len(entries) < len(leaderboard.entries):
        caption += " The mean, which scores about 0, is left out."
    return Figure("scores", "Scores with their uncertainty", (panel,), caption, full_width=True)


def plot_side_by_side(runs: Sequence[Run]) -> Figure:
    sets_by_run = [list(iter_row_sets(run, out_of_fold=run.cv_predicted is not None)) for run in runs]
    fits = [
        build_actual_panel(run, row_sets, run.name) for run, row_sets in zip(runs, sets_by_run, strict=True)
    ]
    residuals = [build_residual_panel(run, row_sets) for run, row_sets in zip(runs, sets_by_run, strict=True)]
    if len({run.request.target for run in runs}) == 1:
        errors = np.concatenate([row_set.residuals for row_sets in sets_by_run for row_set in row_sets])
        low, high = float(np.nanmin(errors)), float(np.nanmax(errors))
        limits = (low - 0.04 * (high - low), high + 0.04 * (high - low)) if high > low else None
        residuals = [replace(panel, y=Axis("Residual", limits=limits)) for panel in residuals]
    caption = "Cross-validated predictions, where a run has them, and their residuals on one scale."
    figure_id = " ".join(["side by side", *(run.id for run in runs)])
    return Figure(
        figure_id, "Fits side by side", (*fits, *residuals), caption, columns=len(runs), full_width=True
    )


def plot_learning_curves(runs: Sequence[Run], curves: Sequence[LearningCurve]) -> Figure:
    metric = runs[0].scorer.metric
    marks: list[Mark] = []
    for index, (run, curve) in enumerate(zip(runs, curves, strict=True)):
        marks += [
            Line(curve.train_sizes, curve.test_scores[metric], index, run.name, markers=True),
            Line(curve.train_sizes, curve.train_scores[metric], index, dashed=True),
        ]
    errors = np.concatenate([curve.test_scores[metric] for curve in curves])
    use_log = bool(np.fmax.reduce(errors) > 20 * np.fmin.reduce(errors) > 0)
    panel = Panel(
        Axis("Rows learnt from", is_integer=True),
        Axis(format_metric_title(metric), log=use_log),
        tuple(marks),
    )
    trend = "rising" if is_higher_better(metric) else "falling"
    caption = (
        "Solid: held-out rows; dashed: training rows. "
        f"If a solid line is still {trend}, more rows would help."
    )
    return Figure("learning", "Learning curves", (panel,), caption, full_width=True)
