import time
from dataclasses import replace

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.request import Request
from regstudio.engine.request_edits import without_column
from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.models.registry import get_model
from regstudio.project.state import Project
from regstudio.project.storage.archive import save_project
from tests.gui.input_events import LEFT, click_row, click_widget, get_panel


@pytest.fixture
def run_comparison(window, session, wait_until_idle, monkeypatch):
    models = [get_model(model) for model in ("mean", "ols", "ridge", "knn")]
    monkeypatch.setattr("regstudio.engine.comparison.compare.list_models", lambda: models)

    def compare_models():
        click_widget(window.tool_buttons["compare"])
        wait_until_idle()
        return get_panel(window, "compare")

    return compare_models


def test_compare_all_ranks_recommends_and_is_one_undo_step(run_comparison, window):
    before = window.session.project
    rows = run_comparison().table.view.table.rows
    assert len(rows) == 4 and rows[-1][0] == "Mean (baseline)"
    assert [row[2] for row in rows] == sorted((row[2] for row in rows), reverse=True)
    leaderboard = get_panel(window, "compare").leaderboard
    assert window.session.run is leaderboard.best and leaderboard.recommended.request.model == "ols"
    run_comparison()
    assert len(window.session.project.runs) == 4
    click_widget(window.tool_buttons["undo"])
    click_widget(window.tool_buttons["undo"])
    assert window.session.project is before


def test_near_identical_linear_models_share_a_row(run_comparison, session, monkeypatch, wait_until_idle):
    models = [get_model(model) for model in ("mean", "ols", "ridge", "bayesian", "gradient_descent", "tree")]
    monkeypatch.setattr("regstudio.engine.comparison.compare.list_models", lambda: models)
    compare_panel = run_comparison()
    table = compare_panel.table.view
    names = [row[0] for row in table.table.rows]
    assert len(names) <= 4 and sum("similar" in name for name in names) == 1
    click_row(table, names.index(get_model("tree").name))
    assert session.run.request.model == "tree"
    compare_panel.similar_checkbox.click()
    wait_until_idle()
    assert sorted(row[0] for row in table.table.rows) == sorted(spec.name for spec in models)
    assert [table.table.rows[index][0] for index in table.selected_rows] == [get_model("tree").name]


def test_a_model_that_cannot_fit_is_listed_with_its_reason(run_comparison, session):
    session.edit_draft("Offset", replace(session.draft, offset="age"))
    skipped = run_comparison().details.view.find_table("skipped").view.table
    assert any("offset" in reason for _, reason in skipped.rows)


def test_rows_sort_and_select_the_runs_to_compare(run_comparison, window, wait_until_idle):
    compare_panel = run_comparison()
    table = compare_panel.table.view
    QTest.mouseClick(table.horizontalHeader().viewport(), LEFT, pos=QPoint(20, 10))
    names = [table.table_model.format_cell(row, 0) for row in range(4)]
    assert names == sorted(names, key=str.casefold)
    click_row(table, 0)
    assert window.session.run.name == names[0]
    click_row(table, 3, Qt.KeyboardModifier.ControlModifier)
    for key in ("fits", "learning", "coefficients"):
        click_widget(compare_panel.pill_bar.buttons[key])
        wait_until_idle()
        assert compare_panel.details.view.blocks
        if key == "fits":
            assert {name for _, name in compare_panel.details.displayed_key[2]} == {names[0], names[3]}


def test_runs_on_other_folds_are_ranked_separately(run_comparison, session, add_run):
    compare_panel = run_comparison()
    add_run(seed=1)
    assert len(compare_panel.table.view.table.rows) == 1 and compare_panel.split_combo.count() == 2


def test_undo_cancels_a_running_comparison(run_comparison, window, qtbot, wait_until_idle):
    session, before = window.session, window.session.project
    window.signals.project_changed.connect(
        window.commands["undo"].trigger, Qt.ConnectionType.SingleShotConnection
    )
    run_comparison()
    assert session.project is before


def test_compared_runs_are_current_whatever_the_form_shows_even_after_reopening(
    run_comparison, window, wait_until_idle, tmp_path
):
    run_comparison()
    path = tmp_path / "homes.regstudio"
    save_project(window.session.project, path, Task())
    for _ in range(2):
        assert [
            window.signals.fit_controller.get_stale_reason(run) for run in window.session.project.runs
        ] == [None] * 4
        window.files.open_project(path)
        wait_until_idle()
    assert window.session.path == path


def test_cancelling_a_tuned_comparison_starts_no_further_model(
    window, session, wait_until_idle, monkeypatch, qtbot
):
    started = []

    def fit_until_stopped(dataset, request, task, **options):
        started.append(request.model)
        while not task.is_cancelled:
            time.sleep(0.001)
        assert task.try_resume()
        return fit(dataset, request, task, **options)

    monkeypatch.setattr("regstudio.engine.comparison.compare.fit", fit_until_stopped)
    window.commands["compare_tuned"].trigger()
    qtbot.waitUntil(lambda: bool(started) and window.progress.isVisible())
    click_widget(window.progress.cancel_button)
    wait_until_idle()
    assert [run.request.model for run in session.project.runs] == started[:1] == started


def test_the_best_run_stays_selected_during_a_comparison(run_comparison, window):
    session, rmse_gaps = window.session, []

    def record_gap():
        if runs := session.project.runs:
            rmse_gaps.append(session.run.metrics.cv.rmse - min(run.metrics.cv.rmse for run in runs))

    window.signals.project_changed.connect(record_gap)
    run_comparison()
    assert rmse_gaps[:4] == [0] * 4


def test_the_verdict_ignores_runs_on_a_removed_predictor(
    run_comparison, window, wait_until_idle, shared_data, monkeypatch, tmp_path
):
    models = [get_model(model) for model in ("mean", "glm", "tree")]
    monkeypatch.setattr("regstudio.engine.comparison.compare.list_models", lambda: models)
    session, path = window.session, tmp_path / "birthwt.regstudio"
    session.open_project(
        Project(regstudio.load(shared_data / "tables/birthwt.csv").dataset, Request(target="low"))
    )
    wait_until_idle()
    assert run_comparison().leaderboard.recommended.request.model == "tree"
    session.edit_draft("Remove bwt", without_column(session.draft_preview.resolved_requests[0], "bwt"))
    wait_until_idle()
    compare_panel = run_comparison()
    selected = session.run
    assert "bwt" not in selected.request.terms + compare_panel.leaderboard.recommended.request.terms
    assert selected.request.model != "mean"
    assert [row[1] == "Out of date" for row in compare_panel.table.view.table.rows] == [False] * 3 + [
        True
    ] * 3
    save_project(session.project, path, Task())
    window.files.open_project(path)
    wait_until_idle()
    dialog = ReportDialog(window.signals, window)
    assert (
        session.run.id
        == dialog.context.primary_run.id
        == regstudio.open_project(path).best.run.id
        == selected.id
    )
    dialog.reject()


def test_compare_all_applies_the_family_in_the_form(run_comparison, session, wait_until_idle, monkeypatch):
    models = [get_model("mean"), get_model("glm")]
    monkeypatch.setattr("regstudio.engine.comparison.compare.list_models", lambda: models)
    session.edit_draft("Change model", replace(session.draft, model="glm", params={"family": "gamma"}))
    wait_until_idle()
    assert "Gamma regression" in [row[0] for row in run_comparison().table.view.table.rows]
