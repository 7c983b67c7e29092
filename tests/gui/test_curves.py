"""The curve gallery, the parameter dialog and the Calibrate page, in the real window."""

import numpy as np
import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

import regstudio
from regstudio.core.task import Task
from regstudio.engine.request import Request
from regstudio.project.state import Project
from regstudio.project.storage.archive import save_project
from tests.curve_tables import add_untreated_rows, read_puromycin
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


def click_tab(window, title):
    tab_bar = window.workspace.tabs.tabBar()
    index = next(index for index in range(tab_bar.count()) if tab_bar.tabText(index) == title)
    QTest.mouseClick(tab_bar, LEFT, pos=tab_bar.tabRect(index).center())


def get_visible_text(widget):
    return " ".join(label.text() for label in widget.findChildren(QLabel) if label.isVisible())


def test_puromycin_gives_vmax_km_and_three_concentrations(
    window, qtbot, wait_until_idle, shared_data, tmp_path
):
    window.open_actions.open_path(shared_data / "r-models" / "puromycin.csv")
    wait_until_idle()
    assert window.session.draft.target == "rate"
    gestures = (
        lambda: choose_model(window, "nonlinear"),
        lambda: click_widget(window.workspace.model_panel.curve_form.gallery.tiles["michaelis_menten"]),
        lambda: click_tab(window, "Predict"),
        lambda: click_button(window, "Calibrate"),
        lambda: QTest.keyClicks(window.focusWidget(), "100 150 170"),
    )
    for index, perform_gesture in enumerate(gestures):
        perform_gesture()
        wait_until_idle()
        if index == 1:
            assert "Vmax = 212.7 and Km = 0.06412" in get_visible_text(window)
    page = get_panel(window, "predict").get_page("calibrate")
    qtbot.waitUntil(lambda: page.results.find_table("inversion") is not None, timeout=60_000)
    save_project(window.session.project, tmp_path / "enzyme.regstudio", Task())
    project = regstudio.open_project(tmp_path / "enzyme.regstudio")
    project.report(tmp_path / "enzyme.html", sections=["calibration"])
    report = (tmp_path / "enzyme.html").read_text(encoding="utf-8")
    assert all(text in report for text in ("0.0569", "0.1534", "0.2554"))


@pytest.fixture
def curve_form(window, wait_until_idle, shared_data):
    frame = add_untreated_rows(read_puromycin(shared_data)).assign(minute=np.arange(23.0) % 7)
    window.session.open_project(Project(regstudio.load(frame).dataset, Request(target="rate")))
    wait_until_idle()
    choose_model(window, "nonlinear")
    wait_until_idle()
    return window.workspace.model_panel.curve_form


def test_the_curve_follows_a_slider_and_the_fit_keeps_a_fixed_value(window, curve_form, wait_until_idle):
    click_widget(curve_form.gallery.tiles["michaelis_menten"])
    assert "Choose the predictor" in curve_form.error_label.text()
    select_option(curve_form.predictor_box, "conc")
    wait_until_idle()
    click_widget(curve_form.adjust_button)
    wait_until_idle()
    dialog, heights = curve_form.dialog, []
    drag_slider(
        dialog.rows["Vmax"].slider,
        [0.6, 0.7, 0.8],
        lambda: heights.append(dialog.figure_card.view.figure.panels[0].marks[1].y[-1]),
    )
    assert heights[0] < heights[1] < heights[2]
    type_into(dialog.rows["Km"].lower_edit, "high", press_enter=False)
    assert not dialog.fit_button.isEnabled()
    type_into(dialog.rows["Km"].lower_edit, "0", press_enter=False)
    type_into(dialog.rows["Km"].value_edit, "0.05", press_enter=False)
    click_widget(dialog.rows["Km"].fixed_box)
    click_widget(dialog.fit_button)
    wait_until_idle()
    estimates = regstudio.api.Result(window.session.run, 1).coefficients["estimate"]
    assert estimates.index.tolist() == ["Vmax[treated]", "Vmax[untreated]", "Km"] and estimates["Km"] == 0.05


def test_a_typed_equation_selects_its_columns_and_is_not_stale(window, curve_form, wait_until_idle):
    type_into(curve_form.equation_edit, "a * (conc")
    assert "')'" in curve_form.error_label.text()
    type_into(curve_form.equation_edit, "a * conc^b")
    wait_until_idle()
    assert window.session.run.request.terms == ("conc",)
    assert window.signals.fit_controller.get_stale_reason(window.session.run) is None
