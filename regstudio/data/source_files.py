"""The tables and files that a dataset comes from, for reports and for the guard in `core.file_guard`."""

from collections.abc import Iterable
from pathlib import Path

from regstudio.core.file_guard import ProtectedFile
from regstudio.data.dataset import Dataset

TRAINING_DATA = "the data for training"
PREDICTED_ROWS = "the rows to predict"
EVALUATED_ROWS = "the rows to score"


def list_ancestry(dataset: Dataset) -> list[Dataset]:
    """Return `dataset` and every table that it was made from, once each and after its own inputs."""
    tables: dict[Dataset, None] = {}

    def visit_table(table: Dataset) -> None:
        if table not in tables:
            for input_table in table.source.recipe.inputs if table.source.recipe else ():
                visit_table(input_table)
            tables[table] = None

    visit_table(dataset)
    return list(tables)


def list_original_tables(dataset: Dataset) -> list[Dataset]:
    """Return the tables in the ancestry of `dataset` that were read, rather than made from others."""
    return [table for table in list_ancestry(dataset) if not table.source.recipe]


def list_source_files(datasets: Iterable[Dataset | None], description: str) -> list[ProtectedFile]:
    sources = (table.source for dataset in filter(None, datasets) for table in list_original_tables(dataset))
    return [
        ProtectedFile(Path(source.path), description, source.file_id, source.size_bytes, source.sha256)
        for source in sources
        if source.path
    ]
