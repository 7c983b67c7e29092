"""The dialog that lists the operations and files that made a table."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from regstudio.data.dataset import Dataset
from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.blocks import BlocksView
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.layout import make_hbox, make_scroll_area, make_vbox
from regstudio.report.table_origin import build_origin_blocks


def open_origin_dialog(signals: SessionSignals, parent: QWidget, dataset: Dataset) -> None:
    dialog, view = QDialog(parent.window()), BlocksView(signals)
    dialog.setWindowTitle(dataset.source.name)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    view.set_blocks(build_origin_blocks(dataset, raw_rows=True))
    make_vbox(
        (make_scroll_area(view), 1),
        make_hbox(None, make_button("Close", dialog.accept)),
        margin=theme.XL,
        parent=dialog,
    )
    dialog.resize(860, 600)
    dialog.open()
