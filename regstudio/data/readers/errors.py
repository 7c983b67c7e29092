"""Read errors that another value of a read option can resolve."""

from collections.abc import Mapping
from typing import Any

from regstudio.core.errors import InputError
from regstudio.core.notes import Note


class ReadOptionError(InputError):
    """The advice and the command-line option are fields of `note`, so that the window can omit the option."""

    def __init__(self, note: Note, reader_metadata: Mapping[str, Any] | None = None) -> None:
        super().__init__(note, code="ambiguous_data")
        self.note = note
        # What the reader detected before it failed.
        self.reader_metadata = reader_metadata or {}
