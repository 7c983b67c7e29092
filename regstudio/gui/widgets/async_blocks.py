"""A view of report blocks that are built in a job."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from regstudio.core.task import Task
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.blocks import BlocksView
from regstudio.gui.widgets.layout import make_vbox
from regstudio.plots.figure import Figure
from regstudio.report.document import Block, Table

BlockBuilder = Callable[[Task], Sequence[Block]]

# Stale blocks stay visible this long before a placeholder replaces them, so that fast updates do not flicker.
_PLACEHOLDER_DELAY_MS = 400
# Creating and laying out a figure's or table's card takes the GUI thread about 20 ms.
_MAX_NEW_CARDS = 1


class AsyncBlocks(QWidget):
    loaded = Signal()

    def __init__(self, signals: SessionSignals) -> None:
        super().__init__()
        self._jobs = signals.jobs
        self.view, self.banner = BlocksView(signals), Banner()
        # The keys of the displayed blocks and of the latest request.
        self.displayed_key: object = None
        self._requested_key: object = None
        self._placeholder_timer = QTimer(self, singleShot=True, interval=_PLACEHOLDER_DELAY_MS)
        self._placeholder_timer.timeout.connect(self._show_placeholder)
        make_vbox(self.banner, self.view, parent=self)

    def request_blocks(self, key: object, build: BlockBuilder, label: str, queued: bool = False) -> None:
        """Run `build` in a job and show its blocks, unless `key` equals that of the latest request."""
        if key == self._requested_key:
            return
        self._requested_key = key
        retry_action = ("Try again", partial(self._retry_request, key, build, label))
        self._jobs.start_job(
            self,
            build,
            partial(self._show_blocks, key),
            lambda message: self._show_error(message, retry_action),
            label=label,
            on_cancel=lambda: self._show_error("This was stopped.", retry_action),
            coalesce=queued,
        )
        if not queued:
            self._placeholder_timer.start()

    def cancel_request(self) -> None:
        """Cancel the running job. The next `request_blocks` call restarts it, even with the same key."""
        if self._jobs.is_running(self):
            self._jobs.cancel_jobs(self)
            self._placeholder_timer.stop()
            self._requested_key = None

    def clear_blocks(self) -> None:
        self.cancel_request()
        self.displayed_key = self._requested_key = None
        self.view.set_blocks(())

    def _retry_request(self, key: object, build: BlockBuilder, label: str) -> None:
        self._requested_key = None
        self.request_blocks(key, build, label)

    def _show_blocks(self, key: object, blocks: Sequence[Block]) -> None:
        self._placeholder_timer.stop()
        self.banner.clear_message()
        self.view.show()
        # A queued job is already running during a drag, and starting another would discard it.
        count = len(blocks) if self._jobs.is_running(self) else self._count_batch_blocks(blocks)
        self.view.set_blocks(blocks[:count])
        if count < len(blocks):
            # As a job, the next batch waits for pending events, and a new request cancels it.
            self.displayed_key = None
            self._jobs.start_job(self, lambda _: blocks, partial(self._show_blocks, key))
        else:
            self.displayed_key = key
            self.loaded.emit()

    def _count_batch_blocks(self, blocks: Sequence[Block]) -> int:
        """Return the length of the longest prefix of `blocks` that needs at most `_MAX_NEW_CARDS` cards."""
        new_indices = [
            index
            for index, block in enumerate(blocks)
            if (isinstance(block, Figure) and not self.view.find_figure(block.id))
            or (isinstance(block, Table) and not self.view.find_table(block.id))
        ]
        return new_indices[_MAX_NEW_CARDS] if len(new_indices) > _MAX_NEW_CARDS else len(blocks)

    def _show_placeholder(self) -> None:
        self.displayed_key = None
        self.view.hide()
        self.banner.show_message("Working this out…", "info")

    def _show_error(self, message: str, retry_action: tuple[str, Callable[[], None]]) -> None:
        self._placeholder_timer.stop()
        self._show_placeholder()
        self.banner.show_message(message, "warning", retry_action)
