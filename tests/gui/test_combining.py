"""Combining tables in the real window, with mouse events on its menus, lists and dialogs."""

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QFileDialog, QListView, QMessageBox

from regstudio.data.pandas_conversion import to_frame
from regstudio.data.steps import Step
from regstudio.gui.panels.table.operation_dialog import OperationDialog
from regstudio.gui.panels.table.reshape_forms import PivotForm, UnpivotForm
from regstudio.gui.prepare.dialogs import make_step_edit
from tests.gui.input_events import LEFT, click_widget, get_panel, type_into, wait_for_refresh
from tests.tables import make_dataset


class Mouse:
    """Clicks in the window, waits for the result, and counts the clicks."""

    def __init__(self, qtbot, window, wait_until_idle):
        self.qtbot, self.window, self.wait_until_idle = qtbot, window, wait_until_idle
        self.click_count = 0

    @property
    def dialog(self):
        return [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()][-1]

    def wait_for_result(self):
        self.wait_until_idle()
        for dialog in self.window.findChildren(OperationDialog):
            if dialog.isVisible():
                self.qtbot.waitUntil(lambda dialog=dialog: not dialog.is_busy, timeout=60_000)
        wait_for_refresh(self.window.signals)

    def click_position(self, widget, position):
        QTest.mouseClick(widget, LEFT, pos=position)
        self.click_count += 1
        self.wait_for_result()

    def click_button(self, text, parent=None):
        buttons = (parent or self.window).findChildren(QAbstractButton)
        click_widget([b for b in buttons if b.isVisible() and b.text().replace("&", "") == text][-1])
        self.click_count += 1
        self.wait_for_result()

    def click_item(self, view, text):
        def find_indices():
            start = view.model().index(0, 0, view.rootIndex())
            return view.model().match(start, Qt.ItemDataRole.DisplayRole, text)

        self.qtbot.waitUntil(lambda: bool(find_indices()))
        view.scrollTo(index := find_indices()[0])
        self.click_position(view.viewport(), view.visualRect(index).center())

    def choose_operation(self, text):
        self.click_button("Combine")
        menu = QApplication.activePopupWidget()
        action = next(action for action in menu.actions() if action.text().startswith(text))
        self.click_position(menu, menu.actionGeometry(action).center())

    def choose_file(self, path):
        dialog = self.dialog
        assert isinstance(dialog, QFileDialog)
        dialog.setDirectory(str(path.parent))
        dialog.setViewMode(QFileDialog.ViewMode.List)
        self.click_item(dialog.findChild(QListView, "listView"), path.name)
        self.click_button("Choose" if path.is_dir() else "Open", dialog)

    def open_file(self, path):
        self.click_button("Open a file…")
        self.choose_file(path)


@pytest.fixture
def mouse(qtbot, window, wait_until_idle):
    return Mouse(qtbot, window, wait_until_idle)


def test_sheets_are_stacked_looked_up_and_summed_by_week(mouse, signals, shared_data, tmp_path):
    path = shared_data / "messy" / "sales_tabs.xlsx"
    sales = pd.concat(pd.read_excel(path, sheet_name=None, engine="calamine").values())
    accounts = sales[["account number", "name"]].drop_duplicates()
    accounts["region"] = np.resize(["north", "south", "west"], len(accounts))
    accounts.to_csv(tmp_path / "accounts.csv", index=False)

    mouse.open_file(path)
    mouse.click_button("Stack them")
    mouse.choose_operation("Look up")
    mouse.click_button("From a file…")
    mouse.choose_file(tmp_path / "accounts.csv")
    assert "Of 299 rows, 299 match and 0 do not. None is repeated." in mouse.dialog.banner.text
    mouse.click_button("Apply")
    mouse.choose_operation("Summarise")
    mouse.click_button("Week")
    mouse.click_item(mouse.dialog.form.group_list.list_widget, "region")
    mouse.click_button("Apply")

    sales = sales.merge(accounts)
    weeks = pd.to_datetime(sales.date).dt.to_period("W").dt.start_time
    expected = sales.groupby(["region", weeks])["ext price"].sum().reset_index()
    frame = to_frame(signals.session.dataset)
    assert frame[["region", "date"]].values.tolist() == expected[["region", "date"]].values.tolist()
    np.testing.assert_allclose(frame["ext price"], expected["ext price"])
    assert signals.session.draft.target == "ext price"
    assert mouse.click_count == 15
    for row_count in (299, 299):
        signals.session.undo()
        assert signals.session.dataset.row_count == row_count


