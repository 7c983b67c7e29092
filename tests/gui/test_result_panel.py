from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from regstudio.engine.diagnostics.checks.check import Check, build_fix
from regstudio.engine.request import Request
from regstudio.plots.figure import Line
from regstudio.project.state import Project
from tests.gui.input_events import choose_model, click_button, click_row, click_widget, get_panel
from tests.tables import make_dataset

X = np.linspace(0, 10, 100)
NOISE = np.random.default_rng(0).normal(0, 0.2, 100)


@pytest.fixture
def fit_columns(window, wait_until_idle):
    """Return a function that opens the given columns, fits the given model and returns the Result tab."""

    def open_and_fit(model="ols", **columns):
        window.session.open_project(Project(make_dataset(**columns), Request(target="y", model=model)))
        click_widget(window.tool_buttons["fit"])
        wait_until_idle()
        return get_panel(window, "result")

    return open_and_fit


def test_fit_shows_the_scores_the_plots_and_every_section(fit_columns, wait_until_idle):
    y = 2 * X + 10 * NOISE
    result = fit_columns(x=X, y=y)
    overview = result.sections["overview"].view
    assert overview.find_table("scores").view.table.rows[0][2] == pytest.approx(np.corrcoef(X, y)[0, 1] ** 2)
    assert all(overview.find_figure(name).isVisible() for name in ("fitted", "actual", "residuals"))
    for key, pill in result.pill_bar.buttons.items():
        click_widget(pill)
        wait_until_idle()
        assert result.sections[key].view.isVisible() and result.sections[key].view.blocks


def test_a_validation_error_is_shown_inline(fit_columns, window):
    result = fit_columns(x=X, y=np.ones(100))
    assert result.empty_state.isVisible() and "constant" in window.signals.fit_controller.error_message


def test_a_result_is_marked_out_of_date_until_the_change_is_undone(fit_columns, window, wait_until_idle):
    result = fit_columns(x=X, y=X + NOISE)
    assert not result.banner.isVisible()
    for change in (
        lambda: window.session.edit_draft("Seed", replace(window.session.draft, seed=1)),
        lambda: choose_model(window, "tree"),
    ):
        change()
        wait_until_idle()
        assert result.banner.text.startswith("Out of date")
        click_widget(window.tool_buttons["undo"])
        wait_until_idle()
        assert not result.banner.isVisible()


def test_a_suggested_fix_improves_the_run_and_shows_the_changes(fit_columns, window, wait_until_idle):
    result = fit_columns(x=X, y=(X - 4) ** 2 + NOISE)
    curvature = next(check for check in result.checks_card.checks if check.id == "curvature")
    click_button(result.checks_card, "Show all")
    wait_until_idle()
    click_button(result.checks_card, curvature.suggested_fix.label)
    wait_until_idle()
    before, after = window.session.project.runs
    assert after.metrics.cv.mse < before.metrics.cv.mse / 10 and window.session.run is after
    click_button(result.change_banner, "What changed")
    wait_until_idle()
    assert result.sections["changes"].view.find_table("changed_scores").isVisible()


def test_excluding_the_selection_refits_and_is_undone_in_one_step(fit_columns, window, wait_until_idle):
    y = 2 * X + 1
    y[[3, 97]] += [40, -60]
    result = fit_columns(x=X, y=y)
    session, before = window.session, window.session.project
    session.select_rows(np.array([3, 97]))
    click_widget(window.workspace.selection_bar.exclude_button)
    wait_until_idle()
    assert session.run.rows.used_count == 98 and not len(session.selection)
    click_widget(result.pill_bar.buttons["changes"])
    wait_until_idle()
    term, old, new, _ = result.sections["changes"].view.find_table("changed_coefficients").view.table.rows[1]
    assert (term, old, new) == ("x", pytest.approx(np.polyfit(X, y, 1)[0]), pytest.approx(2))
    click_widget(window.tool_buttons["undo"])
    assert session.project is before


def test_outliers_are_selected_exported_and_excluded_in_one_step(
    fit_columns, window, wait_until_idle, tmp_path
):
    y = 2 * X + np.resize([0.1, -0.1], 100)
    y[[5, 50, 80]] += 30
    result = fit_columns("ransac", x=X, y=y)
    click_button(result.suggested_actions, "Select")
    assert window.session.selection.tolist() == [5, 50, 80]
    click_button(result.suggested_actions, "Export…")
    dialog = window.findChild(QFileDialog)
    dialog.findChild(QLineEdit).setText(str(tmp_path / "out.csv"))
    dialog.accept()
    wait_until_idle()
    assert np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1, encoding="utf-8-sig")[
        :, 0
    ].tolist() == [6, 51, 81]
    click_widget(result.pill_bar.buttons["model"])
    wait_until_idle()
    table = result.sections["model"].view.find_table("outliers").view
    assert len(table.selected_rows) == 3
    click_row(table, 0)
    assert window.session.selection.tolist() == [table.table.rows[0][0] - 1]
    QTest.keyClick(table, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    assert len(QGuiApplication.clipboard().text().splitlines()) == 2
    click_button(result.suggested_actions, "Exclude and refit")
    wait_until_idle()
    assert window.session.run.rows.used_count == 97


def test_the_local_fit_follows_the_cursor(fit_columns, wait_until_idle):
    card = fit_columns("lwr", x=X, y=np.sin(X) + NOISE).sections["overview"].view.find_figure("fitted")
    card.view.cursor_moved.emit(7.0, 0.0)
    wait_until_idle()
    local = next(
        mark
        for mark in card.view.figure.panels[0].marks
        if isinstance(mark, Line) and mark.label == "Local fit"
    )
    assert local.x.min() < 7 < local.x.max()


def test_a_plot_can_be_maximized_and_pinned(fit_columns, window, wait_until_idle):
    card = fit_columns(x=X, y=X + NOISE).sections["overview"].view.find_figure("residuals")
    click_widget(card.view.buttons["maximise"])
    assert card.maximized_card.view.figure is card.view.figure and card.maximized_card.width() > 1000
    card.maximized_card.view.build_menu().actions()[-1].trigger()
    assert [figure.id for figure in window.session.project.report.pinned] == ["residuals"]
    QTest.keyClick(card.maximized_card.window(), Qt.Key.Key_Escape)
    assert card.maximized_card is None


@pytest.mark.parametrize(("label", "expected_seed"), [("First", 1), ("Second", 2)])
def test_each_fix_of_a_check_has_a_button(fit_columns, window, wait_until_idle, label, expected_seed):
    card = fit_columns(x=X, y=X + NOISE).checks_card
    run = window.session.run
    first, second = build_fix(run, "First", seed=1), build_fix(run, "Second", seed=2)
    card._show_checks(
        [Check("example", "warn", "Message.", suggested_fix=first, alternative_fixes=(second,))]
    )
    wait_until_idle()
    click_button(card, label)
    wait_until_idle()
    assert window.session.run.request.seed == expected_seed
