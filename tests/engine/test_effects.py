"""Effects against their definitions: the run's own predictions, closed forms and SciPy."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.effects import compute_average_effects, compute_effect_curve, compute_partial_residuals
from regstudio.engine.effects.multiplicity import (
    assign_letters,
    compute_tukey_critical_value,
    compute_tukey_tail,
)
from regstudio.engine.prediction.replicates import get_effect_model
from regstudio.report.findings import list_findings


def make_frame(row_count=240, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 9, row_count),
            "z": rng.uniform(2, 4, row_count),
            "g": rng.choice(list("abc"), row_count, p=[0.5, 0.3, 0.2]),
            "h": rng.choice(list("uv"), row_count),
            "k": rng.choice(list("pqr"), row_count),
        }
    )
    signal = 10 + frame.x * (1 + (frame.g == "b")) + 2 * frame.z + 3 * (frame.h == "v")
    return frame.assign(y=signal + rng.normal(size=row_count))


FRAME = make_frame()
TERMS = ["x", "log(x)", "spline(z, 3)", "h", "k", "x:g", "g:h", "h:k", "x:z", "ratio", "ratio:k"]


def fit(formula, frame=FRAME, **options):
    return regstudio.fit(frame, formula=formula, cv=0, **options)


def predict(run, frame):
    return run.predict(frame)["prediction"].to_numpy()


@pytest.mark.parametrize("seed", range(8))
def test_effects_equal_averaged_predictions_for_random_formulas(seed):
    terms = np.random.default_rng(seed).choice(TERMS, 4, replace=False)
    run = fit(f"y ~ g + h + k + x + {' + '.join(terms)}", compute={"ratio": "x / z"})
    grid = pd.DataFrame(itertools.product("abc", "uv", "pqr"), columns=["g", "h", "k"])
    grid = grid.assign(x=FRAME.x.mean(), z=FRAME.z.mean())
    expected_means = predict(run, grid).reshape(3, -1).mean(axis=1)
    np.testing.assert_allclose(run.compute_marginal_means("g")["estimate"], expected_means)

    def compute_derivative(frame):
        upper, lower = (predict(run, frame.assign(x=frame.x + step)) for step in (1e-5, -1e-5))
        return (upper - lower) / 2e-5

    expected_slopes = compute_derivative(grid).reshape(3, -1).mean(axis=1)
    np.testing.assert_allclose(run.compute_slopes("x", by="g")["estimate"], expected_slopes, rtol=1e-6)
    difference = predict(run, FRAME.assign(h="v")) - predict(run, FRAME.assign(h="u"))
    expected_effects = [compute_derivative(FRAME).mean(), difference.mean()]
    np.testing.assert_allclose(
        run.compute_marginal_effects(["x", "h"])["estimate"], expected_effects, rtol=1e-6
    )


def test_average_effects_of_a_logistic_fit_match_statsmodels():
    frame = FRAME.assign(event=(FRAME.y + np.random.default_rng(1).logistic(0, 3, 240) > 24).astype(int))
    expected = smf.logit("event ~ h + x + z", frame).fit(disp=0).get_margeff(dummy=True)
    actual = fit("event ~ h + x + z", frame).compute_marginal_effects()
    np.testing.assert_allclose(actual["estimate"], expected.margeff, rtol=1e-6)
    np.testing.assert_allclose(actual["se"], expected.margeff_se, rtol=1e-5)


def test_a_transformed_target_gives_the_mean_that_the_run_predicts():
    run = fit("log(y) ~ x + g")
    expected = predict(run, pd.DataFrame({"x": 5.0, "g": list("abc")}))
    np.testing.assert_allclose(run.compute_marginal_means("g", at={"x": 5})["estimate"], expected)


def test_a_computed_column_can_be_varied_by_itself():
    run = fit("y ~ x + ratio", compute={"ratio": "x / z"})
    assert run.compute_slopes("ratio")["estimate"][0] == pytest.approx(run.coefficients["estimate"]["ratio"])


def test_a_step_function_has_a_nonzero_average_slope():
    run = fit("y ~ is_large", compute={"is_large": "x > 5"})
    jump = run.coefficients["estimate"].iloc[1]
    assert run.compute_marginal_effects("x")["estimate"][0] == pytest.approx(jump / 8, rel=0.25)


def test_sizes_are_the_standard_deviations_that_predictors_cause():
    frame = FRAME.assign(y=(FRAME.x - 5) ** 2 + 3 * FRAME.z + 4 * (FRAME.h == "v"))
    sizes = compute_average_effects(fit("y ~ spline(x, 5) + z + h", frame).run, Task()).sizes
    expected = {"x": ((FRAME.x - 5) ** 2).std(), "z": 3 * FRAME.z.std(), "h": 2}
    assert {predictor.name: size for predictor, size in sizes.items()} == pytest.approx(expected, rel=0.15)


def test_frequencies_equal_repeated_rows():
    counts = np.random.default_rng(2).integers(1, 4, 240)
    weighted = fit("y ~ x * g", FRAME.assign(n=counts), frequency="n")
    repeated = fit("y ~ x * g", FRAME.loc[FRAME.index.repeat(counts)])
    pd.testing.assert_frame_equal(weighted.compute_contrasts("g"), repeated.compute_contrasts("g"))
    pd.testing.assert_frame_equal(weighted.compute_marginal_effects(), repeated.compute_marginal_effects())
    assert weighted.get_influence()["row"].tolist() == list(range(1, 241))


def test_pooled_effects_equal_the_pooled_coefficients():
    frame = FRAME.assign(x=FRAME.x.mask(FRAME.index % 5 == 0), h=FRAME.h.mask(FRAME.index % 7 == 0))
    run = fit("y ~ x + z + h", frame, na_action="multiple")
    columns = ["estimate", "se", "p_value", "ci_low", "ci_high"]
    actual = pd.concat([run.compute_slopes("x"), run.compute_contrasts("h")])
    np.testing.assert_allclose(actual[columns], run.coefficients.loc[["x", "h[v]"], columns], rtol=1e-6)
    assert set(actual["interval"]) == {"pooled"}


@pytest.mark.parametrize("target", ["y", "log(y)"])
def test_an_empty_cell_is_not_estimable(target):
    run = fit(f"{target} ~ g * h + x", FRAME[(FRAME.g != "c") | (FRAME.h != "v")])
    means = run.compute_marginal_means("g")
    assert means["note"].tolist() == ["", "", "not estimable"] and means["letters"][2] == ""
    assert run.compute_contrasts("g")["estimate"].isna().tolist() == [False, True, True]
    assert run.compute_contrasts("h", by="g")["se"].isna().tolist() == [False, False, True]
    assert run.compute_marginal_effects(["h", "x"])["estimate"].isna().tolist() == [True, False]
    with pytest.raises(InputError, match="not estimable"):
        run.compute_anova(type=3)


def test_an_aliased_predictor_has_no_slope():
    run = fit("y ~ x + twice + z", FRAME.assign(twice=2 * FRAME.x))
    assert [run.compute_slopes(name)["note"][0] for name in ("x", "twice", "z")] == ["not estimable"] * 2 + [
        ""
    ]
    assert run.compute_marginal_effects()["estimate"].isna().tolist() == [True, True, False]


def test_resampling_intervals_have_the_sampling_error_and_no_p_values():
    ratios = []
    for seed in range(6):
        frame = make_frame(seed=seed)
        resampled = fit(
            "y ~ x * g + z + h", frame, model="ridge", params={"alpha": 1e-6}
        ).compute_marginal_effects()
        assert resampled["p_value"].isna().all() and set(resampled["interval"]) == {"resampling"}
        ratios += list(resampled["se"] / fit("y ~ x * g + z + h", frame).compute_marginal_effects()["se"])
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


def test_findings_report_progress_during_the_refits():
    fractions = []
    task = Task(lambda fraction, message: fractions.append(fraction), jobs=1)
    list_findings(fit("y ~ x + g", model="ridge").run, task)
    assert np.diff([0, *fractions, 1]).max() < 0.2


def test_slow_boosting_refits_use_fewer_rounds_with_the_same_total_rate(monkeypatch):
    monkeypatch.setattr("regstudio.engine.prediction.replicates._REFIT_TIME_BUDGET", 0.0)
    run = fit("y ~ x + g", model="boosting", params={"n_estimators": 100, "learning_rate": 0.05}).run
    model = get_effect_model(run, Task(jobs=1))
    fitted, *refits = model.fits
    assert model.has_approximate_refits
    assert fitted.params["n_estimators"] == 100
    assert [(refit.params["n_estimators"], refit.params["learning_rate"]) for refit in refits] == [
        (20, 0.25)
    ] * 10


def test_a_tree_model_has_slopes_and_intervals_for_the_mean():
    run = fit("y ~ x + g + z + h", model="boosting")
    slopes = run.compute_slopes("x", by="g")
    assert slopes["estimate"].tolist() == pytest.approx([1, 2, 1], abs=0.6)
    predicted = run.predict(FRAME[:5], interval="mean")
    assert (predicted["lower"] < predicted["upper"]).all() and "resampling" in predicted.attrs["interval"]


def test_mean_intervals_influence_and_nested_tests_match_statsmodels():
    from statsmodels.stats.anova import anova_lm

    run, expected = fit("y ~ x * g"), smf.ols("y ~ x * g", FRAME).fit()
    bounds = run.predict(FRAME, interval="mean")[["lower", "upper"]]
    np.testing.assert_allclose(bounds, expected.get_prediction(FRAME).conf_int())
    influence = run.get_influence()
    np.testing.assert_allclose(influence["residual"], expected.resid)
    np.testing.assert_allclose(influence["cooks_distance"], expected.get_influence().cooks_distance[0])
    nested = run.compute_anova(fit("y ~ x"))
    assert nested["term"].tolist() == ["g + x:g"]
    assert nested["statistic"].item() == pytest.approx(
        anova_lm(smf.ols("y ~ x", FRAME).fit(), expected)["F"][1]
    )
    with pytest.raises(InputError, match="cannot be tested"):
        run.compute_anova(fit("y ~ z"))


def test_partial_residuals_are_the_curve_plus_the_residuals():
    run, expected = fit("y ~ x + z").run, smf.ols("y ~ x + z", FRAME).fit()
    residuals = compute_partial_residuals(run, compute_effect_curve(run, "x", Task()), Task())
    adjusted = FRAME.y - expected.params["z"] * (FRAME.z - FRAME.z.mean())
    np.testing.assert_allclose(residuals.adjusted, adjusted[residuals.rows])


@pytest.mark.parametrize(("mean_count", "df"), [(3, 1), (3, 4), (5, 30), (30, 200), (100, 5000), (4, np.inf)])
def test_the_tukey_distribution_matches_scipy(mean_count, df):
    statistics = np.array([0.5, 2.0, 4.0, compute_tukey_critical_value(0.9, mean_count, df)])
    expected = stats.studentized_range.sf(statistics * np.sqrt(2), mean_count, df)
    np.testing.assert_allclose(compute_tukey_tail(statistics, mean_count, df), expected, rtol=1e-6)
    assert expected[-1] == pytest.approx(0.1, rel=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_levels_share_a_letter_exactly_if_they_do_not_differ(seed):
    rng = np.random.default_rng(seed)
    differs = np.triu(rng.random((7, 7)) < rng.random(), 1)
    letters = assign_letters(rng.normal(size=7), differs | differs.T)
    assert all(letters)
    for first, second in itertools.combinations(range(7), 2):
        assert set(letters[first]).isdisjoint(letters[second]) == differs[first, second]


@pytest.mark.parametrize(
    ("method", "term", "options", "message"),
    [
        ("compute_marginal_means", "y", {}, "not a predictor"),
        ("compute_marginal_means", "g", {"by": "g"}, "another predictor"),
        ("compute_marginal_means", "g", {"at": {"x": "abc"}}, "abc"),
        ("compute_marginal_means", "g", {"at": {"x": []}}, "no value"),
        ("compute_marginal_means", "g", {"at": [1, 2]}, "must map"),
        ("compute_marginal_means", "g", {"level": 95}, "between 0 and 1"),
        ("compute_contrasts", "g", {"control": "d"}, "no level 'd'"),
        ("compute_contrasts", "g", {"adjust": "sidak"}, "adjust must be"),
        ("compute_contrasts", "x", {"at": {"x": 2}}, "at least two"),
        ("compute_slopes", "g", {}, "no slope"),
    ],
)
def test_invalid_options_raise_input_errors(method, term, options, message):
    with pytest.raises(InputError, match=message):
        getattr(fit("y ~ x + g"), method)(term, **options)
