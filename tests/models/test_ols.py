import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.ols import SPEC
from regstudio.models.spec import ModelInput
from tests.problems import fit_model, make_problem

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3)) + np.array([0, 50, -3])
Y = X @ [1, 2, 0] + rng.normal(size=120) * np.exp(X[:, 0] / 2)
WEIGHTS, GROUPS, TIMES = rng.uniform(0.2, 3, 120), rng.integers(0, 25, 120), rng.permutation(120) * 1.0


def fit_coefficients(problem, **params):
    return SPEC.compute_coefficients(problem, fit_model("ols", problem, **params)[0], 0.9, Task())


@pytest.mark.parametrize(
    ("covariance", "cov_type", "options"),
    [
        ("classical", "nonrobust", None),
        ("hc1", "HC1", None),
        ("hc3", "HC3", None),
        ("hac", "HAC", {"maxlags": 4}),
        ("cluster", "cluster", {"groups": GROUPS[np.argsort(TIMES)]}),
    ],
)
def test_covariances_match_statsmodels_in_time_order(covariance, cov_type, options):
    table = fit_coefficients(
        make_problem(X, Y, weights=WEIGHTS, groups=GROUPS, times=TIMES), covariance=covariance
    )
    order = np.argsort(TIMES)
    model = sm.WLS(Y[order], sm.add_constant(X[order]), WEIGHTS[order])
    expected = model.fit(cov_type=cov_type, cov_kwds=options, use_t=True)
    np.testing.assert_allclose(table.se, expected.bse, rtol=1e-9)
    np.testing.assert_allclose(table.p_value, expected.pvalues, rtol=1e-7)
    np.testing.assert_allclose(
        np.column_stack([table.ci_low, table.ci_high]), expected.conf_int(0.1), rtol=1e-8
    )


def test_clustering_needs_groups():
    with pytest.raises(InputError, match="group column"):
        fit_model("ols", make_problem(X, Y), covariance="cluster")


def test_zero_weight_rows_are_ignored():
    weights = np.where(np.arange(120) < 100, WEIGHTS, 0)
    full, truncated = (
        fit_coefficients(make_problem(X[:end], Y[:end], weights=weights[:end])) for end in (120, 100)
    )
    np.testing.assert_allclose([full.estimate, full.se], [truncated.estimate, truncated.se], rtol=1e-10)


def test_offset_is_subtracted_from_the_target():
    shifted = fit_coefficients(make_problem(X, Y + TIMES, offset=TIMES))
    np.testing.assert_allclose(shifted.estimate, fit_coefficients(make_problem(X, Y)).estimate, rtol=1e-10)


def test_leave_one_out_equals_refitting_even_for_a_level_of_one_row():
    x = np.column_stack([X[:30], np.arange(30) == 7])
    problem = make_problem(x, Y[:30], weights=WEIGHTS[:30])
    refitted = [
        fit_model("ols", problem.take_rows(np.delete(np.arange(30), row)))[1](x[[row]])[0]
        for row in range(30)
    ]
    np.testing.assert_allclose(
        SPEC.predict_leave_one_out(problem, SPEC.complete_params({}), Task()), refitted, rtol=1e-9
    )


def test_saturated_fit_warns_and_has_no_intervals():
    fitted, _ = fit_model("ols", make_problem(X[:3], Y[:3]))
    assert "x2 was left out" in fitted.warnings[0]
    assert "as many coefficients as rows" in fitted.warnings[1]
    assert SPEC.compute_interval(fitted, ModelInput(X), 0.95, "prediction") is None


def test_a_small_fit_loads_no_heavy_library():
    code = (
        "import sys; from tests.problems import *; problem = make_problem([1, 2, 3, 5], [1, 3, 2, 6]);"
        "get_model('ols').compute_coefficients(problem, fit_model('ols', problem)[0], 0.95, Task());"
        "sys.exit(', '.join({'numba', 'pandas', 'scipy.stats', 'sklearn'} & set(sys.modules)) or 0)"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
