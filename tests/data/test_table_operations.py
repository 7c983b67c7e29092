"""Table operations against pandas on seeded random tables, and their errors."""

import doctest
import shutil

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio import InputError
from regstudio.api import table_methods
from regstudio.core import limits
from regstudio.core.errors import Cancelled
from regstudio.core.resources import get_resource_path
from regstudio.core.task import Task
from regstudio.data.tables.aggregate import FUNCTIONS, AggregateRows
from regstudio.data.tables.recipes import apply_operation

SEEDS = range(6)


def make_frame(seed, row_count=60):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "shop": rng.choice(list("dcbafe")[seed % 3 :], row_count),
            "item": rng.integers(seed % 2, 5, row_count).astype(float),
            "date": pd.Timestamp("1969-06-01") + pd.to_timedelta(rng.integers(0, 20_000, row_count), "h"),
            "sales": rng.normal(size=row_count),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


def normalize_frame(frame):
    def normalize_series(series):
        if series.dtype.kind == "M":
            return series.astype("datetime64[ms]")
        return series.astype(float if series.dtype.kind in "iuf" else "str")

    return frame.reset_index(drop=True).apply(normalize_series).rename(columns=str).rename_axis(columns=None)


def assert_table_equal(table, expected):
    pd.testing.assert_frame_equal(normalize_frame(table.frame), normalize_frame(expected))


def load_columns(**columns):
    return regstudio.load(pd.DataFrame(columns))


