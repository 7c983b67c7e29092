"""Centering and scaling of predictors, for the models that are not scale-invariant."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.batching import make_batches
from regstudio.core.task import Task
from regstudio.models.spec import TrainingData

# "fenced" clips values far beyond the 1st and 99th percentiles and then standardizes, so that outliers
# do not inflate the standard deviation. A clip limit that no training value exceeds is dropped,
# since it would only affect the predictions for new rows.
ScalingMethod = Literal["standard", "robust", "fenced", "none"]

_FENCE_MARGIN = 0.5
_ROUNDING_TOLERANCE = 16 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Scaler:
    center: Floats
    scale: Floats
    clip_min: Floats
    clip_max: Floats

    def __call__(self, x: Floats) -> Floats:
        """Return a clipped and scaled copy of `x` in row-major order."""
        scaled: Floats = np.clip(x, self.clip_min, self.clip_max, order="C")
        scaled -= self.center
        scaled /= self.scale
        return scaled

    def to_state(self) -> dict[str, Array]:
        return {"scaler": np.stack([self.center, self.scale, self.clip_min, self.clip_max])}

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> Scaler:
        return Scaler(*state["scaler"])


def resolve_scaling(problem: TrainingData, default: ScalingMethod) -> ScalingMethod:
    return default if problem.scale == "auto" else problem.scale


def fit_scaler(x: Floats, method: ScalingMethod, task: Task) -> Scaler:
    """Fit a scaler to `x`. "standard" and "robust" match scikit-learn's StandardScaler and RobustScaler."""
    chunks = task.without_progress().map(
        lambda columns, _: _compute_scaler_fields(x[:, columns], method), make_batches(x.shape[1], len(x))
    )
    return Scaler(*np.hstack(chunks))


def _compute_scaler_fields(x: Floats, method: ScalingMethod) -> Floats:
    """Return an array with the rows `center`, `scale`, `clip_min` and `clip_max`."""
    column_count = x.shape[1]
    clip_min, clip_max = np.full(column_count, -np.inf), np.full(column_count, np.inf)
    if method == "none":
        return np.stack([np.zeros(column_count), np.ones(column_count), clip_min, clip_max])
    if method == "fenced":
        p1, p99 = np.quantile(x, [0.01, 0.99], axis=0)
        margin = np.where(p99 > p1, _FENCE_MARGIN * (p99 - p1), np.inf)
        clip_min = np.where(x.min(axis=0) < p1 - margin, p1 - margin, clip_min)
        clip_max = np.where(x.max(axis=0) > p99 + margin, p99 + margin, clip_max)
        x = np.clip(x, clip_min, clip_max)
    if method == "robust":
        q1, center, q3 = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
        scale = q3 - q1
    else:
        center, scale = x.mean(axis=0), x.std(axis=0)
    return np.stack(
        [center, np.where(scale > _ROUNDING_TOLERANCE * np.abs(center), scale, 1.0), clip_min, clip_max]
    )


def build_scaling_script(method: ScalingMethod) -> str:
    """Return lines for a `ScriptTemplate.body` that define `scale(X)`."""
    clipped = "X"
    lines = []
    if method == "none":
        return "def scale(X):\n    return X\n"
    if method == "fenced":
        clipped = "np.clip(X, low, high)"
        lines += [
            "first, last = np.percentile(X, [1, 99], axis=0)",
            f"reach = np.where(last > first, {_FENCE_MARGIN} * (last - first), np.inf)",
            "low = np.where(X.min(axis=0) < first - reach, first - reach, -np.inf)",
            "high = np.where(X.max(axis=0) > last + reach, last + reach, np.inf)",
        ]
    scaler = "RobustScaler" if method == "robust" else "StandardScaler"
    lines += [
        f"scaler = preprocessing.{scaler}().fit({clipped})",
        "def scale(X):",
        f"    return scaler.transform({clipped})",
    ]
    return "\n".join(lines) + "\n"


SCALING_IMPORT = "from sklearn import preprocessing"
