"""The fast paths for parsing labels must match the reference implementation."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.data.readers import read_file
from regstudio.data.readers.text import delimited, parallel_parser
from regstudio.project.storage.archive import load_project
from tests.data.cells import get_cells, get_contents


def summarize_dataset(dataset):
    columns = [
        (column.kind, column.exclusion_reason, column.missing_count, column.levels)
        for column in dataset.columns
    ]
    return dataset.notes, columns, get_contents(dataset)


@pytest.mark.parametrize("seed", range(8))
def test_labels_that_differ_in_any_one_byte_are_told_apart(read_table, monkeypatch, seed):
    monkeypatch.setattr(delimited, "_MIN_KERNEL_BYTES", 0)
    monkeypatch.setattr(parallel_parser, "_CHUNK_BYTES", 2**15)
    rng = np.random.default_rng(seed)
    words = ["a" * index + "b" + "a" * (size - index - 1) for size in range(1, 35) for index in range(size)]
    words = [*rng.choice(words, 10 + 80 * seed).tolist(), "", 'say "é", twice', "N/A", " padded "]
    frame = pd.DataFrame({"x": 1.5, "g": rng.choice(words, 4000), "last": rng.choice(list("xyz"), 4000)})
    dataset = read_table(frame.to_csv(index=False) + "Source: made up,,\n")
    expected = [None if word in ("", "N/A") else word.strip() for word in frame["g"]]
    assert (get_cells(dataset["g"]), get_cells(dataset["last"])) == (expected, frame["last"].tolist())
    assert dataset["g"].levels == tuple(sorted(set(expected) - {None}))


def test_a_label_that_only_a_skipped_row_holds_is_no_level(read_table, monkeypatch):
    monkeypatch.setattr(delimited, "_MIN_KERNEL_BYTES", 0)
    dataset = read_table("g,h\n" + "a,c\nb,d\n" * 300 + "g,h\na,d\n")
    assert [column.levels for column in dataset.columns] == [("a", "b"), ("c", "d")]


@pytest.fixture
def customers_path(tmp_path):
    rng, row_count = np.random.default_rng(0), 24_000
    names = np.array([f"customer-{n:x}" for n in rng.permutation(row_count)], object)
    names[[3, 70, 900]] = "", " N/A ", names[5]
    frame = pd.DataFrame({"name": names, "twice": [f"k{n % (row_count // 2)}" for n in range(row_count)]})
    frame = frame.assign(
        remark=[f"said so {n} times" for n in range(row_count)], x=range(row_count), y=rng.random(row_count)
    )
    frame.to_csv(tmp_path / "customers.csv", index=False)
    return tmp_path / "customers.csv"


def test_identifiers_are_encoded_on_first_use(customers_path):
    table = regstudio.load(customers_path)
    assert [column.is_deferred for column in table.dataset.columns] == [True, False, True, False, False]
    assert table.dataset.row_count == 24_000
    unpickled = pickle.loads(pickle.dumps(table.dataset))
    assert get_cells(table.dataset["name"].take(slice(3, 4))) == [None]
    assert (
        summarize_dataset(table.dataset)
        == summarize_dataset(unpickled)
        == summarize_dataset(read_file(customers_path))
    )
    assert not table.dataset["name"].values.flags.writeable


def test_a_deferred_column_supports_replace(customers_path):
    column = replace(regstudio.load(customers_path).dataset["name"], values=np.zeros(1, np.int32))
    assert (column.levels[0], column.row_count, column.values.tolist()) == ("customer-0", 1, [0])


def test_deferred_columns_are_saved_in_full(customers_path, tmp_path):
    regstudio.fit(customers_path, "y", cv=0).save(tmp_path / "p.regstudio")
    assert summarize_dataset(load_project(tmp_path / "p.regstudio", Task()).dataset) == summarize_dataset(
        read_file(customers_path)
    )


def test_no_column_is_deferred_by_default_or_if_na_is_ambiguous(customers_path):
    assert not any(column.is_deferred for column in read_file(customers_path).columns)
    customers_path.write_text(customers_path.read_text(encoding="utf-8").replace(" N/A ", "NA"))
    assert summarize_dataset(regstudio.load(customers_path).dataset) == summarize_dataset(
        read_file(customers_path)
    )
