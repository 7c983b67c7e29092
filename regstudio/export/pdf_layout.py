"""PDF typesetting: converts blocks to boxes (a text line, a table row) that page breaks never split."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QTextLayout, QTextOption

from regstudio.canvas.backends.fonts import make_font
from regstudio.canvas.render import paint_figure
from regstudio.core.task import Task
from regstudio.export import layout, style
from regstudio.export.layout import CELL_PADDING, GUTTER, PRINT_SCALE, FigureRow, PageItem, TableLayout
from regstudio.plots.figure import Figure
from regstudio.report.document import Bullets, Document, Heading, Paragraph, Section, Table, Verbatim

_MAX_UNSPLIT_ROWS = 14
# Spaces are narrow in this typeface, so an indent is doubled.
_INDENT = re.compile("^ +", re.MULTILINE)
# The spaces in "5 %" and "p < 0.001", at which a line must not break.
_UNBREAKABLE_SPACE = re.compile(r"(?<=\d) (?=%)|(?<=\bp) (?=[<=] \d)|(?<=\bp [<=]) (?=\d)")
# A taller row is split into several boxes, since it might exceed the page height.
_MAX_LINES_PER_ROW = 12


@dataclass(frozen=True)
class PaintItem:
    rect: QRectF
    paint: Callable[[QPainter, QRectF], object]


@dataclass(frozen=True, eq=False)
class LayoutBox:
    height: float
    items: Sequence[PaintItem]
    # The space above it, except at the top of a page.
    space_before: float = 0.0
    keep_with_next: bool = False
    # The table header to repeat above this box if it starts a page.
    header: LayoutBox | None = None
    # The maximum height reduction, in pixels, that lets a plot fit in the rest of a page.
    max_shrink: float = 0.0
    shrink: Callable[[float], LayoutBox] | None = None


class PdfTextStyle:
    """A font with a colour and a line spacing."""

    def __init__(
        self, size: int, bold: bool = False, color: str = style.TEXT_COLOR, spacing: float = 1.45
    ) -> None:
        self.font, self.color, self.line_height = make_font(size, bold), QColor(color), round(size * spacing)
        self._metrics = QFontMetricsF(self.font)
        self._baseline = (self.line_height + self._metrics.capHeight()) / 2

    def measure_width(self, text: str) -> float:
        return max(map(self._metrics.horizontalAdvance, text.split("\n")))

    def elide_text(self, text: str, width: float) -> str:
        return self._metrics.elidedText(" ".join(text.split()), Qt.TextElideMode.ElideRight, width)

    def wrap_text(self, text: str, width: float) -> list[str]:
        paragraphs = layout.sanitize_text(text).expandtabs(4).split("\n")
        return [line for paragraph in paragraphs for line in self._wrap_paragraph(paragraph, width)]

    def layout_lines(
        self, lines: Sequence[str], left: float, top: float = 0, right: float | None = None
    ) -> list[PaintItem]:
        """Return one item per line, aligned to `left`, or right-aligned to `right` if it is given."""
        return [
            PaintItem(
                QRectF(
                    left if right is None else right - self.measure_width(line),
                    top + index * self.line_height,
                    0,
                    0,
                ),
                partial(self._paint_text, line),
            )
            for index, line in enumerate(lines)
        ]

    def _paint_text(self, text: str, painter: QPainter, rect: QRectF) -> None:
        painter.setFont(self.font)
        painter.setPen(self.color)
        painter.drawText(QPointF(rect.left(), rect.top() + self._baseline), text)

    def _wrap_paragraph(self, text: str, width: float) -> list[str]:
        if self._metrics.horizontalAdvance(text) <= width:
            return [text]
        option = QTextOption()
        text_layout = QTextLayout(_UNBREAKABLE_SPACE.sub("\N{NO-BREAK SPACE}", text), self.font)
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        text_layout.setTextOption(option)
        # Qt counts in UTF-16 units.
        utf16_bytes, lines = text.encode("utf-16-le"), []
        text_layout.beginLayout()
        while (line := text_layout.createLine()).isValid():
            line.setLineWidth(width)
            start, end = 2 * line.textStart(), 2 * (line.textStart() + line.textLength())
            lines.append(utf16_bytes[start:end].decode("utf-16-le").rstrip())
        text_layout.endLayout()
        return lines


def _make_filled_rect(color: str, left: float, top: float, width: float, height: float) -> PaintItem:
    return PaintItem(
        QRectF(left, top, width, height), lambda painter, rect: painter.fillRect(rect, QColor(color))
    )


def _paint_figure(figure: Figure, painter: QPainter, rect: QRectF) -> None:
    painter.save()
    painter.translate(rect.topLeft())
    painter.scale(PRINT_SCALE, PRINT_SCALE)
    paint_figure(figure, painter, QRectF(QPointF(), rect.size() / PRINT_SCALE))
    painter.restore()


def _mark_keep_with_next(boxes: list[LayoutBox]) -> list[LayoutBox]:
    return [replace(box, keep_with_next=True) for box in boxes]


class Typesetter:
    def __init__(self, width: float) -> None:
        self.width = width
        self.body_style, self.muted_style = PdfTextStyle(13), PdfTextStyle(13, color=style.MUTED_COLOR)
        self.label_style, self.caption_style = (
            PdfTextStyle(12, True),
            PdfTextStyle(11, color=style.MUTED_COLOR, spacing=1.35),
        )
        self.cell_style, self.header_style = (
            PdfTextStyle(layout.TABLE_FONT_SIZE, bold, spacing=1.35) for bold in (False, True)
        )

    def layout_front_matter(self, document: Document, page_numbers: Sequence[int]) -> list[LayoutBox]:
        boxes = self._layout_text(document.title, PdfTextStyle(27, True, spacing=1.25), 0)
        for index, line in enumerate(filter(None, (document.subtitle, document.author))):
            boxes += self._layout_text(line, self.muted_style, 0 if index else 6)
        boxes.append(LayoutBox(2, [_make_filled_rect(style.ACCENT_COLOR, 0, 0, self.width, 2)], 12))
        if len(page_numbers) <= 2:
            return boxes
        text_style = PdfTextStyle(12, color=style.MUTED_COLOR, spacing=1.6)
        items, row_count = [], math.ceil(len(page_numbers) / 2)
        column_step = (self.width + 2 * GUTTER) / 2
        for index, (section, page) in enumerate(zip(document.sections, page_numbers, strict=True)):
            left, top = index // row_count * column_step, index % row_count * text_style.line_height
            items += text_style.layout_lines([str(index + 1)], left, top) + text_style.layout_lines(
                [section.title], left + 22, top
            )
            start, end = left + 28 + text_style.measure_width(section.title), left + column_step - 2 * GUTTER
            items.append(
                _make_filled_rect(
                    style.GRID_COLOR, start, top + text_style.line_height - 6, end - 20 - start, 0.8
                )
            )
            items += text_style.layout_lines([str(page)], 0, top, end)
        return [*boxes, LayoutBox(row_count * text_style.line_height, items, 12)]

    def layout_footer(self, title: str, page_number: int, page_count: int) -> LayoutBox:
        title_items = self.caption_style.layout_lines(
            [self.caption_style.elide_text(layout.sanitize_text(title), self.width - 120)], 0
        )
        return LayoutBox(
            0,
            title_items
            + self.caption_style.layout_lines([f"Page {page_number} of {page_count}"], 0, right=self.width),
        )

    def layout_section(self, number: int, section: Section, task: Task) -> list[LayoutBox]:
        text_style, accent_style = PdfTextStyle(18, True), PdfTextStyle(18, True, style.ACCENT_COLOR)
        heading = accent_style.layout_lines([str(number)], 0) + text_style.layout_lines(
            [section.title], text_style.measure_width(str(number)) + 10
        )
        boxes = [LayoutBox(text_style.line_height, heading, 28, keep_with_next=True)]
        items = layout.build_page_items(section)
        for index, item in enumerate(items):
            task.check_cancelled()
            item_boxes = self._layout_item(item)
            boxes += (
                [*item_boxes[:-1], *_mark_keep_with_next(item_boxes[-1:])]
                if layout.is_introduction(items, index) or layout.has_trailing_note(items, index)
                else item_boxes
            )
        return boxes

    def _layout_item(self, item: PageItem) -> list[LayoutBox]:
        match item:
            case Heading(text):
                return _mark_keep_with_next(self._layout_text(text, PdfTextStyle(14, True), 16))
            case Paragraph(text, "warning"):
                return self._layout_panel(
                    text, self.body_style, style.WARNING_BACKGROUND, style.WARNING_COLOR
                )
            case Paragraph(text, tone):
                return self._layout_text(text, self.muted_style if tone == "muted" else self.body_style, 7)
            case Bullets(items):
                return [box for text in items for box in self._layout_bullet(text)]
            case Verbatim(text):
                return self._layout_panel(
                    _INDENT.sub(r"\g<0>\g<0>", text),
                    PdfTextStyle(12, spacing=1.35),
                    style.SHADED_BACKGROUND,
                    style.SHADED_BACKGROUND,
                )
            case Table():
                return self._layout_table(item)
            case FigureRow():
                return [self._layout_figure_row(item)]

    def _layout_text(
        self, text: str, text_style: PdfTextStyle, space_before: float, indent: float = 0
    ) -> list[LayoutBox]:
        """Return one box per wrapped line, with widow and orphan control."""
        lines = text_style.wrap_text(text, self.width - 2 * indent)
        return [
            LayoutBox(
                text_style.line_height,
                text_style.layout_lines([line], indent),
                0 if index else space_before,
                keep_with_next=len(lines) > 1 and index in (0, len(lines) - 2),
            )
            for index, line in enumerate(lines)
        ]

    def _layout_bullet(self, text: str) -> list[LayoutBox]:
        first, *rest = self._layout_text(text, self.body_style, 4, 16)
        return [replace(first, items=[*self.body_style.layout_lines(["•"], 3), *first.items]), *rest]

    def _layout_panel(
        self, text: str, text_style: PdfTextStyle, background: str, border_color: str
    ) -> list[LayoutBox]:
        *lines, last = self._layout_text(text, text_style, 0, 12)
        if len(lines) < _MAX_UNSPLIT_ROWS:
            lines = _mark_keep_with_next(lines)
        boxes = [
            LayoutBox(6, [], 8, keep_with_next=True),
            *lines,
            *_mark_keep_with_next([last]),
            LayoutBox(6, []),
        ]
        # Each background overlaps the next box by 1 pixel; otherwise PDF viewers show a gap.
        heights = [box.height + (box is not boxes[-1]) for box in boxes]
        return [
            replace(
                box,
                items=[
                    _make_filled_rect(background, 0, 0, self.width, height),
                    _make_filled_rect(border_color, 0, 0, 3, height),
                    *box.items,
                ],
            )
            for box, height in zip(boxes, heights, strict=True)
        ]

    def _layout_table(self, table: Table) -> list[LayoutBox]:
        boxes = (
            _mark_keep_with_next(self._layout_text(table.title, self.label_style, 16)) if table.title else []
        )
        for index, table_layout in enumerate(layout.split_table_to_fit(table, self.width)):
            header = self._layout_row(table_layout, table_layout.rows[0], True)
            repeated_header = header[0] if len(header) == 1 else None
            rows = [
                box for cells in table_layout.rows[1:] for box in self._layout_row(table_layout, cells, False)
            ]
            is_short, last = len(rows) <= _MAX_UNSPLIT_ROWS, len(rows) - 1
            boxes += _mark_keep_with_next(
                [replace(header[0], space_before=4 if table.title and not index else 12), *header[1:]]
            )
            boxes += [
                replace(
                    row,
                    header=repeated_header,
                    keep_with_next=row_index < last and (is_short or not 2 <= row_index < last - 2),
                )
                for row_index, row in enumerate(rows)
            ]
        if table.caption:
            boxes[-1:] = [
                *_mark_keep_with_next(boxes[-1:]),
                *self._layout_text(table.caption, self.caption_style, 5),
            ]
        return [*boxes[:-1], replace(boxes[-1], height=boxes[-1].height + 6, keep_with_next=False)]

    def _layout_row(
        self, table_layout: TableLayout, texts: Sequence[str], is_header: bool
    ) -> list[LayoutBox]:
        text_style = self.header_style if is_header else self.cell_style
        edges = [0.0, *accumulate(table_layout.widths)]
        cells = [
            text_style.wrap_text(
                text, table_layout.widths[index] - 2 * CELL_PADDING - table_layout.get_indent(index)
            )
            for index, text in enumerate(texts)
        ]
        line_count, boxes = max(map(len, cells)), []
        for start in range(0, line_count, _MAX_LINES_PER_ROW):
            count = min(line_count - start, _MAX_LINES_PER_ROW)
            height = count * text_style.line_height + 7
            items = [_make_filled_rect(style.SHADED_BACKGROUND, 0, 0, edges[-1], height)] if is_header else []
            if start + count == line_count:
                items.append(
                    _make_filled_rect(
                        style.BORDER_COLOR if is_header else style.GRID_COLOR, 0, height - 1, edges[-1], 0.8
                    )
                )
            for index, cell in enumerate(cells):
                lines = cell[start : start + count]
                top = 3 + is_header * (count - len(lines)) * text_style.line_height
                right = edges[index + 1] - CELL_PADDING if table_layout.is_numeric[index] else None
                items += text_style.layout_lines(
                    lines, edges[index] + CELL_PADDING + table_layout.get_indent(index), top, right
                )
            boxes.append(LayoutBox(height, items))
        return boxes

    def _layout_figure_row(self, figure_row: FigureRow, shrink_by: float = 0.0) -> LayoutBox:
        width, height = (
            PRINT_SCALE * side for side in figure_row.compute_figure_size(self.width / PRINT_SCALE)
        )
        height -= shrink_by
        titles = [self.label_style.wrap_text(figure.title, width) for figure in figure_row.figures]
        captions = [self.caption_style.wrap_text(figure.caption, width) for figure in figure_row.figures]
        top, items = max(map(len, titles)) * self.label_style.line_height + 2, []
        for index, figure in enumerate(figure_row.figures):
            left = index * (self.width - width) if len(titles) > 1 else (self.width - width) / 2
            items += self.label_style.layout_lines(titles[index], left)
            items.append(PaintItem(QRectF(left, top, width, height), partial(_paint_figure, figure)))
            items += self.caption_style.layout_lines(captions[index], left, top + height + 2)
        total_height = top + height + 6 + max(map(len, captions)) * self.caption_style.line_height
        return LayoutBox(
            total_height,
            items,
            14,
            max_shrink=figure_row.max_shrink_fraction * height,
            shrink=partial(self._layout_figure_row, figure_row),
        )
