"""Durations, periods, suffixes, checkboxes and swapped dates. Each reading is also checked in the script."""

from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regstudio
from regstudio.core.errors import InputError
from regstudio.data.column_types import convert_column, parse_cell
from regstudio.data.readers import ReadOptions, read_file, read_text
from tests.data.cells import get_cells, has_note
from tests.data.script_reading import assert_script_reads_same

PROPERTY_SETTINGS = settings(max_examples=40, derandomize=True, deadline=None)


def format_table(cells, name="x"):
    return f"row\t{name}\n" + "".join(f"{index}\t{cell}\n" for index, cell in enumerate(cells))


def read_column(cells, name="x", reference=None, **options):
    references = [reference] if reference else []
    return read_text(format_table(cells, name), ReadOptions(header_row=1, **options), None, references)[name]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["6:00", "7:30", "23:45", ""], [6, 7.5, 23.75, None]),
        (["46:00:00", "0:00:36", "-1:30:00", "0"], [46, 0.01, -1.5, 0]),
        (["12:30 AM", "12:30 PM", "6:15pm", "9 a.m."], [0.5, 12.5, 18.25, 9]),
        (["1 day, 22:00:00", "0 days 02:30:00", "-1 days +23:00:00", "2 01:00:00"], [46, 2.5, -1, 49]),
        (["1h 30m", "45m", "2h15", "1 day 3 hours"], [1.5, 0.75, 2.25, 27]),
        (["45 min", "2 hrs", "90 min"], [0.75, 2, 1.5]),
        (["5 days", "1 day", "6 days"], [5, 1, 6]),
        (["PT1H30M", "PT45M", "P1DT2H"], [1.5, 0.75, 26]),
        (["3:00.6", "4:30.0", "61:30.0"], [3.01, 4.5, 61.5]),
        (["58.5", "1:02.5", "59.25"], [58.5, 62.5, 59.25]),
        (["59:30", "48:15", "1:02:30"], [59.5, 48.25, 62.5]),
        (["9:30", "10:15:00", "8:45:00"], [9.5, 10.25, 8.75]),
        (["173.02K", "1.2M", "3B", "950"], [173_020, 1.2e6, 3e9, 950]),
        (["$1.5m", "($20k)", "$2bn"], [1.5e6, -20_000, 2e9]),
        (["1,5 M €", "250 k €", "2,25 M €"], [1.5e6, 250_000, 2.25e6]),
        (["300 K", "310 K", "320 K"], [300, 310, 320]),
        (["1.8m", "1.75m", "1.6m"], [1.8, 1.75, 1.6]),
        (["53 b", "50", "7.5 ep", ": c", "9 (p)", "4*", "6[1]"], [53, 50, 7.5, None, 9, 4, 6]),
        (["2010-Q1", "2010Q2", "Q3 2010", "4Q10"], ["2010-01-01", "2010-04-01", "2010-07-01", "2010-10-01"]),
        (
            ["2010M01", "2010m2", "03/2010", "2010 Apr"],
            ["2010-01-01", "2010-02-01", "2010-03-01", "2010-04-01"],
        ),
        (["Jan-24", "Dec-99"], ["2024-01-01", "1999-12-01"]),
        (["X", "", "X", ""], ["Yes", "No", "Yes", "No"]),
    ],
)
def test_cells_are_parsed(cells, expected, read_table):
    dataset = read_table(format_table(cells), header_row=1)
    assert get_cells(dataset["x"]) == pytest.approx(expected)
    assert_script_reads_same(dataset)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("size", ["34B", "36B", "32B"]),
        ("term", ["12M", "24M", "36M"]),
        ("decade", ["1980s", "1990s", "2000s"]),
        ("dilution", ["1:10", "1:20", "1:40"]),
        ("part", ["4711M12", "5120M03", "9000M01"]),
        ("country", ["France", "", "France"]),
        ("answer", ["Yes", "N/A", "Yes"]),
    ],
)
def test_similar_labels_stay_labels(name, cells):
    assert get_cells(read_column(cells, name)) == [None if cell in ("", "N/A") else cell for cell in cells]


