"""Converts between R-style formulas and the list of terms in a request.

A term is text such as `age`, `log(income)`, `x^2` or `age:sex`, with names quoted by `syntax.quote_name`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from regstudio.core import limits
from regstudio.core.errors import InputError
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import evaluate_expression
from regstudio.data.formula.random_terms import RandomTerm
from regstudio.data.formula.smooths import SMOOTH_FUNCTION, SmoothCall, is_smooth, parse_smooth
from regstudio.data.formula.syntax import (
    Call,
    Chain,
    Constant,
    Name,
    Node,
    Parser,
    collect_names,
    format_expression,
    is_bare_name,
    map_names,
    quote_name,
)

TARGET_TRANSFORMS = ("log", "log10", "log1p", "sqrt", "boxcox", "yeojohnson")
# These functions wrap a whole factor. Any parameters are fitted on the training rows only.
TERM_FUNCTIONS = {
    "C": "Treat a number column as a category",
    "poly": "poly(x, 3) is x + x^2 + x^3",
    "spline": "spline(x, 4) is a smooth curve: a natural cubic spline with 4 coefficients",
    "s": "s(x) is a curve whose shape the data choose; also s(x, z), s(x, by=g) and s(x, period=12)",
    "boxcox": "The power of a positive column that makes it most nearly normal",
    "yeojohnson": "As boxcox, for columns with zeros or negative values",
    "scale": "Subtract the mean and divide by the standard deviation",
    "robust": "Subtract the median and divide by the interquartile range",
    "fourier": "fourier(date, 2) is a season as 2 pairs of sine and cosine waves",
    "offset": "A column added to the prediction with a coefficient of 1",
}
_FUNCTION_ALIASES = {"factor": "C", "ns": "spline"}
_MAX_DEGREE = 30
_INVALID_TARGET_MESSAGE = (
    f"The target must be one column, alone or inside one of {', '.join(TARGET_TRANSFORMS)}. "
    "Put a name with spaces or signs in backticks. For anything else, add a computed column first."
)
_ARITHMETIC_MESSAGE = "In a formula, arithmetic and comparisons go inside I(), as in I(a / b)."
_RANDOM_TERM_MESSAGE = (
    "Add a random term in its own parentheses, with 1 or predictors before the bar and grouping columns "
    "after it: y ~ x + (1 + x | subject), or (1 | school/class) for nested groups."
)

Factors = tuple[Node, ...]
_Terms = dict[frozenset[Node], Factors]


@dataclass(frozen=True)
class Formula:
    target: str
    target_transform: str | None
    terms: tuple[str, ...]
    intercept: bool = True
    # An expression, such as log(exposure).
    offset: str | None = None
    random_terms: tuple[RandomTerm, ...] = ()

    def __str__(self) -> str:
        target = (
            f"{self.target_transform}({quote_name(self.target)})"
            if self.target_transform
            else quote_name(self.target)
        )
        offsets = [f"offset({self.offset})"] if self.offset else []
        parts = [*self.terms, *map(str, self.random_terms), *offsets]
        return f"{target} ~ {' + '.join(parts)}{'' if self.intercept else ' - 1'}"


def parse_formula(text: str, table: Dataset, default_columns: Sequence[str]) -> Formula:
    """Parse `text` against the columns of `table`. "." expands to `default_columns` without the target."""
    parser = Parser(text)
    if parser.accept_symbol("~") or "~" not in text:
        raise InputError(
            "A formula needs a target, a '~' and predictors, as in price ~ area + rooms.",
            code="invalid_formula",
        )
    target, transform = _parse_target(map_names(parser.parse_atom(), table.resolve_name))
    if not parser.accept_symbol("~"):
        raise InputError(_INVALID_TARGET_MESSAGE, code="invalid_formula")
    term_parser = _TermParser(
        parser, table.resolve_name, [name for name in default_columns if name != target]
    )
    terms = term_parser.parse_sum()
    # Numbers cannot contain other predictors, so "/" after them is meant as a division.
    is_division = any(
        not any(_is_categorical(factor, table) for factor in factors) for factors in term_parser.outer_factors
    )
    if is_division or parser.accept_symbol("<", ">", "<=", ">=", "==", "!="):
        raise InputError(_ARITHMETIC_MESSAGE, code="invalid_formula")
    if parser.accept_symbol("or"):
        raise InputError(_RANDOM_TERM_MESSAGE, code="invalid_formula")
    parser.require_end()
    ordered = sorted(_add_by_categories(terms, table).values(), key=len)
    return Formula(
        target,
        transform,
        tuple(map(format_term, ordered)),
        term_parser.intercept,
        term_parser.offset,
        _validate_random_terms(term_parser.random_terms),
    )


def _validate_random_terms(terms: Iterable[RandomTerm]) -> tuple[RandomTerm, ...]:
    """Return the distinct `terms`. Raise InputError if two give one grouping the same effect."""
    distinct, seen = tuple(dict.fromkeys(terms)), set[tuple[frozenset[str], str]]()
    for term in distinct:
        effects = {
            (frozenset(term.columns), effect) for effect in (*["1"] * term.has_intercept, *term.slopes)
        }
        if effects & seen:
            raise InputError(
                f"{term} repeats a random effect of an earlier term. Merge them, as in (1 + x + z | g).",
                code="invalid_formula",
            )
        seen |= effects
    return distinct


@lru_cache(maxsize=2 * limits.MAX_COLUMNS)
def parse_factors(term: str) -> Factors:
    if is_bare_name(term):
        return (Name(term),)
    parser = Parser(term)
    terms = _TermParser(parser, str, ()).parse_interaction()
    parser.require_end()
    if len(terms) != 1:
        raise InputError(f"'{term}' is not a single term.", code="invalid_formula")
    return next(iter(terms.values()))


def parse_smooth_term(term: str) -> SmoothCall | None:
    """Return the arguments of `term` if it is a smooth, else None."""
    node = parse_factors(term)[0] if term.startswith(SMOOTH_FUNCTION) else None
    return parse_smooth(node) if isinstance(node, Call) and is_smooth(node) else None


def has_smooth_terms(terms: Iterable[str] | None) -> bool:
    return any(map(parse_smooth_term, terms or ()))


def replace_smooth_terms(terms: Iterable[str]) -> tuple[str, ...]:
    """Return `terms` with each smooth replaced by its variables, for a model that has no smooths."""
    plain_terms: list[str] = []
    for term in terms:
        smooth = parse_smooth_term(term)
        plain_terms += map(format_expression, smooth.factors) if smooth else [term]
    return tuple(dict.fromkeys(plain_terms))


def format_term(factors: Iterable[Node]) -> str:
    return ":".join(map(format_expression, factors))


def get_term_columns(terms: Iterable[str]) -> list[str]:
    """Return the names of the columns that `terms` reference, in order of first use."""
    return list(
        dict.fromkeys(name for term in terms for node in parse_factors(term) for name in collect_names(node))
    )


def map_term_names(term: str, rename: Callable[[str], str]) -> str:
    return format_term(map_names(node, rename) for node in parse_factors(term))


def format_factor_name(factor: Node) -> str:
    """Return the display name of `factor`: without backticks, and `C(x)` as `x`."""
    return format_expression(
        factor.arguments[0] if isinstance(factor, Call) and factor.function == "C" else factor, str
    )


def get_integer_argument(call: Call, default: int) -> int:
    """Return the second argument of a poly() or spline() call, or `default` if it is omitted."""
    match call.arguments[1:]:
        case ():
            return default
        case (Constant(float(value)) | Chain(("==",), (Name("df" | "degree"), Constant(float(value)))),) if (
            value.is_integer() and 1 <= value <= _MAX_DEGREE
        ):
            return int(value)
    raise InputError(
        f"{call.function}() takes a column and a whole number from 1 to {_MAX_DEGREE}.",
        code="invalid_formula",
    )


def _parse_target(node: Node) -> tuple[str, str | None]:
    match node:
        case Name(name):
            return name, None
        case Call(function, (Name(name),)) if function in TARGET_TRANSFORMS:
            return name, function
        case Call("log", (Chain(("+",), (Name(name), Constant(1.0)) | (Constant(1.0), Name(name))),)):
            return name, "log1p"
    raise InputError(_INVALID_TARGET_MESSAGE, code="invalid_formula")


def _add_by_categories(terms: _Terms, table: Dataset) -> _Terms:
    """Add the category of each `s(x, by=g)` as a term, since its centered curves have no level means."""
    completed: _Terms = {}
    for key, factors in terms.items():
        by = parse_smooth(factors[0]).by if isinstance(factors[0], Call) and is_smooth(factors[0]) else None
        if by and _is_categorical(by, table):
            completed |= _make_single_term(by)
        completed[key] = factors
    return completed


def _is_categorical(factor: Node, table: Dataset) -> bool:
    if isinstance(factor, Call) and factor.function in TERM_FUNCTIONS:
        return factor.function == "C"
    if isinstance(factor, Call) and factor.function == "season":
        return True
    return evaluate_expression(factor, table)[0].is_coded


def _get_group_column(factor: Node) -> str:
    match factor:
        case Name(name) | Call("C", (Name(name),)):
            return name
    raise InputError(_RANDOM_TERM_MESSAGE, code="invalid_formula")


def _make_single_term(factor: Node) -> _Terms:
    return {frozenset([factor]): (factor,)}


def _cross_terms(left: _Terms, right: _Terms) -> _Terms:
    limits.require_within_limit(
        len(left) * len(right), limits.MAX_EXPANDED_TERMS, "terms", "Use fewer interactions."
    )
    if any(is_smooth(factors[0]) for factors in (*left.values(), *right.values())):
        raise InputError(
            "s() cannot be part of an interaction. Write s(x, by=group) or s(x, z).", code="invalid_formula"
        )
    crossed: _Terms = {}
    for first in left.values():
        for second in right.values():
            crossed.setdefault(frozenset(first + second), tuple(dict.fromkeys(first + second)))
    return crossed


def _add_terms(terms: _Terms, new_terms: _Terms) -> None:
    for key, factors in new_terms.items():
        terms.setdefault(key, factors)
    limits.require_within_limit(len(terms), limits.MAX_EXPANDED_TERMS, "terms", "Use fewer interactions.")


class _TermParser:
    def __init__(self, parser: Parser, resolve: Callable[[str], str], default_columns: Sequence[str]) -> None:
        self.parser, self.resolve, self.default_columns = parser, resolve, default_columns
        self.intercept = True
        self.offset: str | None = None
        self.random_terms: list[RandomTerm] = []
        # The factors to the left of each "/".
        self.outer_factors: list[Factors] = []

    def parse_sum(self) -> _Terms:
        terms: _Terms = {}
        sign = self.parser.accept_symbol("-", "+") or "+"
        while sign:
            if self.parser.next_token in (("number", "0"), ("number", "1")):
                self.intercept = (self.parser.parse_atom() == Constant(1.0)) == (sign == "+")
            elif sign == "+" and (bar := self.parser.find_enclosed_bar()):
                self._parse_random_terms(is_correlated=bar == "|")
            elif sign == "+":
                _add_terms(terms, self._parse_product())
            else:
                for key in self._parse_product():
                    terms.pop(key, None)
            sign = self.parser.accept_symbol("+", "-") or ""
        return terms

    def parse_interaction(self) -> _Terms:
        terms = self._parse_power()
        while self.parser.accept_symbol(":"):
            terms = _cross_terms(terms, self._parse_power())
        return terms

    def _parse_product(self) -> _Terms:
        terms = self.parse_interaction()
        while operator := self.parser.accept_symbol("*", "/"):
            if operator == "/" and self.parser.next_token.kind == "number":
                raise InputError(_ARITHMETIC_MESSAGE, code="invalid_formula")
            right = self.parse_interaction()
            if operator == "*":
                _add_terms(terms, right | _cross_terms(terms, right))
            elif outer := tuple(dict.fromkeys(factor for factors in terms.values() for factor in factors)):
                self.outer_factors.append(outer)
                _add_terms(terms, _cross_terms({frozenset(outer): outer}, right))
        return terms

    def _parse_random_terms(self, is_correlated: bool) -> None:
        """Parse `(effects | groups)` into a term per grouping or, unless `is_correlated`, per effect."""
        effects, groups = (_TermParser(self.parser, self.resolve, ()) for _ in range(2))
        self.parser.require_symbol("(")
        with self.parser.track_nesting():
            slopes = sorted(effects.parse_sum().values(), key=len)
            self.parser.require_symbol("or")
            groupings = groups._parse_product().values()
        self.parser.require_symbol(")")
        has_invalid_slope = (
            effects.offset or effects.random_terms or any(is_smooth(item[0]) for item in slopes)
        )
        if has_invalid_slope or not (groupings and (slopes or effects.intercept)):
            raise InputError(_RANDOM_TERM_MESSAGE, code="invalid_formula")
        slope_terms = tuple(map(format_term, slopes))
        for factors in groupings:
            # As in lme4, a/b names the inner groups b:a.
            columns = tuple(map(_get_group_column, factors[::-1] if groups.outer_factors else factors))
            if is_correlated:
                self.random_terms.append(RandomTerm(columns, slope_terms, effects.intercept))
                continue
            self.random_terms += [RandomTerm(columns)] * effects.intercept
            self.random_terms += [RandomTerm(columns, (slope,), False) for slope in slope_terms]

    def _parse_power(self) -> _Terms:
        terms = self._parse_primary()
        if not self.parser.accept_symbol("^"):
            return terms
        exponent = self.parser.parse_expression(min_precedence=5)
        if len(terms) == 1 and len(factors := next(iter(terms.values()))) == 1:
            return _make_single_term(Chain(("^",), (factors[0], map_names(exponent, self.resolve))))
        if not (isinstance(exponent, Constant) and exponent.value in range(1, _MAX_DEGREE)):
            raise InputError(
                "A group of terms takes a small whole power, as in (a + b + c)^2.", code="invalid_formula"
            )
        crossed = dict(terms)
        for _ in range(int(exponent.value) - 1):
            _add_terms(crossed, _cross_terms(crossed, terms))
        return crossed

    def _parse_primary(self) -> _Terms:
        if self.parser.accept_symbol("."):
            return {frozenset([Name(name)]): (Name(name),) for name in self.default_columns}
        if self.parser.find_enclosed_bar():
            raise InputError(_RANDOM_TERM_MESSAGE, code="invalid_formula")
        if self.parser.accept_symbol("("):
            with self.parser.track_nesting():
                terms = self.parse_sum()
            self.parser.require_symbol(")")
            return terms
        node = self.parser.parse_atom()
        if isinstance(node, Constant):
            raise InputError(
                f"{format_expression(node)} is not a column. "
                "Put arithmetic inside I(), and names in backticks.",
                code="invalid_formula",
            )
        return (
            self._expand_call(node)
            if isinstance(node, Call)
            else _make_single_term(map_names(node, self.resolve))
        )

    def _expand_call(self, call: Call) -> _Terms:
        if is_smooth(call):
            return _make_single_term(parse_smooth(call, self.resolve).to_node())
        function = _FUNCTION_ALIASES.get(call.function, call.function)
        if not call.arguments:
            raise InputError(f"{function}() is a constant, not a term.", code="invalid_formula")
        argument = map_names(call.arguments[0], self.resolve)
        if function == "poly":
            powers = [
                Chain(("^",), (argument, Constant(float(n))))
                for n in range(2, get_integer_argument(call, 2) + 1)
            ]
            factors = [Call("I", (argument,)) if isinstance(argument, Chain) else argument, *powers]
            return {frozenset([factor]): (factor,) for factor in factors}
        if function == "fourier":
            order = get_integer_argument(Call(function, call.arguments[:2]), 2)
            waves = (
                Call(f"fourier_{wave}", (argument, Constant(float(n)), *call.arguments[2:]))
                for n in range(1, order + 1)
                for wave in ("sin", "cos")
            )
            return {frozenset([wave]): (wave,) for wave in waves}
        if function == "spline":
            return _make_single_term(
                Call(function, (argument, Constant(float(get_integer_argument(call, 4)))))
            )
        if function in TERM_FUNCTIONS and len(call.arguments) > 1:
            raise InputError(f"{function}() takes 1 argument.", code="invalid_formula")
        if function == "offset":
            self.offset = (
                f"{self.offset} + {format_expression(argument)}"
                if self.offset
                else format_expression(argument)
            )
            return {}
        match call.function, argument:
            case ("I", Name() | Chain(("^",), (Name(), Constant()))) if len(call.arguments) == 1:
                return _make_single_term(argument)
        return _make_single_term(map_names(Call(function, call.arguments), self.resolve))
