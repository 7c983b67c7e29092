"""Autosave and crash recovery.

Each window has its own directory, which contains the project document and one ZIP archive of new members per
autosave. Large members, such as a table or a forest, are therefore written only once, and the many columns
of a wide table need only one disk sync.
"""

import json
import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from platformdirs import user_state_path

from regstudio.core.atomic import write_atomically
from regstudio.core.errors import InputError
from regstudio.core.processes import get_process_start_time
from regstudio.core.task import Task
from regstudio.project.state import Project
from regstudio.project.storage.archive import FileSignature
from regstudio.project.storage.load_errors import report_load_errors
from regstudio.project.storage.members import DOCUMENT_NAME, SerializedProject, read_project, write_blob
from regstudio.project.storage.zip_files import open_zip, open_zip_member
from regstudio.session.session import Session

AUTOSAVE_INTERVAL_SECONDS = 5.0
_METADATA_NAME = "about.json"
_ARCHIVE_PATTERN = "*.zip"
_JOB_KEY = "autosave"


def get_recovery_directory() -> Path:
    return user_state_path("RegStudio", appauthor=False) / "recovery"


@dataclass(frozen=True)
class RecoverableSession:
    """The autosaved project of a process that is no longer running."""

    directory: Path
    title: str
    saved_time: float
    # The path and signature of the project file, or None if the project was never saved.
    path: Path | None
    file_signature: FileSignature | None

    def load_project(self, task: Task) -> Project:
        with report_load_errors(self.title), ExitStack() as stack:
            # Unlike glob, iterdir propagates an OSError, which would otherwise look like a missing member.
            paths = [path for path in self.directory.iterdir() if path.match(_ARCHIVE_PATTERN)]
            archives = [open_zip(stack.enter_context(path.open("rb"))) for path in paths]
            archive_by_member = {name: archive for archive in archives for name in archive.namelist()}
            sizes = {name: archive.getinfo(name).file_size for name, archive in archive_by_member.items()}
            document = self.directory / DOCUMENT_NAME
            return read_project(
                lambda name: (
                    document.open("rb")
                    if name == DOCUMENT_NAME
                    else open_zip_member(archive_by_member[name], name)
                ),
                sizes | {DOCUMENT_NAME: document.stat().st_size},
                task,
            )

    def delete_files(self) -> None:
        _remove_snapshot(self.directory)


def find_recoverable_sessions() -> list[RecoverableSession]:
    """Return the recoverable sessions, newest first, and delete incomplete autosave directories."""
    sessions = []
    for directory in get_recovery_directory().glob("*-*-*"):
        if _is_in_use(directory):
            continue
        with suppress(OSError, ValueError):
            # Path.exists also returns False on an I/O error, which must not delete the autosave.
            if DOCUMENT_NAME not in os.listdir(directory):
                _remove_snapshot(directory)
                continue
            title, path, file_signature = json.loads((directory / _METADATA_NAME).read_bytes())
            saved_time = (directory / DOCUMENT_NAME).stat().st_mtime
            sessions.append(
                RecoverableSession(
                    directory,
                    title,
                    saved_time,
                    path and Path(path),
                    file_signature and tuple(file_signature),
                )
            )
    return sorted(sessions, key=lambda session: -session.saved_time)


