"""Rows predicted in the window are part of the project."""

from dataclasses import replace

import numpy as np
import pytest

import regstudio
from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.prediction.prediction_inputs import PredictionInputs, convert_table
from regstudio.project.state import Project
from regstudio.project.storage.archive import load_project, save_project
from regstudio.session.recovery import RecoverableSession, get_recovery_directory
from tests.gui.input_events import get_panel
from tests.gui.test_predict_panel import replace_text, select_value, show_page
from tests.tables import fit_run, make_dataset


@pytest.fixture
def predict_by_least_squares(homes):
    design = np.column_stack([np.ones(120), homes["area"].values, homes["age"].values])
    coefficients = np.linalg.lstsq(design, homes["price"].values)[0]
    return lambda area, age: coefficients @ [1, area, age]


@pytest.fixture
def predict_panel(qtbot, window, add_run, wait_until_idle, tmp_path):
    """The Predict tab with a typed row and a file of two rows. The file is deleted afterwards."""
    add_run(terms=("area", "age"))
    window.session.mark_saved(window.session.project, tmp_path / "homes.regstudio")
    window.commands["tab_predict"].trigger()
    wait_until_idle()
    tab, rows_path = get_panel(window, "predict"), tmp_path / "new.csv"
    assert not window.session.is_modified
    replace_text(qtbot, tab.get_page("one").controls["area"], "111")
    replace_text(qtbot, tab.get_page("one").controls["age"], "11")
    assert window.session.is_modified
    select_value(tab.level, 0.8)
    show_page(tab, "many", wait_until_idle)
    rows_path.write_text("age,area\n10,100\n20,150\n")
    tab.get_page("many").set_source(rows_path)
    wait_until_idle()
    rows_path.unlink()
    return tab


def test_rows_survive_reopening_and_appear_in_the_report(
    predict_panel, window, wait_until_idle, predict_by_least_squares, tmp_path
):
    path, expected = (
        window.session.path,
        [predict_by_least_squares(100, 10), predict_by_least_squares(150, 20)],
    )
    lower = predict_panel.get_page("many").result.predictions.lower
    window.files.save_project()
    wait_until_idle()
    window.session.open_project(Project())
    window.files.open_project(path)
    wait_until_idle()
    window.commands["tab_predict"].trigger()
    wait_until_idle()
    assert predict_panel.get_page("many").result.predictions.prediction == pytest.approx(expected)
    assert predict_panel.get_page("many").result.predictions.lower == pytest.approx(lower)
    show_page(predict_panel, "one", wait_until_idle)
    assert predict_panel.get_page("one").prediction_card.value.text() == formatting.format_number(
        predict_by_least_squares(111, 11)
    )
    assert predict_panel.level.value == 0.8 and not window.session.is_modified
    project = regstudio.open_project(path)
    project.report(tmp_path / "report.xlsx", sections=("predictions",), row_sheets=True)
    project.report(tmp_path / "report.html", sections=("predictions",))
    text = (tmp_path / "report.html").read_text("utf-8")
    assert all(
        formatting.format_number(value) in text for value in (*expected, predict_by_least_squares(111, 11))
    )


def test_autosave_includes_the_rows(predict_panel, window, qtbot, monkeypatch):
    monkeypatch.setattr(window.files.autosave, "_next_save_time", 0.0)
    qtbot.waitUntil(lambda: window.files.autosave.saved_project is window.session.project, timeout=30_000)
    (directory,) = get_recovery_directory().iterdir()
    inputs = RecoverableSession(directory, "homes", 0, None, None).load_project(Task()).prediction_inputs
    assert inputs.typed_values == {"area": "111", "age": "11"}
    assert inputs.table["area"].values.tolist() == [100, 150]


def test_clearing_can_be_undone(predict_panel, window, wait_until_idle):
    predict_panel.get_page("many").clear_button.click()
    assert predict_panel.get_page("many").result is None
    window.session.undo()
    wait_until_idle()
    assert predict_panel.get_page("many").result.rows.row_count == 2
    show_page(predict_panel, "one", wait_until_idle)
    predict_panel.get_page("one").reset_button.click()
    wait_until_idle()
    assert predict_panel.get_page("one").controls["area"].text() != "111"
    window.session.undo()
    wait_until_idle()
    assert predict_panel.get_page("one").controls["area"].text() == "111"


def test_rows_are_kept_when_a_run_cannot_predict_them(predict_panel, window, add_run, tmp_path):
    run = add_run()
    assert "'region'" in predict_panel.get_page("many").banner.text
    assert window.session.project.prediction_inputs.table.row_count == 2
    project = regstudio.api.OpenedProject(replace(window.session.project, starred_run_id=run.id))
    project.report(tmp_path / "report.html", sections=("predictions",))
    assert "cannot predict these rows" in (tmp_path / "report.html").read_text("utf-8")


def test_a_saved_column_is_converted_to_the_kind_that_the_run_expects():
    run = fit_run({"grade": ["1", "2", "x"] * 10, "y": np.arange(30.0)})
    column = convert_table(run, make_dataset(grade=[2, 1]))["grade"]
    assert [column.levels[code] for code in column.values] == ["2", "1"]


@pytest.mark.parametrize(
    "inputs",
    [
        PredictionInputs(level=95.0),
        PredictionInputs(table=Dataset(())),
        PredictionInputs(
            table=Dataset((Column("region", "categorical", np.array([5], np.int32), ("east",)),))
        ),
    ],
)
def test_invalid_prediction_inputs_are_rejected_on_opening(homes, inputs, tmp_path):
    save_project(Project(homes, prediction_inputs=inputs), tmp_path / "invalid.regstudio", Task())
    with pytest.raises(InputError, match="damaged"):
        load_project(tmp_path / "invalid.regstudio", Task())