def test_ambiguous_duration_requires_the_option():
    cells = ["12:30", "15:00", "1:02:00"]
    assert read_column(cells).ambiguity.code == "ambiguous_duration"
    assert get_cells(read_column(cells, duration_format="m:ss")) == [12.5, 15, 62]
    assert get_cells(read_column(cells, duration_format="h:mm")) == pytest.approx([12.5, 15, 62 / 60])


@pytest.mark.parametrize(
    ("training_cells", "text", "expected"),
    [
        (["59:30", "48:15", "1:02:30"], "1:30:00", 90),
        (["58.5", "1:02.5", "59.25"], "1:10", 70),
        (["6:00", "7:30"], "6:30 PM", 18.5),
        (["6:00", "7:30"], "2.25", 2.25),
        (["1.2 M", "500 K"], "700 K", 700_000),
        (["53 b", "50"], "54 p", 54),
        (["Seen x", "", "Seen x"], "Seen x", "Yes"),
    ],
)
def test_new_and_typed_values_use_the_training_format(training_cells, text, expected):
    reference = read_column(training_cells, "Seen x")
    assert get_cells(parse_cell(reference, text)) == [expected]
    assert get_cells(read_column([text] * 3, "Seen x", reference)) == [expected] * 3


def test_a_time_is_invalid_in_a_column_of_plain_numbers():
    with pytest.raises(InputError, match="is not a number"):
        parse_cell(read_column(["1", "2"]), "1:30")


@PROPERTY_SETTINGS
@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=1, max_size=8), st.sampled_from([timedelta, pd.Timedelta])
)
def test_durations_round_trip(seconds, duration_type):
    column = read_column([duration_type(seconds=value) for value in seconds])
    np.testing.assert_allclose(column.values * 3600, seconds)


