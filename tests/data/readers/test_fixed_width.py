import numpy as np
import pandas as pd
import pytest

from regstudio.core.errors import InputError
from regstudio.data.readers.text import encoding
from tests.data.cells import get_cells, get_contents

TABLE = {"city": ["New York", "Paris", "Rio de Janeiro"], "price": [1200.5, -80.25, 7], "rooms": [3, 2, 5]}
LEFT_ALIGNED = """\
city             price  rooms
New York        1200.5      3
Paris           -80.25      2
Rio de Janeiro       7      5
"""
LAYOUTS = {
    "left": LEFT_ALIGNED,
    "right": pd.DataFrame(TABLE).to_string(index=False),
    "wide gaps": "city  price  rooms\nNew York  1200.5  3\nParis   -80.25  2\nRio de Janeiro  7  5\n",
    "title": "Rents of 2024\n" + LEFT_ALIGNED,
    "title apart": "Rents in three cities\n\n" + LEFT_ALIGNED,
    "rule": LEFT_ALIGNED.replace("rooms\n", "rooms\n--------------  ------  -----\n"),
    "notes": LEFT_ALIGNED + "Source: a survey of 2023 and 2024\n",
    "totals": LEFT_ALIGNED + "Total          1127.25     10\n",
    "crlf": LEFT_ALIGNED.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_labels_of_several_words(read_table, text):
    assert get_contents(read_table(text)) == TABLE


@pytest.mark.parametrize("above", ["", "Results of the 2024 survey\n\n", "# made by hand\n"])
@pytest.mark.parametrize("below", ["", "\nSource: a survey of 2024\n", "Note: rounded\n"])
def test_the_words_of_titles_and_notes_are_no_cells(read_table, above, below):
    table = "g x\nred 1.5\nblue 2.5\nred 7\nblue 3\n"
    assert get_contents(read_table(above + table + below)) == {
        "g": ["red", "blue"] * 2,
        "x": [1.5, 2.5, 7, 3],
    }


def test_labels_after_numbers_are_no_units(read_table):
    assert get_contents(read_table("x g \n1.5 red \n2 blue \n7 red \n")) == {
        "x": [1.5, 2, 7],
        "g": ["red", "blue", "red"],
    }
    assert get_contents(read_table("net weight\n1.5 kg\n2 kg\n7 kg\n")) == {"net weight": [1.5, 2, 7]}


def test_words_that_happen_to_line_up(read_table):
    text = "city      unit price\nNew York         1.5\nSan Jose         2.5\n"
    assert get_contents(read_table(text)) == {"city": ["New York", "San Jose"], "unit price": [1.5, 2.5]}
    text = "town name     x\nNew York    1.5\nPalo Alto   2.5\n"
    assert get_contents(read_table(text)) == {"town name": ["New York", "Palo Alto"], "x": [1.5, 2.5]}


def test_blank_cells_row_names_commas_and_no_header(read_table):
    assert get_cells(read_table(LEFT_ALIGNED.replace("-80.25", " " * 6))["rooms"]) == [3, 2, 5]
    assert list(get_contents(read_table(LEFT_ALIGNED.partition("\n")[2])).values()) == list(TABLE.values())
    cars = "               mpg cyl\nMazda RX4     21.0   6\nDatsun 710    22.8   4\nValiant       18.1   6\n"
    assert list(get_contents(read_table(cars)).values())[:2] == [
        ["Mazda RX4", "Datsun 710", "Valiant"],
        [21, 22.8, 18.1],
    ]
    assert get_cells(read_table("  x     city\n1.5      Ulm\n2.5 New York\n4.5      Ayr\n")["x"]) == [
        1.5,
        2.5,
        4.5,
    ]
    towns = "town            x\nSalem, OR     1.5\nEl Paso, TX   2.5\nReno, NV      4.5\n"
    assert get_cells(read_table(towns)["town"]) == ["Salem, OR", "El Paso, TX", "Reno, NV"]


@pytest.mark.parametrize(
    "text",
    [
        "city x y\nNew York 1 2\nParis 3 4\nRome 5 7\n",
        "city x y\nNew York 1 2\nSan Jose 3 4\nLos Angeles 5 7\n",
        "city x y\nNew York 1 2\nSan Jose 3 4\nRome 5 7\n",
        "New York 1 2\nParis 3 4\nRome 5 7\n",
        "city x y\n" + "Paris 3 4\n" * 400 + "District 9 1 2\nRome 5 7\n",
    ],
)
def test_unquoted_unaligned_labels_with_spaces_are_rejected(read_table, text, monkeypatch):
    monkeypatch.setattr(encoding, "_CHUNK_BYTES", 1001)
    with pytest.raises(InputError, match=r"labels seem to hold spaces.*--separator space"):
        read_table(text)


def test_tabs_among_the_spaces(read_table):
    text = "g x \ty\nred \t1.5 4 \t\nblue 2.5 \t6\nred \t7 \t5\n"
    assert get_contents(read_table(text)) == {"g": ["red", "blue", "red"], "x": [1.5, 2.5, 7], "y": [4, 6, 5]}


def test_tabs_separate_cells_even_if_word_counts_are_equal(read_table):
    text = "shop\tunit price\nWard 9\t1.5\nWard 3\t2.5\nWard 9\t4\n"
    assert get_contents(read_table(text)) == {
        "shop": ["Ward 9", "Ward 3", "Ward 9"],
        "unit price": [1.5, 2.5, 4],
    }
    assert read_table("sold at\n2024-01-19 10:35\n2024-01-16 10:32\n2024-01-18 10:33\n").names == ("sold at",)


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_note_below_does_not_make_spaces_the_separator(read_table, separator):
    times, note = [f"2024-01-1{day} 10:3{day}" for day in range(4)], "\n\nSource: a survey\n"
    rows = [f"Item {n}{separator}{time}" for n, time in enumerate(times)]
    assert read_table("\n".join([f"kind of item{separator}sold", *rows]) + note).names == (
        "kind of item",
        "sold",
    )
    assert read_table("\n".join(["sold at", *times]) + note).names == ("sold at",)


def test_one_space_between_numbers_and_lined_up_labels(read_table):
    text = "2158 -129.97              A\n1796 -141.54              A\n1800  -82.60 Rio de Janeiro\n"
    assert get_cells(read_table(text).columns[2]) == ["A", "A", "Rio de Janeiro"]
    text = "x       to     from\n1 New York      Ulm\n2   Ward 9      Ayr\n4      Ulm San Jose\n"
    assert get_cells(read_table(text)["from"]) == ["Ulm", "Ayr", "San Jose"]


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize(
    "text", ["red NA|blue 1.5|red 2.5|blue 4", "Ann NA|Bob 1.5|Cy NA|Di 4", "NA NA|1.5 2|2.5 3|4.5 7"]
)
def test_a_first_row_with_missing_values_is_not_a_header(read_table, text, separator):
    dataset = read_table(text.replace(" ", separator).replace("|", "\n") + "\n")
    assert (dataset.names, dataset.row_count) == (("column_1", "column_2"), 4)


def test_a_last_row_of_missing_values_is_kept(read_table):
    assert get_cells(read_table("x y\n1.5 2\n2.5 7\nNA NA\n")["x"]) == [1.5, 2.5, None]
    names = ",".join(f"x{n}" for n in range(70))
    rows = [",".join(str(n * row) for n in range(70)) for row in (1, 5)]
    assert get_cells(read_table("\n".join([names, *rows, "," * 69 + "8"]))["x69"]) == [69, 345, 8]


def test_na_as_a_name(read_table):
    assert read_table("game,NA,EU\nGo,1.5,2\nPong,2.5,3\n").names == ("game", "NA", "EU")
    assert read_table("genre,NA\n" + "race,1.5\nsport,2.5\n" * 10).names == ("genre", "NA")
    ambiguous_text = "game,NA\nGo,1.5\nPong,2.5\nDoom,7\n"
    with pytest.raises(InputError, match=r"column names, or data.*--header-row"):
        read_table(ambiguous_text)
    assert [read_table(ambiguous_text, header_row=row).row_count for row in (0, 1)] == [4, 3]


def test_explicit_space_separator_splits_on_every_space(read_table):
    dataset = read_table("g x\nfirst a 1\nsecond b 2\nthird a 4\n", separator="space")
    assert list(get_contents(dataset).values()) == [["first", "second", "third"], ["a", "b", "a"], [1, 2, 4]]


@pytest.mark.parametrize("seed", range(60))
def test_any_table_that_is_printed_in_columns_is_read_back(read_table, seed, monkeypatch):
    monkeypatch.setattr(encoding, "_CHUNK_BYTES", 1001)
    rng = np.random.default_rng(seed)
    labels = ["Paris", "New York", "San José", "Rio de Janeiro", "Ulm", "District 9", "St. John's"]
    row_count = int(rng.choice([4, 12, 300]))
    table = {name: rng.normal(0, 500, row_count).round(2).tolist() for name in ("x", "unit price", "y")}
    table |= {name: rng.choice(labels, row_count).tolist() for name in ("city", "place of birth")}
    table = {name: table[name] for name in ["x", *rng.permutation(list(table)[1:])[: 1 + seed % 4]][::-1]}
    columns = [[name, *map(str, values)] for name, values in table.items()]
    justifiers = [str.ljust if rng.random() < 0.5 else str.rjust for _ in columns]
    padded = [
        [justify(x, max(map(len, column))) for x in column]
        for justify, column in zip(justifiers, columns, strict=True)
    ]
    gap = " " * int(rng.integers(2, 5))
    assert (
        get_contents(read_table("".join(gap.join(row) + "\n" for row in zip(*padded, strict=True)))) == table
    )
