"""The control that selects one group of a run with one model per group."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from regstudio.engine.groups.group_runs import find_group, get_group_run, list_fitted_groups
from regstudio.engine.run import Run
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import ComboBox
from regstudio.gui.widgets.layout import make_hbox
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip


class GroupPicker(QWidget):
    # The selection changed, or the selected group's run became available.
    changed = Signal()

    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self._signals = signals
        self._level: str | None = None
        self._requested: tuple[Run, str] | None = None
        self._group_run: Run | None = None
        self.title, self.combo_box = ElidedLabel(role="muted"), ComboBox(name="Group")
        self.combo_box.setMinimumContentsLength(18)
        self.combo_box.setToolTip(format_tooltip("Show all groups side by side, or one group's own model."))
        self.combo_box.value_selected.connect(self.select_level)
        make_hbox(self.combo_box, (self.title, 1), parent=self)
        self.hide()

    def select_level(self, level: str | None) -> None:
        self._level = level
        self.changed.emit()

    def resolve_run(self, run: Run | None) -> Run | None:
        """Return the selected group's run, or `run` if none is selected or it is still being built."""
        self.setVisible(bool(run and run.groups))
        levels = [group.level for group in list_fitted_groups(run)] if run else []
        if self._level not in levels:
            self._level = None
        self.combo_box.set_options([(f"All {len(levels):,} groups", None), *zip(levels, levels, strict=True)])
        self.combo_box.set_value(self._level)
        self.title.setText(
            "" if self._level or not run else f"Choose a {run.request.by} to see its own model."
        )
        if run is None or self._level is None:
            self._signals.jobs.cancel_jobs(self)
            self._requested = self._group_run = None
            return run
        if self._requested != (run, self._level):
            self._requested, self._group_run = (run, self._level), None
            self._signals.jobs.start_job(
                self,
                partial(get_group_run, run, find_group(run, self._level)),
                self._store_run,
                self._report_error,
                on_cancel=partial(self.select_level, None),
            )
        return self._group_run or run

    def _store_run(self, group_run: Run) -> None:
        self._group_run = group_run
        self.changed.emit()

    def _report_error(self, message: str) -> None:
        self._signals.error_reported.emit(message)
        self.select_level(None)
