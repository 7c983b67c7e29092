"""The top of a decision tree, as a diagram and as rules."""

from dataclasses import dataclass

import numpy as np

from regstudio.core import formatting
from regstudio.data.conversion import format_date
from regstudio.engine.run import Run
from regstudio.models.outputs import TreeNodes
from regstudio.plots.figure import Axis, Figure, Panel, Tree

_DIAGRAM_DEPTH = 4
_RULES_DEPTH = 6


@dataclass(frozen=True, eq=False)
class _NodeReader:
    run: Run
    nodes: TreeNodes

    def describe_split(self, node: int) -> tuple[str, int, int]:
        """Return the split condition as text, the child where it is true, and the child where it is false."""
        column, threshold = int(self.nodes.feature[node]), float(self.nodes.threshold[node])
        left, right = int(self.nodes.left[node]), int(self.nodes.right[node])
        design = self.run.pipeline.design
        name, term = design.names[column], next(term for term in design.terms if column in term.columns)
        if term.is_categorical and len(term.factors) == 1:
            return f"{term.name} is {name[len(term.name) + 1 : -1]}", right, left
        if np.isinf(threshold):
            return f"{name} is missing", right, left
        source = self.run.table.find_column(name)
        threshold_text = (
            format_date(threshold)
            if source and source.kind == "datetime"
            else formatting.format_number(threshold)
        )
        # A missing value fails the comparison, so only the opposite case needs words.
        includes_missing = not self.nodes.missing_right[node] and self.has_missing_values(column)
        return f"{name} ≤ {threshold_text}{' or missing' if includes_missing else ''}", left, right

    def has_missing_values(self, column: int) -> bool:
        return bool(np.isnan(self.run.training_data.x[:, column]).any())

    @property
    def prediction_label(self) -> str:
        target = self.run.request.target
        return f"P({target} = {self.run.classes[1]})" if self.run.target_type == "binary" else target

    def get_value(self, node: int) -> float:
        return float(self.run.pipeline.retransform(self.nodes.value[node : node + 1])[0])

    def format_row_count(self, node: int) -> str:
        return formatting.format_count(round(self.nodes.row_counts[node]), "row")


def plot_tree(run: Run, nodes: TreeNodes) -> Figure:
    reader, queue = _NodeReader(run, nodes), [(0, 0)]
    children, titles, details = [], [], []
    for node, depth in queue:
        value, is_split = formatting.format_number(reader.get_value(node)), nodes.left[node] >= 0
        if is_split and depth < _DIAGRAM_DEPTH:
            condition, true_child, false_child = reader.describe_split(node)
            children.append((len(queue), len(queue) + 1))
            queue += [(true_child, depth + 1), (false_child, depth + 1)]
            titles.append(condition)
        else:
            children.append((-1, -1))
            titles.append(f"{value} …" if is_split else value)
        details.append(reader.format_row_count(node))
    true_children, false_children = np.array(children).T
    values = np.array([reader.get_value(node) for node, _ in queue])
    tree = Tree(true_children, false_children, tuple(titles), tuple(details), values)
    caption = f"Each end shows the predicted {reader.prediction_label}."
    if run.target_type == "binary":
        caption = f"Each end shows the probability that {run.request.target} is {run.classes[1]}."
    if len(queue) < len(nodes.left):
        leaf_count = int((nodes.left < 0).sum())
        caption += f" These are the first {_DIAGRAM_DEPTH} levels of a tree with {leaf_count:,} leaves."
    return Figure("tree", "The tree", (Panel(Axis(), Axis(), (tree,)),), caption, full_width=True)


def format_tree_rules(run: Run, nodes: TreeNodes) -> str:
    reader = _NodeReader(run, nodes)

    def format_subtree(node: int, depth: int) -> list[str]:
        indent = "  " * depth
        if nodes.left[node] < 0 or depth == _RULES_DEPTH:
            suffix = ", split further" if nodes.left[node] >= 0 else ""
            value = formatting.format_number(reader.get_value(node))
            return [f"{indent}{reader.prediction_label} = {value} ({reader.format_row_count(node)}{suffix})"]
        condition, true_child, false_child = reader.describe_split(node)
        return [
            f"{indent}if {condition}:",
            *format_subtree(true_child, depth + 1),
            f"{indent}else:",
            *format_subtree(false_child, depth + 1),
        ]

    return "\n".join(format_subtree(0, 0))
