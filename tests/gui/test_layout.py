"""Layout rules that hold on every page at 1280 x 720, the smallest supported window size."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractScrollArea,
    QComboBox,
    QDialog,
    QScrollArea,
    QStyle,
    QStyleOptionComboBox,
)

from regstudio.gui.widgets.controls import PillBar
from regstudio.gui.widgets.figures import FigureCard
from regstudio.gui.widgets.tables import TableCard, TableView
from regstudio.project.state import Project
from regstudio.report.document import Field, Table
from tests.gui.input_events import click_row, click_widget, get_panel


def list_visible(parent, widget_type):
    return [widget for widget in parent.findChildren(widget_type) if widget.isVisible()]


def find_scroll_area(widget):
    while (widget := widget.parentWidget()) and not isinstance(widget, QScrollArea):
        pass
    return widget


def is_scrolling(area):
    has_scroll_bar = area.verticalScrollBarPolicy() != Qt.ScrollBarPolicy.ScrollBarAlwaysOff
    return has_scroll_bar and area.verticalScrollBar().maximum() > 0


def measure_text_field(combo_box):
    option = QStyleOptionComboBox()
    combo_box.initStyleOption(option)
    field = QStyle.SubControl.SC_ComboBoxEditField
    return (
        combo_box.style().subControlRect(QStyle.ComplexControl.CC_ComboBox, option, field, combo_box).width()
    )


def list_layout_faults(window):
    faults = [] if window.size().toTuple() == (1280, 720) else [f"the window grew to {window.size()}"]
    for area in list_visible(window, QAbstractScrollArea):
        if is_scrolling(area) and find_scroll_area(area):
            faults.append(f"{type(area).__name__} '{area.accessibleName()}' scrolls inside a scroll area")
        if isinstance(area, QScrollArea) and area.widget().width() > area.viewport().width():
            faults.append(f"a scroll area in {type(area.parentWidget()).__name__} clips its right edge")
    for combo_box in list_visible(window, QComboBox):
        if combo_box.fontMetrics().horizontalAdvance(combo_box.currentText()) > measure_text_field(combo_box):
            faults.append(f"the option '{combo_box.currentText()}' is clipped")
    for button in list_visible(window, QAbstractButton):
        if button.text() and button.width() < button.minimumSizeHint().width():
            faults.append(f"the button '{button.text()}' is clipped")
    for card in list_visible(window, FigureCard):
        figure, area = card.view.figure, find_scroll_area(card)
        # A plot with a row per category may be taller than the viewport, as may a grid of plots.
        is_single_plot = figure and len(figure.panels) == 1 and not figure.panels[0].y.categories
        if is_single_plot and area and card.height() > area.viewport().height():
            faults.append(f"the plot '{figure.title}' and its x axis do not fit in the viewport")
    return faults


def assert_layout(qtbot, window, page=""):
    def assert_no_faults():
        assert list_layout_faults(window) == [], page

    # Nested layouts settle over several iterations of the event loop.
    qtbot.wait(20)
    qtbot.waitUntil(assert_no_faults, timeout=3000)


def visit_pages(window, wait_until_idle, tabs):
    """Show each page of `tabs` in turn, and yield its name."""
    for tab in tabs:
        window.commands[f"tab_{tab}"].trigger()
        wait_until_idle()
        pill_bars = list_visible(get_panel(window, tab), PillBar)
        for key in list(pill_bars[0].buttons) if pill_bars else [None]:
            if key:
                pill_bars[0].buttons[key].click()
                wait_until_idle()
            yield f"{tab}/{key}"


@pytest.mark.parametrize("sample_id", ["assay", "recovery", "retention"])
def test_every_page_follows_the_layout_rules(qtbot, window, wait_until_idle, sample_id):
    window.open_actions.open_sample(sample_id)
    wait_until_idle()
    workspace = window.workspace
    for section in (workspace.data_panel.formula_section, workspace.model_panel.validate_section):
        section.set_expanded(True)
    window.commands["fit"].trigger()
    pages = visit_pages(window, wait_until_idle, ("table", "result", "predict"))
    for page in pages:
        assert_layout(qtbot, window, page)


def test_data_panel_fits_many_columns_a_long_formula_and_missing_values(
    qtbot, window, wait_until_idle, homes
):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((25, 120)) < 0.005, np.nan, rng.normal(size=(25, 120)))
    extra = [replace(homes["age"], name=f"measurement_{i}", values=row) for i, row in enumerate(values)]
    draft = replace(window.session.draft, target="price", na_action="multiple", cluster=("region",))
    window.session.open_project(Project(replace(homes, columns=(*homes.columns, *extra)), draft))
    wait_until_idle()
    panel = window.workspace.data_panel
    for section in (panel.formula_section, panel.prepare_section):
        click_widget(section.header)
        wait_until_idle()
    assert is_scrolling(panel.predictors) and panel.formula.editor.document().size().height() > 10
    assert_layout(qtbot, window)
    assert panel.formula.editor.verticalScrollBar().maximum() == 0


def test_leaderboard_shows_every_row_without_scrolling(qtbot, window, add_run, wait_until_idle):
    runs = [add_run(model="knn", params={"n_neighbors": count}) for count in range(1, 19)]
    window.commands["tab_compare"].trigger()
    wait_until_idle()
    assert_layout(qtbot, window)
    view = get_panel(window, "compare").table.view
    assert len(view.table.rows) == len(runs) and view.verticalScrollBar().maximum() == 0


def test_long_table_is_paged_and_opens_in_a_dialog(qtbot, signals):
    card = TableCard(signals, max_rows=8)
    qtbot.addWidget(card)
    card.set_block(Table("numbers", "Numbers", (Field("Number"),), [(float(i),) for i in range(20)]))
    card.show()
    qtbot.waitExposed(card)
    labels = [card.page_label.text()]
    while card.next_button.isEnabled():
        click_widget(card.next_button)
        labels.append(card.page_label.text())
    assert labels == ["1 to 8 of 20", "9 to 16 of 20", "13 to 20 of 20"]
    click_widget(card.show_all_button)
    click_row(card.findChild(QDialog).findChild(TableView), 1)
    assert card.view.selected_rows == [1]
