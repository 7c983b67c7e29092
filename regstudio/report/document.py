"""The document model of the window and all reports: sections of blocks. All text is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.plots.figure import Figure

Cell = str | float | int | None


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal["plain", "muted", "warning"] = "plain"


@dataclass(frozen=True)
class Bullets:
    items: tuple[str, ...]


@dataclass(frozen=True)
class Verbatim:
    """Preformatted text, such as an equation or a tree's rules."""

    text: str


@dataclass(frozen=True)
class Field:
    """A table's column. Every style but "text" is right-aligned, and stays a number in a spreadsheet."""

    title: str
    style: Literal["text", "number", "count", "score", "p", "percent", "seconds"] = "number"
    help: str = ""

    def format_cell(self, cell: Cell) -> str:
        if isinstance(cell, str):
            return cell
        if self.style == "p":
            return formatting.format_p_value(cell)
        if self.style == "score":
            return formatting.format_score(cell)
        if self.style == "percent":
            return formatting.format_percent(cell, 1)
        if self.style == "seconds" and cell is not None:
            return "< 0.01 s" if cell < 0.01 else f"{cell:,.{2 if cell < 10 else 0}f} s"
        return formatting.format_number(cell)


@dataclass(frozen=True, eq=False)
class Table:
    id: str
    title: str
    fields: tuple[Field, ...]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    # The dataset row index of each table row. If set, the table links to plots and counts as raw data.
    source_rows: Ints | None = None

    def with_columns(self, indices: Sequence[int]) -> Table:
        rows = [[row[index] for index in indices] for row in self.rows]
        return replace(self, fields=tuple(self.fields[index] for index in indices), rows=rows)


Block = Heading | Paragraph | Bullets | Verbatim | Table | Figure


@dataclass(frozen=True, eq=False)
class Section:
    id: str
    title: str
    blocks: tuple[Block, ...]
    # In PDF and Word.
    starts_page: bool = False


@dataclass(frozen=True, eq=False)
class Document:
    title: str
    sections: tuple[Section, ...]
    subtitle: str = ""
    author: str = ""
