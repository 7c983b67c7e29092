"""Paragraphs and tables as fixed-width text for a terminal."""

import re
import shutil
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator

from regstudio.report.document import Paragraph, Table
from regstudio.report.table_text import format_rows

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MAX_LINE_WIDTH = 110


def format_blocks(blocks: Iterable[Paragraph | Table]) -> str:
    """Return `blocks` as text, with a blank line around each table and no final newline."""
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Table):
            if lines and lines[-1]:
                lines.append("")
            lines += [*_format_table(block), ""]
        else:
            prefix = "! " if block.tone == "warning" else ""
            lines.append(wrap_text(prefix + block.text, hanging_indent=0 if block.tone == "plain" else 2))
    return "\n".join(lines).rstrip("\n")


def replace_control_characters(text: str) -> str:
    """Replace control characters with spaces, so that text from a file cannot send terminal escape codes."""
    return _CONTROL_CHARACTER.sub(" ", text)


def wrap_text(text: str, indent: int = 0, hanging_indent: int = 0) -> str:
    """Wrap `text` to the terminal's width. Lines after the first are indented by `hanging_indent` more."""
    return textwrap.fill(
        replace_control_characters(text),
        min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging_indent),
    )


def _measure_width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def _format_table(table: Table) -> Iterator[str]:
    header = [field.title for field in table.fields]
    rows = [list(map(replace_control_characters, row)) for row in (header, *format_rows(table))]
    widths = [max(map(_measure_width, column)) for column in zip(*rows, strict=True)]
    yield replace_control_characters(table.title)
    for row in rows:
        cells = []
        for field, width, cell in zip(table.fields, widths, row, strict=True):
            padding = " " * (width - _measure_width(cell))
            cells.append(cell + padding if field.style == "text" else padding + cell)
        yield "  " + "  ".join(cells).rstrip()
    if table.caption:
        yield wrap_text(table.caption, indent=2)
