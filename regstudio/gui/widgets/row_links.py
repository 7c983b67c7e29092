"""Removes row links from the blocks of a run whose row indices refer to a replaced dataset."""

from dataclasses import replace

from regstudio.core.task import Task
from regstudio.gui.widgets.async_blocks import BlockBuilder
from regstudio.plots.figure import Bars, Figure, Mark, Points, Surface
from regstudio.report.document import Block, Table


def without_row_links(build: BlockBuilder) -> BlockBuilder:
    """Wrap `build` so that its blocks neither change nor display the row selection."""

    def build_unlinked(task: Task) -> list[Block]:
        return [_strip_block_links(block) for block in build(task)]

    return build_unlinked


def _strip_block_links(block: Block) -> Block:
    if isinstance(block, Figure):
        panels = (replace(panel, marks=tuple(map(_strip_mark_links, panel.marks))) for panel in block.panels)
        return replace(block, panels=tuple(panels))
    return replace(block, source_rows=None) if isinstance(block, Table) else block


def _strip_mark_links(mark: Mark) -> Mark:
    if isinstance(mark, Surface):
        return replace(mark, points=replace(mark.points, rows=None))
    return replace(mark, rows=None) if isinstance(mark, Points | Bars) else mark
