import numpy as np
import pytest

from regstudio.data.dataset import Column
from tests.data.cells import get_cells, get_contents, has_note


@pytest.fixture
def read_column(read_table):
    """Return a function that reads the given cells as column 'v' and returns the dataset."""

    def write_and_read(texts, separator=",", name="v", **options):
        rows = (f'{row % 2}{separator}"{text}"\n' for row, text in enumerate(texts))
        return read_table(f"k{separator}{name}\n" + "".join(rows), **options)

    return write_and_read


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "1.000", "0,25"], [1234.5, 1000, 0.25]),
        (["1\u00a0234,5", "1 000", "7"], [1234.5, 1000, 7]),
        (["1'234.5", "12,34,567.5", "1,200"], [1234.5, 1234567.5, 1200]),
        (["$1,234", "($5.50)", " $-   ", "-$2", "$(3)", "8"], [1234, -5.5, 0, -2, -3, 8]),
        (["1.200,50 €", "-3,00 €", "4 €"], [1200.5, -3, 4]),
        (["7.3%", "-0.1 %", "100%"], [0.073, -0.001, 1]),
        (["(5)", "6-", "−7", "+8", "１２"], [-5, -6, -7, 8, 12]),
        (["1e3", "2.5E-2", ".5", "5."], [1000, 0.025, 0.5, 5]),
        (["35 kg", "40kg", "7"], [35, 40, 7]),
        (["0,125", "1,250", "3,000"], [0.125, 1.25, 3]),
        (["1.234", "2.500", "3.125"], [1.234, 2.5, 3.125]),
        (["1,234", "950", "12"], [1234, 950, 12]),
        (["1.5", "NA", "", "?", "#DIV/0!", "-", "n/a", "2"], [1.5, *[None] * 6, 2]),
    ],
)
def test_numbers_as_people_write_them(read_column, texts, expected):
    column = read_column(texts)["v"]
    assert (get_cells(column), column.ambiguity) == (expected, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-31", "2024-01-31"),
        ("2024/1/31 14:05", "2024-01-31 14:05:00"),
        ("2024-01-31T23:30:00.250-01:00", "2024-01-31 23:30:00.250"),
        ("31/01/2024", "2024-01-31"),
        ("1/31/24 12:05 AM", "2024-01-31 00:05:00"),
        ("03.04.2024", "2024-04-03"),
        ("31-Jan-24", "2024-01-31"),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("31JAN2024", "2024-01-31"),
        ("3. März 2024", "2024-03-03"),
        ("2024年1月31日", "2024-01-31"),
        ("Feb 2024", "2024-02-01"),
        ("1/31/1500", "1500-01-31"),
    ],
)
def test_dates_as_people_write_them(read_column, text, expected):
    column = read_column([text, "", text])["v"]
    assert (column.kind, get_cells(column), column.ambiguity) == (
        "datetime",
        [expected, None, expected],
        None,
    )


@pytest.mark.parametrize(
    "texts",
    [
        ["02134", "10001", "02134"],
        ["9007199254740993", "9007199254740995", "9007199254740993"],
        ["1", "2", "5+", "1", "2", "5+", "1", "2"],
        ["None", "Low", "-", "Low"],
        ["2010-11", "2011-12", "2010-11"],
        ["5 kg", "7 lb", "6 kg", "9 lb"],
        ["1.2.10", "1.3.11", "1.2.10"],
    ],
)
def test_labels_that_resemble_values_survive(read_column, texts):
    assert get_cells(read_column(texts)["v"]) == texts


def test_na_is_a_region_code_or_a_missing_value(read_table):
    assert get_cells(read_table("region,x\nNA,1\nEU,NA\nEU,2\n")["region"]) == ["NA", "EU", "EU"]
    assert get_cells(read_table("sex,x\nNA,1\nmale,NA\nfemale,2\n")["sex"]) == [None, "male", "female"]
    assert get_cells(read_table('"sex","x"\nNA,1\n"male",3\n"female",2\n')["sex"]) == [None, "male", "female"]
    ambiguous_dataset = read_table("team,x\nNA,1\nred,3\nblue,2\n")
    assert get_cells(ambiguous_dataset["team"])[0] == "NA"
    assert has_note(ambiguous_dataset, "'NA'", "--missing")


