"""Table import. A table with reader notes is previewed in a dialog; any other opens immediately."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import call
from pathlib import Path

from PySide6.QtWidgets import QApplication, QWidget

from regstudio.data.dataset import Dataset
from regstudio.data.readers import ReadOptions, read_file, read_text
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.samples import SAMPLES, load_sample
from regstudio.data.tables.files import count_sheets
from regstudio.gui.dialogs.import_dialog import DatasetReader, ImportDialog, try_read
from regstudio.gui.prepare.edits import make_initial_request
from regstudio.gui.session_signals import SessionSignals
from regstudio.project.samples import build_sample_project
from regstudio.project.state import Project

# Runs a callback that replaces the project, after confirming any edits made while the table was read.
DiscardGuard = Callable[[Callable[[], object]], object]
OPEN_JOB = "open"


def open_table(
    signals: SessionSignals, parent: QWidget, path: str | Path, guard: DiscardGuard = call
) -> None:
    _start_import(signals, parent, Path(path).name, partial(read_file, path), guard)


def paste_table(signals: SessionSignals, parent: QWidget, guard: DiscardGuard = call) -> None:
    if not (text := QApplication.clipboard().text()).strip():
        return signals.error_reported.emit(
            "There is no table on the clipboard. Copy some cells, with their header, first."
        )
    _start_import(signals, parent, "Pasted table", partial(read_text, text), guard)


def open_sample(signals: SessionSignals, sample_id: str, guard: DiscardGuard = call) -> None:
    sample = next(sample for sample in SAMPLES if sample.id == sample_id)

    def on_loaded(dataset: Dataset) -> None:
        signals.session.open_project(build_sample_project(sample, dataset))
        signals.status_reported.emit(sample.hint)

    signals.jobs.start_job(
        OPEN_JOB,
        lambda task: load_sample(sample_id),
        lambda dataset: guard(partial(on_loaded, dataset)),
        label=f"Opening {sample.title}",
    )


def show_read_options(signals: SessionSignals, parent: QWidget) -> None:
    """Open the dialog that rereads the dataset's file with other options, as an undoable edit."""
    session, previous = signals.session, signals.session.dataset
    if previous is None:
        return

    def apply_dataset(dataset: Dataset) -> None:
        if dataset is not previous:
            # Steps refer to column names and row indices, so the draft is kept only if those match.
            has_same_shape = dataset.names == previous.names and dataset.row_count == previous.row_count
            has_same_layout = has_same_shape and all(
                dataset.source.reader_metadata.get(key) == previous.source.reader_metadata.get(key)
                for key in ("sheet", "header_row", "rows_before_data")
            )
            draft = session.draft if has_same_layout else make_initial_request(dataset)
            session.edit_project(
                "Change reading options", replace(session.project, dataset=dataset, draft=draft)
            )

    read = partial(read_file, previous.source.path) if previous.source.path else None
    dialog = ImportDialog(
        signals, parent, previous.source.name, read, apply_dataset, ReadOptions(**previous.source.options)
    )
    dialog.open_button.setText("Apply")
    dialog.show_dataset(previous)
    dialog.open()


def _start_import(
    signals: SessionSignals, parent: QWidget, name: str, read: DatasetReader, guard: DiscardGuard
) -> None:
    def apply_dataset(dataset: Dataset) -> None:
        guard(partial(signals.session.open_project, Project(dataset, make_initial_request(dataset))))

    _read_and_confirm(signals, parent, name, read, apply_dataset)


def import_table(
    signals: SessionSignals,
    parent: QWidget,
    path: Path,
    apply_dataset: Callable[[Dataset], None],
    on_error: Callable[[str], object] | None = None,
) -> None:
    """Read a further table for the open project. The dialog also opens to choose among sheets."""
    _read_and_confirm(signals, parent, path.name, partial(read_file, path), apply_dataset, on_error, True)


def _read_and_confirm(
    signals: SessionSignals,
    parent: QWidget,
    name: str,
    read: DatasetReader,
    apply_dataset: Callable[[Dataset], None],
    on_error: Callable[[str], object] | None = None,
    confirms_sheet: bool = False,
) -> None:
    def open_dialog() -> ImportDialog:
        dialog = ImportDialog(signals, parent, name, read, apply_dataset, ReadOptions())
        dialog.offers_stacking = True
        dialog.open()
        return dialog

    def handle_result(result: Dataset | ReadOptionError) -> None:
        if (
            isinstance(result, ReadOptionError)
            or result.notes
            or (confirms_sheet and count_sheets(result) > 1)
        ):
            open_dialog().show_result(result)
        else:
            apply_dataset(result)

    signals.jobs.start_job(
        OPEN_JOB, partial(try_read, read, ReadOptions()), handle_result, on_error, label=f"Reading {name}"
    )
