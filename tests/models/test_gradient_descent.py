import numpy as np
import pandas as pd
import pytest

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.outputs import Curve
from regstudio.models.registry import get_model
from tests.model_cases import get_output, make_linear_data, predict_batched_and_separate
from tests.problems import fit_model, make_problem


def test_boston_reference_coefficients(shared_data):
    table = pd.read_csv(shared_data / "tables" / "boston.csv")
    fitted, predict = fit_model("gradient_descent", make_problem(table["RM"], table["MEDV"]))
    assert fitted.converged
    assert (fitted.state["intercept"], *fitted.state["coef"]) == pytest.approx((-34.6706, 9.10211), rel=2e-6)
    assert predict([[5]]) == pytest.approx([10.84], abs=0.005)


@pytest.mark.parametrize("shape", [(120, 7), (80, 100)])
def test_matches_explicit_gradient_steps(shape):
    x, y = make_linear_data(*shape)
    scaled, coef, errors = (x - x.mean(axis=0)) / x.std(axis=0), np.zeros(shape[1]), []
    for _ in range(15):
        coef += 0.03 * (y - y.mean() - scaled @ coef) @ scaled / len(y)
        errors.append(np.var(y - scaled @ coef))
    problem = make_problem(x, y)
    fitted, predict = fit_model("gradient_descent", problem, learning_rate=0.03, epochs=15)
    np.testing.assert_allclose(predict(x), y.mean() + scaled @ coef, atol=1e-10)
    curve = get_output("gradient_descent", problem, fitted, Curve)
    np.testing.assert_allclose(curve.series["Gradient descent"], errors)
    assert curve.reference[1] == pytest.approx(
        np.var(y - scaled @ np.linalg.lstsq(scaled, y - y.mean())[0]), abs=1e-9
    )
    assert not fitted.converged and "not converged after 15 epochs" in fitted.warnings[0]


def test_divergence_is_explained_with_the_largest_safe_rate():
    problem = make_problem([1, 2, 3, 4], [1, 3, 2, 5])
    with pytest.raises(InputError, match=r"diverges .* must be below 2;"):
        fit_model("gradient_descent", problem, learning_rate=2.1)
    spec = get_model("gradient_descent")
    candidates = [spec.complete_params({"learning_rate": rate}) for rate in (1.9, 2.1)]
    assert np.isnan(spec.batch_predictor.predict(problem, candidates, problem.x, Task())[:, 0]).tolist() == [
        False,
        True,
    ]


def test_batch_predictions_match_separate_fits():
    x, y = make_linear_data()
    grid = {"learning_rate": [0.01, "auto"], "epochs": [1, 40, 5000]}
    np.testing.assert_allclose(
        *predict_batched_and_separate("gradient_descent", make_problem(x, y), grid, x), atol=1e-10
    )
