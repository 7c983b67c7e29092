"""Undo and redo stacks of project snapshots. Snapshots share their arrays, so they are small."""

from collections import deque
from dataclasses import dataclass

from regstudio.project.state import Project

MAX_UNDO_STEPS = 100


@dataclass(frozen=True, eq=False)
class _Snapshot:
    label: str
    project: Project
    merge_key: object


class History:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._undo_stack: deque[_Snapshot] = deque(maxlen=MAX_UNDO_STEPS)
        self._redo_stack: list[_Snapshot] = []

    @property
    def undo_label(self) -> str | None:
        return self._undo_stack[-1].label if self._undo_stack else None

    @property
    def redo_label(self) -> str | None:
        return self._redo_stack[-1].label if self._redo_stack else None

    @property
    def merge_key(self) -> object:
        """The merge key of the step at the top of the undo stack."""
        return self._undo_stack[-1].merge_key if self._undo_stack else None

    def record_edit(self, label: str, project: Project, merge_key: object = None) -> None:
        """Make `project` current. Consecutive edits with one non-None `merge_key` form one undo step."""
        if merge_key is None or merge_key != self.merge_key or self._redo_stack:
            self._undo_stack.append(_Snapshot(label, self.project, merge_key))
        self._redo_stack.clear()
        self.project = project

    def undo(self) -> None:
        if self._undo_stack:
            self._redo_stack.append(self._swap_snapshot(self._undo_stack.pop()))

    def redo(self) -> None:
        if self._redo_stack:
            self._undo_stack.append(self._swap_snapshot(self._redo_stack.pop()))

    def _swap_snapshot(self, snapshot: _Snapshot) -> _Snapshot:
        previous, self.project = self.project, snapshot.project
        return _Snapshot(snapshot.label, previous, None)
