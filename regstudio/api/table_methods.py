"""The methods of `Table` that combine and reshape tables. Each returns a new table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from regstudio.api.table_arguments import (
    Names,
    parse_edges,
    parse_names,
    parse_optional_names,
    parse_summaries,
    parse_value_mapping,
)
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.readers import ReadOptions
from regstudio.data.source_files import list_ancestry
from regstudio.data.tables.aggregate import AggregateRows
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.base import TableOperation
from regstudio.data.tables.files import stack_directory
from regstudio.data.tables.grouping import Period
from regstudio.data.tables.join import JoinTables, MatchCounts
from regstudio.data.tables.recipes import apply_operation, load_operation
from regstudio.data.tables.recode import BinColumn, RecodeColumn
from regstudio.data.tables.reshape import PivotColumn, UnpivotColumns
from regstudio.data.tables.row_removal import RemoveDuplicates

if TYPE_CHECKING:
    from regstudio.api.tables import Data

type JoinType = Literal["left", "inner", "right", "outer"]


class TableMethods(ABC):
    """Invalid arguments raise `InputError`. No method changes this table or another."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    @abstractmethod
    def _convert_input(self, data: Data) -> Dataset: ...

    def _apply_operation(self, operation: TableOperation, *others: Dataset) -> Self:
        return type(self)(apply_operation(operation, [self.dataset, *others], Task()))

    @property
    def operations(self) -> list[str]:
        """The operations that made this table, in order, as sentences."""
        recipes = filter(None, (table.source.recipe for table in list_ancestry(self.dataset)))
        return [load_operation(recipe).describe(recipe.inputs) for recipe in recipes]

    def append_rows(self, *others: Data | list[Data], source_column: str | None = "source") -> Self:
        """Stack other tables below this one, matching columns by name.

        Parameters
        ----------
        *others : path, Table or DataFrame
            The tables to append. A directory stands for all its files.
        source_column : str or None, default "source"
            The new column that names each row's table. None adds none.

        Examples
        --------
        >>> import regstudio
        >>> regstudio.load("boston.csv").append_rows("boston.csv").frame.shape
        (1012, 14)
        """
        tables = [
            stack_directory(Path(data), ReadOptions(), Task(), source_column or "")
            if isinstance(data, str | PathLike) and Path(data).expanduser().is_dir()
            else self._convert_input(data)
            for item in others
            for data in (item if isinstance(item, list | tuple) else [item])
        ]
        name = None if source_column == "source" else source_column or ""
        return self._apply_operation(AppendRows(name), *tables)

    def join_table(
        self,
        other: Data,
        on: Names,
        how: JoinType = "left",
        *,
        other_on: Names | None = None,
        columns: Names | None = None,
        suffix: str = "",
    ) -> Self:
        """Add the columns of `other` to the rows whose keys match. A missing key matches nothing.

        Parameters
        ----------
        other : path, Table or DataFrame
            The table to look up.
        on : str or list of str
            The key columns.
        how : {"left", "inner", "right", "outer"}, default "left"
            Keep every row of this table, only the matches, every row of `other`, or every row of both.
        other_on : str or list of str, optional
            The keys' names in `other`, if they differ.
        columns : str or list of str, optional
            The columns to add. By default all but the keys.
        suffix : str, optional
            Appended to an added name that this table already has. Without it, such a name is an error.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> sales = regstudio.load(pd.DataFrame({"shop": [1, 2, 1], "sales": [5, 7, 9]}))
        >>> sales.join_table(pd.DataFrame({"shop": [1], "area": [80]}), on="shop").frame.area.tolist()
        [80.0, nan, 80.0]
        """
        operation = JoinTables(
            parse_names(on), parse_optional_names(other_on), how, parse_optional_names(columns), suffix
        )
        return self._apply_operation(operation, self._convert_input(other))

    def count_matches(
        self, other: Data, on: Names, how: JoinType = "left", *, other_on: Names | None = None
    ) -> MatchCounts:
        """Count what `join_table` would do with the same arguments, without building the table.

        Returns
        -------
        MatchCounts
            With `matched`, `unmatched`, `multiplied`, `other_unmatched` and `result_rows`.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> sales = regstudio.load(pd.DataFrame({"shop": [1, 2, 1]}))
        >>> sales.count_matches(pd.DataFrame({"shop": [1]}), on="shop").unmatched
        1
        """
        operation = JoinTables(parse_names(on), parse_optional_names(other_on), how)
        return operation.count_matches([self.dataset, self._convert_input(other)], Task())

    def aggregate_rows(
        self,
        by: Names | None = None,
        time: str | None = None,
        period: Period | None = None,
        values: Mapping[str, Names] | None = None,
        *,
        count_column: str | None = None,
    ) -> Self:
        """Summarize the rows of each group and period, in sorted order. Missing values are skipped.

        Parameters
        ----------
        by : str or list of str, optional
            The columns that define the groups.
        time : str, optional
            A date column. The result holds the first day of each period in it.
        period : {"day", "week", "month", "quarter", "year"}, optional
            Required with `time`. A week starts on Monday.
        values : dict, optional
            Maps a column to "sum", "mean", "median", "min", "max", "std", "count", "nunique", "first" or
            "last". A list of them gives columns such as "sales_sum" and "sales_mean".
        count_column : str, optional
            The name of a new column with each group's number of rows.

        Examples
        --------
        >>> import regstudio
        >>> table = regstudio.load("boston.csv")
        >>> table.aggregate_rows(by="CHAS", values={"MEDV": "count"}).frame.MEDV.tolist()
        [471.0, 35.0]
        """
        by_names = parse_optional_names(by) or []
        return self._apply_operation(
            AggregateRows(by_names, time, period, parse_summaries(values), count_column)
        )

    def unpivot_columns(self, columns: Names, names_to: str = "name", values_to: str = "value") -> Self:
        """Turn columns into rows, repeating the other columns beside each.

        Parameters
        ----------
        columns : list of str
            The columns to stack.
        names_to : str, default "name"
            The new column of their names. Years, as in "2024" or "GDP 2024", become numbers.
        values_to : str, default "value"
            The new column of their values.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> wide = regstudio.load(pd.DataFrame({"2023": [1.5], "2024": [2.5]}))
        >>> wide.unpivot_columns(["2023", "2024"], "year", "gdp").frame.to_dict("list")
        {'year': [2023.0, 2024.0], 'gdp': [1.5, 2.5]}
        """
        return self._apply_operation(UnpivotColumns(parse_names(columns), names_to, values_to))

    def pivot_column(
        self, names_from: str, values_from: str, *, by: Names | None = None, function: str | None = None
    ) -> Self:
        """Make a column for each value of `names_from`, filled from `values_from`.

        Parameters
        ----------
        names_from, values_from : str
            The columns that give the new columns' names and values.
        by : str or list of str, optional
            The columns that identify a row of the result. By default all the others.
        function : str, optional
            Merges the rows that share a cell, as in `aggregate_rows`. Without it, such rows are an error.

        Examples
        --------
        >>> import pandas as pd
        >>> import regstudio
        >>> long = regstudio.load(pd.DataFrame({"year": [2023, 2024], "gdp": [1.5, 2.5]}))
        >>> long.pivot_column("year", "gdp").frame.to_dict("list")
        {'2023': [1.5], '2024': [2.5]}
        """
        return self._apply_operation(PivotColumn(names_from, values_from, parse_optional_names(by), function))

    def remove_duplicates(
        self, columns: Names | None = None, keep: Literal["first", "last"] = "first"
    ) -> Self:
        """Keep one of each set of equal rows.

        Parameters
        ----------
        columns : str or list of str, optional
            The columns to compare. By default all but the source column of `append_rows`.
        keep : {"first", "last"}, default "first"
            The row of each set that stays.

        Examples
        --------
        >>> import regstudio
        >>> len(regstudio.load("boston.csv").append_rows("boston.csv").remove_duplicates().frame)
        506
        """
        return self._apply_operation(RemoveDuplicates(parse_optional_names(columns), keep))

    def recode_column(self, column: str, mapping: Mapping[Any, Any], *, name: str | None = None) -> Self:
        """Replace values of a column. Values that `mapping` does not list stay as they are.

        Parameters
        ----------
        column : str
            The column to read.
        mapping : dict
            Maps old values to new ones. None stands for a missing value, on either side.
        name : str, optional
            The column to write: by default `column` + "_recoded". Give `column` to replace it.

        Examples
        --------
        >>> import regstudio
        >>> table = regstudio.load("boston.csv").recode_column("CHAS", {0: "inland", 1: "river"}, name="site")
        >>> table.frame.site.cat.categories.tolist()
        ['inland', 'river']
        """
        return self._apply_operation(RecodeColumn(column, name, parse_value_mapping(mapping)))

    def bin_column(
        self,
        column: str,
        bins: int | Iterable[float] = 4,
        *,
        method: Literal["quantile", "width"] = "quantile",
        labels: Iterable[str] = (),
        name: str | None = None,
    ) -> Self:
        """Turn a numeric column into ranges. Each includes its lower edge; the outer two are unbounded.

        Parameters
        ----------
        column : str
            The column to read.
        bins : int or list of float, default 4
            The number of bins, or the ascending edges between them.
        method : {"quantile", "width"}, default "quantile"
            With a number of bins: equal numbers of rows, or equal widths.
        labels : list of str, optional
            One for each bin. By default they state the ranges.
        name : str, optional
            The column to write: by default `column` + "_bin". Give `column` to replace it.

        Examples
        --------
        >>> import regstudio
        >>> regstudio.load("boston.csv").bin_column("AGE", [30, 60]).frame.AGE_bin.cat.categories.tolist()
        ['under 30', '30 to under 60', '60 and over']
        """
        edges, count = (parse_edges(bins), 4) if isinstance(bins, Iterable) else ([], bins)
        return self._apply_operation(BinColumn(column, name, edges, count, method, parse_names(labels)))
