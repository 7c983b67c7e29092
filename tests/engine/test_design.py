import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.feature_selection import f_regression

from regstudio.data.steps import Step
from regstudio.engine.preprocessing.transforms import fit_transform_params
from regstudio.engine.request import Request
from regstudio.engine.request_edits import with_formula, with_step, without_step
from tests.tables import fit_run, make_dataset, make_linear_columns

RNG = np.random.default_rng(1)
COLUMNS = make_linear_columns() | {"g": RNG.choice(list("abc"), 120), "h": RNG.choice(list("uv"), 120)}


def fit_formula(text):
    request = with_formula(Request(), text, make_dataset(**COLUMNS))
    return fit_run(COLUMNS, cv=0, terms=request.terms, params=request.params)


@pytest.mark.parametrize(
    "right", ["x0*g", "g + x0:g", "x0:g", "g*h", "g + h - 1", "x0 + g:x1 + h*x2", "g + g:h"]
)
def test_coding_spans_what_statsmodels_does(right):
    run, expected = fit_formula(f"y ~ {right}"), smf.ols(f"y ~ {right}", pd.DataFrame(COLUMNS)).fit()
    assert len(run.training_data.names) == len(expected.params.drop("Intercept", errors="ignore"))
    np.testing.assert_allclose(run.predicted, expected.fittedvalues, rtol=1e-9)


def test_names():
    assert fit_formula("y ~ x0*g + x1^2").training_data.names == (
        "x0",
        "g[b]",
        "g[c]",
        "x1^2",
        "x0:g[b]",
        "x0:g[c]",
    )


def test_a_spline_spans_the_natural_cubic_splines():
    knots = np.quantile(COLUMNS["x0"], [0.25, 0.5, 0.75]).tolist()
    expected = smf.ols(f"y ~ cr(x0, knots={knots}) - 1", pd.DataFrame(COLUMNS)).fit()
    np.testing.assert_allclose(fit_formula("y ~ spline(x0, 4)").predicted, expected.fittedvalues, rtol=1e-8)


def test_power_transforms_match_scipy():
    values = RNG.gamma(2, 3, 300)
    assert fit_transform_params("boxcox", values).power == pytest.approx(stats.boxcox(values)[1], abs=1e-5)
    expected = stats.yeojohnson(values - 3)[0]
    np.testing.assert_allclose(
        fit_transform_params("yeojohnson", values - 3).transform(values - 3), expected, rtol=1e-4
    )


@given(st.sampled_from(["log", "log10", "log1p", "sqrt", "boxcox", "yeojohnson"]), st.integers(0, 99))
def test_transforms_invert_and_stay_finite(name, seed):
    values = np.random.default_rng(seed).lognormal(seed % 9, 1, 40)
    transform = fit_transform_params(name, values)
    np.testing.assert_allclose(transform.inverse_transform(transform.transform(values)), values, rtol=1e-8)
    assert np.isfinite(transform.inverse_transform(np.array([-1e9, 1e9]))).all()


def simulate_noisy_columns(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(8, 60)) + rng.normal(size=60)
    return {f"x{j}": values for j, values in enumerate(x)} | {
        "y": x[0] - x[3] + 0.3 * x[5] + rng.normal(size=60)
    }


def test_best_k_follows_the_f_scores():
    frame = pd.DataFrame(simulate_noisy_columns(0))
    best = np.argsort(-f_regression(frame.drop(columns="y"), frame.y)[0])[:3]
    assert fit_run(simulate_noisy_columns(0), selection="best_k", best_k=3).pipeline.terms == [
        f"x{j}" for j in sorted(best)
    ]


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("seed", range(3))
def test_stepwise_ends_where_no_single_move_helps(criterion, seed):
    frame = pd.DataFrame(simulate_noisy_columns(seed))
    selected = set(fit_run(simulate_noisy_columns(seed), cv=0, selection=criterion).pipeline.terms)

    def compute_criterion(terms):
        return getattr(smf.ols("y ~ " + " + ".join(["1", *terms]), frame).fit(), criterion)

    assert compute_criterion(selected) < min(compute_criterion(selected ^ {f"x{j}"}) for j in range(8))


def test_rename_step_updates_the_request_reversibly():
    request = Request(target="y", terms=("log(x0)", "x0:g"), weights="x0")
    renamed = with_step(request, Step("rename", "x0", "the size"))
    assert (renamed.terms, renamed.weights) == (("log(`the size`)", "`the size`:g"), "the size")
    assert without_step(renamed, 0) == request
