"""Actions that replace the open project. Each first prompts to save unsaved changes."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from regstudio.data.readers import EXTENSIONS
from regstudio.data.source_files import list_source_files
from regstudio.gui.dialogs import table_import
from regstudio.gui.next_file import NextFileActions
from regstudio.gui.project_files import ProjectFiles
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.files import prompt_open_path
from regstudio.project.state import Project
from regstudio.project.storage.archive import SUFFIX


class OpenActions:
    def __init__(
        self, signals: SessionSignals, files: ProjectFiles, next_file: NextFileActions, window: QWidget
    ) -> None:
        self._next_file = next_file
        self._signals, self._files, self._window = signals, files, window
        signals.opened.connect(self._add_table_to_recent)

    def choose_file(self) -> None:
        prompt_open_path(self._window, "Open a table or a project", (SUFFIX, *EXTENSIONS), self.open_path)

    def open_path(self, path: Path) -> None:
        if path.suffix.lower() == SUFFIX:
            self._files.confirm_discard(lambda: self._files.open_project(path))
        else:
            self._next_file.offer_reuse(path, lambda: self._open_table(path))

    def _open_table(self, path: Path) -> None:
        self._files.confirm_discard(
            lambda: table_import.open_table(
                self._signals, self._window, path, self._files.make_discard_guard()
            )
        )

    def paste_table(self) -> None:
        self._files.confirm_discard(
            lambda: table_import.paste_table(self._signals, self._window, self._files.make_discard_guard())
        )

    def open_sample(self, sample_id: str) -> None:
        self._files.confirm_discard(
            lambda: table_import.open_sample(self._signals, sample_id, self._files.make_discard_guard())
        )

    def show_read_options(self) -> None:
        table_import.show_read_options(self._signals, self._window)

    def close_project(self) -> None:
        self._files.confirm_discard(lambda: self._signals.session.open_project(Project()))

    def _add_table_to_recent(self) -> None:
        session = self._signals.session
        if not (session.path or session.is_modified):
            for file in list_source_files([session.dataset], "")[:1]:
                self._files.add_recent_path(file.path)
