"""Model explanation figures: importance, partial dependence, Shapley values and profiles."""

from collections.abc import Sequence

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.metric_labels import METRIC_LABELS, is_higher_better
from regstudio.engine.inspection.explain import PERMUTATION_COUNT, Importances, PartialDependence
from regstudio.engine.inspection.shapley import Contributions
from regstudio.engine.inspection.what_if import ResponseCurve, ResponseProfile
from regstudio.engine.prediction.feature_summary import FeatureSummary
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Band, Bars, Cells, Figure, Intervals, Line, Mark, Panel, Points, Rule
from regstudio.plots.predictions import format_target_title

_MAX_BARS = 20
# Markers show that a curve through so few values is only evaluated at those values.
_MAX_MARKED_VALUES = 12
_MAX_CONTRIBUTIONS = 12
_MAX_ICE_CURVES = 40


def format_prediction_title(run: Run) -> str:
    if run.target_type == "survival":
        return "Relative risk"
    return f"{'Probability of' if run.classes else 'Predicted'} {format_target_title(run)}"


def format_importance_title(importances: Importances) -> str:
    return (
        f"{'Fall' if is_higher_better(importances.metric) else 'Rise'} in {METRIC_LABELS[importances.metric]}"
    )


def plot_permutation_importance(importances: Importances) -> Figure:
    names, mean, std = (
        values[:_MAX_BARS] for values in (importances.names, importances.mean, importances.std)
    )
    positions = np.arange(len(names), dtype=float)
    marks = (
        Bars(positions, np.asarray(mean), horizontal=True),
        Intervals(positions, np.asarray(mean), np.subtract(mean, std), np.add(mean, std), color="reference"),
    )
    used_count, available_count = importances.used_row_count, importances.available_row_count
    sample_prefix = f"{used_count:,} of the" if used_count != available_count else ""
    if importances.uses_test_rows:
        rows = f"{sample_prefix or 'the'} {formatting.format_count(available_count, 'test row')}"
    else:
        rows = (
            f"{sample_prefix or 'all'} {available_count:,} rows, each predicted by a fit that did not see it"
        )
    metric = importances.metric
    verb = "falls" if is_higher_better(metric) else "rises"
    caption = (
        f"How far {METRIC_LABELS[metric]} {verb} when a predictor is shuffled, on {rows}. "
        f"Whiskers are one standard deviation over {PERMUTATION_COUNT} shuffles."
    )
    for group in importances.joint_groups:
        caption += (
            f" {formatting.format_list(group)} are nearly collinear, so they are shuffled together "
            "and share one value."
        )
    if len(importances.names) > len(names):
        caption += f" The top {len(names)} of {len(importances.names)} are shown."
    if importances.skipped_count:
        skipped_count = importances.skipped_count
        caption += f" The {skipped_count:,} predictors least correlated with the prediction were not tried."
    panel = Panel(Axis(format_importance_title(importances)), Axis(categories=tuple(names)), marks)
    return Figure("permutation_importance", "Permutation importance", (panel,), caption)


def plot_partial_dependence(run: Run, curves: Sequence[PartialDependence]) -> Figure:
    ice_curves = [curve.individual[:_MAX_ICE_CURVES] for curve in curves]
    limits = _compute_padded_limits(
        np.concatenate([values.ravel() for values in (*ice_curves, *(c.average for c in curves))])
    )
    columns = 2 if len(curves) == 4 else min(3, len(curves))
    panels: list[Panel] = []
    for curve, individual in zip(curves, ice_curves, strict=True):
        axis, x = _build_predictor_axis(curve.predictors[0], curve.grids[0])
        separators = np.full((len(individual), 1), np.nan)
        lines = Line(
            np.tile(np.append(x, np.nan), len(separators)),
            np.hstack([individual, separators]).ravel(),
            "train",
            translucent=True,
        )
        mean = Line(x, curve.average, markers=bool(axis.categories) or len(x) <= _MAX_MARKED_VALUES)
        y = Axis("" if len(panels) % columns else format_prediction_title(run), limits=limits)
        panels.append(Panel(axis, y, (lines, mean)))
    caption = (
        f"The prediction as one predictor changes and the others stay as they are. The bold line averages "
        f"{_describe_averaged_rows(run, curves[0])}; the faint lines are {len(ice_curves[0])} of them."
    )
    return Figure(
        "partial_dependence", "Partial dependence", tuple(panels), caption, columns, len(panels) > 1
    )


def plot_response_surface(run: Run, surface: PartialDependence) -> Figure:
    axes, extent = [], []
    for predictor, grid in zip(surface.predictors, surface.grids, strict=True):
        steps = np.diff(grid)
        if predictor.level_codes is None and len(steps) and np.allclose(steps, steps[0]):
            axes.append(_build_predictor_axis(predictor, grid)[0])
            extent += [float(grid[0] - steps[0] / 2), float(grid[-1] + steps[0] / 2)]
        else:
            axes.append(Axis(predictor.name, categories=tuple(map(predictor.format_value, grid))))
            extent += [-0.5, len(grid) - 0.5]
    x0, x1, y0, y1 = extent
    cells = Cells(surface.average.T, extent=(x0, x1, y0, y1), label=format_prediction_title(run))
    caption = (
        f"The prediction for each pair of values, averaged over {_describe_averaged_rows(run, surface)}. "
        "Pairs that never occur in the data are guesses."
    )
    return Figure("response_surface", "Response surface", (Panel(axes[0], axes[1], (cells,)),), caption)