class Autosave:
    """Writes recovery snapshots. Call `save_if_due` about once a second, on the session's thread."""

    def __init__(
        self, session: Session, on_error: Callable[[str], object], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._session, self._on_error, self._clock = session, on_error, clock
        self._root = get_recovery_directory()
        self._directory: Path | None = None
        self._serialized: SerializedProject | None = None
        # Member name -> the ZIP archive that contains it.
        self._archive_by_member: dict[str, Path] = {}
        self._lock = threading.Lock()
        self._next_save_time = 0.0
        self._is_failing = False
        # The project in the latest snapshot.
        self.saved_project: Project | None = None

    def save_if_due(self, file_signature: FileSignature | None = None) -> None:
        """Update the snapshot in a job if the project has changed and the interval has elapsed.

        `file_signature` is the project file's signature when it was last opened or saved. The snapshot of an
        unmodified project is deleted.
        """
        session = self._session
        project = session.project if session.is_modified else None
        if (
            project is self.saved_project
            or session.jobs.is_running(_JOB_KEY)
            or (project and self._clock() < self._next_save_time)
        ):
            return
        path = session.path
        title = (
            path.name if path else project.dataset.source.name if project and project.dataset else "Untitled"
        )
        metadata = json.dumps([title, path and str(path), file_signature]).encode()
        self._next_save_time = self._clock() + AUTOSAVE_INTERVAL_SECONDS

        def on_done(_: None) -> None:
            self.saved_project, self._is_failing = project, False

        session.jobs.start_job(
            _JOB_KEY,
            partial(self._update_snapshot, project, metadata),
            on_done,
            self._report_failure,
            is_background=True,
        )

    def acquire_session(self, recovered: RecoverableSession, project: Project) -> None:
        """Rename the directory of `recovered` to make it this process's snapshot.

        Other windows then do not offer to recover it, and a snapshot exists at all times.
        """
        self.discard_snapshot()
        with suppress(OSError):
            self._directory, self.saved_project = (
                recovered.directory.rename(self._make_directory_path()),
                project,
            )

    def discard_snapshot(self) -> None:
        """Delete the snapshot, after the user has saved or discarded the changes."""
        self._session.jobs.cancel_jobs(_JOB_KEY)
        self._update_snapshot(None, b"", Task())
        self.saved_project = None

    def _report_failure(self, message: str) -> None:
        if not self._is_failing:
            self._on_error(f"Autosave is not working, so save your work often. {message}")
        self._is_failing = True

    def _make_directory_path(self) -> Path:
        return self._root / f"{os.getpid()}-{get_process_start_time(os.getpid()):.0f}-{secrets.token_hex(4)}"

    def _update_snapshot(self, project: Project | None, metadata: bytes, task: Task) -> None:
        with self._lock:
            task.check_cancelled()
            if project:
                self._directory, self._serialized = (
                    self._directory or self._make_directory_path(),
                    SerializedProject(project, self._serialized),
                )
                _write_snapshot(self._directory, self._serialized, metadata, self._archive_by_member, task)
            elif self._directory:
                _remove_snapshot(self._directory)
                self._directory = self._serialized = None
                self._archive_by_member.clear()


def _write_snapshot(
    directory: Path,
    serialized: SerializedProject,
    metadata: bytes,
    archive_by_member: dict[str, Path],
    task: Task,
) -> None:
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder '{directory}': {error.strerror}.", code="cannot_write_file"
        ) from error
    existing_archives = set(directory.glob(_ARCHIVE_PATTERN))
    if new_names := [
        name for name in serialized.blobs if archive_by_member.get(name) not in existing_archives
    ]:
        path = directory / f"{secrets.token_hex(8)}.zip"
        with write_atomically(path) as temp_path, ZipFile(temp_path, "w") as archive:
            for name in new_names:
                with archive.open(name, "w", force_zip64=True) as stream:
                    write_blob(stream, serialized.blobs[name], task)
        archive_by_member.update(dict.fromkeys(new_names, path))
    for name, content in ((_METADATA_NAME, metadata), (DOCUMENT_NAME, serialized.document)):
        with write_atomically(directory / name) as temp_path:
            temp_path.write_bytes(content)
    for name in archive_by_member.keys() - serialized.blobs.keys():
        del archive_by_member[name]
    for file in existing_archives.difference(archive_by_member.values()):
        with suppress(OSError):
            file.unlink()


def _remove_snapshot(directory: Path) -> None:
    # Delete the document first, so that a partially deleted directory is never offered for recovery.
    with suppress(OSError):
        (directory / DOCUMENT_NAME).unlink()
    shutil.rmtree(directory, ignore_errors=True)


def _is_in_use(directory: Path) -> bool:
    pid, start_time, *_ = directory.name.split("-")
    return not (pid + start_time).isdecimal() or abs(get_process_start_time(int(pid)) - int(start_time)) < 3
