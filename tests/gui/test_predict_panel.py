import csv

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.readers import read_text
from regstudio.engine.prediction.predict import predict
from regstudio.engine.request import Request
from regstudio.gui.panels.predict.panel import PredictPanel
from regstudio.project.state import Project
from tests.gui.input_events import click_button
from tests.tables import make_dataset


@pytest.fixture
def panel(qtbot, signals):
    widget = PredictPanel(signals)
    qtbot.addWidget(widget)
    widget.resize(730, 600)
    widget.show()
    return widget


@pytest.fixture
def expected_prediction(panel, add_run):
    """Evaluate the displayed run's equation for rows in the east region."""
    state = add_run().fitted.state
    return lambda area, age: float(state["intercept"] + state["coef"][:2] @ [area, age])


def replace_text(qtbot, line_edit, text):
    line_edit.selectAll()
    qtbot.keyClick(line_edit, Qt.Key.Key_Delete)
    qtbot.keyClicks(line_edit, text)


def select_value(combo_box, value):
    combo_box.set_value(value)
    combo_box.activated.emit(combo_box.currentIndex())


def show_page(panel, page, wait_until_idle):
    panel.views.buttons[page].click()
    wait_until_idle()


def test_a_typed_row_is_predicted_and_explained(qtbot, panel, expected_prediction, wait_until_idle):
    page = panel.get_page("one")
    replace_text(qtbot, page.controls["area"], "100")
    replace_text(qtbot, page.controls["age"], "10")
    select_value(page.controls["region"], "east")
    qtbot.waitUntil(
        lambda: page.prediction_card.value.text() == formatting.format_number(expected_prediction(100, 10))
    )
    wait_until_idle()
    assert page.prediction_card.bounds.text().startswith("95 % interval")
    assert any("area = 100" in name for name in page.explanation.view.blocks[0].panels[0].y.categories)
    assert (
        "Exact 95 %" in panel.coverage_label.text()
        and "of 120 out-of-fold rows" in panel.coverage_label.text()
    )


@pytest.mark.parametrize(
    ("text", "note"), [("", "'area' is missing"), ("lots", "No prediction"), ("900", "outside the training")]
)
def test_an_invalid_typed_value_shows_a_note(qtbot, panel, expected_prediction, text, note):
    replace_text(qtbot, panel.get_page("one").controls["area"], text)
    qtbot.waitUntil(lambda: note in panel.get_page("one").prediction_card.note.text())
    assert (panel.get_page("one").prediction_card.value.text() == formatting.MISSING) == (text != "900")


def test_the_interval_and_the_run_can_change_under_typed_values(
    qtbot, panel, expected_prediction, add_run, wait_until_idle
):
    replace_text(qtbot, panel.get_page("one").controls["area"], "77")
    select_value(panel.level, 0.8)
    select_value(panel.method, "conformal")
    wait_until_idle()
    assert "Conformal 80 %" in panel.coverage_label.text()
    add_run(model="tree", terms=("area",))
    assert panel.coverage_label.text().startswith("Decision tree")
    assert {name: box.text() for name, box in panel.get_page("one").controls.items()} == {"area": "77"}


def test_a_typed_weight_sets_the_interval_on_both_pages(qtbot, panel, add_run, wait_until_idle):
    run = add_run(terms=("area",), weights="age")
    area = float(panel.get_page("one").controls["area"].text())
    result = predict(run, make_dataset(area=[area] * 2, age=[np.nan, 2]), 0.95, Task())
    unweighted_upper, weighted_upper = (formatting.format_number(upper) for upper in result.upper)
    assert unweighted_upper != weighted_upper and panel.get_page(
        "one"
    ).prediction_card.bounds.text().endswith(unweighted_upper)
    replace_text(qtbot, panel.get_page("one").controls["age"], "2")
    qtbot.waitUntil(lambda: panel.get_page("one").prediction_card.bounds.text().endswith(weighted_upper))
    show_page(panel, "what_if", wait_until_idle)
    assert panel.get_page("what_if").prediction_card.bounds.text().endswith(unweighted_upper)
    replace_text(qtbot, panel.get_page("what_if").weight_edit, "2")
    qtbot.waitUntil(lambda: panel.get_page("what_if").prediction_card.bounds.text().endswith(weighted_upper))


def test_pasted_rows_are_predicted_explained_and_exported(
    panel, expected_prediction, wait_until_idle, signals, tmp_path
):
    show_page(panel, "many", wait_until_idle)
    page = panel.get_page("many")
    QGuiApplication.clipboard().setText("region\tage\tarea\neast\t10\t100\nwest\t10\t100\neast\t20\t150\n")
    page.paste_button.click()
    wait_until_idle()
    assert "Predicted 2 rows. 1 more could not be" in page.banner.text
    page.table.view.selectRow(2)
    wait_until_idle()
    assert "row 3" in page.explanation.view.blocks[0].title
    page.export_button.click()
    dialog = panel.findChild(QFileDialog)
    dialog.fileSelected.emit(str(tmp_path / "out.csv"))
    dialog.close()
    wait_until_idle()
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert float(rows[2]["prediction"]) == pytest.approx(expected_prediction(150, 20))
    assert rows[1]["prediction"] == "" and "not seen in training" in rows[1]["note"]
    assert signals.session.project.prediction_inputs.table.row_count == 3
    signals.session.open_project(Project())
    assert page.result is None


