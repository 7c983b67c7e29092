"""Side-by-side coefficient table for several runs, and tests between nested runs."""

import math
from collections.abc import Sequence
from itertools import combinations

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.run import Run
from regstudio.models.outputs import INTERCEPT, Coefficients
from regstudio.report.document import Block, Cell, Field, Paragraph, Table
from regstudio.report.equation import format_linked_target
from regstudio.report.statistic_labels import (
    STATISTIC_FIELDS,
    TEST_FIELDS,
    format_standard_error_note,
    get_test_cells,
)

_FOOTER_STATISTICS = ("n", "r2", "adj_r2", "pseudo_r2", "sigma", "loglik", "aic", "bic")
_SIGNIFICANCE_LEVELS = (0.05, 0.01, 0.001)


def build_side_by_side_blocks(runs: Sequence[Run], task: Task) -> tuple[Block, ...]:
    """Compare the runs that have coefficients. Return no blocks if fewer than two do."""
    tables = {
        run: table for run in runs if (table := inference.compute_coefficients(run, task.without_progress()))
    }
    if len(tables) < 2:
        return ()
    labels = {run: f"({number}) {run.name}" for number, run in enumerate(tables, 1)}
    caveats = [
        Paragraph(f"{labels[run]}: {caveat}", "warning")
        for run, table in tables.items()
        if table.se is not None
        for caveat in inference.get_caveats(run, task.without_progress())
    ]
    blocks = (
        _build_estimates_table(tables, labels, task.create_subtask(0, 0.3)),
        _build_nested_test_table(labels, task.create_subtask(0.3, 1)),
        *caveats,
    )
    return tuple(block for block in blocks if block is not None)


def _build_estimates_table(tables: dict[Run, Coefficients], labels: dict[Run, str], task: Task) -> Table:
    cells = [
        {term: _format_estimate(table, index) for index, term in enumerate(table.labels)}
        for table in tables.values()
    ]
    terms = sorted(
        dict.fromkeys(term for run_cells in cells for term in run_cells), key=lambda term: term == INTERCEPT
    )
    rows: list[Sequence[Cell]] = [
        ("Target", *(format_linked_target(run, table.link) for run, table in tables.items()))
    ]
    for term in terms:
        estimates, errors = zip(*(run_cells.get(term, ("", "")) for run_cells in cells), strict=True)
        rows.append((term, *estimates))
        if any(errors):
            rows.append(("", *errors))
    statistics = [
        {"n": len(run.rows.train), **(inference.compute_statistics(run, task) or {})} for run in tables
    ]
    for name in _FOOTER_STATISTICS:
        field, values = STATISTIC_FIELDS[name], [run_statistics.get(name) for run_statistics in statistics]
        if any(value is not None for value in values):
            rows.append(
                (field.title, *("" if value is None else field.format_cell(value) for value in values))
            )
    fields = (
        Field("Term", "text", "A term of any of the runs, or a figure of the whole fit."),
        *(Field(label, help="Its estimates, with standard errors in brackets.") for label in labels.values()),
    )
    notes = [
        "Standard errors are in brackets; * p < 0.05, ** p < 0.01, *** p < 0.001.",
        *(f"{labels[run]}: {note}" for run in tables if (note := format_standard_error_note(run))),
    ]
    return Table("side_by_side", "Coefficients side by side", fields, rows, " ".join(notes))


def _format_estimate(table: Coefficients, index: int) -> tuple[str, str]:
    if math.isnan(estimate := table.estimate[index]):
        return "aliased", ""
    star_count = (
        0
        if table.p_value is None
        else sum(bool(table.p_value[index] < level) for level in _SIGNIFICANCE_LEVELS)
    )
    error = "" if table.se is None else f"({formatting.format_number(table.se[index])})"
    return formatting.format_number(estimate) + "*" * star_count, error


def _build_nested_test_table(labels: dict[Run, str], task: Task) -> Table | None:
    pairs = list(combinations([run for run in labels if run.spec.linearize], 2))
    rows = []
    for index, pair in enumerate(pairs):
        task.report_progress(index / len(pairs))
        if result := inference.compute_nested_test(*pair, task.without_progress()):
            rows.append((labels[result.smaller], labels[result.larger], *get_test_cells(result.test)))
    fields = (
        Field("Smaller", "text", "The run with fewer terms."),
        Field("Larger", "text", "The run that has all of those terms and more."),
        *TEST_FIELDS,
    )
    caption = "A small p says that the larger run's extra terms explain more than chance would."
    return Table("nested_tests", "Tests between nested runs", fields, rows, caption) if rows else None
