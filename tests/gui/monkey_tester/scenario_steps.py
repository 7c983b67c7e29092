"""The steps of scenarios. A missing option, menu item or column is replaced by a random one."""

from functools import wraps

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QDialog,
    QFileDialog,
    QHeaderView,
    QLineEdit,
    QMenu,
    QMessageBox,
    QPlainTextEdit,
    QWidget,
)

from regstudio.engine.roles import ROLES_BY_FIELD
from regstudio.gui.widgets.controls import PillBar
from regstudio.gui.widgets.layout import CollapsibleSection
from tests.gui import input_events
from tests.gui.monkey_tester.widget_input import get_control_name
from tests.gui.monkey_tester.window_driver import FIT_CPU_SECONDS


class ControlUnavailableError(Exception):
    """A step's control is hidden, disabled or behind a dialog, as after a random action."""


def _define_step(function):
    """Curry `function`, so that `function(*arguments)` returns a step that takes the driver."""

    @wraps(function)
    def bind_arguments(*arguments):
        return lambda driver: function(driver, *arguments)

    return bind_arguments


def _require_available(value, description):
    if not value:
        raise ControlUnavailableError(description)
    return value


def _require_popup(driver, popup_type):
    popup = driver.find_active_popup()
    return _require_available(isinstance(popup, popup_type) and popup, popup_type.__name__)


def _require_side_panels(driver):
    _require_available(driver.session.dataset and not driver.find_active_popup(), "side panels")
    if not driver.window.workspace.data_panel.isVisible():
        driver.trigger_command("sides")
        driver.wait_until_idle()


def _find_control(driver, name, *widget_types):
    """Return a usable control whose accessible name or text is `name`."""
    controls = [
        control
        for widget_type in widget_types
        for control in (driver.find_active_popup() or driver.window).findChildren(widget_type)
        if control.isVisible() and control.isEnabled() and get_control_name(control) == name
    ]
    driver.log_action("control", name)
    return driver.rng.choice(_require_available(controls, name))


def _answer_open_prompts(driver):
    """Choose a new project in the prompts that opening a table shows."""
    roles = (QMessageBox.ButtonRole.ActionRole, QMessageBox.ButtonRole.DestructiveRole)
    for _ in range(3):
        driver.wait_until_idle(FIT_CPU_SECONDS)
        driver.answer_prompt(*roles)


@_define_step
def run_command(driver, name):
    _require_available(driver.window.commands[name].isEnabled() and not driver.find_active_popup(), name)
    driver.trigger_command(name)


@_define_step
def select_file(driver, name):
    driver.accept_file_dialog(_require_popup(driver, QFileDialog), name and driver.directory / name)


@_define_step
def preview_file(driver, name):
    """Open the file `name`, and leave its import dialog open."""
    run_command("open")(driver)
    select_file(name)(driver)
    _answer_open_prompts(driver)
    if not driver.find_active_popup():
        run_command("reading_options")(driver)


@_define_step
def open_file(driver, name):
    run_command("open")(driver)
    select_file(name)(driver)
    _answer_open_prompts(driver)
    if dialog := driver.find_active_popup():
        driver.confirm_dialog(dialog)


@_define_step
def open_sample(driver, sample_id):
    _require_available(not driver.find_active_popup(), "Samples")
    driver.open_sample(sample_id)


@_define_step
def confirm_dialog(driver):
    driver.confirm_dialog(_require_popup(driver, QDialog))


@_define_step
def close_popup(driver):
    _require_popup(driver, QWidget).close()


@_define_step
def click_button(driver, name):
    driver.widget_input.click_button(_find_control(driver, name, QAbstractButton))


@_define_step
def select_option(driver, name, text):
    combo_box = _find_control(driver, name, QComboBox)
    index = combo_box.findText(text, Qt.MatchFlag.MatchStartsWith)
    if index < 0:
        return driver.widget_input.select_option(combo_box)
    input_events.select_option(combo_box, combo_box.itemText(index))


@_define_step
def type_text(driver, name, text):
    editor = _find_control(driver, name, QLineEdit, QPlainTextEdit, QAbstractSpinBox)
    input_events.type_into(editor, text, press_enter=False)
    editor.clearFocus()


