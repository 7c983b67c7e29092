"""Evaluates an expression on a table, with a fixed set of functions and operators."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Array, Floats, Mask
from regstudio.core.errors import InputError, suggest_name
from regstudio.data.conversion import EPOCH, format_exact_number
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.syntax import Call, Chain, Constant, Name, Node, format_expression


@dataclass(frozen=True, eq=False)
class RowNote:
    """A message that applies to the rows selected by the mask `rows`."""

    rows: Mask
    text: str
    hint: str = ""

    def raise_if_used(self, used_mask: Mask) -> None:
        rows = np.flatnonzero(self.rows & used_mask)
        if len(rows):
            suffix = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
            row_numbers = ", ".join(map(str, rows[:3] + 1)) + suffix
            raise InputError(
                f"{self.text} ({'row' if len(rows) == 1 else 'rows'} {row_numbers}). {self.hint}",
                code="invalid_value",
            )


@dataclass(frozen=True)
class Function:
    help: str
    compute: Callable[..., Array]
    arity: int = 1
    # (description of the invalid arguments, hint), for the error message.
    domain_error: tuple[str, str] | None = None
    takes_dates: bool = False
    levels: tuple[str, ...] = ()


def _to_months(days: Floats) -> Array:
    return np.floor(days).astype("int64").astype("datetime64[D]").astype("datetime64[M]")


_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_NONPOSITIVE_ERROR = (
    "zero or less",
    "Use yeojohnson(), or log1p() for zeros, or filter those rows out first.",
)
_NEGATIVE_ERROR = ("negative", "Use yeojohnson(), or filter those rows out first.")


def _make_date_function(
    help: str, compute: Callable[[Floats], Array], levels: tuple[str, ...] = ()
) -> Function:
    return Function(help, compute, takes_dates=True, levels=levels)


DATE_PARTS = {
    "year": _make_date_function(
        "The year of a date", lambda days: _to_months(days).astype("int64") // 12 + 1970
    ),
    "quarter": _make_date_function(
        "The quarter of a date, as a category",
        lambda days: _to_months(days).astype("int64") % 12 // 3,
        ("Q1", "Q2", "Q3", "Q4"),
    ),
    "month": _make_date_function(
        "The month of a date, as a category", lambda days: _to_months(days).astype("int64") % 12, _MONTHS
    ),
    "weekday": _make_date_function(
        "The day of the week, as a category",
        lambda days: (np.floor(days) + 3) % 7,
        ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    ),
    "day": _make_date_function(
        "The day of the month",
        lambda days: np.floor(days) - _to_months(days).astype("datetime64[D]").astype("int64") + 1,
    ),
    "hour": _make_date_function(
        "The hour of the day", lambda days: np.round(days * 86_400_000) // 3_600_000 % 24
    ),
}
FUNCTIONS = {
    "log": Function("Natural logarithm", np.log, domain_error=_NONPOSITIVE_ERROR),
    "log2": Function("Logarithm to base 2", np.log2, domain_error=_NONPOSITIVE_ERROR),
    "log10": Function("Logarithm to base 10", np.log10, domain_error=_NONPOSITIVE_ERROR),
    "log1p": Function(
        "Logarithm of 1 + x, for values with zeros", np.log1p, domain_error=("-1 or less", _NEGATIVE_ERROR[1])
    ),
    "sqrt": Function("Square root", np.sqrt, domain_error=_NEGATIVE_ERROR),
    "exp": Function("e to the power x", np.exp),
    "abs": Function("Size without the sign", np.abs),
    "sin": Function("Sine, in radians", np.sin),
    "cos": Function("Cosine, in radians", np.cos),
    "tan": Function("Tangent, in radians", np.tan),
    "atan": Function("Inverse tangent, in radians", np.atan),
    "pi": Function("3.14159…; write pi, or pi() if a column has that name", lambda: np.array([np.pi]), 0),
    "round": Function("Nearest whole number", np.round),
    "floor": Function("Whole number at or below", np.floor),
    "ceil": Function("Whole number at or above", np.ceil),
    "min": Function("The smaller of two values", np.minimum, 2),
    "max": Function("The larger of two values", np.maximum, 2),
    "clip": Function("clip(x, low, high) keeps x within two limits", np.clip, 3),
    **DATE_PARTS,
}
SPECIAL_FORMS = {
    "I": "Arithmetic inside a formula, as in I(a / b)",
    "missing": "1 where the value is missing, else 0",
    "ifelse": "ifelse(test, a, b) is a where the test holds, else b",
}
_ARITY = {"I": 1, "missing": 1, "ifelse": 3} | {name: function.arity for name, function in FUNCTIONS.items()}
_UNARY_OPERATORS = {"-": Function("", np.negative), "not": Function("", np.logical_not)}
_BINARY_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "and": np.logical_and,
    "or": np.logical_or,
}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def evaluate_expression(node: Node, table: Dataset) -> tuple[Column, list[RowNote]]:
    """Return the values of `node`, and notes on the rows where it is undefined and hence missing."""
    if isinstance(node, Name):
        return table[node.name], []
    evaluator = _Evaluator(table)
    with np.errstate(all="ignore"):
        column = evaluator.evaluate_node(node)
    values = column.values
    if len(values) != table.row_count:
        values = np.broadcast_to(values, table.row_count)
    name = column.name if isinstance(node, Chain) else format_expression(node, str)
    result = Column(name, column.kind, np.ascontiguousarray(values), column.levels)
    return result, [replace(note, rows=note.rows & result.missing) for note in evaluator.row_notes]


class _Evaluator:
    """Evaluates syntax nodes recursively. A constant is a one-row column, which NumPy broadcasts."""

    def __init__(self, table: Dataset) -> None:
        self.table = table
        self.row_notes: list[RowNote] = []

    def evaluate_node(self, node: Node) -> Column:
        match node:
            case Name(name):
                return self.table[name]
            case Constant(str(text)):
                return Column(text, "text", np.zeros(1, np.int32), (text,))
            case Constant(number):
                return Column(format_expression(node), "numeric", np.array([number]))
            case Call():
                return self._evaluate_call(node)
            case Chain():
                if len(node.operators) > 1 and node.operators[0] in _COMPARISONS:
                    raise InputError(
                        "Join two comparisons with 'and', as in 1 < x and x < 5.", code="invalid_formula"
                    )
                result, name = self.evaluate_node(node.operands[0]), format_expression(node, str)
                for operator, operand in zip(node.operators, node.operands[1:], strict=True):
                    result = self._apply_operator(operator, result, self.evaluate_node(operand), name)
                return result

    def _evaluate_call(self, call: Call) -> Column:
        name = call.function
        if name not in _ARITY and name not in _UNARY_OPERATORS:
            raise InputError(
                f"There is no function '{name}' to use here. {suggest_name(name, _ARITY)}",
                code="invalid_formula",
            )
        if len(call.arguments) != (arity := _ARITY.get(name, 1)):
            raise InputError(
                f"{name}() takes {formatting.format_count(arity, 'argument')}.", code="invalid_formula"
            )
        if not arity:
            return Column(name, "numeric", FUNCTIONS[name].compute())
        inputs = [self.evaluate_node(argument) for argument in call.arguments]
        text, first = format_expression(call, str), inputs[0]
        if name == "I":
            return first
        if name == "missing":
            return Column(text, "numeric", first.missing.astype(float))
        if name == "ifelse":
            return _evaluate_ifelse(text, *inputs)
        function = _UNARY_OPERATORS.get(name) or FUNCTIONS[name]
        if function.takes_dates and first.kind != "datetime":
            raise InputError(
                f"{name}() needs a date, and '{first.name}' is not one.", code="wrong_column_type"
            )
        values = function.compute(*map(get_numeric_values, inputs))
        if function.levels:
            return Column(
                text, "categorical", np.where(first.missing, -1, values).astype(np.int32), function.levels
            )
        domain_error = function.domain_error and (
            f"'{first.name}' is {function.domain_error[0]}",
            function.domain_error[1],
        )
        return self._make_numeric_column(text, values, inputs, domain_error)

    def _apply_operator(self, operator: str, left: Column, right: Column, name: str) -> Column:
        left, right = _cast_to_date(left, right), _cast_to_date(right, left)
        if operator in ("==", "!=") and (left.is_coded or right.is_coded):
            values = _BINARY_OPERATORS[operator](*_align_codes(left, right))
        else:
            values = _BINARY_OPERATORS[operator](get_numeric_values(left), get_numeric_values(right))
        inputs = [left, right]
        if operator in ("and", "or"):
            # Three-valued logic: one operand can determine the result even if the other is missing.
            short_circuit_value = operator == "or"
            is_determined = np.logical_or(
                *(~operand.missing & ((operand.values != 0) == short_circuit_value) for operand in inputs)
            )
            is_unknown = (left.missing | right.missing) & ~is_determined
            return Column(name, "numeric", np.where(is_unknown, np.nan, values))
        domain_error = (
            (f"'{right.name}' is zero", "Filter those rows out first.") if operator == "/" else None
        )
        result = self._make_numeric_column(name, values, inputs, domain_error)
        is_date_offset = operator in ("+", "-") and left.kind == "datetime" and right.kind == "numeric"
        return replace(result, kind="datetime") if is_date_offset else result

    def _make_numeric_column(
        self, name: str, values: Array, inputs: list[Column], domain_error: tuple[str, str] | None
    ) -> Column:
        finite = np.isfinite(values)
        if np.count_nonzero(finite) == len(values) and not any(column.missing_count for column in inputs):
            return Column(name, "numeric", values.astype(float, copy=False))
        missing = np.zeros(len(values), bool)
        for column in inputs:
            missing |= column.missing
        undefined = ~finite & ~missing
        if undefined.any():
            condition, hint = domain_error or ("it has no finite value", "Filter those rows out first.")
            self.row_notes.append(RowNote(undefined, f"{name} cannot be computed where {condition}", hint))
        return Column(name, "numeric", np.where(missing | undefined, np.nan, values))


def get_numeric_values(column: Column) -> Floats:
    if column.is_coded:
        raise InputError(f"'{column.name}' holds text where a number is needed.", code="wrong_column_type")
    return column.values


def _cast_to_date(column: Column, other: Column) -> Column:
    if other.kind != "datetime" or not column.is_coded or len(column.levels) != 1:
        return column
    try:
        days = (datetime.fromisoformat(column.levels[0]) - EPOCH).total_seconds() / 86_400
    except ValueError, TypeError:
        raise InputError(
            f"Write the date '{column.levels[0]}' in the form \"2024-12-31\".", code="invalid_formula"
        ) from None
    return Column(column.name, "datetime", np.array([days]))


def _cast_to_text(column: Column) -> Column:
    if column.is_coded:
        return column
    if len(column.values) > 1:
        raise InputError(
            f"'{column.name}' holds numbers, which cannot be mixed with text.", code="wrong_column_type"
        )
    return Column(column.name, "text", np.zeros(1, np.int32), (format_exact_number(column.values[0]),))


def _align_codes(left: Column, right: Column) -> tuple[Array, Array]:
    left, right = _cast_to_text(left), _cast_to_text(right)
    levels = tuple(dict.fromkeys(left.levels + right.levels))
    return left.get_codes_in(levels), right.get_codes_in(levels)


def _evaluate_ifelse(name: str, condition: Column, if_true: Column, if_false: Column) -> Column:
    mask = get_numeric_values(condition) != 0
    if not (if_true.is_coded or if_false.is_coded):
        return Column(
            name,
            if_true.kind,
            np.where(condition.missing, np.nan, np.where(mask, if_true.values, if_false.values)),
        )
    if_true, if_false = _cast_to_text(if_true), _cast_to_text(if_false)
    levels = tuple(sorted({*if_true.levels, *if_false.levels}))
    codes = np.where(
        condition.missing, -1, np.where(mask, if_true.get_codes_in(levels), if_false.get_codes_in(levels))
    )
    return Column(name, "categorical", codes.astype(np.int32), levels)
