"""The read-only interface to a fit, through which code outside `models` avoids state keys."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.models.common.glm_families import BINOMIAL_FAMILIES, resolve_link
from regstudio.models.common.logistic_variant import is_logistic
from regstudio.models.spec import FittedModel


@dataclass(frozen=True, eq=False)
class Inference:
    """Properties of any fitted model. For covariance and degrees of freedom, see `Linearization.estimate`."""

    _fitted: FittedModel

    @property
    def family(self) -> str | None:
        """The distribution family, or None unless the model is generalized."""
        family: str | None = self._fitted.params.get("family")
        return family

    @property
    def link(self) -> str:
        if "is_relative_risk" in self._fitted.state:
            return "log"
        return "logit" if is_logistic(self._fitted) else resolve_link(self._fitted.params)

    @property
    def predicts_probability(self) -> bool:
        """Whether the fit is binomial. Its target may be binary or a proportion."""
        return self.family in BINOMIAL_FAMILIES or is_logistic(self._fitted)

    @property
    def covariance_type(self) -> str:
        return str(self._fitted.params.get("covariance", "classical"))

    @property
    def has_intercept(self) -> bool:
        return bool(self._fitted.params.get("fit_intercept", True))

    @property
    def intercept(self) -> float:
        """The constant of the linear predictor. Only linear models have one."""
        return float(self._fitted.state["intercept"])

    @property
    def slopes(self) -> Floats:
        """A linear model's coefficients without the intercept, 0 where aliased. Empty for other models."""
        slopes: Floats = np.nan_to_num(self._fitted.state.get("coef", np.empty(0)))
        return slopes

    @property
    def is_reml(self) -> bool:
        """Whether the likelihood is the restricted one of a linear mixed model."""
        return self.family == "gaussian" and bool(self._fitted.params.get("reml"))

    @property
    def is_separated(self) -> bool:
        """Whether some coefficients diverge because the predictors determine the target."""
        return bool(self._fitted.state.get("separated", False))

    @property
    def separating_column(self) -> int | None:
        """The index of the column whose coefficients diverge most in a separated multiclass fit."""
        column = self._fitted.state.get("separating_column")
        return None if column is None else int(column)

    @property
    def min_linear_predictor(self) -> float:
        """The lower limit that keeps the linear predictor in the link's domain."""
        return float(self._fitted.state.get("floor", -np.inf))

    @property
    def prediction_bounds(self) -> Floats | None:
        """The lower and upper limits to which predictions are clipped, or None if they are not."""
        bounds = self._fitted.state.get("bounds")
        return bounds if bounds is not None and np.isfinite(bounds).all() else None

    @property
    def quantile(self) -> float | None:
        """The quantile that the model predicts, or None if it has no such parameter."""
        quantile: float | None = self._fitted.params.get("quantile")
        return quantile

    @property
    def degree(self) -> int | None:
        """The polynomial degree, or None if the model has no such parameter."""
        degree = self._fitted.params.get("degree")
        return degree if isinstance(degree, int) else None

    @property
    def expansion_scaling(self) -> Floats | None:
        """The centers and scales of the columns before a polynomial expansion, or None without one."""
        return self._fitted.state["scaling"] if "monomials" in self._fitted.state else None

    @property
    def estimator_count(self) -> int:
        """The number of trees, over all the members of an ensemble. It is 1 for a model without trees."""
        roots = (array for name, array in self._fitted.state.items() if name.rpartition(".")[2] == "roots")
        return max(1, sum(array.size for array in roots))

    @property
    def state_size(self) -> int:
        """The number of stored values, for estimating the cost of a prediction."""
        return sum(array.size for array in self._fitted.state.values())

    @property
    def max_state_length(self) -> int:
        """The length of the longest stored array, for estimating the cost of an interval."""
        return max(len(array) for array in self._fitted.state.values() if array.ndim)
