"""Terminating a command on Ctrl-C or SIGTERM."""

import os
import signal
from types import FrameType

from regstudio.core.atomic import remove_active_partial_files


def install_signal_handlers() -> None:
    """Exit from the handler, because KeyboardInterrupt cannot be caught reliably.

    Extension modules convert it to ImportError or SystemError, Numba's callbacks print and drop it, and
    worker threads that outlive the main thread fail during interpreter shutdown.
    """
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        # A shell starts background jobs with SIGINT ignored.
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _exit_process)


def _exit_process(signal_number: int, frame: FrameType | None) -> None:
    try:
        remove_active_partial_files()
        if os.isatty(2):
            # Move the prompt below the progress line.
            os.write(2, b"\n")
    finally:
        os._exit(128 + signal_number)
