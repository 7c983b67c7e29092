import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import BayesianRidge

from regstudio.core.task import Task
from regstudio.models.bayesian import SPEC
from regstudio.models.spec import ModelInput
from tests.problems import fit_model, make_problem


def make_data(row_count, column_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, column_count)) * rng.uniform(0.1, 10, column_count) + 5
    return (
        x,
        (x / x.std(axis=0)) @ rng.normal(size=column_count) + 2 * rng.normal(size=row_count),
        rng.uniform(0.5, 2, row_count),
    )


@pytest.mark.parametrize(("row_count", "column_count"), [(60, 4), (12, 15), (10, 40)])
def test_posterior_matches_closed_form(row_count, column_count):
    x, y, weights = make_data(row_count, column_count)
    problem, design = make_problem(x, y, weights=weights), np.column_stack([np.ones(row_count), x])
    fitted, _ = fit_model("bayesian", problem, prior_sd=0.7, noise_sd=1.5)
    covariance = np.linalg.inv(design.T * weights @ design / 1.5**2 + np.diag([0, *x.var(axis=0)]) / 0.7**2)
    mean = covariance @ design.T @ (weights * y) / 1.5**2
    table = SPEC.compute_coefficients(problem, fitted, 0.9, Task())
    np.testing.assert_allclose([table.estimate, table.se], [mean, np.sqrt(covariance.diagonal())], rtol=1e-7)
    assert table.p_value is None

    new_design = np.column_stack([np.ones(row_count), x[::-1, ::-1]])
    std = np.sqrt(np.diag(new_design @ covariance @ new_design.T) + 1.5**2 / weights.mean())
    expected = stats.norm.interval(0.9, new_design @ mean, std)
    np.testing.assert_allclose(
        SPEC.compute_interval(fitted, ModelInput(new_design[:, 1:]), 0.9, "prediction"), expected, rtol=1e-7
    )


def test_the_evidence_agrees_with_scikit_learn_on_the_rows_contrasts():
    """A flat prior on the intercept costs one degree of freedom, which scikit-learn does not subtract."""
    x, y, _ = make_data(40, 6)
    contrasts = np.linalg.svd(np.ones((40, 1)))[0][:, 1:].T
    flat_priors = dict.fromkeys(("alpha_1", "alpha_2", "lambda_1", "lambda_2"), 0)
    expected = BayesianRidge(fit_intercept=False, tol=1e-12, **flat_priors).fit(
        contrasts @ x / x.std(axis=0), contrasts @ y
    )
    fitted, _ = fit_model("bayesian", make_problem(x, y))
    actual = [fitted.params["prior_sd"], fitted.params["noise_sd"]]
    assert actual == pytest.approx([expected.lambda_**-0.5, expected.alpha_**-0.5], rel=1e-5)
    np.testing.assert_allclose(fitted.state["coef"] * x.std(axis=0), expected.coef_, rtol=1e-5)

    for fixed_name, free_name in (("prior_sd", "noise_sd"), ("noise_sd", "prior_sd")):
        refit, _ = fit_model("bayesian", make_problem(x, y), **{fixed_name: fitted.params[fixed_name]})
        assert refit.params[free_name] == pytest.approx(fitted.params[free_name], rel=1e-5)
