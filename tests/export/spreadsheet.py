"""A minimal formula evaluator for the calculator sheet. Spreadsheet error values raise exceptions."""

import math
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from statistics import NormalDist

import numpy as np
from openpyxl.formula import Tokenizer

EXCEL_EPOCH = datetime(1899, 12, 30)
_ERRORS = (ArithmeticError, ValueError, TypeError)


def _to_text(value):
    return value if isinstance(value, str) else f"{value:.15g}"


def _to_datetime(serial):
    return EXCEL_EPOCH + timedelta(seconds=round(serial * 86_400))


def _is_error(argument):
    try:
        argument()
    except _ERRORS:
        return True
    return False


class _NotAvailableError(ValueError):
    """The error value #N/A."""


def _raise_not_available():
    raise _NotAvailableError


def _is_not_available(argument):
    try:
        argument()
    except _ERRORS as error:
        return isinstance(error, _NotAvailableError)
    return False


def _compare_exact(left, right):
    return (
        np.array([_to_text(left) == _to_text(item) for item in right])
        if isinstance(right, list)
        else _to_text(left) == _to_text(right)
    )


_EAGER_FUNCTIONS = {
    "ABS": abs,
    "AND": lambda *tests: all(tests),
    "CHOOSE": lambda index, *values: values[index - 1],
    "COS": math.cos,
    "DAY": lambda serial: _to_datetime(serial).day,
    "EXACT": _compare_exact,
    "EXP": math.exp,
    "HOUR": lambda serial: _to_datetime(serial).hour,
    "INT": math.floor,
    "ISNUMBER": lambda value: not isinstance(value, str),
    "LN": math.log,
    "LOG": math.log,
    "LOG10": math.log10,
    "MAX": max,
    "MIN": min,
    "MINUTE": lambda serial: _to_datetime(serial).minute,
    "MOD": lambda number, divisor: number % divisor,
    "MONTH": lambda serial: _to_datetime(serial).month,
    "NA": _raise_not_available,
    "NORMSDIST": NormalDist().cdf,
    "OR": lambda *tests: any(tests),
    "ROUND": lambda number, digits: float(Decimal(number).quantize(Decimal(1), ROUND_HALF_UP)),
    "SECOND": lambda serial: _to_datetime(serial).second,
    "SIN": math.sin,
    "SQRT": math.sqrt,
    "SUBSTITUTE": str.replace,
    "SUMPRODUCT": lambda *ranges: float(np.prod(ranges, axis=0).sum()),
    # Only digit codes, since date codes differ between Excel's languages.
    "TEXT": lambda number, code: {"00": f"{number:02}"}[code],
    "WEEKDAY": lambda serial, kind: _to_datetime(serial).isoweekday(),
    "YEAR": lambda serial: _to_datetime(serial).year,
}
_FUNCTIONS = {
    **{
        name: lambda *parts, work=work: work(*(part() for part in parts if part))
        for name, work in _EAGER_FUNCTIONS.items()
    },
    "IF": lambda test, yes, no: yes() if test() else no(),
    "IFERROR": lambda value, otherwise: otherwise() if _is_error(value) else value(),
    "ISERROR": _is_error,
    "ISNA": _is_not_available,
}


class WorkbookEvaluator:
    """Evaluates a workbook's formulas. Create a new instance after changing a cell."""

    def __init__(self, workbook):
        self.workbook, self.cache = workbook, {}

    def __getitem__(self, address):
        sheet_name, _, cell_range = address.replace("$", "").rpartition("!")
        cells = self.workbook[sheet_name or "Calculator"][cell_range]
        return (
            [self._evaluate_cell(row[0]) for row in cells]
            if isinstance(cells, tuple)
            else self._evaluate_cell(cells)
        )

    def _evaluate_cell(self, cell):
        if isinstance(cell.value, datetime):
            return (cell.value - EXCEL_EPOCH) / timedelta(days=1)
        if cell.data_type != "f":
            return "" if cell.value is None else cell.value
        if cell not in self.cache:
            code = "".join(map(_translate_token, Tokenizer(cell.value).items))
            self.cache[cell] = eval(re.sub(r"\(lambda: \)", "()", code), {"cells": self, **_FUNCTIONS})
        return self.cache[cell]


def _translate_token(token):
    """Arguments are passed as callables, so that IF evaluates only the selected branch."""
    if token.subtype == "RANGE":
        return f"cells[{token.value!r}]"
    if token.type == "SEP" or (token.type, token.subtype) == ("FUNC", "OPEN"):
        return f"{token.value}lambda: "
    return {"&": "+", "^": "**", "=": "==", "<>": "!="}.get(token.value, token.value)
