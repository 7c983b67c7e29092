import pytest

from regstudio.core.errors import InputError
from regstudio.data.column_types import convert_column, parse_cell
from regstudio.data.readers import read_text
from tests.data.cells import get_cells

TABLE = read_text("id,n,zip,day,word\n1,10,02134,45322,a\n2,9,x,20240201,b\n3,,02134,,a\n")


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("n", "categorical", ["10", "9", None]),
        ("zip", "numeric", [2134, None, 2134]),
        ("day", "datetime", ["2024-01-31", "2024-02-01", None]),
        ("word", "text", ["a", "b", "a"]),
    ],
)
def test_convert_column(name, kind, expected):
    converted = convert_column(TABLE[name], kind)
    assert (converted.kind, get_cells(converted)) == (kind, expected)


def test_levels_of_numbers_are_in_their_own_order():
    assert convert_column(TABLE["n"], "categorical").levels == ("9", "10")


def test_a_chosen_type_makes_an_identifier_usable():
    assert (TABLE["id"].exclusion_reason, convert_column(TABLE["id"], "numeric").exclusion_reason) == (
        "identifier",
        None,
    )


def test_a_conversion_that_would_lose_every_value_is_refused():
    with pytest.raises(InputError, match="No value of 'word' is a number"):
        convert_column(TABLE["word"], "numeric")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("n", " 1,234.5 ", 1234.5),
        ("n", "2,5", 2.5),
        ("n", "1.234", 1.234),
        ("n", "", None),
        ("word", "NA", "NA"),
    ],
)
def test_typed_cells(name, text, expected):
    assert get_cells(parse_cell(TABLE[name], text)) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [("ten", "not a number"), ("1,234", "two ways"), ("1e999", "not a"), ("5 million", "not a")],
)
def test_typed_cells_that_do_not_fit(text, message):
    with pytest.raises(InputError, match=message):
        parse_cell(TABLE["n"], text)
