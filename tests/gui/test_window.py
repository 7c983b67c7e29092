import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QGuiApplication, QKeySequence, QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog, QLineEdit, QMessageBox

from regstudio.core import limits
from regstudio.engine.request import Request
from regstudio.gui import theme
from regstudio.gui.dialogs.help import ManualDialog
from regstudio.gui.preferences import Preferences, PreferencesDialog
from regstudio.project.state import Project
from tests.gui.input_events import LEFT, click_widget, get_panel, select_option, type_into
from tests.tables import make_dataset, make_linear_columns


@pytest.fixture
def endless_fit(monkeypatch):
    def fit(dataset, request, task):
        while True:
            task.report_progress(0.5, "Fitting for ever")
            threading.Event().wait(0.002)

    monkeypatch.setattr("regstudio.session.fit_controller.fit", fit)


def test_a_sample_leads_to_a_fit_in_two_clicks(window, wait_until_idle):
    assert not window.tool_buttons["fit"].isEnabled()
    click_widget(window.welcome.sample_tiles["boston"])
    wait_until_idle()
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    assert (
        window.session.run.request.target == "MEDV" and get_panel(window, "result").score_header.isVisible()
    )


def test_a_dropped_file_opens_and_a_missing_one_shows_an_error(window, wait_until_idle, tmp_path):
    (tmp_path / "a&b.csv").write_text("x,y\n1,2\n2,4.1\n3,5.9\n4,8\n")
    for name in ("a&b.csv", "absent.csv"):
        mime_data = QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(tmp_path / name)])
        window.dropEvent(
            QDropEvent(QPointF(), Qt.DropAction.CopyAction, mime_data, LEFT, Qt.KeyboardModifier.NoModifier)
        )
        wait_until_idle()
    assert window.session.dataset.names == ("x", "y") and window.windowTitle().startswith("a&b")
    assert "absent.csv" in window.banner.text


def test_no_two_commands_share_a_shortcut(window):
    keys = [
        key.toString()
        for action in window.commands.values()
        for key in action.shortcuts()
        if key != QKeySequence()
    ]
    assert len(keys) == len(set(keys))


def test_every_tab_fits_the_minimum_window_size(window, add_run, wait_until_idle):
    add_run()
    for name in window.workspace.pages:
        window.commands[f"tab_{name}"].trigger()
        wait_until_idle()
    assert (window.width(), window.height()) == (1280, 720)


def test_runs_are_starred_renamed_loaded_and_removed(window, add_run, wait_until_idle):
    ridge, ols = add_run(model="ridge", params={"alpha": 500.0}), add_run()
    session, tab_bar = window.session, window.run_tabs.tab_bar
    assert window.run_tabs.sorted_runs == [ols, ridge]
    QTest.mouseClick(tab_bar, LEFT, pos=tab_bar.tabRect(1).center())
    click_widget(window.run_tabs.star_button)
    window.commands["rename_run"].trigger()
    type_into(window.findChild(QInputDialog).findChild(QLineEdit), "R&D <b>")
    window.commands["load_run"].trigger()
    wait_until_idle()
    assert session.project.starred_run_id == ridge.id and tab_bar.tabText(0).startswith("R&&D <b>")
    assert (session.draft.model, session.draft.params) == ("ridge", {"alpha": 500.0})
    window.commands["remove_run"].trigger()
    assert session.project.runs == (ols,) and session.project.starred_run_id is None


def test_run_tabs_follow_any_change_to_the_runs(window, add_run, wait_until_idle):
    runs = [replace(add_run(model="ridge", params={"alpha": 3.0**n}), name=f"run{n}") for n in range(7)]
    session, tab_bar, rng = window.session, window.run_tabs.tab_bar, np.random.default_rng(0)
    for _ in range(25):
        subset = [run for run in runs if rng.random() < 0.6]
        starred = subset[rng.integers(len(subset))].id if subset and rng.random() < 0.5 else None
        session.edit_project("Change", replace(session.project, runs=tuple(subset), starred_run_id=starred))
        wait_until_idle()
        subset.sort(key=lambda run: (run.id != starred, -run.metrics.cv.r2))
        actual = [
            (tab_bar.tabText(index).split()[0], not tab_bar.tabIcon(index).isNull())
            for index in range(tab_bar.count())
        ]
        assert actual == [(run.name, run.id == starred) for run in subset]
        assert not subset or subset[tab_bar.currentIndex()] is session.run


