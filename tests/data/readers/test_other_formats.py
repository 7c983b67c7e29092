"""Archives, JSON, HTML, Feather, R and SQLite files."""

import gzip
import hashlib
import io
import sqlite3
import sys
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from regstudio.core import limits
from regstudio.core.errors import InputError
from regstudio.data.pandas_conversion import from_frame
from regstudio.data.readers import ReadOptions, list_sheet_names, read_file
from regstudio.export.script.code_formatting import collect_helpers, format_imports
from regstudio.export.script.data_loading import build_read_lines
from tests.data.cells import get_cells
from tests.data.readers.format_writers import TABLE_NAME, WRITERS

R_FILES = Path(__file__).with_name("r_files")

# Windows forbids "?" in a file name.
URI_CHARACTERS = "#%41" if sys.platform == "win32" else "#%41?"


def make_frame(seed):
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(8, 40))
    frame = pd.DataFrame(
        {
            "unit price": rng.normal(0, 100, row_count).round(rng.integers(1, 6)),
            "größe": rng.integers(-5, 5000, row_count),
            "city": rng.choice(["Zürich", "a, b", 'say "x"', "<b> & 北京", "Hull"], row_count),
            "sold": (np.datetime64("2020-01-01") + rng.integers(0, 999, row_count)).astype(str),
        }
    )
    for name in ("unit price", "city", "sold"):
        frame.loc[rng.integers(2, row_count - 2, 2), name] = None
    return frame


def assert_same_columns(actual, expected):
    assert actual.names == expected.names
    for column, expected_column in zip(actual.columns, expected.columns, strict=True):
        assert (column.kind, column.levels) == (expected_column.kind, expected_column.levels)
        np.testing.assert_array_equal(column.values, expected_column.values)


def assert_script_reads_same_values(dataset):
    code = "\n    ".join(["def read(path):", *build_read_lines(dataset, dataset.columns)])
    code = "\n".join([code, *collect_helpers(code)])
    exec(f"{format_imports(code, [])}\n{code}", namespace := {})
    frame = namespace["read"](dataset.source.path)
    for column in dataset.columns:
        if column.is_coded:
            expected = [column.levels[code] if code >= 0 else "" for code in column.values]
            assert frame[column.name].fillna("").tolist() == expected
        else:
            np.testing.assert_allclose(frame[column.name].to_numpy(float, na_value=np.nan), column.values)


