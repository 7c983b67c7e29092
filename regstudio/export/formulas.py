"""Translation of expressions and transforms into spreadsheet formulas.

A missing value is #N/A, a Boolean is 0 or 1, and a date is a count of days since 1970, as in the engine.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from regstudio.data.conversion import EPOCH
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import FUNCTIONS, evaluate_expression
from regstudio.data.formula.syntax import Call, Chain, Constant, Name, Node
from regstudio.engine.preprocessing.retransformation import Retransformation
from regstudio.engine.preprocessing.transforms import Transform
from regstudio.export.workbook import UNIX_EPOCH

_DATE = f"{{0}}+{UNIX_EPOCH}"
_CALLS = {
    "I": "{0}",
    "-": "(-{0})",
    "not": "(1*({0}=0))",
    "missing": "(1*ISERROR({0}))",
    "ifelse": "IF({0}<>0,{1},{2})",
    "log": "LN({0})",
    "log2": "LOG({0},2)",
    "log10": "LOG10({0})",
    "log1p": "LN(1+{0})",
    "sqrt": "SQRT({0})",
    "exp": "EXP({0})",
    "abs": "ABS({0})",
    "sin": "SIN({0})",
    "cos": "COS({0})",
    "tan": "TAN({0})",
    "atan": "ATAN({0})",
    "pi": "PI()",
    # Round half to even, as the engine does. Excel's ROUND rounds half away from zero.
    "round": "IF(MOD({0},1)=0.5,2*ROUND({0}/2,0),ROUND({0},0))",
    "floor": "INT({0})",
    "ceil": "(-INT(-{0}))",
    "min": "MIN({0},{1})",
    "max": "MAX({0},{1})",
    "clip": "MIN(MAX({0},{1}),{2})",
    "year": f"YEAR({_DATE})",
    "quarter": f"INT((MONTH({_DATE})+2)/3)",
    "month": f"MONTH({_DATE})",
    "weekday": f"WEEKDAY({_DATE},2)",
    "day": f"DAY({_DATE})",
    "hour": f"HOUR({_DATE})",
}
INVERSE_LINKS = {
    "identity": "{0}",
    "log": "EXP({0})",
    "logit": "1/(1+EXP(-MAX({0},-700)))",
    "probit": "NORMSDIST({0})",
    "cloglog": "1-EXP(-EXP(MIN({0},6)))",
    "inverse": "1/{0}",
    "inverse_squared": "1/SQRT({0})",
    "sqrt": "{0}^2",
}


def format_literal(value: float) -> str:
    text = repr(float(value)).removesuffix(".0").upper()
    return f"({text})" if text.startswith("-") else text


@dataclass(frozen=True)
class FormulaTranslator:
    """Translates expressions. User text is referenced through `get_text_address`, never inlined."""

    table: Dataset
    get_column_address: Callable[[str], str]
    get_text_address: Callable[[str], str]

    def translate_node(self, node: Node) -> str:
        """Return the formula for `node`, parenthesized where needed for use as an operand."""
        match node:
            case Name(name):
                return self.get_column_address(name)
            case Constant(value):
                return self.get_text_address(value) if isinstance(value, str) else format_literal(value)
            case Call(function, arguments):
                formula = _CALLS[function].format(*map(self.translate_node, arguments))
                levels = FUNCTIONS[function].levels if function in FUNCTIONS else ()
                return (
                    f"CHOOSE({formula},{','.join(map(self.get_text_address, levels))})" if levels else formula
                )
            case Chain(("+" | "-" | "*" | "/" | "^", *_)):
                first, *rest = map(self.translate_node, node.operands)
                return f"({first}{''.join(map(str.__add__, node.operators, rest, strict=True))})"
            case Chain(("and" | "or" as operator, *_)):
                conditions = ",".join(f"{self.translate_node(operand)}<>0" for operand in node.operands)
                return f"(1*{operator.upper()}({conditions}))"
            case _:
                return self._translate_comparison(node)

    def _translate_comparison(self, node: Chain) -> str:
        (operator,), sides = node.operators, [self.translate_node(operand) for operand in node.operands]
        columns = [evaluate_expression(operand, self.table)[0] for operand in node.operands]
        if any(column.kind == "datetime" for column in columns):
            sides = [
                format_literal((datetime.fromisoformat(column.levels[0]) - EPOCH) / timedelta(days=1))
                if column.is_coded
                else side
                for side, column in zip(sides, columns, strict=True)
            ]
        elif any(column.is_coded for column in columns):
            return f"(1{'*' if operator == '==' else '-'}EXACT({sides[0]},{sides[1]}))"
        return f"(1*({sides[0]}{ {'==': '=', '!=': '<>'}.get(operator, operator) }{sides[1]}))"


def format_transform(transform: Transform, cell: str) -> str:
    power, scale = transform.power, format_literal(transform.scale)
    if transform.name == "boxcox":
        return _format_box_cox(f"({cell}/{scale})", power)
    if transform.name == "yeojohnson":
        positive_branch = _format_box_cox(f"(1+{cell})", power)
        negative_branch = _format_box_cox(f"(1-{cell})", 2 - power)
        return f"IF({cell}>=0,{positive_branch},-{negative_branch})"
    return f"({cell}-{format_literal(transform.center)})/{scale}"


def format_inverse_transform(transform: Transform, cell: str) -> str:
    if transform.name == "boxcox":
        return f"{format_literal(transform.scale)}*{_format_inverse_box_cox(cell, transform.power)}"
    if transform.name == "yeojohnson":
        positive_branch, negative_branch = (
            _format_inverse_box_cox(cell, transform.power),
            _format_inverse_box_cox(f"(-{cell})", 2 - transform.power),
        )
        return f"IF({cell}>=0,{positive_branch}-1,1-{negative_branch})"
    templates = {"log": "EXP({0})", "log10": "10^{0}", "log1p": "EXP({0})-1", "sqrt": "MAX({0},0)^2"}
    return templates[transform.name].format(cell)


def format_retransformation(transform: Transform, correction: Retransformation | None, cell: str) -> str:
    formula = format_inverse_transform(transform, cell)
    if correction is None:
        return formula
    if correction.residual_sd:
        residual_sd = format_literal(correction.residual_sd)
        below, above = (format_inverse_transform(transform, f"({cell}{sign}{residual_sd})") for sign in "-+")
        formula = f"({below}+{above})/2"
    factor, shift = format_literal(correction.factor), format_literal(correction.shift)
    return f"{factor}*({formula}+{shift})-{shift}" if correction.shift else f"{factor}*({formula})"


def format_spline_basis(knots: tuple[float, ...], cell: str) -> list[str]:
    span = knots[-1] - knots[0]
    x = f"({cell}-{format_literal(knots[0])})/{format_literal(span)}"
    *inner, last = [
        f"(MAX({x}-{format_literal(position)},0)^3-MAX({x}-1,0)^3)/{format_literal(1 - position)}"
        for position in ((knot - knots[0]) / span for knot in knots[:-1])
    ]
    return [x, *(f"{term}-{last}" for term in inner)]


def _format_box_cox(base: str, power: float) -> str:
    return (
        f"((EXP({format_literal(power)}*LN({base}))-1)/{format_literal(power)})" if power else f"LN({base})"
    )


def _format_inverse_box_cox(cell: str, power: float) -> str:
    return (
        f"MAX(1+{format_literal(power)}*{cell},1E-12)^{format_literal(1 / power)}"
        if power
        else f"EXP({cell})"
    )
