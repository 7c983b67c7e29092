from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.project.storage.archive import load_project, save_project
from tests.evaluation_tables import simulate_table
from tests.gui.input_events import get_panel
from tests.gui.test_combining import Mouse


@pytest.fixture
def mouse(qtbot, window, wait_until_idle, tmp_path):
    """Open January's saved analysis. February's export also holds January's rows, and b's slope changed."""
    rng = np.random.default_rng(0)
    old, new = simulate_table("amount", 300, rng), simulate_table("amount", 200, rng, has_changed=True)
    old.to_csv(tmp_path / "january.csv", index=False)
    pd.concat([old, new]).to_csv(tmp_path / "february.csv", index=False)
    regstudio.fit(tmp_path / "january.csv", "y").save(tmp_path / "sales.regstudio")
    window.open_actions.open_path(tmp_path / "sales.regstudio")
    wait_until_idle()
    return Mouse(qtbot, window, wait_until_idle)


def test_next_months_rerun_by_mouse(mouse, window, tmp_path):
    mouse.click_button(" Open")
    mouse.choose_file(tmp_path / "february.csv")
    mouse.click_button("Check the model", mouse.dialog)
    page = get_panel(window, "predict").get_page("check")
    assert page.isVisible() and page.banner.text.startswith("Refit the model")
    assert (page.evaluation.counts.scored, page.evaluation.counts.in_training) == (200, 300)
    save_project(window.session.project, tmp_path / "checked.regstudio", Task())
    assert (
        load_project(tmp_path / "checked.regstudio", Task()).prediction_inputs.evaluation_table.row_count
        == 500
    )

    mouse.click_button("Refit on all rows")
    changes = get_panel(window, "result").sections["changes"]
    assert changes.isVisible() and "more than chance explains: b from" in changes.view.blocks[1].text
    assert [run.rows.used_count for run in window.session.project.runs] == [300, 500]
    assert mouse.click_count == 5
    window.commands["undo"].trigger()
    assert [run.rows.used_count for run in window.session.project.runs] == [300]


def test_rerun_without_a_check_shows_what_changed(mouse, window, tmp_path):
    window.open_actions.open_path(tmp_path / "february.csv")
    mouse.wait_for_result()
    mouse.click_button("Rerun on this file", mouse.dialog)
    assert window.session.run.rows.used_count == 500
    assert get_panel(window, "result").sections["changes"].isVisible()


def test_offer_can_be_declined_and_needs_the_same_columns(mouse, window, tmp_path):
    project = window.session.project
    window.open_actions.open_path(tmp_path / "february.csv")
    mouse.wait_for_result()
    mouse.click_button("Open as a new project", mouse.dialog)
    assert (window.session.dataset.row_count, window.session.project.runs) == (500, ())

    window.session.open_project(project)
    (tmp_path / "other.csv").write_text("a,y\n1,2\n2,5\n3,7\n")
    window.open_actions.open_path(tmp_path / "other.csv")
    mouse.wait_for_result()
    assert window.session.dataset.names == ("a", "y")


def test_the_check_is_shown_if_predict_was_last_visited_without_a_run(mouse, window, tmp_path):
    project = window.session.project
    window.session.open_project(replace(project, runs=(), starred_run_id=None))
    for command in ("tab_predict", "fit"):
        window.commands[command].trigger()
        mouse.wait_for_result()
        window.commands["tab_result"].trigger()
    window.open_actions.open_path(tmp_path / "february.csv")
    mouse.wait_for_result()
    mouse.click_button("Check the model", mouse.dialog)
    assert get_panel(window, "predict").get_page("check").isVisible()
