import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QPushButton, QWidget

from regstudio.data.steps import Step
from regstudio.engine.request_edits import with_step
from regstudio.gui.dialogs.import_dialog import ImportDialog
from regstudio.gui.dialogs.table_import import open_sample, open_table, paste_table, show_read_options
from tests.gui.input_events import choose_menu_item


@pytest.fixture
def parent(qtbot):
    widget = QWidget()
    qtbot.addWidget(widget)
    widget.show()
    return widget


@pytest.fixture
def get_dialog(parent):
    return lambda: next((dialog for dialog in parent.findChildren(ImportDialog) if dialog.isVisible()), None)


@pytest.fixture
def click_button(qtbot, get_dialog, wait_until_idle):
    def click_by_text(text):
        buttons = get_dialog().findChildren(QPushButton)
        qtbot.mouseClick(
            next(button for button in buttons if button.text() == text and button.isVisible()),
            Qt.MouseButton.LeftButton,
        )
        wait_until_idle()

    return click_by_text


@pytest.fixture
def open_text(signals, parent, wait_until_idle, tmp_path):
    def write_and_open(text):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        open_table(signals, parent, tmp_path / "t.csv")
        wait_until_idle()

    return write_and_open


def test_a_clean_file_opens_with_no_dialog_and_a_target(signals, open_text, get_dialog):
    open_text("id,x,cost\n1,2.5,3\n2,1.5,8\n3,7,4\n")
    assert (get_dialog(), signals.session.draft.target) == (None, "cost")


def test_questions_are_answered_with_a_click(signals, open_text, click_button):
    open_text("day;x\n03/04/2024;1,234\n05/06/2024;2,345\n")
    assert signals.session.dataset is None
    click_button("Day first")
    click_button("Decimal comma")
    click_button("Open")
    dataset = signals.session.dataset
    assert dataset["x"].values.tolist() == [1.234, 2.345]
    assert dataset.source.options == {"decimal": ",", "date_order": "dmy"}


def test_overrides_and_cancel(qtbot, signals, open_text, get_dialog, click_button, wait_until_idle):
    open_text("zip,x\n02134,-999\n10001,2\n")
    assert "02134" in get_dialog().notes_label.text()
    get_dialog().view.horizontalHeader().sectionClicked.emit(0)
    choose_menu_item("Number")
    qtbot.keyClicks(get_dialog().missing_edit, "-999\t")
    get_dialog().missing_edit.editingFinished.emit()
    wait_until_idle()
    assert (get_dialog().dataset["zip"].values[0], get_dialog().dataset["x"].missing_count) == (2134, 1)
    click_button("Cancel")
    assert signals.session.dataset is None


def test_an_error_that_an_option_can_fix_opens_the_dialog(
    qtbot, signals, open_text, get_dialog, click_button, wait_until_idle
):
    open_text("x,y\n1,5,2,5\n3,5,4,5\n")
    assert "2 names" in get_dialog().error_banner.text
    assert not get_dialog().open_button.isEnabled()
    qtbot.keyClick(get_dialog().header_row, Qt.Key.Key_Up)
    wait_until_idle()
    click_button("Open")
    assert signals.session.dataset.row_count == 1


def test_any_other_failure_is_a_message(qtbot, signals, open_text, get_dialog):
    with qtbot.waitSignal(signals.error_reported) as blocker:
        open_text("")
    assert ("is empty" in blocker.args[0], get_dialog()) == (True, None)


def test_choosing_a_sheet(qtbot, signals, parent, get_dialog, click_button, wait_until_idle, tmp_path):
    with pd.ExcelWriter(tmp_path / "b.xlsx") as writer:
        for name in ("one", "two"):
            pd.DataFrame({"k": [1, 2], name: [3, 5]}).to_excel(writer, sheet_name=name, index=False)
    open_table(signals, parent, tmp_path / "b.xlsx")
    wait_until_idle()
    qtbot.keyClick(get_dialog().combo_boxes["sheet"], Qt.Key.Key_Down)
    wait_until_idle()
    click_button("Open")
    assert signals.session.dataset.names == ("k", "two")


def test_reading_again_keeps_the_steps_and_can_be_undone(signals, parent, open_text, click_button):
    session = signals.session
    open_text("x;y\n1,234;1\n2,345;2\n")
    click_button("Open")
    session.edit_draft("Exclude", with_step(session.draft, Step("exclude", rows=(0,))))
    show_read_options(signals, parent)
    QApplication.processEvents()
    click_button("Decimal comma")
    click_button("Apply")
    assert (session.dataset["x"].ambiguity, len(session.draft.steps)) == (None, 1)
    session.undo()
    assert session.dataset["x"].ambiguity


def test_pasting_and_samples(signals, parent, wait_until_idle):
    QApplication.clipboard().setText("a\tb\n1\t2\n3\t5\n")
    paste_table(signals, parent)
    wait_until_idle()
    assert signals.session.dataset.names == ("a", "b")
    open_sample(signals, "outliers")
    wait_until_idle()
    assert (signals.session.draft.target, signals.session.draft.model) == ("y", "ransac")


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "Цена"), ("cp932", "価格")])
def test_the_legible_header_picks_the_encoding(
    signals, parent, get_dialog, click_button, wait_until_idle, shared_data, encoding, name
):
    open_table(signals, parent, shared_data / f"faults/files/{encoding}.csv")
    wait_until_idle()
    get_dialog().encoding_picker.buttons[encoding].click()
    wait_until_idle()
    assert get_dialog().encoding_picker.buttons[encoding].isChecked()
    click_button("Open")
    assert signals.session.dataset.names[-1] == name


def test_a_table_of_a_file_is_chosen_as_a_sheet(
    signals, open_text, get_dialog, click_button, wait_until_idle
):
    open_text('{"orders": [{"x": 1}, {"x": 2}], "shops": [{"y": 3}]}')
    get_dialog().combo_boxes["sheet"].value_selected.emit("shops")
    wait_until_idle()
    click_button("Open")
    assert signals.session.dataset.names == ("y",)


@pytest.mark.parametrize("loses_focus", [True, False])
def test_one_click_on_open_applies_the_missing_values_just_typed(
    qtbot, signals, open_text, get_dialog, click_button, loses_focus
):
    open_text("zip,x\n02134,-7\n10001,2\n")
    qtbot.keyClicks(get_dialog().missing_edit, "-7")
    if loses_focus:
        get_dialog().missing_edit.editingFinished.emit()
    click_button("Open")
    assert (get_dialog(), signals.session.dataset["x"].missing_count) == (None, 1)


def test_enter_in_a_field_previews_without_opening(qtbot, open_text, get_dialog, wait_until_idle):
    open_text("zip,x\n02134,-7\n10001,2\n")
    qtbot.keyClicks(get_dialog().missing_edit, "-7")
    qtbot.keyClick(get_dialog().missing_edit, Qt.Key.Key_Return)
    wait_until_idle()
    assert get_dialog().dataset["x"].missing_count == 1
