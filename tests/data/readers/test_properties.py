import csv
import io
import json
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regstudio.core.errors import InputError
from regstudio.data.readers import read_file, read_text
from regstudio.data.summary import describe_dataset
from tests.data.cells import get_cells

FRAGMENTS = [
    *",;\t| \n\n\n\r\"'\\0123456789.-/:%$()eE\0é家１²",
    "NA",
    "Total",
    "x",
    "1,234",
    "03/04/2024",
    "1e999",
    "Jan",
]
TABLE_LIKE = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join)
CELLS = st.lists(
    st.sampled_from([fragment for fragment in FRAGMENTS if fragment not in ',\n\r"']), max_size=3
).map("".join)
GRIDS = st.integers(1, 4).flatmap(lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), max_size=8))


def assert_valid_dataset(dataset):
    assert len(set(dataset.names)) == len(dataset.columns) > 0
    for column in dataset.columns:
        assert len(get_cells(column)) == dataset.row_count > 0
        assert column.values.dtype == (np.int32 if column.is_coded else np.float64)
        assert not np.isinf(column.values).any()
    json.dumps(describe_dataset(dataset), allow_nan=False)


@settings(max_examples=300)
@given(TABLE_LIKE | GRIDS.map(lambda rows: "\n".join(map(",".join, rows))))
def test_any_text_gives_a_table_or_a_clear_error(text):
    with suppress(InputError):
        assert_valid_dataset(read_text(text))


@given(content=st.binary(max_size=200))
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content)
    with suppress(InputError):
        assert_valid_dataset(read_file(path))


@pytest.mark.parametrize(
    ("suffix", "write"), [("xlsx", "to_excel"), ("parquet", "to_parquet"), ("dta", "to_stata")]
)
def test_a_file_with_damaged_bytes_gives_a_table_or_a_clear_error(tmp_path, suffix, write):
    path, rng = tmp_path / f"t.{suffix}", np.random.default_rng(0)
    getattr(pd.DataFrame({"x": [1.5, 2.5, 4.0], "g": ["a", "b", "a"]}), write)(path)
    original = np.frombuffer(path.read_bytes(), np.uint8)
    for attempt in range(60):
        damaged = original[: rng.integers(len(original))].copy() if attempt % 6 == 0 else original.copy()
        damaged[rng.integers(len(damaged), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        with suppress(InputError):
            assert_valid_dataset(read_file(path))


@given(
    st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.text('ab ,;"\né', max_size=6).map(lambda text: f"x{text}x"),
            st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)).map(
                lambda t: t.replace(second=1, microsecond=0)
            ),
        ),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("x", "label", "when"), *rows])
    dataset = read_text(text.getvalue())
    assert list(zip(*map(get_cells, dataset.columns), strict=True)) == [
        (x, label, str(t)) for x, label, t in rows
    ]


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_grouped_digits_give_the_nearest_float(cents, marks):
    texts = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    dataset = read_text("k\tv\n" + "".join(f"a\t{text}\n" for text in texts))
    assert get_cells(dataset["v"]) == [amount / 100 for amount in cents]
