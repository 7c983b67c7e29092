from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QToolButton

from regstudio.data.dataset import Column, Dataset
from regstudio.data.readers import read_text
from regstudio.data.steps import Step
from regstudio.engine.request import Request
from regstudio.gui.panels.data.panel import DataPanel
from regstudio.gui.prepare.dialogs import RequestEditDialog
from regstudio.project.state import Project
from tests.gui.input_events import LEFT, choose_menu_item, select_option


@pytest.fixture
def panel(qtbot, signals, session, wait_until_idle):
    widget = DataPanel(signals)
    qtbot.addWidget(widget)
    widget.resize(270, 900)
    widget.show()
    widget.formula_section.set_expanded(True)
    widget.prepare_section.set_expanded(True)
    wait_until_idle()
    return widget


@pytest.fixture
def click_column(qtbot, panel, wait_until_idle):
    """Click a column's checkbox, or open its menu and select the given items."""

    def click_entry(title, *items):
        view = panel.predictors
        rect = view.visualRect(view.model().index([entry.title for entry in view.entries].index(title)))
        qtbot.mouseClick(
            view.viewport(), LEFT, pos=QPoint(rect.right() - 8 if items else 12, rect.center().y())
        )
        if items:
            choose_menu_item(*items)
        wait_until_idle()

    return click_entry


@pytest.fixture
def get_dialog(panel):
    return lambda: next(dialog for dialog in panel.findChildren(RequestEditDialog) if dialog.isVisible())


@pytest.fixture
def apply_dialog(qtbot, get_dialog, wait_until_idle):
    def click_apply():
        qtbot.mouseClick(get_dialog().apply_button, LEFT)
        wait_until_idle()

    return click_apply


@pytest.fixture
def messy_table(panel, session, wait_until_idle):
    rows = (f"{n},{n % 5 or ''},2024-{n % 12 + 1}-05,{n % 4},{n * n % 17}\n" for n in range(40))
    session.open_project(Project(read_text("id,R&D <b>,day,zeros,y\n" + "".join(rows)), Request(target="y")))
    wait_until_idle()


def test_checkboxes_and_the_formula_stay_in_sync(qtbot, panel, session, click_column, wait_until_idle):
    box = panel.formula.editor
    click_column("age")
    assert (session.draft.terms, box.text) == (("area", "region"), "price ~ area + region")
    click_column("age")
    assert session.draft.terms is None
    box.setPlainText("sqrt(price) ~ log(area) + age")
    qtbot.keyClick(box, Qt.Key.Key_Return)
    wait_until_idle()
    assert [entry.title for entry in panel.predictors.entries if entry.is_checked] == ["log(area)", "age"]
    assert panel.transform_label.text() == "Square root"
    click_column("log(area)")
    assert box.text == "sqrt(price) ~ age"


def test_an_invalid_formula_is_kept_and_shows_its_error(qtbot, panel, session, wait_until_idle):
    panel.formula.editor.setPlainText("price ~ aera")
    qtbot.keyClick(panel.formula.editor, Qt.Key.Key_Return)
    wait_until_idle()
    assert "Did you mean 'area'" in panel.formula.banner.text
    assert (panel.formula.editor.text, session.draft.terms) == ("price ~ aera", None)


def test_completion_quotes_any_name(qtbot, panel, messy_table):
    box = panel.formula.editor
    box.clear()
    qtbot.keyClicks(box, "y ~ r")
    qtbot.keyClick(box.completer.popup(), Qt.Key.Key_Return)
    assert box.text == "y ~ `R&D <b>`"


def test_the_target_swaps_with_a_predictor(qtbot, panel, session, wait_until_idle):
    select_option(panel.target, "age")
    wait_until_idle()
    assert panel.formula.editor.text == "age ~ area + region + price"
    qtbot.mouseClick(panel.target_button, LEFT)
    choose_menu_item("Transform", "Box-Cox")
    wait_until_idle()
    assert session.draft.target_transform == "boxcox"
    assert panel.retransform.isVisibleTo(panel) and session.draft.retransform == "mean"
    qtbot.keyClick(panel.retransform, Qt.Key.Key_Down)
    wait_until_idle()
    assert session.draft.retransform == "median"


def test_left_out_rows_and_columns_are_counted_and_named(panel, messy_table, click_column):
    assert panel.row_usage.dropped_label.text() == "32 used, 8 left out:\nmissing R&D <b>"
    assert panel.row_usage.kept_label.isVisible()
    assert panel.row_usage.kept_label.text() == "Compare all keeps incomplete rows"
    assert (panel.predictors.entries[0].tag, panel.predictors.entries[0].is_checked) == ("identifier", False)
    click_column("R&D <b>", "Missing values", "Fill with the median")
    assert not panel.row_usage.dropped_label.isVisible()
    click_column("R&D <b>", "Missing values", "As set under Incomplete rows")
    assert panel.row_usage.dropped_label.isVisible()


def test_incomplete_rows_follow_the_control_and_the_model(
    qtbot, panel, session, messy_table, wait_until_idle
):
    usage = panel.row_usage
    session.edit_draft("Change model", replace(session.draft, model="ridge"))
    wait_until_idle()
    assert usage.kept_label.text() == "All 40 used, 8 of them incomplete"
    assert usage.kept_label.isVisible() and not usage.dropped_label.isVisible()
    qtbot.keyClick(usage.na_action, Qt.Key.Key_Down)
    wait_until_idle()
    assert session.draft.na_action == "drop"
    assert usage.dropped_label.isVisible() and not usage.kept_label.isVisible()


