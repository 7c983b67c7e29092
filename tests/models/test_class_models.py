import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import regstudio
from regstudio.core.errors import Cancelled
from regstudio.core.task import Task
from regstudio.engine.class_views import list_class_views
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.diagnostics.checks.classes import get_brant_test
from regstudio.engine.fit import fit
from regstudio.engine.prediction.predict import predict
from tests.class_tables import LEVELS, build_class_frame

MODELS = ("ordinal", "multinomial")
HOUSING = {"formula": "Sat ~ Infl + Type + Cont", "frequency": "Freq", "cv": 0}


@pytest.fixture
def housing_path(shared_data):
    return shared_data / "r-models" / "housing.csv"


def get_check(result, check_id):
    return next(check for check in result.to_dict()["checks"] if check["id"] == check_id)


@pytest.mark.parametrize("case_id", ["ordinal_housing", "multinomial_work"])
def test_fit_matches_r(shared_data, case_id):
    cases = json.loads((shared_data / "r-models" / "cases.json").read_text(encoding="utf-8"))
    case = next(
        case for case in (cases["cases"] if isinstance(cases, dict) else cases) if case["id"] == case_id
    )
    document = regstudio.fit(shared_data / "r-models" / case["csv"], **case["options"]).to_dict()
    for actual, expected in zip(document["coefficients"], case["coefficients"], strict=True):
        assert (actual["term"], actual.get("outcome")) == (expected["term"], expected.get("outcome"))
        assert actual["estimate"] == pytest.approx(expected["estimate"], abs=0.001 * expected["se"])
        assert actual["se"] == pytest.approx(expected["se"], rel=0.005)
    assert document["thresholds"] == pytest.approx(case.get("thresholds"), abs=1e-6)
    assert document["statistics"]["loglik"] == pytest.approx(case["statistics"]["loglik"], abs=0.001)


@pytest.mark.parametrize("role", ["frequency", "weights"])
def test_probit_matches_clm(housing_path, role):
    options = {"formula": HOUSING["formula"], role: "Freq", "cv": 0}
    document = regstudio.fit(housing_path, params={"link": "probit"}, **options).to_dict()
    assert document["thresholds"] == pytest.approx([-0.9575916447, -0.2310428889], rel=1e-6)
    assert document["threshold_se"] == pytest.approx([0.0749356365, 0.0727987591], rel=1e-5)
    first = document["coefficients"][0]
    assert (first["estimate"], first["se"]) == pytest.approx((-0.7829146419, 0.07642620277), rel=1e-5)
    assert document["statistics"]["loglik"] == pytest.approx(-1739.844421, abs=1e-5)


def test_ordinal_effects_tests_and_intervals_match_r(housing_path):
    result = regstudio.fit(housing_path, **HOUSING)
    # emmeans(mode = "prob"), drop1 and predict(interval = TRUE) of the clm fit.
    means = result.compute_marginal_means("Infl").query("level == 'Low'")
    assert list(means["outcome"]) == ["Low", "Medium", "High"]
    assert list(means["estimate"]) == pytest.approx([0.45941261, 0.26684544, 0.27374195], rel=1e-6)
    assert list(means["se"]) == pytest.approx([0.01912280, 0.01129052, 0.01603723], rel=1e-5)
    assert list(result.compute_anova()["statistic"]) == pytest.approx([108.239205, 55.910077, 14.306206])
    smaller = regstudio.fit(housing_path, **{**HOUSING, "formula": "Sat ~ Infl + Cont"})
    assert result.compute_anova(smaller)["statistic"].item() == pytest.approx(55.910077)
    first_row = result.run.dataset.take(np.array([0]))
    medium = predict(list_class_views(result.run)[1], first_row, 0.95, Task())
    actual = medium.prediction[0], medium.lower[0], medium.upper[0]
    assert actual == pytest.approx((0.2876751094, 0.2652228419, 0.3112230041), rel=1e-5)


def test_table_of_counts_without_its_frequency_is_flagged(housing_path):
    run = regstudio.fit(housing_path, "Sat").run
    check = run_checks(run, Task())[0]
    assert (check.id, check.level) == ("frequency_column", "warn")
    refit = fit(run.dataset, check.suggested_fix.request, Task())
    assert (refit.rows.used_count, refit.request.terms) == (1681, ("Infl", "Type", "Cont"))
    assert all(check.level == "ok" for check in run_checks(refit, Task()))


