import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QContextMenuEvent, QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog

from regstudio.api.tables import as_dataset
from regstudio.core.task import Task
from regstudio.engine.request import Request
from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.gui.prepare.dialogs import RequestEditDialog
from regstudio.project.state import Project
from tests.class_tables import build_class_frame
from tests.gui.input_events import LEFT, click_button, click_option, click_widget, get_panel


def click_menu_item(*titles):
    menu = QApplication.activePopupWidget()
    for title in titles:
        action = next(action for action in menu.actions() if action.text() == title)
        position = menu.actionGeometry(action).center()
        # A menu ignores a click until the pointer has moved within it.
        for offset in range(-8, 1):
            QTest.mouseMove(menu, position + QPoint(offset, 0))
        QTest.mouseClick(menu, LEFT, pos=position)
        menu = action.menu()


def drop_file(window, path):
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(path))])
    position, arguments = (
        window.rect().center(),
        (Qt.DropAction.CopyAction, mime_data, LEFT, Qt.KeyboardModifier.NoModifier),
    )
    QApplication.sendEvent(window, QDragEnterEvent(QPointF(position), *arguments))
    QApplication.sendEvent(window, QDropEvent(QPointF(position), *arguments))


@pytest.fixture(autouse=True)
def _short_double_click(qapp):
    interval = QApplication.doubleClickInterval()
    QApplication.setDoubleClickInterval(30)
    yield
    QApplication.setDoubleClickInterval(interval)


def test_housing_reaches_a_correct_report_by_mouse(window, wait_until_idle, shared_data, tmp_path):
    data_panel = window.workspace.data_panel
    drop_file(window, shared_data / "r-models" / "housing.csv")
    wait_until_idle()
    click_option(data_panel.target, "Sat")
    wait_until_idle()
    assert (data_panel.target_type.currentText(), data_panel.order_button.text()) == (
        "Ordered",
        "Low < Medium < High",
    )
    columns = data_panel.predictors
    index = columns.model().index([entry.term for entry in columns.entries].index("Freq"), 0)
    position = columns.visualRect(index).center()
    event = QContextMenuEvent(
        QContextMenuEvent.Reason.Mouse, position, columns.viewport().mapToGlobal(position)
    )
    QApplication.sendEvent(columns.viewport(), event)
    click_menu_item("Role", "Frequency (cases per row)")
    wait_until_idle()
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    click_widget(window.tool_buttons["report"])
    wait_until_idle()
    dialog = window.findChild(ReportDialog)
    click_widget(dialog.format.buttons[".html"])
    click_widget(dialog.export_button)
    file_dialog = dialog.findChild(QFileDialog)
    file_dialog.fileSelected.emit(str(tmp_path / "report.html"))
    file_dialog.reject()
    wait_until_idle()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    # From ordinal::clm: the coefficient of Infl[Low], its odds ratio, and the first threshold.
    for text in (
        "1.289",
        "0.2756",
        "1.573",
        "1,681 cases",
        "Test of proportional odds",
        "Class probabilities",
    ):
        assert text in page


def test_category_is_ordered_by_mouse_and_every_page_opens(window, wait_until_idle):
    frame = build_class_frame(150)
    window.session.open_project(Project(as_dataset(frame, Task()), Request(target="a")))
    wait_until_idle()
    data_panel, chooser = window.workspace.data_panel, window.workspace.model_panel.chooser
    assert chooser.items["ordinal"].isHidden()
    click_option(data_panel.target, "group")
    wait_until_idle()
    assert (data_panel.target_type.currentText(), window.session.draft.model) == ("Category", "multinomial")
    assert {model for model, item in chooser.items.items() if not item.isHidden()} == {
        "mean",
        "multinomial",
        "forest",
        "boosting",
    }
    click_option(data_panel.target_type, "Ordered")
    wait_until_idle()
    dialog = window.findChild(RequestEditDialog)
    click_button(dialog, "Move down")
    click_widget(dialog.apply_button)
    wait_until_idle()
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    run = window.session.run
    assert (run.request.model, run.classes) == ("ordinal", ("q", "p", "r"))
    result_panel = get_panel(window, "result")
    assert not result_panel.banner.text
    for key, button in result_panel.pill_bar.buttons.items():
        click_widget(button)
        wait_until_idle()
        assert result_panel.sections[key].view.blocks
    click_widget(result_panel.pill_bar.buttons["effects"])
    wait_until_idle()
    click_option(result_panel.effects_header.controls.outcome, "p")
    wait_until_idle()
    assert "chance of group being p" in result_panel.sections["effects"].view.blocks[0].items[0]
    window.signals.command_requested.emit("tab_predict")
    wait_until_idle()
    predict_panel = get_panel(window, "predict")
    assert list(predict_panel.views.buttons) == ["one", "many", "what_if", "surface", "check"]
    click_option(predict_panel.outcome, "Class: p")
    wait_until_idle()
    assert predict_panel.get_page("one").prediction_card.title.text() == "Probability of group = p"
    first_block = predict_panel.get_page("one").explanation.view.blocks[0]
    assert first_block.title.startswith("Predicted class") and len(first_block.rows) == 3
    for key in ("what_if", "surface", "many"):
        click_widget(predict_panel.views.buttons[key])
        wait_until_idle()
    predict_panel.get_page("many").set_source(frame.head(3).to_csv(index=False))
    wait_until_idle()
    titles = [field.title for field in predict_panel.get_page("many").result.display_table.fields]
    assert "Probability[q]" in titles and "Prediction" not in titles
