from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from regstudio.core.params import Param
from regstudio.data.dataset import Column
from regstudio.engine.request import Request, Validation
from regstudio.gui.panels.model.slider import compute_slider_range
from regstudio.models.registry import list_models
from regstudio.project.state import Project
from tests.gui.input_events import (
    LEFT,
    choose_model,
    click_button,
    click_widget,
    drag_slider,
    get_panel,
    select_option,
    type_into,
)
from tests.tables import make_dataset, make_linear_columns


@pytest.fixture
def model_panel(window, session):
    return window.workspace.model_panel


def test_every_model_gets_a_form_with_help(window, model_panel):
    for spec in list_models():
        # A search also lists the models for other types of target.
        model_panel.chooser.search_edit.setText(spec.id)
        choose_model(window, spec.id)
        assert window.session.draft.model == spec.id
        assert list(model_panel.form.editors) == [param.name for param in spec.params]
        assert all(
            editor.toolTip() and editor.editor.accessibleName()
            for editor in model_panel.form.editors.values()
        )
    assert window.session.draft.params == {}


def test_searching_and_enter_choose_a_model(window, model_panel):
    type_into(model_panel.chooser.search_edit, "random for", press_enter=False)
    assert [name for name, item in model_panel.chooser.items.items() if not item.isHidden()] == ["forest"]
    QTest.keyClick(model_panel.chooser.search_edit, Qt.Key.Key_Return)
    assert window.session.draft.model == "forest"


def test_a_model_says_why_it_cannot_take_the_data_before_any_fit(
    window, model_panel, session, wait_until_idle
):
    session.edit_draft("Offset", replace(session.draft, offset="age"))
    wait_until_idle()
    choose_model(window, "knn")
    assert "cannot use an offset" in model_panel.warning_banner.text
    assert "cannot use an offset" in model_panel.chooser.items["tree"].toolTip()


def test_an_invalid_value_shows_an_inline_error(window, model_panel):
    choose_model(window, "polynomial")
    degree = model_panel.form.editors["degree"]
    type_into(degree.line_edit, "-3")
    assert degree.error_label.isVisible() and "whole number" in degree.error_label.text()
    assert degree.line_edit.text() == "2" and window.session.draft.params == {}


def test_fit_takes_a_value_that_is_still_being_typed(window, model_panel, wait_until_idle):
    choose_model(window, "ridge")
    type_into(model_panel.form.editors["alpha"].line_edit, "12.5", press_enter=False)
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    assert [run.request.params for run in window.session.project.runs] == [{"alpha": 12.5}]


def test_settings_appear_only_where_they_apply(window, model_panel, wait_until_idle):
    choose_model(window, "glm")
    assert not model_panel.form.editors["power"].isVisible()
    select_option(model_panel.form.editors["family"].editor, "Tweedie")
    wait_until_idle()
    assert model_panel.form.editors["power"].isVisible()


def test_a_drag_redraws_as_it_goes_and_leaves_one_run_and_one_step(window, model_panel, wait_until_idle):
    choose_model(window, "ridge")
    session, before, previewed_alphas = window.session, window.session.project, []

    def check_preview():
        wait_until_idle()
        assert not session.project.runs
        preview = window.signals.fit_controller.preview
        assert get_panel(window, "result").sections["overview"].displayed_key == preview.id
        assert not get_panel(window, "result").banner.isVisible()
        previewed_alphas.append(preview.request.params["alpha"])

    drag_slider(model_panel.form.editors["alpha"].slider, [0.6, 0.7, 0.9], check_preview)
    wait_until_idle()
    assert previewed_alphas == sorted(set(previewed_alphas)) and len(previewed_alphas) == 3
    (run,) = session.project.runs
    assert run.request.params == session.draft.params == {"alpha": previewed_alphas[-1]} and run.metrics.cv
    click_widget(window.tool_buttons["undo"])
    assert session.project is before


