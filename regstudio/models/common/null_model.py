"""The model without predictors: an intercept plus the offset, on the scale of a link."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.solvers.linear.families import LINKS

# The links whose inverse is increasing over all real numbers, with that inverse as code for a script.
INVERSE_LINK_CODE = {
    "identity": "eta",
    "log": "np.exp(eta)",
    "logit": "special.expit(eta)",
    "probit": "special.ndtr(eta)",
    "cloglog": "-np.expm1(-np.exp(eta))",
}


def solve_intercept(link_name: str, y: Floats, offset: Floats, weights: Floats | None) -> float:
    """Return the intercept at which the weighted mean of the predictions equals that of `y`."""
    from scipy import optimize

    link, mean = LINKS[link_name], np.average(y, weights=weights)
    with np.errstate(all="ignore"):
        center = float(link.forward(np.array([mean]))[0])
    if not np.isfinite(center):
        raise InputError(
            f"The target's mean, {mean:.4g}, is outside the range of link={link_name}.",
            code="incompatible_model",
        )
    return float(
        optimize.brentq(
            lambda intercept: np.average(link.mean(offset + intercept), weights=weights) - mean,
            center - offset.max() - 1 - abs(center),
            center - offset.min() + 1 + abs(center),
            xtol=1e-14,
        )
    )