def test_a_log_of_zero_says_what_to_do(panel, messy_table, click_column):
    click_column("zeros", "Transform", "Logarithm")
    assert "yeojohnson" in panel.error_banner.text
    click_column("zeros", "Transform", "Yeo-Johnson")
    assert not panel.error_banner.isVisible()


def test_date_parts_types_and_roles(panel, session, messy_table, click_column):
    click_column("day", "Date parts", "Month")
    click_column("zeros", "Type", "Category")
    click_column("id", "Role", "Weights")
    assert session.draft_preview.table["day month"].levels[0] == "Jan"
    assert session.draft_preview.table["zeros"].levels == ("0", "1", "2", "3")
    assert (session.draft.weights, list(panel.roles.remove_buttons)) == ("id", [("weights", "id")])
    click_column("id", "Role", "Frequency (cases per row)")
    assert (session.draft.weights, session.draft.frequency) == (None, "id")
    click_column("id", "Role", "Time (the order of the rows)")
    assert list(panel.roles.remove_buttons) == [("frequency", "id"), ("time", "id")]
    click_column("id", "Role", "Time (the order of the rows)")
    assert (session.draft.time, list(panel.roles.remove_buttons)) == (None, [("frequency", "id")])


@pytest.mark.parametrize(
    ("name", "item", "terms", "steps"),
    [
        ("area", "Powers…", ("area", "age", "region", "area^2"), ()),
        ("area", "Spline…", ("age", "region", "spline(area, 4)"), ()),
        ("age", "Interaction…", ("area", "age", "region", "age:area"), ()),
        ("age", "Clip extreme values…", None, (Step("clip", "age", 1),)),
        ("region", "Pool rare levels…", None, (Step("pool", "region", 6),)),
        ("region", "Reference level…", None, (Step("reference", "region", "east"),)),
        ("region", "Filter rows…", None, (Step("filter", value='region == "east"'),)),
    ],
)
def test_every_dialog_applies_an_undoable_edit(session, click_column, apply_dialog, name, item, terms, steps):
    before = session.draft
    click_column(name, item)
    apply_dialog()
    assert session.draft == replace(before, terms=terms, steps=steps)
    assert session.draft_preview.error_message is None
    session.undo()
    assert session.draft == before


def test_a_dialog_stays_open_until_its_step_applies(
    qtbot, panel, session, click_column, get_dialog, apply_dialog, wait_until_idle
):
    click_column("age", "Rename…")
    qtbot.keyClicks(get_dialog().controls["Name"], "area")
    apply_dialog()
    assert "already" in get_dialog().banner.text
    get_dialog().controls["Name"].setText("years old")
    apply_dialog()
    assert panel.formula.editor.text == "price ~ area + `years old` + region"
    remove_button = next(
        button for button in panel.findChildren(QToolButton) if button.accessibleName() == "Remove step 1"
    )
    qtbot.mouseClick(remove_button, LEFT)
    wait_until_idle()
    assert session.draft.steps == ()


@pytest.mark.parametrize(("expression", "is_checked"), [("area / 10", True), ("price / area", False)])
def test_a_computed_column_is_a_predictor_unless_made_from_the_target(
    panel, get_dialog, apply_dialog, expression, is_checked
):
    next(action for action in panel.actions() if action.text() == "Computed column…").trigger()
    get_dialog().controls["Name"].setText("new")
    get_dialog().controls["Value"].setPlainText(expression)
    apply_dialog()
    assert (panel.predictors.entries[-1].title, panel.predictors.entries[-1].is_checked) == (
        "new",
        is_checked,
    )


def test_selection_and_scaling(qtbot, panel, session, wait_until_idle):
    for control in (panel.prepare_form.selection, panel.prepare_form.scale):
        qtbot.keyClick(control, Qt.Key.Key_Down)
    wait_until_idle()
    qtbot.keyClick(panel.prepare_form.best_k, Qt.Key.Key_Down)
    assert (session.draft.selection, session.draft.best_k, session.draft.scale) == ("best_k", 9, "standard")


def test_thousands_of_columns(qtbot, panel, session, wait_until_idle):
    values = np.random.default_rng(0).normal(size=(3000, 20))
    table = Dataset(
        tuple(Column(f"x{n}", "numeric", column_values) for n, column_values in enumerate(values))
    )
    session.open_project(Project(table, Request(target="x0")))
    wait_until_idle()
    qtbot.keyClicks(panel.search_edit, "x2999")
    wait_until_idle()
    qtbot.mouseClick(panel.none_button, LEFT)
    wait_until_idle()
    assert (panel.count_label.text(), panel.formula.editor.text) == ("2,998 of 2,999", "x0 ~ . - x2999")
    assert not panel.no_match_label.isVisible()
    qtbot.keyClicks(panel.search_edit, "z")
    wait_until_idle()
    assert panel.no_match_label.isVisible()


def test_the_smooth_dialog_selects_the_additive_model(session, click_column, get_dialog, apply_dialog):
    click_column("area", "Smooth curve…")
    get_dialog().controls["Separately by"].set_value("region")
    get_dialog().controls["Repeats every"].setText("12,5")
    apply_dialog()
    assert session.draft.model == "gam"
    assert session.draft.terms == ("age", "region", "s(area, by=region, period=12.5)")
    click_column("area", "Smooth curve…")
    get_dialog().controls["A surface with"].set_value("age")
    apply_dialog()
    assert session.draft.terms == ("region", "s(area, age)")
    assert session.draft_preview.error_message is None
