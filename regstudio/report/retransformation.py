"""Describes how a transformed target is predicted in its own units."""

from regstudio.engine.preprocessing.target_power import POWER_TRANSFORMS
from regstudio.engine.preprocessing.transforms import Transform
from regstudio.engine.run import Run

_FIXED_INVERSES = {"log": "exp(z)", "log10": "10^z", "log1p": "exp(z) - 1", "sqrt": "max(z, 0)^2"}


def get_estimand(run: Run) -> str:
    """Return what the prediction of a transformed target estimates."""
    if run.pipeline.retransformation:
        return "mean"
    return "quantile" if run.spec.tags.is_quantile else "median"


def describe_target_transform(run: Run) -> str | None:
    if not (transform := run.pipeline.target_transform):
        return None
    power = f" with power {transform.power:.3g}" if transform.name in POWER_TRANSFORMS else ""
    return (
        f"Modelled on the {transform.name} scale{power}. "
        f"Predictions estimate the {get_estimand(run)}, and are scored in the original units."
    )


def format_prediction_formula(run: Run) -> str | None:
    """Return the formula from z, the model's output, to the prediction; None without a target transform."""
    transform, correction = run.pipeline.target_transform, run.pipeline.retransformation
    if not transform:
        return None
    formula, definitions = _format_inverse(transform), []
    if correction:
        if correction.residual_sd:
            residual_sd, definitions = f"{correction.residual_sd:.6g}", [f"inverse(z) = {formula}"]
            formula = f"(inverse(z - {residual_sd}) + inverse(z + {residual_sd})) / 2"
        factor, shift = f"{correction.factor:.6g}", f"{correction.shift:.6g}"
        formula = (
            f"{factor} * ({formula} + {shift}) - {shift}" if correction.shift else f"{factor} * {formula}"
        )
        formula = formula.replace("(exp(z) - 1 + 1)", "exp(z)")
    return "\n".join([f"{get_estimand(run)} of {run.request.target} = {formula}", *definitions])


def _format_inverse(transform: Transform) -> str:
    if transform.name in _FIXED_INVERSES:
        return _FIXED_INVERSES[transform.name]
    if transform.name == "boxcox":
        return f"{transform.scale:.6g} * {_format_root(transform.power, 1)}"
    positive_branch, negative_branch = _format_root(transform.power, 1), _format_root(2 - transform.power, -1)
    return f"ifelse(z >= 0, {positive_branch} - 1, 1 - {negative_branch})"


def _format_root(power: float, sign: int) -> str:
    """Return the inverse Box-Cox transform of `sign` * z."""
    return f"(1 {'-' if sign * power < 0 else '+'} {abs(power):.6g} * z)^({1 / power:.6g})"
