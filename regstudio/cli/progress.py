"""One line of progress on standard error, if that is a terminal."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from regstudio.api.option_types import Progress
from regstudio.core import formatting
from regstudio.report.plain_text import replace_control_characters

_REDRAW_INTERVAL = 0.1


@contextmanager
def show_progress(label: str) -> Iterator[Progress | None]:
    """Yield a progress callback, or None if standard error is not a terminal.

    A background thread redraws the line with the elapsed time, so it also updates between callbacks.
    """
    if not sys.stderr.isatty():
        yield None
        return
    width = shutil.get_terminal_size().columns - 1
    start_time = time.monotonic()
    stop_event = threading.Event()
    completed, status = 0.0, label

    def on_progress(fraction: float, message: str) -> None:
        nonlocal completed, status
        completed, status = max(completed, fraction), message or label

    def write_line(line: str) -> None:
        print(f"{line:{width}.{width}}", end="\r", file=sys.stderr, flush=True)

    def run_redraw_loop() -> None:
        while not stop_event.wait(_REDRAW_INTERVAL):
            percentage = formatting.format_percent(completed) if completed else ""
            elapsed = time.monotonic() - start_time
            write_line(f"{elapsed:5.1f} s  {percentage:>5}  {replace_control_characters(status)}")

    thread = threading.Thread(target=run_redraw_loop, daemon=True)
    thread.start()
    try:
        yield on_progress
    finally:
        stop_event.set()
        thread.join()
        write_line("")
