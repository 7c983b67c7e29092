import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication, QLineEdit

from regstudio.data.readers import read_text
from regstudio.data.steps import Step
from regstudio.engine.request import Request
from regstudio.gui.panels.table.panel import TablePanel
from regstudio.gui.prepare.edits import with_cell_edit
from regstudio.project.state import Project
from tests.gui.input_events import LEFT, choose_menu_item

SHIFT = Qt.KeyboardModifier.ShiftModifier
TEXT = "x,name,y\n3.5,ann,1\n,bob,2\n1.25,=cmd(),3\n3.5,ann,4\n0.1,bob,6\n"


@pytest.fixture
def panel(qtbot, signals, wait_until_idle):
    signals.session.open_project(Project(read_text(TEXT), Request(target="y", terms=("x",))))
    widget = TablePanel(signals)
    qtbot.addWidget(widget)
    widget.resize(700, 400)
    widget.show()
    wait_until_idle()
    return widget


@pytest.fixture
def click_cell(qtbot, panel, wait_until_idle):
    """Click a cell, or a column's name if no row is given."""

    def click_at(column, row=None, modifier=Qt.KeyboardModifier.NoModifier):
        view, header = panel.view, panel.view.horizontalHeader()
        if row is None:
            qtbot.mouseClick(header.viewport(), LEFT, pos=QPoint(header.sectionPosition(column) + 20, 8))
        else:
            position = view.visualRect(view.table_model.index(row, column)).center()
            qtbot.mouseClick(view.viewport(), LEFT, modifier, position)
        wait_until_idle()

    return click_at


def get_row_labels(panel):
    model = panel.view.table_model
    return [model.headerData(row, Qt.Orientation.Vertical) for row in range(model.rowCount())]


def get_column_texts(panel, column):
    model = panel.view.table_model
    return [model.index(row, column).data().strip() for row in range(model.rowCount())]


def test_sorting_keeps_row_numbers_and_puts_missing_values_last(panel, click_cell):
    click_cell(0)
    assert get_column_texts(panel, 0) == ["0.10", "1.25", "3.50", "3.50", "–"]
    assert get_row_labels(panel) == ["5", "3", "1", "4", "× 2"]
    click_cell(0)
    assert get_row_labels(panel) == ["1", "4", "3", "5", "× 2"]
    click_cell(0)
    assert get_row_labels(panel) == ["1", "× 2", "3", "4", "5"]
    assert not len(panel.session.selection)


@pytest.mark.parametrize(("query", "rows"), [("AN", ["1", "4"]), ("6", ["5"]), ("x < 2", ["3", "5"])])
def test_finding_rows(qtbot, panel, wait_until_idle, query, rows):
    qtbot.keyClicks(panel.search_edit, query)
    wait_until_idle()
    assert get_row_labels(panel) == rows
    assert panel.session.draft.steps == ()


def test_a_condition_becomes_a_filter_or_says_what_is_wrong(qtbot, panel, wait_until_idle):
    qtbot.keyClicks(panel.search_edit, "z > 1\r")
    wait_until_idle()
    assert "no column 'z'" in panel.banner.text
    panel.search_edit.setText("y > 2")
    wait_until_idle()
    qtbot.mouseClick(panel.filter_button, LEFT)
    wait_until_idle()
    assert get_row_labels(panel) == ["× 1", "× 2", "3", "4", "5"]


def test_selected_rows_are_shared_excluded_and_restored(qtbot, panel, click_cell, wait_until_idle):
    click_cell(0)
    click_cell(1, 0)
    click_cell(1, 1, SHIFT)
    assert panel.session.selection.tolist() == [2, 4]
    qtbot.mouseClick(panel.exclude_button, LEFT)
    wait_until_idle()
    assert get_row_labels(panel)[:2] == ["× 5", "× 3"]
    click_cell(1, 0)
    qtbot.mouseClick(panel.restore_button, LEFT)
    wait_until_idle()
    assert panel.session.draft.steps[0].rows == (2,)


