"""Survival curves, hazard ratios and the diagnostics of a survival run."""

from collections.abc import Mapping, Sequence

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.engine.inference.survival import BaselineHazard, GroupCurves, ProportionalHazards
from regstudio.engine.prediction.survival import predict_survival
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Band, Color, Figure, Intervals, Line, Mark, Panel, Points, Rule
from regstudio.solvers.survival.kaplan_meier import KaplanMeier

_MAX_STEPS = 400
_MAX_TERMS, _MAX_PANELS = 30, 6
_SURVIVAL_AXIS = Axis("Share without the event", limits=(0.0, 1.02))
# Ratios beyond this factor, as from a monotone likelihood, would flatten all others.
_MAX_RATIO = 1e6


def _select_steps(step_count: int) -> Ints:
    return np.unique(np.linspace(0, step_count - 1, min(step_count, _MAX_STEPS)).round().astype(np.intp))


def _to_step_path(times: Floats, *curves: Floats) -> list[Floats]:
    """Return the vertices of right-continuous step functions that start at 1: the times, then each curve."""
    indices = _select_steps(len(times))
    paths = (np.repeat(np.append(1.0, curve[indices]), 2)[:-1] for curve in curves)
    return [np.append(0.0, np.repeat(times[indices], 2)), *paths]


def _build_curve_marks(curve: KaplanMeier, level: float | None, color: Color, label: str) -> list[Mark]:
    """Return the curve, preceded by its confidence band unless `level` is None."""
    times, survival, lower, upper = _to_step_path(
        curve.times, curve.survival, *curve.compute_band(level or 0)
    )
    is_defined = ~np.isnan(lower)
    band = Band(times[is_defined], lower[is_defined], upper[is_defined], color)
    return [*([band] if level else []), Line(times, survival, color, label)]


def plot_kaplan_meier(run: Run, curve: KaplanMeier, level: float | None) -> Figure:
    marks = (*_build_curve_marks(curve, level, "fit", ""), Rule(0.5))
    band_text = f", with its {100 * level:g} % confidence band" if level else ""
    caption = f"The share of rows still without the event at each time{band_text}. " + (
        "It crosses 0.5 at the median."
        if (curve.survival <= 0.5).any()
        else "It stays above 0.5, so the median is not reached."
    )
    panel = Panel(Axis(run.request.target), _SURVIVAL_AXIS, marks)
    return Figure("kaplan_meier", "Kaplan–Meier curve", (panel,), caption)


def plot_group_curves(run: Run, groups: GroupCurves, level: float | None) -> Figure:
    level = level if len(groups.curves) <= 2 else None
    marks = [
        mark
        for index, (label, curve) in enumerate(groups.curves.items())
        for mark in _build_curve_marks(curve, level, index, label)
    ]
    caption = "As observed, with no adjustment for the other predictors."
    if groups.log_rank:
        caption += f" Log-rank p: {formatting.format_p_value(groups.log_rank.p_value)}."
    panel = Panel(Axis(run.request.target), _SURVIVAL_AXIS, tuple(marks))
    return Figure(
        f"kaplan_meier_{groups.column}", f"Kaplan–Meier curves by {groups.column}", (panel,), caption
    )


def plot_predicted_curves(
    run: Run, figure_id: str, title: str, hazard: BaselineHazard, risks: Mapping[str, float], caption: str
) -> Figure:
    """Plot one curve per relative risk in `risks`, which is keyed by the legend's label."""
    times = hazard.times[_select_steps(len(hazard.times))]
    path_times, *paths = _to_step_path(times, *predict_survival(hazard, np.array([*risks.values()]), times))
    marks = tuple(
        Line(path_times, path, index, label)
        for index, (label, path) in enumerate(zip(risks, paths, strict=True))
    )
    y_axis = Axis("Chance of no event yet", limits=_SURVIVAL_AXIS.limits)
    return Figure(figure_id, title, (Panel(Axis(run.request.target), y_axis, marks),), caption)


def plot_hazard_ratios(labels: Sequence[str], ratios: Floats, level: float) -> Figure | None:
    """Return a forest plot. `ratios` has one column per label: the estimate and its two limits."""
    indices = np.flatnonzero(((ratios > 1 / _MAX_RATIO) & (ratios < _MAX_RATIO)).all(axis=0))
    if not len(indices):
        return None
    indices = np.sort(indices[np.argsort(-np.abs(np.log(ratios[0, indices])), kind="stable")[:_MAX_TERMS]])
    center, lower, upper = ratios[:, indices]
    marks = (Rule(1.0, vertical=True), Intervals(np.arange(len(indices), dtype=float), center, lower, upper))
    caption = (
        f"Right of 1, the event comes sooner; left of 1, later. Where the {100 * level:g} % interval "
        "crosses 1, the direction is uncertain."
    )
    if len(indices) < len(labels):
        caption += f" It shows {len(indices)} of {len(labels):,} terms: the largest finite ratios."
    terms = Axis(categories=tuple(labels[index] for index in indices.tolist()))
    return Figure(
        "hazard_ratios", "Hazard ratios", (Panel(Axis("Hazard ratio", log=True), terms, marks),), caption
    )


def plot_schoenfeld_residuals(run: Run, result: ProportionalHazards) -> Figure:
    """Plot the coefficients over time, for the terms with the smallest p-values."""
    design, slopes = run.pipeline.design, run.inference.slopes
    terms = sorted(
        (term for term in design.terms if term.name in result.tests),
        key=lambda term: result.tests[term.name].p_value,
    )
    panels = []
    for column in [column for term in terms for column in term.columns][:_MAX_PANELS]:
        estimates, margins = result.bin_estimates[:, column], 2 * result.bin_errors[:, column]
        marks = (
            Rule(float(slopes[column])),
            Intervals(
                result.bin_times, estimates, estimates - margins, estimates + margins, horizontal=False
            ),
        )
        panels.append(Panel(Axis(run.request.target), Axis("Log hazard ratio"), marks, design.names[column]))
    caption = (
        "Mean scaled Schoenfeld residuals per period, ± 2 standard errors. Under proportional hazards they "
        "scatter around the line, which is the fitted coefficient."
    )
    return Figure(
        "schoenfeld", "Effects over time", tuple(panels), caption, min(len(panels), 3), full_width=True
    )


def plot_deviance_residuals(run: Run, residuals: Floats) -> Figure:
    rows = run.rows.train
    marks = (Rule(0.0), Points(np.log(run.predicted[rows]), residuals, rows))
    panel = Panel(Axis("Log relative risk"), Axis("Deviance residual"), marks)
    caption = "Rows far above 0 had the event much sooner than expected; those far below lasted longer."
    return Figure("deviance_residuals", "Deviance residuals", (panel,), caption)
