import pytest

from regstudio.api.tables import as_dataset
from regstudio.core.task import Task
from regstudio.engine.request import Request
from regstudio.project.state import Project
from tests.engine.test_row_structure import build_series, build_subjects
from tests.gui.input_events import click_button, click_widget, get_panel, select_option


@pytest.fixture
def fit_frame(window, wait_until_idle):
    def fit_in_window(frame, **fields):
        window.session.open_project(Project(as_dataset(frame, Task()), Request(target="y", **fields)))
        click_widget(window.tool_buttons["fit"])
        wait_until_idle()
        return get_panel(window, "result")

    return fit_in_window


def test_series_is_named_in_the_form_the_headline_and_the_card(fit_frame, window, wait_until_idle):
    result_panel = fit_frame(build_series()[::-1], model="tree")
    model_panel = window.workspace.model_panel
    click_widget(model_panel.validate_section.header)
    wait_until_idle()
    form = model_panel.validation_form
    assert model_panel.validate_section.header.text() == "Validate: in time order"
    assert "The rows form a series" in form.reason_label.text()
    assert result_panel.score_header.score.title.text() == "Time-ordered R²"
    assert "A series" in result_panel.checks_card.summary_label.text() and not result_panel.banner.isVisible()
    select_option(form.scheme, "In time order")
    wait_until_idle()
    assert window.session.draft.time == "date"
    select_option(form.scheme, "K-fold")
    wait_until_idle()
    assert result_panel.banner.text.startswith("Out of date")


def test_one_click_validates_by_subject(fit_frame, window, wait_until_idle):
    result_panel = fit_frame(build_subjects(), model="knn", terms=("trait", "x"))
    assert result_panel.score_header.new_subjects.isVisible()
    expected = result_panel.score_header.new_subjects.value.text()
    click_button(result_panel.checks_card, "Validate by patient")
    wait_until_idle()
    assert window.session.run.fold_plan.scheme == "grouped"
    assert result_panel.score_header.score.value.text() == expected
    assert not result_panel.score_header.new_subjects.isVisible()
