"""Parses expressions into syntax trees and formats them as text. Nothing is evaluated as Python."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from regstudio.core import limits
from regstudio.core.errors import InputError


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Constant:
    value: float | str


@dataclass(frozen=True)
class Call:
    """A function, the prefix operator "-" or "not", or a keyword argument such as "by="."""

    function: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Chain:
    """Operands joined by operators of equal precedence. It is flat, so a long sum does not nest deeply."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]


Node = Name | Constant | Call | Chain

_PRECEDENCE_LEVELS = (("or",), ("and",), ("==", "!=", "<=", ">=", "<", ">"), ("+", "-"), ("*", "/"), ("^",))
_PRECEDENCE = {
    operator: level for level, operators in enumerate(_PRECEDENCE_LEVELS) for operator in operators
}
_PREFIX_PRECEDENCE = {"not": _PRECEDENCE["=="], "-": _PRECEDENCE["^"]}
_OPERATOR_ALIASES = {
    "**": "^",
    "=": "==",
    "<>": "!=",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
    "!": "not",
}
_KEYWORDS = ("and", "or", "not")
_BARE_NAME = r"[^\W\d][\w.]*"
_BARE_NAME_PATTERN = re.compile(_BARE_NAME)
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{_BARE_NAME})
    |(?P<quoted>`(?:[^`]|``)*`)|(?P<text>"(?:[^"]|"")*"|'(?:[^']|'')*')
    |(?P<symbol>\*\*|[=!<>]=|<>|&&|\|\||\S))""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    text: str


class Parser:
    def __init__(self, text: str) -> None:
        limits.require_within_limit(
            len(text), limits.MAX_FORMULA_LENGTH, "characters", "Write '.' for all columns."
        )
        matches = list(_TOKEN.finditer(text.rstrip()))[::-1]
        self._tokens = [Token("end", ""), *map(_make_token, matches)]
        # The symbols as typed, which distinguishes "|" from "||" and "or".
        self._symbols = [None, *(match["symbol"] for match in matches)]
        self._depth = 0

    @property
    def next_token(self) -> Token:
        return self._tokens[-1]

    def accept_symbol(self, *symbols: str) -> str | None:
        return (
            self._tokens.pop().text
            if self.next_token.kind == "symbol" and self.next_token.text in symbols
            else None
        )

    def find_enclosed_bar(self) -> str | None:
        """If the next token opens parentheses with "|" or "||" directly inside, return that symbol."""
        depth = 0
        for index in range(len(self._tokens) - 1, 0, -1):
            symbol = self._symbols[index]
            depth += (symbol == "(") - (symbol == ")")
            if depth <= 0:
                break
            if depth == 1 and symbol in ("|", "||"):
                return symbol
        return None

    def require_symbol(self, symbol: str) -> None:
        if not self.accept_symbol(symbol):
            raise self.make_syntax_error(f"'{symbol}'")

    def require_end(self) -> None:
        if self.next_token.kind != "end":
            raise self.make_syntax_error("an operator")

    def make_syntax_error(self, expected: str) -> InputError:
        if self.next_token.kind == "end":
            return InputError(f"The formula ends where {expected} should follow.", code="invalid_formula")
        return InputError(
            f"Found '{self.next_token.text}' where {expected} should be. "
            "Put a column name with spaces or signs in backticks, as in `sale price`.",
            code="invalid_formula",
        )

    @contextmanager
    def track_nesting(self) -> Iterator[None]:
        self._depth += 1
        limits.require_within_limit(
            self._depth, limits.MAX_FORMULA_NESTING, "levels of nesting", "Use computed columns."
        )
        yield
        self._depth -= 1

    def parse_expression(self, min_precedence: int = 0) -> Node:
        with self.track_nesting():
            prefix = self.accept_symbol(*_PREFIX_PRECEDENCE)
            node = (
                Call(prefix, (self.parse_expression(_PREFIX_PRECEDENCE[prefix]),))
                if prefix
                else self.parse_atom()
            )
            while (
                self.next_token.kind == "symbol"
                and (level := _PRECEDENCE.get(self.next_token.text, -1)) >= min_precedence
            ):
                operators, operands = [], [node]
                while operator := self.accept_symbol(*_PRECEDENCE_LEVELS[level]):
                    operators.append(operator)
                    operands.append(self.parse_expression(level if operator == "^" else level + 1))
                node = Chain(tuple(operators), tuple(operands))
            return node

    def parse_atom(self) -> Node:
        if self.accept_symbol("("):
            inner = self.parse_expression()
            self.require_symbol(")")
            return inner
        if self.next_token.kind in ("symbol", "end"):
            raise self.make_syntax_error("a column or a number")
        kind, text = self._tokens.pop()
        if kind == "number" and math.isinf(float(text)):
            raise InputError(f"The number {text} is too large.", code="invalid_formula")
        if kind in ("number", "text"):
            return Constant(float(text) if kind == "number" else text)
        if kind == "quoted" or not self.accept_symbol("("):
            return Name(text)
        if text == "pi" and self.accept_symbol(")"):
            return Call(text, ())
        arguments = [self.parse_expression()]
        while self.accept_symbol(",", ";"):
            arguments.append(self.parse_expression())
        self.require_symbol(")")
        return _make_call(text, tuple(arguments))


def _make_call(function: str, arguments: tuple[Node, ...]) -> Node:
    """Return the call, reading a spreadsheet's IF, AND, OR and NOT as our function and operators."""
    name = function.casefold()
    if name in ("and", "or"):
        return Chain((name,) * (len(arguments) - 1), arguments) if len(arguments) > 1 else arguments[0]
    return Call({"if": "ifelse", "not": "not"}.get(name, function), arguments)


def _make_token(match: re.Match[str]) -> Token:
    kind = str(match.lastgroup)
    text = match[kind]
    if kind in ("quoted", "text"):
        return Token(kind, text[1:-1].replace(text[0] * 2, text[0]))
    return (
        Token("symbol", _OPERATOR_ALIASES.get(text, text))
        if kind == "symbol" or text in _KEYWORDS
        else Token(kind, text)
    )


@lru_cache(maxsize=limits.MAX_COLUMNS)
def parse_expression(text: str) -> Node:
    parser = Parser(text)
    # A spreadsheet's formula starts with "=".
    parser.accept_symbol("==")
    node = parser.parse_expression()
    parser.require_end()
    return node


def is_bare_name(text: str) -> bool:
    is_ascii_identifier = text.isascii() and text.isidentifier()
    return (is_ascii_identifier or _BARE_NAME_PATTERN.fullmatch(text) is not None) and text not in _KEYWORDS


def quote_name(name: str) -> str:
    """Return `name` as it is written in a formula, in backticks if necessary."""
    return name if is_bare_name(name) else f"`{name.replace('`', '``')}`"


def format_expression(node: Node, format_name: Callable[[str], str] = quote_name) -> str:
    """Return text that parses back to `node`. With `format_name=str`, the text is for display only."""

    def format_operand(child: Node, level: int) -> str:
        needs_parentheses = (isinstance(child, Chain) and _PRECEDENCE[child.operators[0]] <= level) or (
            isinstance(child, Call) and _PREFIX_PRECEDENCE.get(child.function, level + 1) <= level
        )
        text = format_expression(child, format_name)
        return f"({text})" if needs_parentheses else text

    match node:
        case Name():
            return format_name(node.name)
        case Constant(str(text)):
            return '"' + text.replace('"', '""') + '"'
        case Constant(value):
            return repr(value).removesuffix(".0")
        case Call("-" | "not" as prefix, (child,)):
            return ("-" if prefix == "-" else "not ") + format_operand(child, _PREFIX_PRECEDENCE[prefix] - 1)
        case Call(keyword, (child,)) if keyword.endswith("="):
            return keyword + format_operand(child, _PRECEDENCE["=="])
        case Call():
            arguments = ", ".join(format_expression(child, format_name) for child in node.arguments)
            return f"{node.function}({arguments})"
        case Chain():
            first, *rest = (format_operand(child, _PRECEDENCE[node.operators[0]]) for child in node.operands)
            space = "" if node.operators[0] == "^" else " "
            return first + "".join(
                f"{space}{operator}{space}{text}" for operator, text in zip(node.operators, rest, strict=True)
            )


def collect_names(node: Node) -> list[str]:
    if isinstance(node, Name):
        return [node.name]
    children = node.arguments if isinstance(node, Call) else node.operands if isinstance(node, Chain) else ()
    return list(dict.fromkeys(name for child in children for name in collect_names(child)))


def collect_names_in_text(text: str) -> tuple[str, ...]:
    return tuple(collect_names(parse_expression(text)))


def map_names(node: Node, rename: Callable[[str], str]) -> Node:
    """Apply `rename` to every name. If it rejects `pi` as no column, that name becomes the constant."""
    if isinstance(node, Name):
        try:
            return Name(rename(node.name))
        except InputError:
            if node.name != "pi":
                raise
            return Call("pi", ())
    if isinstance(node, Call):
        return Call(node.function, tuple(map_names(child, rename) for child in node.arguments))
    if isinstance(node, Chain):
        return Chain(node.operators, tuple(map_names(child, rename) for child in node.operands))
    return node
