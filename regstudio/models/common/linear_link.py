"""`ModelSpec.predict_link` for models whose state holds an `Estimate`."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.models.common.estimate import Estimate
from regstudio.models.common.glm_families import resolve_link
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.spec import FittedModel, ModelInput, ModelSpec


def build_linear_link_prediction(
    estimate: Estimate, x: Floats, offset: Floats | None, link: str = "identity"
) -> LinkPrediction | None:
    """Return the linear predictor of the columns `x`, or None if `estimate` has no covariance."""
    if not estimate.has_covariance:
        return None
    values = x @ estimate.coef[1:] + estimate.coef[0]
    # The parameters are those of the shifted columns, which avoids cancellation in the variance.
    jacobian = np.ones((len(x), x.shape[1] + 1), order="F")
    np.subtract(x, estimate.factor.shift, out=jacobian[:, 1:])
    root = np.dot(estimate.factor.root, estimate.cov_factor)
    return LinkPrediction(values if offset is None else values + offset, jacobian, root, estimate.df, link)


def predict_link(spec: ModelSpec, fitted: FittedModel, inputs: ModelInput) -> LinkPrediction | None:
    """Call `spec.predict_link` or its default. Return None if the fit has no covariance."""
    if spec.predict_link:
        return spec.predict_link(fitted, inputs)
    if not spec.linearize:
        return None
    estimate = Estimate.from_state(fitted.state)
    return build_linear_link_prediction(estimate, inputs.x, inputs.offset, resolve_link(fitted.params))
