"""Project file commands: open, save, reload, recent files, recovery and unsaved-change prompts."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QMessageBox, QWidget

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.readers import EXTENSIONS
from regstudio.data.source_files import list_source_files
from regstudio.engine.run import Run
from regstudio.gui.preferences import open_settings
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.files import prompt_open_path, prompt_save_path
from regstudio.gui.widgets.text import make_message_box, set_role
from regstudio.project.default_run import select_default_run
from regstudio.project.rerun import RerunResult, reload_and_rerun
from regstudio.project.state import Project
from regstudio.project.storage.archive import (
    SUFFIX,
    ConcurrentModificationError,
    FileSignature,
    get_file_signature,
    load_project,
    save_project,
)
from regstudio.project.tables import list_tables
from regstudio.session.recovery import Autosave, RecoverableSession, find_recoverable_sessions

Callback = Callable[[], object]

_MAX_RECENT_FILES = 10
_AUTOSAVE_POLL_MS = 1000
_Role = QMessageBox.ButtonRole


class ProjectFiles(QObject):
    def __init__(self, signals: SessionSignals, window: QWidget) -> None:
        super().__init__(window)
        self._signals, self._window = signals, window
        self._session, self._jobs = signals.session, signals.jobs
        # The signature of the project file when this window last opened or saved it.
        self._file_signature: FileSignature | None = None
        self._after_save_callbacks: list[Callback] = []
        self.autosave = Autosave(signals.session, signals.error_reported.emit)
        self._timer = QTimer(self, interval=_AUTOSAVE_POLL_MS)
        self._timer.timeout.connect(lambda: self.autosave.save_if_due(self._file_signature))
        self._timer.start()
        signals.opened.connect(self._reset_state)

    def open_project(self, path: Path) -> None:
        """Load `path` in a job, and replace the open project only if loading succeeds."""
        path, previous_project = path.absolute(), self._session.project

        def read_project(task: Task) -> tuple[FileSignature | None, Project]:
            return get_file_signature(path), _cache_default_run(load_project(path, task), task)

        def on_loaded(signature: FileSignature | None, project: Project) -> None:
            self._session.open_project(project, path)
            self._file_signature = signature
            self.add_recent_path(path)

        self._jobs.start_job(
            "open",
            read_project,
            lambda result: self._confirm_if_edited(previous_project, partial(on_loaded, *result)),
            label=f"Opening {path.name}",
        )

    def save_project(self, callback: Callback | None = None) -> None:
        if self._jobs.is_running("save"):
            self._after_save_callbacks.append(partial(self.save_project, callback))
        elif self._session.path:
            self._write_project(self._session.path, self._file_signature, callback)
        else:
            self.save_as(callback)

    def save_as(self, callback: Callback | None = None) -> None:
        source = self._session.dataset.source if self._session.dataset else None
        directory = next((path.parent for path in self.list_recent_paths()), Path.home())
        default_path = (
            self._session.path or directory / f"{Path(source.name).stem if source else 'Untitled'}{SUFFIX}"
        )

        def on_path_selected(path: Path) -> None:
            # QFileDialog treats ".2" in "Sales v1.2" as a suffix and does not append the default one.
            project_path = path if path.suffix.lower() == SUFFIX else path.with_name(path.name + SUFFIX)
            if project_path != path and project_path.exists():
                return self._signals.error_reported.emit(
                    f"'{project_path.name}' exists. Type its whole name to replace it."
                )
            self._write_project(project_path, None, callback)

        prompt_save_path(
            self._window, "Save the project", default_path, {SUFFIX: "RegStudio project"}, on_path_selected
        )

    def list_recent_paths(self) -> list[Path]:
        stored = open_settings().value("recent") or []
        return [
            Path.from_uri(entry) if entry.startswith("file:") else Path(entry)
            for entry in (stored if isinstance(stored, list) else [stored])
            if isinstance(entry, str)
        ]

    def add_recent_path(self, path: Path) -> None:
        paths = list(dict.fromkeys([path.absolute(), *self.list_recent_paths()]))[:_MAX_RECENT_FILES]
        settings = open_settings()
        # Qt drops the bytes of a path that are not UTF-8, and a URI percent-encodes them.
        settings.setValue("recent", [recent_path.absolute().as_uri() for recent_path in paths])
        settings.sync()

    def confirm_discard(self, callback: Callback) -> None:
        """Call `callback` once any unsaved changes have been saved or discarded by the user."""
        retry = partial(self.confirm_discard, callback)
        if self._jobs.is_running("save"):
            self._after_save_callbacks.append(retry)
        elif not self._session.is_modified:
            callback()
        else:
            name = f"'{self._session.path.name}'" if self._session.path else "this project"
            self.show_prompt(
                "Unsaved changes",
                f"Save the changes to {name}? Otherwise they will be lost.",
                ("Save", _Role.AcceptRole, partial(self.save_project, retry)),
                ("Don't save", _Role.DestructiveRole, callback),
            )

    def make_discard_guard(self) -> Callable[[Callback], None]:
        """Return a function that runs a callback, prompting first if the project has since changed."""
        return partial(self._confirm_if_edited, self._session.project)

    def reload_and_rerun(self) -> None:
        if (dataset := self._session.dataset) is None:
            return
        choose_file = partial(
            prompt_open_path, self._window, "Choose the newer data", EXTENSIONS, self._start_reload
        )
        if not (current_files := list_source_files([dataset], "")):
            return choose_file()
        all_files = list_source_files((table.dataset for table in list_tables(self._session.project)), "")
        # The paths may come from an untrusted project file, so the user confirms them before any access.
        self.show_prompt(
            "Reload the data and rerun",
            f"Read the data again, and repeat the preparation and every run? The earlier runs are kept.\n\n"
            f"{_format_paths([file.path for file in all_files])}",
            ("Reload", _Role.AcceptRole, partial(self._start_reload, current_files[0].path)),
            ("Choose another file…", _Role.ActionRole, choose_file),
        )

    def check_recovery(self) -> None:
        self._jobs.start_job(
            "recovery", lambda task: find_recoverable_sessions(), self._prompt_recovery, is_background=True
        )

    def stop_autosave(self) -> None:
        self._timer.stop()
        self.autosave.discard_snapshot()

    def _reset_state(self) -> None:
        self._file_signature = None
        self._jobs.cancel_jobs("rerun")

    def _write_project(
        self, path: Path, expected_signature: FileSignature | None, callback: Callback | None
    ) -> None:
        if self._jobs.is_running("save"):
            return self._after_save_callbacks.append(
                partial(self._write_project, path, expected_signature, callback)
            )
        project, history, path = self._session.project, self._session.history, path.absolute()

        def write_file(task: Task) -> FileSignature | ConcurrentModificationError | None:
            try:
                return save_project(project, path, task, expected_signature)
            except ConcurrentModificationError as conflict:
                return conflict

        def on_result(result: FileSignature | ConcurrentModificationError | None) -> None:
            pending_callbacks, self._after_save_callbacks = self._after_save_callbacks, []
            if isinstance(result, ConcurrentModificationError):
                return self.show_prompt(
                    "The file has changed",
                    f"{result} Saving over it would lose those changes.",
                    ("Save as…", _Role.AcceptRole, partial(self.save_as, callback)),
                    ("Overwrite", _Role.DestructiveRole, partial(self._write_project, path, None, callback)),
                )
            self.add_recent_path(path)
            if self._session.history is history:
                self._file_signature = result
                self._session.mark_saved(project, path)
                self.autosave.save_if_due(result)
            self._signals.status_reported.emit(f"Saved {path.name}.")
            for pending in filter(None, (callback, *pending_callbacks)):
                pending()

        def on_error(message: str) -> None:
            self._after_save_callbacks.clear()
            self._signals.error_reported.emit(f"The project was not saved. {message}")

        self._jobs.start_job(
            "save",
            write_file,
            on_result,
            on_error,
            label=f"Saving {path.name}",
            on_cancel=self._after_save_callbacks.clear,
        )

    def _start_reload(self, path: Path) -> None:
        self.start_rerun(
            "Reload the data and rerun", lambda project, task: reload_and_rerun(project, path, task)
        )

    def start_rerun(self, label: str, rerun_analysis: Callable[[Project, Task], RerunResult]) -> None:
        """Run `rerun_analysis` in a job, apply its result as the edit `label`, and show what changed."""
        previous_project, shown_run = self._session.project, self._session.run

        def rerun_project(task: Task) -> tuple[RerunResult, Run | None]:
            rerun = rerun_analysis(previous_project, task)
            refits = (run for run in rerun.project.runs if shown_run and run.previous_run_id == shown_run.id)
            return rerun, next(refits, None) or select_default_run(rerun.project, task.without_progress())

        def on_result(result: tuple[RerunResult, Run | None]) -> None:
            rerun, default_run = result
            if self._session.project is not previous_project:
                return self._signals.error_reported.emit(
                    "The project changed during the rerun. Start it again."
                )
            self._session.edit_project(
                label,
                rerun.project,
                selected_run_id=default_run.id if default_run else None,
            )
            if dataset := rerun.project.dataset:
                self._signals.status_reported.emit(
                    f"Loaded {dataset.source.name}: {formatting.format_count(dataset.row_count, 'row')}."
                )
            if default_run and default_run.previous_run_id:
                self._signals.command_requested.emit("tab_result")
            if rerun.warnings:
                self._signals.error_reported.emit(" ".join(rerun.warnings[:4]))

        self._jobs.start_job("rerun", rerun_project, on_result, label="Rerunning the analysis")

    def _prompt_recovery(self, sessions: list[RecoverableSession]) -> None:
        if not sessions:
            return
        latest = sessions[0]
        timestamp = time.strftime("%d %b %Y at %H:%M", time.localtime(latest.saved_time))

        def discard_session() -> None:
            self._jobs.start_job(
                latest, lambda task: latest.delete_files(), lambda _: self._prompt_recovery(sessions[1:])
            )

        def recover_session() -> None:
            previous_project = self._session.project
            self._jobs.start_job(
                "open",
                lambda task: _cache_default_run(latest.load_project(task), task),
                lambda project: self._confirm_if_edited(
                    previous_project, partial(self._restore_session, latest, project)
                ),
                label=f"Recovering {latest.title}",
            )

        self.show_prompt(
            "Recover unsaved work",
            f"RegStudio stopped before your work on '{latest.title}' was saved. "
            f"It has a copy from {timestamp}.",
            ("Recover", _Role.AcceptRole, partial(self.confirm_discard, recover_session)),
            ("Discard", _Role.DestructiveRole, discard_session),
            escape_text="Later",
        )

    def _restore_session(self, recoverable: RecoverableSession, project: Project) -> None:
        self._session.open_project(project, recoverable.path, is_modified=True)
        self._file_signature = recoverable.file_signature
        self.autosave.acquire_session(recoverable, project)

    def _confirm_if_edited(self, previous_project: Project, callback: Callback) -> None:
        """Call `callback`, prompting first if the project was edited while a file was loading."""
        if self._session.project is previous_project:
            callback()
        else:
            self.confirm_discard(callback)

    def show_prompt(
        self, title: str, text: str, *buttons: tuple[str, _Role, Callback], escape_text: str = "Cancel"
    ) -> None:
        """Open a message box with `buttons` (text, role, callback). The first is the default."""
        box = make_message_box(self._window, title, text)
        callbacks = {box.addButton(name, role): callback for name, role, callback in buttons}
        box.setEscapeButton(box.addButton(escape_text, _Role.RejectRole))
        box.setDefaultButton(default_button := next(iter(callbacks)))
        set_role(default_button, "primary")
        for button, callback in callbacks.items():
            button.clicked.connect(lambda _=False, callback=callback: QTimer.singleShot(0, self, callback))
        box.open()


def _format_paths(paths: Sequence[Path]) -> str:
    """Return a line for each directory of `paths`, with its first few files."""
    names_by_directory: dict[Path, list[str]] = {}
    for path in dict.fromkeys(paths):
        names_by_directory.setdefault(path.parent, []).append(path.name)
    return "\n".join(
        str(directory / formatting.format_list(names)) for directory, names in names_by_directory.items()
    )


def _cache_default_run(project: Project, task: Task) -> Project:
    """Cache the run ranking in the job, so that `Session.open_project` does not block the GUI thread."""
    select_default_run(project, task.without_progress())
    return project