def test_a_held_key_or_a_press_beside_the_handle_is_one_drag(window, model_panel, wait_until_idle):
    choose_model(window, "ridge")
    slider = model_panel.form.editors["alpha"].slider
    QTest.mousePress(slider, LEFT, pos=QPoint(20, 10))
    wait_until_idle()
    QTest.mouseMove(slider, QPoint(60, 10))
    QTest.mouseRelease(slider, LEFT, pos=QPoint(60, 10))
    wait_until_idle()
    assert len(window.session.project.runs) == 1
    for _ in range(3):
        QTest.keyPress(slider, Qt.Key.Key_Right)
        wait_until_idle()
    QTest.keyRelease(slider, Qt.Key.Key_Right)
    wait_until_idle()
    first, second = window.session.project.runs
    assert first.request.params["alpha"] < second.request.params["alpha"]


def test_a_slow_model_waits_for_fit(window, model_panel, wait_until_idle, monkeypatch):
    monkeypatch.setattr("regstudio.session.fit_controller._MAX_LIVE_FIT_SECONDS", 0)
    choose_model(window, "ridge")
    drag_slider(model_panel.form.editors["alpha"].slider, [0.2, 0.8], wait_until_idle)
    wait_until_idle()
    assert "alpha" in window.session.draft.params and not window.session.project.runs


def test_a_slider_without_a_range_is_centered_on_the_automatic_value():
    threshold = Param("threshold", "float", "auto", "Threshold", "", ("auto",), min_value=0, log_scale=True)
    assert compute_slider_range(threshold, None) is None
    assert np.prod(compute_slider_range(threshold, 3e6)) == pytest.approx(3e6**2)


def test_validation_controls_edit_the_draft(window, model_panel, wait_until_idle):
    click_widget(model_panel.validate_section.header)
    form = model_panel.validation_form
    select_option(form.scheme, "Whole groups")
    select_option(form.group, "region")
    type_into(form.folds, "3")
    type_into(form.test_size, "20")
    type_into(form.seed, "7")
    type_into(form.level, "90")
    draft = window.session.draft
    assert draft.validation == Validation("grouped", 3, test_size=0.2)
    assert (draft.group, draft.seed, draft.level) == ("region", 7, 0.9)
    select_option(form.scheme, "Off")
    wait_until_idle()
    assert window.session.draft.validation.folds == 0 and not form.folds.isVisible()


def test_tune_searches_the_typed_grid_and_offers_the_simplest(window, model_panel, wait_until_idle):
    choose_model(window, "ridge")
    click_widget(model_panel.tune_section.header)
    wait_until_idle()
    type_into(model_panel.search_form.line_edits["alpha"], "0.001, 0.1, 2")
    click_widget(window.tool_buttons["tune"])
    wait_until_idle()
    search = window.session.run.search
    assert [candidate.params["alpha"] for candidate in search.candidates] == [0.001, 0.1, 2.0]
    click_button(get_panel(window, "result"), "Try a simpler one")
    wait_until_idle()
    assert window.session.run.request.params == window.session.draft.params == {"alpha": 2.0}


def test_an_invalid_grid_is_kept_for_editing_and_is_not_searched(window, model_panel, wait_until_idle):
    choose_model(window, "ridge")
    click_widget(model_panel.tune_section.header)
    wait_until_idle()
    type_into(model_panel.search_form.line_edits["alpha"], "1, lots")
    click_widget(window.tool_buttons["tune"])
    wait_until_idle()
    assert (
        model_panel.search_form.line_edits["alpha"].text() == "1, lots"
        and "lots" in model_panel.search_form.error_label.text()
    )
    assert not window.session.project.runs and "lots" in window.signals.fit_controller.error_message


def test_a_two_valued_target_leads_to_logistic_regression(window, wait_until_idle):
    columns = make_linear_columns(noise=3)
    columns["y"] = ["yes" if value > 20 else "no" for value in columns["y"]]
    window.session.open_project(Project(make_dataset(**columns), Request(target="y")))
    wait_until_idle()
    click_button(window.workspace.model_panel, "Use logistic regression")
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    assert window.session.run.classes == ("no", "yes")


def test_a_glm_starts_as_binomial_for_a_target_of_zeros_and_ones(window, model_panel, wait_until_idle):
    session = window.session
    old = Column("old", "numeric", (session.dataset["age"].values > 30).astype(float))
    session.open_project(
        Project(replace(session.dataset, columns=(*session.dataset.columns, old)), Request(target="old"))
    )
    wait_until_idle()
    choose_model(window, "glm")
    assert session.draft.params == {"family": "binomial"}
