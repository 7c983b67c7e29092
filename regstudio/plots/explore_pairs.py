"""Views of columns in pairs: scatter plots, the scatter matrix and the correlation heatmap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.plots.explore_columns import build_box_panel, build_histogram_panel
from regstudio.plots.explore_correlation import Method, compute_cluster_order, compute_correlations
from regstudio.plots.explore_subset import ColorGroup, Subset, drop_nan
from regstudio.plots.figure import Axis, Cells, Figure, Line, Mark, Panel, Points
from regstudio.plots.smooth import filter_finite_pairs, fit_loess

Trend = Literal["none", "line", "smoother"]
METHOD_LABELS: dict[Method, str] = {"pearson": "Pearson's r", "spearman": "Spearman's ρ"}
_TREND_LABELS = {"none": "", "line": "Least-squares line", "smoother": "Smoother"}
_JITTER = 0.28


def plot_scatter(
    subset: Subset,
    x: str,
    y: str,
    task: Task,
    color_by: str | None = None,
    trend: Trend = "smoother",
    per_group: bool = False,
) -> Figure:
    panel = _build_scatter_panel(subset, x, y, subset.split_by_color(color_by), trend, per_group, task)
    if subset.is_coded(x) or subset.is_coded(y):
        caption = "Rows are spread at random within their category, so that they do not hide each other."
    else:
        matrix, counts = compute_correlations(
            [subset.get_column(x).values, subset.get_column(y).values], "pearson", task
        )
        row_count_text = formatting.format_count(int(counts[0, 1]), "row")
        caption = f"r = {formatting.format_score(matrix[0, 1])} over {row_count_text}."
    return Figure(
        f"scatter {y} against {x}", f"{y} against {x}{_format_color_suffix(color_by)}", (panel,), caption
    )


def plot_against_target(
    subset: Subset,
    target: str,
    names: Sequence[str],
    task: Task,
    color_by: str | None = None,
    trend: Trend = "smoother",
    columns: int = 3,
) -> Figure:
    groups = subset.split_by_color(color_by)

    def build_panel(name: str, task: Task) -> Panel:
        if subset.is_coded(name) and not subset.is_coded(target):
            panel = build_box_panel(subset, target, name, groups, task)
        else:
            panel = _build_scatter_panel(subset, name, target, groups, trend, False, task)
        return replace(panel, column_pair=(name, target))

    title = f"{target} against each predictor{_format_color_suffix(color_by)}"
    pattern = "A change in the mix of classes" if subset.is_coded(target) else "A slope or a bend"
    caption = f"{pattern} shows a predictor that matters on its own, before allowing for the others."
    return Figure(
        "against_target", title, tuple(task.map(build_panel, names)), caption, columns, len(names) > 1
    )


def plot_scatter_matrix(
    subset: Subset, names: Sequence[str], task: Task, color_by: str | None = None
) -> Figure:
    columns = _get_numeric_columns(subset, names, "A scatter matrix")
    matrix, counts = compute_correlations(columns, "pearson", task.create_subtask(0, 0.5))
    groups = subset.split_by_color(color_by)
    grouped_values = [[values[group.indices] for group in groups] for values in columns]
    axes = [
        replace(subset.build_axis(name), limits=_compute_limits(values))
        for name, values in zip(names, columns, strict=True)
    ]
    diagonal = task.create_subtask(0.5, 1).map(
        lambda name, _: build_histogram_panel(subset, name, groups), names
    )
    blank = Axis(ticks=False)

    def build_panel(row: int, column: int) -> Panel:
        if row == column:
            return Panel(axes[row], Axis(names[row], ticks=False), diagonal[row].marks)
        marks: list[Mark]
        if row > column:
            series = zip(grouped_values[column], grouped_values[row], groups, strict=True)
            marks = [Points(x, y, group.rows, group.color, group.label) for x, y, group in series]
            return Panel(axes[column], axes[row], tuple(marks), column_pair=(names[column], names[row]))
        cell = np.ix_([row], [column])
        marks = [Cells(matrix[cell], "diverging", (-1, 1), annotated=True, counts=counts[cell])]
        return Panel(blank, blank, tuple(marks), column_pair=(names[column], names[row]))

    panels = tuple(build_panel(row, column) for row in range(len(names)) for column in range(len(names)))
    caption = "Each pair's rows are below the diagonal, and its Pearson's r is above."
    title = f"Scatter matrix{_format_color_suffix(color_by)}"
    return Figure("scatter_matrix", title, panels, caption, len(names), full_width=True, is_matrix=True)


def plot_heatmap(
    subset: Subset, names: Sequence[str], task: Task, method: Method = "pearson", clustered: bool = False
) -> Figure:
    """Plot a correlation heatmap in the order of `names`, or in cluster order if `clustered`."""
    matrix, counts = compute_correlations(_get_numeric_columns(subset, names, "A heatmap"), method, task)
    order = compute_cluster_order(matrix) if clustered else list(range(len(names)))
    ordered = np.ix_(order, order)
    cells = Cells(
        matrix[ordered], "diverging", (-1, 1), True, label=METHOD_LABELS[method], counts=counts[ordered]
    )
    axis = Axis(categories=tuple(names[index] for index in order))
    min_count, max_count = int(counts.min()), int(counts.max())
    rows_text = (
        f"{min_count:,} to {max_count:,} rows, those in which both are known"
        if min_count < max_count
        else f"all {max_count:,} rows"
    )
    caption = f"Blue columns rise together, and orange ones move apart. Each pair uses {rows_text}."
    return Figure(
        "heatmap",
        f"Correlations ({METHOD_LABELS[method]})",
        (Panel(axis, axis, (cells,)),),
        caption,
        full_width=True,
    )


def _format_color_suffix(color_by: str | None) -> str:
    return f", coloured by {color_by}" if color_by else ""


def _get_numeric_columns(subset: Subset, names: Sequence[str], view: str) -> list[Floats]:
    if len(names) < 2:
        raise InputError(f"{view} needs at least two columns of numbers.", code="wrong_column_type")
    require_memory(8 * len(names) * len(subset.rows), view, "Choose fewer columns.")
    return [subset.get_column(name).values for name in names]


def _compute_limits(values: Floats) -> tuple[float, float] | None:
    values = drop_nan(values)
    if len(values) == 0:
        return None
    low, high = float(values.min()), float(values.max())
    return low - 0.06 * (high - low), high + 0.06 * (high - low)


def _build_scatter_panel(
    subset: Subset, x: str, y: str, groups: Sequence[ColorGroup], trend: Trend, per_group: bool, task: Task
) -> Panel:
    (x_axis, x_values, x_jittered), (y_axis, y_values, y_jittered) = (
        _compute_positions(subset, x, 0),
        _compute_positions(subset, y, 1),
    )
    marks: list[Mark] = [
        Points(x_jittered[group.indices], y_jittered[group.indices], group.rows, group.color, group.label)
        for group in groups
    ]
    # Over two categories, a trend is the share of rows in the second.
    if trend != "none" and not x_axis.categories and len(y_axis.categories) <= 2:
        fit = fit_loess if trend == "smoother" else _fit_line
        if per_group and len(groups) > 1:
            curves = task.without_progress().map(
                lambda group, _: fit(x_values[group.indices], y_values[group.indices]), groups
            )
            marks += [
                Line(*curve, group.color, affects_limits=False)
                for curve, group in zip(curves, groups, strict=True)
            ]
        else:
            marks.append(Line(*fit(x_values, y_values), label=_TREND_LABELS[trend], affects_limits=False))
    return Panel(x_axis, y_axis, tuple(marks))


def _compute_positions(subset: Subset, name: str, seed: int) -> tuple[Axis, Floats, Floats]:
    """Return a column's axis, its coordinates, and those coordinates with jitter for categories."""
    if not subset.is_coded(name):
        return subset.build_axis(name), subset.get_column(name).values, subset.get_column(name).values
    groups = subset.compute_groups(name)
    jitter = np.random.default_rng(seed).uniform(-_JITTER, _JITTER, len(groups.codes))
    return Axis(name, categories=groups.names), groups.positions, groups.positions + jitter


def _fit_line(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    x, y = filter_finite_pairs(x, y)
    if len(x) < 2 or x.min() == x.max():
        return np.empty(0), np.empty(0)
    center, width = x.mean(), np.ptp(x)
    offsets = (x - center) / width
    # Use 100 points so that the line is drawn correctly on a log axis.
    grid = np.geomspace(x.min(), x.max(), 100) if x.min() > 0 else np.linspace(x.min(), x.max(), 100)
    return grid, y.mean() + (grid - center) / width * (offsets @ (y - y.mean()) / (offsets @ offsets))
