from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from regstudio.core.task import Task
from regstudio.data.readers import read_file
from regstudio.gui.prepare.edits import make_initial_request
from regstudio.project.state import Project
from tests.gui.input_events import LEFT, click_option, click_widget, get_panel


def click_menu_item(menu, title):
    action = next(action for action in menu.actions() if action.text() == title)
    position, submenu = menu.actionGeometry(action).center(), action.menu()
    QTest.qWaitForWindowExposed(menu)
    QTest.mouseMove(menu.windowHandle(), position)
    QTest.mouseClick(menu.windowHandle(), LEFT, pos=position)
    return submenu


def test_one_model_per_region_takes_four_clicks(window, signals, wait_until_idle, shared_data):
    session, dataset = signals.session, read_file(shared_data / "tables" / "insurance.csv", task=Task())
    session.open_project(Project(dataset, make_initial_request(dataset)))
    wait_until_idle()
    view = window.workspace.data_panel.predictors
    rect = view.visualRect(view.model().index([entry.title for entry in view.entries].index("region")))

    QTest.mouseClick(view.viewport(), LEFT, pos=QPoint(rect.right() - 8, rect.center().y()))
    role_menu = click_menu_item(QApplication.activePopupWidget(), "Role")
    click_menu_item(role_menu, "By (one model per level)")
    wait_until_idle()
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()

    result = get_panel(window, "result")
    assert session.run.name == "Linear regression per region"
    assert list(window.workspace.data_panel.roles.remove_buttons) == [("by", "region")]
    assert not result.banner.isVisible()
    scores = next(block for block in result.sections["overview"].view.blocks if hasattr(block, "rows"))
    assert [row[:2] for row in scores.rows] == [
        ["northeast", 324],
        ["northwest", 325],
        ["southeast", 364],
        ["southwest", 325],
    ]
    for key in ("effects", "diagnostics", "coefficients"):
        click_widget(result.pill_bar.buttons[key])
        wait_until_idle()
        assert result.sections[key].view.blocks
    assert [block.id for block in result.sections["coefficients"].view.blocks] == [
        "group_coefficients",
        "forest",
    ]

    click_option(result.group_picker.combo_box, "southeast")
    wait_until_idle()
    assert result.score_header.name.text() == "Linear regression for region = southeast"
    for key in list(result.pill_bar.buttons):
        click_widget(result.pill_bar.buttons[key])
        wait_until_idle()
        assert result.sections[key].view.blocks

    signals.command_requested.emit("tab_predict")
    wait_until_idle()
    page = get_panel(window, "predict").get_page("one")
    predictions = set()
    for region in ("northeast", "southwest"):
        click_option(page.controls["region"], region)
        QTest.qWait(200)
        wait_until_idle()
        predictions.add(page.prediction_card.value.text())
    assert len(predictions) == 2

    panel = get_panel(window, "predict")
    assert "what_if" not in panel.views.buttons
    click_option(panel.group_picker.combo_box, "southeast")
    wait_until_idle()
    assert "what_if" in panel.views.buttons
