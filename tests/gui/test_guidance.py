"""The model search, the suggestion card, the count type and the list of runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from PySide6.QtWidgets import QMenu, QTabBar, QToolButton

import regstudio
from regstudio.api.tables import as_dataset
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.request import Request, Validation
from regstudio.models.registry import get_model
from regstudio.models.search import search_models
from regstudio.project.state import Project
from regstudio.project.storage.archive import save_project
from tests.engine.test_row_structure import build_series, build_subjects
from tests.gui.input_events import click_button, click_widget, get_panel, select_option


def build_counts():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(0.3 + 0.5 * x))})


@pytest.fixture
def open_frame(window, wait_until_idle):
    def open_and_get_card(frame):
        window.session.open_project(Project(as_dataset(frame, Task()), Request(target="y")))
        wait_until_idle()
        return window.workspace.suggestion_card

    return open_and_get_card


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("logistic", "glm"),
        ("ANOVA", "ols"),
        ("multilevel", "mixed"),
        ("multi-level", "mixed"),
        ("panel", "ols"),
        ("survival", "cox"),
        ("dose-response", "nonlinear"),
        ("dose response", "nonlinear"),
        ("XGBoost", "boosting"),
        ("poisson regression", "glm"),
    ],
)
def test_search_finds_a_model_by_its_common_name(query, expected):
    assert search_models(query)[0] == expected


def test_chooser_reports_no_match_and_hides_incompatible_models(window, session):
    chooser = window.workspace.model_panel.chooser
    assert chooser.items["cox"].isHidden() and not chooser.no_match_label.isVisible()
    click_widget(chooser.incompatible_button)
    assert not chooser.items["cox"].isHidden()
    chooser.search_edit.setText("zebra")
    assert chooser.no_match_label.isVisible() and "zebra" in chooser.no_match_label.text()


def test_independent_amounts_get_no_suggestion(window, session):
    assert not window.workspace.suggestion_card.banner.isVisible()


def test_counts_are_fitted_with_one_click(open_frame, window, wait_until_idle):
    card, data_panel = open_frame(build_counts()), window.workspace.data_panel
    click_button(card, "Fit it as a count")
    wait_until_idle()
    assert window.session.run.name == "Poisson regression" and not card.banner.isVisible()
    assert data_panel.target_type.currentText() == "Count"
    select_option(data_panel.target_type, "Amount")
    draft = window.session.draft
    assert (draft.model, draft.params, draft.target_type) == ("ols", {}, "continuous")


def test_count_type_in_the_api_matches_statsmodels():
    frame = build_counts()
    expected = sm.GLM(frame.y, sm.add_constant(frame.x), sm.families.Poisson()).fit().fittedvalues
    np.testing.assert_allclose(regstudio.fit(frame, "y", target_type="count").run.predicted, expected, 1e-6)
    with pytest.raises(InputError, match="cannot be a count"):
        regstudio.fit(frame, "x", model="forest", target_type="count")


def test_repeated_subjects_are_fitted_with_one_click(open_frame, window, wait_until_idle):
    click_button(open_frame(build_subjects()), "Fit a mixed model")
    wait_until_idle()
    request = window.session.run.request
    assert (request.model, str(request.random_terms[0])) == ("mixed", "(1 | patient)")


def test_series_leads_to_the_forecast_page(open_frame, window, wait_until_idle):
    click_button(open_frame(build_series()), "Forecast it")
    wait_until_idle()
    assert get_panel(window, "predict").get_page("forecast").isVisible()


def test_dismissed_suggestion_stays_hidden_after_an_edit(open_frame, window, wait_until_idle):
    card = open_frame(build_counts())
    click_widget(card.findChild(QToolButton))
    window.session.edit_draft("Change seed", replace(window.session.draft, seed=1))
    wait_until_idle()
    assert not card.banner.isVisible()


def test_run_names_state_the_difference(window, session, wait_until_idle):
    draft = session.draft
    for changes in (
        {},
        {"terms": ("area", "region")},
        {"terms": ("area", "age", "region", "area:age")},
        {"target_transform": "log"},
        {"weights": "age"},
        {"validation": Validation(folds=10)},
    ):
        session.edit_draft("Edit", replace(draft, **changes))
        window.signals.fit_controller.fit()
        wait_until_idle()
    assert [run.name.removeprefix("Linear regression") for run in session.project.runs] == [
        "",
        " · without age",
        " · with area:age",
        " · of log(price)",
        " · weights age",
        " · 10 folds",
    ]


def test_comparison_is_one_tab_also_after_reopening(window, session, wait_until_idle, monkeypatch, tmp_path):
    models = [get_model(model) for model in ("mean", "ols", "tree", "knn")]
    monkeypatch.setattr("regstudio.engine.comparison.compare.list_models", lambda: models)
    window.commands["compare"].trigger()
    wait_until_idle()
    save_project(session.project, tmp_path / "homes.regstudio", Task())
    window.files.open_project(tmp_path / "homes.regstudio")
    wait_until_idle()
    tab_bar = window.run_tabs.tab_bar
    assert tab_bar.count() == 1 and tab_bar.tabText(0).startswith("Compare all (4): Linear regression")
    click_widget(tab_bar.tabButton(0, QTabBar.ButtonPosition.RightSide))
    menu = next(menu for menu in window.run_tabs.findChildren(QMenu) if menu.isVisible())
    menu.actions()[3].trigger()
    menu.close()
    wait_until_idle()
    assert session.run.request.model == "mean" and "Mean" in tab_bar.tabText(0)
    click_widget(window.run_tabs.star_button)
    wait_until_idle()
    assert tab_bar.count() == 2 and tab_bar.tabText(1).startswith("Compare all (3)")
