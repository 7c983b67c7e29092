"""The `extrapolation` parameter, which clips predictions to an interval around the target's range.

A nonlinear or robust fit can predict thousands of times the target's range for a row with extreme
predictors. Clipping changes only those predictions, not the coefficients.
"""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.formatting import format_count, format_number
from regstudio.core.params import Param
from regstudio.models.outputs import LabeledValue
from regstudio.models.spec import FittedModel, TrainingData

_MARGIN = 0.5

EXTRAPOLATION = Param(
    "extrapolation",
    "choice",
    "free",
    "Extreme rows",
    "Free predicts what the equation gives; bounded keeps predictions within half the target's range of that "
    "range, which helps if a predictor has a few extreme values.",
    choices=("free", "bounded"),
    aliases={"auto": "free"},
    is_advanced=True,
)


def compute_prediction_bounds(problem: TrainingData, extrapolation: str) -> Floats:
    """Return the lower and upper prediction limits, which are infinite if `extrapolation` is "free"."""
    if extrapolation == "free":
        return np.array([-np.inf, np.inf])
    y_min, y_max = problem.y.min(), problem.y.max()
    return np.array([y_min - _MARGIN * (y_max - y_min), y_max + _MARGIN * (y_max - y_min)])


def with_bounds(problem: TrainingData, fitted: FittedModel) -> FittedModel:
    """Return `fitted` with its bounds stored and its `train_predictions` clipped, warning if any change."""
    assert fitted.train_predictions is not None
    bounds = compute_prediction_bounds(problem, fitted.params["extrapolation"])
    is_unbounded, warnings, predictions = bool(np.isinf(bounds[0])), fitted.warnings, fitted.train_predictions
    if not is_unbounded:
        predictions = np.clip(predictions, *bounds)
        if clipped_count := int(np.count_nonzero(predictions != fitted.train_predictions)):
            warnings += (
                f"For {format_count(clipped_count, 'row')} with extreme predictors the equation is out of "
                f"bounds, so predictions are held {_format_bounds(bounds)}.",
            )
    return FittedModel(
        {**fitted.state, "bounds": bounds}, fitted.params, warnings, fitted.converged, predictions
    )


def get_bounds_outputs(fitted: FittedModel) -> tuple[LabeledValue, ...]:
    if fitted.params["extrapolation"] == "free":
        return ()
    help_text = "So that an extreme predictor cannot give an absurd value; free extrapolation lifts this."
    return (LabeledValue("Predictions are held", _format_bounds(fitted.state["bounds"]), help_text),)


def clip_predictions(fitted: FittedModel, predictions: Floats) -> Floats:
    clipped: Floats = np.clip(predictions, *fitted.state["bounds"])
    return clipped


def extend_interval(bounds: tuple[Floats, Floats], predictions: Floats) -> tuple[Floats, Floats]:
    """Widen the interval `bounds` where needed to contain the clipped `predictions`."""
    return np.minimum(bounds[0], predictions), np.maximum(bounds[1], predictions)


def build_return_script(fitted: FittedModel, expression: str) -> str:
    """Return the last lines of a `ScriptTemplate.body` that predicts `expression`, which is code in `X`."""
    if fitted.params["extrapolation"] == "free":
        return f"return lambda X, offset: {expression}"
    return (
        f"margin = {_MARGIN} * np.ptp(y)\n"
        f"return lambda X, offset: np.clip({expression}, y.min() - margin, y.max() + margin)"
    )


def _format_bounds(bounds: Floats) -> str:
    return f"between {format_number(bounds[0])} and {format_number(bounds[1])}"
