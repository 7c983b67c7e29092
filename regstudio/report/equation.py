"""A linear model's equation, as text that can be pasted elsewhere."""

import math

import numpy as np

from regstudio.engine.run import Run
from regstudio.models.outputs import INTERCEPT, Coefficients
from regstudio.models.panel.results import compute_average_intercept

_MAX_TERMS = 300
_MAX_LINE_LENGTH = 90
_LINK_TEMPLATES = {"identity": "{}", "inverse": "1 / {}", "inverse_squared": "1 / {}^2"}


def format_fitted_target(run: Run) -> str:
    """Return the target on the fitted scale, such as "log(price)" or "P(sold = yes)"."""
    target, transform = run.request.target, run.request.target_transform
    if run.is_multiclass:
        return f"P({target})"
    if run.classes:
        return f"P({target} = {run.classes[1]})"
    return f"{transform}({target})" if transform else target


def format_linked_target(run: Run, link: str) -> str:
    return _LINK_TEMPLATES.get(link, link + "({})").format(format_fitted_target(run))


def format_equation(run: Run, coefficients: Coefficients) -> str | None:
    """Return the equation, or None if it has more than `_MAX_TERMS` nonzero terms."""
    nonzero_indices = np.flatnonzero(np.nan_to_num(coefficients.estimate))
    if len(nonzero_indices) > _MAX_TERMS:
        return None
    estimates = [(coefficients.terms[index], coefficients.estimate[index]) for index in nonzero_indices]
    if absorbed_names := [term.name for term in run.pipeline.design.terms if term.is_absorbed]:
        estimates.insert(0, (INTERCEPT, compute_average_intercept(run.fitted)))
    intercept = estimates[0][1] if estimates and estimates[0][0] == INTERCEPT else 0.0
    digits, summands = _choose_precision(run, coefficients.link, abs(intercept)), []
    for term, value in estimates:
        product = "" if term == INTERCEPT else f" * {_format_factor(term)}"
        summands.append(f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}{product}")
    summands += [f"+ {name}" for name in coefficients.smooth_terms]
    summands += [f"+ fixed effect of {name}" for name in absorbed_names]
    if run.request.offset:
        summands.append(f"+ {run.request.offset}")
    first, *rest = summands or ["0"]
    first = first.removeprefix("+ ").replace("- ", "-", first[0] == "-")
    start = f"{format_linked_target(run, coefficients.link)} = {first}"
    one_line = " ".join([start, *rest])
    return one_line if len(one_line) <= _MAX_LINE_LENGTH else "\n    ".join([start, *rest])


def _format_factor(term: str) -> str:
    is_sum = any(operator in term.split("[")[0].split("(")[0] for operator in (" + ", " - "))
    return f"({term})" if is_sum else term


def _choose_precision(run: Run, link: str, intercept: float) -> int:
    """Return the significant digits: 6, or more if a large intercept cancels against other terms."""
    scale = float(run.training_data.y.std()) if link == "identity" else 1.0
    if not scale or intercept <= 10 * scale:
        return 6
    return min(17, 6 + int(math.log10(intercept / scale)))
