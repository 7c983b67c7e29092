import numpy as np
import openpyxl
import pandas as pd
import pytest

import regstudio
from regstudio.canvas.layout.ticks import format_axis_value
from regstudio.core.task import Task
from regstudio.engine.effects.series_labels import build_series_labels
from regstudio.engine.prediction.feature_summary import summarize_feature
from regstudio.plots.explore_subset import Subset
from regstudio.plots.figure import Axis
from regstudio.report.builder import format_default_title
from regstudio.report.explore import build_summary_tables
from regstudio.report.findings import list_findings
from regstudio.report.options import ReportChoices
from regstudio.report.table_text import format_rows
from tests.tables import make_dataset


def fit_series(terms):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"date": pd.date_range("2001-01-01", periods=48, freq="MS")})
    frame = frame.assign(price=rng.normal(size=48), sales=np.arange(48) + rng.normal(size=48))
    return regstudio.fit(frame, formula=f"sales ~ {terms}", time="date").run


def test_a_survival_title_names_the_time_to_the_event():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"week": rng.exponential(size=40), "arrest": [0, 1] * 20, "x": rng.normal(size=40)})
    run = regstudio.fit(frame, target="week", event="arrest").run
    assert (
        format_default_title(run, ReportChoices(brief=True)) == "What drives the time to the event (arrest)"
    )
    assert format_default_title(run, ReportChoices()) == "Survival analysis of week"


def test_series_findings_use_plain_words_and_the_season_lists_its_levels():
    run = fit_series("trend(date) + season(date) + lag(sales, 1)")
    text = " ".join(stated.text for stated in list_findings(run, Task()))
    for phrase in ("For each month that passes", "Where the season is", "in the previous month's sales,"):
        assert phrase in text
    (table,) = build_summary_tables(Subset(run.table, None), ["season(date)"], Task())
    assert table.rows[0][-1] == "Jan (4), Feb (4), Mar (4), Apr (4)"


def test_window_terms_are_labeled_with_their_periods():
    run = fit_series("diff(price, 2) + lag(rolling_mean(price, 3), 1)")
    assert [label.text for label in build_series_labels(run).values()] == [
        "the change in price over 2 months",
        "the 3-month mean of price",
        "the 3-month mean of price 1 month earlier",
    ]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("wave", [1997, 2001, 2005], "1997"),
        ("YearBuilt", [1650, 1900, np.nan], "1650"),
        ("fiscal_year", [1997, 1997.5, 1998], "1997"),
        ("price", [1650, 1900, 2000], "1,650"),
        ("price", [1997, 1997.5, 1998], "1,997"),
        ("cost_per_year", [1650, 1900, 2000], "1,650"),
        ("year_total", [1997, 5000, 9000], "1,997"),
    ],
)
def test_only_years_lose_the_thousands_separator(name, values, expected):
    dataset = make_dataset(**{name: np.array(values, float)})
    (table,) = build_summary_tables(Subset(dataset, None), [name], Task())
    assert next(iter(format_rows(table)))[4] == expected
    assert table.rows[0][4] == values[0]
    assert summarize_feature(dataset[name]).format_value(values[0]) == expected


def test_a_tooltip_shows_a_year_without_a_separator():
    assert format_axis_value(Axis("year"), 1997.5) == "1997.5"
    assert format_axis_value(Axis("price"), 1997.5) == "1,997.5"


def test_a_workbook_keeps_a_year_as_a_number_without_a_separator(tmp_path):
    frame = pd.DataFrame({"year": np.arange(1990, 2011), "y": np.random.default_rng(0).normal(size=21)})
    regstudio.fit(frame, formula="y ~ year").report(tmp_path / "report.xlsx")
    book = openpyxl.load_workbook(tmp_path / "report.xlsx")
    assert {cell.number_format for row in book["Numbers"] for cell in row if cell.value == 1995} == {"0"}
