"""The smooth term `s()` of an additive model: its arguments and their canonical form."""

from collections.abc import Callable
from dataclasses import dataclass

from regstudio.core.errors import InputError
from regstudio.data.formula.syntax import Call, Chain, Constant, Name, Node, format_expression, map_names

SMOOTH_FUNCTION = "s"
MIN_BASIS_SIZE, MAX_BASIS_SIZE = 4, 200
_CYCLIC_BY_BASIS_NAME = {"tp": False, "cr": False, "ps": False, "cc": True, "cp": True}
_USAGE = "Write s(x), s(x, z), s(x, by=group), s(x, period=12) or s(x, k=20)."


@dataclass(frozen=True)
class SmoothCall:
    variables: tuple[Node, ...]
    by: Node | None = None
    # The number of basis functions, including the constant. None lets the model choose.
    basis_size: int | None = None
    is_cyclic: bool = False
    # None for a cyclic smooth makes the range of its variable one cycle.
    period: float | None = None

    @property
    def factors(self) -> tuple[Node, ...]:
        return (*self.variables, self.by) if self.by else self.variables

    def to_node(self) -> Call:
        """Return the canonical call, in which a keyword argument is a `Call` of its name plus "="."""
        keywords = {
            "by=": self.by,
            "bs=": Constant("cc") if self.is_cyclic and not self.period else None,
            "period=": Constant(self.period) if self.period else None,
            "k=": Constant(float(self.basis_size)) if self.basis_size else None,
        }
        calls = (Call(name, (value,)) for name, value in keywords.items() if value)
        return Call(SMOOTH_FUNCTION, (*self.variables, *calls))

    def __str__(self) -> str:
        return format_expression(self.to_node())


def is_smooth(node: Node) -> bool:
    return isinstance(node, Call) and node.function == SMOOTH_FUNCTION


def parse_smooth(call: Call, resolve_name: Callable[[str], str] = str) -> SmoothCall:
    """Validate the arguments of `call`, which may be as parsed or canonical."""
    variables: list[Node] = []
    keywords: dict[str, Node] = {}
    for argument in map(_group_keyword_value, call.arguments):
        match argument:
            case Chain(("==",), (Name(name), value)) | Call(
                "by=" | "bs=" | "period=" | "k=" as name, (value,)
            ):
                if (name := name.removesuffix("=")) in keywords or name not in ("by", "bs", "period", "k"):
                    raise _make_error(
                        f"s() has {'a repeated' if name in keywords else 'no'} argument '{name}'."
                    )
                keywords[name] = value
            case _:
                variables.append(argument)
    factors = [*variables, *([keywords["by"]] if "by" in keywords else [])]
    factors = [_to_factor(map_names(node, resolve_name)) for node in factors]
    if not 1 <= len(variables) <= 2 or len(set(factors)) < len(factors):
        raise _make_error("s() takes one column, or two different ones, and another column as by.")
    period, size = _get_number(keywords, "period"), _get_number(keywords, "k")
    if size is not None and not (size.is_integer() and MIN_BASIS_SIZE <= size <= MAX_BASIS_SIZE):
        raise _make_error(
            f"k in s() must be an integer from {MIN_BASIS_SIZE} to {MAX_BASIS_SIZE}, not {size:g}."
        )
    match keywords.get("bs", Constant("tp")):
        case Constant(str(name)) | Name(name) if name in _CYCLIC_BY_BASIS_NAME:
            is_cyclic = _CYCLIC_BY_BASIS_NAME[name] or period is not None
        case _:
            raise _make_error('bs in s() must be "tp", or "cc" for a cyclic smooth.')
    by = factors.pop() if "by" in keywords else None
    return SmoothCall(tuple(factors), by, None if size is None else int(size), is_cyclic, period)


def _group_keyword_value(node: Node) -> Node:
    """Return `by = a > b`, which parses as one chain of comparisons, as `by = (a > b)`."""
    if isinstance(node, Chain) and len(node.operators) > 1 and node.operators[0] == "==":
        return Chain(("==",), (node.operands[0], Chain(node.operators[1:], node.operands[1:])))
    return node


def _to_factor(node: Node) -> Node:
    """Return `node` in the form that it has as a term of its own."""
    match node:
        case Constant():
            raise _make_error(f"{format_expression(node)} in s() is not a column.")
        case Call("factor", arguments):
            return Call("C", arguments)
        case Call("s" | "spline" | "ns" | "poly" | "offset" as function):
            raise _make_error(f"{function}() cannot be inside s().")
        case Chain() | Call("-" | "not"):
            return Call("I", (node,))
    return node


def _get_number(keywords: dict[str, Node], name: str) -> float | None:
    match keywords.get(name):
        case None:
            return None
        case Constant(float(value)) if value > 0:
            return value
    raise _make_error(f"{name} in s() must be a positive number.")


def _make_error(message: str) -> InputError:
    return InputError(f"{message} {_USAGE}", code="invalid_formula")
