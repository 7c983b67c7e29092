"""HTML report writer. The page is self-contained and has no JavaScript."""

from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from regstudio.canvas.backends.fonts import register_fonts
from regstudio.canvas.render import compute_preferred_height, to_svg
from regstudio.core.resources import get_resource_path
from regstudio.core.task import Task
from regstudio.export import layout, style
from regstudio.plots.figure import Figure, Tree
from regstudio.report.document import Document
from regstudio.report.options import Paper

_SCREEN_WIDTH = 820
_PHONE_WIDTH = 420
# A longer row label would be broken mid-word beside one of two panels on a phone.
_MAX_HALF_WIDTH_LABEL_LENGTH = 10


def write_html(path: Path, document: Document, paper: Paper, task: Task) -> None:
    environment = Environment(
        loader=FileSystemLoader(get_resource_path("report")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    register_fonts()
    images = iter(
        task.map(
            lambda sized_figure, _: _render_svgs(*sized_figure),
            layout.list_figure_sizes(document, _SCREEN_WIDTH),
        )
    )
    printed_width = layout.PAPER_SIZES[paper][0] - 2 * layout.MARGIN
    page = environment.get_template("page.html").render(
        document=document,
        paper=paper,
        style=style,
        layout=layout,
        screen_width=_SCREEN_WIDTH,
        kind=lambda item: type(item).__name__,
        next_pictures=lambda: next(images),
        printed_grids=lambda table: layout.split_table_to_fit(table, printed_width),
    )
    path.write_text(layout.sanitize_text(page), encoding="utf-8")


def _render_svgs(figure: Figure, width: int, height: int) -> tuple[str, str]:
    """Return the desktop and phone SVGs. The latter is "" for small figures and trees, which scroll."""
    is_tree = any(isinstance(mark, Tree) for panel in figure.panels for mark in panel.marks)
    if width <= _PHONE_WIDTH or is_tree:
        return to_svg(figure, width, height), ""
    label_length = max((len(label) for panel in figure.panels for label in panel.y.categories), default=0)
    max_columns = 1 if label_length > _MAX_HALF_WIDTH_LABEL_LENGTH else 2
    narrow = figure if figure.is_matrix else replace(figure, columns=min(figure.columns, max_columns))
    return to_svg(figure, width, height), to_svg(
        narrow, _PHONE_WIDTH, compute_preferred_height(narrow, _PHONE_WIDTH)
    )
