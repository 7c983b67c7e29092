"""The import dialog's offer to stack a workbook's sheets that have the same columns."""

from collections.abc import Callable
from functools import partial

from regstudio.data.dataset import Dataset
from regstudio.data.source_files import list_original_tables
from regstudio.data.tables.files import count_sheets, stack_sheets_like
from regstudio.gui.widgets.banner import Banner
from regstudio.session.jobs import JobManager

# The sheets of a larger workbook are not read until the user asks.
_MAX_SCANNED_BYTES = 2 * 10**6


class StackOffer(Banner):
    def __init__(self, jobs: JobManager, on_stacked: Callable[[Dataset], object]) -> None:
        super().__init__()
        self._jobs, self._on_stacked = jobs, on_stacked

    def offer_matching_sheets(self, dataset: Dataset) -> None:
        self.clear_offer()
        if (sheet_count := count_sheets(dataset)) < 2:
            return
        work = partial(stack_sheets_like, dataset)

        def start_stacking() -> None:
            self.show_message("Stacking the sheets…", "info")
            self._jobs.start_job(self, work, self._on_stacked, self.show_message)

        if (dataset.source.size_bytes or 0) > _MAX_SCANNED_BYTES:
            action = ("Stack those with these columns", start_stacking)
            self.show_message(f"This file has {sheet_count:,} sheets.", "info", action)
        else:
            # Sheets that cannot be stacked are no error, since the user has not asked for it.
            self._jobs.start_job(self, work, self._show_offer, lambda message: None, is_background=True)

    def clear_offer(self) -> None:
        self._jobs.cancel_jobs(self)
        self.clear_message()

    def _show_offer(self, stacked: Dataset) -> None:
        if (count := len(list_original_tables(stacked))) > 1:
            text = f"{count:,} sheets have these columns, with {stacked.row_count:,} rows in all."
            self.show_message(text, "info", ("Stack them", partial(self._on_stacked, stacked)))
