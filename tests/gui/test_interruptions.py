"""User actions that interrupt an operation in progress."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtWidgets import QLineEdit, QMessageBox

from regstudio.canvas.widgets.hit_testing import has_row_indices
from regstudio.core import limits
from regstudio.data.dataset import Dataset
from regstudio.gui.widgets.blocks import BlocksView
from regstudio.gui.widgets.tables import TableCard, TableView
from regstudio.plots.figure import Figure
from regstudio.report.document import Field, Table
from tests.gui.input_events import click_widget, get_panel, type_into


def truncate_dataset(session, row_count):
    truncated = Dataset(tuple(column.take(np.arange(row_count)) for column in session.dataset.columns))
    session.edit_project("Change reading options", replace(session.project, dataset=truncated))


def has_row_links(view):
    return any(
        has_row_indices(figure_panel)
        for block in view.blocks
        if isinstance(block, Figure)
        for figure_panel in block.panels
    )


def test_fit_takes_a_formula_that_is_still_being_typed(window, session, wait_until_idle):
    click_widget(window.workspace.data_panel.formula_section.header)
    type_into(window.workspace.data_panel.formula.editor, "price ~ log(area) + age ", press_enter=False)
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    assert set(session.run.request.terms) == {"log(area)", "age"}


def test_fit_takes_a_cell_that_is_still_being_typed(window, session, qtbot):
    view = get_panel(window, "table").view
    view.edit(view.model().index(0, 3))
    type_into(view.findChild(QLineEdit), "1234", press_enter=False)
    click_widget(window.tool_buttons["fit"])
    qtbot.waitUntil(lambda: session.run is not None, timeout=60_000)
    assert session.run.observed[0] == 1234


def test_a_fit_does_not_outlive_a_new_reading_of_the_file(window, session, wait_until_idle):
    click_widget(window.tool_buttons["fit"])
    truncate_dataset(session, 30)
    wait_until_idle()
    assert not session.project.runs


def test_rows_of_an_earlier_table_cannot_be_selected(session):
    truncate_dataset(session, 30)
    session.select_rows(np.array([5, 100]))
    assert not len(session.selection)


@pytest.mark.parametrize("tab", ["result", "compare"])
def test_a_run_of_an_earlier_table_is_not_linked_to_this_one(window, add_run, session, wait_until_idle, tab):
    add_run()
    window.commands[f"tab_{tab}"].trigger()
    wait_until_idle()
    tab_panel = get_panel(window, tab)
    if tab == "compare":
        click_widget(tab_panel.pill_bar.buttons["fits"])
        wait_until_idle()
    view = (tab_panel.sections["overview"] if tab == "result" else tab_panel.details).view
    truncate_dataset(session, 30)
    wait_until_idle()
    assert view.blocks and not has_row_links(view)
    assert tab == "compare" or not tab_panel.checks_card.isEnabled()
    session.undo()
    wait_until_idle()
    assert has_row_links(view)


def test_edits_made_while_a_table_is_read_are_not_lost(window, session, homes, wait_until_idle, tmp_path):
    (tmp_path / "other.csv").write_text("x,y\n1,2\n2,4.1\n3,5.9\n4,8\n")
    window.open_actions.open_path(tmp_path / "other.csv")
    session.edit_draft("Change", replace(session.draft, seed=1))
    wait_until_idle()
    assert session.dataset is homes and window.findChild(QMessageBox).isVisible()


def test_undo_restores_an_evicted_run(window, add_run, session, wait_until_idle, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RUNS", 1)
    first = add_run(seed=1)
    click_widget(window.tool_buttons["fit"])
    wait_until_idle()
    assert first not in session.project.runs
    click_widget(window.tool_buttons["undo"])
    assert session.project.runs == (first,)


def test_blocks_can_be_resized_while_they_are_filled(signals, qtbot, monkeypatch):
    qtbot.addWidget(view := BlocksView(signals))
    view.show()
    monkeypatch.setattr(TableCard, "set_block", lambda card, block: view.resize(view.width() + 20, 400))
    view.set_blocks([Table(name, "", (), ()) for name in "ab"])
    assert view.find_table("a").isVisible() and view.find_table("b").isVisible()


def test_a_table_that_scrolled_takes_one_with_fewer_columns(qtbot):
    def make_table(column_count, row_count):
        return Table(
            "t", "", tuple(Field(f"c{n}") for n in range(column_count)), [[1.0] * column_count] * row_count
        )

    qtbot.addWidget(view := TableView())
    view.set_table(make_table(6, 200))
    view.show()
    qtbot.wait(5)
    view.table_model.modelReset.connect(lambda: view.resize(view.width() + 20, view.height()))
    view.set_table(make_table(2, 1))
    assert view.horizontalHeader().count() == 2
