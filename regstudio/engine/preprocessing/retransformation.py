"""The correction that turns the inverse of a target transform, a median, into an estimate of the mean."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.engine.preprocessing.transforms import Transform

# The largest predictions are downweighted, so that a few rows cannot determine the factor.
_MIN_CAPPED_ROWS = 10
# In robust standard deviations of the residuals.
_OUTLIER_THRESHOLD = 4.0
_MAD_TO_SD = 1.4826


@dataclass(frozen=True, eq=False)
class Retransformation:
    """mean = factor * (smeared + shift) - shift; smeared averages the inverse at value ± residual_sd."""

    residual_sd: float
    factor: float
    shift: float

    def estimate_mean(self, transform: Transform, values: Floats) -> Floats:
        """Return the mean in original units for predictions `values` on the transformed scale."""
        return (
            self.factor * (_compute_smeared_inverse(transform, values, self.residual_sd) + self.shift)
            - self.shift
        )


def fit_retransformation(
    transform: Transform, observed: Floats, predicted: Floats, weights: Floats, *, drop_outliers: bool = False
) -> Retransformation:
    """Fit the mean correction. `observed` is in original units and `predicted` on the transformed scale."""
    if drop_outliers:
        residuals = transform.transform(observed) - predicted
        deviations = np.abs(residuals - np.median(residuals))
        inliers = deviations <= _OUTLIER_THRESHOLD * _MAD_TO_SD * np.median(deviations)
        observed, predicted, weights = observed[inliers], predicted[inliers], weights[inliers]
    unscaled, observed_terms, predicted_terms = _compute_ratio_terms(transform, observed, predicted, weights)
    factor = float(observed_terms.sum() / predicted_terms.sum())
    return Retransformation(unscaled.residual_sd, factor, unscaled.shift)


def estimate_leave_one_out_means(
    transform: Transform, observed: Floats, predicted: Floats, weights: Floats
) -> Floats:
    """Return each row's mean from its leave-one-out prediction, with the factor of the other rows."""
    unscaled, observed_terms, predicted_terms = _compute_ratio_terms(transform, observed, predicted, weights)
    factors = (observed_terms.sum() - observed_terms) / (predicted_terms.sum() - predicted_terms)
    means: Floats = factors * (unscaled.estimate_mean(transform, predicted) + unscaled.shift) - unscaled.shift
    return means


def _compute_ratio_terms(
    transform: Transform, observed: Floats, predicted: Floats, weights: Floats
) -> tuple[Retransformation, Floats, Floats]:
    """Return the correction with factor 1, and each row's term in the factor's numerator and denominator."""
    shift = {"log1p": 1.0, "yeojohnson": 1.0 - min(float(observed.min()), 0.0)}.get(transform.name, 0.0)
    residual_sd = 0.0
    # Under a logarithm the factor alone is exact. Under a negative power, smearing could cross the pole.
    if transform.name in ("sqrt", "boxcox", "yeojohnson") and transform.power > 0:
        target = transform.transform(observed)
        residuals = target - np.clip(predicted, target.min(), target.max())
        residual_sd = float(np.sqrt(np.average(residuals**2, weights=weights)))
    shifted_observed = observed + shift
    floor = 1e-12 * float(shifted_observed.min()) or 1e-150
    shifted_predicted = np.maximum(_compute_smeared_inverse(transform, predicted, residual_sd) + shift, floor)
    capped_row_count = max(_MIN_CAPPED_ROWS, np.sqrt(len(observed)) / 2)
    cap_quantile = max(1 - capped_row_count / len(observed), 0.5)
    weights = weights * np.minimum(1, np.quantile(shifted_predicted, cap_quantile) / shifted_predicted)
    return Retransformation(residual_sd, 1.0, shift), weights * shifted_observed, weights * shifted_predicted


def _compute_smeared_inverse(transform: Transform, values: Floats, residual_sd: float) -> Floats:
    if not residual_sd:
        return transform.inverse_transform(values)
    return (
        transform.inverse_transform(values - residual_sd) + transform.inverse_transform(values + residual_sd)
    ) / 2
