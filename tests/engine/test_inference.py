import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.diagnostic import linear_reset

import regstudio
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.inference.normality import compute_normality_test

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"a": rng.normal(3, 1, 150), "b": rng.normal(size=150), "g": rng.choice(list("uvw"), 150)}
)
FRAME["y"] = FRAME.a * (1 + (FRAME.g == "v")) + 0.2 * FRAME.b**2 + rng.normal(size=150)
FRAME["count"] = rng.poisson(np.exp(0.3 * FRAME.a + 0.2 * (FRAME.g == "w")))
FRAME["when"] = rng.permutation(150)
POISSON = {"model": "glm", "params": {"family": "poisson"}}


def fit_formula(formula, frame=FRAME, **options):
    return regstudio.fit(frame, formula=formula, cv=0, **options).run


def test_terms_are_tested_after_all_but_their_interactions():
    result = inference.compute_term_tests(fit_formula("y ~ a + b + g + a:g"), Task())
    expected = sm.stats.anova_lm(smf.ols("y ~ a + b + g + a:g", FRAME).fit(), typ=2).drop("Residual")
    assert result.method == "anova"
    for term, row in expected.iterrows():
        test = result.tests[term]
        assert [test.effect, test.df[0], test.statistic, test.p_value] == pytest.approx(list(row), rel=1e-8)


def test_a_robust_covariance_gives_wald_tests():
    run = fit_formula("y ~ a + g", params={"covariance": "hc3"})
    expected = smf.ols("y ~ a + g", FRAME).fit(cov_type="HC3", use_t=True)
    wald = expected.f_test("g[T.v] = 0, g[T.w] = 0")
    result = inference.compute_term_tests(run, Task())
    nested = inference.compute_nested_test(run, fit_formula("y ~ a"), Task())
    assert result.method == nested.method == "wald"
    assert [result.tests["g"].p_value, nested.test.p_value] == pytest.approx(
        [wald.pvalue] * 2, rel=1e-7, abs=0
    )
    assert inference.compute_statistics(run, Task())["f"] == pytest.approx(expected.fvalue)


def test_the_deviance_table_and_nested_test_come_from_refits():
    def compute_deviance(terms):
        return smf.glm(f"count ~ {terms}", FRAME, family=sm.families.Poisson()).fit().deviance

    run = fit_formula("count ~ a + g + a:g", **POISSON)
    tests = inference.compute_term_tests(run, Task()).tests
    assert tests["g"].statistic == pytest.approx(compute_deviance("a") - compute_deviance("a + g"))
    assert tests["a:g"].p_value == pytest.approx(
        stats.chi2.sf(compute_deviance("a + g") - compute_deviance("a * g"), 2)
    )
    nested = inference.compute_nested_test(fit_formula("count ~ a", **POISSON), run, Task()).test
    assert [nested.statistic, *nested.df] == pytest.approx(
        [compute_deviance("a") - compute_deviance("a * g"), 4]
    )


def test_a_line_is_nested_in_a_polynomial_and_its_powers_are_tested_together():
    line, cubic = fit_formula("y ~ b"), fit_formula("y ~ b", model="polynomial", params={"degree": 3})
    expected = smf.ols("y ~ b + I(b**2) + I(b**3)", FRAME).fit()
    result = inference.compute_nested_test(cubic, line, Task())
    assert result.smaller is line
    actual = [result.test.statistic, result.test.p_value, result.test.df[0]]
    assert actual == pytest.approx(expected.compare_f_test(smf.ols("y ~ b", FRAME).fit()))
    assert inference.compute_term_tests(cubic, Task()).tests["b"].statistic == pytest.approx(expected.fvalue)
    scales = [np.std(FRAME.b**power) / np.std(FRAME.y) for power in (1, 2, 3)]
    np.testing.assert_allclose(
        inference.compute_standardized_coefficients(cubic, Task())[1:], expected.params[1:] * scales
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ b + g", {}),
        ("y ~ a + b", {}),
        ("count ~ a", {}),
        ("count ~ a + b", {"test_size": 0.2}),
        ("count ~ a + b", POISSON),
        ("count ~ a + b", {"model": "huber"}),
        ("count ~ a + b", {"model": "bayesian"}),
    ],
)
def test_runs_that_are_not_nested_get_no_test(formula, options):
    assert (
        inference.compute_nested_test(fit_formula("count ~ a"), fit_formula(formula, **options), Task())
        is None
    )