def test_years_as_columns_become_a_panel(mouse, signals, shared_data):
    path = shared_data / "messy" / "china_province_gdp.csv"
    mouse.open_file(path)
    mouse.click_button("Open", mouse.dialog)
    mouse.choose_operation("Columns to rows")
    mouse.click_button("Apply")

    expected = pd.read_csv(path, encoding="gb18030", skiprows=3, nrows=31).melt("地区")
    frame = to_frame(signals.session.dataset)
    assert frame.shape == (31 * 19, 3)
    assert frame["地区"].tolist() == expected["地区"].tolist()
    assert frame.year.tolist() == expected.variable.str[:4].astype(int).tolist()
    np.testing.assert_allclose(frame.value, expected.value)
    assert signals.session.dataset["地区"].exclusion_reason is None
    assert mouse.click_count == 7


def test_operation_reads_the_prepared_table(mouse, session):
    steps = Step("compute", "double", "2 * price"), Step("filter", value="age > 30")
    expected = to_frame(session.dataset).query("age > 30").groupby("region").price.sum()
    session.submit_draft_edit("Prepare", make_step_edit(*steps))
    mouse.wait_for_result()
    mouse.choose_operation("Summarise")
    mouse.click_button("Add another")
    mouse.click_item(mouse.dialog.form.group_list.list_widget, "region")
    mouse.click_button("Apply")
    np.testing.assert_allclose(session.dataset["double"].values, 2 * expected)
    combo = get_panel(mouse.window, "table").tables_bar.table_combo
    combo.value_selected.emit(session.project.other_tables[0].dataset)
    assert (session.dataset.row_count, session.draft.steps) == (120, steps)


def test_learned_steps_stay_in_the_draft(mouse, session):
    session.submit_draft_edit("Prepare", make_step_edit(clip := Step("clip", "age", 5.0)))
    mouse.wait_for_result()
    ages = session.dataset["age"].values
    for operation in ("Remove duplicates", "Bin"):
        mouse.choose_operation(operation)
        mouse.click_button("Apply")
    assert session.draft.steps == (clip,)
    assert set(session.draft.terms) == {"area_bin", "age", "region"}
    np.testing.assert_array_equal(session.dataset["age"].values, ages)


def test_recode_merges_levels(mouse, session):
    mouse.choose_operation("Recode")
    table = mouse.dialog.form.value_table
    mouse.click_position(table.viewport(), table.visualItemRect(table.item(0, 1)).center())
    type_into(table.indexWidget(table.currentIndex()), "north", press_enter=False)
    mouse.click_button("Apply")
    assert session.dataset["region_recoded"].levels == ("north", "south")


def test_failed_join_changes_nothing(mouse, session, tmp_path):
    (tmp_path / "lookup.csv").write_text("region,zone\n1,7\n2,8\n3,9\n")
    project = session.project
    mouse.choose_operation("Look up")
    mouse.click_button("From a file…")
    mouse.choose_file(tmp_path / "lookup.csv")
    assert "different types" in mouse.dialog.banner.text
    assert not mouse.dialog.apply_button.isEnabled()
    mouse.click_button("Cancel", mouse.dialog)
    assert session.project is project


def test_directory_is_stacked_and_reloaded(mouse, session, tmp_path):
    (directory := tmp_path / "exports" / "months").mkdir(parents=True)
    for month in (1, 2):
        (directory / f"{month}.csv").write_text(f"x,y\n1,{month}\n2,5\n")
    mouse.choose_operation("Stack a whole folder")
    mouse.choose_file(directory)
    assert session.dataset.row_count == 4
    (directory / "3.csv").write_text("x,y\n1,3\n2,5\n")
    mouse.window.commands["reload"].trigger()
    assert isinstance(mouse.dialog, QMessageBox) and "1.csv and 2.csv" in mouse.dialog.text()
    mouse.click_button("Reload", mouse.dialog)
    assert session.dataset["y"].values.tolist() == [1, 5, 2, 5, 3, 5]
    assert session.project.other_tables[0].dataset.row_count == 120


def test_reshape_forms_start_with_usable_defaults(qtbot, signals, session):
    table = make_dataset(firm=["a", "a", "b", "b"], year=[1.0, 2, 1, 2], value=[0.5, 1.5, 2.5, 3.5])
    qtbot.addWidget(pivot_form := PivotForm(signals, table))
    qtbot.addWidget(unpivot_form := UnpivotForm(signals, table))
    assert list(pivot_form.group_list.checked_names) == ["firm", "year"]
    assert unpivot_form.values_edit.text() == "value_2"
