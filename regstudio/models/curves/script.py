"""The curve in an exported script, on SciPy's `least_squares`."""

from collections.abc import Mapping

from regstudio.data.formula.syntax import Call, Chain, Constant, Name, Node
from regstudio.models.curves.inference import restore_fit
from regstudio.models.spec import FittedModel, ScriptTemplate, TrainingData
from regstudio.solvers.nonlinear.local_fit import TUNING_CONSTANTS

_NUMPY_NAMES = {"min": "minimum", "max": "maximum", "ifelse": "where"}


def _translate_node(node: Node, code_by_name: Mapping[str, str]) -> str:
    """Return NumPy code for `node`. It contains no user text, because every name is replaced."""
    match node:
        case Name(name):
            return code_by_name[name]
        case Constant(value):
            return repr(float(value))
        case Call("pi"):
            return "np.pi"
        case Call(function, arguments):
            code = ", ".join(_translate_node(argument, code_by_name) for argument in arguments)
            return f"(-{code})" if function == "-" else f"np.{_NUMPY_NAMES.get(function, function)}({code})"
        case Chain(operators, operands):
            code, *rest = (_translate_node(operand, code_by_name) for operand in operands)
            code += "".join(
                f" {sign.replace('^', '**')} {text}" for sign, text in zip(operators, rest, strict=True)
            )
            return f"({code})" if operators[0] in "+-*/^" else f"(1.0 * ({code}))"


def build_script(data: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    fit, loss = restore_fit(data, fitted), fitted.params["loss"]
    curve, problem = fit.curve, fit.problem
    code_by_name = {"pi": "np.pi"} | {name: f"p[{index}]" for index, name in enumerate(curve.parameter_names)}
    for name, term in zip(curve.variable_names, curve.variable_terms, strict=True):
        code_by_name[name] = f"X[:, {term.columns[0]}]"
    lower, upper = (
        str(bounds.tolist()).replace("inf", "np.inf") for bounds in (problem.lower, problem.upper)
    )
    lines = [
        "def curve(p, X):",
        '    with np.errstate(all="ignore"):',
        f"        return {_translate_node(curve.node, code_by_name)}",
        "",
        "root = np.ones(len(y)) if weights is None else np.sqrt(weights)",
        *(f"root = root * (1 - X[:, {t.columns[-1]}])" for t in curve.variable_terms if len(t.columns) > 1),
        "# RegStudio's estimates are the starting values. Equal bounds fix a parameter.",
        f"estimates = np.array({fit.solution.parameters.tolist()})",
        f"lower = np.array({lower})",
        f"upper = np.array({upper})",
        "free = lower < upper",
    ]
    expression = "values"
    if curve.group_term and curve.separate_names:
        expression = "(groups(X) @ values[indices]).T"
        lines += [
            f"indices = np.array({curve.indices.tolist()})",
            "",
            "def groups(X):",
            f"    dummies = X[:, {list(curve.group_term.columns)}]",
            "    return np.column_stack([1 - dummies.sum(axis=1), dummies])",
            "",
            "# The order of the groups can differ between folds, so each starts from its closest curve.",
            "errors = np.array([(y - curve(p, X)) ** 2 @ groups(X) for p in estimates[indices]])",
            "estimates[indices] = estimates[indices][errors.argmin(axis=0)]",
        ]
    lines += [
        "",
        "def predict(free_values, X):",
        "    values = estimates.copy()",
        "    values[free] = free_values",
        f"    return curve({expression}, X)",
        "",
        "def residuals(free_values):",
        "    return (root * (y - predict(free_values, X)))[root > 0]",
        "",
        'options = dict(bounds=(lower[free], upper[free]), x_scale="jac", ftol=1e-14, xtol=1e-14, gtol=None)',
        "solution = estimates[free]",
    ]
    if problem.free_mask.any() and loss == "squared_error":
        lines.append('solution = least_squares(residuals, solution, "3-point", **options).x')
    elif problem.free_mask.any():
        lines += [
            "for _ in range(30):",
            f"    cutoff = {TUNING_CONSTANTS[loss]} * np.median(np.abs(residuals(solution))) / 0.6745",
            f'    solution = least_squares(residuals, solution, loss="{loss}", f_scale=cutoff, **options).x',
        ]
    return ScriptTemplate(
        ("from scipy.optimize import least_squares",),
        "\n".join([*lines, "return lambda X, offset: predict(solution, X)"]),
        "Every fold starts from the final estimates, where RegStudio searches for starting values again.",
    )
