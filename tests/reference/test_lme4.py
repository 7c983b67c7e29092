"""Mixed models fitted by R's lme4 and lmerTest. See lme4/generate.R."""

import json
from pathlib import Path

import numpy as np
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.engine.inference.random_effects import get_group_effects

DIRECTORY = Path(__file__).parent / "lme4"
REFERENCE = json.loads((DIRECTORY / "cases.json").read_text(encoding="utf-8"))


def get_values(records, name):
    return np.array([record[name] for record in records], float)


def assert_fit_matches(result, case):
    document, expected = result.to_dict(), case["coefficients"]
    actual, is_linear = document["coefficients"], "df" in expected[0]
    errors = (get_values(actual, "estimate") - get_values(expected, "estimate")) / get_values(expected, "se")
    assert np.abs(errors).max() < (0.001 if is_linear else 0.01)
    for name in ("se", "df") if is_linear else ("se",):
        np.testing.assert_allclose(
            get_values(actual, name), get_values(expected, name), 0.005 if is_linear else 0.02
        )
    np.testing.assert_allclose(
        get_values(document["variances"], "sd_or_correlation"),
        get_values(case["variances"], "sd_or_correlation"),
        rtol=0.005,
    )
    for name, value in case["statistics"].items():
        assert document["statistics"][name] == pytest.approx(value, abs=0.001)
    if "fitted" in case:
        np.testing.assert_allclose(result.run.predicted[:5], case["fitted"], rtol=1e-3)
    return document


@pytest.mark.parametrize("name", ["slopes", "crossed", "singular", "split_plot", "binomial", "poisson"])
def test_textbook_tables_match_lme4(name, shared_data):
    cases = json.loads((shared_data / "r-models" / "cases.json").read_text(encoding="utf-8"))["cases"]
    case = next(case for case in cases if case["id"] == f"mixed_{name}")
    document = assert_fit_matches(
        regstudio.fit(shared_data / "r-models" / case["csv"], cv=0, **case["options"]), case
    )
    for key, names in (("variances", ("group", "term", "term2")), ("coefficients", ("term",))):
        for actual, expected in zip(document[key], case[key], strict=True):
            assert [actual[name] for name in names] == [expected[name] for name in names]
    levels = {check["id"]: check["level"] for check in document["checks"]}
    assert (levels["singular_fit"] == "warn") == case.get("singular", False)


@pytest.mark.parametrize("case", REFERENCE["cases"].values(), ids=REFERENCE["cases"])
def test_unbalanced_designs_match_lme4(case):
    result = regstudio.fit(DIRECTORY / "schools.csv", cv=0, **case["options"])
    assert_fit_matches(result, case)
    schools = next(item for item in get_group_effects(result.run, Task()) if item.name == "school")
    np.testing.assert_allclose(schools.values.T.ravel(), case["school_effects"], atol=1e-3)
    np.testing.assert_allclose(schools.standard_errors.T.ravel(), case["school_sds"], rtol=0.005)
    if "f" in case:
        tests = result.compute_anova()
        np.testing.assert_allclose(tests["statistic"], case["f"], rtol=0.005)
        if "f_df" in case:
            np.testing.assert_allclose(tests["df_residual"], case["f_df"], rtol=0.005)
        np.testing.assert_allclose(result.get_influence()["leverage"][:5], case["leverage"], rtol=0.005)


def test_nested_runs_are_compared_by_maximum_likelihood():
    smaller, larger, other = (
        regstudio.fit(DIRECTORY / "schools.csv", formula=formula, cv=0)
        for formula in ("y ~ (1 | school)", "y ~ x + (1 + x | school)", "y ~ x + (1 | rater)")
    )
    test = larger.compute_anova(smaller).iloc[0]
    assert (test["statistic"], test["df"]) == (pytest.approx(REFERENCE["nested_chi2"], abs=0.002), 3)
    with pytest.raises(regstudio.InputError, match="cannot be tested"):
        other.compute_anova(larger)
