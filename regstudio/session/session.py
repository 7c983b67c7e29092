"""The mutable session state: the project, its history, the row selection and the current run."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.core.file_guard import ProtectedFile, make_protected_file
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.diagnostics.confusion import with_threshold
from regstudio.engine.request import Request
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID
from regstudio.project.default_run import select_default_run
from regstudio.project.state import Project, list_data_files
from regstudio.session.draft_preview import DraftPreview, build_preview
from regstudio.session.history import History
from regstudio.session.jobs import JobManager

Change = Literal["opened", "data", "project", "draft_preview", "run", "selection", "file"]

_NO_ROWS: Ints = np.zeros(0, np.int64)
_DRAFT_PREVIEW_JOB = "draft_preview"


class Session:
    def __init__(self, jobs: JobManager, notify: Callable[[Change], None]) -> None:
        self.jobs = jobs
        self._notify = notify
        self.history = History(Project())
        self.path: Path | None = None
        self._project_file: ProtectedFile | None = None
        # Updated asynchronously, so it may lag the draft. None until a new dataset's preview is ready.
        self.draft_preview: DraftPreview | None = None
        # Ascending indices into the dataset.
        self.selection = _NO_ROWS
        self._saved_project: Project | None = self.project
        self._selected_run_id: str | None = None
        self._pending_edit_keys: list[object] = []
        self._preview_lock = threading.Lock()

    @property
    def project(self) -> Project:
        return self.history.project

    @property
    def dataset(self) -> Dataset | None:
        return self.project.dataset

    @property
    def draft(self) -> Request:
        return self.project.draft

    @property
    def run(self) -> Run | None:
        """The selected run, or else the latest run, preferring any other model to the baseline."""
        return self.project.find_run(self._selected_run_id) or max(
            reversed(self.project.runs), key=lambda run: run.request.model != BASELINE_MODEL_ID, default=None
        )

    @property
    def is_modified(self) -> bool:
        return self.project is not self._saved_project

    @property
    def has_pending_edit(self) -> bool:
        """Whether an edit from `submit_draft_edit` is still being validated."""
        return any(map(self.jobs.is_running, self._pending_edit_keys))

    def list_protected_files(self) -> list[ProtectedFile]:
        """Return the files that an export must not replace."""
        return [*list_data_files(self.project), *filter(None, [self._project_file])]

    def open_project(self, project: Project, path: Path | None = None, is_modified: bool = False) -> None:
        """Replace the project and reset the history. `path` is its project file, if it has one."""
        self.history, self.path = History(project), path
        self._project_file = make_protected_file(path, "the project") if path else None
        default_run = select_default_run(project, Task())
        self._saved_project = None if is_modified else project
        self._selected_run_id = default_run.id if default_run else None
        self.draft_preview, self.selection = None, _NO_ROWS
        self._refresh_draft_preview()
        for change in ("opened", "selection", "draft_preview", "project", "run", "file"):
            self._notify(change)

    def mark_saved(self, project: Project, path: Path) -> None:
        """Record that `project` was written to `path`. Later edits still count as modifications."""
        self._saved_project, self.path = project, path
        self._project_file = make_protected_file(path, "the project")
        self._notify("file")

    def edit_project(
        self, label: str, project: Project, merge_key: object = None, selected_run_id: str | None = None
    ) -> None:
        """Make `project` current as an undoable edit, shown in the menu as "Undo `label`".

        Consecutive edits with the same `merge_key` are undone together.
        """
        previous_project, previous_run = self.project, self.run
        self.history.record_edit(label, project, merge_key)
        self._selected_run_id = selected_run_id or self._selected_run_id
        self._notify_changes(previous_project, previous_run)

    def edit_draft(self, label: str, draft: Request, merge_key: object = None) -> None:
        if repr(draft.params) != repr(self.draft.params) or draft != self.draft:
            self.edit_project(label, replace(self.project, draft=draft), merge_key)

    def edit_prediction_inputs(self, label: str, merge_key: object = None, **changes: Any) -> None:
        """Replace the `PredictionInputs` fields named in `changes`, as an undoable edit."""
        inputs = replace(self.project.prediction_inputs, **changes)
        if inputs != self.project.prediction_inputs:
            self.edit_project(label, replace(self.project, prediction_inputs=inputs), merge_key)

    def set_threshold(self, run_id: str, threshold: float, merge_key: object = None) -> None:
        """Set the threshold of a binary run, and of the draft so that refits keep it, as an undoable edit."""
        project, run = self.project, self.project.find_run(run_id)
        if run and run.request.threshold != threshold:
            runs = tuple(with_threshold(run, threshold) if other is run else other for other in project.runs)
            has_same_target = self.draft.target == run.request.target
            draft = replace(self.draft, threshold=threshold) if has_same_target else self.draft
            self.edit_project("Change the threshold", replace(project, runs=runs, draft=draft), merge_key)

    def submit_draft_edit(
        self,
        label: str,
        change: Callable[[Request], Request],
        on_error: Callable[[str], object] | None = None,
        on_done: Callable[[], object] | None = None,
        merge_key: object = None,
    ) -> None:
        """Validate `change(draft)` in a job, and apply it only if its steps succeed."""
        dataset, draft, previous, history = self.dataset, self.draft, self.draft_preview, self.history
        if dataset is None:
            return

        def validate_edit(task: object) -> tuple[Request, DraftPreview]:
            changed = change(draft)
            draft_preview = build_preview(dataset, changed, previous)
            draft_preview.require_steps_applied(previous)
            return changed, draft_preview

        def apply_edit(result: tuple[Request, DraftPreview]) -> None:
            if self.history is not history:
                return
            if self.draft is not draft or self.dataset is not dataset:
                return self.submit_draft_edit(label, change, on_error, on_done, merge_key)
            self.draft_preview = result[1]
            self.edit_draft(label, result[0], merge_key)
            self._notify("draft_preview")
            if on_done:
                on_done()

        self._pending_edit_keys = [*filter(self.jobs.is_running, self._pending_edit_keys), object()]
        self.jobs.start_job(self._pending_edit_keys[-1], validate_edit, apply_edit, on_error, label=label)

    def undo(self) -> None:
        self._apply_history_step(self.history.undo)

    def redo(self) -> None:
        self._apply_history_step(self.history.redo)

    def select_run(self, run_id: str) -> None:
        previous_run, self._selected_run_id = self.run, run_id
        if self.run is not previous_run:
            self._notify("run")

    def select_rows(self, rows: Ints | None) -> None:
        """Select `rows`, which must be sorted and unique, or clear the selection for None."""
        rows = _NO_ROWS if rows is None else rows
        # Ignore out-of-range rows from a view that still displays the previous dataset.
        if len(rows) and (self.dataset is None or rows[-1] >= self.dataset.row_count):
            return
        if not np.array_equal(rows, self.selection):
            self.selection = rows
            self._notify("selection")

    def _apply_history_step(self, step: Callable[[], None]) -> None:
        previous_project, previous_run = self.project, self.run
        step()
        if self.project is not previous_project:
            self._notify_changes(previous_project, previous_run)

    def _notify_changes(self, previous_project: Project, previous_run: Run | None) -> None:
        if self.dataset is not previous_project.dataset:
            self.select_rows(None)
            self.draft_preview = None
            self._notify("data")
            self._notify("draft_preview")
        if self.dataset is not previous_project.dataset or self.draft is not previous_project.draft:
            self._refresh_draft_preview()
        self._notify("project")
        if self.run is not previous_run:
            self._notify("run")
        self._notify("file")

    def _refresh_draft_preview(self) -> None:
        dataset, draft, previous = self.dataset, self.draft, self.draft_preview
        if dataset is None or (previous and previous.is_current_for(dataset, draft)):
            return self.jobs.cancel_jobs(_DRAFT_PREVIEW_JOB)

        def compute_preview(task: Task) -> DraftPreview:
            # `build_preview` is not cancellable, so serialize it: holding Undo would start dozens at once.
            with self._preview_lock:
                task.check_cancelled()
                return build_preview(dataset, draft, previous)

        def on_done(draft_preview: DraftPreview) -> None:
            self.draft_preview = draft_preview
            self._notify("draft_preview")

        self.jobs.start_job(_DRAFT_PREVIEW_JOB, compute_preview, on_done)
