import numpy as np
import pandas as pd
import pytest

from regstudio.core.errors import InputError
from regstudio.data import pandas_conversion
from regstudio.data.pandas_conversion import from_frame, to_frame
from tests.data.cells import get_cells, get_contents


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "x": [1.5, np.nan, 3.0],
            "n": pd.array([1, None, 3], "Int64"),
            7: [4, 5, 6],
            "size": pd.Categorical(["small", "large", None], ["small", "large"]),
            "code": ["1", "2", None],
            "mixed": [1.5, "?", 2],
            "when": pd.to_datetime(["2024-01-31 10:30", None, "1969-12-31 00:00"]),
        }
    )


def test_every_usual_dtype(frame):
    assert get_contents(from_frame(frame)) == {
        "x": [1.5, None, 3],
        "n": [1, None, 3],
        "7": [4, 5, 6],
        "size": ["small", "large", None],
        "code": ["1", "2", None],
        "mixed": [1.5, None, 2],
        "when": ["2024-01-31 10:30:00", None, "1969-12-31"],
    }
    assert from_frame(frame)["size"].levels == ("small", "large")


def test_frame_round_trip(frame):
    dataset = from_frame(frame)
    restored = to_frame(dataset)
    assert get_contents(from_frame(restored)) == get_contents(dataset)
    restored.loc[0, ["x", "size"]] = [9.0, "large"]
    assert (get_cells(dataset["x"])[0], get_cells(dataset["size"])[0]) == (1.5, "small")


def test_floats_are_shared_until_the_user_changes_them(frame):
    frame = pd.concat([frame] * 2000, ignore_index=True)
    dataset = from_frame(frame)
    assert np.shares_memory(dataset["x"].values, frame["x"].to_numpy())
    frame.loc[0, "x"] = 99.0
    frame.iloc[0, 2] = 99
    frame["x"] *= 2
    assert (get_cells(dataset["x"])[0], get_cells(dataset["7"])[0], frame["x"][0]) == (1.5, 4, 198)


@pytest.mark.parametrize("row_count", [3, 6000])
def test_changing_the_frame_does_not_change_the_dataset(row_count):
    frame = pd.DataFrame(np.ones((row_count, 2)))
    dataset = from_frame(frame)
    frame.iloc[0, 0] = 5.0
    assert (dataset["0"].values[0], frame.iloc[0, 0]) == (1, 5)


def test_new_rows_take_the_training_kinds():
    reference_columns = from_frame(pd.DataFrame({"grade": ["1", "A", "A"], "x": [1.0, 2.0, 3.0]})).columns
    new_dataset = from_frame(pd.DataFrame({"grade": [1.0, np.nan], "x": ["07", "many"]}), reference_columns)
    assert get_contents(new_dataset) == {"grade": ["1", None], "x": [7, None]}


def test_an_empty_frame():
    with pytest.raises(InputError, match="empty"):
        from_frame(pd.DataFrame({"x": []}))


@pytest.mark.parametrize("repeats", [1, 3000])
def test_whole_numbers_are_copied_and_keep_every_digit(repeats):
    frame = pd.DataFrame({"n": [3, -4] * repeats, "big": [2**53 + 1, 7] * repeats, "f": np.float32(0.5)})
    dataset = from_frame(frame)
    frame.iloc[0] = 0
    assert [get_cells(dataset[name])[:2] for name in frame] == [[3, -4], [str(2**53 + 1), "7"], [0.5, 0.5]]


def test_numeric_columns_are_screened_by_name_and_value():
    numbers = np.arange(30.0)
    columns = {"x": numbers, "row id": numbers, "flat": 1.0, "far": np.where(numbers > 27, np.inf, numbers)}
    table = from_frame(pd.DataFrame(columns | {"gaps": np.where(numbers < 3, np.nan, numbers)}))
    assert [column.exclusion_reason for column in table.columns] == [
        None,
        "identifier",
        "constant",
        None,
        None,
    ]
    assert [column.missing_count for column in table.columns] == [0, 0, 0, 2, 3]


@pytest.mark.parametrize("seed", range(5))
def test_copied_and_borrowed_columns_are_typed_alike(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    names = ["id", "userId", "Row No", "Unnamed: 0", "#", "sale date", "Datum", " x ", "x", "", *"abcdef"]
    numbers = rng.integers(30_000, 40_000, (30, len(names))).astype(float)
    numbers[rng.random(numbers.shape) < seed / 20] = np.nan
    numbers[:, -1], numbers[:, -2], numbers[3, -3] = 7, np.nan, np.inf
    frame = pd.DataFrame(numbers, columns=names)
    copied = from_frame(frame)
    monkeypatch.setattr(pandas_conversion, "_MIN_ZERO_COPY_ROWS", 0)
    borrowed = from_frame(frame)
    assert (get_contents(copied), copied.notes) == (get_contents(borrowed), borrowed.notes)
    assert [column.exclusion_reason for column in copied.columns] == [
        column.exclusion_reason for column in borrowed.columns
    ]
    assert [column.missing_count for column in copied.columns] == (~np.isfinite(numbers)).sum(0).tolist()
    assert not any(column.values.flags.writeable for column in copied.columns)


def test_a_frame_made_from_shared_floats_is_independent_of_the_first():
    first = pd.DataFrame({"x": np.arange(6000.0), "z": np.arange(6000.0)}, index=np.arange(6000)[::-1])
    second = to_frame(from_frame(first))
    second.loc[0, "x"], first.loc[5999, "z"] = -1.0, -2.0
    assert (first.iloc[0].tolist(), second.iloc[0].tolist()) == ([0, -2], [-1, 0])


def test_a_wide_frame_comes_back_in_its_order():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 150))).add_prefix("x")
    frame.insert(70, "kind", pd.Categorical(["a", "b", None, "a"]))
    pd.testing.assert_frame_equal(to_frame(from_frame(frame)), frame)
    pd.testing.assert_frame_equal(to_frame(from_frame(numbers := frame.drop(columns="kind"))), numbers)


def test_new_numeric_columns_take_their_training_kinds():
    reference_columns = from_frame(
        pd.DataFrame({"Grade": ["1", "A"], "ab": ["2", "B"], "x": [1.0, 2.0]})
    ).columns
    new_dataset = from_frame(
        pd.DataFrame({"grade": [1, 2], "a b": [1, 2], "AB": [1, 2], "x": [3, 4]}), reference_columns
    )
    assert [column.kind for column in new_dataset.columns] == ["categorical", "numeric", "numeric", "numeric"]
