import shiboken6
from PySide6.QtWidgets import QLabel, QWidget, QWidgetItem

from regstudio.gui.widgets.layout import make_hbox, make_vbox, show_contents


def list_item_wrappers():
    return [wrapper for wrapper in shiboken6.getAllValidWrappers() if isinstance(wrapper, QWidgetItem)]


def test_show_contents_shows_only_the_widgets_of_the_layout(qtbot):
    qtbot.addWidget(parent := QWidget())
    labels = direct, nested, sibling = [QLabel() for _ in range(3)]
    make_vbox(layout := make_vbox(direct, make_hbox(nested, None)), sibling, parent=parent)
    for label in labels:
        label.hide()
    show_contents(layout)
    assert [label.isHidden() for label in labels] == [False, False, True]


def test_a_moved_widget_leaves_no_wrapper_of_its_deleted_layout_item(qtbot):
    qtbot.addWidget(source := QWidget())
    qtbot.addWidget(destination := QWidget())
    earlier_wrappers, label = list_item_wrappers(), QLabel()
    show_contents(make_vbox(label, parent=source))
    make_vbox(label, parent=destination)
    assert set(map(id, list_item_wrappers())) <= set(map(id, earlier_wrappers))