def test_multinomial_effects_and_tests_match_r(shared_data):
    result = regstudio.fit(
        shared_data / "r-models" / "womenlf.csv", formula="partic ~ hincome + children", cv=0
    )
    # emmeans(mode = "prob") and car::Anova of the multinom fit.
    means = result.compute_marginal_means("children").query("level == 'absent'")
    assert list(means["estimate"]) == pytest.approx([0.57773705, 0.33398481, 0.08827814], rel=1e-5)
    assert list(means["se"]) == pytest.approx([0.05900640, 0.05551012, 0.03252972], rel=1e-5)
    assert list(result.compute_anova()["statistic"]) == pytest.approx([15.153169, 63.558620], rel=1e-5)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_probabilities_ignore_units_aliased_columns_and_reversal(model, seed):
    frame = build_class_frame(seed=seed)
    expected = regstudio.fit(frame, "grade", model=model, cv=0).run.predicted
    changed = frame.assign(a=1e6 + 1e3 * frame["a"], b=frame["b"] * 1e-7, copy=frame["b"])
    result = regstudio.fit(changed, "grade", model=model, cv=0, levels={"grade": LEVELS[::-1]})
    assert result.run.predicted[:, ::-1] == pytest.approx(expected, abs=1e-7)
    assert expected.sum(axis=1) == pytest.approx(1)
    assert "aliased" in result.warnings[0] and np.isnan(result.coefficients["estimate"].iloc[-1])
    slopes = result.compute_marginal_effects("a")
    assert slopes["estimate"].sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("model", "params"), [("ordinal", {}), ("ordinal", {"link": "probit"}), ("multinomial", {})]
)
@pytest.mark.parametrize("is_complete", [True, False])
def test_separation_names_the_predictor(model, params, is_complete):
    frame = build_class_frame()
    if is_complete:
        frame["marker"] = frame["grade"].map(LEVELS.index) + np.random.default_rng(0).uniform(0, 0.5, 300)
    else:
        frame["marker"] = np.where((frame["grade"] == "very high") & (frame.index % 3 == 0), "yes", "no")
    result = regstudio.fit(frame, "grade", model=model, params=params)
    assert "marker rule out a class (separation)" in result.warnings[0]
    check = get_check(result, "separation")
    assert check["level"] == "warn" and check["message"].startswith("marker separates")


def test_brant_statistic_matches_its_definition():
    frame = build_class_frame(seed=3)
    result = regstudio.fit(frame, "grade", features=["a", "b"], cv=0)
    x, codes = sm.add_constant(frame[["a", "b"]].to_numpy()), frame["grade"].map(LEVELS.index).to_numpy()
    fits = [sm.Logit(1.0 * (codes > index), x).fit(disp=False) for index in range(3)]

    def compute_block(row, column):
        first, last = fits[min(row, column)].predict(), fits[max(row, column)].predict()
        middle = (x.T * (last - first * last)) @ x
        return (fits[row].cov_params() @ middle @ fits[column].cov_params())[1:, 1:]

    covariance = np.block([[compute_block(row, column) for column in range(3)] for row in range(3)])
    slopes, test = np.concatenate([fit.params[1:] for fit in fits]), get_brant_test(result.run, Task())
    for actual, selection in ((test.overall, np.eye(2)), (test.by_term["b"], [[0, 1]])):
        contrasts = np.kron([[1, -1, 0], [1, 0, -1]], selection)
        expected = (
            contrasts @ slopes @ np.linalg.solve(contrasts @ covariance @ contrasts.T, contrasts @ slopes)
        )
        assert actual.statistic == pytest.approx(expected, rel=1e-4)
        assert actual.p_value == pytest.approx(stats.chi2.sf(expected, len(contrasts)), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_proportional_odds_warns_only_of_a_violation(seed):
    sound, violated = (
        get_check(regstudio.fit(build_class_frame(1500, seed, slope), "grade", cv=0), "proportional_odds")
        for slope in (0.0, -1.0)
    )
    assert (sound["level"], violated["level"]) == ("ok", "warn")
    assert violated["message"].startswith("The effect of a differs")


@pytest.mark.parametrize("model", MODELS)
def test_fit_checks_for_cancellation(model):
    run, task = regstudio.fit(build_class_frame(), "grade", model=model, cv=0).run, Task()
    task.cancel()
    with pytest.raises(Cancelled):
        run.spec.fit(run.training_data, run.fitted.params, task)


@pytest.mark.parametrize("model", ["forest", "boosting"])
def test_trees_learn_classes_that_no_line_separates(model):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 600))
    frame = pd.DataFrame(
        {"a": a, "b": b, "y": np.array(["u", "v", "w"])[np.digitize(np.hypot(a, b), [0.6, 0.9])]}
    )
    result = regstudio.fit(frame, "y", model=model, cv=0, test_size=0.3, params={"n_estimators": 40})
    assert result.metrics["test"]["accuracy"] > 0.8
    assert result.run.predicted.sum(axis=1) == pytest.approx(1)
