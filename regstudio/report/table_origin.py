"""The operations and files that made a run's table."""

from regstudio.core import formatting
from regstudio.data.dataset import Dataset
from regstudio.data.source_files import list_ancestry, list_original_tables
from regstudio.data.tables.base import get_title
from regstudio.data.tables.recipes import load_operation
from regstudio.report.document import Block, Field, Heading, Table
from regstudio.report.redaction import redact_operation


def build_origin_blocks(dataset: Dataset, raw_rows: bool) -> list[Block]:
    """List the tables that were read, and then the operations in order."""
    original_rows, operation_rows = [], []
    for table in list_ancestry(dataset):
        notes = [text for note in table.notes if (text := note.format_statement(include_cells=raw_rows))]
        if (recipe := table.source.recipe) is None:
            original_rows.append((get_title(table), table.row_count, " ".join(notes)))
            continue
        operation = load_operation(recipe)
        displayed = operation if raw_rows else redact_operation(operation, recipe.inputs)
        text = " ".join([displayed.describe(recipe.inputs), *notes])
        operation_rows.append((text, table.source.name, table.row_count))
    original_fields = (Field("Table", "text"), Field("Rows", "count"), Field("How it was read", "text"))
    field_count = 3 if any(row[2] for row in original_rows) else 2
    operation_fields = (Field("What was done", "text"), Field("Result", "text"), Field("Rows", "count"))
    return [
        Heading("How the table was made"),
        Table(
            "original_tables",
            "Tables read",
            original_fields[:field_count],
            [row[:field_count] for row in original_rows],
        ),
        Table("table_operations", "Table operations", operation_fields, operation_rows),
    ]


def list_file_details(dataset: Dataset, local_paths: bool) -> list[tuple[str, str | None]]:
    """Return the hash, and optionally the path, of each file that a derived `dataset` was made from."""
    details: list[tuple[str, str | None]] = []
    for source in (table.source for table in list_original_tables(dataset) if table is not dataset):
        details.append((f"SHA-256 of {source.name}", source.sha256))
        if local_paths and source.path:
            details.append((f"Path of {source.name}", formatting.format_file_name(source.path)))
    return list(dict.fromkeys(details))
