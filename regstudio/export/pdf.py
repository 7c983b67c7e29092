"""PDF report writer, with vector plots and selectable text."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QBuffer, QMarginsF, QRectF
from PySide6.QtGui import QPageSize, QPainter, QPdfWriter

from regstudio.canvas.backends.fonts import register_fonts
from regstudio.core.task import Task
from regstudio.core.version import VERSION
from regstudio.export.layout import MARGIN, PAPER_SIZES
from regstudio.export.pdf_layout import LayoutBox, Typesetter
from regstudio.report.document import Document
from regstudio.report.options import Paper

Page = list[tuple[float, LayoutBox]]


def write_pdf(path: Path, document: Document, paper: Paper, task: Task) -> None:
    register_fonts()
    # QPdfWriter does not report write errors, so it writes to a buffer and Python writes the file.
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setPageSize(QPageSize(getattr(QPageSize.PageSizeId, paper)))
    writer.setPageMargins(QMarginsF())
    writer.setResolution(96)
    writer.setTitle(document.title)
    writer.setAuthor(document.author)
    writer.setCreator(f"RegStudio {VERSION}")
    pages = layout_pages(document, paper, task.create_subtask(0, 0.2))
    painter = QPainter(writer)
    try:
        for number, page in enumerate(pages):
            if number:
                writer.newPage()
            paint_page(painter, page, task.create_subtask(0.2 + 0.8 * number / len(pages), 1))
    finally:
        painter.end()
    path.write_bytes(buffer.data().data())


def layout_pages(document: Document, paper: Paper, task: Task) -> list[Page]:
    """Return the pages, each a list of (offset from the top of the page, box) pairs."""
    width, height = PAPER_SIZES[paper]
    typesetter, available_height = Typesetter(width - 2 * MARGIN), height - 2 * MARGIN
    sections = [
        typesetter.layout_section(number, section, task)
        for number, section in enumerate(document.sections, 1)
    ]
    body = [box for section in sections for box in section]
    page_starts = {
        boxes[0] for boxes, section in zip(sections, document.sections, strict=True) if section.starts_page
    }
    # Two passes suffice: the height of the table of contents does not depend on its page numbers.
    draft_pages = _split_into_pages(
        [*typesetter.layout_front_matter(document, [0] * len(sections)), *body], available_height, page_starts
    )
    page_by_box = {box: number for number, page in enumerate(draft_pages, 1) for _, box in page}
    pages = _split_into_pages(
        [
            *typesetter.layout_front_matter(
                document, [page_by_box[section_boxes[0]] for section_boxes in sections]
            ),
            *body,
        ],
        available_height,
        page_starts,
    )
    return [
        [*page, (height - MARGIN + 18, typesetter.layout_footer(document.title, number, len(pages)))]
        for number, page in enumerate(pages, 1)
    ]


def paint_page(painter: QPainter, page: Page, task: Task) -> None:
    for top, box in page:
        task.check_cancelled()
        for item in box.items:
            item.paint(painter, QRectF(item.rect).translated(MARGIN, top))


def _split_into_pages(
    boxes: Sequence[LayoutBox], available_height: float, page_starts: set[LayoutBox]
) -> list[Page]:
    pages: list[Page] = [[]]
    used_height = 0.0
    for index, box in enumerate(boxes):
        starts_group = index == 0 or not boxes[index - 1].keep_with_next
        group_height = _compute_group_height(boxes, index) if starts_group else 0.0
        required_height = (
            group_height
            if 0 < group_height <= available_height
            else box.space_before + box.height - box.max_shrink
        )
        if pages[-1] and (box in page_starts or used_height + required_height > available_height):
            pages.append([(MARGIN, box.header)] if box.header else [])
            used_height = box.header.height if box.header else 0.0
        used_height += box.space_before if pages[-1] else 0.0
        if box.shrink and used_height + box.height > available_height:
            box = box.shrink(min(used_height + box.height - available_height, box.max_shrink))
        pages[-1].append((MARGIN + used_height, box))
        used_height += box.height
    return pages


def _compute_group_height(boxes: Sequence[LayoutBox], start: int) -> float:
    height = 0.0
    for index in range(start, len(boxes)):
        height += boxes[index].space_before + boxes[index].height - boxes[index].max_shrink
        if not boxes[index].keep_with_next:
            break
    return height
