"""Finds the labels of a figure that are elided at a given size."""

from collections.abc import Iterator
from dataclasses import replace

from regstudio.canvas.backends.fonts import register_fonts, to_single_line
from regstudio.canvas.backends.qpainter import Box, TextStyle
from regstudio.canvas.backends.svg import SvgBackend
from regstudio.canvas.figure_renderer import paint_scene
from regstudio.canvas.scene import Scene
from regstudio.plots.figure import Cells, Figure, Line, Mark, Points, Surface, Text, Tree

# A label of up to this many characters fits in every report plot.
_MAX_SAFE_LENGTH = 12


class _ElisionRecorder(SvgBackend):
    def __init__(self) -> None:
        super().__init__()
        self.elided: list[tuple[str, str]] = []

    def draw_text(self, x: float, y: float, text: str, style: TextStyle) -> None:
        head, ellipsis, tail = text.rpartition("…")
        if ellipsis:
            self.elided.append((head, tail))


def find_elided_labels(figure: Figure, width: float, height: float) -> list[str]:
    """Return the full text of the labels that are elided when `figure` is `width` by `height` pixels."""
    labels = [
        to_single_line(label)
        for label in dict.fromkeys(_iter_labels(figure))
        if len(label) > _MAX_SAFE_LENGTH
    ]
    if not labels:
        return []
    register_fonts()
    panels = tuple(replace(panel, marks=tuple(map(_strip_mark_data, panel.marks))) for panel in figure.panels)
    paint_scene(
        backend := _ElisionRecorder(), Scene(replace(figure, panels=panels)), Box(0, 0, width, height)
    )
    return [
        label
        for label in labels
        if any(head in label and label.endswith(tail) for head, tail in backend.elided)
    ]


def _iter_labels(figure: Figure) -> Iterator[str]:
    for panel in figure.panels:
        yield from (panel.title, panel.x.title, panel.y.title, *panel.x.categories, *panel.y.categories)
        for mark in panel.marks:
            if isinstance(mark, Tree):
                yield from mark.titles
            elif isinstance(mark, Surface):
                yield mark.z_title
            else:
                yield mark.text if isinstance(mark, Text) else mark.label


def _strip_mark_data(mark: Mark) -> Mark:
    """Return `mark` with minimal data, because only its text is measured."""
    if isinstance(mark, Points):
        return Points(mark.x[:2], mark.y[:2], label=mark.label)
    if isinstance(mark, Cells):
        return replace(mark, annotated=False)
    return Line(mark.x[:2], mark.y[:2], label=mark.label) if isinstance(mark, Line) else mark
