"""Draws a decision tree from left to right, so that each leaf has its own row for its label."""

import re
from functools import lru_cache

import numpy as np

from regstudio.canvas.backends.fonts import measure_text_width, wrap_text
from regstudio.canvas.backends.qpainter import Box, Brush, DrawingBackend, TextStyle
from regstudio.canvas.layout.coordinates import Transform2D
from regstudio.canvas.palette import Palette, choose_text_color, interpolate_color
from regstudio.core.arrays import Array, Floats
from regstudio.plots.figure import Tree

# The pixels per depth level and per leaf at which a node reaches its full size.
FULL_NODE_SPACING = (230.0, 44.0)
_MIN_FONT_SIZE = 8
_CONDITION = re.compile("(.+) ([≤<>≥] .+)")
_NUMBER = re.compile(r"(^|[≤<>≥] )-?\d")


@lru_cache(maxsize=8)
def compute_node_positions(tree: Tree) -> tuple[Floats, Floats]:
    """Return each node's depth and its position in leaf order. A parent is midway between its children."""
    true_children, false_children = tree.true_children.tolist(), tree.false_children.tolist()
    depth, order = [0.0] * len(true_children), [0.0] * len(true_children)
    stack, parents, leaf_count = [0], [], 0
    while stack:
        node = stack.pop()
        if true_children[node] < 0:
            order[node], leaf_count = leaf_count, leaf_count + 1
        else:
            depth[true_children[node]] = depth[false_children[node]] = depth[node] + 1
            parents.append(node)
            stack += [false_children[node], true_children[node]]
    for node in reversed(parents):
        order[node] = (order[true_children[node]] + order[false_children[node]]) / 2
    return np.array(depth), np.array(order, dtype=float)


def compute_node_boxes(tree: Tree, frame: Transform2D) -> tuple[Array, Array, float, float]:
    """Return the x and y pixel coordinates of the node centers, and the common node width and height."""
    depth, order = compute_node_positions(tree)
    x_spacing = min(abs(frame.x.pixels_per_unit), FULL_NODE_SPACING[0])
    y_spacing = min(abs(frame.y.pixels_per_unit), FULL_NODE_SPACING[1])
    return (
        frame.x.to_pixels(depth),
        frame.y.to_pixels(order),
        max(x_spacing - 26, 0.7 * x_spacing),
        max(0.88 * y_spacing, 1),
    )


def draw_tree(backend: DrawingBackend, tree: Tree, frame: Transform2D, palette: Palette) -> None:
    x, y, width, height = compute_node_boxes(tree, frame)
    parents = np.flatnonzero(tree.true_children >= 0)
    nan_separator = np.full(len(parents), np.nan)
    fork_x = x[parents] + abs(frame.x.pixels_per_unit) / 2
    true_children, false_children = tree.true_children[parents], tree.false_children[parents]
    branches_x = np.column_stack(
        [
            x[parents],
            fork_x,
            nan_separator,
            x[true_children],
            fork_x,
            fork_x,
            x[false_children],
            nan_separator,
        ]
    )
    branches_y = np.column_stack(
        [
            y[parents],
            y[parents],
            nan_separator,
            y[true_children],
            y[true_children],
            y[false_children],
            y[false_children],
            nan_separator,
        ]
    )
    backend.draw_line(branches_x.ravel(), branches_y.ravel(), Brush(palette.muted), 1.2)
    if height >= 20:
        for children, label, y_offset in ((true_children, "yes", -7), (false_children, "no", 7)):
            for label_x, label_y in zip(fork_x.tolist(), y[children].tolist(), strict=True):
                if frame.box.contains_point(label_x, label_y):
                    backend.draw_text(
                        label_x + 1, label_y + y_offset, label, TextStyle(palette.soft_text, 9, anchor=0.5)
                    )
    fractions = np.nan_to_num((tree.values - tree.values.min()) / (np.ptp(tree.values) or 1.0))
    for node in np.flatnonzero((y > frame.box.top - height) & (y < frame.box.bottom + height)).tolist():
        box = Box(x[node] - width / 2, y[node] - height / 2, width, height)
        fill = interpolate_color(palette.sequential, 0.1 + 0.75 * fractions[node])
        backend.draw_rects([box], Brush(fill), min(6.0, height / 4) if height > 6 else 0.0)
        _label_node(backend, box, tree.titles[node], tree.details[node], choose_text_color(fill))


def _label_node(backend: DrawingBackend, box: Box, title: str, detail: str, color: str) -> None:
    has_two_lines = box.height >= 25 and bool(detail)
    size = min(12, int(box.height / (2.5 if has_two_lines else 1.25)))
    if size < _MIN_FONT_SIZE or box.width < 36:
        return
    max_width = round(box.width - 8)
    size = max(_MIN_FONT_SIZE, min(size, int(12 * max_width / max(measure_text_width(title, 12, True), 1))))
    if measure_text_width(title, size, True) > max_width and (condition := _CONDITION.fullmatch(title)):
        name, threshold = condition.groups()
        if has_two_lines:
            title, detail = name, threshold
        else:
            name_width = max_width - measure_text_width(f" {threshold}", size, True)
            title = "".join(wrap_text(name, name_width, size, 1, True)) + f" {threshold}"
    x, y = box.left + box.width / 2, box.top + box.height / 2
    lines = [(title, TextStyle(color, size, True, 0.5), -0.2 if has_two_lines else 0.0)]
    if has_two_lines:
        lines.append((detail, TextStyle(color, min(size, 10), False, 0.5), 0.21))
    for text, style, y_offset in lines:
        for line in wrap_text(text, max_width, style.size, 1, style.bold):
            # Omit an elided number, which would be misread. The tooltip and zooming show it in full.
            if line == text or not _NUMBER.search(text):
                backend.draw_text(x, y + y_offset * box.height, line, style)
