import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core import formatting


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1234567.89, "1,234,568"),
        (0.00012345678, "0.0001235"),
        (1.2345678e-9, "1.235×10⁻⁹"),
        (3, "3"),
        (None, "–"),
    ],
)
def test_format_number(value, expected):
    assert formatting.format_number(value) == expected


def test_small_values_never_read_as_zero():
    assert (
        formatting.format_p_value(1e-9),
        formatting.format_score(0.00004),
        formatting.format_score(0.5),
    ) == (
        "< 0.001",
        "0.00004",
        "0.500",
    )


@given(st.floats(1e-5, 1e14))
def test_four_digits_are_right(value):
    assert float(formatting.format_number(value).replace(",", "")) == pytest.approx(value, rel=5.01e-4)
