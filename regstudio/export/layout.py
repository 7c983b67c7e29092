"""Page layout shared by the HTML, PDF and Word reports. Lengths are in pixels at 96 DPI."""

import re
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from regstudio.canvas.backends.fonts import measure_text_width
from regstudio.canvas.layout.label_overflow import find_elided_labels
from regstudio.canvas.render import compute_preferred_height
from regstudio.plots.figure import Figure
from regstudio.report.document import Bullets, Document, Heading, Paragraph, Section, Table, Verbatim
from regstudio.report.options import Paper
from regstudio.report.table_text import format_rows

PAPER_SIZES: dict[Paper, tuple[float, float]] = {"A4": (793.7, 1122.5), "Letter": (816.0, 1056.0)}
MARGIN = 64
GUTTER = 20
CELL_PADDING = 6
TABLE_FONT_SIZE = 11
MAX_TABLE_ROWS = 400
# Plot fonts are sized for a screen, so printed plots are rendered larger and scaled by this factor.
PRINT_SCALE = 0.82
# The fraction by which a figure's height may shrink to fit at the bottom of a page.
_MAX_FIGURE_SHRINK, _MAX_GRID_SHRINK = 0.25, 0.36
_MAX_FIGURE_HEIGHT = 900
_SINGLE_FIGURE_FRACTION = 0.62
_COMPACT_TABLE_FRACTION = 0.55
# Past these widths, a word is broken rather than the column widened.
_MAX_TITLE_WORD_WIDTH = 84
_MAX_WORD_WIDTH = 150
_MAX_TIGHT_WORD_WIDTH = 110
_MIN_TEXT_WIDTH = 48
_BOLD_WIDTH_FACTOR = 1.1
_MAX_HALF_WIDTH_CATEGORIES = 12
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_elided_labels_cache: WeakKeyDictionary[Figure, dict[tuple[int, int], list[str]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class FigureRow:
    """One figure, or two side by side."""

    figures: tuple[Figure, ...]

    @property
    def is_wide(self) -> bool:
        return _is_wide(self.figures[0])

    @property
    def max_shrink_fraction(self) -> float:
        """A grid with two large panels per row, or a scatter matrix, stays legible at a lower height."""
        figure = self.figures[0]
        has_large_panels = (figure.columns == 2 and len(figure.panels) > 2) or figure.id == "scatter_matrix"
        has_row_labels = any(len(panel.y.categories) > 2 for panel in figure.panels)
        return _MAX_GRID_SHRINK if has_large_panels and not has_row_labels else _MAX_FIGURE_SHRINK

    def compute_figure_size(self, page_width: float) -> tuple[int, int]:
        if len(self.figures) > 1:
            width = int((page_width - GUTTER) / 2)
        else:
            width = int(page_width * (1 if self.is_wide else _SINGLE_FIGURE_FRACTION))
        return width, min(
            max(compute_preferred_height(figure, width) for figure in self.figures), _MAX_FIGURE_HEIGHT
        )


@dataclass(frozen=True)
class TableLayout:
    """The formatted cells and widths of the table columns that fit on a page. `rows[0]` is the header."""

    rows: list[list[str]]
    is_numeric: list[bool]
    widths: list[float]

    def get_indent(self, index: int) -> int:
        """Return the indent that separates a text column from a numeric column to its left."""
        return 6 if index and self.is_numeric[index - 1] and not self.is_numeric[index] else 0


PageItem = Heading | Paragraph | Bullets | Verbatim | Table | FigureRow


def sanitize_text(text: str) -> str:
    """Replace the control characters that XML forbids with spaces."""
    return _UNPRINTABLE.sub(" ", text.replace("\r\n", "\n"))


def build_page_items(section: Section) -> list[PageItem]:
    """Return the blocks of `section`, with small figures paired and long tables truncated."""
    items: list[PageItem] = []
    for block in section.blocks:
        last = items[-1] if items else Heading(section.title)
        if isinstance(block, Table):
            repeats_heading = block.title in (section.title, isinstance(last, Heading) and last.text)
            items.append(_truncate_table(replace(block, title="") if repeats_heading else block))
        elif not isinstance(block, Figure):
            items.append(block)
        elif isinstance(last, FigureRow) and len(last.figures) == 1 and not (last.is_wide or _is_wide(block)):
            items[-1] = FigureRow((*last.figures, block))
        else:
            items.append(FigureRow((block,)))
    return [page_item for item in items for page_item in (item, *_build_elision_notes(item))]


def _build_elision_notes(item: PageItem) -> list[Paragraph]:
    """Return a note with the full text of the figures' elided labels, since print has no tooltips."""
    if not isinstance(item, FigureRow):
        return []
    width, height = item.compute_figure_size((PAPER_SIZES["A4"][0] - 2 * MARGIN) / PRINT_SCALE)
    labels = [
        label
        for figure in item.figures
        for label in _find_elided_labels(figure, width, height, item.max_shrink_fraction)
    ]
    return [Paragraph(f"Labels in full: {'; '.join(dict.fromkeys(labels))}.", "muted")] if labels else []


def _find_elided_labels(figure: Figure, width: int, height: int, shrink_fraction: float) -> list[str]:
    labels_by_size = _elided_labels_cache.setdefault(figure, {})
    if (width, height) not in labels_by_size:
        heights = (height, (1 - shrink_fraction) * height)
        labels_by_size[width, height] = [
            label for trial_height in heights for label in find_elided_labels(figure, width, trial_height)
        ]
    return labels_by_size[width, height]


def is_introduction(items: list[PageItem], index: int) -> bool:
    """Return whether `items[index]` is a paragraph to keep with the next table, figure or list."""
    item, next_item = items[index], items[index + 1] if index + 1 < len(items) else None
    return (
        isinstance(item, Paragraph)
        and item.tone == "plain"
        and isinstance(next_item, Table | FigureRow | Bullets)
    )


def has_trailing_note(items: list[PageItem], index: int) -> bool:
    """Return whether `items[index]` is a figure or an equation to keep with the note that follows it."""
    next_item = items[index + 1] if index + 1 < len(items) else None
    is_note = isinstance(next_item, Paragraph) and next_item.tone == "muted"
    return is_note and isinstance(items[index], FigureRow | Verbatim)


def list_figure_sizes(document: Document, page_width: float) -> list[tuple[Figure, int, int]]:
    """Return (figure, width, height) for each figure, in document order."""
    items = (item for section in document.sections for item in build_page_items(section))
    figure_rows = [item for item in items if isinstance(item, FigureRow)]
    return [
        (figure, *figure_row.compute_figure_size(page_width))
        for figure_row in figure_rows
        for figure in figure_row.figures
    ]


def _is_wide(figure: Figure) -> bool:
    return figure.full_width or any(
        len(panel.y.categories) > _MAX_HALF_WIDTH_CATEGORIES for panel in figure.panels
    )


def _measure_text_width(text: str) -> float:
    """Measure `text` in the bundled font, which is slightly wider than browser and Word fonts."""
    return max(measure_text_width(line, TABLE_FONT_SIZE) for line in text.split("\n"))


def build_table_layout(table: Table) -> TableLayout:
    rows = [[field.title for field in table.fields], *format_rows(table)]
    is_numeric = [field.style != "text" for field in table.fields]
    return TableLayout([list(map(sanitize_text, row)) for row in rows], is_numeric, [])


def split_table_to_fit(table: Table, page_width: float) -> list[TableLayout]:
    """Split the columns of `table` into parts that fit `page_width`. Each repeats the first column."""
    full_layout = build_table_layout(table)
    column_widths = [_measure_column(full_layout, index) for index in range(len(full_layout.is_numeric))]
    tight_widths, preferred_widths, natural_widths = zip(*column_widths, strict=True)
    min_widths = tight_widths if sum(tight_widths) <= page_width < sum(preferred_widths) else preferred_widths
    groups = [[0]]
    for index in range(1, len(min_widths)):
        if len(groups[-1]) > 1 and sum(min_widths[member] for member in (*groups[-1], index)) > page_width:
            groups.append([0])
        groups[-1].append(index)
    return [
        TableLayout(
            [[row[index] for index in group] for row in full_layout.rows],
            [full_layout.is_numeric[index] for index in group],
            _allocate_widths(
                [min_widths[index] for index in group], [natural_widths[index] for index in group], page_width
            ),
        )
        for group in groups
    ]


def _measure_column(table_layout: TableLayout, index: int) -> tuple[float, float, float]:
    """Return a column's width when wrapping at every word, wrapping only long cells, and not wrapping."""
    title, cells = table_layout.rows[0][index], {row[index] for row in table_layout.rows[1:]}
    words = cells if table_layout.is_numeric[index] else {word for cell in cells for word in cell.split()}
    title_word_width = min(
        _BOLD_WIDTH_FACTOR * max(map(_measure_text_width, title.split()), default=0), _MAX_TITLE_WORD_WIDTH
    )
    word_width, cell_width = (max(map(_measure_text_width, texts), default=0) for texts in (words, cells))
    tight_width = max(
        title_word_width, min(max(word_width, min(cell_width, _MIN_TEXT_WIDTH)), _MAX_TIGHT_WORD_WIDTH)
    )
    preferred_width = max(title_word_width, min(cell_width, _MAX_WORD_WIDTH))
    padding = 2 * CELL_PADDING + table_layout.get_indent(index) + 1
    return (
        tight_width + padding,
        preferred_width + padding,
        max(cell_width, _BOLD_WIDTH_FACTOR * _measure_text_width(title)) + padding,
    )


def _allocate_widths(min_widths: list[float], natural_widths: list[float], page_width: float) -> list[float]:
    if sum(natural_widths) <= page_width:
        # A small table is not stretched to the page width, since wide gaps make rows hard to follow.
        width = (
            page_width
            if sum(natural_widths) > _COMPACT_TABLE_FRACTION * page_width
            else _COMPACT_TABLE_FRACTION * page_width
        )
        return [
            natural_width + (width - sum(natural_widths)) / len(natural_widths)
            for natural_width in natural_widths
        ]
    widths, spare_width = list(min_widths), page_width - sum(min_widths)
    order = sorted(range(len(min_widths)), key=lambda index: natural_widths[index] - min_widths[index])
    for rank, index in enumerate(order):
        extra_width = min(natural_widths[index] - min_widths[index], spare_width / (len(order) - rank))
        widths[index] += extra_width
        spare_width -= extra_width
    return widths


def _truncate_table(table: Table) -> Table:
    if len(table.rows) <= MAX_TABLE_ROWS:
        return table
    note = (
        f"These are the first {MAX_TABLE_ROWS} of {len(table.rows):,} lines; the Excel report has them all."
    )
    rows = [table.rows[index] for index in range(MAX_TABLE_ROWS)]
    return replace(table, rows=rows, caption=f"{table.caption} {note}".strip())
