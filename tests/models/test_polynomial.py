import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.polynomial import SPEC
from regstudio.models.spec import ModelInput
from tests.problems import fit_model, make_problem

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 2)) * [1, 3] + [2, -1]
Y = np.sin(X[:, 0]) + X[:, 0] * X[:, 1] + rng.normal(size=150)


def test_coefficients_and_intervals_are_those_of_the_raw_terms():
    problem, design = make_problem(X, Y), PolynomialFeatures(3).fit_transform(X)
    fitted, _ = fit_model("polynomial", problem, degree=3, covariance="hc3")
    table, expected = (
        SPEC.compute_coefficients(problem, fitted, 0.95, Task()),
        sm.OLS(Y, design).fit(cov_type="HC3", use_t=True),
    )
    assert table.terms[1:8] == ("x0", "x1", "x0^2", "x0:x1", "x1^2", "x0^3", "x0^2:x1")
    np.testing.assert_allclose([table.estimate, table.se], [expected.params, expected.bse], rtol=1e-8)
    bounds = np.column_stack(SPEC.compute_interval(fitted, ModelInput(X), 0.95, "prediction"))
    np.testing.assert_allclose(bounds, expected.get_prediction(design).conf_int(obs=True), rtol=1e-8)


def test_the_penalty_is_scikit_learns_and_gives_no_p_values():
    problem = make_problem(X, Y)
    fitted, predict = fit_model("polynomial", problem, degree=4, alpha=3)
    expected = make_pipeline(StandardScaler(), PolynomialFeatures(4), Ridge(3)).fit(X, Y).predict(X)
    table = SPEC.compute_coefficients(problem, fitted, 0.95, Task())
    np.testing.assert_allclose(predict(X), expected, rtol=1e-8)
    np.testing.assert_allclose(PolynomialFeatures(4).fit_transform(X) @ table.estimate, expected, rtol=1e-8)
    assert table.p_value is None


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_batch_predictions_match_separate_fits(scale):
    problem = make_problem(X, Y, weights=np.linspace(0.5, 2, 150), scale=scale)
    candidates = [{"degree": degree, "alpha": alpha} for degree in (1, 2, 5) for alpha in (0, 0.01, 10)]
    batched = SPEC.batch_predictor.predict(
        problem, [SPEC.complete_params(params) for params in candidates], X + 0.1, Task()
    )
    separate = [fit_model("polynomial", problem, **params)[1](X + 0.1) for params in candidates]
    np.testing.assert_allclose(batched, separate, rtol=1e-7, atol=1e-9)


def test_leave_one_out_equals_refitting():
    problem = make_problem(X[:25], Y[:25])
    subsets = (problem.take_rows(np.delete(np.arange(25), row)) for row in range(25))
    refitted = [fit_model("polynomial", subset)[1](X[[row]])[0] for row, subset in enumerate(subsets)]
    np.testing.assert_allclose(
        SPEC.predict_leave_one_out(problem, SPEC.complete_params({}), Task()), refitted, rtol=1e-8
    )


def test_degree_ten_on_timestamps_recovers_the_curve():
    steps = np.linspace(-1, 1, 257)
    x, y = (1.7e12 + 1024 * steps)[:, None], np.polynomial.chebyshev.chebval(steps, np.ones(11))
    np.testing.assert_allclose(fit_model("polynomial", make_problem(x, y), degree=10)[1](x), y, atol=1e-9)


def test_a_two_valued_column_gets_no_powers():
    problem = make_problem(np.column_stack([X[:, 0], X[:, 1] > 0]), Y)
    fitted, _ = fit_model("polynomial", problem)
    assert SPEC.compute_coefficients(problem, fitted, 0.95, Task()).terms[1:] == ("x0", "x1", "x0^2", "x0:x1")
    assert not fitted.warnings


def test_predictions_are_bounded_only_on_request():
    x = np.append(np.linspace(0, 1, 99), 10)
    problem = make_problem(x, x**2)
    assert fit_model("polynomial", problem)[1]([[100]]) == pytest.approx(1e4)
    assert fit_model("polynomial", problem, extrapolation="bounded")[1]([[100]]) == pytest.approx(150)


def test_degree_ten_on_fifty_columns_is_refused():
    with pytest.raises(InputError, match="Lower the degree"):
        fit_model("polynomial", make_problem(np.eye(50), np.arange(50)), degree=10)
