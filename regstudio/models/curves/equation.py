"""Parses an equation, and evaluates it with exact derivatives by forward-mode differentiation."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError, suggest_name
from regstudio.data.formula.expressions import FUNCTIONS
from regstudio.data.formula.syntax import Call, Chain, Constant, Name, Node, parse_expression

# A value, and its partial derivative with respect to each parameter that it depends on.
type Dual = tuple[Any, dict[str, Any]]

# (argument, value) -> derivative
_DERIVATIVES: dict[str, Callable[[Any, Any], Any]] = {
    "exp": lambda _, value: value,
    "log": lambda x, _: 1 / x,
    "log2": lambda x, _: 1 / (x * math.log(2)),
    "log10": lambda x, _: 1 / (x * math.log(10)),
    "log1p": lambda x, _: 1 / (1 + x),
    "sqrt": lambda _, value: 0.5 / value,
    "abs": lambda x, _: np.sign(x),
    "sin": lambda x, _: np.cos(x),
    "cos": lambda x, _: -np.sin(x),
    "tan": lambda _, value: 1 + value * value,
    "atan": lambda x, _: 1 / (1 + x * x),
}
_ARITY = dict.fromkeys(_DERIVATIVES, 1) | {"min": 2, "max": 2, "ifelse": 3, "pi": 0}
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_PIECEWISE_FUNCTIONS = ("abs", "min", "max", "ifelse")
_LEFT_SIDE = re.compile(r"\s*(`(?:[^`]|``)*`|[\w.]+)\s*[=~](?!=)")


@lru_cache(maxsize=64)
def parse_equation(text: str) -> tuple[str | None, Node]:
    """Return the name before an optional '=' or '~', and the expression after it."""
    left_side = _LEFT_SIDE.match(text)
    node = parse_expression(text[left_side.end() if left_side else 0 :])
    for child in iter_nodes(node):
        _validate_node(child)
    return left_side[1].strip("`") if left_side else None, node


def iter_nodes(node: Node) -> Iterator[Node]:
    yield node
    children = node.arguments if isinstance(node, Call) else node.operands if isinstance(node, Chain) else ()
    for child in children:
        yield from iter_nodes(child)


def _validate_node(node: Node) -> None:
    match node:
        case Constant(str(text)):
            message = f'An equation cannot hold the text "{text}". Put a column\'s name in backticks.'
        case Call(function) if function != "-" and function not in _ARITY:
            hint = "Write log()." if function == "ln" else suggest_name(function, _ARITY)
            message = f"An equation has no function '{function}'. {hint} A product needs '*'."
        case Call(function, arguments) if len(arguments) != _ARITY.get(function, 1):
            message = f"{function}() takes {formatting.format_count(_ARITY[function], 'argument')}."
        case Chain((operator, *rest)) if operator not in "+-*/^" and (rest or operator not in _COMPARISONS):
            message = (
                f"An equation cannot use '{operator}' here. Write only the right side, with + - * / ^ and "
                "single comparisons such as x < 5."
            )
        case _:
            return
    raise InputError(message, code="invalid_formula")


def is_smooth(node: Node) -> bool:
    return not any(
        (isinstance(child, Call) and child.function in _PIECEWISE_FUNCTIONS)
        or (isinstance(child, Chain) and child.operators[0] in _COMPARISONS)
        for child in iter_nodes(node)
    )


def evaluate_dual(node: Node, values: Mapping[str, Dual]) -> Dual:
    """Return the value and derivatives of `node`. The arrays in `values` must broadcast together."""
    match node:
        case Name(name):
            return values[name]
        case Constant(value):
            return np.float64(value), {}
        case Call(function, arguments):
            return _apply_function(function, [evaluate_dual(argument, values) for argument in arguments])
        case Chain(operators, operands):
            result = evaluate_dual(operands[0], values)
            for operator, operand in zip(operators, operands[1:], strict=True):
                result = _apply_operator(operator, result, evaluate_dual(operand, values))
            return result


def _apply_chain_rule(value: Any, *inputs: tuple[Dual, Callable[[], Any] | None]) -> Dual:
    """Each input has a function for the partial derivative of `value` with respect to it, or None for 1."""
    derivatives: dict[str, Any] = {}
    for (_, input_derivatives), get_factor in inputs:
        factor = get_factor() if get_factor and input_derivatives else None
        for name, derivative in input_derivatives.items():
            term = derivative if factor is None else factor * derivative
            derivatives[name] = derivatives[name] + term if name in derivatives else term
    return value, derivatives


def _select_dual(condition: Any, if_true: Dual, if_false: Dual) -> Dual:
    return np.where(condition, if_true[0], if_false[0]), {
        name: np.where(condition, if_true[1].get(name, 0.0), if_false[1].get(name, 0.0))
        for name in if_true[1] | if_false[1]
    }


def _apply_function(function: str, arguments: Sequence[Dual]) -> Dual:
    if function == "pi":
        return np.float64(math.pi), {}
    first, x = arguments[0], arguments[0][0]
    if function == "-":
        return _apply_chain_rule(-x, (first, lambda: -1.0))
    if function == "ifelse":
        return _select_dual(x != 0, arguments[1], arguments[2])
    value = FUNCTIONS[function].compute(*(argument[0] for argument in arguments))
    if function in ("min", "max"):
        return value, _select_dual(value == x, first, arguments[1])[1]
    return _apply_chain_rule(value, (first, lambda: _DERIVATIVES[function](x, value)))


def _apply_operator(operator: str, left: Dual, right: Dual) -> Dual:
    a, b = left[0], right[0]
    match operator:
        case "+":
            return _apply_chain_rule(a + b, (left, None), (right, None))
        case "-":
            return _apply_chain_rule(a - b, (left, None), (right, lambda: -1.0))
        case "*":
            return _apply_chain_rule(a * b, (left, lambda: b), (right, lambda: a))
        case "/":
            value = a / b
            return _apply_chain_rule(value, (left, lambda: 1 / b), (right, lambda: -value / b))
        case "^":
            value = a**b
            return _apply_chain_rule(
                value,
                (left, lambda: b * a ** (b - 1)),
                (right, lambda: np.where(value == 0, 0.0, value * np.log(a))),
            )
    return _COMPARISONS[operator](a, b) * 1.0, {}


def find_linear_names(node: Node, names: Sequence[str]) -> list[str]:
    """Return a maximal subset of `names` in which `node` is jointly affine, chosen greedily."""
    linear_names: list[str] = []
    for name in names:
        if _compute_degree(node, [*linear_names, name]) <= 1:
            linear_names.append(name)
    return linear_names


def _compute_degree(node: Node, names: Collection[str]) -> int:
    """Return 0 if `node` is free of `names`, 1 if it is affine in them, and more otherwise."""
    match node:
        case Name(name):
            return int(name in names)
        case Call("-", (child,)):
            return _compute_degree(child, names)
        case Call("ifelse", (condition, *branches)):
            return max(2 * _compute_degree(condition, names), *(_compute_degree(b, names) for b in branches))
        case Call(_, arguments):
            return 2 * sum(_compute_degree(argument, names) for argument in arguments)
        case Chain(operators, operands):
            degrees = [_compute_degree(operand, names) for operand in operands]
            if operators[0] in "+-":
                return max(degrees)
            multipliers = ("*" if operators[0] in "*/" else "", *operators)
            return sum(d if sign == "*" else 2 * d for d, sign in zip(degrees, multipliers, strict=True))
    return 0
