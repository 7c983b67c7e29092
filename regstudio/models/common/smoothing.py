"""Smoothing of local averages toward the target's mean, for trees and nearest neighbors.

Without it, a leaf or neighborhood of one class predicts a probability of exactly 0 or 1, and a single
held-out row of the other class dominates the log loss.
"""

from regstudio.core.params import Param, Params
from regstudio.models.spec import TrainingData


def make_smoothing_param(size_param_name: str) -> Param:
    return Param(
        "smoothing",
        "float",
        "auto",
        "Smoothing",
        "Adds this many rows at the target's mean to every average, so that no probability is 0 or 1; auto "
        f"is 1 for a yes/no target while {size_param_name} is auto, and otherwise 0.",
        choices=("auto",),
        min_value=0,
        max_value=1e9,
        slider_range=(0, 20),
        is_advanced=True,
        simpler_end="high",
    )


def resolve_smoothing(problem: TrainingData, params: Params, size_param_name: str) -> float:
    """Return `smoothing`. "auto" is 0 for an explicit size, which then means the same as in scikit-learn."""
    if params["smoothing"] != "auto":
        return float(params["smoothing"])
    return float(problem.target_type == "binary" and params[size_param_name] == "auto")
