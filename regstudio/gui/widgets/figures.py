"""A card that displays a figure, connected to the row selection, the theme and report pinning."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QDialog

from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.layout import Card, make_vbox
from regstudio.plots.figure import Figure

_MIN_HEIGHT, _CARD_HEIGHT = 310, 370
# Of the window's height.
_MAX_HEIGHT_FRACTION = 0.43


class FigureCard(Card):
    """Wraps a `FigureView`. It has the figure's preferred height, or fills its parent if `expands`."""

    def __init__(self, signals: SessionSignals, expands: bool = False) -> None:
        # Imported lazily, because importing pyqtgraph would delay startup by half a second.
        from regstudio.canvas.widgets.figure_view import FigureView

        self._signals, self._expands = signals, expands
        self.view = FigureView()
        self.maximized_card: FigureCard | None = None
        super().__init__(self.view, margin=0)
        self.view.list_protected_files = signals.session.list_protected_files
        self.view.rows_selected.connect(signals.session.select_rows)
        self.view.pin_requested.connect(signals.pin_requested)
        self.view.failed.connect(signals.error_reported)
        self.view.maximize_requested.connect(self._maximize_figure)
        signals.selection_changed.connect(self._sync_view)
        signals.theme_changed.connect(self._sync_view)

    def set_block(self, figure: Figure | None) -> None:
        if figure is not self.view.figure:
            self.view.set_dark(theme.is_dark())
            self.view.set_figure(figure)
            self._fit_height()
            if self.maximized_card:
                self.maximized_card.set_block(figure)

    def hasHeightForWidth(self) -> bool:
        # `_fit_height` sets the height. The canvas's own hint would exceed the viewport of a short window.
        return False

    def sizeHint(self) -> QSize:
        return QSize(super().sizeHint().width(), max(self.minimumHeight(), _MIN_HEIGHT))

    def minimumSizeHint(self) -> QSize:
        return QSize(240, 160)

    def showEvent(self, event: QShowEvent) -> None:
        self._sync_view()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_height()

    def _fit_height(self) -> None:
        if self._expands:
            return
        height, figure = self.view.compute_preferred_height(self.width()), self.view.figure
        # A single plot with a continuous y axis is legible at any aspect ratio, so cap its height.
        if (
            figure
            and len(figure.panels) == 1
            and figure.panels[0].y.title
            and not figure.panels[0].y.categories
        ):
            height = min(
                height,
                round(_MAX_HEIGHT_FRACTION * self.window().height()),
                height if figure.full_width else _CARD_HEIGHT,
            )
        self.setMinimumHeight(max(height, _MIN_HEIGHT))

    def _sync_view(self) -> None:
        if self.isVisible():
            self.view.set_dark(theme.is_dark())
            self.view.set_selection(self._signals.session.selection)

    def _maximize_figure(self, figure: Figure) -> None:
        window = self.window()
        dialog = QDialog(window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowFlag(Qt.WindowType.WindowMaximizeButtonHint)
        dialog.setWindowTitle(figure.title)
        self.maximized_card = card = FigureCard(self._signals, expands=True)
        card.view.buttons["maximise"].hide()
        card.view.cell_clicked.connect(self.view.cell_clicked)
        card.view.cursor_moved.connect(self.view.cursor_moved)
        card.set_block(figure)
        make_vbox(card, margin=theme.S, parent=dialog)
        dialog.finished.connect(self._on_maximized_closed)
        dialog.setGeometry(window.geometry().adjusted(theme.XL, theme.XL, -theme.XL, -theme.XL))
        dialog.open()

    def _on_maximized_closed(self) -> None:
        self.maximized_card = None