def plot_contributions(run: Run, contributions: Contributions, title: str) -> Figure:
    """Plot the Shapley contributions as a waterfall from the baseline to the prediction."""
    pairs = zip(contributions.predictors[:_MAX_CONTRIBUTIONS], contributions.values, strict=False)
    names = [f"{predictor.name} = {predictor.format_value(value)}" for predictor, value in pairs]
    amounts = contributions.contributions[:_MAX_CONTRIBUTIONS]
    if other_count := len(contributions.contributions) - len(amounts) + contributions.other_count:
        names.append(formatting.format_count(other_count, "other"))
        amounts = np.append(
            amounts, contributions.contributions[_MAX_CONTRIBUTIONS:].sum() + contributions.other_contribution
        )
    # A predictor at its mean contributes only rounding error.
    amounts = np.where(np.abs(amounts) < 1e-12 * np.abs(amounts).max(initial=0), 0.0, amounts)
    ends, positions = contributions.baseline + np.cumsum(amounts), np.arange(len(amounts), dtype=float)
    marks: list[Mark] = [
        Bars(
            positions[mask],
            ends[mask],
            start=(ends - amounts)[mask],
            horizontal=True,
            color=color,
            label=label,
        )
        for mask, color, label in ((amounts >= 0, 0, "Raises it"), (amounts < 0, 1, "Lowers it"))
        if mask.any()
    ]
    marks.append(Rule(contributions.baseline, vertical=True, label="Average"))
    marks.append(Rule(contributions.prediction, vertical=True, color="fit", label="Prediction"))
    labels = tuple(
        f"{name}  ({'+' if amount >= 0 else '−'}{formatting.format_number(abs(amount), 3)})"
        for name, amount in zip(names, amounts, strict=True)
    )
    caption = (
        f"Shapley contributions. They lead from {formatting.format_number(contributions.baseline)}, "
        f"the average prediction for {_describe_training_rows(run, contributions.background_row_count)}, "
        f"to {formatting.format_number(contributions.prediction)}."
        + " That is for a typical group, before this row's random effects are added."
        * bool(run.pipeline.groupings and run.pipeline.terms)
    )
    if not contributions.is_exact:
        caption += " The sum is exact; its division is estimated from sampled orders."
    panel = Panel(Axis(format_prediction_title(run)), Axis(categories=labels), tuple(marks))
    return Figure("contributions", title, (panel,), caption)


def plot_profile(run: Run, profile: ResponseProfile, columns: int) -> Figure:
    """Plot the response curves on one y scale, which covers the training predictions for stability."""
    typical_range = np.quantile(
        run.predicted[run.rows.train[:: 1 + len(run.rows.train) // 2_000]], [0.01, 0.99]
    )
    curves = [response.prediction for response in profile.responses]
    limits = _compute_padded_limits(np.concatenate([typical_range, [profile.lower, profile.upper], *curves]))
    panels = tuple(_build_response_panel(response, Axis(limits=limits)) for response in profile.responses)
    title = f"{format_prediction_title(run)}, by each predictor"
    return Figure("profiler", title, panels, columns=min(columns, len(panels)), full_width=True)


def _build_response_panel(response: ResponseCurve, y: Axis) -> Panel:
    axis, x = _build_predictor_axis(response.predictor, response.grid)
    is_current = response.grid == response.current_value
    curve: tuple[Mark, ...] = (Band(x, response.lower, response.upper), Line(x, response.prediction))
    if axis.categories:
        curve = (Intervals(x, response.prediction, response.lower, response.upper, False, "fit"),)
    guides = (Rule(float(position), vertical=True) for position in x[is_current])
    return Panel(
        axis, y, (*curve, *guides, Points(x[is_current], response.prediction[is_current], color="selection"))
    )


def _compute_padded_limits(values: Floats) -> tuple[float, float] | None:
    values = values[np.isfinite(values)]
    if not len(values) or np.ptp(values) <= 1e-9 * np.abs(values).max():
        return None
    margin = 0.05 * float(np.ptp(values))
    return float(values.min()) - margin, float(values.max()) + margin


def _build_predictor_axis(predictor: FeatureSummary, grid: Floats) -> tuple[Axis, Floats]:
    if predictor.level_codes is None:
        return Axis(
            predictor.name, dates=predictor.column.kind == "datetime", is_integer=predictor.is_integer
        ), grid
    suffix = (
        f" ({len(grid)} of {len(predictor.level_codes):,} levels)"
        if len(grid) < len(predictor.level_codes)
        else ""
    )
    axis = Axis(predictor.name + suffix, categories=tuple(map(predictor.format_value, grid)))
    return axis, np.arange(len(grid), dtype=float)


def _describe_averaged_rows(run: Run, dependence: PartialDependence) -> str:
    return _describe_training_rows(run, len(dependence.individual))


def _describe_training_rows(run: Run, count: int) -> str:
    total = len(run.rows.train)
    return f"all {total:,} training rows" if count == total else f"{count:,} of the {total:,} training rows"
