import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.common.glm_families import FAMILIES, SCRIPT_LINKS
from regstudio.models.glm import SPEC
from tests.problems import fit_model, make_problem

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")


def make_data(family, row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (row_count, 2))
    mean = np.exp(1.5 + x @ [0.4, -0.2])
    draws = {
        "binomial": rng.random(row_count) < mean / 15,
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.negative_binomial(3, 3 / (3 + mean)),
        "tweedie": rng.poisson(mean / 3) * rng.gamma(5, 0.6, row_count),
    }
    return x, draws.get(family, mean * rng.gamma(8, 1 / 8, row_count)) * 1.0, rng.uniform(0.5, 2, row_count)


def build_statsmodels_glm(family, link, x, y, **options):
    link = getattr(sm.families.links, SCRIPT_LINKS[link])()
    family_params = {"negative_binomial": {"alpha": 1 / 3}, "tweedie": {"var_power": 1.5}}.get(family, {})
    distribution = getattr(sm.families, family.title().replace("_", ""))(link, **family_params)
    return sm.GLM(y, sm.add_constant(x), distribution, **options)


@pytest.mark.parametrize(
    ("family", "link"), [(name, link) for name, family_spec in FAMILIES.items() for link in family_spec.links]
)
def test_every_family_and_link_matches_statsmodels(family, link):
    base_family = family.removeprefix("quasi_")
    x, y, weights = make_data(base_family)
    problem = make_problem(x, y, weights=weights)
    fitted, predict = fit_model("glm", problem, family=family, link=link, theta=3)
    table = SPEC.compute_coefficients(problem, fitted, 0.95, Task())
    expected = build_statsmodels_glm(base_family, link, x, y, var_weights=weights).fit(
        tol=1e-13, tol_criterion="params", scale=None if family == base_family else "X2"
    )
    assert fitted.converged
    np.testing.assert_allclose([table.estimate, table.se], [expected.params, expected.bse], rtol=1e-6)
    np.testing.assert_allclose(predict(x), expected.fittedvalues, rtol=1e-7)
    statistics = SPEC.compute_statistics(problem, fitted, Task())
    assert [statistics["deviance"], statistics["null_deviance"]] == pytest.approx(
        [expected.deviance, expected.null_deviance]
    )


def test_a_tall_table_with_a_rare_level_and_an_offset_starts_from_a_sample():
    x, y, offset = make_data("poisson", 40_000)
    x = np.column_stack([x, np.isin(np.arange(40_000), (1, 7, 11))])
    fitted, _ = fit_model("glm", make_problem(x, y, offset=offset), family="poisson")
    expected = build_statsmodels_glm("poisson", "log", x, y, offset=offset).fit(tol=1e-12).params
    np.testing.assert_allclose(fitted.state["coef"], expected[1:], rtol=1e-6)


def test_theta_and_its_standard_error_follow_from_the_likelihood():
    x, y, _ = make_data("negative_binomial")
    problem = make_problem(x, y)
    fitted, predict = fit_model("glm", problem, family="negative_binomial")
    thetas = fitted.params["theta"] + np.array([[-0.002], [0], [0.002]])
    below, center, above = stats.nbinom.logpmf(y, thetas, thetas / (thetas + predict(x))).sum(axis=1)
    assert above == pytest.approx(below, abs=1e-7)
    expected = 0.002 / np.sqrt(2 * center - below - above)
    assert SPEC.compute_statistics(problem, fitted, Task())["theta_se"] == pytest.approx(expected, rel=1e-6)


def test_clustered_errors_match_statsmodels():
    x, y, _ = make_data("poisson")
    groups = np.arange(300) % 30
    problem = make_problem(x, y, groups=groups)
    fitted, _ = fit_model("glm", problem, family="poisson", covariance="cluster")
    expected = build_statsmodels_glm("poisson", "log", x, y).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, tol=1e-12
    )
    np.testing.assert_allclose(
        SPEC.compute_coefficients(problem, fitted, 0.95, Task()).se, expected.bse, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("family", "link"), [*(("binomial", link) for link in ("logit", "probit", "cloglog")), ("poisson", "log")]
)
def test_a_level_with_no_events_is_separation(family, link):
    x, y, _ = make_data(family)
    level = (np.arange(300) < 20) * 1.0
    fitted, predict = fit_model(
        "glm", make_problem(np.column_stack([x, level]), y * (1 - level)), family=family, link=link
    )
    assert fitted.state["separated"]
    assert not fitted.converged
    assert "separation" in fitted.warnings[0]
    assert predict([[0, 0, 1]])[0] < 1e-6


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation(link):
    x = np.linspace(-1, 1, 40)
    fitted, predict = fit_model("glm", make_problem(x, x > 0), family="binomial", link=link)
    assert fitted.state["separated"]
    np.testing.assert_allclose(predict(x[:, None]), x > 0, atol=1e-6)


@given(
    st.integers(0, 10_000),
    st.sampled_from(["poisson", "gamma", "inverse_gaussian", "tweedie"]),
    st.integers(-8, 8),
)
def test_log_link_slopes_do_not_depend_on_units(seed, family, exponent):
    x, y, _ = make_data(family, 60, seed)
    original, _ = fit_model("glm", make_problem(x, y), family=family)
    rescaled, _ = fit_model("glm", make_problem(x + 1e6, y * 10.0**exponent), family=family)
    assert original.converged and rescaled.converged
    np.testing.assert_allclose(rescaled.state["coef"], original.state["coef"], atol=1e-6)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"family": "gamma"}, "above zero"),
        ({"family": "binomial"}, "two values"),
        ({"family": "poisson", "link": "logit"}, "no logit link"),
    ],
)
def test_unsuitable_settings_are_refused(params, message):
    with pytest.raises(InputError, match=message):
        fit_model("glm", make_problem([1, 2, 3, 4], [0, 1, 2, 5]), **params)
