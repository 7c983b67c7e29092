"""Reads a table of an SQLite database, without writing to the file or beside it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from regstudio.data.dataset import Dataset
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.python_values import convert_values
from regstudio.data.readers.table_selection import select_table
from regstudio.data.readers.typed_sources import build_typed_dataset

_CELLS_PER_BATCH = 100_000
_BYTES_PER_CELL = 60
# Views and virtual tables have no root page. They are omitted because reading one runs the file's own SQL.
_TABLES_QUERY = r"""
    SELECT name FROM sqlite_master
    WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
"""


def read_sqlite(file: BinaryIO, context: ReadContext) -> Dataset:
    context.record_file_hash(file)
    with _open_database(context) as connection:
        table = _quote_identifier(select_table(_list_nonempty_tables(connection), context))
        (row_count,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
        # A scan of a covering index would change the order of the rows.
        cursor = connection.execute(f"SELECT * FROM {table} NOT INDEXED")
        names = [description[0] for description in cursor.description]
        context.require_size(row_count, len(names), _BYTES_PER_CELL)
        columns: list[list[Any]] = [[] for _ in names]
        while batch := cursor.fetchmany(1 + _CELLS_PER_BATCH // len(names)):
            for column, values in zip(columns, zip(*batch, strict=True), strict=True):
                column += values
            context.task.report_progress(0.7 * len(columns[0]) / max(row_count, 1))
    context.reader_metadata["format"] = "sqlite"
    raw_columns = [convert_values(name, columns.pop(0), context) for name in names]
    return build_typed_dataset(names, raw_columns, context.with_subtask(0.7, 1))


def list_sqlite_tables(file: BinaryIO, context: ReadContext) -> list[str]:
    with _open_database(context) as connection:
        return _list_nonempty_tables(connection)


@contextmanager
def _open_database(context: ReadContext) -> Iterator[sqlite3.Connection]:
    assert context.path is not None
    path = context.path.resolve()
    # Without `immutable`, SQLite creates files beside a WAL database. With it, a journal would be ignored.
    has_journal = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
    # An empty authority makes SQLite accept a UNC path.
    uri = path.as_uri() if path.as_uri().startswith("file:///") else path.as_uri().replace("//", "////", 1)
    try:
        with closing(sqlite3.connect(f"{uri}?mode=ro&immutable={not has_journal:d}", uri=True)) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            # SQLite pads a truncated last page with zeros, which would lose its rows silently.
            if path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
                raise sqlite3.DatabaseError("it ends within a page")
            yield connection
    except (sqlite3.Error, UnicodeError) as error:
        raise context.make_corrupt_error("an SQLite database", error) from None


def _list_nonempty_tables(connection: sqlite3.Connection) -> list[str]:
    return [
        name
        for (name,) in connection.execute(_TABLES_QUERY).fetchall()
        if connection.execute(f"SELECT 1 FROM {_quote_identifier(name)} LIMIT 1").fetchone()
    ]


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
