"""Plots of cross-validated error against the searched hyperparameters."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from regstudio.core import formatting
from regstudio.core.metric_labels import METRIC_LABELS, format_metric_title, is_higher_better
from regstudio.core.params import Param
from regstudio.engine.run import Run, SearchResult
from regstudio.engine.scorers import SCORERS
from regstudio.plots.figure import Axis, Cells, Figure, Line, Mark, Panel, Points, Rule, Text

_MAX_ANNOTATED_CELLS = 80
_MAX_HEATMAPS = 3


def _format_score_title(search: SearchResult) -> str:
    return f"Cross-validated {METRIC_LABELS[search.metric]}"


def _describe_direction(search: SearchResult) -> str:
    return f"{'Higher' if is_higher_better(search.metric) else 'Lower'} is better."


def _format_figure_title(search: SearchResult, param_labels: str) -> str:
    return f"{'Error' if search.metric == 'rmse' else format_metric_title(search.metric)} by {param_labels}"


def plot_tuning(run: Run, search: SearchResult) -> list[Figure]:
    axes = []
    for param in run.spec.params:
        if param.name in search.best.params:
            values = (candidate.params[param.name] for candidate in search.candidates)
            axes.append((param, list(dict.fromkeys(map(formatting.format_param_value, values)))))
    varied = [(param, labels) for param, labels in axes if len(labels) > 1]
    pairs = list(combinations(varied, 2))[:_MAX_HEATMAPS]
    return [_plot_error_curve(search, param, len(varied) > 1) for param, _ in varied] + [
        _plot_error_heatmap(search, x_axis, y_axis, len(varied) > 2) for x_axis, y_axis in pairs
    ]


def _plot_error_curve(search: SearchResult, param: Param, has_other_params: bool) -> Figure:
    min_losses: dict[Any, float] = {}
    for candidate in search.candidates:
        min_losses[candidate.params[param.name]] = float(
            np.fmin(min_losses.get(candidate.params[param.name], math.nan), candidate.loss)
        )
    is_numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in min_losses)
    values = sorted(min_losses) if is_numeric else list(min_losses)
    x = np.array(values if is_numeric else range(len(values)), dtype=float)
    to_score = SCORERS[search.metric].to_score
    errors = np.array([to_score(min_losses[value]) for value in values])
    best = [values.index(search.best.params[param.name])]
    axis = (
        Axis(param.label, log=bool(x[0] > 0 and x[-1] / x[0] > 50), is_integer=param.kind == "int")
        if is_numeric
        else Axis(param.label, categories=tuple(map(formatting.format_param_value, values)))
    )
    marks: tuple[Mark, ...] = (
        Line(x, errors, "train", markers=True),
        Rule(
            to_score(search.best.loss + search.standard_error),
            label=f"Best {'−' if is_higher_better(search.metric) else '+'} 1 standard error",
        ),
        Points(x[best], errors[best], color="fit", label="Best"),
    )
    y = Axis(_format_score_title(search), log=bool(np.nanmax(errors) > 20 * np.nanmin(errors) > 0))
    caption = (
        "Each point takes the best of the other settings."
        if has_other_params
        else _describe_direction(search)
    )
    return Figure(
        f"tuning {param.name}", _format_figure_title(search, param.label), (Panel(axis, y, marks),), caption
    )


def _plot_error_heatmap(
    search: SearchResult,
    x_axis: tuple[Param, list[str]],
    y_axis: tuple[Param, list[str]],
    has_other_params: bool,
) -> Figure:
    def locate_cell(params: Any) -> tuple[int, int]:
        row, column = (
            labels.index(formatting.format_param_value(params[param.name]))
            for param, labels in (y_axis, x_axis)
        )
        return row, column

    errors = np.full((len(y_axis[1]), len(x_axis[1])), np.nan)
    for candidate in search.candidates:
        cell = locate_cell(candidate.params)
        errors[cell] = np.fmin(errors[cell], candidate.loss)
    errors = np.vectorize(SCORERS[search.metric].to_score)(errors)
    # Cap the color scale, so that a few large errors do not hide differences among small ones.
    low, high = float(np.nanmin(errors)), float(np.nanmax(errors))
    annotated = errors.size <= _MAX_ANNOTATED_CELLS
    limits = (
        (low, high if is_higher_better(search.metric) else min(high, 2 * low)) if high > low > 0 else None
    )
    marks: list[Mark] = [
        Cells(errors, limits=limits, annotated=annotated, label=format_metric_title(search.metric))
    ]
    if not annotated:
        row, column = locate_cell(search.best.params)
        marks.append(Text(column, row, "best"))
    x, y = (Axis(param.label, categories=tuple(labels)) for param, labels in (x_axis, y_axis))
    names = f"{x_axis[0].name} and {y_axis[0].name}"
    caption = (
        f"{_format_score_title(search)}{', at the best of the other settings' if has_other_params else ''}. "
        f"{_describe_direction(search)}"
    )
    return Figure(
        f"tuning {names}",
        _format_figure_title(search, f"{x.title} and {y.title}"),
        (Panel(x, y, tuple(marks)),),
        caption,
    )
