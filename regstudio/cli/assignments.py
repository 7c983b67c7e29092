"""Parses options of the form NAME=VALUE."""

from collections.abc import Sequence

from regstudio import api
from regstudio.core.errors import InputError


def split_assignment(text: str, table: api.Table | None) -> tuple[str, str | None]:
    """Split NAME=VALUE, where NAME may be a column of `table` that contains '='. VALUE is None if absent."""
    ends = [index for index, character in enumerate(text) if character == "="] + [len(text)]
    end = next((end for end in ends[::-1] if table and table.dataset.find_column(text[:end])), ends[0])
    return text[:end].strip(), text[end + 1 :].strip() if end < len(text) else None


def parse_assignments(
    texts: Sequence[str] | None, flag: str, table: api.Table | None = None
) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, value = split_assignment(text, table)
        if value is None:
            raise InputError(f"{flag} takes NAME=VALUE, not '{text}'.", code="invalid_option")
        pairs[name] = value
    return pairs
