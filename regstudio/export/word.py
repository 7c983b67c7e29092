"""Word report writer, using native headings, lists and tables."""

import io
from collections.abc import Iterator
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Emu

from regstudio.canvas.backends.fonts import register_fonts
from regstudio.canvas.render import to_png
from regstudio.core.task import Task
from regstudio.export import layout
from regstudio.export.layout import FigureRow, PageItem, TableLayout
from regstudio.export.word_styles import TABLE_STYLE, TWIPS_PER_PIXEL, set_styles
from regstudio.plots.figure import Figure
from regstudio.report.document import Bullets, Document, Heading, Paragraph, Table, Verbatim
from regstudio.report.options import Paper

_EMU_PER_PIXEL = 9525
_MAX_PROPERTY_LENGTH = 255
_MAX_UNSPLIT_ROWS = 15
_STYLE_BY_TONE = {"plain": "Normal", "muted": "Note", "warning": "Warning"}


def write_word(path: Path, document: Document, paper: Paper, task: Task) -> None:
    register_fonts()
    width = layout.PAPER_SIZES[paper][0] - 2 * layout.MARGIN
    figure_sizes = layout.list_figure_sizes(document, width / layout.PRINT_SCALE)
    writer = _Writer(
        width,
        iter(task.create_subtask(0, 0.8).map(lambda sized_figure, _: to_png(*sized_figure), figure_sizes)),
    )
    _configure_document(writer.file, document, paper)
    writer.add_paragraph(document.title, "Title")
    for line in filter(None, (document.subtitle, document.author)):
        writer.add_paragraph(line, "Subtitle")
    for section_index, section in enumerate(document.sections):
        heading = writer.add_paragraph(section.title, "Heading 1")
        heading.paragraph_format.page_break_before = section.starts_page or None
        items = layout.build_page_items(section)
        for item_index, item in enumerate(items):
            task.report_progress(0.8 + 0.2 * section_index / len(document.sections))
            writer.add_item(item, layout.is_introduction(items, item_index))
    # python-docx leaves its ZipFile open after a failed write, and the finalizer then prints a traceback.
    buffer = io.BytesIO()
    writer.file.save(buffer)
    path.write_bytes(buffer.getbuffer())


def _configure_document(file: Any, document: Document, paper: Paper) -> None:
    set_styles(file)
    properties = file.core_properties
    properties.title, properties.author = (
        layout.sanitize_text(text)[:_MAX_PROPERTY_LENGTH] for text in (document.title, document.author)
    )
    properties.comments = properties.last_modified_by = ""
    properties.created = properties.modified = datetime.now(UTC)
    page = file.sections[0]
    page.page_width, page.page_height = map(_to_emu, layout.PAPER_SIZES[paper])
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = _to_emu(layout.MARGIN)
    page.footer_distance = _to_emu(layout.MARGIN / 2)
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    for prefix, field in (("Page ", "PAGE"), (" of ", "NUMPAGES")):
        footer.add_run(prefix)
        footer._p.append(
            parse_xml(f'<w:fldSimple {nsdecls("w")} w:instr="{field}">{_build_run_xml("1")}</w:fldSimple>')
        )


def _to_emu(pixels: float) -> Emu:
    return Emu(round(pixels * _EMU_PER_PIXEL))


def _build_run_xml(text: str) -> str:
    lines = (f'<w:t xml:space="preserve">{escape(line)}</w:t>' for line in text.split("\n"))
    return f"<w:r>{'<w:br/>'.join(lines)}</w:r>"