def test_the_oldest_unstarred_run_is_evicted_at_the_limit(window, add_run, wait_until_idle, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RUNS", 2)
    starred, _ = add_run(seed=1), add_run(seed=2)
    window.session.edit_project("Star", replace(window.session.project, starred_run_id=starred.id))
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    assert [run.request.seed for run in window.session.project.runs] == [1, 42]
    assert "made way" in window.toast.text()


def test_a_long_fit_shows_progress_and_cancels(window, session, endless_fit, qtbot, wait_until_idle):
    click_widget(window.tool_buttons["fit"])
    qtbot.waitUntil(
        lambda: window.progress.isVisible() and window.progress.message.text() == "Fitting for ever"
    )
    click_widget(window.progress.cancel_button)
    wait_until_idle()
    assert not window.progress.isVisible() and not session.project.runs


def test_a_fit_does_not_outlive_its_data(window, session, wait_until_idle):
    click_widget(window.tool_buttons["fit"])
    session.open_project(Project(make_dataset(**make_linear_columns()), Request(target="y")))
    wait_until_idle()
    assert not session.project.runs


def test_closing_asks_about_unsaved_work(window, add_run, qtbot):
    add_run()
    window.close()
    box = window.findChild(QMessageBox)
    assert window.isVisible()
    click_widget(
        next(
            button
            for button in box.buttons()
            if box.buttonRole(button) == QMessageBox.ButtonRole.DestructiveRole
        )
    )
    qtbot.waitUntil(lambda: not window.isVisible())


def test_an_unexpected_error_is_shown_and_logged_and_keeps_the_project(window, add_run, caplog):
    run = add_run()
    for _ in range(3):
        window._report_error(ZeroDivisionError("planted"))
    click_widget(window.error_dialog.copy_button)
    assert QGuiApplication.clipboard().text().count("planted") == 1 == caplog.text.count("planted")
    assert window.session.run is run and window.commands["save"].isEnabled()


def test_preferences_take_effect_and_are_kept(window):
    window.commands["preferences"].trigger()
    dialog = window.findChild(PreferencesDialog)
    select_option(dialog.theme, "Dark")
    select_option(dialog.cores, "1")
    type_into(dialog.scheduler, "tcp://127.0.0.1:1", press_enter=False)
    click_widget(dialog.save_button)
    assert theme.is_dark() and Preferences.load() == Preferences("dark", 1, "tcp://127.0.0.1:1")
    tasks = []
    window.signals.jobs.start_job("look", tasks.append, print)
    window.signals.jobs.shutdown(10)
    assert (tasks[0].jobs, tasks[0].scheduler) == (1, "tcp://127.0.0.1:1")


def test_the_manual_opens_offline(window, qtbot):
    window.commands["manual"].trigger()
    page = window.findChild(ManualDialog).browser
    assert page.toPlainText().startswith("Contents")
    page.anchorClicked.emit(QUrl("predicting.md#extrapolation"))
    qtbot.waitUntil(lambda: page.cursorForPosition(QPoint(40, 8)).block().text() == "Extrapolation")
    page.anchorClicked.emit(QUrl("tour.md"))
    assert "Compare all" in page.toPlainText()
    image = page.document().resource(QTextDocument.ResourceType.ImageResource, QUrl("images/checks.png"))
    assert 0 < image.deviceIndependentSize().width() < page.viewport().width()


@pytest.mark.parametrize(
    ("startup_code", "forbidden_modules"),
    [
        (
            "from regstudio.__main__ import main\ntry: main(['--help'])\nexcept SystemExit: pass",
            {"numpy", "PySide6"},
        ),
        (
            "from regstudio.gui.app import *\nstart_app(QApplication([]))",
            {"pandas", "pyarrow", "scipy", "numba", "pyqtgraph", "sklearn"},
        ),
    ],
    ids=["help", "window"],
)
def test_starting_loads_nothing_heavy(startup_code, forbidden_modules):
    script = f"{startup_code}\nimport os, sys\nprint(*sys.modules, flush=True)\nos._exit(0)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not forbidden_modules & set(loaded.split())
