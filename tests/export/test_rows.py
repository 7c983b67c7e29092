import csv
from datetime import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.export import workbook
from regstudio.export.rows import write_rows

TABLE = Dataset(
    (
        Column("=name", "text", np.array([0, 1, 2, -1], np.int32), ("=1+1", '北京, "é"\nx', "-5")),
        Column("row", "numeric", np.array([0.1 + 0.2, np.nan, -1e22, 3])),
        Column("day", "datetime", np.array([19_723, np.nan, -40_000, 0.0])),
    )
)


def test_csv_keeps_every_digit_and_escapes_formulas(tmp_path):
    write_rows(path := tmp_path / "rows.csv", TABLE, Task())
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=name", "row", "day"],
            ["'=1+1", "0.30000000000000004", "2024-01-01"],
            ['北京, "é"\nx', "", ""],
            ["-5", "-1e+22", "1860-06-26"],
            ["", "3", "1970-01-01"],
        ]


def test_excel_keeps_kinds_and_numbers_the_chosen_rows(tmp_path):
    write_rows(path := tmp_path / "rows.xlsx", TABLE, Task(), np.array([0, 2]))
    sheet = openpyxl.load_workbook(path).active
    assert list(sheet.values) == [
        ("source row", "=name", "row", "day"),
        (1, "=1+1", 0.1 + 0.2, datetime(2024, 1, 1)),
        (3, "-5", -1e22, "1860-06-26"),
    ]
    assert not any(cell.data_type == "f" for row in sheet for cell in row)


def test_excel_goes_on_to_further_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 5)
    write_rows(path := tmp_path / "rows.xlsx", Dataset((Column("n", "numeric", np.arange(10.0)),)), Task())
    sheets = [[value for (value,) in sheet.values] for sheet in openpyxl.load_workbook(path, read_only=True)]
    assert sheets == [["n", 0, 1, 2, 3], ["n", 4, 5, 6, 7], ["n", 8, 9]]


@given(
    st.lists(st.text(min_size=1) | st.sampled_from(["_x0041_", "<r>a</r>", "\r\n"]), min_size=1, unique=True)
)
def test_any_text_round_trips_through_excel(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "texts.xlsx"
    write_rows(
        path, Dataset((Column("text", "text", np.arange(len(texts), dtype=np.int32), tuple(texts)),)), Task()
    )
    rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [text for (text,) in rows[1:]] == texts


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
def test_a_cancelled_export_leaves_nothing(name, tmp_path):
    (task := Task()).cancel()
    with pytest.raises(Cancelled):
        write_rows(tmp_path / name, TABLE, task)
    assert not list(tmp_path.iterdir())


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.csv"):
        write_rows(tmp_path / "rows.json", TABLE, Task())
