"""Messages as records with a code and typed parts, so that no consumer has to parse their text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from string.templatelib import Template

from regstudio.core import formatting


@dataclass(frozen=True)
class CellText:
    """Text that quotes cells of the data. A redacted note shows `placeholder` instead."""

    text: str
    placeholder: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ColumnNames:
    """The columns that a note is about. Notes that differ only in this part can be merged."""

    names: tuple[str, ...]

    def __str__(self) -> str:
        return formatting.format_list(f"'{name}'" for name in self.names)


@dataclass(frozen=True)
class Note:
    code: str
    parts: tuple[str | CellText | ColumnNames, ...]
    # A final sentence of advice to the user, without its period. Reports omit it.
    hint: str = ""
    # The command-line option that applies the advice. The window omits it.
    option: str = ""

    def __str__(self) -> str:
        return self.format_text()

    def format_text(self, *, include_option: bool = True) -> str:
        """Return the whole text, with cell values and advice."""
        statement = self.format_statement(include_cells=True)
        option = f" ({self.option})" if self.option and include_option else ""
        return f"{statement} {self.hint}{option}." if self.hint else statement

    def format_statement(self, *, include_cells: bool) -> str:
        """Return the text without the advice, redacted unless `include_cells` is true."""
        return "".join(
            part.placeholder if isinstance(part, CellText) and not include_cells else str(part)
            for part in self.parts
        )


def make_note(code: str, template: Template, hint: str = "", option: str = "") -> Note:
    """Build a note from a t-string. Every interpolation that quotes a cell must be a `CellText`."""
    parts: list[str | CellText | ColumnNames] = []
    for item in template:
        if isinstance(item, str):
            parts.append(item)
        elif isinstance(item.value, CellText | ColumnNames):
            parts.append(item.value)
        else:
            parts.append(format(item.value, item.format_spec))
    return Note(code, tuple(parts), hint, option)


def make_column_names(*names: str) -> ColumnNames:
    return ColumnNames(names)


def merge_notes(notes: Iterable[Note]) -> list[Note]:
    """Merge the notes that differ only in their `ColumnNames`, in order of first occurrence."""
    names_by_note: dict[Note, list[str]] = {}
    for note in notes:
        names = [name for part in note.parts if isinstance(part, ColumnNames) for name in part.names]
        names_by_note.setdefault(_replace_columns(note, ()), []).extend(names)
    return [_replace_columns(note, tuple(names)) for note, names in names_by_note.items()]


def _replace_columns(note: Note, names: tuple[str, ...]) -> Note:
    parts = (ColumnNames(names) if isinstance(part, ColumnNames) else part for part in note.parts)
    return replace(note, parts=tuple(parts))
