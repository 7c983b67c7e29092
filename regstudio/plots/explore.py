"""Resolve the defaults of `ExploreOptions` and build the requested figure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.plots.explore_columns import plot_boxes, plot_histograms, plot_missing_values
from regstudio.plots.explore_correlation import Method, rank_by_association
from regstudio.plots.explore_pairs import (
    Trend,
    plot_against_target,
    plot_heatmap,
    plot_scatter,
    plot_scatter_matrix,
)
from regstudio.plots.explore_subset import Subset
from regstudio.plots.figure import Figure

View = Literal["matrix", "heatmap", "target", "scatter", "histograms", "boxes", "missing"]
Order = Literal["target", "cluster", "table"]
PAGE_SIZE = 12
# The default and maximum column count of each view.
COLUMN_COUNTS: dict[View, tuple[int, int]] = {"matrix": (10, 20), "heatmap": (20, 150)}


@dataclass(frozen=True)
class ExploreOptions:
    view: View = "matrix"
    # None selects the columns most associated with the target.
    columns: tuple[str, ...] | None = None
    # The column count of a matrix or heatmap when `columns` is None.
    max_columns: int | None = None
    page: int = 0
    color_by: str | None = None
    x: str | None = None
    y: str | None = None
    trend: Trend = "smoother"
    per_group: bool = False
    method: Method = "pearson"
    order: Order = "target"
    bins: int | None = None
    show_density: bool = True
    box_column: str | None = None
    # None selects a grouping column automatically; "" draws one box for all rows.
    group_by: str | None = None
    subgroup_by: str | None = None


@dataclass(frozen=True, eq=False)
class ExploreResult:
    figure: Figure | None
    # The requested options with defaults resolved.
    options: ExploreOptions


class Explorer:
    """Builds exploratory views. `names` are the default columns; their ranking is cached."""

    def __init__(self, subset: Subset, target: str | None, names: Sequence[str]) -> None:
        self.subset, self.target = subset, target
        self._names = list(dict.fromkeys([*filter(None, [target]), *names]))
        self._ranked: list[str] | None = None

    def rank_columns(self, task: Task) -> list[str]:
        """Return the target, then the other columns by decreasing association with it."""
        if self._ranked is None:
            self._ranked = rank_by_association(self.subset, self._names, self.target, task)
        return self._ranked

    def build_view(self, options: ExploreOptions, task: Task) -> ExploreResult:
        subset = self.subset
        if options.view == "missing":
            return ExploreResult(plot_missing_values(subset.dataset, task), options)
        if len(subset.rows) == 0:
            raise InputError(
                "No rows are left to plot. Remove a filter, or restore the excluded rows.", code="empty_table"
            )
        ranked = self.rank_columns(task.create_subtask(0, 0.3))
        task = task.create_subtask(0.3, 1)
        options = self._drop_missing_columns(options)
        numeric_names = [name for name in ranked if not subset.is_coded(name)]
        if options.view == "scatter":
            y = options.y or _require_first(ranked)
            x = options.x or _require_first([name for name in (*numeric_names, *ranked) if name != y] or [y])
            figure = plot_scatter(subset, x, y, task, options.color_by, options.trend, options.per_group)
            return ExploreResult(figure, replace(options, x=x, y=y))
        if options.view == "boxes":
            box_column = options.box_column or _require_first(numeric_names)
            groupings = [
                name for name in (*filter(subset.is_coded, ranked), *numeric_names) if name != box_column
            ]
            group_by = next(iter(groupings), "") if options.group_by is None else options.group_by
            figure = plot_boxes(subset, box_column, group_by or None, task, options.subgroup_by)
            return ExploreResult(figure, replace(options, box_column=box_column, group_by=group_by))
        if options.view in COLUMN_COUNTS:
            return self._build_pairwise_view(options, numeric_names, task)
        return self._build_paged_view(options, ranked, task)

    def _build_pairwise_view(
        self, options: ExploreOptions, numeric_names: list[str], task: Task
    ) -> ExploreResult:
        subset, (default_count, max_count) = self.subset, COLUMN_COUNTS[options.view]
        names = numeric_names[: options.max_columns or default_count]
        if options.columns is not None:
            indices = {name: index for index, name in enumerate(numeric_names)}
            selected = [name for name in options.columns if not subset.is_coded(name)]
            names = sorted(selected, key=lambda name: indices.get(name, len(indices)))
        if len(names) > max_count:
            raise InputError(
                f"This view shows up to {max_count} columns, and {len(names)} are ticked. Untick some.",
                code="limit_exceeded",
            )
        if options.view == "matrix":
            # Last, the target is the y axis of the whole bottom row.
            ordered = sorted(names, key=lambda name: name == self.target)
            figure = plot_scatter_matrix(subset, ordered, task, options.color_by)
        else:
            ordered = sorted(names, key=subset.dataset.names.index) if options.order == "table" else names
            figure = plot_heatmap(subset, ordered, task, options.method, options.order == "cluster")
        if options.columns is None:
            figure = self._add_truncation_note(figure, 0, len(names), len(numeric_names))
        return ExploreResult(figure, replace(options, columns=tuple(names)))

    def _build_paged_view(self, options: ExploreOptions, ranked: list[str], task: Task) -> ExploreResult:
        if options.view == "target" and self.target is None:
            raise InputError("Choose a target to see it against each predictor.", code="missing_selection")
        names = [name for name in ranked if options.view == "histograms" or name != self.target]
        names = names if options.columns is None else list(options.columns)
        if not names:
            raise InputError("There are no columns to show. Tick at least one.", code="missing_selection")
        page = min(options.page, (len(names) - 1) // PAGE_SIZE)
        page_names = names[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
        column_count = 2 if len(page_names) <= 4 else 3
        if options.view == "target" and self.target is not None:
            figure = plot_against_target(
                self.subset, self.target, page_names, task, options.color_by, options.trend, column_count
            )
        else:
            figure = plot_histograms(
                self.subset,
                page_names,
                task,
                options.color_by,
                options.bins,
                options.show_density,
                column_count,
            )
        if options.columns is None:
            figure = self._add_truncation_note(figure, page * PAGE_SIZE, len(page_names), len(names))
        return ExploreResult(figure, replace(options, columns=tuple(names), page=page))

    def _add_truncation_note(self, figure: Figure, skipped: int, count: int, total: int) -> Figure:
        """Append the displayed column range to the caption if `count` is less than `total`."""
        if count == total:
            return figure
        order = f", from the most related to {self.target}" if self.target else ""
        note = f"Columns {skipped + 1:,} to {skipped + count:,} of {total:,} are shown{order}."
        return replace(figure, caption=f"{figure.caption} {note}")

    def _drop_missing_columns(self, options: ExploreOptions) -> ExploreOptions:
        """Clear references to columns that a preparation step has renamed or removed."""
        valid_names = {None, "", *self.subset.dataset.names}
        field_names = ("color_by", "x", "y", "box_column", "group_by", "subgroup_by")
        cleared: dict[str, Any] = {
            field: None for field in field_names if getattr(options, field) not in valid_names
        }
        if options.box_column and "box_column" not in cleared and self.subset.is_coded(options.box_column):
            cleared["box_column"] = None
        columns = options.columns and tuple(name for name in options.columns if name in valid_names)
        return replace(options, columns=columns, **cleared)


def _require_first(names: Sequence[str]) -> str:
    if not names:
        raise InputError(
            "This table has no column of the kind that this view needs.", code="wrong_column_type"
        )
    return names[0]
