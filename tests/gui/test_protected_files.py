"""Saving and exporting from the window must not overwrite input files."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PySide6.QtWidgets import QFileDialog, QLineEdit

import regstudio
from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.gui.panels.predict.panel import PredictPanel
from regstudio.gui.row_export import export_rows
from regstudio.gui.widgets.figures import FigureCard
from tests.symlinks import create_symlink
from tests.tables import make_linear_columns


def accept_file_dialog(window, path):
    dialog = next(dialog for dialog in window.findChildren(QFileDialog) if dialog.isVisible())
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
    dialog.accept()


@pytest.mark.parametrize("input_name", ["data.csv", "work.regstudio"])
def test_exports_from_a_reopened_project_keep_its_moved_inputs(
    window, signals, wait_until_idle, qtbot, tmp_path, input_name
):
    directory = tmp_path / "study"
    directory.mkdir()
    pd.DataFrame(make_linear_columns(30, 2)).to_csv(directory / "data.csv", index=False)
    regstudio.fit(directory / "data.csv", "y").save(directory / "work.regstudio")
    window.open_actions.open_path(directory / "work.regstudio")
    wait_until_idle()
    input_path = directory.rename(tmp_path / "renamed") / input_name
    expected, messages = input_path.read_bytes(), []
    signals.error_reported.connect(messages.append)
    for suffix in ("csv", "html", "png", "regstudio"):
        create_symlink(tmp_path / f"link.{suffix}", input_path)

    export_rows(signals, window, signals.session.dataset, np.arange(3), "rows")
    accept_file_dialog(window, tmp_path / "link.csv")
    qtbot.waitUntil(lambda: len(messages) == 1, timeout=30_000)

    window.commands["tab_explore"].trigger()
    wait_until_idle()
    qtbot.waitUntil(
        lambda: any(card.view.item.current_scene for card in window.findChildren(FigureCard)), timeout=30_000
    )
    next(card for card in window.findChildren(FigureCard) if card.view.item.current_scene).view.save(
        tmp_path / "link.png"
    )
    qtbot.waitUntil(lambda: len(messages) == 2, timeout=30_000)

    dialog = ReportDialog(signals, window)
    dialog.banner.show_message = lambda message, *arguments: message and messages.append(message)
    dialog.export_report(tmp_path / "link.html")
    wait_until_idle()
    if input_name == "data.csv":
        window.files.save_as()
        accept_file_dialog(window, tmp_path / "link.regstudio")
        wait_until_idle()
    assert len(messages) == (4 if input_name == "data.csv" else 3)
    assert all("is also the input" in message for message in messages)
    assert input_path.read_bytes() == expected


@pytest.mark.parametrize("input_name", ["data.csv", "new.csv"])
def test_exported_predictions_replace_neither_input(window, wait_until_idle, tmp_path, input_name):
    for name, row_count in (("data.csv", 30), ("new.csv", 10)):
        pd.DataFrame(make_linear_columns(row_count, 2)).to_csv(tmp_path / name, index=False)
    expected, messages = (tmp_path / input_name).read_bytes(), []
    window.open_actions.open_path(tmp_path / "data.csv")
    for command in ("fit", "tab_predict"):
        wait_until_idle()
        window.commands[command].trigger()
    wait_until_idle()
    panel = window.findChild(PredictPanel)
    panel.views.buttons["many"].click()
    page = panel.get_page("many")
    page.set_source(tmp_path / "new.csv")
    wait_until_idle()
    page.banner.show_message = messages.append
    page.export_predictions(tmp_path / input_name)
    wait_until_idle()
    assert len(messages) == 1 and "is also the input" in messages[0]
    assert (tmp_path / input_name).read_bytes() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems require Unicode names")
def test_a_source_whose_name_is_not_utf8(window, signals, wait_until_idle, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    pd.DataFrame(make_linear_columns(30, 2)).to_csv(path, index=False)
    window.open_actions.open_path(path)
    wait_until_idle()
    window.commands["fit"].trigger()
    wait_until_idle()
    assert "caf\ufffd.csv" in window.windowTitle()
    assert window.files.list_recent_paths() == [path]
    window.files.save_as()
    accept_file_dialog(window, tmp_path / "work.regstudio")
    wait_until_idle()
    assert Path(regstudio.open_project(tmp_path / "work.regstudio").best.run.dataset.source.path) == path
