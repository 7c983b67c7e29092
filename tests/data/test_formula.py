from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regstudio.core.errors import InputError
from regstudio.data.formula.expressions import evaluate_expression
from regstudio.data.formula.syntax import (
    Call,
    Chain,
    Constant,
    Name,
    format_expression,
    parse_expression,
    quote_name,
)
from regstudio.data.formula.terms import get_term_columns, parse_factors, parse_formula
from tests.tables import make_dataset

TABLE = make_dataset(
    y=[1, 2, 3], a=[1, 4, 9], b=[2, 0, np.nan], g=["u", "v", None], **{"Sale price": [5, 6, 7]}
)


def parse_text(text):
    return parse_formula(text, TABLE, TABLE.names)


@pytest.mark.parametrize(
    ("right_side", "terms"),
    [
        ("a*b", "a b a:b"),
        ("a:b + b:a + a", "a a:b"),
        ("(a + b + g)^2 - a:g", "a b g a:b b:g"),
        ("poly(a, 3) + I(a^2)", "a a^2 a^3"),
        (". - `sale  PRICE`", "a b g"),
        ("log(A) + factor(b) + ns(a, df=3)", "log(a) C(b) spline(a,3)"),
    ],
)
def test_terms_expand_as_in_r(right_side, terms):
    assert [term.replace(" ", "") for term in parse_text(f"y ~ {right_side}").terms] == terms.split()


def test_formula_round_trip():
    formula = parse_text("log(y + 1) ~ 0 + `Sale price`*g + I(a / (b - 1)) + a^-1 + offset(log(a))")
    assert (formula.target_transform, formula.intercept, formula.offset) == ("log1p", False, "log(a)")
    assert parse_text(str(formula)) == formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a^2 + 2*3", [5, -10, -75]),
        ("2^3^2", [512] * 3),
        ("a - b - 1", [-2, 3, np.nan]),
        ("g == 'u'", [1, 0, np.nan]),
        ("b > 1", [1, 0, np.nan]),
        ("b^0", [1, 1, np.nan]),
        ("b > 1 or a > 5", [1, 0, 1]),
        ("not a > 3 and y < 3", [1, 0, 0]),
        ("ifelse(b > 0, log(b), -1)", [np.log(2), -1, np.nan]),
        ("missing(g) + clip(a, 2, 5)", [2, 4, 6]),
    ],
)
def test_expressions(text, expected):
    column, notes = evaluate_expression(parse_expression(text), TABLE)
    np.testing.assert_allclose(column.values, expected)
    assert not any(note.rows.any() for note in notes)


@pytest.mark.parametrize(
    "text",
    ["__import__('os')", "a.__class__", "open('x').read()", "[a for a in b]", "lambda: 1", "eval('1')"],
)
def test_python_is_not_evaluated(text):
    with pytest.raises(InputError):
        evaluate_expression(parse_expression(text), TABLE)


@pytest.mark.parametrize(
    "right_side", ["(" * 500 + "a" + ")" * 500, "log(" * 500 + "a" + ")" * 500, "a+" * 200_000 + "a"]
)
def test_formulas_beyond_the_limits_are_rejected(right_side):
    with pytest.raises(InputError, match="limit"):
        parse_text(f"y ~ {right_side}")


@given(st.text(min_size=1))
def test_any_name_can_be_quoted(name):
    assert get_term_columns([quote_name(name)]) == [name]


_NODES = st.recursive(
    st.sampled_from([Name("a"), Name("a b"), Constant(2.0), Constant('x"y')]),
    lambda inner: (
        st.builds(Call, st.sampled_from(["-", "not", "log"]), st.tuples(inner))
        | st.builds(
            Chain, st.tuples(st.sampled_from(["-", "/", "^", "<", "and", "or"])), st.tuples(inner, inner)
        )
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(_NODES)
def test_expression_round_trip(node):
    assert parse_expression(format_expression(node)) == node


_FRAGMENTS = [
    *"abg+-*:^/(),.~`'10 ",
    "log(",
    "I(",
    "poly(",
    "spline(",
    "C(",
    "year(",
    "ifelse(",
    "==",
    "1e999",
    "²",
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(_FRAGMENTS), max_size=9).map("".join))
def test_any_text_gives_terms_or_a_clear_error(text):
    with suppress(InputError):
        assert all(parse_factors(term) for term in parse_text(f"y ~ {text}").terms)
    with suppress(InputError):
        assert len(evaluate_expression(parse_expression(text), TABLE)[0].values) == 3