class _Writer:
    def __init__(self, width: float, images: Iterator[bytes]) -> None:
        self.file: Any = docx.Document()
        self.width, self.images = width, images

    def add_paragraph(self, text: str, style: str, container: Any = None) -> Any:
        paragraph = (container or self.file).add_paragraph(layout.sanitize_text(text))
        # Set the style ID directly, since python-docx scans all styles on each lookup by name.
        paragraph._p.style = style.replace(" ", "")
        return paragraph

    def add_item(self, item: PageItem, keep_with_next: bool) -> None:
        match item:
            case Heading(text):
                self.add_paragraph(text, "Heading 2")
            case Paragraph(text, tone):
                self.add_paragraph(text, _STYLE_BY_TONE[tone]).paragraph_format.keep_with_next = (
                    keep_with_next or None
                )
            case Bullets(items):
                for text in items:
                    self.add_paragraph(text, "List Bullet")
            case Verbatim(text):
                self.add_paragraph(text, "Verbatim")
            case Table():
                self._add_table(item)
            case FigureRow():
                self._add_figure_row(item)

    def _add_table(self, table: Table) -> None:
        if table.title:
            self.add_paragraph(table.title, "Caption")
        table_layouts = layout.split_table_to_fit(table, self.width)
        for table_layout in table_layouts:
            caption = table.caption if table_layout is table_layouts[-1] else ""
            self.file.element.body.sectPr.addprevious(
                parse_xml(_build_table_xml(table_layout, bool(caption)))
            )
            self.add_paragraph(caption, "Note" if caption else "Gap")

    def _add_figure_row(self, figure_row: FigureRow) -> None:
        width = figure_row.compute_figure_size(self.width / layout.PRINT_SCALE)[0] * layout.PRINT_SCALE
        if len(figure_row.figures) == 1:
            self._add_figure(figure_row.figures[0], width, self.file)
            return
        row = self.file.add_table(1, len(figure_row.figures)).rows[0]
        row._tr.get_or_add_trPr().append(parse_xml(f"<w:cantSplit {nsdecls('w')}/>"))
        for figure, cell in zip(figure_row.figures, row.cells, strict=True):
            self._add_figure(figure, width, cell)
            cell._tc.remove(cell.paragraphs[0]._p)
        # Word merges adjacent tables unless a paragraph separates them.
        self.add_paragraph("", "Gap")

    def _add_figure(self, figure: Figure, width: float, container: Any) -> None:
        # A figure pair's row already has cantSplit; keep_with_next would chain all pairs onto one page.
        is_standalone = container is self.file
        self.add_paragraph(figure.title, "Caption", container).paragraph_format.keep_with_next = is_standalone
        paragraph = self.add_paragraph("", "Figure", container)
        paragraph.paragraph_format.keep_with_next = is_standalone and bool(figure.caption)
        picture = paragraph.add_run().add_picture(io.BytesIO(next(self.images)), width=_to_emu(width))
        picture._inline.docPr.set("descr", layout.sanitize_text(figure.title))
        if figure.caption:
            self.add_paragraph(figure.caption, "Note", container)


def _build_table_xml(table_layout: TableLayout, has_caption: bool) -> str:
    """Return the table as raw XML, since python-docx takes seconds to fill a long table cell by cell."""
    widths = [round(width * TWIPS_PER_PIXEL) for width in table_layout.widths]
    rows, last = [], len(table_layout.rows) - 1
    for row_index, texts in enumerate(table_layout.rows):
        keep_with_next = has_caption if row_index == last else (row_index < 2 or last < _MAX_UNSPLIT_ROWS)
        cells = (
            f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/></w:tcPr><w:p><w:pPr>'
            f'<w:pStyle w:val="{"TableText" if row_index else "TableHeader"}"/>'
            f"{'<w:keepNext/>' * keep_with_next}"
            f'<w:ind w:left="{table_layout.get_indent(column_index) * TWIPS_PER_PIXEL}"/>'
            f'<w:jc w:val="{"right" if is_numeric else "left"}"/></w:pPr>{_build_run_xml(text)}</w:p></w:tc>'
            for column_index, (text, width, is_numeric) in enumerate(
                zip(texts, widths, table_layout.is_numeric, strict=True)
            )
        )
        header_xml = "" if row_index else "<w:tblHeader/>"
        rows.append(f"<w:tr><w:trPr><w:cantSplit/>{header_xml}</w:trPr>{''.join(cells)}</w:tr>")
    columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblStyle w:val="{TABLE_STYLE}"/>'
        f'<w:tblW w:w="{sum(widths)}" w:type="dxa"/><w:tblLayout w:type="fixed"/>'
        '<w:tblLook w:val="0420" w:firstRow="1"/></w:tblPr>'
        f"<w:tblGrid>{columns}</w:tblGrid>{''.join(rows)}</w:tbl>"
    )
