"""The tables that the API takes: a path, a loaded table or a DataFrame."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from regstudio.api.option_types import LoadOptions
from regstudio.api.options import validate_option_names
from regstudio.api.signatures import document_options
from regstudio.api.table_methods import TableMethods
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.pandas_conversion import from_frame, to_frame
from regstudio.data.readers import ReadOptions, read_file
from regstudio.data.source_files import list_ancestry
from regstudio.data.tables.base import get_title
from regstudio.data.tables.files import stack_directory, stack_sheets

if TYPE_CHECKING:
    from pandas import DataFrame

type Data = str | PathLike[str] | Table | DataFrame

_FILE_ONLY_OPTIONS = (
    "sheet",
    "encoding",
    "separator",
    "header_row",
    "header_row_count",
    "row_names",
    "single_table",
    "ignore_merged_cells",
    "skip_hidden_rows",
    "keep_totals",
)


class Table(TableMethods):
    """A read-only typed table, as `load` returns it. `fit`, `compare` and `predict` accept it."""

    def _convert_input(self, data: Data) -> Dataset:
        return as_dataset(data, Task())

    @cached_property
    def frame(self) -> DataFrame:
        """A copy of the data. To fit a changed one, pass the DataFrame itself."""
        return to_frame(self.dataset)

    @property
    def notes(self) -> list[str]:
        """The reader's messages about inferred types, skipped rows and suspicious values.

        A table that was made from others has their messages too, and those of its operations.
        """
        return [
            str(note) if table is self.dataset else f"{get_title(table)}: {note}"
            for table in list_ancestry(self.dataset)
            for note in table.notes
        ]

    def __repr__(self) -> str:
        dataset = self.dataset
        return f"<Table {dataset.source.name!r}: {dataset.row_count:,} × {len(dataset.columns):,}>"

    def _repr_html_(self) -> str:
        from regstudio.api.notebook_html import preview_dataset, render_html

        return render_html(preview_dataset(self.dataset))


@document_options(LoadOptions, ReadOptions())
def load(
    path: str | PathLike[str] | DataFrame, *, all_sheets: bool = False, **options: Unpack[LoadOptions]
) -> Table:
    """Read a file or a DataFrame and infer the type of each column.

    Parameters
    ----------
    path : path or DataFrame
        A table file, such as CSV, xlsx, Parquet, JSON, RDS or SQLite, or a DataFrame, whose index is ignored.
        A DataFrame accepts the options `decimal`, `date_order`, `missing` and `kinds`.
        A directory's files are stacked, as by `Table.append_rows`.
    all_sheets : bool, default False
        Stack all the sheets that have the columns of the first sheet, or of `sheet`.

    Returns
    -------
    Table
        The typed table. Later changes to the DataFrame do not affect it.

    Raises
    ------
    InputError
        If the data cannot be read or an option is invalid.

    Examples
    --------
    >>> import pandas as pd
    >>> import regstudio
    >>> regstudio.load("boston.csv").frame.shape
    (506, 13)
    >>> regstudio.load(pd.DataFrame({"age": [31, -999, 58]}), missing=[-999]).frame.age.tolist()
    [31.0, nan, 58.0]
    """
    validate_option_names(options, LoadOptions.__annotations__)
    values: dict[str, Any] = dict(options)
    read_options = ReadOptions(**values)
    if isinstance(path, str | PathLike):
        if Path(path).expanduser().is_dir():
            if all_sheets:
                raise InputError("'all_sheets' applies to one workbook, not a folder.", code="invalid_option")
            return Table(stack_directory(Path(path), read_options, Task()))
        if all_sheets:
            return Table(stack_sheets(Path(path), read_options, Task()))
        return Table(read_file(Path(path), read_options, Task(), lazy=True))
    if not hasattr(path, "columns"):
        raise InputError(
            f"load takes a path or a DataFrame, not {type(path).__name__}.", code="invalid_option"
        )
    for name in read_options.to_dict():
        if name in _FILE_ONLY_OPTIONS:
            raise InputError(
                f"The option '{name}' applies to files, not to a DataFrame.", code="invalid_option"
            )
    return Table(from_frame(path, options=read_options))


def as_dataset(data: Data, task: Task, reference_columns: Sequence[Column] = ()) -> Dataset:
    """Convert `data` to a Dataset. DataFrame columns take the kind of same-named `reference_columns`."""
    if isinstance(data, str | PathLike):
        return read_file(Path(data), ReadOptions(), task, lazy=True)
    if isinstance(data, Table):
        return data.dataset
    if not hasattr(data, "columns"):
        raise InputError(
            f"The data must be a path, a loaded table or a DataFrame, not {type(data).__name__}.",
            code="invalid_option",
        )
    return from_frame(data, reference_columns)