def make_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_as_its_clean_csv(tmp_path, read_table, name):
    for seed in range(4):
        frame, path = make_frame(seed), tmp_path / f"{seed} {URI_CHARACTERS}{name}"
        WRITERS[name](frame, path)
        dataset = read_file(path)
        assert_same_columns(dataset, read_table(frame.to_csv(index=False)))
        assert (dataset.source.path, dataset.source.options) == (str(path), {})
        assert dataset.source.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert_script_reads_same_values(dataset)


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_raise_only_input_errors(tmp_path, read_table, name):
    WRITERS[name](make_frame(0), tmp_path / name)
    content, rng = (tmp_path / name).read_bytes(), np.random.default_rng(0)
    with pytest.raises(InputError) as error:
        read_table(content[: len(content) // 2 + 1], name)
    assert error.value.code == "damaged_file"
    for _ in range(8):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        with suppress(InputError):
            assert read_table(damaged.tobytes(), name).row_count


@pytest.mark.parametrize("compress", [gzip.compress, lambda content: make_zip({"a.csv": content})])
def test_unpacked_size_is_limited(read_table, monkeypatch, compress):
    monkeypatch.setattr(limits, "MAX_UNPACKED_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than") as error:
        read_table(compress(b"1,2\n" * 1000), "table.gz")
    assert error.value.code == "limit_exceeded"


def test_zip_members_and_their_tables_are_sheets(read_table):
    members = {
        "readme.txt": "Notes",
        "__MACOSX/._a.csv": "",
        "logo.png": "",
        "../a.csv": "x,y\n1,2\n3,4\n",
        "b.json": '{"p": [{"x": 5}], "q": [{"x": 6}]}',
    }
    dataset = read_table(content := make_zip(members), "all.zip")
    assert get_cells(dataset["x"]) == [1, 3]
    assert list_sheet_names(dataset.source.path) == ("../a.csv", "b.json", "readme.txt")
    sheets = read_table(content, "all.zip", sheet="b.json").source.reader_metadata["sheets"]
    assert sheets == ["../a.csv", "b.json/p", "b.json/q", "readme.txt"]
    dataset = read_table(content, "all.zip", sheet="b.json/q")
    assert get_cells(dataset["x"]) == [6]
    assert_script_reads_same_values(dataset)
    with pytest.raises(InputError, match=r"Did you mean 'b\.json'"):
        read_table(content, "all.zip", sheet="c.json")
    with pytest.raises(InputError, match="nested archives"):
        read_table(gzip.compress(gzip.compress(content)), "all.gz")


def test_json_objects_are_flattened_and_mixed_values_are_inferred(read_table):
    dataset = read_table(
        '{"x": 1.234, "home": {"area": 50}, "id": 12345678901234567890123, "ok": true}\n'
        '{"x": "n/a", "home": null, "id": 12345678901234567890124, "ok": false}\n'
        '{"x": 2.345, "home": {"area": 70}, "id": 12345678901234567890125}\n',
        "export.txt",
    )
    np.testing.assert_array_equal(dataset["x"].values, [1.234, np.nan, 2.345])
    np.testing.assert_array_equal(dataset["home.area"].values, [50, np.nan, 70])
    assert dataset["x"].ambiguity is None
    assert (len(dataset["id"].levels), dataset["ok"].levels) == (3, ("False", "True"))


def test_html_spans_charset_and_largest_table(read_table):
    content = """<meta charset="windows-1251"><table><tr><td>Menu</table><table>
        <tr><td colspan=3>Report<tr><th>Город<th>unit<br>price<th>n
        <tr><td rowspan=2>Омск<td>1,200.5<td>1<tr><td>&nbsp;<b>3</b><td>2<tr><td>Тула<td>4<td>7</table>"""
    dataset = read_table(content.encode("cp1251"), "report.xls")
    assert get_cells(dataset["Город"]) == ["Омск", "Омск", "Тула"]
    assert get_cells(dataset["unit price"]) == [1200.5, 3, 4]
    assert list_sheet_names(dataset.source.path) == ("Table 1", "Table 2")
    assert_script_reads_same_values(dataset)


@pytest.mark.parametrize(
    "name", ["homes.rds", "homes_xz_version_2.rds", "homes_ascii.rds", "workspace.RData"]
)
def test_r_types(name):
    dataset = read_file(R_FILES / name)
    expected = {
        "price": [1.234, np.nan, 3.5, 1e-3],
        "rooms": [1, 2, 3, 4],
        "floor": [2, np.nan, 0, -1],
        "grade": [0, 1, -1, 0],
        "city": [1, 0, -1, 1],
        "garden": [1, -1, 0, 1],
        "sold": [19782, np.nan, -1, 11323],
        "seen": [19782.25, 1.5, np.nan, 11323],
        "wait": [30, 45, np.nan, 90],
        "scaled": [-1, 0, 0, 1],
    }
    np.testing.assert_equal({column.name: column.values for column in dataset.columns}, expected)
    assert (dataset["grade"].levels, dataset["city"].levels) == (("low", "high"), ("Málaga", "Zürich"))
    assert dataset["sold"].kind == dataset["seen"].kind == "datetime"
    assert any("'tags'" in str(note) for note in dataset.notes)
    if name == "homes.rds":
        assert_script_reads_same_values(dataset)


def test_r_objects_are_sheets():
    assert list_sheet_names(R_FILES / "workspace.RData") == ("homes", "cars", "nested$train")
    dataset = read_file(R_FILES / "workspace.RData", ReadOptions(sheet="nested$train"))
    assert get_cells(dataset["row_name"]) == ["Mazda RX4", "Mazda RX4 Wag", "Datsun 710"]
    assert_script_reads_same_values(dataset)
    with pytest.raises(InputError, match="no data frame"):
        read_file(R_FILES / "vector.rds")


def test_r_models_beside_a_data_frame_are_skipped():
    column = read_file(R_FILES / "models.RData")["code"]
    assert (column.levels, column.values.tolist()) == (("10", "30"), [0, -1, 1])


def test_json_arrays_beside_metadata_are_columns(read_table):
    dataset = read_table('{"title": "t", "a": [1, 2], "b": [3, 4]}', "table.json")
    assert [(column.name, get_cells(column)) for column in dataset.columns] == [("a", [1, 2]), ("b", [3, 4])]


def test_sqlite_is_read_without_writing(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE empty (x); CREATE TABLE x (a, b);"
            "INSERT INTO x VALUES (2, 'p'), (1, 'q'); CREATE INDEX covering ON x (a, b);"
            "CREATE VIEW v AS SELECT 1;"
        )
        make_frame(0).to_sql(TABLE_NAME, connection, index=False)
        # These rows are still in the write-ahead log.
        assert get_cells(read_file(path)["a"]) == [2, 1]
    content = path.read_bytes()
    assert list_sheet_names(path) == ("x", TABLE_NAME)
    assert read_file(path, ReadOptions(sheet=TABLE_NAME)).row_count == len(make_frame(0))
    with pytest.raises(InputError, match="has no table"):
        read_file(path, ReadOptions(sheet="x UNION SELECT 1, 2"))
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


def test_an_overwritten_date_in_a_frame_is_missing():
    frame = make_frame(0)
    np.testing.assert_array_equal(from_frame(frame)["sold"].missing, frame["sold"].isna())
