"""Answering the reader's notes on values, and changing a column's type."""

from PySide6.QtWidgets import QMenu

from regstudio.gui.prepare.menus import StepActions
from tests.gui import test_import_dialog
from tests.gui.input_events import choose_menu_item

parent, get_dialog = test_import_dialog.parent, test_import_dialog.get_dialog
click_button, open_text = test_import_dialog.click_button, test_import_dialog.open_text


def format_table(cells):
    return "x,y\n" + "".join(f"{cell},{index**2}\n" for index, cell in enumerate(cells))


def test_missing_code_is_undone_and_redone_by_one_click(open_text, get_dialog, click_button):
    open_text(format_table([31, -200, 45, 52, -200, 38]))
    assert get_dialog().dataset["x"].missing_count == 2
    click_button("Keep as numbers")
    assert get_dialog().dataset["x"].missing_count == 0
    click_button("Read as missing")
    assert get_dialog().dataset["x"].missing_count == 2


def test_doubtful_code_becomes_missing_by_one_click(open_text, get_dialog, click_button):
    open_text(format_table([31, 9999, 45, 52, 9999, 38]))
    click_button("Read as missing")
    assert (get_dialog().dataset["x"].missing_count, get_dialog().options.missing_codes) == (2, {"x": [9999]})


def test_duration_question(open_text, get_dialog, click_button):
    open_text(format_table(["12:30", "15:00", "1:02:00"]))
    click_button("Minutes and seconds")
    assert get_dialog().dataset["x"].values.tolist() == [12.5, 15, 62]


def test_impossible_type_keeps_the_preview_usable(open_text, get_dialog, wait_until_idle):
    open_text(format_table(["red", "Red", "green"]))
    get_dialog().view.horizontalHeader().sectionClicked.emit(0)
    choose_menu_item("Number")
    wait_until_idle()
    dialog = get_dialog()
    assert "No value of 'x' is a number" in dialog.error_banner.text
    assert (dialog.options.kinds, dialog.open_button.isEnabled()) == ({}, True)


def test_type_change_reports_lost_values(signals, parent, open_text, wait_until_idle):
    open_text(format_table(["red", "green", "red", "green", "7"]))
    messages, table, menu = [], signals.session.dataset, QMenu(parent)
    signals.error_reported.connect(messages.append)
    StepActions(signals, table, parent).add_column_items(menu, table["x"])
    type_menu = next(submenu for submenu in menu.findChildren(QMenu) if submenu.title() == "Type")
    next(action for action in type_menu.actions() if action.text() == "Number").trigger()
    wait_until_idle()
    assert messages == [
        "4 values of 'x' could not take the type Number and became missing. Undo reverses the change."
    ]
