"""Computes the position, the margins and the axis scales of each panel."""

import math
from dataclasses import dataclass, replace

from regstudio.canvas.backends.fonts import wrap_text
from regstudio.canvas.backends.qpainter import Box, get_line_height
from regstudio.canvas.layout.axes import AxisLabels, layout_x_labels, layout_y_labels
from regstudio.canvas.layout.coordinates import AxisScale, Transform2D
from regstudio.canvas.marks.heatmap import COLORBAR_WIDTH, find_colorbar_mark
from regstudio.canvas.scene import Scene
from regstudio.plots.figure import Figure, Panel, Surface, Tree

PANEL_TITLE_SIZE = 12


@dataclass(frozen=True, eq=False)
class PanelLayout:
    index: int
    panel: Panel
    frame: Transform2D
    title: tuple[str, ...]
    x_labels: AxisLabels
    y_labels: AxisLabels
    # The margins for labels, which a row or a column of panels has in common.
    bottom_margin: float
    left_margin: float


def is_diagram(panel: Panel) -> bool:
    """Return whether `panel` is a tree or a surface, which has no 2D axes."""
    return any(isinstance(mark, Tree | Surface) for mark in panel.marks)


def compute_grid_shape(figure: Figure) -> tuple[int, int]:
    columns = max(1, min(figure.columns, len(figure.panels)))
    return math.ceil(len(figure.panels) / columns), columns


def layout_panels(scene: Scene, box: Box) -> list[PanelLayout]:
    """Lay out the panels of `scene` in `box`, as an aligned grid of equal sizes."""
    panels, is_matrix = scene.figure.panels, scene.figure.is_matrix
    if not panels:
        return []
    rows, columns = compute_grid_shape(scene.figure)
    gap, font_size = (4, 10) if is_matrix else (14, 11)
    spans = [(scene.get_span(index, "x"), scene.get_span(index, "y")) for index in range(len(panels))]
    cell_box = Box(0, 0, box.width / columns, box.height / rows)

    # Omit a y-axis title that repeats that of the panel to the left.
    y_axes = [
        replace(panel.y, title="")
        if index % columns and panel.y.title == panels[index - 1].y.title
        else panel.y
        for index, panel in enumerate(panels)
    ]

    def layout_y_axes(height: float) -> list[AxisLabels]:
        return [
            AxisLabels()
            if is_diagram(panel) or (is_matrix and index % columns)
            else layout_y_labels(
                y_axes[index], spans[index][1], height, max(0.36 * cell_box.width, 60), font_size
            )
            for index, panel in enumerate(panels)
        ]

    def fit_widths(y_labels: list[AxisLabels]) -> tuple[list[float], int]:
        lefts = [max(labels.margin for labels in y_labels[column::columns]) for column in range(columns)]
        return lefts, max(8, int((box.width - sum(lefts) - sum(rights) - gap * (columns - 1)) / columns))

    rights = [
        COLORBAR_WIDTH * any(map(find_colorbar_mark, panels[column::columns])) for column in range(columns)
    ]
    # The x and y margins depend on each other, so the y margins are estimated first and then recomputed.
    lefts, width = fit_widths(layout_y_axes(max(cell_box.height - (12 if is_matrix else 50), 8)))
    x_labels = [
        AxisLabels()
        if is_diagram(panel) or (is_matrix and index < len(panels) - columns)
        else layout_x_labels(
            panel.x, spans[index][0], width, 0.26 * cell_box.height, lefts[index % columns], font_size
        )
        for index, panel in enumerate(panels)
    ]
    titles = [wrap_text(panel.title, width, PANEL_TITLE_SIZE, 2, True) for panel in panels]
    row_slices = [slice(row * columns, (row + 1) * columns) for row in range(rows)]
    bottoms = [max(labels.margin for labels in x_labels[row]) for row in row_slices]
    title_lines = [max(map(len, titles[row])) for row in row_slices]
    tops = [lines * get_line_height(PANEL_TITLE_SIZE) + 5 if lines else 0 for lines in title_lines]
    height = max(8, int((box.height - sum(bottoms) - sum(tops) - gap * (rows - 1)) / rows))
    y_labels = layout_y_axes(height)
    lefts, width = fit_widths(y_labels)

    layouts = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        left = round(box.left + sum(lefts[: column + 1]) + sum(rights[:column]) + column * (width + gap))
        top = round(box.top + sum(tops[: row + 1]) + sum(bottoms[:row]) + row * (height + gap))
        is_inverted = panel.y.categories or any(isinstance(mark, Tree) for mark in panel.marks)
        start, end = (top, top + height) if is_inverted else (top + height, top)
        has_axes = not is_diagram(panel)
        frame = Transform2D(
            Box(left, top, width, height),
            AxisScale(*spans[index][0], left, left + width, has_axes and panel.x.log),
            AxisScale(*spans[index][1], start, end, has_axes and panel.y.log),
        )
        labels = x_labels[index], y_labels[index]
        layouts.append(PanelLayout(index, panel, frame, titles[index], *labels, bottoms[row], lefts[column]))
    return layouts
