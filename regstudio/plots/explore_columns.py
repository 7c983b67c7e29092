"""Views of columns one at a time: histograms, box plots and the map of missing values."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.plots.explore_subset import ColorGroup, Groups, Subset, drop_nan
from regstudio.plots.figure import Axis, Bars, Boxes, Cells, Figure, Line, Mark, Panel, Points
from regstudio.plots.smooth import estimate_density, estimate_quartiles

MAX_MAPPED_COLUMNS = 40
_MAX_BINS = 60
_MAP_BIN_COUNT = 300


def plot_histograms(
    subset: Subset,
    names: Sequence[str],
    task: Task,
    color_by: str | None = None,
    bins: int | None = None,
    show_density: bool = True,
    columns: int = 3,
) -> Figure:
    color_groups = subset.split_by_color(color_by)
    panels = task.map(
        lambda name, _: build_histogram_panel(subset, name, color_groups, bins, show_density), names
    )
    caption = "Each bar counts the rows in its range" + (
        "; the curve is their density." if show_density else "."
    )
    title = "Distributions" + (f", coloured by {color_by}" if color_by else "")
    return Figure("histograms", title, tuple(panels), caption, columns, full_width=len(names) > 1)


def build_histogram_panel(
    subset: Subset,
    name: str,
    color_groups: Sequence[ColorGroup],
    bins: int | None = None,
    show_density: bool = False,
) -> Panel:
    """Build a histogram of column `name`, with the color groups stacked."""
    if subset.is_coded(name):
        groups = subset.compute_groups(name)
        values, axis = groups.positions, Axis(name, categories=groups.names)
        edges = np.arange(max(len(groups.names), 1) + 1) - 0.5
    else:
        values, axis = subset.get_column(name).values, subset.build_axis(name)
        edges = compute_histogram_edges(drop_nan(values), bins)
    width, baseline = float(edges[1] - edges[0]), np.zeros(len(edges) - 1)
    centers = edges[:-1] + width / 2
    marks: list[Mark] = []
    for group in color_groups:
        group_values = values[group.indices]
        bar = Bars(
            centers, baseline, 0.8 if axis.categories else width, baseline, False, group.color, group.label
        )
        baseline = baseline + bar.count_values(group_values)
        marks.append(replace(bar, end=baseline, values=group_values, rows=group.rows))
    is_discrete = width == 1 and edges[0] % 1 == 0.5
    if show_density and not axis.categories and not (is_discrete and len(centers) < 25):
        grid, heights = estimate_density(values)
        marks.append(Line(grid, heights * baseline.sum() * width))
    return Panel(replace(axis, is_integer=is_discrete), Axis("Rows", is_integer=True), tuple(marks))


def compute_histogram_edges(values: Floats, bins: int | None = None) -> Floats:
    """Return round bin edges near the Freedman-Diaconis width. Integer data gets integer widths."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if high - low <= 1e-12 * abs(high):
        half_width = max(0.5, 1e-6 * abs(low))
        return np.array([low - half_width, low + half_width])
    if bins is not None:
        return np.linspace(low, high, bins + 1)
    q1, q3 = estimate_quartiles(values)
    fd_bin_count = (high - low) / (2 * (q3 - q1)) * len(values) ** (1 / 3) if q3 > q1 else 0.0
    raw_step = (high - low) / min(max(fd_bin_count, math.log2(len(values)) + 3), _MAX_BINS)
    power = 10.0 ** math.floor(math.log10(raw_step))
    step = min(
        (power * factor for factor in (1, 2, 2.5, 5, 10)), key=lambda step: abs(math.log(step / raw_step))
    )
    if step < 5 and np.array_equal(values, np.rint(values)):
        step = max(1, math.floor(step))
        return low - 0.5 + step * np.arange((high - low) // step + 2)
    return step * np.arange(math.floor(low / step), math.ceil(high / step) + 1, dtype=np.float64)


def plot_boxes(
    subset: Subset, name: str, group_by: str | None, task: Task, subgroup_by: str | None = None
) -> Figure:
    if subset.is_coded(name):
        raise InputError(
            f"Box plots need a number, and '{name}' is a category. Choose another column.",
            code="wrong_column_type",
        )
    title = name + "".join(
        f"{separator}{column}" for separator, column in ((" by ", group_by), (" and ", subgroup_by)) if column
    )
    caption = (
        "A box holds the middle half of the rows, split at the median. "
        "Dots are rows more than 1.5 box lengths beyond it."
    )
    return Figure(
        f"boxes {title}",
        title,
        (build_box_panel(subset, name, group_by, subset.split_by_color(subgroup_by), task),),
        caption,
    )


def build_box_panel(
    subset: Subset, name: str, group_by: str | None, color_groups: Sequence[ColorGroup], task: Task
) -> Panel:
    values = subset.get_column(name).values
    groups = (
        subset.compute_groups(group_by)
        if group_by
        else Groups(np.zeros(len(values), np.int32), ("All rows",))
    )
    slot_width = 0.8 / max(len(color_groups), 1)
    marks: list[Mark] = []
    for index, group in enumerate(color_groups):
        group_values, codes = values[group.indices], groups.codes[group.indices]
        positions = np.arange(len(groups.names)) + (index + 0.5) * slot_width - 0.4
        summary = np.full((len(positions), 5), np.nan)
        outlier_arrays: list[Ints] = [np.empty(0, np.intp)]
        for code in range(len(positions)):
            task.check_cancelled()
            if len(indices := np.flatnonzero((codes == code) & ~np.isnan(group_values))):
                summary[code], outside = _compute_box_statistics(group_values[indices])
                outlier_arrays.append(indices[outside])
        outliers = np.concatenate(outlier_arrays)
        marks.append(Boxes(positions, summary, 0.82 * slot_width, group.color, group.label))
        marks.append(
            Points(positions[codes[outliers]], group_values[outliers], group.rows[outliers], group.color)
        )
    return Panel(Axis(group_by or "", categories=groups.names), subset.build_axis(name), tuple(marks))


def _compute_box_statistics(values: Floats) -> tuple[list[float], Ints]:
    q1, median, q3 = np.percentile(values, [25, 50, 75]).tolist()
    whisker_length = 1.5 * (q3 - q1)
    inside = (values >= q1 - whisker_length) & (values <= q3 + whisker_length)
    whiskers = min(float(values[inside].min()), q1), max(float(values[inside].max()), q3)
    return [whiskers[0], q1, median, q3, whiskers[1]], np.flatnonzero(~inside)


def plot_missing_values(dataset: Dataset, task: Task) -> Figure | None:
    """Plot a missing-value map of all rows, or return None if no value is missing."""
    counts = task.create_subtask(0, 0.5).map(lambda column, _: column.missing_count, dataset.columns)
    incomplete = [
        dataset.columns[index] for index in np.argsort(-np.array(counts), kind="stable") if counts[index]
    ]
    if not incomplete:
        return None
    displayed, total = incomplete[:MAX_MAPPED_COLUMNS], dataset.row_count
    edges = np.linspace(0, total, min(total, _MAP_BIN_COUNT) + 1).round().astype(int)
    sums = task.create_subtask(0.5, 1).map(
        lambda column, _: np.add.reduceat(column.missing, edges[:-1], dtype=int), displayed
    )
    percentages = 100 * np.array(sums) / np.diff(edges)
    # Scale to the maximum bin, so that one missing value in a million rows is visible.
    cells = Cells(
        percentages,
        limits=(0, float(percentages.max())),
        extent=(0.5, total + 0.5, -0.5, len(displayed) - 0.5),
        label="% missing" if total > _MAP_BIN_COUNT else "",
    )
    names = tuple(f"{column.name} ({column.missing_count:,})" for column in displayed)
    caption = "Strong colour marks the stretches of the table in which a column is missing."
    if len(displayed) < len(incomplete):
        incomplete_count_text = formatting.format_count(len(incomplete), "column")
        caption += f" These are the {len(displayed)} emptiest of {incomplete_count_text} with gaps."
    panel = Panel(Axis("Row", is_integer=True), Axis(categories=names), (cells,))
    return Figure("missing", "Missing values", (panel,), caption, full_width=True)
