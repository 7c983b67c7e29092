"""The exploration section: column summaries, distributions and correlations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.steps.series_operation import SERIES_TERM_REASON
from regstudio.data.summary import summarize_column
from regstudio.plots.explore import ExploreOptions, Explorer, View
from regstudio.plots.explore_columns import plot_missing_values
from regstudio.plots.explore_subset import Subset
from regstudio.report.document import Block, Cell, Field, Paragraph, Table

_MAX_SUMMARIZED_COLUMNS = 200
_MAX_MATRIX_COLUMNS = 6
_NUMBER_FIELDS = {
    "name": Field("Column", "text"),
    "missing": Field("Missing", "count", "Rows with no value."),
    "mean": Field("Mean"),
    "sd": Field("SD", help="The standard deviation: the usual distance from the mean."),
    "min": Field("Min"),
    "q1": Field("25 %", help="A quarter of the values are below this."),
    "median": Field("Median", help="Half of the values are below this."),
    "q3": Field("75 %", help="Three quarters of the values are below this."),
    "max": Field("Max"),
}
_DATE_FIELDS = {
    "name": _NUMBER_FIELDS["name"],
    "missing": _NUMBER_FIELDS["missing"],
    "min": Field("First", "text"),
    "median": Field("Median", "text"),
    "max": Field("Last", "text"),
}
_CATEGORY_FIELDS = {
    "name": _NUMBER_FIELDS["name"],
    "missing": _NUMBER_FIELDS["missing"],
    "distinct": Field("Levels", "count", "How many different values it has."),
    "commonest": Field("Commonest, with their rows", "text"),
}


def build_explore_blocks(
    dataset: Dataset, target: str, predictors: Sequence[str], rows: Ints | None, task: Task
) -> tuple[Block, ...]:
    """Summarize `rows`, or all rows if None. The missing-value map always covers all rows."""
    subset = Subset(dataset, None if rows is None else np.sort(rows))
    explorer = Explorer(subset, target, predictors)
    names = explorer.rank_columns(task.create_subtask(0, 0.2))
    numeric_names = [name for name in names if not subset.is_coded(name)]
    summarized = set(names[:_MAX_SUMMARIZED_COLUMNS])
    blocks: list[Block | None] = []
    if len(names) > _MAX_SUMMARIZED_COLUMNS:
        note = f"These are the {_MAX_SUMMARIZED_COLUMNS} of {len(names):,} columns most related to {target}."
        blocks.append(Paragraph(note, "muted"))
    blocks += build_summary_tables(
        subset, [name for name in dataset.names if name in summarized], task.create_subtask(0.2, 0.4)
    )
    is_enabled: dict[View, bool] = {
        "histograms": True,
        "target": len(names) > 1,
        # The scatter matrix already states the correlations of its columns.
        "heatmap": len(numeric_names) > _MAX_MATRIX_COLUMNS,
        "matrix": len(numeric_names) > 2,
    }
    for index, view in enumerate(view for view in is_enabled if is_enabled[view]):
        options = ExploreOptions(view, max_columns=_MAX_MATRIX_COLUMNS if view == "matrix" else None)
        blocks.append(
            explorer.build_view(options, task.create_subtask(0.4 + 0.14 * index, 0.54 + 0.14 * index)).figure
        )
    blocks.append(
        plot_missing_values(Dataset(tuple(dataset[name] for name in names)), task.create_subtask(0.96, 1))
    )
    return tuple(block for block in blocks if block is not None)


def build_summary_tables(subset: Subset, names: Sequence[str], task: Task) -> tuple[Table, ...]:
    summaries = task.map(lambda name, _: _summarize_column(subset, name), names)
    table_specs = (
        ("numbers", "Numbers", ("numeric",), _NUMBER_FIELDS),
        ("dates", "Dates", ("datetime",), _DATE_FIELDS),
        ("categories", "Categories and text", ("categorical", "text"), _CATEGORY_FIELDS),
    )
    caption = f"Over {formatting.format_count(len(subset.rows), 'row')}."
    tables = []
    for name, title, column_kinds, fields in table_specs:
        rows: list[list[Cell]] = [
            [summary[key] for key in fields] for summary in summaries if summary["kind"] in column_kinds
        ]
        if rows:
            tables.append(Table(f"summary_{name}", title, tuple(fields.values()), rows, caption))
    return tuple(tables)


def _summarize_column(subset: Subset, name: str) -> dict[str, Any]:
    summary = summarize_column(subset.get_column(name))
    # Omit the values of identifiers and free text, which would disclose raw rows.
    is_category = summary["kind"] == "categorical" and summary["left_out"] in (None, SERIES_TERM_REASON)
    levels = summary["levels"] if is_category else {}
    return summary | {
        "commonest": ", ".join(f"{level} ({count:,})" for level, count in [*levels.items()][:4])
    }
