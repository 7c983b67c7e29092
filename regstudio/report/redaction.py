"""What a report without raw rows omits from preparation steps and plots.

Aggregates stay: a category's levels, a column's quantiles, a filter's thresholds. An edited cell, a single
row's inputs and any value of an identifier or of free text do not.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from regstudio.data.dataset import Dataset
from regstudio.data.formula.syntax import (
    Call,
    Chain,
    Constant,
    Name,
    Node,
    collect_names,
    format_expression,
    parse_expression,
)
from regstudio.data.steps import Step
from regstudio.data.tables.base import TableOperation
from regstudio.data.tables.recode import RecodeColumn
from regstudio.data.tables.row_removal import ApplySteps
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.run import Run
from regstudio.plots.figure import Axis, Bars, Boxes, Figure, Line, Mark, Points
from regstudio.report.document import Block, Paragraph, Table

OMITTED = "…"
_COMPARISON_OPERATORS = frozenset({"==", "!=", "<", "<=", ">", ">="})
# The ids of the figures whose labels are one row's inputs.
_SINGLE_ROW_FIGURES = frozenset({"contributions"})


def find_identifying_columns(run: Run) -> set[str]:
    """Return the names of the identifiers and free-text columns, and of their renamed or computed copies."""
    return _find_identifying_names(run.dataset, run.request.steps)


def _find_identifying_names(dataset: Dataset, steps: Sequence[Step]) -> set[str]:
    names = {
        column.name
        for column in dataset.columns
        if column.kind == "text" or column.exclusion_reason in ("identifier", "free text")
    }
    for step in steps:
        is_renamed = step.operation.renames_column and step.column in names
        if is_renamed or (
            step.operation.computes_column and _can_expose_values(parse_expression(str(step.value)), names)
        ):
            names.add(step.output_column)
    return names


def has_identifying_input(run: Run) -> bool:
    """Return whether a predictor of `run` is made from an identifier or from free text."""
    return not find_identifying_columns(run).isdisjoint(column.name for column in get_input_columns(run))


def redact_steps(run: Run) -> tuple[Step, ...]:
    """Return the steps of `run` for display, with `OMITTED` in place of each quoted cell."""
    identifying_columns = find_identifying_columns(run)
    return tuple(_redact_step(step, identifying_columns) for step in run.request.steps)


def redact_operation(operation: TableOperation, tables: Sequence[Dataset]) -> TableOperation:
    """Return a table operation for display, with `OMITTED` in place of each quoted cell."""
    if isinstance(operation, ApplySteps):
        identifying_columns = _find_identifying_names(tables[0], operation.steps)
        return ApplySteps.from_steps([_redact_step(step, identifying_columns) for step in operation.steps])
    if isinstance(operation, RecodeColumn) and operation.column in _find_identifying_names(tables[0], ()):
        return replace(operation, mapping={OMITTED: OMITTED})
    return operation


def redact_figures(blocks: Sequence[Block], run: Run) -> tuple[Block, ...]:
    """Return `blocks` with the figures' identifying labels numbered, and without figures of a single row."""
    identifying_columns = find_identifying_columns(run)
    return tuple(
        _redact_figure(block, identifying_columns) if isinstance(block, Figure) else block
        for block in blocks
        if not (isinstance(block, Table) and _is_level_table(block, identifying_columns))
    )


def _is_level_table(table: Table, columns: Collection[str]) -> bool:
    """Return whether `table` lists the fixed effects of one of `columns`, level by level."""
    return table.id.startswith("fixed_effects") and table.fields[0].title in columns


def _is_comparison(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in _COMPARISON_OPERATORS


def _can_expose_values(node: Node, columns: Collection[str]) -> bool:
    """Return whether `node` reads one of `columns` other than to test it."""
    if isinstance(node, Name | Constant):
        return isinstance(node, Name) and node.name in columns
    if _is_comparison(node) or (isinstance(node, Call) and node.function == "missing"):
        return False
    children = node.arguments if isinstance(node, Call) else node.operands
    return any(_can_expose_values(child, columns) for child in children)


def _redact_step(step: Step, identifying_columns: Collection[str]) -> Step:
    if (step.operation.edits_cells and step.value != "") or (
        step.operation.reorders_levels and step.column in identifying_columns
    ):
        return replace(step, value=OMITTED)
    if step.operation.has_expression:
        node = parse_expression(str(step.value))
        if (redacted := _redact_constants(node, identifying_columns)) != node:
            return replace(step, value=format_expression(redacted))
    return step


def _redact_constants(node: Node, identifying_columns: Collection[str], is_compared: bool = False) -> Node:
    """Replace the constants of each comparison that reads one of `identifying_columns`."""
    if isinstance(node, Name | Constant):
        return Constant(OMITTED) if is_compared and isinstance(node, Constant) else node
    if _is_comparison(node) and any(name in identifying_columns for name in collect_names(node)):
        is_compared = True
    children = node.arguments if isinstance(node, Call) else node.operands
    redacted = tuple(_redact_constants(child, identifying_columns, is_compared) for child in children)
    return replace(node, arguments=redacted) if isinstance(node, Call) else replace(node, operands=redacted)


def _redact_figure(figure: Figure, identifying_columns: Collection[str]) -> Block:
    if figure.id in _SINGLE_ROW_FIGURES:
        return Paragraph(
            "A plot of one row's values is omitted, because this report has no raw rows.", "muted"
        )
    if not identifying_columns:
        return figure
    # A figure does not record the column of its legend, but its title always ends in that column's name.
    has_identifying_legend = figure.title.endswith(tuple(f" {name}" for name in identifying_columns))
    panels = tuple(
        replace(
            panel,
            x=_redact_axis(panel.x, identifying_columns),
            y=_redact_axis(panel.y, identifying_columns),
            marks=tuple(map(_redact_legend_label, panel.marks)) if has_identifying_legend else panel.marks,
        )
        for panel in figure.panels
    )
    return replace(figure, panels=panels)


def _redact_axis(axis: Axis, identifying_columns: Collection[str]) -> Axis:
    # The title may add a count of levels in parentheses.
    # That of nested groups joins their columns with colons.
    has_identifying_group = any(f":{name}:" in f":{axis.title}:" for name in identifying_columns)
    if not has_identifying_group and axis.title.rpartition(" (")[0] not in identifying_columns:
        return axis
    return replace(axis, categories=tuple(f"#{index + 1}" for index in range(len(axis.categories))))


def _redact_legend_label(mark: Mark) -> Mark:
    if isinstance(mark, Points | Line | Bars | Boxes) and isinstance(mark.color, int) and mark.label:
        return replace(mark, label=f"#{mark.color + 1}")
    return mark
