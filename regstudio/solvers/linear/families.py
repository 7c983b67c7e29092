"""The links and error distributions of generalised linear models."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats

_EPSILON = float(np.finfo(float).eps)
_MAX_LOG = 230.0
# Beyond these, a probability would round to 1, or be as near to 0.
_PROBIT_RANGE = (-8.1, 8.1)
_CLOGLOG_RANGE = (-36.0, 3.58)


@dataclass(frozen=True)
class Link:
    forward: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    # (eta, mu) -> the mean's derivative, and its second derivative over its first.
    derivatives: Callable[[Floats, Floats], tuple[Floats | float, Floats | float]]
    # It is defined only for a positive linear predictor.
    positive: bool = False
    # The mean reaches its bounds only asymptotically, so a coefficient can diverge.
    saturates: bool = False


def _clip_probability(values: Floats) -> Floats:
    return np.clip(values, _EPSILON, 1 - _EPSILON)


def _compute_clipped_exp(eta: Floats) -> Floats:
    return np.exp(np.clip(eta, -_MAX_LOG, _MAX_LOG))


def _compute_normal_quantile(mu: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri(mu))


def _compute_normal_cdf(eta: Floats) -> Floats:
    from scipy.special import ndtr

    return np.asarray(ndtr(np.clip(eta, *_PROBIT_RANGE)))


def _compute_probit_derivatives(eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
    eta = np.clip(eta, *_PROBIT_RANGE)
    return np.exp(-eta * eta / 2) / math.sqrt(2 * math.pi), -eta


def _compute_hazard(eta: Floats) -> Floats:
    return np.exp(np.clip(eta, *_CLOGLOG_RANGE))


def _compute_cloglog_derivatives(eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
    hazard = _compute_hazard(eta)
    return hazard * (1 - mu), 1 - hazard


LINKS = {
    "identity": Link(lambda mu: mu, lambda eta: eta, lambda eta, mu: (1.0, 0.0)),
    "log": Link(np.log, _compute_clipped_exp, lambda eta, mu: (mu, 1.0), saturates=True),
    "logit": Link(
        lambda mu: np.log(mu / (1 - mu)),
        lambda eta: _clip_probability(1 / (1 + _compute_clipped_exp(-eta))),
        lambda eta, mu: (mu * (1 - mu), 1 - 2 * mu),
        saturates=True,
    ),
    "probit": Link(
        _compute_normal_quantile, _compute_normal_cdf, _compute_probit_derivatives, saturates=True
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: -np.expm1(-_compute_hazard(eta)),
        _compute_cloglog_derivatives,
        saturates=True,
    ),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda eta, mu: (-mu * mu, -2 * mu), positive=True),
    "inverse_squared": Link(
        lambda mu: mu**-2.0, lambda eta: eta**-0.5, lambda eta, mu: (-(mu**3) / 2, -1.5 / eta), positive=True
    ),
    "sqrt": Link(np.sqrt, np.square, lambda eta, mu: (2 * eta, 1 / eta), positive=True),
}


@dataclass(frozen=True)
class Family:
    # mu -> the variance function, and its derivative over itself.
    variance: Callable[[Floats], tuple[Floats | float, Floats | float]]
    # (y, mu) -> each row's deviance.
    deviance: Callable[[Floats, Floats], Floats]
    # The open range of the mean.
    low: float = 0.0
    high: float = math.inf


def _compute_y_log_ratio(y: Floats, mu: Floats) -> Floats:
    values: Floats = y * np.log((y + (y == 0)) / mu)
    return values


def _compute_gamma_deviance(y: Floats, mu: Floats) -> Floats:
    ratio = y / mu
    values: Floats = 2 * (ratio - 1 - np.log(ratio))
    return values


GAUSSIAN = Family(lambda mu: (1.0, 0.0), lambda y, mu: (y - mu) ** 2, low=-math.inf)
BINOMIAL = Family(
    lambda mu: (mu * (1 - mu), 1 / mu - 1 / (1 - mu)),
    lambda y, mu: 2 * (_compute_y_log_ratio(y, mu) + _compute_y_log_ratio(1 - y, 1 - mu)),
    high=1.0,
)
POISSON = Family(lambda mu: (mu, 1 / mu), lambda y, mu: 2 * (_compute_y_log_ratio(y, mu) - (y - mu)))
GAMMA = Family(lambda mu: (mu * mu, 2 / mu), _compute_gamma_deviance)
INVERSE_GAUSSIAN = Family(lambda mu: (mu * mu * mu, 3 / mu), lambda y, mu: (y / mu - 1) ** 2 / y)


def make_negative_binomial(theta: float) -> Family:
    return Family(
        lambda mu: (mu + mu * mu / theta, 1 / mu + 1 / (theta + mu)),
        lambda y, mu: 2 * (_compute_y_log_ratio(y, mu) - (y + theta) * np.log1p((y - mu) / (mu + theta))),
    )


def make_tweedie(power: float) -> Family:
    def compute_deviance(y: Floats, mu: Floats) -> Floats:
        saturated = y ** (2 - power) / ((1 - power) * (2 - power))
        values: Floats = 2 * (saturated + mu ** (1 - power) * (mu / (2 - power) - y / (1 - power)))
        return values

    return Family(lambda mu: (mu**power, power / mu), compute_deviance)
