import pytest

from regstudio.core.errors import InputError
from regstudio.core.params import Param, complete_params

DEPTH = Param("depth", "int", None, "Depth", "", choices=("none",), min_value=1)
FRACTION = Param("share", "number", 1.0, "Share", "", choices=("sqrt",), min_value=0, exclusive="low")


@pytest.mark.parametrize(("value", "expected"), [("3", 3), (3.0, 3), (None, None), ("None", None)])
def test_values_and_their_text_parse_alike(value, expected):
    assert DEPTH.parse(value) == expected


def test_number_kind_distinguishes_int_from_float():
    assert [type(FRACTION.parse(value)) for value in ("1", "1.0", 1, 1.0)] == [int, float, int, float]


@pytest.mark.parametrize("value", [0, 2.5, "deep", "nan", "inf", True, [1]])
def test_invalid_value_error_describes_the_valid_values(value):
    with pytest.raises(InputError, match=r"depth must be a whole number \(at least 1\) or none"):
        DEPTH.parse(value)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'depth'"):
        complete_params([DEPTH, FRACTION], {"dept": 2}, "Tree")
