"""Stata, SAS transport, SPSS and Parquet files, compared with the written data and other readers."""

import hashlib
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.data.readers import context, parquet, read_file, workbook
from tests.data.cells import get_cells, get_contents


def make_frame(seed, row_count=300):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)) * 10.0 ** rng.integers(-30, 30, (row_count, 3)))
    frame = frame.add_prefix("x").mask(rng.random(frame.shape) < 0.2)
    return frame.assign(
        town=rng.choice(["Köln", "Ayr", "", "New York"], row_count), n=np.arange(row_count) % 7 - 3.0
    )


def to_expected_contents(frame):
    return {name: [None if pd.isna(x) or x == "" else x for x in frame[name].tolist()] for name in frame}


@pytest.mark.parametrize("byteorder", ["little", "big"])
@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_every_stata_type(tmp_path, version, byteorder):
    frame = make_frame(version)
    for dtype, max_value in (
        ("Int8", 100),
        ("Int16", 32_740),
        ("Int32", 2_147_483_620),
        ("float32", 2.0**126),
    ):
        frame[f"as_{dtype}"] = pd.array([max_value, -127, None] * 100, dtype)
    frame.to_stata(tmp_path / "t.dta", write_index=False, version=version, byteorder=byteorder)
    assert get_contents(read_file(tmp_path / "t.dta")) == to_expected_contents(frame)


@pytest.mark.parametrize("version", [8, 10, 12, 13, 15])
def test_stata_files_of_another_writer(tmp_path, version):
    frame = make_frame(version).replace("Köln", "Bonn")
    pyreadstat.write_dta(
        frame, tmp_path / "t.dta", version=version, file_label="Towns", column_labels={"n": "N"}
    )
    assert get_contents(read_file(tmp_path / "t.dta")) == to_expected_contents(frame)


@pytest.mark.parametrize("long_texts", [[], ["text"]])
def test_every_stata_date(tmp_path, long_texts):
    timestamps = pd.to_datetime(np.random.default_rng(0).integers(-(10**9), 2 * 10**9, 50), unit="s").insert(
        3, None
    )
    units = ["tc", "td", "tw", "tm", "tq", "th", "ty"]
    frame, path = pd.DataFrame(dict.fromkeys(units, timestamps)).assign(text="words"), tmp_path / "t.dta"
    frame.to_stata(path, convert_dates={x: x for x in units}, version=118, convert_strl=long_texts)
    dataset, expected = read_file(path), pd.read_stata(path)
    assert get_cells(dataset["text"]) == ["words"] * 51
    for unit in units:
        days = (expected[unit] - pd.Timestamp(1970, 1, 1)) / pd.Timedelta(days=1)
        np.testing.assert_allclose(dataset[unit].values, days, rtol=0, atol=1e-9)


@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("row_count", [1, 2, 3, 300])
def test_sas_transport_files(tmp_path, version, row_count):
    frame = make_frame(row_count, row_count).replace("", "Ulm")
    pyreadstat.write_xport(frame, tmp_path / "t.xpt", file_format_version=version)
    assert get_contents(read_file(tmp_path / "t.xpt")) == to_expected_contents(frame)


@pytest.mark.parametrize(("word", "encoding"), [("Núñez", "cp1252"), ("北京市", "gb18030")])
def test_sas_transport_encoding_is_detected_per_column(tmp_path, word, encoding):
    encoded, path = word.encode(encoding), tmp_path / "t.xpt"
    placeholder = "~" * len(encoded)
    pyreadstat.write_xport(pd.DataFrame({"name": [placeholder, "Lee"], "utf8": ["Köln", "Ayr"]}), path)
    path.write_bytes(path.read_bytes().replace(placeholder.encode(), encoded))
    assert get_contents(read_file(path)) == {"name": [word, "Lee"], "utf8": ["Köln", "Ayr"]}


def test_sas_transport_dates(tmp_path):
    pyreadstat.write_xport(
        pd.DataFrame({"day": [0.0, 366]}), tmp_path / "t.xpt", variable_format={"day": "DATE9"}
    )
    assert get_cells(read_file(tmp_path / "t.xpt")["day"]) == ["1960-01-01", "1961-01-01"]


@pytest.mark.parametrize("row_compress", [False, True])
def test_spss_files(tmp_path, row_compress):
    pyreadstat.write_sav(frame := make_frame(0), tmp_path / "t.sav", row_compress=row_compress)
    assert get_contents(read_file(tmp_path / "t.sav")) == to_expected_contents(frame)


@pytest.mark.parametrize("seed", range(3))
def test_long_parquet_columns(tmp_path, monkeypatch, seed):
    for name, size in (("_CELLS_PER_GROUP", 1), ("_CELLS_PER_BATCH", 64), ("_MIN_DICTIONARY_ROWS", 1)):
        monkeypatch.setattr(parquet, name, size)
    frame = make_frame(seed).assign(
        code=["07", "8", None] * 100, big=[1] * 299 + [2**60 + 1], none=pd.Series(dtype="str")
    )
    frame["town"] = frame["town"].mask(frame["n"] == 0)
    pq.write_table(pa.Table.from_pandas(frame), tmp_path / "t.parquet", row_group_size=100 + 100 * seed)
    assert get_contents(read_file(tmp_path / "t.parquet")) == to_expected_contents(frame.astype({"big": str}))


WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "dta": pd.DataFrame.to_stata,
    "xlsx": pd.DataFrame.to_excel,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_hash_progress_and_cancel(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(context, "_CHUNK_BYTES", 1000)
    WRITERS[suffix](make_frame(0), path := tmp_path / f"t.{suffix}")
    fractions = []
    dataset = read_file(path, task=Task(lambda fraction, _: fractions.append(fraction), jobs=1))
    assert dataset.source.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert fractions == sorted(fractions) and any(0.1 < fraction < 0.8 for fraction in fractions)
    task = Task(lambda fraction, _: fraction > 0.1 and task.cancel())
    with pytest.raises(Cancelled):
        read_file(path, task=task)


def test_cancel_does_not_wait_for_a_workbook_to_load(tmp_path, monkeypatch):
    make_frame(0).to_excel(path := tmp_path / "t.xlsx")
    task, released = Task(), threading.Event()
    monkeypatch.setattr(workbook, "open_workbook", lambda *_: (task.cancel(), released.wait()))
    with pytest.raises(Cancelled):
        read_file(path, task=task)
    released.set()


def test_a_truncated_stata_file_is_rejected(tmp_path):
    make_frame(0).to_stata(path := tmp_path / "t.dta")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cannot be read as a Stata file"):
        read_file(path)
