"""Assertions that the idle window matches the current session state."""

import re

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.formatting import format_score
from regstudio.core.task import Task
from regstudio.engine.class_views import list_class_views
from regstudio.engine.groups.group_runs import find_group, get_group_run
from regstudio.engine.prediction.predict import predict
from regstudio.gui.panels.predict.page import PredictionPage
from regstudio.project.storage.archive import load_project, save_project
from regstudio.report.scores import get_headline_metrics
from regstudio.session.draft import has_same_data


def check_window(window):
    session, workspace = window.session, window.workspace
    assert window.signals.fit_controller.preview is None, "a preview outlived its drag"
    assert workspace.isVisible() == (session.dataset is not None)
    if session.dataset is None:
        return
    assert session.draft_preview.is_current_for(session.dataset, session.draft)
    assert (session.selection < session.dataset.row_count).all(), "rows are selected that do not exist"
    assert set(window.run_tabs.sorted_runs) == set(session.project.runs)
    assert (
        not session.run or window.run_tabs.sorted_runs[window.run_tabs.tab_bar.currentIndex()] is session.run
    )
    if workspace.data_panel.isVisible():
        assert workspace.data_panel.target.value in (session.draft.target, None)
        assert (
            workspace.model_panel.chooser.list_widget.currentItem()
            is workspace.model_panel.chooser.items[session.draft.model]
        )
    _CHECKS_BY_TAB[workspace.current_tab](workspace.pages[workspace.current_tab].panel, session)


def check_round_trip(session, path):
    """Assert that the project reopens from `path` with its requests, and that its run predicts the same."""
    project = session.project
    save_project(project, path, Task())
    loaded = load_project(path, Task())
    assert loaded.draft == project.draft
    assert [run.request for run in loaded.runs] == [run.request for run in project.runs]
    assert len(loaded.other_tables) == len(project.other_tables)
    assert (loaded.forecast is None) == (project.forecast is None)
    if run := session.run:
        actual, expected = map(_predict_training_rows, (loaded.find_run(run.id), run))
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


def _predict_training_rows(run):
    try:
        predictions = predict(run, run.dataset, 0.9, Task())
    except InputError as error:
        raise AssertionError(f"'{run.name}' rejects its own training table: {error}") from error
    return predictions.prediction, predictions.lower, predictions.upper


def _get_displayed_run(panel, session):
    """Return the current run, or that of the group selected in `panel`."""
    if session.run is None or (level := panel.group_picker.combo_box.value) is None:
        return session.run
    return get_group_run(session.run, find_group(session.run, level), Task())


def _check_table_panel(panel, session):
    assert panel.view.table_model.table is session.draft_preview.table, "the table is an earlier one"


def _check_explore_panel(panel, session):
    assert panel._explorer.subset.dataset is session.draft_preview.table


def _check_result_panel(panel, session):
    assert panel.score_header.isVisible() == (session.run is not None)
    if run := _get_displayed_run(panel, session):
        section = panel.sections[panel.pill_bar.value]
        assert panel.score_header.name.text() == run.name
        scores = run.metrics.cv or run.metrics.train
        score_name = get_headline_metrics(run)[0]
        assert panel.score_header.score.value.text() == format_score(getattr(scores, score_name))
        if section.view.isVisible():
            # The key of the Effects section also holds its choices, and names the view of the selected class.
            key = section.displayed_key
            current_ids = {run.id, *(view.id for view in list_class_views(run))}
            is_current = (key[0] if isinstance(key, tuple) else key) in current_ids
            assert is_current or (key is None and panel.effects_header.banner.isVisible())
        else:
            assert section.banner.isVisible()
        assert (
            "Working this out" not in section.banner.text
            and "Checking" not in panel.checks_card.summary_label.text()
        )
        assert has_same_data(session.run, session.draft_preview) or panel.banner.isVisible(), (
            "an old run passes for current"
        )


def _check_compare_panel(panel, session):
    ranked = [entry.run for leaderboard in panel.leaderboards for entry in leaderboard.entries]
    assert {(run.id, run.name) for run in ranked} <= {(run.id, run.name) for run in session.project.runs}
    assert panel.table.isVisible() == bool(ranked)
    if ranked:
        entries = panel.leaderboard.entries
        assert [re.sub(r" \+ \d+ similar$", "", row[0]) for row in panel.table.view.table.rows] == [
            entry.run.name
            for entry in entries
            if entry.run in panel.listed_runs or not entry.run.spec.tags.is_linear
        ]


def _check_predict_panel(panel, session):
    run = _get_displayed_run(panel, session)
    for page in panel.findChildren(PredictionPage):
        assert not page.isVisible() or page.context.whole_run.id == run.id
    if panel.get_page("check").isVisible():
        table = session.project.prediction_inputs.evaluation_table
        assert panel.get_page("check")._requested_key[:2] == (session.run, table)
    if panel.get_page("forecast").isVisible():
        assert panel.get_page("forecast")._shown_forecast is session.project.forecast


_CHECKS_BY_TAB = {
    "table": _check_table_panel,
    "explore": _check_explore_panel,
    "result": _check_result_panel,
    "compare": _check_compare_panel,
    "predict": _check_predict_panel,
}
