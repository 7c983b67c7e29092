import pytest

from regstudio.api.tables import as_dataset
from regstudio.core.task import Task
from regstudio.engine.request import Request
from regstudio.project.state import Project
from tests.engine.test_binary_targets import build_frame
from tests.gui.input_events import click_widget, select_option


@pytest.fixture
def select_and_wait(window, wait_until_idle):
    window.session.open_project(Project(as_dataset(build_frame(), Task()), Request(target="b")))
    wait_until_idle()

    def select_combo_option(combo_box, text):
        select_option(combo_box, text)
        wait_until_idle()
        return window.session.draft

    return select_combo_option


def test_target_selects_the_type_the_model_and_the_metrics(window, select_and_wait, wait_until_idle):
    data_panel, model_panel = window.workspace.data_panel, window.workspace.model_panel
    assert data_panel.target_type.currentText() == "Amount"
    assert select_and_wait(data_panel.target, "y").model == "glm"
    assert data_panel.target_type.currentText() == "Yes/no"
    click_widget(model_panel.validate_section.header)
    wait_until_idle()
    assert model_panel.validation_form.metric_combo.currentText() == "Log loss"
    select_and_wait(model_panel.validation_form.metric_combo, "AUC")
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    assert (window.session.run.name, window.session.run.scorer.metric) == ("Logistic regression", "auc")
    draft = select_and_wait(data_panel.target, "a")
    assert (draft.model, draft.params, draft.metric) == ("ols", {}, None)


def test_target_type_can_be_overridden(window, select_and_wait):
    data_panel = window.workspace.data_panel
    select_and_wait(data_panel.target, "y")
    draft = select_and_wait(data_panel.target_type, "Amount")
    assert (draft.target_type, draft.model) == ("continuous", "ols")
    draft = select_and_wait(data_panel.target_type, "Yes/no")
    assert (draft.target_type, draft.model) == ("auto", "glm")
