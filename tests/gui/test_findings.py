import numpy as np
from PySide6.QtGui import QGuiApplication

from regstudio.engine.request import Request
from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.gui.panels.predict.panel import PredictPanel
from regstudio.project.state import Project
from tests.gui.input_events import click_button, click_widget, get_panel, select_option
from tests.tables import make_dataset


def test_one_button_adds_an_interaction_and_the_findings_follow(window, wait_until_idle):
    rng = np.random.default_rng(0)
    bmi, smoker = rng.normal(30, 6, 300), rng.choice(["no", "yes"], 300)
    y = 2 * bmi * (smoker == "yes") + rng.normal(0, 0.01, 300)
    window.session.open_project(
        Project(make_dataset(bmi=bmi, smoker=smoker.tolist(), y=y), Request(target="y"))
    )
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    panel = get_panel(window, "result")
    labels = panel.findings_card.labels
    assert labels[0].text().startswith("1. Where smoker is yes rather than no") and labels[0].isVisible()
    click_button(panel.checks_card, "Add bmi × smoker")
    wait_until_idle()
    panel.show_section("overview")
    wait_until_idle()
    assert labels[1].text().startswith("2. bmi matters where smoker is yes, and hardly where it is no.")


def test_the_label_column_can_be_changed_and_undone(qtbot, signals, session, add_run, wait_until_idle):
    qtbot.addWidget(panel := PredictPanel(signals))
    panel.show()
    add_run()
    panel.views.buttons["many"].click()
    wait_until_idle()
    page = panel.get_page("many")
    QGuiApplication.clipboard().setText("region\tage\tarea\thouse\neast\t10\t100\tElm\neast\t20\t150\tOak\n")
    page.paste_button.click()
    wait_until_idle()
    assert page.table.view.table.rows[1][:2] == ("Oak", 2)
    assert page.explanation.view.blocks[0].title == "Why this prediction for Elm"
    select_option(page.label_combo, "age")
    wait_until_idle()
    assert (page.table.view.table.rows[1][0], session.project.prediction_inputs.label_column) == ("20", "age")
    session.undo()
    wait_until_idle()
    assert page.label_combo.value == "house"


def test_the_report_dialog_previews_a_brief(qtbot, signals, session, add_run, wait_until_idle):
    add_run()
    dialog = ReportDialog(signals)
    dialog.open()
    select_option(dialog.form.kind, "Brief (two pages)")
    qtbot.waitUntil(lambda: len(dialog.pages_view.pages) == 2, timeout=60_000)
    assert session.project.report.brief and not dialog.form.sections["summary"].isVisible()
    dialog.reject()
