"""`predict_link` agrees with each model's own prediction and interval for the mean."""

import numpy as np
import pytest
from scipy import stats

from regstudio.core.task import Task
from regstudio.models.common.linear_link import predict_link
from regstudio.models.registry import get_model
from regstudio.models.spec import TrainingData
from regstudio.models.term import Term
from regstudio.solvers.linear.families import LINKS


def fit_model(model, params):
    rng = np.random.default_rng(0)
    x = np.asfortranarray(rng.normal(5, 1, (80, 2)))
    terms = (Term("a", (0,), ("a",)), Term("b", (1,), ("b",)))
    data = TrainingData(x, rng.poisson(np.exp(0.4 * x[:, 0])).astype(float), names=("a", "b"), terms=terms)
    spec = get_model(model)
    return spec, spec.fit(data, spec.complete_params(params), Task()), data


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("ols", {}),
        ("ols", {"covariance": "hc3"}),
        ("glm", {"family": "poisson"}),
        ("polynomial", {}),
        ("quantile", {}),
        ("bayesian", {}),
    ],
)
def test_link_prediction_reproduces_the_interval_for_the_mean(model, params):
    spec, fitted, data = fit_model(model, params)
    prediction = predict_link(spec, fitted, data)
    inverse_link = LINKS[prediction.link].mean
    se = np.linalg.norm(np.dot(prediction.jacobian, prediction.covariance_root), axis=1)
    upper = inverse_link(prediction.values + stats.t.ppf(0.975, prediction.df) * se)
    np.testing.assert_allclose(inverse_link(prediction.values), spec.predict(fitted, data, Task()))
    np.testing.assert_allclose(upper, spec.compute_interval(fitted, data, 0.95, "mean")[1])


@pytest.mark.parametrize(("model", "params"), [("ridge", {}), ("polynomial", {"alpha": 1.0})])
def test_penalized_fit_has_no_link_prediction(model, params):
    assert predict_link(*fit_model(model, params)) is None
