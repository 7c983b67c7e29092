"""Predictions on the link scale with their first-order uncertainty, from which effects are computed."""

from collections.abc import Callable
from dataclasses import dataclass

from regstudio.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class LinkPrediction:
    """The result of `ModelSpec.predict_link`. Only `values` and `jacobian` may depend on the rows."""

    # One per row, including the offset. The inverse of `link` maps them to the model's predictions.
    values: Floats
    # Rows × parameters: the derivatives of `values`. Any parameterization is valid.
    jacobian: Floats
    # The parameters' covariance is `covariance_root @ covariance_root.T`. A 0-dimensional array is a
    # multiple of the identity matrix.
    covariance_root: Floats
    # Degrees of freedom of the t distribution for tests and intervals; infinite for the normal.
    df: float
    # A key of `solvers.linear.families.LINKS`.
    link: str = "identity"
    # Overrides `df` per estimate, as Satterthwaite's method requires. It maps gradients with respect to the
    # parameters (estimates × parameters) to one value per estimate.
    compute_df: Callable[[Floats], Floats] | None = None
    # Whether the covariance is a posterior one, which gives credible intervals and no p-values.
    is_posterior: bool = False
