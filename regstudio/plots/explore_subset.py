"""The active rows of a dataset, with grouping and coloring for exploratory plots."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints, selects_all_rows
from regstudio.data.conversion import format_date
from regstudio.data.dataset import Column, Dataset
from regstudio.data.summary import count_levels
from regstudio.data.years import select_number_type
from regstudio.plots.figure import Axis, Color

MAX_COLORS = 8
MAX_CATEGORIES = 24
_QUARTILES = (25, 50, 75)


@dataclass(frozen=True, eq=False)
class Groups:
    """A grouping of rows: `codes` holds each row's index in `names`, or -1 if missing."""

    codes: Ints
    names: tuple[str, ...]

    @property
    def positions(self) -> Floats:
        return np.where(self.codes < 0, np.nan, self.codes)


@dataclass(frozen=True, eq=False)
class ColorGroup:
    """Rows of one color. `indices` index the subset, and `rows` index the dataset."""

    indices: Ints | slice
    rows: Ints
    color: Color = "train"
    label: str = ""


class Subset:
    def __init__(self, dataset: Dataset, rows: Ints | None = None) -> None:
        """`rows` are ascending; None is every row."""
        self.dataset = dataset
        self.rows = np.arange(dataset.row_count) if rows is None else rows
        self._has_all_rows = selects_all_rows(self.rows, dataset.row_count)
        self._columns: dict[str, Column] = {}

    def get_column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = (
                self.dataset[name] if self._has_all_rows else self.dataset[name].take(self.rows)
            )
        return self._columns[name]

    def is_coded(self, name: str) -> bool:
        return self.dataset[name].is_coded

    def build_axis(self, name: str) -> Axis:
        return Axis(name, dates=self.dataset[name].kind == "datetime")

    def compute_groups(self, name: str, max_groups: int = MAX_CATEGORIES) -> Groups:
        """Group by level, pooling rare ones, or by numeric value (by quartile above `max_groups`)."""
        column = self.get_column(name)
        if not column.is_coded:
            return _bin_numeric_column(column, max_groups)
        counts = count_levels(column)
        present = np.flatnonzero(counts)
        retained = (
            present
            if len(present) <= max_groups
            else np.sort(np.argsort(-counts, kind="stable")[: max_groups - 1])
        )
        code_map = np.full(len(counts) + 1, len(retained), np.int32)
        code_map[retained], code_map[-1] = np.arange(len(retained)), -1
        others = [f"{len(present) - len(retained):,} others"] if len(retained) < len(present) else []
        return Groups(code_map[column.values], (*(column.levels[level] for level in retained), *others))

    def split_by_color(self, color_by: str | None) -> list[ColorGroup]:
        if color_by is None:
            return [ColorGroup(slice(None), self.rows)]
        groups = self.compute_groups(color_by, MAX_COLORS)
        styles: list[tuple[int, Color, str]] = [(code, code, name) for code, name in enumerate(groups.names)]
        return [
            ColorGroup(indices, self.rows[indices], color, label)
            for code, color, label in (*styles, (-1, "muted", "(missing)"))
            if len(indices := np.flatnonzero(groups.codes == code))
        ]


def drop_nan(values: Floats) -> Floats:
    missing = np.isnan(values)
    return values[~missing] if missing.any() else values


def _bin_numeric_column(column: Column, max_groups: int) -> Groups:
    is_date = column.kind == "datetime"
    ordered = np.sort(drop_nan(column.values))
    edges = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
    if len(edges) <= max_groups:
        names = [format_date(value) if is_date else f"{value:.12g}" for value in edges.tolist()]
    else:
        edges = np.unique(np.percentile(ordered, _QUARTILES, method="lower"))
        edges = edges[edges < ordered[-1]] if edges[0] < ordered[-1] else ordered[ordered < edges[0]][-1:]
        format_edge = format_date if is_date else formatting.format_number
        number_type = select_number_type(column.name, ordered)
        edge_labels = [format_edge(number_type(edge)) for edge in edges.tolist()]
        range_labels = [f"{low} to {high}" for low, high in pairwise(edge_labels)]
        names = [f"≤ {edge_labels[0]}", *range_labels, f"> {edge_labels[-1]}"]
    return Groups(np.where(column.missing, -1, np.searchsorted(edges, column.values)), tuple(names))
