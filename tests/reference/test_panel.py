"""Absorbed effects, clustered errors and instruments against R and pyfixest."""

import json
from pathlib import Path

import pandas as pd
import pytest

import regstudio

DIRECTORY = Path(__file__).parent / "panel"
CASES = json.loads((DIRECTORY / "cases.json").read_text(encoding="utf-8"))
TABLE = pd.read_csv(DIRECTORY / "panel.csv")


def assert_close(actual, expected):
    assert list(actual) == pytest.approx(list(expected), rel=1e-6)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_matches_r(case):
    result = regstudio.fit(TABLE, cv=0, **case["options"])
    assert_close(result.coefficients["estimate"], case["estimate"])
    assert_close(result.coefficients["se"], case["se"])
    assert_close(result.predict(TABLE[:5])["prediction"], case["fitted"])
    statistics, expected = result.to_dict()["statistics"], case.get("statistics", {})
    assert_close((statistics[name] for name in expected), expected.values())
    if "cooks_distance" in case:
        assert_close(result.get_influence()["cooks_distance"][:5], case["cooks_distance"])
    for interval in case.keys() & {"prediction", "mean"}:
        assert_close(result.predict(TABLE[:5], interval=interval)["lower"], case[interval])


# From pyfixest 0.70.1: feols(formula, vcov={"CRV1": cluster}, fixef_rm="none").
@pytest.mark.parametrize(
    ("absorb", "cluster", "se", "p_value"),
    [
        (["firm", "year"], ["firm"], 0.1366629462430313, 1.5751010939979437e-08),
        (["firm", "year"], ["firm", "market"], 0.1138549912965119, 3.0463360722876587e-09),
        (["firm", "year"], ["firm", "year"], 0.08730448109616144, 5.988829548941865e-06),
        ([], ["firm", "market"], 0.1290807168576619, 4.888844884476384e-11),
    ],
)
def test_nested_and_two_way_clusters_match_pyfixest(absorb, cluster, se, p_value):
    row = regstudio.fit(TABLE, formula="y ~ x", absorb=absorb, cluster=cluster, cv=0).coefficients.loc["x"]
    assert row["se"] == pytest.approx(se, rel=1e-6)
    assert row["p_value"] == pytest.approx(p_value, rel=1e-4, abs=0)


@pytest.mark.parametrize("case_id", ["absorbed_two_way", "iv_cigarettes"])
def test_textbook_cases_match_r(shared_data, case_id):
    directory = shared_data / "r-models"
    case = next(
        c
        for c in json.loads((directory / "cases.json").read_text(encoding="utf-8"))["cases"]
        if c["id"] == case_id
    )
    document = regstudio.fit(directory / case["csv"], **case["options"]).to_dict()
    for actual, expected in zip(document["coefficients"], case["coefficients"], strict=True):
        assert actual["term"] == expected.pop("term")
        assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=0)
    expected = case.get("statistics", {})
    assert_close((document["statistics"][name] for name in expected), expected.values())
