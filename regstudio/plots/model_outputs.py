"""A figure for each kind of output that a model can offer."""

import numpy as np

from regstudio.core import formatting
from regstudio.engine.run import Run
from regstudio.models.outputs import Curve, Importance, MarkedRows, ReferenceFits, RowWeights, Tube
from regstudio.plots.figure import Axis, Band, Bars, Figure, Line, Mark, Panel, Points, Rule
from regstudio.plots.predictions import build_actual_panel, format_target_title, iter_row_sets

_MAX_BARS = 20
_MAX_LABELS = 8
_MAX_MARKERS = 30


def plot_curve(curve: Curve) -> Figure:
    """Plot `curve`, labeling the `_MAX_LABELS` series of largest magnitude and graying the rest."""
    magnitudes = {name: np.abs(np.nan_to_num(values)).max(initial=0) for name, values in curve.series.items()}
    labeled = set(sorted(magnitudes, key=magnitudes.__getitem__, reverse=True)[:_MAX_LABELS])
    marks: list[Mark] = []
    if unlabeled := [
        np.append(values, np.nan) for name, values in curve.series.items() if name not in labeled
    ]:
        marks.append(
            Line(
                np.tile(np.append(curve.x, np.nan), len(unlabeled)),
                np.concatenate(unlabeled),
                "muted",
                translucent=True,
            )
        )
    for index, name in enumerate(name for name in curve.series if name in labeled):
        label, markers = name if len(labeled) > 1 else "", len(labeled) <= 2 and len(curve.x) <= _MAX_MARKERS
        marks.append(Line(curve.x, curve.series[name], index, label, markers=markers))
    if curve.selected_x is not None:
        marks.append(Rule(curve.selected_x, vertical=True, label="This fit"))
    if curve.reference:
        marks.append(Rule(curve.reference[1], label=curve.reference[0]))
    x = Axis(curve.x_label, log=curve.log_x, is_integer=bool(np.all(curve.x == np.round(curve.x))))
    panel = Panel(x, Axis(curve.y_label, log=curve.log_y), tuple(marks))
    return Figure(f"curve {curve.title}", curve.title, (panel,), curve.caption)


def plot_importance(run: Run, importance: Importance) -> Figure:
    terms = run.pipeline.design.terms
    totals = np.array([importance.values[list(term.columns)].sum() for term in terms])
    top = np.argsort(-totals, kind="stable")[:_MAX_BARS]
    bars = Bars(np.arange(len(top), dtype=float), totals[top], horizontal=True)
    panel = Panel(
        Axis(importance.measure), Axis(categories=tuple(terms[index].name for index in top)), (bars,)
    )
    note = f" The top {len(top)} of {len(terms):,} are shown." if len(top) < len(terms) else ""
    caption = f"The model's own measure. Shuffling each predictor can rank them differently.{note}"
    return Figure("importance", "Importance", (panel,), caption)


def plot_row_weights(run: Run, weights: RowWeights) -> Figure:
    train = run.rows.train
    points = Points(run.observed[train] - run.predicted[train], weights.values, train)
    panel = Panel(Axis(f"Residual of {format_target_title(run)}"), Axis("Weight in the fit"), (points,))
    return Figure(
        "row_weights", "Row weights", (panel,), "Rows with a low weight have little pull on the fit."
    )


def plot_marked_rows(run: Run, marked: MarkedRows, tube: Tube | None) -> Figure:
    row_sets = list(iter_row_sets(run, marked, out_of_fold=False))
    panel = build_actual_panel(run, row_sets)
    if tube:
        fitted = run.get_uncorrected_predictions()[run.rows.train]
        x = np.linspace(fitted.min(), fitted.max(), 50)
        center = run.pipeline.target_transform.transform(x) if run.pipeline.target_transform else x
        x = run.pipeline.retransform(center)
        low, high = (run.pipeline.to_original_units(center + side * tube.half_width) for side in (-1, 1))
        panel = Panel(panel.x, panel.y, (Band(x, low, high, label=tube.label), *panel.marks))
    percentage = formatting.format_percent(float(marked.mask.mean()))
    return Figure(
        "marked_rows",
        marked.marked_label,
        (panel,),
        f"{int(marked.mask.sum()):,} of the training rows ({percentage}).",
    )


def plot_reference_fits(run: Run, reference_fits: ReferenceFits, marked: MarkedRows | None) -> Figure:
    """Plot each reference fit's predictions against the run's, for runs with several predictors."""
    train, panels = run.rows.train, []
    for label, predictor in reference_fits.predictors.items():
        predictions = np.full(run.rows.total_count, np.nan)
        predictions[train] = run.pipeline.retransform(predictor(run.training_data.x))
        row_sets = [
            row_set for row_set in iter_row_sets(run, marked, out_of_fold=False) if row_set.color != "test"
        ]
        points = (
            Points(row_set.predicted, predictions[row_set.rows], row_set.rows, row_set.color, row_set.label)
            for row_set in row_sets
        )
        panels.append(Panel(Axis("This fit"), Axis(label), (*points, Rule(0, slope=1))))
    caption = f"Predicted {format_target_title(run)}: the fits disagree about rows off the diagonal."
    return Figure(
        "rivals",
        reference_fits.title,
        tuple(panels),
        caption,
        columns=min(len(panels), 4),
        full_width=len(panels) > 1,
    )
