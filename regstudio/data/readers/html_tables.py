"""Reads HTML tables, which many programs export with the suffix '.xls'."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.python_values import read_grid
from regstudio.data.readers.table_selection import select_table
from regstudio.data.readers.text.encoding import Utf8Stream

_CHARSET = re.compile(rb"""<meta[^>]+charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
# The HTML standard maps these labels to supersets.
_CHARSET_SUPERSETS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}
_CHARSET_SEARCH_BYTES = 4096
_MEMORY_PER_BYTE = 20
# The HTML standard's limit for `colspan`.
_MAX_COLUMN_SPAN = 1000


def read_html(file: BinaryIO, context: ReadContext) -> Dataset:
    tables = _load_tables(file, context)
    largest = max(tables, key=lambda name: len(tables[name]))
    name = select_table(list(tables), context, largest)
    context.reader_metadata.update(format="html", html_index=list(tables).index(name))
    rows = list(_iter_rows(tables[name], context.with_subtask(0.2, 0.7)))
    column_count = max(map(len, rows))
    context.require_size(len(rows), column_count)
    return read_grid((row + [""] * (column_count - len(row)) for row in rows), context.with_subtask(0.7, 1))


def list_html_tables(file: BinaryIO, context: ReadContext) -> list[str]:
    return list(_load_tables(file, context))


def _load_tables(file: BinaryIO, context: ReadContext) -> dict[str, list[Any]]:
    """Return the `tr` elements of each table that has any."""
    from lxml import etree

    declared_encoding = _find_declared_encoding(file.read(_CHARSET_SEARCH_BYTES))
    stream = Utf8Stream(file, context)
    stream.encoding = stream.encoding or declared_encoding
    content = stream.read_all(_MEMORY_PER_BYTE)
    root = etree.fromstring(content, etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True))
    tables = [] if root is None else [table.xpath("tr|*/tr") for table in root.iter("table")]
    if not (tables := list(filter(None, tables))):
        raise InputError(
            f"'{context.name}' is a web page or XML without an HTML table. Save it as CSV or xlsx.",
            code="unsupported_format",
        )
    # The parser closes open elements silently, which would hide the loss of a truncated file's last rows.
    if (lowercase := content.lower()).rfind(b"</table") < lowercase.rfind(b"<td"):
        raise context.make_corrupt_error("HTML", ValueError("it ends before </table>"))
    etree.strip_elements(root, "script", "style", with_tail=False)
    for line_break in root.iter("br", "p", "div"):
        line_break.tail = f" {line_break.tail or ''}"
    return {f"Table {number}": rows for number, rows in enumerate(tables, 1)}


def _find_declared_encoding(head: bytes) -> str | None:
    if head.startswith(codecs.BOM_UTF8) or not (match := _CHARSET.search(head)):
        return None
    with suppress(LookupError, UnicodeError):
        name = codecs.lookup(match[1].decode()).name
        # The declaration was matched as ASCII, so an encoding such as UTF-16 cannot be right.
        if "<".encode(name) == b"<":
            return _CHARSET_SUPERSETS.get(name, name)
    return None


def _iter_rows(elements: list[Any], context: ReadContext) -> Iterator[list[str]]:
    """Yield each row's texts. A cell repeats down its `rowspan`, and is blank across its `colspan`."""
    # Column index -> (text, index of the first row below the span).
    spans: dict[int, tuple[str, int]] = {}
    for row_index, element in enumerate(elements):
        if not row_index % 1000:
            context.task.report_progress(row_index / len(elements))
        spans = {index: span for index, span in spans.items() if span[1] > row_index}
        texts, index = {index: text for index, (text, _) in spans.items()}, 0
        for cell in element.iterchildren("td", "th"):
            while index in texts:
                index += 1
            text = " ".join(("".join(cell.itertext()) if len(cell) else cell.text or "").split())
            row_span = _parse_span(cell.get("rowspan"))
            for _ in range(min(_parse_span(cell.get("colspan")), _MAX_COLUMN_SPAN)):
                texts[index] = text
                if row_span > 1:
                    spans[index] = (text, row_index + row_span)
                text, index = "", index + 1
        yield [texts.get(index, "") for index in range(max(texts, default=0) + 1)]


def _parse_span(text: str | None) -> int:
    return max(1, int(text[:9])) if text and text.isdecimal() else 1
