"""The plot widget: a figure with its title, caption, toolbar and context menu."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QSize, Qt, Signal
from PySide6.QtGui import QAction, QEnterEvent, QGuiApplication, QImage, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import QFileDialog, QMenu, QVBoxLayout, QWidget

from regstudio.canvas import render
from regstudio.canvas.figure_renderer import render_figure
from regstudio.canvas.layout.axis_ranges import SIDES, Side, can_be_log, get_axis
from regstudio.canvas.palette import LIGHT, get_palette
from regstudio.canvas.scene import DEFAULT_ROTATION, Scene, make_selection, to_pinned_figure, with_log_axes
from regstudio.canvas.widgets.figure_item import FigureItem, Tool
from regstudio.canvas.widgets.hit_testing import has_row_indices
from regstudio.canvas.widgets.painter_thread import submit_render
from regstudio.canvas.widgets.title_bar import TOOLS, TitleBar, make_plain_label
from regstudio.canvas.widgets.viewport import Viewport
from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError
from regstudio.core.file_guard import ProtectedFile
from regstudio.plots.figure import Figure

_FORMATS = {"PNG picture (*.png)": ".png", "SVG drawing (*.svg)": ".svg", "PDF document (*.pdf)": ".pdf"}


class FigureView(QWidget):
    # Sorted row indices; an empty array means that the selection was cleared.
    rows_selected = Signal(object)
    cell_clicked = Signal(str, str)
    cursor_moved = Signal(float, float)
    pin_requested = Signal(object)
    maximize_requested = Signal(object)
    failed = Signal(str)
    painted = Signal()

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.figure: Figure | None = None
        # The owner replaces this with a function that lists the files that `save` must not overwrite.
        self.list_protected_files: Callable[[], list[ProtectedFile]] = list
        self._palette = LIGHT
        self._log_axes: dict[Side, bool] = {}
        self._selected_rows: Ints | None = None
        self.item = FigureItem()
        self.viewport = Viewport(self.item, self)
        self._title_bar, self._caption = TitleBar(), make_plain_label(11, False)
        self._title, self.buttons = self._title_bar.title, self._title_bar.buttons
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 6, 6, 6)
        layout.setSpacing(0)
        layout.addWidget(self._title_bar)
        layout.addWidget(self.viewport, 1)
        layout.addWidget(self._caption)

        self._reset_action = self._add_shortcut("Reset the view", QKeySequence("0"), self.item.reset_view)
        self._copy_action = self._add_shortcut(
            "Copy as a picture", QKeySequence(QKeySequence.StandardKey.Copy), self.copy_image
        )
        self.viewport.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.viewport.customContextMenuRequested.connect(self._show_context_menu)
        self._title_bar.pressed.connect(self._on_button_pressed)
        self.item.rows_selected.connect(self._on_rows_selected)
        self.item.cell_clicked.connect(self.cell_clicked)
        self.item.cursor_moved.connect(self.cursor_moved)
        self.item.painted.connect(self._on_painted)
        self.set_tool("box")
        self._apply_palette()

    @property
    def is_ready(self) -> bool:
        """Whether the image is up to date. A hidden view does not render until it is shown."""
        return self.item.is_ready

    def set_figure(self, figure: Figure | None) -> None:
        """Show `figure`. The zoom and the log axes are kept if its `id` is unchanged."""
        previous, is_same_id = self.item.current_scene, figure and self.figure and figure.id == self.figure.id
        self.figure = figure
        self._title.setText(figure.title if figure else "")
        self._caption.setText(figure.caption if figure else "")
        self._caption.setVisible(bool(figure and figure.caption))
        self.viewport.setAccessibleName(self._title.text())
        self.viewport.setAccessibleDescription(self._caption.text())
        if not is_same_id:
            self._log_axes = {}
        if figure is None:
            self.item.show_scene(None)
            return
        for tool in ("box", "lasso"):
            self._title_bar.set_button_visible(tool, any(map(has_row_indices, figure.panels)))
        scene = Scene(
            with_log_axes(figure, self._log_axes), self._palette, make_selection(self._selected_rows)
        )
        self.item.show_scene(
            replace(scene, zoom=previous.zoom, rotation=previous.rotation)
            if is_same_id and previous
            else scene
        )

    def set_selection(self, rows: Ints | None) -> None:
        rows = np.asarray(rows) if rows is not None and len(rows) else None
        if rows is not self._selected_rows:
            self._selected_rows = rows
            if self.item.current_scene is not None:
                self.item.show_scene(replace(self.item.current_scene, selection=make_selection(rows)))

    def set_dark(self, dark: bool) -> None:
        if get_palette(dark) is not self._palette:
            self._palette = get_palette(dark)
            self._apply_palette()
            self.set_figure(self.figure)

    def set_tool(self, tool: Tool) -> None:
        self.item.tool = tool
        for name in TOOLS:
            self.buttons[name].setChecked(name == tool)

    def set_log(self, side: Side, log: bool) -> None:
        self._log_axes[side] = log
        self.set_figure(self.figure)

    def compute_preferred_height(self, width: int) -> int:
        caption_height = self._caption.heightForWidth(width - 12) if self._caption.text() else 0
        return (
            40
            + caption_height
            + (render.compute_preferred_height(self.figure, width - 12) if self.figure else 120)
        )

    def copy_image(self) -> None:
        self._start_export(lambda scene, width, height: render_figure(scene, width, height, 2.0).image)

    def save(self, path: Path) -> None:
        """Write the view at its current zoom to a PNG, SVG or PDF file, on the render thread."""
        protected_files = self.list_protected_files()
        self._start_export(
            lambda scene, width, height: render.save_scene(scene, path, width, height, protected_files)
        )

    def build_menu(self) -> QMenu:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for tool, text in TOOLS.items():
            if not self.buttons[tool].isHidden():
                menu.addAction(self.buttons[tool].icon(), text, partial(self.set_tool, tool))
        menu.addAction(self._reset_action)
        menu.addSeparator()
        panels = (
            self.item.current_scene.figure.panels
            if self.item.current_scene and not self.item.current_scene.figure.is_matrix
            else ()
        )
        for side in SIDES:
            action = menu.addAction(f"Logarithmic {side} axis")
            action.setCheckable(True)
            action.setChecked(any(get_axis(panel, side).log for panel in panels))
            action.setEnabled(any(can_be_log(panel, side) for panel in panels))
            action.toggled.connect(partial(self.set_log, side))
        menu.addSeparator()
        menu.addAction(self._copy_action)
        menu.addAction("Save as PNG, SVG or PDF…", self._show_save_dialog)
        menu.addAction("Pin to the report", self._request_pin)
        return menu

    def sizeHint(self) -> QSize:
        return QSize(480, 340)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(self.viewport.backgroundBrush())
            painter.drawRoundedRect(self.rect(), 8, 8)

    def enterEvent(self, event: QEnterEvent) -> None:
        self._title_bar.set_hovered(True)

    def leaveEvent(self, event: QEvent) -> None:
        self._title_bar.set_hovered(False)

    def _on_button_pressed(self, name: Any) -> None:
        if name in TOOLS:
            self.set_tool(name)
        elif name == "reset":
            self.item.reset_view()
        elif name == "more":
            self.build_menu().popup(self.buttons[name].mapToGlobal(self.buttons[name].rect().bottomLeft()))
        elif self.figure is not None:
            self.maximize_requested.emit(self.figure)

    def _add_shortcut(self, text: str, keys: QKeySequence, slot: Callable[[], None]) -> QAction:
        action = QAction(text, self)
        action.setShortcut(keys)
        action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        action.triggered.connect(slot)
        self.addAction(action)
        return action

    def _apply_palette(self) -> None:
        palette = self._palette
        self.viewport.setBackground(palette.background)
        self._title_bar.apply_palette(palette)
        self._caption.setStyleSheet(f"color: {palette.soft_text}; background: transparent")

    def _on_rows_selected(self, rows: Ints) -> None:
        self._selected_rows = rows if len(rows) else None
        self.rows_selected.emit(rows)

    def _on_painted(self) -> None:
        scene = self.item.current_scene
        self._title_bar.set_button_visible(
            "reset", bool(scene and (scene.zoom or scene.rotation != DEFAULT_ROTATION))
        )
        self.painted.emit()

    def _show_context_menu(self, position: QPoint) -> None:
        self.build_menu().popup(self.viewport.mapToGlobal(position))

    def _request_pin(self) -> None:
        if self.item.current_scene is not None:
            self.pin_requested.emit(to_pinned_figure(self.item.current_scene))

    def _show_save_dialog(self) -> None:
        name = re.sub(r"[^\w -]+", "", self._title.text())[:60].strip() or "Plot"
        file_name, selected_filter = QFileDialog.getSaveFileName(
            self, "Save the plot", name, ";;".join(_FORMATS)
        )
        if not file_name:
            return
        path = Path(file_name)
        if path.suffix.lower() not in _FORMATS.values():
            path = Path(file_name + _FORMATS.get(selected_filter, ".png"))
            # The dialog confirmed overwriting only for the name without this suffix.
            if path.exists():
                self.failed.emit(f"'{path.name}' exists already. Type its whole name to replace it.")
                return
        self.save(path)

    def _start_export(self, job: Callable[[Scene, int, int], QImage | None]) -> None:
        if self.item.current_scene is not None:
            scene = replace(self.item.current_scene, show_title=True)
            size = max(self.width(), 480), max(self.height(), 320)
            submit_render(partial(job, scene, *size), self._finish_export)

    def _finish_export(self, future: Future[QImage | None]) -> None:
        try:
            if (image := future.result()) is not None:
                QGuiApplication.clipboard().setImage(image)
        except InputError as error:
            self.failed.emit(str(error))