@PROPERTY_SETTINGS
@given(st.lists(st.tuples(st.integers(1, 99_999), st.sampled_from([1, 2, 3])), min_size=1, max_size=8))
def test_magnitudes_round_trip(pairs):
    column = read_column([f"{hundredths / 100:.2f}{' KMB'[power]}" for hundredths, power in pairs])
    assert column.values.tolist() == [hundredths * 1000**power // 100 for hundredths, power in pairs]


@PROPERTY_SETTINGS
@given(
    st.lists(st.dates(date(1800, 1, 1), date(2100, 1, 1)), min_size=1, max_size=8),
    st.sampled_from(["{y}Q{q}", "{y}-Q{q}", "Q{q} {y}", "{q}Q{y}", "{y}M{m:02}", "{m}/{y}"]),
)
def test_periods_round_trip(dates, template):
    periods = [pd.Period(day, "Q" if "{q}" in template else "M") for day in dates]
    column = read_column([template.format(y=p.year, q=p.quarter, m=p.month) for p in periods])
    assert get_cells(column) == [str(period.start_time.date()) for period in periods]


@PROPERTY_SETTINGS
@given(st.lists(st.text("0129:.,- hmsdKMBQPT*b()", max_size=9), min_size=1, max_size=6))
def test_lost_cells_always_have_a_note(cells):
    dataset = read_text(format_table(cells), ReadOptions(header_row=1, separator="tab", keep_totals=True))
    digit_count = sum(any(map(str.isdigit, cell)) for cell in cells)
    assert dataset.row_count - dataset["x"].missing_count >= digit_count or dataset.notes


def test_typed_durations_and_times(tmp_path):
    frame = pd.DataFrame(
        {
            "stay": pd.to_timedelta([46, 1.5, None], "h"),
            "age": pd.to_timedelta([3, 10, 2], "D"),
            "start": [time(6, 30), time(0, 0), time(23, 15)],
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    for dataset in (regstudio.load(frame).dataset, stored := read_file(tmp_path / "t.parquet")):
        assert list(map(get_cells, dataset.columns)) == [[46, 1.5, None], [3, 10, 2], [6.5, 0, 23.25]]
    assert_script_reads_same(stored)


def test_duration_unit_follows_the_training_table():
    hours = np.arange(1, 13) * 5.0
    run = regstudio.fit(pd.DataFrame({"stay": pd.to_timedelta(hours, "h"), "y": 2 * hours}), "y", cv=0)
    new_rows = pd.DataFrame({"stay": pd.to_timedelta([1, 2], "D")})
    np.testing.assert_allclose(run.predict(new_rows)["prediction"], [48, 96])


def test_workbook_time_beyond_24_hours_is_not_wrapped(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["y", 1, 2, 4, 9])
        sheet.write(0, 1, "stay")
        sheet.write_column(1, 1, [0.25, 46 / 24, 1, 2.5], workbook.add_format({"num_format": "h:mm"}))
    dataset = read_file(tmp_path / "t.xlsx")
    assert get_cells(dataset["stay"]) == pytest.approx([6, 46, 24, 60])
    assert_script_reads_same(dataset)


def convert_like_spreadsheet(day, text_format):
    return date(day.year, day.day, day.month) if day.day <= 12 else day.strftime(text_format)


@pytest.mark.parametrize("text_format", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_swapped_dates_are_repaired(text_format, is_shuffled):
    days = [date(2023, 1, 1) + timedelta(5 * index) for index in range(73)]
    days = np.random.default_rng(0).permutation(days).tolist() if is_shuffled else days
    cells = [convert_like_spreadsheet(day, text_format) for day in days]
    assert get_cells(read_column(cells)) == list(map(str, days))
    assert get_cells(read_column(cells, swapped_dates="keep")) != list(map(str, days))


def test_doubtful_swap_is_a_question_and_ordered_dates_are_kept():
    assert read_column(["2023-03-04", "25/08/2023", "2023-06-05"]).ambiguity.code == "ambiguous_swapped_dates"
    column = read_column(["2023-03-01", "2023-03-11", "25/03/2023", "2023-04-02", "2023-04-12"])
    assert (column.ambiguity, get_cells(column)[1]) == (None, "2023-03-11")


def test_adjacent_checkboxes_need_no_known_mark(read_table):
    dataset = read_table("q1,q2,q3,y\nRadio,,1,1\n,Print,,2\nRadio,Print,1,4\n")
    assert [get_cells(column) for column in dataset.columns[:3]] == [
        ["Yes", "No", "Yes"],
        ["No", "Yes", "Yes"],
        ["Yes", "No", "Yes"],
    ]
    assert get_cells(convert_column(dataset["q2"], "numeric")) == [0, 1, 1]
    assert_script_reads_same(dataset)
    new_rows = read_table("q1,q2,q3,y\n,,1,3\n,,,2\n", reference_columns=dataset.columns)
    assert [get_cells(column) for column in new_rows.columns[:3]] == [["No"] * 2, ["No"] * 2, ["Yes", "No"]]


@pytest.mark.parametrize("kind", ["numeric", "datetime"])
def test_a_kind_that_no_cell_has_is_an_error(kind):
    with pytest.raises(InputError, match="No value of 'x'"):
        read_column(["red", "green"], kinds={"x": kind})


def test_quarters_in_the_header_are_names(read_table):
    assert read_table("geo,2010Q1,2010Q2\na,1,2\nb,3,4\n").names == ("geo", "2010Q1", "2010Q2")


def test_reference_files(shared_data):
    def read_fault_file(name):
        dataset = read_file(shared_data / "faults" / "files" / name)
        assert_script_reads_same(dataset)
        return dataset

    dates = get_cells(read_fault_file("half_swapped_dates.xlsx")["date"])
    assert dates == [str(day.date()) for day in pd.date_range(datetime(2023, 1, 1), "2023-05-26", freq="5D")]
    trips = read_fault_file("durations.xlsx")
    np.testing.assert_allclose(trips["time"].values, -3 + 0.5 * trips["km"].values)
    assert read_fault_file("durations.sav")["stay"].values[0] == 46
    times = read_fault_file("times.csv")
    assert [times[name].values[2] for name in ("t", "dur", "mmss")] == pytest.approx(
        [8 + 2 / 60, 12 + 2 / 60, 5 + 2.5 / 60]
    )
    assert get_cells(read_fault_file("quarters.csv")["period"])[:2] == ["2010-01-01", "2010-04-01"]
    assert get_cells(read_fault_file("tick_boxes.csv")["Seen A"])[:2] == ["No", "Yes"]
    assert read_fault_file("flags.tsv")["2005"].values.mean() == 78.5
    assert get_cells(read_fault_file("suffix_k.csv")["volume"])[:2] == [100_000, 107_250]
    assert has_note(read_fault_file("code_minus200.csv"), "-200 is read as missing")
