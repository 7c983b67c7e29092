"""Plots of predicted probabilities against a binary outcome."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.engine.diagnostics.classification_metrics import (
    CROSS_VALIDATED,
    TEST,
    TRAINING,
    ProbabilityCurves,
    ProbabilitySplit,
)
from regstudio.engine.diagnostics.confusion import THRESHOLD_GRID, ConfusionCurve
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Color, Figure, Line, Panel, Rule
from regstudio.plots.predictions import format_target_title

CurvesBySplit = Mapping[str, ProbabilityCurves]

_COLORS: dict[str, Color] = {TRAINING: "train", CROSS_VALIDATED: "train", TEST: "test"}
_UNIT_LIMITS = (-0.02, 1.02)
_HISTOGRAM_BIN_COUNT = 25
_ROC_CAPTION = "The nearer the top left corner, the better. The diagonal is guessing."
_CALIBRATION_CAPTION = "Rows in up to ten groups. True probabilities follow the diagonal."


def _build_lines(
    curves: CurvesBySplit, get_xy: Callable[[ProbabilityCurves], tuple[Floats, Floats]], markers: bool = False
) -> list[Line]:
    return [
        Line(*get_xy(curve), _COLORS.get(name, index), name, markers=markers)
        for index, (name, curve) in enumerate(curves.items())
    ]


def _build_unit_axis(title: str) -> Axis:
    return Axis(title, limits=_UNIT_LIMITS)


def _build_roc_panel(curves: CurvesBySplit) -> Panel:
    lines = _build_lines(curves, lambda curve: (curve.false_positive_rate, curve.recall))
    x, y = _build_unit_axis("False positive rate"), _build_unit_axis("True positive rate")
    return Panel(x, y, (Rule(0, slope=1), *lines))


def _build_calibration_panel(run: Run, curves: CurvesBySplit) -> Panel:
    lines = _build_lines(curves, lambda curve: (curve.mean_predicted, curve.mean_observed), markers=True)
    y = Axis(f"Share with {format_target_title(run)}")
    return Panel(Axis("Predicted probability"), y, (Rule(0, slope=1), *lines))


def plot_probability_comparison(
    runs: Sequence[Run], curves_by_run: Sequence[CurvesBySplit]
) -> tuple[Figure, ...]:
    """Return ROC and calibration figures with one line per run, from the first split of each."""
    curves = {
        run.name: curve
        for run, run_curves in zip(runs, curves_by_run, strict=True)
        for curve in list(run_curves.values())[:1]
    }
    return (
        Figure("roc", "ROC curves", (_build_roc_panel(curves),), f"Held-out rows. {_ROC_CAPTION}"),
        Figure(
            "calibration", "Calibration", (_build_calibration_panel(runs[0], curves),), _CALIBRATION_CAPTION
        ),
    )


def plot_probability_curves(run: Run, curves: CurvesBySplit) -> list[Figure]:
    """Return the ROC, precision-recall, calibration and gains figures. `curves` must not be empty."""
    prevalence = next(iter(curves.values())).prevalence
    precision_recall = Panel(
        _build_unit_axis("Recall (sensitivity)"),
        _build_unit_axis("Precision"),
        (Rule(prevalence), *_build_lines(curves, lambda curve: (curve.recall, curve.precision))),
    )
    gains = Panel(
        _build_unit_axis("Share of rows, most probable first"),
        _build_unit_axis("Share of positives found"),
        (Rule(0, slope=1), *_build_lines(curves, lambda curve: (curve.selected_fraction, curve.recall))),
    )
    note = " These are training rows, which flatter the model." * (TRAINING in curves)
    contents = (
        ("roc", "ROC curve", _build_roc_panel(curves), _ROC_CAPTION),
        (
            "precision_recall",
            "Precision and recall",
            precision_recall,
            "The nearer the top right corner, the better. "
            f"Guessing has a precision of {formatting.format_percent(prevalence, 1)}.",
        ),
        ("calibration", "Calibration", _build_calibration_panel(run, curves), _CALIBRATION_CAPTION),
        ("gains", "Cumulative gains", gains, _describe_gains(run, next(iter(curves.values())))),
    )
    return [Figure(figure_id, title, (panel,), text + note) for figure_id, title, panel, text in contents]


def _describe_gains(run: Run, curve: ProbabilityCurves) -> str:
    recall = formatting.format_percent(float(np.interp(0.2, curve.selected_fraction, curve.recall)))
    return f"The most probable 20 % of rows hold {recall} of those with {format_target_title(run)}."


def plot_class_histograms(run: Run, split_name: str, split: ProbabilitySplit) -> Figure:
    edges = np.histogram_bin_edges(split.predicted, _HISTOGRAM_BIN_COUNT, (0, split.predicted.max() or 1))
    lines = []
    for code, label in enumerate(run.classes or ("0", "1")):
        weights = (split.observed == code) * (1.0 if split.weights is None else split.weights)
        fractions = np.histogram(split.predicted, edges, weights=weights)[0] / weights.sum()
        x, y = np.repeat(edges, 2), np.pad(np.repeat(fractions, 2), 1)
        lines.append(Line(x, y, code, f"{run.request.target} = {label}"))
    panel = Panel(Axis(f"{split_name} probability"), Axis("Share of the class"), tuple(lines))
    caption = "The less the two classes overlap, the better the model tells them apart."
    return Figure("class_histograms", "Probabilities by actual class", (panel,), caption)


def plot_threshold_rates(curve: ConfusionCurve, threshold: float) -> Figure:
    thresholds = THRESHOLD_GRID[::2]
    labeled_rates = zip(
        ("Sensitivity", "Specificity", "Precision"), curve.compute_rates(thresholds), strict=True
    )
    lines = (Line(thresholds, rates, index, label) for index, (label, rates) in enumerate(labeled_rates))
    panel = Panel(_build_unit_axis("Threshold"), _build_unit_axis("Rate"), (*lines, Rule(threshold, True)))
    caption = "A lower threshold finds more positives and raises more false alarms."
    return Figure("threshold_rates", "Rates at each threshold", (panel,), caption)
