"""Series terms in the real window, with mouse events."""

import pytest

from regstudio.gui.panels.result.checks_card import ChecksCard
from tests.engine.test_series_terms import make_sales
from tests.gui.input_events import get_panel
from tests.gui.test_combining import Mouse


@pytest.fixture
def mouse(qtbot, window, wait_until_idle, tmp_path):
    make_sales().rename(columns={"price": "cost"}).drop(index=20).to_csv(tmp_path / "sales.csv", index=False)
    mouse = Mouse(qtbot, window, wait_until_idle)
    mouse.open_file(tmp_path / "sales.csv")
    return mouse


def fit_draft(mouse):
    mouse.window.commands["fit"].trigger()
    mouse.wait_for_result()


def test_dialog_adds_terms_that_the_formula_shows(mouse, signals):
    panel = mouse.window.workspace.data_panel
    assert panel.series_label.text() == "Monthly · 2 series · 1 month missing"
    mouse.click_button("Time-series terms…")
    mouse.click_button("The mean of this many periods", mouse.dialog)
    mouse.click_button("Apply", mouse.dialog)
    terms = "trend(month) + season(month) + lag(sales, 1) + lag(rolling_mean(sales, 3), 1)"
    assert panel.formula.editor.text == f"sales ~ region + cost + {terms}"
    fit_draft(mouse)
    # Three months at the start of each series, and three after the gap.
    assert signals.session.run.rows.dropped_counts == (("no earlier period to lag", 9),)

    panel.formula.editor.setPlainText("sales ~ lag(sales, 1) + diff(cost)")
    panel.formula.editor.submitted.emit()
    mouse.wait_for_result()
    assert [step.column for step in signals.session.draft.steps] == ["lag(sales, 1)", "diff(cost, 1)"]


def test_card_adds_terms_and_then_offers_the_forecast(mouse, signals):
    fit_draft(mouse)
    first_run = signals.session.run
    mouse.click_button("Add time-series terms", mouse.window.findChild(ChecksCard))
    assert signals.session.run.metrics.cv.rmse < first_run.metrics.cv.rmse / 2
    mouse.click_button("Forecast", mouse.window.findChild(ChecksCard))
    assert get_panel(mouse.window, "predict").get_page("forecast").isVisible()
