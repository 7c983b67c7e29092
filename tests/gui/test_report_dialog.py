from dataclasses import replace

import pytest
from PySide6.QtWidgets import QFileDialog, QToolButton

from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.plots.figure import Figure


@pytest.fixture
def dialog(signals, session, add_run, wait_until_idle):
    add_run(model="mean")
    add_run()
    options = session.project.report.with_pinned(Figure("mine", "My plot", ()))
    session.edit_project(
        "Pin", replace(session.project, report=replace(options, sections=("summary", "data", "notes")))
    )
    report_dialog = ReportDialog(signals)
    report_dialog.open()
    wait_until_idle()
    yield report_dialog
    report_dialog.reject()


def test_export_and_save_write_what_was_chosen(dialog, session, wait_until_idle, tmp_path):
    dialog.form.title.setText("Homes <2024>")
    dialog.form.sections["data"].click()
    dialog.format.buttons[".html"].click()
    dialog.export_button.click()
    file_dialog = dialog.findChild(QFileDialog)
    assert file_dialog.selectedFiles()[0].endswith("Homes 2024.html")
    file_dialog.fileSelected.emit(str(tmp_path / "out.html"))
    file_dialog.reject()
    wait_until_idle()
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<h1>Homes &lt;2024&gt;</h1>" in page and 'id="summary"' in page and 'id="data"' not in page
    assert dialog.banner.text == "Saved out.html." and session.project.report.sections == ("summary", "notes")


def test_the_preview_follows_the_choices_which_undo_as_one(dialog, session, qtbot, wait_until_idle):
    before = session.project.report
    assert len(dialog.pages_view.pages) == 1
    dialog.form.notes.setPlainText("A line.\n" * 120)
    dialog.findChild(QToolButton).click()
    qtbot.waitUntil(lambda: len(dialog.pages_view.pages) > 2)
    assert "notes" in dialog.form.sections and not session.project.report.pinned
    dialog.format.buttons[".py"].click()
    wait_until_idle()
    assert "def fit_model" in dialog.script_view.toPlainText()
    session.undo()
    assert session.project.report is before


def test_a_failed_export_shows_an_inline_error(dialog, wait_until_idle, tmp_path):
    dialog.export_report(tmp_path / "nowhere" / "out.pdf")
    wait_until_idle()
    assert "folder does not exist" in dialog.banner.text and dialog.isVisible()


def test_cancel_stops_the_export_and_keeps_the_dialog(dialog, signals, tmp_path):
    dialog.form.sections["diagnostics"].click()
    dialog.export_report(tmp_path / "out.docx")
    assert dialog.close_button.text() == "Cancel" and not dialog.export_button.isEnabled()
    dialog.close_button.click()
    assert dialog.isVisible() and dialog.export_button.isEnabled()
    assert signals.jobs.shutdown(10) and not list(tmp_path.glob("*out.docx*"))
