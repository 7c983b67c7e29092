"""The HTML that notebooks display for tables and results. It inherits the notebook's fonts and colors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html import escape

import numpy as np

from regstudio.core.formatting import format_count
from regstudio.data.dataset import Dataset
from regstudio.data.pandas_conversion import to_frame
from regstudio.report.document import Field, Paragraph, Table
from regstudio.report.table_text import format_row

_MAX_TABLE_ROWS = 60
_MAX_NOTES = 10
_PREVIEW_ROWS = 5
_PREVIEW_COLUMNS = 30
_PARAGRAPH_STYLES = {
    "plain": "",
    "muted": "opacity: 0.75",
    "warning": "border-left: 3px solid #d98a00; padding-left: 8px",
}


def render_html(blocks: Iterable[Paragraph | Table]) -> str:
    """Return `blocks` as an HTML fragment, with all text escaped."""
    body = "\n".join(
        _render_table(block) if isinstance(block, Table) else _render_paragraph(block) for block in blocks
    )
    # The classes stop MathJax 2 and 3 from typesetting the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">\n{body}\n</div>'


def preview_dataset(dataset: Dataset) -> Iterator[Paragraph | Table]:
    """Yield the size and the first rows of `dataset`, then the reader's notes."""
    row_indices = np.arange(min(dataset.row_count, _PREVIEW_ROWS))
    columns = tuple(column.take(row_indices) for column in dataset.columns[:_PREVIEW_COLUMNS])
    frame = to_frame(Dataset(columns))
    numeric_names = [column.name for column in columns if column.kind == "numeric"]
    texts = frame.astype(str)
    texts[numeric_names] = frame[numeric_names].map("{:.8g}".format)
    rows = texts.where(frame.notna(), "").to_numpy().tolist()
    fields = tuple(Field(column.name, "number" if column.kind == "numeric" else "text") for column in columns)
    size = f"{format_count(dataset.row_count, 'row')} × {format_count(len(dataset.columns), 'column')}"
    caption = f"The first {format_count(len(rows), 'row')} of {format_count(len(columns), 'column')}."
    yield Table("preview", f"{dataset.source.name}: {size}", fields, rows, caption)
    yield from (Paragraph(str(note), "muted") for note in dataset.notes[:_MAX_NOTES])
    if len(dataset.notes) > _MAX_NOTES:
        yield Paragraph(f"The attribute notes lists all {len(dataset.notes):,} notes.", "muted")


def _render_paragraph(paragraph: Paragraph) -> str:
    return f'<p style="{_PARAGRAPH_STYLES[paragraph.tone]}">{escape(paragraph.text)}</p>'


def _render_table(table: Table) -> str:
    if (row_count := len(table.rows)) > _MAX_TABLE_ROWS:
        caption = f"The first {_MAX_TABLE_ROWS} of {row_count:,} rows. {table.caption}"
        table = replace(table, rows=table.rows[:_MAX_TABLE_ROWS], caption=caption)
    header = _render_row("th", table.fields, [field.title for field in table.fields])
    body = "\n".join(_render_row("td", table.fields, format_row(table, row)) for row in table.rows)
    caption = _render_paragraph(Paragraph(table.caption, "muted")) if table.caption else ""
    title = f"<p><b>{escape(table.title)}</b></p>"
    return f"{title}<table><thead>{header}</thead><tbody>{body}</tbody></table>{caption}"


def _render_row(tag: str, fields: Sequence[Field], texts: Sequence[str]) -> str:
    cells = []
    for field, text in zip(fields, texts, strict=True):
        alignment = "left" if field.style == "text" else "right"
        cells.append(f'<{tag} style="text-align: {alignment}; padding: 2px 8px">{escape(text)}</{tag}>')
    return f"<tr>{''.join(cells)}</tr>"
