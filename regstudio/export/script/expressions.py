"""Translation of expressions into pandas code.

The script holds numbers and dates as Float64 and text as string, whose comparisons are missing where an input
is, as in the engine. A date is a count of days since 1970.
"""

from dataclasses import dataclass

import numpy as np

from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import FUNCTIONS, evaluate_expression
from regstudio.data.formula.syntax import Call, Chain, Constant, Node, collect_names

_NUMPY_NAMES = {"min": "minimum", "max": "maximum"}
_PYTHON_OPERATORS = {"^": "**", "and": "&", "or": "|"}
_ONE_ROW = Dataset((Column("", "numeric", np.zeros(1)),))


def format_literal(value: object) -> str:
    """Return `value` as a Python literal. All user text must enter a script through this function."""
    if isinstance(value, str):
        text = repr(value)
        return text if '"' in value or "'" in value else f'"{text[1:-1]}"'
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_literal, value))}]"
    if isinstance(value, float):
        return repr(float(value)) if np.isfinite(value) else "np.nan"
    return repr(value)


def format_column_access(name: str) -> str:
    return f"data[{format_literal(name)}]"


def _is_boolean(node: Node) -> bool:
    if isinstance(node, Call):
        return node.function in ("not", "missing")
    return isinstance(node, Chain) and node.operators[0] not in ("+", "-", "*", "/", "^")


@dataclass(frozen=True)
class PandasTranslator:
    # Only its names and kinds are read, so it needs no rows.
    table: Dataset

    def evaluate_column(self, node: Node) -> Column:
        return evaluate_expression(node, self.table)[0]

    def format_series(self, node: Node) -> str:
        """Return code that evaluates `node` to a Series, broadcasting a constant."""
        if collect_names(node):
            return self.format_value(node)
        return f"pd.Series({self.format_value(node)}, data.index, {self._format_dtype(node)})"

    def format_operand(self, node: Node) -> str:
        """Return `format_value(node)`, parenthesized if needed for use as an operand."""
        code = self.format_value(node)
        needs_parentheses = (
            isinstance(node, Chain) and collect_names(node) and not _is_boolean(node)
        ) or code.startswith("-")
        return f"({code})" if needs_parentheses else code

    def format_value(self, node: Node) -> str:
        if not collect_names(node):
            constant = evaluate_expression(node, _ONE_ROW)[0]
            return format_literal(
                constant.levels[constant.values[0]] if constant.is_coded else float(constant.values[0])
            )
        if _is_boolean(node):
            return f'({self.format_condition(node)}).astype("Float64")'
        match node:
            case Chain(operators, operands):
                first, *rest = map(self.format_operand, operands)
                return first + "".join(
                    f" {_PYTHON_OPERATORS.get(operator, operator)} {code}"
                    for operator, code in zip(operators, rest, strict=True)
                )
            case Call():
                return self._format_call(node)
            case _:
                return format_column_access(self.evaluate_column(node).name)

    def format_condition(self, node: Node) -> str:
        """Return code that evaluates `node` to a nullable Boolean Series."""
        match node:
            case _ if not collect_names(node):
                return f"{self.format_series(node)} != 0"
            case Call("not", (inner,)):
                return f"~({self.format_condition(inner)})"
            case Call("missing", (inner,)):
                return f"{self.format_operand(inner)}.isna()"
            case Chain(("and" | "or" as keyword, *_), operands):
                return f" {_PYTHON_OPERATORS[keyword]} ".join(
                    f"({self.format_condition(operand)})" for operand in operands
                )
            case Chain((operator,), (left, right)) if _is_boolean(node):
                return f"{self._format_coerced(left, right)} {operator} {self._format_coerced(right, left)}"
            case _:
                return f"{self.format_operand(node)} != 0"

    def _format_coerced(self, node: Node, other: Node) -> str:
        """Return code for `node`, coercing a constant to the column kind of `other`."""
        match node, self.evaluate_column(other):
            case Constant(str(text)), Column(kind="datetime"):
                return f"to_days(pd.Timestamp({format_literal(text)}))"
            case Constant(float(number)), Column(is_coded=True):
                return format_literal(repr(number).removesuffix(".0"))
        return self.format_value(node)

    def _format_dtype(self, node: Node) -> str:
        return format_literal("string" if self.evaluate_column(node).is_coded else "Float64")

    def _format_call(self, call: Call) -> str:
        name, first = call.function, call.arguments[0]
        if name == "I":
            return self.format_operand(first)
        if name == "-":
            return f"-{self.format_operand(first)}"
        if name == "ifelse":
            if_true, if_false = call.arguments[1:]
            branches = f"{self._format_coerced(if_true, if_false)}, {self._format_coerced(if_false, if_true)}"
            return f"select_values({self.format_condition(first)}, {branches}, {self._format_dtype(call)})"
        if name == "clip":
            return "np.minimum(np.maximum({}, {}), {})".format(*map(self.format_value, call.arguments))
        if not (function := FUNCTIONS[name]).takes_dates:
            return f"np.{_NUMPY_NAMES.get(name, name)}({', '.join(map(self.format_value, call.arguments))})"
        dates = f"to_timestamps({self.format_value(first)}).dt"
        if name == "quarter":
            return f'("Q" + {dates}.quarter.astype("Int64").astype("string"))'
        if function.levels:
            return f'{dates}.{"day" if name == "weekday" else name}_name().str[:3].astype("string")'
        return f'{dates}.{name}.astype("Float64")'
