"""Forecasting in the real window, with mouse events."""

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from regstudio.core.task import Task
from regstudio.data.pandas_conversion import from_frame
from regstudio.engine.request import Request
from regstudio.project.state import Project
from regstudio.project.storage.archive import load_project, save_project
from tests.gui.input_events import get_panel
from tests.gui.test_combining import Mouse

DAILY_SALES = {"North": 100, "South": 60}


@pytest.fixture
def mouse(qtbot, window, wait_until_idle):
    return Mouse(qtbot, window, wait_until_idle)


def open_predict_tab(mouse):
    tab_bar = mouse.window.workspace.tabs.tabBar()
    mouse.click_position(tab_bar, tab_bar.tabRect(tab_bar.count() - 1).center())
    return get_panel(mouse.window, "predict").get_page("forecast")


def click_option(mouse, combo_box, text):
    mouse.click_position(combo_box, combo_box.rect().center())
    # Qt ignores a release in the popup within the double-click interval after it opens.
    QTest.qWait(QApplication.doubleClickInterval() + 50)
    mouse.click_item(combo_box.view(), text)


def compute_daily_mean(dates, region):
    return DAILY_SALES[region] * (1 + 0.3 * np.sin(2 * np.pi * dates.day_of_year / 365.25))


def test_a_workbook_of_daily_sales_becomes_a_monthly_forecast_per_region(mouse, signals, tmp_path):
    rng, dates = np.random.default_rng(0), pd.date_range("2022-01-01", "2025-03-11")
    sales = pd.concat(
        pd.DataFrame(
            {"Date": dates, "Region": region, "Sales": rng.normal(compute_daily_mean(dates, region), 10)}
        )
        for region in DAILY_SALES
    )
    sales.round({"Sales": 2}).to_excel(tmp_path / "sales.xlsx", index=False)

    mouse.open_file(tmp_path / "sales.xlsx")
    page = open_predict_tab(mouse)
    click_option(mouse, page.form.period, "Month")
    click_option(mouse, page.form.by, "Region")
    mouse.click_button("Make forecast")
    mouse.click_button("Report…", page)
    mouse.click_button("Export…", mouse.dialog)
    mouse.click_button("Save", mouse.dialog)
    assert mouse.click_count == 12

    # March has only 11 days of rows, so it is the first month of the forecast.
    future_dates = pd.date_range("2025-03-01", "2025-08-31")
    for series in signals.session.project.forecast.series:
        expected = np.bincount(future_dates.month - 3, compute_daily_mean(future_dates, series.label))
        np.testing.assert_allclose(series.prediction, expected, rtol=0.08)
    text = " ".join(
        page.extract_text().replace("\t", " ") for page in PdfReader(tmp_path / "sales report.pdf").pages
    )
    for expected_text in (
        "Forecast of Sales by Region",
        "2025-03, is incomplete",
        "2025-08",
        "Seasonal naive",
    ):
        assert expected_text in text


def test_future_values_are_named_edited_and_saved(mouse, signals, tmp_path):
    rng = np.random.default_rng(0)
    price = rng.uniform(5, 15, 14).round(1)
    frame = pd.DataFrame(
        {"year": np.arange(2010, 2024), "price": price, "sales": rng.normal(200 - 8 * price, 0.5)}
    )
    session = signals.session
    session.open_project(Project(from_frame(frame), Request(target="sales")))
    page = open_predict_tab(mouse)
    mouse.click_button("More", page)
    mouse.click_button("0 of 1 columns", page)
    page.form.features.list_widget.item(0).setCheckState(Qt.CheckState.Checked)
    page.form.features.popup.hide()
    mouse.wait_for_result()
    assert page.future_card.banner.text == "Future values are missing: 'price' for 2024 to 2026."

    mouse.click_button("Repeat the last values")
    table = page.future_card.table
    for text in ("10", "ten"):
        table.item(1, 0).setText(text)
        mouse.wait_for_result()
    assert "'ten' is not a number" in page.future_card.banner.text and table.item(1, 0).text() == "10"
    expected = 200 - 8 * np.array([price[-1], 10, price[-1]])
    np.testing.assert_allclose(session.project.forecast.series[0].prediction, expected, atol=1.5)

    save_project(session.project, tmp_path / "sales.regstudio", Task())
    session.open_project(load_project(tmp_path / "sales.regstudio", Task()))
    mouse.wait_for_result()
    assert open_predict_tab(mouse).blocks.view.find_figure("forecast") and not page.banner.text

    pd.DataFrame({"year": [2024, 2025, 2026], "price": 6}).to_csv(tmp_path / "plan.csv", index=False)
    mouse.click_button("From a file…")
    mouse.choose_file(tmp_path / "plan.csv")
    np.testing.assert_allclose(session.project.forecast.series[0].prediction, 152, atol=1.5)
