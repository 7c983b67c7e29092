"""The nonlinear model. Expected numbers are from R's nls, confint, anova and MASS::rlm."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regstudio
from regstudio.core.errors import InputError
from regstudio.data.formula.syntax import parse_expression
from regstudio.data.steps import Step
from regstudio.engine.request import Request
from regstudio.engine.request_edits import with_step
from regstudio.models.curves.curve import bind_curve
from regstudio.models.curves.equation import find_linear_names
from regstudio.models.curves.gallery import GALLERY
from regstudio.models.term import Term
from tests.curve_tables import add_untreated_rows, read_puromycin

X_TERMS = [Term("x", (0,), ("x",))]


@pytest.fixture
def puromycin(shared_data):
    return read_puromycin(shared_data)


def fit_curve(frame, equation="michaelis_menten", options=None, **params):
    options = {"target": "rate" if "rate" in frame else "y", "cv": 0, **(options or {})}
    return regstudio.fit(frame, model="nonlinear", params={"equation": equation, **params}, **options)


def get_warned_checks(result):
    return {check["id"]: check["message"] for check in result.to_dict()["checks"] if check["level"] == "warn"}


def make_frame(function, row_count=60, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.1, 10, row_count)
    return pd.DataFrame({"x": x, "y": function(x) + rng.normal(0, noise, row_count)})


def test_a_typed_equation_matches_nls_without_starting_values(puromycin):
    result = fit_curve(puromycin.assign(unused=np.arange(12)), "rate = vmax * conc / (km + conc)")
    table, statistics = result.coefficients, result.to_dict()["statistics"]
    assert table["estimate"].to_dict() == pytest.approx({"vmax": 212.683742, "km": 0.0641212793}, rel=1e-6)
    assert table["se"].tolist() == pytest.approx([6.94715508, 0.00828094925], rel=1e-5)
    # R interpolates the profile, which limits the agreement.
    assert table["ci_low"].tolist() == pytest.approx([197.30213, 0.04692517], rel=2e-4)
    assert table["ci_high"].tolist() == pytest.approx([229.29006, 0.08615995], rel=2e-4)
    assert [statistics[key] for key in ("sigma", "loglik", "aic")] == pytest.approx(
        [10.933658, -44.635484, 95.270969]
    )
    assert statistics["aicc"] == pytest.approx(95.270969 + 2 * 3 * 4 / (12 - 3 - 1))


def test_weights_match_nls(puromycin):
    result = fit_curve(puromycin.assign(w=1 / puromycin["rate"]), options={"weights": "w"})
    assert result.coefficients["estimate"].tolist() == pytest.approx([209.596792, 0.06065377], rel=1e-5)
    assert result.coefficients["se"].tolist() == pytest.approx([9.0058755, 0.008391925], rel=1e-5)
    assert result.to_dict()["statistics"]["loglik"] == pytest.approx(-46.3890857)


def test_groups_match_nls_and_anova(puromycin):
    frame = add_untreated_rows(puromycin)
    separate, shared = fit_curve(frame), fit_curve(frame, shared="Km")
    assert separate.coefficients["se"].tolist() == pytest.approx(
        [6.608094, 6.896015, 0.00787679, 0.00828116], rel=1e-4
    )
    expected = {"Vmax[treated]": 208.630068, "Vmax[untreated]": 166.604095, "Km": 0.05797183}
    assert shared.coefficients["estimate"].to_dict() == pytest.approx(expected, rel=1e-5)
    assert separate.compute_anova(shared)["p_value"].dropna().tolist() == pytest.approx([0.20555], rel=1e-4)
    with pytest.raises(InputError):
        separate.compute_anova(fit_curve(frame, "power", shared="Scale"))
    tests = separate.compute_group_tests().set_index("parameters")
    assert tests.loc["Vmax, Km"].tolist() == pytest.approx([24.13767, 2, 19, 6.0747e-06], rel=1e-4)
    assert tests.loc["Km"].tolist() == pytest.approx([1.71817, 1, 19, 0.20555], rel=1e-4)


def test_the_huber_loss_matches_rlm_for_a_linear_equation(puromycin):
    table = fit_curve(add_untreated_rows(puromycin), "a + b * log(conc)", loss="huber").coefficients
    assert table["estimate"].tolist() == pytest.approx([191.211841, 33.618822], rel=1e-5)
    assert table["se"].tolist() == pytest.approx([6.825889, 2.952801], rel=1e-4)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_robust_loss_resists_gross_outliers(loss):
    frame = make_frame(lambda x: 1 + 4 * np.exp(-0.5 * x))
    frame.loc[[3, 17], "y"] = 500
    estimates = fit_curve(frame, "exponential decay", loss=loss).coefficients["estimate"]
    assert estimates.tolist() == pytest.approx([5, 1, 0.5], rel=0.05)


@pytest.mark.parametrize("curve_id", GALLERY)
def test_a_gallery_curve_recovers_its_shape_in_any_units(curve_id):
    rng, curve = np.random.default_rng(1), bind_curve({"equation": curve_id}, X_TERMS)
    x = np.linspace(0, 1, 80)
    expected = curve.compute_values(np.array(GALLERY[curve_id].preview_values, float), x[:, None])
    y = expected + rng.normal(0, 0.005 * np.ptp(expected), len(x))
    for x_scale, y_scale in ((1e-8, 1e6), (1e5, 1e-9)):
        result = fit_curve(pd.DataFrame({"x": x * x_scale, "y": y * y_scale}), curve_id)
        assert result.warnings == []
        assert result.run.predicted / y_scale == pytest.approx(expected, abs=0.01 * np.ptp(expected))


def test_derivatives_match_central_differences():
    equation = (
        "a * exp(-b * x) / (1 + c^2) + log(a + x)^b - sqrt(c * x) * tan(b / 9) + atan(a / x) * sin(pi * c) "
        "+ cos(a) * log10(c) * log2(b) * log1p(a * x) + abs(a - x) "
        "+ min(a, x) * max(b, x) + ifelse(x > 1, a * b, c)"
    )
    curve, rng = bind_curve({"equation": equation}, X_TERMS), np.random.default_rng(0)
    for parameters in rng.uniform(1, 2, (5, 3)):
        x = rng.uniform(0.5, 3, (20, 1))
        differences = [
            (curve.compute_values(parameters + step, x) - curve.compute_values(parameters - step, x)) / 2e-6
            for step in 1e-6 * np.eye(3)
        ]
        assert curve.evaluate(parameters, x)[1] == pytest.approx(np.transpose(differences), abs=1e-6)


def test_linear_parameters_are_jointly_affine():
    assert find_linear_names(parse_expression("a * b * x / (c + x) + d - exp(e)"), "abcde") == ["a", "d"]


def test_fixed_and_bounded_parameters(puromycin):
    basis = puromycin["conc"] / (0.1 + puromycin["conc"])
    expected = [basis @ puromycin["rate"] / (basis @ basis), 0.1]
    fixed, bounded = (
        fit_curve(puromycin, fixed="km=0.1"),
        fit_curve(puromycin, bounds="0.1 <= Km <= 5, Vmax>0"),
    )
    for result in (fixed, bounded):
        assert result.coefficients["estimate"].tolist() == pytest.approx(expected)
        assert result.coefficients["se"].isna().tolist() == [False, True]
    assert fixed.warnings == [] and "bound of Km" in bounded.warnings[0]


def test_unidentified_parameters_are_named():
    result = fit_curve(make_frame(lambda x: 2 * x + 1), "a * b * x + c")
    assert "cannot determine a and b:" in get_warned_checks(result)["unidentified_parameters"]
    assert result.coefficients["se"].isna().tolist() == [True, True, False]


@pytest.mark.parametrize("seed", range(2))
def test_a_saturating_curve_on_a_straight_line_is_never_silent(seed):
    checks = get_warned_checks(fit_curve(make_frame(lambda x: 2 * x, noise=0.3, seed=seed)))
    assert "Km" in checks.get("unidentified_parameters", "") + checks.get("not_converged", "")


def test_the_wrong_curve_is_reported_and_ranked_below_the_right_one():
    result = fit_curve(make_frame(lambda x: 5 / (1 + np.exp(-2 * (x - 5)))), "power")
    assert "curvature" in get_warned_checks(result)
    assert result.rank_curves()["equation"][0] == "logistic"


def test_a_start_in_another_basin_is_replaced_with_a_message():
    result = fit_curve(make_frame(lambda x: np.sin(2 * np.pi * x / 1.5)), "sine", start="Period=7")
    assert result.coefficients["estimate"]["Period"] == pytest.approx(1.5, rel=0.01)
    assert "starting values of Period" in result.warnings[0]


@pytest.mark.parametrize(
    ("equation", "params", "code"),
    [
        ("michaelis_mentn", {}, "unknown_name"),
        ("a * __import__(x)", {}, "invalid_formula"),
        ("a * X", {}, "invalid_formula"),
        ("2 * x", {}, "invalid_formula"),
        ("z = a * x", {}, "invalid_formula"),
        ("a * y + x", {}, "target_as_predictor"),
        ("a * log(-x)", {}, "numerical_failure"),
        ("a * x", {"start": "b=1"}, "unknown_name"),
        ("a * x", {"start": "a=one"}, "invalid_option"),
        ("a * x", {"bounds": "a>2, a<1"}, "invalid_option"),
        ("a * x", {"bounds": "a>2", "fixed": "a=1"}, "invalid_option"),
    ],
)
def test_invalid_input_has_an_error_code(equation, params, code):
    with pytest.raises(InputError) as error:
        fit_curve(make_frame(np.sqrt), equation, **params)
    assert error.value.code == code


def test_a_grouped_run_is_saved_reported_and_exported(puromycin, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_untreated_rows(puromycin).to_csv("enzyme.csv", index=False)
    params = {"equation": "Michaelis-Menten", "shared": "Km"}
    result = regstudio.fit("enzyme.csv", target="rate", model="nonlinear", params=params)
    result.save("enzyme.regstudio")
    reopened = regstudio.open_project("enzyme.regstudio").best
    pd.testing.assert_frame_equal(reopened.predict("enzyme.csv"), result.predict("enzyme.csv"))
    assert json.dumps(reopened.to_dict(), allow_nan=False) == json.dumps(result.to_dict())
    reopened.report("enzyme.html", sections=["summary", "coefficients"])
    assert "Do the curves differ by state?" in (tmp_path / "enzyme.html").read_text(encoding="utf-8")
    reopened.report("enzyme.py")
    monkeypatch.setattr("sys.argv", ["enzyme.py"])
    runpy.run_path("enzyme.py", run_name="__main__")
    assert f"{result.metrics['cv']['r2']:.4f}"[:-1] in capsys.readouterr().out


def test_compare_ranks_a_named_curve():
    frame, models = make_frame(np.sqrt), ["ols", "nonlinear"]
    comparison = regstudio.compare(frame, target="y", models=models, params={"equation": "power"})
    assert comparison.best.model == "nonlinear"


@pytest.mark.parametrize(("columns", "constant"), [({}, np.pi), ({"pi": 2.0}, 2.0)])
def test_pi_is_a_constant_unless_a_column_has_that_name(columns, constant):
    frame = make_frame(lambda x: np.tan(np.atan(x) / constant), noise=0).assign(**columns)
    for options in (
        {"formula": "y ~ tan(atan(x) / pi)"},
        {"formula": "y ~ z", "compute": {"z": "tan(atan(x) / pi)"}},
    ):
        estimates = regstudio.fit(frame, cv=0, **options).coefficients["estimate"]
        assert estimates.tolist() == pytest.approx([0, 1], abs=1e-9)


def test_growth_over_dates_counts_from_the_first_day():
    frame = pd.DataFrame(
        {"day": pd.date_range("2024-03-01", periods=30), "y": 3 * np.exp(0.2 * np.arange(30))}
    )
    result = fit_curve(frame, "exponential_growth")
    assert result.coefficients["estimate"].tolist() == pytest.approx([3, 0.2])
    assert result.predict(pd.DataFrame({"day": ["2024-04-10"]}))["prediction"][0] == pytest.approx(
        3 * np.exp(8)
    )


def fit_asymmetric_curve(noise, **params):
    frame = make_frame(lambda x: 5 - 4 / (1 + (x / 3) ** 3) ** 0.7, 30, noise)
    # A negative B gives a second branch of curves, which a profile of the first does not reach.
    return fit_curve(frame, "dose_response_5", bounds="B>=0", **params)


def test_fixing_a_parameter_at_a_profile_limit_raises_the_deviance_to_the_critical_value():
    result = fit_asymmetric_curve(0.05)
    expected = result.metrics["train"]["mse"] * (1 + stats.f.ppf(0.95, 1, 25) / 25)
    for (name, _), limit in result.coefficients[["ci_low", "ci_high"]].stack().items():
        refit = fit_asymmetric_curve(0.05, fixed=f"{name}={limit}")
        assert refit.metrics["train"]["mse"] == pytest.approx(expected, rel=1e-4), name


def test_a_profile_that_levels_off_has_no_limit():
    result, steep = fit_asymmetric_curve(0.15), fit_asymmetric_curve(0.15, fixed="B=200")
    assert steep.metrics["train"]["mse"] < result.metrics["train"]["mse"] * (
        1 + stats.f.ppf(0.95, 1, 25) / 25
    )
    assert result.coefficients["ci_high"]["B"] == np.inf


def test_renaming_a_column_updates_the_equation():
    request = Request("y", model="nonlinear", params={"equation": "a * x^b"})
    assert with_step(request, Step("rename", "x", "dose mg")).params == {"equation": "a * `dose mg`^b"}


def test_a_large_fit_reports_progress_between_iterations():
    fractions, frame = [], make_frame(lambda x: 5 * x / (2 + x), 12_000)
    fit_curve(frame, options={"progress": lambda fraction, message: fractions.append(fraction)})
    assert len({fraction for fraction in fractions if 0.1 < fraction < 0.6}) >= 3