def test_a_stray_word_is_reported_with_its_row(read_column):
    dataset = read_column(["1.5", "2.5", "about 3", "4.5", "inf"])
    assert get_cells(dataset["v"]) == [1.5, 2.5, None, 4.5, None]
    assert has_note(dataset, "'about 3' (row 3)")
    assert has_note(dataset, "'inf'")
    assert has_note(read_column(["2024-01-31", "2024-02-30", "2024-03-01"]), "'2024-02-30' (row 2)")


def test_labels_that_differ_by_case_stay_apart_and_are_pointed_out(read_column):
    dataset = read_column(["North", "north", "North", "South"])
    assert dataset["v"].levels == ("North", "South", "north")
    assert has_note(dataset, "'North' / 'north'")


@pytest.mark.parametrize(
    ("texts", "separator", "option", "expected_by_choice"),
    [
        (["1,234", "5,678"], ";", "decimal", {"point": 1234, "comma": 1.234}),
        (["1,234", "5,678"], ",", "decimal", {"point": 1234, "comma": 1.234}),
        (["1.234", "5.678"], ";", "decimal", {"point": 1.234, "comma": 1234}),
        (["03/04/2024", "05/06/2024"], ",", "date_order", {"dmy": "2024-04-03", "mdy": "2024-03-04"}),
        (["03/04/05", "05/06/07"], ",", "date_order", {"ymd": "2003-04-05"}),
    ],
)
def test_ambiguity_is_reported_and_resolved_by_an_option(
    read_column, texts, separator, option, expected_by_choice
):
    dataset = read_column(texts, separator)
    assert texts[0] in str(dataset["v"].ambiguity)
    assert dataset["v"].ambiguity in dataset.notes
    for choice, expected in expected_by_choice.items():
        resolved = read_column(texts, separator, **{option: choice})["v"]
        assert (get_cells(resolved)[0], resolved.ambiguity) == (expected, None)


def test_other_columns_resolve_an_ambiguity(read_table):
    dataset = read_table("a;b;c;d\n1.234;2,5;03/04/2024;25/12/2024\n5.678;1,25;05/06/2024;26/12/2024\n")
    assert (get_cells(dataset["a"]), get_cells(dataset["c"])[0]) == ([1234, 5678], "2024-04-03")


def test_explicit_na_values_and_kinds(read_table):
    dataset = read_table(
        "a,b,zip\n1.5,x,007\n-999.0,none,010\n2,y,007\n", missing=["-999", "none"], kinds={"ZIP": "numeric"}
    )
    assert get_contents(dataset) == {"a": [1.5, None, 2], "b": ["x", None, "y"], "zip": [7, 10, 7]}


def test_day_numbers_are_pointed_out_and_can_be_read_as_dates(read_table):
    text = "date,x\n45322,1\n45323,2\n"
    assert has_note(read_table(text), "day numbers")
    assert get_cells(read_table(text, kinds={"date": "datetime"})["date"]) == ["2024-01-31", "2024-02-01"]


def test_exclusion_reasons(read_table):
    rows = (f"{n},{n},P{n},7,,a note about {n},{'ab'[n % 2]}\n" for n in range(30))
    dataset = read_table("id,year,code,same,void,comment,group\n" + "".join(rows))
    reasons = [column.exclusion_reason for column in dataset.columns]
    assert reasons == ["identifier", None, "identifier", "constant", "empty", "free text", None]
    assert dataset.notes == ()


def test_new_rows_take_the_training_kinds(read_table):
    def make_training_column(name, *levels):
        return Column(
            name, "categorical" if levels else "numeric", np.zeros(0, np.int32 if levels else float), levels
        )

    reference_columns = [
        make_training_column("zip", "02134", "10001"),
        make_training_column("grade", "1", "A"),
        make_training_column("team", "NA", "red"),
        make_training_column("x"),
    ]
    dataset = read_table(
        "Zip,grade,team,x\n2134,1,NA,007\n,,,\n10001,1.0,blue,many\n", reference_columns=reference_columns
    )
    assert get_contents(dataset) == {
        "Zip": ["02134", None, "10001"],
        "grade": ["1", None, "1"],
        "team": ["NA", None, "blue"],
        "x": [7, None, None],
    }
    assert has_note(dataset, "'many' (row 3)")
    assert read_table("02134,A,red,5\n", reference_columns=reference_columns).find_column("zip") is None, (
        "named columns never match by position"
    )
