"""Estimates the seasonal component of a series, and extends it over the horizon."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats

_MAX_HARMONIC_COUNT = 12
_MIN_MOVING_AVERAGE_CYCLES = 3
# Recent cycles count more, because a pattern changes over time. A weekly one has a half-life in days.
_HALF_LIFE_CYCLES, _MIN_HALF_LIFE = 4, 90


@dataclass(frozen=True, eq=False)
class Seasonality:
    # Adjusted values are `(values - shifts) / factors`. Both cover the history and the horizon.
    factors: Floats
    shifts: Floats
    # The effective number of estimated parameters.
    parameter_count: float


def estimate_seasonality(
    values: Floats, periods: Sequence[float], horizon: int, is_multiplicative: bool
) -> Seasonality:
    """Estimate one pattern per seasonal period in turn, shortest first. Weak patterns shrink to none."""
    count = len(values)
    factors, shifts, parameter_count = np.ones(count + horizon), np.zeros(count + horizon), 0.0
    for period in periods:
        adjusted = (values - shifts[:count]) / factors[:count]
        estimate = _estimate_indices if float(period).is_integer() else _estimate_harmonics
        pattern, pattern_parameter_count = estimate(adjusted, period, horizon, is_multiplicative)
        if is_multiplicative:
            factors *= 1 + pattern
        else:
            shifts += pattern
        parameter_count += pattern_parameter_count
    return Seasonality(factors, shifts, parameter_count)


def build_fourier_terms(count: int, period: float, harmonic_count: int) -> Floats:
    """Return a cosine and a sine column per harmonic, for the times 0 to `count` - 1."""
    angles = 2 * np.pi / period * np.outer(np.arange(count), np.arange(1, harmonic_count + 1))
    return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(count, -1)


def build_trend_terms(count: int, period: float) -> Floats:
    """Return a piecewise linear basis with at most one segment per two cycles, so it absorbs no season."""
    knots = np.linspace(0, 1, max(1, min(int(count / period / 2), 20)), endpoint=False)
    times = np.linspace(0, 1, count)
    return np.column_stack([np.ones(count), np.maximum(times[:, None] - knots, 0)])


def _estimate_indices(
    values: Floats, period: float, horizon: int, is_multiplicative: bool
) -> tuple[Floats, float]:
    """Classical decomposition with James-Stein shrinkage (Miller and Williams, 2003)."""
    count, length = len(values), int(period)
    positions = np.arange(count + horizon) % length
    trend = _estimate_trend(values, length, is_multiplicative)
    deviations = values / trend - 1 if is_multiplicative else values - trend
    is_known = ~np.isnan(deviations)
    deviations, known_positions = deviations[is_known], positions[:count][is_known]
    half_life = max(_HALF_LIFE_CYCLES * length, _MIN_HALF_LIFE if length in (5, 6, 7) else 0)
    weights = 0.5 ** (np.arange(len(deviations))[::-1] / half_life)
    indices = np.bincount(known_positions, weights * deviations) / np.bincount(known_positions, weights)
    effective_count = float(weights.sum() ** 2 / (weights @ weights))
    noise_variance = np.average((deviations - indices[known_positions]) ** 2, weights=weights)
    noise_variance *= effective_count / max(effective_count - length, 1)
    indices = (indices + 1) / (indices.mean() + 1) - 1 if is_multiplicative else indices - indices.mean()
    index_variance = noise_variance * length / effective_count
    weight = max(0.0, 1 - max(length - 3, 1) * float(index_variance / (indices @ indices + 1e-300)))
    return weight * indices[positions], weight * (length - 1)


def _estimate_trend(values: Floats, length: int, is_multiplicative: bool) -> Floats:
    count = len(values)
    if count >= _MIN_MOVING_AVERAGE_CYCLES * length:
        weights = np.ones(length) if length % 2 else np.convolve(np.ones(length), [0.5, 0.5])
        return np.pad(np.convolve(values, weights / length, "valid"), length // 2, constant_values=np.nan)
    # A moving average would lose one of the few cycles. Seasonal differences give a slope free of season.
    scaled = np.log(values) if is_multiplicative else values
    line = np.mean(scaled[length:] - scaled[:-length]) / length * np.arange(count)
    trend: Floats = line + np.mean(scaled - line)
    return np.exp(trend) if is_multiplicative else trend


def _estimate_harmonics(
    values: Floats, period: float, horizon: int, is_multiplicative: bool
) -> tuple[Floats, float]:
    """Fourier terms, whose number minimizes BIC. Autocorrelation reduces the effective sample size."""
    count = len(values)
    scaled = np.log(values) if is_multiplicative else values
    max_harmonic_count = min(_MAX_HARMONIC_COUNT, int(period / 2))
    trend = build_trend_terms(count, period)
    fourier = build_fourier_terms(count + horizon, period, max_harmonic_count)
    fits = []
    for harmonic_count in range(max_harmonic_count + 1):
        design = np.hstack([trend, fourier[:count, : 2 * harmonic_count]])
        coefficients = np.linalg.lstsq(design, scaled)[0]
        fits.append((scaled - design @ coefficients, coefficients[trend.shape[1] :]))
    residuals = fits[-1][0]
    correlation = np.clip(residuals[1:] @ residuals[:-1] / max(residuals @ residuals, 1e-300), 0, 0.99)
    effective_count = max(count * (1 - correlation) / (1 + correlation), 3)

    def compute_bic(fit: tuple[Floats, Floats]) -> float:
        return float(effective_count * np.log(fit[0] @ fit[0] + 1e-20) + len(fit[1]) * np.log(count))

    coefficients = min(fits, key=compute_bic)[1]
    pattern = fourier[:, : len(coefficients)] @ coefficients
    return np.expm1(pattern) if is_multiplicative else pattern, len(coefficients)
