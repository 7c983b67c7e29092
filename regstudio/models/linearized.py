"""The weighted least-squares form of a fit at its solution, for hypothesis tests and influence measures."""

from collections.abc import Callable
from dataclasses import dataclass

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.models.common.estimate import Estimate
from regstudio.models.term import Term
from regstudio.solvers.linalg.row_blocks import Matrix


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The additional quantities that a GLM provides for residuals and likelihood-ratio tests."""

    deviance_residuals: Floats
    # Whether studentized residuals are divided by a leave-one-out estimate of the scale.
    rescales_residuals: bool
    # Returns the deviance of a refit on the masked columns. Index 0 of the mask is the intercept.
    compute_subset_deviance: Callable[[Mask, Task], float]


@dataclass(frozen=True, eq=False)
class Linearization:
    # The model's design matrix without the intercept. It may be an expansion of `TrainingData.x`.
    x: Matrix
    names: tuple[str, ...]
    terms: tuple[Term, ...]
    estimate: Estimate
    # Working residuals and weights, which for least squares are the ordinary ones.
    residuals: Floats
    weights: Floats | None
    dispersion: float
    # Identifies the loss function. Only fits with the same criterion can be nested.
    criterion: str = "least squares"
    likelihood: Likelihood | None = None
    # False for robust fits: their covariance supports Wald tests, but deleting a row has no closed form.
    is_least_squares: bool = True
    # The columns that the reported coefficients multiply, where `x` is a rescaling of them.
    reported_x: Matrix | None = None

    @property
    def has_model_covariance(self) -> bool:
        """Whether the covariance is the classical one rather than a sandwich or robust estimate."""
        return self.is_least_squares and self.estimate.cov_factor.ndim == 0
