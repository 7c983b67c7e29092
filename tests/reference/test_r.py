"""Results computed by R 4.2.2 with MASS, car, lmtest, sandwich and quantreg. See r/generate.R."""

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.models.spec import ModelInput

LINEAR_CASES = [
    "lm_factors",
    "lm_numeric",
    "lm_interactions",
    "lm_missing",
    "lm_weights",
    "lm_no_intercept",
    "lm_aliased",
]
# Only the seeded tables have these cases.
QUASI_CASES = ["glm_quasi_poisson", "glm_quasi_binomial"]
GLM_CASES = [
    *("glm_gaussian", "glm_binomial", "glm_poisson_offset", "glm_gamma_log"),
    *("glm_inverse_gaussian", "glm_negative_binomial", *QUASI_CASES),
]
parametrize_all_cases = pytest.mark.parametrize("case", [*LINEAR_CASES, *GLM_CASES, "median"], indirect=True)
parametrize_diagnostic_cases = pytest.mark.parametrize("case", LINEAR_CASES + GLM_CASES, indirect=True)
# These describe how the reference was computed, not the fit.
IGNORED_STATISTICS = ("default_control_max_rel_diff_coef", "default_control_max_rel_diff_se")


@pytest.fixture
def case(request, r_cases):
    if request.param in QUASI_CASES and request.node.callspec.params["r_cases"] == "classic":
        pytest.skip("The classic tables have no quasi-family case.")
    return r_cases[request.param]


def fit_case(case, **params):
    terms = [f"`{name}`" for name in case["features"]] + [":".join(pair) for pair in case["interactions"]]
    if case["model"] == "glm":
        params |= {name: case[name] for name in ("family", "link", "positive_class")}
    return regstudio.fit(
        case["path"],
        formula=f"{case['target']} ~ {' + '.join(terms)}" + " - 1" * (not case["intercept"]),
        model={"lm": "ols"}.get(case["model"], case["model"]),
        categorical={name: coding["reference"] for name, coding in (case["categorical"] or {}).items()},
        weights=case["weights"],
        offset=case["offset"],
        params=params,
        cv=0,
    )


def make_approx(case, expected):
    return pytest.approx(expected, rel=1e-9 if case["model"] == "lm" else 1e-6, abs=1e-300)


def test_every_r_case_is_covered(r_cases):
    assert {name for name, case in r_cases.items() if case["model"] != "glmnet"} | {*QUASI_CASES} == {
        *LINEAR_CASES,
        *GLM_CASES,
        "median",
    }


@parametrize_all_cases
def test_coefficients(case):
    result = fit_case(case)
    document = result.to_dict()
    actual = {record["term"]: record for record in document["coefficients"]}
    assert document["rows"]["used"] == case["n_used"]
    assert actual.keys() == {record["term"] for record in case["coefficients"]}
    assert inference.compute_coefficients(result.run, Task()).statistic_name == case["test_statistic"]
    for record in case["coefficients"]:
        assert (actual[record["term"]]["estimate"] is None) == record["aliased"]
        assert any(record["term"] in warning for warning in document["warnings"]) == record["aliased"]
        for name in ("estimate", "se", "statistic", "p_value", "ci_low", "ci_high"):
            if record[name] == 0:
                assert actual[record["term"]][name] < 1e-15
            elif record[name] is not None:
                assert actual[record["term"]][name] == make_approx(case, record[name]), (record["term"], name)


@parametrize_diagnostic_cases
def test_hc3(case):
    actual = fit_case(case, covariance="hc3").coefficients
    for record in case["coefficients"]:
        if not record["aliased"]:
            assert actual.loc[record["term"], "se"] == make_approx(case, record["se_hc3"])
            assert actual.loc[record["term"], "p_value"] == make_approx(case, record["p_hc3"])


