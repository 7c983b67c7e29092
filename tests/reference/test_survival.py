"""The Cox model against R's survival package. survival/generate.R writes the expected values."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.data.dataset import Column
from regstudio.engine.fit import fit
from regstudio.engine.inference import compute_coefficients, compute_nested_test, survival
from regstudio.solvers.survival.concordance import compute_concordance_losses
from regstudio.solvers.survival.kaplan_meier import find_median_time
from regstudio.solvers.survival.risk_sets import RiskSets

DIRECTORY = Path(__file__).parent / "survival"
TRIAL_PATH = DIRECTORY / "trial.csv"
CASES = json.loads((DIRECTORY / "cases.json").read_text(encoding="utf-8"))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.array(expected, float), rtol=1e-6)


@pytest.fixture(scope="module")
def plain_run():
    return regstudio.fit(TRIAL_PATH, cv=0, **CASES["fits"]["plain"]["options"]).run


@pytest.mark.parametrize("name", CASES["fits"])
def test_fit_matches_coxph(name):
    case = CASES["fits"][name]
    result = regstudio.fit(TRIAL_PATH, cv=0, **case["options"])
    statistics = result.to_dict()["statistics"]
    assert_close(result.coefficients["estimate"], case["estimate"])
    assert_close(result.coefficients["se"], case["se"])
    assert_close([statistics["loglik"], statistics["concordance"]], [case["loglik"], case["concordance"]])
    assert_close(result.metrics["train"]["concordance"], case["concordance"])
    hazards = survival.compute_proportional_hazards(result.run, Task())
    assert_close([test.statistic for test in (*hazards.tests.values(), hazards.global_test)], case["zph"])
    if "survival" in case:
        predicted = result.predict(pd.read_csv(TRIAL_PATH, nrows=6), times=CASES["times"])
        assert_close(predicted[[f"survival[{time}]" for time in CASES["times"]]], case["survival"])
        assert_close(predicted["median_survival"], case["median"])


def test_cluster_role_gives_the_same_errors_as_the_group():
    options = CASES["fits"]["plain"]["options"]
    request = regstudio.fit(TRIAL_PATH, cv=0, **options).run.request
    dataset = regstudio.load(TRIAL_PATH).dataset
    # Clusters that are nested in the families add nothing to them.
    dataset = dataset.with_column(
        Column("branch", "numeric", 2 * dataset["family"].values + dataset["died"].values)
    )
    for cluster in (("family",), ("family", "branch")):
        run = fit(dataset, replace(request, cluster=cluster), Task())
        assert_close(compute_coefficients(run, Task()).se, CASES["fits"]["cluster"]["se"])


def test_lung_matches_coxph(shared_data):
    directory = shared_data / "r-models"
    document = json.loads((directory / "cases.json").read_text(encoding="utf-8"))
    cases = document if isinstance(document, list) else document["cases"]
    case = next(case for case in cases if case["id"] == "cox_lung")
    result = regstudio.fit(directory / case["csv"], **case["options"])
    for field in ("estimate", "se", "p_value"):
        assert_close(result.coefficients[field], [row[field] for row in case["coefficients"]])
    for name, expected in case["statistics"].items():
        assert_close(result.to_dict()["statistics"][name], expected)
    global_test = survival.compute_proportional_hazards(result.run, Task()).global_test
    assert_close(global_test.p_value, case["proportional_hazards_p"])


def test_kaplan_meier_matches_survfit_and_survdiff(plain_run):
    curve, expected = survival.compute_overall_curve(plain_run, Task()), CASES["kaplan_meier"]
    assert_close([curve.times, curve.survival, *curve.compute_band(0.95)], list(expected.values()))
    groups = survival.compute_group_curves(plain_run, plain_run.table["arm"], Task())
    medians = [
        [find_median_time(curve.times, values) for values in (curve.survival, *curve.compute_band(0.95))]
        for curve in groups.curves.values()
    ]
    assert_close(medians, CASES["medians_by_arm"])
    assert_close(groups.log_rank.statistic, CASES["log_rank_by_arm"])


def test_residuals_concordance_error_and_likelihood_ratio_match(plain_run):
    assert_close(survival.compute_deviance_residuals(plain_run, Task())[:20], CASES["deviance_residuals"])
    losses = compute_concordance_losses(RiskSets(plain_run.context.outcome), plain_run.predicted)
    assert_close(losses.std() / np.sqrt(len(losses)), CASES["fits"]["plain"]["concordance_se"])
    reduced = regstudio.fit(TRIAL_PATH, formula="months ~ age + log(marker)", event="died", cv=0).run
    assert_close(
        compute_nested_test(reduced, plain_run, Task()).test.statistic, CASES["likelihood_ratio_of_arm"]
    )
