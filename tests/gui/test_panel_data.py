"""Fixed effects and instruments, set through the window's list of roles."""

from pathlib import Path

import pytest

from regstudio.data.readers import read_file
from regstudio.engine.request import Request
from regstudio.gui.panels.data.role_list import RoleList
from regstudio.project.state import Project
from tests.gui.input_events import choose_menu_item, click_widget

CSV = Path(__file__).parents[1] / "reference" / "panel" / "panel.csv"


def test_roles_select_two_stages_with_fixed_effects(window, session, wait_until_idle):
    session.open_project(Project(read_file(CSV), Request(target="y", terms=("x", "z1", "firm"))))
    wait_until_idle()
    for title, name in (
        ("Cluster (for standard errors)", "firm"),
        ("Fixed effects (absorb its levels)", "firm"),
        ("Endogenous (a predictor to instrument)", "e1"),
        ("Instrument", "z1"),
    ):
        click_widget(window.findChild(RoleList).add_button)
        choose_menu_item(title, name)
        wait_until_idle()
    window.commands["fit"].trigger()
    wait_until_idle()
    assert session.run.name == "Two-stage least squares with fixed effects · clustered by firm"
    assert session.run.request.terms == ("x", "e1")


@pytest.mark.parametrize("text", ["panel", "fixed effects", "instrument"])
def test_search_finds_linear_regression(window, session, text):
    chooser = window.workspace.model_panel.chooser
    chooser.search_edit.setText(text)
    assert not chooser.items["ols"].isHidden()