@_define_step
def click_item(driver, name, text):
    """Click the first cell that shows `text` in the last column of the list or table `name`."""
    view = _find_control(driver, name, QAbstractItemView)
    start = view.model().index(0, 0)
    start = start.siblingAtColumn(1) if start.siblingAtColumn(1).isValid() else start
    _require_available(start.isValid(), name)
    index = next(iter(view.model().match(start, Qt.ItemDataRole.DisplayRole, text)), start)
    view.scrollTo(index)
    rect = view.visualRect(index)
    position = rect.center()
    position.setX(rect.left() + 12)
    QTest.mouseClick(view.viewport(), input_events.LEFT, pos=position)


@_define_step
def edit_cell(driver, name, old_text, new_text):
    click_item(name, old_text)(driver)
    editors = _find_control(driver, name, QAbstractItemView).findChildren(QLineEdit)
    input_events.type_into(_require_available(editors, name)[-1], new_text, press_enter=False)


@_define_step
def open_preview_type_menu(driver):
    headers = _find_control(driver, "Preview", QAbstractItemView).findChildren(QHeaderView)
    header = next(header for header in headers if header.orientation() == Qt.Orientation.Horizontal)
    position = header.viewport().rect().center()
    position.setX(20)
    QTest.mouseClick(header.viewport(), input_events.LEFT, pos=position)


@_define_step
def choose_menu_item(driver, *titles):
    """Trigger an item of the open menu. Each of `titles` is a prefix of a submenu's or the item's text."""
    menu = root_menu = _require_popup(driver, QMenu)
    for title in titles:
        actions = [item for item in menu.actions() if item.isEnabled() and item.text().startswith(title)]
        action = actions[0] if actions else driver.widget_input.choose_menu_action(menu)
        if not (menu := action and action.menu()):
            break
    root_menu.close()
    driver.log_action("menu", _require_available(action, titles).text())
    action.trigger()


@_define_step
def choose_column_item(driver, name, *titles):
    _require_side_panels(driver)
    view = driver.window.workspace.data_panel.predictors
    rows = [row for row, entry in enumerate(view.entries) if entry.title == name] or range(len(view.entries))
    driver.open_column_menu(driver.rng.choice(_require_available(rows, name)))
    choose_menu_item(*titles)(driver)


@_define_step
def choose_combine_item(driver, title):
    open_section("table", None)(driver)
    click_button("Combine")(driver)
    choose_menu_item(title)(driver)


@_define_step
def add_role(driver, field, name):
    _require_side_panels(driver)
    click_button("Add a role")(driver)
    choose_menu_item(ROLES_BY_FIELD[field].menu_title, name)(driver)


@_define_step
def select_side_option(driver, name, text):
    """Expand the side panels' sections, and select `text` in their combo box `name`."""
    _require_side_panels(driver)
    for section in driver.window.workspace.model_panel.findChildren(CollapsibleSection):
        if not section.header.isChecked():
            driver.click_random_button([section.header])
    select_option(name, text)(driver)


@_define_step
def enter_formula(driver, text):
    _require_side_panels(driver)
    driver.window.workspace.data_panel.formula_section.set_expanded(True)
    type_text("Formula", text)(driver)


@_define_step
def select_model(driver, model_id):
    _require_side_panels(driver)
    driver.window.workspace.model_panel.chooser.search_edit.clear()
    driver.log_action("model", model_id)
    input_events.choose_model(driver.window, model_id)


@_define_step
def open_section(driver, tab, key):
    run_command(f"tab_{tab}")(driver)
    driver.wait_until_idle(FIT_CPU_SECONDS)
    if key:
        pill_bar = _require_available(driver.window.workspace.tabs.currentWidget().findChild(PillBar), key)
        driver.click_random_button([_require_available(pill_bar.buttons.get(key), key)])


@_define_step
def select_forecast_predictor(driver, name):
    """Check the column `name` under the Forecast page's other predictors, and leave their popup open."""
    page = input_events.get_panel(driver.window, "predict").get_page("forecast")
    if not page.form.more_button.isChecked():
        driver.click_random_button([page.form.more_button])
    click_button("Other predictors")(driver)
    click_item("Columns to show", name)(driver)
