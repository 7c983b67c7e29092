import pytest

from regstudio.core.errors import InputError
from tests.data.cells import get_cells, get_contents, has_note

BODY = "a,1,2\nb,2,4\nc,6,9\nd,3,1\ne,7,5\n"


@pytest.mark.parametrize(
    ("rows", "location"),
    [
        ("Whole country,19,21\n" + BODY, "row 1"),
        (BODY + "Total sales,19,21\nMedian,3,4\n", "row 6"),
        (BODY + "North total,19,21\nf,4,4\n", "row 6"),
        (BODY + "\n,3.8,4.2\n", "row 6"),
    ],
)
def test_a_summary_row_is_reported(read_table, rows, location):
    assert has_note(read_table("name,x,y\n" + rows), location, "sum or a mean")


def test_a_recurring_label_is_no_summary(read_table):
    assert read_table("grade,x\nAverage,1\nGood,2\nAverage,6\nTotal loss,3\nTotal loss,9\n").notes == ()


def test_a_sentinel_value_is_reported_and_kept(read_table):
    text = "t,debt\n12.1,-999\n-999,-800\n13.4,5\n"
    assert get_cells(read_table(text)["t"]) == [12.1, -999, 13.4]
    assert tuple(map(str, read_table(text).notes)) == (
        "In 't', -999 is read as a number. If it means missing, say so (--missing=-999).",
    )
    assert read_table(text, missing=("-999",)).notes == ()


def test_a_sparse_unnamed_column_is_excluded(read_table):
    dataset = read_table("x,y,,\n1,2,,\n3,4,,mean\n5,7,,3\n8,9,,\n2,2,,\n")
    assert [column.exclusion_reason for column in dataset.columns] == [None, None, "side notes"]


def test_a_dash_for_the_cents_is_no_minus(read_table):
    dataset = read_table("price;cost\n12,-;5,- €\n13,50;6,-- €\n1.200,–;7,25 €\n4,50-;8 €\n")
    assert get_contents(dataset) == {"price": [12, 13.5, 1200, -4.5], "cost": [5, 6, 7.25, 8]}


def test_years_under_merged_names_are_part_of_the_header(read_table):
    text = "Region,Sales,,Costs,\n,2023,2024,2023,2024\nN,1.5,2,3,4\nS,5.5,6,7,8\nE,1.1,3,3,9\n"
    dataset = read_table(text)
    assert dataset.names == ("Region", "Sales 2023", "Sales 2024", "Costs 2023", "Costs 2024")
    assert get_cells(dataset["Costs 2024"]) == [4, 8, 9]
    assert get_contents(read_table(text, reference_columns=dataset.columns)) == get_contents(dataset)


@pytest.mark.parametrize(
    ("text", "first_name"), [("# x y\n1 2\n3 4\n5 7\n", "x"), ("# of rooms,y\n1,2\n3,4\n5,7\n", "# of rooms")]
)
def test_a_header_may_start_like_a_comment(read_table, text, first_name):
    assert get_contents(read_table(text)) == {first_name: [1, 3, 5], "y": [2, 4, 7]}


def test_rows_saved_as_single_cells_are_not_read_as_decimals(read_table):
    text = '"x,y"\n"1,2"\n"3,4"\n"5,7"\n'
    with pytest.raises(InputError, match="single cell"):
        read_table(text)
    assert get_contents(read_table(text, header_row=1)) == {"x,y": [1.2, 3.4, 5.7]}


def test_months_as_a_spreadsheet_shows_them_and_times_as_sas_does(read_table):
    dataset = read_table("month,at\nJan-24,01JAN2024:10:30:00\nDec-99,15FEB2024:00:00:00\n")
    assert get_contents(dataset) == {
        "month": ["2024-01-01", "1999-12-01"],
        "at": ["2024-01-01 10:30:00", "2024-02-15"],
    }
    assert has_note(dataset, "Two-digit years in 'month'")
