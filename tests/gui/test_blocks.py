from PySide6.QtCore import Qt

from regstudio.gui.widgets.blocks import BlocksView
from regstudio.gui.widgets.tables import TableCard, TableView
from regstudio.plots.figure import Axis, Figure, Panel
from regstudio.report.document import Field, Table


def test_a_figure_that_is_left_over_is_as_wide_as_the_others(qtbot, signals):
    qtbot.addWidget(view := BlocksView(signals))
    view.resize(900, 800)
    view.show()
    view.set_blocks([Figure(name, name, (Panel(Axis("x"), Axis("y"), ()),)) for name in "abc"])
    qtbot.wait(1)
    assert {view.find_figure(name).width() for name in "abc"} == {(900 - 12) // 2}


def test_a_discarded_row_layout_refers_to_no_widget(qtbot, signals):
    """Its destructor would access a widget that may have been deleted."""
    qtbot.addWidget(view := BlocksView(signals))
    view.set_blocks([Table("a", "", (), ())])
    (row_layout,) = view.layout().children()
    view.set_blocks([Table("b", "", (), ())])
    assert all(row_layout.indexOf(card) < 0 for card in view.findChildren(TableCard))


def test_one_long_number_among_many_lines_is_not_cut_short(qtbot):
    rows = [(0.000017861 if index == 3 else 1.5 + index % 7,) for index in range(400)]
    qtbot.addWidget(view := TableView())
    view.set_table(Table("t", "", (Field("t"),), rows))
    assert view.sizeHint().width() > view.fontMetrics().horizontalAdvance(view.table_model.format_cell(3, 0))


def test_titles_wrap_before_a_table_scrolls(qtbot):
    qtbot.addWidget(view := TableView())
    fields = tuple(Field(f"Predicted class{index}") for index in range(6))
    view.set_table(Table("t", "", fields, [tuple(range(6))]))
    view.show()
    view.resize(view.sizeHint().width() * 3 // 4, 200)
    qtbot.wait(1)
    assert view.horizontalHeader().length() <= view.viewport().width()
    assert view.model().headerData(0, Qt.Orientation.Horizontal, 0) == "Predicted\nclass0"
