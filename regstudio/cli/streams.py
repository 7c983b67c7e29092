"""Standard streams whose write errors never interrupt a command."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


class GuardedStream(io.TextIOBase):
    """Forwards to `stream`, and discards all output after the first OSError, which it keeps in `error`.

    `stream` is None if its descriptor was closed when the process started.
    """

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self.error: OSError | None = None
        # A redirected stream on Windows would otherwise fail on names outside its code page.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")

    @property
    def closed(self) -> bool:
        return self._stream is not None and self._stream.closed

    def isatty(self) -> bool:
        return self._stream is not None and not self.closed and self._stream.isatty()

    def write(self, text: str) -> int:
        if self._stream is not None:
            with self._record_error(self._stream):
                self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        if self._stream is not None and not self.closed:
            with self._record_error(self._stream):
                self._stream.flush()

    @contextmanager
    def _record_error(self, stream: TextIO) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error, self._stream = error, None
            # The interpreter flushes the buffer again at exit, and would print that failure.
            with open(os.devnull, "wb") as null_device:
                os.dup2(null_device.fileno(), stream.fileno())