def test_rows_selected_elsewhere_can_be_listed(qtbot, panel, click_cell, wait_until_idle):
    panel.session.select_rows(np.array([0, 3]))
    qtbot.keyClick(panel.row_filter, Qt.Key.Key_End)
    wait_until_idle()
    assert get_row_labels(panel) == ["1", "4"]
    click_cell(0, 1)
    assert (get_row_labels(panel), panel.session.selection.tolist()) == (["1", "4"], [3])


def test_editing_a_cell_of_a_sorted_table(qtbot, panel, click_cell, wait_until_idle):
    def edit_cell(text):
        click_cell(0, 0)
        qtbot.keyClick(panel.view, Qt.Key.Key_F2)
        qtbot.keyClicks(panel.view.findChildren(QLineEdit)[-1], text + "\r")
        wait_until_idle()

    click_cell(0)
    edit_cell("ten")
    assert "not a number" in panel.banner.text
    edit_cell("9,5")
    assert panel.session.draft_preview.table["x"].values[4] == 9.5
    assert panel.session.dataset["x"].values[4] == 0.1


def test_copying_gives_exact_values_and_no_formulas(panel, click_cell, wait_until_idle):
    click_cell(0, 1)
    click_cell(1, 2, SHIFT)
    panel.view.customContextMenuRequested.emit(QPoint(5, 5))
    choose_menu_item("Copy with column names")
    wait_until_idle()
    assert QApplication.clipboard().text() == "x\tname\n\tbob\n1.25\t'=cmd()\n"


def test_opening_another_dataset_resets_sort_and_search(qtbot, panel, click_cell, wait_until_idle, homes):
    click_cell(0)
    qtbot.keyClicks(panel.search_edit, "ann")
    panel.session.open_project(Project(homes, Request(target="price")))
    wait_until_idle()
    assert get_row_labels(panel) == [str(row) for row in range(1, 121)]


def test_a_cell_edit_propagates_to_dependent_steps(panel, wait_until_idle):
    steps = (Step("compute", "twice", "2 * y"), Step("filter", value="y < 50"), Step("rename", "y", "size"))
    panel.session.edit_draft("Prepare", Request(target="x", steps=steps))
    for row, text in ((0, "7"), (1, "99"), (0, "8")):
        panel.session.edit_draft("Edit", with_cell_edit(panel.session.draft, "size", row, text))
    panel.session.edit_draft("Edit", with_cell_edit(panel.session.draft, "twice", 2, "-1"))
    wait_until_idle()
    assert panel.session.draft_preview.table["twice"].values.tolist() == [16, 198, -1, 8, 12]
    assert panel.session.draft_preview.prepared.kept_mask.tolist() == [True, False, True, True, True]


@pytest.mark.parametrize(
    ("visible_rows", "second_condition", "expected_rows"),
    [("all", "x >= 20", range(20, 40)), ("used", "x >= 10", range(10, 20))],
)
def test_fit_only_these_fits_exactly_the_visible_rows(
    panel, wait_until_idle, visible_rows, second_condition, expected_rows
):
    session = panel.session
    session.open_project(
        Project(read_text("x,y\n" + "".join(f"{x},{x % 7}\n" for x in range(40))), Request("y", terms=("x",)))
    )
    panel.row_filter.set_value(visible_rows)
    for condition in ("x < 20", second_condition):
        before = session.project
        panel.search_edit.setText(condition)
        wait_until_idle()
        panel.filter_button.click()
        wait_until_idle()
    assert session.run.rows.train.tolist() == list(expected_rows)
    session.undo()
    assert session.project is before
    panel.search_edit.setText("x > 99")
    wait_until_idle()
    assert not panel.filter_button.isEnabled()


def test_search_without_a_match_says_so(qtbot, panel):
    qtbot.keyClicks(panel.search_edit, "zzz")
    qtbot.waitUntil(lambda: panel.status_label.text() == "0 of 5 rows · No row matches.")