def test_docstring_examples(tmp_path, monkeypatch):
    shutil.copy(get_resource_path("samples") / "boston.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(table_methods)
    assert results.attempted and not results.failed


@pytest.mark.parametrize("seed", SEEDS)
def test_append_equals_concat(seed):
    frames = [make_frame(seed), make_frame(seed + 1).iloc[:, ::-1], make_frame(seed + 2).drop(columns="shop")]
    table = regstudio.load(frames[0]).append_rows(frames[1].rename(columns={"sales": "Sales"}), frames[2])
    expected = pd.concat(frame.assign(source=f"Table {number}") for number, frame in enumerate(frames, 1))
    assert_table_equal(table, expected)
    assert table.notes == ["The rows of 'Table 3' have no values for 'shop'."]


def test_append_keeps_values_of_mixed_kinds_and_a_column_named_source():
    table = load_columns(code=[1, 2], source=[5, 6]).append_rows(
        pd.DataFrame({"code": ["A7"], "source": [7]})
    )
    assert table.frame.code.tolist() == ["1", "2", "A7"]
    assert list(table.frame) == ["code", "source", "source_2"]
    assert "became text" in table.notes[0]


def test_directory_is_stacked_in_numeric_order_with_one_date_order(tmp_path):
    (tmp_path / "week10.csv").write_text("day,y\n13/03/2024,3\n14/03/2024,4\n")
    (tmp_path / "week9.csv").write_text("day,y\n04/03/2024,1\n05/04/2024,2\n")
    (tmp_path / "~$week9.xlsx").write_text("lock")
    frame = regstudio.load(tmp_path).frame
    assert frame.source.tolist() == ["week9.csv"] * 2 + ["week10.csv"] * 2
    assert frame.day.dt.day.tolist() == [4, 5, 13, 14]


@pytest.mark.parametrize("how", ["left", "inner", "right", "outer"])
@pytest.mark.parametrize("seed", SEEDS)
def test_join_equals_merge_where_missing_keys_never_match(seed, how):
    keys = [["shop"], ["item"], ["shop", "item"]][seed % 3]
    left = make_frame(seed).assign(row=range(60))
    right = make_frame(seed + 1, 12)[keys].assign(other_row=range(12))
    right = right.drop_duplicates(keys) if seed < 3 else right
    complete_mask = right[keys].notna().all(axis=1)
    expected = left.merge(right[complete_mask], how, keys)
    if how in ("right", "outer"):
        expected = pd.concat([expected, right[~complete_mask]])
    table = regstudio.load(left)
    assert_table_equal(table.join_table(right, keys, how), expected.sort_values(["row", "other_row"]))
    sizes = left.merge(right[complete_mask], "left", keys).groupby("row").other_row.count()
    counts = table.count_matches(right, keys, how)
    assert (counts.matched, counts.unmatched, counts.multiplied, counts.result_rows) == (
        (sizes > 0).sum(),
        (sizes == 0).sum(),
        (sizes > 1).sum(),
        len(expected),
    )


def test_join_errors_name_their_cause(monkeypatch):
    table = load_columns(key=[1, 2], x=[3, 4])
    with pytest.raises(InputError, match=r"different types.*numbers.*text"):
        table.join_table(pd.DataFrame({"key": ["a", "b"], "y": [1, 2]}), "key")
    with pytest.raises(InputError, match="Both tables have 'x'"):
        table.join_table(table, "key")
    assert list(table.join_table(table, "key", suffix="_2").frame) == ["key", "x", "x_2"]
    monkeypatch.setattr(limits, "get_available_memory", lambda: 10**9)
    large = load_columns(key=np.zeros(100_000))
    with pytest.raises(InputError, match="10,000,000,000 rows") as error:
        large.join_table(large, "key")
    assert error.value.code == "out_of_memory"


@pytest.mark.parametrize(
    ("seed", "period", "frequency"),
    [(0, "day", "D"), (1, "week", "W"), (2, "month", "M"), (3, "quarter", "Q"), (4, "year", "Y")],
)
def test_aggregate_equals_groupby(seed, period, frequency):
    frame = make_frame(seed, 300)
    table = regstudio.load(frame).aggregate_rows(
        "shop", "date", period, {"sales": list(FUNCTIONS)}, count_column="n"
    )
    grouped = frame.groupby(["shop", frame.date.dt.to_period(frequency).dt.start_time], dropna=False).sales
    expected = grouped.agg(list(FUNCTIONS)).assign(sum=grouped.sum(min_count=1)).add_prefix("sales_")
    assert_table_equal(table, expected.assign(n=grouped.size()).reset_index())


@pytest.mark.parametrize(
    ("frequency", "end", "period", "notes"),
    [
        ("B", "2024-03-29", "week", []),
        ("MS", "2024-12-01", "quarter", []),
        ("D", "2024-03-12", "month", ["The last month is incomplete: the rows end on 2024-03-12."]),
    ],
)
def test_incomplete_period_is_noted(frequency, end, period, notes):
    table = load_columns(date=pd.date_range("2024-01-01", end, freq=frequency))
    assert table.aggregate_rows(time="date", period=period, count_column="n").notes == notes


@pytest.mark.parametrize("seed", SEEDS)
def test_pivot_inverts_unpivot(seed):
    rng = np.random.default_rng(seed)
    wide = pd.DataFrame(rng.normal(size=(5, 3)), columns=["2022", "2023", "2024"])
    wide = wide.mask(rng.random(wide.shape) < 0.2)
    wide.insert(0, "region", list("abcde"))
    long = regstudio.load(wide).unpivot_columns([2022, 2023, 2024], "year", "gdp")
    assert_table_equal(long, wide.melt("region", var_name="year", value_name="gdp").astype({"year": float}))
    assert long.dataset["region"].exclusion_reason is None
    assert_table_equal(long.pivot_column("year", "gdp"), wide)


def test_pivot_merges_shared_cells_only_with_a_function():
    frame = make_frame(0).dropna()
    table = regstudio.load(frame)
    with pytest.raises(InputError, match="share a cell"):
        table.pivot_column("shop", "sales", by="item")
    expected = frame.pivot_table("sales", "item", "shop", "mean").reset_index()
    assert_table_equal(table.pivot_column("shop", "sales", by="item", function="mean"), expected)


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("seed", SEEDS)
def test_remove_duplicates_equals_drop_duplicates(seed, keep):
    frame = make_frame(seed, 400).sample(600, replace=True, random_state=seed)
    names = ["shop", "item"] if seed % 2 else None
    table = regstudio.load(frame).remove_duplicates(names, keep)
    assert_table_equal(table, frame.drop_duplicates(names, keep=keep))


@pytest.mark.parametrize("seed", SEEDS)
def test_bins_equal_cut(seed):
    frame = make_frame(seed, 200)
    table = regstudio.load(frame).bin_column("item", [2, 3], labels=list("abc")).bin_column("sales", 4)
    expected = pd.cut(frame.item, [-np.inf, 2, 3, np.inf], right=False, labels=list("abc"))
    pd.testing.assert_series_equal(
        table.frame.item_bin.astype("str"), expected.astype("str"), check_names=False
    )
    assert np.ptp(table.frame.sales_bin.value_counts()) <= 2


def test_recode_maps_simultaneously_and_handles_missing_values():
    table = load_columns(grade=["lo", "hi", None, "lo"], score=[1, 5, 3, None])
    assert table.recode_column("score", {1: 5, 5: 1, None: 0}).frame.score_recoded.tolist() == [5, 1, 3, 0]
    assert table.recode_column("grade", {"lo": 0, "hi": 1, None: 2}).frame.grade_recoded.tolist() == [
        0,
        1,
        2,
        0,
    ]
    replaced = table.recode_column("grade", {"lo": None, None: "?"}, name="grade").frame.grade
    assert replaced.astype("str").fillna("").tolist() == ["", "hi", "?", ""]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("aggregate_rows", (None, "sales", "week", {"item": "sum"}), "not dates"),
        ("aggregate_rows", (None, "date", "weak", {"item": "sum"}), "Did you mean 'week'"),
        ("aggregate_rows", ("item", None, None, {"shop": "sum"}), "has no sum"),
        ("aggregate_rows", ("item",), "at least one column"),
        ("unpivot_columns", (["shop", "sales"],), "of one type"),
        ("unpivot_columns", (["item", "sales"], "shop"), "two columns named 'shop'"),
        ("recode_column", ("shop", {"z": "y"}), "has no value 'z'"),
        ("bin_column", ("sales", [2, 1]), "ascending"),
        ("bin_column", ("shop",), "only numbers"),
        ("append_rows", (pd.DataFrame({"z": [1]}),), "no column name in common"),
        ("join_table", (pd.DataFrame({"item": [99]}), "item", "inner"), "0 match"),
    ],
)
def test_invalid_arguments(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(regstudio.load(make_frame(0)), method)(*arguments)


def test_operation_can_be_cancelled():
    task = Task(lambda fraction, message: task.cancel())
    with pytest.raises(Cancelled):
        apply_operation(
            AggregateRows(["shop"], count_column="n"), [regstudio.load(make_frame(0)).dataset], task
        )
