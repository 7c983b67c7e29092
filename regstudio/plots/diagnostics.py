"""Residual and influence diagnostic plots."""

import math
from collections.abc import Callable

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.diagnostics.residuals import Residuals, compute_residuals, has_gaussian_family
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Band, Figure, Line, Mark, Panel, Points, Rule
from regstudio.plots.fitted import build_column_axis
from regstudio.plots.predictions import build_row_labels, format_target_title
from regstudio.plots.smooth import fit_loess

_MAX_PANELS = 12
_MAX_LEVELS = 30
_MAX_GRID_ROWS, _TOP_RESIDUAL_COUNT = 1_000_000, 1_000
_COOKS_CONTOURS = (0.5, 1.0)


def plot_diagnostics(run: Run, task: Task) -> list[Figure]:
    residuals, influence = compute_residuals(run, task), inference.compute_influence(run, task)
    std = float(np.nanstd(residuals.values)) or 1.0
    standardized = influence.standardized if influence else residuals.values / std
    name = (
        "Standardised deviance residual"
        if influence and not has_gaussian_family(run)
        else "Standardised residual"
    )
    if not np.isfinite(standardized).any():
        standardized = residuals.values / std
    # The residuals of a binary target are neither normal nor of constant variance under any model.
    is_continuous = run.target_type == "continuous"
    builders: tuple[Callable[[Task], Figure | None], ...] = (
        lambda _: _plot_qq(run, standardized, name) if is_continuous else None,
        lambda _: _plot_scale_location(run, residuals, standardized, name) if is_continuous else None,
        lambda _: _plot_leverage(run, influence, standardized, name) if influence else None,
        lambda _: _plot_residuals_by_order(run, residuals),
        lambda _: _plot_residuals_by_predictor(run, residuals, task),
        lambda task: _plot_added_variables(run, residuals, task),
    )
    # Only added-variable plots need the design matrix: build them first so a large run can release it.
    precomputed = [_plot_added_variables(run, residuals, task.create_subtask(0, 0.3))] if run.is_large else []
    run.release_cache()
    figures = task.create_subtask(0.3 if precomputed else 0, 1).map(
        lambda build, task: build(task), builders[:-1] if precomputed else builders
    )
    return [figure for figure in (*figures, *precomputed) if figure]


def _build_labeled_points(run: Run, x: Floats, y: Floats, magnitudes: Floats) -> list[Mark]:
    return [Points(x, y, run.rows.train), *build_row_labels(x, y, run.rows.train, magnitudes)]


def _build_residual_axis(run: Run) -> Axis:
    return Axis(
        "Pearson residual"
        if not has_gaussian_family(run)
        else "Weighted residual"
        if run.request.weights
        else "Residual"
    )


def _format_transformed_target(run: Run) -> str:
    transform = run.request.target_transform
    return f"{transform}({run.request.target})" if transform else format_target_title(run)


def _plot_qq(run: Run, standardized: Floats, name: str) -> Figure:
    from scipy import special

    count = int(np.isfinite(standardized).sum())
    order = np.argsort(np.where(np.isfinite(standardized), standardized, np.nan))[:count]
    expected = np.full(len(standardized), np.nan)
    expected[order] = special.ndtri((np.arange(count) + 0.5) / count)
    # The kth smallest of n uniform values follows a beta distribution.
    ranks = np.unique(np.clip(np.round(count * special.ndtr(np.linspace(-6, 6, 150)) + 0.5), 1, count))
    low, high = (special.ndtri(special.betaincinv(ranks, count + 1 - ranks, tail)) for tail in (0.025, 0.975))
    envelope = Band(special.ndtri((ranks - 0.5) / count), low, high, "muted")
    marks = (
        envelope,
        Rule(0, slope=1),
        *_build_labeled_points(run, expected, standardized, np.abs(standardized)),
    )
    panel = Panel(Axis("Normal quantile"), Axis(name), marks)
    caption = "Normal residuals follow the line, each within the band 95 times in 100."
    if not has_gaussian_family(run):
        caption = "This family does not assume normal residuals. Look only for rows far from the others."
    return Figure("qq", "Normal Q-Q", (panel,), caption)


def _plot_scale_location(run: Run, residuals: Residuals, standardized: Floats, name: str) -> Figure:
    sqrt_residuals = np.sqrt(np.abs(standardized))
    marks = (
        *_build_labeled_points(run, residuals.fitted, sqrt_residuals, sqrt_residuals),
        Line(*fit_loess(residuals.fitted, sqrt_residuals), affects_limits=False),
    )
    panel = Panel(Axis(f"Fitted {_format_transformed_target(run)}"), Axis(f"√|{name}|"), marks)
    return Figure(
        "scale_location", "Scale-location", (panel,), "A level curve means errors of similar size throughout."
    )


def _plot_leverage(run: Run, influence: inference.Influence, standardized: Floats, name: str) -> Figure:
    max_leverage = float(np.nanmax(influence.leverage)) or 1.0
    leverage = np.linspace(max_leverage / 100, min(1.05 * max_leverage, 0.999), 120)
    max_residual = float(np.abs(np.nan_to_num(standardized)).max())
    marks: list[Mark] = [Rule(0)]
    for distance in _COOKS_CONTOURS:
        height = np.append(np.sqrt(distance * influence.rank * (1 - leverage) / leverage), np.nan)
        if np.nanmin(height) < 1.1 * max_residual:
            x, y = np.tile(np.append(leverage, np.nan), 2), np.concatenate([height, -height])
            marks.append(
                Line(
                    x,
                    y,
                    "outlier",
                    f"Cook's distance {distance:g}",
                    dashed=distance < 1,
                    affects_limits=False,
                )
            )
    caption = (
        "Rows beyond a curve pull the fit strongly."
        if len(marks) > 1
        else "No row comes near a Cook's distance of 0.5."
    )
    marks += _build_labeled_points(run, influence.leverage, standardized, influence.cooks_distance)
    return Figure(
        "leverage",
        "Residuals against leverage",
        (Panel(Axis("Leverage"), Axis(name), tuple(marks)),),
        caption,
    )


