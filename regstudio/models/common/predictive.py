"""Predictive distributions of the non-Gaussian GLM families, matched to a mean and a variance."""

from functools import lru_cache

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Params
from regstudio.models.common.glm_families import FAMILIES

PREDICTIVE_FAMILIES = (
    "poisson",
    "quasi_poisson",
    "negative_binomial",
    "gamma",
    "inverse_gaussian",
    "tweedie",
)

# Means are clipped to this range so that their powers stay finite.
_MEAN_RANGE = (1e-60, 1e60)
# Above this mean, rounding to whole counts is negligible and the discrete quantile is slow.
_MAX_DISCRETE_MEAN = 1e4
_INVERSE_GAUSSIAN_RANGE = (1e-3, 1e4)


def compute_unit_variance(params: Params, means: Floats) -> Floats:
    """Return the family's variance function at `means`, for a dispersion and a weight of 1."""
    variance = FAMILIES[params["family"]].build(params).variance(np.clip(means, *_MEAN_RANGE))[0]
    return np.broadcast_to(variance, means.shape)


def compute_quantiles(
    params: Params, means: Floats, variances: Floats, probability: float, is_count: bool
) -> Floats:
    """Return each row's quantile at `probability`. `is_count` says that the target is a whole number."""
    from scipy import stats

    family, means = params["family"], np.clip(means, *_MEAN_RANGE)
    squared_cv = np.clip(variances / means**2, 1e-12, 1e12)
    quantiles: Floats
    if family == "gamma":
        quantiles = _compute_gamma_quantiles(squared_cv, probability)
    elif family == "inverse_gaussian":
        log_grid, log_quantiles = _tabulate_inverse_gaussian(probability)
        quantiles = np.exp(np.interp(np.log(squared_cv), log_grid, log_quantiles))
        # Below the grid, both distributions are nearly normal.
        is_narrow = squared_cv < _INVERSE_GAUSSIAN_RANGE[0]
        quantiles[is_narrow] = _compute_gamma_quantiles(squared_cv[is_narrow], probability)
    elif family == "tweedie" or not is_count:
        power = params["power"] if family == "tweedie" else 1.0
        quantiles = _compute_compound_quantiles(squared_cv, power, probability)
    else:
        # A negative binomial, whose variance is at least the Poisson's.
        excess = np.maximum(squared_cv - 1 / means, 1e-7 / means)
        counts = np.round(means * _compute_gamma_quantiles(excess + 1 / means, probability))
        is_small = means < _MAX_DISCRETE_MEAN
        counts[is_small] = stats.nbinom.ppf(
            probability, 1 / excess[is_small], 1 / (1 + (excess * means)[is_small])
        )
        return counts
    return means * quantiles


@lru_cache(maxsize=16)
def _tabulate_inverse_gaussian(probability: float) -> tuple[Floats, Floats]:
    """Return log variances and the log quantiles at mean 1. Solving for each row would be slow."""
    from scipy import stats
    from scipy.optimize.elementwise import find_root

    def compute_excess(log_quantiles: Floats, variances: Floats) -> Floats:
        return np.asarray(stats.invgauss.cdf(np.exp(log_quantiles) * variances, variances) - probability)

    # invgauss.ppf fails to converge for some variances near 60.
    grid = np.geomspace(*_INVERSE_GAUSSIAN_RANGE, 1_000)
    return np.log(grid), find_root(compute_excess, (-20.0, 15.0), args=(grid,)).x


def _compute_gamma_quantiles(squared_cv: Floats, probability: Floats | float) -> Floats:
    """Return quantiles of gamma distributions with mean 1 and variance `squared_cv`."""
    from scipy import special

    return np.asarray(special.gammaincinv(1 / squared_cv, probability) * squared_cv)


def _compute_compound_quantiles(squared_cv: Floats, power: float, probability: float) -> Floats:
    """Return quantiles of compound Poisson distributions with mean 1: a mass at 0, and a gamma above it."""
    positive_mass = -np.expm1(-1 / (squared_cv * (2 - power)))
    positive_squared_cv = np.maximum((1 + squared_cv) * positive_mass - 1, 1e-12)
    conditional_probability = np.maximum(1 - (1 - probability) / positive_mass, 0)
    return _compute_gamma_quantiles(positive_squared_cv, conditional_probability) / positive_mass