def test_standardized_coefficients_match_standardized_data():
    expected = smf.ols("y ~ a + b", FRAME[["y", "a", "b"]].apply(stats.zscore)).fit().params[1:]
    np.testing.assert_allclose(
        inference.compute_standardized_coefficients(fit_formula("y ~ a + b"), Task())[1:], expected
    )


def test_added_variable_points_are_residuals_on_the_other_columns():
    x, y = inference.compute_added_variables(fit_formula("y ~ a + b + g"), Task()).compute_points(0, Task())
    np.testing.assert_allclose(
        [x, y], [smf.ols(f"{name} ~ b + g", FRAME).fit().resid for name in "ay"], atol=1e-10
    )


def test_reset_matches_statsmodels():
    expected = linear_reset(smf.ols("y ~ a + b", FRAME).fit(), power=3, use_f=True)
    result = inference.compute_residual_tests(fit_formula("y ~ a + b"), Task())["reset"]
    assert [result.statistic, result.p_value] == pytest.approx([expected.fvalue, expected.pvalue])


def test_durbin_watson_follows_the_time_column_and_its_exact_moments():
    result = inference.compute_residual_tests(fit_formula("y ~ a + b", time="when"), Task())["durbin_watson"]
    ordered = smf.ols("y ~ a + b", FRAME.sort_values("when")).fit()
    statistic = sm.stats.durbin_watson(ordered.resid)
    residual_space = np.linalg.svd(ordered.model.exog)[0][:, 3:]
    values = np.linalg.svd(np.diff(residual_space, axis=0), compute_uv=False) ** 2
    p_value = stats.norm.cdf(statistic, values.mean(), np.sqrt(2 * values.var() / (len(values) + 2)))
    assert [result.statistic, result.p_value] == pytest.approx([statistic, p_value])


@pytest.mark.parametrize("rows", [6, 11, 12, 300, 5000, 5001])
def test_normality_matches_scipy(rows):
    values = np.random.default_rng(rows).standard_t(30, rows)
    result, expected = (
        compute_normality_test(values),
        (stats.shapiro if rows <= 5000 else stats.jarque_bera)(values),
    )
    assert [result.statistic, result.p_value] == pytest.approx(list(expected), rel=1e-4)


def test_an_exact_fit_has_no_diagnostics_of_rounding_noise():
    run = fit_formula("y ~ a", FRAME.assign(y=0.1 + 0.3 * FRAME.a))
    assert inference.compute_influence(run, Task()) is None
    assert inference.compute_residual_tests(run, Task()) is None


@pytest.mark.parametrize(("model", "params"), [("ridge", {}), ("knn", {}), ("polynomial", {"alpha": 1})])
def test_penalized_and_flexible_models_get_no_p_values(model, params):
    run = fit_formula("y ~ a + b", model=model, params=params)
    table = inference.compute_coefficients(run, Task())
    assert table is None or table.p_value is None
    for compute in (
        inference.compute_statistics,
        inference.compute_term_tests,
        inference.compute_influence,
        inference.compute_residual_tests,
    ):
        assert compute(run, Task()) is None


def test_selection_makes_inference_optimistic():
    assert not inference.get_caveats(fit_formula("y ~ a + b"), Task())
    assert "optimistic" in inference.get_caveats(fit_formula("y ~ a + b", select="aic"), Task())[0]
