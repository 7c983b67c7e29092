from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

from regstudio.canvas.backends.fonts import make_font
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.request import Request
from regstudio.engine.request_edits import exclude_rows
from regstudio.gui.panels.explore.panel import ExplorePanel
from regstudio.project.state import Project

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def panel(qapp, qtbot, signals, session):
    original_font = qapp.font()
    qapp.setFont(make_font(13))
    widget = ExplorePanel(signals)
    qtbot.addWidget(widget)
    widget.resize(700, 600)
    widget.show()
    yield widget
    qapp.setFont(original_font)


@pytest.fixture
def wait_for_figure(qtbot, panel, wait_until_idle):
    """Return a function that optionally selects a view by name and returns the displayed figure."""

    def get_figure(view=None):
        if view:
            qtbot.mouseClick(panel.views.buttons[view], LEFT)
        wait_until_idle()
        qtbot.waitUntil(lambda: panel.card.view.is_ready or not panel.card.isVisible())
        return panel.card.view.figure if panel.card.isVisible() else None

    return get_figure


def select_option(panel, field, text):
    combo_box = panel.controls.combo_boxes[field]
    assert combo_box.isVisible()
    combo_box.setCurrentText(text)
    combo_box.activated.emit(combo_box.currentIndex())


def get_panel_center(panel, index):
    box = panel.card.view.item.rendered.panels[index].frame.box
    return QPoint(round(box.left + box.width / 2), round(box.top + box.height / 2))


def test_every_view_draws_and_fits_a_small_window(panel, wait_for_figure):
    for view in ("matrix", "heatmap", "target", "scatter", "histograms", "boxes"):
        assert wait_for_figure(view).panels
        assert panel.width() == 700
    assert wait_for_figure("missing") is None and panel.empty_state.isVisible()
    wait_for_figure("summary")
    assert [table.title for table in panel.summary.blocks] == ["Numbers", "Categories and text"]


def test_a_click_on_a_cell_opens_the_pair_large(qtbot, panel, wait_for_figure):
    wait_for_figure()
    qtbot.mouseClick(panel.card.view.viewport.viewport(), LEFT, pos=get_panel_center(panel, 7))
    assert wait_for_figure().title == "price against age"
    assert (panel.views.value, panel.controls.combo_boxes["x"].value) == ("scatter", "age")


def test_the_controls_change_the_figure(qtbot, panel, wait_for_figure):
    wait_for_figure("scatter")
    select_option(panel, "color_by", "region")
    wait_for_figure()
    qtbot.mouseClick(panel.controls.checkboxes["per_group"], LEFT, pos=QPoint(8, 8))
    assert [mark.color for mark in wait_for_figure().panels[0].marks] == [0, 1, 2, 0, 1, 2]
    wait_for_figure("heatmap")
    select_option(panel, "method", "Spearman")
    assert "Spearman" in wait_for_figure().title
    qtbot.mouseClick(panel.controls.picker, LEFT)
    panel.controls.picker.list_widget.item(0).setCheckState(Qt.CheckState.Unchecked)
    assert wait_for_figure().panels[0].x.categories == ("price", "age")
    panel.controls.picker.popup.hide()


def test_selection_syncs_both_ways_and_excluded_rows_are_hidden(qtbot, panel, wait_for_figure, session):
    points = wait_for_figure("scatter").panels[0].marks[0]
    frame = panel.card.view.item.rendered.panels[0].frame
    row = int(points.y.argmax())
    position = QPoint(round(frame.x.to_pixel(points.x[row])), round(frame.y.to_pixel(points.y[row])))
    qtbot.mouseClick(panel.card.view.viewport.viewport(), LEFT, pos=position)
    assert session.selection.tolist() == [row]
    session.select_rows(np.array([3, 5]))
    assert panel.card.view.item.current_scene.selection.rows.tolist() == [3, 5]
    session.edit_draft("Exclude", exclude_rows(session.draft, [3, 5]))
    assert set(range(120)) - set(wait_for_figure().panels[0].marks[0].rows.tolist()) == {3, 5}


def test_hundreds_of_columns_are_ordered_by_correlation(qtbot, panel, wait_for_figure, session):
    values = np.random.default_rng(0).normal(size=(300, 80))
    columns = [Column(f"c{index}", "numeric", column_values) for index, column_values in enumerate(values)]
    session.open_project(
        Project(Dataset((*columns, Column("y", "numeric", -values[217]))), Request(target="y"))
    )
    figure = wait_for_figure("target")
    assert figure.panels[0].x.title == "c217" and "of 300" in figure.caption
    qtbot.mouseClick(panel.controls.next_button, LEFT)
    assert "13 to 24" in wait_for_figure().caption
    session.edit_draft("Target", replace(session.draft, target=""))
    assert wait_for_figure() is None
