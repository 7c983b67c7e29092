import pytest
from pypdf import PdfReader
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialogButtonBox, QFileDialog, QListView

from regstudio.api.tables import as_dataset
from regstudio.core.task import Task
from regstudio.engine.request import Request
from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.project.state import Project
from tests.gui.input_events import (
    LEFT,
    choose_model,
    click_button,
    click_option,
    click_widget,
    get_panel,
    type_into,
)
from tests.reference.test_survival import TRIAL_PATH


def click_accept_button(file_dialog):
    buttons = file_dialog.findChild(QDialogButtonBox)
    click_widget(next(b for b in buttons.buttons() if buttons.buttonRole(b) == buttons.ButtonRole.AcceptRole))


@pytest.fixture
def trial_window(window, wait_until_idle):
    window.session.open_project(Project(as_dataset(TRIAL_PATH, Task()), Request(target="months")))
    wait_until_idle()
    return window


def test_lung_reaches_a_report_by_mouse(window, wait_until_idle, qtbot, shared_data, tmp_path):
    """Eight clicks: Open a file, the file, Open, Analyse survival, Fit, Report, Export and Save."""
    (directory := tmp_path / "study").mkdir()
    (directory / "lung.csv").write_bytes((shared_data / "r-models" / "lung.csv").read_bytes())
    click_button(window, "Open a file…")
    file_dialog = window.findChild(QFileDialog)
    file_dialog.setViewMode(QFileDialog.ViewMode.List)
    file_dialog.setDirectory(str(directory))
    files = file_dialog.findChild(QListView, "listView")
    qtbot.waitUntil(lambda: files.model().rowCount(files.rootIndex()) == 1)
    position = files.visualRect(files.model().index(0, 0, files.rootIndex())).center()
    QTest.mouseClick(files.viewport(), LEFT, pos=position)
    click_accept_button(file_dialog)
    wait_until_idle()
    click_widget(window.workspace.data_panel.survival.accept_button)
    wait_until_idle()
    assert window.workspace.data_panel.target_type.currentText() == "Time to an event"
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    click_widget(window.tool_buttons["report"])
    wait_until_idle()
    dialog = window.findChild(ReportDialog)
    click_widget(dialog.export_button)
    click_accept_button(dialog.findChild(QFileDialog))
    wait_until_idle()
    text = read_pdf_text(directory / "lung report.pdf")
    dialog.reject()
    # R's coxph: the coefficient of sex, the hazard ratios of sex and ecog, the concordance and cox.zph's p.
    for expected in ("Survival analysis of time", "0.5526", "0.5754", "1.590", "0.637", "0.216", "Kaplan"):
        assert expected in text
    assert "R²" not in text and "RMSE" not in text


def read_pdf_text(path):
    return " ".join(word for page in PdfReader(path).pages for word in page.extract_text().split())


def test_target_type_switches_to_survival_and_back(trial_window, wait_until_idle):
    panel, session = trial_window.workspace.data_panel, trial_window.session
    click_option(panel.target_type, "Time to an event")
    wait_until_idle()
    assert (session.draft.event, session.draft.model) == ("died", "cox")
    assert panel.survival.event_value.currentText() == "1" and not panel.survival.offer_card.isVisible()
    chooser = trial_window.workspace.model_panel.chooser
    assert [model for model, item in chooser.items.items() if not item.isHidden()] == ["mean", "cox"]
    click_widget(panel.roles.remove_buttons["event", "died"])
    wait_until_idle()
    assert session.draft == Request(target="months")


def test_every_page_shows_a_survival_run(trial_window, wait_until_idle):
    window = trial_window
    type_into(window.workspace.model_panel.chooser.search_edit, "survival", press_enter=False)
    choose_model(window, "cox")
    wait_until_idle()
    click_widget(window.tool_buttons["compare"])
    wait_until_idle()
    assert [run.request.model for run in window.session.project.runs] == ["mean", "cox"]
    for name in ("compare", "result"):
        window.workspace.show_tab(name)
        wait_until_idle()
        for button in list(get_panel(window, name).pill_bar.buttons.values()):
            click_widget(button)
            wait_until_idle()
    sections = ["overview", "effects", "coefficients", "survival", "diagnostics", "model"]
    assert list(get_panel(window, "result").pill_bar.buttons) == sections
    window.workspace.show_tab("predict")
    wait_until_idle()
    panel = get_panel(window, "predict")
    assert list(panel.views.buttons) == ["one", "many", "check"]
    type_into(panel.times_edit, "6, 12")
    click_widget(panel.views.buttons["many"])
    wait_until_idle()
    panel.get_page("many").set_source(TRIAL_PATH)
    wait_until_idle()
    assert {"median_survival", "survival[6]", "survival[12]"} < set(
        panel.get_page("many").result.export_table.names
    )
