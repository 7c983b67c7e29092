"""Effects computed by R's emmeans, and type III tests by car. See r/generate_effects.R."""

import json
from pathlib import Path

import numpy as np
import pytest

import regstudio

DIRECTORY = Path(__file__).parent / "r"
REFERENCE = json.loads((DIRECTORY / "effects.json").read_text(encoding="utf-8"))
CASES = {case["id"]: case for case in REFERENCE["cases"]}


def fit_case(case, directory=DIRECTORY):
    return regstudio.fit(directory / case["csv"], cv=0, **case["options"])


def assert_columns_match(frame, expected_columns, interval_tolerance=1e-6, p_value_tolerance=1e-9):
    for name, expected in expected_columns.items():
        # Interval ends can be near 0, so their tolerance is relative to the standard error.
        tolerance = interval_tolerance * frame["se"].max() if name.startswith("ci_") else 0
        tolerance = p_value_tolerance if name == "p_value" else tolerance
        np.testing.assert_allclose(frame[name], expected, rtol=1e-6, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_means_contrasts_and_slopes_match_emmeans(case):
    run, term, options = fit_case(case), case["term"], {"by": case["by"], "at": case["at"]}
    means = run.compute_marginal_means(term, **options)
    assert_columns_match(means, case["means"])
    # R's qtukey is accurate to about four digits, and its ptukey to about 1e-7 at 8 degrees of freedom.
    assert_columns_match(
        run.compute_contrasts(term, **options), case["tukey"], interval_tolerance=1e-4, p_value_tolerance=1e-7
    )
    assert_columns_match(
        run.compute_contrasts(term, adjust="holm", scale="link", **options), case["holm_link"]
    )
    against_control = run.compute_contrasts(term, adjust="none", control=means["level"][1], **options)
    assert_columns_match(against_control, case["control"])
    if case["slope_of"]:
        assert_columns_match(
            run.compute_slopes(case["slope_of"], by=term, scale="link"), case["link_slopes"], 1e-4
        )


@pytest.mark.parametrize("expected", REFERENCE["type_three"], ids=lambda expected: expected["case"])
def test_type_three_tests_match_car(expected):
    tests = fit_case(CASES[expected["case"]]).compute_anova(type=3)
    actual = {frozenset(term.split(":")): value for term, value in tests["statistic"].items()}
    terms = [frozenset(term.split(":")) for term in expected["term"]]
    assert actual == pytest.approx(dict(zip(terms, expected["statistic"], strict=True)), rel=1e-6)


@pytest.mark.parametrize("case_id", ["means_two_way", "means_ancova"])
def test_classic_tables_match_emmeans(shared_data, case_id):
    directory = shared_data / "r-models"
    case = next(
        case
        for case in json.loads((directory / "cases.json").read_text(encoding="utf-8"))["cases"]
        if case["id"] == case_id
    )
    run = fit_case(case, directory)
    frames = {
        "marginal_means": run.compute_marginal_means(case["term"]),
        "contrasts": run.compute_contrasts(case["term"]),
    }
    if case["slope_of"]:
        frames["slopes"] = run.compute_slopes(case["slope_of"], by=case["term"])
    for key, frame in frames.items():
        for actual, expected in zip(frame.to_dict("records"), case[key], strict=True):
            for name, value in expected.items():
                assert actual[name] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-6))
