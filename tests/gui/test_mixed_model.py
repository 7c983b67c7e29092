"""Mixed models by mouse, in the real window."""

from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog

from tests.gui.test_combining import Mouse


def choose_column_item(mouse, name, *titles):
    """Click the menu button of a column in the predictor list, and then each of `titles`."""
    view = mouse.window.workspace.data_panel.predictors
    indices = (view.model().index(row, 0) for row in range(view.model().rowCount()))
    index = next(index for index in indices if index.data() == name)
    position = QPoint(view.viewport().width() - 8, view.visualRect(index).center().y())
    QTest.mouseMove(view.viewport(), position)
    mouse.click_position(view.viewport(), position)
    menu = QApplication.activePopupWidget()
    for title in titles:
        action = next(action for action in menu.actions() if action.text() == title)
        mouse.click_position(menu, menu.actionGeometry(action).center())
        if title != titles[-1]:
            menu = action.menu()
            mouse.qtbot.waitUntil(menu.isVisible)


def click_tool_button(mouse, name):
    button = mouse.window.tool_buttons[name]
    mouse.click_position(button, button.rect().center())


def format_random_terms(window):
    return " + ".join(map(str, window.session.draft.random_terms))


def test_sleepstudy_reaches_a_report_by_mouse(qtbot, window, wait_until_idle, shared_data, tmp_path):
    window.resize(1280, 720)
    mouse = Mouse(qtbot, window, wait_until_idle)
    mouse.open_file(shared_data / "r-models" / "sleepstudy.csv")
    choose_column_item(mouse, "Subject", "Role", "Subject (random effect)")
    choose_column_item(mouse, "Days", "Slope varies by Subject")
    assert (window.session.draft.model, format_random_terms(window)) == ("mixed", "(1 + Days | Subject)")
    click_tool_button(mouse, "fit")
    click_tool_button(mouse, "report")
    report_dialog = mouse.dialog
    mouse.click_position(button := report_dialog.format.buttons[".html"], button.rect().center())
    mouse.click_position(report_dialog.export_button, report_dialog.export_button.rect().center())
    file_dialog = report_dialog.findChild(QFileDialog)
    file_dialog.setDirectory(str(tmp_path))
    mouse.click_button("Save", file_dialog)
    report = next(tmp_path.glob("*.html")).read_text(encoding="utf-8")
    # lme4's estimates, standard errors and standard deviations.
    for text in ("251.4", "10.47", "6.825", "1.546", "24.74", "5.922", "25.59", "Lines per group"):
        assert text in report
    assert mouse.click_count == 13


def test_subjects_are_nested_crossed_and_removed(qtbot, window, wait_until_idle, shared_data):
    window.resize(1280, 720)
    mouse = Mouse(qtbot, window, wait_until_idle)
    window.open_actions.open_path(shared_data / "r-models" / "oats.csv")
    mouse.wait_for_result()
    for name in ("Block", "Variety"):
        choose_column_item(mouse, name, "Role", "Subject (random effect)")
    assert format_random_terms(window) == "(1 | Block) + (1 | Variety)"
    choose_column_item(mouse, "Variety", "Nested in Block")
    choose_column_item(mouse, "Variety", "Role", "Predictor")
    assert format_random_terms(window) == "(1 | Block) + (1 | Variety:Block)"
    assert window.session.draft.terms == ("Variety", "nitro")
    click_tool_button(mouse, "fit")
    for name, expected in (("Block", "(1 | Variety)"), ("Variety", "")):
        button = window.workspace.data_panel.roles.remove_buttons["random_terms", name]
        mouse.click_position(button, button.rect().center())
        assert format_random_terms(window) == expected
    assert window.session.draft.model == "ols"