def test_a_file_missing_a_column_shows_an_inline_error(panel, expected_prediction, wait_until_idle, tmp_path):
    show_page(panel, "many", wait_until_idle)
    (tmp_path / "new.csv").write_text("area,region\n100,east\n")
    panel.get_page("many").open_button.click()
    dialog = panel.findChild(QFileDialog)
    dialog.fileSelected.emit(str(tmp_path / "new.csv"))
    dialog.close()
    wait_until_idle()
    assert (
        "'age'" in panel.get_page("many").banner.text and not panel.get_page("many").export_button.isEnabled()
    )


def test_what_if_shows_the_last_value_of_a_drag(qtbot, panel, expected_prediction, wait_until_idle):
    show_page(panel, "what_if", wait_until_idle)
    page = panel.get_page("what_if")
    area, age, region = page.sliders.values()
    select_value(region.combo_box, 0)
    replace_text(qtbot, age.line_edit, "12\r")
    for position in range(0, 100, 7):
        area.slider.setValue(position)
    wait_until_idle()
    assert page.prediction_card.value.text() == formatting.format_number(
        expected_prediction(float(area.line_edit.text()), 12)
    )
    line = page.card.view.figure.panels[0].marks[1]
    assert line.y == pytest.approx([expected_prediction(x, 12) for x in line.x])


def test_goal_seek_changes_only_the_checked_predictors(qtbot, panel, expected_prediction, wait_until_idle):
    show_page(panel, "what_if", wait_until_idle)
    page = panel.get_page("what_if")
    area, age, region = page.sliders.values()
    select_value(region.combo_box, 0)
    for slider in (age, region):
        slider.free_checkbox.click()
    fixed_text = age.line_edit.text()
    replace_text(qtbot, page.goal_edit, "350\r")
    wait_until_idle()
    assert expected_prediction(float(area.line_edit.text()), float(fixed_text)) == pytest.approx(
        350, abs=0.05
    )
    assert age.line_edit.text() == fixed_text
    assert page.status_label.text().startswith("Reached by changing 1 predictor")
    replace_text(qtbot, page.goal_edit, "9000\r")
    wait_until_idle()
    assert page.status_label.text().startswith("Not reached")


def test_the_surface_follows_the_chosen_pair(panel, expected_prediction, wait_until_idle):
    show_page(panel, "surface", wait_until_idle)
    select_value(panel.get_page("surface").second_combo, "region")
    wait_until_idle()
    surface = panel.get_page("surface").blocks.view.blocks[0].panels[0]
    assert (surface.x.title, surface.y.categories) == ("area", ("east", "north", "south"))


def test_every_page_supports_dates_and_a_binary_target(panel, signals, add_run, wait_until_idle):
    lines = (
        f"2024-{1 + n % 12:02}-{1 + n % 28:02},{'yes' if n % 12 + n % 7 > 8 else 'no'}" for n in range(90)
    )
    signals.session.open_project(Project(read_text("day,sold\n" + "\n".join(lines)), Request("sold")))
    add_run(model="glm", params={"family": "binomial"})
    assert panel.get_page("one").controls["day"].text().startswith("2024-")
    assert "interval of the probability" in panel.coverage_label.text() and not panel.method.isEnabled()
    show_page(panel, "what_if", wait_until_idle)
    assert (
        panel.get_page("what_if").prediction_card.value.text()
        == panel.get_page("one").prediction_card.value.text()
        != formatting.MISSING
    )
    card = panel.get_page("what_if").prediction_card
    expected_class = "yes" if float(card.value.text()) >= 0.5 else "no"
    assert (
        card.title.text() == f"Probability of sold = yes · predicted class {expected_class} at threshold 0.5"
    )
    show_page(panel, "surface", wait_until_idle)
    assert panel.get_page("surface").blocks.view.blocks[0].panels[0].x.dates


def test_every_one_of_many_predictors_gets_a_slider_with_its_value(panel, signals, add_run, wait_until_idle):
    columns = dict(
        zip(["y", *map("x{}".format, range(45))], np.random.default_rng(0).normal(size=(46, 90)), strict=True)
    )
    signals.session.open_project(Project(make_dataset(**columns), Request(target="y")))
    add_run(model="ridge")
    show_page(panel, "what_if", wait_until_idle)
    sliders = panel.get_page("what_if").sliders.values()
    assert [slider.name for slider in sliders] == list(columns)[1:]
    assert all(slider.isVisible() and slider.line_edit.text() for slider in sliders)


def test_unpredicted_incomplete_rows_offer_a_refit(panel, add_run, wait_until_idle):
    add_run()
    show_page(panel, "many", wait_until_idle)
    page = panel.get_page("many")
    page.set_source("region\tage\tarea\neast\t10\t100\neast\t\t150\n")
    wait_until_idle()
    assert "1 more could not be" in page.banner.text
    click_button(page.banner, "Keep incomplete rows")
    wait_until_idle()
    assert page.banner.text.startswith("Predicted 2 rows. 1 of them had missing values")


def test_similar_labels_in_an_unused_column_raise_no_warning(panel, add_run, wait_until_idle):
    add_run()
    show_page(panel, "many", wait_until_idle)
    rows = "".join(f"east\t10\t100\t{job}\n" for job in ("care giver", "caregiver") * 5)
    panel.get_page("many").set_source(f"region\tage\tarea\tjob\n{rows}")
    wait_until_idle()
    assert [note.code for note in panel.get_page("many").result.rows.notes] == ["similar_labels"]
    assert panel.get_page("many").banner.text == "Predicted 10 rows."
