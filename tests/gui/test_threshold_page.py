import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from sklearn.metrics import confusion_matrix, recall_score

import regstudio
from regstudio.core.task import Task
from regstudio.engine.request import Request
from regstudio.gui.panels.model.chooser import ModelChooser
from regstudio.gui.panels.predict.panel import PredictPanel
from regstudio.project.state import Project
from regstudio.project.storage.archive import load_project, save_project
from regstudio.report.threshold import describe_decision
from regstudio.session.draft import has_same_data
from tests.binary_tables import make_binary_columns
from tests.tables import make_dataset

CELL_NAMES = ("true_negatives", "false_positives", "false_negatives", "true_positives")


@pytest.fixture
def panel(qtbot, signals):
    widget = PredictPanel(signals)
    qtbot.addWidget(widget)
    widget.resize(730, 600)
    widget.show()
    return widget


@pytest.fixture
def binary_run(session, add_run):
    columns = make_binary_columns()
    dataset = make_dataset(**columns | {"y": np.where(columns["y"], "yes", "no")})
    session.open_project(Project(dataset, Request(target="y", model="glm")))
    return add_run()


@pytest.fixture
def page(panel, binary_run, wait_until_idle):
    panel.views.buttons["threshold"].click()
    wait_until_idle()
    return panel.get_page("threshold")


def assert_shows_matrix(page, run, threshold):
    classes = run.cv_predicted[0] >= threshold
    counts = [int(page.value_labels[name].text()) for name in CELL_NAMES]
    assert counts == confusion_matrix(run.observed, classes).ravel().tolist()
    assert page.value_labels["sensitivity"].text() == f"{100 * recall_score(run.observed, classes):.1f} %"


def test_a_drag_updates_the_matrix_and_saves_on_release(page, session, binary_run, wait_until_idle):
    page.slider.setSliderDown(True)
    page.slider.setValue(200)
    assert_shows_matrix(page, binary_run, 0.2)
    assert session.run.request.threshold == 0.5
    page.slider.setSliderDown(False)
    wait_until_idle()
    assert session.run.request.threshold == session.draft.threshold == 0.2
    assert has_same_data(session.run, session.draft_preview) and page.isVisible()
    session.undo()
    wait_until_idle()
    assert page.spin_box.value() == 0.5
    assert_shows_matrix(page, binary_run, 0.5)


def test_costs_choose_the_threshold(page, session, binary_run, wait_until_idle):
    page.false_negative_cost.setValue(9)
    page.minimize_button.click()
    wait_until_idle()
    # The Bayes threshold is 1 / (1 + 9).
    assert session.run.request.threshold == pytest.approx(0.1, abs=0.08)
    assert_shows_matrix(page, binary_run, session.run.request.threshold)


def test_a_button_uses_a_cost_that_is_still_being_typed(qtbot, panel, page, session, wait_until_idle):
    panel.activateWindow()
    page.false_negative_cost.setFocus()
    qtbot.waitUntil(page.false_negative_cost.hasFocus)
    page.false_negative_cost.selectAll()
    qtbot.keyClicks(page.false_negative_cost, "9")
    page.minimize_button.click()
    wait_until_idle()
    assert session.run.request.threshold == pytest.approx(0.1, abs=0.08)


def test_costs_are_saved_reported_and_undone(page, session, binary_run, wait_until_idle, tmp_path):
    page.false_negative_cost.setValue(9)
    wait_until_idle()
    save_project(session.project, tmp_path / "costs.regstudio", Task())
    inputs = load_project(tmp_path / "costs.regstudio", Task()).prediction_inputs
    _, false_positives, false_negatives, _ = confusion_matrix(
        binary_run.observed, binary_run.cv_predicted[0] >= 0.5
    ).ravel()
    expected = f"{(false_positives + 9 * false_negatives) / len(binary_run.observed):.3g}"
    assert expected in page.cost_label.text()
    assert f"negative 9, the cost per row is {expected}" in describe_decision(binary_run, inputs, Task())
    session.undo()
    wait_until_idle()
    assert page.false_negative_cost.value() == 1


def test_the_threshold_is_saved_and_sets_the_predicted_class(page, session, wait_until_idle, tmp_path):
    page.spin_box.setValue(0.25)
    wait_until_idle()
    save_project(session.project, tmp_path / "binary.regstudio", Task())
    rows = pd.DataFrame(make_binary_columns(seed=1)).drop(columns="y")
    predictions = regstudio.open_project(tmp_path / "binary.regstudio").best.predict(rows)
    assert list(predictions["predicted_class"]) == list(
        np.where(predictions["prediction"] >= 0.25, "yes", "no")
    )


def test_a_continuous_run_has_no_threshold_page(panel, page, session, homes, add_run):
    session.open_project(Project(homes, Request(target="price")))
    add_run()
    assert "threshold" not in panel.views.buttons and not page.isVisible()


def test_the_chooser_lists_probability_models_and_finds_logistic(qtbot, signals, binary_run, wait_until_idle):
    chooser = ModelChooser(signals)
    qtbot.addWidget(chooser)
    chooser.show()
    chooser.list_widget.setCurrentItem(chooser.items["forest"])
    wait_until_idle()
    assert chooser.items["ols"].isHidden() and not chooser.items["boosting"].isHidden()
    qtbot.keyClicks(chooser.search_edit, "logistic")
    assert chooser.items["glm"].text().strip() == "Logistic regression"
    qtbot.keyClick(chooser.search_edit, Qt.Key.Key_Return)
    assert signals.session.draft.model == "glm"


def test_the_interval_level_is_disabled_without_intervals(panel, binary_run, add_run):
    assert panel.level.isEnabled()
    add_run(model="tree", params={})
    assert not panel.level.isEnabled()
