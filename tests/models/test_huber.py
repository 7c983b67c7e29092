import numpy as np
import pytest
import statsmodels.api as sm

from regstudio.core.task import Task
from regstudio.models.huber import SPEC
from regstudio.models.outputs import RowWeights, find_output
from tests.problems import fit_model, make_problem


@pytest.mark.parametrize("threshold", [1.0, 1.345, 2.5])
def test_matches_statsmodels(threshold):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(200, 3)), rng.uniform(0.5, 2, 200)
    y, sqrt_weights = x @ [1, 2, 3] + rng.standard_t(2, 200), np.sqrt(weights)
    problem = make_problem(x, y, weights=weights)
    fitted, _ = fit_model("huber", problem, threshold=threshold)
    model = sm.RLM(
        y * sqrt_weights, sm.add_constant(x) * sqrt_weights[:, None], sm.robust.norms.HuberT(threshold)
    )
    expected = model.fit(conv="coefs", tol=1e-12, maxiter=500)
    table = SPEC.compute_coefficients(problem, fitted, 0.95, Task())
    np.testing.assert_allclose([table.estimate, table.se], [expected.params, expected.bse], rtol=1e-6)
    robust_weights = find_output(SPEC.compute_outputs(problem, fitted, Task()), RowWeights).values
    np.testing.assert_allclose(robust_weights, expected.weights, rtol=1e-6)


def test_an_exact_line_over_timestamps_is_found_among_outliers():
    steps = np.arange(100.0)
    y = 0.002 * steps + 50 * (steps % 20 == 7)
    fitted, _ = fit_model("huber", make_problem(1.7e12 + steps, y))
    assert fitted.state["coef"][0] == pytest.approx(0.002, rel=1e-4)
    assert fitted.converged
    assert "exactly on the fit" in fitted.warnings[0]