def _plot_residuals_by_order(run: Run, residuals: Residuals) -> Figure:
    train, time = run.rows.train, run.fold_plan.time_column
    x = run.table[time].values[train] if time else (train + 1).astype(np.float64)
    trend = Line(*fit_loess(x, residuals.values, span=0.2), affects_limits=False)
    marks = (*_build_labeled_points(run, x, residuals.values, np.abs(residuals.values)), Rule(0), trend)
    panel = Panel(
        build_column_axis(run.table[time]) if time else Axis("Row", is_integer=True),
        _build_residual_axis(run),
        marks,
    )
    title = f"Residuals over {time}" if time else "Residuals in row order"
    return Figure(
        "residuals_by_order", title, (panel,), "Waves or runs mean that neighbouring rows share their errors."
    )


def _sample_grid_rows(run: Run, residuals: Residuals) -> tuple[Ints | slice, str]:
    """Return the training row indices to plot and a caption note. Subsample to limit memory use."""
    count = len(residuals.values)
    if count <= _MAX_GRID_ROWS:
        return slice(None), ""
    selected = np.random.default_rng(run.request.seed).random(count) < _MAX_GRID_ROWS / count
    selected[np.argpartition(-np.abs(residuals.values), _TOP_RESIDUAL_COUNT)[:_TOP_RESIDUAL_COUNT]] = True
    note = f" Shown are the {_TOP_RESIDUAL_COUNT:,} largest residuals and about a million random rows."
    return np.flatnonzero(selected), note


def _build_grid_figure(figure_id: str, title: str, panels: list[Panel], caption: str, total: int) -> Figure:
    if len(panels) < total:
        caption += f" These are {len(panels)} of {total:,}."
    columns = math.ceil(len(panels) / math.ceil(len(panels) / 4))
    return Figure(figure_id, title, tuple(panels), caption, columns, full_width=len(panels) > 1)


def _plot_residuals_by_predictor(run: Run, residuals: Residuals, task: Task) -> Figure | None:
    train, names, panels = run.rows.train, get_predictor_names(run), []
    drawable = [run.table[name] for name in names if len(run.table[name].levels) <= _MAX_LEVELS]
    if len(drawable) > _MAX_PANELS:
        sample_rows, errors = train[:20_000], np.nan_to_num(residuals.values[:20_000])
        drawable.sort(
            key=lambda column: -_compute_bin_mean_variance(column.values[sample_rows], errors, task)
        )
    selected, note = _sample_grid_rows(run, residuals)
    train, values = train[selected], residuals.values[selected]
    for column in drawable[:_MAX_PANELS]:
        x, axis = column.values[train].astype(float), build_column_axis(column)
        curve: tuple[Mark, ...] = ()
        if column.is_coded:
            x += np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
            axis = Axis(column.name, categories=column.levels)
        else:
            curve = (Line(*fit_loess(x, values), affects_limits=False),)
        panels.append(Panel(axis, _build_residual_axis(run), (Points(x, values, train), Rule(0), *curve)))
    caption = "A bend or a funnel points to the predictor that the model has not captured." + note
    if run.is_instrumented:
        caption += " A slope along an instrumented predictor is expected."
    return (
        _build_grid_figure(
            "residuals_by_predictor", "Residuals against each predictor", panels, caption, len(names)
        )
        if panels
        else None
    )


def _compute_bin_mean_variance(x: Floats, values: Floats, task: Task) -> float:
    """Return the variance of the mean of `values` across the quintiles of `x`."""
    task.check_cancelled()
    bin_count = min(5, len(x))
    edges = np.arange(bin_count + 1) * len(x) // bin_count
    return float((np.add.reduceat(values[np.argsort(x)], edges[:-1]) / np.diff(edges)).var())


def _plot_added_variables(run: Run, residuals: Residuals, task: Task) -> Figure | None:
    added = inference.compute_added_variables(run, task.create_subtask(0, 0.2))
    if added is None or len(added.names) < 2:
        return None
    selected, note = _sample_grid_rows(run, residuals)
    panels, rows, link = [], run.rows.train[selected], run.inference.link
    response = (
        _format_transformed_target(run)
        if link == "identity"
        else f"{link.replace('_', ' ')} scale".capitalize()
    )
    for index, name in enumerate(added.names[:_MAX_PANELS]):
        task.report_progress(0.2 + 0.8 * index / min(_MAX_PANELS, len(added.names)))
        x, y = added.compute_points(index, task.without_progress())
        marks = (
            Points(x[selected], y[selected], rows),
            Rule(0, slope=float(added.slopes[index]), color="fit"),
        )
        panels.append(Panel(Axis(f"{name} | others"), Axis(f"{response} | others"), marks))
    caption = "What each term adds once the others are allowed for. The slope is its coefficient." + note
    return _build_grid_figure("added_variable", "Added-variable plots", panels, caption, len(added.names))
