"""Invertible column transforms, some with parameters fitted to the training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Mask

# Powers beyond this fit the sample's noise, and lose precision on large values.
_MAX_POWER = 2.0
_MAX_EXPONENT = 300.0
# Under a negative power, large values approach an asymptote. Within exp(-25) of it, precision is lost.
_MAX_SATURATION_EXPONENT = 25.0


@dataclass(frozen=True)
class Transform:
    """A fitted transform. "boxcox" first divides by `scale`, the geometric mean, to be scale-invariant."""

    name: str
    power: float = 1.0
    center: float = 0.0
    scale: float = 1.0

    def transform(self, values: Floats) -> Floats:
        """Return the transformed values, NaN or infinite outside the transform's domain."""
        result: Floats
        with np.errstate(all="ignore"):
            if self.name in ("scale", "robust"):
                result = (values - self.center) / self.scale
            elif self.name == "boxcox":
                result = np.where(values > 0, _apply_box_cox(np.log(values / self.scale), self.power), np.nan)
            elif self.name == "yeojohnson":
                logs = np.log1p(np.abs(values))
                result = np.where(
                    values >= 0, _apply_box_cox(logs, self.power), -_apply_box_cox(logs, 2 - self.power)
                )
            else:
                result = _STATELESS_TRANSFORMS[self.name](values)
        return result

    def count_noninvertible(self, values: Floats) -> int:
        """Count the `values` that have no inverse: under a negative power, the range ends at -1 / power."""
        mask = (self.power < 0) & (self.power * values <= -1)
        return int(np.count_nonzero(mask))

    def inverse_transform(self, values: Floats) -> Floats:
        """Apply the inverse, which is non-decreasing and finite even outside the range of `transform`."""
        result: Floats
        if self.name == "sqrt":
            result = np.maximum(values, 0) ** 2
        elif self.name == "boxcox":
            result = self.scale * np.exp(_invert_box_cox_to_log(values, self.power))
        elif self.name == "yeojohnson":
            positive_logs, negative_logs = (
                _invert_box_cox_to_log(np.abs(values), power) for power in (self.power, 2 - self.power)
            )
            result = np.where(values >= 0, np.expm1(positive_logs), -np.expm1(negative_logs))
        else:
            logs = np.minimum(values * np.log(10) if self.name == "log10" else values, _MAX_EXPONENT)
            result = np.expm1(logs) if self.name == "log1p" else np.exp(logs)
        return result


_STATELESS_TRANSFORMS = {"log": np.log, "log10": np.log10, "log1p": np.log1p, "sqrt": np.sqrt}
STATEFUL_TRANSFORMS = ("boxcox", "yeojohnson", "scale", "robust")


def _compute_variance(values: Floats) -> float:
    return float((values - values[0]).var())


def fit_transform_params(
    name: str, values: Floats, compute_variance: Callable[[Floats], float] = _compute_variance
) -> Transform:
    """Fit the transform `name` to `values`.

    `compute_variance` maps transformed values to the variance in the profile likelihood of the power.
    """
    if name in _STATELESS_TRANSFORMS or np.ptp(values) == 0:
        return Transform(name)
    if name == "scale":
        return Transform(name, center=float(values.mean()), scale=float(values.std(ddof=1)))
    if name == "robust":
        q1, median, q3 = np.percentile(values, [25, 50, 75]).tolist()
        return Transform(name, center=median, scale=q3 - q1 or 1.0)
    if name == "yeojohnson":
        return Transform(name, _estimate_power(np.log1p(np.abs(values)), values < 0, compute_variance))
    scale = float(np.exp(np.log(values).mean()))
    power = _estimate_power(np.log(values / scale), values < 0, compute_variance)
    return Transform(name, power, scale=scale)


def _estimate_power(logs: Floats, is_negative: Mask, compute_variance: Callable[[Floats], float]) -> float:
    """Return the maximum likelihood power, given the log magnitudes `logs`.

    SciPy's likelihood functions are slower, because they recompute the logarithms for each power.
    """
    from scipy import optimize

    negative_logs = logs[is_negative]
    slope = (logs.sum() - 2 * negative_logs.sum()) / len(logs)

    def compute_loss(power: float) -> float:
        with np.errstate(all="ignore"):
            values = _apply_box_cox(logs, power).copy()
            values[is_negative] = -_apply_box_cox(negative_logs, 2 - power)
            value = float(np.log(compute_variance(values)) / 2 - (power - 1) * slope)
        # An extreme power can round all values to a constant, which makes the likelihood infinite.
        return value if np.isfinite(value) else 1e100

    min_power = -min(_MAX_POWER, _MAX_SATURATION_EXPONENT / max(slope, 1))
    return float(optimize.fminbound(compute_loss, min_power, _MAX_POWER, xtol=1e-7))


def _apply_box_cox(logs: Floats, power: float) -> Floats:
    return logs if power == 0 else np.expm1(power * logs) / power


def _invert_box_cox_to_log(values: Floats, power: float) -> Floats:
    logs = values if power == 0 else np.log1p(np.maximum(power * values, 1e-12 - 1)) / power
    bounded: Floats = np.minimum(logs, _MAX_EXPONENT)
    return bounded
