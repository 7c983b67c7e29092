"""The import preview shows each layout decision, and lets the user override it."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QWidget

from regstudio.gui.dialogs.import_dialog import ImportDialog
from regstudio.gui.dialogs.table_import import open_table
from tests.data.readers.layouts import write_workbook


@pytest.fixture
def open_dialog(qtbot, signals, wait_until_idle):
    qtbot.addWidget(parent := QWidget())
    parent.show()

    def open_path(path):
        open_table(signals, parent, path)
        wait_until_idle()
        return parent.findChildren(ImportDialog)[-1]

    return open_path


def list_visible_switches(dialog):
    return [option for option, check_box in dialog.layout_switches.items() if check_box.isVisible()]


def test_the_second_table_is_offered(qtbot, open_dialog, wait_until_idle, shared_data):
    dialog = open_dialog(shared_data / "faults" / "files" / "two_tables.csv")
    assert (dialog.dataset.row_count, list_visible_switches(dialog)) == (36, ["single_table"])
    qtbot.keyClick(dialog.combo_boxes["sheet"], Qt.Key.Key_Down)
    wait_until_idle()
    assert dialog.dataset.row_count == 3
    for expected_rows in (40, 3):
        dialog.layout_switches["single_table"].click()
        wait_until_idle()
        assert dialog.dataset.row_count == expected_rows


def test_the_number_of_header_rows_can_be_changed(open_dialog, wait_until_idle, shared_data):
    dialog = open_dialog(shared_data / "faults" / "files" / "qualtrics.csv")
    assert (dialog.header_row_count.value(), list_visible_switches(dialog)) == (3, [])
    dialog.header_row_count.stepDown()
    wait_until_idle()
    assert dialog.dataset.row_count == 31


def test_merged_cells_and_hidden_rows(open_dialog, wait_until_idle, tmp_path):
    def customize_sheet(sheet):
        sheet.merge_range("A2:A3", "a")
        sheet.set_row(4, options={"hidden": True})

    rows = [["g", "x"], ["", 1], ["", 5], ["b", 2], ["b", 7]]
    dialog = open_dialog(write_workbook(tmp_path / "table.xlsx", rows, customize_sheet))
    assert list_visible_switches(dialog) == ["ignore_merged_cells", "skip_hidden_rows"]
    for option in list_visible_switches(dialog):
        dialog.layout_switches[option].click()
        wait_until_idle()
    assert (dialog.dataset.row_count, dialog.dataset["g"].missing_count) == (3, 1)


def test_ambiguous_row_names_are_answered_with_a_button(open_dialog, wait_until_idle, tmp_path):
    (path := tmp_path / "table.csv").write_text("x,y\nAnn,2,\nBob,5,late\nCy,4,\n")
    dialog = open_dialog(path)
    next(button for button in dialog.findChildren(QPushButton) if button.text().startswith("First")).click()
    wait_until_idle()
    assert dialog.dataset.names == ("column_1", "x", "y")
    assert dialog.layout_switches["row_names"].isChecked()
