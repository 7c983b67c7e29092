import hashlib
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from regstudio.core import limits
from regstudio.core.errors import InputError
from regstudio.data.readers import ReadOptions, list_sheet_names, parquet, read_file
from tests.data.cells import get_cells, get_contents, has_note


@pytest.fixture
def workbook(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        book.add_worksheet("Cover").write_column(0, 0, ["Sales", "See the next sheet"])
        sheet = book.add_worksheet("2024")
        sheet.write(1, 1, "Sales by shop")
        sheet.write_row(3, 1, ["zip", "amount", "day", "open"])
        sheet.write_row(4, 1, ["02134", 1.234, date(2024, 4, 3), True])
        sheet.write_row(5, 1, ["10001", "2,5", datetime(2024, 4, 5, 12), False])
        sheet.write_row(7, 1, ["02134", None, None, True])
        sheet.write_formula(7, 2, "=1/0", None, "#DIV/0!")
        sheet.write_row(8, 1, ["Total", 3.734])
        other = book.add_worksheet("Other")
        other.write_column(0, 0, ["x", 0.1 + 0.7, 2])
    return path


def test_a_sheet_as_people_lay_it_out(workbook):
    dataset = read_file(workbook)
    assert get_contents(dataset) == {
        "zip": ["02134", "10001", "02134"],
        "amount": [1.234, 2.5, None],
        "day": ["2024-04-03", "2024-04-05 12:00:00", None],
        "open": ["TRUE", "FALSE", "TRUE"],
    }
    assert has_note(dataset, "Sheet '2024'", "'Other'")
    assert has_note(dataset, "#DIV/0!")
    assert dataset.source.reader_metadata["header_row"] == 4


def test_choosing_a_sheet(workbook):
    assert list_sheet_names(workbook) == ("Cover", "2024", "Other")
    assert get_contents(read_file(workbook, ReadOptions(sheet="other"))) == {"x": [0.1 + 0.7, 2]}
    with pytest.raises(InputError, match="Did you mean 'Other'"):
        read_file(workbook, ReadOptions(sheet="Others"))


def test_opendocument(tmp_path):
    def format_cell_xml(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(
        f"<table:table-row>{format_cell_xml(a)}{format_cell_xml(b)}</table:table-row>"
        for a, b in [("g", "x"), ("a", 1.5)]
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<d><table:table table:name="S">{rows}</table:table></d>')
    assert get_contents(read_file(tmp_path / "t.ods")) == {"g": ["a"], "x": [1.5]}


def test_text_that_is_named_xls(read_table):
    assert get_contents(read_table("a\tb\n1\t2\n", "export.XLS")) == {"a": [1], "b": [2]}


def test_workbooks_past_the_limits(workbook, tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1, 2])
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="stray cells"):
        read_file(tmp_path / "far.xlsx")
    monkeypatch.setattr(limits, "MAX_UNPACKED_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="unpacked"):
        read_file(workbook)


def test_parquet(tmp_path):
    table = {
        "n": pa.array([1, None, 3], pa.int16()),
        "money": [Decimal("0.10"), Decimal("1234.57"), None],
        "flag": [True, None, False],
        "day": [date(2024, 1, 31), None, date(1900, 1, 1)],
        "size": pa.DictionaryArray.from_arrays([1, 0, None], ["small", "large", "huge"]),
        "code": ["1", "2", "1"],
        "big": [2**60 + 1, 2**60 + 2, None],
        "x": [0.5, np.inf, np.nan],
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    assert get_contents(read_file(tmp_path / "t.parquet")) == {
        "n": [1, None, 3],
        "money": [0.1, 1234.57, None],
        "flag": ["True", None, "False"],
        "day": ["2024-01-31", None, "1900-01-01"],
        "size": ["large", "small", None],
        "code": ["1", "2", "1"],
        "big": [str(2**60 + 1), str(2**60 + 2), None],
        "x": [0.5, None, None],
    }


@pytest.mark.parametrize("cells_per_step", [4, 4_000_000])
def test_parquet_in_groups_of_columns(tmp_path, monkeypatch, cells_per_step):
    monkeypatch.setattr(parquet, "_CELLS_PER_BATCH", cells_per_step)
    names = ["x", "a.b", "same", "x", "a", "far"]
    arrays = [[1.5, 2, 3], [4, None, 6], [7, 7, 7], [8, 9, -999], [{"b": 1, "c": 2}] * 3, [1, 2, -np.inf]]
    pq.write_table(pa.table(arrays, names=names), path := tmp_path / "t.parquet", row_group_size=2)
    dataset = read_file(path)
    assert list(get_contents(dataset).items()) == [
        ("x", [1.5, 2, 3]),
        ("a.b", [4, None, 6]),
        ("same", [7, 7, 7]),
        ("x_2", [8, 9, -999]),
        ("a", ["{'b': 1, 'c': 2}"] * 3),
        ("far", [1, 2, None]),
    ]
    assert dataset["same"].exclusion_reason == "constant"
    assert dataset.source.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert get_cells(read_file(path, ReadOptions(missing=("-999",)))["x_2"]) == [8, 9, None]


SURVEY = {"mood": [2.0, 1.0, 9.0], "age": [30.0, 99.0, 41.5], "town": ["Köln", "", "Bonn"]}
LABELS = {"mood": {1: "low", 2: "high", 9: "refused"}, "age": {99: "unknown"}}


def test_spss_labels_and_missing_codes(tmp_path):
    frame, path = pd.DataFrame(SURVEY | {"day": [date(2024, 1, 31)] * 3}), tmp_path / "s.sav"
    pyreadstat.write_sav(
        frame,
        path,
        column_labels={"age": "Age in years"},
        variable_value_labels=LABELS,
        missing_ranges={"mood": [9], "age": [99]},
    )
    dataset = read_file(path)
    assert get_contents(dataset) == {
        "mood": ["high", "low", None],
        "age": [30, None, 41.5],
        "town": ["Köln", None, "Bonn"],
        "day": ["2024-01-31"] * 3,
    }
    assert (dataset["mood"].levels, dataset["age"].label) == (("low", "high"), "Age in years")


def test_stata_and_sas(tmp_path):
    frame = pd.DataFrame(SURVEY | {"pay": pd.Series([1.5, "a", 2.0], dtype=object)})
    pyreadstat.write_dta(
        frame, tmp_path / "s.dta", variable_value_labels=LABELS, missing_user_values={"pay": ["a"]}
    )
    stata = read_file(tmp_path / "s.dta")
    assert (get_cells(stata["mood"]), get_cells(stata["pay"])) == (["high", "low", "refused"], [1.5, None, 2])
    assert has_note(stata, "'age'", "99 is 'unknown'")
    pyreadstat.write_xport(pd.DataFrame(SURVEY), tmp_path / "s.xpt")
    assert get_cells(read_file(tmp_path / "s.xpt")["age"]) == SURVEY["age"]


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "parquet", "sav", "por", "dta", "sas7bdat", "xpt"])
@pytest.mark.parametrize("content", [b"", b"not what its name says " * 40])
def test_a_damaged_file_is_named(read_table, suffix, content):
    with pytest.raises(InputError, match=f"broken.{suffix}"):
        read_table(content, f"broken.{suffix}")


def test_no_such_file(tmp_path):
    with pytest.raises(InputError, match="no file"):
        read_file(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read_file(tmp_path)


def test_real_files(shared_data):
    for case in json.loads((shared_data / "messy" / "expected.json").read_text("utf-8"))["files"]:
        dataset = read_file(shared_data / "messy" / case["file"], ReadOptions(sheet=case["sheet"]))
        keys = case["columns"] or range(case["n_columns"])
        assert (dataset.row_count, len(dataset.columns)) == (case["n_rows"], case["n_columns"])
        assert case["columns"] in (None, list(dataset.names))
        numeric = {key for key, column in zip(keys, dataset.columns, strict=True) if column.kind == "numeric"}
        assert numeric - set(case["ambiguous"]) == set(case["numeric"])
        for check in case["checks"]:
            column = dataset.columns[check["index"]]
            assert np.nansum(column.values) == pytest.approx(check["sum"], rel=1e-9)
            assert (column.missing_count, column.ambiguity) == (check["n_missing"], None)


@pytest.mark.parametrize("suffix", ["por", "zsav"])
def test_portable_and_compressed_spss_files(tmp_path, suffix):
    frame, path = pd.DataFrame({"X": [1.5, None, -3], "TOWN": ["Ely", "", "Ayr"]}), tmp_path / f"s.{suffix}"
    pyreadstat.write_por(frame, path) if suffix == "por" else pyreadstat.write_sav(frame, path, compress=True)
    assert [get_cells(column) for column in read_file(path).columns] == [
        [1.5, None, -3],
        ["Ely", None, "Ayr"],
    ]


@pytest.mark.parametrize(("version", "town"), [(114, "Köln"), (117, "Köln"), (118, "北京")])
def test_stata_text_and_dates(tmp_path, version, town):
    days = pd.to_datetime(["2024-03-01", None, "1959-12-01"])
    frame = pd.DataFrame({"town": [town, "", "Ayr"], "day": days, "month": days})
    dates = {"day": "td", "month": "tm"}
    frame.to_stata(tmp_path / "s.dta", write_index=False, convert_dates=dates, version=version)
    table = read_file(tmp_path / "s.dta")
    assert get_cells(table["town"]) == [town, None, "Ayr"]
    for name in dates:
        np.testing.assert_array_equal(table[name].values, [19_783, np.nan, -3_684])