@parametrize_all_cases
def test_fit_statistics(case):
    expected = {
        name: value
        for name, value in case["fit"].items()
        if value is not None and name not in IGNORED_STATISTICS
    }
    actual = fit_case(case).to_dict()["statistics"]
    if theta_se := expected.pop("theta_se", None):
        # R evaluates the Hessian one Newton step before its estimate. test_glm.py checks the definition.
        assert actual["theta_se"] == pytest.approx(theta_se, rel=1e-5)
    assert {name: actual.get(name) for name in expected} == make_approx(case, expected)


@parametrize_diagnostic_cases
def test_influence(case):
    run, expected = fit_case(case).run, case["diagnostics"]
    influence = inference.compute_influence(run, Task())
    assert run.rows.train[np.argmax(influence.cooks_distance)] == expected["max_cooks_row"]
    max_leverage_index = np.searchsorted(run.rows.train, expected["max_leverage_row"])
    assert influence.leverage[max_leverage_index] == pytest.approx(influence.leverage.max(), rel=1e-12)
    for record in expected["influence"]:
        index = np.searchsorted(run.rows.train, record["row"])
        actual = [
            values[index]
            for values in (
                influence.leverage,
                influence.cooks_distance,
                influence.standardized,
                influence.studentized,
            )
        ]
        assert actual == make_approx(
            case, [record[name] for name in ("leverage", "cooks_d", "std_resid", "student_resid")]
        )


@parametrize_diagnostic_cases
def test_collinearity_and_residual_tests(case):
    run, expected = fit_case(case).run, case["diagnostics"]
    vif_by_term = {
        vif.term: [vif.gvif, vif.df, vif.adjusted] for vif in inference.compute_vif(run, Task()) or ()
    }
    for record in expected["vif"] or ():
        assert vif_by_term[record["term"]] == make_approx(
            case, [record["gvif"], record["df"], record["gvif_adj"]]
        )
    tests = inference.compute_residual_tests(run, Task())
    if expected_test := expected["breusch_pagan"]:
        actual_test = tests["breusch_pagan"]
        assert [actual_test.statistic, *actual_test.df, actual_test.p_value] == make_approx(
            case, [expected_test["statistic"], expected_test["df"], expected_test["p_value"]]
        )
    if expected["durbin_watson"]:
        assert tests["durbin_watson"].statistic == make_approx(case, expected["durbin_watson"])


@pytest.mark.parametrize("case", LINEAR_CASES, indirect=True)
def test_default_interval_matches_r_unless_heteroscedastic(case):
    result, records = fit_case(case), case["predictions"]
    actual = result.predict(pd.read_csv(case["path"]).iloc[[record["row"] for record in records]])
    if actual.attrs["interval"].startswith("Exact"):
        assert list(actual["lower"]) == make_approx(case, [max(record["pi_low"], 0) for record in records])
        assert list(actual["upper"]) == make_approx(case, [record["pi_high"] for record in records])
    else:
        warnings = {check.id for check in run_checks(result.run, Task()) if check.level == "warn"}
        assert "unequal_variance" in warnings


@parametrize_all_cases
def test_predictions(case):
    result, records = fit_case(case), case["predictions"]
    run, rows = result.run, [record["row"] for record in records]
    actual = result.predict(pd.read_csv(case["path"]).iloc[rows], method="exact")
    assert list(actual["prediction"]) == make_approx(case, [record["fit"] for record in records])
    if records[0]["pi_low"] is not None:
        assert list(actual["lower"]) == make_approx(case, [record["pi_low"] for record in records])
        assert list(actual["upper"]) == make_approx(case, [record["pi_high"] for record in records])
    if records[0]["ci_low"] is not None:
        subset = run.training_data.take_rows(np.searchsorted(run.rows.train, rows))
        lower, upper = run.spec.compute_interval(
            run.fitted, ModelInput(subset.x, offset=subset.offset), 0.95, "mean"
        )
        assert list(lower) == make_approx(case, [record["ci_low"] for record in records])
        assert list(upper) == make_approx(case, [record["ci_high"] for record in records])
