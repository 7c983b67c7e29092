"""Export of selected rows to a file that the user chooses."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.data.dataset import Dataset
from regstudio.export.rows import ROW_FORMATS, write_rows
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.files import prompt_save_path


def export_rows(
    signals: SessionSignals, parent: QWidget, table: Dataset, rows: Ints | None, description: str
) -> None:
    def start_export(path: Path) -> None:
        row_count = table.row_count if rows is None else len(rows)
        message = f"Exported {formatting.format_count(row_count, 'row')} to {path.name}."
        protected_files = signals.session.list_protected_files()
        signals.jobs.start_job(
            path,
            lambda task: write_rows(path, table, task, rows, protected_files),
            lambda _: signals.status_reported.emit(message),
            label=f"Exporting the {description}",
        )

    default_path = Path(f"{Path(table.source.name).stem} {description}.csv")
    prompt_save_path(parent.window(), f"Export the {description}", default_path, ROW_FORMATS, start_export)
