"""The cumulative link model: P(class <= k) = F(threshold[k] - x @ slopes).

The parameters are the thresholds followed by the slopes.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.solvers.classes.newton import Derivatives, Maximum, maximize_likelihood
from regstudio.solvers.linalg.row_blocks import reduce_blocks

# Stands for an infinite threshold, which would give 0 * inf in the density's derivative.
_OUTER_THRESHOLD = 1e30


def compute_cdf(link: str, values: Floats) -> Floats:
    cdf: Floats = special.expit(values) if link == "logit" else special.ndtr(values)
    return cdf


def compute_density(link: str, values: Floats) -> Floats:
    if link == "logit":
        odds = np.exp(-np.abs(values))
        return odds / np.square(1 + odds)
    density: Floats = np.exp(-np.square(values) / 2) / np.sqrt(2 * np.pi)
    return density


def _compute_density_slope(link: str, values: Floats, density: Floats) -> Floats:
    slope: Floats = -density * (np.tanh(values / 2) if link == "logit" else values)
    return slope


def pad_thresholds(thresholds: Floats) -> Floats:
    return np.concatenate([[-_OUTER_THRESHOLD], thresholds, [_OUTER_THRESHOLD]])


def compute_interval_probability(link: str, lower: Floats, upper: Floats) -> Floats:
    """Return F(upper) - F(lower), reflected into the lower tail to avoid cancellation."""
    signs = np.where(lower + upper > 0, -1.0, 1.0)
    return signs * (compute_cdf(link, signs * upper) - compute_cdf(link, signs * lower))


def fit_cumulative(x: Floats, codes: Ints, weights: Floats | None, link: str, task: Task) -> Maximum:
    """Fit standardized columns `x` to `codes`, in which every class from 0 to the maximum has weight."""
    scale = 1.0 if weights is None else float(weights.mean())
    row_weights = np.ones(len(codes)) if weights is None else weights / scale
    totals = np.bincount(codes, row_weights)
    class_count, threshold_count = len(totals), len(totals) - 1

    def evaluate_block(parameters: Floats, rows: slice) -> Derivatives:
        block, y, weight = x[rows], codes[rows], row_weights[rows]
        bounds, eta = pad_thresholds(parameters[:threshold_count]), block @ parameters[threshold_count:]
        lower, upper = bounds[y] - eta, bounds[y + 1] - eta
        probability = np.maximum(compute_interval_probability(link, lower, upper), 1e-300)
        lower_ratio, upper_ratio = (compute_density(link, end) / probability for end in (lower, upper))
        # The information with respect to `upper` and `lower`.
        upper_info = weight * (upper_ratio**2 - _compute_density_slope(link, upper, upper_ratio))
        lower_info = weight * (lower_ratio**2 + _compute_density_slope(link, lower, lower_ratio))
        cross_info = -weight * upper_ratio * lower_ratio
        indicators = (y == np.arange(class_count)[:, None]).astype(float)
        below, above = indicators[:-1], indicators[1:]
        adjacent = (indicators @ cross_info)[1:-1]
        threshold_info = np.diag(below @ upper_info + above @ lower_info)
        threshold_info += np.diag(adjacent, 1) + np.diag(adjacent, -1)
        mixed_info = -(below * (upper_info + cross_info) + above * (lower_info + cross_info)) @ block
        slope_info = (block.T * (upper_info + lower_info + 2 * cross_info)) @ block
        upper_score, lower_score = weight * upper_ratio, weight * lower_ratio
        return Derivatives(
            float(weight @ np.log(probability)),
            np.append(below @ upper_score - above @ lower_score, (lower_score - upper_score) @ block),
            np.block([[threshold_info, mixed_info], [mixed_info.T, slope_info]]),
        )

    def evaluate(parameters: Floats, task: Task) -> Derivatives:
        if not (np.diff(parameters[:threshold_count]) > 0).all():
            return Derivatives(np.nan, np.empty(0), np.empty(0))
        shape = len(x), x.shape[1] + class_count
        return reduce_blocks(lambda rows: evaluate_block(parameters, rows), Derivatives.add, shape, task)

    fractions = np.cumsum(totals)[:-1] / totals.sum()
    thresholds = special.logit(fractions) if link == "logit" else special.ndtri(fractions)
    maximum = maximize_likelihood(evaluate, np.append(thresholds, np.zeros(x.shape[1])), task)
    return replace(
        maximum, covariance_root=maximum.covariance_root / scale**0.5, loglik=maximum.loglik * scale
    )
