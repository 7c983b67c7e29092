"""The additive model against mgcv, known curves and its own definition."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.formula.terms import map_term_names, parse_smooth_term
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.fit import fit
from regstudio.engine.inference import compute_influence
from regstudio.engine.inference.smooths import get_smooth_curves
from regstudio.plots.figure import Band, Cells, Figure, Points
from regstudio.report.result import RUN_SECTIONS
from regstudio.solvers.additive.splines import build_cyclic_basis, build_thin_plate_basis

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "mgcv"
CASES = json.loads((REFERENCE_DIRECTORY / "cases.json").read_text(encoding="utf-8"))["cases"]
FRAME = pd.read_csv(REFERENCE_DIRECTORY / "curves.csv")
TASK = Task(jobs=1)


def fit_formula(formula, frame=FRAME, **options):
    return regstudio.fit(frame, formula=formula, **{"cv": 0, "jobs": 1, **options})


def compute_relative_rms(actual, expected):
    return np.sqrt(np.mean((actual - np.array(expected)) ** 2)) / np.std(expected)


def get_curve_names(result):
    return [smooth["term"] for smooth in result.to_dict()["smooths"]]


def find_curvature_check(run):
    return next(check for check in run_checks(run, TASK) if check.id == "curvature")


@pytest.mark.parametrize("case_id", ["gam_one_smooth", "gam_two_smooths", "gam_binomial"])
def test_classic_tables_match_mgcv(shared_data, case_id):
    cases = json.loads((shared_data / "r-models" / "cases.json").read_text(encoding="utf-8"))["cases"]
    case = next(case for case in cases if case["id"] == case_id)
    result = regstudio.fit(shared_data / "r-models" / case["csv"], **case["options"], cv=0)
    assert compute_relative_rms(result.run.predicted, case["fitted"]) < 0.002
    edf_by_term = {smooth["term"]: smooth["edf"] for smooth in result.to_dict()["smooths"]}
    assert edf_by_term == pytest.approx(case["edf"], abs=0.02)


@pytest.mark.parametrize("case_id", CASES)
def test_every_family_and_smooth_matches_mgcv(case_id):
    case = CASES[case_id]
    result = regstudio.fit(FRAME, **case["options"], cv=0)
    run, curves = result.run, get_smooth_curves(result.run, TASK)
    assert run.request.model == "gam" and not run.warnings
    assert compute_relative_rms(run.predicted[:100], case["fitted"]) < 0.02
    assert [curve.edf for curve in curves] == pytest.approx(case["edf"], rel=0.08)
    assert [curve.p_value for curve in curves] == pytest.approx(case["p_value"], abs=0.02)
    assert result.coefficients["se"].tolist() == pytest.approx(case["se"], rel=0.03)
    assert (np.abs(result.coefficients["estimate"] - case["estimate"]) / case["se"]).max() < 0.03
    link = run.spec.predict_link(run.fitted, run.training_data)
    errors = np.linalg.norm(link.jacobian[:100] @ link.covariance_root, axis=1)
    assert np.mean(np.abs(errors / case["link_se"] - 1)) < 0.05


def test_bands_cover_the_true_curve_and_tests_keep_their_level():
    coverages, null_p_values = [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x, z = rng.random((2, 150))
        expected = np.sin(6 * x)
        frame = pd.DataFrame({"x": x, "z": z, "y": expected + rng.normal(0, 0.5, 150)})
        curve, null_curve = get_smooth_curves(fit_formula("y ~ s(x) + s(z)", frame).run, TASK)
        errors = curve.compute_values([x]) - (expected - expected.mean())
        coverages.append(np.mean(np.abs(errors) < 1.96 * curve.compute_standard_errors([x])))
        null_p_values.append(null_curve.p_value)
    assert 0.92 < np.mean(coverages) < 0.98
    assert np.mean(np.array(null_p_values) < 0.05) < 0.09 and 0.35 < np.mean(null_p_values) < 0.65


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(4, 25), st.booleans())
def test_the_penalty_is_the_integrated_squared_second_derivative(seed, size, is_cyclic):
    x = np.random.default_rng(seed).uniform(-30, 70, 300)
    basis = build_cyclic_basis(x, size, 100.0) if is_cyclic else build_thin_plate_basis(x, size)
    values = basis.evaluate_functions(basis.origin + basis.span * np.linspace(0, 1, 4001))
    curvature = np.diff(values, 2, axis=0) * 4000**2
    scales = np.sqrt(np.maximum(basis.penalties, 1))
    differences = (curvature.T @ curvature / 4000 - np.diag(basis.penalties)) / np.outer(scales, scales)
    assert np.abs(differences).max() < 0.02


def test_curves_repeat_if_cyclic_and_otherwise_extrapolate_linearly():
    rows = pd.DataFrame({"hour": [3.0, 27.0, -21.0, 30.0, 40.0, 50.0]})
    cyclic = fit_formula("daily ~ s(hour, period=24)").predict(rows)["prediction"].to_numpy()
    assert cyclic[1:3] == pytest.approx(cyclic[0])
    natural = fit_formula("daily ~ s(hour)").predict(rows)["prediction"].to_numpy()
    assert natural[4] == pytest.approx((natural[3] + natural[5]) / 2)


def test_only_numbers_with_enough_distinct_values_are_smoothed_automatically():
    frame = FRAME[["a", "b", "g", "amount"]].assign(grade=FRAME["trials"] % 5)
    result = regstudio.fit(frame, target="amount", model="gam", cv=0)
    assert get_curve_names(result) == ["s(a)", "s(b)"]
    assert result.coefficients["term"].tolist() == ["(Intercept)", "g[south]", "g[west]", "grade"]
    assert get_curve_names(fit_formula("amount ~ s(a) + b")) == ["s(a)"]


def test_a_wide_table_smooths_its_most_curved_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 40))).add_prefix("x")
    result = regstudio.fit(
        frame.assign(y=frame["x39"] ** 2 + rng.normal(size=300)), target="y", model="gam", cv=0
    )
    assert "s(x39)" in get_curve_names(result) and len(get_curve_names(result)) == 20
    assert "the 20 with the most curvature" in result.run.warnings[0]


def test_rows_of_zero_weight_have_no_effect_and_leverages_sum_to_the_edf():
    frame = FRAME.assign(w=FRAME["w"] * (FRAME["a"] < 0.8))
    weighted, subset = (
        fit_formula("amount ~ s(a) + z", rows, weights="w") for rows in (frame, frame[frame["w"] > 0])
    )
    assert weighted.run.predicted[frame["w"] > 0] == pytest.approx(subset.run.predicted)
    assert compute_influence(weighted.run, TASK).leverage.sum() == pytest.approx(
        weighted.to_dict()["statistics"]["edf"]
    )


def test_many_rows_recover_the_true_probabilities():
    rng = np.random.default_rng(0)
    x = rng.random(45_000)
    expected = 1 / (1 + np.exp(-2 * np.sin(9 * x)))
    run = fit_formula("y ~ s(x)", pd.DataFrame({"x": x, "y": rng.random(len(x)) < expected})).run
    assert run.fitted.converged and compute_relative_rms(run.predicted, expected) < 0.04


def test_separation_names_the_separating_curve():
    run = fit_formula("y ~ s(b) + s(a)", FRAME.assign(y=abs(FRAME["a"] - 0.5) > 0.25)).run
    assert next(check for check in run_checks(run, TASK) if check.id == "separation").message.startswith(
        "s(a) "
    )


def test_the_remedy_for_curvature_is_a_smooth_and_then_a_larger_basis():
    frame = FRAME.assign(y=np.sin(30 * FRAME["a"]) + 8 * (FRAME["a"] - 0.5) ** 2 + 0.2 * FRAME["z"])
    run = fit_formula("y ~ a + b", frame).run
    for expected_terms in (("s(a)", "b"), ("s(a, k=20)", "b")):
        request = find_curvature_check(run).suggested_fix.request
        assert (request.model, request.terms) == ("gam", expected_terms)
        run = fit(run.dataset, request, TASK)
    assert find_curvature_check(run).level == "ok"


def test_the_remedy_keeps_the_family():
    run = fit_formula("count ~ a + b + offset(log(w))", model="glm", params={"family": "poisson"}).run
    request = find_curvature_check(run).suggested_fix.request
    assert (request.model, request.params, request.offset) == ("gam", {"family": "poisson"}, "log(w)")


def test_a_comparison_gives_other_models_the_plain_columns():
    comparison = regstudio.compare(FRAME, formula="grouped ~ s(a, by=g)", models=["ols", "gam"], jobs=1)
    assert {run.request.terms for run in comparison.project.runs if run.request.model != "gam"} == {
        ("g", "a")
    }
    assert comparison.best.run.request.terms == ("g", "s(a, by=g)")


def test_a_saved_run_predicts_and_tests_as_before(tmp_path):
    frame = FRAME.assign(a=FRAME["a"].mask(FRAME.index < 9))
    result = fit_formula("amount ~ s(a, by=g) + s(hour, b, period=24) + z", frame, na_action="keep")
    result.save(tmp_path / "curves.regstudio")
    reopened = regstudio.open_project(tmp_path / "curves.regstudio").runs[0]
    pd.testing.assert_frame_equal(reopened.predict(frame), result.predict(frame))
    assert reopened.to_dict()["smooths"] == result.to_dict()["smooths"]


@pytest.mark.parametrize("target", ["amount", "event"])
def test_every_section_builds_and_the_overview_draws_each_curve(target):
    run = fit_formula(f"{target} ~ s(a, by=g) + s(hour, b) + s(w, by=z) + trials").run
    blocks = [
        block for section in RUN_SECTIONS if section.is_applicable(run) for block in section.build(run, TASK)
    ]
    figures = [block for block in blocks if isinstance(block, Figure) and block.id.startswith("smooths")]
    marks = [mark for figure in figures for panel in figure.panels for mark in panel.marks]
    assert [sum(isinstance(mark, kind) for mark in marks) for kind in (Band, Points, Cells)] == [7, 5, 1]
    assert [len(mark.x) for mark in marks if isinstance(mark, Points)][:3] == FRAME.groupby(
        "g"
    ).size().tolist()


def test_slopes_follow_the_true_derivative():
    frame = FRAME.assign(y=(FRAME["a"] * 2) ** 2 + 0.01 * FRAME["z"])
    slopes = fit_formula("y ~ s(a)", frame).compute_slopes("a")
    assert (
        slopes["estimate"][0] == pytest.approx(8 * frame["a"].mean(), rel=0.02) and 0 < slopes["se"][0] < 0.1
    )


@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("s(A,by = G)", ("g", "s(a, by=g)")),
        ("s(a, k=12, by=z)", ("s(a, by=z, k=12)",)),
        ("s(a, by=factor(trials))", ("C(trials)", "s(a, by=C(trials))")),
        ("s(a / b, bs='cc') + s(b, bs='cr')", ('s(I(a / b), bs="cc")', "s(b)")),
        ("s(a, by=z > 0)", ("s(a, by=I(z > 0))",)),
    ],
)
def test_smooth_terms_have_a_canonical_text(text, expected_terms):
    assert fit_formula(f"amount ~ {text}").run.request.terms == expected_terms
    assert str(parse_smooth_term(expected_terms[-1])) == expected_terms[-1]


def test_renaming_changes_columns_and_no_keyword():
    assert map_term_names("s(k, by=by, k=5)", lambda name: f"{name} 2") == "s(`k 2`, by=`by 2`, k=5)"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("s(g)", {}, "holds text"),
        ("s(event)", {}, "at least 3 distinct values"),
        ("s(trials, period=1)", {}, "within its period"),
        ("s(a, b, z)", {}, "one column, or two"),
        ("s(a, k=2)", {}, "integer from 4"),
        ("s(a, df=4)", {}, "no argument 'df'"),
        ("s(a, period=0)", {}, "positive number"),
        ("s(a) * g", {}, "part of an interaction"),
        ("s(a)", {"model": "ols"}, "cannot fit s"),
        ("s(a)", {"params": {"family": "gamma"}}, "above zero"),
    ],
)
def test_invalid_smooths_raise_a_clear_error(text, options, message):
    with pytest.raises(InputError, match=message):
        fit_formula(f"amount ~ {text}", **options)
