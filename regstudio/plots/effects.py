"""Effect plots: adjusted means in the data's units, with bands, partial residuals and one line per group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.engine.effects import EffectTable, PartialResiduals
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Band, Color, Figure, Intervals, Line, Mark, Panel, Points
from regstudio.plots.predictions import format_target_title

_MAX_LINES = 10
_MAX_RANGE_MULTIPLE = 2
_MAX_OVERVIEW_POINTS = 400
# In units of the spacing between levels.
_DODGE_WIDTH, _JITTER_WIDTH = 0.3, 0.3


def format_response_title(run: Run) -> str:
    if run.target_type == "survival":
        return "Relative hazard"
    return f"Probability of {format_target_title(run)}" if run.classes else run.request.target


def plot_effect(run: Run, means: EffectTable, residuals: PartialResiduals | None) -> Figure:
    """Plot the adjusted means of one predictor, with one line per group of `means`."""
    names = [predictor.name for predictor in means.grid.by]
    title = f"Effect of {means.predictor.name}" + (f" by {' and '.join(names)}" if names else "")
    caption = _describe_marks(means, residuals is not None)
    if names and run.target_type != "survival":
        caption += " Lines that are not parallel show that the effect differs between groups."
    if len(means.grid.groups) > _MAX_LINES:
        caption += f" The first {_MAX_LINES} of {len(means.grid.groups):,} groups are shown."
    figure_id = ":".join(["effect", means.predictor.name, *names])
    return Figure(figure_id, title, (_build_panel(run, means, residuals),), caption, full_width=True)


def plot_effects_overview(run: Run, effects: Sequence[tuple[EffectTable, PartialResiduals | None]]) -> Figure:
    """Plot several predictors on one vertical scale, so that their effects compare."""
    panels = [
        _build_panel(run, means, residuals and residuals.take_first(_MAX_OVERVIEW_POINTS))
        for means, residuals in effects
    ]
    values = np.concatenate(
        [means.estimates.estimate for means, _ in effects]
        + [
            np.nanquantile(mark.y, [0.005, 0.995])
            for panel in panels
            for mark in panel.marks
            if isinstance(mark, Points) and np.isfinite(mark.y).any()
        ]
    )
    values, limits, is_truncated = values[np.isfinite(values)], None, False
    if len(panels) > 1 and run.target_type == "continuous":
        # One curve that extrapolates far beyond the target's range would flatten all the others.
        observed = run.rows.take_train(run.observed)
        is_near = np.abs(values - observed.mean()) <= _MAX_RANGE_MULTIPLE * np.ptp(observed)
        if is_truncated := bool(is_near.any() and not is_near.all()):
            values = values[is_near]
    if len(panels) > 1 and len(values) and (margin := 0.08 * np.ptp(values)):
        limits = float(values.min() - margin), float(values.max() + margin)
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    panels = [
        replace(panel, y=Axis("" if index % columns else panel.y.title, limits=limits))
        for index, panel in enumerate(panels)
    ]
    caption = _describe_marks(effects[0][0], effects[0][1] is not None)
    if len(effects) > 1:
        caption = f"Largest effect first. {caption} The others are at typical values, as in the findings."
    if is_truncated:
        caption += " The axis is cut where a curve goes far beyond the data."
    return Figure("effects", "Effect of each predictor", tuple(panels), caption, columns, full_width=True)


def _describe_marks(means: EffectTable, has_residuals: bool) -> str:
    text = "The prediction as one predictor changes and the others are held fixed"
    if means.model.method != "none":
        kind = {"resampling": "resampling", "posterior": "credible"}.get(means.model.method, "confidence")
        text += f", with its {100 * means.level:g} % {kind} interval"
    return text + (
        ". Dots are rows, adjusted for the other predictors (partial residuals)." if has_residuals else "."
    )


def _build_panel(run: Run, means: EffectTable, residuals: PartialResiduals | None) -> Panel:
    focal, size, estimates = means.predictor, means.group_size, means.estimates
    values, line_count = means.values[:size], min(len(means.grid.groups), _MAX_LINES)
    points: list[Mark] = []
    marks: list[Mark] = []
    for index, group in enumerate(means.grid.groups[:line_count]):
        rows = slice(index * size, (index + 1) * size)
        center, lower, upper = estimates.estimate[rows], estimates.ci_low[rows], estimates.ci_high[rows]
        color: Color = index if means.grid.by else "fit"
        pairs = zip(means.grid.by, group, strict=True)
        label = ", ".join(f"{key.name} = {key.format_value(value)}" for key, value in pairs)
        shift = _DODGE_WIDTH * (index - (line_count - 1) / 2) / line_count
        if focal.is_categorical:
            positions = np.arange(size, dtype=np.float64) + shift
            marks += [Line(positions, center, color, label, markers=True)] if label else []
            marks.append(Intervals(positions, center, lower, upper, horizontal=False, color=color))
        else:
            marks += [Band(values, lower, upper, color), Line(values, center, color, label)]
        if residuals is not None and (mask := residuals.group_indices == index).any():
            x = residuals.values[mask]
            if focal.is_categorical:
                jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(x)) * _JITTER_WIDTH / line_count
                x = np.searchsorted(values, x) + shift + jitter
            point_color: Color = color if label else "muted"
            intensity = np.full(len(x), 0.25) if label else None
            points.append(
                Points(x, residuals.adjusted[mask], residuals.rows[mask], point_color, intensity=intensity)
            )
    if focal.is_categorical:
        x_axis = Axis(focal.name, categories=tuple(map(focal.format_value, values)))
    else:
        x_axis = Axis(focal.name, dates=focal.column.kind == "datetime", is_integer=focal.is_integer)
    return Panel(x_axis, Axis(format_response_title(run)), (*points, *marks))
