"""Figures of a multiclass run, with one color per class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from regstudio.data.level_order import find_level_order
from regstudio.engine.diagnostics.classification_metrics import ProbabilityCurves
from regstudio.engine.effects import EffectTable
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Band, Figure, Intervals, Line, Mark, Panel, Rule

_UNIT_LIMITS = (-0.02, 1.02)
# In units of the spacing between levels.
_DODGE_WIDTH = 0.3
# More bands than this would hide the lines.
_MAX_BANDS = 6


def plot_class_probabilities(run: Run, means_by_predictor: Sequence[Sequence[EffectTable]]) -> Figure:
    """Plot one panel per predictor, given its adjusted probabilities for each class."""
    columns = min(2 if len(means_by_predictor) <= 4 else 3, len(means_by_predictor))
    tops = np.concatenate(
        [
            np.fmax(means.estimates.estimate, means.estimates.ci_high)
            for row in means_by_predictor
            for means in row
        ]
    )
    limits = -0.02, min(1.08 * float(np.nanmax(tops, initial=0.1)), 1.02)
    panels = tuple(
        replace(
            _build_probability_panel(run, row),
            y=Axis("" if index % columns else "Probability", limits=limits),
        )
        for index, row in enumerate(means_by_predictor)
    )
    first = means_by_predictor[0][0]
    caption = (
        f"The probability of each class of {run.request.target} as one predictor changes "
        "and the others are held fixed"
    )
    if first.model.method != "none" and len(run.classes) <= _MAX_BANDS:
        kind = "resampling" if first.model.method == "resampling" else "confidence"
        caption += f", with its {100 * first.level:g} % {kind} interval"
    caption += "."
    if any(row[0].grid.averaged for row in means_by_predictor):
        caption += " The levels of other categories count equally."
    figure_id = ":".join(["class_probabilities", *[first.predictor.name] * (len(panels) == 1)])
    return Figure(figure_id, "Class probabilities", panels, caption, columns, full_width=True)


def _build_probability_panel(run: Run, means_by_class: Sequence[EffectTable]) -> Panel:
    focal, values = means_by_class[0].predictor, means_by_class[0].values
    order = np.arange(len(values))
    labels = list(map(focal.format_value, values)) if focal.is_categorical else []
    if labels and (ordered_labels := find_level_order(focal.column, labels)):
        order = np.array(list(map(labels.index, ordered_labels)))
    marks: list[Mark] = []
    for index, (name, means) in enumerate(zip(run.classes, means_by_class, strict=True)):
        center, lower, upper = (
            array[order]
            for array in (means.estimates.estimate, means.estimates.ci_low, means.estimates.ci_high)
        )
        x, label = values, f"{run.request.target} = {name}"
        if focal.is_categorical:
            x = np.arange(len(values), dtype=np.float64) + _DODGE_WIDTH * (
                (index + 0.5) / len(run.classes) - 0.5
            )
        if len(run.classes) <= _MAX_BANDS:
            marks.append(
                Intervals(x, center, lower, upper, horizontal=False, color=index)
                if focal.is_categorical
                else Band(x, lower, upper, index)
            )
        marks.append(Line(x, center, index, label, markers=focal.is_categorical))
    if focal.is_categorical:
        x_axis = Axis(focal.name, categories=tuple(labels[index] for index in order))
    else:
        x_axis = Axis(focal.name, dates=focal.column.kind == "datetime", is_integer=focal.is_integer)
    return Panel(x_axis, Axis(), tuple(marks))


def build_class_roc_panel(run: Run, curves: Mapping[int, ProbabilityCurves]) -> Panel:
    """`curves` is keyed by class index."""
    lines = (
        Line(curve.false_positive_rate, curve.recall, index, run.classes[index])
        for index, curve in curves.items()
    )
    x, y = Axis("False positive rate", limits=_UNIT_LIMITS), Axis("True positive rate", limits=_UNIT_LIMITS)
    return Panel(x, y, (Rule(0, slope=1), *lines))


def plot_class_curves(run: Run, curves: Mapping[int, ProbabilityCurves], split_name: str) -> list[Figure]:
    lines = (
        Line(curve.mean_predicted, curve.mean_observed, index, run.classes[index], markers=True)
        for index, curve in curves.items()
    )
    calibration = Panel(Axis("Predicted probability"), Axis("Share in the class"), (Rule(0, slope=1), *lines))
    roc_caption = (
        f"{split_name} rows, each class against the rest. The nearer the top left corner, the better."
    )
    calibration_caption = f"{split_name} rows in up to ten groups. True probabilities follow the diagonal."
    return [
        Figure("roc", "ROC curves", (build_class_roc_panel(run, curves),), roc_caption),
        Figure("calibration", "Calibration", (calibration,), calibration_caption),
    ]
