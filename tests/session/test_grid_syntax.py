import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regstudio.core.errors import InputError
from regstudio.core.params import Param
from regstudio.session.grid_syntax import format_grid_values, parse_grid_values

PENALTY = Param("alpha", "float", 1.0, "Penalty", "", min_value=0, log_scale=True)
DEPTH = Param("depth", "int", 3, "Depth", "", choices=("none",), min_value=1)
COLUMNS = Param("columns", "number", 1, "Columns", "", min_value=0)


@pytest.mark.parametrize(
    ("param", "text", "values"),
    [
        (DEPTH, "2, 4; none", [2, 4, None]),
        (DEPTH, "1 to 4, 10", [1, 2, 3, 4, 10]),
        (PENALTY, "0.01 to 100 in 5", [0.01, 0.1, 1.0, 10.0, 100.0]),
        (PENALTY, "0 to 1 in 3", [0.0, 0.5, 1.0]),
        (PENALTY, " ", []),
    ],
)
def test_lists_and_ranges(param, text, values):
    assert parse_grid_values(param, text) == values


def test_regular_grids_are_formatted_as_ranges():
    assert format_grid_values(PENALTY, np.logspace(-4, 4, 50).tolist()) == "0.0001 to 10000 in 50"
    assert format_grid_values(DEPTH, range(1, 31)) == "1 to 30"


def test_float_and_int_values_stay_distinct():
    assert repr(parse_grid_values(COLUMNS, format_grid_values(COLUMNS, [1, 1.0]))) == "[1, 1.0]"


@pytest.mark.parametrize("text", ["0", "1 to none", "1 to 99999999", "deep"])
def test_illegal_values_are_refused(text):
    with pytest.raises(InputError):
        parse_grid_values(DEPTH, text)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=12, unique=True))
def test_integers_round_trip(values):
    assert parse_grid_values(DEPTH, format_grid_values(DEPTH, values)) == values
