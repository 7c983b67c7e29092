"""The GLM families, with the target range, links and log-likelihood of each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Params
from regstudio.models.common.least_squares_results import compute_gaussian_loglik
from regstudio.solvers.linear import families


@dataclass(frozen=True, eq=False)
class LoglikInput:
    y: Floats
    mu: Floats
    weights: Floats
    deviance: float
    params: Params


@dataclass(frozen=True)
class FamilySpec:
    build: Callable[[Params], families.Family]
    # The first link is the default.
    links: tuple[str, ...]
    # (y_min, y_max) -> whether the family supports that range. `target_requirement` describes it to users.
    accepts_range: Callable[[float, float], bool]
    target_requirement: str
    has_free_dispersion: bool
    # Matches R's logLik, which estimates a free dispersion as the mean deviance.
    compute_loglik: Callable[[LoglikInput], float]
    # Code for the statsmodels family, with the placeholders {link}, {theta} and {power}.
    script_template: str


def _compute_log_gamma(values: Floats | float) -> Floats:
    from scipy.special import gammaln

    return np.asarray(gammaln(values))


def _compute_binomial_loglik(fit: LoglikInput) -> float:
    successes, failures = fit.weights * fit.y, fit.weights * (1 - fit.y)
    log_combinations = (
        _compute_log_gamma(fit.weights + 1)
        - _compute_log_gamma(successes + 1)
        - _compute_log_gamma(failures + 1)
    )
    return float(log_combinations.sum() + successes @ np.log(fit.mu) + failures @ np.log1p(-fit.mu))


def _compute_poisson_loglik(fit: LoglikInput) -> float:
    return float(fit.weights @ (fit.y * np.log(fit.mu) - fit.mu - _compute_log_gamma(fit.y + 1)))


def _compute_gamma_loglik(fit: LoglikInput) -> float:
    shape = float(fit.weights.sum()) / fit.deviance
    scaled = shape * fit.y / fit.mu
    return float(fit.weights @ (shape * np.log(scaled) - scaled - np.log(fit.y) - _compute_log_gamma(shape)))


def _compute_inverse_gaussian_loglik(fit: LoglikInput) -> float:
    total_weight = float(fit.weights.sum())
    return (
        -float(
            total_weight * (1 + math.log(2 * math.pi * fit.deviance / total_weight))
            + 3 * fit.weights @ np.log(fit.y)
        )
        / 2
    )


def _compute_negative_binomial_loglik(fit: LoglikInput) -> float:
    y, mu, theta = fit.y, fit.mu, fit.params["theta"]
    log_combinations = _compute_log_gamma(theta + y) - _compute_log_gamma(theta) - _compute_log_gamma(y + 1)
    return float(
        fit.weights @ (log_combinations - theta * np.log1p(mu / theta) + y * np.log(mu / (mu + theta)))
    )


_COUNT_LINKS = ("log", "identity", "sqrt")

FAMILIES = {
    "gaussian": FamilySpec(
        lambda params: families.GAUSSIAN,
        ("identity", "log", "inverse"),
        lambda y_min, y_max: True,
        "",
        True,
        lambda fit: compute_gaussian_loglik(fit.deviance, int(np.count_nonzero(fit.weights)), fit.weights),
        "Gaussian({link})",
    ),
    "binomial": FamilySpec(
        lambda params: families.BINOMIAL,
        ("logit", "probit", "cloglog", "log"),
        lambda y_min, y_max: y_min >= 0 and y_max <= 1,
        "a target with two values, or proportions from 0 to 1",
        False,
        _compute_binomial_loglik,
        "Binomial({link})",
    ),
    "poisson": FamilySpec(
        lambda params: families.POISSON,
        _COUNT_LINKS,
        lambda y_min, y_max: y_min >= 0,
        "a target that is never negative",
        False,
        _compute_poisson_loglik,
        "Poisson({link})",
    ),
    "gamma": FamilySpec(
        lambda params: families.GAMMA,
        ("log", "inverse", "identity"),
        lambda y_min, y_max: y_min > 0,
        "a target above zero (tweedie also takes zeros)",
        True,
        _compute_gamma_loglik,
        "Gamma({link})",
    ),
    "inverse_gaussian": FamilySpec(
        lambda params: families.INVERSE_GAUSSIAN,
        ("log", "inverse_squared", "inverse", "identity"),
        lambda y_min, y_max: y_min > 0,
        "a target above zero (tweedie also takes zeros)",
        True,
        _compute_inverse_gaussian_loglik,
        "InverseGaussian({link})",
    ),
    "negative_binomial": FamilySpec(
        lambda params: families.make_negative_binomial(params["theta"]),
        _COUNT_LINKS,
        lambda y_min, y_max: y_min >= 0,
        "a target that is never negative",
        False,
        _compute_negative_binomial_loglik,
        "NegativeBinomial({link}, alpha=1 / {theta})",
    ),
    "tweedie": FamilySpec(
        lambda params: families.make_tweedie(params["power"]),
        (*_COUNT_LINKS, "inverse"),
        lambda y_min, y_max: y_min >= 0,
        "a target that is never negative",
        True,
        lambda fit: math.nan,
        "Tweedie({link}, var_power={power})",
    ),
}
# A quasi family has the same estimates as its base family, an estimated dispersion and no likelihood.
QUASI_FAMILIES = {
    f"quasi_{name}": replace(FAMILIES[name], has_free_dispersion=True, compute_loglik=lambda fit: math.nan)
    for name in ("poisson", "binomial")
}
FAMILIES |= QUASI_FAMILIES
BINOMIAL_FAMILIES = ("binomial", "quasi_binomial")

SCRIPT_LINKS = {
    "identity": "Identity",
    "log": "Log",
    "logit": "Logit",
    "probit": "Probit",
    "cloglog": "CLogLog",
    "inverse": "InversePower",
    "inverse_squared": "InverseSquared",
    "sqrt": "Sqrt",
}


def resolve_link(params: Params) -> str:
    """Return the name of the link under `params`, which is identity if they have no family and no link."""
    link: str = params.get("link", "auto")
    return FAMILIES[params.get("family", "gaussian")].links[0] if link == "auto" else link
